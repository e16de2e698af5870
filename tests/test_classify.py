"""The shipped classifier, on exams of every kind."""

import io
import json
import shutil
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader

from oct_studio import api
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.facts import facts_of, revise
from oct_studio.core.finding import Finding
from oct_studio.figures.style import pdf_of
from oct_studio.learn.cards import CARD, WEIGHTS, model_folder
from oct_studio.learn.public_maps import public_eyes
from oct_studio.measure import reference
from oct_studio.measure.settings import Settings
from oct_studio.plugin.findings import current_findings
from oct_studio.simulate import Pose, Sitting, Visit, make_eye, map_eye
from oct_studio_plugins.classify import criteria, figure
from oct_studio_plugins.classify import model as models
from oct_studio_plugins.classify.sectors import Sectors, classify_sectors
from oct_studio_plugins.classify.train.calibration import has_field_loss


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
        values = classify(exam)
        assert values["probability"] > 0.75
        assert strongest(values) == region
        assert values["start"] + sum(values["regions"].values()) == pytest.approx(values["probability"], abs=0.01)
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
    assert left["probability"] == pytest.approx(right["probability"], abs=0.005)
    assert 0.75 < unknown["probability"] <= left["probability"]  # Without named sectors, real eyes bear out less.
    assert set(unknown["regions"]) == {"superior", "inferior"} and strongest(unknown) == "inferior"
    assert "eye is unknown" in unknown["note"] and "age is unknown" in unknown["note"]
    assert set(unknown["criteria"].values()) == {None}


def test_a_wide_map_given_as_the_wrong_eye_gets_no_probability():
    values = classify(Exam(details=Details("OS"), maps=wedge().map_exam("wide").maps[:1]))
    assert values["probability"] is None
    assert "right eye" in values["note"]


def test_macular_damage_is_found_from_the_ganglion_cells_alone():
    exam = sitting("glaucoma", severity=0.35, defect="macular", hemisphere="inferior").map_exam("macula")
    values = classify(exam)
    assert values["probability"] > 0.7
    assert "disc was not assessed" in values["note"]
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
        values = classify(exam)
        assert values["probability"] is None and values["flagged"] is None and values["note"]
    assert pdf_of(lambda *canvas: figure.draw(exam.findings["classify"], *canvas))


@pytest.mark.parametrize(
    ("pattern", "reads"),
    [("circle", "RNFL by sector"), ("radial-circles", "RNFL by sector and rim width by sector")],
)
def test_circles_and_radials_are_read_by_sector(pattern, reads):
    damaged = sitting("glaucoma", "OS", severity=0.6, defect="arcuate", hemisphere="inferior")
    exam = damaged.scan_exam(pattern, "spectralis")
    values = classify(exam)
    assert (values["method"], values["reads"], values["macula_assessed"]) == ("sectors", reads, False)
    assert values["probability"] > 0.7 and strongest(values) == "inferotemporal" and "real scans" in values["note"]
    assert values["criteria"]["rnfl_quadrants"] and values["criteria"]["24_2_any"]
    assert classify(sitting(side="OS").scan_exam(pattern, "spectralis"))["probability"] < 0.4
    assert pdf_of(lambda *canvas: figure.draw(exam.findings["classify"], *canvas))
    assert classify(exam, method="maps")["probability"] is None


def test_a_cube_is_read_as_a_map_and_the_result_is_kept_until_outdated(tmp_path):
    exam = wedge().scan_exam("disc")
    values = classify(exam)
    assert (values["method"], strongest(values), values["macula_assessed"]) == ("maps", "inferotemporal", False)
    api.save(exam, tmp_path / "exam.h5")
    kept = api.load(tmp_path / "exam.h5")
    finding = kept.findings["classify"]
    assert all(finding.values[key] == values[key] for key in ("probability", "model", "note"))
    assert "classify" in current_findings(kept, Settings())
    assert not current_findings(kept, Settings(reference="spectralis"))
    assert not current_findings(revise(kept, replace(facts_of(kept), age=30)), Settings())


def test_the_criteria_are_those_of_the_workup_under_any_settings():
    exam = sitting(seed=5).scan_exam("radial-circles", "spectralis")
    for settings in ({}, {"reference": "spectralis-clinic"}, {"circle_mm": 4.7}):
        workup, values = api.measure(exam, **settings), classify(exam, **settings)
        assert workup.reference.source.name in values["criteria_note"]
        assert values["criteria_details"]["rnfl_mean"] == f"{workup.rnfl_global_um:.0f} µm"
        assert values["criteria"]["rnfl_mean"] == (workup.rnfl.mean.readings["G"].percentile < 5)


def page_text(finding):
    (page,) = PdfReader(io.BytesIO(pdf_of(partial(figure.draw, finding), (11, 7)))).pages
    return " ".join(page.extract_text().split())


def test_the_page_answers_each_criterion_in_words_and_shows_the_interval_and_the_cut():
    exam = sitting().map_exam("disc")
    values, text = classify(exam), page_text(exam.findings["classify"])
    assert f"RNFL mean (5% limit) {values['criteria_details']['rnfl_mean']} Normal" in text
    assert "below 5%" not in text
    assert "95% interval" in text
    assert "sensitivity is 93%" in text


