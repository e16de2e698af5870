"""Opening, listing, saving and exporting files in the window."""

import threading
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QPlainTextEdit

from clinic_files import at_height, write_dicom
from driver import LEFT, PLAIN
from makers import small_exam, state
from oct_studio import api
from oct_studio.api import Facts, Tissue
from oct_studio.core.facts import complete
from oct_studio.formats import reading
from oct_studio.formats.store import exam_file
from oct_studio.gui.facts_dialog import FactsDialog, KindDialog


def test_the_window_asks_for_what_a_dropped_file_lacks(app, tmp_path):
    np.save(tmp_path / "bare.npy", small_exam().scans[0].pixels)
    dropped = QMimeData()
    dropped.setUrls([QUrl.fromLocalFile(tmp_path / "bare.npy")])
    app.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, dropped, LEFT, PLAIN))
    app.settle()
    dialog = app.window.findChild(FactsDialog)
    QTest.keyClick(dialog.preset, Qt.Key.Key_Down)
    QTest.keyClick(dialog.inputs["eye"], Qt.Key.Key_L)
    dialog.inputs["bscan_um"].setText("wide")
    QTest.keyClick(dialog.inputs["bscan_um"], Qt.Key.Key_Return)
    assert dialog.isVisible() and "must be a number" in dialog.problem.text()
    dialog.inputs["bscan_um"].setText("120,5")
    QTest.keyClick(dialog.inputs["bscan_um"], Qt.Key.Key_Return)
    found = api.info(api.load(tmp_path / "bare.npy"))
    assert found["eye"] == "OS" and found["spacing_um"] == pytest.approx([120.5, 2000 / 96, 6000 / 70])
    assert [found["origins"][name] for name in ("axial_um", "bscan_um")] == ["assumed", "typed"]


def test_a_flat_array_opens_as_a_map_when_the_user_says_so(app, data):
    app.open(data / "maps/cirrus_printout_OD.npy", Facts(eye="OD"))
    dialog = app.window.findChild(KindDialog)
    assert dialog.kind.currentData() == "rnfl"
    assert dialog.eye.currentData() == "OD"
    QTest.keyClicks(dialog.size_mm, "6 x 6\r")
    app.settle()
    assert not app.views.bscan.isVisible() and 82 <= int(app.mean) <= 86
    app.session.place_disc((95, 95))
    app.settle()
    assert app.views.analysis.measurements.profile.points.mean(axis=0) == pytest.approx((95, 95))


def test_each_map_needs_one_dialog_which_starts_at_the_last_size_but_not_the_last_eye(app, data):
    first, second = sorted((data / "maps/cirrus").glob("*.npy"))[:2]
    app.open(first)
    dialog = QApplication.activeModalWidget()
    QTest.keyClick(dialog.eye, Qt.Key.Key_R)
    QTest.keyClicks(dialog.size_mm, "6 x 6\r")
    app.settle()
    app.open(second)
    QTest.keyClick(QApplication.activeModalWidget().size_mm, Qt.Key.Key_Return)
    app.settle()
    assert QApplication.activeModalWidget() is None
    assert app.session.document.path == second
    assert app.session.eye is None
    assert app.mean.isdigit()


def test_open_work_survives_a_bad_file_and_closing_saves_it(app, small, tmp_path, home):
    app.keys("B", "7")
    app.drag((30, 50))
    work = state(app.session.exam)
    (tmp_path / "<b>cut.h5").write_bytes(small.read_bytes()[:3000])
    app.open(tmp_path / "<b>cut.h5")
    message = app.window.banner.message
    assert message.isVisible() and "<b>cut.h5" in message.text() and message.textFormat() == Qt.TextFormat.PlainText
    assert state(app.session.exam) == work
    app.keys("Ctrl+Q")
    assert not list(home.rglob("*.sqlite")) and state(api.load(small)) == work


def test_closing_offers_to_save_hand_work_on_a_source_file(app, tmp_path):
    np.save(tmp_path / "bare.npy", small_exam().scans[0].pixels)
    app.open(tmp_path / "bare.npy", Facts(4, 12, 50, eye="OD", first_bscan="superior"))
    assert QApplication.activeModalWidget() is None
    app.keys("B")
    app.drag((30, 50))
    work = state(app.session.exam)
    app.will_press("Cancel")
    app.keys("Ctrl+W")
    assert app.session.document is not None
    app.will_press("Later")
    app.keys("Ctrl+W")
    assert app.session.document is None
    worklist = app.window.recent
    QTest.mouseClick(worklist.viewport(), LEFT, PLAIN, worklist.visualItemRect(worklist.item(1)).center())
    app.settle()
    assert state(app.session.exam) == work


