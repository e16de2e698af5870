"""The Field plugin: prediction, progression, forecasting, and their commands."""

import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader
from sklearn.metrics import roc_auc_score

from oct_studio import api
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam
from oct_studio.core.field import POINTS_DEG, SCORED, VisualField
from oct_studio.formats import tables
from oct_studio.learn.cards import read_card
from oct_studio.learn.public_maps import topcon_eyes
from oct_studio.measure.perimetry.field_normals import normal_db
from oct_studio.measure.statistics import scoring
from oct_studio.pipeline.study import Study
from oct_studio.plugin import registry
from oct_studio.plugin.contract import Training
from oct_studio.simulate import field_of, make_eye, map_eye, scan_eye, true_deviation_db
from oct_studio_plugins.field.job import sector_predictor
from oct_studio_plugins.field.progression import progression_of
from oct_studio_plugins.field.train.cohort import read_cohort

UPPER = POINTS_DEG["24-2"][SCORED["24-2"], 1] > 0
HEALTHY_UM = [70, 128, 112, 81, 110, 149]


def quiet(*_):
    pass


def map_exam(eye, pattern="disc", **details):
    picture = map_eye(eye, pattern, shape=(90, 120) if pattern == "wide" else (80, 80)).measured
    return Exam(maps=[picture], details=Details(eye.side, age=eye.age, simulated=True, **details))


def wedge(side):
    return make_eye(7, "glaucoma", side=side, severity=0.6, defect="arcuate", hemisphere="inferior")


def series(db_per_year, count=6, **facts):
    """Yearly tests with a little noise."""
    noise = np.random.default_rng(1).normal(0, 0.3, (count, 54))
    unknown = np.full(54, np.nan)
    return [
        VisualField(
            "24-2",
            normal_db("24-2", 60) + db_per_year * i + noise[i],
            unknown,
            age=60,
            date=f"{2010 + i}-01-01",
            **facts,
        )
        for i in range(count)
    ]


@pytest.fixture(scope="module")
def cohort():
    """24 people. Those with thin RNFL go on to lose 2 dB a year."""
    exams = []
    for seed in range(24):
        eye = make_eye(seed, "glaucoma", severity=0.75 if seed % 2 else 0.05, defect="diffuse")
        exam = map_exam(eye, patient=f"p{seed}", date="2010-01-01")
        if seed % 3 == 0:
            exam.maps[0].values[4:22] = 0
        tests = [field_of(eye, seed=year) for year in range(6)]
        exam.fields = [
            replace(test, date=f"{2010 + year}-01-01", deviation_db=test.deviation_db - 2 * year * (seed % 2))
            for year, test in enumerate(tests)
        ]
        exams.append(exam)
    return exams


