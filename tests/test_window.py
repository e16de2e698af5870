import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt, QUrl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton

from driver import LEFT, PLAIN
from makers import small_exam, state
from oct_studio import api
from oct_studio.api import Facts, Tissue
from oct_studio.core.labels import Source
from oct_studio.gui.help import Manual
from oct_studio.simulate import Pose, Sitting, Visit, make_eye


@pytest.fixture(scope="module")
def cube_exam():
    return Sitting(Visit(0.0, make_eye(3, side="OD"), Pose()), "T-1").scan_exam()


@pytest.fixture
def cube(app, cube_exam, tmp_path):
    api.save(cube_exam, tmp_path / "cube.h5")
    app.open(tmp_path / "cube.h5")


def picture(widget):
    image = widget.grab().toImage()
    return np.array(image.constBits()).reshape(image.height(), -1, 4)[..., 2::-1].astype(int)


def test_open_segment_paint_undo_save_and_reopen(app, data, tmp_path):
    source = shutil.copy(data / "vol/circle.vol", tmp_path)
    app.will_choose(source)
    app.keys("Ctrl+O")
    assert app.session.label_set == "Device" and app.mean == "111"

    app.run("segment")
    assert app.session.label_set == "Segmentation" and "LayerNet" in app.window.sets.author.text()
    segmented, mean = state(app.session.exam), int(app.mean)
    assert abs(mean - 110.9) < 4.5

    floor = app.session.labels.surfaces()[0, 1]
    app.toolbar("Brush")
    app.keys("2")
    app.drag(*((x, floor[x]) for x in range(20, 400, 20)))
    painted = state(app.session.exam)
    assert int(app.mean) > mean + 5 and app.session.labels.by_hand[0, 20:380].all()
    app.keys("Ctrl+Z")
    assert state(app.session.exam) == segmented and int(app.mean) == mean
    app.keys("Ctrl+Z")
    assert app.session.label_set == "Device"
    app.keys("Ctrl+Y", "Ctrl+Y")
    app.run("segment")
    assert state(app.session.exam) == painted

    app.will_choose(tmp_path / "graded")
    app.keys("Ctrl+S", "Ctrl+W")
    assert app.session.document is None
    app.will_choose(tmp_path / "graded.h5")
    app.toolbar("Open…")
    app.settle()
    assert state(app.session.exam) == painted and int(app.mean) > mean + 5
    assert (tmp_path / "circle.vol").read_bytes() == (data / "vol/circle.vol").read_bytes()


def test_each_tool(app, small):
    volume = app.session.labels.volume[app.session.bscan]
    app.keys("E")
    app.drag((10, 50), (20, 50))
    assert not volume[50, 10:20].any()
    app.keys("F", "4")
    app.drag((15, 50))
    assert (volume[50] == Tissue.RETINA).all()
    app.keys("D")
    app.drag((40.5, 20), (40.5, 12), (50.5, 12))
    assert app.views.analysis.thickness[2, [39, 45, 51]].tolist() == [40, 72, 40]
    app.click(app.window.tissues.rows[Tissue.RPE][2])
    app.keys("B", "6")
    app.drag((60, 60))
    assert volume[56:63, 60].tolist() == [6, 6, 5, 5, 5, 5, 6]
    app.keys("R")
    app.drag((10, 10), (35, 10))
    assert float(app.views.bscan.tool.reading.removesuffix(" µm")) == pytest.approx(300, abs=2)
    assert len(app.session.document.history.undoable) == 4


def test_the_brush_outline_is_its_footprint(app, small):
    app.keys("B", "7", "]")
    app.drag((30.3, 45.3))
    rows, columns = np.nonzero(app.session.labels.volume[2] == Tissue.LAMINA)
    QTest.mouseMove(app.views.bscan, app.views.bscan.to_screen.map(QPointF(30.4, 45.4)).toPoint())
    app.wait(lambda: app.views.bscan.pointer)
    outline = app.views.bscan.to_screen.inverted()[0].mapRect(app.views.bscan.tool.outline().boundingRect())
    assert outline.getCoords() == pytest.approx((columns.min(), rows.min(), columns.max() + 1, rows.max() + 1))


