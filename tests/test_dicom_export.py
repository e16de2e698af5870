"""What we write as DICOM is valid, is filed under its source, and opens with the same numbers."""

import io
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pypdf
import pytest
import tifffile
from highdicom._standard_utils import get_iod_module_map, get_module_attribute_map

from clinic_files import at_height, vol_as_e2e, write_dicom
from makers import layered
from oct_studio import api, exports
from oct_studio.api import Facts, UserError
from oct_studio.core.facts import origins_of

PIXELS = np.random.default_rng(6).integers(0, 255, (5, 96, 70), np.uint8)
SCALE = Facts(axial_um=4, lateral_um=12, bscan_um=50, eye="OS")
IDENTITY = {
    "StudyInstanceUID": "1.2.77",
    "AccessionNumber": "A1",
    "StudyTime": "0910",
    "StudyID": "4",
    "PatientSex": "F",
}
#: The Ophthalmic Tomography module requires these three, and dciodvfy reports them whether present or absent.
_CONTRADICTION = ("<ConcatenationFrameOffsetNumber>", "<InConcatenationNumber>", "<InConcatenationTotalNumber>")


def assert_valid(path):
    if not shutil.which("dciodvfy"):
        pytest.skip("dciodvfy is not installed. Debian has it in dicom3tools.")
    lines = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr.splitlines()
    assert [line for line in lines if line.startswith("Error") and not any(w in line for w in _CONTRADICTION)] == []


@pytest.fixture
def source(tmp_path):
    (tmp_path / "scans").mkdir()
    frames = [at_height(1 - 0.05 * i) for i in range(5)]
    name = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Ève", "FrameOfReferenceUID": "1.2.78"}
    write_dicom(tmp_path / "scans/a.dcm", PIXELS, frames, **IDENTITY, **name)
    return tmp_path / "scans/a.dcm"


def bare(tmp_path, facts):
    np.save(tmp_path / "a.npy", PIXELS)
    return api.load(tmp_path / "a.npy", facts)


def labelled(exam):
    exam.scans[0].label_sets["Segmentation"] = layered(PIXELS.shape)
    exam.scans[0].label_sets["Segmentation"].gradable[1, 3:9] = False
    return exam


@pytest.mark.parametrize("labels", ["Device", "Model"])
def test_radials_and_circles_give_the_same_numbers_as_vol_e2e_and_dicom(command, cases, tmp_path, labels):
    vol = cases / "files/radials_and_circles.vol"
    (tmp_path / "a.e2e").write_bytes(vol_as_e2e(vol.read_bytes()))
    assert command("convert", vol, "-o", tmp_path / "a.dcm")[0] == 0
    if labels == "Device":
        assert command("convert", vol, "--what", "labels", "-o", tmp_path / "lines.dcm")[0] == 0
    exams = [api.load(path) for path in (vol, tmp_path / "a.e2e", tmp_path / "a.dcm")]
    for exam in exams if labels == "Model" else ():
        exam.scans[0].label_sets.clear()
    first, *others = map(api.measure, exams)
    assert first.rnfl_global_um == pytest.approx(65, abs=4)
    assert first.mrw_global_um == pytest.approx(199, abs=15)
    for other in others:
        for key in ("rnfl_global_um", "rnfl_quadrants_um", "rnfl_clock_hours_um", "mrw_global_um"):
            assert getattr(other, key) == pytest.approx(getattr(first, key), abs=1), key


@pytest.mark.parametrize("name", ["radials_and_circles.e2e", "circle.vol", "circle.fda", "vertical_raster.fda"])
def test_devices_scans_are_valid_and_come_back_whole(cases, tmp_path, name):
    exam = api.load(cases / "files" / name)
    api.export(exam, "pixels", tmp_path / "a.dcm")
    back = api.load(tmp_path)
    before, after = exam.scans[0].geometry, back.scans[0].geometry
    np.testing.assert_array_equal(back.scans[0].pixels, exam.scans[0].grey(np.s_[:]))
    np.testing.assert_array_equal(back.localizer, exam.localizer)
    np.testing.assert_allclose(after.points * after.unit_um, before.points * before.unit_um, atol=0.1)
    assert after.spacing_um == tuple(um and pytest.approx(um, rel=1e-5) for um in before.spacing_um)
    assert after.knows_superior("OD") == before.knows_superior("OD")
    assert origins_of(back) == origins_of(exam)
    assert replace(back.details, source_digest=None) == exam.details
    for path in tmp_path.iterdir():
        assert_valid(path)


@pytest.mark.parametrize("first_bscan", [None, "superior", "inferior"])
def test_a_rasters_direction_and_an_unknown_date_stay_as_they_are(tmp_path, first_bscan):
    exam = bare(tmp_path, replace(SCALE, first_bscan=first_bscan))
    back = api.load(api.export(exam, "pixels", tmp_path / "a.dcm"))
    assert back.scans[0].geometry.direction == first_bscan
    assert back.scans[0].geometry.spacing_um == pytest.approx((50, 4, 12))
    assert (back.details.date, back.details.eye) == (None, "OS")
    assert_valid(tmp_path / "a.dcm")


def test_dicom_is_never_written_with_a_made_up_scale(tmp_path):
    with pytest.raises(UserError, match="the eye or the lateral scale"):
        api.export(bare(tmp_path, Facts(axial_um=4, bscan_um=50)), "pixels", tmp_path / "a.dcm")


