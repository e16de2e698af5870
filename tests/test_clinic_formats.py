"""What clinics export, and the mistakes that readers of it are known to make."""

import gzip
import shutil
import struct

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
import SimpleITK
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000Lossless, RLELossless

from clinic_files import PHOTOGRAPHY, at_height, e2e_bytes, heyex_series, on_localizer, topcon_bytes, write_dicom
from makers import layered
from oct_studio import api
from oct_studio.api import Facts, Tissue, UserError
from oct_studio.core.facts import complete

PIXELS = np.random.default_rng(2).integers(0, 255, (7, 40, 26), np.uint8)


def check(exam, pixels=PIXELS, spacing=None, eye=None):
    np.testing.assert_array_equal(exam.scans[0].pixels, pixels)
    assert api.info(exam)["spacing_um"] == [um and pytest.approx(um, rel=1e-4) for um in spacing or [None] * 3]
    assert exam.details.eye == eye


@pytest.mark.parametrize(
    ("name", "shape", "spacing", "eye", "patient", "date"),
    [
        (
            "P_1_Optic Disc Cube 200x200_3-25-2019_9-5-2_OS_sn12_cube_z.img",
            (200, 200),
            (30, 30),
            "OS",
            "P_1",
            "2019-03-25",
        ),
        ("OS1_MacularCube512x128_3-4-2019_9-5-2_OD_sn1_cube_raw.IMG", (128, 512), (46.875, 11.719), "OD", "OS1", None),
        ("HD 5 Line Raster.img", (5, 1024), (None, None), None, None, None),
    ],
)
def test_cirrus(tmp_path, name, shape, spacing, eye, patient, date):
    pixels = np.zeros((shape[0], 1024, shape[1]), np.uint8)
    pixels[1, 2, 3] = 200
    pixels[:, ::-1, ::-1].tofile(tmp_path / name)
    exam = api.load(tmp_path / name)
    check(exam, pixels, [spacing[0], 1.9531, spacing[1]], eye)
    assert (exam.details.patient, exam.details.date) == (patient, date)


@pytest.mark.parametrize("name", ["a.img", "a.OCT", "a.dcm", "a.e2e", "a.nii.gz", "a.xml"])
def test_another_format_under_a_devices_suffix(tmp_path, name):
    (tmp_path / name).write_bytes(b"Not a scan. " * 99)
    with pytest.raises(UserError, match=r"of another kind|not a file that"):
        api.load(tmp_path / name)
    Image.fromarray(PIXELS[0]).save(tmp_path / name, "PNG")
    check(api.load(tmp_path / name), PIXELS[:1])


def test_optovue_keeps_its_extra_lines_out_of_the_cube(tmp_path):
    stored = np.lib.format.open_memmap(tmp_path / "m.npy", "w+", "<f4", (106, 513, 768))
    stored[1, 3, -1 - 2] = stored[105, 0, 0] = 900
    stored.tofile(tmp_path / "7_3D Disc_OS_2019.OCT")
    exam = api.load(tmp_path / "7_3D Disc_OS_2019.OCT")
    assert [np.argwhere(scan.pixels).tolist() for scan in exam.scans] == [[[1, 2, 3]], [[4, 767, 0]]]
    assert api.info(exam)["spacing_um"] == [None, 3.071, None] and exam.details.eye == "OS"


@pytest.mark.parametrize("syntax", [None, RLELossless, JPEG2000Lossless])
@pytest.mark.parametrize("bits", [8, 16])
def test_multi_frame_dicom_without_a_suffix(tmp_path, syntax, bits):
    pixels = PIXELS if bits == 8 else PIXELS * np.uint16(250)
    write_dicom(tmp_path / "IM1", pixels, [at_height(0.05 * i - 3) for i in range(7)], syntax)
    exam = api.load(tmp_path / "IM1")
    check(exam, pixels, [50, 4, 12], "OS")
    assert exam.scans[0].geometry.direction == "inferior" and (exam.details.age, exam.details.patient) == (69, "P-9")
    api.save(exam, tmp_path / "a.h5")
    assert not any(word in (tmp_path / "a.h5").read_bytes() for word in (b"Surname", b"19500607", b"1950-06"))


def test_dicom_placeholders_are_not_measurements(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS, [at_height(0)] * 7, spacing=(1, 1), ImageLaterality="B")
    check(api.load(tmp_path / "a.dcm"))


