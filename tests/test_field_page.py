"""The Field page, with real clicks."""

import numpy as np
import pytest
from pypdf import PdfReader

from driver import Driver
from oct_studio import api
from oct_studio.core.exam import Details, Exam
from oct_studio.formats import tables
from oct_studio.simulate import field_of, follow, make_eye, map_eye
from oct_studio_plugins.field.ui.importing import Picker


@pytest.fixture
def app(qtbot):
    driver = Driver(qtbot)
    yield driver
    driver.close()


def shown(app, page):
    app.qtbot.wait(20)
    app.wait(lambda: page.view.is_current)
    return page.view.notice or " ".join(
        text.get_text() for text in page.view.figure.findobj(lambda a: hasattr(a, "get_text"))
    )


def test_a_left_eyes_fields_are_imported_predicted_followed_and_undone(app, tmp_path):
    eye = make_eye(7, "glaucoma", side="OS", severity=0.4, defect="arcuate", hemisphere="inferior")
    details = Details("OS", "p", eye.age, "2013-01-01", simulated=True)
    api.save(Exam(maps=[map_eye(eye).measured], details=details), tmp_path / "exam.h5")
    tests = [field_of(visit.eye, seed=i).threshold_db for i, visit in enumerate(follow(eye, "diffuse", 6, 5))]
    rows = [["p", f"{2010 + i}-01-01", "3%", *test.tolist()] for i, test in enumerate(tests)]
    header = ["id", "date", "fp", *(f"l{i + 1}" for i in range(54))]
    tables.write_rows([header, *rows, ["q", *rows[0][1:]]], tmp_path / "fields.csv")
    app.window.resize(1366, 768)
    app.open(tmp_path / "exam.h5")
    page = app.window.pages.turn_to("Field")
    assert "No measured field" in shown(app, page)
    app.run("field")
    assert "PREDICTED" in shown(app, page)

    app.will_choose(tmp_path / "fields.csv")
    app.click(page.import_button)
    app.will_press("As a right eye")
    app.wait(lambda: page.findChild(Picker))
    app.click(page.findChild(Picker).attach_button)
    text = shown(app, page)
    assert np.array_equal([field.threshold_db for field in app.session.exam.fields], tests)
    assert "MEASURED  24-2, OS, 2013-01-01" in text and "outside normal limits" in text and "OUT OF DATE" not in text

    app.will_choose(tmp_path / "field.pdf")
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(page.pdf_button)
    assert "PREDICTED" in PdfReader(tmp_path / "field.pdf").pages[0].extract_text()

    app.qtbot.keyClicks(page.tests, "P")
    assert "6 fields over 5.0 years" in shown(app, page)
    app.keys("Ctrl+Z")
    assert not app.session.exam.fields and "PREDICTED" in shown(app, page)
    app.session.place_disc((90, 90))
    assert "OUT OF DATE" in shown(app, page)
