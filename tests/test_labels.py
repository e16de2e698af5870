import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from makers import dab, layered, small_exam, state
from oct_studio.core import surfaces
from oct_studio.core.edits import History, Where
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.labels import Source
from oct_studio.core.strokes import Stroke, footprint
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.plugin.contract import Result

seeds = st.integers(0, 2**32 - 1)
points = st.tuples(st.floats(-30, 100), st.floats(-30, 130))


def random_surfaces(rng, depth=50, ascans=13):
    return np.sort(rng.integers(1, depth, (7, ascans)), axis=0).astype(float)


@given(seeds)
def test_tracing_undoes_filling(seed):
    drawn = random_surfaces(np.random.default_rng(seed))
    traced, in_order = surfaces.trace(surfaces.fill(drawn, 50))
    assert in_order.all()
    np.testing.assert_array_equal(traced, drawn)


@given(seeds)
def test_partial_lines_give_back_those_lines_and_no_others(seed):
    rng = np.random.default_rng(seed)
    drawn = np.cumsum(rng.integers(3, 7, (7, 13)), axis=0).astype(float)
    drawn[rng.random(drawn.shape) < 0.5] = np.nan
    np.testing.assert_array_equal(surfaces.trace(surfaces.fill_partial(drawn, 50))[0], drawn)


@given(seeds)
def test_an_erased_pixel_may_still_be_its_tissue(seed):
    rng = np.random.default_rng(seed)
    labels = surfaces.fill(random_surfaces(rng), 50)
    low, high = surfaces.possible_tissues(labels * (rng.random(labels.shape) < 0.3))
    assert (low <= labels).all() and (labels <= high).all()


def test_erased_disordered_and_ungradable_ascans_are_missing_not_zero():
    labels = layered()
    labels.volume[0, 15:33, 1] = Tissue.UNLABELLED
    labels.volume[0, 70, 2] = Tissue.RNFL
    labels.gradable[0, 3] = False
    labels.volume[0, :20, 4] = Tissue.RNFL
    labels.volume[0, 24:26, 5] = Tissue.UNLABELLED
    np.testing.assert_array_equal(labels.thickness_px(Tissue.RNFL)[0, :6], [10, *[np.nan] * 4, 10])
    assert labels.thickness_px(Tissue.RPE)[0, 1] == 4
    assert labels.thickness_px(Tissue.LAMINA)[0, 0] == 0


@given(points, points, st.floats(0.1, 20), st.floats(0.1, 20))
def test_a_fast_drag_covers_its_whole_line(start, end, rx, ry):
    from scipy import ndimage

    start, end = ((x + 60, y + 60) for x, y in (start, end))
    image = np.zeros((220, 190), bool)
    box, covered = footprint(start, end, (rx, ry), image.shape)
    image[box] = covered
    assert image[int(start[1]), int(start[0])] and image[int(end[1]), int(end[0])]
    assert ndimage.label(image, np.ones((3, 3)))[1] == 1


def act(history, rng, locked=()):
    """A random stroke, which may run off the picture."""
    stroke = Stroke(history, Where(0, WORKING_SET, int(rng.integers(5))), "Stroke", locked)
    start, end = (tuple(rng.uniform(-20, 110, 2)) for _ in range(2))
    match rng.integers(3):
        case 0:
            stroke.paint(start, end, tuple(rng.uniform(0.2, 9, 2)), rng.integers(9))
        case 1:
            stroke.fill(start, rng.integers(1, 9))
        case 2:
            stroke.drag_surface(rng.integers(7), start, end)
    return stroke.finish()


@given(seeds)
def test_one_history_undoes_and_redoes_strokes_and_model_runs(seed):
    rng, exam = np.random.default_rng(seed), small_exam()
    if seed % 2:
        exam.scans[0].label_sets.clear()
    history, states = History(exam), [state(exam)]
    for _ in range(8):
        if rng.random() < 0.3:
            labels = Result({0: layered(rnfl_px=rng.integers(2, 15))})
            picture = Result(enhanced={0: Enhanced(rng.integers(0, 9, (5, 96, 70), np.uint8))})
            history.do((labels if rng.random() < 0.7 else picture).edit("Model", exam))
        elif not act(history, rng):
            assert state(exam) == states[-1]
            continue
        states.append(state(exam))
    for expected in states[-2::-1]:
        history.undo()
        assert state(exam) == expected
    assert history.undo() is None
    for expected in states[1:]:
        history.redo()
        assert state(exam) == expected


