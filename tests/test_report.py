import io
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from pypdf import PdfReader

from clinic_files import at_height, e2e_bytes, heyex_series, topcon_bytes, write_dicom
from makers import vol_bytes
from oct_studio import api
from oct_studio.core import header
from oct_studio.core.exam import Details, Exam
from oct_studio.core.facts import Facts, revise
from oct_studio.core.finding import Finding
from oct_studio.core.labels import LabelSet, Source
from oct_studio.figures.limits import PAPER_FILLS
from oct_studio.figures.style import A4_INCHES, PAPER
from oct_studio.simulate import TRUTH, Pose, Sitting, Visit, field_of, make_eye, map_eye, scan_eye
from oct_studio_plugins.fill import kept
from oct_studio_plugins.report import job
from oct_studio_plugins.report.parameters import Parameters


@cache
def wedge_eye(side):
    eye = make_eye(2, "glaucoma", side=side, age=60, axial_length_mm=24, defect="wedge", hemisphere="inferior")
    angles = np.arange(len(eye.survival)) * 360 / len(eye.survival)
    return replace(eye, survival=np.where(np.abs(angles - 292) < 18, 0.05, 1).astype(np.float32))


@cache
def wedge_scan(side):
    return scan_eye(wedge_eye(side), "disc", "spectralis", size=(60, 96))


def map_exam(side="OD", pattern="wide"):
    return Sitting(Visit(0, wedge_eye(side), Pose()), "P-1").map_exam(pattern)


def text_of(pdf):
    (page,) = PdfReader(io.BytesIO(pdf)).pages
    return " ".join(page.extract_text().split())


def red_in_the_field(exam):
    """The degrees of the field at which the report's field view is red, as the finished figure has them."""
    from matplotlib.colors import to_rgb
    from matplotlib.figure import Figure

    figure = Figure(A4_INCHES)
    job.drawing_of(job.eyes_of(exam, None, Parameters()), Parameters())(figure, PAPER)
    (axes,) = [axes for axes in figure.axes if axes.get_label().startswith("RNFL p, 24-2 field view")]
    image = axes.images[0]
    colours, (left, right, bottom, top) = image.get_array(), image.get_extent()
    rows, columns = np.nonzero((colours[..., 3] > 0) & (colours[..., 1] <= to_rgb(PAPER_FILLS["red"])[1]))
    assert axes.get_ylim()[0] < axes.get_ylim()[1] and axes.get_xlim()[0] < axes.get_xlim()[1] and len(rows) > 30
    return np.median(left + (right - left) * columns / colours.shape[1]), np.percentile(
        top + (bottom - top) * rows / colours.shape[0], 10
    )


@pytest.mark.parametrize("side", ["OD", "OS"])
def test_the_report_has_every_part_and_the_field_agrees_with_the_wedge(side, command, tmp_path):
    exam = Exam([wedge_scan(side)], Details(side, "=P_1 $x$", 60), fields=[field_of(wedge_eye(side))])
    api.save(exam, tmp_path / "a.h5")
    code, (record,), _ = command("report", tmp_path / "a.h5", "-o", tmp_path / "out")
    assert code == 0 and record["agreement"]["24-2"]["both"] >= 3
    text = text_of((tmp_path / "out/a.pdf").read_bytes())
    parts = "=P_1 $x$", side, "Circle B-scan", "En face slab", "BMO-MRW", "Both low", "Cirrus, published", "Simulator"
    assert all(part in text for part in parts) and f"{record['rnfl_global_um']:.0f}" in text
    x, y = red_in_the_field(exam)
    assert y > 0 and (x > 0) == (side == "OD")


def as_vol(folder, pixels, side):
    ends = [(1, y, 7, y) for y in (np.arange(len(pixels))[::-1] + 0.5) * 6 / len(pixels)]
    (folder / "a.vol").write_bytes(vol_bytes((pixels[::-1] / 255) ** 4, ends, 3, side))
    return folder / "a.vol", Facts()


def as_dicom(folder, pixels, side):
    frames = [at_height(i * 6 / len(pixels)) for i in range(len(pixels))]
    spacing, laterality = (0.00387, 6 / pixels.shape[2]), "R" if side == "OD" else "L"
    write_dicom(folder / "a.dcm", pixels[::-1], frames, spacing=spacing, ImageLaterality=laterality)
    return folder / "a.dcm", Facts()


def as_heyex(folder, pixels, side):
    ys = np.arange(len(pixels))[::-1] * 6 / len(pixels)
    series = heyex_series(folder, "a", pixels[::-1], "R" if side == "OD" else "L", ys).replace("<X>3.6", "<X>7")
    (folder / "a.xml").write_text(f"<HEDX><BODY><Patient><Study>{series}</Study></Patient></BODY></HEDX>")
    return folder / "a.xml", Facts()


