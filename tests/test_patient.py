"""oct-studio patient: one verdict for each eye, from its scans, fields and tables."""

import csv
import datetime
import pickle
from dataclasses import replace

import numpy as np
import pytest

from oct_studio import api
from oct_studio.core.exam import Details
from oct_studio.core.field import POINTS_DEG, VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.measure.progression.identity import misfits
from oct_studio.measure.progression.scan_summary import Boundaries, ScanSummary
from oct_studio.measure.progression.stable_eye import StableEye
from oct_studio.measure.progression.structure import assess_structure
from oct_studio.simulate import Sitting, follow, make_eye
from series_makers import maps_of

DATES = [(datetime.date(2020, 1, 1) + datetime.timedelta(days=round(219.15 * n))).isoformat() for n in range(12)]
UPPER = (POINTS_DEG["24-2"][:, 1] > 5) & (POINTS_DEG["24-2"][:, 0] < 0)
SECTORS = "rnfl_t,rnfl_ts,rnfl_ns,rnfl_n,rnfl_ni,rnfl_ti"


def thresholds(losses, seed=0):
    rng = np.random.default_rng(seed)
    return [np.rint(29 + rng.normal(0, 1.2, 54) + rng.normal(0, 0.4) - loss * UPPER) for loss in losses]


def fields(losses, patient="P5", born=1960, seed=0):
    return [
        VisualField("24-2", values, values * np.nan, "OD", patient, int(date[:4]) - born, date, false_positives=0)
        for date, values in zip(DATES, thresholds(losses, seed), strict=False)
    ]


def write_fields(path, tests):
    rows = [["patient", "eye", "date", "age", *(f"l{n}" for n in range(1, 55))]]
    rows += [[test.patient, test.eye, test.date, test.age, *test.threshold_db] for test in tests]
    path.write_text("\n".join(",".join(map(str, row)) for row in rows))
    return path


def test_a_folder_s_scans_and_fields_find_their_patient(command, tmp_path):
    both = maps_of("local", loss_um_per_year=8, hemisphere="inferior")[1] + maps_of(side="OS", first_draw=10)[1]
    for number, exam in enumerate(both):
        api.save(exam, tmp_path / f"{number}.h5")
    write_fields(tmp_path / "fields.csv", fields(np.arange(6) * 1.5, "p5") + fields([0] * 3, "P6", seed=1))
    code, (right, left, other), err = command("patient", tmp_path, "--csv", tmp_path / "eyes.csv")
    assert (code, err) == (0, "")
    assert [right[key] for key in ("verdict", "structure", "function")] == ["progressing"] * 3
    assert right["where"] == "inferotemporal RNFL and superior field"
    assert right["agreement"] == "Scans and fields agree."
    assert right["md_db_per_year"] == pytest.approx(-0.45, abs=0.3)
    assert [(len(visit["scans"]), len(visit["fields"])) for visit in right["visits"]] == [(1, 1)] * 6
    assert [left[key] for key in ("eye", "verdict", "function")] == ["OS", "none-found", "cannot-tell"]
    assert (other["patient"], other["verdict"]) == ("P6", "cannot-tell")
    assert "there are 3" in other["why"]
    assert len(list(csv.DictReader((tmp_path / "eyes.csv").read_text("utf-8-sig").splitlines()))) == 3
    changes = command("change", tmp_path)[1]
    assert [record["verdict"] for record in changes] == [right["structure"], left["structure"]]
    printed = [command("measure", tmp_path / f"{n}.h5")[1][0]["rnfl_global_um"] for n in (0, 5)]
    assert [right["visits"][n]["rnfl_um"] for n in (0, 5)] == printed


def test_tables_alone_give_a_verdict_and_a_new_device_starts_a_line(command, tmp_path):
    rng, rows = np.random.default_rng(0), [f"patient,eye,date,device,{SECTORS},mrw_g"]
    for number, date in enumerate(DATES[:10]):
        for patient, step, rim in (("A", -12 * (number >= 5), 0), ("B", 0, -15 * number)):
            values = np.array([70, 125, 110, 80, 105, 140, 300 + rim]) + rng.normal(0, 1.5, 7) + step
            rows.append(f"{patient},OD,{date},{'New' if step else 'Old'},{','.join(map(str, values.round(1)))}")
    (tmp_path / "sectors.csv").write_text("\n".join(rows))
    code, (first, second), _ = command("patient", "--sectors", tmp_path / "sectors.csv")
    assert (code, first["verdict"], first["scans_used"]) == (0, "none-found", 5)
    assert (second["verdict"], second["where"]) == ("progressing", "diffuse Rim width")
    assert second["mrw_um_per_year"] == pytest.approx(-25, abs=1)
    assert command("patient", tmp_path, "--pool-devices")[1][0]["verdict"] == "progressing"
    assert "never written" in command("patient", tmp_path, "--csv", tmp_path / "sectors.csv", "--force")[2]
    code, (record,), _ = command("patient", "--fields", tmp_path / "sectors.csv")
    assert (code, record["verdict"]) == (1, None)


