"""Retraining on reviewed B-scans, and keeping models."""

import json
import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch

from makers import small_exam
from oct_studio import api, cli
from oct_studio.api import Tissue
from oct_studio.core import surfaces
from oct_studio.core.exam import WORKING_SET, Details, Exam
from oct_studio.core.labels import LabelSet, Source
from oct_studio.learn import reviewed
from oct_studio.learn.cards import read_card
from oct_studio.simulate import TRUTH, make_eye, scan_eye
from oct_studio_plugins.segment.specialists import covers

PATIENTS = [f"P{number}" for number in range(60)]
KEPT, USED = ([code for code in PATIENTS if reviewed.is_held_out(code.casefold()) == held] for held in (True, False))


def graded(seed, patient, look="spectralis", deeper=4):
    """A simulated circle, reviewed by a site that draws the floor of the RNFL deeper."""
    scan = scan_eye(make_eye(80_000 + seed), "circle", look)
    lines = scan.label_sets.pop(TRUTH).surfaces()
    lines[:, 1] += deeper
    scan.label_sets[WORKING_SET] = LabelSet.of(surfaces.fill(np.nan_to_num(lines), scan.shape[1]), Source.IMPORTED)
    scan.label_sets[WORKING_SET].reviewed[:] = True
    return Exam([scan], Details(patient=patient, simulated=True))


def bare(exam):
    return replace(exam, scans=[replace(exam.scans[0], label_sets={})])


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed, patient in enumerate([*USED[:3], KEPT[0]]):
        api.save(graded(seed, patient), folder / "exams" / f"{seed}.h5")
    words = ["train", "segment", folder / "exams", "--model", "segment", "--steps", "60", "-o", folder / "mine"]
    assert cli.main(list(map(str, words))) == 0
    return folder


def test_retraining_learns_a_convention_and_leaves_other_devices_alone(retrained):
    card = read_card(retrained / "mine")
    floor = next(figure for figure in card.figures if figure["what"].startswith("RNFL floor"))
    assert floor["old"] > 12 and floor["new"] < floor["old"] / 2
    assert "1 of the 4 patients" in card.figures[0]["value"] and "3 reviewed B-scans" in card.data[-1]["use"]
    assert USED[0] not in json.dumps(card.data) and not list((retrained / "mine").glob("checkpoint*"))
    other = graded(9, None, "cirrus")
    np.testing.assert_array_equal(api.segment(bare(other), retrained / "mine").volume, api.segment(bare(other)).volume)


def test_models_are_exported_imported_adopted_and_given_up(retrained, command, tmp_path):
    def default():
        return [model["id"] for model in command("models")[1] if model["default"] and model["task"] == "segment"]

    assert command("models", "export", retrained / "mine", "-o", tmp_path / "site.zip")[0] == 0
    assert [command("models", "import", tmp_path / "site.zip")[1][0]["id"] for _ in range(2)] == ["site", "site-2"]
    assert default() == ["segment"] and command("models", "adopt", "site")[0] == 0 and default() == ["site"]
    assert api.segment(bare(graded(9, None))).author == "LayerNet (mine)"
    assert command("models", "adopt", "segment")[0] == 0 and default() == ["segment"]
    (tmp_path / "bad.zip").write_text("no")
    code, _, message = command("models", "import", tmp_path / "bad.zip")
    assert code == 1 and "not a model" in message


def test_only_reviewed_bscans_are_learned_from(command, tmp_path):
    exam = small_exam()
    api.save(exam, tmp_path / "a.h5")
    code, _, message = command("train", "segment", tmp_path / "a.h5", "-o", tmp_path / "mine")
    assert code == 1 and "reviewed" in message and not (tmp_path / "mine").exists()
    exam.scans[0].label_sets[WORKING_SET].reviewed[[1, 3]] = True
    assert [case.scan.pixels[0].tobytes() for case in reviewed.cases([exam, exam])] == [
        exam.scans[0].pixels[bscan].tobytes() for bscan in (1, 3)
    ]


