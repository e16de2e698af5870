"""Pictures cut from a scan's pixels along its surfaces: the en face slab, the vessels, and a circle's B-scan."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy import landmarks
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.profile import Profile

SLAB_UM = 50
_ILM, _BRUCH = top_of(Tissue.RNFL), top_of(Tissue.CHOROID)
#: A circle's B-scan reaches this far above and below Bruch's membrane.
_ABOVE_UM, _BELOW_UM = 480, 170
_RESAMPLED_ASCANS = 720


def greys_below(scan: Scan, ascans: np.ndarray, tops: np.ndarray, count: int) -> np.ndarray:
    """`(..., count)`: the rows from `tops` down, of A-scans given by flat index. Outside the picture is black."""
    bscans, columns = np.divmod(ascans[..., None], scan.shape[2])
    rows = np.rint(np.nan_to_num(tops)).astype(np.intp)[..., None] + np.arange(count)
    inside = rows.clip(0, scan.shape[1] - 1)
    return np.asarray(scan.grey((bscans, inside, columns)) * (rows == inside))  # type: ignore[arg-type]


def _band(measured: MeasuredScan, surface: int, start_um: float, stop_um: float) -> np.ndarray | None:
    """The mean grey between two depths from a surface, on the scan's grid."""
    axial_um = measured.geometry.axial_um
    if measured.scan is None or measured.surfaces is None or axial_um is None or not measured.has_area:
        return None
    tops = measured.surfaces[:, surface] + start_um / axial_um
    count = max(round((stop_um - start_um) / axial_um), 1)
    means = greys_below(measured.scan, np.arange(tops.size).reshape(tops.shape), tops, count).mean(
        axis=-1, dtype=np.float32
    )
    return measured.picture(np.where(np.isnan(tops), np.float32(np.nan), means))


def slab(measured: MeasuredScan) -> np.ndarray | None:
    """The mean grey, from 0 to 255, of the 50 µm under the ILM, on the scan's grid. NaN is no value.

    None for an imported map, and for a scan that covers no area or has no scale.
    """
    return _band(measured, _ILM, 0, SLAB_UM)


def vessels(measured: MeasuredScan) -> np.ndarray | None:
    """From 0 to 1 on a raster's grid: how clearly a vessel's shadow falls on the RPE."""
    bright = _band(measured, _BRUCH, -70, 0) if measured.geometry.pattern == "raster" else None
    if bright is None:
        return None
    per_um = 1 / np.array(measured.pixel_um[::-1])
    bright = np.where(np.isfinite(measured.picture(measured.thickness_um["retina"])), bright, np.nan)
    shade = landmarks.smooth(bright, 160 * per_um) - landmarks.smooth(bright, 22 * per_um)
    if not np.isfinite(shade).any():
        return None
    noise = max(float(np.nanmedian(np.abs(shade))), 0.5)
    return np.nan_to_num((shade / noise - 2) / 3).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Section:
    """A B-scan round the disc, flattened on Bruch's membrane. `surfaces` are in its rows, `(7, ascan)`."""

    grey: np.ndarray
    surfaces: np.ndarray
    angles_deg: np.ndarray
    axial_um: float


def section(measured: MeasuredScan, profile: Profile) -> Section | None:
    """The circle scan that a profile comes from, or its circle resampled from a cube or radials."""
    from scipy import ndimage

    geometry, axial_um = measured.geometry, measured.geometry.axial_um
    if measured.scan is None or measured.surfaces is None or axial_um is None:
        return None
    angles = (np.arange(_RESAMPLED_ASCANS) + 0.5) * 360 / _RESAMPLED_ASCANS
    points = np.column_stack([np.interp(angles, profile.angles_deg, axis, period=360) for axis in profile.points.T])
    if profile.bscan is None:
        read = sampling.over_area(geometry, points)
    else:
        ascans = sampling.along_circle(geometry, profile.bscan, points)
        read = sampling.Sampler((profile.bscan * geometry.ascans + ascans)[:, None], np.ones((len(points), 1)))
    floors = measured.surfaces[:, _BRUCH].copy()
    for bscan in np.unique(read.indices // geometry.ascans):
        known = np.flatnonzero(np.isfinite(floors[bscan]))
        bridged = np.interp(np.arange(geometry.ascans), known, floors[bscan, known]) if len(known) else None
        floors[bscan] = measured.scan.shape[1] / 2 if bridged is None else ndimage.uniform_filter1d(bridged, 5)
    tops = np.rint(floors - _ABOVE_UM / axial_um)
    greys = greys_below(
        measured.scan, read.indices, tops.ravel()[read.indices], round((_ABOVE_UM + _BELOW_UM) / axial_um)
    )
    grey = np.einsum("aid,ai->da", greys, np.nan_to_num(read.weights))
    surfaces = np.stack([read(measured.surfaces[:, index] - tops) for index in range(measured.surfaces.shape[1])])
    return Section(np.rint(grey).clip(0, 255).astype(np.uint8), surfaces, angles, axial_um)
