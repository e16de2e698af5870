"""Means by sector, each with its percentile and with what it rests on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.geometry import Point, as_point
from oct_studio.measure.anatomy.axis import Anatomy
from oct_studio.measure.reference import Limits, circle_scale, colour_of, percentile_of
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.profile import SCHEMES, Profile, in_sector

#: Gives the reference's limits for a measure's key, at a scale; None if it has none for this eye.
ReferenceLookup = Callable[[str, float], Limits | None]
#: A sector's mean, which values it is of, and where its middle is.
Sector = tuple[float | None, np.ndarray, np.ndarray]

CIRCLES_MM = (3.4, 3.46, 3.5, 4.1, 4.7)
#: The circles that have limits. Any other is judged by those of one that is this near, scaled.
_JUDGED_MM, _NEAR_MM = (3.5, 4.1, 4.7), 0.35
#: Where a profile's limits are given.
LIMITS_DEG = np.arange(1.5, 360, 3)


@dataclass(frozen=True)
class Reading:
    """One mean. `corrected` and `missing` are the shares of its sector that were edited by hand, and that are
    ungradable or outside the scan. `point` is its middle on the fundus."""

    um: float | None
    percentile: float | None
    corrected: float
    missing: float
    point: Point

    @property
    def colour(self) -> str | None:
        """`green`, `yellow` (below the 5th percentile) or `red` (below the 1st); None without limits."""
        return colour_of(self.percentile)

    def as_text(self) -> str:
        parts = ["no value" if self.um is None else f"{self.um:.1f} µm"]
        if self.percentile is not None:
            parts.append("below the 1st percentile" if self.percentile < 1 else f"percentile {int(self.percentile)}")
        parts += [f"{percent(self.corrected)} corrected by hand", f"{percent(self.missing)} ungradable or not scanned"]
        return " · ".join(parts)


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


@dataclass(frozen=True, eq=False)
class Table:
    """The sectors of one scheme. `key` names their limits, which are for a thickness over `scale`."""

    key: str
    scale: float
    readings: dict[str, Reading]
    limits: Limits | None
    measured: MeasuredScan
    bscan: int | None = None

    @property
    def um(self) -> dict[str, float | None]:
        return {name: reading.um for name, reading in self.readings.items()}


def tabulate(
    key: str,
    sectors: dict[str, Sector],
    samples: tuple[np.ndarray, np.ndarray | None],
    measured: MeasuredScan,
    lookup: ReferenceLookup,
    scale: float = 1.0,
    bscan: int | None = None,
) -> Table:
    """`samples` are the thicknesses that the sectors choose from, and how far each was corrected."""
    missing, corrected = np.isnan(samples[0]), np.nan_to_num(0 * samples[0] if samples[1] is None else samples[1])
    limits = lookup(key, scale)
    means = np.array([um for um, _, _ in sectors.values()], float)
    scores = limits.z(means) if limits else means * np.nan
    readings = {
        name: Reading(
            um, percentile_of(z), float(corrected[part].mean()), float(missing[part].mean()), as_point(middle)
        )
        for (name, (um, part, middle)), z in zip(sectors.items(), scores.tolist(), strict=True)
    }
    return Table(key, scale, readings, limits, measured, bscan)


@dataclass(frozen=True, eq=False)
class Ring:
    """A profile round the disc, of `rnfl`, `gcc` or `mrw`, with its sectors.

    `level` has its angles from the horizontal. The schemes that are in `turned`, and the profile if `profile` is,
    count theirs from the fovea-disc axis.
    """

    name: str
    level: Profile
    measured: MeasuredScan
    lookup: ReferenceLookup
    anatomy: Anatomy
    turned: tuple[str, ...]

    @property
    def is_named(self) -> bool:
        """Whether its angles are sure to run from temporal through superior."""
        return self.level.knows_superior and self.level.knows_temporal

    @property
    def standard_mm(self) -> float | None:
        """The standard circle whose limits it is judged by."""
        own = self.level.diameter_mm or 0
        nearest = min(_JUDGED_MM, key=lambda standard: abs(standard - own))
        return nearest if abs(nearest - own) < _NEAR_MM else None

    @property
    def _scale(self) -> float:
        own, standard = self.level.diameter_mm, self.standard_mm
        return circle_scale(own, standard) if own and standard and self.name == "rnfl" else 1.0

    def _laid_out(self, scheme: str) -> tuple[str, Profile]:
        """The key of a scheme's limits, and the profile that it is read from."""
        key = f"{self.name}/{scheme}" if self.name == "mrw" else f"{self.name}/{self.standard_mm}/{scheme}"
        if scheme == "global":
            return key, self.level
        axis = self.anatomy.axis if scheme in self.turned else None
        return (f"{key}/level", self.level) if axis is None else (f"{key}/fovea", self.level.turned(axis[0]))

    def _table(self, scheme: str) -> Table:
        key, profile = self._laid_out(scheme)
        sectors = {}
        for (name, um), (middle, width) in zip(profile.means_um(scheme).items(), SCHEMES[scheme].values(), strict=True):
            at = profile.nearest(middle)
            part = profile.arc(middle, width)
            part[at] = True
            sectors[name] = um, part, profile.points[at]
        samples = profile.thickness_um, profile.corrected
        # A mean that lacks much of the nasal quadrant can be several µm out, which is too much for a colour.
        is_rough = scheme == "global" and profile.sector_um(180, 90) is None
        lookup: ReferenceLookup = (lambda *_: None) if is_rough else self.lookup
        return tabulate(key, sectors, samples, self.measured, lookup, self._scale, profile.bscan)

    @cached_property
    def mean(self) -> Table:
        """One reading, `G`."""
        return self._table("global")

    @cached_property
    def quadrants(self) -> Table:
        return self._table("quadrants")

    @cached_property
    def hours(self) -> Table:
        return self._table("hours")

    @cached_property
    def sectors(self) -> Table:
        """Garway-Heath's six."""
        return self._table("sectors")

    @cached_property
    def profile(self) -> Profile:
        return self._laid_out("profile")[1]

    @cached_property
    def limits(self) -> Limits | None:
        """Of `profile`, at `LIMITS_DEG`."""
        return self.lookup(self._laid_out("profile")[0], self._scale) if self.is_named else None

    def limits_um(self, angles_deg: np.ndarray, percentile: float) -> np.ndarray:
        """A percentile of `profile`. Where the reference has only the six sectors, a step for each; else NaN."""
        if self.limits:
            return np.asarray(np.interp(angles_deg, LIMITS_DEG, self.limits.um_at(percentile), period=360))
        steps, profile = np.full(len(angles_deg), np.nan), self.profile
        if self.is_named and (limits := self.sectors.limits):
            # The sectors may count from the fovea's direction although the profile does not.
            temporal = np.linalg.norm(profile.points - self.sectors.readings["T"].point, axis=1).argmin()
            for (middle, width), um in zip(SCHEMES["sectors"].values(), limits.um_at(percentile), strict=True):
                steps[in_sector(angles_deg - profile.angles_deg[temporal], middle, width)] = um
        return steps

    def samples(self) -> Iterator[tuple[str, np.ndarray]]:
        """What a reference is fitted to, by key."""
        yield from samples_of(self.mean, self.quadrants, self.hours, self.sectors)
        if self.is_named:
            yield self._laid_out("profile")[0], self.profile.at(LIMITS_DEG) / self._scale


def samples_of(*tables: Table) -> Iterator[tuple[str, np.ndarray]]:
    for table in tables:
        yield table.key, np.array(list(table.um.values()), float) / table.scale
