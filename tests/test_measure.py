from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from makers import layered
from oct_studio import api
from oct_studio.api import Facts
from oct_studio.core import surfaces
from oct_studio.core.exam import WORKING_SET, Details, Exam, Scan
from oct_studio.core.facts import complete
from oct_studio.core.geometry import Circle, Geometry, Line, directions, lay_out
from oct_studio.core.labels import LabelSet, Source
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.measure.structure import sampling

DISC_MM = np.array([3.2, 2.8])
TRUTH = {"T": 40, "S": 120, "N": 80, "I": 160}


def scanned(paths, ascans, eye):
    """An eye whose quadrants are `TRUTH` thick, around a disc that is off centre. A unit is 1 mm."""
    geometry = Geometry(paths, ascans, 4.0, (1000.0, 1000.0), placed=True)
    x, y = np.moveaxis(geometry.points - DISC_MM, -1, 0)
    temporal = x < 0 if eye == "OD" else x > 0
    um = np.where(np.abs(x) > np.abs(y), np.where(temporal, 40, 80), np.where(y < 0, 120, 160))
    depths = np.tile(np.array([0, 50, 58, 70, 74, 85, 85.0])[:, None], (len(paths), 1, ascans))
    depths[:, 0] = 50 - um / 4
    depths[:, 1:] = np.where((np.hypot(x, y) < 0.8)[:, None], 85, depths[:, 1:])
    labels = LabelSet.of(surfaces.fill(depths, 96), Source.MODEL)
    return Exam([Scan(labels.volume, geometry, {WORKING_SET: labels})], Details(eye=eye))


ROWS = np.linspace(0, 6, 121)
PATTERNS = {
    "raster": tuple(Line((0, y), (6, y)) for y in ROWS),
    "raster from below, right to left": tuple(Line((6, y), (0, y)) for y in ROWS[::-1]),
    "vertical raster": tuple(Line((x, 6), (x, 0)) for x in ROWS),
    "uneven raster": tuple(Line((0, y), (6, y)) for y in 6 * np.linspace(0, 1, 301) ** 1.3),
    "radials": tuple(Line(tuple(DISC_MM - d), tuple(DISC_MM + d)) for d in 2.2 * directions(np.arange(1.25, 180, 2.5))),
    "circle": (Circle(tuple(DISC_MM), 1.75, 30, False),),
}


@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_quadrants_land_where_they_belong(pattern, eye):
    workup = api.measure(scanned(PATTERNS[pattern], 150, eye))
    assert workup.gradable
    assert workup.rnfl_quadrants_um == pytest.approx(TRUTH, abs=1.5)
    assert workup.rnfl_global_um == pytest.approx(100, abs=1)
    hours = workup.rnfl_clock_hours_um
    assert [hours[h] for h in (9, 12, 3, 6)] == pytest.approx(list(TRUTH.values()), abs=0.01)


@pytest.mark.parametrize("pattern", [name for name in PATTERNS if "raster" in name])
def test_a_rasters_map_is_seen_as_the_fundus_is(pattern):
    values = api.measure(scanned(PATTERNS[pattern], 150, "OD")).rnfl_map_um
    row, column = np.argwhere(np.isnan(values)).mean(axis=0).astype(int)
    assert [values[row, 0], values[0, column], values[row, -1], values[-1, column]] == list(TRUTH.values())


@pytest.mark.parametrize("pattern", [name for name in PATTERNS if "raster" in name])
def test_a_raster_gives_a_map_with_the_usual_codes(pattern):
    exam = scanned(PATTERNS[pattern], 150, "OD")
    exam.scans[0].label_sets[WORKING_SET].gradable[100, :20] = False
    made = api.measure(exam).thickness_map()
    assert made.size_mm == pytest.approx((6, 6), abs=0.06)
    assert np.isnan(made.values).mean() * 36 == pytest.approx(np.pi * 0.8**2, rel=0.1)
    assert np.multiply(find_artifacts(made).disc, made.unit_um) / 1000 == pytest.approx(DISC_MM, abs=0.04)
    assert 20 <= np.count_nonzero(made.values == 0) <= 60
    assert api.measure(Exam(details=exam.details, maps=[made])).rnfl_quadrants_um == pytest.approx(TRUTH, abs=1.5)


def bare(exam, **facts):
    scan = exam.scans[0]
    return complete(Exam([replace(Scan.bare(scan.pixels), label_sets=scan.label_sets)]), Facts(**facts))


