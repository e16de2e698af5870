import json
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from makers import dab, small_exam, state, vol_bytes
from oct_studio import api
from oct_studio.api import Facts, Tissue, UserError
from oct_studio.core.edits import History
from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ThicknessMap, VisualField
from oct_studio.core.finding import Finding
from oct_studio.core.log import LogEntry
from oct_studio.core.parsing import parse_fact
from oct_studio.formats.store import exam_file
from oct_studio.formats.store.journal import Journal

PIXELS = np.random.default_rng(1).integers(0, 255, (12, 40, 26), np.uint8)


def raster_vol(**changes):
    ends = [(1, 5 - 0.25 * i, 7.5, 5 - 0.25 * i) for i in range(12)]
    lines = np.tile(np.array([5, 30, 10.0])[:, None], (12, 1, 26))
    lines[:, 2] += np.arange(12)[:, None]
    lines[3, 0, 7] = 3e38
    return vol_bytes(**{"pixels": (PIXELS / 255) ** 4, "ends_mm": ends, "pattern": 3, "lines": lines, **changes})


def test_a_raster_vol(tmp_path):
    (tmp_path / "é scan").write_bytes(raster_vol(eye="OS"))
    exam = api.load(tmp_path / "é scan")
    (scan,) = exam.scans
    np.testing.assert_array_equal(scan.grey(np.s_[:]), PIXELS)
    assert scan.geometry.pattern == "raster" and scan.geometry.spacing_um == pytest.approx((250, 4, 250))
    assert (exam.details.eye, exam.details.patient, exam.details.age) == ("OS", "P-17", 65)
    assert exam.localizer.shape == (30, 40)
    rnfl = scan.label_sets["Device"].thickness_px(Tissue.RNFL)
    assert rnfl[:, 0].tolist() == list(range(5, 17)) and np.argwhere(np.isnan(rnfl)).tolist() == [[3, 7]]
    assert np.isnan(scan.label_sets["Device"].thickness_px(Tissue.RPE)).all()
    assert api.measure(exam).rnfl_map_um[0, 0] == 64  # The last B-scan is the most superior.


def test_a_radial_vol(tmp_path):
    turns = np.radians(np.arange(12) * 15)
    ends = [(4 - 2 * np.sin(t), 3 + 2 * np.cos(t), 4 + 2 * np.sin(t), 3 - 2 * np.cos(t)) for t in turns]
    (tmp_path / "a.vol").write_bytes(raster_vol(ends_mm=ends, pattern=5, lines=None))
    (scan,) = api.load(tmp_path / "a.vol").scans
    assert scan.geometry.pattern == "radial" and scan.geometry.bscan_um is None and not scan.label_sets


def test_real_vols(data):
    circle = api.load(data / "vol/circle.vol").scans[0].geometry
    assert circle.pattern == "circle" and circle.spacing_um == pytest.approx((None, 3.872, 14.722), abs=1e-3)
    eyes = [api.load(data / f"vol/line_{i}.vol").details.eye for i in range(6)]
    assert eyes == ["OD", "OD", "OS", "OD", "OS", "OD"]


def test_the_real_exam_of_radials_and_circles(data):
    exam = api.load(data / "onh_exam", Facts(3.87, 5.8))
    (scan,) = exam.scans
    assert scan.shape == (27, 496, 768) and exam.localizer.shape == (1536, 1536)
    assert scan.geometry.pattern == "radial" and list(scan.geometry.circles) == [24, 25, 26]
    assert scan.geometry.lateral_um(24) * 768 / np.pi == pytest.approx(3500, rel=0.02)
    np.testing.assert_array_equal(scan.pixels[10], Image.open(data / "onh_exam/OCT-0_10.png"))