def test_escape_drops_a_stroke_and_stepping_finishes_it(app, small):
    before = state(app.session.exam)
    app.keys("B", "7")
    for key, kept in (("Esc", False), ("Down", True)):
        app.drag((10, 50), (30, 50), release=False)
        app.keys(key)
        QTest.mouseMove(app.views.bscan, QPoint(300, 300))
        QTest.mouseRelease(app.views.bscan, LEFT, PLAIN)
        assert (state(app.session.exam) != before) == kept
    assert app.session.labels.by_hand.any(axis=1).tolist() == [False, False, True, False, False]
    app.keys("Ctrl+Z")
    assert state(app.session.exam) == before and app.session.bscan == 2


def test_display_keys_change_the_picture(app, small):
    view = app.views.bscan

    def colourful():
        return (np.ptp(picture(view), axis=2) > 40).mean()

    assert colourful() > 0.4
    app.keys("H")
    assert colourful() < 0.02
    app.keys("H", "L")
    assert 0.005 < colourful() < 0.1
    app.keys("A")
    assert view.to_screen.m11() / view.to_screen.m22() == pytest.approx(12 / 4)
    app.keys("A", "+", "+")
    left = view.at(QPointF(0, 0))[0]
    app.drag((30, 50), (35, 50))
    assert 0 < view.at(QPointF(0, 0))[0] < left
    app.keys("0")
    bright = picture(view).mean()
    app.drag((30, 20), (30, 60), button=Qt.MouseButton.RightButton)
    assert picture(view).mean() < 0.7 * bright and view.at(QPointF(0, 0)) == pytest.approx((0, 0))


def test_one_cursor_links_the_views(app, cube):
    points = app.session.scan.geometry.points
    assert app.window.identity.badge.isVisible() and app.views.cross_section.isVisible()
    app.drag(points[40, 150], view=app.views.map)
    assert (app.session.bscan, app.session.ascan) == pytest.approx((40, 150), abs=1)
    assert app.views.position.text() == f"{app.session.bscan + 1} of 200"
    expected = app.views.analysis.thickness[app.session.bscan, app.session.ascan]
    assert float(app.views.map.reading.removesuffix(" µm")) == pytest.approx(expected, abs=4)
    app.drag(points[160, 20], view=app.views.fundus)
    assert (app.session.bscan, app.session.ascan) == pytest.approx((160, 20), abs=1)
    app.drag((77.5, 300), view=app.views.cross_section)
    assert app.session.bscan == pytest.approx(77, abs=1)
    app.click_on(app.views.profile.plot, 90, 99)
    assert app.session.bscan < 55 and app.session.ascan == pytest.approx(100, abs=12)
    assert app.views.bscan.direction_marks(app.session.scan) == {0: "T", 1: "N"}
    assert app.views.cross_section.direction_marks(app.session.scan) == {0: "S", 1: "I"}


def test_a_stroke_during_a_job_survives_it_and_cancel_changes_nothing(app, cube):
    before, panel = state(app.session.exam), app.window.plugin_panels["segment"]
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(panel.run_button)
        app.wait(lambda: panel.progress.value() > 0)
        app.click(panel.cancel_button)
    assert state(app.session.exam) == before and "Cancelled" in panel.status.text()
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(panel.run_button)
        app.keys("B", "7")
        app.drag((20, 900))
    assert app.session.label_set == "Segmentation" and app.session.labels.volume[100, 900, 20] == Tissue.LAMINA
    assert app.session.labels.source[100, 20] & Source.HAND and app.session.labels.source[99, 20] == Source.MODEL


