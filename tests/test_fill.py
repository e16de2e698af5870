from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from makers import small_exam
from oct_studio import api, cli
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.core.facts import facts_of, revise
from oct_studio.core.progress import quiet
from oct_studio.learn.cards import read_card
from oct_studio.measure.artifacts.features import MapInput
from oct_studio.measure.artifacts.finder import artifact_odds
from oct_studio.measure.artifacts.marks import as_findings, marks_on
from oct_studio.measure.settings import Settings
from oct_studio.plugin import registry
from oct_studio.plugin.contract import Training
from oct_studio.plugin.findings import current_findings
from oct_studio.simulate import make_eye, map_eye, scan_eye
from oct_studio.simulate.acquire import Pose
from oct_studio_plugins.fill.correct import fill_map
from oct_studio_plugins.fill.model import load_model
from oct_studio_plugins.fill.plate import settle
from oct_studio_plugins.fill.train import evaluate
from oct_studio_plugins.fill.train.recipe import split_public


@cache
def eye_map(seed=3, pattern="disc", shape=None, layer="rnfl"):
    eye = make_eye(seed, "glaucoma", side="OD", defect="wedge", severity=0.6, hemisphere="inferior")
    return map_eye(eye, pattern, layer, shape=shape).measured


def patch(clean, top=0.15, bottom=0.3, left=0.2, right=0.5):
    (y, x), (rows, columns) = np.indices(clean.values.shape), clean.values.shape
    inside = (y >= top * rows) & (y < bottom * rows) & (x >= left * columns) & (x < right * columns)
    return inside & np.isfinite(clean.values)


def spoilt(clean, where, gain=0):
    return replace(clean, values=np.where(where, gain * clean.values, clean.values))


def plate(count, seed=0):
    rng = np.random.default_rng(seed)
    turn = rng.uniform(0, 7, count)
    return torch.tensor(
        np.vstack([np.cos(turn), np.sin(turn), rng.uniform(0.2, 2, (6, count)), rng.normal(0, 0.1, (6, count))])
    )


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(5, 14), st.integers(5, 14))
def test_a_plate_that_resists_only_bending_continues_a_plane(seed, rows, columns):
    rng = np.random.default_rng(seed)
    plane = np.tensordot(rng.normal(0, 0.1, 2), np.indices((rows, columns)), 1).astype(np.float32)
    free = rng.random(plane.shape) < 0.6
    free[:2, :2] = False

    def bending(at_rows, at_columns):
        properties = plate(len(at_rows), seed)
        properties[5:] = 0
        return properties

    settled = settle(np.where(free, np.nan, plane), free, np.array([0.03, 0.05]), bending)
    assert np.allclose(settled, plane, atol=1e-3)


def test_the_plates_gradient_is_that_of_its_solution():
    level = np.random.default_rng(0).normal(size=(7, 9)).astype(np.float32)
    free = np.pad(np.ones((3, 4), bool), ((2, 2), (2, 3)))
    properties, nudge = plate(30).requires_grad_(), 1e-3 * plate(30, 1)

    def total(properties):
        return settle(level, free, np.array([0.2, 0.3]), lambda *_: properties)[free].square().sum()

    total(properties).backward()
    difference = (total(properties + nudge) - total(properties - nudge)).item() / 2
    assert (properties.grad * nudge).sum().item() == pytest.approx(difference, rel=0.02)


@pytest.mark.parametrize(
    "pattern, shape, layer",
    [
        ("disc", None, "rnfl"),
        ("disc", (225, 225), "rnfl"),
        ("disc", (128, 512), "rnfl"),
        ("disc", (49, 384), "rnfl"),
        ("wide", None, "rnfl"),
        ("macula", None, "gcc"),
    ],
)
@pytest.mark.parametrize("gain", [0, 0.25])
def test_only_the_artifact_changes_and_it_comes_near_the_truth(pattern, shape, layer, gain):
    clean = eye_map(3, pattern, shape, layer)
    gap = patch(clean)
    filled = fill_map(spoilt(clean, gap, gain), "OD")
    assert np.array_equal(filled.values[~gap], clean.values[~gap], equal_nan=True)
    assert np.array_equal(np.isfinite(filled.half_width_um), gap)
    errors = np.abs(filled.values - clean.values)[gap]
    assert errors.mean() < 0.15 * clean.values[gap].mean()
    assert (errors <= filled.half_width_um[gap]).mean() > 0.6


