"""Correcting and grading, through the real window."""

import time
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox

from driver import PLAIN
from makers import ridged_exam, small_exam, state, vol_bytes
from oct_studio import api
from oct_studio.api import Facts, Tissue
from oct_studio.core.facts import complete
from oct_studio.core.labels import Source
from oct_studio.formats.store import exam_file
from oct_studio.gui.background import Background
from oct_studio.learn import cards


def line(app, surface, bscan=None):
    return app.session.labels.surfaces()[app.session.bscan if bscan is None else bscan, surface]


def clicks(app, *points):
    for point in points:
        app.drag(point)


def steps(app):
    return [edit.title for edit in app.session.document.history.undoable]


def test_spline_nudge_and_polygon_are_one_step_each(app, small):
    app.keys("S")
    clicks(app, (10.5, 20), (30.5, 10), (50.5, 20), (60.5, 3))
    app.keys("Backspace")
    app.drag((30.5, 10), (30.5, 8))
    app.keys("Return")
    assert line(app, 0)[[9, 10, 30, 50, 60]].tolist() == [20, 20, 8, 20, 20] and 8 < line(app, 0)[20] < 14
    app.keys("U")
    app.drag((35, 80), (35, 88))
    assert line(app, 6)[[20, 35, 50]].tolist() == [80, 88, 80]
    app.keys("P", "7")
    clicks(app, (2, 84), (12, 84), (12, 94), (2, 94))
    app.keys("M")
    assert (app.session.labels.volume[2, 80:, :20] == Tissue.LAMINA).sum() == 100
    assert steps(app) == ["Spline", "Nudge", "Polygon"]


