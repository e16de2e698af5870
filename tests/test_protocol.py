"""A study's protocol file, and its labels and answers in an exam."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from makers import dab, layered, small_exam, state
from oct_studio import api
from oct_studio.api import UserError
from oct_studio.core import edits, extras, forms
from oct_studio.core.edits import Edit, History, put
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.header import describe
from oct_studio.formats import protocol_file
from oct_studio.formats.store import exam_file
from oct_studio.formats.store.document import Document, write_exam
from oct_studio.formats.store.journal import Journal
from oct_studio.plugin.contract import Result
from study_makers import DRUSEN, FLUID, FOCI, GRADE, PROTOCOL, RATIO, ZONE, answer, mark, mark_everything

TEXT = protocol_file.to_text(PROTOCOL)


def labels_of(exam):
    return exam.scans[0].label_sets[WORKING_SET]


def test_the_shipped_protocol_has_the_signs_of_glaucoma_and_a_grade():
    shipped = protocol_file.shipped()
    wanted = {"disc_haemorrhage", "notch", "beta_atrophy", "gamma_atrophy", "lamina_defect", "vessels"}
    assert {label.id for label in shipped.labels} == wanted
    assert shipped.questions[0].required
    assert protocol_file.parse(protocol_file.to_text(shipped)) == shipped


@given(st.text(min_size=1, max_size=50).filter(str.strip))
def test_any_name_survives_writing(name):
    protocol = replace(PROTOCOL, name=name, labels=(replace(ZONE, name=name),))
    assert protocol_file.parse(protocol_file.to_text(protocol)) == protocol


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('kind = "region"', 'kind = "blob"', "boundary, region, point, outline"),
        ('kind = "region"', "kind = region", "Invalid value"),
        ('colour = "#ff3df0"', 'color = "#ff3df0"', "no setting 'color'"),
        ('colour = "#ff3df0"', 'colour = "pink"', "written like"),
        ('id = "foci"', 'id = "drusen"', "used twice"),
        ('id = "foci"', 'id = "../x"', "small letter"),
        ('keys = ["N", "Y"]', 'keys = ["N", "2"]', "key 2 is used twice"),
        ('keys = ["N", "Y"]', 'keys = ["N"]', "for each choice"),
        ("per_exam = 2", "per_exam = 3", "needs 3 graders"),
        ("per_exam = 2", 'per_exam = "two"', "cannot be 'two'"),
        ('adjudicators = ["Cy"]', 'adjudicators = ["ann"]', "named twice"),
        ('adjudicators = ["Cy"]', 'adjudicators = ["a/b"]', "A name has"),
        ("maximum = 1", "maximum = nan", "below the minimum"),
        ("format = 1", "format = 2", "newer OCT Studio"),
        ('[[labels]]\nid = "foci"', "[[labels]]", "id is missing"),
        ('[[labels]]\nid = "foci"', '[[lables]]\nid = "foci"', "no setting 'lables'"),
    ],
)
def test_an_invalid_protocol_gets_a_message_that_names_the_line(old, new, words):
    line = TEXT[: TEXT.index(old)].count("\n") + 1
    with pytest.raises(UserError, match=f"^protocol.toml, line {line}: .*{words}"):
        protocol_file.parse(TEXT.replace(old, new, 1))


@given(st.integers(0, len(TEXT)), st.integers(0, 30), st.sampled_from(["", "1", '"', "[", "\n", "={}", "team", "true"]))
def test_a_damaged_protocol_is_read_or_refused_in_one_line(start, length, new):
    try:
        assert protocol_file.parse(TEXT[:start] + new + TEXT[start + length :]).name
    except UserError as error:
        assert str(error).startswith("protocol.toml, line ")
        assert "\n" not in str(error)


def test_marks_and_answers_are_undone_journalled_saved_and_outlast_segmenting(tmp_path):
    api.save(small_exam(), path := tmp_path / "a.h5")
    document = Document(path)
    exam, history, first = document.exam, document.history, state(document.exam)
    mark_everything(history)
    assert (labels_of(exam).volume == layered().volume).all()
    assert not labels_of(exam).by_hand.any()
    history.do(Result({0: pickle.loads(pickle.dumps(layered(rnfl_px=5)))}).edit("Segment", exam))
    marks = pickle.loads(pickle.dumps(labels_of(exam))).extras[1]
    assert (extras.line(marks, ZONE.key, 70) == 50).all()
    assert extras.mask(marks, DRUSEN.key, (96, 70))[55:65, 10:30].sum() == marks[DRUSEN.key].values.size == 200
    assert extras.points(marks, FOCI.key).tolist() == [[5, 6], [40, 44]]
    assert extras.answer(marks, FLUID.key) == "Yes"
    assert forms.form_of(exam, WORKING_SET).answers == {"grade": "Mild", "ratio": 0.4}
    assert [change.reason for change in labels_of(exam).log[1]][:2] == ["Ellipsoid zone", "Drusen"]
    assert state(api.load(path)) == state(exam)
    document.save()
    assert state(api.load(path)) == state(exam)
    last = state(exam)
    document.save(tmp_path / "b.h5")
    while history.undo():
        pass
    assert state(api.load(tmp_path / "b.h5")) == state(exam) == first
    document.close()
    assert encoded(write_exam(small_exam(), path)) == last[1][0][WORKING_SET][1]


def encoded(exam):
    return extras.encode(labels_of(exam).extras)


def test_the_eraser_takes_from_each_kind_and_regions_may_overlap():
    history = History(small_exam())
    mark_everything(history)
    mark(history, other := replace(DRUSEN, id="other"), lambda stroke: stroke.paint((20, 60), (20, 60), (9, 9), 2))
    for label, point in ((ZONE, (20, 50)), (DRUSEN, (20, 60)), (FOCI, (6, 6))):
        assert mark(history, label, lambda stroke: stroke.paint(point, point, (3, 3), 0))  # noqa: B023
    assert not mark(history, FOCI, lambda stroke: stroke.paint((60, 6), (60, 6), (3, 3), 0))
    marks = labels_of(history.exam).extras[1]
    assert np.flatnonzero(np.isnan(marks[ZONE.key].values)).tolist() == list(range(17, 24))
    assert [extras.mask(marks, label.key, (96, 70))[60, [20, 27]].tolist() for label in (DRUSEN, other)] == [
        [False, True],
        [True, True],
    ]
    assert extras.points(marks, FOCI.key).tolist() == [[40, 44]]


def test_signing_off_needs_the_required_answers_and_locks_until_reopened_with_a_reason():
    history = History(exam := small_exam())
    with pytest.raises(UserError, match="from 0 to 1"):
        answer(history, RATIO, 1.5)
    with pytest.raises(UserError, match="“Grade” needs an answer"):
        forms.sign_off(exam, WORKING_SET, PROTOCOL, "Ann")
    answer(history, GRADE, "None")
    with pytest.raises(UserError, match="“Fluid” needs an answer in B-scan 1"):
        forms.sign_off(exam, WORKING_SET, replace(PROTOCOL, questions=(replace(FLUID, required=True),)), "Ann")
    before = describe(exam)
    history.do(forms.sign_off(exam, WORKING_SET, PROTOCOL, "Ann"))
    assert history.undo() is None
    for change in (
        lambda: dab(history),
        lambda: answer(history, GRADE, "Mild"),
        lambda: answer(history, FLUID, "No"),
        lambda: history.do(put("Segment", exam, {(0, WORKING_SET): layered()})),
        lambda: history.do(Edit("Back", before)),
    ):
        with pytest.raises(UserError, match="signed off"):
            change()
    with pytest.raises(UserError, match="takes a reason"):
        forms.reopen(exam, WORKING_SET, "Ann", " ")
    history.do(forms.reopen(exam, WORKING_SET, "Ann", "Missed a notch"))
    assert forms.form_of(exam, WORKING_SET).log[-1].reason == "Missed a notch"
    assert dab(history)


def test_no_command_changes_a_signed_off_grading(tmp_path):
    history = History(exam := small_exam())
    history.do(forms.sign_off(exam, WORKING_SET, replace(PROTOCOL, questions=()), "Ann"))
    write_exam(exam, path := tmp_path / "a.h5")
    newer = small_exam()
    newer.scans[0].label_sets[WORKING_SET] = layered(rnfl_px=5)
    assert state(write_exam(newer, path)) == state(exam)
    again = api.load(path)
    edits.apply(again, Result({0: layered(rnfl_px=5)}).edit("Segment", again))
    with pytest.raises(UserError, match="signed off"):
        write_exam(again, path)


def test_the_stored_exam_of_format_3_and_journal_of_format_4_open_whole(request, tmp_path):
    stored = request.path.parent / "stored"
    exam = api.load(path := Path(shutil.copy(stored / "exam-3.h5", tmp_path)))
    labels = labels_of(exam)
    assert (labels.version, labels.lines(0)[0, 30], labels.lines(0)[1, 30].item() > 0) == ("v1", 11, False)
    assert extras.mask(labels.extras[1], DRUSEN.key, (96, 70)).sum() == 200
    assert forms.form_of(exam, WORKING_SET).outlines[0].corners[2] == (12, 7)
    assert (exam.findings["fill"].arrays["mask"] == np.eye(3, 4)).all()
    assert (exam.findings["fill"].summary, exam.details.age, exam.edited_facts) == ("A line.", 61, {"age"})
    journal = Journal.of(path, exam_file.read_revision(path)).path
    journal.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(stored / "journal-4.sqlite", journal)
    exam = api.load(path)
    assert extras.line(labels_of(exam).extras[2], ZONE.key, 70)[0] == 52.5
    assert (exam.details.age, exam.details.patient) == (61, "P2")
    assert exam.findings["later"].arrays["map"].tolist() == [[1.5, 2.5]]
