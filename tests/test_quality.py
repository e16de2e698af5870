"""The artifact mask, the quality score, what was assumed, central thickness, and a visit's work-up."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from makers import layered
from oct_studio import api
from oct_studio.api import Facts
from oct_studio.core import surfaces
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan, ThicknessMap
from oct_studio.core.geometry import Line, directions
from oct_studio.core.labels import LabelSet, Source
from oct_studio.measure.artifacts.marks import as_findings
from oct_studio.measure.record import record_of
from oct_studio.measure.structure import sampling
from oct_studio.measure.workup import Workup
from oct_studio.simulate import make_eye, map_eye, scan_eye
from oct_studio.simulate.acquire import Flaws

EYE, RIGHT = make_eye(4, side="OD"), Details("OD", "P1", 60)


@cache
def simulated(pattern, size=None, **flaws):
    return scan_eye(EYE, pattern, "spectralis", size=size, flaws=Flaws(**flaws))


def copied(scan):
    return replace(scan, pixels=scan.pixels.copy(), label_sets={"Truth": scan.label_sets["Truth"].part()})


def one_line(scan):
    """The B-scan of a macular cube that passes nearest the fovea."""
    retina_um = Workup(Exam([scan], RIGHT)).main.thickness_um["retina"]
    bscan = int(np.nanmin(retina_um[20:-20, 80:-80], axis=1).argmin()) + 20
    geometry = replace(scan.geometry, paths=scan.geometry.paths[bscan : bscan + 1])
    labels = scan.label_sets["Truth"].part(np.s_[bscan : bscan + 1])
    return replace(scan, pixels=scan.pixels[bscan : bscan + 1], geometry=geometry, label_sets={"Truth": labels})


def test_a_real_dropout_is_no_disease_in_any_number(data):
    values = np.load(data / "maps/topcon_wide/OCT007_rnfl.npy")
    exam = Exam(details=RIGHT, maps=[ThicknessMap(values, (12, 9))])
    workup, filled = Workup(exam), api.run("fill", exam)
    assert (workup.rnfl.hours.readings["3"].um, workup.rnfl.hours.readings["3"].colour) == (None, None)
    assert workup.rnfl.hours.readings["6"].colour == "red"  # The eye's real loss.
    assert np.isnan(workup.layer_map("rnfl").percentile[workup.artifacts().mask]).all()
    assert np.array_equal(filled.findings["fill"].arrays["mask"], workup.artifacts().mask)
    assert filled.record.sectors["global"]["G"].measured_um == workup.rnfl_global_um
    assert {k: s.measured_um for k, s in filled.record.sectors["clock_hours"].items()} == workup.rnfl.hours.um
    assert workup.rnfl.mean.readings["G"].colour is None
    assert "nasal quadrant" in workup.assumptions_for(workup.rnfl.mean)[-1]
    assert workup.quality.grade == "fair"


def test_painting_changes_every_number():
    clean = map_eye(EYE).measured
    values, marks = clean.values.copy(), np.zeros(clean.values.shape)
    values[25:60, 60:140] *= 0.3
    marks[25:60, 60:140], marks[140:175, 60:140] = -1, 1
    exam = Exam(details=RIGHT, maps=[replace(clean, values=values)])
    assert [name for name, um in Workup(exam).rnfl_quadrants_um.items() if um is None] == ["S"]
    exam.findings |= as_findings(marks, None)
    assert [name for name, um in Workup(exam).rnfl_quadrants_um.items() if um is None] == ["I"]
    assert Workup(exam).rnfl.quadrants.readings["S"].colour == "red"


@pytest.mark.parametrize("seed", range(6))
def test_glaucoma_is_never_masked(seed):
    eye = make_eye(seed, "glaucoma", severity=0.25 + 0.15 * seed)
    maps = [map_eye(eye).measured, map_eye(eye, "macula", "gcc", shape=(120, 130)).measured]
    workup = Workup(Exam(details=Details(eye.side), maps=maps))
    assert (workup.artifacts("rnfl").ratio, workup.artifacts("gcc").ratio) == pytest.approx((0, 0), abs=0.002)


@pytest.mark.parametrize("defect", ["wedge", "hemifield", "patch"])
def test_a_sharp_defect_in_a_real_map_is_not_masked(data, defect):
    values = np.load(data / "maps/cirrus/OCT013.npy")
    y, x = (np.indices(values.shape) + 0.5) * 6 / np.array(values.shape)[:, None, None] - 3
    lost, kept = {
        "wedge": (np.abs(np.degrees(np.arctan2(y, -x)) - 55) < 12, 0.35),
        "hemifield": (y > 0.1, 0.55),
        "patch": (np.hypot(x + 1.2, y - 1.4) < 0.6, 0.75),
    }[defect]
    workup = Workup(Exam(details=RIGHT, maps=[ThicknessMap(np.where(lost, kept * values, values), (6, 6))]))
    assert workup.artifacts().mask[lost].mean() < 0.02


def test_a_failure_in_a_cube_is_masked_unless_a_person_drew_it():
    scan = copied(simulated("disc", (64, 128)))
    labels = scan.label_sets["Truth"]
    labels.volume[10:18][labels.volume[10:18] == 3] = 2  # The RNFL's floor jumps to the IPL's.
    for bscan in range(10, 18):
        labels.touch(bscan)
    workup = Workup(Exam([scan], RIGHT))
    assert None in workup.rnfl_quadrants_um.values()
    assert "failed segmentation" in workup.quality.reasons[0]
    labels.source[10:18] |= Source.HAND.value
    assert None not in Workup(Exam([scan], RIGHT)).rnfl_quadrants_um.values()


def test_the_mean_needs_the_arcuate_quadrants_but_not_all_of_the_nasal_one():
    scan = simulated("circle")
    whole = Workup(Exam([scan], RIGHT))
    means = []
    for middle_deg in (90, 180):
        gapped = copied(scan)
        gapped.label_sets["Truth"].gradable[
            0, np.abs(np.arange(scan.shape[2]) * 360 / scan.shape[2] - middle_deg) < 20
        ] = 0
        means.append(Workup(Exam([gapped], RIGHT)).rnfl_global_um)
    assert means == [None, pytest.approx(whole.rnfl_global_um, abs=2)]


@pytest.mark.parametrize(("flaws", "reason"), [({"blinks": 2}, "blinks"), ({"fold_um": 300}, "cut off")])
def test_quality_names_what_went_wrong(flaws, reason):
    assert Workup(Exam([simulated("disc", (64, 128))], RIGHT)).quality.score > 90
    quality = Workup(Exam([simulated("disc", (64, 128), **flaws)], RIGHT)).quality
    assert quality.score < 90
    assert reason in quality.reasons[0]


def test_a_saccade_and_an_off_centre_disc_are_named():
    scan = copied(simulated("disc", (128, 200)))
    for array in (scan.pixels, scan.label_sets["Truth"].volume):
        array[26:] = np.roll(array[26:], 25, axis=-1)
    for bscan in range(128):
        scan.label_sets["Truth"].touch(bscan)
    assert any("off centre" in reason for reason in Workup(Exam([scan], RIGHT)).quality.reasons)
    for array in (scan.pixels, scan.label_sets["Truth"].volume):
        array[26:] = np.roll(array[26:], -18, axis=-1)
    for bscan in range(128):
        scan.label_sets["Truth"].touch(bscan)
    assert "Eye movement: one jump" in Workup(Exam([scan], RIGHT)).quality.reasons


def test_too_weak_a_signal_gives_no_number_until_a_person_accepts_the_labels():
    scan = copied(simulated("circle"))
    labels = scan.label_sets["Truth"]
    labels.source[:] = Source.MODEL
    assert Workup(Exam([scan], RIGHT)).quality.grade == "good"
    scan.pixels[:] = (scan.pixels / 4 + np.random.default_rng(0).normal(90, 30, scan.shape)).clip(0, 255)
    workup = Workup(Exam([scan], RIGHT))
    assert (workup.quality.grade, workup.rnfl_global_um) == ("poor", None)
    assert "Weak signal" in workup.problem
    labels.reviewed[:] = True
    assert Workup(Exam([scan], RIGHT)).rnfl_global_um > 70


def test_each_assumption_goes_with_the_numbers_that_rest_on_it():
    scan = simulated("disc", (64, 128))
    origins = {"direction": "assumed", "lateral_um": "assumed"}
    workup = Workup(Exam([replace(scan, geometry=replace(scan.geometry, origins=origins))], RIGHT))
    scale, direction, fovea = workup.assumptions
    assert ("size" in scale, "superior and inferior are swapped" in direction, "fovea" in fovea) == (True,) * 3
    assert workup.assumptions_for(workup.rnfl.mean) == [scale]
    assert workup.assumptions_for(workup.rnfl.quadrants) == [scale, direction]
    assert workup.assumptions_for(workup.rnfl.sectors) == [scale, direction, fovea]


def test_a_line_gives_the_central_thickness_that_its_cube_does():
    cube = simulated("macula", (97, 256))
    of_cube, of_line = (Workup(Exam([scan], RIGHT)).central for scan in (cube, one_line(cube)))
    assert not of_line.is_assumed
    assert of_line.mean_um == pytest.approx(of_cube.mean_um, abs=4, rel=0.05)
    assert of_line.foveal_um == pytest.approx(of_cube.foveal_um, abs=8)
    assert of_line.foveal_um["retina"] < of_line.mean_um["retina"] - 20


def test_a_real_line_scan_and_a_sparse_raster_give_numbers(command, data, cases):
    _, (line,), _ = command("measure", data / "vol/line_0.vol", "--label-set", "Device")
    assert line["foveal_um"]["retina"] == pytest.approx(218, abs=8)
    assert (line["pattern"], line["central_um"]["rnfl"]) == ("line", None)
    facts = Facts(3.87, 45, 120, eye="OD")
    sparse = api.measure(api.load(cases / "files/raster25.npy", facts))
    assert sparse.gradable
    assert sparse.central.scan_mean_um["retina"] == pytest.approx(295, abs=10)


def test_any_layer_has_a_map():
    workup = Workup(Exam([simulated("macula", (97, 256))], RIGHT))
    rnfl, gcc, retina = (workup.map_um(layer) for layer in ("rnfl", "gcc", "retina"))
    assert gcc.shape == (97, 256)
    assert np.nanmean(rnfl) < np.nanmean(gcc) < np.nanmean(retina)


def test_a_visits_exams_give_one_workup():
    circle = Workup(Exam([simulated("circle")], replace(RIGHT, age=None)))
    macula = Workup(Exam([simulated("macula", (97, 256))], replace(RIGHT, patient="p1 ")))
    visit = Workup.of_visit([macula, circle])
    assert visit.rnfl_quadrants_um == circle.rnfl_quadrants_um
    assert visit.macula.sectors.um == macula.macula.sectors.um
    assert circle.rnfl.mean.limits is None
    assert visit.rnfl.mean.readings["G"].percentile is not None  # The age is the other exam's.
    assert visit.axis == circle.axis  # Two exams' localizers do not lie on one another.
    with pytest.raises(UserError, match="one patient"):
        Workup.of_visit([circle, Workup(replace(macula.exam, details=Details("OD", "P2")))])


def test_macular_radials_give_the_central_thickness_that_a_cube_does():
    cube = simulated("macula", (97, 256))
    of_cube, labels = Workup(Exam([cube], RIGHT)).central, cube.label_sets["Truth"]
    reaches = 2500 / cube.geometry.unit_um[0] * directions(np.arange(6) * 30.0)
    paths = tuple(Line(tuple(of_cube.fovea - reach), tuple(of_cube.fovea + reach)) for reach in reaches)
    geometry = replace(cube.geometry, paths=paths)
    read = sampling.over_area(cube.geometry, geometry.points)
    depths = np.stack([read(labels.surfaces()[:, surface]) for surface in range(7)], axis=1)
    cut = LabelSet.of(surfaces.fill(np.nan_to_num(depths), cube.shape[1]), Source.IMPORTED)
    workup = Workup(Exam([Scan(cut.volume, geometry, {"Truth": cut})], RIGHT))
    assert workup.central.mean_um == pytest.approx(of_cube.mean_um, abs=4)
    assert "No optic disc" not in workup.note


def test_a_cirrus_cubes_assumed_direction_is_in_its_record(tmp_path):
    path = tmp_path / "P_Optic Disc Cube 200x200_3-25-2019_9-5-2_OD_sn1_cube_z.img"
    np.zeros((200, 1024, 200), np.uint8).tofile(path)
    exam = api.load(path)
    exam.scans[0].label_sets["Truth"] = layered(exam.scans[0].shape)
    assert any("first B-scan is assumed to be the superior one" in text for text in record_of(Workup(exam)).assumptions)