@pytest.mark.parametrize("gain", [-0.3, 0.35, 2.2])
def test_a_blurred_artifact_is_found_with_its_halo_and_not_filled_from(gain):
    clean = eye_map()
    share = ndimage.gaussian_filter(patch(clean).astype(np.float32), 3)
    values = (clean.values * (1 + (gain - 1) * share)).clip(0)
    filled, wrong = fill_map(replace(clean, values=values), "OD"), share > 0.3
    assert filled.artifacts.mask[wrong].mean() > 0.9
    assert not filled.artifacts.mask[share < 0.001].any()
    assert np.abs(filled.values - clean.values)[wrong].mean() < 0.2 * clean.values[wrong].mean()


def test_real_clean_maps_that_it_did_not_learn_from_are_left_alone(data):
    for eye in split_public(data)[1][:3]:
        assert fill_map(eye.rnfl).artifacts.ratio < 0.005


@pytest.mark.parametrize("told", [True, False])
def test_a_left_eye_is_filled_as_its_mirror_image(told):
    right = spoilt(eye_map(), patch(eye_map()))
    left = fill_map(replace(right, values=right.values[:, ::-1]), "OS" if told else None)
    assert np.allclose(left.values[:, ::-1], fill_map(right, "OD").values, atol=0.05, equal_nan=True)


def test_a_wedge_under_a_gap_is_continued():
    kept_shares = []
    for seed in range(3, 7):
        diseased, healthy = eye_map(seed), map_eye(make_eye(seed, side="OD")).measured
        gap = patch(diseased, 0.75, 0.87, 0, 1)
        wedge = gap & (diseased.values < 0.65 * healthy.values)
        filled = fill_map(spoilt(diseased, gap), "OD").values
        kept_shares.append((healthy.values - filled)[wedge].sum() / (healthy.values - diseased.values)[wedge].sum())
    assert min(kept_shares) > 0.8


def test_the_disc_and_the_fovea_of_a_wide_map_are_not_filled_under_a_blink():
    made = map_eye(make_eye(2, side="OS"), "wide")
    rows = sorted(int(y) for _, y in (made.disc_centre, made.fovea))
    values = made.measured.values.copy()
    values[rows[0] - 2 : rows[1] + 3] *= 0
    filled = fill_map(replace(made.measured, values=values)).values
    assert np.array_equal(np.isnan(filled), np.isnan(values))
    assert filled[int(made.fovea[1]), int(made.fovea[0])] == 0
    assert (filled == 0).sum() < 0.1 * (values == 0).sum()


def test_it_declines_when_too_little_is_left():
    for bottom in (0.8, 1):
        nearly_empty = spoilt(eye_map(), patch(eye_map(), 0, bottom, 0, 1))
        result = api.run("fill", Exam(maps=[nearly_empty]))
        assert result.values["declined"]
        assert result.values["artifact_ratio"] > 0.75
        assert np.array_equal(result.map, nearly_empty.values, equal_nan=True)


def test_the_papers_rule_takes_thin_tissue_and_the_no_data_rule_only_zeros():
    clean = eye_map()
    assert np.array_equal(fill_map(clean, artifacts="under-50").artifacts.mask, clean.values < 50)
    assert not fill_map(spoilt(clean, patch(clean), 0.25), artifacts="no-data").artifacts.mask.any()


def test_painting_overrules_the_finder_but_not_the_disc_or_missing_data():
    clean = eye_map()
    dropped, lost, marked = patch(clean), patch(clean, 0.8, 0.85), patch(clean, 0.4, 0.6, 0.4, 0.9)
    painted = np.where(dropped | lost, -1, marked | np.isnan(clean.values))
    exam = Exam(maps=[spoilt(spoilt(clean, dropped, 0.25), lost)])
    exam.findings |= as_findings(painted, None)
    assert np.array_equal(api.run("fill", exam, write="mask").map, lost | marked)
    assert "fill" in current_findings(exam, Settings())
    exam.findings |= as_findings(None, None)
    assert "fill" not in current_findings(exam, Settings())


