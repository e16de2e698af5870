import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oct_studio import api
from oct_studio.api import Facts, UserError
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.facts import complete
from oct_studio.core.labels import Source
from oct_studio.measure import pictures, reference
from oct_studio.measure.artifacts import distance_mm, find_artifacts
from oct_studio.measure.reference.norm_fit import Fit
from oct_studio.measure.structure.measured_scan import with_landmarks
from oct_studio.measure.structure.profile import ANGLES_DEG, SCHEMES
from oct_studio.measure.workup import Workup
from oct_studio.simulate import TRUTH, Flaws, MapNoise, make_eye, map_eye, scan_eye, truth
from oct_studio_plugins.report.site import Site

SIZES = {"disc": (100, 128), "wide": (128, 192), "radial": (24, 300), "radial-circles": (24, 384), "circle": (1, 512)}


@cache
def eye_of(side):
    return make_eye(41, "glaucoma", side=side, age=61, axial_length_mm=23.4, severity=0.3, defect="arcuate")


def scanned(pattern, side="OD"):
    look = "cirrus" if pattern == "wide" else "spectralis"  # A wide scan needs the deeper picture.
    scan = scan_eye(eye_of(side), pattern, look, size=SIZES[pattern], flaws=Flaws(drift_um=6))
    return Exam([scan], Details(side, age=61, device="Spectralis"))


def mapped(side="OD", pattern="wide", layers=("rnfl", "gcc"), **details):
    made = [map_eye(eye_of(side), pattern, layer, noise=MapNoise().times(0)).measured for layer in layers]
    return Exam(details=Details(**{"eye": side, "age": 61, **details}), maps=made)


def true_means(true_um, scheme, axis_deg=0):
    arcs = SCHEMES[scheme].items()
    return {
        name: true_um[(ANGLES_DEG - axis_deg - mid + width / 2) % 360 < width].mean() for name, (mid, width) in arcs
    }


@pytest.mark.parametrize("side", ["OD", "OS"])
@pytest.mark.parametrize("pattern", SIZES)
def test_every_pattern_gives_the_simulated_truth(pattern, side):
    eye, workup = eye_of(side), Workup(scanned(pattern, side))
    assert workup.axis == (
        (pytest.approx(eye.fovea_angle_deg, abs=1), "found") if pattern == "wide" else (-6.7, "assumed")
    )
    for layer in ("rnfl", "gcc"):
        ring = workup.circle(4.1, layer)
        true_um = truth.circle_um(eye, ring.level.diameter_mm, layer=layer)
        assert ring.mean.um == pytest.approx(true_means(true_um, "global"), abs=0.5)
        assert ring.quadrants.um == pytest.approx(true_means(true_um, "quadrants"), abs=1)
        assert ring.sectors.um == pytest.approx(true_means(true_um, "sectors", workup.axis[0]), abs=1.5)
    if pattern == "circle":
        assert workup.bmo_area_mm2 is workup.mrw_global_um is workup.macula is workup.layer_map("rnfl") is None
    else:
        assert workup.bmo_area_mm2 == pytest.approx(truth.bmo_area_mm2(eye), rel=0.03)
        assert workup.mrw_global_um == pytest.approx(truth.rim_width_um(eye).mean(), rel=0.03)
    if "radial" in pattern:
        assert workup.mrw.sectors.um == pytest.approx(true_means(truth.rim_width_um(eye), "sectors", -6.7), rel=0.03)


def test_a_cube_and_radials_agree_on_the_cup_and_the_lamina():
    cube, radials = (Workup(scanned(pattern)) for pattern in ("disc", "radial"))
    assert 0.3 < cube.cup_disc_ratios[0] < 0.9 and cube.cup_disc_ratios == pytest.approx(
        radials.cup_disc_ratios, abs=0.04
    )
    assert cube.lamina_depth_um == pytest.approx(radials.lamina_depth_um, abs=15)


def test_a_stray_landmark_in_a_cube_changes_little_and_lost_radials_cost_only_their_sector():
    exam = scanned("disc")
    before = Workup(exam).bmo_area_mm2
    exam.scans[0].label_sets[TRUTH].bmo[[48, 53], 0, 0] -= 12
    assert Workup(exam).bmo_area_mm2 == pytest.approx(before, rel=0.01)
    exam = scanned("radial")
    exam.scans[0].label_sets[TRUTH].bmo[1:4, 1] = np.nan
    sectors = Workup(exam).mrw.sectors.readings
    assert [name for name, reading in sectors.items() if reading.um is None] == ["NS"] and sectors["NS"].missing > 0.4


