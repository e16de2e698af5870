import configparser
import sys

import numpy as np
import pytest

from oct_studio import cli, doctor
from oct_studio.gui import launcher
from oct_studio.learn import cards


def test_every_shipped_model_runs_and_the_report_names_no_path(command, home):
    code, checks, _ = command("doctor")
    passed = {check["name"] for check in checks if check["passed"]}
    assert code == 0
    assert {"Data folder", "OpenGL", *(f"Model {model.name} on cpu" for model in cards.shipped_models())} <= passed
    assert str(home) not in repr(checks)


def test_a_data_folder_that_cannot_be_written_fails(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OCT_STUDIO_HOME", str(tmp_path / "file/home"))
    check = next(check for check in doctor.checks() if check.name == "Data folder")
    assert not check.passed
    assert "OCT_STUDIO_HOME" in check.detail


@pytest.mark.parametrize(("wrong", "passed"), [(0, True), (20, False)])
def test_a_gpu_is_judged_by_the_cpus_numbers(monkeypatch, wrong, passed):
    def run(plugin, options):
        thickness_um = np.full(1000, 90.0)
        thickness_um[: wrong if options["device"] == "cuda" else 0] = 95
        return doctor.Result(map=thickness_um)

    monkeypatch.setattr(doctor, "_run_on_sample", run)
    assert [check.passed for check in doctor._check_model("fill", "fill", ["cpu", "cuda"])] == [True, passed]


@pytest.mark.skipif(sys.platform != "linux", reason="Desktop entries are Linux's")
def test_the_desktop_entry_quotes_its_command(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setattr(launcher.shutil, "which", lambda name, path=None: "/my $apps/100%/oct-studio-window")
    assert cli.main(["shortcut"]) == 0
    entry = configparser.RawConfigParser()
    entry.read(tmp_path / "applications/oct-studio.desktop")
    assert entry["Desktop Entry"]["Exec"] == r'"/my \\$apps/100%%/oct-studio-window" %F'
