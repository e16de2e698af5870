"""An edit vouches only for what was drawn, with every tool and through every merge."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from makers import FLAT, layered, small_exam
from oct_studio import api
from oct_studio.core import boundaries, grading, review, surfaces
from oct_studio.core.edits import History, Where
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.strokes import Stroke
from oct_studio.core.tissues import CHOROID_FLOOR, LAMINA_FLOOR, Tissue
from oct_studio.measure.structure import comparison
from oct_studio.plugin.contract import Result

FIRST, BLINK = Where(0, WORKING_SET, 0), np.s_[20:40]


def blinked(rnfl_px=10):
    """Where it is withheld, its surfaces lie together, as a model's do in a blink."""
    labels = layered(rnfl_px=rnfl_px)
    labels.volume[0, :, BLINK] = surfaces.fill(np.full((7, 20), 50.0), 96)
    labels.gradable[0, BLINK] = False
    return labels


@pytest.fixture
def history():
    exam = small_exam()
    exam.scans[0].label_sets[WORKING_SET] = blinked()
    return History(exam)


def labels_of(history):
    return history.exam.scans[0].label_sets[WORKING_SET]


def do(history, act):
    stroke = Stroke(history, FIRST, "Tool")
    act(stroke)
    return stroke.finish()


def draw(history, surface, row):
    return do(history, lambda stroke: stroke.drag_surface(surface, (10, row), (50, row)))


def known_in_blink(labels):
    return np.flatnonzero(np.isfinite(labels.surfaces()[0, :, 30])).tolist()


@pytest.mark.parametrize(
    ("act", "known"),
    [
        (lambda stroke: stroke.drag_surface(LAMINA_FLOOR, (10, 85), (50, 85)), [6]),
        (lambda stroke: stroke.drag_surface(LAMINA_FLOOR, (10, 40), (50, 40)), [5, 6]),
        (lambda stroke: stroke.set_surface(0, np.full(70, 70.0)), [0]),
        (lambda stroke: stroke.set_surface(0, np.full(70, 50.0)), [0]),
        (lambda stroke: stroke.nudge_surface(1, boundaries.nudged(np.full(70, 50.0), 30, 3, np.inf)), []),
        (lambda stroke: stroke.paint((25, 50), (35, 50), (8, 8), Tissue.CHOROID), [4, 5, 6]),
        (lambda stroke: stroke.fill_polygon([(22, 45), (38, 45), (38, 70), (22, 70)], Tissue.RPE), [3, 4]),
        (lambda stroke: stroke.paint((25, 5), (35, 5), (3, 3), Tissue.UNLABELLED), []),
        (lambda stroke: stroke.place_bmo(0, (30, 50)), []),
    ],
)
def test_a_tool_releases_only_the_surfaces_that_it_drew(history, tmp_path, act, known):
    assert do(history, act)
    assert known_in_blink(labels_of(history)) == known
    history.do(review.mark_reviewed(labels_of(history), [FIRST], True, "Ada"))
    api.save(history.exam, tmp_path / "a.h5")
    assert known_in_blink(api.load(tmp_path / "a.h5").scans[0].label_sets[WORKING_SET]) == known
    history.undo()
    history.do(Result({0: blinked(12)}).edit("Segment", history.exam))
    assert known_in_blink(labels_of(history)) == known


def test_drawing_both_of_its_surfaces_gives_the_rnfl_until_it_is_marked(history):
    draw(history, 0, 20)
    draw(history, 1, 31)
    assert labels_of(history).thickness_px(Tissue.RNFL)[0, 30] == 11
    history.do(review.mark_ungradable(labels_of(history), [FIRST], slice(0, 70), "Motion", "Ada"))
    assert known_in_blink(labels_of(history)) == []


@pytest.mark.parametrize("segments", [False, True])
def test_lifting_a_mark_does_not_release_what_the_model_withheld(history, segments):
    history.do(review.mark_ungradable(labels_of(history), [FIRST], slice(0, 70), "Motion", "Ada"))
    if segments:
        history.do(Result({0: blinked(12)}).edit("Segment", history.exam))
    history.do(review.mark_ungradable(labels_of(history), [FIRST], slice(0, 70), "", "Ada"))
    assert np.flatnonzero(~labels_of(history).gradable[0]).tolist() == list(range(20, 40))
    history.do(review.mark_ungradable(labels_of(history), [FIRST], slice(20, 40), "", "Ada"))
    history.do(Result({0: blinked(12)}).edit("Segment", history.exam))
    assert labels_of(history).gradable.all()


