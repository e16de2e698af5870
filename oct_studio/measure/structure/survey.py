"""A scan's labels, or an imported map, as values per A-scan with the landmarks that measures are laid out from."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from oct_studio.core.exam import Details, Exam, Eye, Scan, ThicknessMap
from oct_studio.core.geometry import Geometry, Point, angles_deg, as_point, from_temporal
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy import disc, landmarks
from oct_studio.measure.fundus_map import FundusMap, Landmark
from oct_studio.measure.structure import maps
from oct_studio.measure.structure.maps import Grid
from oct_studio.measure.structure.thickness import in_disc, thickness

#: Bennett's formula: the eye's scale goes as its length less this. Cirrus is calibrated for an eye of 24.46 mm.
_PRINCIPAL_POINT_MM, _NOMINAL_LENGTH_MM = 1.82, 24.46
_MAKES = {"cirrus": ("cirrus", "zeiss"), "spectralis": ("spectralis", "heidelberg")}
#: Within this of the fovea, a map's 0 is a thickness.
_FOVEOLA_UM = 600
_SAME_PIT_UM = 400


@dataclass(frozen=True, eq=False)
class Survey:
    """Later edits do not change it, so it can be read on any thread. Points are in the units of `geometry`.

    `thickness_um` has `(bscan, ascan)` values of `rnfl`, `gcc` and the whole `retina`, as far as they are known.
    A map counts as a raster with a B-scan for each row; it has no `scan`, `surfaces` or `bmo`.
    """

    geometry: Geometry
    eye: Eye | None
    thickness_um: dict[str, np.ndarray]
    corrected: np.ndarray
    gradable: np.ndarray
    disc: Point | None
    scan: Scan | None = None
    surfaces: np.ndarray | None = None
    bmo: np.ndarray | None = None
    maps: list[ThicknessMap] = field(default_factory=list)

    @property
    def knows_superior(self) -> bool:
        return self.geometry.knows_superior(self.eye)

    @property
    def knows_temporal(self) -> bool:
        return self.geometry.knows_temporal(self.eye)

    @property
    def has_area(self) -> bool:
        """Whether it covers an area whose scale is known."""
        return self.geometry.pattern in ("raster", "radial") and None not in self.geometry.unit_um

    @property
    def unit_um(self) -> np.ndarray:
        return np.array(self.geometry.unit_um, float)

    @cached_property
    def grid(self) -> Grid:
        return maps.grid_of(self.geometry)

    @property
    def pixel_um(self) -> Point:
        return as_point(self.unit_um * self.grid.step)

    def picture(self, values: np.ndarray) -> np.ndarray:
        """`(bscan, ascan)` values on `grid`."""
        return maps.onto_grid(self.geometry)(values) if self.scan else values

    @cached_property
    def fovea(self) -> Point | None:
        """Where the user put it, or else its pit; None where the scan does not show one."""
        if self.geometry.fovea or not (self.has_area and self.thickness_um):
            return self.geometry.fovea
        expected = None
        if self.disc:
            eye = self.eye if self.knows_temporal else None
            expected = self.grid.to_pixels(self.disc + landmarks.usual_offsets(eye, as_point(self.unit_um)))
            if not ((expected > 0) & (expected < self.grid.shape[::-1])).all(axis=1).any():
                return None
        layer = next(name for name in ("retina", "gcc", "rnfl") if name in self.thickness_um)
        pit = landmarks.fovea(self.picture(self.thickness_um[layer]), layer, self.pixel_um, expected)
        if pit and layer == "retina":  # Drusen or fluid shift the whole retina's pit, but not that of its inner layers.
            inner = landmarks.fovea(self.picture(self.thickness_um["gcc"]), "gcc", self.pixel_um, np.array([pit]))
            pit = inner if inner and np.hypot(*np.subtract(inner, pit) * self.pixel_um) < _SAME_PIT_UM else pit
        return pit and as_point(self.grid.to_fundus(pit))

    @property
    def shows_fovea(self) -> bool:
        """Of a survey that has an area: whether the fovea lies in it. A user may have put it outside."""
        pixel = self.grid.to_pixels(self.fovea or (np.nan, np.nan))
        return bool(((pixel > 0) & (pixel < self.grid.shape[::-1])).all())

    def with_foveola(self, layer: str) -> np.ndarray:
        """A layer's thickness, in which an imported RNFL map's zeros at the fovea count as measured."""
        values = self.thickness_um[layer]
        if layer != "rnfl" or not self.maps or self.fovea is None:
            return values
        near = np.linalg.norm((self.geometry.points - self.fovea) * self.unit_um, axis=-1) < _FOVEOLA_UM
        return np.where(near & (self.maps[0].values == 0), np.float32(0), values)

    def fundus_map(self, layer: str) -> FundusMap:
        """Of a survey that has an area."""

        def landmark(point: Point | None, typed: Point | None) -> Landmark | None:
            return point and Landmark(as_point(self.grid.to_pixels(point)), "typed" if typed else "found")

        picture, geometry = self.picture(self.with_foveola(layer)), self.geometry
        bare = FundusMap(
            layer, picture, self.pixel_um, knows_superior=self.knows_superior, scan=self.scan, grid=self.grid
        )
        eye = self.eye if self.knows_temporal else None
        return bare.with_landmarks(landmark(self.disc, geometry.disc_centre), landmark(self.fovea, geometry.fovea), eye)

    def axis_deg(self, disc_centre: Point, fovea: Point) -> float:
        """The fovea's direction from the disc: 0 is temporal, and below it is negative."""
        towards = np.subtract(fovea, disc_centre) * np.nan_to_num(self.unit_um, nan=1)
        return float((from_temporal(angles_deg(towards), self.eye) + 180) % 360 - 180)


