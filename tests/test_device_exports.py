"""Devices' own exports give their pattern, positions, scale, lines, localizer, age and quality."""

import shutil
import struct

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet

from clinic_files import (
    PHOTOGRAPHY,
    at_height,
    e2e_bytes,
    on_localizer,
    topcon_bytes,
    topcon_line,
    topcon_photograph,
    vol_as_e2e,
    write_dicom,
    write_height_map,
    write_thickness_map,
)
from oct_studio import api
from oct_studio.api import Facts, Tissue, UserError
from oct_studio.formats import discovery, reading
from oct_studio.formats.scans import e2e
from oct_studio.pipeline.prepare import scans_to_segment

PIXELS = np.random.default_rng(4).integers(0, 255, (7, 40, 26), np.uint8)
ILM, RNFL_FLOOR = "280677004", "128289"


def measured(command, path, *flags):
    code, (record,), err = command("measure", path, *flags)
    assert code == 0, err
    return record


def device_px(exam, tissue=Tissue.RNFL):
    return exam.scans[0].label_sets["Device"].thickness_px(tissue)


@pytest.mark.parametrize("name", ["circle.vol", "circle.e2e", "radials_and_circles.vol", "radials_and_circles.e2e"])
def test_heidelberg_circles_give_their_quadrants(command, cases, name):
    record = measured(command, cases / "files" / name, "--label-set", "Device")
    assert record["rnfl_global_um"] == pytest.approx(65, abs=1)
    assert record["rnfl_quadrants_um"] == pytest.approx({"T": 43, "S": 94, "N": 49, "I": 74}, abs=1.5)
    exam = api.load(cases / "files" / name)
    assert exam.localizer.shape == (768, 768)
    assert (exam.details.eye, exam.details.device_quality) == ("OD", 30)


def test_the_rim_is_measured_from_where_the_devices_membrane_ends(command, cases):
    record = measured(command, cases / "files/radials_and_circles.vol")
    assert (record["label_set"], record["mrw_global_um"]) == ("Device", pytest.approx(199, abs=8))


def test_radials_whose_membrane_is_drawn_across_the_disc_are_segmented_for_their_rim(cases):
    exam = api.load(cases / "files/radials_and_circles.vol")
    assert scans_to_segment(exam) == []
    exam.scans[0].label_sets["Device"].bmo[:] = np.nan
    assert scans_to_segment(exam) == [0]


def test_a_vol_of_radials_and_circles(cases):
    geometry = api.load(cases / "files/radials_and_circles.vol").scans[0].geometry
    assert (geometry.pattern, len(geometry.lines), list(geometry.circles)) == ("radial", 24, [24, 25, 26])
    assert [geometry.lateral_um(i) * 192 / np.pi for i in (24, 25, 26)] == pytest.approx([3500, 4100, 4700])


def test_a_vol_gives_every_line_that_we_have_a_surface_for(cases):
    exam = api.load(cases / "files/circle.vol")
    assert device_px(exam, Tissue.GCC).mean() * 3.87 == pytest.approx(38, abs=1)
    assert np.isfinite(device_px(exam, Tissue.RPE)).all()


@pytest.mark.parametrize(("eye", "start_deg", "origin"), [(b"OS", 0, "typed"), (b"OD", 180, "read")])
def test_only_an_assumed_circle_order_gives_way_to_a_typed_one(cases, tmp_path, eye, start_deg, origin):
    content = bytearray((cases / "files/circle.vol").read_bytes())
    content[84:86] = eye
    (tmp_path / "a.vol").write_bytes(content)
    geometry = api.load(tmp_path / "a.vol", Facts(circle_order="tinst")).scans[0].geometry
    assert (geometry.circles[0].start_deg, geometry.circles[0].clockwise) == (start_deg, True)
    assert geometry.origins["direction"] == origin


def test_a_real_vols_quality(data):
    details = api.load(data / "vol/circle.vol").details
    assert (details.device_quality, details.device_quality_scale) == (31.3, "Q (dB)")


