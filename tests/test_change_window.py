"""The Change page, driven with the mouse."""

import pytest
from pypdf import PdfReader
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QTableWidgetItem

from driver import LEFT, PLAIN
from oct_studio import api
from oct_studio.core.facts import Facts
from oct_studio_plugins.change.ui.flicker import AlignDialog
from oct_studio_plugins.change.ui.notes import NotesDialog
from series_makers import circles, maps_of, rows_of, write_manifest


def settled(app, page):
    app.qtbot.wait(20)
    app.wait(lambda: page.is_current)
    assert not app.window.banner.isVisible(), app.window.banner.message.text()
    return page.change


def click_visit(page, number, on_tick=False):
    page.strip.scrollToItem(page.strip.item(number))
    area = page.strip.visualItemRect(page.strip.item(number))
    QTest.mouseClick(
        page.strip.viewport(), LEFT, PLAIN, QPoint(area.left() + (9 if on_tick else 70), area.center().y())
    )


def test_choices_are_kept_for_the_eye_and_reach_the_command(app, tmp_path, command):
    rows = rows_of(tmp_path, maps_of("local", visits=7, loss_um_per_year=7)[1]) + rows_of(tmp_path, maps_of(seed=8)[1])
    manifest = write_manifest(tmp_path, rows)
    app.window.files.open([tmp_path / "P5_OD_6.npy"], Facts(size_mm=(6, 6), eye="OD"))
    app.settle()
    page = app.window.pages.turn_to("Change")
    assert settled(app, page) is None and page.demo_button.isVisible()
    app.will_choose(manifest)
    page.add_button.menu().actions()[1].trigger()
    assert len(settled(app, page).series.used) == 7 and page.summary.headline.text() == "Progressing: local loss"

    click_visit(page, 3, on_tick=True)
    settled(app, page)
    click_visit(page, 1)
    app.click(page.baseline_button)
    assert len(settled(app, page).series.used) == 5
    click_visit(page, 5)
    before = page.change.series.rigids[page.strip.chosen]
    app.click(page.align_button)
    dialog = page.findChild(AlignDialog)
    app.drag((0, 0), (0.06, 0), view=dialog.view)
    app.click(dialog.keep_button)
    assert settled(app, page).series.rigids[page.strip.chosen].x_mm == pytest.approx(before.x_mm - 0.06, abs=0.015)

    app.click(page.extras.notes_button)
    notes = page.findChild(NotesDialog)
    notes.table.setItem(0, 1, QTableWidgetItem("high"))
    QTest.keyClick(notes.table, Qt.Key.Key_Return)
    assert notes.isVisible()
    app.click(notes.keep_button)
    assert "Row 1" in notes.problem.text()
    notes.table.setItem(0, 1, QTableWidgetItem("24,5"))
    app.click(notes.keep_button)
    assert [note.iop_mmhg for note in settled(app, page).notes] == [24.5]

    app.will_choose(tmp_path / "eye.pdf")
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(page.extras.report_button)
    assert "Left out" in PdfReader(tmp_path / "eye.pdf").pages[0].extract_text()
    record = command("change", "--manifest", manifest, "--size-mm", 6, 6)[1][0]
    assert record["p_value"] == page.change.p_value and record["visits"][5]["aligned_by"] == "hand"


def test_the_worklist_gives_the_series_and_a_click_shows_both_bscans(app, tmp_path):
    for number, exam in enumerate([*circles("local", visits=4, loss_um_per_year=9), *maps_of(seed=8, visits=2)[1]]):
        api.save(exam, tmp_path / f"{number}.h5")
    app.open(tmp_path)
    app.window.files.open([tmp_path / "3.h5"], listed=True)
    app.settle()
    page = app.window.pages.turn_to("Change")
    app.wait(lambda: page.change and len(page.change.series.visits) == 4)
    settled(app, page)
    titles = [axes.get_title("left") for axes in page.board.sections.figure.axes]
    QTest.mouseClick(page.board.map, LEFT, PLAIN, page.board.map.rect().center())
    settled(app, page)
    first, last = (axes.get_title("left") for axes in page.board.sections.figure.axes)
    assert first.startswith("Baseline, 2020-01-01: B-scan 1") and last.startswith("2023-01-01") and first not in titles

    app.window.files.open([tmp_path / "4.h5"], listed=True)
    app.settle()
    assert settled(app, page).series.baseline.details.patient == "P8" and page.summary.headline.text() == "Cannot tell"