def test_the_3d_view_follows_edits_and_exports(app, small, tmp_path):
    view = app.views.three_d

    def rendered():
        app.wait(lambda: view.problem or (view.frame is not None and view.is_current))
        assert not view.problem
        return picture(view)

    def reddish(pixels):
        return (pixels[..., 0] > 1.7 * pixels[..., 2] + 20) & (pixels[..., 0] > 1.7 * pixels[..., 1])

    app.keys("V")
    first = rendered()
    assert reddish(first).mean() > 0.02
    app.keys("D")
    app.drag((10, 20), (10, 4), (60, 4))
    edited = rendered()
    assert (edited != first).any(axis=2).mean() > 0.01
    app.click(app.window.tissues.rows[Tissue.RNFL][1])
    assert reddish(rendered()).mean() < 0.002
    for box in (app.views.cut, app.views.volume):
        before = rendered()
        QTest.mouseClick(box, LEFT, PLAIN, QPoint(5, box.height() // 2))
        assert (rendered() != before).any(axis=2).mean() > 0.01
    app.will_choose(tmp_path / "view.png")
    app.window.commands["Picture of the 3D view…"][1].trigger()
    np.testing.assert_array_equal(Image.open(tmp_path / "view.png").convert("RGB"), picture(view))


def test_a_crash_in_3d_costs_only_that_view(app, small, monkeypatch):
    view = app.views.three_d
    app.keys("V")
    app.wait(lambda: view.frame is not None and view.is_current)
    for child in psutil.Process().children():
        if "spawn_main" in " ".join(child.cmdline()):
            child.kill()
    app.keys("Right")
    app.wait(lambda: view.is_current)
    assert not view.problem  # It starts again.
    monkeypatch.setattr("oct_studio.gui.three_d.view.render", sys.exit)
    app.keys("Down")
    app.wait(lambda: "OpenGL" in view.problem)
    app.keys("B", "7")
    app.drag((30, 50))
    assert app.session.labels.volume[3, 50, 30] == Tissue.LAMINA


def test_enhancing_shows_a_wipe_and_keeps_the_raw_pixels(app, small):
    raw, before = app.session.scan.pixels.copy(), picture(app.views.bscan)
    app.run("enhance")
    changed = (picture(app.views.bscan) != before).any(axis=2)[100:]
    middle = changed.shape[1] // 2
    assert changed[:, : middle - 30].mean() < 0.01 and changed[:, middle:].mean() > 0.8
    np.testing.assert_array_equal(app.session.scan.pixels, raw)
    QTest.keyClick(app.views.wipe, Qt.Key.Key_End)
    np.testing.assert_array_equal(picture(app.views.bscan), before)
    app.keys("Ctrl+Z")
    assert app.session.scan.enhanced is None


def test_adapting_the_enhancer_from_its_panel(app, tmp_path, monkeypatch):
    monkeypatch.setattr("oct_studio_plugins.enhance.ui.panel._ADAPT_MINUTES", 0.01)
    api.save(small_exam((9, 96, 70)), tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    panel = app.window.plugin_panels["enhance"]
    app.click(panel.options_button)
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(panel.adapt_button)
    assert panel.status.text().startswith("Adapted")
    app.run("enhance")
    assert app.session.scan.enhanced.author == f"Enhancer ({Path(panel.values['model']).name})"


def test_segmenting_moves_no_control(app, tmp_path):
    np.save(tmp_path / "bare.npy", small_exam().scans[0].pixels)
    app.open(tmp_path / "bare.npy", Facts(4, 12, 50, eye="OD", first_bscan="superior"))
    controls = [part for part in app.window.side.findChildren(QAbstractButton) if part.isVisible()]
    before = [part.mapTo(app.window, QPoint()) for part in controls]
    app.run("segment")
    assert [part.mapTo(app.window, QPoint()) for part in controls] == before


def test_every_page_fits_a_small_screen_beside_the_worklist(app, small, tmp_path):
    api.save(small_exam(), tmp_path / "another.h5")
    app.open(tmp_path)
    for title in app.window.pages.titles:
        page = app.window.pages.turn_to(title)
        app.settle()
        assert page.minimumSizeHint().width() <= (850 if app.window.side.isVisible() else 1120), title
        least = app.window.minimumSizeHint()
        assert least.width() <= 1350, title
        assert least.height() <= 680, title


def test_help_opens_the_guide_and_follows_its_links(app):
    app.keys("F1")
    page = app.window.findChild(Manual).page
    assert page.toPlainText().startswith("User guide")
    page.follow(QUrl("architecture.md#checks"))
    assert "import-linter" in page.toPlainText()
    assert page.verticalScrollBar().value() > 0
