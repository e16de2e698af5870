"""DICOM headers: their frames' attributes, and whose eye they are of."""

import datetime
import hashlib
import io
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pydicom
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.tag import Tag

from oct_studio.core.exam import Details
from oct_studio.formats.scans.common import details

#: The maker that our own files name. They name the device that took the scan as contributing equipment.
OUR_NAME = "OCT Studio"
ACQUISITION_EQUIPMENT = Code("109101", "DCM", "Acquisition Equipment")

_PLANE_POSITION = Tag("PlanePositionSequence")
#: An item that holds only the position: the item's header, the attribute's, and three decimal strings.
_RAW_POSITION = re.compile(rb"\xfe\xff\0\xe0.{4} \0\x32\0.{4}" + rb"\\".join([rb"([-+\d.eE ]+)"] * 3), re.DOTALL)


class _BoundedFile(io.BufferedReader):
    """Python sets aside all the memory that a read asks for, and a damaged length may ask for 4 GB."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


def read_file(path: Path, **options: Any) -> Dataset:
    with _BoundedFile(path) as file, warnings.catch_warnings(action="ignore"):
        return pydicom.dcmread(file, **options)


@dataclass(frozen=True)
class Instance:
    """One file, without its pixels."""

    path: Path
    header: Dataset

    @classmethod
    def read(cls, path: Path) -> "Instance":
        return cls(path, read_file(path, stop_before_pixels=True))

    @property
    def uid(self) -> str:
        return str(self.header.get("SOPInstanceUID") or "")

    @property
    def shape(self) -> tuple[int, int, int]:
        return int(self.header.get("NumberOfFrames") or 1), self.header.Rows, self.header.Columns

    def frame(self, index: int = 0) -> "DicomFrame":
        own, shared = self._groups
        return DicomFrame(self.header, index + 1, own[index] if index < len(own) else Dataset(), shared)

    @cached_property
    def _groups(self) -> tuple[list[Dataset], Dataset]:
        shared = self.header.get("SharedFunctionalGroupsSequence") or [Dataset()]
        return list(self.header.get("PerFrameFunctionalGroupsSequence") or []), shared[0]


@dataclass(frozen=True)
class DicomFrame:
    """A file's frame, by its number from 1, with its own and the shared functional groups."""

    header: Dataset
    number: int
    own: Dataset
    shared: Dataset = field(repr=False)

    @cached_property
    def position_mm(self) -> list[float] | None:
        """Image Position (Patient). A cube has hundreds, so one that pydicom has not yet parsed is read as it lies."""
        raw = getattr(self.own.get_item(_PLANE_POSITION), "value", None)
        if isinstance(raw, bytes) and (numbers := _RAW_POSITION.fullmatch(raw)):
            return [float(number) for number in numbers.groups()]
        position = self.get("PlanePositionSequence", "ImagePositionPatient")
        return None if position is None else [float(number) for number in position]

    def group(self, name: str) -> list[Dataset]:
        """The items of a functional group: this frame's own, or else the shared ones."""
        return list(self.own.get(name) or self.shared.get(name) or [])

    def get(self, group: str, name: str) -> Any:
        """An attribute of this frame's own functional group, else of the shared one, else of the file."""
        for groups in (self.own, self.shared):
            for item in groups.get(group) or []:
                if (value := item.get(name)) not in (None, ""):
                    return value
        return self.header.get(name)


def digest_of(uid: str) -> str:
    """Text that stands for a UID, and from which the UID cannot be told."""
    return hashlib.sha256(uid.encode()).hexdigest()[:32]


def eye_of(frame: DicomFrame) -> str | None:
    """R or L, unless the attributes that may say so disagree."""
    said = {frame.get("FrameAnatomySequence", "FrameLaterality")}
    eyes = (said | {frame.header.get(name) for name in ("ImageLaterality", "Laterality")}) & {"R", "L"}
    return eyes.pop() if len(eyes) == 1 else None


def details_of(frame: DicomFrame) -> Details:
    header = frame.header

    def date(*names: str) -> datetime.date | None:
        for name in names:
            with suppress(ValueError):
                return datetime.date.fromisoformat(str(header.get(name) or "")[:8])
        return None

    # The content date of a derived file is the day on which it was converted.
    content = () if "DERIVED" in (header.get("ImageType") or ()) else ("ContentDate",)
    examined = date("AcquisitionDateTime", "AcquisitionDate", "StudyDate", *content)
    equipment = header
    if header.get("Manufacturer") == OUR_NAME:
        equipment = (header.get("ContributingEquipmentSequence") or [Dataset()])[0]
    device = " ".join(str(equipment.get(name) or "") for name in ("Manufacturer", "ManufacturerModelName")).strip()
    years = str(header.get("PatientAge") or "")
    age = int(years[:3]) if years[:3].isdigit() and years[3:] == "Y" else None
    about = details(device or None, eye_of(frame), header.get("PatientID"), examined, date("PatientBirthDate"), age)
    return replace(about, source_digest=digest_of(str(uid))) if (uid := header.get("SOPInstanceUID")) else about
