"""DICOM: sort files into exams, and say why any other file is none."""

from functools import partial
from pathlib import Path
from typing import NoReturn

from pydicom import uid

from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts
from oct_studio.formats.scans.common import Item
from oct_studio.formats.scans.dicom import headers, height_map, neighbours, thickness_map, tomography
from oct_studio.formats.scans.dicom.headers import Instance
from oct_studio.formats.scans.dicom.neighbours import Neighbour

_FIELD = uid.OphthalmicVisualFieldStaticPerimetryMeasurementsStorage
#: Older devices store B-scans in these classes, with the modality OPT.
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


def file_items(path: Path, facts: Facts) -> list[Item]:
    """A scan or a map; the scan that a height map was drawn on; or all that a DICOMDIR lists."""
    kind = next((file.sop_class for file in neighbours.among([path])), None)
    if kind == uid.MediaStorageDirectoryStorage:
        listed = _listed_in(path)
        exams = items(listed, facts, neighbours.among(listed))
    elif kind == height_map.SOP_CLASS:
        nearby, sources = neighbours.around(path.parent), height_map.source_uids(path)
        others = [file for file in nearby if file.sop_class != kind or file.path == path]
        exams = items([file.path for file in nearby if file.uid in sources], facts, others)
    else:
        exams = items([path], facts)
    if not exams:
        raise UserError(why_no_scan(path))
    return exams


def _listed_in(dicomdir: Path) -> list[Path]:
    """Discs are often mounted with their names in lower case."""
    files = []
    for record in Instance.read(dicomdir).header.DirectoryRecordSequence:
        if file_id := record.get("ReferencedFileID"):
            parts = [file_id] if isinstance(file_id, str) else list(file_id)
            if any(part in ("", "..") or not set(part).isdisjoint("/\\:") for part in parts):
                raise UserError("This DICOMDIR names a file outside its own folder.")
            path = dicomdir.parent.joinpath(*parts)
            lower = dicomdir.parent.joinpath(*(part.lower() for part in parts))
            files.append(lower if lower.is_file() and not path.is_file() else path)
    return files


def items(files: list[Path], facts: Facts, nearby: list[Neighbour] | None = None) -> list[Item]:
    """One exam per multi-frame file or map, and one per series and eye of single frames. A copy counts once.

    `nearby` are the files among which to look for localizers and lines, if not those around the first file.
    """
    groups: dict[tuple, dict[str, list[Instance]]] = {}
    others = []
    for path in files:
        try:
            instance = Instance.read(path)
            if _sop_class(instance) == uid.OphthalmicThicknessMapStorage:
                others.append(Item(partial(thickness_map.read, instance, facts), (path,), path))
            elif _is_scan(instance):
                name = instance.uid or str(path)
                groups.setdefault(_scan_key(instance, name), {}).setdefault(name, []).append(instance)
        except Exception as error:
            others.append(Item(partial(_refuse, f"It is damaged or cut short ({plain(error)})."), (path,), path))
    if groups and nearby is None:
        nearby = neighbours.around(files[0].parent)
    by_uid = {file.uid: file.path for file in reversed(nearby or [])}
    drawn_on: dict[str, dict[str, Path]] = {}
    for file in nearby or []:
        if file.sop_class == height_map.SOP_CLASS:
            for source in height_map.source_uids(file.path):
                drawn_on.setdefault(source, {}).setdefault(file.uid, file.path)
    scans = []
    for copies in groups.values():
        instances = [same[0] for same in copies.values()]
        localizer = by_uid.get(tomography.localizer_uid(instances[0]))
        height_maps = sorted({path for name in copies for path in drawn_on.get(name, {}).values()})
        parts = [*(instance.path for same in copies.values() for instance in same), *height_maps, localizer]
        read = partial(tomography.read, instances, localizer, height_maps)
        scans.append(Item(read, tuple(filter(None, parts)), instances[0].path if len(instances) == 1 else None))
    return scans + others


def instances_of(item: Item) -> list[Instance]:
    """The files that hold an exam's scan or map, without copies, localizer or lines. Another format has none."""
    instances = [Instance.read(file.path) for file in neighbours.among(item.files)]
    own = [one for one in instances if _is_scan(one) or _sop_class(one) == uid.OphthalmicThicknessMapStorage]
    return list({instance.uid: instance for instance in own}.values())


def _refuse(reason: str) -> NoReturn:
    raise UserError(reason)


def _sop_class(instance: Instance) -> uid.UID:
    return uid.UID(instance.header.get("SOPClassUID") or instance.header.file_meta.get("MediaStorageSOPClassUID") or "")


def _is_scan(instance: Instance) -> bool:
    """Reports and raw data share the modality OPT, and OCT-Converter gives its photographs the class of a scan."""
    kind, modality = _sop_class(instance), instance.header.get("Modality")
    if kind == uid.OphthalmicTomographyImageStorage:
        return modality in ("OPT", None, "")
    return modality == "OPT" and "Rows" in instance.header and (not kind or kind.startswith(_SECONDARY_CAPTURE))


def _scan_key(instance: Instance, name: str) -> tuple:
    header, (frames, *size) = instance.header, instance.shape
    whole = header.get("ConcatenationUID") or (name if frames > 1 else "")
    return header.get("PatientID"), header.get("SeriesInstanceUID"), headers.eye_of(instance.frame()), *size, whole


def is_field(path: Path) -> bool:
    return _sop_class(Instance.read(path)) == _FIELD


def why_no_scan(path: Path) -> str:
    instance = Instance.read(path)
    kind = _sop_class(instance)
    if instance.header.get("Modality") == "OP":
        return "It is a photograph of the fundus, not an OCT scan."
    reasons = {
        _FIELD: "It is a visual field, not a scan.",
        height_map.SOP_CLASS: "It holds lines, and the scan that they were drawn on is not in or beside its folder.",
        uid.MediaStorageDirectoryStorage: "It is only an index of other files.",
    }
    named = kind.name.removesuffix(" Storage") if kind.name != kind else "of another kind"
    return reasons.get(kind, f"This DICOM file holds no OCT B-scans: it is {named}.")
