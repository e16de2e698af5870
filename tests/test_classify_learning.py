"""Training and evaluating classifiers, on exams and on tables of sectors, from the command line and the window."""

import csv
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from pypdf import PdfReader
from sklearn.metrics import roc_auc_score

from driver import Driver
from oct_studio import api, cli
from oct_studio.core.facts import facts_of, revise
from oct_studio.learn import vgg
from oct_studio.learn.cards import read_card
from oct_studio.simulate import Pose, Sitting, Visit, make_eye
from oct_studio_plugins.classify import pictures
from oct_studio_plugins.classify.aligned_maps import Sampling, align
from oct_studio_plugins.classify.estimate import NotAssessable
from oct_studio_plugins.classify.parameters import PICTURES, Inputs
from oct_studio_plugins.classify.table import classify_table
from oct_studio_plugins.classify.train import fitting, statistics

HEADER = [
    "patient",
    "diagnosis",
    "age",
    *(f"{m}_{s}" for m in ("rnfl", "mrw") for s in ["g", "t", "ts", "ns", "n", "ni", "ti"]),
]
USUAL = np.array([98, 70, 128, 112, 82, 110, 149, 336, 239, 321, 374, 374, 412, 352])


def sitting(seed, ill, side="OD"):
    damage = {"severity": 0.5, "defect": "arcuate", "hemisphere": "inferior"} if ill else {}
    eye = make_eye(seed, "glaucoma" if ill else "healthy", side=side, age=60, **damage)
    return Sitting(Visit(0.0, eye, Pose()), f"P{seed}")


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("cohort"), ["Path;Diagnosis"]
    for seed in range(12):
        api.save(sitting(seed, seed % 2).map_exam("wide"), folder / f"{seed}.h5")
        lines.append(f"{seed}.h5;{['Healthy', 'GLAUCOMA'][seed % 2]}")
    (folder / "eyes.csv").write_text("\n".join([*lines, "absent.h5;"]))
    return folder / "eyes.csv"


