"""The Field page, with real clicks."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure
from pypdf import PdfReader
from PySide6.QtCore import Qt

from oct_studio import api
from oct_studio.core.exam import Details, Exam
from oct_studio.figures.style import SCREEN
from oct_studio.formats import tables
from oct_studio.simulate import field_of, follow, make_eye, map_eye
from oct_studio_plugins.field.figure import FieldSheet
from oct_studio_plugins.field.ui.importing import Picker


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
    assert page.findChild(Picker).tests.count() == 6
    app.qtbot.keyClick(page.findChild(Picker).tests, Qt.Key.Key_Return)
    text = shown(app, page)
    assert np.array_equal([field.threshold_db for field in app.session.exam.fields], tests)
    assert "MEASURED  24-2, OS, 2013-01-01" in text and "outside normal limits" in text and "OUT OF DATE" not in text

    app.qtbot.keyClicks(app.window.host.panel("field").printout.signed_by, "Dr Ode")
    app.will_choose(tmp_path / "field.pdf")
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(page.pdf_button)
    printed = PdfReader(tmp_path / "field.pdf").pages[0].extract_text()
    assert "PREDICTED" in printed
    assert "Dr Ode" in printed

    app.qtbot.keyClicks(page.tests, "P")
    assert "6 fields over 5.0 years" in shown(app, page)
    app.qtbot.keyClick(page.tests, Qt.Key.Key_Up)
    app.click(page.leave_out)
    app.qtbot.keyClick(page.tests, Qt.Key.Key_Home)
    app.qtbot.keyClick(page.tests, Qt.Key.Key_Down)
    shown(app, page)
    app.click(page.baseline)
    app.qtbot.keyClick(page.tests, Qt.Key.Key_End)
    assert "4 fields over 3.0 years" in shown(app, page)
    assert "Not counted: 2015-01-01" in shown(app, page)
    app.keys("Ctrl+Z")
    assert not app.session.exam.fields and "PREDICTED" in shown(app, page)
    app.session.place_disc((90, 90))
    assert "OUT OF DATE" in shown(app, page)


def test_another_patients_test_is_stopped_with_both_identities(app, tmp_path):
    eye = make_eye(7, side="OD")
    exam = Exam(maps=[map_eye(eye, shape=(80, 80)).measured], details=Details("OD", "P1", 60, "2024-03-01"))
    api.save(exam, tmp_path / "exam.h5")
    header = ["id", "date", "age", *(f"l{i + 1}" for i in range(54))]
    tables.write_rows([header, ["Q7", "2010-03-01", 71, *field_of(eye).threshold_db.tolist()]], tmp_path / "t.csv")
    app.open(tmp_path / "exam.h5")
    page = app.window.pages.turn_to("Field")
    app.will_choose(tmp_path / "t.csv")
    with app.qtbot.waitSignal(app.session.failed) as failure:
        app.click(page.import_button)
    assert "patient P1 (OD, age 60, 2024-03-01)" in failure.args[0]
    assert "patient Q7 (OD, age 71, 2010-03-01)" in failure.args[0]
    assert not app.session.exam.fields


@pytest.mark.parametrize("inches", [(9, 3.5), (5, 6), (12, 8)])
def test_no_words_of_the_printout_overlap_or_run_off(inches):
    eye, figure = make_eye(7, "glaucoma", side="OD"), Figure(inches)
    exam = Exam(maps=[map_eye(eye).measured], details=Details("OD", age=90))
    measured = replace(field_of(eye), age=90, printed={"hemifield": "borderline"})
    with SCREEN.applied():
        FieldSheet(exam.details, measured, api.run("field", exam, forecast="field-grape").record)(figure, SCREEN)
        key = [text for axes in figure.axes for text in axes.texts if "%" in text.get_text()]
        figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in figure.texts + key if text.get_text()]
    assert len(key) == 4 and not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(figure.bbox.contains(box.x1, box.y0) for box in boxes)
