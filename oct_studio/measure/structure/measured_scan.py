"""A scan's labels, or an imported map, as thicknesses per A-scan with the landmarks that measures are laid out from."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio.core.exam import Details, Exam, Eye, Layer, Scan, ThicknessMap
from oct_studio.core.geometry import Geometry, Point, angles_deg, as_point, from_temporal
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy import disc, landmarks
from oct_studio.measure.artifacts import Artifacts, find_artifacts, without_codes
from oct_studio.measure.fundus_map import FundusMap, Landmark
from oct_studio.measure.structure import maps
from oct_studio.measure.structure.maps import Grid
from oct_studio.measure.structure.thickness import in_disc, thickness

if TYPE_CHECKING:
    from oct_studio.measure.quality.scan_quality import ScanQuality

#: Bennett's formula: the eye's scale goes as its length less this. Cirrus is calibrated for an eye of 24.46 mm.
_PRINCIPAL_POINT_MM, _NOMINAL_LENGTH_MM = 1.82, 24.46
_MAKES = {"cirrus": ("cirrus", "zeiss"), "spectralis": ("spectralis", "heidelberg")}
_TISSUES = {**maps.TISSUES, "rpe": Tissue.RPE, "choroid": Tissue.CHOROID}
#: The layers whose maps have an artifact mask.
MASKED_LAYERS: tuple[Layer, ...] = ("rnfl", "gcc")
#: Within this of the fovea, a map's 0 is a thickness.
_FOVEOLA_UM = 600
_SAME_PIT_UM = 400


@dataclass(frozen=True, eq=False)
class MeasuredScan:
    """One labelled scan or imported map. Later edits do not change it, so it can be read on any thread.

    A map counts as a raster with a B-scan for each row; it has no `scan`, `surfaces` or `bmo`. Points are in the
    units of `geometry`, and arrays are `(bscan, ascan)`.

    Attributes:
        thickness_um: By layer, as far as they are known. NaN is missing or an artifact. Empty if it has a `problem`.
        unmasked_um: The same, before the artifact mask and the checks.
        corrected: 1 where the labels were edited by hand, else 0.
        gradable: Where it could be read, or the RNFL was drawn all the same.
        approved: Where a person drew or accepted the labels, so that no check of the model's work applies.
        is_segmented: Whether one of our models made the labels.
        artifacts: By layer, on `grid`. Only maps and rasters of known scale have them.
        quality: None until it has passed the plausibility check.
        problem: Why it gives no numbers.
        exam_index: Which of a visit's exams it is from. Only the scans of one exam share a localizer.
    """

    geometry: Geometry
    eye: Eye | None
    thickness_um: dict[str, np.ndarray]
    unmasked_um: dict[str, np.ndarray]
    corrected: np.ndarray
    approved: np.ndarray
    gradable: np.ndarray
    disc: Point | None
    scan: Scan | None = None
    surfaces: np.ndarray | None = None
    bmo: np.ndarray | None = None
    maps: list[ThicknessMap] = field(default_factory=list)
    is_segmented: bool = False
    artifacts: dict[str, Artifacts] = field(default_factory=dict)
    quality: "ScanQuality | None" = None
    problem: str | None = None
    exam_index: int = 0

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
    def is_raster(self) -> bool:
        """Whether it is a map, or a raster whose scale across the fundus is known."""
        return self.has_area and self.geometry.pattern == "raster"

    @property
    def goes_round_disc(self) -> bool:
        return "rnfl" in self.unmasked_um and bool(self.geometry.circles or self.disc)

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

    def at_ascans(self, mask: np.ndarray) -> np.ndarray:
        """A mask on `grid` as `(bscan, ascan)`. It is false on circle scans."""
        if self.scan is None:
            return mask
        x, y = np.moveaxis(self.grid.to_pixels(self.geometry.points).astype(int), -1, 0)
        marked = mask[y.clip(0, mask.shape[0] - 1), x.clip(0, mask.shape[1] - 1)]
        marked[list(self.geometry.circles)] = False
        return np.asarray(marked)

    @cached_property
    def fovea(self) -> Point | None:
        """Where the user put it, or else its pit; None where the scan does not show one."""
        if self.geometry.fovea or not (self.has_area and self.thickness_um):
            return self.geometry.fovea
        if self.disc is None:
            return self._pit(None)
        # The stated eye's side comes first. A pit on the other side shows that the eye is wrong.
        for eye in (self.eye, None) if self.knows_temporal else (None,):
            expected = self.grid.to_pixels(self.disc + landmarks.usual_offsets(eye, as_point(self.unit_um)))
            if self.grid.contains(expected).any() and (pit := self._pit(expected)):
                return pit
        return None

    def _pit(self, expected: np.ndarray | None) -> Point | None:
        layer = next(name for name in ("retina", "gcc", "rnfl") if name in self.thickness_um)
        pit = landmarks.fovea(self.picture(self.thickness_um[layer]), layer, self.pixel_um, expected)
        if pit and layer == "retina":  # Drusen or fluid shift the whole retina's pit, but not that of its inner layers.
            inner = landmarks.fovea(self.picture(self.thickness_um["gcc"]), "gcc", self.pixel_um, np.array([pit]))
            pit = inner if inner and np.hypot(*np.subtract(inner, pit) * self.pixel_um) < _SAME_PIT_UM else pit
        return pit and as_point(self.grid.to_fundus(pit))

    @property
    def shows_fovea(self) -> bool:
        """Whether it covers an area in which the fovea lies. A user may have put it outside."""
        return bool(self.has_area and self.fovea and self.grid.contains(self.grid.to_pixels(self.fovea)))

    def with_foveola(self, layer: str) -> np.ndarray:
        """A layer's thickness, in which an imported RNFL map's zeros at the fovea count as measured."""
        values = self.thickness_um[layer]
        if layer != "rnfl" or not self.maps or self.fovea is None:
            return values
        near = np.linalg.norm((self.geometry.points - self.fovea) * self.unit_um, axis=-1) < _FOVEOLA_UM
        return np.where(near & (self.maps[0].values == 0), np.float32(0), values)

    def fundus_map(self, layer: str) -> FundusMap:
        """A layer of a scan that has an area."""

        def landmark(point: Point | None, typed: Point | None) -> Landmark | None:
            return point and Landmark(as_point(self.grid.to_pixels(point)), "typed" if typed else "found")

        picture, geometry = self.picture(self.with_foveola(layer)), self.geometry
        bare = FundusMap(
            layer, picture, self.pixel_um, knows_superior=self.knows_superior, scan=self.scan, grid=self.grid
        )
        eye = self.eye if self.knows_temporal else None
        return bare.with_landmarks(landmark(self.disc, geometry.disc_centre), landmark(self.fovea, geometry.fovea), eye)

    def thickness_map(self, layer: Layer) -> ThicknessMap:
        """A layer of a raster, unmasked, at the device's scale. A scan's has NaN on the disc and 0 for no data."""
        if self.scan is None or self.surfaces is None:
            return next(stored for stored in self.maps if stored.layer == layer)
        pixel_um = np.multiply(self.grid.step, np.array(self.scan.geometry.unit_um, float))
        values = np.nan_to_num(np.maximum(self.picture(self.unmasked_um[layer]), maps.ABSENT_UM))
        values[disc.outline(self.picture(in_disc(self.surfaces).astype(np.float32)) > 0, *pixel_um)] = np.nan
        centre, fovea = (point and as_point(self.grid.to_pixels(point)) for point in (self.disc, self.geometry.fovea))
        return ThicknessMap(values, as_point(pixel_um * self.grid.shape[::-1] / 1000), layer, centre, fovea)

    def masked(self, marks: dict[str, np.ndarray]) -> "MeasuredScan":
        """A copy without its artifacts, given what the user has marked on each layer. An imported map gets its disc."""
        if not self.is_raster:
            return self
        layers, artifacts, centre = dict(self.thickness_um), dict[str, Artifacts](), self.disc
        for layer in (name for name in MASKED_LAYERS if name in layers):
            source = self.thickness_map(layer)
            own = find_artifacts(replace(source, disc_centre=centre) if self.maps else source, self.eye)
            if self.approved.any():
                own = own.with_marks(-1 * (self.picture(self.approved.astype(np.float32)) > 0), source)
            artifacts[layer] = own = own.with_marks(marks.get(layer), source)
            hidden = own.mask | own.frame if self.maps else own.mask & (source.values > 0)
            layers[layer] = np.where(self.at_ascans(hidden), np.float32(np.nan), layers[layer])
            centre = centre or (own.disc if self.maps else None)
        return replace(self, thickness_um=layers, artifacts=artifacts, disc=centre)

    def withheld(self, problem: str) -> "MeasuredScan":
        """A copy that gives no number."""
        return replace(self, thickness_um={}, bmo=None, problem=problem)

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
    """Cached, because a geometry works out its points only once."""
    x_um, y_um = (um and um * magnification for um in geometry.unit_um)
    revised = replace(geometry, unit_um=(x_um, y_um), fovea=fovea, disc_centre=disc_centre)
    return geometry if revised == geometry else revised


def of_scan(scan: Scan, labels: LabelSet, eye: Eye | None, magnification: float = 1.0) -> MeasuredScan:
    """The thicknesses that a label set gives, before any mask or check."""
    geometry, surfaces = scan.geometry, labels.surfaces()
    layers = {}
    if geometry.axial_um:
        layers = {name: thickness(scan, labels, tissue) for name, tissue in _TISSUES.items()}
        retina_px = surfaces[:, top_of(Tissue.CHOROID)] - surfaces[:, top_of(Tissue.RNFL)]
        layers["retina"] = np.where(in_disc(surfaces), np.float32(np.nan), retina_px * np.float32(geometry.axial_um))
    return MeasuredScan(
        _revised(geometry, magnification, geometry.fovea, geometry.disc_centre),
        eye,
        thickness_um=layers,
        unmasked_um=layers,
        corrected=labels.by_hand.astype(np.float32),
        approved=labels.by_hand | labels.reviewed[:, None],
        gradable=labels.gradable | np.isfinite(surfaces[:, top_of(Tissue.RNFL)] + surfaces[:, top_of(Tissue.GCC)]),
        disc=disc.in_scan(scan, labels),
        scan=scan,
        surfaces=surfaces,
        bmo=labels.bmo.copy(),
        is_segmented=bool((np.isfinite(labels.confidence) & (labels.source & Source.MODEL.value > 0)).any()),
    )


def of_maps(stored: list[ThicknessMap], eye: Eye | None, magnification: float = 1.0) -> list[MeasuredScan]:
    """Before any mask, check or search for the disc. Maps of two layers with one shape and size lie on one another."""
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
    measured = []
    for group in groups:
        fovea, centre = (next(filter(None, (getattr(m, n) for m in group)), None) for n in ("fovea", "disc_centre"))
        geometry = _revised(maps.geometry_of(group[0]), magnification, fovea, centre)
        layers: dict[str, np.ndarray] = {m.layer: without_codes(m).measured_um for m in group}
        gradable = np.isfinite(layers[group[0].layer])
        corrected, approved = np.zeros(gradable.shape, np.float32), np.zeros_like(gradable)
        measured.append(MeasuredScan(geometry, eye, layers, layers, corrected, approved, gradable, centre, maps=group))
    return measured


def with_landmarks(exam: Exam, measured: MeasuredScan | None, **points: Any) -> Exam:
    """A copy of the exam in which one scan or map, or else each, has this `disc_centre` or `fovea`. None finds it."""
    scans = [
        replace(scan, geometry=replace(scan.geometry, **points)) if not measured or scan is measured.scan else scan
        for scan in exam.scans
    ]
    stored = [replace(one, **points) if not measured or one in measured.maps else one for one in exam.maps]
    return replace(exam, scans=scans, maps=stored)
