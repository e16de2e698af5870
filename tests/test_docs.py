"""The manual is true: its links lead somewhere, its flags exist, and its examples run."""

import argparse
import re
import shlex
import shutil
import sys
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from PySide6.QtCore import QUrl

from archives import scripted
from makers import vol_bytes
from oct_studio import api, cli
from oct_studio.formats import protocol_file
from oct_studio.gui.help import Manual
from oct_studio.plugin import registry
from oct_studio.simulate import field_of, make_eye, scan_eye
from series_makers import maps_of

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text("utf-8")


def prose(page):
    return FENCE.sub("", text_of(page))


def blocks(page, language):
    return [code for kind, code in FENCE.findall(text_of(page)) if kind == language]


def anchors(page):
    """As GitHub and the Help window name headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands_in(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("oct-studio ")]


@cache
def flags_of(name):
    def flags(parser):
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                yield from (names for inner in action.choices.values() for names in flags(inner))
            elif action.option_strings:
                yield tuple(action.option_strings)

    parser = argparse.ArgumentParser()
    cli._commands()[name].load()(parser)
    return set(flags(parser))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name_of)
def test_every_link_and_anchor_resolves(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.is_file(), link
        assert not anchor or anchor in anchors(target), link


def test_help_shows_every_line_of_every_page(qtbot):
    manual = Manual(None)
    qtbot.addWidget(manual)
    manual.show()
    for page in PAGES[1:]:
        manual.page.follow(QUrl.fromLocalFile(page))
        document = manual.page.document()
        assert text_of(page).startswith(f"# {document.begin().text()}\n")
        for number in range(document.blockCount()):
            block = document.findBlockByNumber(number)
            assert not block.text() or document.documentLayout().blockBoundingRect(block).height(), block.text()


def test_the_readme_lists_every_page_and_a_wheel_holds_them():
    packed = tomllib.loads(text_of(ROOT / "pyproject.toml"))["tool"]["setuptools"]["data-files"]
    installed = {
        f"{folder}/{file.name}" for folder, globs in packed.items() for glob in globs for file in ROOT.glob(glob)
    }
    for page in PAGES[1:]:
        assert f"({name_of(page)})" in text_of(PAGES[0])
    for file in [*PAGES[1:], *DOCS.glob("images/*")]:
        assert f"share/oct-studio/{name_of(file)}" in installed


def test_the_pages_that_the_source_names_exist():
    for folder in ("oct_studio", "plugins", "resources", "benchmarks"):
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".py", ".toml", ".json"):
                for name in re.findall(r"docs/[\w/]+\.md", text_of(file)):
                    assert (ROOT / name).is_file(), name_of(file)


def test_every_command_example_parses():
    def only_parse(command):
        def configure(parser):
            command.load()(parser)
            return lambda arguments: True

        return replace(command, load=lambda: configure)

    examples = [words for page in PAGES for block in blocks(page, "") for words in commands_in(block)]
    inline = [span for page in PAGES for span in re.findall(r"`oct-studio ([a-z][^`]* [^`]+)`", prose(page))]
    assert len(examples) > 30
    assert len(inline) > 10
    commands = cli._commands()
    for name, *words in [*examples, *map(shlex.split, inline)]:
        if name == "brightness":  # The plugin example's, which is run below.
            continue
        assert cli._run(name, only_parse(commands[name]), words)


def test_the_reference_has_every_command_and_flag_and_no_other():
    reference = "".join(text_of(DOCS / "reference" / page) for page in ("commands.md", "archive.md", "formats.md"))
    written = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", reference))
    real = set()
    for name in cli._commands():
        assert re.search(rf"`(oct-studio )?{name}[` ]", reference), name
        for spellings in flags_of(name):
            assert written & set(spellings), f"{name} {spellings[0]}"
            real.update(spellings)
    assert written - real == {"--nproc-per-node", "-m"}  # These are torchrun's.


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the examples name, of one simulated patient."""
    folder = tmp_path_factory.mktemp("manual")
    for name in ("exams", "scans"):
        (folder / name).mkdir()
    visits, exams = maps_of("local", loss_um_per_year=6, years=5)
    tests = []
    for number, (visit, exam) in enumerate(zip(visits, exams, strict=True)):
        exam.details = replace(exam.details, age=visit.eye.age)
        api.save(exam, folder / f"exams/{number}.h5")
        points = field_of(visit.eye, seed=number).deviation_db
        who = {"patient": "P5", "eye": "OD", "date": exam.details.date, "age": visit.eye.age}
        tests.append({**who, **{f"td{place}": value for place, value in enumerate(points, 1)}})
    pd.DataFrame(tests).to_csv(folder / "fields.csv", index=False)
    api.save(exams[-1], folder / "exam.h5")
    np.save(folder / "map.npy", exams[0].maps[0].values)

    eye = make_eye(5, "glaucoma", side="OD", severity=0.6)
    for name, side in (("right", "OD"), ("left", "OS")):
        fellow = make_eye(5, "glaucoma", side=side, age=60)
        exam = api.Exam([scan_eye(fellow, size=(40, 100))], api.Details(side, "P5", age=60))
        exam.fields = [field_of(fellow)]
        api.save(exam, folder / f"{name}.h5")
    np.save(folder / "cube.npy", scan_eye(eye, size=(24, 100)).pixels[:, ::4])
    circle = scan_eye(eye, "circle", "spectralis", size=(1, 384)).pixels
    vol = vol_bytes((circle / 255) ** 4, [(2.27, 3.0, 4.0, 3.0)], 2)
    for name in ("circle.vol", "scans/circle.vol"):
        (folder / name).write_bytes(vol)

    is_ill = np.arange(12) % 2
    sectors = np.random.default_rng(0).normal([70, 130, 110, 80, 110, 145], 8, (12, 6)) * (1 - 0.3 * is_ill[:, None])
    table = pd.DataFrame(sectors, columns=["T", "TS", "NS", "N", "NI", "TI"])
    table = table.assign(G=sectors @ [90, 40, 40, 110, 40, 40] / 360, patient=[f"S{n}" for n in range(12)])
    table.assign(eye="OD", age=60, date="2020-01-01", diagnosis=is_ill).to_csv(folder / "sectors.csv", index=False)
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path / "here")
    monkeypatch.chdir(tmp_path / "here")


