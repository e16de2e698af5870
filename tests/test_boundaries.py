"""The boundary tools' geometry, marks, the log, and agreement between label sets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from makers import FLAT, dab, layered, small_exam, state
from oct_studio import api
from oct_studio.core import boundaries, grading, review, surfaces
from oct_studio.core.edits import History, Where
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.strokes import Stroke
from oct_studio.core.tissues import Tissue
from oct_studio.measure.structure import comparison
from oct_studio.plugin.contract import Result

FIRST = Where(0, WORKING_SET, 0)
points = st.lists(st.tuples(st.floats(-20, 90), st.floats(-20, 120)), min_size=1, max_size=6)


@pytest.fixture
def history():
    made = History(small_exam())
    made.who = "Ada"
    return made


def labels_of(history):
    return history.exam.scans[0].label_sets[WORKING_SET]


@given(st.lists(st.tuples(st.integers(0, 6), points), min_size=1, max_size=4), st.sets(st.integers(1, 8), max_size=2))
def test_boundaries_never_cross_and_locked_tissue_stays(moves, locked):
    history = History(small_exam())
    labels, before = labels_of(history), state(history.exam)
    first = labels.volume[0].copy()
    for surface, handles in moves:
        stroke = Stroke(history, FIRST, "Spline", locked)
        stroke.set_surface(surface, boundaries.spline(handles[:1], 70))
        stroke.set_surface(surface, boundaries.spline(handles, 70))
        stroke.finish()
    assert (np.diff(labels.volume[0].astype(int), axis=0) >= 0).all() and labels.volume[0].all()
    held = np.isin(first, list(locked))
    assert (labels.volume[0][held] == first[held]).all()
    while history.undo():
        pass
    assert state(history.exam) == before


@given(points)
def test_a_spline_meets_its_handles_and_stays_between_them(handles):
    line = boundaries.spline(handles, 70)
    rows = {min(max(int(x), 0), 69): y for x, y in handles}
    assert line[list(rows)] == pytest.approx(list(rows.values()), abs=1e-6)
    assert np.isfinite(line).sum() == max(rows) - min(rows) + 1
    assert min(rows.values()) - 1e-6 <= np.nanmin(line) and np.nanmax(line) <= max(rows.values()) + 1e-6


@pytest.mark.parametrize("backwards", [False, True])
def test_the_live_wire_follows_the_edge_of_its_own_polarity(backwards):
    edge = np.rint(60 + 12 * np.sin(np.arange(200) / 15))
    rows = np.arange(150)[:, None]
    grey = 30 + 120 * ((rows >= edge) & (rows < edge + 9)) + np.random.default_rng(0).normal(0, 20, (150, 200))
    for surface, wanted in ((0, edge), (1, edge + 9)):
        ends = [(10.5, wanted[10]), (180.5, wanted[180])][:: -1 if backwards else 1]
        line = boundaries.LiveWire(grey.clip(0, 255).astype(np.uint8), surface).between(*ends)
        assert np.isfinite(line).sum() == 171 and np.nanmean(np.abs(line - wanted)) < 0.7


def test_the_lamina_lies_under_prelamina_in_the_disc():
    disc = surfaces.fill(np.array([20, 60, 60, 60, 60, 60, 60.0])[:, None].repeat(5, axis=1), 100)
    made = boundaries.moved(disc, 5, np.full(5, 70.0), boundaries.unlocked(()))
    assert made[[19, 20, 69, 70, 79, 80], 0].tolist() == [1, 2, 2, 7, 7, 8]


def test_the_log_says_who_moved_what_and_is_saved(history, tmp_path):
    stroke = Stroke(history, FIRST, "Nudge")
    stroke.set_surface(1, boundaries.nudged(np.full(70, 30.0), 35, 4, 10))
    stroke.finish()
    history.do(review.mark_reviewed(labels_of(history), [FIRST], True, "Bo"))
    moved, reviewed = labels_of(history).log[0]
    assert (moved.who, moved.what, moved.surfaces, reviewed.who) == ("Ada", "Nudge", (1,), "Bo")
    assert 25 <= moved.start < 30 and 40 < moved.stop <= 45
    api.save(history.exam, tmp_path / "a.h5")
    assert state(api.load(tmp_path / "a.h5")) == state(history.exam)


def test_marks_and_landmarks_outlast_painting_and_segmenting(history):
    history.do(review.mark_ungradable(labels_of(history), [FIRST], slice(20, 40), "Blink", "Ada"))
    dab(history, at=(40, 25))
    stroke = Stroke(history, FIRST._replace(bscan=1), "BMO")
    stroke.place_bmo(0, (50, 60))
    stroke.place_bmo(1, (10, 61))
    stroke.finish()
    history.do(Result({0: layered(rnfl_px=5)}).edit("Segment", history.exam))
    labels = labels_of(history)
    assert np.flatnonzero(~labels.gradable[0]).tolist() == list(range(20, 40)) and labels.reasons(0)[39] == "Blink"
    assert labels.bmo[1].tolist() == [[10, 61], [50, 60]] and labels.thickness_px(Tissue.RNFL)[2, 0] == 5
    history.do(review.mark_ungradable(labels, [FIRST], slice(0, 70), "", "Ada"))
    assert labels.gradable.all() and not any(labels.reasons(0))


def test_another_models_labels_are_kept_beside_the_new(history):
    other = layered(rnfl_px=5)
    other.author = "Another model"
    history.do(Result({0: other}).edit("Segment", history.exam))
    sets = history.exam.scans[0].label_sets
    assert {name: labels.thickness_px(2)[0, 0] for name, labels in sets.items()} == {WORKING_SET: 5, "A model": 10}
    history.undo()
    assert list(history.exam.scans[0].label_sets) == [WORKING_SET] and labels_of(history).thickness_px(2)[0, 0] == 10


def test_the_queue_puts_the_least_certain_first():
    labels = layered()
    labels.confidence[:] = 0.95
    labels.confidence[3, 40:50], labels.confidence[1, :20], labels.confidence[4] = 0.3, 0.7, 0.1
    labels.reviewed[4] = True
    assert [entry[:2] for entry in review.queue(review.doubt(labels), labels.reviewed)] == [
        (3, 40),
        (1, 0),
        (0, 0),
        (2, 0),
    ]


def test_two_sets_are_compared_and_adjudicated():
    (scan,) = small_exam().scans
    thickness = np.where(np.arange(70) < 14, 18, 10)
    scan.label_sets["Other"] = layered(rnfl_px=thickness)
    agreement = comparison.compare(scan, *scan.label_sets.values())
    overlap = [(labels.volume == Tissue.RNFL) for labels in scan.label_sets.values()]
    assert agreement[Tissue.RNFL].dice == pytest.approx(2 * (overlap[0] & overlap[1]).sum() / np.sum(overlap))
    assert agreement[Tissue.RNFL].mean_difference == pytest.approx(-8 * 4 * 14 / 70) and agreement[Tissue.GCC].dice == 1
    settled = comparison.adjudicate(scan, WORKING_SET, "Other")
    assert settled.thickness_px(Tissue.RNFL)[2, [0, 20]].tolist() == [14, 10]
    assert (settled.confidence[2] == 0).tolist() == (thickness == 18).tolist()
    assert settled.surfaces()[2, 1:, 0].tolist() == FLAT[1:].tolist()


def test_whose_work_a_label_set_shows(history):
    assert not grading.is_others(WORKING_SET, labels_of(history), "Bo")
    dab(history)
    assert grading.is_others(WORKING_SET, labels_of(history), "Bo")
    assert not grading.is_others(WORKING_SET, labels_of(history), "Ada")
    assert grading.is_others(grading.set_of("Ada"), layered(), "Bo")
    assert grading.is_others(WORKING_SET, LabelSet.of(layered().volume, Source.HAND), "Bo")
