import csv
import gc
import json
import os
import shutil
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from makers import dab, small_exam, state
from oct_studio import api
from oct_studio.commands.jobs import job_of
from oct_studio.core.exam import Details
from oct_studio.core.field import VisualField
from oct_studio.core.finding import Finding
from oct_studio.core.progress import quiet
from oct_studio.formats.store.document import Document
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline import runner
from oct_studio.pipeline.runner import Batch, run_batch
from oct_studio.pipeline.study import Study
from oct_studio.plugin.contract import Result
from oct_studio.plugin.registry import Plugin


@pytest.fixture
def inputs(tmp_path):
    paths = [tmp_path / f"{i}.npy" for i in range(60)]
    for i, path in enumerate(paths):
        np.save(path, np.full((2, 60, 50), i, np.uint8))
    return paths


def test_a_killed_batch_resumes_and_ends_with_one_table(inputs, tmp_path):
    inputs[5].write_text("broken")
    inputs += inputs[-1:] * 200  # More output than a pipe holds, so that it cannot finish before the kill.
    words = [sys.executable, "-m", "oct_studio", "convert", *inputs, "-o", tmp_path / "out", "--json"]
    words += ["--csv", tmp_path / "all.csv", "--patient", "=1+1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as child:
        for _ in range(12):
            child.stdout.readline()
        child.kill()
    first = (tmp_path / "out/0.h5").stat().st_mtime_ns
    assert not (tmp_path / "all.csv").exists()
    assert subprocess.run(words, capture_output=True).returncode == 1
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [row["input"] for row in rows] == list(map(str, inputs)) and (
        tmp_path / "out/0.h5"
    ).stat().st_mtime_ns == first
    assert [i for i, row in enumerate(rows) if row["error"]] == [5]
    assert (rows[59]["shape_2"], rows[59]["patient"]) == ("60", "'=1+1")
    assert api.load(rows[59]["output"]).scans[0].pixels[0, 0, 0] == 59


def test_memory_stays_flat_over_a_thousand_scans(tmp_path):
    api.save(small_exam((8, 96, 300)), tmp_path / "a.h5")
    count, used = 0, []

    def report(record, text):
        nonlocal count
        count += 1
        assert record["error"] is None
        if count == 900:
            tracemalloc.start()
        if count in (910, 1000):
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])

    run_batch(Batch(job_of("measure"), [Row("a", tmp_path / "a.h5")] * 1000), quiet, report)
    tracemalloc.stop()
    assert (used[1] - used[0]) / 90 < 5000  # Each exam is 460,000 bytes, and only its record is kept.


def test_a_dask_cluster_finishes_a_batch_after_losing_a_worker(inputs, tmp_path):
    import psutil
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        words = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--nthreads", "1"]
        words += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1", "--local-directory", tmp_path / "dask"]
        with psutil.Popen(words) as doomed, psutil.Popen(words) as survivor:
            try:
                client.wait_for_workers(2, timeout=120)
                rows = [Row(path.name, path) for path in inputs]
                batch = Batch(
                    job_of("convert"), rows, output=str(tmp_path / "out"), scheduler=cluster.scheduler_address
                )
                records = run_batch(batch, lambda share, message: 0.1 < share < 0.12 and doomed.kill())
                assert doomed.wait(30) != 0 and survivor.poll() is None
            finally:
                for worker in (doomed, survivor):
                    if worker.poll() is None:
                        worker.kill()
    assert [api.load(Path(record["output"])).scans[0].pixels[0, 0, 0] for record in records] == list(range(60))


def test_a_resumed_batch_gives_no_input_the_result_of_its_neighbour(tmp_path):
    def add(number):
        np.save(tmp_path / f"{number}.npy", np.zeros((2, 60, 50), np.uint8))
        os.utime(tmp_path / f"{number}.npy", (0, 0))  # As files from one archive are.

    def stop(record, text):
        raise KeyboardInterrupt

    batch = Batch(job_of("info"), [Row("a", tmp_path), Row("gone", tmp_path / "gone")], table=tmp_path / "all.csv")
    for number in (2, 3):
        add(number)
    with pytest.raises(KeyboardInterrupt):
        run_batch(batch, quiet, stop)
    add(1)
    assert [Path(record["input"]).stem for record in run_batch(batch, quiet)] == ["1", "2", "3", "gone"]


