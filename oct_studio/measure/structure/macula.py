"""Means around the fovea: the GCL+IPL in six sectors of an ellipse, and any layer on the ETDRS grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.geometry import angles_deg, from_temporal
from oct_studio.measure.structure import sampling
from oct_studio.measure.structure.measured_scan import MeasuredScan
from oct_studio.measure.structure.profile import QUADRANTS_DEG, in_sector, is_named, mean_um
from oct_studio.measure.structure.sectors import ReferenceLookup, Sector, Table, tabulate

#: The half-width and half-height of Cirrus's outer ellipse. Its inner one is a quarter of the size.
ELLIPSE_MM, INNER_SHARE = (2.4, 2.0), 0.25
#: The middle of each sector of 60°, from temporal through superior.
SECTORS_DEG = {"TS": 30, "S": 90, "NS": 150, "NI": 210, "I": 270, "TI": 330}
ETDRS_RADII_MM = (0.5, 1.5, 3.0)

_STEPS_MM = np.arange(-2.97, 3, 0.06)
_PLACES_MM = np.stack(np.meshgrid(_STEPS_MM, _STEPS_MM), axis=-1).reshape(-1, 2)


@dataclass(frozen=True, eq=False)
class Macula:
    """Of a scan that has an area and a fovea."""

    measured: MeasuredScan
    lookup: ReferenceLookup

    @cached_property
    def _points(self) -> np.ndarray:
        return np.asarray(self.measured.fovea + 1000 * _PLACES_MM / self.measured.unit_um)

    @cached_property
    def _read(self) -> sampling.Sampler:
        return sampling.over_area(self.measured.geometry, self._points)

    @cached_property
    def _angles_deg(self) -> np.ndarray:
        return from_temporal(angles_deg(_PLACES_MM), self.measured.eye)

    def _table(self, layer: str, scheme: str, regions: dict[str, tuple[np.ndarray, float | None, float]]) -> Table:
        """A region is a band and, unless it is the whole band, the middle and width of a part of it."""
        measured = self.measured
        values = self._read(measured.with_foveola(layer))
        sectors: dict[str, Sector] = {}
        for name, (band, middle, width) in regions.items():
            part = band if middle is None else band & in_sector(self._angles_deg, middle, width)
            is_known = middle is None or is_named(middle, measured.knows_superior, measured.knows_temporal)
            sectors[name] = mean_um(values[part]) if is_known else None, part, self._points[part].mean(axis=0)
        return tabulate(
            f"{layer}/macula/{scheme}", sectors, (values, self._read(measured.corrected)), measured, self.lookup
        )

    @cached_property
    def _annulus(self) -> np.ndarray:
        reach = np.linalg.norm(_PLACES_MM / ELLIPSE_MM, axis=1)
        return np.asarray((reach > INNER_SHARE) & (reach <= 1))

    @cached_property
    def mean(self) -> Table | None:
        """The GCL+IPL in the whole annulus: one reading, `G`."""
        has_gcc = "gcc" in self.measured.thickness_um
        return self._table("gcc", "global", {"G": (self._annulus, None, 360)}) if has_gcc else None

    @cached_property
    def sectors(self) -> Table | None:
        regions: dict = {name: (self._annulus, middle, 60) for name, middle in SECTORS_DEG.items()}
        return self._table("gcc", "sectors", regions) if self.mean else None

    @cached_property
    def etdrs(self) -> dict[str, Table]:
        """By layer. The sectors are `C`, then `T1` to `I1` out to 3 mm across, and `T2` to `I2` out to 6 mm."""
        bands = np.searchsorted(ETDRS_RADII_MM, np.linalg.norm(_PLACES_MM, axis=1))
        regions: dict = {"C": (bands == 0, None, 360)}
        regions |= {f"{name}{n}": (bands == n, middle, 90) for n in (1, 2) for name, middle in QUADRANTS_DEG.items()}
        layers = (layer for layer in self.measured.thickness_um if layer != "rpe")
        return {layer: self._table(layer, "etdrs", regions) for layer in layers}

    @property
    def shown_etdrs(self) -> tuple[str, Table]:
        """The thickest layer that there is, and its grid."""
        return next((layer, self.etdrs[layer]) for layer in ("retina", "gcc", "rnfl") if layer in self.etdrs)