@pytest.mark.parametrize(("source", "bscan"), [("onh_exam", 24), ("vol/circle.vol", 0)])
def test_vessel_shadows_confirm_which_way_a_real_circle_runs(data, source, bscan):
    from scipy import ndimage

    exam = api.load(data / source)
    scan = exam.scans[0]
    x, y = scan.geometry.points[bscan].T.astype(int)
    grey = scan.grey(bscan).astype(float)
    below_rnfl = np.cumsum(grey > 100, axis=0) > 35

    def dips(values):
        return ndimage.gaussian_filter1d(values, 2) - ndimage.gaussian_filter1d(values, 15)

    fundus, shadows = dips(exam.localizer[y, x].astype(float)), dips((grey * below_rnfl).mean(axis=0))
    assert np.corrcoef(fundus, shadows)[0, 1] > np.corrcoef(fundus[::-1], shadows)[0, 1] + 0.2


def write_folder(folder, name="b{}.png"):
    folder.mkdir()
    for i, bscan in enumerate(PIXELS):
        Image.fromarray(bscan).convert("RGB" if i % 2 else "L").save(folder / name.format(i + 1))
    return folder


@pytest.mark.parametrize("name", ["b{}.png", "Œil {}.PNG", "{:03}.bmp", "x_{}_y.tif"])
def test_a_folder_opens_in_natural_order_without_its_litter(tmp_path, name):
    folder = write_folder(tmp_path / "scan", name)
    for litter in ("Thumbs.db", "._b1.png", "notes.txt"):
        (folder / litter).write_bytes(b"litter")
    exam = api.load(folder)
    np.testing.assert_array_equal(exam.scans[0].pixels, PIXELS)
    assert api.info(exam)["spacing_um"] == [None, None, None] and exam.details.eye is None


def test_a_folder_names_its_bad_file(tmp_path):
    folder = write_folder(tmp_path / "scan")
    (folder / "locations.json").write_text(json.dumps([{"start": {"x": 0, "y": 0}, "end": {"x": 9, "y": 0}}]))
    with pytest.raises(UserError, match="1 positions, but there are 12"):
        api.load(folder)
    (folder / "locations.json").unlink()
    Image.fromarray(PIXELS[0, :30]).save(folder / "b7.png")
    with pytest.raises(UserError, match=r"b7\.png is 26 x 30"):
        api.load(folder)
    (folder / "b7.png").write_bytes((folder / "b6.png").read_bytes()[:200])
    with pytest.raises(UserError, match=r"b7\.png cannot be read"):
        api.load(folder)


@pytest.mark.parametrize("pages", [1, 3, 12])
@pytest.mark.parametrize("writer", ["tifffile", "imagej", "pillow", "lzw", "rgb", "16-bit"])
def test_tiff_stacks(tmp_path, writer, pages):
    path, stack = tmp_path / "stack.tif", PIXELS[:pages]
    if writer in ("pillow", "lzw", "rgb"):
        first, *rest = (Image.fromarray(b).convert("RGB" if writer == "rgb" else "L") for b in stack)
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw" if writer == "lzw" else None)
    else:
        stack = stack * np.uint16(257) if writer == "16-bit" else stack
        tifffile.imwrite(path, stack, imagej=writer == "imagej", photometric="minisblack")
    np.testing.assert_array_equal(api.load(path).scans[0].pixels, stack)


def test_a_flat_array_is_a_scan_unless_it_has_a_size(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(PIXELS[0].astype(">f4")))
    assert api.load(tmp_path / "a.npy").scans[0].shape == (1, 40, 26)
    exam = api.load(tmp_path / "a.npy", Facts(size_mm=(2.6, 8)))
    assert not exam.scans and exam.maps[0].unit_um == (100, 200)
    np.testing.assert_array_equal(exam.maps[0].values, PIXELS[0])


def full_exam():
    exam = small_exam()
    exam.scans.append(small_exam((2, 90, 31)).scans[0])
    exam.scans[0].label_sets["a/b <i>é"] = small_exam().scans[0].label_sets["Segmentation"]
    exam.scans[0].enhanced = Enhanced(255 - exam.scans[0].pixels, "Enhancer", "A note.")
    exam.localizer = PIXELS[0]
    exam.maps = [ThicknessMap(np.array([[np.nan, -1, 0], [1, 2, 3]], np.float32), (6, 4), "gcc", (1, 1))]
    exam.fields = [VisualField("24-2", np.arange(54.0), -np.arange(54.0))]
    return exam


