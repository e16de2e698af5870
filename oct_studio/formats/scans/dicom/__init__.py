"""DICOM: sort files into exams, and say why any other file is none."""

from functools import partial
from pathlib import Path
from typing import NoReturn

from pydicom import uid

from oct_studio.core.errors import UserError, plain
from oct_studio.formats.scans.common import Item
from oct_studio.formats.scans.dicom import headers, tomography
from oct_studio.formats.scans.dicom.headers import Instance

_FIELD = uid.OphthalmicVisualFieldStaticPerimetryMeasurementsStorage
#: Older devices store B-scans in these classes, with the modality OPT.
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


def file_items(path: Path) -> list[Item]:
    if not (exams := items([path])):
        raise UserError(why_no_scan(path))
    return exams


def items(files: list[Path]) -> list[Item]:
    """One exam per multi-frame file, and one per series and eye of single frames. A copy of a file counts once."""
    groups: dict[tuple, dict[str, list[Instance]]] = {}
    damaged = []
    for path in files:
        try:
            instance = Instance.read(path)
            if _is_scan(instance):
                name = str(instance.header.get("SOPInstanceUID") or path)
                groups.setdefault(_scan_key(instance, name), {}).setdefault(name, []).append(instance)
        except Exception as error:
            damaged.append(Item(partial(_refuse, f"It is damaged or cut short ({plain(error)})."), (path,), path))
    exams = []
    for copies in groups.values():
        instances = [same[0] for same in copies.values()]
        parts = [instance.path for same in copies.values() for instance in same]
        localizer = tomography.localizer_of(instances[0])
        parts += [localizer] if localizer else []
        own_path = instances[0].path if len(instances) == 1 else None
        exams.append(Item(partial(tomography.read, instances), tuple(parts), own_path))
    return exams + damaged


def _refuse(reason: str) -> NoReturn:
    raise UserError(reason)


def _is_scan(instance: Instance) -> bool:
    """Reports and raw data share the modality OPT, and OCT-Converter gives its photographs the class of a scan."""
    kind, modality = str(instance.header.get("SOPClassUID") or ""), instance.header.get("Modality")
    if kind == uid.OphthalmicTomographyImageStorage:
        return modality in ("OPT", None, "")
    return modality == "OPT" and "Rows" in instance.header and (not kind or kind.startswith(_SECONDARY_CAPTURE))


def _scan_key(instance: Instance, name: str) -> tuple:
    header, (frames, *size) = instance.header, instance.shape
    whole = header.get("ConcatenationUID") or (name if frames > 1 else "")
    return header.get("PatientID"), header.get("SeriesInstanceUID"), headers.eye_of(instance.frame()), *size, whole


def is_field(path: Path) -> bool:
    return Instance.read(path).header.get("SOPClassUID") == _FIELD


def why_no_scan(path: Path) -> str:
    header = Instance.read(path).header
    kind = uid.UID(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID") or "")
    if kind == _FIELD:
        return "It is a visual field, not a scan."
    if header.get("Modality") == "OP":
        return "It is a photograph of the fundus, not an OCT scan."
    named = kind.name.removesuffix(" Storage") if kind.name != kind else "of another kind"
    return f"This DICOM file holds no OCT B-scans: it is {named}."