@pytest.mark.parametrize("side", ["OD", "OS"])
def test_the_macular_sectors_lie_where_their_names_say(side):
    exam = mapped(side, "macula", ["gcc"])
    y, x = np.indices(exam.maps[0].values.shape) - 99.5
    exam.maps[0] = ThicknessMap(50 + 20 * (y < 0) + 8 * ((x < 0) == (side == "OD")), (6, 6), "gcc", fovea=(100, 100))
    macula = Workup(exam).macula
    assert macula.sectors.um == pytest.approx({"TS": 78, "S": 74, "NS": 70, "NI": 50, "I": 54, "TI": 58}, abs=0.3)
    grid = macula.etdrs["gcc"].um
    assert [grid[name] for name in ("C", "T1", "S2", "N2", "I1")] == pytest.approx([64, 68, 74, 60, 54], abs=0.5)


def test_each_value_says_how_much_of_it_was_corrected_or_is_missing():
    exam = scanned("circle")
    labels = exam.scans[0].label_sets[TRUTH]
    labels.source[0, 64:128] |= Source.HAND.value
    labels.gradable[0, 384:394] = False
    readings = Workup(exam).rnfl.quadrants.readings
    assert [r.corrected for r in readings.values()] == pytest.approx([0, 0.5, 0, 0], abs=0.01)
    assert [r.missing for r in readings.values()] == pytest.approx([0, 0, 0, 10 / 128], abs=0.01)


def test_a_work_up_does_not_change_with_later_edits():
    exam = scanned("radial")
    workup, expected = Workup(exam), Workup(exam).mrw_global_um
    exam.scans[0].label_sets[TRUTH].bmo[:] = np.nan
    exam.scans[0].label_sets[TRUTH].gradable[:] = False
    assert workup.mrw_global_um == expected and workup.gradable and not Workup(exam).gradable


def test_the_slab_and_the_circles_bscan_follow_the_surfaces():
    exam = scanned("disc")
    exam.scans[0].pixels = exam.scans[0].label_sets[TRUTH].volume * np.uint8(20)
    workup = Workup(exam)
    slab, rnfl_um = pictures.slab(workup.main), workup.layer_map("rnfl").thickness_um
    assert slab[rnfl_um > 55] == pytest.approx(40, abs=0.01) and (slab[rnfl_um < 40] > 41).all()
    section = pictures.section(workup.main, workup.profile)
    shown_um = (np.abs(section.grey - 40.0) < 10).sum(axis=0) * section.axial_um
    assert np.abs(shown_um - workup.profile.at(section.angles_deg)).mean() < 3


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from(["OD", "OS"]))
def test_an_unmarked_disc_and_the_fovea_are_found_in_a_wide_map(seed, side):
    made = map_eye(make_eye(seed, "glaucoma", side=side), "wide")
    bare = ThicknessMap(np.nan_to_num(made.measured.values), (12, 9))
    workup = Workup(Exam(maps=[bare])).main
    for place, true in ((workup.disc, made.disc_centre), (workup.fovea, made.fovea)):
        assert np.hypot(*(place - true) * bare.unit_um) < 200


def test_a_blink_beside_an_unmarked_disc_is_not_taken_for_its_cup():
    for seed in range(4):
        made = map_eye(make_eye(seed, side="OD"), "wide")
        bare, row = ThicknessMap(np.nan_to_num(made.measured.values, nan=90), (12, 9)), round(made.disc_centre[1])
        bare.values[row - 30 : row - 8] = 0
        assert np.hypot(*(find_artifacts(bare).disc - made.disc_centre) * bare.unit_um) < 400


def test_swelling_of_the_outer_retina_does_not_shift_the_fovea():
    scan = scan_eye(make_eye(3, side="OD"), "macula", "spectralis", size=(61, 96))
    workup = Workup(Exam([scan], Details("OD"))).main
    away_um = np.linalg.norm((workup.geometry.points - workup.fovea) * workup.unit_um - (0, 250), axis=-1)
    swollen = workup.thickness_um["retina"] + 70 * np.exp(-((away_um / 300) ** 2))
    moved = replace(workup, thickness_um={**workup.thickness_um, "retina": swollen})
    assert np.hypot(*np.subtract(moved.fovea, workup.fovea) * workup.unit_um) < 20


def test_the_foveal_pit_is_not_judged():
    made = map_eye(make_eye(3, side="OD"), "macula", "gcc")
    layer_map = Workup(Exam(details=Details("OD", age=50), maps=[made.measured])).layer_map("gcc")
    away_mm = distance_mm(made.measured, layer_map.fovea)
    assert np.isnan(layer_map.percentile[away_mm < 0.49]).all()
    assert np.isfinite(layer_map.percentile[(away_mm > 0.61) & (away_mm < 2)]).all()