@given(seeds, st.sets(st.integers(1, 8), min_size=1))
def test_no_tool_changes_a_locked_tissue(seed, locked):
    exam, rng = small_exam(), np.random.default_rng(seed)
    volume = exam.scans[0].label_sets[WORKING_SET].volume
    before = volume.copy()
    for _ in range(4):
        act(History(exam), rng, locked)
    was_locked = np.isin(before, list(locked))
    np.testing.assert_array_equal(volume[was_locked], before[was_locked])


@given(st.integers(0, 6), points, points, st.sets(st.integers(2, 6)))
def test_dragging_a_boundary_keeps_the_order(surface, start, end, locked):
    exam = small_exam()
    stroke = Stroke(History(exam), Where(0, WORKING_SET, 1), "Boundary", locked)
    stroke.drag_surface(surface, start, end)
    stroke.finish()
    assert np.isfinite(exam.scans[0].label_sets[WORKING_SET].surfaces()).all()


def test_a_boundary_goes_where_it_is_drawn_and_pushes_the_next():
    exam = small_exam()
    stroke = Stroke(History(exam), Where(0, WORKING_SET, 1), "Boundary")
    stroke.drag_surface(top_of(Tissue.GCC), (10, 45), (19.5, 45))
    stroke.finish()
    labels = exam.scans[0].label_sets[WORKING_SET]
    assert labels.thickness_px(Tissue.RNFL)[1, 9:21].tolist() == [10, *[25] * 10, 10]
    assert labels.thickness_px(Tissue.GCC)[1, 15] == 0
    assert np.flatnonzero(labels.by_hand[1]).tolist() == list(range(10, 20))


@pytest.mark.parametrize("tissue", [Tissue.GCC, Tissue.UNLABELLED])
def test_segmenting_again_keeps_hand_edits_and_renews_the_rest(tissue):
    exam = small_exam()
    history = History(exam)
    dab(history, 2, (30, 28), tissue)
    labels = exam.scans[0].label_sets[WORKING_SET]
    by_hand, drawn = labels.by_hand[2].copy(), labels.volume[2].copy()
    history.do(Result({0: layered(rnfl_px=15)}).edit("Segment", exam))
    labels = exam.scans[0].label_sets[WORKING_SET]
    np.testing.assert_array_equal(labels.volume[2][20:, by_hand], drawn[20:, by_hand])
    assert labels.lines(2)[0, 30] == 15
    assert (labels.thickness_px(Tissue.RNFL)[~labels.by_hand] == 15).all()
    assert labels.by_hand.sum() == by_hand.sum() > 0


def test_a_model_fills_in_around_what_was_drawn_before_it():
    exam = small_exam()
    exam.scans[0].label_sets.clear()
    history = History(exam)
    dab(history, 0, (30, 33), Tissue.RNFL, radius=2)
    history.do(Result({0: layered()}).edit("Segment", exam))
    labels = exam.scans[0].label_sets[WORKING_SET]
    assert labels.thickness_px(Tissue.RNFL)[0, [0, 30]].tolist() == [10, 16]
    assert labels.source[0, 30] == Source.HAND | Source.MODEL


def test_segmenting_again_leaves_reviewed_bscans_alone():
    exam = small_exam()
    labels = exam.scans[0].label_sets[WORKING_SET]
    labels.reviewed[1] = True
    History(exam).do(Result({0: layered(rnfl_px=15)}).edit("Segment", exam))
    labels = exam.scans[0].label_sets[WORKING_SET]
    assert labels.thickness_px(Tissue.RNFL)[:, 0].tolist() == [15, 10, 15, 15, 15] and labels.reviewed.sum() == 1