def test_the_live_wire_snaps_and_scrolling_ends_it(app, tmp_path):
    exam, truth = ridged_exam()
    api.save(exam, tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    bscan = app.session.bscan
    app.keys("G", "5")
    clicks(app, (5.5, truth[bscan, 5]), (90.5, truth[bscan, 90]))
    at = QPointF(50, 50)
    turn = QWheelEvent(
        at, at, QPoint(), QPoint(0, -120), Qt.MouseButton.NoButton, PLAIN, Qt.ScrollPhase.NoScrollPhase, False
    )
    QApplication.sendEvent(app.views.bscan, turn)
    assert app.session.bscan == bscan + 1 and steps(app) == ["Live-wire"]
    assert np.abs(line(app, 3, bscan) - truth[bscan])[5:90].mean() < 0.8


def test_landmarks_and_the_lamina_have_handles(app, small):
    app.keys("O")
    clicks(app, (20, 62), (50, 61))
    app.drag((20, 62), (15, 60))
    assert app.session.labels.bmo[2] == pytest.approx(np.array([(15, 60), (50, 61)]), abs=0.3)
    app.keys("Backspace")
    assert np.isnan(app.session.labels.bmo[2]).any(axis=1).tolist() == [True, False]
    app.keys("K")
    clicks(app, (20.5, 72), (50.5, 72))
    app.keys("Return")
    app.drag((20.5, 72), (20.5, 68))
    app.keys("Return")
    assert line(app, 5)[[19, 20, 50, 51]].tolist() == [80, 68, 72, 80]


def test_a_boundary_is_redrawn_and_reviewed_with_keys_alone(app, small):
    app.views.bscan.pointer = None
    app.keys("D", "2", "Shift+Space", "Alt+Up", "Alt+Right", "Alt+Right", "Space")
    assert line(app, 0)[34] == 20 and line(app, 0)[37] < 18
    app.keys("5", "Ctrl+Up", "Ctrl+Shift+Down", "Ctrl+Shift+Down")
    assert line(app, 3)[[0, 35]].tolist() == [60, 59]
    app.keys("C", "C")
    assert app.session.labels.reviewed.tolist() == [True, False, True, False, False] and app.session.bscan == 1
    app.keys("Up", "Shift+R")
    assert app.session.labels.reviewed.sum() == 1


def test_the_biggest_brush_leaves_no_gap_in_a_jump(app, small):
    app.session.display.brush = 120
    app.keys("B", "7")
    app.drag((1, 48), (69, 48))
    assert (app.session.labels.volume[2] == Tissue.LAMINA).all()


def test_a_span_and_an_exam_are_marked_ungradable_with_a_reason(app, small):
    def answer(dialog):
        dialog.findChild(QComboBox).setCurrentText("<b>Floater")
        dialog.accept()

    app.keys("X")
    app.when_modal(answer)
    app.drag((10.2, 40), (19.8, 40))
    assert app.session.labels.reasons(2)[9:21].tolist() == ["", *["<b>Floater"] * 10, ""]
    app.drag((10.2, 40), (14.8, 40))
    assert (~app.session.labels.gradable).sum() == 5
    app.when_modal(lambda dialog: dialog.accept())
    app.keys("Ctrl+Shift+X")
    assert not api.measure(api.load(small)).gradable
    app.keys("Ctrl+Z")
    assert (~app.session.labels.gradable).sum() == 5


def test_spreading_shows_a_preview_and_is_one_undo_step(app, tmp_path):
    exam, truth = ridged_exam()
    api.save(exam, tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    app.keys("D", "5")
    for key in (0, 6, 12):
        app.session.go_to(key)
        app.drag((0.5, line(app, 3)[0]), *((x + 0.5, truth[key, x]) for x in range(truth.shape[1])))
    before = state(app.session.exam)
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.keys("Ctrl+D")
    assert state(app.session.exam) == before and sorted(app.session.proposal.lines) == [1, 2, 3, 4, 5, 7, 8, 9, 10, 11]
    app.keys("Up", "Return")
    assert np.abs(app.session.labels.surfaces()[:, 3] - truth).mean() < 0.5
    assert (app.session.labels.source[3] & Source.SPREAD).any() and not app.session.labels.reviewed.any()
    app.keys("Ctrl+Z")
    assert state(app.session.exam) == before


def test_two_masked_graders_and_their_adjudication(app, small):
    graders, session = app.window.graders, app.session
    app.window.side.turn_to("Graders")
    app.window.commands["Masked: hide other graders' work"][1].trigger()
    for name, key in (("Ada", "Ctrl+Shift+Up"), ("Bo", "Ctrl+Shift+Down")):
        graders.name.setFocus()
        graders.name.selectAll()
        QTest.keyClicks(graders.name, f"{name}\r")
        assert session.label_sets == ["Segmentation"] and line(app, 0)[0] == 20
        app.views.bscan.setFocus()
        app.keys(*[key] * 3)
        assert session.label_set == f"Grader {name}"
    assert not app.window.pages.tabs.isEnabled()
    app.window.commands["Masked: hide other graders' work"][1].trigger()
    app.keys("Shift+G", "Shift+C", "Shift+C")
    app.wait(lambda: [cell.text() for cell in graders.cells[1]] == ["RNFL", "0.940", "-4.8", "4.8"])
    app.click(graders.adjudicate_button)
    app.wait(lambda: session.label_set == "Adjudicated")
    app.keys("Up", "Q")
    assert session.bscan != 1
    session.go_to(2)
    assert line(app, 0)[0] == 20
    app.keys("Shift+T")
    app.wait(graders.use_button.isEnabled)
    app.click(graders.use_button)
    assert api.measure(api.load(small)).rnfl_map_um[2, 0] == 13 * 4 and "Earlier segmentation" in session.label_sets


def test_edits_stay_in_my_own_set_after_segmenting(app, small):
    app.keys("Shift+G", "B")
    mine = app.session.label_set
    app.run("segment")
    app.drag((30, 25))
    assert app.session.label_set == mine != "Segmentation"
    assert not app.session.scan.label_sets["Segmentation"].has_own_work


def test_a_finished_sets_one_dispute_is_queued_and_shows_where_the_en_face_has_it(app, tmp_path):
    exam = complete(small_exam((200, 96, 70)), Facts(first_bscan="inferior"))
    mine = exam.scans[0].label_sets["Segmentation"]
    other = exam.scans[0].label_sets["Other"] = mine.part()
    other.volume[11, 80:90] = Tissue.CHOROID
    mine.reviewed[:] = True
    api.save(exam, tmp_path / "two.h5")
    app.open(tmp_path / "two.h5")
    hints, panel = [], app.window.graders
    app.session.hinted.connect(lambda hint: hints.append(hint))
    app.keys("Shift+C", "Q")
    assert app.session.bscan == 11
    assert any("40 µm apart" in hint for hint in hints)
    app.window.side.turn_to("Graders")
    app.wait(lambda: panel.map.disputes.max() > 1)
    picture = panel.map.grab().toImage()
    rows = [y for y in range(picture.height()) if picture.pixel(60, y) != picture.pixel(60, 0)]
    assert rows
    assert min(rows) > 0.85 * picture.height()
    app.session.go_to(100)
    QTest.mouseClick(panel.map, Qt.MouseButton.LeftButton, PLAIN, QPoint(60, rows[0]))
    assert app.session.bscan == 11


def test_retraining_cancels_resumes_and_is_adopted(app, tmp_path):
    exam = small_exam()
    exam.scans[0].label_sets["Segmentation"].reviewed[:] = True
    api.save(exam, tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    page = app.window.pages.turn_to("Retrain")
    page.minutes.setValue(0.06)
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(page.train_button)
        app.wait(lambda: page.status.text().startswith("Learning"))
        app.click(page.cancel_button)
    assert page.train_button.text() == "Resume" and page.models.list.count() == 2
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(page.train_button)
    assert len(page.losses) > 1 and "too few patients" in page.models.about.text()
    app.click(page.models.adopt_button)
    assert cards.model_folder("segment").parent == cards.library()
    page.models.list.setCurrentRow(1)
    app.click(page.models.adopt_button)
    assert cards.model_folder("segment").name == "segment"


def test_the_queue_starts_at_the_worst_bscan_wherever_the_cursor_is(app, tmp_path):
    exam = small_exam()
    exam.scans[0].label_sets["Segmentation"].confidence[:] = np.array([0.9, 0.1, 0.8, 0.2, 0.95])[:, None]
    api.save(exam, tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    visited = [app.keys(key) or app.session.bscan for key in "QQQC"]
    assert visited == [1, 3, 2, 1] and app.window.review.isVisible()


def listed(app, folder):
    app.open(folder)
    app.wait(lambda: not app.window.cohort.model.unread)
    app.keys("N")
    return app.window.cohort.model


def test_a_grader_goes_through_source_files_and_a_saved_one_keeps_its_row(app, tmp_path):
    def later_for_all(box):
        box.checkBox().setChecked(True)
        app.click(next(button for button in box.buttons() if button.text() == "Later"))

    for name in "abcd":
        (tmp_path / f"{name}.vol").write_bytes(vol_bytes(np.ones((1, 96, 70)), [(1, 1, 2, 1)], 1))
    model = listed(app, tmp_path)
    for name in "abc":
        app.keys("B")
        app.drag((30, 50))
        app.keys("C")
        if name == "a":
            app.will_choose(tmp_path / "mine.h5")
            app.keys("Ctrl+S")
        if name == "b":
            app.when_modal(later_for_all)
        app.keys("N")
    rows = [(Path(entry.path).name, entry.status) for entry in model.shown]
    assert rows == [("mine.h5", "Reviewed"), ("b.vol", "Reviewed"), ("c.vol", "Reviewed"), ("d.vol", "New")]


def test_a_masked_grader_is_led_to_exams_that_others_have_reviewed(app, tmp_path):
    exam = small_exam()
    exam.scans[0].label_sets["Segmentation"].reviewed[:] = True
    api.save(exam, tmp_path / "a.h5")
    app.session.display.masked = True
    listed(app, tmp_path)
    assert app.session.document.path.name == "a.h5" and app.window.cohort.table.isColumnHidden(3)


def test_the_window_paints_during_a_save_and_holds_back_results(app, small, monkeypatch):
    write, events = exam_file.write, []

    def slowly(*arguments):
        time.sleep(0.3)
        write(*arguments)
        events.append("written")

    monkeypatch.setattr(exam_file, "write", slowly)
    QTimer.singleShot(0, lambda: events.append("turned"))
    Background(app.window).run(int, lambda outcome: events.append("result"))
    app.window.files.save()
    app.wait(lambda: "result" in events)
    assert events == ["turned", "written", "result"]


def test_one_scans_numbers_never_stand_beside_another_scan(app, tmp_path):
    exam = small_exam()
    exam.scans += small_exam((3, 96, 31)).scans
    api.save(exam, tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    app.session.show_scan(1)
    assert app.views.analysis.thickness is None and app.views.analysis.measurements is None
    app.settle()
    assert app.views.analysis.thickness.shape == (3, 31)
