from functools import partial
from pathlib import Path

import numpy as np
import pytest

from oct_studio import api
from oct_studio.core.exam import Details, Exam
from oct_studio.measure.artifacts.marks import marks_on
from oct_studio.plugin.contract import Training
from oct_studio.simulate import make_eye, map_eye


def settled(app, page):
    app.wait(lambda: page.is_current and not app.window.jobs.is_running("fill"))


def test_filling_painting_and_undoing(app, tmp_path):
    original = map_eye(make_eye(3, side="OD"), shape=(180, 200)).measured
    original.values[30:45] = 0
    api.save(Exam([], Details("OD", age=60), maps=[original]), tmp_path / "map.h5")
    app.open(tmp_path / "map.h5")
    page, exam = app.window.pages.turn_to("Artifacts"), app.session.exam
    settled(app, page)
    assert page.after.picture is None

    app.run("fill")
    settled(app, page)
    assert np.array_equal(page.after.picture.hatched, original.values == 0)
    assert "simulated" in page.note.text()
    assert page.figure.figure is not None

    app.drag((40, 140), (70, 150), view=page.mask_view)
    app.wait(lambda: exam.findings["fill"].arrays["mask"][145, 55])
    settled(app, page)
    assert page.after.picture.hatched[145, 55]
    assert "±" in page.maps.reading(145, 55)
    assert marks_on(exam, None).sum() == pytest.approx(31.6 * 16 + np.pi * 8.3 * 7.5, rel=0.15)

    app.keys("Ctrl+Z")
    settled(app, page)
    assert not page.after.picture.hatched[145, 55]
    assert marks_on(exam, None) is None
    assert page.note.text().startswith("Filled")
    assert np.array_equal(exam.maps[0].values, original.values, equal_nan=True)
    app.session.redo()
    settled(app, page)
    assert page.after.picture.hatched[145, 55] and page.note.text().startswith("Filled")

    page._keep(None)
    app.session.undo()  # Before the refill arrives.
    settled(app, page)
    assert page.note.text().startswith("Filled") and len(app.session.document.history.redoable) == 1


def test_retraining_from_the_window_chooses_the_new_model(app, tmp_path, monkeypatch):
    for seed in range(2):
        exam = Exam([], Details("OD", f"p{seed}"), maps=[map_eye(make_eye(seed, side="OD"), shape=(60, 70)).measured])
        api.save(exam, tmp_path / f"{seed}.h5")
    app.open(tmp_path / "0.h5")
    app.window.pages.turn_to("Artifacts")
    panel = app.window.plugin_panels["fill"]
    monkeypatch.setattr("oct_studio_plugins.fill.ui.panel.Training", partial(Training, steps=2))
    app.will_choose(tmp_path)
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(panel.train_button)
    assert "Retrained" in panel.status.text() and "write" not in panel.values
    app.run("fill")
    assert Path(panel.values["model"]).name in app.session.exam.findings["fill"].values["model"]


def test_other_visits_come_from_the_worklist(app, tmp_path):
    eye = make_eye(3, side="OD")
    for name, patient, seed in (("now", "p1", 0), ("before", "P1", 1), ("stranger", "p2", 2)):
        thickness_map = map_eye(eye, seed=seed, shape=(100, 110)).measured
        thickness_map.values[15:25] *= seed > 0
        api.save(Exam([], Details("OD", patient), maps=[thickness_map]), tmp_path / f"{name}.h5")
    app.window.files.open([tmp_path])
    app.wait(lambda: len([one for one in app.window.host.worklist() if one.patient]) == 3)
    app.open(tmp_path / "now.h5")
    app.window.pages.turn_to("Artifacts")
    app.window.plugin_panels["fill"].use_visits.click()
    app.run("fill")
    assert app.session.exam.findings["fill"].values["other_visits_used"] == 1
