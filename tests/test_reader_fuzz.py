"""Cut, oversized and damaged files of each kind get one plain line, quickly and in little memory."""

import json
import struct
import time
import tracemalloc

import numpy as np
import pytest
from pydicom.uid import JPEG2000Lossless

from clinic_files import (
    at_height,
    jpeg_2000,
    on_localizer,
    topcon_bytes,
    topcon_line,
    topcon_photograph,
    vol_as_e2e,
    write_dicom,
    write_height_map,
    write_thickness_map,
)
from makers import vol_bytes
from oct_studio import api
from oct_studio.api import UserError

PIXELS = np.random.default_rng(5).integers(0, 255, (4, 16, 10), np.uint8)
KINDS = ["vol", "e2e", "fda", "fds", "placed.dcm", "j2k.dcm", "map.dcm", "lines.dcm", "txt"]
_MAX_SECONDS, _MAX_BYTES = 1, 200 * 2**20


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, ilm = tmp_path_factory.mktemp("samples") / "no sibling of a test", np.full((4, 10), 5.0)
    folder.mkdir()
    ends = [(0.2, 0.1, 0.2, 0.25), *((0.1, y, 0.2, 0.2) for y in (0.1, 0.12, 0.14))]
    vol = vol_bytes(pixels=PIXELS / 255, ends_mm=ends, pattern=6, lines=np.stack([ilm, ilm + 7, ilm + 3], axis=1))
    square = bytearray(vol[:2048] + bytes(900) + vol[2048 + 1200 :])
    struct.pack_into("<2i", square, 48, 30, 30)
    more = [topcon_line(b"RETINA_1", ilm), *topcon_photograph(np.zeros((16, 16, 3), np.uint8), (1, 2, 11, 12))]
    write_dicom(folder / "placed.dcm", PIXELS, [on_localizer((i, 4, i, 17)) for i in range(4)], SOPInstanceUID="1.3")
    write_dicom(folder / "j2k.dcm", PIXELS, [at_height(i) for i in range(4)], JPEG2000Lossless, SOPInstanceUID="1.4")
    write_thickness_map(folder / "map.dcm", PIXELS[0], SOPInstanceUID="1.5")
    write_height_map(folder / "lines.dcm", "1.3", {"280677004": ilm, "128289": ilm + 3})
    return {
        "vol": vol,
        "e2e": vol_as_e2e(bytes(square)),
        "fda": topcon_bytes("FDA", PIXELS, 0, more=more),
        "fds": topcon_bytes("FDS", PIXELS, 1, more=more),
        "txt": b"OCT Window Height=16\nScan Depth=0.05 mm\nXY Scan Length=10\nXY Scan Usage=4\nXY Scan Size1=1.5\n",
        **{path.name: path.read_bytes() for path in folder.iterdir()},
    }


def place(folder, samples, kind, content):
    """Writes the file, with the scan that it describes if it is not one, and returns the path to open."""
    (folder / f"a.{kind}").write_bytes(content)
    if kind == "txt":
        PIXELS.astype("<f4").tofile(folder / "a.OCT")
    elif kind == "lines.dcm":
        (folder / "scan.dcm").write_bytes(samples["placed.dcm"])
    return folder / {"txt": "a.OCT", "lines.dcm": "scan.dcm"}.get(kind, f"a.{kind}")


def outcome(path):
    """The exam, or the one line that refuses it."""
    start = time.process_time()
    tracemalloc.start()
    try:
        result = api.load(path)
        json.dumps(api.info(result), allow_nan=False)
    except UserError as error:
        result = str(error)
        assert "\n" not in result
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < _MAX_BYTES
    assert time.process_time() - start < _MAX_SECONDS
    return result


@pytest.fixture(params=KINDS)
def kind(request, samples, tmp_path):
    api.load(place(tmp_path, samples, request.param, samples[request.param]))  # It opens whole, and imports its reader.
    return request.param


def test_a_truncated_file_never_opens_as_whole(tmp_path, samples, kind):
    content = samples[kind]
    ends = [10, 30] if kind == "txt" else np.linspace(0, len(content) - 9, 25).astype(int).tolist()
    for end in ends:
        result = outcome(place(tmp_path, samples, kind, content[:end]))
        assert not result.scans[0].label_sets if kind == "lines.dcm" else isinstance(result, str), end


def test_damaged_bytes_open_or_get_one_line(request, tmp_path, samples, kind):
    random, content = np.random.default_rng(KINDS.index(kind)), samples[kind]
    extremes = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\x40\0\0", b"\0\0\xc0\x7f", b"9999"]
    kinds_of_outcome = set()
    for _ in range(2000 if request.config.getoption("--long") else 30):
        damaged = bytearray(content)
        for start in (len(content) * random.random(random.integers(1, 5)) ** 2).astype(int).tolist():
            new = random.bytes(1) if random.random() < 0.5 else extremes[random.integers(len(extremes))]
            damaged[start : start + len(new)] = new
        kinds_of_outcome.add(type(outcome(place(tmp_path, samples, kind, damaged))))
    assert kinds_of_outcome <= {str, api.Exam}


def test_small_files_that_declare_huge_sizes(tmp_path, samples):
    def changed(kind, after, offset, *numbers):
        content = bytearray(samples[kind])
        struct.pack_into(f"<{len(numbers)}I", content, content.index(after) + len(after) + offset, *numbers)
        return content

    huge_frame = bytearray(samples["fda"])
    struct.pack_into(">2I", huge_frame, huge_frame.index(jpeg_2000(PIXELS[0])) + 8, 16000, 16000)
    files = [
        ("vol", changed("vol", b"HSF-OCT-", 4, 1000, 1000, 1000)),
        ("e2e", changed("e2e", struct.pack("<I", 35652097), 4, 16000, 16000)),
        ("e2e", changed("e2e", b"MDbDir", 30, 2**31)),
        ("fda", changed("fda", b"@IMG_JPEG", 13, 9000, 9000, 9000)),
        ("fda", changed("fda", b"@IMG_JPEG", 13, 1000, 1000, 1000)),
        ("fda", huge_frame),
        ("fds", changed("fds", b"@IMG_SCAN_03", 5, 1000, 1000, 16, 1000)),
        ("txt", samples["txt"].replace(b"=4\n", b"=999999\n")),
    ]
    for kind, content in files:
        assert isinstance(outcome(place(tmp_path, samples, kind, content)), str), kind
    for syntax in (None, JPEG2000Lossless):
        write_dicom(tmp_path / "a.dcm", PIXELS, syntax=syntax, Rows=1000, Columns=1000, NumberOfFrames=1000)
        assert isinstance(outcome(tmp_path / "a.dcm"), str)
    write_thickness_map(tmp_path / "a.dcm", PIXELS[0], Rows=16000, Columns=16000)
    assert isinstance(outcome(tmp_path / "a.dcm"), str)
