"""A grading study through real windows, on real scans."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QDialog, QDoubleSpinBox, QLineEdit

from driver import LEFT, PLAIN, Driver
from makers import small_exam
from oct_studio import api
from oct_studio.api import Facts
from oct_studio.core import extras, forms
from oct_studio.formats import protocol_file
from oct_studio.gui.grading.protocol_editor import ProtocolEditor
from oct_studio.gui.grading.results import ResultsDialog
from oct_studio.pipeline.grading.study import GradingStudy
from study_makers import BLEED, DRUSEN, FLUID, FOCI, GRADE, PROTOCOL, ZONE


def settle(app):
    app.settle()
    app.wait(lambda: not app.window.study.desk.busy)
    app.qtbot.wait(40)


def will_enter(app, text):
    def enter(dialog):
        box = dialog.findChild(QComboBox)
        box.setCurrentText(text) if box else dialog.findChild(QLineEdit).setText(text)
        dialog.accept()

    app.when_modal(enter)


def sit_down(app, folder, who):
    will_enter(app, who)
    app.window.files.open([folder])
    settle(app)


def next_exam(app):
    app.click(app.window.study.queue.next_button)
    settle(app)


def choose(app, label):
    app.click(app.window.study.panel.rows[label.id][0])


def draw(app, number, off=0):
    choose(app, ZONE)
    app.drag((100, 200 + off), (600, 200 + off))
    choose(app, DRUSEN)
    app.keys("P")
    for corner in ((200, 220), (260 + 40 * number, 220), (260 + 40 * number, 250), (200, 250)):
        app.drag(corner)
    app.keys("Return")


def sign(app, grade):
    app.keys(f"Alt+{grade}", "Ctrl+Return")
    settle(app)
    assert app.window.study.desk.is_signed_off


class Bot:
    """What the driver needs of `qtbot`, for a window in another process."""

    wait, waitExposed = staticmethod(QTest.qWait), staticmethod(QTest.qWaitForWindowExposed)

    def waitUntil(self, condition, timeout):
        while not condition():
            QTest.qWait(5)


def work_until_killed(folder):
    app = Driver(Bot())
    sit_down(app, folder, "Bo")
    next_exam(app)
    draw(app, 0, off=2)
    print("drawn", flush=True)
    QTest.qWait(120_000)


def test_two_graders_and_an_adjudicator_reach_the_agreement_report_through_a_kill(app, data, tmp_path, monkeypatch):
    folder, study = tmp_path / "study", app.window.study
    for number, picture in enumerate(sorted((data / "macula_layers/images").iterdir())[:30:10]):
        api.save(api.load(picture, Facts(3.87, 11.2, eye="OD")), folder / f"{number}.h5")
    protocol_file.write(replace(PROTOCOL, labels=(ZONE, DRUSEN), questions=(GRADE,)), folder)
    bos = {"OCT_STUDIO_HOME": str(tmp_path / "Bo's computer"), "QT_QPA_PLATFORM": "offscreen"}
    words = [sys.executable, __file__, folder]
    with subprocess.Popen(words, stdout=subprocess.PIPE, env=os.environ | bos, text=True) as child:
        try:
            sit_down(app, folder, "Ann")
            for number in range(3):
                next_exam(app)
                draw(app, number)
                sign(app, number + 1)
            assert child.stdout.readline() == "drawn\n"
        finally:
            child.kill()
    assert app.window.files.close()

    monkeypatch.setenv("OCT_STUDIO_HOME", bos["OCT_STUDIO_HOME"])
    study.desk.leave()
    sit_down(app, folder, "Bo")
    next_exam(app)
    assert set(app.session.labels.extras[0]) == {ZONE.key, DRUSEN.key}
    app.window.commands["Masked: hide other graders' work"][1].trigger()
    assert app.session.display.masked
    assert list(app.session.scan.label_sets) == ["Grader Bo"]
    app.keys("Ctrl+Return")
    assert "“Grade” needs an answer" in app.window.banner.message.text()
    sign(app, 1)
    app.drag((300, 100), (310, 100))
    assert "signed off" in app.window.banner.message.text()
    for number, off, grade in ((1, 1, 2), (2, 30, 2)):
        next_exam(app)
        draw(app, number, off)
        sign(app, grade)

    study.desk.leave()
    sit_down(app, folder, "Cy")
    assert study.queue.exams.count() == 1
    next_exam(app)
    assert (app.session.label_set, list(app.session.compared)) == ("Adjudicated", ["Grader Ann", "Grader Bo"])
    assert [dispute.words.split(":")[0] for dispute in study.desk.disputes] == ["Grade", "Ellipsoid zone"]
    app.keys("T")
    assert extras.line(app.session.labels.extras[0], ZONE.key, 768)[300] == pytest.approx(200, abs=1)
    sign(app, 3)
    assert [GradingStudy(folder).final(f"{number}.h5") for number in range(3)] == ["Ann", "Ann", "Cy"]

    app.window.commands["Progress and agreement"][1].trigger()
    results = app.window.findChild(ResultsDialog)
    app.wait(results.compare_button.isEnabled)
    assert [results.people.item(row, 4).text() for row in range(3)] == ["3", "3", "1"]
    app.click(results.compare_button)
    app.wait(lambda: results.agreement and results.plot.is_current)
    scores = {(row["item"], row["statistic"]): row["value"] for row in results.agreement.rows()}
    assert scores["Drusen", "dice"] > 0.95
    assert scores["Drusen: area in the B-scans, mm²", "icc"] > 0.95
    assert scores["Ellipsoid zone", "distance_um"] == pytest.approx(11 * 3.87, abs=4)
    assert scores["Grade", "weighted_kappa"] == pytest.approx(4 / 7)
    app.will_choose(tmp_path / "agreement.pdf")
    app.click(results.pdf_button)
    assert (tmp_path / "agreement.pdf").stat().st_size > 5000
    results.close()


@pytest.fixture
def solo(app, tmp_path):
    """An exam in a folder whose protocol names no team."""
    api.save(small_exam(), tmp_path / "a.h5")
    protocol_file.write(replace(PROTOCOL, team=replace(PROTOCOL.team, graders=(), adjudicators=())), tmp_path)
    app.open(tmp_path / "a.h5")
    settle(app)
    return app.window.study.panel


def test_every_boundary_tool_marks_an_extra_boundary_and_the_brush_points(app, solo):
    tissues = app.session.labels.volume.copy()
    choose(app, ZONE)
    app.keys("S")
    for point in ((5.5, 45), (64.5, 45)):
        app.drag(point)
    app.keys("Return", "U")
    app.drag((35, 45), (35, 51))
    line = extras.line(app.session.labels.extras[2], ZONE.key, 70)
    assert line[[10, 35]] == pytest.approx([45, 51], abs=0.4)
    app.keys("G")
    for point in ((0.5, 60), (4.5, 60)):
        app.drag(point)
    app.keys("Return")
    assert np.isfinite(app.session.labels.extras[2][ZONE.key].values[:5]).all()
    choose(app, FOCI)
    app.drag((20, 10), (22, 12))
    app.keys("Alt+Y", "Down")
    marks = app.session.labels.extras[2]
    assert extras.points(marks, FOCI.key).round().tolist() == [[22, 12]]
    assert extras.answer(marks, FLUID.key) == "Yes"
    assert (app.session.labels.volume == tissues).all()
    app.keys("O")
    assert app.session.display.extra is None


def test_outlines_on_a_photograph_outlast_renaming_and_removing_their_label(app, solo, tmp_path):
    Image.new("RGB", (120, 90), "orange").save(tmp_path / "disc.jpg")
    choose(app, BLEED)
    dialog = solo.outlines
    app.will_choose(tmp_path / "disc.jpg")
    app.click(dialog.attach_button)
    app.qtbot.wait(30)
    for corner in ((10, 10), (50, 10), (50, 40)):
        app.drag(corner, view=dialog.view)
    QTest.keyClick(dialog.view, Qt.Key.Key_Return)
    dialog.close()
    (outline,) = app.window.study.desk.form.outlines
    assert (outline.picture, np.round(outline.corners[2]).tolist()) == ("photograph", [50, 40])

    def edit(change):
        app.window.commands["Edit the protocol…"][1].trigger()
        change(editor := QApplication.activeModalWidget())
        QTest.mouseClick(editor.save_button, LEFT, PLAIN)
        return editor

    editor = edit(lambda editor: editor.labels.item(3, 2).setText("red"))
    assert isinstance(editor, ProtocolEditor)
    assert editor.problem.text().startswith("Haemorrhage: A colour")
    editor.done(QDialog.DialogCode.Rejected)
    edit(lambda editor: editor.labels.item(3, 0).setText("<b>Bleed"))
    assert solo.rows[BLEED.id][0].text() == "<b>Bleed"
    edit(lambda editor: editor.labels.removeRow(3))
    assert solo.rows[BLEED.id][0].text() == "bleed (not in the protocol)"
    assert protocol_file.read(tmp_path).version == 3
    assert forms.form_of(api.load(tmp_path / "a.h5"), "Segmentation").outlines == (outline,)


def test_one_click_learns_a_label_and_previews_it_in_the_other_bscans(app, solo):
    choose(app, ZONE)
    app.drag((0.5, 45), (69.5, 45))
    panel = app.window.plugin_panels["propose"]
    panel.options.findChild(QDoubleSpinBox).setValue(0.01)
    app.run("propose")
    assert list(app.session.proposal.marks) == [0, 1, 3, 4]
    assert list(app.session.labels.extras) == [2]
    app.keys("Return")
    assert [app.session.labels.extras[b][ZONE.key].by for b in range(5)] == [*["model"] * 2, "hand", *["model"] * 2]
    app.keys("Ctrl+Z")
    assert list(app.session.labels.extras) == [2]


def test_reopening_takes_a_reason_and_what_is_being_typed_is_signed_off(app, solo):
    solo.form.entries["ratio"].setFocus()
    QTest.keyClicks(solo.form.entries["ratio"], "0,6")
    sign(app, 2)
    will_enter(app, "A second look")
    app.click(solo.reopen_button)
    form = forms.form_of(api.load(app.session.document.path), "Segmentation")
    assert (form.signed_off, form.log[-1].reason, form.answers) == (
        "",
        "A second look",
        {"grade": "Mild", "ratio": 0.6},
    )


if __name__ == "__main__":
    work_until_killed(Path(sys.argv[1]))
