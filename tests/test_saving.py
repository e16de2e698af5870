"""No finished edit is lost, whenever the process dies and whichever step of a save fails."""

import errno
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from makers import dab, small_exam, state
from oct_studio import api
from oct_studio.api import UserError
from oct_studio.core.edits import Edit, Where, put
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ENHANCED, WORKING_SET
from oct_studio.formats.store.document import Document
from oct_studio.formats.store.journal import Journal, journals_of

SHAPE = (6, 100, 300)
EDITOR = """
import sys
from pathlib import Path
from makers import dab
from oct_studio.formats.store.document import Document

document = Document(Path(sys.argv[1]))
for number in range(int(sys.argv[2]), 10**6):
    dab(document.history, number % 6, (number // 6 % 300, 82 + number // 1800), tissue=7, radius=0.5)
    print(number, flush=True)
    if number % 4 == 3 and document.is_exam_file:
        document.save()
"""


@pytest.fixture
def path(tmp_path):
    api.save(small_exam(SHAPE), tmp_path / "exam.h5")
    return tmp_path / "exam.h5"


@pytest.mark.parametrize(("kind", "kills"), [("exam", 25), ("source", 8)])
def test_a_kill_at_any_moment_loses_no_finished_stroke(path, kind, kills):
    if kind == "source":
        path = path.with_suffix(".npy")
        np.save(path, small_exam(SHAPE).scans[0].pixels)
    original, rng, stored = path.read_bytes(), random.Random(0), 0
    for _ in range(kills):
        words = [sys.executable, "-c", EDITOR, path, str(stored)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as child:
            first = child.stdout.readline()
            time.sleep(rng.uniform(0, 0.08))
            child.kill()
            finished = int((first + child.stdout.read()).split()[-1]) + 1
        document = Document(path)
        volume = document.exam.scans[0].label_sets[WORKING_SET].volume
        document.close()
        numbers = sorted(b + 6 * a + 1800 * (row - 82) for b, row, a in np.argwhere(volume == 7).tolist())
        stored = len(numbers)
        assert numbers == list(range(stored)) and finished <= stored <= finished + 1
        assert not document.orphans
    assert (path.read_bytes() == original) == (kind == "source")


def no_space(*arguments, **keywords):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def fail_writing_halfway(monkeypatch):
    opener = Path.open

    class Full:
        def __init__(self, file):
            self.file = file

        def __enter__(self):
            return self

        def __exit__(self, *details):
            self.file.close()

        def write(self, content):
            self.file.write(content[: len(content) // 2])
            no_space()

    monkeypatch.setattr(
        Path, "open", lambda p, mode="r", *a, **k: Full(opener(p, mode)) if mode == "xb" else opener(p, mode, *a, **k)
    )


STEPS = {
    "creating": lambda patch: patch.setattr(Path, "open", no_space),
    "writing": fail_writing_halfway,
    "syncing": lambda patch: patch.setattr(os, "fsync", no_space),
    "replacing": lambda patch: patch.setattr(Path, "replace", no_space),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_failed_save_leaves_the_last_good_file_and_every_stroke(path, monkeypatch, step):
    good, document = path.read_bytes(), Document(path)
    dab(document.history)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        STEPS[step](patch)
        document.save()
    assert path.read_bytes() == good and list(path.parent.iterdir()) == [path] and document.modified
    dab(document.history, 3)
    assert state(api.load(path)) == state(document.exam)
    document.save()
    document.close()
    assert not journals_of(path) and state(api.load(path)) == state(document.exam)


@pytest.mark.parametrize("step", [(h5py.Group, "create_dataset"), (Journal, "delete")])
def test_dying_before_or_after_the_replace_loses_nothing(path, monkeypatch, step):
    document = Document(path)
    dab(document.history)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(*step, no_space)
        document.save()
    document.close()
    again = Document(path)
    again.close()
    assert state(again.exam) == state(document.exam) and not again.orphans


def test_with_the_journals_disk_full_a_stroke_is_refused_whole(path, monkeypatch):
    connect = sqlite3.connect

    def limited(*arguments, **keywords):
        database = connect(*arguments, **keywords)
        database.execute("PRAGMA max_page_count = 8")
        return database

    monkeypatch.setattr(sqlite3, "connect", limited)
    document, rng = Document(path), np.random.default_rng(0)
    with pytest.raises(UserError, match="disk is full"):
        for number in range(5000):
            before = state(document.exam)
            dab(document.history, number % 6, tuple(rng.uniform(0, (300, 100))), rng.integers(9))
    assert number > 0 and state(document.exam) == before == state(api.load(path))
    monkeypatch.setattr(sqlite3, "connect", connect)
    assert dab(document.history, tissue=7) and state(api.load(path)) == state(document.exam)
    document.close()


def test_undo_is_journalled_too(path):
    document = Document(path)
    dab(document.history)
    document.save()
    document.history.undo()
    document.close()
    assert state(api.load(path)) == state(small_exam(SHAPE))


def test_enhanced_pictures_are_journalled_through_undo_and_leave_nothing_behind(path, home):
    document = Document(path)
    history, scan = document.history, document.exam.scans[0]
    for picture in (Enhanced(scan.pixels // 2, "First"), Enhanced(scan.pixels // 3, "Second")):
        document.expect_pictures({0: picture})
        history.do(put("Enhance", document.exam, {(0, ENHANCED): picture}))
    shown = []
    for step in (history.undo, history.undo, history.redo, document.save, history.redo, history.undo):
        step()
        shown.append(scan.enhanced and scan.enhanced.author)
        assert state(api.load(path)) == state(document.exam)
    document.close()
    assert shown == ["First", None, "First", "First", "Second", "First"] and len(list(home.rglob("*.npy"))) == 1
    again = Document(path)
    again.save()
    again.close()
    assert state(api.load(path)) == state(document.exam) and not list(home.rglob("*.npy"))


def test_a_picture_that_a_journal_of_format_2_holds_in_its_rows_is_replayed(path):
    document, pixels = Document(path), np.full(SHAPE, 9, np.uint8)
    header = put("Enhance", document.exam, {(0, ENHANCED): Enhanced(pixels)}).header
    document.history.do(Edit("", header, {Where(0, ENHANCED, b): one.tobytes() for b, one in enumerate(pixels)}))
    document.close()
    assert (api.load(path).scans[0].enhanced.pixels == 9).all()


def test_a_second_window_is_read_only(path):
    first, second = Document(path), Document(path)
    for attempt in (lambda: dab(second.history), second.save, lambda: api.save(second.exam, path, force=True)):
        with pytest.raises(UserError, match="another window"):
            attempt()
    assert state(second.exam) == state(first.exam)
    second.save(path.with_name("copy.h5"))
    assert dab(second.history) and dab(first.history)
    first.close()
    second.close()


def test_edits_to_a_replaced_file_are_kept_and_offered_as_a_copy(path):
    document = Document(path)
    dab(document.history)
    api.save(small_exam(SHAPE), path.with_name("other.h5"))
    shutil.copy(path.with_name("other.h5"), path)
    with pytest.raises(UserError, match="changed by someone else"):
        document.save()
    document.close()
    again = Document(path)
    assert state(again.exam) == state(small_exam(SHAPE))
    again.recover(again.orphans[0], path.with_name("recovered.h5"))
    again.close()
    assert state(api.load(path.with_name("recovered.h5"))) == state(document.exam) and not journals_of(path)


def test_a_source_file_is_never_written(tmp_path):
    source = tmp_path / "scan.npy"
    np.save(source, small_exam().scans[0].pixels)
    document = Document(source)
    dab(document.history)
    with pytest.raises(UserError, match="never written"):
        document.save()
    document.save(tmp_path / "scan.h5")
    document.close()
    assert state(api.load(tmp_path / "scan.h5")) == state(document.exam)
    assert not api.load(source).scans[0].label_sets