def test_a_vol_that_eyepy_wrote(cases):
    assert api.load(cases / "files/eyepy_written.vol").scans[0].geometry.spacing_um == pytest.approx((None, 3.872, 45))


def test_an_e2e_is_its_vol_but_for_a_nominal_scale(data, tmp_path):
    (tmp_path / "a.e2e").write_bytes(vol_as_e2e((data / "vol/circle.vol").read_bytes()))
    vol, exam = api.load(data / "vol/circle.vol"), api.load(tmp_path / "a.e2e")
    np.testing.assert_allclose(exam.scans[0].pixels, vol.scans[0].pixels.clip(0, 1), atol=1.1e-3)
    np.testing.assert_array_equal(device_px(exam), device_px(vol))  # Not turned by the lines' padding.
    np.testing.assert_array_equal(exam.localizer, vol.localizer)
    assert exam.scans[0].geometry.lateral_um() == pytest.approx(vol.scans[0].geometry.lateral_um(), rel=1e-3)
    assert exam.scans[0].geometry.origins["lateral_um"] == "assumed"
    assert (exam.details.patient, exam.details.age, exam.details.device_quality) == ("P-7", 70, 27)


def test_each_e2e_scan_is_decoded_once_and_none_to_list_them(command, tmp_path, monkeypatch):
    (tmp_path / "a.e2e").write_bytes(e2e_bytes([(PIXELS[:n] * np.uint16(200), "R") for n in (1, 2, 3)]))
    decode, decoded = e2e._read_bscans, []
    monkeypatch.setattr(e2e, "_read_bscans", lambda file, images: decoded.append(len(images)) or decode(file, images))
    assert len(reading.expand(tmp_path / "a.e2e")) == 3
    assert decoded == []
    assert command("info", tmp_path / "a.e2e")[0] == 0
    assert decoded == [1, 2, 3]


def test_real_cut_down_files_give_their_bscan_and_name_what_is_missing(data):
    heidelberg, topcon = (api.load(data / "vendor_files" / name) for name in ("heidelberg.E2E", "topcon.fda"))
    assert (heidelberg.scans[0].shape, heidelberg.details.eye) == ((1, 496, 512), "OS")
    assert heidelberg.scans[0].geometry.spacing_um == (None, None, None)
    assert "positions, the axial scale, a localizer" in heidelberg.details.notes[0]
    assert topcon.scans[0].shape == (1, 650, 512)
    assert topcon.scans[0].geometry.spacing_um == pytest.approx((None, 3.5, 6000 / 512))
    assert (topcon.details.eye, topcon.details.date, topcon.details.device_quality) == ("OS", "2010-07-09", 81.2)
    assert "1 of the scan's 128 B-scans" in topcon.details.notes[0]
    with pytest.raises(UserError, match="has its headers"):
        api.load(data / "vendor_files/topcon.fds")


def test_topcon_patterns(cases):
    circle, vertical, disc = (api.load(cases / f"files/{name}.fda") for name in ("circle", "vertical_raster", "disc"))
    assert circle.scans[0].geometry.pattern == "circle"
    assert circle.scans[0].geometry.lateral_um() * 192 / np.pi == pytest.approx(3400)
    assert vertical.scans[0].geometry.pattern == "raster"
    assert vertical.scans[0].geometry.spacing_um == pytest.approx((750, 2.6, 125))
    assert vertical.scans[0].geometry.step()[0] == 0
    assert disc.scans[0].geometry.direction == "superior"


def test_a_topcon_circle_has_quadrants_once_its_order_is_stated(command, cases):
    """This file has the pixels of `circle.vol`, whose rows are 3.87 µm, under a header that says 2.6."""
    flags = "--circle-order", "tsnit", "--axial-um", 3.87, "--override"
    quadrants = measured(command, cases / "files/circle.fda", *flags)["rnfl_quadrants_um"]
    assert quadrants == pytest.approx({"T": 43, "S": 94, "N": 49, "I": 74}, abs=5)