def test_sectors_and_their_colours_come_from_measured_pixels_alone():
    clean, details = eye_map(), Details("OD", age=60)
    before = api.run("fill", Exam([], details, maps=[clean])).values["sectors"]["quadrants"]
    exam = Exam([], details, maps=[spoilt(clean, patch(clean, 0.1, 0.3, 0.35, 0.65), 3)])
    after = api.run("fill", exam).values["sectors"]["quadrants"]
    assert after["I"] == before["I"]
    assert (before["I"]["colour"], before["I"]["filled_share"]) == ("yellow", 0)
    assert (after["S"]["measured_um"], after["S"]["colour"]) == (None, None)
    assert after["S"]["with_filling_um"] == pytest.approx(before["S"]["measured_um"], rel=0.15)
    assert 0.5 < after["S"]["filled_share"] < 0.9
    unknown_eye = api.run("fill", Exam(maps=[clean])).values["sectors"]["quadrants"]
    assert set(unknown_eye["T"].values()) == {None}
    assert unknown_eye["S"]["measured_um"] == pytest.approx(before["S"]["measured_um"])


def test_the_command_keeps_the_devices_codes_and_the_exams_own_map(command, tmp_path):
    clean = eye_map(shape=(225, 225))
    gap = patch(clean)
    values = np.nan_to_num(spoilt(clean, gap).values, nan=-2).round().astype(np.int16)
    values[-1, :40] = -1
    np.save(tmp_path / "map.npy", values)
    for name in ("out.npy", "out.h5"):
        code, (record,), _ = command("fill", tmp_path / "map.npy", "--size-mm", 6, 6, "-o", tmp_path / name)
        assert code == 0
        assert record["artifact_ratio"] == pytest.approx(gap.sum() / (values >= 0).sum())
    written, exam = np.load(tmp_path / "out.npy"), api.load(tmp_path / "out.h5")
    assert np.array_equal(written != values, gap)
    assert np.array_equal(exam.maps[0].values, values)
    assert np.array_equal(exam.findings["fill"].arrays["filled_um"], written)