@pytest.fixture(scope="module")
def cohort_folder(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohort")
    for number, exam in enumerate(cohort):
        api.save(exam, folder / f"{number}.h5")
    return folder


@pytest.mark.parametrize("side", ["OD", "OS"])
@pytest.mark.parametrize("kind", ["disc", "wide", "cube", "circle", "radial"])
def test_inferior_loss_predicts_a_superior_defect(side, kind, monkeypatch):
    monkeypatch.setattr("oct_studio_plugins.field.job.pdf_of", lambda *_: b"")
    eye = wedge(side)
    if kind in ("disc", "wide"):
        exam = map_exam(eye, kind)
    else:
        sizes = {"cube": (50, 100), "circle": (1, 256), "radial": (24, 200)}
        exam = Exam([scan_eye(eye, "disc" if kind == "cube" else kind, size=sizes[kind])], Details(side))
    by_default = api.field(exam)
    assert by_default["method"] == "circle"
    assert np.array(by_default["td_db"])[UPPER].mean() < np.array(by_default["td_db"])[~UPPER].mean() - 2
    values = api.run("field", exam, method="circle" if kind in ("circle", "radial") else "map").values
    points = np.array(values["td_db"])
    assert points[UPPER].mean() < points[~UPPER].mean() - 3
    assert values["md_interval_db"][0] < true_deviation_db(eye).mean() < values["md_interval_db"][1] < 0
    assert (np.array(values["td_low_db"]) <= points).all() and (points <= values["td_high_db"]).all()
    assert exam.findings["field"].values["md_db"] == values["md_db"]


def test_the_command_gives_a_mirrored_left_eye_the_same_field_and_marks_its_printout(command, tmp_path):
    values = map_exam(wedge("OD")).maps[0].values
    np.save(tmp_path / "OD.npy", values)
    np.save(tmp_path / "OS.npy", values[:, ::-1])
    right, left = (
        command("field", tmp_path / f"{eye}.npy", "--size-mm", 6, 6, "--eye", eye, "-o", tmp_path / f"{eye}.pdf")[1][0]
        for eye in ("OD", "OS")
    )
    assert len(right["td_db"]) == 52 and right["td_db"] == pytest.approx(left["td_db"], abs=0.1)
    text = PdfReader(tmp_path / "OS.pdf").pages[0].extract_text()
    assert "PREDICTED from OCT, not measured" in text and "simulated eyes" in text and "left eye" in text


def test_no_field_is_predicted_without_an_eye_or_from_too_little_map():
    unknown, blank = replace(map_exam(wedge("OD")), details=Details()), map_exam(wedge("OD"))
    blank.maps[0].values[np.isfinite(blank.maps[0].values) & (np.arange(80) < 55)] = 0
    for exam, words in ((unknown, "eye is unknown"), (blank, "missing data in")):
        values = api.run("field", exam).values
        assert values["md_db"] is None and values["td_db"] is None and words in values["note"]


def test_a_wide_map_is_checked_against_its_eye_and_may_have_its_disc_assumed():
    exam = map_exam(wedge("OD"), "wide")
    assert "Check the eye" in api.run("field", replace(exam, details=Details("OS"))).values["note"]
    exam.maps = [replace(exam.maps[0], values=np.full((90, 120), 25.0))]
    values = api.run("field", exam).values
    assert values["disc_assumed"] and values["md_db"] < -20


def test_at_the_devices_floor_the_interval_reaches_the_bottom(from_sectors):
    thin = [50, 70, 70, 55, 65, 65]
    cirrus, spectralis = from_sectors(thin, "Zeiss Cirrus"), from_sectors(thin, "Spectralis")
    assert cirrus["at_floor"]
    assert {cirrus["md_interval_db"][0], *cirrus["td_low_db"]} == {-35}
    assert not spectralis["at_floor"]
    assert spectralis["md_interval_db"][0] > -25


def test_real_blind_eyes_are_not_called_moderate_and_a_thick_macula_changes_nothing(data):
    eyes = {eye.person: eye.exam for eye in topcon_eyes(data)}
    blind = api.run("field", eyes["topcon-OCT018"])
    assert blind.record.macula_used
    assert blind.record.md_db < -26
    assert "cannot tell how much worse" in eyes["topcon-OCT018"].findings["field"].summary
    arcuate = eyes["topcon-OCT009"]
    assert api.field(arcuate)["td_db"] == api.field(arcuate, method="circle")["td_db"]


def test_progression_tells_people_apart_and_counts_only_reliable_tests(command, cases):
    records = command("fields", "progression", cases / "tables" / "fields_patid.csv", "--point-order", "right-eye")[1]
    assert [(record["patient"], record["verdict"]) for record in records] == [
        ("S1", "progressing"),
        ("S2", "none-found"),
        ("S3", "none-found"),
    ]
    assert "This eye has 3" in command("fields", "progression", cases / "tables" / "fields_fp_rate.csv")[1][0]["error"]


def test_the_command_leaves_tests_out_starts_anew_and_refuses_two_peoples_ages(command, tmp_path):
    def follow(ages, *flags):
        rows = [[f.date, age, *f.threshold_db.round(1)] for f, age in zip(series(-2, 8), ages, strict=True)]
        tables.write_rows([["date", "age", *(f"l{i + 1}" for i in range(54))], *rows], tmp_path / "t.csv")
        return command("fields", "progression", tmp_path / "t.csv", "--eye", "OD", *flags)[1][0]

    record = follow(range(60, 68), "--baseline", "2011-01-01", "--leave-out", "2013-01-01", "--csv", tmp_path / "r.csv")
    assert (record["fields"], record["left_out"], record["years"]) == (6, 2, 6)
    assert record["projection"]["age"] == pytest.approx(72, abs=0.1)
    assert tables.read_records(tmp_path / "r.csv", "verdict")[0]["verdict"] == "progressing"
    assert "not one person's" in follow([60, 75, 62, 77, 64, 79, 66, 81])["error"]


def test_a_blink_is_not_taken_for_disease():
    exam = map_exam(make_eye(2))
    exam.maps[0].values[10:22] = 0
    values = api.run("field", exam).values
    assert values["md_db"] > -3.5 and values["measured_share"] < 0.9


@pytest.fixture(scope="module")
def from_sectors():
    return sector_predictor()


@given(st.lists(st.floats(25, 180), min_size=6, max_size=6), st.integers(0, 5))
def test_a_thinner_sector_never_predicts_a_better_field(from_sectors, sectors, which):
    thinner = [um - 10 * (index == which) for index, um in enumerate(sectors)]
    assert (np.array(from_sectors(thinner)["td_db"]) <= np.array(from_sectors(sectors)["td_db"]) + 0.011).all()


def test_a_sector_table_gets_a_line_per_row_and_a_forecast_comes_with_its_auc(command, tmp_path):
    tables.write_rows(
        [["Patient", "T", "TS", "NS", "N", "NI", "TI"], ["a", *HEALTHY_UM], ["b", 70, "", 1, 1, 1, 1]],
        tmp_path / "s.csv",
    )
    code, (healthy, gap), _ = command("fields", "predict", tmp_path / "s.csv")
    assert code == 1 and healthy["md_db"] > -3 and healthy["forecast"] is None and "TS" in gap["error"]
    forecast = command("fields", "predict", tmp_path / "s.csv", "--forecast", "field-grape")[1][0]["forecast"]
    for found in forecast["criteria"].values():
        low, high = found["auc_interval"]
        assert 0 < found["probability"] < 1 and low < found["auc"] < high and found["beats_chance"] == (low > 0.5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_agrees_with_the_cpu():
    cpu, cuda = (api.run("field", map_exam(wedge("OD")), device=device).values for device in ("cpu", "cuda"))
    assert cpu["td_db"] == pytest.approx(cuda["td_db"], abs=0.05)


@pytest.mark.parametrize(
    ("db_per_year", "met"),
    [
        (0, []),
        (2, []),
        (-0.4, ["md"]),
        (np.where(np.isin(np.arange(54), [20, 21, 22]), -3, 0), ["md", "td_pointwise", "vfi"]),
        (np.where(np.arange(54) < 27, -3, 0), ["md", "md_fast", "td_pointwise", "vfi"]),
    ],
)
def test_the_four_criteria(db_per_year, met):
    assert [name for name, is_met in progression_of(series(db_per_year)[::-1]).labels.items() if is_met] == met


def test_a_series_must_be_long_and_reliable():
    for fields in (series(-2, 4), series(-2, 4) * 2, series(-2, false_positives=0.3)):
        with pytest.raises(UserError, match="5 reliable"):
            progression_of(fields)
    assert progression_of([*series(0), *series(-3, 7, false_positives=0.3)[-1:]]).record.left_out == 1


@given(st.integers(0, 999))
def test_the_auc_matches_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    true, scores = np.arange(9) % 2, rng.integers(0, 4, 9)
    assert scoring.auc(true, scores) == pytest.approx(roc_auc_score(true, scores))


@given(st.lists(st.sampled_from("abcdefg"), min_size=1, max_size=20))
def test_folds_test_each_row_once_and_never_split_a_person(people):
    folds = list(scoring.folds(people, list(range(len(people))), 3))
    assert sorted(row for _, test in folds for row in test) == list(range(len(people)))
    assert not any({people[row] for row in train} & {people[row] for row in test} for train, test in folds)


def test_real_retests_are_seldom_called_progressing(data):
    benchmark = SimpleNamespace(
        **runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "field_progression.py"))
    )
    labels = [progression_of(benchmark.spread_over(tests, 5.5)).labels for tests in benchmark.retested_eyes(data)]
    assert np.mean([list(each.values()) for each in labels], axis=0).max() < 0.05


