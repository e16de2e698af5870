"""The window under faults. `--long` runs the random ones at full length. See also test_saving and test_plugins."""

import gc
import json
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QInputDialog

from driver import LEFT, PLAIN
from makers import small_exam, state
from oct_studio import api, simulate
from oct_studio.api import Facts, Tissue
from oct_studio.formats.store import error_log
from oct_studio.learn import cards, library

PAINTER = """
import sys
from pathlib import Path
from oct_studio.gui.app import show_window
from PySide6.QtWidgets import QApplication

if __name__ == "__main__":
    window = show_window()
    window.files.open([Path(sys.argv[1])])
    while window.files.busy:
        QApplication.processEvents()
    window.plugin_panels["enhance"].run()
    for column in range(window.session.scan.shape[2]):
        window.session.begin_stroke("Brush").paint((column, 90), (column, 90), (0, 0), 7)
        window.session.finish_stroke()
        print(column, flush=True)
        if column % 7 == 6:
            window.files.save()
        QApplication.processEvents()
    QApplication.exec()
"""

HAMPERED = """
import json, resource, sys, time
from pathlib import Path
from oct_studio.gui.app import show_window
from oct_studio.plugin.registry import find
from PySide6.QtWidgets import QApplication

def done(step):
    while window.files.busy or not window.jobs.can_start(""):
        QApplication.processEvents()
        time.sleep(0.005)
    if window.banner.isVisible():
        said[step] = window.banner.message.text()
        window.banner.hide()

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]), -1))
    window, said = show_window(), {}
    window.files.open([Path(sys.argv[1])])
    done("open")
    window.jobs.start(find("enhance"), {"method": "digital"})
    done("enhance")
    for column in range(60):
        if stroke := window.session.begin_stroke("Brush"):
            stroke.paint((column, 90), (column, 90), (0, 0), 7)
        window.session.finish_stroke()
    done("stroke")
    if window.session.document.modified:
        window.files.save()
        done("save")
    print(json.dumps([said, int((window.session.labels.volume == 7).sum())]))
    window.session.document.modified = False
    window.close()
"""


@pytest.fixture
def long(request):
    return request.config.getoption("--long")


def test_a_killed_window_loses_no_stroke_and_leaves_no_process(tmp_path, long):
    (tmp_path / "painter.py").write_text(PAINTER)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    for seed in range(25 if long else 2):
        rng, path = random.Random(seed), tmp_path / f"{seed}.h5"
        api.save(small_exam((5, 96, 300)), path)
        words = [sys.executable, tmp_path / "painter.py", path]
        with psutil.Popen(words, stdout=subprocess.PIPE, env=environment) as window:
            finished = [window.stdout.readline() for _ in range(rng.randint(1, 40))]
            time.sleep(rng.random() / 50)
            children = window.children(recursive=True)
            window.kill()
            finished += window.stdout.readlines()
        painted = api.load(path).scans[0].label_sets["Segmentation"].volume[2, 90] == Tissue.LAMINA
        assert children and painted[: len(finished)].all() and painted.sum() <= len(finished) + 1
        left = psutil.wait_procs(children, 30)[1]
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)


def paint(app):
    app.keys("B", "7")
    app.drag((30, 50))
    return state(app.session.exam)


def test_a_file_that_is_removed_while_open_is_saved_again(app, small):
    work = paint(app)
    small.unlink()
    app.keys("Ctrl+S")
    assert state(api.load(small)) == work


def test_a_failed_save_offers_another_folder(app, small, tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError(13, "Permission denied")

    work = paint(app)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        app.keys("Ctrl+S")
    app.will_choose(tmp_path / "elsewhere.h5")
    app.click(app.window.banner.action_button)
    assert state(api.load(tmp_path / "elsewhere.h5")) == work


def hampered(tmp_path, path, most_bytes):
    """Runs HAMPERED in a process that obeys permissions. Gives what the banner said, and the strokes on screen."""
    obedient = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    (tmp_path / "hampered.py").write_text(HAMPERED)
    words = [*obedient, sys.executable, tmp_path / "hampered.py", path, str(most_bytes)]
    return json.loads(subprocess.check_output(words, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}))


@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's limits on a process.")
@pytest.mark.parametrize("fault", ["full disk", "read-only folder", "read-only data folder"])
def test_where_nothing_can_be_written_no_stroke_is_lost_and_the_window_says_what_to_do(tmp_path, home, fault):
    path = tmp_path / "exams" / "a.h5"
    api.save(small_exam((5, 300, 300)), path)
    good, shut = (
        path.read_bytes(),
        {"read-only folder": [path.parent], "read-only data folder": [home, *home.rglob("*")]},
    )
    for entry in shut.get(fault, []):
        entry.chmod(0o500)
    said, strokes = hampered(tmp_path, path, 200_000 if fault == "full disk" else -1)
    for entry in shut.get(fault, []):
        entry.chmod(0o700)
    wanted = {
        "full disk": {"stroke": "Free some space", "enhance": "Free some space", "save": "choose another disk"},
        "read-only folder": {"save": "Choose another folder"},
        "read-only data folder": dict.fromkeys(("open", "stroke", "enhance"), "set OCT_STUDIO_HOME"),
    }[fault]
    assert said.keys() == wanted.keys() and all(wanted[step] in said[step] for step in wanted), said
    scan = api.load(path).scans[0]
    assert (scan.label_sets["Segmentation"].volume == Tissue.LAMINA).sum() == strokes
    assert (strokes > 0, scan.enhanced is not None) == (fault != "read-only data folder", fault == "read-only folder")
    assert path.read_bytes() == good and list(path.parent.iterdir()) == [path]


