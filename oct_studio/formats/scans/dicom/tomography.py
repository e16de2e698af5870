"""DICOM Ophthalmic Tomography (PS3.3 A.52): one multi-frame file, or a file for each frame."""

import itertools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError, plain
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.geometry import Origin
from oct_studio.core.labels import Source
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.colour import to_grey
from oct_studio.formats.scans.common import add_device_lines, described
from oct_studio.formats.scans.dicom import geometry, headers, height_map, pixels
from oct_studio.formats.scans.dicom.headers import Frame, Instance

#: The maker that our own files name, and how they list what was only assumed, in their Image Comments.
OUR_NAME, ASSUMED_PREFIX = "OCT Studio", "Assumed:"


def localizer_uid(instance: Instance) -> str:
    """Of the picture that the frames' locations refer to."""
    return str(instance.frame().get(geometry.LOCATION, "ReferencedSOPInstanceUID") or "")


def read(instances: list[Instance], localizer: Path | None, height_maps: list[Path]) -> Exam:
    instances = sorted(instances, key=_place)
    _, depth, ascans = instances[0].shape
    check_size((sum(instance.shape[0] for instance in instances), depth, ascans), 2)
    parts = [pixels.read(instance) for instance in instances]
    volume = parts[0] if len(parts) == 1 else np.concatenate(parts)
    frames = [instance.frame(index) for instance in instances for index in range(instance.shape[0])]
    about, kept = _details(frames), list(range(len(frames)))

    if points := geometry.locations(frames):
        picture, picture_um = _read_localizer(localizer)
        placed, aspect = geometry.placed(frames, points, ascans, picture_um)
        exam = Exam([Scan(volume, placed)], about, None if picture is None else _stretched(picture, aspect))
    else:
        if (distances := geometry.distances_mm(frames)) is None:
            numbers = [_place(instance)[1] for instance in instances]
            if any(after - before != 1 for before, after in itertools.pairwise(numbers)):
                raise UserError("Frames of this DICOM series are missing or repeated, and it gives no positions.")
        elif not (np.diff(distances) > 0).all():
            volume, kept = _by_position(volume, distances)
            if len(kept) < len(frames):
                about = replace(about, notes=(f"Its {len(frames)} frames are averaged at {len(kept)} positions.",))
        laid_out, facts = geometry.unplaced([frames[index] for index in kept], ascans)
        exam = described(Scan(volume, laid_out), about, ("first_bscan",), **facts)

    frame_ids = [(instance.uid, number) for instance in instances for number in range(1, instance.shape[0] + 1)]
    for path in height_maps:
        _add_height_map(exam, path, frame_ids, kept)
    _mark_assumed(exam.scans[0], str(instances[0].header.get("ImageComments") or ""))
    return exam


def _by_position(volume: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """The mean of the frames at each position, in order, and the first frame of each."""
    repeats = [np.flatnonzero(distances == distance) for distance in np.unique(distances)]
    means = [volume[same].mean(axis=0, dtype=np.float32).round().astype(volume.dtype) for same in repeats]
    return np.stack(means), [int(same[0]) for same in repeats]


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


def _mark_assumed(scan: Scan, comments: str) -> None:
    if comments.startswith(ASSUMED_PREFIX):
        assumed = comments.removeprefix(ASSUMED_PREFIX).split()
        origins = scan.geometry.origins
        stated: dict[str, Origin] = {name: "assumed" if name in assumed else "read" for name in origins}
        scan.geometry = replace(scan.geometry, origins=stated)


def _place(instance: Instance) -> tuple[int, int]:
    position = instance.frame().get("FrameContentSequence", "InStackPositionNumber")
    return int(position or 0), int(instance.header.get("InstanceNumber") or 0)


def _details(frames: list[Frame]) -> Details:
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
            return picture, (width, height) if min(width, height) > 1 and max(width, height) < 500 else None
    return None, None


def _stretched(picture: np.ndarray, aspect: float) -> np.ndarray:
    from PIL import Image

    if aspect == 1:
        return picture
    return np.array(Image.fromarray(picture).resize((picture.shape[1], round(len(picture) * aspect))))
