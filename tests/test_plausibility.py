"""What cannot be an eye gets no number and its likely cause, and every real eye gets its numbers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from oct_studio import api
from oct_studio.api import Facts
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.facts import facts_of, revise
from oct_studio.measure.quality import plausibility
from oct_studio.measure.record import record_of
from oct_studio.measure.workup import Workup
from oct_studio.simulate import make_eye, map_eye, scan_eye

REAL = {"cirrus/OCT001.npy": (6, 6), "cirrus/OCT007.npy": (6, 6), "topcon_wide/OCT016_rnfl.npy": (12, 9)}


def worked_up(values, size_mm, eye="OD", layer="rnfl"):
    return Workup(Exam(details=Details(eye, age=60), maps=[ThicknessMap(values, size_mm, layer)]))


def assert_no_number(workup, cause):
    record = record_of(workup)
    assert cause in workup.problem
    assert record.note == workup.problem
    assert not record.gradable
    assert (record.rnfl_global_um, record.gcc_global_um, record.mrw_global_um, record.cup_disc_ratio) == (None,) * 4
    assert (record.colours, record.etdrs_um, set(record.central_um.values())) == ({}, {}, {None})
    assert workup.fundus_map() is None


@cache
def segmented(path, facts=Facts()):  # noqa: B008
    exam = api.load(path, facts)
    api.segment(exam)
    return exam


def changed(exam, **facts):
    return revise(exam, replace(facts_of(exam), **facts))


def test_every_real_map_gets_its_numbers_as_either_eye(data):
    paths = sorted((data / "maps").rglob("*.npy"))
    assert len(paths) == 35
    for number, path in enumerate(paths):
        size_mm, layer = (12, 9) if "_rnfl" in path.name else (6, 6), "gcc" if "_gcl" in path.name else "rnfl"
        is_left = number % 2
        workup = worked_up(np.load(path)[:, :: -1 if is_left else 1], size_mm, "OS" if is_left else "OD", layer)
        assert workup.problem is None, path
        assert (workup.rnfl if layer == "rnfl" else workup.macula).mean.um["G"] > 20, path


def test_real_scans_get_their_numbers(data):
    """benchmarks/plausibility.py runs all of them."""
    assert Workup(segmented(data / "vol/circle.vol")).rnfl_global_um == pytest.approx(111, abs=5)
    assert 250 < Workup(segmented(data / "vol/line_0.vol")).central.mean_um["retina"] < 300
    thinnest = Workup(
        segmented(
            data / "peripapillary/val/img" / next((data / "peripapillary/val/img").glob("2_L_06*")).name, Facts(2.6, 10)
        )
    )
    assert thinnest.problem is None


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda um: um / 1000, "may be in mm"),
        (lambda um: um / 10, "units"),
        (lambda um: um * 10, "units"),
        (lambda um: um + 200, "constant added"),
        (lambda um: np.random.default_rng(0).normal(100, 20, um.shape), "noise"),
    ],
)
def test_a_real_map_in_other_units_or_as_noise(data, name, change, cause):
    values = np.load(data / "maps" / name)
    workup = worked_up(np.where(values > 0, change(values), values), REAL[name])
    assert_no_number(workup, cause)
    assert np.isnan(workup.rnfl_map_um).all()


def test_no_real_ganglion_cell_map_passes_for_the_rnfl(data):
    for path in (data / "maps/topcon_wide").glob("*_gcl.npy"):
        assert_no_number(worked_up(np.load(path), (6, 6)), "GCL+IPL")


def test_an_rnfl_map_of_the_wrong_layer_or_size(data):
    values = np.load(data / "maps/cirrus/OCT001.npy")
    assert_no_number(worked_up(values, (6, 6), layer="gcc"), "Check the layer")
    assert_no_number(worked_up(values, (12, 12)), "size")
    for name in ("OCT001", "OCT008"):
        wide = np.load(data / f"maps/topcon_wide/{name}_rnfl.npy")
        assert_no_number(worked_up(wide, (12, 9), layer="gcc"), "Check the layer")


@pytest.mark.parametrize("name", ["topcon_wide/OCT016_rnfl.npy", "cirrus/OCT001.npy"])
def test_a_map_of_the_other_eye(data, name):
    values = np.load(data / "maps" / name)
    assert_no_number(worked_up(values, REAL[name], "OS"), "anatomy is a right eye's")
    assert_no_number(worked_up(values[:, ::-1], REAL[name], "OD"), "anatomy is a left eye's")


def test_real_radials_and_circles_of_the_other_eye(data):
    exam = segmented(data / "onh_exam", Facts(3.87, 5.8, eye="OD"))
    assert Workup(exam).mrw_global_um > 200
    assert_no_number(Workup(changed(exam, eye="OS")), "anatomy is a right eye's")


def test_a_macular_cube_of_the_other_eye():
    scan = scan_eye(make_eye(1, side="OS"), "macula", size=(32, 96))
    assert Workup(Exam([scan], Details("OS"))).note.startswith("This is a scan of the macula")
    assert_no_number(Workup(Exam([scan], Details("OD"))), "anatomy is a left eye's")


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_circle_of_an_impossible_size(data, factor):
    exam = segmented(data / "vol/circle.vol")
    assert_no_number(Workup(changed(exam, lateral_um=factor * facts_of(exam).lateral_um)), "lateral spacing")


@pytest.mark.parametrize("factor", [0.1, 0.5, 2, 10])
def test_a_wrong_axial_scale(data, factor):
    exam = changed(api.load(data / "vol/circle.vol"), axial_um=3.87 * factor)
    api.segment(exam)
    assert_no_number(Workup(exam), "axial spacing")


@pytest.mark.parametrize("code", [999, 65535, -9999, np.inf])
def test_a_code_for_missing_values_is_missing(code):
    clean = map_eye(make_eye(2, side="OD")).measured
    values = clean.values.copy()
    values[25:60, 70:130] = code
    before, after = (worked_up(one, clean.size_mm).rnfl_quadrants_um for one in (clean.values, values))
    assert after == {**before, "S": None}


def test_a_row_of_sectors():
    assert plausibility.is_possible(np.array([0, 0.09, 45, 999, np.nan])).tolist() == [False, False, True, False, False]
    assert plausibility.sectors_problem([70, 120, np.nan, 80, 130]) is None
    assert "missing value" in plausibility.sectors_problem([70, 999, 80, 130])
    assert "units" in plausibility.sectors_problem([7, 12, 8, 13])


def test_a_plugin_is_refused_with_the_cause():
    clean = map_eye(make_eye(2, side="OD"), shape=(60, 70)).measured
    with pytest.raises(UserError, match="in mm"):
        api.run("fill", Exam(maps=[replace(clean, values=clean.values / 1000)]))


def test_one_bad_map_leaves_the_others_their_numbers():
    eye = make_eye(2, side="OD")
    disc, macula = map_eye(eye).measured, map_eye(eye, "macula", "gcc", shape=(90, 90)).measured
    workup = Workup(Exam(details=Details("OD"), maps=[disc, replace(macula, values=macula.values / 1000)]))
    assert workup.problem is None
    assert workup.rnfl_global_um > 70
    assert workup.macula is None
    assert "in mm" in workup.note


def test_a_bad_reference_is_refused_before_segmenting(data):
    exam = api.load(data / "vol/line_0.vol")
    with pytest.raises(UserError, match="no reference"):
        api.measure(exam, reference="triton")
    assert list(exam.scans[0].label_sets) == ["Device"]
