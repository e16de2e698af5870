"""The thickness, area, volume and count of a protocol's labels in one grading."""

from collections.abc import Iterator

import numpy as np

from oct_studio.core import extras, forms
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.extras import Mark
from oct_studio.core.labels import LabelSet
from oct_studio.core.protocol import Label
from oct_studio.core.tissues import Tissue, top_of

#: By a name that ends in its unit. None is unknown: there is no scale, or nothing to measure.
Sizes = dict[str, float | None]
TITLES = {
    "below_ilm_um": "depth below the ILM, µm",
    "above_bruchs_um": "height above Bruch's membrane, µm",
    "count": "count",
    "thickness_um": "thickness, µm",
    "section_area_mm2": "area in the B-scans, mm²",
    "area_mm2": "area on the fundus, mm²",
    "volume_mm3": "volume, mm³",
    "area_px": "area, pixels",
}


def marks_of(exam: Exam, label_set: str, label: Label) -> Iterator[tuple[Scan, LabelSet, int, Mark]]:
    """Each B-scan of the exam that has a mark of this label."""
    for scan in exam.scans:
        if labels := scan.label_sets.get(label_set):
            for bscan in sorted(labels.extras):
                if mark := labels.extras[bscan].get(label.key):
                    yield scan, labels, bscan, mark


def is_marked(exam: Exam, label_set: str, label: Label) -> bool:
    outlined = any(outline.label == label.id for outline in forms.form_of(exam, label_set).outlines)
    return outlined if label.kind == "outline" else any(marks_of(exam, label_set, label))


def measure(exam: Exam, label_set: str, label: Label) -> Sizes:
    """A label over all of an exam's scans. What is not marked counts as absent. No magnification is corrected for."""
    if label.kind == "point":
        return {"count": sum(len(mark.values) for *_, mark in marks_of(exam, label_set, label))}
    return {"boundary": _boundary, "region": _region, "outline": _outlines}[label.kind](exam, label_set, label)


def _boundary(exam: Exam, label_set: str, label: Label) -> Sizes:
    """The mean thickness between it and the retina's two faces, where those are known."""
    parts = [np.zeros((2, 0))]
    for scan, labels, bscan, mark in marks_of(exam, label_set, label):
        ilm, bruchs = labels.lines(bscan)[[top_of(Tissue.RNFL), top_of(Tissue.CHOROID)]]
        parts.append(np.stack([mark.values - ilm, bruchs - mark.values]) * (scan.geometry.axial_um or np.nan))
    known = (row[np.isfinite(row)] for row in np.hstack(parts))
    return {name: float(um.mean()) if um.size else None for name, um in zip(TITLES, known, strict=False)}


def _region(exam: Exam, label_set: str, label: Label) -> Sizes:
    """Only a raster has an area on the fundus and a volume. Its regions join across B-scans, and count once."""
    ascans, sums = 0, np.zeros(4)
    for scan, _, bscan, mark in marks_of(exam, label_set, label):
        if pixels := int(mark.values.sum()):
            width, geometry = int(mark.values.any(axis=0).sum()), scan.geometry
            axial, lateral = (um or np.nan for um in (geometry.axial_um, geometry.lateral_um(bscan)))
            slab = _slab_um(scan, bscan)
            ascans += width
            section = pixels * axial * lateral
            sums += pixels * axial, section / 1e6, width * lateral * slab / 1e6, section * slab / 1e9
    if not any(scan.geometry.bscan_um for scan in exam.scans):
        sums[2:] = np.nan
    sums[0] = sums[0] / ascans if ascans else np.nan
    names = "thickness_um", "section_area_mm2", "area_mm2", "volume_mm3"
    sizes: Sizes = {name: None if np.isnan(size) else size for name, size in zip(names, sums.tolist(), strict=True)}
    return {"count": sum(_count(scan, label_set, label) for scan in exam.scans), **sizes}


