"""What the page shows of one exam."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.exam import Exam, ThicknessMap
from oct_studio.core.finding import Finding
from oct_studio.core.header import is_stale
from oct_studio.figures.limits import FULL_SCALE_UM
from oct_studio.gui import theme
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import as_argb
from oct_studio_plugins.fill import kept
from oct_studio_plugins.fill.ui.map_view import Picture, coloured

_FULL_DOUBT_UM = 25
_KEY = (("Found", theme.WARNING), ("Painted", theme.DANGER), ("Sound", theme.HAND))


@dataclass(frozen=True, eq=False)
class Shown:
    """`finding` is the last result, unless that is of another map. `sides` name the left, right, top and bottom."""

    original: ThicknessMap
    finding: Finding | None
    outdated: bool
    sides: tuple[str, ...]

    @classmethod
    def of(cls, exam: Exam) -> "Shown | None":
        """This is slow for a scan, so it is called on a thread."""
        if (original := kept.map_to_fill(exam)) is None:
            return None
        finding = exam.findings.get(kept.RESULT)
        kind = original.values.shape, original.layer
        if finding and (finding.arrays["mask"].shape, finding.values["layer"]) != kind:
            finding = None
        known = kept.directions_known(exam, original)
        sides = tuple(
            marks.compass(np.array(way), exam.details.eye, *known) for way in ((-1, 0), (1, 0), (0, -1), (0, 1))
        )
        return cls(original, finding, bool(finding and is_stale(finding, exam)), sides)

    @cached_property
    def measured_um(self) -> np.ndarray:
        return self.original.measured_um

    def _thickness(self, title: str, um: np.ndarray, hatched: np.ndarray | None = None) -> Picture:
        top, circle = FULL_SCALE_UM[self.original.layer], self.finding.arrays.get("circle_px") if self.finding else None
        return Picture(title, coloured(um / top, "turbo"), ("turbo", f"{top} µm"), hatched=hatched, circle=circle)

    def before(self) -> Picture:
        return self._thickness(f"Original {self.original.layer.upper()}", self.measured_um)

    def mask(self, painted: np.ndarray) -> Picture:
        shade = np.nan_to_num(self.measured_um / FULL_SCALE_UM[self.original.layer]).clip(0, 1) ** 0.7
        rgb = (30 + 210 * shade)[..., None].repeat(3, axis=2)
        found = self.finding.arrays["mask"] if self.finding else self.original.values == 0
        spared = self.finding.arrays["spared"] if self.finding else ~(self.original.values >= 0)
        for part, (_, colour) in zip((found & (painted == 0), painted > 0, painted < 0), _KEY, strict=True):
            rgb[part] = 0.35 * rgb[part] + 0.65 * theme.rgb(colour)
        rgb[spared] = theme.rgb(theme.RAISED)
        ratio = f": artifact ratio {self.finding.values['artifact_ratio']:.1%}" if self.finding else ""
        return Picture(f"Mask{ratio}", as_argb(rgb), key=_KEY)

    def after(self, as_doubt: bool) -> Picture | None:
        if self.finding is None or self.finding.values["declined"]:
            return None
        um, half_width = self.finding.arrays["filled_um"], self.finding.arrays["half_width_um"]
        if as_doubt:
            argb = coloured(half_width / _FULL_DOUBT_UM, "plasma")
            return Picture("90% interval", argb, ("plasma", f"± {_FULL_DOUBT_UM} µm"))
        return self._thickness("Filled (hatched)", np.where(um > 0, um, np.nan), np.isfinite(half_width))

    def reading(self, row: int, column: int) -> str:
        um = self.measured_um[row, column]
        read = "no value" if np.isnan(um) else f"{um:.0f} µm"
        if self.finding is None or not self.finding.arrays["mask"][row, column]:
            return f"Measured: {read}"
        filled, half_width = (self.finding.arrays[name][row, column] for name in ("filled_um", "half_width_um"))
        return f"Artifact: {read}" + f". Filled: {filled:.0f} ± {half_width:.0f} µm" * bool(np.isfinite(half_width))
