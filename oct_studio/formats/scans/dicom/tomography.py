"""DICOM Ophthalmic Tomography (PS3.3 A.52): one multi-frame file, or a file for each frame."""

import itertools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.labels import Source
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.colour import to_grey
from oct_studio.formats.scans.common import add_device_lines, described
from oct_studio.formats.scans.dicom import comments, geometry, headers, height_map, pixels
from oct_studio.formats.scans.dicom.headers import OUR_NAME, DicomFrame, Instance


def localizer_uid(instance: Instance) -> str:
    """Of the picture that the frames' locations refer to."""
    return str(instance.frame().get(geometry.LOCATION, "ReferencedSOPInstanceUID") or "")


def read(instances: list[Instance], localizer: Path | None, height_maps: list[Path]) -> Exam:
    instances = sorted(instances, key=_place)
    _, depth, ascans = instances[0].shape
    check_size((sum(instance.shape[0] for instance in instances), depth, ascans), 2)
    parts = [pixels.read(instance) for instance in instances]
    volume = parts[0] if len(parts) == 1 else np.concatenate(parts)
    frames = _frames(instances)
    about, repeats = _details(frames), _repeats(frames)
    kept = [same[0] for same in repeats]
    if kept != list(range(len(frames))):
        means = (volume[same].mean(axis=0, dtype=np.float32) for same in repeats)
        volume = np.stack([mean.round().astype(volume.dtype) for mean in means])
    if len(kept) < len(frames):
        about = replace(about, notes=(f"Its {len(frames)} frames are averaged at {len(kept)} positions.",))

    if points := geometry.locations(frames):
        picture, picture_um = _read_localizer(localizer)
        placed, aspect = geometry.placed(frames, points, ascans, picture_um)
        exam = Exam([Scan(volume, placed)], about, None if picture is None else _stretched(picture, aspect))
    else:
        numbers = [_place(instance)[1] for instance in instances]
        if geometry.distances_mm(frames) is None and any(b - a != 1 for a, b in itertools.pairwise(numbers)):
            raise UserError("Frames of this DICOM series are missing or repeated, and it gives no positions.")
        laid_out, facts = geometry.unplaced([frames[index] for index in kept], ascans)
        exam = described(Scan(volume, laid_out), about, ("first_bscan",), **facts)

    frame_ids = [(str(frame.header.get("SOPInstanceUID")), frame.number) for frame in frames]
    for path in height_maps:
        _add_height_map(exam, path, frame_ids, kept)
    comments.apply(exam, instances[0].header)
    return exam


def bscan_frames(instances: list[Instance]) -> list[DicomFrame]:
    """The frame of each B-scan that `read` gives, or the first of those that it averages."""
    frames = _frames(sorted(instances, key=_place))
    return [frames[same[0]] for same in _repeats(frames)]


def _frames(instances: list[Instance]) -> list[DicomFrame]:
    return [instance.frame(index) for instance in instances for index in range(instance.shape[0])]


def _repeats(frames: list[DicomFrame]) -> list[list[int]]:
    """The frames at each position of a stack, in order. Frames on a localizer are left as they are."""
    distances = None if frames[0].group(geometry.LOCATION) else geometry.distances_mm(frames)
    if distances is None:
        return [[index] for index in range(len(frames))]
    return [np.flatnonzero(distances == distance).tolist() for distance in np.unique(distances)]


def _add_height_map(exam: Exam, path: Path, frame_ids: list[height_map.FrameId], kept: list[int]) -> None:
    """The scan is whole without its lines, so a bad height map is only noted."""
    scan = exam.scans[0]
    try:
        instance = Instance.read(path)
        lines = height_map.read_lines(instance, frame_ids, scan.shape[2])[kept]
    except Exception as error:
        note = f"A height map's lines cannot be read: {plain(error).replace(path.name, 'it')[:160]}"
        exam.details = replace(exam.details, notes=(*exam.details.notes, note))
        return
    maker = str(instance.header.get("Manufacturer") or "the device")
    add_device_lines(scan, lines, maker, Source.IMPORTED if maker == OUR_NAME else Source.DEVICE)


def _place(instance: Instance) -> tuple[int, int]:
    position = instance.frame().get("FrameContentSequence", "InStackPositionNumber")
    return int(position or 0), int(instance.header.get("InstanceNumber") or 0)


def _details(frames: list[DicomFrame]) -> Details:
    about = headers.details_of(frames[0])
    if about.eye and headers.eye_of(frames[-1]) != headers.eye_of(frames[0]):
        raise UserError("The frames of this DICOM file are of both eyes.")
    # OCT-Converter calls the optic nerve scans of an .e2e file left eyes, whichever they are.
    if about.eye == "OS" and "Heidelberg" in (about.device or "") and geometry.is_converted(frames):
        return replace(about, origins=about.origins | {"eye": "assumed"})
    return about


def _read_localizer(path: Path | None) -> tuple[np.ndarray | None, tuple[float, float] | None]:
    """The picture, and the width and height of its pixels in µm. The scan is whole without either."""
    if path:
        with suppress(Exception):
            instance = Instance.read(path)
            picture = Scan.bare(pixels.read(instance, to_grey)).grey(0)
            spacing = instance.frame().get("PixelMeasuresSequence", "PixelSpacing") or (0, 0)
            height, width = (1000 * float(mm) for mm in spacing)
            is_scaled = min(width, height) > 1 and max(width, height) < 500
            return picture if picture.any() else None, (width, height) if is_scaled else None
    return None, None


def _stretched(picture: np.ndarray, aspect: float) -> np.ndarray:
    from PIL import Image

    if aspect == 1:
        return picture
    return np.array(Image.fromarray(picture).resize((picture.shape[1], round(len(picture) * aspect))))
