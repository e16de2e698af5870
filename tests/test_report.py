import io
import re
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from pypdf import PdfReader

from clinic_files import at_height, e2e_bytes, heyex_series, topcon_bytes, write_dicom
from makers import vol_bytes
from oct_studio import api
from oct_studio.core.exam import Details, Exam
from oct_studio.core.facts import Facts, revise
from oct_studio.core.finding import Finding
from oct_studio.core.labels import LabelSet, Source
from oct_studio.figures.limits import PAPER_FILLS
from oct_studio.figures.style import A4_INCHES, PAPER, pdf_of
from oct_studio.measure.settings import Settings
from oct_studio.measure.structure.rim_arrow import rim_arrow_tips
from oct_studio.plugin.findings import FIELDS, current_findings, make_finding
from oct_studio.simulate import TRUTH, Pose, Sitting, Visit, field_of, make_eye, map_eye, scan_eye
from oct_studio_plugins.classify import figure
from oct_studio_plugins.report import job, screen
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
    job.drawing_of(api.measure(exam), None, Parameters())(figure, PAPER)
    (axes,) = [axes for axes in figure.axes if re.match("RNFL p.* field view", axes.get_label())]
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
    frames = [at_height(i * 6 / len(pixels) - 3) for i in range(len(pixels))]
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
    scan.label_sets[TRUTH].reviewed[:] = True  # Enlarged for Cirrus, the labels have steps that pass for artifacts.
    x, y = red_in_the_field(exam)
    assert y > 0 and (x > 0) == (side == "OD")


@pytest.mark.parametrize("side", ["OD", "OS"])
@pytest.mark.parametrize("suffix", ["npy", "csv", "tif"])
def test_so_does_that_of_a_map(suffix, side, tmp_path):
    path = api.export(map_exam(side), "map", tmp_path / f"a.{suffix}")
    assert red_in_the_field(api.load(path, Facts(size_mm=(12, 9), eye=side, age=60)))[1] > 0


def test_each_current_findings_summary_is_printed_whole():
    exam = map_exam()
    warning = " ".join(f"Caveat {number} of an outside plugin." for number in range(40))
    exam.findings["outside"] = make_finding(api.measure(exam), {}, warning)
    probability = api.classify(exam)["probability"]
    text = text_of(api.run("report", exam).pdf)
    assert warning in text
    assert f"Probability of glaucoma: {probability:.0%} (95% interval" in text
    assert "Learned from simulated eyes only." in text
    assert "SIMULATED" in text
    assert "Probability of glaucoma" not in text_of(api.run("report", exam, reference="spectralis").pdf)
    exam.details = replace(exam.details, age=90)
    text = text_of(api.run("report", exam).pdf)
    assert "Probability of glaucoma" not in text
    assert "covers ages 18 to 84" in text


def test_a_finding_is_outdated_only_by_what_it_rests_on(tmp_path):
    exam = map_exam(pattern="disc")
    exam.findings["alone"] = make_finding(api.measure(exam), {}, "")
    exam.findings["with fields"] = make_finding(api.measure(exam), {}, "", also=[FIELDS])
    exam.findings["of an earlier release"] = Finding(basis="0123456789abcdef" * 2)
    api.save(exam, tmp_path / "a.h5")
    exam = api.load(tmp_path / "a.h5")
    assert set(current_findings(exam, Settings())) == {"alone", "with fields"}
    exam.fields = [*exam.fields, field_of(make_eye(1, side="OD"))]
    assert set(current_findings(exam, Settings())) == {"alone"}
    exam.maps[0].values[40] += 1
    assert not current_findings(exam, Settings())


def test_what_was_assumed_is_on_the_pdf_and_on_both_pages():
    exam = map_exam(pattern="disc")
    api.classify(exam)
    workup = api.measure(exam)
    pages = partial(screen.draw, workup, "tsnit", False, False, {}), partial(figure.draw, exam.findings["classify"])
    assert workup.assumptions
    for pdf in (api.run("report", exam).pdf, *(pdf_of(page, (12, 7)) for page in pages)):
        assert " ".join(workup.assumptions) in text_of(pdf)