def test_labels_refer_to_their_source_and_meet_the_standards_tables(source, tmp_path):
    exam = labelled(api.load(source))
    written = pydicom.dcmread(api.export(exam, "labels", tmp_path / "scans/labels.dcm"))
    expected = exam.scans[0].label_sets["Segmentation"].surfaces()
    np.testing.assert_array_equal(written.pixel_array, np.nan_to_num(expected, nan=-1).swapaxes(0, 1))
    derivation = written.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0].SourceImageSequence[0]
    assert derivation.ReferencedSOPInstanceUID == pydicom.dcmread(source).SOPInstanceUID
    assert (written.FrameOfReferenceUID, written.StudyInstanceUID) == ("1.2.78", "1.2.77")
    assert len(list(source.parent.iterdir())) == 2
    np.testing.assert_array_equal(api.load(source).scans[0].label_sets["Imported"].surfaces(), expected)
    # dciodvfy is older than this class, so highdicom's copy of PS3.3 checks it.
    for module in get_iod_module_map()["height-map-segmentation"]:
        for attribute in get_module_attribute_map()[module["key"]] if module["usage"] == "M" else ():
            parents = [written]
            for name in attribute["path"]:
                parents = [child for parent in parents for child in parent.get(name) or ()]
            is_group = len(attribute["path"]) == 1 and "FunctionalGroups" in attribute["path"][0]
            for parent in parents if attribute["type"] in ("1", "2") and not is_group else ():
                assert attribute["keyword"] in parent, attribute
                assert attribute["type"] == "2" or not parent[attribute["keyword"]].is_empty, attribute


def test_labels_of_another_format_bring_their_scan(cases, tmp_path):
    exam = api.load(cases / "files/radials_and_circles.e2e")
    written = api.export(exam, "labels", tmp_path / "a.dcm")
    assert (pydicom.dcmread(written).Rows, len(list(tmp_path.iterdir()))) == (1, 3)
    np.testing.assert_array_equal(
        api.load(written).scans[0].label_sets["Imported"].surfaces(), exam.scans[0].label_sets["Device"].surfaces()
    )


def test_a_saved_exam_stores_no_identity_and_its_report_is_filed_under_its_source(source, tmp_path):
    api.save(labelled(api.load(source)), tmp_path / "exams/a.h5")
    stored = (tmp_path / "exams/a.h5").read_bytes()
    for secret in ("ller", "1.2.77", "19500607", "scans/a", pydicom.dcmread(source).SOPInstanceUID):
        assert secret.encode() not in stored.replace(b"labeller", b"")
    report = pydicom.dcmread(api.report(api.load(tmp_path / "exams/a.h5"), tmp_path / "r.dcm"))
    assert {name: report.get(name) for name in IDENTITY} == IDENTITY
    assert (report.PatientName, report.PatientBirthDate, report.VerificationFlag) == (
        "Müller^Ève",
        "19500607",
        "UNVERIFIED",
    )
    assert "P-9" in pypdf.PdfReader(io.BytesIO(report.EncapsulatedDocument)).pages[0].extract_text()
    assert_valid(tmp_path / "r.dcm")


def test_a_lost_source_is_not_replaced_by_a_new_study_unasked(source, tmp_path):
    api.save(api.load(source), tmp_path / "exams/a.h5")
    source.unlink()
    with pytest.raises(UserError, match="its study is unknown"):
        exports.write_report(b"%PDF", api.load(tmp_path / "exams/a.h5"), tmp_path / "r.dcm")


def test_a_study_code_replaces_all_of_the_identity(command, source, tmp_path):
    assert command("convert", source, "--patient", "S1", "--override", "-o", tmp_path / "b.dcm")[0] == 0
    written = pydicom.dcmread(tmp_path / "b.dcm")
    assert (written.PatientID, written.PatientName, written.PatientBirthDate) == ("S1", "", "")
    assert not any(secret in (tmp_path / "b.dcm").read_bytes() for secret in (b"P-9", b"1.2.77", b"1.2.78"))
    assert api.load(source, Facts(patient="S1"), override=True).details.source_digest is None


def test_a_simulated_eye_stays_one(tmp_path):
    exam = bare(tmp_path, SCALE)
    exam.details = replace(exam.details, simulated=True)
    assert api.load(api.export(exam, "pixels", tmp_path / "a.dcm")).details.simulated


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_tiff_carries_its_scale(tmp_path, dtype):
    exam = bare(tmp_path, replace(SCALE, first_bscan="inferior"))
    exam.scans[0].pixels = PIXELS.astype(dtype)
    back = api.load(api.export(exam, "pixels", tmp_path / "a.tif"))
    assert back.scans[0].geometry.spacing_um == pytest.approx((50, 4, 12))
    assert (back.scans[0].geometry.direction, back.details.eye) == ("inferior", "OS")
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert file.pages.first.resolution == pytest.approx((1 / 12, 1 / 4))


def test_a_tiff_map_carries_its_size_and_layer(tmp_path):
    np.save(tmp_path / "a.npy", PIXELS[0].astype(np.float32))
    exam = api.load(tmp_path / "a.npy", Facts(size_mm=(7, 4.8), layer="gcc"))
    (back,) = api.load(api.export(exam, "pixels", tmp_path / "a.tif")).maps
    assert (back.size_mm, back.layer) == (pytest.approx((7, 4.8)), "gcc")


@pytest.mark.parametrize("suffix", ["nii", "nrrd", "tif"])
def test_what_was_assumed_is_still_assumed_after_an_export(cases, tmp_path, suffix):
    exam = api.load(cases / "files/circle.e2e")
    origins = origins_of(api.load(api.export(exam, "pixels", tmp_path / f"a.{suffix}")))
    assert (origins["lateral_um"], origins["axial_um"]) == ("assumed", "read")
