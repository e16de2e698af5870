"""DICOM Ophthalmic Tomography (PS3.3 A.52): one multi-frame file, or a file for each frame."""

import itertools
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.limits import check_size
from oct_studio.formats.scans.colour import to_grey
from oct_studio.formats.scans.common import described
from oct_studio.formats.scans.dicom import geometry, headers, pixels
from oct_studio.formats.scans.dicom.headers import Frame, Instance


def localizer_of(instance: Instance) -> Path | None:
    """The picture that the frames' locations refer to, in the scan's folder or a sibling of it."""
    if wanted := instance.frame().get(geometry.LOCATION, "ReferencedSOPInstanceUID"):
        return next((path for path, _, uid in headers.neighbours(instance.path.parent) if uid == wanted), None)
    return None


def read(instances: list[Instance]) -> Exam:
    instances = sorted(instances, key=_place)
    _, depth, ascans = instances[0].shape
    check_size((sum(instance.shape[0] for instance in instances), depth, ascans), 2)
    parts = [pixels.read(instance) for instance in instances]
    volume = parts[0] if len(parts) == 1 else np.concatenate(parts)
    frames = [instance.frame(index) for instance in instances for index in range(instance.shape[0])]
    about = _details(frames)

    if points := geometry.locations(frames):
        picture, picture_um = _read_localizer(localizer_of(instances[0]))
        placed, aspect = geometry.placed(frames, points, ascans, picture_um)
        return Exam([Scan(volume, placed)], about, None if picture is None else _stretched(picture, aspect))

    if (distances := geometry.distances_mm(frames)) is None:
        numbers = [_place(instance)[1] for instance in instances]
        if any(after - before != 1 for before, after in itertools.pairwise(numbers)):
            raise UserError("Frames of this DICOM series are missing or repeated, and it gives no positions.")
    elif not (np.diff(distances) > 0).all():
        repeats = [np.flatnonzero(distances == distance) for distance in np.unique(distances)]
        frames = [frames[same[0]] for same in repeats]
        volume = np.stack(
            [volume[same].mean(axis=0, dtype=np.float32).round().astype(volume.dtype) for same in repeats]
        )
    laid_out, facts = geometry.unplaced(frames, ascans)
    return described(Scan(volume, laid_out), about, ("first_bscan",), **facts)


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