def test_a_topcon_disc_has_its_defect_below(command, cases):
    quadrants = measured(command, cases / "files/disc.fda")["rnfl_quadrants_um"]
    assert quadrants["S"] > quadrants["I"] + 10


@pytest.mark.parametrize("order", [1, -1])
def test_topcon_lines_photograph_and_patient(tmp_path, order):
    ilm = 8 + 3 * np.arange(7)[:, None] + np.zeros(26, int)
    pixels = np.where(np.arange(40)[:, None] >= ilm[:, None], 200, 10).astype(np.uint8)
    photograph = np.random.default_rng(0).integers(0, 255, (50, 80, 3), np.uint8)
    more = [
        topcon_line(b"MULTILAYERS_1", (40 - ilm)[::order]),
        topcon_line(b"MULTILAYERS_2", (40 - ilm - np.arange(1, 8)[:, None])[::order]),
        *topcon_photograph(photograph, (10, 5, 62, 35)),
        (b"@PATIENT_INFO_02", struct.pack("<32s32s32s8xB3H", b"T1", b"Given", b"Surname", 1, 1950, 6, 7)),
    ]
    (tmp_path / "a.fda").write_bytes(topcon_bytes("FDA", pixels, 0, more=more))
    exam = api.load(tmp_path / "a.fda")
    assert device_px(exam)[:, 0].tolist() == [1, 2, 3, 4, 5, 6, 7]
    np.testing.assert_array_equal(exam.localizer, photograph[..., 1])
    assert exam.scans[0].geometry.points[0, 0] == pytest.approx((11, 5 + 15 / 7))
    assert exam.scans[0].geometry.spacing_um == pytest.approx((3000 / 7, 2.6, 200))
    assert (exam.details.patient, exam.details.age) == ("T1", 70)


def test_topcon_radials_have_an_assumed_order(tmp_path):
    (tmp_path / "a.fds").write_bytes(topcon_bytes("FDS", PIXELS, 0, mode=3))
    geometry = api.load(tmp_path / "a.fds").scans[0].geometry
    assert (geometry.pattern, geometry.origins["direction"]) == ("radial", "assumed")
    assert geometry.lateral_um(3) == pytest.approx(200)


def test_optovues_text_file_gives_its_shape_and_scale(tmp_path):
    path = tmp_path / "7_3D Disc_2019-03-04_10.11.12.OCT"
    np.rot90(PIXELS, -1, axes=(1, 2)).astype("<f4").tofile(path)
    steps = (
        "[Step 1]\nXY Scan Length=26\nXY Scan Usage=5\n[Step 1 Detail]\nXY Scan Size1=5.20\nXY Scan Interval1=0.040\n"
    )
    steps += "[Step 2]\nXY Scan Length=26\nXY Scan Usage=1\n[Step 2 Detail]\nXY Scan Size1=4.00\n"
    path.with_suffix(".txt").write_text(f"OCT Window Height=40\nScan Depth=0.120 mm\n{steps}Eye Scanned=OS\n")
    exam = api.load(path)
    np.testing.assert_array_equal(np.concatenate([scan.pixels for scan in exam.scans]), PIXELS)
    assert exam.scans[0].geometry.spacing_um == pytest.approx((40, 3, 200))
    assert (len(exam.scans[0].pixels), exam.details.eye, exam.details.date) == (5, "OS", "2019-03-04")
    assert discovery.list_input(tmp_path) == discovery.Listing([path])


