"""Unsaved edits follow a file's content, hold only what was changed, and are private."""

import json
import os
import shutil
import sqlite3
import sys
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from makers import dab, small_exam, state, vol_bytes
from oct_studio import api
from oct_studio.api import Facts, UserError
from oct_studio.core import edits, header
from oct_studio.core.edits import Edit, put
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ENHANCED, WORKING_SET
from oct_studio.core.facts import complete
from oct_studio.core.finding import Finding
from oct_studio.formats.store import atomic
from oct_studio.formats.store.document import Document, stamp
from oct_studio.formats.store.home import data_folder
from oct_studio.formats.store.journal import Journal, Unsaved, journals_of


@pytest.fixture(params=["npy", "h5"])
def path(request, tmp_path):
    path = tmp_path / "here" / f"scan.{request.param}"
    path.parent.mkdir()
    (tmp_path / "there").mkdir()
    api.save(small_exam(), path) if request.param == "h5" else np.save(path, small_exam().scans[0].pixels)
    return path


def edit(path, *bscans):
    document = Document(path)
    for bscan in bscans:
        dab(document.history, bscan)
    document.close()


def edited(path):
    labels = api.load(path).scans[0].label_sets.get(WORKING_SET)
    return sorted(labels.log) if labels else []


def there(path, stem="moved"):
    return path.parent.parent / "there" / (stem + path.suffix)


def move_to_another_disk(source, target):
    shutil.copy2(source, target)
    source.unlink()


def move_and_reuse_the_number(source, target):
    """A disk may give a new file the number of a deleted one. Here the first file is hidden, and comes back."""
    hidden = source.parent.parent / "hidden"
    if hidden.exists():
        hidden.rename(target).chmod(0o600)
        source.unlink()
    else:
        shutil.copy2(source, target)
        source.rename(hidden)