def test_numpy_values_of_a_plugin_become_plain_json(inputs, monkeypatch):
    values = {"level": np.float32(2), "none": np.nan, "pair": np.arange(2), "error": "its own"}
    monkeypatch.setattr(Plugin, "run", lambda *given: Result(values=values))
    (record,) = run_batch(Batch(job_of("enhance"), [Row("a", inputs[0])]), quiet)
    assert json.dumps([record[key] for key in values]) == "[2.0, null, [0, 1], null]"


@pytest.fixture
def clinic(tmp_path, monkeypatch):
    """Two scans in `scans`, in the working folder."""
    monkeypatch.chdir(tmp_path)
    for level, name in enumerate(("a", "m/circle")):
        add_scan(f"scans/{name}.npy", level)


@pytest.fixture
def done(monkeypatch):
    """The names of the inputs that have been worked on, and not taken from an earlier run."""
    names, process = [], runner.process
    monkeypatch.setattr(runner, "process", lambda task, show: names.append(Path(task.name).name) or process(task, show))
    return names


def add_scan(path, level):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pixels = small_exam().scans[0].pixels.copy()
    pixels[0, 0, 0] = level
    np.save(path, pixels)


def level_in(path):
    return api.load(path).scans[0].pixels[0, 0, 0]


def correct(path):
    document = Document(Path(path))
    dab(document.history)
    document.save()
    document.close()
    return document.exam


def table(path="r.csv"):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.mark.parametrize("flags", [(), ("--force",)])
def test_running_again_does_only_the_new_scan_and_keeps_corrections(command, clinic, done, flags):
    words = "segment", "scans", "-o", "exams", "--csv", "r.csv"
    assert command(*words)[0] == 0
    corrected = correct("exams/a.h5")
    add_scan("scans/b.npy", 2)
    done.clear()
    code, records, _ = command(*words, *flags)
    assert code == 0
    assert done == ["b.npy"]
    assert state(api.load("exams/a.h5")) == state(corrected)
    assert [Path(row["output"]).name for row in table()] == ["a.h5", "b.h5", "circle.h5"]
    assert all(record["model"] for record in records)


def test_another_job_needs_force_and_then_keeps_corrections(command, clinic):
    command("segment", "scans", "-o", "exams")
    by_hand = correct("exams/a.h5").scans[0].label_sets["Segmentation"].by_hand
    assert "--force" in command("enhance", "scans", "-o", "exams")[2]
    assert command("enhance", "scans", "-o", "exams", "--force")[0] == 0
    (scan,) = api.load("exams/a.h5").scans
    assert scan.enhanced is not None
    assert by_hand.any()
    assert (scan.label_sets["Segmentation"].by_hand == by_hand).all()


@pytest.mark.parametrize("ledger_kept", [True, False])
def test_an_input_keeps_its_outputs_name_as_the_cohort_grows(command, clinic, ledger_kept):
    command("convert", "scans", "-o", "exams")
    add_scan("scans/earlier/circle.npy", 7)
    if not ledger_kept:
        Path("exams/.oct-studio-batch.jsonl").unlink()
    assert command("convert", "scans", "-o", "exams", "--force")[0] == 0
    assert (level_in("exams/circle.h5"), level_in("exams/circle-2.h5")) == (1, 7)


def test_a_name_is_not_given_out_again_once_its_input_is_gone(command, clinic):
    command("convert", "scans/m/circle.npy", "-o", "out", "--format", "npy")
    Path("scans/m/circle.npy").unlink()
    add_scan("other/circle.npy", 7)
    assert command("convert", "other/circle.npy", "-o", "out", "--format", "npy", "--force")[0] == 0
    assert (level_in("out/circle.npy"), level_in("out/circle-2.npy")) == (1, 7)