def _slab_um(scan: Scan, bscan: int) -> float:
    """How wide a strip of the fundus a raster's B-scan stands for. NaN for any other B-scan."""
    geometry = scan.geometry
    if not geometry.bscan_um or bscan not in geometry.lines:
        return np.nan
    step = np.gradient(geometry.line_ends[:, 0] @ geometry.across)[geometry.lines.index(bscan)]
    return geometry.length_um(geometry.across * step) or np.nan


def _count(scan: Scan, label_set: str, label: Label) -> int:
    """Connected regions, found B-scan by B-scan so that a cube needs little memory."""
    from scipy import ndimage
    from scipy.cluster.hierarchy import DisjointSet

    regions, last = DisjointSet(), (-2, np.zeros(0))
    for _, labels, bscan, _ in marks_of(Exam([scan]), label_set, label):
        numbered, count = ndimage.label(extras.mask(labels.extras[bscan], label.key, scan.shape[1:]), np.ones((3, 3)))
        for number in range(1, count + 1):
            regions.add((bscan, number))
        if scan.geometry.pattern == "raster" and last[0] == bscan - 1:
            both = (numbered > 0) & (last[1] > 0)
            for before, now in np.unique([last[1][both], numbered[both]], axis=1).T.tolist():
                regions.merge((bscan - 1, before), (bscan, now))
        last = bscan, numbered
    return int(regions.n_subsets)


def outlined(exam: Exam, label_set: str, label: Label, picture: forms.Picture) -> np.ndarray:
    """The pixels of a picture whose centres lie in a label's outlines. Empty if the exam has no such picture."""
    from skimage.draw import polygon2mask

    pixels = forms.picture_of(exam, picture)
    mask = np.zeros((0, 0) if pixels is None else pixels.shape[:2], bool)
    for outline in forms.form_of(exam, label_set).outlines:
        if (outline.label, outline.picture) == (label.id, picture) and mask.size:
            mask |= polygon2mask(mask.shape, np.array(outline.corners)[:, ::-1] - 0.5)
    return mask


def _outlines(exam: Exam, label_set: str, label: Label) -> Sizes:
    """A photograph has no scale. What is outlined on both pictures is measured on the localizer alone."""
    pictures = [outline.picture for outline in forms.form_of(exam, label_set).outlines if outline.label == label.id]
    picture: forms.Picture = "photograph" if set(pictures) == {"photograph"} else "localizer"
    pixels = int(outlined(exam, label_set, label, picture).sum())
    x_um, y_um = next((scan.geometry.unit_um for scan in exam.scans if scan.geometry.placed), (None, None))
    area_mm2 = pixels * x_um * y_um / 1e6 if x_um and y_um and picture == "localizer" else None
    return {"count": pictures.count(picture), "area_mm2": area_mm2, "area_px": pixels}


def volume_of(scan: Scan, label_set: str, label: Label) -> np.ndarray:
    """uint8 in the scan's shape: 1 in a region, on a point, or in the first row under a boundary."""
    volume = np.zeros(scan.shape, np.uint8)
    for _, _, bscan, mark in marks_of(Exam([scan]), label_set, label):
        if label.kind == "region":
            volume[bscan][mark.box] = mark.values
        else:
            ascans, rows = places_of(mark, label).T
            volume[
                bscan,
                (rows + 0.5 * (label.kind == "boundary")).astype(int).clip(0, scan.shape[1] - 1),
                ascans.astype(int),
            ] = 1
    return volume


def places_of(mark: Mark, label: Label) -> np.ndarray:
    """`(n, 2)` as (A-scan, row): the points, a boundary's known A-scans, or the pixels on a region's edge."""
    if label.kind == "point":
        return mark.values
    if label.kind == "boundary":
        known = np.flatnonzero(np.isfinite(mark.values))
        return np.stack([known + 0.5, mark.values[known]], axis=1)
    padded = np.pad(mark.values, 1)
    inner = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return (np.argwhere(mark.values & ~inner) + mark.corner + 0.5)[:, ::-1]
