"""The list of patients, the Patient page and their printouts."""

import io
import os
import unicodedata
import warnings
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLabel

from driver import LEFT, PLAIN
from oct_studio import api
from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.patient import ClinicNote, EyeRecord
from oct_studio.core.progress import quiet
from oct_studio.figures.printout import Heading, Printout, draw_frame
from oct_studio.figures.sheet import Sheet
from oct_studio.figures.style import pdf_of
from oct_studio.formats.store import patient_record
from oct_studio.measure.settings import DEFAULT_SETTINGS
from oct_studio.pipeline import worklist
from oct_studio.simulate import Pose, Sitting, Visit, make_eye
from oct_studio_plugins.patient.figure import charts, tiles, words
from series_makers import circles, maps_of, rows_of, write_manifest
from test_patient import fields, write_fields

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def clinic(tmp_path):
    """Bare maps, their manifest and a table of fields. P5's right eye is getting worse. Their left, and P4, are not."""
    folder = tmp_path / "clinic"
    folder.mkdir()
    series = maps_of("local", loss_um_per_year=12), maps_of(side="OS", visits=5), maps_of(seed=4)
    write_manifest(folder, [row for _, exams in series for row in rows_of(folder, exams, "6 6")], "size_mm")
    write_fields(folder / "fields.csv", fields(np.linspace(0, 12, 6)))
    return folder


def text_of(pdf):
    return [page.extract_text() for page in PdfReader(io.BytesIO(pdf.read_bytes())).pages]


def click_patient(app, whose):
    panel = app.window.cohort
    app.wait(lambda: whose in panel.patients.shown and not panel.indexer.unread)
    cell = panel.patient_table.visualRect(panel.patients.index(panel.patients.shown.index(whose), 0))
    QTest.mouseClick(panel.patient_table.viewport(), LEFT, PLAIN, cell.center())
    assert app.window.pages.title == "Patient"
    return app.window.pages.turn_to("Patient")


def current(app, page):
    app.wait(lambda: page.is_current)
    return page.eyes["OD"]


def type_in(app, table, row, name, text):
    QTest.mouseClick(table.viewport(), LEFT, PLAIN, table.visualItemRect(table.cell(row, name)).center())
    QTest.keyClicks(editor := table.viewport().focusWidget(), text)
    QTest.keyClick(editor, Qt.Key.Key_Return)
    app.qtbot.wait(5)


def test_two_clicks_lead_from_raw_files_to_the_command_s_answer_for_both_eyes(app, clinic, command, tmp_path):
    app.will_choose(clinic)
    app.toolbar("Open a folder…")
    page = click_patient(app, "p5")
    right, left = current(app, page), page.eyes["OS"]
    assert right.card.verdict.text() == "▼ Progressing"
    assert left.card.verdict.text() == "✓ No progression found"
    assert right.card.isVisible()
    assert left.card.isVisible()
    assert app.session.exam is None
    lines = command("patient", "--manifest", clinic / "visits.csv", "--fields", clinic / "fields.csv", "--json")[1]
    for eye, line in zip(page.shown, lines, strict=False):
        for key in ("eye", "verdict", "p_value", "why", "rnfl_um_per_year", "md_db_per_year"):
            assert eye.record[key] == line[key]
    assert any(tile.note == "Confirmed thinning" for tile in right.strips.strips["RNFL"])

    panel = app.window.cohort
    app.wait(lambda: not panel.indexer.unjudged)
    assert panel.patients.shown == ["p5", "p4"]
    assert "Progressing" in panel.patients.index(0, 1).data(Qt.ItemDataRole.AccessibleTextRole)
    panel.order.setCurrentText("By code")
    assert panel.patients.shown == ["p4", "p5"]
    QTest.keyClicks(panel.search, "os")
    assert panel.patients.shown == ["p5"]
    panel.search.clear()

    for shown in (["md"], ["rnfl", "md"]):
        QTest.mouseClick(right.trends.plots["md"].viewport(), LEFT, PLAIN, QPoint(20, 10))
        assert list(left.trends.plots) == shown
    app.qtbot.wait(20)
    plot = right.trends.plots["md"]
    QTest.mouseClick(plot.viewport(), LEFT, PLAIN, plot.place_of(point := list(plot.chart.points)[2]).toPoint())
    assert point.visit.date in QApplication.activeModalWidget().windowTitle()
    QApplication.activeModalWidget().reject()

    app.click(page.print_button)
    dialog = QApplication.activeModalWidget()
    dialog.form.patient_name.setText("Ann Smith")
    dialog.form.signed_by.setText("Dr Aziz")
    app.wait(dialog.isVisible)
    app.window.host.ask_where = lambda title, stem, kinds, write: write(tmp_path / stem)
    app.click(dialog.save_button)
    for expected in ("Ann Smith", "Dr Aziz", "Progressing", "No progression found"):
        assert expected in text_of(tmp_path / "P5 progression.pdf")[0]

    page.comments.text.setText("Half typed")
    click_patient(app, "p4")
    assert not page.shown
    assert not page.comments.text.text()
    assert not any(
        "P5" in one.text() or "▼" in one.text() for one in app.window.findChildren(QLabel) if one.isVisible()
    )
    assert current(app, page).overview.patient == "P4"
    assert not left.card.isVisible()

    write_fields(clinic / "more.csv", fields(np.zeros(6), patient="P4", seed=3))
    app.wait(lambda: page.is_current and "md" in right.trends.plots)


