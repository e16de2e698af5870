import json
import os
import shutil
import sys
import threading
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings

from makers import small_exam
from oct_studio import api, cli

settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
if sys.platform == "linux":
    os.environ.setdefault(
        "QT_QPA_PLATFORM", "xcb" if os.environ.get("DISPLAY") or shutil.which("Xvfb") else "offscreen"
    )


def pytest_xdist_setupnodes():
    """Threads that wait for each other on shared cores are many times slower. NumPy reads this when it is imported."""
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--require-data", action="store_true", help="fail, not skip, where the real data is absent")
    parser.addoption("--long", action="store_true", help="run the random fault tests at full length")


@pytest.fixture(scope="session")
def data(request):
    """The public data sets: `OCT_STUDIO_DATA`, or `shared/data` in or above the checkout."""
    named = [Path(os.environ["OCT_STUDIO_DATA"])] if "OCT_STUDIO_DATA" in os.environ else []
    for folder in named or [parent / "shared" / "data" for parent in Path(__file__).resolve().parents]:
        if (folder / "vol").is_dir():
            return folder
    stop = pytest.fail if request.config.getoption("--require-data") else pytest.skip
    stop("The real data is absent. Set OCT_STUDIO_DATA to its folder.")


@pytest.fixture(scope="session")
def cases(data):
    """Small simulated files and tables that other code wrote, beside the public data."""
    return data.parent / "cases"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test touches the user's own journals or settings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("OCT_STUDIO_HOME", str(folder))
    return folder


@pytest.fixture
def command(capsys):
    """Runs the command line with --json, and gives its exit code, its records and its stderr."""

    def run(*words):
        code = cli.main([*map(str, words), "--json"])
        out, err = capsys.readouterr()
        return code, [json.loads(line) for line in out.splitlines()], err

    return run


@pytest.fixture
def app(qtbot):
    """The real window. It must leave no thread and no worker behind."""
    from driver import Driver

    threads = set(threading.enumerate())
    driver = Driver(qtbot)
    yield driver
    driver.close()
    driver.wait(lambda: set(threading.enumerate()) <= threads)
    assert not [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


@pytest.fixture
def small(app, tmp_path):
    api.save(small_exam(), tmp_path / "small.h5")
    app.open(tmp_path / "small.h5")
    return tmp_path / "small.h5"