def test_a_table_is_shown_attached_and_followed(command, tmp_path):
    fields = series(-2)
    rows = [["p", "OS", field.date, 60, *field.threshold_db.round()] for field in fields]
    header = ["id", "eye", "date", "age", *(f"l{i + 1}" for i in range(54))]
    table, exam = tmp_path / "fields.csv", tmp_path / "exam.h5"
    tables.write_rows([header, *rows, ["q", *rows[0][1:]]], table)
    api.save(map_exam(wedge("OS"), patient="p"), exam)
    assert "--point-order" in command("fields", "show", table)[1][0]["error"]
    code, shown, _ = command("fields", "show", table, "--point-order", "right-eye")
    assert code == 0 and len(shown) == 7 and shown[3]["md_db"] == pytest.approx(-6, abs=0.3)
    attach = ("fields", "attach", exam, table, "--point-order", "right-eye", "-o", exam)
    assert "--force" in command(*attach)[1][0]["error"]
    assert command(*attach, "--force")[1][0]["attached"] == 6
    (found,) = command("fields", "progression", exam)[1]
    assert found["progressing"]["md_fast"] and (found["patient"], found["eye"]) == ("p", "OS")


def test_a_field_goes_with_a_scan_only_within_thirty_days():
    exams = [map_exam(wedge("OD"), patient="p", date=date) for date in ("2010-01-20", "2011-06-01")]
    first, second = read_cohort(Study.of_exams(exams), quiet, series(-2, patient="p", eye="OD"))
    assert first.field_db[0] == pytest.approx(0, abs=0.2) and first.labels["md_fast"]
    assert second.field_db is None and second.labels is None


