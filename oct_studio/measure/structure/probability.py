"""A layer's thickness map, and how each of its pixels compares with healthy eyes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oct_studio.core.geometry import MM_PER_DEG, Point, as_point
from oct_studio.measure.anatomy import landmarks
from oct_studio.measure.fundus_map import Frame, FundusMap, read_at
from oct_studio.measure.reference import Limits
from oct_studio.measure.structure.macula import ELLIPSE_MM, INNER_SHARE
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.sectors import ReferenceLookup

#: A reference's maps show a right eye. These are their left, top, right and bottom, in mm, with y down.
#: `disc` and `macula` are level and centred on what they are named for. `wide` is centred on the disc, and turned and
#: scaled to put the fovea in its usual place.
FRAMES_MM = {"disc": (-3.2, -3.2, 3.2, 3.2), "macula": (-3.0, -3.0, 3.0, 3.0), "wide": (-9.4, -4.8, 3.6, 4.8)}
_FRAME_STEP_MM = 0.1
_SMOOTHING_UM = 70
#: Healthy tissue thinner than this, as at the fovea, is too thin to show a loss.
_THINNEST_UM = 12.0


@dataclass(frozen=True, eq=False)
class LayerMap:
    """Pictures are seen as the fundus is, and points are (x, y) in their pixels. NaN is no value."""

    layer: str
    measured: MeasuredScan
    lookup: ReferenceLookup

    @cached_property
    def fundus_map(self) -> FundusMap:
        return self.measured.fundus_map(self.layer)

    @property
    def thickness_um(self) -> np.ndarray:
        return self.fundus_map.thickness_um

    @property
    def pixel_um(self) -> Point:
        return self.measured.pixel_um

    @property
    def disc(self) -> Point | None:
        return self.measured.disc and as_point(self.measured.grid.to_pixels(self.measured.disc))

    @property
    def fovea(self) -> Point | None:
        return self.measured.fovea and as_point(self.measured.grid.to_pixels(self.measured.fovea))

    @property
    def fixation(self) -> Point | None:
        """The fovea or, in a map of the disc alone, its usual place. None where the directions are unknown."""
        fovea = self.fundus_map.fovea
        is_named = self.measured.knows_superior and self.measured.knows_temporal
        return fovea.pixel if fovea and is_named and (self.fovea or self.disc) else None

    @property
    def pixel_deg(self) -> np.ndarray:
        """A pixel's size in the visual field. Down the retina is up in the field."""
        return np.divide(self.pixel_um, 1000 * MM_PER_DEG)

    def z_at(self, field_deg: np.ndarray) -> np.ndarray:
        """`z` at places `(..., 2)` of the field as this eye sees it."""
        if self.z is None or self.fixation is None:
            return np.full(field_deg.shape[:-1], np.nan)
        return read_at(self.z, field_deg / self.pixel_deg + self.fixation)

    @cached_property
    def _smoothed_um(self) -> np.ndarray:
        return landmarks.smooth(self.thickness_um, _SMOOTHING_UM / np.array(self.pixel_um[::-1]))

    @cached_property
    def _frames(self) -> dict[str, Frame]:
        """The frames of `FRAMES_MM` that the map can be laid in, the best first."""
        frames: dict[str, Frame] = {}
        if not (self.measured.knows_superior and self.measured.knows_temporal):
            return frames
        if self.layer == "gcc":
            return {"macula": self.fundus_map.frame("fovea")} if self.fovea else {}
        if self.fovea and self.fovea != self.disc:
            frames["wide"] = self.fundus_map.frame("disc", landmarks.FOVEA_DEG, landmarks.FOVEA_MM)
        if self.disc:
            frames["disc"] = self.fundus_map.frame()
        return frames

    @cached_property
    def limits(self) -> Limits | None:
        """Of each pixel. None without an age, an eye, a direction, or the landmark to lay the map out from."""
        for name, frame in self._frames.items():
            if limits := self.lookup(f"{self.layer}/map/{name}", 1.0):
                places = (-self.fundus_map.points_mm(frame) - FRAMES_MM[name][:2]) / _FRAME_STEP_MM
                thick = np.where(limits.um_at(50) >= _THINNEST_UM, limits.mean, np.nan)
                return replace(limits, mean=read_at(thick, places), sd=read_at(limits.sd, places))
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
        for name, frame in self._frames.items():
            left, top, right, bottom = FRAMES_MM[name]
            shape = [round(side / _FRAME_STEP_MM) for side in (bottom - top, right - left)]
            places_mm = (np.moveaxis(np.indices(shape)[::-1], 0, -1) + 0.5) * _FRAME_STEP_MM + (left, top)
            yield f"{self.layer}/map/{name}", self.fundus_map.sample(-places_mm, frame, self._smoothed_um)