def test_a_scans_ungradable_ascans_are_filled_and_an_edit_outdates_the_result():
    scan = scan_eye(make_eye(1, side="OD"), "disc", "spectralis", size=(64, 128))
    labels, exam = scan.label_sets["Truth"], Exam([scan], Details("OD"))
    lost = np.s_[len(labels.gradable) // 8 : len(labels.gradable) // 6]
    labels.gradable[lost] = False
    result = api.run("fill", exam)
    assert result.values["artifact_ratio"] == pytest.approx((~labels.gradable).mean(), rel=0.25)
    assert not (result.map == 0).any()
    exam.details = replace(exam.details, eye="OS")
    assert "fill" not in current_findings(exam, Settings())


def test_painting_stays_on_its_bscan_when_the_scans_direction_is_corrected():
    exam = small_exam()
    exam = revise(exam, replace(facts_of(exam), first_bscan="superior"))
    exam.findings |= as_findings(np.eye(5, 70), exam.scans[0])
    turned = revise(exam, replace(facts_of(exam), first_bscan="inferior"))
    assert np.array_equal(marks_on(turned, turned.scans[0]), np.eye(5, 70)[::-1])


@pytest.mark.parametrize(
    "exam, words",
    [
        (lambda: Exam(maps=[ThicknessMap(np.full((4, 50), 80), (6, 6))]), "4 x 50"),
        (lambda: Exam(maps=[ThicknessMap(np.full((50, 50), 0.08), (6, 6))]), "µm"),
        (lambda: Exam(maps=[eye_map()], findings=as_findings(np.ones((9, 9)), None)), "painted artifacts"),
        (lambda: small_exam((1, 96, 70)), "raster"),
    ],
)
def test_what_cannot_be_filled_is_refused(exam, words):
    with pytest.raises(UserError, match=words):
        api.run("fill", exam())


def test_retraining_borrows_poor_maps_artifacts_and_holds_people_out(command, tmp_path, capsys):
    paths = [tmp_path / f"{seed}.npy" for seed in range(3, 7)]
    for seed, path in enumerate(paths, 3):
        clean = eye_map(seed, shape=(64, 64))
        np.save(path, spoilt(clean, patch(clean, 0, 0.3 * (seed == 6))).values)
    train = ["train", "fill", "--size-mm", "6", "6", "--steps", "2", "-o", str(tmp_path / "model")]
    assert cli.main([*train[:2], *map(str, paths[2:]), *train[2:]]) == 1
    assert "at least 2 people" in capsys.readouterr().err
    assert cli.main([*train[:2], *map(str, paths), *train[2:]]) == 0
    capsys.readouterr()
    assert read_card(tmp_path / "model").data[-1]["use"] == "2 clean maps, and the artifacts of 1 poor ones"
    for name, tensor in load_model(tmp_path / "model")[0].state_dict().items():
        assert "filler.unet.head" not in name or not torch.equal(tensor, load_model()[0].state_dict()[name])
    _, (record,), _ = command("fill", paths[3], "--size-mm", 6, 6, "--model", tmp_path / "model")
    assert record["model"] == "RNFLTCorrect (model)"


def test_training_from_scratch_names_its_data(data, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "_MOST_CASES", 2)
    card = registry.find("fill").train(Training(tmp_path, data, steps=1), quiet)
    assert [use["name"] for use in card.data] == ["maps/cirrus", "maps/topcon_wide", "simulated eyes"]
    assert fill_map(spoilt(eye_map(), patch(eye_map())), network=load_model(tmp_path)[0]).values[40, 60] > 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_fills_as_the_cpu_does():
    gapped = spoilt(eye_map(), patch(eye_map()))
    cpu, cuda = (fill_map(gapped, network=load_model(device=device)[0]).values for device in ("cpu", "cuda"))
    assert np.allclose(cpu, cuda, atol=0.05, equal_nan=True)


def test_the_finder_that_every_workup_runs_is_the_one_that_was_trained():
    map_input = MapInput(spoilt(eye_map(), patch(eye_map()), 0.4).measured_um[:190], (6.0, 5.7), (3.1, 2.9))
    with torch.no_grad():
        assert np.allclose(artifact_odds(map_input), load_model(device="cpu")[0].finder([map_input])[0], atol=1e-3)


def test_another_visit_gives_detail_but_never_a_measurement(command, tmp_path):
    eye = make_eye(3, "glaucoma", side="OS", defect="wedge", severity=0.6)
    now, earlier = map_eye(eye).measured, map_eye(eye, seed=1, pose=Pose((0.15, -0.1), 3)).measured
    gap = patch(now, 0.05, 0.33, 0.3, 0.9)
    np.save(tmp_path / "now.npy", spoilt(now, gap).values)
    np.save(tmp_path / "earlier.npy", earlier.values * 1.1)
    records, errors = [], []
    for more in ([], ["--other-visits", tmp_path / "earlier.npy"]):
        out = tmp_path / f"{len(more)}.h5"
        records += command("fill", tmp_path / "now.npy", "--size-mm", 6, 6, "--eye", "OS", "-o", out, *more)[1]
        errors.append(np.abs(api.load(out).findings["fill"].arrays["filled_um"] - now.values)[gap].mean())
    assert errors[1] < 0.6 * errors[0]
    assert [record["other_visits_used"] for record in records] == [0, 1]
    assert records[1]["sectors"]["quadrants"]["S"]["measured_um"] is None
    assert np.isnan(api.measure(api.load(out)).fundus_map().thickness_um[gap]).all()  # What change reads.


def test_a_visit_of_another_eye_is_refused_or_not_used(tmp_path):
    exam = Exam([], Details("OD", "P1"), maps=[spoilt(eye_map(), patch(eye_map()))])
    api.save(Exam([], Details("OD", "P2"), maps=[eye_map()]), tmp_path / "other.h5")
    with pytest.raises(UserError, match="one patient"):
        api.run("fill", exam, other_visits=(str(tmp_path / "other.h5"),))
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(80, 200, eye_map().values.shape), 4)
    unlike = replace(api.measure(exam).fundus_map(), thickness_um=noise.astype(np.float32))
    assert not fill_map(exam.maps[0], "OD", other_visits=[unlike]).used_other_visits