def test_a_field_comes_with_its_reliability_and_its_md_is_not_the_perimeters():
    exam = map_exam(pattern="disc")
    exam.fields = [replace(exam.fields[0], false_positives=0.45, printed={"md_db": -3.21})]
    text = text_of(api.run("report", exam).pdf)
    assert "are not the perimeter's, which gave MD −3.21 dB" in text
    assert "UNRELIABLE" in text
    assert "false positives 45%" in text


@pytest.mark.parametrize("side", ["OD", "OS"])
def test_radials_are_shown_with_the_rim_widths_that_were_measured(side):
    exam = Exam([scan_eye(wedge_eye(side), "radial", "spectralis", size=(24, 192))], Details(side, age=60))
    text, rim = text_of(api.run("report", exam).pdf), api.measure(exam).mrw
    assert "Rim width (BMO-MRW)" in text
    assert "En face slab" not in text
    assert "no field test" not in text
    for name, angle in (("T", 0), ("S", 90), ("N", 180), ("I", 270), ("TI", 315)):
        (printed,) = re.findall(rf"(?<![A-Z]){name} (\d+)", text[text.index("B-scan") : text.index("For research")])
        assert int(printed) == pytest.approx(rim.level.at(angle), rel=0.12)


def test_the_rim_arrow_is_the_shortest_way_to_the_ilm():
    rng = np.random.default_rng(0)
    for _ in range(20):
        ilm, bmo = 60 + rng.normal(0, 3, 50).cumsum(), rng.uniform((5, 110), (45, 140), (2, 2))
        tips, widths_um = rim_arrow_tips(ilm, bmo, 11, 4)
        x = np.linspace(0.5, 49.5, 5000)
        line = np.column_stack([x, np.interp(x, np.arange(50) + 0.5, ilm)])
        assert widths_um == pytest.approx(np.linalg.norm((line - bmo[:, None]) * (11, 4), axis=-1).min(axis=1), abs=0.2)
        assert tips[:, 1] == pytest.approx(np.interp(tips[:, 0], np.arange(50) + 0.5, ilm))
    assert np.isnan(rim_arrow_tips(ilm, np.full((2, 2), np.nan), 11, 4)[1]).all()


def test_the_name_comment_and_signoff_are_printed_and_kept_nowhere_else(command, tmp_path):
    api.save(map_exam(pattern="disc"), tmp_path / "a.h5")
    added = (
        "--patient-name",
        "Zoë O'Néill",
        "--comment",
        "Repeat in $6$ months.\n<b>Drops</b>",
        "--signed-by",
        "Dr Aziz",
    )
    code, (record,), said = command(
        "report", tmp_path / "a.h5", *added, "-o", tmp_path / "out", "--csv", tmp_path / "r.csv"
    )
    text = text_of((tmp_path / "out/a.pdf").read_bytes())
    assert code == 0
    assert "Zoë O'Néill P-1" in text
    assert "Repeat in $6$ months. <b>Drops</b>" in text
    assert re.search(r"Signed off by Dr Aziz \d{4}-\d\d-\d\d \d\d:\d\d", text)
    assert "Zo" not in f"{record}{said}"
    assert not [path for path in tmp_path.rglob("*.*") if path.suffix != ".pdf" and b"O'N" in path.read_bytes()]
    with pytest.raises(api.UserError, match="comment may have"):
        api.run("report", map_exam(pattern="disc"), comment="long " * 200)


def test_a_map_in_the_wrong_unit_gets_a_page_with_the_cause_and_no_number():
    exam = map_exam(pattern="disc")
    exam.maps[0].values *= 1000
    result = api.run("report", exam)
    assert result.values["rnfl_global_um"] is None
    assert api.measure(exam).problem in text_of(result.pdf)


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
