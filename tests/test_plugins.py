"""Another package's plugin, through the same door as ours: the command line and the worker process."""

import subprocess
import sys
import threading
import time
from dataclasses import replace
from functools import partial

import psutil
import pytest

from makers import small_exam
from oct_studio import api
from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.exam import Details
from oct_studio.core.progress import quiet
from oct_studio.pipeline.worker import Worker
from oct_studio.plugin import registry

CODE = """
import os, time
from dataclasses import dataclass
from oct_studio.core.errors import UserError
from oct_studio.core.finding import Finding
from oct_studio.plugin.contract import Result

@dataclass
class Parameters:
    mode: str = "count"
    times: int = 1

def run(exam, parameters, progress):
    progress(0.5, "halfway")
    while parameters.mode == "polite":
        progress(0.5, "waiting")
    if parameters.mode == "stuck":
        time.sleep(600)
    if parameters.mode == "crash":
        os._exit(3)
    if parameters.mode == "raise":
        raise KeyError("oops")
    if parameters.mode in ("pair", "unpicklable"):
        return 0.5, "pair" if parameters.mode == "pair" else lambda: None
    return Result(values={"bscans": parameters.times * len(exam.scans[0].pixels), "pid": os.getpid()})

def visits(series, parameters, progress):
    if len(series.inputs) < 2:
        raise UserError("One visit is too few.")
    values = {"n": len(series.inputs)}
    return Result(values=values, findings={"count": Finding(values)})
"""
MANIFEST = 'id = "count"\ntitle = "Count"\nsummary = "Count."\nfunction = "job:run"\nparameters = "job:Parameters"\n'


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    files = {
        "counter/__init__.py": "",
        "counter/job.py": CODE,
        "counter/plugin.toml": MANIFEST,
        "counter-1.dist-info/METADATA": "Name: counter\nVersion: 1\n",
        "counter-1.dist-info/entry_points.txt": "[oct_studio.plugins]\ncount = counter\nbroken = not_installed\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    registry.plugins.cache_clear()
    yield registry.find("count")
    registry.plugins.cache_clear()
    for module in ("counter", "counter.job"):
        sys.modules.pop(module, None)


@pytest.fixture
def run(plugin):
    worker = Worker()

    def run(mode, cancel=False):
        stop = threading.Event()
        progress = (lambda *news: stop.set()) if cancel else quiet
        return worker.run(plugin.title, partial(plugin.run, small_exam(), {"mode": mode}), progress, stop)

    yield run
    worker.close()


def test_a_plugin_becomes_a_command(plugin, command, tmp_path):
    api.save(small_exam(), tmp_path / "a.h5")
    code, (record,), _ = command("count", tmp_path / "a.h5", "--times", 3)
    assert code == 0
    assert record["bscans"] == 15
    assert {"patient", "eye", "date"} <= record.keys()
    assert command("count", tmp_path / "a.h5", "--mode", "raise")[1][0]["error"].startswith("Count failed: 'oops'")


def test_a_plugin_of_eyes_gets_each_patients_exams_together(plugin, command, tmp_path, monkeypatch):
    monkeypatch.setitem(registry.plugins(), "count", replace(plugin, scope="eye", function="job:visits", keys=["n"]))
    for name, patient, eye in (("a", "p1", "OD"), ("b", "P1 ", "OD"), ("c", "P1", "OS")):
        api.save(replace(small_exam(), details=Details(eye, patient)), tmp_path / f"exams/{name}.h5")
    code, records, _ = command("count", tmp_path / "exams", "-o", tmp_path / "out", "--csv", tmp_path / "r.csv")
    assert code == 1
    assert [(record["eye"], record["n"], record["error"]) for record in records] == [
        ("OD", 2, None),
        ("OS", None, "One visit is too few."),
    ]
    assert api.load(records[0]["output"]).findings["count"].values == {"n": 2}
    exams = [api.load(tmp_path / f"exams/{name}.h5") for name in "ab"]
    assert [result.values for result in api.run_series("count", exams)] == [{"n": 2}]


def test_the_worker_stays_warm_through_a_failure_and_a_cancel(run):
    pid = run("count").values["pid"]
    with pytest.raises(UserError, match="Count failed: 'oops'"):
        run("raise")
    with pytest.raises(Cancelled):
        run("polite", cancel=True)
    assert run("count").values["pid"] == pid != psutil.Process().pid


def test_any_result_comes_back_or_is_refused_for_what_it_is(run):
    assert run("pair") == (0.5, "pair")
    with pytest.raises(UserError, match="Count failed: Can't"):
        run("unpicklable")


def test_a_stuck_or_dead_worker_is_replaced(run):
    with pytest.raises(Cancelled):
        run("stuck", cancel=True)
    with pytest.raises(UserError, match="stopped unexpectedly"):
        run("crash")
    assert run("count").values["bscans"] == 5


def test_the_worker_exits_with_its_parent():
    script = """if True:
        import time
        from oct_studio.pipeline import worker
        from oct_studio.plugin import registry
        kept = worker.Worker()
        print(kept.warm(registry.find("segment"))[0].pid, flush=True)
        time.sleep(600)
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def alive():
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while alive() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not alive()
