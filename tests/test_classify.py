"""The shipped classifier, on exams of every kind."""

import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st

from oct_studio import api
from oct_studio.core import header
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.facts import facts_of, revise
from oct_studio.figures.style import pdf_of
from oct_studio.learn.cards import WEIGHTS, model_folder
from oct_studio.learn.public_maps import public_eyes
from oct_studio.simulate import Pose, Sitting, Visit, make_eye, map_eye
from oct_studio_plugins.classify import criteria, figure
from oct_studio_plugins.classify.placed import Placed, axes_of


def sitting(health="healthy", side="OD", age=60, seed=2, **damage):
    return Sitting(Visit(0.0, make_eye(seed, health, side=side, age=age, **damage), Pose()), "T-1")


def wedge(side="OD", hemisphere="inferior"):
    return sitting("glaucoma", side, severity=0.35, defect="wedge", hemisphere=hemisphere)


def classify(exam, **options):
    values = api.run("classify", exam, **options).values
    json.dumps(values, allow_nan=False)
    return values


def strongest(values):
    return max(values["regions"], key=values["regions"].get)


@pytest.mark.parametrize("pattern", ["disc", "wide"])
@pytest.mark.parametrize("side", ["OD", "OS"])
def test_a_wedge_is_flagged_where_it_is_and_the_same_eye_without_it_is_not(pattern, side):
    healthy = classify(sitting(side=side).map_exam(pattern))
    assert healthy["probability"] < 0.3 and not healthy["flagged"]
    assert healthy["macula_assessed"] == (pattern == "wide") == ("macula was not assessed" not in healthy["note"])
    assert "simulated eyes" in healthy["note"]
    for hemisphere, region in (("inferior", "inferotemporal"), ("superior", "superotemporal")):
        exam = wedge(side, hemisphere).map_exam(pattern)
        found = classify(exam)
        assert found["probability"] > 0.9 and strongest(found) == region
        assert found["start"] + sum(found["regions"].values()) == pytest.approx(found["probability"], abs=0.01)
        moves = exam.findings["classify"].arrays["rnfl_moves"].astype(float).clip(0)
        rows, columns = np.indices(moves.shape) / np.array(moves.shape)[:, None, None]
        assert (np.average(rows, weights=moves) > 0.5) == (hemisphere == "inferior")
        assert (np.average(columns, weights=moves) < 0.5) == (side == "OD")


def test_a_bare_left_eye_from_the_command_line_with_and_without_its_side(command, tmp_path):
    values = wedge().map_exam("disc").maps[0].values
    np.save(tmp_path / "right.npy", values)
    np.save(tmp_path / "left.npy", values[:, ::-1])
    right, left, unknown = (
        command("classify", tmp_path / name, "--size-mm", 6, 6, *more)[1][0]
        for name, *more in (("right.npy", "--eye", "OD"), ("left.npy", "--eye", "OS"), ("left.npy",))
    )
    assert left["probability"] == pytest.approx(right["probability"], abs=0.005) == unknown["probability"]
    assert set(unknown["regions"]) == {"superior", "inferior"} and strongest(unknown) == "inferior"
    assert "eye is unknown" in unknown["note"] and "age is unknown" in unknown["note"]
    assert set(unknown["criteria"].values()) == {None}


def test_a_map_given_as_the_wrong_eye_says_so():
    exam = sitting().map_exam("disc")
    assert "check the eye" not in classify(exam)["note"]
    assert "check the eye" in classify(replace(exam, details=Details("OS")))["note"]
    wide = classify(Exam(details=Details("OS"), maps=wedge().map_exam("wide").maps[:1]))
    assert "check the eye" in wide["note"] and strongest(wide) == "inferotemporal"


def test_macular_damage_is_found_from_the_ganglion_cells_alone():
    exam = sitting("glaucoma", severity=0.35, defect="macular", hemisphere="inferior").map_exam("macula")
    found = classify(exam)
    assert found["probability"] > 0.8 and "disc was not assessed" in found["note"]
    assert classify(sitting().map_exam("macula"))["probability"] < 0.5
    assert classify(replace(exam, details=Details()))["probability"] is None


def test_plain_thinning_is_flagged_and_old_age_is_not():
    exam = sitting().map_exam("disc")
    thinned = replace(exam, maps=[replace(exam.maps[0], values=0.55 * exam.maps[0].values)])
    assert classify(thinned)["probability"] > 0.8
    young, old = (classify(sitting(age=age).map_exam("disc"))["probability"] for age in (25, 84))
    assert abs(old - young) < 0.1