def test_moved_inputs_keep_their_outputs(command, clinic):
    command("convert", "scans", "-o", "exams")
    Path("scans").rename("moved")
    assert command("convert", "moved", "-o", "exams")[0] == 0
    assert sorted(path.name for path in Path("exams").glob("*.h5")) == ["a.h5", "circle.h5"]


def test_a_changed_input_and_a_deleted_output_are_done_again(command, clinic, done):
    words = "convert", "scans", "-o", "out", "--format", "npy"
    command(*words)
    add_scan("scans/a.npy", 9)
    Path("out/circle.npy").unlink()
    assert command(*words)[0] == 0
    assert (level_in("out/a.npy"), level_in("out/circle.npy")) == (9, 1)
    done.clear()
    assert command(*words)[0] == 0
    assert done == []


def test_an_output_or_a_table_that_the_user_changed_needs_force(command, clinic):
    words = "convert", "scans", "-o", "out", "--format", "npy", "--csv", "r.csv"
    command(*words)
    add_scan("out/a.npy", 5)
    assert "--force" in command(*words)[1][0]["error"]
    assert level_in("out/a.npy") == 5
    Path("r.csv").write_text("my notes")
    assert "--force" in command(*words)[2]
    assert Path("r.csv").read_text() == "my notes"


def test_a_table_of_other_inputs_needs_force(command, clinic):
    command("info", "scans/a.npy", "--csv", "r.csv")
    assert "--force" in command("info", "scans/m", "--csv", "r.csv")[2]
    assert command("info", "scans/a.npy", "scans/m", "--csv", "r.csv")[0] == 0