def assert_whole(found, expected):
    assert state(found) == state(expected)
    for a, b in zip(found.scans, expected.scans, strict=True):
        np.testing.assert_array_equal(a.pixels, b.pixels)
    np.testing.assert_array_equal(found.localizer, expected.localizer)
    np.testing.assert_array_equal(found.maps[0].values, expected.maps[0].values)
    np.testing.assert_array_equal(found.fields[0].deviation_db, expected.fields[0].deviation_db)


def test_an_exam_file_holds_everything(tmp_path):
    api.save(full_exam(), tmp_path / "a.h5")
    assert_whole(api.load(tmp_path / "a.h5"), full_exam())


def test_the_stored_exam_of_format_1_opens_whole(request):
    assert_whole(api.load(request.path.parent / "stored/exam-1.h5"), full_exam())


def test_the_stored_journal_of_format_1_is_replayed(request, tmp_path):
    path = Path(shutil.copy(request.path.parent / "stored/exam-1.h5", tmp_path))
    journal = Journal.of(path, exam_file.read_revision(path)).path
    journal.parent.mkdir(parents=True)
    shutil.copy(request.path.parent / "stored/journal-1.sqlite", journal)
    expected = full_exam()
    dab(History(expected), 1, (30, 50), 7)
    expected.scans[0].label_sets["Segmentation"].log.clear()
    expected.scans[0].label_sets["Segmentation"].drawn[:] = 0
    expected.details = replace(expected.details, age=61.0)
    assert_whole(api.load(path), expected)


def exam_with_results():
    exam = full_exam()
    exam.findings["fill"] = Finding({"artifact_ratio": 0.25}, {"mask": np.eye(3, 4, dtype=bool)}, "a basis")
    change = LogEntry("Åda", "2027-01-02T12:00:00+00:00", "Ungradable", 3, 9, (1, 2), "Blink")
    exam.scans[0].label_sets["Segmentation"].record(2, change)
    return exam


def test_the_stored_exam_and_journal_of_format_2_open_whole(request, tmp_path):
    path = Path(shutil.copy(request.path.parent / "stored/exam-2.h5", tmp_path))
    assert_whole(api.load(path), exam_with_results())
    assert (api.load(path).findings["fill"].arrays["mask"] == np.eye(3, 4)).all()
    journal = Journal.of(path, exam_file.read_revision(path)).path
    journal.parent.mkdir(parents=True)
    shutil.copy(request.path.parent / "stored/journal-2.sqlite", journal)
    labels = api.load(path).scans[0].label_sets["Segmentation"]
    assert labels.volume[2, 50, 30] == 7 and [change.what for change in labels.log[2]] == ["Ungradable", "Brush"]