def test_what_cannot_be_graded_gets_no_number():
    real = sitting().map_exam("disc").maps[0].values
    blinked = np.where(np.abs(np.arange(200) - 100)[:, None] > 35, 0 * real, real)
    for values in (np.zeros((200, 190)), np.full((200, 190), 80.0), real / 1000, blinked):
        exam = Exam(details=Details("OD"), maps=[ThicknessMap(values, (6, 6))])
        found = classify(exam)
        assert found["probability"] is None and found["flagged"] is None and found["note"]
    assert pdf_of(lambda *canvas: figure.draw(exam.findings["classify"], *canvas))


@pytest.mark.parametrize(
    ("pattern", "reads"),
    [("circle", "RNFL by sector"), ("radial-circles", "RNFL by sector and rim width by sector")],
)
def test_circles_and_radials_are_read_by_sector(pattern, reads):
    damaged = sitting("glaucoma", "OS", severity=0.6, defect="arcuate", hemisphere="inferior")
    exam = damaged.scan_exam(pattern, "spectralis")
    found = classify(exam)
    assert (found["method"], found["reads"], found["macula_assessed"]) == ("sectors", reads, False)
    assert found["probability"] > 0.7 and strongest(found) == "inferotemporal" and "real scans" in found["note"]
    assert found["criteria"]["rnfl_quadrants"] and found["criteria"]["24_2_any"]
    assert classify(sitting(side="OS").scan_exam(pattern, "spectralis"))["probability"] < 0.4
    assert pdf_of(lambda *canvas: figure.draw(exam.findings["classify"], *canvas))
    assert classify(exam, method="maps")["probability"] is None


def test_a_cube_is_read_as_a_map_and_the_result_is_kept_until_outdated(tmp_path):
    exam = wedge().scan_exam("disc")
    found = classify(exam)
    assert (found["method"], strongest(found), found["macula_assessed"]) == ("maps", "inferotemporal", False)
    api.save(exam, tmp_path / "exam.h5")
    kept = api.load(tmp_path / "exam.h5")
    finding = kept.findings["classify"]
    assert all(finding.values[key] == found[key] for key in ("probability", "model", "note"))
    assert not header.is_stale(finding, kept)
    assert header.is_stale(finding, revise(kept, replace(facts_of(kept), age=30)))


@given(st.lists(st.sampled_from([0.5, 3.0, 50.0, 50.0, 50.0, 50.0]), min_size=12, max_size=12), st.integers(0, 11))
def test_the_clock_hour_rule_is_the_papers_and_a_gap_is_never_normal(percentiles, gap):
    def rule(values):
        readings = {str(hour): SimpleNamespace(percentile=p) for hour, p in enumerate(values, 1)}
        return criteria.by_clock_hour(SimpleNamespace(readings=readings)).abnormal

    pair = any(max(percentiles[i - 1], percentiles[i]) < 5 for i in range(12))
    assert rule(percentiles) == (min(percentiles) < 1 or pair)
    assert rule([None if i == gap else p for i, p in enumerate(percentiles)]) is not False


@given(st.floats(-20, 20), st.booleans(), st.floats(-1.5, 1.5), st.floats(-1.5, 1.5))
def test_a_placed_map_is_read_where_its_pixels_say_that_they_are(axis_deg, is_right, along, above):
    placed = Placed(ThicknessMap(np.ones((50, 80)), (7, 6)), np.array([3.2, 2.9]), axes_of(axis_deg, is_right))
    point = np.array([[along, above]])
    assert [placed.read(placed.points[..., axis], point)[0] for axis in (0, 1)] == pytest.approx(point[0], abs=1e-3)


def test_a_damaged_model_is_refused(command, tmp_path):
    api.save(sitting().map_exam("disc"), tmp_path / "exam.h5")
    folder = shutil.copytree(model_folder("classify"), tmp_path / "model")
    arrays = safetensors.numpy.load_file(folder / WEIGHTS)
    safetensors.numpy.save_file(arrays | {"forest/left": 0 * arrays["forest/left"]}, folder / WEIGHTS)
    assert "damaged" in command("classify", tmp_path / "exam.h5", "--model", folder)[1][0]["error"]
    assert "not for classify" in command("classify", tmp_path / "exam.h5", "--model", "enhance")[1][0]["error"]


def test_real_maps_with_field_loss_are_flagged_and_a_real_healthy_circle_is_not(data):
    found = [(eye.md_db, classify(Exam(details=eye.exam.details, maps=[eye.rnfl]))) for eye in public_eyes(data)]
    assert all(values["flagged"] for md_db, values in found if md_db < -8)
    assert np.median([values["probability"] for md_db, values in found if md_db > -3]) < 0.5
    assert classify(api.load(data / "vol/circle.vol"))["probability"] < 0.2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_agrees_with_the_cpu():
    exam = Exam(details=Details("OD"), maps=[map_eye(make_eye(1, side="OD"), "wide").measured])
    cpu, cuda = (classify(exam, device=device)["probability"] for device in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, abs=0.01)