def test_uneven_dicom_frames_keep_their_places(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS, [at_height(-z) for z in (0, 0.1, 0.2, 0.5, 0.6, 0.7, 1.2)])
    geometry = complete(api.load(tmp_path / "a.dcm"), Facts(age=3, first_bscan="superior")).scans[0].geometry
    assert np.diff(geometry.points[:, 0, 1]) * geometry.unit_um[1] == pytest.approx([100, 100, 300, 100, 100, 500])


def test_dicom_lines_and_circles_lie_on_their_localizer(tmp_path):
    turn = np.radians(np.arange(26) * 360 / 26)
    circle = np.column_stack([20 - 9 * np.sin(turn), 12 - 9 * np.cos(turn)]).ravel()
    frames = [*(on_localizer((30 - 2 * i, 4, 30 - 2 * i, 17)) for i in range(6)), on_localizer(circle)]
    write_dicom(tmp_path / "oct", PIXELS, frames)
    write_dicom(tmp_path / "slo", PIXELS[3:4], SOPClassUID=PHOTOGRAPHY, SOPInstanceUID="1.2.9")
    for path in (tmp_path / "oct", tmp_path):
        exam = api.load(path)
        check(exam, PIXELS, [48, 4, 12], "OS")
        np.testing.assert_array_equal(exam.localizer, PIXELS[3])
        points = exam.scans[0].geometry.points
        assert points[1, 0] == pytest.approx((4.25, 28)) and points[6, :, ::-1].ravel() == pytest.approx(
            circle, abs=1e-3
        )


def test_a_dicom_per_frame_with_two_eyes_a_copy_and_then_a_gap(command, tmp_path):
    for eye, pixels in (("R", PIXELS), ("L", 255 - PIXELS)):
        for i in range(7):
            write_dicom(tmp_path / f"{eye}{i * 3 % 7}", pixels[i : i + 1], ImageLaterality=eye, InstanceNumber=i + 1)
    shutil.copy(tmp_path / "R3", tmp_path / "R3 copy")
    _, records, _ = command("info", tmp_path)
    assert [(r["input"][-2:], r["eye"]) for r in records] == [("#1", "OS"), ("#2", "OD")]
    check(api.load(f"{tmp_path}#2"), PIXELS, [None, 4, 12], "OD")
    (tmp_path / "R6").unlink()
    with pytest.raises(UserError, match="missing or repeated"):
        api.load(f"{tmp_path}#2")


def test_a_failed_decode_is_an_error_and_not_zeros(tmp_path):
    data = write_dicom(tmp_path / "a.dcm", PIXELS, syntax=JPEG2000Lossless, Manufacturer="Carl Zeiss Meditec")
    data.PixelData = encapsulate([bytes(range(200))] * 7)
    data.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    with pytest.raises(UserError, match=r"cannot be decoded.*Zeiss"):
        api.load(tmp_path / "a.dcm")


def test_a_heyex_export_offers_each_series_with_its_eye_and_its_lines(tmp_path):
    ys = [4, 3.9, 3.8, 3.7, 3.6, 3.5, 3.4]
    series = heyex_series(tmp_path, "a", PIXELS, "R", ys) + heyex_series(tmp_path, "b", 255 - PIXELS, "", ys)
    text = f'<HEDX xmlns="x"><BODY><Patient><LastName>Müller</LastName><Study>{series}</Study></Patient></BODY></HEDX>'
    (tmp_path / "é.xml").write_text(text, "utf-8")
    with pytest.raises(UserError, match="holds 2 exams"):
        api.load(tmp_path / "é.xml")
    first, second = api.load(tmp_path / "é.xml#1"), api.load(f"{tmp_path}#2")
    check(first, PIXELS, [100, 4, 100], "OD")
    check(second, 255 - PIXELS, [100, 4, 100], None)
    rnfl = first.scans[0].label_sets["Device"].thickness_px(Tissue.RNFL)[:, 0]
    np.testing.assert_array_equal(rnfl, [5, 6, np.nan, 8, 9, 10, 11])
    assert first.localizer.shape == (26, 40)
    (tmp_path / "a60.tif").unlink()
    with pytest.raises(UserError, match=r"1 of .* 7 B-scans are missing"):
        api.load(tmp_path / "é.xml#1")