def test_unknown_stays_unknown():
    exam, scale = scanned(PATTERNS["raster"][::-1], 150, "OS"), {"axial_um": 4, "size_mm": (6, 6.05)}

    def quadrants(**facts):
        return {
            name: um and round(um / 10) * 10 for name, um in api.measure(bare(exam, **facts)).rnfl_quadrants_um.items()
        }

    assert api.measure(bare(exam, eye="OS")).rnfl_global_um is None
    assert api.measure(bare(exam, **scale)).rnfl_global_um == pytest.approx(100, abs=1)
    assert quadrants(**scale) == dict.fromkeys(TRUTH)
    assert quadrants(**scale, eye="OS") == {**TRUTH, "S": None, "I": None}
    assert quadrants(**scale, first_bscan="inferior") == {**TRUTH, "T": None, "N": None}
    assert quadrants(**scale, first_bscan="inferior", eye="OS") == TRUTH


@pytest.mark.parametrize("eye", ["OD", "OS"])
@pytest.mark.parametrize("order", ["tsnit", "tinst", "nstin", "nitsn"])
def test_a_bare_circle_needs_its_order(order, eye):
    rnfl_px = np.roll(np.repeat([TRUTH[letter.upper()] / 8 for letter in order[:4]], 20), -10)
    labels = layered((1, 96, 80), rnfl_px)
    exam = Exam([replace(Scan.bare(labels.volume), label_sets={WORKING_SET: labels})])
    facts = Facts(axial_um=8, pattern="circle", eye=eye)
    assert api.measure(complete(exam, facts)).rnfl_quadrants_um == dict.fromkeys(TRUTH)
    told = api.measure(complete(exam, replace(facts, circle_order=order)))
    assert told.rnfl_quadrants_um == pytest.approx(TRUTH, abs=6.1)
    assert told.rnfl_global_um == pytest.approx(100)


def test_an_ungradable_stretch_gives_no_mean_and_spares_the_other_quadrants():
    exam = scanned(PATTERNS["raster"], 150, "OD")
    exam.scans[0].label_sets[WORKING_SET].gradable[18:26] = False
    workup = api.measure(exam)
    assert not workup.gradable and workup.rnfl_global_um is None and workup.rnfl_quadrants_um["S"] is None
    assert workup.rnfl_quadrants_um["I"] == pytest.approx(160, abs=1.5)


def test_a_macular_cube_has_a_map_but_no_circle():
    labels = layered((40, 96, 70))
    exam = complete(Exam([replace(Scan.bare(labels.volume), label_sets={"A": labels})]), Facts(4, 90, 150))
    workup = api.measure(exam)
    assert workup.gradable and workup.rnfl_global_um is None and (workup.rnfl_map_um == 40).all()


@given(st.sampled_from(["raster", "radial"]), st.integers(6, 30), st.integers(8, 60), st.integers(0, 10**6))
def test_sampling_at_an_ascan_gives_that_ascan(pattern, bscans, ascans, seed):
    geometry = Geometry(lay_out(pattern, bscans, 2 * ascans), 2 * ascans)
    values = np.random.default_rng(seed).random((bscans, 2 * ascans))
    np.testing.assert_allclose(sampling.over_area(geometry, geometry.points)(values), values, atol=1e-4)
    bscan, ascan = seed % bscans, seed % (2 * ascans)
    assert sampling.nearest_ascan(geometry, geometry.points[bscan, ascan]) == (bscan, ascan)
    assert np.isnan(sampling.over_area(geometry, np.array([[-5.0, -5.0]]))(values)).all()


def test_a_real_map_matches_its_printout(data):
    workup = api.measure(api.load(data / "maps/cirrus_printout_OD.npy", Facts(size_mm=(6, 6), eye="OD")))
    # The map was read back from a colour print, and lies about 2 µm above the printed numbers.
    assert workup.rnfl_global_um == pytest.approx(82 + 2, abs=2)
    assert workup.rnfl_quadrants_um == pytest.approx({"S": 111, "N": 71, "I": 93, "T": 63}, abs=4)


def test_the_devices_lines_give_the_devices_mean(data):
    workup = api.measure(api.load(data / "vol/circle.vol"))
    assert workup.label_set == "Device" and workup.rnfl_global_um == pytest.approx(110.9, abs=0.2)
    quadrants = workup.rnfl_quadrants_um
    assert min(quadrants["S"], quadrants["I"]) > max(quadrants["T"], quadrants["N"]) + 30
