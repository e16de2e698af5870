"""Time every feature through Python, the command line and the window, at four sizes; then the peers.

    xvfb-run -a -s "-screen 0 1600x1000x24 -noreset" python benchmarks/speed.py [--napari PYTHON] [--monai]

Python and the window are timed warm, and a command from its start. All but `segment` start from a labelled exam.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from oct_studio import api, simulate
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.geometry import lay_out

FEATURES = ("segment", "enhance", "measure", "fill", "classify", "field", "report")
SIZES = {
    "circle": ("circle", "spectralis", None),
    "cube": ("disc", "cirrus", None),
    "wide": ("wide", "topcon", (256, 512)),
    "tenfold": ("disc", "cirrus", None),
}
SEED = 20_000


def exam_of(size):
    pattern, look, shape = SIZES[size]
    eye = simulate.make_eye(SEED, "glaucoma")
    scan = simulate.scan_eye(eye, pattern, look, size=shape)
    pixels, geometry = scan.pixels, scan.geometry
    if size == "wide":
        pixels = np.pad(pixels, ((0, 0), (0, 992 - pixels.shape[1]), (0, 0)), "reflect")
    if size == "tenfold":
        pixels = pixels.repeat(2, axis=0).repeat(5, axis=2)
        paths = lay_out("raster", 400, 1000)
        geometry = replace(geometry, paths=paths, ascans=1000, unit_um=(6.0, 15.0), placed=False, direction="superior")
    return Exam([Scan(pixels, geometry)], api.Details(eye.side, "BENCH", 60.0, "2024-01-01", simulated=True))


def seconds(act, *arguments):
    start = time.perf_counter()
    try:
        act(*arguments)
    except api.UserError:  # Such as filling a circle, which has no map.
        return None
    return time.perf_counter() - start


def command(*words):
    """Seconds and peak MB."""
    start, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([sys.executable, "-m", "oct_studio", *map(str, words)], **quiet) as child:
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.01)
    return (None, None) if child.returncode else (time.perf_counter() - start, peak / 2**20)


class Clicker:
    def __init__(self):
        from PySide6.QtWidgets import QApplication

        from oct_studio.gui.app import show_window

        self.window = show_window()
        self.app = QApplication.instance()

    def until(self, act, condition):
        """Seconds from an action until a condition holds, and the longest that the event loop stood, in ms."""
        from PySide6.QtCore import QTimer

        beats, pulse = [time.perf_counter()], QTimer(interval=2)
        pulse.timeout.connect(lambda: beats.append(time.perf_counter()))
        pulse.start()
        act()
        self.app.processEvents()
        while not condition():
            time.sleep(0.002)
            self.app.processEvents()
        beats.append(time.perf_counter())
        return beats[-1] - beats[0], 1000 * np.diff(beats).max()

    def is_idle(self):
        from oct_studio.gui.views.figure import FigureView

        window = self.window
        drawn = all(view.is_current for view in window.findChildren(FigureView) if view.isVisible())
        return drawn and window.jobs.can_start("") and not window.files.busy and window.workspace.analysis.is_current

    def open(self, path):
        self.window.pages.turn_to("Scan")
        if document := self.window.session.document:
            document.modified = False
        return self.until(lambda: self.window.files.open([path]), self.is_idle)

    def save(self):
        return self.until(self.window.commands["Save"][1].trigger, self.is_idle)

    def run(self, feature):
        """Work-up and report are pages that draw themselves, and the rest are buttons."""
        page = {"measure": "Work-up", "report": "Report"}.get(feature)
        command = None if page else self.window.commands[self.window.plugin_panels[feature].plugin.title][1]
        settled = []

        def done():  # Timers chain one step to the next, so it must stay idle for a few turns.
            settled.append(self.is_idle())
            return settled[-4:] == [True] * 4

        return self.until(lambda: self.window.pages.turn_to(page) if page else command.trigger(), done)


def show(name, *cells):
    print(
        f"| {name} |",
        " | ".join("" if cell is None else f"{cell:.{2 if cell < 10 else 0}f}" for cell in cells),
        "|",
        flush=True,
    )


def in_python(feature, exam):
    return api.measure(exam).rnfl_clock_hours_um if feature == "measure" else api.run(feature, exam)


def time_features(folder, sizes, features):
    clicker = Clicker()
    warm = next(simulate.simulate_exams("scan", "glaucoma", 1, SEED))[1]
    warm.scans[0] = simulate.scan_eye(simulate.make_eye(SEED), "disc", "spectralis", size=(49, 96))
    api.save(warm, folder / "warm.h5")
    clicker.open(folder / "warm.h5")
    print("First use of each page and plugin, longest pause in ms:", {f: round(clicker.run(f)[1]) for f in features})
    for feature in features:
        in_python(feature, warm)
    show("--help", None, *command("--help"), None, None)
    for size in sizes:
        exam, bare, labelled = exam_of(size), folder / f"{size}.h5", folder / f"{size}-labelled.h5"
        api.save(exam, bare)
        opened = Path(shutil.copy(bare, folder / f"{size}-window.h5"))  # A command would see the window's edits.
        shape = " x ".join(map(str, exam.scans[0].shape))
        print(f"| **{size}, {shape}** | Python, s | Command, s | MB | Window, s | Pause, ms |")
        show("open, or info", seconds(api.load, bare), *command("info", bare), *clicker.open(opened))
        for feature in ("segment", *(feature for feature in features if feature != "segment")):
            python = seconds(in_python, feature, exam)
            if feature == "segment":
                api.save(exam, labelled)
            output = ["-o", folder / "report.pdf", "--force"] * (feature == "report")
            if python is not None:
                show(
                    feature,
                    python,
                    *command(feature, bare if feature == "segment" else labelled, *output),
                    *clicker.run(feature),
                )
        show("save", None, None, None, *clicker.save())
        show("from file to report", None, *command("report", bare, "-o", folder / "report.pdf", "--force"), None, None)
    series = [exam for _, exam in simulate.simulate_exams("series", "glaucoma", 1, SEED)]
    for number, exam in enumerate(series):
        api.save(exam, folder / "series" / f"{number}.h5")
    api.change(series)
    # Before the window opens the folder, and starts to assess its patient in the background.
    apart = seconds(api.change, series), *command("change", folder / "series")
    clicker.open(folder / "series" / "0.h5")
    clicker.until(
        lambda: clicker.window.files.open([folder / "series"]),
        lambda: clicker.is_idle() and not clicker.window.cohort.model.unread,
    )
    show(f"change, {len(series)} maps", *apart, *clicker.run("change"))
    clicker.window.session.document.modified = False
    clicker.window.close()


def time_circles(folder, count=200):
    for number in range(count):
        eye = simulate.make_eye(SEED + number, "glaucoma")
        scan = replace(simulate.scan_eye(eye, "circle", "spectralis"), label_sets={})
        api.save(Exam([scan], api.Details(eye.side, f"P{number}", 60.0)), folder / "circles" / f"{number}.h5")
    show(f"{count} circles to a CSV", None, *command("measure", folder / "circles", "--csv", folder / "circles.csv"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="*", choices=SIZES, default=list(SIZES))
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES)
    parser.add_argument("--napari", metavar="PYTHON", help="a Python that has napari")
    parser.add_argument("--monai", action="store_true", help="it must be installed")
    options, here = parser.parse_args(), Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OCT_STUDIO_HOME"] = folder
        time_features(Path(folder), options.sizes, options.features)
        time_circles(Path(folder))
    if options.napari:
        subprocess.run([sys.executable, here / "window.py", "--runs", "3", "--napari", options.napari], check=True)
    if options.monai:
        subprocess.run([sys.executable, here / "segment_speed.py"], check=True)


if __name__ == "__main__":
    main()
