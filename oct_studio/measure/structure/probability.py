"""A layer's thickness map, and how each of its pixels compares with healthy eyes.

Eyes are compared in a *frame*: the mm of a right eye, as a complex number x + iy with y down.
"""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oct_studio.core.geometry import MM_PER_DEG, Point, as_point
from oct_studio.measure.anatomy import landmarks
from oct_studio.measure.reference import Limits
from oct_studio.measure.structure.macula import ELLIPSE_MM, INNER_SHARE
from oct_studio.measure.structure.sectors import Judge
from oct_studio.measure.structure.survey import Survey

#: Each frame's left, top, right and bottom. `disc` and `macula` are level and centred on what they are named for.
#: `wide` is centred on the disc, and turned and scaled to put the fovea in its usual place.
FRAMES_MM = {"disc": (-3.2, -3.2, 3.2, 3.2), "macula": (-3.0, -3.0, 3.0, 3.0), "wide": (-9.4, -4.8, 3.6, 4.8)}
_FRAME_STEP_MM = 0.1
_USUAL_FOVEA_MM = -cmath.rect(landmarks.FOVEA_MM, math.radians(landmarks.FOVEA_DEG))
_SMOOTHING_UM = 70
#: Healthy tissue thinner than this, as at the fovea, is too thin to show a loss.
_THINNEST_UM = 12.0


@dataclass(frozen=True, eq=False)
class LayerMap:
    """Pictures are seen as the fundus is, and points are (x, y) in their pixels. NaN is no value."""

    layer: str
    survey: Survey
    judge: Judge

    @cached_property
    def thickness_um(self) -> np.ndarray:
        return self.survey.picture(self.survey.with_foveola(self.layer))

    @property
    def pixel_um(self) -> Point:
        return self.survey.pixel_um

    @property
    def disc(self) -> Point | None:
        return self.survey.disc and as_point(self.survey.grid.to_pixels(self.survey.disc))

    @property
    def fovea(self) -> Point | None:
        return self.survey.fovea and as_point(self.survey.grid.to_pixels(self.survey.fovea))

    @property
    def fixation(self) -> Point | None:
        """The fovea or, in a map of the disc alone, its usual place. None where the directions are unknown."""
        if not (self.survey.knows_superior and self.survey.knows_temporal):
            return None
        usual = landmarks.usual_offsets(self.survey.eye, self.pixel_um)[0]
        return self.fovea or (self.disc and as_point(self.disc + usual))

    @property
    def pixel_deg(self) -> np.ndarray:
        """A pixel's size in the visual field. Down the retina is up in the field."""
        return np.divide(self.pixel_um, 1000 * MM_PER_DEG)

    def z_at(self, field_deg: np.ndarray) -> np.ndarray:
        """`z` at places `(..., 2)` of the field as this eye sees it."""
        if self.z is None or self.fixation is None:
            return np.full(field_deg.shape[:-1], np.nan)
        return _read(self.z, (field_deg / self.pixel_deg + self.fixation) @ (1, 1j))

    @cached_property
    def _smoothed_um(self) -> np.ndarray:
        return landmarks.smooth(self.thickness_um, _SMOOTHING_UM / np.array(self.pixel_um[::-1]))

    @property
    def _mm_per_pixel(self) -> np.ndarray:
        return np.multiply(self.pixel_um, (-1e-3 if self.survey.eye == "OS" else 1e-3, 1e-3))

    def _frames(self) -> dict[str, tuple[complex, complex]]:
        """The origin and the turn of each frame that the map can be laid in, the best first."""
        disc, fovea = (point and complex(*(point * self._mm_per_pixel)) for point in (self.disc, self.fovea))
        frames: dict[str, tuple[complex, complex]] = {}
        if not (self.survey.knows_superior and self.survey.knows_temporal):
            return frames
        if self.layer == "gcc":
            return {"macula": (fovea, 1)} if fovea else {}
        if fovea and fovea != disc:
            frames["wide"] = (disc, _USUAL_FOVEA_MM / (fovea - disc)) if disc else (fovea - _USUAL_FOVEA_MM, 1)
        if disc:
            frames["disc"] = (disc, 1)
        return frames

    @cached_property
    def limits(self) -> Limits | None:
        """Of each pixel. None without an age, an eye, a direction, or the landmark to lay the map out from."""
        for frame, (origin, turn) in self._frames().items():
            if limits := self.judge(f"{self.layer}/map/{frame}", 1.0):
                rows, columns = np.indices(self.thickness_um.shape, np.float32) + 0.5
                x_mm, y_mm = self._mm_per_pixel.tolist()
                places = (columns * x_mm + 1j * y_mm * rows - origin - _corner(frame) / turn) * turn / _FRAME_STEP_MM
                thick = np.where(limits.um_at(50) >= _THINNEST_UM, limits.mean, np.nan)
                return replace(limits, mean=_read(thick, places), sd=_read(limits.sd, places))
        return None

    @cached_property
    def z(self) -> np.ndarray | None:
        """Each pixel's standard score among healthy eyes of this age, after a slight blur; negative is thin."""
        return self.limits.z(self._smoothed_um).astype(np.float32) if self.limits else None

    @cached_property
    def percentile(self) -> np.ndarray | None:
        """`z` as a probability in percent, but not in the GCL+IPL's pit, whose width varies widely in healthy eyes."""
        from scipy.special import ndtr

        if self.z is None:
            return None
        percentile = np.asarray(100 * ndtr(self.z))
        if self.layer == "gcc" and self.fovea:
            rows, columns = np.indices(percentile.shape)
            (x, y), (across, down) = self.fovea, 1000 * INNER_SHARE * np.divide(ELLIPSE_MM, self.pixel_um)
            percentile[np.hypot((columns + 0.5 - x) / across, (rows + 0.5 - y) / down) < 1] = np.nan
        return percentile

    def samples(self) -> Iterator[tuple[str, np.ndarray]]:
        """What a reference is fitted to, by key: the map in each frame."""
        for frame, (origin, turn) in self._frames().items():
            left, top, right, bottom = FRAMES_MM[frame]
            rows, columns = np.indices([round(side / _FRAME_STEP_MM) for side in (bottom - top, right - left)]) + 0.5
            places = (_corner(frame) + (columns + 1j * rows) * _FRAME_STEP_MM) / turn + origin
            x_mm, y_mm = self._mm_per_pixel
            yield f"{self.layer}/map/{frame}", _read(self._smoothed_um, places.real / x_mm + 1j * places.imag / y_mm)


def _corner(frame: str) -> complex:
    return complex(*FRAMES_MM[frame][:2])


def _read(picture: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """At places given as complex numbers; NaN outside."""
    from scipy import ndimage

    rows, columns = picture.shape
    values = ndimage.map_coordinates(picture, [pixels.imag - 0.5, pixels.real - 0.5], order=1, mode="nearest")
    inside = (pixels.real >= 0) & (pixels.real <= columns) & (pixels.imag >= 0) & (pixels.imag <= rows)
    return np.where(inside, values, np.float32(np.nan))