def test_the_hold_out_does_not_change_as_patients_are_added():
    codes = [code.casefold() for code in PATIENTS]
    for count in range(3, 60):
        assert reviewed.held_out(set(codes[:count])) == reviewed.held_out(set(codes)) & set(codes[:count])
    assert all(reviewed.held_out(set(codes[first : first + 10])) for first in range(50))
    assert len(KEPT) == 12 and not reviewed.held_out({KEPT[0].casefold(), USED[0].casefold(), ""})


def test_which_scans_a_tuned_network_covers():
    assert (
        covers([(3.87, 496)], (3.9, 300)) and covers([(3.87, 496)], (None, 496)) and covers([(None, 496)], (3.9, 496))
    )
    assert not covers([(3.87, 496)], (2.6, 496)) and not covers([(None, 496)], (None, 992))
    assert covers([(None, 300), (None, 340)], (None, 410))


def test_the_nnunet_export_ignores_what_is_unknown(retrained, tmp_path):
    exam = small_exam()
    labels = exam.scans[0].label_sets[WORKING_SET]
    labels.reviewed[1], labels.gradable[1, :5], labels.volume[1, 28:32, 10], labels.volume[1, 44:48, 10] = (
        True,
        False,
        0,
        0,
    )
    api.save(exam, tmp_path / "a.h5")
    target = tmp_path / "Dataset501_OCT"
    assert cli.main(["export-nnunet", str(tmp_path / "a.h5"), str(retrained / "exams"), "-o", str(target)]) == 0
    about, (split,) = (json.loads((target / name).read_text()) for name in ("dataset.json", "splits_final.json"))
    assert (
        about["numTraining"] == 5
        and list(about["labels"].values()) == list(range(10))
        and about["labels"]["ignore"] == 9
    )
    assert split["val"] == ["bscan_00004"] and len(split["train"]) == 4
    image, mask = (
        nibabel.load(target / name) for name in ("imagesTr/bscan_00000_0000.nii.gz", "labelsTr/bscan_00000.nii.gz")
    )
    np.testing.assert_array_equal(np.asarray(image.dataobj).T[0], exam.scans[0].pixels[1])
    mask = np.asarray(mask.dataobj).T[0]
    assert (mask[:, :5] == 9).all() and mask[[27, 28, 45], 10].tolist() == [Tissue.RNFL, 9, Tissue.RETINA]


@pytest.mark.parametrize("flags", [[], ["--architecture", "onh-net", "--width", "2"]])
def test_either_architecture_trains_from_scratch(command, tmp_path, flags):
    exam = small_exam((20, 200, 90))
    exam.scans[0].label_sets[WORKING_SET].reviewed[8] = True
    api.save(exam, tmp_path / "a.h5")
    code, (card,), _ = command(
        "train", "segment", tmp_path / "a.h5", "--from-scratch", "--steps", "1", *flags, "-o", tmp_path / "m"
    )
    assert code == 0 and "too few patients" in card["figures"][0]["value"]
    assert api.segment(bare(exam), tmp_path / "m").author == ("ONH-Net (m)" if flags else "LayerNet (m)")


def test_processes_under_torchrun_end_with_the_same_weights(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, torch\n"
        "from oct_studio.learn.loop import fit\n"
        "torch.manual_seed(rank := int(os.environ['RANK']))\n"
        "network = torch.nn.Linear(1, 1, bias=False)\n"
        "loss_at = lambda step, done: (network.weight - step % 2).square().sum()\n"
        "fit(network, loss_at, 200, lambda *_: None, None, (0.05, 0.05))\n"
        "open(f'{rank}.txt', 'w').write(str(network.weight.item()))\n"
    )
    words = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run([*words, "--nproc-per-node", "2", "train.py"], cwd=tmp_path, check=True, timeout=300)
    first, second = (float((tmp_path / f"{rank}.txt").read_text()) for rank in (0, 1))
    assert first == second == pytest.approx(0.5, abs=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_a_retrained_model_agrees_on_cuda(retrained):
    cpu, cuda = (api.segment(bare(graded(9, None)), retrained / "mine", device).volume for device in ("cpu", "cuda"))
    assert (cpu == cuda).mean() >= 0.999
