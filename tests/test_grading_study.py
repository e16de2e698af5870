"""A grading study without the window: sizes, who grades what, disputes, results and agreement."""

import csv
import shutil
from collections import Counter
from dataclasses import replace

import nibabel
import numpy as np
import pytest

from makers import dab, layered, small_exam
from oct_studio import api, cli
from oct_studio.core import forms
from oct_studio.core.edits import History
from oct_studio.core.exam import WORKING_SET
from oct_studio.formats import protocol_file
from oct_studio.formats.store.document import Document
from oct_studio.measure.grading import sizes
from oct_studio.measure.statistics import reliability
from oct_studio.pipeline.grading.study import GradingStudy
from study_makers import BLEED, DRUSEN, FOCI, GRADE, PROTOCOL, ZONE, answer, mark, mark_everything


def test_icc_is_that_of_shrout_and_fleiss():
    """Their Table 2 gives 0.29, and R's psych package the interval."""
    table = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    icc = reliability.icc(np.array(table, float))
    assert (round(icc.value, 2), round(icc.low, 3), round(icc.high, 2)) == (0.29, 0.019, 0.76)
    assert reliability.icc(np.ones((5, 2))) is None
    assert reliability.icc(np.array([[1.0, 1], [2, 2], [4, 4]])).low == 1


def test_the_limits_are_those_of_bland_and_altmans_peak_flow_meters():
    wright = [494, 395, 516, 434, 476, 557, 413, 442, 650, 433, 417, 656, 267, 478, 178, 423, 427]
    mini = [512, 430, 520, 428, 500, 600, 364, 380, 658, 445, 432, 626, 260, 477, 259, 350, 451]
    limits = reliability.bland_altman(wright, mini)
    assert (round(limits.bias, 1), round((limits.high - limits.bias) / 1.96, 1)) == (-2.1, 38.8)


def test_kappa_is_agreement_beyond_chance_and_weighs_grades():
    pairs = ["yy"] * 20 + ["yn"] * 5 + ["ny"] * 10 + ["nn"] * 15
    assert reliability.kappa(pairs, "yn").value == pytest.approx((0.7 - 0.5) / (1 - 0.5))
    near = ["aa", "bb", "cc", "ab", "bc"]
    assert reliability.kappa(near, "abc", ordered=True).value > reliability.kappa(near, "abc").value
    assert reliability.kappa(["yy"] * 9, "yn") is None


def test_each_kind_of_label_is_measured():
    exam = small_exam()
    exam.localizer = np.zeros((20, 30), np.uint8)
    mark_everything(history := History(exam))
    for bscan, left in ((2, 25), (2, 50), (4, 25)):
        box = [(left, 60), (left + 10, 60), (left + 10, 70), (left, 70)]
        mark(history, DRUSEN, lambda stroke: stroke.fill_polygon(box, 2), bscan)  # noqa: B023
    assert sizes.measure(exam, WORKING_SET, ZONE) == {"below_ilm_um": 30 * 4, "above_bruchs_um": 12 * 4}
    assert sizes.measure(exam, WORKING_SET, FOCI) == {"count": 2}
    wanted = {"count": 3, "thickness_um": 40, "section_area_mm2": 0.024, "area_mm2": 0.03, "volume_mm3": 0.0012}
    assert sizes.measure(exam, WORKING_SET, DRUSEN) == pytest.approx(wanted)
    assert sizes.measure(exam, WORKING_SET, BLEED) == {"count": 1, "area_mm2": None, "area_px": 50}
    exam.scans[0].geometry = replace(exam.scans[0].geometry, placed=True, axial_um=None)
    assert sizes.measure(exam, WORKING_SET, BLEED)["area_mm2"] == pytest.approx(0.03)
    assert sizes.measure(exam, WORKING_SET, DRUSEN)["volume_mm3"] is None


def make_study(folder, count, **team):
    for number in range(count):
        exam = small_exam((3, 96, 70))
        exam.localizer = np.zeros((20, 30), np.uint8)
        exam.scans[0].label_sets["Device"] = layered((3, 96, 70), 12)
        api.save(exam, folder / "scans" / f"{number}.h5")
    protocol_file.write(replace(PROTOCOL, team=replace(PROTOCOL.team, **team)), folder)
    return GradingStudy(folder)


