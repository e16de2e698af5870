import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from makers import dab, small_exam, state
from oct_studio import api, cli
from oct_studio.formats.store.document import Document


@pytest.fixture
def cube(tmp_path):
    np.save(tmp_path / "cube.npy", small_exam().scans[0].pixels)
    return tmp_path / "cube.npy"


def test_info_says_only_what_is_known(command, cube):
    _, (bare,), _ = command("info", cube)
    assert (bare["shape"], bare["spacing_um"], bare["eye"]) == ([5, 96, 70], [None, None, None], None)
    _, (told,), _ = command("info", cube, "--axial-um", "3,9", "--size-mm", 7, 1, "--eye", "left")
    assert (told["spacing_um"], told["eye"], told["origins"]["eye"]) == ([200, 3.9, 100], "OS", "typed")


def test_what_a_file_says_stands(command, data, caplog):
    _, (record,), _ = command("info", data / "vol/line_2.vol", "--eye", "OD", "--axial-um", 2, "--age", 50)
    assert (record["eye"], round(record["spacing_um"][1], 2), record["age"]) == ("OS", 3.87, 50)
    assert "eye is OS" in caplog.text


def test_what_was_typed_stands_unless_it_is_overridden(command, tmp_path, data, caplog):
    source, saved = next((data / "maps/cirrus").glob("*.npy")), tmp_path / "os.h5"
    _, (first,), _ = command("measure", source, "--eye", "OS", "--size-mm", 6, 6, "-o", saved)
    assert not caplog.text
    _, (again,), _ = command("measure", saved, "--eye", "OD", "--size-mm", 12, 9)
    assert (again["eye"], again["rnfl_quadrants_um"]) == ("OS", first["rnfl_quadrants_um"])
    assert "os.h5 says that its eye is OS" in caplog.text
    assert "size_mm is (6.0, 6.0)" in caplog.text
    _, (forced,), _ = command("info", data / "vol/line_2.vol", "--eye", "OD", "--override")
    assert (forced["eye"], forced["origins"]["eye"]) == ("OD", "typed")


def test_a_bad_input_gets_one_line_and_the_others_run(command, cube, tmp_path):
    (tmp_path / "bad.vol").write_text("no")
    code, records, err = command("convert", tmp_path / "bad.vol", cube, "-o", tmp_path / "out", "--format", "npy")
    assert code == 1 and [bool(r["error"]) for r in records] == [True, False] and err.count("\n") == 1
    np.testing.assert_array_equal(np.load(tmp_path / "out/cube.npy"), np.load(cube))


def test_outputs_replace_nothing_unasked_and_never_a_source(command, cube, tmp_path):
    target, source = tmp_path / "a.h5", cube.read_bytes()
    assert command("convert", cube, "-o", target, "--eye", "OD")[0] == 0
    assert "--force" in command("convert", cube, "-o", target, "--eye", "OS")[2]
    assert api.load(target).details.eye == "OD"
    assert command("convert", cube, "-o", target, "--eye", "OS", "--force")[0] == 0
    assert api.load(target).details.eye == "OS"
    assert "never written" in command("convert", cube, "-o", cube, "--force")[2] and cube.read_bytes() == source
    assert "Cannot write .xyz" in command("convert", cube, "-o", tmp_path / "a.xyz")[2]


def test_two_inputs_never_share_an_output(command, cube, tmp_path):
    (tmp_path / "b").mkdir()
    np.save(tmp_path / "b/Cube.npy", np.load(cube)[:2])
    _, records, _ = command("convert", cube, tmp_path / "b/Cube.npy", "-o", tmp_path / "out", "--force")
    assert [api.load(record["output"]).scans[0].shape[0] for record in records] == [5, 2]


def test_commands_see_unsaved_edits_and_can_update_an_exam(command, tmp_path):
    path = tmp_path / "a.h5"
    api.save(small_exam(), path)
    document = Document(path)
    dab(document.history)
    assert "another window" in command("convert", path, "-o", path, "--force")[2]
    document.close()
    assert command("convert", path, "-o", path, "--force")[0] == 0
    again = Document(path)
    again.close()
    assert state(again.exam) == state(document.exam) and not again.modified and not again.orphans


@pytest.mark.parametrize(
    "text",
    [
        "path,eye,axial_um,date\ncube.npy,OS,3.9,2024-03-15\ncube.npy,,,\n",
        "\ufeffMy cohort\r\n\r\nPath;Eye;Axial (µm);Date;Notes\r\n"
        "cube.npy; left ;3,9;15.03.2024;x\r\n;;;;\r\ncube.npy\r\n",
        'PATH\tEYE\taxial-um\tdate\n"cube.npy"\tos\t3.90\t15 Mar 2024\ncube.npy\tNA\t\t\n',
    ],
)
def test_a_manifest_as_people_save_it(command, cube, text):
    cube.with_name("list.csv").write_text(text, "utf-8", newline="")
    code, records, _ = command("info", "--manifest", cube.with_name("list.csv"), "--axial-um", 2)
    found = [(record["input"], record["eye"], record["spacing_um"][1], record["date"]) for record in records]
    assert code == 0 and found == [("cube.npy", "OS", 3.9, "2024-03-15"), ("cube.npy", None, 2, None)]


@pytest.mark.parametrize("flags", [("--axial-um", 0), ("--lateral-um", "inf"), ("--eye", "both"), ("--age", 400)])
def test_impossible_facts_are_refused(command, cube, flags):
    code, _, err = command("info", cube, *flags)
    assert code == 1 and err.count("\n") == 1 and "must be" in err


