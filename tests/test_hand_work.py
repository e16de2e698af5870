"""No command destroys hand work: it merges, or it refuses."""

from dataclasses import replace

import numpy as np
import pytest

from makers import dab, layered, small_exam, state
from oct_studio import api
from oct_studio.api import Facts, UserError
from oct_studio.core import edits, grading, header, review
from oct_studio.core.edits import Edit, History, Where
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.facts import complete
from oct_studio.core.field import VisualField
from oct_studio.core.finding import ARTIFACT_MARKS, Finding
from oct_studio.formats.store.document import Document, holds_own_work, write_exam


def labels_of(exam):
    return exam.scans[0].label_sets[WORKING_SET]


def change_header(history, **parts):
    history.do(Edit("Change", header.describe(replace(history.exam, **parts))))


FIELD = VisualField("24-2", np.full(54, 30, np.float32), np.zeros(54, np.float32))
WORK = {
    "stroke": (dab, lambda exam: labels_of(exam).volume[0, 25, 30] == 3),
    "review": (
        lambda h: h.do(review.mark_reviewed(labels_of(h.exam), [Where(0, WORKING_SET, 2)], True, "Ann")),
        lambda exam: labels_of(exam).reviewed[2] and labels_of(exam).log[2][0].who == "Ann",
    ),
    "grader's set": (
        lambda h: h.do(edits.put("Set", h.exam, {(0, grading.set_of("Ann")): layered()})),
        lambda exam: grading.set_of("Ann") in exam.scans[0].label_sets,
    ),
    "typed age": (
        lambda h: h.do(Edit("Age", header.describe(complete(h.exam, Facts(age=61))))),
        lambda exam: exam.details.age == 61,
    ),
    "landmark": (
        lambda h: change_header(
            h, scans=[replace(scan, geometry=replace(scan.geometry, fovea=(3.0, 2.0))) for scan in h.exam.scans]
        ),
        lambda exam: exam.scans[0].geometry.fovea == (3, 2),
    ),
    "field": (lambda h: change_header(h, fields=[FIELD]), lambda exam: len(exam.fields) == 1),
    "marks": (
        lambda h: h.do(edits.put("Paint", h.exam, {}, {ARTIFACT_MARKS: Finding(arrays={"mask": np.eye(3, 4)})})),
        lambda exam: exam.findings[ARTIFACT_MARKS].arrays["mask"].sum() == 3,
    ),
}


@pytest.fixture
def path(tmp_path):
    write_exam(small_exam(), tmp_path / "exam.h5")
    return tmp_path / "exam.h5"


def work_on(path, work=dab, save=True):
    document = Document(path)
    work(document.history)
    if save:
        document.save()
    document.close()


@pytest.mark.parametrize("save", [True, False])
@pytest.mark.parametrize("kind", WORK)
def test_hand_work_is_merged_into_a_new_result_and_never_replaced_by_other_scans(path, kind, save):
    work, is_kept = WORK[kind]
    assert not holds_own_work(path)
    work_on(path, work, save)
    assert holds_own_work(path)
    with pytest.raises(UserError, match="holds other scans"):
        write_exam(small_exam((4, 96, 70)), path)
    newer = small_exam()
    newer.scans[0].label_sets[WORKING_SET] = layered(rnfl_px=14)
    written = write_exam(newer, path)
    assert is_kept(api.load(path))
    assert labels_of(api.load(path)).thickness_px(2)[4, 0] == 14
    assert state(written) == state(api.load(path))
    assert not labels_of(newer).has_own_work
    assert holds_own_work(path)


@pytest.mark.parametrize("save", [True, False])
def test_an_edit_made_while_a_command_ran_stops_the_command(path, save):
    exam = api.load(path)
    work_on(path, save=save)
    with pytest.raises(UserError, match="changed after it was read"):
        write_exam(exam, path)
    assert labels_of(api.load(path)).volume[0, 25, 30] == 3


def test_python_that_loads_edits_and_saves_gets_exactly_its_edits(path):
    work_on(path, save=False)
    exam = api.load(path)
    for rnfl_px in (12, 13):
        exam.scans[0].label_sets[WORKING_SET] = layered(rnfl_px=rnfl_px)
        api.save(exam, path, force=True)
        assert state(api.load(path)) == state(exam)


def test_different_edits_to_one_bscan_are_refused_and_to_two_are_joined(path):
    work_on(path)
    clashing, apart = small_exam(), small_exam()
    dab(History(clashing), 0, (50, 25))
    dab(History(apart), 1)
    with pytest.raises(UserError, match="B-scan 1 of Segmentation was edited differently"):
        write_exam(clashing, path)
    assert labels_of(write_exam(apart, path)).volume[:3, 25, 30].tolist() == [3, 3, 2]


def test_flags_replace_earlier_flags_but_not_what_was_typed_by_hand(path):
    write_exam(complete(small_exam(), Facts(age=50, patient="P1")), path)
    assert not holds_own_work(path)
    details = write_exam(complete(small_exam(), Facts(age=51)), path).details
    assert (details.age, details.patient) == (51, "P1")
    work_on(path, lambda h: change_header(h, details=replace(h.exam.details, age=61)))
    assert write_exam(complete(small_exam(), Facts(age=52)), path).details.age == 61
    assert write_exam(complete(small_exam(), Facts(age=52)), path, override=True).details.age == 52


def test_save_as_does_not_replace_another_exams_hand_work(path):
    work_on(path)
    write_exam(small_exam(), path.with_name("other.h5"))
    document = Document(path.with_name("other.h5"))
    with pytest.raises(UserError, match="holds hand work"):
        document.save(path)
    document.close()


def test_an_exam_that_cannot_be_read_is_not_replaced(path):
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(UserError, match="may hold hand work"):
        write_exam(small_exam(), path)
