"""What the page shows of one work-up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.exam import Scan, ThicknessMap
from oct_studio.core.finding import Finding
from oct_studio.figures.limits import FULL_SCALE_UM
from oct_studio.gui import theme
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import as_argb
from oct_studio.measure.artifacts import Artifacts
from oct_studio.measure.quality.checks import painted_map
from oct_studio.measure.workup import Workup
from oct_studio.plugin.findings import current_findings
from oct_studio_plugins.fill.result import FILL, NO_MAP, FillResult
from oct_studio_plugins.fill.ui.map_view import MapPicture, coloured

_WIDEST_INTERVAL_UM = 25
_KEY = (("Found", theme.WARNING), ("Painted", theme.DANGER), ("Kept", theme.HAND))


@dataclass(frozen=True, eq=False)
class Maps:
    """The map that can be painted, with the work-up's artifacts and the last filling.

    Attributes:
        scan: The raster that it is made from, if any.
        finding: The last filling, unless that is of another map.
        sides: The names of its left, right, top and bottom.
        circle: The points of the RNFL's circle, in its pixels.
    """

    original: ThicknessMap
    scan: Scan | None
    artifacts: Artifacts
    finding: Finding | None
    is_outdated: bool
    sides: tuple[str, ...]
    circle: np.ndarray | None

    @classmethod
    def of(cls, workup: Workup) -> "Maps | str":
        """Or why there is no such map. This is slow for a scan, so it is called on a thread."""
        if (chosen := painted_map(workup.measured_scans)) is None:
            return NO_MAP
        measured, layer = chosen
        if layer not in measured.artifacts:
            return measured.problem or NO_MAP
        original, finding = measured.thickness_map(layer), workup.exam.findings.get(FILL)
        if finding and (finding.arrays["mask"].shape, finding.read(FillResult).layer) != (original.values.shape, layer):
            finding = None
        is_outdated = bool(finding) and FILL not in current_findings(workup.exam, workup.settings)
        directions = measured.eye, measured.knows_superior, measured.knows_temporal
        sides = tuple(marks.compass(np.array(way), *directions) for way in ((-1, 0), (1, 0), (0, -1), (0, 1)))
        ring = workup.circle(workup.circle_mm, "rnfl", measured)
        circle = measured.grid.to_pixels(ring.level.points) if ring else None
        return cls(original, measured.scan, measured.artifacts[layer], finding, is_outdated, sides, circle)

    @cached_property
    def result(self) -> FillResult | None:
        return self.finding.read(FillResult) if self.finding else None

    @cached_property
    def measured_um(self) -> np.ndarray:
        return self.original.measured_um

    def _thickness(self, title: str, um: np.ndarray, hatched: np.ndarray | None = None) -> MapPicture:
        top = FULL_SCALE_UM[self.original.layer]
        return MapPicture(
            title, coloured(um / top, "turbo"), ("turbo", f"{top} µm"), hatched=hatched, circle=self.circle
        )

    def before(self) -> MapPicture:
        return self._thickness(f"Original {'RNFL' if self.original.layer == 'rnfl' else 'GCL+IPL'}", self.measured_um)

    def mask(self, painted: np.ndarray) -> MapPicture:
        shade = np.nan_to_num(self.measured_um / FULL_SCALE_UM[self.original.layer]).clip(0, 1) ** 0.7
        rgb = (30 + 210 * shade)[..., None].repeat(3, axis=2)
        parts = self.artifacts.mask & (painted == 0), painted > 0, painted < 0
        for part, (_, colour) in zip(parts, _KEY, strict=True):
            rgb[part] = 0.35 * rgb[part] + 0.65 * theme.rgb(colour)
        rgb[self.artifacts.spared] = theme.rgb(theme.RAISED)
        return MapPicture(f"Artifacts: {self.artifacts.ratio:.1%}", as_argb(rgb), key=_KEY)

    def after(self, as_interval: bool) -> MapPicture | None:
        if self.finding is None or self.result is None or self.result.declined:
            return None
        um, half_width = self.finding.arrays["filled_um"], self.finding.arrays["half_width_um"]
        if as_interval:
            argb = coloured(half_width / _WIDEST_INTERVAL_UM, "plasma")
            return MapPicture("90% interval", argb, ("plasma", f"± {_WIDEST_INTERVAL_UM} µm"))
        return self._thickness("Filled (hatched)", np.where(um > 0, um, np.nan), np.isfinite(half_width))

    def reading(self, row: int, column: int) -> str:
        um = self.measured_um[row, column]
        words = f"{'Artifact' if self.artifacts.mask[row, column] else 'Measured'}: "
        words += "no value" if np.isnan(um) else f"{um:.0f} µm"
        if self.finding is None or np.isnan(half_width := self.finding.arrays["half_width_um"][row, column]):
            return words
        return f"{words}. Filled: {self.finding.arrays['filled_um'][row, column]:.0f} ± {half_width:.0f} µm"
