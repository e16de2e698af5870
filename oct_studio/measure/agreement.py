"""Where a visual field and the retina that serves it agree that something is lost."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.field import POINTS_DEG, FieldPattern, ganglion_cells_deg, with_blind_spot
from oct_studio.core.geometry import directions
from oct_studio.measure import perimetry
from oct_studio.measure.reference import Z_5
from oct_studio.measure.statistics.trends import mean_known
from oct_studio.measure.structure.probability import LayerMap
from oct_studio.measure.structure.sectors import LIMITS_DEG, Ring
from oct_studio.measure.workup import Workup

#: Where the fibres of each 24-2 point enter the disc (Garway-Heath et al. 2000): 0 is temporal and 90 superior.
_ROWS_DEG = (
    (268, 262, 252, 245),
    (264, 274, 281, 275, 260, 246),
    (271, 285, 291, 296, 298, 283, 253, 229),
    (278, 287, 291, 298, 312, 329, 318, 218),
    (83, 76, 68, 55, 34, 11, 13, 167),
    (85, 78, 66, 56, 48, 60, 95, 136),
    (88, 81, 77, 80, 93, 112),
    (93, 95, 100, 108),
)
_AT_DISC_DEG = with_blind_spot(np.concatenate(_ROWS_DEG))
#: A point is judged by the retina this many degrees around it, or by the circle this many to each side.
_REACH_DEG = {"24-2": 1.5, "10-2": 0.7}
_ARC_DEG = 8
_PATCH = np.concatenate([[(0, 0)], directions(np.arange(6) * 60.0) / 2, directions(np.arange(12) * 30.0)])


@dataclass(frozen=True, eq=False)
class FieldAgreement:
    """By point, in right-eye order. `z` is the retina's standard score, NaN where the exam says nothing of it."""

    analysis: perimetry.Analysis
    z: np.ndarray

    @property
    def field_is_low(self) -> np.ndarray:
        """Total deviation below the 5th percentile."""
        return np.asarray(self.analysis.total_p <= 5)

    @property
    def retina_is_thin(self) -> np.ndarray:
        return np.asarray((self.z < Z_5) & np.isfinite(self.analysis.total_p))

    @property
    def counts(self) -> dict[str, int]:
        """Of the points at which both are known."""
        known = np.isfinite(self.z) & np.isfinite(self.analysis.total_p)
        low, thin = self.field_is_low[known], self.retina_is_thin[known]
        kinds = {"both": low & thin, "field_only": low & ~thin, "retina_only": thin & ~low, "neither": ~low & ~thin}
        return {name: int(points.sum()) for name, points in kinds.items()}


def cells_deg(pattern: FieldPattern, eye: str | None) -> np.ndarray:
    """Where the ganglion cells of each point lie, in degrees of the field as this eye sees it."""
    return ganglion_cells_deg(POINTS_DEG[pattern]) * (-1 if eye == "OS" else 1, 1)


def retina_z(workup: Workup, pattern: FieldPattern) -> np.ndarray:
    """The lower of the RNFL's and the GCL+IPL's score under each point. Beyond the maps, that of the circle."""
    layer_maps = filter(None, map(workup.layer_map, ("rnfl", "gcc")))
    # The points of a 10-2 are too close together for an assumed fovea.
    under = [_under(one, pattern) for one in layer_maps if pattern == "24-2" or one.fovea]
    z = np.fmin.reduce([np.full(len(POINTS_DEG[pattern]), np.nan), *under])
    return np.where(np.isnan(z), _on_circle(workup.rnfl), z) if pattern == "24-2" and workup.rnfl else z


def _mean(values: np.ndarray) -> np.ndarray:
    """Of each row, if half of it is known."""
    return mean_known(values, 1, values.shape[1] / 2)


def _under(layer_map: LayerMap, pattern: FieldPattern) -> np.ndarray:
    places_deg = cells_deg(pattern, layer_map.measured.eye)[:, None] + _REACH_DEG[pattern] * _PATCH
    return _mean(layer_map.z_at(places_deg))


def _on_circle(ring: Ring) -> np.ndarray:
    if ring.limits is None:
        return np.full(len(_AT_DISC_DEG), np.nan)
    z = ring.limits.z(ring.profile.at(LIMITS_DEG))
    return _mean(np.interp(_AT_DISC_DEG[:, None] + np.linspace(-_ARC_DEG, _ARC_DEG, 7), LIMITS_DEG, z, period=360))


def of_fields(workup: Workup) -> dict[FieldPattern, FieldAgreement]:
    """For each pattern of which the exam has a field, with deviations or an age to work them out from."""
    analyses = (perimetry.analyse(field, workup.details.age) for field in workup.fields)
    return {one.field.pattern: FieldAgreement(one, retina_z(workup, one.field.pattern)) for one in analyses if one}
