"""The parts of a map where a missing or thin value is anatomy: the disc, its cup and the fovea."""

import numpy as np
from scipy import ndimage

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import Point, as_point
from oct_studio.measure.anatomy import disc, landmarks

#: Of an unmarked disc and of the fovea: the radius that is always spared, and how far their zeros may reach.
_DISC_MM, _FOVEA_MM = (0.75, 1.5), (0.35, 0.7)
#: No marked disc reaches further from its centre.
_MARKED_MM = 2.0
#: Fewer zeros than this share of the disc, between its parts, are only a dent in its outline.
_LEAST_CUT = 0.06
#: A zero beside tissue this thin is where a layer ends, not where data was lost.
FADED_UM, _FADED_REACH_UM = 8.0, 400


def distance_mm(thickness_map: ThicknessMap, point: Point) -> np.ndarray:
    (rows, columns), (x_um, y_um) = thickness_map.values.shape, thickness_map.unit_um
    x, y = (np.arange(columns) + 0.5 - point[0]) * x_um, (np.arange(rows)[:, None] + 0.5 - point[1]) * y_um
    return np.sqrt(x * x + y * y) / 1000


def _contained(mask: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """The parts of a mask that do not reach `outside`."""
    if not (mask & outside).any():
        return mask
    parts, _ = ndimage.label(mask)
    return np.asarray(mask & (np.bincount(parts[outside], minlength=parts.max() + 1) == 0)[parts])


def _hidden_disc(values: np.ndarray) -> np.ndarray:
    """The zeros of a band that has cut a marked disc in two."""
    hidden, marked, zeros = np.zeros(values.shape, bool), ~(values >= 0), values == 0
    if marked.any() and zeros.any():
        inside = _contained(marked, np.pad(hidden[1:-1, 1:-1], 1, constant_values=True))
        for axis in (0, 1):
            passed = inside.cumsum(axis, np.int32)
            cut = zeros & (passed > 0) & (passed < passed.max(axis, keepdims=True))
            if cut.sum() > _LEAST_CUT * inside.sum():
                hidden |= zeros & ndimage.maximum_filter(cut, 5)  # The disc bulges between its two parts.
    return hidden


def find_spared(thickness_map: ThicknessMap, um: np.ndarray) -> tuple[np.ndarray, Point | None, Point | None]:
    """What is spared, the disc's centre and the fovea. `um` is NaN wherever the map is known to be wrong."""
    values, unit_um, layer = thickness_map.values, thickness_map.unit_um, thickness_map.layer
    spared, centre, fovea = values < 0, thickness_map.disc_centre, thickness_map.fovea
    hidden = _hidden_disc(values)
    if (island := disc.island(~(values >= 0) | hidden, *unit_um)) is not None:
        centre = centre or as_point(np.argwhere(island)[:, ::-1].mean(axis=0) + 0.5)
        spared |= island & ((values != 0) | hidden | ndimage.minimum_filter(island, 3))
    if np.isfinite(um).any() and (island is None or fovea or len(_usual_foveas(thickness_map, centre))):
        # A gap would pass for a cup or a pit, so each is first closed with what lies nearest.
        apart_um, nearest = ndimage.distance_transform_edt(np.isnan(um), unit_um[::-1], return_indices=True)
        closed = um[tuple(nearest)]
        faded = (values == 0) & (closed < FADED_UM) & (apart_um < _FADED_REACH_UM)
        if centre is None and layer == "rnfl":
            centre = _unmarked_disc(thickness_map, um, closed)
        if centre is None:
            fovea = fovea or landmarks.fovea(closed, layer, unit_um, None)
        elif len(places := _usual_foveas(thickness_map, centre)):
            fovea = fovea or landmarks.fovea(closed, layer, unit_um, places) or as_point(places[0])
        for point, radii_mm in ((centre if island is None else None, _DISC_MM), (fovea, _FOVEA_MM)):
            if point:
                spared |= _hollow(values == 0, faded, distance_mm(thickness_map, point), *radii_mm)
    return spared | _nan_disc(thickness_map, centre), centre, fovea


def _unmarked_disc(thickness_map: ThicknessMap, um: np.ndarray, closed: np.ndarray) -> Point | None:
    """A cup of zeros, or one behind a step, shows the centre best. A gap that reaches beyond the disc is no cup."""
    first, gaps = landmarks.unmarked_disc(um, thickness_map.unit_um), np.isnan(um)
    if first:
        beyond, has_value = distance_mm(thickness_map, first) > _DISC_MM[1], thickness_map.values > 0
        cup = _contained(gaps & has_value, beyond) | _contained(gaps & ~has_value, beyond)
        if not (gaps & ~cup & ~beyond).any():
            return first
        closed = np.where(cup, np.nan, closed)
    return landmarks.unmarked_disc(closed, thickness_map.unit_um) or first


def _usual_foveas(thickness_map: ThicknessMap, centre: Point | None) -> np.ndarray:
    """The places on the map where the fovea of either eye would usually be."""
    places = landmarks.usual_offsets(None, thickness_map.unit_um) + (centre or np.nan)
    return np.asarray(places[((places > 0) & (places < thickness_map.values.shape[::-1])).all(axis=1)])


def _hollow(zeros: np.ndarray, faded: np.ndarray, away_mm: np.ndarray, core_mm: float, reach_mm: float) -> np.ndarray:
    """The core of a cup or a pit, and the zeros round it that are its own."""
    core, near = away_mm < core_mm, away_mm < reach_mm
    islands = _contained(zeros, ~near)
    return np.asarray(core | (islands & ~_contained(islands, core)) | (faded & near))


def _nan_disc(thickness_map: ThicknessMap, centre: Point | None) -> np.ndarray:
    """The NaN that may be the disc. Any other is missing data."""
    nan = np.isnan(thickness_map.values)
    if centre is None or not nan.any():
        return nan
    distance = distance_mm(thickness_map, centre)
    return _contained(nan, distance > _MARKED_MM) | (nan & (distance < _MARKED_MM / 2))
