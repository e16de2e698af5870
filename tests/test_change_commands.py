"""oct-studio change, compare-rates and train change."""

import csv
import random
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader

from oct_studio import api, cli
from oct_studio.core import log
from oct_studio.core.exam import WORKING_SET
from oct_studio.core.patient import EyeRecord
from oct_studio.formats.store import patient_record
from oct_studio.learn.cards import read_card
from oct_studio.pipeline import summaries
from oct_studio.pipeline.study import Input
from series_makers import SHAPE, circles, maps_of, rows_of, write_manifest

SIZE = ("--size-mm", 6, 6)


@pytest.fixture(scope="module")
def worsening():
    return maps_of("local", loss_um_per_year=6)[1]


def test_each_eye_gets_a_line_in_order_and_a_bad_one_stops_no_other(command, tmp_path, worsening):
    rows = rows_of(tmp_path, worsening) + rows_of(tmp_path, maps_of(side="OS", first_draw=10)[1])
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
    for wanted in ("P5", "OD", "Progressing: local loss", "2021-03-04: Drops $1$", "mmHg", "simulated eyes only"):
        assert wanted in " ".join(page.extract_text().split())
    assert "--force" in command(*words, tmp_path / "eye.pdf")[2]
    for source in ("P5_OD_3.npy", "visits.csv"):
        assert "never written" in command(*words, tmp_path / source, "--force")[2]
        assert "never written" in command(*words[:-1], "--csv", tmp_path / source, "--force")[2]
    assert command(*words, tmp_path / "eye.h5")[0] == 0
    assert api.load(tmp_path / "eye.h5").findings["change"].values["progressing"] is True


def test_strangers_and_other_devices_are_left_out_and_named(command, tmp_path):
    exams = maps_of()[1]
    exams[2].maps = maps_of(seed=8)[1][2].maps
    rows = rows_of(tmp_path, exams, "Cirrus")
    rows[0] = rows[0].replace("Cirrus", "Topcon")
    words = ("change", "--manifest", write_manifest(tmp_path, rows, "device"), *SIZE)
    code, (record,), _ = command(*words)
    assert (code, record["visits_used"]) == (0, 4)
    assert "same eye" in record["note"]
    assert "another device" in record["note"]
    assert command(*words, "--leave-out", "P5_OD_3.npy")[1][0]["visits_used"] == 3
    assert command(*words, "--baseline", "2020-12-01")[1][0]["visits_used"] == 3
    assert command(*words, "--pool-devices")[1][0]["visits_used"] == 5
    assert "no visit 2019-01-01" in command(*words, "--leave-out", "2019-01-01")[1][0]["note"]


def test_repeated_files_count_once(command, cases):
    (record,) = command("change", "--manifest", cases / "tables/repeated_files.csv", *SIZE)[1]
    assert (record["visits_used"], record["progressing"]) == (3, None)


def test_copies_of_a_real_circle_with_two_labellers_show_no_change(command, tmp_path, data):
    exam = api.load(data / "vol/circle.vol")
    for number in reversed(range(8)):
        if number == 3:
            api.segment(exam)
        details = replace(exam.details, patient="P1", date=f"{2015 + number}-03-04")
        api.save(replace(exam, details=details), tmp_path / f"{number}.h5")
    (record,) = command("change", tmp_path)[1]
    assert (record["visits_used"], record["progressing"]) == (1, None)