def test_the_stored_journal_of_format_3_is_replayed_with_its_picture(request, tmp_path):
    path = Path(shutil.copy(request.path.parent / "stored/exam-2.h5", tmp_path))
    journal = Journal.of(path, exam_file.read_revision(path))
    journal.path.parent.mkdir(parents=True)
    shutil.copy(request.path.parent / "stored/journal-3.sqlite", journal.path)
    shutil.copy(request.path.parent / "stored/journal-3.npy", journal.pictures()[0])
    scan = api.load(path).scans[0]
    assert (scan.enhanced.pixels == scan.pixels // 2).all() and scan.label_sets["Segmentation"].volume[2, 50, 30] == 7


def test_the_stored_model_of_format_1_runs(request):
    assert api.segment(small_exam(), request.path.parent / "stored/model-1").author == "A stored model"


def spoil_link(file):
    file["scans/0/pixels"] = h5py.ExternalLink("other.h5", "/x")


def spoil_storage(file):
    file.create_dataset("scans/0/pixels", (5, 96, 70), "u1", external=[("raw.bin", 0, 33600)])


def spoil_size(file):
    file.create_dataset("scans/0/pixels", (9000, 9000, 9000), "u1", chunks=(1, 90, 90))


def spoil_chunks(file):
    file.create_dataset("scans/0/pixels", (5, 96, 70), "u1", chunks=(1, 96, 70))[0] = 1


def spoil_filter(file):
    file.create_dataset("scans/0/pixels", data=np.zeros((5, 96, 70), "u1"), compression="lzf")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (spoil_link, "link"),
        (spoil_storage, "outside storage"),
        (spoil_size, "too large"),
        (spoil_chunks, "incomplete"),
        (spoil_filter, "unknown filter"),
    ],
)
def test_an_exam_file_is_read_with_suspicion(tmp_path, spoil, message):
    api.save(small_exam(), tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        del file["scans/0/pixels"]
        spoil(file)
    with pytest.raises(UserError, match=message):
        api.load(tmp_path / "a.h5")


def test_a_flipped_pixel_fails_the_checksum(tmp_path):
    api.save(small_exam(), tmp_path / "a.h5")
    content = bytearray((tmp_path / "a.h5").read_bytes())
    content[content.index(small_exam().scans[0].pixels[2].tobytes()) + 99] ^= 1
    (tmp_path / "a.h5").write_bytes(content)
    with pytest.raises(UserError, match="checksum"):
        api.load(tmp_path / "a.h5")


@pytest.fixture
def samples(tmp_path):
    api.save(small_exam(), tmp_path / "a.h5")
    np.save(tmp_path / "a.npy", PIXELS)
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    first, *rest = map(Image.fromarray, PIXELS)
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    tifffile.imwrite(tmp_path / "b.tif", PIXELS, imagej=True)
    (tmp_path / "a.vol").write_bytes(raster_vol())
    return {path.name: path.read_bytes() for path in tmp_path.iterdir()}


NAMES = st.sampled_from(["a.h5", "a.npy", "a.png", "a.tif", "b.tif", "a.vol"])


@given(name=NAMES, share=st.floats(0, 0.95))
def test_a_truncated_file_gets_one_plain_line(tmp_path, samples, name, share):
    (tmp_path / "cut").write_bytes(samples[name][: int(share * len(samples[name]))])
    with pytest.raises(UserError, match=r"^[^\n]+$"):
        api.load(tmp_path / "cut")


@given(name=NAMES, changes=st.lists(st.tuples(st.integers(8, 200), st.integers(0, 255)), min_size=1, max_size=6))
def test_a_damaged_header_opens_or_is_refused(tmp_path, samples, name, changes):
    content = bytearray(samples[name])
    for place, value in changes:
        content[place] = value
    (tmp_path / "damaged").write_bytes(content)
    try:
        exam = api.load(tmp_path / "damaged")
    except UserError as error:
        assert "\n" not in str(error)
    else:
        json.dumps(api.info(exam), allow_nan=False)


def test_foreign_and_oversized_files(tmp_path):
    with h5py.File(tmp_path / "foreign.h5", "w") as file:
        file["x"] = PIXELS
    (tmp_path / "text.vol").write_text("Dear colleague")
    huge = bytearray(raster_vol())
    struct.pack_into("<3i", huge, 12, 9000, 9000, 9000)
    (tmp_path / "huge.vol").write_bytes(huge)
    np.save(tmp_path / "objects.npy", np.array([[{}, {}], [{}, {}]]))
    np.save(tmp_path / "colour.npy", np.zeros((40, 50, 3), np.uint8))
    expected = {
        "foreign.h5": "not an OCT Studio exam",
        "text.vol": "not a file that OCT Studio reads",
        "huge.vol": "too large",
        "objects.npy": "not an array of numbers",
        "colour.npy": "axes are",
        "absent.png": "no such file",
    }
    for name, message in expected.items():
        with pytest.raises(UserError, match=message):
            api.load(tmp_path / name)


@pytest.mark.parametrize(
    "text", ["2024-03-15", "2024/3/15", "15.03.2024", "3/15/2024", "15 Mar 2024", "20240315", "2024-03-15 09:30"]
)
def test_dates_as_people_type_them(text):
    assert parse_fact("date", text) == "2024-03-15"


@pytest.mark.parametrize("text", ["01/02/2024", "March 2024", "soon", "15/03"])
def test_an_unclear_date_is_refused(text):
    with pytest.raises(UserError, match="YYYY-MM-DD"):
        parse_fact("date", text)
