"""Find the fovea, and a disc that nothing marks, from the shape of a thickness map.

Pictures are in µm and seen as the fundus is, with NaN where there is no value. Points are (x, y) in their pixels.
"""

import itertools
from functools import lru_cache
from typing import Any

import numpy as np

from oct_studio.core.geometry import Point, as_point, directions

#: Where the fovea usually is from the disc. The angle is the median of Parra-Blesa et al. (2020).
FOVEA_MM, FOVEA_DEG = 4.6, -6.7
_FOVEA_SD_MM = 0.45
#: Both searches run on pixels of this size.
_STEP_MM = 0.08
#: A map whose longer side reaches this holds both the disc and the fovea.
WIDE_MM = 9.0
_LEAST_DISC, _LEAST_PIT = 0.4, 0.05
_FAINT_UM_PER_MM, _LONGEST_CUP_MM = 20.0, 3.0


def smooth(picture: np.ndarray, sigma: float | np.ndarray) -> np.ndarray:
    """Blur, leaving out what is missing. It stays missing."""
    from scipy import ndimage

    known = np.isfinite(picture)
    total, weight = (ndimage.gaussian_filter(a, sigma) for a in (np.nan_to_num(picture), known.astype(np.float32)))
    return np.where(known, total / np.maximum(weight, 1e-6), np.nan).astype(np.float32)


def _coarse(picture: np.ndarray, pixel_um: Point) -> np.ndarray:
    per_step = 1000 * _STEP_MM / np.array(pixel_um[::-1])
    rows, columns = (
        np.arange(min(step, n) / 2, n, step).astype(int).clip(max=n - 1)
        for n, step in zip(picture.shape, per_step, strict=True)
    )
    return smooth(picture, 0.4 * per_step)[np.ix_(rows, columns)]


@lru_cache(16)
def _ring_spectrum(shape: tuple[int, ...], inner_mm: float, outer_mm: float, order: int) -> np.ndarray:
    from scipy import fft

    y, x = np.meshgrid(*(np.rint(side * fft.fftfreq(side)) * _STEP_MM for side in shape), indexing="ij")
    ring = (np.hypot(x, y) >= inner_mm) & (np.hypot(x, y) <= outer_mm)
    return np.asarray(fft.fft2(ring / ring.sum() * np.exp(-1j * order * np.arctan2(y, x))), np.complex64)


def _ring_mean(picture: np.ndarray, inner_mm: float, outer_mm: float, order: int = 0) -> np.ndarray:
    """The mean in a ring about each pixel, with 0 outside the picture.

    With `order`, each complex value is first turned back by that many times its angle on the ring.
    """
    from scipy import fft

    (rows, columns), reach = picture.shape, int(outer_mm / _STEP_MM) + 1
    shape = tuple(fft.next_fast_len(max(side, reach) + reach, real=True) for side in picture.shape)
    spectrum = fft.fft2(picture.astype(np.complex64), shape) * _ring_spectrum(shape, inner_mm, outer_mm, order)
    return np.asarray(fft.ifft2(spectrum, overwrite_x=True)[:rows, :columns])