def test_without_a_file_the_demo_eye_opens(app):
    app.window.commands["Open the simulated demo eye"][1].trigger()
    app.settle()
    assert app.window.identity.badge.isVisible() and 80 < int(app.mean) < 115


def test_the_worklist_sorts_filters_reviews_and_runs_a_batch(app, tmp_path):
    for name, (patient, eye) in {"a": ("P2", "OD"), "b": ("P1", "OS"), "more/c": ("P1", "OD")}.items():
        api.save(complete(small_exam(), Facts(patient=patient, eye=eye), True), tmp_path / "clinic" / f"{name}.h5")
    (tmp_path / "clinic/bad.vol").write_text("no")
    app.open(tmp_path / "clinic")
    panel, model = app.window.cohort, app.window.cohort.model
    app.wait(lambda: not model.unread)

    def shown():
        return [(Path(entry.path).stem, entry.status) for entry in model.shown]

    assert shown() == [("c", "Labelled"), ("b", "Labelled"), ("a", "Labelled"), ("bad", "Unreadable")]
    app.keys("N", "Ctrl+R")
    assert app.views.bscan.hasFocus()
    app.keys("N")
    assert app.session.document.path.stem == "b" and shown()[0] == ("c", "Reviewed")
    assert api.load(tmp_path / "clinic/more/c.h5").scans[0].label_sets["Segmentation"].reviewed.all()
    QTest.mouseClick(panel.table.horizontalHeader().viewport(), LEFT, PLAIN, QPoint(10, 5))
    assert shown()[0][0] == "a"
    QTest.keyClicks(panel.search, "p1 os")
    assert shown() == [("b", "Labelled")]
    panel.search.clear()
    (tmp_path / "out").mkdir()
    app.will_choose(tmp_path / "out")
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        panel.run_button.menu().actions()[0].trigger()
    assert app.window._options_of("report")["order"] == "tsnit"  # Before its page has been shown.
    assert "3 done, 1 failed" in panel.status.text() and (tmp_path / "out/measure.csv").read_text().count("\n") == 5


def test_a_file_with_several_exams_lists_them(app, tmp_path):
    for eye in "RL":
        write_dicom(
            tmp_path / eye, small_exam().scans[0].pixels, [at_height(i / 20) for i in range(5)], ImageLaterality=eye
        )
    app.open(tmp_path)
    app.wait(lambda: not app.window.cohort.model.unread)
    assert [entry.eye for entry in app.window.cohort.model.shown] == ["OD", "OS"]


def test_exporting_from_the_window(app, small, tmp_path):
    app.will_choose(tmp_path / "labels.nrrd")
    app.window.commands["Labels or tissue meshes…"][1].trigger()
    np.testing.assert_array_equal(api.load(tmp_path / "labels.nrrd").scans[0].pixels, app.session.labels.volume)


def test_clicks_and_strokes_work_during_a_save(app, small, monkeypatch):
    write, may_write = exam_file.write, threading.Event()
    monkeypatch.setattr(exam_file, "write", lambda *arguments: may_write.wait(60) and write(*arguments))
    app.keys("B", "7")
    app.drag((30, 50))
    saved = state(app.session.exam)
    app.toolbar("Save")
    QTest.keyClick(app.views.bscan, Qt.Key.Key_Down)
    app.drag((10, 50), (20, 50), release=False)
    assert app.window.files.busy
    assert app.session.labels.volume[3, 50, 15] == Tissue.LAMINA
    QTimer.singleShot(30, may_write.set)
    QTest.mouseRelease(app.views.bscan, LEFT, PLAIN)
    assert state(reading.read(small, Facts())[0]) == saved
    assert state(api.load(small)) == state(app.session.exam)
    assert app.session.document.modified


def test_another_folder_closes_the_last_patients_exam_and_names_what_it_skips(app, small, tmp_path):
    for name in "ab":
        api.save(small_exam(), tmp_path / f"other/{name}.h5")
    (tmp_path / "other/letter.docx").write_text("Dear colleague")
    app.open(tmp_path / "other")
    assert app.session.exam is None
    app.click(app.window.cohort.skipped_button)
    assert "letter.docx" in app.window.findChild(QDialog).findChild(QPlainTextEdit).toPlainText()
