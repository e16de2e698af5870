"""Usual scales of common devices, for files that carry none. They count as assumed, not measured."""

from dataclasses import dataclass

from oct_studio.core.facts import Facts


@dataclass(frozen=True)
class Preset:
    """A scan of a fixed extent: `axial_um` per pixel, or `depth_mm` over the picture's height."""

    title: str
    width_mm: float | None = None
    height_mm: float | None = None
    axial_um: float | None = None
    depth_mm: float = 0.0

    def facts(self, shape: tuple[int, ...]) -> Facts:
        bscans, depth, ascans = shape
        return Facts(
            axial_um=self.axial_um or 1000 * self.depth_mm / depth,
            lateral_um=self.width_mm and 1000 * self.width_mm / ascans,
            bscan_um=1000 * self.height_mm / bscans if self.height_mm and bscans > 1 else None,
        )


PRESETS = (
    Preset("Zeiss Cirrus, 6 × 6 mm", 6, 6, depth_mm=2),
    Preset("Heidelberg Spectralis, 15° wide", 4.4, axial_um=3.872),
    Preset("Heidelberg Spectralis, 20° wide", 5.8, axial_um=3.872),
    Preset("Heidelberg Spectralis, 30° wide", 8.8, axial_um=3.872),
    Preset("Optovue, 6 × 6 mm", 6, 6, axial_um=3.071),
    Preset("Optovue, 4.5 × 4.5 mm", 4.5, 4.5, axial_um=3.071),
    Preset("Topcon, 6 × 6 mm", 6, 6, axial_um=2.6),
    Preset("Topcon, 12 × 9 mm", 12, 9, axial_um=2.6),
)
