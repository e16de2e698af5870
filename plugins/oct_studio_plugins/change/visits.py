"""Take from an exam what change needs of it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Layer, Scan, ThicknessMap
from oct_studio.core.geometry import as_point, from_temporal
from oct_studio.core.labels import LabelSet
from oct_studio.core.limits import check_range
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.formats.reading import fingerprint
from oct_studio.measure import perimetry
from oct_studio.measure.anatomy import disc
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import smooth_ring, to_cells
from oct_studio.measure.structure import maps
from oct_studio.measure.structure.profile import ANGLES_DEG, Profile
from oct_studio.measure.summary import measure_exam, scan_to_measure
from oct_studio_plugins.change.choices import Note
from oct_studio_plugins.change.series import Cut, Visit

#: Thickness this near a gap may have been blended with the gap's zeros.
_FRINGE_UM = 60
_MOST_UM, _SIDE_MM = 1000, (1, 20)
_SLAB_UM = 60


def visit_of(exam: Exam, name: str = "", layer: Layer | None = None) -> Visit:
    """The RNFL's map if it holds the disc, else its circle, else the GCL+IPL map. `layer` overrides that choice.

    Scans must have labels. Only measured thickness is used: never what was filled in.
    """
    if exam.details.date is None:
        raise UserError("Its date is unknown. Give it in the manifest, or in the exam's details.")
    about: dict[str, Any] = {"key": f"{exam.details.date} {fingerprint(exam)}", "details": exam.details}
    about |= {"name": name or exam.details.date, "notes": _field_notes(exam)}
    rnfl = None if layer == "gcc" else maps.map_of(exam, "rnfl")
    if rnfl and (centre := disc.in_map(rnfl)):
        return _of_map(exam, replace(rnfl, disc_centre=centre), about)
    measured = measure_exam(exam) if exam.scans and layer != "gcc" else None
    if measured and measured.profile:
        return _of_circle(exam, measured.profile, about)
    # A cube without a disc is of the macula, unless it is so poor that its disc was not found.
    if chosen := (rnfl if layer == "rnfl" or not exam.scans else None) or maps.map_of(exam, "gcc"):
        return _of_map(exam, chosen, about)
    lack = measured.note if measured else None
    hint = " A flat array is a map only with --size-mm." if exam.scans and exam.scans[0].shape[0] == 1 else ""
    raise UserError(f"It gives no thickness map and no circle. {lack or ''}".strip() + hint)


def _field_notes(exam: Exam) -> tuple[Note, ...]:
    """The mean deviation of each 24-2 that is not known to be unreliable."""
    fields = [f for f in exam.fields if f.pattern == "24-2" and perimetry.is_reliable(f) is not False]
    analysed = ((f.date or str(exam.details.date), perimetry.analyse(f, exam.details.age)) for f in fields)
    return tuple(Note(date, found.md_db) for date, found in analysed if found)


def _of_map(exam: Exam, found: ThicknessMap, about: dict[str, Any]) -> Visit:
    check_range("longer side of a map to follow, in mm,", max(found.size_mm), *_SIDE_MM)
    values = found.measured_um
    values[values > _MOST_UM] = np.nan
    on_disc = disc.outline(~(found.values >= 0), *found.unit_um) if found.disc_centre else np.zeros(values.shape, bool)
    quality = float(np.isfinite(values[~on_disc]).mean())
    missing = ~(values >= 1) if not exam.scans else np.isnan(values)
    gaps = missing & (ndimage.uniform_filter(missing.astype(np.float32), 3) > 0.3)
    values[missing | ndimage.maximum_filter(gaps, [2 * round(_FRINGE_UM / um) + 1 for um in found.unit_um[::-1]])] = (
        np.nan
    )
    middle = np.array(values.shape[::-1]) / 2
    visit = Visit(
        **about,
        kind=found.layer,
        thickness_um=to_cells(values, found.size_mm),
        quality=quality,
        shape=values.shape,
        size_mm=found.size_mm,
        oriented=exam.details.eye is not None and maps.knows_superior(exam, found.layer),
        disc_mm=found.disc_centre and as_point((found.disc_centre - middle) * found.unit_um / 1000),
    )
    scan = maps.source_of(exam, found.layer)
    if not isinstance(scan, Scan):
        return visit
    labels, grid = scan.label_sets[str(scan.default_set)], maps.grid_of(scan.geometry)
    fundus = slab = maps.onto_grid(scan.geometry)(_shadows(scan, labels))
    if exam.localizer is not None:
        fundus = ndimage.map_coordinates(exam.localizer, np.moveaxis(grid.points, -1, 0)[::-1] - 0.5, np.float32, 1)
    cut = Cut(exam.scans.index(scan), grid, None, _lines(labels, maps.TISSUES[found.layer]))
    return replace(visit, vessels=_vessels(to_cells(slab, found.size_mm)), fundus=fundus, cut=cut)


def _of_circle(exam: Exam, profile: Profile, about: dict[str, Any]) -> Visit:
    def ring(angles_deg: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.interp(ANGLES_DEG, angles_deg, values, period=360).astype(np.float32)[None]

    visit = Visit(
        **about,
        kind="circle",
        thickness_um=ring(profile.angles_deg, profile.thickness_um),
        quality=profile.measured_share,
        shape=(360,),
        size_mm=(profile.diameter_mm or 0.0,) * 2,
        oriented=profile.knows_superior and profile.knows_temporal,
    )
    if profile.bscan is None:
        return visit
    scan = scan_to_measure(exam)
    labels = scan.label_sets[str(scan.default_set)]
    angles = from_temporal(scan.geometry.circles[profile.bscan].angles_deg(scan.shape[2]), exam.details.eye)
    cut = Cut(exam.scans.index(scan), None, profile.bscan, _lines(labels, Tissue.RNFL))
    return replace(visit, vessels=_vessels(ring(angles, _shadows(scan, labels)[profile.bscan])), cut=cut)


def _lines(labels: LabelSet, tissue: Tissue) -> np.ndarray:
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
