"""Take from an exam's work-up what a trend needs of it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from oct_studio.core.exam import Layer, Scan
from oct_studio.core.geometry import as_point, from_temporal
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import smooth_ring, to_cells
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.progression.scan_summary import Boundaries, ScanSummary
from oct_studio.measure.structure import maps
from oct_studio.measure.structure.profile import ANGLES_DEG, Profile
from oct_studio.measure.workup import Workup

#: Thickness this near a gap may have been blended with the gap's zeros.
_FRINGE_UM = 60
_SIDE_MM = (1, 20)
#: The depth of outer retina and RPE in which vessels' shadows are read.
_SLAB_UM = 60
_SAMPLES = 4096


def summarize(workup: Workup, layer: Layer | None = None) -> list[ScanSummary]:
    """A summary of the disc, of the macula, or of both. Only measured thickness is used: never what was filled in.

    Args:
        workup: Of one exam.
        layer: Take this layer alone, from wherever the exam has it.

    Returns:
        At least one. For an exam that cannot be followed, its `problem` says why.
    """
    if any(scan.shape[0] == 1 and scan.geometry.axial_um is None for scan in workup.exam.scans[:1]):
        lack = "Its scale is unknown. A flat array is a map only if its size is given, and a B-scan needs its depth's."
        return [ScanSummary.unusable(workup.details, lack)]
    if problem := workup.problem:
        return [ScanSummary.unusable(workup.details, problem, "refused")]
    rnfl, gcc = (_followed_map(workup, name) if layer in (None, name) else None for name in ("rnfl", "gcc"))
    disc_means = {"rnfl": workup.rnfl_global_um, "mrw": workup.mrw_global_um}
    summaries = []
    if rnfl and rnfl.shows(rnfl.disc):
        summaries.append(_of_map(workup, rnfl, disc_means))
    elif workup.profile and layer != "gcc":
        summaries.append(_of_circle(workup, workup.profile, disc_means))
    elif rnfl and (layer or not rnfl.scan):
        summaries.append(_of_map(workup, rnfl, {}))
    # A cube without a disc is of the macula, unless it is so poor that its disc was not found.
    if gcc and (gcc.shows(gcc.fovea) or not gcc.scan or not summaries):
        mean = workup.macula.mean if workup.macula else None
        summaries.append(_of_map(workup, gcc, {"gcc": mean.um["G"]} if mean else {}))
    lack = f"It gives no thickness map and no circle. {workup.note or ''}".strip()
    assumptions = tuple(dict.fromkeys(words for one in workup.measured_scans for words in workup.assumptions_for(one)))
    return [replace(one, assumptions=assumptions) for one in summaries] or [ScanSummary.unusable(workup.details, lack)]


def _followed_map(workup: Workup, layer: str) -> FundusMap | None:
    """Between radials a map is mostly interpolated, so they are followed by their circle."""
    fundus_map = workup.fundus_map(layer)
    return None if fundus_map and fundus_map.scan and fundus_map.scan.geometry.pattern != "raster" else fundus_map


def _known(means_um: dict[str, float | None]) -> dict[str, float]:
    return {name: um for name, um in means_um.items() if um is not None}


def _of_map(workup: Workup, fundus_map: FundusMap, means_um: dict[str, float | None]) -> ScanSummary:
    exam, scan, size_mm = workup.exam, fundus_map.scan, fundus_map.size_mm
    if not _SIDE_MM[0] <= max(size_mm) <= _SIDE_MM[1]:
        return ScanSummary.unusable(exam.details, "A map to follow must be {} to {} mm wide.".format(*_SIDE_MM))
    values = fundus_map.thickness_um
    missing = np.isnan(values) if scan else ~(values >= 1)
    gaps = missing & (ndimage.uniform_filter(missing.astype(np.float32), 3) > 0.3)
    fringe = ndimage.maximum_filter(gaps, [2 * round(_FRINGE_UM / um) + 1 for um in fundus_map.pixel_um[::-1]])
    disc_mm = None
    if fundus_map.disc and fundus_map.shows(fundus_map.disc) and fundus_map.layer == "rnfl":
        disc_mm = as_point((fundus_map.disc.pixel - np.divide(values.shape[::-1], 2)) * fundus_map.pixel_um / 1000)
    summary = ScanSummary(
        "gcc" if fundus_map.layer == "gcc" else "rnfl",
        exam.details,
        to_cells(np.where(missing | fringe, np.nan, values), size_mm),
        1 - artifacts.ratio if (artifacts := workup.artifacts(fundus_map.layer)) else 1.0,
        values.shape,
        size_mm,
        exam.details.eye is not None and fundus_map.knows_superior,
        _known(means_um),
        workup.magnification or 1.0,
        disc_mm,
    )
    if scan is None or fundus_map.grid is None:
        stored = next(one.values for one in exam.maps if one.layer == fundus_map.layer)
        return replace(summary, sample=_some_of(stored))
    labels = _labels(workup, scan)
    fundus = shadows = maps.onto_grid(scan.geometry)(_shadows(scan, labels))
    if exam.localizer is not None:
        places = np.moveaxis(fundus_map.grid.points, -1, 0)[::-1] - 0.5
        fundus = ndimage.map_coordinates(exam.localizer, places, np.float32, 1)
    rows = _rows(labels, maps.TISSUES[fundus_map.layer])
    boundaries = Boundaries(exam.scans.index(scan), fundus_map.grid, None, rows)
    vessels = _vessels(to_cells(shadows, size_mm))
    return replace(_with_source(summary, scan, labels), vessels=vessels, fundus=fundus, boundaries=boundaries)


def _of_circle(workup: Workup, profile: Profile, means_um: dict[str, float | None]) -> ScanSummary:
    def ring(angles_deg: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.interp(ANGLES_DEG, angles_deg, values, period=360).astype(np.float32)[None]

    exam, scan = workup.exam, workup.main.scan
    summary = ScanSummary(
        "circle",
        exam.details,
        ring(profile.angles_deg, profile.thickness_um),
        profile.measured_share,
        size_mm=(profile.diameter_mm or 0.0, profile.diameter_mm or 0.0),
        oriented=profile.knows_superior and profile.knows_temporal,
        means_um=_known(means_um),
        magnification=workup.magnification or 1.0,
    )
    if scan is None:
        return summary
    labels = _labels(workup, scan)
    summary = _with_source(summary, scan, labels)
    if profile.bscan is None:
        return summary
    angles = from_temporal(scan.geometry.circles[profile.bscan].angles_deg(scan.shape[2]), exam.details.eye)
    boundaries = Boundaries(exam.scans.index(scan), None, profile.bscan, _rows(labels, Tissue.RNFL))
    vessels = _vessels(ring(angles, _shadows(scan, labels)[profile.bscan]))
    return replace(summary, vessels=vessels, boundaries=boundaries)


def _labels(workup: Workup, scan: Scan) -> LabelSet:
    return scan.label_sets[workup.settings.label_set or scan.default_set or ""]


def _with_source(summary: ScanSummary, scan: Scan, labels: LabelSet) -> ScanSummary:
    """The sample is of speckle, which no second scan shares, and is the same in either order of the B-scans."""
    count = scan.shape[0]
    grey = scan.grey((count - 1) // 2).astype(np.float32) + scan.grey(count // 2)
    speckle = np.sign(np.diff(np.diff(grey, axis=0), axis=1))
    name = labels.author or next(name for name, one in scan.label_sets.items() if one is labels)
    return replace(summary, sample=_some_of(speckle), is_edited=labels.has_own_work, labeller=name)


def _some_of(picture: np.ndarray) -> np.ndarray:
    return picture.ravel()[np.linspace(0, picture.size - 1, _SAMPLES).astype(np.intp)].astype(np.float32)


def _rows(labels: LabelSet, tissue: Tissue) -> np.ndarray:
    return labels.surfaces()[:, top_of(tissue) : top_of(tissue) + 2].copy()


def _shadows(scan: Scan, labels: LabelSet) -> np.ndarray:
    """`(bscan, ascan)`: the brightness of the outer retina and RPE, where vessels cast their shadows."""
    floor = labels.surfaces()[:, top_of(Tissue.CHOROID)]
    above = np.arange(1, max(round(_SLAB_UM / (scan.geometry.axial_um or 4)), 2))[:, None]
    rows = (np.nan_to_num(floor).astype(np.intp)[:, None] - above).clip(0, scan.shape[1] - 1)
    return np.where(np.isfinite(floor), np.take_along_axis(scan.pixels, rows, 1).mean(axis=1), np.nan)


def _vessels(picture: np.ndarray) -> np.ndarray | None:
    """Dark lines, on one scale whatever the device and the lighting."""
    dark = (smooth_ring(picture[0], 6) if len(picture) == 1 else smooth(picture, 4)) - picture
    known = np.abs(dark[np.isfinite(dark)])
    return np.tanh(dark / (4 * known.mean())) if known.any() else None
