import csv
import gc
import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from makers import small_exam
from oct_studio import api
from oct_studio.commands.batch import Batch, run_batch
from oct_studio.core.progress import quiet
from oct_studio.formats.tables.manifest import Row
from oct_studio.plugin.contract import Result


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
    assert subprocess.run([*words, "--force"], capture_output=True).returncode == 1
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

    def report(record):
        nonlocal count
        count += 1
        assert record["error"] is None
        if count == 900:
            tracemalloc.start()
        if count in (910, 1000):
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])

    run_batch(Batch("measure", [Row("a", tmp_path / "a.h5")] * 1000), quiet, report)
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
                batch = Batch("convert", rows, output=str(tmp_path / "out"), scheduler=cluster.scheduler_address)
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

    def stop(record):
        raise KeyboardInterrupt

    batch = Batch("info", [Row("a", tmp_path), Row("gone", tmp_path / "gone")], table=tmp_path / "all.csv")
    for number in (2, 3):
        add(number)
    with pytest.raises(KeyboardInterrupt):
        run_batch(batch, quiet, stop)
    add(1)
    assert [Path(record["input"]).stem for record in run_batch(batch, quiet)] == ["1", "2", "3", "gone"]


def test_numpy_values_of_a_plugin_become_plain_json(inputs, monkeypatch):
    values = {"level": np.float32(2), "none": np.nan, "pair": np.arange(2), "error": "its own"}
    monkeypatch.setattr(api, "run", lambda *given: Result(values=values))
    (record,) = run_batch(Batch("fill", [Row("a", inputs[0])]), quiet)
    assert json.dumps([record[key] for key in values]) == "[2.0, null, [0, 1], null]"