def test_the_real_heyex_xml(data, tmp_path):
    folder = shutil.copytree(data / "cube_spectralis", tmp_path / "cube", copy_function=shutil.copyfile)
    folder.chmod(0o700)
    shutil.copy(data / "cube_spectralis_lines/OCT-Info.xml", folder)
    (scan,) = api.load(folder).scans
    assert scan.shape == (145, 496, 512) and scan.geometry.spacing_um == pytest.approx((30, 3.872, 11.182), rel=0.01)
    assert scan.geometry.points[0, 0, 1] > scan.geometry.points[-1, 0, 1]
    np.testing.assert_array_equal(scan.pixels[9], Image.open(folder / "10.png"))


def test_real_picture_exports_lose_their_localizer_and_footer(data, tmp_path):
    whole = np.array(Image.open(data / "picture_export/0010_H.bmp"))
    Image.fromarray(np.vstack([whole, np.full((100, 1264), 255, np.uint8)])).convert("RGB").save(tmp_path / "a.jpg")
    assert api.load(tmp_path / "a.jpg").scans[0].shape == (1, 496, 768)
    check(api.load(data / "picture_export/0010_H.bmp"), whole[None, :, 496:])
    assert api.load(data / "picture_export").scans[0].shape == (5, 496, 768)
    for path in sorted((data / "peripapillary/train/img").iterdir())[::4]:
        assert api.load(path).scans[0].shape == (1, 992, 1024)


def test_e2e_scans_each_have_their_own_eye_and_no_made_up_scale(command, tmp_path):
    raw = PIXELS * np.uint16(200)
    (tmp_path / "a.e2e").write_bytes(e2e_bytes([(raw, "R"), (raw[:3], None), (raw[:1], "L")]))
    _, records, _ = command("info", tmp_path / "a.e2e")
    assert [(r["eye"], r["shape"]) for r in records] == [("OD", [7, 40, 26]), (None, [3, 40, 26]), ("OS", [1, 40, 26])]
    assert records[0]["spacing_um"] == pytest.approx([None, 3.87, None])


@pytest.mark.parametrize(("kind", "eye"), [("FDA", "OD"), ("FDS", "OS")])
def test_topcon(tmp_path, kind, eye):
    content = topcon_bytes(kind, PIXELS, eye == "OS")
    (tmp_path / "scan").write_bytes(content)
    check(api.load(tmp_path / "scan"), PIXELS, [3000 / 7, 2.6, 200], eye)
    (tmp_path / "scan").write_bytes(content[:2000])
    with pytest.raises(UserError, match="damaged"):
        api.load(tmp_path / "scan")


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"])
@pytest.mark.parametrize("spacing", [(0.012, 0.004, 0.05), (1, 1, 1)])
def test_volumes_that_another_library_wrote(tmp_path, suffix, spacing):
    image = SimpleITK.GetImageFromArray(PIXELS.astype(np.int16))
    image.SetSpacing(spacing)
    SimpleITK.WriteImage(image, tmp_path / f"a.{suffix}", useCompression=spacing[0] < 1 and suffix != "nii")
    check(api.load(tmp_path / f"a.{suffix}"), PIXELS, [50, 4, 12] if spacing[0] < 1 else None)


def test_arrays_with_depth_on_another_axis(tmp_path):
    volume = layered((9, 96, 70)).volume * np.uint8(25)
    nibabel.save(nibabel.Nifti1Image(volume.transpose(2, 0, 1), np.diag([12, 50, 4, 1])), tmp_path / "a.nii")
    check(exam := api.load(tmp_path / "a.nii"), volume, [50, 4, 12])
    assert api.info(exam)["origins"]["axial_um"] == "assumed"
    scipy.io.savemat(tmp_path / "a.mat", {"images": volume.transpose(1, 2, 0), "Age": 60})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["images"] = volume.transpose(0, 2, 1)
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3")
    np.savez_compressed(tmp_path / "a.npz", other=volume[::-1], volume=volume, age=60)
    for name in ("a.mat", "new.mat", "a.npz"):
        check(api.load(tmp_path / name), volume)
    np.savez(tmp_path / "b.npz", one=volume, two=volume)
    with pytest.raises(UserError, match="It holds: one, two"):
        api.load(tmp_path / "b.npz")


