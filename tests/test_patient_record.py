"""The patient record: where it is found, what it holds, and that no edit is lost."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import filelock
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oct_studio.core.errors import UserError
from oct_studio.core.patient import Alignment, ClinicNote, Comment, EyeRecord, Patient, patient_key
from oct_studio.formats.store import patient_record
from oct_studio.formats.store.patient_record import Anchor, EditConflict, file_name, read, write

STORED = Path(__file__).parent / "stored"
PRESSURE, DROPS = ClinicNote("2021-03-02", iop_mmhg=24), ClinicNote("2021-04-20", treatment="Latanoprost")


def anchors(*paths, code="P1"):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    return [Anchor(path, code, "OD", f"{number:08x}") for number, path in enumerate(paths)]


def edit(stored, side="OD", **changes):
    return write(stored, stored.patient.with_eye(side, replace(stored.patient.eye(side), **changes)))


def test_it_is_made_in_the_common_folder_and_travels_with_it(tmp_path):
    exams = anchors(tmp_path / "clinic/2021/a.h5", tmp_path / "clinic/2022/b.h5")
    assert read(exams).patient == Patient("P1")
    assert not list(tmp_path.rglob("*.json"))
    stored = edit(read(exams), notes=(PRESSURE,), sources=(str(tmp_path / "clinic/more/visits.csv"),))
    assert stored.path == tmp_path / "clinic/P1.patient.json"
    assert tmp_path.name not in stored.path.read_text()
    (tmp_path / "clinic").rename(tmp_path / "moved")
    eye = read(anchors(tmp_path / "moved/2022/b.h5", code=" p1")).patient.eye("OD")
    assert eye == EyeRecord((PRESSURE,), sources=(str(tmp_path / "moved/more/visits.csv"),))


@given(st.text(min_size=1), st.text(min_size=1))
def test_each_code_has_a_safe_name_of_its_own(first, second):
    assert (file_name(first) == file_name(second)) == (patient_key(first) == patient_key(second))
    assert set(file_name(first).removesuffix(".patient.json")) <= set("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-~")
    assert not file_name("con").startswith("CON.")


def test_two_users_edits_are_merged_or_caught(tmp_path):
    start = edit(read(anchors(tmp_path / "a.h5")), notes=(PRESSURE,), scans_left_out={"x": ""})
    edit(start, notes=(PRESSURE, DROPS), baseline="2021-01-01", alignments={"k": Alignment("a", 1)})
    merged = edit(start, notes=(), scans_left_out={"y": "blink"}).patient.eye("OD")
    assert (merged.notes, merged.baseline, merged.scans_left_out) == ((DROPS,), "2021-01-01", {"y": "blink"})
    for clash in (
        {"baseline": "2022-02-02"},
        {"alignments": {"k": Alignment("a", 0, 1)}},
        {"notes": (replace(DROPS, treatment="Timolol"),)},
    ):
        with pytest.raises(EditConflict, match="Someone else"):
            edit(start, **clash)
    assert read(start.anchors).patient.eye("OD") == merged


def test_writers_at_once_lose_nothing_and_an_edit_can_be_undone(tmp_path):
    start = read(anchors(tmp_path / "a.h5"))
    comments = [Comment.now(f"Comment {number}", "AB") for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda comment: write(start, replace(start.patient, comments=(comment,))), comments))
    before = read(start.anchors)
    assert set(before.patient.comments) == set(comments)
    assert write(edit(before, baseline="2021-01-01"), before.patient).patient == before.patient


def test_edits_in_a_read_only_folder_are_kept_and_shared_later(tmp_path, monkeypatch):
    exams = anchors(tmp_path / "a.h5")
    shared = edit(read(exams), notes=(PRESSURE,))
    acquire = filelock.FileLock.acquire

    def refusing(lock):
        if Path(lock.lock_file).parent == tmp_path:
            raise PermissionError("Read-only")
        return acquire(lock)

    with monkeypatch.context() as patch:
        patch.setattr(filelock.FileLock, "acquire", refusing)
        edit(edit(shared, notes=(DROPS,)), baseline="2021-01-01")
        edit(read(anchors(tmp_path / "b.h5", code="P2")), notes=(DROPS,))
    assert read(anchors(tmp_path / "b.h5", code="P2")).patient.eye("OD").notes == (DROPS,)
    assert "Latanoprost" not in shared.path.read_text()
    local = read(exams)
    assert local.patient.eye("OD") == EyeRecord((DROPS,), "2021-01-01")
    assert "this computer only" in local.note
    assert edit(local, pool_devices=True).note == ""
    assert "Latanoprost" in shared.path.read_text()


def test_an_eye_without_a_code_keeps_its_record_when_renamed_and_when_given_one(tmp_path):
    edit(read([Anchor(tmp_path / "Jane Doe.npy", None, None, "0123abcd")]), None, notes=(PRESSURE,))
    assert read([Anchor(tmp_path / "other.npy", None, None, "ffffffff")]).patient.eyes == {}
    assert read([Anchor(tmp_path / "renamed.h5", None, None, "0123abcd")]).patient.eye(None).notes == (PRESSURE,)
    edit(read([Anchor(tmp_path / "renamed.h5", "P1", "OS", "0123abcd")]), "OS", pool_devices=True)
    assert read([Anchor(tmp_path / "later.h5", "P1")]).patient.eyes == {"OS": EyeRecord((PRESSURE,), pool_devices=True)}
    assert not [file for file in tmp_path.iterdir() if "Jane" in file.name + file.read_text()]


def test_records_in_two_folders_become_one(tmp_path):
    right, left = anchors(tmp_path / "OD/a.h5", tmp_path / "OS/b.h5")
    edit(read([right]), notes=(PRESSURE,))
    edit(read([left]), "OS", notes=(DROPS,))
    edit(read([right, left]), notes=())
    assert read([right]).patient.eyes == {"OS": EyeRecord((DROPS,))}
    assert list(tmp_path.rglob("*.patient.json")) == [tmp_path / "P1.patient.json"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "cannot be read"),
        ('{"version": 2}', "later release"),
        ('{"version": 1, "patient": {"code": "P1", "eyes": {"OD": {"baseline": "March"}}}}', "YYYY-MM-DD"),
    ],
)
def test_a_bad_record_is_named_and_never_replaced(tmp_path, text, words):
    blank = read(anchors(tmp_path / "a.h5"))
    blank.path.write_text(text)
    with pytest.raises(UserError, match=words):
        edit(blank, pool_devices=True)
    assert blank.path.read_text() == text


def test_the_choices_of_release_0_3_are_taken_in_once(tmp_path, home):
    shutil.copytree(STORED / "series-1", home / "series")
    stored = read(anchors(tmp_path / "a.h5"))
    assert stored.patient.eye("OD") == EyeRecord(
        (ClinicNote("2021-03-02", -3.5, 24, "Latanoprost"),),
        "2020-07-01",
        scans_left_out={"2021-01-01 0123abcd": ""},
        pool_devices=True,
        alignments={"2022-01-01 89abcdef": Alignment("2020-07-01 00000001", 0.1, -0.2, 3)},
        sources=("/clinic/visits.csv",),
    )
    assert edit(stored, notes=(), sources=()).patient.eye("OD") == replace(
        stored.patient.eye("OD"), notes=(), sources=()
    )


def test_version_1_opens_whole(tmp_path):
    shutil.copy(STORED / "record-1.patient.json", tmp_path / "P1.patient.json")
    stored = read(anchors(tmp_path / "a.h5"))
    eye = stored.patient.eye("OD")
    assert eye.start == "2022-05-07"
    assert eye.fields_left_out == {"2021-03-02 00c0ffee": "Lens rim"}
    assert stored.patient.comments[0].signs_off
    before = json.loads(stored.path.read_text())
    write(stored, stored.patient)
    assert json.loads(stored.path.read_text())["patient"] == before["patient"]
    assert before["version"] <= patient_record.VERSION