def test_taking_and_adjudicating_release_nothing(history):
    draw(history, LAMINA_FLOOR, 85)
    scan = history.exam.scans[0]
    scan.label_sets["Other"] = blinked(14)
    assert known_in_blink(comparison.adjudicate(scan, "Other", WORKING_SET)) == [6]
    history.do(grading.take(history.exam, FIRST, "Other", "Ada"))
    assert known_in_blink(labels_of(history)) == []


def test_importing_a_mask_that_was_edited_elsewhere_releases_only_what_was_changed(history, tmp_path):
    mask = labels_of(history).volume.copy()
    mask[0] = boundaries.followed(mask[0], LAMINA_FLOOR, np.full(70, 85.0), boundaries.unlocked(()))
    np.save(tmp_path / "mask.npy", mask)
    assert 1 not in known_in_blink(api.import_labels(history.exam, tmp_path / "mask.npy"))
    np.save(tmp_path / "mask.npy", layered().volume)
    assert known_in_blink(api.import_labels(history.exam, tmp_path / "mask.npy")) == list(range(7))


@pytest.mark.parametrize("from_an_earlier_release", [False, True])
def test_a_drag_on_the_choroid_does_not_freeze_the_old_models_rnfl(from_an_earlier_release):
    history = History(small_exam())
    draw(history, LAMINA_FLOOR, 72)
    assert labels_of(history).log[0][0].surfaces == (CHOROID_FLOOR,)
    if from_an_earlier_release:
        labels_of(history).drawn[:] = 0
        labels_of(history).log[0] = (labels_of(history).log[0][0]._replace(surfaces=(5, 6)),)
    newer = layered(rnfl_px=15)
    newer.keep_hand_edits(labels_of(history), and_reviewed=False)
    assert newer.surfaces()[0, :, 30].tolist() == [15, 30, 38, 58, 62, 72, 72]


@given(st.integers(0, 2**32 - 1))
def test_segmenting_again_keeps_each_drawn_surface_where_it_was_drawn(seed):
    rng, history = np.random.default_rng(seed), History(small_exam())
    for _ in range(3):
        start, end = rng.uniform(0, (70, 96), (2, 2))
        if rng.random() < 0.5:
            do(history, lambda stroke: stroke.drag_surface(rng.integers(7), start, end))  # noqa: B023
        else:
            do(history, lambda stroke: stroke.paint(start, end, (4, 4), rng.integers(9)))  # noqa: B023
    earlier = labels_of(history)
    newer = LabelSet.of(surfaces.fill(np.tile(FLAT[:, None] + 3.0, (5, 1, 70)), 96), Source.MODEL)
    newer.keep_hand_edits(earlier, and_reviewed=True)
    drawn = surfaces.from_bits(earlier.drawn[0]) & np.isfinite(earlier.lines(0))
    np.testing.assert_array_equal(newer.lines(0)[drawn], earlier.lines(0)[drawn])
    assert not newer.volume[earlier.volume == 0].any()


def test_two_choroid_floors_are_as_far_apart_as_they_lie_and_partial_sets_are_scored():
    (scan,) = small_exam().scans
    lines = np.tile(FLAT[:, None] + 0.0, (1, 70))
    lines[5:] += 10
    lines[1:4] = np.nan
    sets = layered(), LabelSet.of(np.stack([surfaces.fill_partial(lines, 96)] * 5), Source.DEVICE)
    assert comparison.in_words(scan, sets, 2, 9) == "40 µm apart"
    assert comparison.disputes(scan, sets) == pytest.approx(40 / 36)
    shared = comparison.compare_boundaries(scan, *sets)
    assert {name: one.mean_difference for name, one in shared.items()} == {
        "ilm": 0,
        "bruchs_membrane": 0,
        "choroid_floor": -40,
    }


def test_a_drag_on_the_choroid_across_a_real_blink_gives_no_rnfl(data):
    exam = api.load(data / "vol/circle.vol")
    scan = exam.scans[0]
    scan.label_sets.clear()
    scan.pixels[:, :, 150:227] = 0
    labels = api.segment(exam)
    before = labels.thickness_px(Tissue.RNFL)
    assert np.isnan(before[0, 165:210]).all()
    floor = np.nanmedian(labels.surfaces()[0, 4]) + 40
    do(History(exam), lambda stroke: stroke.drag_surface(LAMINA_FLOOR, (140, floor), (240, floor)))
    assert np.isnan(labels.thickness_px(Tissue.RNFL)[np.isnan(before)]).all()
    assert (labels.surfaces()[0, LAMINA_FLOOR, 165:210] == np.rint(floor)).all()