@pytest.fixture
def table(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "sectors.csv"
    rows = [
        [i // 2, ["healthy", "glaucoma"][ill], 52, *(USUAL * (1 - 0.35 * ill) * rng.normal(1, 0.05, 14)).round()]
        for i in range(24)
        for ill in [i >= 12]
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([HEADER, *rows])
    return path


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """VGG-16's layers with three channels each, which only pass the picture on."""
    folder, passing = tmp_path_factory.mktemp("vgg"), torch.nn.init.dirac_(torch.empty(3, 3, 3, 3))
    layers = {f"features.{place}": passing for place in (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)}
    layers["pre_logits.fc1"] = torch.eye(147).view(147, 3, 7, 7)
    tensors = {f"{name}.weight": weight.clone() for name, weight in layers.items()}
    tensors |= {f"{name}.bias": torch.zeros(len(weight)) for name, weight in layers.items()}
    safetensors.torch.save_file(tensors, folder / vgg.FILE)
    return folder


def train(*words):
    return cli.main([str(word) for word in words])


def test_leaving_out_by_patient_hides_the_fellow_eye():
    rng = np.random.default_rng(0)
    features, glaucoma = rng.normal(size=(30, 1, 8)).repeat(2, axis=0), (np.arange(30) % 2 == 1).repeat(2)
    by_eye, by_patient = (
        fitting.held_out_votes(fitting.Samples(features, glaucoma, patients), rng)
        for patients in (np.arange(60), np.arange(30).repeat(2))
    )
    assert statistics.auc(by_eye, glaucoma) > 0.95 and statistics.auc(by_patient, glaucoma) < 0.7


def test_a_forest_credits_the_feature_that_matters_and_is_never_certain():
    rng = np.random.default_rng(0)
    features, glaucoma = rng.normal(size=(40, 1, 5)), np.arange(40) % 2 == 1
    features[glaucoma, 0, 3] += 6
    samples = fitting.Samples(features, glaucoma, np.arange(40))
    trees = fitting.grow_forest(samples, fitting.held_out_votes(samples, rng), rng)
    vote, moved = trees.vote(features[1, 0])
    assert len(trees.value) == 200 and moved.argmax() == 3
    assert trees.start + moved.sum() == pytest.approx(vote, abs=1e-5)
    assert 0.8 < trees.probability(vote) < 0.999 and trees.probability(trees.vote(features[0, 0])[0]) < 0.2


def test_age_earns_no_credit_within_age_bands():
    rng = np.random.default_rng(0)
    ages = rng.choice([30.0, 55.0, 75.0], 300)
    glaucoma, noise = rng.random(300) < ages / 100, rng.normal(size=300).round(1)
    assert statistics.auc(noise, glaucoma) == pytest.approx(roc_auc_score(glaucoma, noise))
    assert statistics.auc(ages, glaucoma) > 0.65 and statistics.auc(ages, glaucoma, ages) == 0.5
    assert statistics.sensitivity_at(0.95, np.r_[np.arange(20), 18, 18.5], np.arange(22) >= 20) == 0.5


def test_the_six_pictures_show_an_inferior_defect_at_the_bottom_left_of_either_eye():
    def drawn(exam, name, area="wide"):
        return pictures.picture(align(api.measure(exam), Sampling()), Inputs(name, area), 64)

    for side in ("OD", "OS"):
        healthy, ill = (sitting(4, ill, side).map_exam("wide") for ill in (False, True))
        for name in set(PICTURES) - {"en-face"}:
            change = np.abs(drawn(ill, name) - drawn(healthy, name)).sum(axis=-1)
            assert change[32:].sum() > 1.3 * change[:32].sum(), name
    healthy, ill = (drawn(sitting(4, ill, "OS").scan_exam("disc"), "en-face", "disc") for ill in (False, True))
    darker = (healthy - ill)[..., 0].reshape(2, 32, 2, 32).mean(axis=(1, 3))
    assert darker.argmax() == 2
    exam = sitting(4, False).map_exam("wide")
    with pytest.raises(NotAssessable, match="B-scans"):
        drawn(exam, "en-face")
    with pytest.raises(NotAssessable, match="age"):
        drawn(revise(exam, api.Facts(**facts_of(exam).known | {"age": None})), "rnfl-probability")
    with pytest.raises(NotAssessable, match="too little of the wide area"):
        drawn(sitting(4, False).map_exam("disc"), "rnfl-thickness")


@pytest.mark.parametrize("picture", [None, "rnfl-probability"])
def test_a_model_trained_on_a_manifest_classifies_other_exams(picture, manifest, backbone, command, tmp_path, capsys):
    source = ["--backbone", backbone] if picture else []
    words = ["classify-train", "--reads", picture, *source] if picture else ["train", "classify"]
    assert train(*words, "--manifest", manifest, "-o", tmp_path / "mine") == 0
    assert "1 left out. The diagnosis is empty." in capsys.readouterr().out
    assert train(*words, "--manifest", manifest, "-o", tmp_path / "mine") == 1
    for ill in (False, True):
        seed = int(ill) if picture else 20  # The toy backbone can only recognise an eye that it has seen, mirrored.
        api.save(sitting(seed, ill, "OS").map_exam("wide"), tmp_path / f"{ill}.h5")
        (found,) = command("classify", tmp_path / f"{ill}.h5", "--model", tmp_path / "mine", *source)[1]
        assert found["flagged"] == ill and "12 simulated scans" in found["note"] and "mine" in found["model"]
        assert found["start"] + sum(found["regions"].values()) == pytest.approx(found["probability"], abs=0.01)


def test_the_backbone_is_fetched_only_on_request(monkeypatch, tmp_path):
    asked = []

    def download(repository, name, local_files_only):
        asked.append(local_files_only)
        raise OSError("absent")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for source, words in (("", "download"), (tmp_path, "There is no"), (vgg.DOWNLOAD, "Cannot download")):
        with pytest.raises(api.UserError, match=words):
            vgg.weights_file(source)
    assert asked == [True, False]
    (tmp_path / vgg.FILE).write_text("not weights")
    with pytest.raises(api.UserError, match="does not hold"):
        vgg.Vgg(vgg.weights_file(tmp_path), torch.device("cpu"))


def test_the_evaluation_sets_classifiers_beside_criteria(manifest, command, tmp_path):
    code, rows, _ = command("classify-evaluate", "--manifest", manifest, "--repeats", 2, "-o", tmp_path / "roc.pdf")
    by_name = {row["method"]: row for row in rows}
    assert code == 0 and by_name["Maps, BundleNet"]["auc"] > 0.95 and by_name["Maps, BundleNet"]["glaucoma"] == 6
    assert {"An RNFL quadrant below 5%", "24-2 cluster", "10-2 MD at 5%", "Maps, not retrained"} <= set(by_name)
    best = max(row["accuracy"] for row in rows if row["kind"] == "classifier")
    assert by_name["24-2 cluster"]["gain"] == pytest.approx(best - by_name["24-2 cluster"]["accuracy"], abs=1e-3)
    text = PdfReader(tmp_path / "roc.pdf").pages[0].extract_text()
    assert "ROC curves" in text and "simulated" in text


def test_unusable_cohorts_and_options_are_refused(manifest, table, tmp_path, capsys):
    (few := manifest.with_name("few.csv")).write_text("path,diagnosis\n0.h5,healthy\n1.h5,glaucoma\n")
    (unsure := manifest.with_name("unsure.csv")).write_text("path,diagnosis\n0.h5,suspect\n")
    for words, message in (
        (["train", "classify", "--manifest", few], "at least 5 patients"),
        (["train", "classify", "--manifest", unsure], "not 'suspect'"),
        (["train", "classify", manifest.with_name("0.h5")], "carry no diagnosis"),
        (["train", "classify", table, "--steps", 5], "--steps does not apply"),
        (["classify-train", table, "--reads", "combined"], "made from exams"),
        (["classify-train", table, "--area", "disc"], "only to the paper's pictures"),
    ):
        assert train(*words, "-o", tmp_path / "model") == 1
        assert message in capsys.readouterr().err and not (tmp_path / "model").exists()
    assert train("classify-table", table, "-o", table, "--force") == 1


def test_a_table_trains_a_model_and_is_classified_row_by_row(table, command, tmp_path, capsys):
    assert train("train", "classify", table, "-o", tmp_path / "mine") == 0
    capsys.readouterr()
    assert read_card(tmp_path / "mine").network["maps"]["sentence"] == "Learned from simulated eyes only."
    for model in ("", tmp_path / "mine"):
        code, records, _ = command("classify-table", table, "--model", model)
        assert code == 0 and [record["flagged"] for record in records] == [False] * 12 + [True] * 12

    odd = tmp_path / "odd.csv"
    odd.write_text("My clinic\n\nRim3.5.G;BMO.G;Age\n61,5;;70\n;;\nthin;300;70\n-4;300;70\nNA;NA;70\n")
    code, (mean, word, negative, empty), _ = command("classify-table", odd)
    assert code == 1 and mean["flagged"] and (mean["reads"], mean["regions"]) == ("mean RNFL", {})
    assert "'thin'" in word["error"] and "between" in negative["error"]
    assert empty["error"] is None and empty["probability"] is None


def test_one_table_of_sectors_serves_classify_and_fields(command, tmp_path):
    rows = ["Patient,Age (years),G,T,TS,NS,N,NI,TI", ",years,µm,µm,µm,µm,µm,µm,µm", "a,60,61,55,70,65,55,60,70"]
    rows += ["Mean,60,61,55,70,65,55,60,70", "Exported on Monday,,,,,,,,", "```"]
    (tmp_path / "t.csv").write_text("\n".join(rows), "utf-8")
    (classified,), (predicted,) = (
        command(*c, tmp_path / "t.csv")[1] for c in (["classify-table"], ["fields", "predict"])
    )
    assert classified["flagged"] and classified["criteria"]["rnfl_mean"] and predicted["md_db"] < -3
    (tmp_path / "t.csv").write_text("rnfl_g,age\n0,60\n0.095,60")
    assert ["between 10 and 300" in r["error"] for r in command("classify-table", tmp_path / "t.csv")[1]] == [True] * 2


def test_other_names_of_the_sectors_give_the_same_answers(cases, tmp_path):
    path = cases / "tables/sectors_st_it.csv"
    header, rows = path.read_text().split("\n", 1)
    for other in ("st", "sn", "in", "it"):
        header = header.replace(f"rnfl_{other}", f"rnfl_{other[::-1]}")
    (tmp_path / "usual.csv").write_text(f"{header}\n{rows}")
    given, usual = classify_table(path), classify_table(tmp_path / "usual.csv")
    assert [row["reads"] for row in given] == ["RNFL by sector"] * 3
    assert [row["probability"] for row in given] == [row["probability"] for row in usual]
    assert [row["flagged"] for row in given] == [False, True, False]
    assert [(row["patient"], row["eye"]) for row in given] == [("P1", "OD"), ("P2", "OS"), ("P3", "OD")]


def test_dates_that_are_not_needed_may_be_ambiguous(tmp_path):
    (tmp_path / "t.csv").write_text("patient,date,rnfl_g\na,01/02/2020,55")
    assert classify_table(tmp_path / "t.csv")[0]["flagged"]


def test_codes_for_missing_sectors_give_no_probability(cases, command, tmp_path):
    code, records, _ = command("classify-table", cases / "tables/sectors_codes.csv", "--csv", tmp_path / "out.csv")
    healthy, zeros, nines, diseased = records
    assert code == 1
    assert healthy["probability"] < healthy["prevalence"]
    assert diseased["probability"] > 0.9
    for record in (zeros, nines):
        assert record.get("probability") is None
        assert "missing value" in record["error"]
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        last = list(csv.DictReader(file))[-1]
    assert float(last["probability_low"]) < float(last["probability"]) < float(last["probability_high"])


def test_the_shipped_recipe_runs(data, command, tmp_path, capsys):
    (tmp_path / "tables").mkdir()
    shutil.copytree(data / "maps", tmp_path / "maps")
    lines = (data / "tables/spectralis_sectors.csv").read_text().splitlines()
    (tmp_path / "tables/spectralis_sectors.csv").write_text("\n".join(lines[:90]))
    assert train("train", "classify", "--data", tmp_path, "--steps", 3, "-o", tmp_path / "new") == 0
    capsys.readouterr()
    api.save(sitting(0, False).map_exam("disc"), tmp_path / "exam.h5")
    assert 0 < command("classify", tmp_path / "exam.h5", "--model", tmp_path / "new")[1][0]["probability"] < 1


def test_the_window_classifies_trains_and_evaluates(qtbot, manifest, table, tmp_path):
    app = Driver(qtbot)
    api.save(sitting(20, True).map_exam("wide"), tmp_path / "exam.h5")
    app.open(tmp_path / "exam.h5")
    page, panel = app.window.pages.turn_to("Classify"), app.window.plugin_panels["classify"]
    app.wait(lambda: "Press Classify" in page.view.notice)
    app.run("classify")
    app.wait(lambda: page.view.figure is not None and page.view.is_current)
    shown = json.dumps([text.get_text() for text in page.view.figure.texts])
    assert "Probability of glaucoma" in shown and "simulated eyes" in shown and "24-2 cluster test" in shown
    assert not page.stale.isVisible()

    for button in (panel.train_button, panel.evaluate_button):
        app.will_choose(table)
        with qtbot.waitSignal(app.window.jobs.ended, timeout=120_000):
            app.click(button)
    assert "24 real scans" in read_card(tmp_path / panel.values["model"]).network["sectors"]["sentence"]
    app.wait(lambda: panel.evaluation.view.figure is not None)
    assert len(panel.evaluation.view.figure.axes[0].lines) > 4
    panel.evaluation.accept()
    app.close()