@pytest.mark.parametrize("move", [Path.rename, move_to_another_disk, move_and_reuse_the_number])
def test_edits_follow_a_file_there_and_back(path, move):
    document = Document(path)
    document.history.do(put("Enhance", document.exam, {(0, ENHANCED): Enhanced(document.exam.scans[0].pixels // 2)}))
    dab(document.history)
    document.close()
    move(path, there(path))
    assert state(api.load(there(path))) == state(document.exam)
    edit(there(path), 1)
    move(there(path), path)
    edit(path, 2)
    assert edited(path) == [0, 1, 2]
    assert api.load(path).scans[0].enhanced.pixels.any()


def test_two_copies_keep_their_own_edits_even_if_they_swap_names(path):
    edit(path, 0)
    copy = Path(shutil.copy2(path, there(path)))
    assert edited(copy) == []
    edit(copy, 1)
    path.rename(there(path, "spare"))
    copy.rename(path)
    there(path, "spare").rename(copy)
    assert (edited(path), edited(copy)) == ([1], [0])
    edit(path, 2)
    edit(copy, 3)
    assert (edited(path), edited(copy)) == ([1, 2], [0, 3])


def test_a_kill_while_edits_follow_a_file_leaves_no_older_edits_to_come_back(path, monkeypatch):
    edit(path, 0)
    path.rename(there(path))
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "delete", lambda journal: journal.close())
        edit(there(path), 1)
    there(path).rename(path)
    assert edited(path) == [0, 1]
    edit(path, 2)
    assert edited(path) == [0, 1, 2]
    assert len(list(data_folder().rglob("*.sqlite"))) == 1


def test_an_older_copy_is_only_offered_the_edits_of_a_file_that_is_gone(path):
    copy = Path(shutil.copy2(path, there(path, "copy")))
    time.sleep(0.03)
    edit(path, 0)
    path.rename(there(path))
    document = Document(copy)
    document.close()
    assert len(document.orphans) == 1
    assert (edited(copy), edited(there(path))) == ([], [0])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows may not rename it")
def test_a_file_that_is_open_under_its_old_name_is_read_only(path):
    first = Document(path)
    dab(first.history)
    second = Document(path.rename(there(path)))
    assert "earlier name" in second.read_only
    assert state(second.exam) == state(first.exam)
    first.close()
    second.close()


def test_a_corrected_export_shows_its_new_patient_id_beside_the_typed_age(tmp_path):
    path = tmp_path / "a.vol"
    content = vol_bytes(np.random.default_rng(0).random((1, 40, 30)), [(1, 2, 4, 2)], 1)
    path.write_bytes(content)
    document = Document(path)
    document.history.do(Edit("Details", header.describe(complete(document.exam, Facts(age=33), override=True))))
    document.close()
    path.unlink()
    path.write_bytes(content.replace(b"P-17", b"P-71"))
    details = api.load(path).details
    assert (details.patient, details.age) == ("P-71", 33)


def test_a_stamp_changes_with_the_file_its_folder_and_its_edits_and_not_with_reading(path):
    stamps, folders = [stamp(path)], [stamp(path.parent)]
    document = Document(path)
    for bscan in (0, 1):
        dab(document.history, bscan)
        stamps.append(stamp(path))
    document.close()
    api.load(path)
    assert stamp(path) == stamps[-1]
    time.sleep(0.02)
    before = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    stamps.append(stamp(path))
    folders.append(stamp(path.parent))
    path.rename(path.with_name("other"))
    stamps.append(stamp(path))
    folders.append(stamp(path.parent))
    assert len(set(stamps)) == len(stamps)
    assert len(set(folders)) == len(folders)


@pytest.mark.skipif(sys.platform == "win32", reason="It has no modes")
def test_the_data_folder_is_private_even_if_it_was_not(path, home):
    home.chmod(0o755)
    edit(path, 0)
    assert not [entry for entry in (data_folder(), *home.rglob("*")) if entry.stat().st_mode & 0o077]


def test_a_findings_arrays_are_datasets_and_blobs_and_numpy_values_save(tmp_path):
    arrays = {"map": np.eye(3, 20_000, dtype=np.float32), "none": np.zeros((0, 2)), "one": np.array(3), "names": ["é"]}
    finding = Finding({"mean": np.float32(1.5), "counts": {np.int64(2): np.arange(2)}}, arrays)
    api.save(small_exam(), path := tmp_path / "a.h5")
    document = Document(path)
    document.history.do(put("Find", document.exam, {}, {"mine": finding}))
    database = sqlite3.connect(journals_of(path)[0].path)
    assert database.execute("SELECT count(*) FROM arrays").fetchone() == (3,)
    database.close()
    journalled = api.load(path).findings["mine"]
    document.save()
    document.close()
    for kept in (journalled, api.load(path).findings["mine"]):
        assert kept.values == {"mean": 1.5, "counts": {"2": [0, 1]}}
        assert all(np.array_equal(kept.arrays[name], array) for name, array in arrays.items())
    with h5py.File(path) as file:
        assert (3, 20_000) in [dataset.shape for dataset in file["findings"].values()]


@pytest.mark.parametrize("blocked", [2, 100])
def test_a_replace_that_another_program_blocks_is_tried_again_and_then_explained(tmp_path, monkeypatch, blocked):
    path, replace, tries = tmp_path / "a.pdf", Path.replace, []
    path.write_bytes(b"old")

    def busy(source, target):
        tries.append(target)
        if len(tries) <= blocked:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    def write():
        with atomic.replacing(path) as file:
            file.write(b"new")

    monkeypatch.setattr(Path, "replace", busy)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    if blocked == 2:
        write()
    else:
        with pytest.raises(UserError, match="PDF viewer"):
            write()
    assert path.read_bytes() == (b"new" if blocked == 2 else b"old")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("origin", "expected_um"), [("read", 3.9), ("typed", 2.0)])
def test_an_old_journal_brings_back_a_typed_scale_but_not_a_misread_one(origin, expected_um):
    def exam_of(axial_um, origin):
        (scan,) = small_exam().scans
        return api.Exam(
            [replace(scan, geometry=replace(scan.geometry, axial_um=axial_um, origins={"axial_um": origin}))]
        )

    exam, whole_header = exam_of(3.9, "read"), json.dumps(header.describe(exam_of(2.0, origin)))
    edits.apply(exam, Unsaved("", {"header": whole_header}, {}).edit(header.describe(exam)))
    assert exam.scans[0].geometry.axial_um == expected_um
