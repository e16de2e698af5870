"""The glaucoma work-up of one eye: every measure, checked and compared with a reference. See docs/methods/workup.md."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import get_args

import numpy as np

from oct_studio.core.exam import Exam, Layer, ThicknessMap
from oct_studio.core.field import FieldPattern, VisualField
from oct_studio.measure import reference, visit
from oct_studio.measure.anatomy.axis import Anatomy
from oct_studio.measure.artifacts import Artifacts
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.perimetry import field_for
from oct_studio.measure.quality import assumptions, notes
from oct_studio.measure.quality.checks import checked_scans
from oct_studio.measure.quality.scan_quality import ScanQuality
from oct_studio.measure.reference import Limits, Population, Reference
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.measure.structure import central, rim
from oct_studio.measure.structure import profile as profiles
from oct_studio.measure.structure.central import CentralThickness
from oct_studio.measure.structure.macula import Macula
from oct_studio.measure.structure.measured_scan import MeasuredScan, device_of, magnification_of
from oct_studio.measure.structure.probability import LayerMap
from oct_studio.measure.structure.profile import NoProfile, Profile
from oct_studio.measure.structure.rim import Rim
from oct_studio.measure.structure.sectors import CIRCLES_MM, Ring, Table, samples_of
from oct_studio.measure.structure.thickness import as_fundus

#: What is counted from the fovea-disc axis. `auto` lays each scheme out as the devices that use it do.
_TURNED = {"auto": ("sectors",), "horizontal": (), "fovea": ("quadrants", "hours", "sectors", "profile")}
#: Without a circle to judge by, a scan is gradable if this share of its A-scans is.
MIN_GRADABLE = 0.5


def _limits(chosen: Reference, age: float | None, anatomy: Anatomy, key: str, scale: float) -> Limits | None:
    if (norm := chosen.norms.get(key)) is None:
        return None
    opening = None if norm.per_mm2 is None else anatomy.rim
    return norm.limits(age, opening.bmo_area_mm2 if opening else None, scale)


class Workup:
    """Every number of one exam, as it was when this was made. Get it from `api.measure` or `pipeline.prepare`.

    Thicknesses are in µm. Whatever the exam does not cover, lacks the facts for, or fails a check on is None, and
    `note` says why. Artifacts count as missing everywhere. Each value is worked out when it is first read.

    Args:
        exam: Its scans must have labels.
        settings: How to measure.
        bscan: Of several circle scans, the one to measure. By default, the one nearest `settings.circle_mm`.

    Attributes:
        measured_scans: One for each labelled scan and each map.
        main: The one of those that goes round the disc, or else the first.
        magnification: True mm per mm of the scan, if an axial length corrects it.
        label_set: The name of the first scan's labels; `labelled_by` and `labeller_version` say what made them.
        fields: The exam's 24-2 and 10-2 that are nearest in date.
        reference: The healthy eyes that it is compared with.
    """

    def __init__(self, exam: Exam, settings: Settings = DEFAULT_SETTINGS, bscan: int | None = None) -> None:
        self.magnification = magnification_of(exam) if settings.magnify else None
        self._assemble(exam, checked_scans(exam, settings.label_set, self.magnification or 1.0), settings, bscan)

    def _assemble(self, exam: Exam, measured_scans: list[MeasuredScan], settings: Settings, bscan: int | None) -> None:
        self.exam, self.details, self.measured_scans = exam, exam.details, measured_scans
        self.settings, self.circle_mm, self._bscan = settings, settings.circle_mm, bscan
        self.main = min(measured_scans, key=lambda one: (not one.goes_round_disc, bool(one.problem)))
        scan = self.main.scan or measured_scans[0].scan
        self.label_set = (self.settings.label_set or scan.default_set) if scan else None
        labels = scan.label_sets[self.label_set] if scan and self.label_set else None
        self.labelled_by = labels.author or None if labels else None
        self.labeller_version = labels.version or None if labels else None
        self.fields = [test for pattern in get_args(FieldPattern) if (test := field_for(exam, pattern))]
        has_circles = bool(self.main.geometry.circles)
        self.reference = reference.choose(self.settings.reference, device_of(exam.details), has_circles)
        self._anatomy = Anatomy(measured_scans, self.main)
        self._lookup = partial(_limits, self.reference, self.details.age, self._anatomy)
        self._rings: dict[tuple[str, float, MeasuredScan], Ring | None] = {}
        self._maps: dict[str, LayerMap | None] = {}

    @classmethod
    def of_visit(cls, workups: Sequence["Workup"], fields: Sequence[VisualField] = ()) -> "Workup":
        """Join the work-ups of one visit's exams, such as a disc scan and a macular scan. Nothing is measured again.

        Args:
            workups: Of one eye, under one `Settings`. Where two cover the same, a circle scan comes first, and then
                the one of better quality. That of the disc gives the details and the reference.
            fields: More visual fields than the exams hold.

        Raises:
            UserError: If they are of different eyes or patients.
        """
        first, *_ = ordered = sorted(workups, key=_preference)
        scans = [
            replace(one, exam_index=index) for index, workup in enumerate(ordered) for one in workup.measured_scans
        ]
        whole = cls.__new__(cls)
        whole.magnification = first.magnification
        whole._assemble(visit.joined([workup.exam for workup in ordered], fields), scans, first.settings, None)
        return whole

    # Whether, and on what, the numbers can be trusted.

    @property
    def problem(self) -> str | None:
        """Why there are no numbers at all: the likely cause of an implausible input, or what makes the quality poor."""
        return self.main.problem if all(one.problem for one in self.measured_scans) else None

    @property
    def quality(self) -> ScanQuality | None:
        """Of `main`. None if its scale, units or layer are not plausible."""
        return self.main.quality

    @property
    def gradable(self) -> bool:
        """Whether the circle gives a mean or, without a circle, most of the scan could be measured."""
        if self.profile:
            return self.rnfl_global_um is not None
        return not self.main.problem and float(self.main.gradable.mean()) >= MIN_GRADABLE

    @property
    def note(self) -> str | None:
        """Why numbers are missing."""
        if self.profile:
            lack = notes.of_circle(self.profile)
        else:
            is_unread = self.main.scan and not self.gradable and not self.main.problem
            lack = "Most of its A-scans cannot be graded." if is_unread else str(self._profile_or_lack)
        return " ".join(dict.fromkeys(filter(None, [lack, *(one.problem for one in self.measured_scans)]))) or None

    @cached_property
    def _assumed(self) -> list[assumptions.Assumption]:
        return assumptions.of_scans(self.measured_scans, self.details, self.rnfl, self.central)

    @property
    def assumptions(self) -> list[str]:
        """Whatever was assumed, and not read or typed: a sentence each."""
        return list(dict.fromkeys(each.text for each in self._assumed))

    def assumptions_for(self, part: Table | MeasuredScan) -> list[str]:
        """Those that one of `tables` rests on, or the maps of one of `measured_scans`."""
        return [each.text for each in self._assumed if each.underlies(part)]

    # Round the disc.

    @cached_property
    def _profile_or_lack(self) -> Profile | str:
        try:
            return profiles.round_disc(self.main, "rnfl", self.circle_mm, self._bscan)
        except NoProfile as lack:
            return str(lack)

    @property
    def profile(self) -> Profile | None:
        """The RNFL on the circle, with angles from the horizontal."""
        return None if isinstance(self._profile_or_lack, str) else self._profile_or_lack

    @cached_property
    def circles(self) -> list[Profile]:
        """The RNFL on each circle scan."""
        bscans = self.main.geometry.circles if self.profile else ()
        return [profiles.on_circle_scan(self.main, "rnfl", bscan) for bscan in bscans]

    @property
    def axis(self) -> tuple[float, str] | None:
        """The fovea's angle from the disc, negative below it, and `found`, `placed`, `scanned` or `assumed`."""
        return None if self.main.problem else self._anatomy.axis

    def _ring(self, name: str, level: Profile, measured: MeasuredScan) -> Ring:
        return Ring(name, level, measured, self._lookup, self._anatomy, _TURNED[self.settings.axis])

    def circle(self, diameter_mm: float, layer: str = "rnfl", measured: MeasuredScan | None = None) -> Ring | None:
        """A layer on a circle of this size, in `main` or another of `measured_scans`.

        A scan with circles of its own gives the nearest of those.
        """
        source = measured or self.main
        if (key := (layer, diameter_mm, source)) not in self._rings:
            try:
                self._rings[key] = self._ring(layer, profiles.round_disc(source, layer, diameter_mm), source)
            except NoProfile:
                self._rings[key] = None
        return self._rings[key]

    def standard_circles(self, layer: str = "rnfl") -> list[Ring]:
        """The five that devices use or, in a scan with circles of its own, the nearest of those."""
        rings = filter(None, (self.circle(diameter_mm, layer) for diameter_mm in CIRCLES_MM))
        return list({ring.level.diameter_mm: ring for ring in rings}.values())

    @cached_property
    def rnfl(self) -> Ring | None:
        """The RNFL on the circle, with the tables `mean`, `quadrants`, `hours` and `sectors`."""
        return self._ring("rnfl", self.profile, self.main) if self.profile else None

    @cached_property
    def rnfl_global_um(self) -> float | None:
        return self.profile.global_um if self.profile else None

    @property
    def rnfl_quadrants_um(self) -> dict[str, float | None]:
        """By `T`, `S`, `N` and `I`."""
        return self.rnfl.profile.quadrants_um if self.rnfl else dict.fromkeys(profiles.QUADRANTS_DEG)

    @property
    def rnfl_clock_hours_um(self) -> dict[int, float | None]:
        """By hour, as for a right eye: 9 is temporal."""
        return self.rnfl.profile.clock_hours_um if self.rnfl else dict.fromkeys(range(1, 13))

    @property
    def rim(self) -> Rim | None:
        """Bruch's membrane opening (BMO) and what lies in it, from radials or a disc cube."""
        return self._anatomy.rim

    @cached_property
    def mrw(self) -> Ring | None:
        """The minimum rim width, with the same tables as `rnfl`."""
        return self._ring("mrw", self.rim.width, self.rim.measured) if self.rim else None

    @property
    def bmo_area_mm2(self) -> float | None:
        return self.rim.bmo_area_mm2 if self.rim else None

    @property
    def mrw_global_um(self) -> float | None:
        return self.rim.width.global_um if self.rim else None

    @cached_property
    def cup_disc_ratios(self) -> tuple[float | None, float | None]:
        """Mean and vertical: measured, or as the device has marked them in a map."""
        if self.rim:
            return self.rim.cup_disc_ratio, self.rim.vertical_cup_disc_ratio
        is_map = self.main.maps and not self.main.problem
        return (rim.marked_cup(self.main.maps[0]) if is_map else None) or (None, None)

    @property
    def cup_plane(self) -> str | None:
        """Where the cup begins, in words."""
        return None if self.cup_disc_ratios[0] is None else rim.CUP_PLANE if self.rim else "the device's own"

    @property
    def lamina_depth_um(self) -> float | None:
        return self.rim.lamina_depth_um if self.rim else None

    # The macula, and maps.

    @cached_property
    def macula(self) -> Macula | None:
        """The GCL+IPL's `mean` and `sectors`, and each layer's `etdrs` grid."""
        covering = [one for one in self.measured_scans if one.thickness_um and one.shows_fovea]
        best = min(covering, key=lambda one: "gcc" not in one.thickness_um, default=None)
        return Macula(best, self._lookup) if best else None

    @cached_property
    def central(self) -> CentralThickness | None:
        """The retina, its layers and the choroid at the fovea, from a line scan, radials or a cube."""
        if self.macula and self.macula.measured.scan:
            return central.of_macula(self.macula)
        return next(filter(None, map(central.of_lines, self.measured_scans)), None)

    def _source(self, layer: str, candidates: Sequence[MeasuredScan]) -> MeasuredScan | None:
        """The one that holds the disc for the RNFL, or the fovea for another layer. A raster comes before radials."""
        holding = [one for one in candidates if layer in one.unmasked_um]
        return max(
            holding,
            key=lambda one: (not one.problem, bool(one.disc if layer == "rnfl" else one.shows_fovea), one.is_raster),
            default=None,
        )

    def layer_map(self, layer: str) -> LayerMap | None:
        """A layer's `thickness_um` over the fundus, and each pixel's `percentile` among healthy eyes."""
        if layer not in self._maps:
            best = self._source(layer, [one for one in self.measured_scans if one.has_area and not one.problem])
            self._maps[layer] = LayerMap(layer, best, self._lookup) if best else None
        return self._maps[layer]

    def fundus_map(self, layer: str = "rnfl") -> FundusMap | None:
        """A layer over the fundus, with its landmarks; None if nothing of known scale maps it."""
        layer_map = self.layer_map(layer)
        return layer_map.fundus_map if layer_map else None

    def artifacts(self, layer: str = "rnfl") -> Artifacts | None:
        """The artifacts of the `rnfl` or `gcc` map, in the shape of `fundus_map`. Radials have none."""
        source = self._source(layer, [one for one in self.measured_scans if one.has_area])
        return source.artifacts.get(layer) if source else None

    @property
    def artifact_ratio(self) -> float | None:
        """The share of the RNFL map, or else of the GCL+IPL's, that is missing or an artifact."""
        artifacts = self.artifacts("rnfl") or self.artifacts("gcc")
        return artifacts.ratio if artifacts else None

    def thickness_map(self, layer: Layer = "rnfl") -> ThicknessMap | None:
        """The `rnfl` or `gcc` of a map or a raster, unmasked, with its size and its codes for the disc and no data."""
        layer_map = self.layer_map(layer)
        return layer_map.measured.thickness_map(layer) if layer_map and layer_map.measured.is_raster else None

    def map_um(self, layer: str = "rnfl") -> np.ndarray | None:
        """A layer for export, before the artifact mask; all NaN if its scan has a problem.

        Args:
            layer: `rnfl`, `gcc`, `retina` (ILM to Bruch's membrane), `rpe` or `choroid`.

        Returns:
            An imported map with its own codes, a raster's A-scans seen as the fundus is, or else `(bscan, ascan)`.
            None if nothing gives that layer in µm.
        """
        source = (
            self.main
            if layer == "rnfl" and layer in self.main.unmasked_um
            else self._source(layer, self.measured_scans)
        )
        if source is None:
            return None
        stored = next((one.values for one in source.maps if one.layer == layer), None)
        values = as_fundus(source.unmasked_um[layer], source.geometry) if stored is None else stored
        return np.full(values.shape, np.nan, np.float32) if source.problem else values

    @property
    def rnfl_map_um(self) -> np.ndarray | None:
        return self.map_um("rnfl")

    # Against the reference.

    @property
    def tables(self) -> dict[str, Table]:
        """The usual tables that this exam has, by name."""
        rnfl, mrw, macula = self.rnfl, self.mrw, self.macula
        tables: dict[str, Table | None] = {}
        if rnfl:
            tables |= {"rnfl_global": rnfl.mean, "rnfl_quadrants": rnfl.quadrants, "rnfl_clock_hours": rnfl.hours}
            tables |= {"rnfl_sectors": rnfl.sectors}
        if mrw:
            tables |= {"mrw_global": mrw.mean, "mrw_sectors": mrw.sectors}
        if macula:
            tables |= {"gcc_global": macula.mean, "gcc_sectors": macula.sectors}
        return {name: table for name, table in tables.items() if table}

    def samples(self) -> Iterator[tuple[str, np.ndarray]]:
        """All that a reference is fitted to, by key. A key may come more than once."""
        for ring in filter(None, [*(r for r in self.standard_circles() if r.standard_mm), self.mrw]):
            for axis in ("horizontal", "fovea"):
                yield from replace(ring, turned=_TURNED[axis]).samples()
        if macula := self.macula:
            yield from samples_of(*filter(None, [macula.mean, macula.sectors, *macula.etdrs.values()]))
        for layer_map in filter(None, map(self.layer_map, ("rnfl", "gcc"))):
            yield from layer_map.samples()

    def cite(self, source: Population) -> str:
        """The name of some limits, and whether they are those of another device."""
        is_own = notes.is_of_device(source, self.details) or not self.details.device
        return source.name if is_own else f"{source.name} (not this device)"

    @property
    def reference_note(self) -> str | None:
        """Why there are no colours, or why they should be read with care."""
        return notes.of_reference(self.reference.source, self.details, self.rnfl)


def _preference(workup: Workup) -> tuple[bool, bool, int]:
    return (
        workup.rnfl_global_um is None,
        not workup.main.geometry.circles,
        -workup.quality.score if workup.quality else 0,
    )