def test_simulated_exams_say_so(command, tmp_path):
    code, made, _ = command("simulate", "--kind", "map", "--health", "glaucoma", "--count", 2, "-o", tmp_path / "out")
    _, measured, _ = command("measure", *(record["output"] for record in made))
    assert code == 0 and [record["simulated"] for record in measured] == [True, True]


def test_info_loads_no_heavy_library(cube):
    script = "import sys; from oct_studio.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, "info", cube], text=True).split()
    assert "shape:" in loaded
    assert not {"torch", "PySide6", "scipy", "vtkmodules", "pandas"} & set(loaded)
    assert [name for name in loaded if name.startswith("oct_studio.measure.")] == ["oct_studio.measure.settings"]


def test_a_folder_of_exams_stands_for_each_of_them(command, tmp_path, monkeypatch):
    for name in ("b.h5", "more/a.h5"):
        api.save(small_exam(), tmp_path / "clinic" / name)
    monkeypatch.chdir(tmp_path)
    code, records, _ = command("info", "clinic/")
    assert code == 0 and [Path(record["input"]).as_posix() for record in records] == ["clinic/b.h5", "clinic/more/a.h5"]


def test_wildcards_are_expanded_where_the_shell_has_not(command, tmp_path):
    for name in ("[2021]/b.h5", "[2021]/a.h5", "[2021]/c.txt.h5x"):
        api.save(small_exam(), tmp_path / "one.h5", force=True)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / "one.h5").rename(tmp_path / name)
    _, records, _ = command("info", tmp_path / "[2021]/*.h5", tmp_path / "*.vol")
    assert [(Path(record["input"]).name, bool(record["error"])) for record in records] == [
        ("a.h5", False),
        ("b.h5", False),
        ("*.vol", True),
    ]


def test_a_stray_picture_hides_no_exams_and_a_saved_exam_no_bscans(command, tmp_path):
    for name in ("clinic/a.h5", "clinic/b.h5", "cube/saved.h5"):
        api.save(small_exam(), tmp_path / name)
    for name in ("clinic/screenshot.png", "cube/1.png", "cube/2.png"):
        Image.fromarray(small_exam().scans[0].pixels[0]).save(tmp_path / name)
    _, records, _ = command("info", tmp_path / "clinic", tmp_path / "cube")
    assert [Path(record["input"]).name for record in records] == ["a.h5", "b.h5", "cube"]


def test_no_file_that_a_command_reads_is_replaced(command, cube, tmp_path):
    api.save(small_exam(), tmp_path / "a.h5")
    listing, mask = tmp_path / "list.csv", api.export(small_exam(), "labels", tmp_path / "mask.npy")
    listing.write_text("path\na.h5")
    assert "never written" in command("measure", "--manifest", listing, "-o", listing, "--force")[2]
    assert "never written" in command("measure", "--manifest", listing, "--csv", listing, "--force")[2]
    assert "never written" in command("convert", cube, "--labels", mask, "-o", mask, "--force")[2]
    assert listing.read_text() == "path\na.h5" and np.load(mask).max() <= 8


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--csv", "same.csv", "-o", "same.csv"), "both name"),
        (("--csv", "table.xlsx"), "is a CSV file"),
        (("--csv", ".", "--force"), "is a folder"),
        (("--csv", "cube.npy/table.csv"), "not a folder"),
        (("--format", "npy"), "needs -o"),
    ],
)
def test_an_output_that_cannot_be_is_refused_before_the_work(command, cube, monkeypatch, flags, words):
    monkeypatch.chdir(cube.parent)
    code, records, err = command("measure", cube, *flags)
    assert (code, records, err.count("\n")) == (1, [], 1) and words in err


def test_inputs_may_follow_flags_and_a_wrong_flag_gets_one_line(command, cube, capsys):
    assert len(command("info", cube, "--eye", "OD", cube)[1]) == 2
    with pytest.raises(SystemExit, match="2"):
        cli.main(["measure", str(cube), "--circle-mm", "wide"])
    assert capsys.readouterr().err.count("\n") == 1


def test_a_table_replaces_the_printed_results(cube, tmp_path, capsys):
    assert cli.main(["info", str(cube), "gone.npy", "--csv", str(tmp_path / "t.csv")]) == 1
    assert capsys.readouterr().out == f"1 done, 1 failed. See {tmp_path / 't.csv'}.\n"
    assert [row["shape_2"] for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())] == ["96", ""]


def test_compare_segments_first_and_agrees_with_python(command, data):
    code, (record,), _ = command("compare", data / "vol/circle.vol", "--label-sets", "Segmentation", "Device")
    exam = api.load(data / "vol/circle.vol")
    assert api.segment(exam) is exam.scans[0].label_sets["Segmentation"]
    assert code == 0 and record["unit"] == "um" and record["rnfl"]["dice"] > 0.85
    assert record["rnfl"] == vars(api.compare(exam, "Segmentation", "Device")[api.Tissue.RNFL])


def test_convert_segments_first_for_labels_and_counts_scans_from_one(command, cube, tmp_path):
    assert command("convert", cube, "--what", "labels", "-o", tmp_path / "labels.npy")[0] == 0
    assert np.load(tmp_path / "labels.npy").shape == np.load(cube).shape
    assert "no scan 0" in command("convert", cube, "--scan", 0, "-o", tmp_path / "none.npy")[2]


def test_one_simulated_exam_can_go_to_a_file(command, tmp_path):
    assert command("simulate", "--kind", "map", "-o", tmp_path / "one.h5")[0] == 0
    assert api.load(tmp_path / "one.h5").details.simulated
    assert "Use -o FOLDER" in command("simulate", "--count", 2, "-o", tmp_path / "two.h5")[2]
