"""Small exams and files with known content. Every axis has a different length."""

import struct

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.edits import Where
from oct_studio.core.exam import WORKING_SET, Details, Exam, Scan
from oct_studio.core.extras import encode
from oct_studio.core.geometry import Geometry, lay_out
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.strokes import Stroke

FLAT = np.array([20, 30, 38, 58, 62, 80, 80])


def layered(shape=(5, 96, 70), rnfl_px=10):
    """Flat labels, whose RNFL may vary by A-scan."""
    depths = np.broadcast_to(FLAT[:, None], (shape[0], 7, shape[2])).astype(float)
    depths[:, 0] = depths[:, 1] - rnfl_px
    return LabelSet.of(surfaces.fill(depths, shape[1]), Source.MODEL, "A model", "A note.")


def small_exam(shape=(5, 96, 70)):
    pixels = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    geometry = Geometry(lay_out("raster", shape[0], shape[2]), shape[2], 4.0, (12.0, 50.0))
    return Exam([Scan(pixels, geometry, {WORKING_SET: layered(shape)})], Details(eye="OD"))


def dab(history, bscan=0, at=(30, 25), tissue=3, radius=4, locked=()):
    stroke = Stroke(history, Where(0, WORKING_SET, bscan), "Brush", locked)
    stroke.paint(at, at, (radius, radius), tissue)
    return stroke.finish()


def state(exam):
    """Everything that edits can change, comparable with ==."""
    from oct_studio.core.header import describe

    arrays = [
        {
            name: [labels.log.copy(), encode(labels.extras), *(a.tobytes() for a in labels.arrays.values())]
            for name, labels in scan.label_sets.items()
        }
        for scan in exam.scans
    ]
    return describe(exam), arrays, [scan.enhanced and scan.enhanced.pixels.tobytes() for scan in exam.scans]


def vol_bytes(pixels, ends_mm, pattern, eye="OD", lines=None):
    """A Heidelberg file written from the published layout, with a 40 x 30 localizer of 0.2 mm pixels."""
    bscans, depth, ascans = pixels.shape
    header_size = 256 + 3 * 4 * ascans
    header = bytearray(2048)
    struct.pack_into(
        "<12s3i3d2i2d", header, 0, b"HSF-OCT-103", ascans, bscans, depth, 0.01, 0.1, 0.004, 40, 30, 0.2, 0.2
    )
    struct.pack_into("<4sq2i", header, 84, eye.encode(), 132235632000000000, pattern, header_size)
    struct.pack_into("<21s3xd", header, 140, b"P-17", 20000.0)
    parts = [bytes(header), bytes(1200)]
    for i in range(bscans):
        fields = struct.pack("<12si4d2i", b"HSF-BS-103", header_size, *ends_mm[i], 0 if lines is None else 3, 256)
        stored = np.zeros((3, ascans)) if lines is None else lines[i]
        parts += [fields.ljust(256, b"\0"), stored.astype("<f4").tobytes(), pixels[i].astype("<f4").tobytes()]
    return b"".join(parts)


def ridged_exam(shape=(13, 96, 100)):
    """Its RPE has ridges that change quickly from B-scan to B-scan, but is labelled as flat. Gives its true top too."""
    bscans, depth, ascans = shape
    truth = np.rint(52 + 4 * np.sin(np.arange(ascans) / 7 + np.arange(bscans)[:, None] * 0.9))
    rows = np.arange(depth)[:, None]
    bright = ((rows >= truth[:, None]) & (rows < 62)) | ((rows >= 20) & (rows < 30))
    exam = small_exam(shape)
    exam.scans[0].pixels = (exam.scans[0].pixels // 4 + 140 * bright).astype(np.uint8)
    return exam, truth