def test_the_table_follows_a_correction_to_an_output(command, tmp_path, data, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "measure", data / "vol/circle.vol", "-o", "exams", "--csv", "r.csv"
    (before,) = command(*words)[1]
    exam = api.load("exams/circle.h5")
    api.segment(exam)
    api.save(exam, "exams/circle.h5", force=True)
    (after,) = command(*words)[1]
    assert after["rnfl_global_um"] == api.measure(exam).rnfl_global_um != before["rnfl_global_um"]
    assert float(table()[0]["rnfl_global_um"]) == pytest.approx(after["rnfl_global_um"], rel=1e-5)


def test_another_computer_goes_on_from_the_folder_alone(command, clinic, home):
    command("convert", "scans", "-o", "exams")
    written = Path("exams/a.h5").stat().st_mtime_ns
    shutil.rmtree(home / "cache")
    code, records, _ = command("convert", "scans", "-o", "exams")
    assert code == 0
    assert (records[0]["shape"], Path(records[0]["output"]).name) == ([5, 96, 70], "a.h5")
    assert Path("exams/a.h5").stat().st_mtime_ns == written


@pytest.mark.parametrize("output", ["scans", "scans/exams"])
def test_outputs_inside_the_input_folder_are_no_inputs(command, clinic, output):
    for _ in range(2):
        code, records, err = command("convert", "scans", "-o", output, "--csv", "scans/r.csv")
        assert (code, len(records), err) == (0, 2, "")


def test_a_folder_of_exams_updates_itself(command, clinic, done):
    command("convert", "scans", "-o", "exams")
    assert command("segment", "exams", "-o", "exams", "--force")[0] == 0
    assert sorted(path.name for path in Path("exams").glob("*.h5")) == ["a.h5", "circle.h5"]
    assert api.load("exams/a.h5").scans[0].default_set == "Segmentation"
    done.clear()
    assert command("segment", "exams", "-o", "exams", "--force")[0] == 0
    assert done == []


def test_a_study_code_replaces_the_hospital_number_everywhere(command, tmp_path):
    exam = small_exam()
    exam.details = Details("OD", "H-123456")
    exam.fields = [VisualField("24-2", np.full(54, 30.0), np.zeros(54), patient="h-123456")]
    exam.findings = {"mine": Finding({"whose": ["H-123456"]}, summary="The eye of H-123456.")}
    exam.scans[0].label_sets["Segmentation"].note = "Imported from H-123456_mask.png"
    api.save(exam, tmp_path / "H-123456_OD.h5")
    _, (record,), _ = command("convert", tmp_path / "H-123456_OD.h5", "-o", tmp_path / "out", "--patient", "S/1")
    assert record["patient"] == "H-123456"
    words = "convert", tmp_path / "H-123456_OD.h5", "-o", tmp_path / "coded", "--patient", "S/1", "--override"
    _, (record,), _ = command(*words)
    assert (record["patient"], Path(record["output"]).name) == ("S/1", "S_1_OD.h5")
    assert all(b"123456" not in path.read_bytes() for path in (tmp_path / "coded").iterdir())
    assert api.load(record["output"]).fields[0].patient == "S/1"


def test_the_table_is_ready_to_analyse(command, tmp_path, data, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("list.csv").write_text(f"path,group,age\n{data / 'vol/circle.vol'},healthy,40\ngone.vol,glaucoma,\n")
    for columns in ("short", "all", "long"):
        command("measure", "--manifest", "list.csv", "--csv", f"{columns}.csv", "--columns", columns)
    short, whole, long = table("short.csv"), table("all.csv"), table("long.csv")
    assert [row["group"] for row in short] == ["healthy", "glaucoma"]
    assert float(short[0]["rnfl_quadrants_um_T"]) > 50
    assert len(short[0]) < len(whole[0]) / 2
    assert short[0].items() <= whole[0].items()
    (temporal,) = [row for row in long if (row["measure"], row["part"]) == ("rnfl_quadrants_um", "T")]
    assert (temporal["value"], temporal["group"]) == (short[0]["rnfl_quadrants_um_T"], "healthy")
    assert long[-1]["error"] == short[1]["error"] != ""


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("{patient}/{date}/{eye}", "P 1/2021-03-15/left/cube.npy"),
        ("{patient}/{date}/{eye}", "P 1/20210315/OS.npy"),
        ("{Patient}_{eye}_{date}*", "x/P 1_os_2021_03_15 (copy).npy"),
        ("{group}\\{patient}\\{date} {eye}", "ill/P 1/15.03.2021 L/cube.npy"),
    ],
)
def test_facts_come_from_a_pattern_of_folder_names(command, tmp_path, pattern, path):
    add_scan(tmp_path / "study" / path, 0)
    add_scan(tmp_path / "study/zz.npy", 0)
    _, records, _ = command("info", tmp_path / "study", "--path-pattern", pattern)
    stray, fitting = sorted(records, key=lambda record: record["error"] is None)
    assert (fitting["patient"], fitting["date"], fitting["eye"]) == ("P 1", "2021-03-15", "OS")
    assert "does not fit" in stray["error"]


def test_the_dates_of_folders_share_one_order(command, tmp_path):
    add_scan(tmp_path / "study/03.04.2021/a.npy", 0)
    words = "info", tmp_path / "study", "--path-pattern", "{date}"
    assert "--date-order" in command(*words)[2]
    assert command(*words, "--date-order", "mdy")[1][0]["date"] == "2021-03-04"
    add_scan(tmp_path / "study/13.04.2021/a.npy", 0)
    assert [record["date"] for record in command(*words)[1]] == ["2021-04-03", "2021-04-13"]


def test_exams_without_a_code_are_not_pooled_among_those_with_one():
    exams = [replace(small_exam(), details=Details("OD", code)) for code in ("P1", None, None, "p1")]
    eyes = Study.of_exams(exams).eyes()
    assert [(len(eye.inputs), len(eye.problems)) for eye in eyes] == [(2, 0), (0, 1), (0, 1)]
    assert [len(eye.inputs) for eye in Study.of_exams(exams[1:3]).eyes()] == [2]
