"""An exam's maps in the classifier's frame: mm from the disc towards the fovea, and superior to that axis."""

import math
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.measure.fundus_map import Frame, FundusMap, polar_mm
from oct_studio.measure.workup import Workup
from oct_studio_plugins.classify.estimate import NotAssessable


@dataclass(frozen=True)
class Sampling:
    """How a model's training maps were read. It is kept in the card; the defaults are for cards that lack it.

    Attributes:
        fovea_mm: The distance from the disc to the fovea, where a map shows only one of them.
        macula_mm: The GCL+IPL is read this far to each side of the fovea, as in the paper.
        blur_mm: The SD of a blur that makes the maps of different devices alike.
    """

    fovea_mm: float = 4.5
    macula_mm: float = 3.0
    blur_mm: float = 0.06

    def in_macula(self, points_mm: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(points_mm - (self.fovea_mm, 0)).max(axis=-1) < self.macula_mm)


@dataclass(frozen=True, eq=False)
class AlignedMap:
    """A map with the frame in which the classifier reads it."""

    map: FundusMap
    frame: Frame
    sampling: Sampling

    def read(self, points_mm: np.ndarray, picture: np.ndarray | None = None) -> np.ndarray:
        """The thickness in µm, or another picture that covers the map, at points `(..., 2)`. NaN is no value."""
        values = self.map.sample(points_mm, self.frame, picture, self.sampling.blur_mm)
        return np.where(self.sampling.in_macula(points_mm), values, np.nan) if self.map.layer == "gcc" else values


@dataclass(frozen=True)
class AlignedMaps:
    """The layers that can be used, by name. `has_disc` and `has_macula` say whether any of them covers that."""

    workup: Workup
    sampling: Sampling
    layers: dict[str, AlignedMap]
    has_disc: bool
    has_macula: bool
    notes: list[str]


#: The temporal side of the disc's surroundings, where glaucoma shows; and the ring of ganglion cells, from the fovea.
_ROUND_DISC_MM = polar_mm(np.array([[1.5], [1.8], [2.1]]), np.arange(-109, 110, 3))
_ROUND_FOVEA_MM = polar_mm(np.array([[1.0], [1.5], [2.0]]), np.arange(1, 360, 3))
_LEAST_MEASURED = 0.6
#: The usual slope of the fovea-disc axis, give or take about three SDs.
_USUAL_AXES_DEG = (-17.7, 4.3)


def has_disc_map(workup: Workup) -> bool:
    return _knows(_raster_map(workup, "rnfl"), "disc")


def align(workup: Workup, sampling: Sampling) -> AlignedMaps:
    """Lay the RNFL and GCL+IPL maps in one frame.

    Raises:
        NotAssessable: If neither the disc's surroundings nor the macula can be read.
    """
    rnfl, gcc = _raster_map(workup, "rnfl"), _raster_map(workup, "gcc")
    gcc = gcc if gcc and gcc.shows(gcc.fovea) else None
    if not _knows(rnfl, "disc") and not (rnfl and gcc and _is_same_scan(rnfl, gcc)):
        rnfl = None
    if (main := rnfl or gcc) is None:
        raise NotAssessable(workup.problem or workup.note or "Neither the optic disc nor the fovea was found on a map.")
    if main.eye_origin == "assumed" and not _knows(main, "disc"):
        raise NotAssessable("The eye is unknown, and a scan of the macula alone does not show it.")
    layers = {main.layer: _aligned(main, main, sampling)}
    if gcc and (_is_same_scan(main, gcc) or (main.knows_superior and gcc.knows_superior)):
        layers["gcc"] = _aligned(replace(gcc, eye=main.eye), main, sampling)

    macula_mm = np.add(_ROUND_FOVEA_MM, (sampling.fovea_mm, 0))
    has_disc = "rnfl" in layers and _is_measured(layers["rnfl"], _ROUND_DISC_MM)
    in_macula = {name: _is_measured(layer, macula_mm) for name, layer in layers.items()}
    if not in_macula.get("gcc"):
        layers.pop("gcc", None)
    if not has_disc and "gcc" not in layers:
        raise NotAssessable("Too little of the map was measured round the disc or the fovea.")
    notes = []
    if main.eye_origin == "assumed":
        notes.append("The eye is unknown, so the side where the bundles reach further was taken as temporal.")
    if main.knows_superior and not _USUAL_AXES_DEG[0] < main.axis_deg < _USUAL_AXES_DEG[1]:
        notes.append("The line from the disc to the fovea has an unusual slope: check where both were put.")
    return AlignedMaps(workup, sampling, layers, has_disc, any(in_macula.values()), notes)


def _raster_map(workup: Workup, layer: str) -> FundusMap | None:
    """Radials are too far apart to show a bundle."""
    fundus_map = workup.fundus_map(layer)
    return None if fundus_map and fundus_map.scan and fundus_map.scan.geometry.pattern != "raster" else fundus_map


def _knows(fundus_map: FundusMap | None, landmark: str) -> bool:
    """Whether the `disc` or the `fovea` was found or typed."""
    place = getattr(fundus_map, landmark, None)
    return place is not None and place.origin != "assumed"


def _is_same_scan(one: FundusMap, other: FundusMap) -> bool:
    return one.scan is other.scan and (one.shape, one.fovea) == (other.shape, other.fovea)


def _aligned(fundus_map: FundusMap, main: FundusMap, sampling: Sampling) -> AlignedMap:
    """A map without a disc is placed by its fovea, at the slope and distance that the `main` map shows."""
    if _knows(fundus_map, "disc"):
        return AlignedMap(fundus_map, fundus_map.frame("disc", fovea_deg=0), sampling)
    distance_mm = math.hypot(*main.fovea_mm) if _knows(main, "disc") and _knows(main, "fovea") else sampling.fovea_mm
    on_fovea = fundus_map.frame("fovea", fovea_deg=fundus_map.axis_deg - main.axis_deg)
    return AlignedMap(fundus_map, Frame(on_fovea.to_pixels((-distance_mm, 0)), on_fovea.axes), sampling)


def _is_measured(layer: AlignedMap, points_mm: np.ndarray) -> bool:
    return bool(np.isfinite(layer.read(points_mm)).mean() >= _LEAST_MEASURED)
