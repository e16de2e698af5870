"""`oct-studio doctor`: check that this computer can run OCT Studio.

The models run on simulated eyes, and the report holds no patient data and no path.
"""

import argparse
import json
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from oct_studio import __version__, api
from oct_studio.commands.arguments import Run
from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import Facts, complete
from oct_studio.formats.store.home import data_folder
from oct_studio.gui.three_d.probe import check_opengl
from oct_studio.learn import cards
from oct_studio.learn.device import device_problem, present_devices
from oct_studio.pipeline.worker import Worker
from oct_studio.plugin import registry
from oct_studio.plugin.contract import Result
from oct_studio.plugin.registry import Plugin
from oct_studio.simulate import make_eye, scan_eye, simulate_exams

#: A GPU agrees with the CPU if at most this share of a result's numbers differ from the CPU's.
MOST_DIFFERING = 0.005
_LEAST_FREE_GB = 1.0
_LIBRARIES = ("torch", "numpy", "h5py", "PySide6-Essentials", "vtk")


@dataclass(frozen=True)
class Check:
    """One line of the report."""

    name: str
    passed: bool
    detail: str


def configure(parser: argparse.ArgumentParser) -> Run:
    parser.add_argument("--json", action="store_true", help="print one JSON line per check")
    return _run


def _run(arguments: argparse.Namespace) -> bool:
    failed = 0
    for check in checks():
        failed += not check.passed
        line = f"{'ok' if check.passed else 'FAILED':7}{check.name:28}{check.detail}"
        print(json.dumps(asdict(check)) if arguments.json else line, flush=True)
    if not arguments.json:
        print(f"\n{failed} failed." if failed else "\nAll is well.")
    return not failed


def checks() -> Iterator[Check]:
    """Each check, as soon as it is made."""
    system = f"{platform.system()} {platform.release()} {platform.machine()}, {os.cpu_count()} cores"
    yield Check("System", True, f"OCT Studio {__version__}, Python {platform.python_version()}, {system}")
    yield Check("Libraries", True, ", ".join(f"{name} {version(name)}" for name in _LIBRARIES))
    yield _check_data_folder()
    yield _check_opengl()
    working = ["cpu"]
    for device, title in present_devices().items():
        problem = device_problem(device)
        yield Check(f"Device {device}", not problem, f"{title}: {problem}" if problem else title)
        working += [] if problem else [device]
    for folder in cards.shipped_models():
        yield from _check_model(folder.name, cards.read_card(folder).task, working)


def _check_data_folder() -> Check:
    try:
        data_folder().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=data_folder()) as file:
            file.write(b"test")
            file.flush()
            os.fsync(file.fileno())
        free_gb = shutil.disk_usage(data_folder()).free / 1e9
    except OSError as error:
        advice = "Unsaved edits cannot be kept. Set OCT_STUDIO_HOME to a folder that can be written."
        return Check("Data folder", False, f"{error.strerror}. {advice}")
    return Check("Data folder", free_gb >= _LEAST_FREE_GB, f"writable, {free_gb:.1f} GB free")


def _check_opengl() -> Check:
    """In a child process, since a bad driver can crash the one that tries it."""
    worker = Worker()
    try:
        return Check("OpenGL", True, worker.call("OpenGL", check_opengl))
    except UserError:
        return Check("OpenGL", False, "A test picture could not be rendered. Only the 3D view is lost.")
    finally:
        worker.close()


def _check_model(name: str, task: str, devices: list[str]) -> Iterator[Check]:
    """It runs twice on each device, and the second run is timed."""
    plugin, parameter = next(
        (plugin, plugin.other_models.get(task, "model"))
        for plugin in registry.plugins().values()
        if task in (plugin.id, *plugin.other_models)
    )
    on_cpu = None
    for device in devices:
        try:
            _run_on_sample(plugin, {parameter: name, "device": device})
            started = time.perf_counter()
            numbers = _numbers_of(_run_on_sample(plugin, {parameter: name, "device": device}))
        except Exception as error:
            yield Check(f"Model {name} on {device}", False, plain(error))
            continue
        detail, passed = f"{time.perf_counter() - started:.2f} s", bool(np.isfinite(numbers).any())
        if device == "cpu":
            on_cpu = numbers
        elif on_cpu is not None:
            share = differing_share(numbers, on_cpu)
            detail, passed = f"{detail}, {share:.2%} of its numbers differ from the CPU's", share <= MOST_DIFFERING
        yield Check(f"Model {name} on {device}", passed, detail)


def differing_share(numbers: np.ndarray, on_cpu: np.ndarray) -> float:
    """The share that are more than 1% apart, or 0.01 where they are near zero."""
    if numbers.shape != on_cpu.shape:
        return 1.0
    return float(np.mean(~np.isclose(numbers, on_cpu, rtol=0.01, atol=0.01, equal_nan=True)))


def _run_on_sample(plugin: Plugin, options: dict[str, Any]) -> Result:
    if plugin.scope != "exam":
        return api.run_series(plugin.id, _series(), **options)[0]
    exam = _series()[0] if plugin.measures else _cube()
    unlabelled = [Scan(scan.pixels, scan.geometry) for scan in exam.scans]
    return api.run(plugin.id, Exam(unlabelled, exam.details, maps=exam.maps), **options)


@cache
def _series() -> list[Exam]:
    return [exam for _, exam in simulate_exams("series", "glaucoma", 1, 0, artifacts=False)]


@cache
def _cube() -> Exam:
    """A small patch of retina, since a 3D network takes long over a whole cube on a CPU."""
    pixels = scan_eye(make_eye(0), "macula", "spectralis", size=(16, 128)).pixels[..., :24]
    return complete(Exam([Scan.bare(pixels)]), Facts(axial_um=3.87, lateral_um=40, bscan_um=40))


def _numbers_of(result: Result) -> np.ndarray:
    """Its labels, pictures, map and numeric values, in one row. Grey levels are counted in steps of 100."""

    def numbers_in(value: Any) -> Iterator[float]:
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                yield from numbers_in(part)
        elif isinstance(value, float):
            yield value

    arrays = [
        *(labels.volume for labels in result.label_sets.values()),
        *(enhanced.pixels / 100 for enhanced in result.enhanced.values()),
        *([] if result.map is None else [result.map]),
        np.fromiter(numbers_in(result.values), float),
    ]
    return np.concatenate([np.ravel(array).astype(np.float32) for array in arrays])