def grade(folder, exam, who, work, signs=True):
    study = GradingStudy(folder)
    document = Document(study.start(exam, who))
    document.history.who, name = who, study.set_of(who)
    work(document.history, name)
    if signs:
        document.history.do(forms.sign_off(document.exam, name, study.protocol, who))
    document.save()
    document.close()
    return document.exam


def test_exams_are_dealt_evenly_with_the_share_graded_twice_and_started_ones_stay(tmp_path):
    study = make_study(tmp_path, 10, graders=("Ann", "Bo", "Di"), per_exam=1, regraded_share=0.2)
    assert Counter(map(len, study.graders.values())) == {1: 8, 2: 2}
    assert [row.assigned for row in study.progress()] == [4, 4, 4, 0]
    mine = [task.exam for task in study.queue("Ann")]
    for exam in mine:
        study.start(exam, "Ann")
    assert GradingStudy(tmp_path).graders == study.graders
    api.save(small_exam(), tmp_path / "new.h5")
    (tmp_path / mine[0]).unlink()
    protocol_file.write(replace(study.protocol, team=replace(study.team, graders=("Ed", "Ann"))), tmp_path)
    later = GradingStudy(tmp_path)
    assert {task.exam for task in later.queue("Ann") if task.status == "Started"} == set(mine)
    assert all(later.graders.values())
    assert protocol_file.read(tmp_path / "protocol-1.toml") == study.protocol


def test_a_renamed_scan_is_still_one_exam_and_a_copy_or_another_scan_is_not(tmp_path):
    make_study(tmp_path, 2)
    api.save(small_exam(), tmp_path / "a new one.h5")
    for exam in ("scans/0.h5", "scans/1.h5"):  # These have the same pixels.
        grade(tmp_path, exam, "Ann", mark_everything)
    before = GradingStudy(tmp_path)
    (tmp_path / "scans").rename(tmp_path / "baseline")
    after = GradingStudy(tmp_path)
    assert after.graders == before.graders
    assert after.progress() == before.progress()
    assert after.sources["scans/1.h5"] == tmp_path / "baseline/1.h5"
    grade(tmp_path, "scans/0.h5", "Bo", mark_everything)
    assert GradingStudy(tmp_path).final("scans/0.h5") == "Ann"
    shutil.copy(tmp_path / "baseline/0.h5", tmp_path / "repeat.h5")
    assert set(GradingStudy(tmp_path).graders) == {*before.graders, "repeat.h5"}


def test_a_damaged_grading_of_a_scan_that_is_gone_takes_no_other_scans_place(tmp_path):
    study = make_study(tmp_path, 2)
    study.start("scans/0.h5", "Ann").write_bytes(b"")
    (tmp_path / "scans/0.h5").unlink()
    (tmp_path / "scans/1.h5").write_bytes((tmp_path / "scans/1.h5").read_bytes()[:3000])
    assert "scans/0.h5" not in GradingStudy(tmp_path).sources


@pytest.mark.parametrize("masked", [True, False])
def test_a_masked_graders_file_holds_no_one_elses_work_before_sign_off(tmp_path, masked):
    make_study(tmp_path, 1, masked=masked)
    document = Document(tmp_path / "scans/0.h5")
    document.history.who = "Zoe"
    dab(document.history)
    document.close()
    grade(tmp_path, "scans/0.h5", "Ann", mark_everything)
    sets = grade(tmp_path, "scans/0.h5", "Bo", mark_everything).scans[0].label_sets
    assert set(sets) == {"Device", "Grader Bo", *([] if masked else [WORKING_SET, "Grader Ann"])}
    assert "Grader Ann" in api.load(GradingStudy(tmp_path).start("scans/0.h5", "Bo")).scans[0].label_sets