MAP = np.round(np.random.default_rng(0).uniform(-2, 200, (9, 12)), 1).astype(np.float32)
MAP[4, 5] = np.nan


def grid(separator=",", decimal=".", missing="nan", first=""):
    cells = [[missing if np.isnan(um) else f"{um:.1f}".replace(".", decimal) for um in row] for row in MAP]
    return "\n".join(first.format(i) + separator.join(row) for i, row in enumerate(cells))


@pytest.mark.parametrize(
    "text",
    [
        grid(),
        "\ufeffRNFL map;;\n\n" + grid(";", ",", "") + "\n;;;\n",
        grid("\t", missing="NA"),
        grid(" "),
        "," + ",".join(map(str, range(12))) + "\n" + grid(first="{},"),
        ",".join(f"V{i}" for i in range(1, 13)) + "\n" + grid(),
    ],
)
def test_a_map_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "map.csv").write_text(text, "utf-8")
    np.testing.assert_array_equal(api.load(tmp_path / "map.csv", Facts(size_mm=(6, 4))).maps[0].values, MAP)
    with pytest.raises(UserError, match="--size-mm"):
        api.load(tmp_path / "map.csv")


def test_maps_in_tiff_and_npz(tmp_path):
    tifffile.imwrite(tmp_path / "map.tif", MAP)
    np.savez(tmp_path / "map.npz", rnflt=MAP, oct_bscans=PIXELS)
    for name in ("map.tif", "map.npz"):
        np.testing.assert_array_equal(api.load(tmp_path / name, Facts(size_mm=(6, 4))).maps[0].values, MAP)


@pytest.mark.parametrize(("change", "message"), [("b4.png", "missing after b3"), ("b4 (1).png", "same B-scan")])
def test_a_lost_or_repeated_picture_is_noticed(tmp_path, change, message):
    for name in {f"b{i}.png" for i in range(12)} ^ {change}:
        Image.fromarray(PIXELS[0]).save(tmp_path / name)
    with pytest.raises(UserError, match=message):
        api.load(tmp_path)


def test_small_files_that_declare_huge_sizes(tmp_path):
    write_dicom(tmp_path / "a.dcm", PIXELS, Rows=60000, Columns=60000, NumberOfFrames=9000)
    nifti = bytearray(nibabel.Nifti1Image(PIXELS, np.eye(4)).to_bytes())
    struct.pack_into("<4h", nifti, 40, 3, 9000, 9000, 9000)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(nifti))
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n")
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 9000 9000 9000\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    for path in tmp_path.iterdir():
        with pytest.raises(UserError, match="too large"):
            api.load(path)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for suffix in ("nii", "nii.gz", "nrrd", "mha"):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(PIXELS), folder / f"a.{suffix}")
    write_dicom(folder / "a.dcm", PIXELS, [at_height(i) for i in range(7)], SOPInstanceUID="1.2")
    np.savez(folder / "a.npz", PIXELS)
    scipy.io.savemat(folder / "a.mat", {"a": PIXELS})
    return [path.read_bytes() for path in sorted(folder.iterdir())]


@given(which=st.integers(0, 6), share=st.floats(0, 0.97))
def test_no_truncated_volume_opens(tmp_path, samples, which, share):
    (tmp_path / "cut").write_bytes(samples[which][: int(share * len(samples[which]))])
    with pytest.raises(UserError, match=r"^[^\n]+$"):
        api.load(tmp_path / "cut")


@given(place=st.integers(0, 280), text=st.text("0123456789 -=.\nx", max_size=4))
def test_a_damaged_metaimage_header_opens_whole_or_is_refused(tmp_path, samples, place, text):
    (tmp_path / "odd").write_bytes(samples[2][:place] + text.encode() + samples[2][place + 1 :])
    try:
        assert api.load(tmp_path / "odd").scans[0].pixels.size == PIXELS.size
    except UserError as error:
        assert "\n" not in str(error)


def test_an_empty_row_inside_a_map_is_not_silently_dropped(tmp_path):
    (tmp_path / "map.csv").write_text(grid().replace("\n", "\n" + "," * 11 + "\n", 1))
    with pytest.raises(UserError, match="empty rows"):
        api.load(tmp_path / "map.csv", Facts(size_mm=(6, 4)))
