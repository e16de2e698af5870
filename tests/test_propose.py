"""A study's boundaries and regions are spread, learned, and written for nnU-Net."""

import json

import nibabel
import numpy as np
import pytest

from makers import ridged_exam
from oct_studio import api, cli
from oct_studio.api import UserError
from oct_studio.core import extras
from oct_studio.core.edits import History
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.extras import Mark
from oct_studio_plugins.propose import model
from study_makers import DRUSEN, ZONE, mark

KEYS = (0, 4, 8)


@pytest.fixture
def marked():
    """Three of its B-scans have a bright ridge as a region, and that ridge's top as a boundary."""
    exam, truth = ridged_exam((9, 96, 100))
    rows, history = np.arange(96)[:, None], History(exam)
    ridges = (rows >= truth[:, None]) & (rows < 62)
    for bscan in KEYS:
        mark(history, ZONE, lambda stroke: stroke.set_surface(0, truth[bscan]), bscan)  # noqa: B023
        exam.scans[0].label_sets[WORKING_SET].extras[bscan] |= {DRUSEN.key: Mark.of_region(ridges[bscan])}
    return exam, truth, ridges


def lines(exam):
    return np.array(
        [extras.line(exam.scans[0].label_sets[WORKING_SET].extras.get(b, {}), ZONE.key, 100) for b in range(9)]
    )


def test_a_boundary_is_spread_between_the_bscans_that_have_it(marked):
    exam, truth, _ = marked
    assert api.spread(exam, label=ZONE.id) == 6
    assert np.abs(lines(exam) - truth).mean() < 0.7
    assert not exam.scans[0].label_sets[WORKING_SET].by_hand.any()


def test_labels_are_learned_from_one_exam_and_proposed_in_another_without_changing_its_tissues(
    marked, tmp_path, monkeypatch
):
    monkeypatch.setattr(model, "_STEPS", 30)
    first, truth, ridges = marked
    api.save(first, tmp_path / "first.h5")
    exam, _ = ridged_exam((9, 96, 100))
    labels = exam.scans[0].label_sets[WORKING_SET]
    labels.reviewed[5], labels.gradable[6, :10], tissues = True, False, labels.volume.copy()
    for label in (ZONE, DRUSEN):
        result = api.run("propose", exam, label=label.id, examples=(str(tmp_path / "first.h5"),))
        assert result.values == {"label": label.id, "learned_from": 3, "bscans": 8}
    assert np.nanmean(np.abs(lines(exam) - truth)) < 0.7
    assert np.isnan(lines(exam)).sum(axis=1).tolist() == [0, 0, 0, 0, 0, 100, 10, 0, 0]
    assert (extras.mask(labels.extras[2], DRUSEN.key, (96, 100)) != ridges[2]).sum() < 0.15 * ridges[2].sum()
    assert (labels.volume == tissues).all()
    with pytest.raises(UserError, match="that someone drew or reviewed"):
        api.run("propose", exam, label=ZONE.id)


@pytest.mark.parametrize("label", [ZONE, DRUSEN])
def test_a_label_is_written_for_nnunet(marked, tmp_path, label):
    exam, truth, ridges = marked
    api.save(exam, tmp_path / "a.h5")
    folder = tmp_path / "Dataset501_X"
    assert cli.main(["export-nnunet", str(tmp_path / "a.h5"), "--label", label.id, "-o", str(folder)]) == 0
    about = json.loads((folder / "dataset.json").read_text())
    assert (about["numTraining"], about["labels"]) == (3, {"background": 0, f"label_{label.id}": 1, "ignore": 2})
    wanted = ridges[0].sum() if label is DRUSEN else (96 - truth[0]).sum()
    assert nibabel.load(folder / "labelsTr/bscan_00000.nii.gz").get_fdata().sum() == wanted
