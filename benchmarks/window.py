"""Time the window on a labelled 200 x 1024 x 200 cube, and napari beside it if that is installed.

    xvfb-run -a -s "-screen 0 1600x1000x24 -noreset" python benchmarks/window.py [--napari PYTHON]

Each program runs in a fresh process. Steps and brush moves are real input events, and include the repaint.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS, MOVES = 5, 150


def timed(app, act):
    """Median and 95th percentile, in ms, of an action and the painting that follows it."""
    times = []
    for number in range(MOVES):
        start = time.perf_counter()
        act(number)
        app.processEvents()
        times.append(1000 * (time.perf_counter() - start))
    times.sort()
    return times[MOVES // 2], times[MOVES * 95 // 100]


def peak_mb():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def show_six_labels(session):
    """Two boundaries, ten points and three regions of 80 x 150 pixels, in every B-scan."""
    import numpy as np

    from oct_studio.core.extras import Mark
    from oct_studio.core.protocol import Label, Protocol

    kinds = "boundary", "boundary", "point", "region", "region", "region"
    labels = tuple(Label(f"label{number}", f"Label {number}", kind) for number, kind in enumerate(kinds))
    for bscan, lines in enumerate(session.labels.surfaces()):
        points = np.stack([np.arange(10) * 19.0, np.full(10, 400)], axis=1)
        regions = (Mark(np.ones((80, 150), bool), (top, 20)) for top in (300, 350, 400))
        marks = Mark(lines[2] + 9), Mark(lines[3] - 9), Mark(points), *regions
        session.labels.extras[bscan] = {label.key: mark for label, mark in zip(labels, marks, strict=True)}
    session.protocol = Protocol("Benchmark", labels=labels)
    session.show_label_set(None)
    return labels


def ours(folder, launched):
    from PySide6.QtCore import QEventLoop, QPoint, Qt, QTimer
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    import oct_studio.cli  # The real command starts with these.
    import oct_studio.commands.arguments  # noqa: F401
    from oct_studio.gui import app as application

    window = application.show_window()
    app, session, views = QApplication.instance(), window.session, window.workspace
    QTest.qWaitForWindowExposed(window)
    app.processEvents()
    figures = {"window up, s": time.time() - launched}
    from oct_studio.gui.session import MAX_BRUSH

    def until(condition):
        """Seconds until it holds, and the longest that the window was deaf meanwhile, in ms."""
        start, longest = time.perf_counter(), 0
        while True:
            turn = time.perf_counter()
            app.processEvents(QEventLoop.ProcessEventsFlag.AllEvents)
            longest = max(longest, time.perf_counter() - turn)
            if condition():
                return time.perf_counter() - start, 1000 * longest
            time.sleep(0.001)

    painted, draw = [], views.bscan.draw_picture
    views.bscan.draw_picture = lambda painter: (draw(painter), session.scan and painted.append(time.perf_counter()))
    start = time.perf_counter()
    window.files.open([folder / "cube.h5"])
    until(lambda: painted)
    figures["first B-scan, s"] = painted[0] - start
    window.activateWindow()
    rest = QEventLoop()  # The worker warms up. `QTest.qWait` would hold the GIL, and so stop the window's threads.
    QTimer.singleShot(5000, rest.quit)
    rest.exec()

    session.go_to(20)
    figures["step, ms"], figures["step 95%, ms"] = timed(app, lambda n: QTest.keyClick(views.bscan, Qt.Key.Key_Down))
    assert session.bscan == 20 + MOVES
    QTest.keyClick(views.bscan, Qt.Key.Key_B)
    left, plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    QTest.mousePress(views.bscan, left, plain, QPoint(40, 200))
    figures["brush, ms"], figures["brush 95%, ms"] = timed(
        app, lambda n: QTest.mouseMove(views.bscan, QPoint(44 + 4 * n, 200 + n % 20))
    )
    start = time.perf_counter()
    QTest.mouseRelease(views.bscan, left, plain, QPoint(650, 200))
    until(lambda: views.analysis.is_current)
    app.processEvents()
    figures["stroke stored, map and numbers updated, ms"] = 1000 * (time.perf_counter() - start)
    assert session.labels.by_hand.sum() > 150
    figures["peak memory, MB"] = peak_mb()
    session.display.brush = MAX_BRUSH
    QTest.mousePress(views.bscan, left, plain, QPoint(40, 300))
    figures["biggest brush, ms"], figures["biggest brush 95%, ms"] = timed(
        app, lambda n: QTest.mouseMove(views.bscan, QPoint(44 + 4 * n, 300 + n % 20))
    )
    QTest.keyClick(views.bscan, Qt.Key.Key_Escape)
    QTest.mouseRelease(views.bscan, left, plain, QPoint(650, 300))

    shown = show_six_labels(session)
    session.go_to(20)
    figures["step with six study labels, ms"], _ = timed(app, lambda n: QTest.keyClick(views.bscan, Qt.Key.Key_Down))
    session.display.extra, session.display.brush = shown[-1], 14
    QTest.mousePress(views.bscan, left, plain, QPoint(40, 200))
    figures["brush with six study labels, ms"], _ = timed(
        app, lambda n: QTest.mouseMove(views.bscan, QPoint(44 + 4 * n, 200 + n % 20))
    )
    QTest.mouseRelease(views.bscan, left, plain, QPoint(650, 200))
    assert session.labels.log[session.bscan][-1].reason == shown[-1].name
    session.labels.extras.clear()
    session.protocol = session.display.extra = None
    session.show_label_set(None)

    panel = window.plugin_panels["segment"]
    QTest.mouseClick(panel.run_button, left)
    figures["segment from the click, s"], figures["longest pause meanwhile, ms"] = until(panel.run_button.isEnabled)
    assert session.label_set == "Segmentation"
    figures["peak memory after segmenting, MB"] = peak_mb()
    QTest.keyClick(views.bscan, Qt.Key.Key_V)
    figures["3D view up, s"] = until(lambda: views.three_d.frame is not None and views.three_d.is_current)[0]
    start = time.perf_counter()
    for _ in range(20):
        views.three_d.refresh()
        until(lambda: views.three_d.is_current)
    figures["3D frames a second"] = 20 / (time.perf_counter() - start)
    session.document.modified = False
    window.close()
    return figures


def peer(folder, launched):
    import napari
    import numpy as np
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    viewer.window.resize(1500, 920)
    app = QApplication.instance()
    app.processEvents()
    figures = {"window up, s": time.time() - launched}
    start = time.perf_counter()
    viewer.add_image(np.load(folder / "pixels.npy"), scale=(30, 2, 30))
    labels = viewer.add_labels(np.load(folder / "labels.npy"), scale=(30, 2, 30))
    app.processEvents()
    figures["first B-scan, s"] = time.perf_counter() - start
    figures["step, ms"], figures["step 95%, ms"] = timed(app, lambda n: viewer.dims.set_current_step(0, 21 + n))
    figures["brush, ms"], figures["brush 95%, ms"] = timed(
        app, lambda n: labels.paint((20 + MOVES, 400 + n % 20, 20 + n), 2)
    )
    figures["peak memory, MB"] = peak_mb()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--napari", metavar="PYTHON", help="a Python that has napari")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        name, folder, launched = options.child
        print(json.dumps({"ours": ours, "napari": peer}[name](Path(folder), float(launched))))
        return
    import statistics

    with tempfile.TemporaryDirectory() as folder:
        # Made in a child, since a process's peak memory is passed on to those that it starts.
        script = (
            "import numpy as np; from oct_studio import api, simulate;"
            "_, exam = next(simulate.simulate_exams('scan', 'glaucoma', 1, 5)); api.save(exam, 'cube.h5');"
            "np.save('pixels', exam.scans[0].pixels); np.save('labels', exam.scans[0].label_sets['Truth'].volume)"
        )
        subprocess.run(
            [sys.executable, "-c", script], cwd=folder, env={**os.environ, "OCT_STUDIO_HOME": folder}, check=True
        )
        pythons = {"ours": sys.executable, **({"napari": options.napari} if options.napari else {})}
        runs = {name: [] for name in pythons}
        for number in range(options.runs):
            for name, python in pythons.items():
                words = [python, __file__, "--child", name, folder, str(time.time())]
                output = subprocess.check_output(words, env={**os.environ, "OCT_STUDIO_HOME": f"{folder}/{number}"})
                runs[name].append(json.loads(output.splitlines()[-1]))
    print(f"| Median of {options.runs} runs |", " | ".join(runs), "|")
    for key in runs["ours"][0]:
        cells = (
            f"{statistics.median(run[key] for run in done):.3g}" if key in done[0] else "" for done in runs.values()
        )
        print(f"| {key} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
