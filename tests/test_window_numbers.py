"""The window measures as the commands do, and gives a plugin what they give it."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox

from driver import Driver
from makers import small_exam
from oct_studio import api
from oct_studio.core.facts import Facts
from oct_studio.core.labels import LabelSet
from oct_studio.core.log import UNGRADABLE, LogEntry
from oct_studio.gui.three_d.colouring import Colouring
from oct_studio.measure.settings import Settings
from oct_studio.plugin import registry

OUTSIDE = """
from dataclasses import dataclass
from oct_studio.gui.pages import Page
from oct_studio.gui.panels.plugin import PluginPanel
from oct_studio.plugin.contract import Result

@dataclass
class Parameters:
    fail: bool = False

def run(exam, parameters, progress):
    scan = exam.scans[0]
    seen = [list(scan.label_sets), scan.geometry.axial_um, str(scan.pixels.dtype), float(scan.pixels.max())]
    return Result(values={"seen": seen, "ratio": 1 / (not parameters.fail)}, message=repr(seen))

class Panel(PluginPanel):
    def __init__(self, plugin, host, jobs):
        super().__init__(plugin, host, jobs)

class Shapes(Page):
    def refresh(self):
        self.shape = self.host.exam.scans[0].shape
"""
MANIFEST = """id = "outside"
title = "Outside"
summary = "Say what it was given."
function = "job:run"
parameters = "job:Parameters"
panel = "job:Panel"
[pages]
Shapes = "job:Shapes"
"""


@pytest.fixture
def outside(tmp_path, monkeypatch, qtbot):
    """The window, with a plugin from another package."""
    (tmp_path / "outsider").mkdir()
    for name, text in {"__init__.py": "", "job.py": OUTSIDE, "plugin.toml": MANIFEST}.items():
        (tmp_path / "outsider" / name).write_text(text)
    (tmp_path / "outsider-1.dist-info").mkdir()
    (tmp_path / "outsider-1.dist-info/METADATA").write_text("Name: outsider\nVersion: 1\n")
    (tmp_path / "outsider-1.dist-info/entry_points.txt").write_text("[oct_studio.plugins]\noutside = outsider\n")
    monkeypatch.syspath_prepend(tmp_path)
    registry.plugins.cache_clear()
    driver = Driver(qtbot)
    yield driver
    driver.close()
    registry.plugins.cache_clear()
    for module in ("outsider", "outsider.job"):
        sys.modules.pop(module, None)


def test_an_outside_plugin_gets_the_same_exam_as_its_command_and_its_name_on_errors(outside, command, tmp_path):
    exam = small_exam()
    exam.scans[0] = replace(exam.scans[0], pixels=exam.scans[0].pixels.astype(np.uint16) * 200)
    api.save(exam, tmp_path / "a.h5")
    outside.open(tmp_path / "a.h5")
    outside.run("outside")
    panel = outside.window.plugin_panels["outside"]
    assert panel.status.text() == repr([["Segmentation"], 4.0, "uint16", 50800.0])
    assert panel.status.text() == repr(command("outside", tmp_path / "a.h5")[1][0]["seen"])
    with outside.qtbot.waitSignal(outside.window.jobs.ended):
        outside.window.jobs.start(panel.plugin, {"fail": True})
    assert outside.window.banner.message.text().startswith("Outside failed")
    page = outside.window.pages.turn_to("Shapes")
    outside.wait(lambda: getattr(page, "shape", None) == (5, 96, 70))


def test_a_labelled_circle_with_an_unlabelled_scan_measures_as_the_command_does(app, command, data, tmp_path):
    exam, line = (api.load(data / f"vol/{name}.vol") for name in ("circle", "line_0"))
    line.scans[0].label_sets["Segmentation"] = marked = LabelSet.blank(line.scans[0].shape)
    marked.gradable[0, :50] = False  # A mark does not label a scan.
    marked.record(0, LogEntry.now("Ada", UNGRADABLE, slice(0, 50), reason="Blink"))
    api.save(replace(exam, scans=[*line.scans, *exam.scans]), tmp_path / "both.h5")
    (expected,) = command("measure", tmp_path / "both.h5")[1]
    app.open(tmp_path / "both.h5")
    host = app.window.host
    assert host.workup is None
    assert host.needs_segmenting
    with app.qtbot.waitSignal(host.jobs.ended, timeout=120_000):
        host.jobs.segment_missing()
    app.settle()
    assert host.workup.rnfl_global_um == pytest.approx(expected["rnfl_global_um"], abs=0.01)
    assert app.mean == "111"
    assert list(app.session.exam.scans[1].label_sets) == ["Device"]
    assert not app.session.labels.gradable[0, :50].any()
    plot = app.views.profile.plot
    app.click_on(plot, 90, 100)
    assert app.session.scan_index == 1


def test_the_settings_reach_the_profile_the_worklist_and_a_plugin(app, command, data, tmp_path):
    for name, source in zip("ab", sorted((data / "maps/cirrus").glob("*.npy")), strict=False):
        api.save(api.load(source, Facts(size_mm=(6, 6), eye="OD", age=60)), tmp_path / f"maps/{name}.h5")
    expected = command("measure", tmp_path / "maps", "--circle-mm", 4.1)[1]
    app.open(tmp_path / "maps")
    app.open(tmp_path / "maps/a.h5")
    host, model = app.window.host, app.window.cohort.model
    host.settings = Settings(circle_mm=4.1, reference="spectralis-clinic")
    app.settle()
    app.wait(lambda: not model.unread)
    assert app.mean == f"{expected[0]['rnfl_global_um']:.0f}"
    listed = [entry.rnfl_um for entry in sorted(host.worklist(), key=lambda entry: entry.path)]
    assert listed == pytest.approx([record["rnfl_global_um"] for record in expected], abs=0.01)
    app.run("classify")
    same = api.load(tmp_path / "maps/a.h5")
    api.run("classify", same, circle_mm=4.1, reference="spectralis-clinic")
    assert app.session.exam.findings["classify"].record == same.findings["classify"].record


def test_what_was_assumed_stands_beside_the_numbers(app, data, tmp_path):
    exam = api.load(data / "vol/circle.vol")
    geometry = exam.scans[0].geometry
    exam.scans[0].geometry = replace(geometry, origins={**geometry.origins, "axial_um": "assumed"})
    api.save(exam, tmp_path / "a.h5")
    app.open(tmp_path / "a.h5")
    workup, profile = app.window.host.workup, app.views.profile
    (assumed,) = workup.assumptions_for(workup.rnfl.mean)
    assert assumed in profile.note.text()
    assert assumed in app.window.exam_panel.notes.text()
    QTest.mouseMove(profile.plot.viewport(), profile.plot.position_of(90, 100).toPoint())
    app.wait(lambda: profile.plot.reading)
    assert float(profile.plot.reading.split()[1]) == pytest.approx(workup.profile.at(np.array(90)), abs=8)


def test_the_rims_arrow_follows_the_bmo_and_agrees_with_the_profile(app, cases):
    app.open(cases / "files/radials_and_circles.vol")
    app.run("segment")
    view, session = app.views.bscan, app.session

    def profile_um(end):
        width = app.window.host.workup.rim.width
        place = session.scan.geometry.points[session.bscan, int(end.x())]
        return width.thickness_um[np.linalg.norm(width.points - place, axis=1).argmin()]

    (end, _, before_um), _ = view.rim_arrows()
    assert before_um == pytest.approx(profile_um(end), abs=4)
    app.toolbar("BMO")
    app.drag(end.toTuple(), (end + QPointF(0, 15)).toTuple(), release=False)
    (end, _, dragged_um), _ = view.rim_arrows()
    assert dragged_um > before_um + 20
    session.finish_stroke()
    app.settle()
    assert dragged_um == pytest.approx(profile_um(end), abs=8)
    ring = app.views.profile.plot.ring
    assert ring.name == "mrw"
    assert app.mean == f"{ring.mean.readings['G'].um:.0f}"

    app.keys("V")
    three_d = app.views.three_d
    app.views.colours.setCurrentText("Change")
    app.wait(lambda: "Change page" in str(three_d.colouring))
    app.window.host.offer_change_map("rnfl", np.repeat([[-30.0], [30.0]], 20, axis=0).repeat(9, axis=1))
    three_d.colour_by("Change")
    app.wait(lambda: isinstance(three_d.colouring, Colouring) and three_d.is_current)
    pixels = np.array(three_d.frame.constBits()).reshape(three_d.frame.height(), -1)[:, : 3 * three_d.frame.width()]
    red, _, blue = np.moveaxis(pixels.reshape(len(pixels), -1, 3).astype(int), -1, 0)
    thinned, thickened = (np.nonzero(one > other + 60)[0] for one, other in ((red, blue), (blue, red)))
    assert np.median(thinned) < np.median(thickened) - 20  # Superior lies at the back.


def test_the_window_starts_without_the_slow_libraries():
    script = "import sys; from oct_studio.gui.app import show_window; show_window(); print(*sys.modules)"
    paths = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=paths).split()
    assert "PySide6" in loaded
    assert not {"h5py", "matplotlib", "pandas", "pyqtgraph", "scipy", "torch"}.intersection(loaded)


def test_the_settings_are_remembered_and_a_lost_reference_is_named(app, qtbot, tmp_path):
    for reference, kept in (("spectralis-clinic", "spectralis-clinic"), (str(tmp_path / "gone.json"), "auto")):
        app.window.host.settings = Settings(circle_mm=4.1, axis="fovea", reference=reference)
        next_day = Driver(qtbot)
        assert next_day.session.settings == Settings(circle_mm=4.1, axis="fovea", reference=kept)
        messages = [box.text() for box in next_day.window.findChildren(QMessageBox)]
        assert ["gone.json" in text for text in messages] == ([True] if kept == "auto" else [])
        next_day.close()