def test_a_model_adapts_to_a_users_exams(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("oct_studio_plugins.field.train.fitting._SECTOR_STEPS", 10)
    monkeypatch.setattr(scoring, "_RESAMPLES", 20)
    card = registry.find("field").train(Training(tmp_path, exams=cohort, steps=3), quiet)
    assert card == read_card(tmp_path) and "24 eyes held out by person, auto" in card.figures[0]["what"]
    assert api.run("field", map_exam(wedge("OD")), model=str(tmp_path)).values["md_db"] < -3
    with pytest.raises(UserError, match="There are 5"):
        registry.find("field").train(Training(tmp_path, exams=cohort[:5]), quiet)


@pytest.mark.parametrize("method", ["circle", "map"])
def test_a_forecaster_learns_a_cohort_whose_thin_eyes_progress(command, cohort_folder, tmp_path, method, monkeypatch):
    monkeypatch.setattr(scoring, "_RESAMPLES", 100)
    code, (card,), _ = command(
        "fields", "train-forecast", cohort_folder, "--method", method, "--steps", 25, "-o", tmp_path
    )
    assert code == 0 and card["learned_from_simulation"]
    thick, thin = (
        api.run("field", api.load(cohort_folder / f"{n}.h5"), forecast=str(tmp_path)).values["forecast"] for n in (2, 1)
    )
    fast = thin["criteria"]["md_fast"]
    assert fast["beats_chance"] and fast["probability"] > thick["criteria"]["md_fast"]["probability"]


def test_the_comparison_reports_both_tasks_with_and_without_filling(command, cohort_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_RESAMPLES", 20)
    code, rows, notes = command("fields", "compare", cohort_folder, "--steps", 3, "-o", tmp_path / "table.csv")
    assert code == 0 and "24 have a gradable map" in notes and "simulated" in notes
    found = {tuple(row[key] for key in ("model", "outcome", "measure", "artifact_ratio")): row for row in rows}
    whole, spoilt = found["circle", "md", "r2", "all"], found["map", "td", "mae_db", "over 20%"]
    assert whole["with"] > 0.3 and whole["with_interval"][0] < whole["with"] < whole["with_interval"][1]
    assert spoilt["exams"] == 8 and spoilt["difference"] == pytest.approx(spoilt["with"] - spoilt["without"], abs=0.002)
    assert found["circle", "md_fast", "auc", "all"]["without"] > 0.8
    assert len(tables.read_records(tmp_path / "table.csv", "difference_low")) == len(rows)
