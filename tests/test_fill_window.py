import numpy as np
import pytest

from oct_studio import api
from oct_studio.core.exam import Details, Exam
from oct_studio.simulate import make_eye, map_eye
from oct_studio_plugins.fill import kept


def settled(app, page):
    app.wait(lambda: page.is_current and not app.window.jobs.is_running("fill"))


def test_filling_painting_and_undoing(app, tmp_path):
    original = map_eye(make_eye(3, side="OD"), shape=(180, 200)).measured
    original.values[30:45] = 0
    api.save(Exam([], Details("OD", age=60), maps=[original]), tmp_path / "map.h5")
    app.open(tmp_path / "map.h5")
    page, exam = app.window.pages.turn_to("Fill"), app.session.exam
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
    assert "±" in page.shown.reading(145, 55)
    assert kept.painted_on(exam).sum() == pytest.approx(31.6 * 16 + np.pi * 8.3 * 7.5, rel=0.15)

    app.session.undo()
    settled(app, page)
    assert page.note.text().startswith("Out of date")
    app.session.undo()
    settled(app, page)
    assert kept.painted_on(exam) is None
    assert page.note.text().startswith("Filled")
    assert np.array_equal(exam.maps[0].values, original.values, equal_nan=True)