def test_visits_get_one_labeller_keep_their_hand_edits_and_are_segmented_once(command, tmp_path, monkeypatch):
    exams = circles("stable", visits=4)
    for exam in exams[:2]:
        exam.scans[0].label_sets.clear()
        api.segment(exam)
    edited = exams[3].scans[0].label_sets[exams[3].scans[0].default_set]
    edited.gradable[0, :40] = False
    edited.record(0, log.LogEntry.now("AB", log.UNGRADABLE, slice(0, 40), reason="Blink"))
    for number, exam in enumerate(exams):
        api.save(exam, tmp_path / f"{number}.h5")
    change = api.change([api.load(path) for path in sorted(tmp_path.glob("*.h5"))])
    assert {visit.labeller for visit in change.series.used} == {exams[0].scans[0].label_sets[WORKING_SET].author}
    assert change.series.used[3].quality < 0.9
    (tmp_path / "3.h5").rename(tmp_path / "renamed.h5")
    monkeypatch.setattr(summaries, "prepare", None)
    (record,) = command("change", tmp_path)[1]
    assert record == record | change.record | {"visits": record["visits"]}
    monkeypatch.setattr(Input, "load", None)
    assert command("change", tmp_path)[1] == [record]


def test_the_record_beside_the_exams_reaches_python_and_the_command(command, tmp_path, worsening):
    for number, exam in enumerate(worsening):
        api.save(exam, tmp_path / f"Jane Doe {number}.h5")
    exams = [api.load(path) for path in tmp_path.glob("*.h5")]
    stored = api.change(exams).history.stored
    patient_record.write(stored, stored.patient.with_eye("OD", EyeRecord(baseline=worsening[1].details.date)))
    assert (tmp_path / "P5.patient.json").exists()
    output = tmp_path.with_suffix(".h5")
    (record,) = command("change", tmp_path, "-o", output)[1]
    assert (record["visits_used"], record["p_value"]) == (5, api.change(exams).p_value)
    assert api.load(output).details.date == worsening[1].details.date
    assert "Jane" not in repr(api.load(output).findings["change"].values)
    assert b"Jane" not in output.read_bytes()


def test_what_is_unknown_is_asked_for(command, tmp_path, worsening):
    manifest = write_manifest(tmp_path, rows_of(tmp_path, worsening[:1]))
    assert "size is given" in command("change", "--manifest", manifest)[2]
    assert "date is unknown" in command("change", tmp_path / "P5_OD_0.npy", *SIZE)[2]


def test_a_folder_of_scans_is_segmented_first(command, tmp_path, capsys):
    exams = circles("local", loss_um_per_year=12, defect="arcuate")
    for number, exam in enumerate(exams):
        api.save(replace(exam, scans=[replace(exam.scans[0], label_sets={})]), tmp_path / f"{number}.h5")
    code, (record,), _ = command("change", tmp_path)
    assert code == 0 and record["progressing"] and record["visits_used"] == 6
    assert cli.main(["change", str(tmp_path)]) == 0 and "P5 OS: Progressing" in capsys.readouterr().out


def test_a_site_rebuilds_the_model_and_compares_its_groups(command, tmp_path, capsys):
    def rows(course, seeds, group, **how):
        return [row for seed in seeds for row in rows_of(tmp_path, maps_of(course, seed, visits=4, **how)[1], group)]

    healthy = rows("ageing", range(20), "healthy", ageing_um_per_year=1.5)
    train = ["train", "change", "--size-mm", "6", "6", "--steps", "20", "-o", str(tmp_path / "site"), "--manifest"]
    assert cli.main([*train, str(write_manifest(tmp_path, healthy[:8], "group"))]) == 1
    assert "20 healthy eyes" in capsys.readouterr().err
    assert cli.main([*train, str(write_manifest(tmp_path, healthy, "group"))]) == 0
    card = read_card(tmp_path / "site")
    assert (card.network["healthy"], card.network["ageing_um"]) == (20, pytest.approx(1.6, abs=0.45))
    assert 0.8 < card.network["site_sd_um"]["mean"] < 2.5
    assert "20 stable" in card.as_text()
    capsys.readouterr()

    manifest = write_manifest(
        tmp_path, healthy[:20] + rows("diffuse", range(30, 35), "ill", loss_um_per_year=4), "group"
    )
    code, records, _ = command("compare-rates", "--manifest", manifest, *SIZE, "--model", tmp_path / "site")
    ill = records[0]["groups"][1]
    assert code == 0 and ill["name"] == "ill" and ill["difference_um_per_year"] < -2 and ill["p_value"] < 0.01