def test_a_finding_of_the_first_release_is_still_drawn():
    values = {"probability": 0.99, "flagged": True, "reads": "RNFL map", "prevalence": 0.48, "start": 0.5}
    values |= {"model": "Classifier (v1)", "regions": {}, "criteria": {"rnfl_mean": True}, "criteria_rows": []}
    arrays = {"rnfl_um": np.ones((4, 5)), "rnfl_moves": np.zeros((4, 5)), "rnfl_size_mm": np.array([6, 6])}
    assert "Classifier (v1)" in page_text(Finding(values, arrays, "0" * 32))


def test_no_thinning_lowers_the_sector_probability():
    regressions, norms, rng = models.load().regressions, reference.load("spectralis").norms, np.random.default_rng(0)
    usual = {"rnfl": np.array([98, 70, 128, 112, 82, 110, 149]), "mrw": np.array([336, 239, 321, 374, 374, 412, 352])}
    keys = {"rnfl": "rnfl/3.5", "mrw": "mrw"}
    norms = {name: (norms[f"{key}/global"], norms[f"{key}/sectors/fovea"]) for name, key in keys.items()}
    for _ in range(100):
        um = {name: usual[name] * rng.uniform(0.4, 1.2, 7) for name in rng.choice(list(usual), 2)}
        thinner = {name: values * np.where(np.arange(7) == rng.integers(7), 0.55, 1) for name, values in um.items()}
        before, after = (classify_sectors(regressions, Sectors(each, norms, 60)) for each in (um, thinner))
        assert after.probability >= before.probability
        assert before.interval[0] < before.probability < before.interval[1]


@given(st.floats(1e-6, 1 - 1e-6), st.none() | st.floats(-12, 12))
def test_the_bounds_change_no_flag_and_only_real_sectors_lift_them(probability, sectors_log_odds):
    bounds = models.load().training("maps").bounds
    bounded, (low, high) = bounds.apply(probability, sectors_log_odds)
    assert (bounded - 0.5) * (probability - 0.5) >= 0
    assert abs(bounded - 0.5) <= abs(probability - 0.5) + 1e-9
    assert bounds.lowest - 1e-9 <= bounded <= (bounds.highest if sectors_log_odds else bounds.highest_alone) + 1e-9
    assert low < bounded < high


def test_a_model_of_the_first_release_runs_and_its_simulated_forest_is_bounded(tmp_path):
    folder = shutil.copytree(model_folder("classify"), tmp_path / "model")
    card, arrays = json.loads((folder / CARD).read_bytes()), safetensors.numpy.load_file(folder / WEIGHTS)
    del card["network"]["sampling"]
    for method in ("maps", "sectors"):
        del card["network"][method]["accuracy"], card["network"][method]["bounds"]
    (folder / CARD).write_text(json.dumps(card))
    safetensors.numpy.save_file({name: a for name, a in arrays.items() if "covariance" not in name}, folder / WEIGHTS)
    exam = wedge().map_exam("disc")
    assert classify(exam, model=str(folder))["probability"] == classify(exam)["probability"]
    assert classify(exam, model=str(folder), method="sectors")["probability_interval"] is None


@given(st.lists(st.sampled_from([0.5, 3.0, 50.0, 50.0, 50.0, 50.0]), min_size=12, max_size=12), st.integers(0, 11))
def test_the_clock_hour_rule_is_the_papers_and_a_gap_is_never_normal(percentiles, gap):
    def rule(values):
        readings = {str(hour): SimpleNamespace(percentile=p) for hour, p in enumerate(values, 1)}
        return criteria.by_clock_hour(SimpleNamespace(readings=readings)).abnormal

    pair = any(max(percentiles[i - 1], percentiles[i]) < 5 for i in range(12))
    assert rule(percentiles) == (min(percentiles) < 1 or pair)
    assert rule([None if i == gap else p for i, p in enumerate(percentiles)]) is not False


def test_a_damaged_model_is_refused(command, tmp_path):
    api.save(sitting().map_exam("disc"), tmp_path / "exam.h5")
    folder = shutil.copytree(model_folder("classify"), tmp_path / "model")
    arrays = safetensors.numpy.load_file(folder / WEIGHTS)
    safetensors.numpy.save_file(arrays | {"forest/left": 0 * arrays["forest/left"]}, folder / WEIGHTS)
    assert "damaged" in command("classify", tmp_path / "exam.h5", "--model", folder)[1][0]["error"]
    assert "not for classify" in command("classify", tmp_path / "exam.h5", "--model", "enhance")[1][0]["error"]


def test_real_maps_with_field_loss_stay_flagged_and_none_is_near_certain(data):
    eyes = [(eye, classify(Exam(details=eye.exam.details, maps=[eye.rnfl]))) for eye in public_eyes(data)]
    assert {eye.person for eye, values in eyes if has_field_loss(eye) and not values["flagged"]} <= {"cirrus-OCT010"}
    normal = [values["probability"] for eye, values in eyes if not has_field_loss(eye)]
    assert sum(probability > 0.5 for probability in normal) <= 1
    assert max(normal) < 0.85
    assert max(values["probability"] for _, values in eyes) < 0.97


def test_a_real_healthy_circle_is_not_flagged(data):
    assert classify(api.load(data / "vol/circle.vol"))["probability"] < 0.2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_agrees_with_the_cpu():
    exam = Exam(details=Details("OD"), maps=[map_eye(make_eye(1, side="OD"), "wide").measured])
    cpu, cuda = (classify(exam, device=device)["probability"] for device in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu, abs=0.01)
