"""The window, the command line, Python and the PDF give the same numbers, whatever the settings."""

import json
from dataclasses import replace

import pytest
from pypdf import PdfReader

from oct_studio import api
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.records import to_plain
from oct_studio.measure.record import record_of
from oct_studio.simulate import make_eye, map_eye, scan_eye, simulate_exams

CHANGED = {"circle_mm": 4.1, "axis": "fovea", "reference": "spectralis-clinic"}
SETTINGS = pytest.mark.parametrize("settings", [{}, CHANGED], ids=["default", "changed"])
SIZES = {"circle": (1, 384), "radial": (12, 192), "disc": (48, 96)}


def flags_of(settings):
    return [word for name, value in settings.items() for word in ("--" + name.replace("_", "-"), value)]


def as_json(record):
    return json.loads(json.dumps(to_plain(record)))


def words_in(pdf):
    return " ".join(PdfReader(pdf).pages[0].extract_text().split())


@pytest.fixture(scope="module", params=[*SIZES, "map"])
def unlabelled(request):
    """A simulated eye as a device would export it, so that each way in must segment it."""
    eye, details = make_eye(2, side="OS", axial_length_mm=24), Details("OS", "P1", 60, "2024-01-02")
    if request.param == "map":
        return Exam(details=details, maps=[map_eye(eye).measured])
    scan = scan_eye(eye, request.param, "spectralis", size=SIZES[request.param])
    return Exam([Scan(scan.pixels, scan.geometry)], details)


@SETTINGS
def test_one_exam(app, command, tmp_path, unlabelled, settings):
    path, host = tmp_path / "exam.h5", app.window.host
    api.save(unlabelled, path)
    exam = api.load(path)
    workup = api.measure(exam, **settings)
    expected = as_json(record_of(workup))
    assert workup.rnfl_global_um > 40
    assert ("clinic" in expected["reference"]) == bool(settings)

    (printed,) = command("measure", path, *flags_of(settings))[1]
    assert {key: printed[key] for key in expected} == expected

    (reported,) = command("report", path, "-o", tmp_path / "report.pdf", *flags_of(settings))[1]
    assert (reported["rnfl_global_um"], reported["reference"]) == (workup.rnfl_global_um, expected["reference"])
    on_paper = words_in(tmp_path / "report.pdf").split()
    for um in (workup.rnfl_global_um, *workup.rnfl_quadrants_um.values()):
        assert f"{um:.0f}" in on_paper

    by_python = {name: as_json(getattr(api, name)(exam, **settings)) for name in ("classify", "field")}
    for name, values in by_python.items():
        (printed,) = command(name, path, *flags_of(settings))[1]
        assert {key: printed[key] for key in values} == values

    app.open(path)
    host.settings = replace(host.settings, **settings)
    for name, key in (("classify", "probability"), ("field", "md_db")):
        host.jobs.start(app.window.plugin_panels[name].plugin, {})
        app.wait(lambda: name in host.exam.findings)  # noqa: B023
        assert host.exam.findings[name].values[key] == by_python[name][key] is not None
    app.settle()
    assert as_json(record_of(host.workup)) == expected
    assert app.mean == f"{workup.rnfl_global_um:.0f}"


@SETTINGS
def test_a_series(app, command, tmp_path, settings):
    for stem, exam in simulate_exams("series", "glaucoma", 1, 3, artifacts=False):
        api.save(exam, tmp_path / f"eye/{stem}.h5")
    paths = sorted((tmp_path / "eye").iterdir())
    change = api.change([api.load(path) for path in paths], **settings)
    keys = ("progressing", "p_value", "slope_um_per_year")
    expected = {key: change.record[key] for key in keys}
    assert None not in expected.values()

    (printed,) = command("change", tmp_path / "eye", "-o", tmp_path / "change.pdf", *flags_of(settings))[1]
    assert {key: printed[key] for key in keys} == expected
    assert change.headline in words_in(tmp_path / "change.pdf")

    app.open(tmp_path / "eye")
    app.wait(lambda: len([exam for exam in app.window.host.worklist() if exam.status]) == len(paths))
    app.open(paths[-1])
    app.window.host.settings = replace(app.window.host.settings, **settings)
    page = app.window.pages.turn_to("Change")
    app.wait(lambda: page.is_current and page.change)
    assert {key: page.change.record[key] for key in keys} == expected
    assert page.summary.headline.text() == change.headline
