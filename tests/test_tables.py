"""The one table reader: names, encodings, dates, and what it refuses to guess."""

import datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.field import POINTS_DEG
from oct_studio.core.parsing import DateOrderUnknown, parse_dates, parse_fact
from oct_studio.formats import tables
from oct_studio.formats.fields import read_fields
from oct_studio.formats.tables import manifest, sector_table

POINTS = ",".join(f"l{n}" for n in range(1, 55))
VALUES = ",".join(["28"] * 54)
SIX = ("T", "TS", "NS", "N", "NI", "TI")


@pytest.fixture
def write(tmp_path):
    def write(*lines):
        (tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.mark.parametrize("name", ["windows_1252.csv", "utf_16.txt"])
def test_windows_encodings_read_as_utf_8_does(cases, name):
    (row,) = manifest.read(cases / "tables" / name)
    assert row.facts(Facts()) == Facts(eye="OD", patient="Müller-7")
    assert row.path.exists()


def test_a_workbook_keeps_its_dates_percentages_and_padded_codes(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Tests")
    sheet.append(["Patient ID", "Eye", "Test date", "FP (%)", *POINTS.split(",")])
    sheet.append([7, "OD", datetime.datetime(2021, 2, 1, 9, 30), 0.01, *[28] * 54])
    sheet["A2"].number_format, sheet["D2"].number_format = "000", "0%"
    book.save(tmp_path / "t.xlsx")
    (field,) = read_fields(tmp_path / "t.xlsx")
    assert (field.patient, field.date, field.false_positives) == ("007", "2021-02-01", 0.01)
    assert "sheets are not used: Sheet" in caplog.text


def test_a_file_that_only_has_a_workbooks_name_gets_one_line(tmp_path):
    (tmp_path / "t.xlsx").write_text("path\na.npy")
    with pytest.raises(UserError, match=r"not an \.xlsx workbook"):
        manifest.read(tmp_path / "t.xlsx")


def test_synonyms_of_patient_and_eye_win_over_flags(cases):
    (row,) = manifest.read(cases / "tables" / "laterality.csv")
    assert row.facts(Facts(eye="OD")) == Facts(eye="OS", patient="P1")


def test_a_manifest_keeps_and_names_its_further_columns(write, caplog):
    path = write("path,Subject,group,Blood pressure", r"scans\a.npy,4.0,treated,120")
    (row,) = manifest.read(path)
    assert row.path == path.parent / "scans" / "a.npy"
    assert row.cells["patient"] == "4"
    assert row.further == {"group": "treated", "blood_pressure": "120"}
    assert "not used in the analysis: Blood pressure." in caplog.text


@pytest.mark.parametrize(
    ("column", "cells", "taken_for"),
    [
        ("Study ID", "7 8 9", "patient"),
        ("Last name", "Ode Ode Rey", "patient"),
        ("Kennung", "K1 K1 K2", "patient"),
        ("Auge", "re li re", "eye"),
        ("which", "OD OS OD", "eye"),
        ("FP errors (SITA)", "1 2 45", "false_positives"),
        ("Low test reliability", "0 0 1", "reliable"),
    ],
)
def test_a_column_that_looks_like_identity_eye_or_reliability_is_never_dropped(write, column, cells, taken_for):
    rows = [f"{cell},{VALUES}" for cell in cells.split()]
    with pytest.raises(UserError, match=f"name it {taken_for}"):
        read_fields(write(f"{column},{POINTS}", *rows), "OD")
    assert len(read_fields(write(f"note {column},{POINTS}", *rows), "OD")) == 3


def test_people_who_share_a_code_or_have_none_are_not_merged(write):
    with pytest.raises(UserError, match="differ in Site"):
        read_fields(write(f"id,Site,{POINTS}", f"1,Oslo,{VALUES}", f"1,Bern,{VALUES}"), "OD")
    with pytest.raises(UserError, match="Test 2 names no patient"):
        read_fields(write(f"id,{POINTS}", f"1,{VALUES}", f",{VALUES}"), "OD")


def test_two_columns_for_one_fact_must_agree(write):
    assert manifest.read(write("path,side,laterality", "a,OD,OD"))[0].cells["eye"] == "OD"
    with pytest.raises(UserError, match="two columns named eye"):
        manifest.read(write("path,side,laterality", "a,OD,OS"))


def test_patid_and_fp_rate_are_read(cases):
    fields = read_fields(cases / "tables" / "fields_patid.csv", point_order="right-eye")
    assert len({field.patient for field in fields}) == 3
    assert read_fields(cases / "tables" / "fields_fp_rate.csv")[0].false_positives == 0.45


def test_units_totals_and_remarks_are_named_and_not_read(write, caplog):
    units = ",".join(["dB"] * 54)
    rows = (f",years,{units}", f"SD,60,{VALUES}", f"P2,61,{VALUES}", f"Total,121,{VALUES}", "Exported by the clinic")
    assert [field.patient for field in read_fields(write(f"id,age,{POINTS}", *rows), "OD")] == ["SD", "P2"]
    assert "'years', 'Total', 'Exported by the clinic'" in caplog.text


def test_days_in_the_thousands_and_days_of_the_month(write):
    def days(*cells):
        return [field.day for field in read_fields(write(f"day,{POINTS}", *(f"{c},{VALUES}" for c in cells)), "OD")]

    assert days("0", '"1,266"', "2.400", "3 000") == [0, 1266, 2400, 3000]
    assert days("0.5", "1.266") == [0.5, 1.266]
    with pytest.raises(UserError, match="Join them"):
        read_fields(write(f"day,month,year,{POINTS}", f"15,3,2021,{VALUES}"), "OD")


def test_one_date_settles_the_order_of_its_column(cases):
    dates = [row.cells["date"] for row in manifest.read(cases / "tables" / "us_dates.csv")]
    assert dates == ["2020-01-15", "2020-07-15", "2021-01-04", "2021-07-15"]
    assert parse_dates(["8-4-2014", "8-14-2014"]) == ["2014-08-04", "2014-08-14"]
    assert parse_dates(["44270", "15.03.2021", "15-Mar-21"]) == ["2021-03-15"] * 3


def test_dates_that_settle_nothing_ask_for_their_order(cases, write):
    path = cases / "tables" / "two_digit_years.csv"
    with pytest.raises(DateOrderUnknown, match=r"date \(yy/mm/dd\)"):
        manifest.read(path)
    assert manifest.read(path, "ymd")[2].cells["date"] == "2021-01-15"
    assert manifest.read(write("path,Date (DD/MM/YYYY)", "a,01/02/2024"))[0].cells["date"] == "2024-02-01"
    with pytest.raises(UserError, match="not in the order of the others"):
        manifest.read(write("path,date", "a,13/02/2024", "b,02/14/2024"))


@pytest.mark.parametrize("text", ["2202-01-15", "1900-01-01", "99999", "210115", "2021"])
def test_an_implausible_date_is_refused(text):
    with pytest.raises(UserError, match="date"):
        parse_fact("date", text)


@given(
    st.lists(st.dates(datetime.date(1990, 1, 1), datetime.date(2024, 12, 31)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%y-%m-%d", "%Y%m%d", "%d %b %Y", "%d-%b-%y"]),
)
def test_dates_are_read_rightly_or_not_at_all(dates, form):
    try:
        read = parse_dates([date.strftime(form) for date in dates])
    except DateOrderUnknown:
        return
    assert read == [date.isoformat() for date in dates]


def test_sectors_in_either_spelling_and_codes_for_missing_ones(cases, write):
    row = sector_table.read_rows(cases / "tables" / "sectors_st_it.csv")[1]
    assert sector_table.thickness_um(row, "rnfl", SIX) == [50, 80, 70, 55, 60, 58]
    healthy, zeros, nines, _ = sector_table.read_rows(cases / "tables" / "sectors_codes.csv")
    assert sector_table.thickness_um(healthy, "rnfl", ("G",)) == [101]
    for coded in (zeros, nines):
        with pytest.raises(UserError, match="code for a missing value"):
            sector_table.thickness_um(coded, "rnfl", SIX)
    with pytest.raises(UserError, match="sectors average 99"):
        sector_table.thickness_um(dict.fromkeys(healthy.keys() - {""}, "99") | {"rnfl_g": "50"}, "rnfl", SIX)
    with pytest.raises(UserError, match="no rnfl_ts"):
        sector_table.read_rows(write("rnfl_g,rnfl_t,rnfl_n,rnfl_upper_outer", "90,60,70,120"))


@pytest.mark.parametrize(("name", "why"), [("blue_on_yellow", "blue stimulus"), ("size_v", "2.3 square degrees")])
def test_other_stimuli_get_no_score(cases, name, why):
    with pytest.raises(UserError, match=why):
        read_fields(cases / "files" / f"field_{name}.dcm")


def test_rows_with_another_stimulus_are_left_out_by_name(write, caplog):
    rows = (f"III,SITA Fast 24-2,{VALUES}", f"V,Full threshold,{VALUES}", f"III,SITA-SWAP,{VALUES}")
    assert len(read_fields(write(f"Stimulus size,Strategy,{POINTS}", *rows), "OD")) == 1
    assert "2 rows are not used" in caplog.text


@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("layout", ["30-2", "grid of a 30-2", "grid of a 24-2", "grid of a 10-2"])
def test_a_30_2_and_a_grid_give_each_point_its_place(write, layout, eye):
    def value(x, y):
        return 20 + x / 5 + y / 50

    pattern = "10-2" if "10-2" in layout else "24-2"
    step, cells = 1 if pattern == "10-2" else 3, []
    for y in range(9 * step, -10 * step, -2 * step):
        for printed_x in range(-9 * step, 10 * step, 2 * step):
            x = printed_x if eye == "OD" else -printed_x
            tested = np.hypot(x, y) < 29 if "30-2" in layout else [x, y] in POINTS_DEG[pattern].tolist()
            if tested or "grid" in layout:
                cells.append(str(value(x, y)) if tested else "100")
    header = ",".join(f"s{n}" for n in range(1, len(cells) + 1))
    (field,) = read_fields(write(header, ",".join(cells)), eye, "printed")
    assert field.pattern == pattern
    np.testing.assert_allclose(field.threshold_db, value(*POINTS_DEG[pattern].T), rtol=1e-6)


def test_a_map_in_a_workbook(tmp_path):
    book, grid = openpyxl.Workbook(), np.arange(20, 140).reshape(10, 12) * 1.5
    for row in grid.tolist():
        book.active.append(row)
    book.save(tmp_path / "m.xlsx")
    np.testing.assert_array_equal(tables.read_grid(tmp_path / "m.xlsx"), grid)