@pytest.mark.parametrize(
    ("losses", "level"), [([0] * 8, "none-found"), ([0] * 7 + [12], "possible"), ([0] * 6 + [12] * 2, "progressing")]
)
def test_a_step_in_the_field_needs_confirming(losses, level):
    (overview,) = api.patient([], fields=fields(losses))
    assert (overview.verdict, overview.function, overview.structure) == (level, level, "cannot-tell")


def test_a_choice_leaves_a_test_out_and_a_baseline_starts_a_line():
    tests = fields([0] * 4 + [10] * 5)
    (overview,) = api.patient([], fields=tests, baseline=DATES[4], leave_out=(DATES[8],))
    assert overview.verdict == "none-found"
    assert [(len(line.points), line.is_followed) for line in overview.lines] == [(4, True), (4, False)]
    assert overview.visits[-1].fields[0].left_out == "Left out"
    assert pickle.loads(pickle.dumps(overview)).record == overview.record


def test_two_people_under_one_code_are_caught():
    own, other = fields([0] * 8), fields([9] * 8, born=1940, seed=1)
    (one_stray,) = api.patient([], fields=[*own[:7], other[7]])
    assert (one_stray.verdict, one_stray.visits[-1].fields[0].left_out) == ("none-found", "Another eye?")
    (halves,) = api.patient([], fields=own[:4] + other[4:])
    assert halves.verdict == "cannot-tell"
    assert "Two people" in halves.why
    right, _ = api.patient([], fields=own + [replace(test, eye="OS") for test in other])
    assert "two eyes" in right.record["note"]
    assert misfits({date: (date, 60) for date in DATES}) == set()


def test_a_day_s_disc_and_macula_are_one_visit_with_one_work_up():
    visits = follow(make_eye(3, "healthy"), "local", loss_um_per_year=10, defect="macular")
    exams = [Sitting(v, "P", n).map_exam(pattern) for n, v in enumerate(visits) for pattern in ("macula", "disc")]
    (overview,) = api.patient(exams)
    last = overview.visits[-1]
    assert [(scan.summary.kind, scan.left_out) for scan in last.scans] == [("rnfl", None), ("gcc", None)]
    assert overview.structure == "progressing"
    assert api.change(exams).record["means"]["gcc"]["slope_um_per_year"] == overview.rate("gcc").slope
    assert "too few scans of the GCL+IPL" in api.patient(exams[1::2] + exams[:1])[0].record["note"]
    workup = api.Workup.of_visit([api.measure(exam) for exam in exams[-2:]])
    assert (workup.rnfl_global_um, workup.macula.mean.um["G"]) == (last.values["rnfl"], last.values["gcc"])


def test_the_real_long_series_is_progressing_in_both_eyes(command, data):
    records = command("patient", "--fields", data / "fields/series_24-2.csv", "--point-order", "right-eye")[1]
    assert [(record["eye"], record["verdict"]) for record in records] == [("OD", "progressing"), ("OS", "progressing")]
    assert all(record["md_interval"][1] < 0 for record in records)


def test_radials_beside_circle_scans_give_the_rim_and_share_no_trend_with_them():
    rng, scans = np.random.default_rng(0), []
    for number, date in enumerate(DATES[:6]):
        details, profile = Details("OD", "P", date=date), 100 + 40 * np.sin(np.arange(360) / 20)[None]
        circle = ScanSummary("circle", details, profile + rng.normal(0, 2, 360), size_mm=(3.5, 3.5), key=f"c{number}")
        radials = replace(circle, quality=0.9 + 0.1 * (number > 2), means_um={"mrw": 300 - 15 * number + rng.normal()})
        scans += [
            replace(circle, quality=0.95, boundaries=Boundaries(0, None, 0, np.zeros(0))),
            replace(radials, thickness_um=circle.thickness_um - 9, key=f"r{number}"),
        ]
    structure = assess_structure(scans, EyeRecord(), StableEye())
    assert structure.layers[0].series.used == scans[::2]
    assert structure.rim == scans[1::2]
    assert {one.measure for one in structure.evidence if one.p_value < 0.05} == {"mrw"}