@pytest.mark.parametrize("size_mm", [(6, 6), (12, 9)])
@pytest.mark.parametrize("kind", ["macula", "flat", "noise", "empty"])
def test_no_disc_is_made_up(kind, size_mm):
    values = {
        "macula": map_eye(make_eye(3), "macula").measured.values,
        "flat": np.full((90, 120), 80.0),
        "noise": np.random.default_rng(0).uniform(20, 140, (200, 200)),
        "empty": np.zeros((90, 120)),
    }[kind]
    assert find_artifacts(ThicknessMap(values, size_mm)).disc is None


def test_real_maps_have_their_landmarks_and_the_printed_hours(data):
    for path in sorted(data.glob("maps/topcon_wide/*_rnfl.npy")):
        workup = api.measure(api.load(path, Facts(size_mm=(12, 9), eye="OD")))
        apart_mm = np.hypot(*np.subtract(workup.main.disc, workup.main.fovea) * workup.main.unit_um) / 1000
        assert 4 < apart_mm < 5.4 and -16 < workup.axis[0] < 0, path
    hours = api.measure(api.load(data / "maps/cirrus_printout_OD.npy", Facts(size_mm=(6, 6), eye="OD"))).rnfl.hours
    printed = np.array([100, 100, 58, 48, 89, 99, 84, 51, 55, 77, 115, 112])
    assert list(hours.um.values()) == pytest.approx(printed + 2, abs=4)  # The map lies 2 µm above its print.
    assert api.measure(api.load(data / "maps/cirrus_artifacts/1.npy", Facts(size_mm=(6, 6)))).cup_disc_ratios[0] > 0.5


def test_placed_landmarks_are_used_and_kept(tmp_path):
    exam = mapped()
    x, y = Workup(exam).main.disc
    api.save(with_landmarks(exam, None, fovea=(x - 100, y)), tmp_path / "a.h5")
    workup = api.measure(api.load(tmp_path / "a.h5"), axis="fovea")
    assert workup.axis == (pytest.approx(0), "placed")
    assert workup.rnfl_quadrants_um == pytest.approx(api.measure(exam).rnfl_quadrants_um)
    assert api.measure(exam, axis="fovea").rnfl_quadrants_um != pytest.approx(workup.rnfl_quadrants_um, abs=0.5)


def test_an_axial_length_that_the_user_gives_corrects_the_scale():
    exam = mapped(pattern="disc", layers=["rnfl"])
    long_eye = complete(exam, Facts(axial_length_mm=1.82 + 1.2 * 22.64))
    assert api.measure(long_eye).rnfl_global_um == pytest.approx(api.measure(exam, circle_mm=3.46 / 1.2).rnfl_global_um)
    assert api.measure(long_eye, magnify=False).rnfl_global_um == api.measure(exam).rnfl_global_um
    radials = complete(scanned("radial"), Facts(axial_length_mm=1.82 + 1.2 * 22.64))
    assert api.measure(radials).magnification is None  # A Spectralis file's scale already allows for the eye.
    cirrus = replace(radials, details=replace(radials.details, device="Cirrus"))
    assert api.measure(cirrus).bmo_area_mm2 == pytest.approx(1.44 * api.measure(radials).bmo_area_mm2)


def test_the_published_limits_are_those_of_the_device_and_circle():
    def limits(exam, **choices):
        return api.measure(exam, **choices).rnfl.mean.limits

    cirrus = limits(mapped(age=52.17, device="Zeiss Cirrus"))
    assert cirrus.um_at(50) == pytest.approx(93.4) and cirrus.um_at(5) == pytest.approx(93.4 - 1.645 * 9.3, abs=0.01)
    exam = scanned("radial-circles")
    area_mm2 = Workup(exam).bmo_area_mm2
    assert limits(exam).um_at(50) == pytest.approx(97.8 - 0.187 * (61 - 52.17) + 6.39 * (area_mm2 - 1.781))
    assert "clinic" in limits(exam, circle_mm=4.7).source.name and limits(mapped(), circle_mm=5.5) is None


@pytest.mark.parametrize(("age", "note"), [(None, "age is unknown"), (12, "covers ages"), (85, "covers ages")])
def test_no_colours_without_an_age_in_range(age, note):
    workup = Workup(mapped(age=age))
    assert note in workup.reference_note and workup.layer_map("rnfl").z is workup.rnfl.limits is None
    assert not any(reading.colour for table in workup.tables.values() for reading in table.readings.values())