def test_a_killed_worker_costs_only_its_job_and_closing_ends_the_next(app, small):
    work, panel = paint(app), app.window.plugin_panels["segment"]
    with app.qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
        app.click(panel.run_button)
        app.window.jobs.worker.warm()[0].kill()
    assert "Try it again" in app.window.banner.message.text() and state(app.session.exam) == work
    app.click(panel.run_button)
    app.keys("Ctrl+Q")
    assert state(api.load(small)) == work


def test_a_damaged_or_lost_default_model_says_what_to_do(command, tmp_path):
    api.save(small_exam(), tmp_path / "a.h5")
    mine = library.adopt(shutil.copytree(cards.model_folder("segment"), tmp_path / "mine"))
    (mine / cards.WEIGHTS).write_bytes(b"")
    assert "damaged. Choose another" in command("segment", tmp_path / "a.h5")[1][0]["error"]
    shutil.rmtree(mine)
    assert "models adopt segment" in command("segment", tmp_path / "a.h5")[1][0]["error"]


def test_an_unexpected_error_leaves_a_log_without_patient_data(command, tmp_path, monkeypatch):
    def fail(exam):
        raise KeyError(exam.details.patient)

    np.save(tmp_path / "Smith.npy", small_exam().scans[0].pixels)
    monkeypatch.setattr(api, "info", fail)
    code, (record,), _ = command("info", tmp_path / "Smith.npy", "--patient", "P-4711")
    log = error_log.path().read_text()
    assert code == 1 and str(error_log.path()) in record["error"] and "KeyError" in log and "in process" in log
    assert not any(word in log for word in ("Smith", "4711", os.sep))


def test_memory_is_flat_over_many_exams(app, tmp_path, long):
    exam, used = small_exam((20, 300, 200)), []
    for number in range(200 if long else 40):
        api.save(exam, tmp_path / f"{number}.h5")
        app.open(tmp_path / f"{number}.h5")
        gc.collect()
        used.append(psutil.Process().memory_info().rss / 2**20)
    assert used[-1] - used[10] < 25  # One exam is 3 MB.


def odd_exams(folder):
    several = small_exam((1, 90, 40))
    several.scans += small_exam((3, 96, 31)).scans
    np.save(folder / "blank.npy", np.zeros((2, 20, 30), np.float32))
    blanks = [api.load(folder / "blank.npy", facts) for facts in (Facts(), Facts(3, pattern="radial"))]
    kinds = (("map", "wide"), ("map", "macula"), ("scan", "radial-circles"))
    eyes = [
        next(simulate.simulate_exams(kind, "glaucoma", 1, 1, pattern=name, look="spectralis"))[1]
        for kind, name in kinds
    ]
    for number, exam in enumerate([small_exam(), several, *blanks, *eyes]):
        api.save(exam, folder / f"{number}.h5")
        yield folder / f"{number}.h5"


def test_random_clicks_and_keys_raise_nothing_and_lose_nothing(app, tmp_path, long):
    rng, window, answers = random.Random(int(long)), app.window, QTimer(interval=20)
    slow_or_final = ("Open", "Save as", "Close", "Quit", "Exam details", "Check this", *(() if long else ("3D",)))
    runs = [panel.plugin.title for panel in window.plugin_panels.values()]
    actions = [action for title, (_, action) in window.commands.items() if not title.startswith(slow_or_final)]
    actions = [action for action in actions if action.text() not in runs]
    shunned = ("Train", "Resume", "Adapt", *runs)

    def answer():
        for dialog in QApplication.topLevelWidgets():
            if isinstance(dialog, QDialog) and dialog.isVisible():
                dialog.accept() if isinstance(dialog, QInputDialog) else dialog.reject()
        if menu := QApplication.activePopupWidget():
            menu.close()

    def click():
        place = QPoint(rng.randrange(window.width()), rng.randrange(80, window.height()))
        widget = app.views.bscan if rng.random() < 0.5 and app.views.bscan.isVisible() else window.childAt(place)
        if widget is None or window.recent.isAncestorOf(widget):
            return
        if isinstance(widget, QAbstractButton) and widget.text().startswith(shunned):
            return
        first, *rest = (QPoint(rng.randint(1, widget.width() + 1), rng.randint(1, widget.height() + 1)) for _ in "abc")
        button = rng.choice([LEFT, LEFT, LEFT, Qt.MouseButton.MiddleButton, Qt.MouseButton.RightButton])
        QTest.mousePress(widget, button, PLAIN, first)
        QTest.mouseMove(widget, rest[0] * rng.choice((1, 1, 2, -1)))
        if rng.random() < 0.2:
            rng.choice(actions).trigger()
        QTest.mouseRelease(widget, button, PLAIN, rng.choice((first, rest[1])))

    answers.timeout.connect(answer)
    answers.start()
    for path in odd_exams(tmp_path):
        app.open(path)
        for _ in range(1430 if long else 70):
            chance = rng.random()
            if chance < 0.5:
                click()
            elif chance < 0.55:
                window.pages.turn_to("Scan")
            elif chance < 0.555 and long:
                window.commands[rng.choice(runs)][1].trigger()
            else:
                rng.choice(actions).trigger()
            QApplication.processEvents()
        app.wait(lambda: window.jobs.can_start(""))
        app.session.finish_stroke()
        app.settle()
        assert state(api.load(app.session.document.path)) == state(app.session.exam)
    assert not error_log.path().exists(), error_log.path().read_text()