def test_the_readmes_commands_run(here):
    for words in commands_in("".join(blocks(PAGES[0], ""))):
        assert cli.main(words) == 0, words
    assert pd.read_csv("verdicts.csv").verdict.tolist() == ["progressing"]
    assert 40 < pd.read_csv("results.csv").rnfl_global_um[0] < 80


def test_the_first_commands_of_the_reference_run(here):
    examples = commands_in(blocks(DOCS / "reference/commands.md", "")[0])
    for words in examples:
        assert cli.main(words) == 0, words
    for words in examples:
        assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


PYTHON = blocks(DOCS / "reference/python.md", "python")


@pytest.mark.parametrize("code", PYTHON, ids=range(len(PYTHON)))
def test_the_python_examples_run(here, code, capsys):
    if "measured.csv" in code:
        (batch,) = re.findall(r"`oct-studio (measure .*?)`", prose(DOCS / "reference/python.md"))
        assert cli.main(shlex.split(batch)) == 0
        capsys.readouterr()
    exec(code, {})
    printed = capsys.readouterr().out
    assert printed or "print(" not in code
    assert "None" not in printed.split()


def test_no_page_has_python_that_is_not_run():
    assert {page.name for page in PAGES if blocks(page, "python")} == {"python.md", "archive.md", "plugins.md"}


def test_the_archive_example_runs(here):
    api.export(api.load("circle.vol", api.Facts(patient="12345"), override=True), "pixels", "circle.dcm")
    datasets, stored = [pydicom.dcmread(path) for path in Path().glob("circle*.dcm")], []

    def get(event):
        asked = [one for one in datasets if one.SeriesInstanceUID == event.identifier.SeriesInstanceUID]
        yield len(asked)
        yield from ((0xFF00, one) for one in asked)

    def store(event):
        stored.append(event.dataset)
        return 0

    (code,) = blocks(DOCS / "reference/archive.md", "python")
    with scripted(datasets, get, on_store=store) as server:
        code, count = re.subn(r"Server\(.*\)", f"Server({server.address!r})", code)
        assert count == 1
        exec(code, {})
    assert [(report.Modality, report.PatientID) for report in stored] == [("DOC", "12345")]


def test_the_plugin_example_runs(here, command, monkeypatch, request):
    page = DOCS / "reference/plugins.md"
    (project, manifest), (job,) = blocks(page, "toml"), blocks(page, "python")
    ((group, points),) = tomllib.loads(project)["project"]["entry-points"].items()
    ((name, package),) = points.items()
    files = {
        f"{package}/__init__.py": "",
        f"{package}/plugin.toml": manifest,
        f"{package}/job.py": job,
        f"{package}-1.0.dist-info/METADATA": f"Name: {package}\nVersion: 1.0\n",
        f"{package}-1.0.dist-info/entry_points.txt": f"[{group}]\n{name} = {package}\n",
    }
    for path, text in files.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
    monkeypatch.syspath_prepend(Path.cwd())
    registry.plugins.cache_clear()
    request.addfinalizer(registry.plugins.cache_clear)
    request.addfinalizer(lambda: [sys.modules.pop(module, None) for module in (package, f"{package}.job")])

    (example,) = re.findall(r"`oct-studio (brightness .*?)`", prose(page))
    code, (record,), _ = command(*example.split())
    assert code == 0
    assert record["brightness"] == np.percentile(api.load("circle.vol").scans[0].pixels, 90)


def test_the_protocol_example_opens(tmp_path):
    (tmp_path / "protocol.toml").write_text(*blocks(DOCS / "reference/protocol.md", "toml"))
    protocol = protocol_file.read(tmp_path / "protocol.toml")
    assert [label.id for label in protocol.labels] == ["drusen"]
    assert [question.id for question in protocol.questions] == ["grade"]