@pytest.fixture
def study(tmp_path):
    """A scan, its localizer and its lines, each in the folder of its series."""
    for name in ("oct", "slo", "lines"):
        (tmp_path / name).mkdir()
    more = {"StudyInstanceUID": "1.2", "StudyTime": "0900", "StudyID": "1", "SeriesNumber": 1, "InstanceNumber": 1}
    frames = [on_localizer((30 - 2 * i, 4, 30 - 2 * i, 17)) for i in range(7)]
    write_dicom(tmp_path / "oct/1", PIXELS, frames, SOPInstanceUID="1.2.8", Modality="OPT", **more)
    write_dicom(tmp_path / "slo/1", PIXELS[3:4], SOPClassUID=PHOTOGRAPHY, SOPInstanceUID="1.2.9", Modality="OP", **more)
    floor = 10.0 + np.arange(7)[:, None] + np.zeros(26)
    floor[2, 5] = -1
    write_height_map(tmp_path / "lines/1", "1.2.8", {ILM: np.full((7, 26), 5), RNFL_FLOOR: floor, "128292": floor + 9})
    return tmp_path


@pytest.mark.parametrize("name", ["oct", "oct/1", "lines/1"])
def test_a_localizer_and_a_height_map_in_sibling_folders(study, name):
    exam = api.load(study / name)
    np.testing.assert_array_equal(exam.localizer, PIXELS[3])
    assert device_px(exam)[:, 0].tolist() == [5, 6, 7, 8, 9, 10, 11]
    assert np.argwhere(np.isnan(device_px(exam))).tolist() == [[2, 5]]
    assert discovery.list_input(study) == discovery.Listing([study / "oct"])


def test_a_height_map_of_some_frames_in_another_order(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS, [at_height(-0.1 * i) for i in range(7)], SOPInstanceUID="1.2.8")
    lines = {ILM: np.full((2, 26), 5), RNFL_FLOOR: np.array([[11] * 26, [20] * 26])}
    write_height_map(tmp_path / "b.dcm", "1.2.8", lines, [6, 2])
    np.testing.assert_array_equal(device_px(api.load(tmp_path))[:, 0], [np.nan, 15, np.nan, np.nan, np.nan, 6, np.nan])
    (tmp_path / "b.dcm").write_bytes((tmp_path / "b.dcm").read_bytes()[:-40])
    assert "lines cannot be read" in api.load(tmp_path).details.notes[0]


def test_a_dicomdir_that_pydicom_wrote(study, tmp_path_factory):
    disc, files = tmp_path_factory.mktemp("disc"), FileSet()
    for name in ("oct/1", "slo/1"):
        files.add(pydicom.dcmread(study / name))
    files.write(disc)
    for path in (disc, disc / "DICOMDIR"):
        np.testing.assert_array_equal(api.load(path).localizer, PIXELS[3])
    assert len(discovery.list_input(disc).exams) == 1
    shutil.rmtree(disc / "PT000000")
    with pytest.raises(UserError, match="2 exams|No such file"):  # noqa: RUF043
        api.load(disc / "DICOMDIR")


def test_a_dicom_thickness_map(tmp_path):
    stored = PIXELS[0].copy()
    stored[1, 2] = 255
    write_thickness_map(tmp_path / "a.dcm", stored, PatientOrientation=["L", "H"])
    exam = api.load(tmp_path / "a.dcm")
    np.testing.assert_array_equal(exam.maps[0].values[::-1], np.where(stored == 255, 0, stored / 2))
    assert (exam.maps[0].layer, exam.details.eye, exam.details.device_quality) == ("rnfl", "OS", 8)
    assert exam.maps[0].size_mm == pytest.approx((5.2, 4))


@pytest.mark.parametrize(("definition", "message"), [("111929", "another layer"), ("111926", "may include the RNFL")])
def test_a_dicom_map_of_another_layer_is_not_taken_for_ours(tmp_path, definition, message):
    write_thickness_map(tmp_path / "a.dcm", PIXELS[0], definition)
    with pytest.raises(UserError, match=message):
        api.load(tmp_path / "a.dcm", Facts(size_mm=(6, 6)))
    assert reading.could_be_map(tmp_path / "a.dcm") == (definition == "111926")  # Then the window asks.
