"""The glaucoma work-up of one eye: every measure, judged against a reference. See docs/workup.md."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import get_args

import numpy as np

from oct_studio.core.exam import Exam
from oct_studio.core.field import FieldPattern
from oct_studio.measure import reference
from oct_studio.measure.anatomy.axis import Anatomy
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.perimetry import field_for
from oct_studio.measure.reference import Limits, Reference, Source
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.measure.structure import profile as profiles
from oct_studio.measure.structure import rim
from oct_studio.measure.structure.macula import Macula
from oct_studio.measure.structure.probability import LayerMap
from oct_studio.measure.structure.profile import NoProfile, Profile
from oct_studio.measure.structure.rim import Rim
from oct_studio.measure.structure.sectors import CIRCLES_MM, Ring, Table, samples_of
from oct_studio.measure.structure.survey import Survey, device_of
from oct_studio.measure.summary import Measurements

#: What is counted from the fovea-disc axis. `auto` lays each scheme out as the devices that use it do.
_TURNED = {"auto": ("sectors",), "horizontal": (), "fovea": ("quadrants", "hours", "sectors", "profile")}


def _limits(chosen: Reference, age: float | None, anatomy: Anatomy, key: str, scale: float) -> Limits | None:
    if (norm := chosen.norms.get(key)) is None:
        return None
    opening = None if norm.per_mm2 is None else anatomy.rim
    return norm.limits(age, opening.bmo_area_mm2 if opening else None, scale)


class Workup(Measurements):
    """Whatever the exam does not cover, or lacks the facts for, is None.

    Scans must have labels. `rnfl` and `mrw` are rings, with `mean`, `quadrants`, `hours` and `sectors`; `circle`
    gives any other. `layer_map` gives a layer's thickness and probability maps.
    """

    def __init__(self, exam: Exam, settings: Settings = DEFAULT_SETTINGS, bscan: int | None = None) -> None:
        self.exam, self.settings = exam, settings
        super().__init__(exam, settings.label_set or None, settings.circle_mm, settings.magnify, bscan)
        self.fields = [test for pattern in get_args(FieldPattern) if (test := field_for(exam, pattern))]
        device, likest = device_of(exam.details), "spectralis" if self.main.geometry.circles else "cirrus"
        self.reference = (
            reference.shipped(device if device in ("cirrus", "spectralis") else likest)
            if settings.reference == "auto"
            else reference.load(settings.reference)
        )
        self._anatomy = Anatomy(self.surveys, self.main)
        self._judge = partial(_limits, self.reference, self.details.age, self._anatomy)
        self._rings: dict[tuple[str, float], Ring | None] = {}
        self._maps: dict[str, LayerMap | None] = {}

    @property
    def axis(self) -> tuple[float, str] | None:
        return self._anatomy.axis

    def _ring(self, name: str, level: Profile, found: Survey) -> Ring:
        return Ring(name, level, found, self._judge, self._anatomy, _TURNED[self.settings.axis])

    def circle(self, diameter_mm: float, layer: str = "rnfl") -> Ring | None:
        """A layer on this circle. A scan with circles of its own gives the nearest of those."""
        if (layer, diameter_mm) not in self._rings:
            try:
                ring = self._ring(layer, profiles.of_survey(self.main, layer, diameter_mm), self.main)
            except NoProfile:
                ring = None
            self._rings[layer, diameter_mm] = ring
        return self._rings[layer, diameter_mm]

    def standard_circles(self, layer: str = "rnfl") -> list[Ring]:
        """The five that devices use or, in a scan with circles of its own, the nearest of those."""
        rings = filter(None, (self.circle(diameter_mm, layer) for diameter_mm in CIRCLES_MM))
        return list({ring.level.diameter_mm: ring for ring in rings}.values())

    @cached_property
    def rnfl(self) -> Ring | None:
        return self._ring("rnfl", self.profile, self.main) if self.profile else None

    @property
    def rnfl_quadrants_um(self) -> dict[str, float | None]:
        return self.rnfl.profile.quadrants_um if self.rnfl else super().rnfl_quadrants_um

    @property
    def rnfl_clock_hours_um(self) -> dict[int, float | None]:
        return self.rnfl.profile.clock_hours_um if self.rnfl else super().rnfl_clock_hours_um

    @property
    def rim(self) -> Rim | None:
        return self._anatomy.rim

    @cached_property
    def mrw(self) -> Ring | None:
        return self._ring("mrw", self.rim.width, self.rim.survey) if self.rim else None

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
        return (rim.marked_cup(self.main.maps[0]) if self.main.maps else None) or (None, None)

    @property
    def cup_plane(self) -> str | None:
        return None if self.cup_disc_ratios[0] is None else rim.CUP_PLANE if self.rim else "the device's own"

    @property
    def lamina_depth_um(self) -> float | None:
        return self.rim.lamina_depth_um if self.rim else None

    @cached_property
    def macula(self) -> Macula | None:
        covering = [found for found in self.surveys if found.has_area and found.thickness_um and found.shows_fovea]
        best = min(covering, key=lambda found: "gcc" not in found.thickness_um, default=None)
        return Macula(best, self._judge) if best else None

    def layer_map(self, layer: str) -> LayerMap | None:
        """The map of the `rnfl` that holds the disc, or of the `gcc` that holds the fovea; else any."""
        if layer not in self._maps:
            covering = [found for found in self.surveys if found.has_area and layer in found.thickness_um]
            best = max(covering, key=lambda s: bool(s.disc if layer == "rnfl" else s.shows_fovea), default=None)
            self._maps[layer] = LayerMap(layer, best, self._judge) if best else None
        return self._maps[layer]

    def fundus_map(self, layer: str = "rnfl") -> FundusMap | None:
        """The thickness of the `rnfl`, the `gcc` or the whole `retina` over the fundus, with its landmarks.

        Returns:
            None if no raster, radials or imported map of known scale holds that layer.
        """
        layer_map = self.layer_map(layer)
        return layer_map.fundus_map if layer_map else None

    @property
    def tables(self) -> dict[str, Table]:
        """The usual tables that this exam has, by name."""
        rnfl, mrw, macula = self.rnfl, self.mrw, self.macula
        found: dict[str, Table | None] = {}
        if rnfl:
            found |= {"rnfl_global": rnfl.mean, "rnfl_quadrants": rnfl.quadrants, "rnfl_clock_hours": rnfl.hours}
            found |= {"rnfl_sectors": rnfl.sectors}
        if mrw:
            found |= {"mrw_global": mrw.mean, "mrw_sectors": mrw.sectors}
        if macula:
            found |= {"gcc_global": macula.mean, "gcc_sectors": macula.sectors}
        return {name: table for name, table in found.items() if table}

    def samples(self) -> Iterator[tuple[str, np.ndarray]]:
        """All that a reference is fitted to, by key. A key may come more than once."""
        for ring in filter(None, [*(r for r in self.standard_circles() if r.standard_mm), self.mrw]):
            for axis in ("horizontal", "fovea"):
                yield from replace(ring, turned=_TURNED[axis]).samples()
        if macula := self.macula:
            yield from samples_of(*filter(None, [macula.mean, macula.sectors, *macula.etdrs.values()]))
        for layer_map in filter(None, map(self.layer_map, ("rnfl", "gcc"))):
            yield from layer_map.samples()

    def _is_own(self, source: Source) -> bool:
        return source.device in (None, device_of(self.details))

    def cite(self, source: Source) -> str:
        """The name of some limits, and whether they are those of another device."""
        return source.name if self._is_own(source) or not self.details.device else f"{source.name} (not this device)"

    @property
    def reference_note(self) -> str | None:
        """Why there are no colours, or why they should be read with care."""
        age, source = self.details.age, self.reference.source
        if age is None:
            return "The age is unknown, so nothing is compared with a reference."
        youngest, oldest = source.ages
        if not youngest <= int(age) <= oldest:
            return f"The reference covers ages {youngest:g} to {oldest:g}, and gives no colours outside them."
        if self.rnfl and self.rnfl.standard_mm is None:
            return "There are no limits for a circle of unknown or unusual size."
        if not self._is_own(source):
            whose = "may not be" if self.details.device is None else "are not"
            return f"These limits {whose} this device's. Devices differ by several µm."
        return None