def _known_mean(picture: np.ndarray, inner_mm: float, outer_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean of what is known in a ring about each pixel, and the share of the ring that is known."""
    known = np.isfinite(picture)
    both = _ring_mean(np.where(known, picture + 1j, 0), inner_mm, outer_mm)  # Two sums for the price of one.
    return both.real / np.maximum(both.imag, 1e-3), both.imag


def _within(shape: tuple[int, ...], index: np.intp, reach_mm: float) -> np.ndarray:
    """The coarse pixels near the one with this flat index."""
    (rows, columns), (row, column) = np.indices(shape, sparse=True), np.unravel_index(index, shape)
    return np.asarray((rows - row) ** 2 + (columns - column) ** 2 < (reach_mm / _STEP_MM) ** 2)


def _peak(score: np.ndarray, pixel_um: Point, softness: float) -> Point:
    """The middle of the highest hill, in the pixels of the picture that was made coarse."""
    near = _within(score.shape, score.argmax(), 0.6)
    weights = np.exp((score[near] - score.max()) / softness)
    return as_point(np.average(np.argwhere(near)[:, ::-1] + 0.5, 0, weights) * 1000 * _STEP_MM / pixel_um)


def _penalty(shape: tuple[int, ...], places: Any, pixel_um: Point, sd_mm: float) -> np.ndarray:
    """What each coarse pixel's score loses by its distance from the nearest of the places."""
    y, x = ((index + 0.5) * _STEP_MM for index in np.indices(shape, sparse=True))
    places_mm = np.multiply(places, pixel_um) / 1000
    return np.asarray(0.05 * np.min([(x - px) ** 2 + (y - py) ** 2 for px, py in places_mm], axis=0) / sd_mm**2)


def usual_offsets(eye: str | None, unit_um: Point) -> np.ndarray:
    """From the disc to the usual fovea in units of this size, `(1, 2)`; for an unknown eye, to either side."""
    x, y = 1000 * FOVEA_MM * np.array([np.cos(np.radians(FOVEA_DEG)), -np.sin(np.radians(FOVEA_DEG))]) / unit_um
    return np.array([(side * x, y) for side, name in ((-1, "OD"), (1, "OS")) if eye in (name, None)])


def _without_gaps(coarse: np.ndarray) -> np.ndarray:
    """A gap that could be a cup reads 0. A longer one, such as a blink, reads as what lies nearest."""
    from scipy import ndimage

    gaps, _ = ndimage.label(np.isnan(coarse))
    lengths_mm = [max(side.stop - side.start for side in box) * _STEP_MM for box in ndimage.find_objects(gaps)]
    if (long := (np.array([0, *lengths_mm]) > _LONGEST_CUP_MM)[gaps]).any():
        nearest = ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
        coarse = np.where(long, coarse[tuple(nearest)], coarse)
    return np.nan_to_num(coarse)


def _hollowness(coarse: np.ndarray) -> np.ndarray:
    """How much like the middle of a cup each pixel is: lower than a rim, of any size, on nearly every side."""
    from scipy import ndimage

    filled, best = _without_gaps(coarse), np.zeros_like(coarse)
    blurred, (rows, columns) = ndimage.gaussian_filter(filled, 0.15 / _STEP_MM), coarse.shape
    for radius in np.array([0.55, 0.8, 1.05, 1.3]) / _STEP_MM:
        padded = np.pad(blurred, reach := int(radius) + 1)
        places = np.rint(reach + radius * directions(np.arange(12) * 30.0)).astype(int).tolist()
        sides = [padded[y : y + rows, x : x + columns] for x, y in places]
        for low, high in itertools.combinations(range(len(sides)), 2):  # A sort, several times as fast as numpy's here.
            sides[low], sides[high] = np.minimum(sides[low], sides[high]), np.maximum(sides[low], sides[high])
        rim = np.mean(sides[1:7], axis=0)
        best = np.maximum(best, (rim - ndimage.gaussian_filter(filled, 0.35 * radius)) / (rim + 40))
    return best


def _meeting(coarse: np.ndarray) -> np.ndarray:
    """How well the ridges around each pixel point at it. Their slopes are then at right angles to the way there."""
    down, across = np.nan_to_num(np.gradient(coarse - smooth(coarse, 0.45 / _STEP_MM), _STEP_MM))
    edges = (across + 1j * down) ** 2
    pointing = _ring_mean(edges / (np.abs(edges) + _FAINT_UM_PER_MM**2), 1.0, 2.8, order=2).real
    return np.asarray(-pointing / np.maximum(_ring_mean(np.ones(coarse.shape), 1.0, 2.8).real, 1e-3))


def ridges_meeting_at(rnfl_um: np.ndarray, pixel_um: Point, place: Point) -> float:
    """How well the map's ridges point at a place: about 0.1 at a disc, and below 0 where they run round it."""
    meeting = _meeting(_coarse(rnfl_um, pixel_um))
    row, column = (
        (np.multiply(place, pixel_um)[::-1] / 1000 / _STEP_MM).astype(int).clip(0, np.subtract(meeting.shape, 1))
    )
    return float(meeting[row, column])


def unmarked_disc(rnfl_um: np.ndarray, pixel_um: Point) -> Point | None:
    """Where the ridges of bundles and vessels meet, in a hollow inside a collar of thick tissue.

    In a wide map it lies at about the usual distance from a pit that could be the fovea; in another, near the middle.
    """
    coarse, middle = _coarse(rnfl_um, pixel_um), np.array(rnfl_um.shape[::-1]) / 2
    if min(coarse.shape) * _STEP_MM < 3:
        return None
    (inner, covered), (outer, _) = _known_mean(coarse, 0.7, 1.6), _known_mean(coarse, 2.2, 3.2)
    collar = (inner - outer) / (np.abs(inner + outer) + 1)
    meeting, is_wide = _meeting(coarse), max(coarse.shape) * _STEP_MM >= WIDE_MM
    possible = (covered > (0.2 if is_wide else 0.5)) & (collar > 0)
    score = np.where(possible, 2 * meeting + collar + 3 * _hollowness(coarse), -9)
    if not is_wide:
        score -= _penalty(score.shape, [middle], pixel_um, 0.4)
    else:
        depth = _pit_depth(coarse, "rnfl")
        paired = [
            score + pit[0] - _penalty(score.shape, [pit[1] - offset], pixel_um, _FOVEA_SD_MM)
            for offset in usual_offsets(None, pixel_um)
            if (pit := _deepest(depth, pixel_um, [middle + offset / 2], 0.8))
        ]
        score = np.max(paired or [score], axis=0)
        # A dropout beside the disc can be the deeper hollow, so the ridges have most say in which one it is.
        score = np.where(_within(score.shape, (score + 4 * meeting).argmax(), 0.7), score, -9)
    return _peak(score, pixel_um, 0.05) if score.max() >= _LEAST_DISC and collar.flat[score.argmax()] > 0.05 else None


def _pit_depth(coarse: np.ndarray, layer: str) -> np.ndarray:
    """How deep a pit each pixel lies in, as a share of its wall; -9 where too little is known."""
    if layer == "rnfl":  # Devices give no RNFL where there is none.
        coarse = np.where(np.isnan(coarse) & (_known_mean(coarse, 0.6, 1.0)[1] > 0.9), 0, coarse)
    (floor, floor_share), (wall, wall_share) = _known_mean(coarse, 0, 0.25), _known_mean(coarse, 0.6, 1.2)
    depth = (wall - floor) / (np.abs(wall) + 5) * (3 if layer == "retina" else 1)
    return np.where((floor_share > 0.5) & (wall_share > 0.5), depth, -9)


def _deepest(depth: np.ndarray, pixel_um: Point, places: Any, sd_mm: float) -> tuple[float, Point] | None:
    """The score and the place of the best pit near any of these places."""
    penalty = _penalty(depth.shape, places, pixel_um, sd_mm)
    score = depth - penalty
    best = score.argmax()
    if score.flat[best] < _LEAST_PIT or penalty.flat[best] > 0.6:
        return None
    # The expected place chooses among pits, and does not pull on the one that is chosen.
    return float(score.flat[best]), _peak(np.where(_within(depth.shape, best, 0.4), depth, -9), pixel_um, 0.03)


def fovea(picture: np.ndarray, layer: str, pixel_um: Point, expected: np.ndarray | None) -> Point | None:
    """The pit in a picture of the whole `retina`, the `gcc` or the `rnfl`; None if there is none.

    `expected` are the places `(n, 2)` near which the disc says that it lies. Without them the middle is preferred.
    """
    near = ([np.array(picture.shape[::-1]) / 2], 0.55) if expected is None else (expected, _FOVEA_SD_MM)
    pit = _deepest(_pit_depth(_coarse(picture, pixel_um), layer), pixel_um, *near)
    return pit[1] if pit else None
