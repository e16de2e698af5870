"""Readers pass no placeholder or guess as read, and skip no input unsaid."""

import shutil

import numpy as np
import pytest
from matplotlib import colormaps
from PIL import Image

from clinic_files import PHOTOGRAPHY, at_height, on_localizer, write_dicom
from oct_studio import api
from oct_studio.api import Facts, UserError
from oct_studio.formats import discovery

PIXELS = np.random.default_rng(3).integers(0, 255, (7, 40, 26), np.uint8)
CIRRUS = "P1_{}_{}_9-5-2_OD_sn{}_{}.img"


def sparse_file(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    return path


def accounted_for(folder, facts=Facts()):  # noqa: B008
    listing = discovery.list_input(folder, facts)
    return [str(path.relative_to(folder)) for path in listing.exams], {path.name for path in listing.skipped}


def test_a_converters_positions_give_no_direction(cases):
    exam = api.load(cases / "files/converted_disc.dcm")
    assert exam.scans[0].geometry.spacing_um == pytest.approx((150, 2.6, 46.875))
    assert not exam.scans[0].geometry.knows_superior(exam.details.eye)
    assert exam.details.date == "2021-03-04"


def test_a_converters_placeholders_are_unknown(cases):
    exam = api.load(cases / "files/converted_e2e.dcm")
    assert exam.scans[0].geometry.spacing_um == pytest.approx((None, 3.87, None))
    assert exam.details.origins["eye"] == "assumed"


def test_a_converted_img_has_no_scale_and_no_date(tmp_path):
    from oct_converter.dicom import create_dicom_from_oct

    np.resize(PIXELS, (4, 64, 32)).tofile(tmp_path / "a.img")
    (converted,) = create_dicom_from_oct(str(tmp_path / "a.img"), str(tmp_path), rows=64, cols=32)
    exam = api.load(converted)
    assert exam.scans[0].geometry.spacing_um == (None, None, None)
    assert exam.details.date is None


def test_the_same_spacings_from_a_device_are_read(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS, [at_height(0.05 * i) for i in range(7)], spacing=(0.004, 0.01))
    assert api.load(tmp_path / "a.dcm").scans[0].geometry.spacing_um == pytest.approx((50, 4, 10))


@pytest.mark.parametrize(
    ("name", "message"),
    [("converted_fundus.dcm", "photograph"), ("short_jpeg.dcm", "cut short"), ("junk_j2k.dcm", "cannot be decoded")],
)
def test_dicom_files_that_get_one_line(cases, name, message):
    with pytest.raises(UserError, match=rf"^[^\n]*{message}[^\n]*$"):
        api.load(cases / "files" / name)


def test_a_localizer_whose_pixels_are_not_square(cases):
    geometry = api.load(cases / "files/nonsquare_localizer.dcm").scans[0].geometry
    assert geometry.spacing_um == pytest.approx((300, 2, 30))


def test_a_circle_on_a_localizer_whose_pixels_are_not_square(tmp_path):
    turn = np.radians(np.arange(26) * 360 / 26)
    ellipse = np.column_stack([20 - 6 * np.sin(turn), 12 - 9 * np.cos(turn)]).ravel()
    write_dicom(tmp_path / "oct", PIXELS[:1], [on_localizer(ellipse)], spacing=(0.004, 2 * np.pi * 0.9 / 26))
    write_dicom(tmp_path / "slo", PIXELS[3:4], spacing=(0.15, 0.1), SOPClassUID=PHOTOGRAPHY, SOPInstanceUID="1.2.9")
    exam = api.load(tmp_path / "oct")
    assert exam.scans[0].geometry.circles[0].radius == pytest.approx(9, abs=1e-3)
    assert exam.scans[0].geometry.unit_um == pytest.approx((100, 100), rel=1e-3)
    assert exam.localizer.shape == (60, 26)


@pytest.mark.parametrize("name", ["dcm_with_raw", "jpeg_lossless.dcm", "jpeg_ls.dcm"])
def test_lossless_files_and_folders_with_other_objects_hold_one_scan(cases, name):
    plain = api.load(cases / "files/dcm_with_pdf").scans[0].pixels
    np.testing.assert_array_equal(api.load(cases / "files" / name).scans[0].pixels, plain)


def test_a_report_beside_a_scan_is_named(cases):
    folder = cases / "files/dcm_with_pdf"
    assert "Encapsulated PDF" in discovery.list_input(folder).skipped[folder / "report.dcm"]


def test_repeats_at_one_position_are_averaged_and_frames_are_put_in_order(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS[:4], [at_height(z) for z in (-1, -1.24, -1, -1.12)])
    (scan,) = api.load(tmp_path / "a.dcm").scans
    np.testing.assert_array_equal(scan.pixels, [PIXELS[[0, 2]].mean(axis=0).round(), PIXELS[3], PIXELS[1]])
    assert scan.geometry.bscan_um == pytest.approx(120)


def test_an_img_of_the_anterior_segment_is_refused(tmp_path):
    name = CIRRUS.format("Anterior Segment Cube 512x128", "3-25-2019", 1, "cube_z")
    with pytest.raises(UserError, match="anterior segment"):
        api.load(sparse_file(tmp_path / name, 128 * 1024 * 512))


def test_an_img_with_no_cirrus_name_is_asked_for_its_shape(tmp_path):
    with pytest.raises(UserError, match="in its name"):
        api.load(sparse_file(tmp_path / "scan.img", 10 * 1024 * 512))
    (scan,) = api.load((tmp_path / "scan.img").rename(tmp_path / "scan_10x1024x512.img")).scans
    assert scan.shape == (10, 1024, 512)
    assert scan.geometry.spacing_um == (None, None, None)


def test_a_cirrus_folder_is_one_exam_whose_direction_is_assumed(tmp_path):
    for part, bscans, ascans in (("cube_raw", 200, 200), ("cube_z", 200, 200), ("hidef", 2, 1024)):
        name = CIRRUS.format("Optic Disc Cube 200x200", "3-25-2019", 1, part)
        sparse_file(tmp_path / name, bscans * 1024 * ascans)
    listing = discovery.list_input(tmp_path)
    assert [path.name[-10:] for path in listing.exams] == ["cube_z.img"]
    assert ["cube_z.img" in reason for reason in listing.skipped.values()] == [True, True]
    assert api.load(listing.exams[0]).scans[0].geometry.origins["direction"] == "assumed"


@pytest.mark.parametrize(
    ("other", "date"), [("8-14-2014", "2014-08-04"), ("14-8-2014", "2014-04-08"), ("1-2-2015", None)]
)
def test_one_cirrus_name_settles_the_order_of_a_folders_dates(tmp_path, other, date):
    (tmp_path / CIRRUS.format("HD 5 Line Raster", other, 2, "raster_z")).touch()
    path = sparse_file(tmp_path / CIRRUS.format("HD 5 Line Raster", "8-4-2014", 1, "raster_z"), 5 * 1024 * 1024)
    details = api.load(path).details
    assert details.date == date
    assert len(details.notes) == (date is None)


@pytest.mark.parametrize(("name", "suffix", "error"), [("jet", "png", 0.5), ("viridis", "tif", 0.5), ("jet", "jpg", 6)])
def test_false_colour_is_undone(data, tmp_path, name, suffix, error):
    grey = api.load(data / "vol/circle.vol").scans[0].grey(0)
    options = {"quality": 95} if suffix == "jpg" else {}
    Image.fromarray(colormaps[name](grey, bytes=True)[..., :3]).save(tmp_path / f"a.{suffix}", **options)
    assert np.abs(api.load(tmp_path / f"a.{suffix}").scans[0].pixels[0] - grey.astype(int)).mean() < error


def test_unknown_false_colour_is_refused_but_a_drawn_line_is_not(data, tmp_path):
    grey = api.load(data / "vol/circle.vol").scans[0].grey(0)
    Image.fromarray(colormaps["brg"](grey, bytes=True)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="false colours"):
        api.load(tmp_path / "a.png")
    drawn = np.stack([grey] * 3, axis=-1)
    drawn[100:103] = 255, 0, 0
    Image.fromarray(drawn).save(tmp_path / "a.png")
    np.testing.assert_array_equal(api.load(tmp_path / "a.png").scans[0].pixels[0, 103:], grey[103:])


def test_maps_tables_and_fields_in_one_folder(cases, tmp_path):
    np.save(tmp_path / "a.npy", PIXELS[0])
    for name in ("b.csv", "c.csv"):
        np.savetxt(tmp_path / name, PIXELS[1], "%d", ",")
    for name in ("tables/fields_patid.csv", "tables/laterality.csv", "files/field_size_v.dcm"):
        shutil.copy(cases / name, tmp_path)
    for name in ("P1.patient.json", "P1.patient.json.merged", ".oct-studio-batch.jsonl", "notes.docx"):
        (tmp_path / name).write_text("{}")
    listing = discovery.list_input(tmp_path)
    assert [path.name for path in listing.exams] == ["a.npy", "b.csv", "c.csv"]
    assert [path.name for path in listing.tables] == ["fields_patid.csv", "laterality.csv"]
    assert [path.name for path in listing.fields] == ["field_size_v.dcm"]
    assert set(listing.skipped) == {*listing.tables, *listing.fields, tmp_path / "notes.docx"}


def test_a_vol_and_two_pictures(cases, tmp_path):
    shutil.copy(cases / "files/circle.vol", tmp_path / "a.vol")
    for name in ("left.png", "right.png", "fundus.png"):
        Image.fromarray(PIXELS[0]).save(tmp_path / name)
    assert accounted_for(tmp_path) == (["a.vol"], {"left.png", "right.png", "fundus.png"})


def test_what_lies_inside_a_folder_that_is_one_scan_is_named(tmp_path):
    for number, bscan in enumerate(PIXELS):
        Image.fromarray(bscan).save(tmp_path / f"b{number}.png")
    np.save(tmp_path / "labels.npy", PIXELS)
    (tmp_path / "notes.txt").write_text("Blinked.")
    assert accounted_for(tmp_path) == (["."], {"labels.npy", "notes.txt"})


@pytest.mark.parametrize(
    ("names", "exams"),
    [
        ("jones smith", 2),
        ("P001_OD P002_OD P003_OD", 3),
        ("17_OD 17_OS 18_OD", 3),
        ("a_2020-01-15 a_2020-01-29 a_20210304 a_20220304", 4),
        ("circle_1 circle_2 circle_3", 3),
        ("P1_0 P1_1 P1_2 P2_0 P2_1 P2_2", 2),
        ("P1_20200115_001 P1_20200115_002 P1_20200115_003", 1),
        ("120501_1 120502_2 120504_3", 1),
    ],
)
def test_names_tell_one_scans_pictures_from_several_peoples(tmp_path, names, exams):
    names = names.split()
    for name, bscan in zip(names, PIXELS, strict=False):
        Image.fromarray(bscan).save(tmp_path / f"{name}.png")
    listing = discovery.list_input(tmp_path)
    assert len(listing.exams) == exams
    assert sum(len(api.load(path).scans[0].pixels) for path in listing.exams) == len(names)


def test_real_pictures_of_several_people_are_not_joined(data, tmp_path):
    for number, path in enumerate(sorted((data / "unlabelled/wide_lines").iterdir())[:5]):
        shutil.copy(path, tmp_path / f"{number}.jpg")
    assert len(discovery.list_input(tmp_path).exams) == 5


def test_real_folders_of_one_scan_and_of_many_people(data):
    assert len(discovery.list_input(data / "unlabelled/cirrus").exams) == 60
    for name in ("disc_cube", "cube_rtvue", "cube_spectralis", "onh_exam"):
        assert discovery.list_input(data / name) == discovery.Listing([data / name])


def test_real_circles_under_plain_numbers_are_not_joined(data, tmp_path):
    Image.fromarray(api.load(data / "vol/circle.vol").scans[0].grey(0)).save(tmp_path / "1.png")
    for number in (2, 3):
        shutil.copy(data / f"onh_exam/OCT-0_{22 + number}.png", tmp_path / f"{number}.png")
    assert accounted_for(tmp_path) == (["1.png", "2.png", "3.png"], set())


def test_pictures_that_are_said_to_be_circles_are_an_exam_each(tmp_path):
    for number, bscan in enumerate(PIXELS[:2]):
        Image.fromarray(bscan).save(tmp_path / f"{number}.png")
    assert accounted_for(tmp_path, Facts(pattern="circle")) == (["0.png", "1.png"], set())
