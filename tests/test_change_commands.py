"""oct-studio change, compare-rates and train change."""

import csv
import random
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader

from oct_studio import api, cli
from oct_studio.learn.cards import read_card
from series_makers import SHAPE, circles, maps_of, rows_of, write_manifest

SIZE = ("--size-mm", 6, 6)


@pytest.fixture(scope="module")
def worsening():
    return maps_of("local", loss_um_per_year=6)[1]


def test_each_eye_gets_a_line_in_order_and_a_bad_one_stops_no_other(command, tmp_path, worsening):
    rows = rows_of(tmp_path, worsening) + rows_of(tmp_path, maps_of(side="OS")[1])
    random.Random(0).shuffle(rows)
    rows = ["gone.npy,P9,OD,2020-01-01", *rows, *rows_of(tmp_path, maps_of(seed=6)[1][:3])]
    outputs = ("-o", tmp_path / "out", "--csv", tmp_path / "eyes.csv")
    code, records, err = command("change", "--manifest", write_manifest(tmp_path, rows), *SIZE, *outputs)
    by_eye = {(record["patient"], record["eye"]): record for record in records}
    assert list(by_eye) == list(dict.fromkeys(tuple(row.split(",")[1:3]) for row in rows))
    assert code == 1 and err == "gone.npy: There is no such file or folder.\n"
    verdicts = {who: record["progressing"] for who, record in by_eye.items()}
    assert verdicts == {("P9", "OD"): None, ("P5", "OD"): True, ("P5", "OS"): False, ("P6", "OD"): None}
    assert by_eye["P6", "OD"]["error"] is None
    assert np.load(tmp_path / "out" / by_eye["P5", "OD"]["input"]).shape == SHAPE
    table = list(csv.DictReader((tmp_path / "eyes.csv").read_text().splitlines()))
    assert [row["progressing"] for row in table] == [{None: ""}.get(v, str(v)) for v in verdicts.values()]
    assert "region_p_value" in table[0] and "region" not in table[0]


def test_the_report_and_the_exam_file_hold_the_result_and_nothing_is_replaced(command, tmp_path, worsening):
    rows = [*rows_of(tmp_path, worsening, "21", ""), ",P5,OD,2021-03-04,,Drops $1$"]
    words = ("change", "--manifest", write_manifest(tmp_path, rows, "IOP (mmHg)", "treatment"), *SIZE, "-o")
    assert command(*words, tmp_path / "eye.pdf")[0] == 0
    (page,) = PdfReader(tmp_path / "eye.pdf").pages
    for wanted in ("P5 OD", "Progressing: local loss", "2021-03-04: Drops $1$", "mmHg", "simulated eyes only"):
        assert wanted in " ".join(page.extract_text().split())
    assert "--force" in command(*words, tmp_path / "eye.pdf")[2]
    for source in ("P5_OD_3.npy", "visits.csv"):
        assert "never written" in command(*words, tmp_path / source, "--force")[2]
        assert "never written" in command(*words[:-1], "--csv", tmp_path / source, "--force")[2]
    assert command(*words, tmp_path / "eye.h5")[0] == 0
    assert api.load(tmp_path / "eye.h5").findings["change"].values["progressing"] is True


def test_strangers_and_devices_are_refused_until_the_user_decides(command, tmp_path):
    exams = maps_of()[1]
    exams[2].maps = maps_of(seed=8)[1][2].maps
    rows = rows_of(tmp_path, exams, "Cirrus")
    rows[0] = rows[0].replace("Cirrus", "Topcon")
    words = ("change", "--manifest", write_manifest(tmp_path, rows, "device"), *SIZE)
    code, (record,), err = command(*words)
    assert code == 1 and record["progressing"] is None and "P5_OD_2.npy" in err and "same eye" in err
    words += ("--leave-out", "P5_OD_2.npy")
    assert "another device" in command(*words)[2]
    assert command(*words, "--baseline", "2020-02-01")[1][0]["visits_used"] == 4
    assert command(*words, "--pool-devices")[1][0]["visits_used"] == 5
    assert "no visit 2019-01-01" in command(*words, "--leave-out", "2019-01-01")[2]


def test_what_is_unknown_is_asked_for(command, tmp_path, worsening):
    manifest = write_manifest(tmp_path, rows_of(tmp_path, worsening[:1]))
    assert "--size-mm" in command("change", "--manifest", manifest)[2]
    assert "date is unknown" in command("change", tmp_path / "P5_OD_0.npy", *SIZE)[2]


def test_a_folder_of_scans_is_segmented_first(command, tmp_path, capsys):
    exams = circles("local", loss_um_per_year=12, defect="arcuate")
    for number, exam in enumerate(exams):
        api.save(replace(exam, scans=[replace(exam.scans[0], label_sets={})]), tmp_path / f"{number}.h5")
    code, (record,), _ = command("change", tmp_path)
    assert code == 0 and record["progressing"] and record["visits_used"] == 6
    assert cli.main(["change", str(tmp_path)]) == 0 and "P5 OS: Progressing" in capsys.readouterr().out
    assert api.run("change", api.load(tmp_path / "5.h5"), visits=str(tmp_path)).values["p_value"] == record["p_value"]


def test_a_site_rebuilds_the_model_and_compares_its_groups(command, tmp_path, capsys):
    def rows(course, seeds, group, **how):
        return [row for seed in seeds for row in rows_of(tmp_path, maps_of(course, seed, visits=4, **how)[1], group)]

    healthy = rows("ageing", range(20), "healthy", ageing_um_per_year=1.5)
    train = ["train", "change", "--size-mm", "6", "6", "--steps", "20", "-o", str(tmp_path / "site"), "--manifest"]
    assert cli.main([*train, str(write_manifest(tmp_path, healthy[:8], "group"))]) == 1
    assert "20 healthy eyes" in capsys.readouterr().err
    assert cli.main([*train, str(write_manifest(tmp_path, healthy, "group"))]) == 0
    card = read_card(tmp_path / "site")
    assert card.network == {"healthy": 20, "ageing_um": pytest.approx(1.6, abs=0.45)} and "20 stable" in card.as_text()
    capsys.readouterr()

    manifest = write_manifest(
        tmp_path, healthy[:20] + rows("diffuse", range(30, 35), "ill", loss_um_per_year=4), "group"
    )
    code, records, _ = command("compare-rates", "--manifest", manifest, *SIZE, "--model", tmp_path / "site")
    ill = records[0]["groups"][1]
    assert code == 0 and ill["name"] == "ill" and ill["difference_um_per_year"] < -2 and ill["p_value"] < 0.01
