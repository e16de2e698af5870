"""HEYEX XML exports: one XML file that describes series of pictures beside it."""

import datetime
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.geometry import Circle, Geometry, Line, Point, ScanPath
from oct_studio.core.limits import check_size
from oct_studio.formats.scans import heidelberg, images
from oct_studio.formats.scans.common import ALL_READ, Item, details, no_lines

_MAX_BYTES = 256 * 2**20


def is_export(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4096).replace(b"\0", b"")
    return b"<HEDX" in start or b"<BODY>" in start[:200]


def items(path: Path) -> list[Item]:
    if path.stat().st_size > _MAX_BYTES:
        raise UserError("This XML file is too large to be a HEYEX export.")
    root = ElementTree.parse(path).getroot()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    files = _files(path.parent)
    return [
        Item(
            partial(_exam, path.parent, patient, study, series),
            (path, *filter(None, (_picture(image, files) for image in series.iter("Image")))),
        )
        for patient in root.iter("Patient")
        for study in patient.iter("Study")
        for series in study.iter("Series")
        if any(map(_is_bscan, series.iter("Image")))
    ]


def _files(folder: Path) -> dict[str, Path]:
    return {path.name.lower(): path for path in folder.iterdir()}


def _is_bscan(image: Element) -> bool:
    return image.find("OphthalmicAcquisitionContext/Start") is not None


def _number(element: Element, path: str) -> float:
    text = element.findtext(path)
    if text is None:
        raise UserError(f"This HEYEX export lacks a {path}.")
    return float(text.replace(",", "."))


def _context(image: Element, path: str) -> float:
    return _number(image, f"OphthalmicAcquisitionContext/{path}")


def _date(element: Element, path: str) -> datetime.date | None:
    with suppress(UserError, ValueError):
        return datetime.date(*(int(_number(element, f"{path}/Date/{part}")) for part in ("Year", "Month", "Day")))
    return None


def _picture(image: Element, files: dict[str, Path]) -> Path | None:
    """By the last part of its address. In an export without addresses, by its number."""
    if address := image.findtext("ImageData/ExamURL"):
        return files.get(re.split(r"[\\/]", address)[-1].lower())
    names = (f"{image.findtext('ImageNumber')}{suffix}" for suffix in images.SUFFIXES)
    return next((files[name] for name in names if name in files), None)


def _path(image: Element, unit_mm: Point) -> ScanPath:
    def point(name: str) -> Point:
        return _context(image, f"{name}/Coord/X") / unit_mm[0], _context(image, f"{name}/Coord/Y") / unit_mm[1]

    if image.find("OphthalmicAcquisitionContext/Center") is not None:
        return Circle.from_start(point("Center"), point("Start"))
    return Line(point("Start"), point("End"))


def _exam(folder: Path, patient: Element, study: Element, series: Element) -> Exam:
    files = _files(folder)
    bscans = [image for image in series.iter("Image") if _is_bscan(image)]
    fundus = next((image for image in series.iter("Image") if not _is_bscan(image)), None)
    unit_mm = (1.0, 1.0) if fundus is None else (_context(fundus, "ScaleX"), _context(fundus, "ScaleY"))
    pictures = [picture for image in bscans if (picture := _picture(image, files))]
    if len(pictures) < len(bscans):
        raise UserError(f"{len(bscans) - len(pictures)} of this HEYEX export's {len(bscans)} B-scans are missing.")
    depth, ascans = int(_context(bscans[0], "Height")), int(_context(bscans[0], "Width"))
    check_size((len(bscans), depth, ascans))
    pixels = images.stack(pictures)
    if pixels.shape[1:] != (depth, ascans):
        raise UserError("The pictures of this HEYEX export are not of the size that its XML gives.")
    paths = tuple(_path(image, unit_mm) for image in bscans)
    unit_um = 1000 * unit_mm[0], 1000 * unit_mm[1]
    axial_um = 1000 * _context(bscans[0], "ScaleY")
    scan = Scan(pixels, Geometry(paths, ascans, axial_um, unit_um, placed=True, origins=ALL_READ))

    lines = no_lines(len(bscans), ascans)
    for index, image in enumerate(bscans):
        for line in image.iter("SegLine"):
            surface = heidelberg.SURFACE_BY_NAME.get((line.findtext("Name") or "").strip().upper())
            if surface is not None:
                rows = np.array((line.findtext("Array") or "").replace(",", ".").split(), float)
                lines[index, surface] = rows.clip(-1, depth)
    eye = series.findtext("Laterality") or bscans[0].findtext("Laterality")
    dates = _date(study, "StudyDate"), _date(patient, "Birthdate")
    about = details(heidelberg.DEVICE, eye, patient.findtext("PatientID"), *dates)
    picture = None if fundus is None else _picture(fundus, files)
    localizer = images.read_localizer(picture) if picture else None
    quality_db = [float((score.text or "0").replace(",", ".")) for score in series.iter("ImageQuality")]
    return heidelberg.exam_of([(scan, lines)], about, localizer, quality_db)