def test_the_record_is_edited_in_place_undone_and_guarded_from_a_second_user(app, clinic):
    def stored():
        return patient_record.read([patient_record.Anchor(clinic / "visits.csv", "P5")])

    app.open(clinic)
    page = click_patient(app, "p5")
    right = current(app, page)
    page.tabs.setCurrentIndex(1)
    last = right.overview.visits[-1]
    type_in(app, right.table, 1, "iop", "23")
    assert stored().patient.eye("OD").notes == (ClinicNote(last.date, iop_mmhg=23),)
    assert current(app, page).trends.plots["iop"].chart.caption[0] == "23 mmHg"
    type_in(app, right.table, 1, "iop", "230")
    assert "pressure" in app.window.banner.message.text()
    assert current(app, page).table.cell(1, "iop").text() == "23"

    theirs = stored()
    patient_record.write(theirs, theirs.patient.with_eye("OS", EyeRecord((ClinicNote(last.date, treatment="SLT"),))))
    app.window.activateWindow()
    app.wait(app.window.isActiveWindow)
    QTest.keyClick(right.table, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert not stored().patient.eye("OD").notes
    assert stored().patient.eye("OS").notes
    app.click(page.redo_button)
    assert current(app, page).table.cell(1, "iop").text() == "23"

    theirs = stored()
    patient_record.write(theirs, theirs.patient.with_eye("OD", EyeRecord((ClinicNote(last.date, iop_mmhg=18),))))
    page.editor.note("OD", last.date, "iop_mmhg", "25")
    assert "Someone else" in app.window.banner.message.text()
    assert current(app, page).table.cell(1, "iop").text() == "18"

    def choose(visit, title):
        next(action for action in right.menu_of(visit).actions() if action.text() == title).trigger()
        return current(app, page).overview

    assert choose(right.overview.visits[0], "Leave the 24-2 field out").record["fields_used"] == 5
    assert choose(right.overview.visits[0], "Use the 24-2 field again").record["fields_used"] == 6
    assert choose(right.overview.visits[-2], "Start a new baseline here").verdict == "cannot-tell"
    assert app.window.cohort.indexer.headlines("p5")["OD"].level == "cannot-tell"

    page.comments.text.setText("<b>Review</b> in 6 months")
    page.comments.author.setText("Dr Aziz")
    page.comments.sign_button.click()
    current(app, page)
    assert "Signed off by Dr Aziz: <b>Review</b> in 6 months" in page.comments.log.toPlainText()
    assert stored().patient.comments[0].signs_off


def test_a_point_opens_its_scan_and_an_edit_there_updates_the_overview(app, tmp_path):
    for number, exam in enumerate(circles("stable", visits=4)):
        api.save(exam, tmp_path / f"{number}.h5")
    app.open(tmp_path)
    page = click_patient(app, "p5")
    current(app, page)
    plot = page.eyes["OS"].trends.plots["rnfl"]
    point = list(plot.chart.points)[2]
    QTest.mouseMove(plot.viewport(), place := plot.place_of(point).toPoint() + QPoint(2, 2))
    assert plot.reading == f"{point.visit.date} · {point.value:.0f} µm"
    QTest.mouseClick(plot.viewport(), LEFT, PLAIN, place)
    app.settle()
    assert (app.session.document.path.name, app.window.pages.title) == ("2.h5", "Scan")
    assert app.window.host.workup.rnfl_global_um == pytest.approx(point.value)
    app.session.display.tissue = 2
    app.keys("B")
    floor = app.session.labels.surfaces()[0, 1]
    app.drag(*((x, floor[x] + 4) for x in range(40, 160, 6)))
    edited = app.window.host.workup.rnfl_global_um
    assert edited != pytest.approx(point.value, abs=0.1)
    app.window.pages.turn_to("Patient")
    current(app, page)
    assert list(plot.chart.points)[2].value == pytest.approx(edited)


def test_the_real_fields_alone_make_a_patient_once_their_order_is_given(app, data):
    app.open(data / "fields/series_24-2.csv")
    panel = app.window.cohort
    app.wait(panel.point_order.isVisible)
    assert not panel.patients.shown
    QTest.keyClick(panel.point_order, Qt.Key.Key_Down)
    page = click_patient(app, "sample1")
    right = current(app, page)
    assert [eye.verdict for eye in page.shown] == ["progressing", "progressing"]
    assert list(right.trends.plots) == ["md"]
    assert np.ptp(right.trends.plots["md"].chart.limits) == 35
    assert len(right.strips.strips["Field"]) == 27
    assert "the loss shows in places" in right.card.finding.text()
    app.window.pages.tabs.setCurrentIndex(1)
    assert app.window.pages.title == "Patient"
    assert not app.window.findChildren(QDialog)


def test_the_index_is_remembered_and_reads_only_what_changed(clinic):
    def read(listed):
        while unread := {path: one for path, one in listed.sources.items() if not one.stamp}:
            listed.sources |= worklist.read_some(replace(listed, sources=unread), 1, quiet)
        return listed

    (clinic / "letter.docx").write_text("Dear colleague")
    listed = read(worklist.of_folder(clinic, Facts(), DEFAULT_SETTINGS))
    assert sorted(listed.patients()) == ["p4", "p5"]
    assert list(listed.skipped) == [str(clinic / "letter.docx")]
    listed.remember()
    assert worklist.of_folder(clinic, Facts(), DEFAULT_SETTINGS) == listed
    assert not worklist.of_folder(clinic, Facts(), replace(DEFAULT_SETTINGS, circle_mm=4)).patients().get("p5")

    changed, gone = clinic / "P5_OD_1.npy", clinic / "P4_OD_0.npy"
    before = listed.sources[str(changed)].entries[0].rnfl_um
    np.save(changed, np.where(np.load(changed) > 0, 0.9, 1) * np.load(changed))
    gone.unlink()
    os.utime(clinic / "visits.csv")
    listed = worklist.survey(listed)
    assert {path for path, one in listed.sources.items() if not one.stamp} == {str(changed), str(gone)}
    assert read(listed).sources[str(changed)].entries[0].rnfl_um == pytest.approx(0.9 * before, abs=1)
    assert listed.sources[str(gone)].entries[0].status == worklist.UNREADABLE


def test_two_people_under_one_code_are_marked_in_the_list():
    tests = [*fields(np.zeros(6))[:3], *fields(np.zeros(6), born=1985, seed=1)[3:]]
    (eye,) = api.patient([], tests)
    assert words.headline_of(eye).is_mixed
    assert words.finding(eye) == eye.doubt


def test_a_slow_fall_is_no_cliff_and_a_long_strip_keeps_its_baselines():
    (eye,) = api.patient([], fields(np.linspace(0, 1, 12)))
    ((chart,),) = charts.charts_of([eye])
    assert np.ptp([point.value for point in chart.points]) < 0.1 * np.ptp(chart.limits)
    strip = tiles.strips_of(eye)["Field"]
    assert tiles.some_of(strip, 5) == [*strip[:2], *strip[-3:]]


def test_one_pdf_has_both_eyes_and_the_name_is_kept_nowhere_else(command, clinic, tmp_path, home):
    manifest = clinic / "visits.csv"
    assert not command("patient", "--manifest", manifest, "-o", tmp_path / "all")[0]
    assert len(list((tmp_path / "all").glob("*.pdf"))) == 2
    manifest.write_text("\n".join(line for line in manifest.read_text().splitlines() if "P4" not in line))
    pdf = tmp_path / "p5.pdf"
    status, lines, _ = command("patient", "--manifest", manifest, "-o", pdf, "--patient-name", "Ann Smith", "--json")
    assert not status
    assert [line["output"] for line in lines] == [str(pdf), str(pdf)]
    first, table = text_of(pdf)
    for expected in ("Ann Smith", "RIGHT EYE", "LEFT EYE", f"{-lines[0]['rnfl_um_per_year']:.1f} µm/year"):
        assert expected in first
    assert lines[1]["visits"][-1]["date"] in table
    assert not any(
        b"Ann Smith" in path.read_bytes() for path in (*home.rglob("*.*"), *clinic.iterdir()) if path.is_file()
    )

    api.patient([], fields(np.zeros(5)), pdf=tmp_path / "api.pdf", signed_by="Dr Aziz")
    assert "Dr Aziz" in text_of(tmp_path / "api.pdf")[0]
    with pytest.raises(UserError, match="one patient"):
        api.patient([], [*fields(np.zeros(5)), *fields(np.zeros(5), patient="P6")], pdf=tmp_path / "two.pdf")


def test_a_report_joins_the_day_s_disc_macula_and_field(app, command, tmp_path):
    sitting = Sitting(Visit(0.0, make_eye(5, "healthy", side="OD", age=60), Pose()), "P5")
    folder = tmp_path / "day"
    for pattern in ("disc", "macula"):
        api.save(exam := replace(sitting.map_exam(pattern), fields=[]), folder / f"{pattern}.h5")
    today, other = fields(np.zeros(2))
    write_fields(folder / "fields.csv", [replace(today, date=exam.details.date), other])
    alone = command("report", folder / "disc.h5", "--json")[1][0]
    whole = command("report", folder / "disc.h5", "--visit", folder, "--json", "-o", tmp_path / "whole.pdf")[1][0]
    assert whole["rnfl_global_um"] == alone["rnfl_global_um"]
    assert (list(alone["agreement"]), list(whole["agreement"])) == ([], ["24-2"])
    assert "GCL+IPL" in text_of(tmp_path / "whole.pdf")[0]
    assert command("report", folder / "disc.h5", "--visit", folder / "disc.h5", "--json")[0]

    app.open(folder)
    page = click_patient(app, "p5")
    right = current(app, page)
    visit = next(visit for visit in right.overview.visits if visit.scans)
    next(action for action in right.menu_of(visit).actions() if action.text() == "Report of this visit").trigger()
    app.wait(lambda: app.window.pages.title == "Report" and app.window.pages.turn_to("Report").figure.figure)
    app.will_choose(tmp_path / "window.pdf")
    app.click(app.window.plugin_panels["report"].run_button)
    app.wait((tmp_path / "window.pdf").exists)
    assert text_of(tmp_path / "window.pdf") == text_of(tmp_path / "whole.pdf")


def test_a_name_in_any_script_gets_a_font_or_is_refused():
    for name in ("Ann Smith", "محمد", "שרה", "王芳"):
        try:
            printout = Printout(patient_name=name)
        except UserError:  # This computer may have no Chinese font.
            assert name == "王芳"
            continue
        with warnings.catch_warnings(action="error"):  # Matplotlib warns of a missing glyph.
            pdf = pdf_of(lambda *page: draw_frame(Sheet(*page), Heading("P1", "", "", ""), {}, printout), (4, 2))  # noqa: B023
        assert set(name) - {" "} <= set(
            unicodedata.normalize("NFKC", PdfReader(io.BytesIO(pdf)).pages[0].extract_text())
        )
    with pytest.raises(UserError, match="No font"):
        Printout(comment="\N{EGYPTIAN HIEROGLYPH A001}\N{TANGUT COMPONENT-001}")