@pytest.fixture
def graded(tmp_path):
    """Bo differs a little everywhere, and beyond the limits in exam 3."""
    make_study(tmp_path, 4)
    for number, given in enumerate(("None", "Mild", "Severe", "Severe")):
        own = {"row": 42.0 + 3 * number, "right": 24 + 4 * number, "grade": given}
        other = own | ({"row": own["row"] + 1} if number < 3 else {"row": 60.0, "right": 13, "grade": "Mild"})
        for who, how in (("Ann", own), ("Bo", other)):
            grade(tmp_path, f"scans/{number}.h5", who, lambda history, name: mark_everything(history, name, **how))  # noqa: B023
    return tmp_path


def test_only_disputes_beyond_the_limits_go_to_the_adjudicator_and_again_after_a_reopening(graded):
    study, exam = GradingStudy(graded), "scans/3.h5"
    assert [(task.exam, task.status) for task in study.queue("Cy")] == [(exam, "To do")]
    assert [(dispute.words, dispute.bscan) for dispute in study.disputes(exam)] == [
        ("Grade: Severe or Mild", None),
        ("Ellipsoid zone: 36 µm apart", 1),
        ("Drusen: Dice 0.21", 1),
    ]
    assert (study.final("scans/0.h5"), study.final(exam)) == ("Ann", None)
    settled = grade(graded, exam, "Cy", lambda history, name: answer(history, GRADE, "Mild", name=name))
    assert settled.scans[0].label_sets["Adjudicated"].extras[1][ZONE.key].values[0] == 55.5
    assert GradingStudy(graded).final(exam) == "Cy"
    grade(graded, exam, "Bo", lambda history, name: history.do(forms.reopen(history.exam, name, "Bo", "Again")))
    assert GradingStudy(graded).queue("Cy")[0].status == "To do"
    assert GradingStudy(graded).final(exam) is None
    again = grade(graded, exam, "Cy", lambda history, name: None)
    assert forms.form_of(again, "Adjudicated").answers["grade"] == "Mild"
    assert GradingStudy(graded).final(exam) == "Cy"


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_the_commands_give_progress_results_and_agreement(graded, command, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    _, people, _ = command("study", "status", graded)
    assert [(row["who"], row["signed_off"]) for row in people] == [("Ann", 4), ("Bo", 4), ("Cy", 0)]
    code, (result,), _ = command("study", "agreement", graded, "Ann", "Bo", "-o", out / "a.pdf", "--csv", out / "a.csv")
    assert (code, result["exams"]) == (0, 4)
    assert (out / "a.pdf").read_bytes().startswith(b"%PDF")
    values = {(row["item"], row["statistic"]): row["value"] for row in rows_of(out / "a.csv")}
    assert float(values["Ellipsoid zone: depth below the ILM, µm", "bias"]) == -12
    assert float(values["Drusen", "dice"]) == pytest.approx((3 + 6 / 29) / 4, abs=1e-5)
    assert float(values["Grade", "weighted_kappa"]) == pytest.approx(1 - 0.25 / 0.875, abs=1e-5)
    _, (device,), _ = command("study", "agreement", graded, "Ann", "Device")
    assert {one["name"]: round(one["mean"], 2) for one in device["overlaps"]}["RNFL, prelamina"] == 0.91
    assert not device["answers"]
    assert "no label set named Zed" in command("study", "agreement", graded, "Ann", "Zed")[2]
    assert cli.main(["study", "export", str(graded), "-o", str(out / "all"), "--masks"]) == 0
    first = rows_of(out / "all/gradings.csv")[0]
    assert (first["final"], first["answer_grade"], first["label_foci_count"]) == ("True", "None", "2")
    assert rows_of(out / "all/bscans.csv")[0]["answer_fluid"] == "Yes"
    assert nibabel.load(out / "all/masks/Ann/scans/0.h5/drusen.nii.gz").get_fdata().sum() == 140


def test_a_new_study_gets_the_glaucoma_protocol_once(tmp_path):
    words = ["study", "new", str(tmp_path), "--graders", "Ann"]
    assert (cli.main(words), cli.main(words)) == (0, 1)
    assert protocol_file.read(tmp_path).team.graders == ("Ann",)