def device_of(details: Details) -> str | None:
    """`cirrus` or `spectralis` if the exam is from one, else whatever it says."""
    device = (details.device or "").lower()
    return next((make for make, words in _MAKES.items() if any(word in device for word in words)), device or None)


def magnification_of(exam: Exam) -> float | None:
    """True mm per mm of the scan, from an axial length that the user gave; None if there is nothing to correct.

    A length that the file states was known to its device, and a Heidelberg file's scale already allows for the eye.
    """
    details = exam.details
    scaled = device_of(details) == "spectralis" and any(
        s.geometry.origins.get("lateral_um") == "read" for s in exam.scans
    )
    if details.axial_length_mm is None or details.origins.get("axial_length_mm") == "read" or scaled:
        return None
    return (details.axial_length_mm - _PRINCIPAL_POINT_MM) / (_NOMINAL_LENGTH_MM - _PRINCIPAL_POINT_MM)


@lru_cache(4)
def _revised(geometry: Geometry, magnification: float, fovea: Point | None, disc_centre: Point | None) -> Geometry:
    """Remembered, because a geometry works out its points only once."""
    x_um, y_um = (um and um * magnification for um in geometry.unit_um)
    revised = replace(geometry, unit_um=(x_um, y_um), fovea=fovea, disc_centre=disc_centre)
    return geometry if revised == geometry else revised


def of_scan(scan: Scan, labels: LabelSet, eye: Eye | None, magnification: float = 1.0) -> Survey:
    geometry, surfaces = scan.geometry, labels.surfaces()
    layers = {}
    if geometry.axial_um:
        layers = {name: thickness(scan, labels, tissue) for name, tissue in maps.TISSUES.items()}
        retina_px = surfaces[:, top_of(Tissue.CHOROID)] - surfaces[:, top_of(Tissue.RNFL)]
        layers["retina"] = np.where(in_disc(labels), np.float32(np.nan), retina_px * np.float32(geometry.axial_um))
    geometry = _revised(geometry, magnification, geometry.fovea, geometry.disc_centre)
    by_hand, gradable = labels.by_hand.astype(np.float32), labels.gradable.copy()
    return Survey(
        geometry, eye, layers, by_hand, gradable, disc.in_scan(scan, labels), scan, surfaces, labels.bmo.copy()
    )


def of_maps(stored: list[ThicknessMap], eye: Eye | None, magnification: float = 1.0) -> list[Survey]:
    """Maps of different layers that have one shape and size are taken to lie on one another."""
    groups: list[list[ThicknessMap]] = []
    for new in sorted(stored, key=lambda m: m.layer != "rnfl"):
        for group in groups:
            first, *others = group
            is_alike = (first.values.shape, first.size_mm) == (new.values.shape, new.size_mm)
            if is_alike and first.layer != new.layer and not others:
                group.append(new)
                break
        else:
            groups.append([new])
    surveys = []
    for group in groups:
        fovea, centre = (next(filter(None, (getattr(m, n) for m in group)), None) for n in ("fovea", "disc_centre"))
        geometry = _revised(maps.geometry_of(group[0]), magnification, fovea, centre)
        layers: dict[str, np.ndarray] = {m.layer: m.measured_um for m in group}
        gradable = np.isfinite(layers[group[0].layer])
        by_hand = np.zeros(gradable.shape, np.float32)
        surveys.append(Survey(geometry, eye, layers, by_hand, gradable, centre or disc.in_map(group[0]), maps=group))
    return surveys


def with_landmarks(exam: Exam, survey: Survey | None, **points: Any) -> Exam:
    """A copy of the exam in which one survey, or else each, has this `disc_centre` or `fovea`. None is to be found."""
    scans = [
        replace(scan, geometry=replace(scan.geometry, **points)) if not survey or scan is survey.scan else scan
        for scan in exam.scans
    ]
    stored = [replace(one, **points) if not survey or one in survey.maps else one for one in exam.maps]
    return replace(exam, scans=scans, maps=stored)
