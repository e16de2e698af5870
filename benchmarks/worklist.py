"""Time the list of 10,000 exams, and the overview of 2 eyes x 10 labelled cubes with 20 fields.

xvfb-run -a python benchmarks/worklist.py [list] [overview] [--keep FOLDER]

Each is opened in a new window with an empty cache, and then in another that has seen it before.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import psutil

COUNT, VISITS = 10_000, 10


def make_list(folder):
    """Small maps, of patients with five visits of each eye."""
    from oct_studio import api
    from oct_studio.core.exam import Details, Exam
    from oct_studio.simulate import make_eye, map_eye

    sides = [(side, make_eye(1, "healthy", side=side)) for side in ("OD", "OS")]
    maps = [(side, map_eye(eye, seed=seed, shape=(60, 60)).measured) for side, eye in sides for seed in range(5)]
    for number in range(COUNT):
        side, one = maps[number % 10]
        details = Details(side, f"P{number // 10:04}", date=f"{2020 + number % 5}-03-01")
        api.save(Exam(details=details, maps=[one]), folder / f"{number // 500}/{number}.h5")


def make_overview(folder):
    """Cirrus disc cubes of 200 x 1024 x 200, each with a field."""
    from oct_studio import api
    from oct_studio.simulate import Sitting, follow, make_eye

    for side, course in (("OD", "local"), ("OS", "ageing")):
        for number, visit in enumerate(follow(make_eye(19, "healthy", side=side, age=60), course, VISITS, 5)):
            exam = Sitting(visit, "P1", number).scan_exam()
            api.save(replace(exam, fields=exam.fields[:1]), folder / f"{side}{number}.h5")


class Watch:
    """Runs the window's events, and keeps its longest pause and its processes' most memory."""

    def __init__(self):
        from oct_studio.gui.app import show_window

        self.window, self.pause_s, self.memory_mb = show_window(), 0, {}
        self.panel, self._process = self.window.cohort, psutil.Process()
        self.wait(lambda: True, 1)
        self.pause_s = 0

    def wait(self, condition, at_least_s=0):
        from PySide6.QtWidgets import QApplication

        start, looked = time.perf_counter(), 0
        while True:
            turn, used = time.perf_counter(), time.thread_time()
            QApplication.processEvents()
            self.pause_s = max(self.pause_s, time.thread_time() - used)
            if turn > looked + 0.2:
                looked, parts = turn, {"window": [self._process], "workers": self._process.children()}
                for name, processes in parts.items():
                    self.memory_mb[name] = sum(process.memory_info().rss for process in processes) / 1e6
                    self.memory_mb[f"most {name}"] = max(self.memory_mb.get(f"most {name}", 0), self.memory_mb[name])
            if condition() and turn >= start + at_least_s:
                return
            time.sleep(0.01)

    @contextmanager
    def timing(self, title):
        """On a busy machine, the CPU time of the window and its workers says more than the clock."""

        def cpu_s():
            return sum(sum(one.cpu_times()[:2]) for one in (self._process, *self._process.children()))

        start, used = time.perf_counter(), cpu_s()
        yield
        print(f"  {title} in {time.perf_counter() - start:.2f} s ({cpu_s() - used:.2f} s of CPU)", flush=True)

    def close(self):
        memory = ", ".join(f"{name} {mb:.0f}" for name, mb in self.memory_mb.items())
        print(f"  longest pause {1000 * self.pause_s:.0f} ms of CPU; MB: {memory}")
        self.window.close()


def time_list(folder):
    watch = Watch()
    panel = watch.panel
    with watch.timing("listed"):
        watch.window.files.open([folder])
        watch.wait(lambda: len(panel.model.shown) == COUNT)
    with watch.timing("read"):
        watch.wait(lambda: not panel.indexer.unread)
    with watch.timing("searched"):
        panel.search.setText("p0777")
        watch.wait(lambda: panel.patients.shown == ["p0777"])
    watch.close()


def time_overview(folder):
    watch = Watch()
    panel, steps = watch.panel, []
    panel.patient.progressed.connect(lambda *report: steps.append(report))
    with watch.timing("listed"):
        watch.window.files.open([folder])
        watch.wait(lambda: panel.patients.shown and not panel.indexer.unread)
    watch.wait(lambda: not panel.indexer.is_checking, 2)  # A user takes a moment to find the patient.
    for title in ("opened", "opened again"):
        with watch.timing(title):
            panel.patient_table.clicked.emit(panel.patients.index(0, 0))
            page = watch.window.pages.turn_to("Patient")
            watch.wait(lambda: page.is_current)  # noqa: B023
        assert [(eye.record["scans_used"], eye.record["fields_used"]) for eye in page.shown] == [(VISITS, VISITS)] * 2
        panel.patient.choose("")
    print(f"  {len(steps)} reports of progress")
    watch.close()


def apart(function, folder):
    process = multiprocessing.get_context("spawn").Process(target=function, args=(folder,))
    process.start()
    process.join()


def main():
    cases = {"list": (make_list, time_list), "overview": (make_overview, time_overview)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=cases)
    parser.add_argument("--keep", type=Path, help="keep the simulated exams here, for another run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["OCT_STUDIO_HOME"] = home
        for name in arguments.cases:
            (make, measure), folder = cases[name], (arguments.keep or Path(home)).absolute() / name
            if not folder.exists():
                apart(make, folder)
            for title in ("first", "second"):
                print(f"{name}, the {title} time", flush=True)
                apart(measure, folder)


if __name__ == "__main__":
    main()