def as_cirrus(folder, pixels, side):
    path = folder / f"P_Optic Disc Cube 200x200_3-25-2019_9-5-2_{side}_sn1_cube_z.img"
    picks = (np.arange(side) * had // side for side, had in zip((200, 1024, 200), pixels.shape, strict=True))
    pixels[np.ix_(*picks)][:, ::-1, ::-1].tofile(path)
    return path, Facts()


def as_topcon(folder, pixels, side):
    (folder / "a.fds").write_bytes(topcon_bytes("FDS", pixels, side == "OS"))
    return folder / "a.fds", None


def as_e2e(folder, pixels, side):
    exponents = (pixels // 30 + 54) * np.uint16(1024)
    (folder / "a.e2e").write_bytes(e2e_bytes([(exponents, "R" if side == "OD" else "L")]))
    return folder / "a.e2e", None


def exported(suffix, folder, pixels, side):
    exam = Exam([replace(wedge_scan(side), pixels=pixels)], Details(side))
    return api.export(exam, "pixels", folder / f"a.{suffix}"), None


WRITERS = {writer.__name__: writer for writer in (as_vol, as_dicom, as_heyex, as_cirrus, as_topcon, as_e2e)}
WRITERS |= {suffix: partial(exported, suffix) for suffix in ("npy", "nii", "nrrd", "tif", "png")}


@pytest.mark.parametrize("side", ["OD", "OS"])
@pytest.mark.parametrize("kind", WRITERS)
def test_an_inferior_wedge_lands_in_the_superior_field(kind, side, tmp_path):
    """The pixels are the true labels, so that those go through the format too."""
    tissues = wedge_scan(side).label_sets[TRUTH].volume
    path, facts = WRITERS[kind](tmp_path, tissues * np.uint8(30), side)
    exam = api.load(path)
    if facts is None:  # The format does not say how the B-scans lie.
        exam = revise(exam, Facts(3.87, 62.5, 100, pattern="raster", first_bscan="superior", eye=side))
    exam.details, scan = replace(exam.details, age=60), exam.scans[0]
    volume = np.unique(tissues)[np.searchsorted(np.unique(scan.pixels[::5, ::2]), scan.pixels)]
    scan.label_sets = {TRUTH: LabelSet.of(volume, Source.IMPORTED)}
    x, y = red_in_the_field(exam)
    assert y > 0 and (x > 0) == (side == "OD")


@pytest.mark.parametrize("side", ["OD", "OS"])
@pytest.mark.parametrize("suffix", ["npy", "csv", "tif"])
def test_so_does_that_of_a_map(suffix, side, tmp_path):
    path = api.export(map_exam(side), "map", tmp_path / f"a.{suffix}")
    assert red_in_the_field(api.load(path, Facts(size_mm=(12, 9), eye=side, age=60)))[1] > 0


def test_only_fresh_findings_are_shown():
    exam = map_exam()
    verdict = {"probability": 0.87, "model": "A forest", "note": "It learned from simulated eyes."}
    exam.findings["classify"] = Finding(verdict, basis=header.basis(exam))
    text = text_of(api.run("report", exam).pdf)
    assert "Probability of glaucoma 87%, by A forest. It learned from simulated eyes." in text and "SIMULATED" in text
    exam.details = replace(exam.details, age=90)
    text = text_of(api.run("report", exam).pdf)
    assert "87%" not in text and "covers ages 18 to 84" in text


def test_a_finding_is_outdated_only_by_what_it_rests_on(tmp_path):
    exam = map_exam(pattern="disc")
    exam.maps[0].values[20:30] = 0
    for plugin in ("fill", "field"):
        api.run(plugin, exam)
    exam.findings["with fields"] = Finding(basis=header.basis(exam))
    exam.findings["of an earlier release"] = Finding(basis="0123456789abcdef" * 2)
    api.save(exam, tmp_path / "a.h5")
    exam = api.load(tmp_path / "a.h5")
    assert set(header.fresh_findings(exam)) == {"fill", "field", "with fields"}
    exam.fields = [*exam.fields, field_of(make_eye(1, side="OD"))]
    assert set(header.fresh_findings(exam)) == {"fill", "field"}
    assert "Found in" in text_of(api.run("report", exam).pdf)
    exam.findings |= kept.as_painted(exam, np.eye(*exam.maps[0].values.shape))
    text = text_of(api.run("report", exam).pdf)
    assert "Found in" not in text and "Field MD" in text
    exam.maps[0].values[40] += 1
    assert not header.fresh_findings(exam)


def test_a_map_in_the_wrong_unit_is_still_drawn():
    exam = map_exam(pattern="disc")
    exam.maps[0].values *= 1000
    assert "600" in text_of(api.run("report", exam).pdf)


def test_a_scan_with_nothing_to_measure_gets_a_page_that_says_why():
    scan = scan_eye(wedge_eye("OD"), "circle", "spectralis", size=(1, 128))
    scan.label_sets[TRUTH].gradable[:] = False
    result = api.run("report", Exam([scan]))
    assert not result.values["gradable"] and "Not gradable" in text_of(result.pdf)


def test_both_eyes_from_bare_maps(command, tmp_path):
    healthy = map_eye(make_eye(2, side="OD", age=60, axial_length_mm=24)).measured.values
    np.save(tmp_path / "right.npy", healthy)
    np.save(tmp_path / "left.npy", 0.8 * healthy[:, ::-1])
    words = "report", tmp_path / "left.npy", "--size-mm", 6, 6, "--eye", "OS", "--age", 60
    code, (record,), _ = command(*words, "--fellow", tmp_path / "right.npy", "-o", tmp_path / "both.pdf")
    symmetry = record["symmetry"]
    assert code == 0 and symmetry["rnfl_global_um"] == pytest.approx(record["rnfl_global_um"] / 4, abs=0.01)
    assert symmetry["outside_limits"] and symmetry["profile_correlation"] == pytest.approx(1)
    assert "Both eyes" in text_of((tmp_path / "both.pdf").read_bytes())


@pytest.mark.parametrize(
    ("details", "complaint"),
    [(Details("OD", "P-1"), "one right and one left"), (Details("OS", "P-2"), "another patient"), (None, "no such")],
)
def test_the_wrong_other_eye_is_refused(details, complaint, command, tmp_path):
    api.save(map_exam(pattern="disc"), tmp_path / "a.h5")
    if details:
        api.save(replace(map_exam(pattern="disc"), details=details), tmp_path / "b.h5")
    code, (record,), _ = command("report", tmp_path / "a.h5", "--fellow", tmp_path / "b.h5", "-o", tmp_path / "a.pdf")
    assert code == 1 and complaint in record["error"] and not (tmp_path / "a.pdf").exists()
