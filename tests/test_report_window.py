from dataclasses import replace

import pytest
from pypdf import PdfReader
from PySide6.QtCore import QPoint, Qt
from PySide6.QtPrintSupport import QPrintDialog
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QPlainTextEdit

from driver import LEFT, PLAIN
from oct_studio import api
from oct_studio.core.exam import Details, Exam
from oct_studio.simulate import make_eye, map_eye, scan_eye


def drawn(app, title):
    page = app.window.pages.turn_to(title)
    app.qtbot.wait(20)
    app.wait(lambda: page.figure.is_current and page.figure.figure is not None)
    return page


def place_of(page, label, point):
    """Where a point of some axes is in the widget."""
    figure = page.figure.figure
    axes = next(axes for axes in figure.axes if axes.get_label().startswith(label))
    x, y = figure.transFigure.inverted().transform(axes.transData.transform(point))
    return QPoint(round(x * page.figure.width()), round((1 - y) * page.figure.height()))


def choose(box, text):
    box.setCurrentText(text)
    box.activated.emit(box.currentIndex())


def test_a_sector_leads_to_its_bscan_and_the_disc_can_be_moved(app, tmp_path):
    scan = scan_eye(make_eye(2, side="OD", axial_length_mm=24), "disc", "spectralis", size=(60, 96))
    api.save(Exam([scan], Details("OD", age=50, device="Cirrus")), tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    profile, usual_mean = app.views.profile, app.mean
    assert profile.plot.ring.limits and "Cirrus, published" in profile.source.text()

    page = drawn(app, "Work-up")
    QTest.mouseMove(page.figure, place_of(page, "RNFL quadrants", (0, 0.7)))
    app.wait(lambda: "RNFL quadrants, I" in app.window.hint.text())
    assert "0% corrected by hand" in app.window.hint.text()
    QTest.mouseClick(page.figure, LEFT, PLAIN, place_of(page, "RNFL quadrants", (0, 0.7)))
    assert app.window.pages.title == "Scan" and app.session.bscan == pytest.approx(30 + 17, abs=1)

    page = drawn(app, "Work-up")
    before = page.workup.main.disc
    page.move_button.menu().actions()[0].trigger()
    QTest.mouseClick(page.figure, LEFT, PLAIN, place_of(page, "RNFL thickness retina", (15.9, -1.9 + 2)))
    app.wait(lambda: page.workup.main.disc != before)
    moved_um = (page.workup.main.disc[1] - before[1]) * scan.geometry.unit_um[1]
    assert moved_um == pytest.approx(2 * 288, abs=60)
    app.keys("Ctrl+Z")
    assert app.session.scan.geometry.disc_centre is None

    choose(page.circle, "4.7 mm")
    app.settle()
    assert int(app.mean) < int(usual_mean) - 10 and "4.70 mm" in profile.caption.text()
    assert drawn(app, "Work-up").workup.profile.diameter_mm == 4.7


def test_the_report_is_saved_with_the_other_eye_from_the_worklist(app, tmp_path):
    for side in ("OD", "OS"):
        exam = Exam(details=Details(side, "P-1", 50, "2024-01-02"), maps=[map_eye(make_eye(2, side=side)).measured])
        api.save(exam, tmp_path / f"clinic/{side}.h5")
    api.save(replace(exam, details=replace(exam.details, date="2020-01-02")), tmp_path / "clinic/earlier.h5")
    app.open(tmp_path / "clinic")
    app.wait(lambda: len(app.window.cohort.model.entries) == 3 and not app.window.cohort.model.unread)
    app.open(tmp_path / "clinic/OD.h5")
    panel = app.window.plugin_panels["report"]
    drawn(app, "Report")
    QTest.keyClick(panel.both, Qt.Key.Key_Space)
    app.wait(lambda: panel.fellow)
    assert panel.fellow_name.text() == "With OS.h5" and "fellow" not in panel.values
    assert "Both eyes" in [text.get_text() for text in drawn(app, "Report").figure.figure.texts]
    app.will_choose(tmp_path / "both.pdf")
    app.run("report")
    assert "OD − OS" in PdfReader(tmp_path / "both.pdf").pages[0].extract_text()
    app.open(tmp_path / "clinic/earlier.h5")
    assert panel.fellow is None and not panel.both.isChecked()
    assert "OS · left eye" in [text.get_text() for text in drawn(app, "Report").figure.figure.texts]


def test_both_eyes_are_saved_although_this_one_had_to_be_segmented(app, tmp_path):
    scan = scan_eye(make_eye(2, side="OD"), "circle", "spectralis", size=(1, 256))
    api.save(Exam([replace(scan, label_sets={})], Details("OD")), tmp_path / "OD.h5")
    api.save(Exam(details=Details("OS"), maps=[map_eye(make_eye(2, side="OS")).measured]), tmp_path / "OS.h5")
    app.open(tmp_path / "OD.h5")
    app.window.pages.turn_to("Report")
    panel = app.window.plugin_panels["report"]
    app.will_choose(tmp_path / "OS.h5")
    app.click(panel.choose_button)
    app.wait(lambda: panel.fellow)
    app.will_choose(tmp_path / "both.pdf")
    app.run("report")
    assert "OD − OS" in PdfReader(tmp_path / "both.pdf").pages[0].extract_text()


def test_the_boxes_say_what_is_in_use_and_every_page_runs_tsnit(app, tmp_path):
    scan = scan_eye(make_eye(2, side="OD"), "circle", "spectralis", size=(1, 256))
    wider = replace(scan.geometry, unit_um=tuple(1.04 * um for um in scan.geometry.unit_um))
    api.save(Exam([replace(scan, geometry=wider)], Details("OD", age=50)), tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    page, panel = drawn(app, "Work-up"), app.window.plugin_panels["report"]
    assert page.workup.profile.diameter_mm > 3.55
    assert page.circle.currentText() == f"{page.workup.profile.diameter_mm:.2f} mm, as scanned"
    assert page.reference.currentText() == "Usual limits (Spectralis)"
    assert page.order.currentText() == panel.order.currentText() == "TSNIT"
    choose(page.order, "NSTIN")
    assert panel.values == {"order": "nstin"}


def test_a_signed_report_is_saved_and_printed_and_its_name_does_not_reach_the_next_patient(app, tmp_path, monkeypatch):
    for name in "ab":
        api.save(
            Exam(details=Details("OD", name), maps=[map_eye(make_eye(2, side="OD")).measured]), tmp_path / f"{name}.h5"
        )
    app.open(tmp_path / "a.h5")
    panel = app.window.plugin_panels["report"]
    drawn(app, "Report")
    QTest.keyClicks(panel.printout.patient_name, "Ann Smith")
    QTest.keyClicks(panel.printout.signed_by, "Dr Aziz")
    assert "patient_name" not in panel.values
    app.will_choose(tmp_path / "a.pdf")
    app.run("report")
    text = PdfReader(tmp_path / "a.pdf").pages[0].extract_text()
    assert "Ann Smith" in text
    assert "Dr Aziz" in text

    monkeypatch.setattr(QPrintDialog, "exec", lambda box: box.printer().setOutputFileName(str(tmp_path / "p.pdf")) or 1)
    app.click(panel.print_button)
    (printed,) = PdfReader(tmp_path / "p.pdf").pages
    assert printed.images[0].image.width > 2000
    app.open(tmp_path / "b.h5")
    assert set(panel.printout.values.values()) == {""}


def test_a_sites_reference_is_built_and_then_used(app, tmp_path, monkeypatch):
    for seed in range(21):
        made = map_eye(make_eye(seed, side="OD"), shape=(50, 60)).measured
        api.save(Exam(details=Details("OD", age=40 + seed if seed else None), maps=[made]), tmp_path / f"in/{seed}.h5")
    app.open(tmp_path / "in/5.h5")
    page = drawn(app, "Work-up")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "in"))
    app.will_choose(tmp_path / "ours.json")
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        choose(page.reference, "Build your own…")
    said = [text.toPlainText() for text in app.window.findChildren(QPlainTextEdit)]
    assert "0.h5 was left out: Its age is unknown." in " ".join(said)
    assert page.reference.currentText() == "ours"
    assert drawn(app, "Work-up").workup.rnfl.mean.limits.source.name == "ours (20 exams)"