def test_a_left_eye_is_judged_as_its_mirror_image():
    right = mapped()
    mirrored = [replace(m, values=m.values[:, ::-1]) for m in right.maps]
    ours, theirs = Workup(right), Workup(Exam(details=Details("OS", age=61), maps=mirrored))
    for layer in ("rnfl", "gcc"):
        assert np.nanmean(np.abs(ours.layer_map(layer).z - theirs.layer_map(layer).z[:, ::-1])) < 0.1
    assert Workup(Exam(details=Details(age=61), maps=mirrored)).layer_map("rnfl").z is None


def test_limits_from_few_eyes_still_flag_one_in_twenty():
    rng, fit = np.random.default_rng(0), Fit()

    def healthy(age):
        return rng.normal(10 - 0.01 * age, 0.5, 4000) ** 2

    for age in np.linspace(25, 80, 22):
        fit.add("a", healthy(age), age)
    norm = fit.norms("A site", None, False)["a"]
    assert np.mean([norm.limits(age).z(healthy(age)) < reference.Z_5 for age in (30, 45, 60, 75)]) == pytest.approx(
        0.05, abs=0.008
    )


def test_limits_from_both_eyes_of_few_people_still_flag_one_in_twenty():
    rng, site = np.random.default_rng(0), Site()

    def both_eyes(age):
        """Their thicknesses correlate at 0.9."""
        return (rng.normal(10 - 0.01 * age, 0.48, 8000) + rng.normal(0, 0.16, (2, 8000))) ** 2

    for age in np.linspace(25, 80, 10):
        for side, um in zip(("OD", "OS"), both_eyes(age), strict=True):
            details = Details(side, f"P{age:.0f}", age)
            site.add(SimpleNamespace(details=details, gradable=True, samples={"a": um}.items))
    norm = site.norms("A site")["a"]
    flagged = [norm.limits(age).z(both_eyes(age)) < reference.Z_5 for age in np.linspace(25, 80, 12)]
    assert np.mean(flagged) == pytest.approx(0.05, abs=0.008)


def test_a_site_builds_its_own_reference_and_measures_by_it(command, tmp_path):
    for seed in range(22):
        eye = make_eye(seed, side="OD")
        thick = ThicknessMap(1.5 * map_eye(eye, shape=(64, 64)).measured.values, (6, 6))
        details = Details("OD", f"P{min(seed, 20)}", eye.age if seed else None)
        api.save(Exam(details=details, maps=[thick]), tmp_path / f"healthy/{seed:02}.h5")
    code, (made,), err = command("reference", tmp_path / "healthy", "-o", tmp_path / "site.json", "--name", "Here")
    assert code == 0 and made["name"] == "Here (20 exams)" and "age is unknown" in err and "counted already" in err
    api.save(Exam(details=Details("OS", age=50), maps=[map_eye(make_eye(99, side="OS")).measured]), tmp_path / "a.h5")
    _, (usual,), _ = command("measure", tmp_path / "a.h5")
    _, (own,), _ = command("measure", tmp_path / "a.h5", "--reference", tmp_path / "site.json")
    assert (usual["colours"]["rnfl_global"], own["colours"]["rnfl_global"]) == ("green", "red")
    assert own["reference"] == "Here (20 exams)"
    code, _, err = command("reference", *list((tmp_path / "healthy").iterdir())[:5], "-o", tmp_path / "few.json")
    assert code == 1 and "needs 20 eyes" in err and not (tmp_path / "few.json").exists()


@pytest.mark.parametrize("text", ["", "[]", '{"version": 1, "source": {"ages": [1, 2]}, "norms": {}}', None])
def test_what_is_not_a_reference_is_refused(text, tmp_path):
    if text is not None:
        (tmp_path / "a.json").write_text(text)
    with pytest.raises(UserError, match="reference"):
        api.measure(mapped(), reference=str(tmp_path / "a.json"))


def test_the_command_prints_plain_json(command, tmp_path):
    exam = scanned("wide")
    api.save(exam, tmp_path / "a.h5")
    _, (record,), _ = command("measure", tmp_path / "a.h5", "--circle-mm", 4.1, "--profile", "nstin")
    json.dumps(record, allow_nan=False)
    assert record["circle_diameter_mm"] == 4.1 and len(record["standard_circles"]) == 5
    assert record["bmo_area_mm2"] > 1 and record["mrw_global_um"] > 100 and record["gcc_global_um"] > 50
    assert np.mean(record["rnfl_profile_um"][68:112]) == pytest.approx(record["rnfl_quadrants_um"]["T"], abs=1)
    assert "not this device" in record["reference_sources"]["gcc_global"]
