"""Maps that the ILM can wear in the 3D view: thickness, probability, or a plugin's map of change."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.tissues import NAMES, Tissue
from oct_studio.figures.limits import SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.analysis import Measured
from oct_studio.gui.colormaps import ColourScale, thickness_scale
from oct_studio.gui.session import ChangeMap
from oct_studio.measure.fundus_map import read_at

TISSUES, THICKNESS, PROBABILITY, CHANGE = CHOICES = "Tissues", "Thickness", "Probability", "Change"
_NO_VALUE = "#9aa3ad"
#: The bands' colours differ in lightness as well as in hue, and the view's lighting would blacken the usual green.
_BANDS = {"< 1%": SCREEN_FILLS["red"], "< 5%": SCREEN_FILLS["yellow"], "≥ 5%": "#3d9478"}
_CHANGE_UM = 25


@dataclass(frozen=True)
class Colouring:
    """`rgb` is uint8 `(rows, columns, 3)` on the analysis's `Plane`."""

    rgb: np.ndarray
    scale: ColourScale


def colouring(
    choice: str, scan: Scan | None, tissue: Tissue, offered: ChangeMap | None, result: Measured
) -> Colouring | str:
    """The map of one of `CHOICES` but the first, or why there is none."""
    if scan is None or result.plane is None or result.map_um is None:
        return "Segment the scan to colour it."
    if choice == THICKNESS:
        scale = thickness_scale(tissue, is_in_um=scan.geometry.axial_um is not None)
        return _coloured(result.map_um, scale)
    change = offered if choice == CHANGE else None
    if choice == CHANGE and change is None:
        return "Compare this eye's visits on the Change page first."
    layer = change.layer if change else "gcc" if tissue == Tissue.GCC else "rnfl"
    name = NAMES[Tissue[layer.upper()]].split(",")[0]
    layer_map = result.workup.layer_map(layer) if result.workup else None
    source = layer_map.measured.scan if layer_map else None
    if result.workup is None or layer_map is None or source is None or source.pixels is not scan.pixels:
        return result.problem or f"This scan gives no map of the {name} in µm."
    pixels = layer_map.measured.grid.to_pixels(result.plane.points)
    if change:
        colours = np.array([theme.rgb(colour) for colour in ("#b2182b", "#f4f4f4", "#2166ac")])
        ramp = np.column_stack([np.interp(np.linspace(0, 2, 255), range(3), channel) for channel in colours.T])
        ticks = {0.0: f"−{_CHANGE_UM}", 0.5: "0", 1.0: f"+{_CHANGE_UM}"}
        scale = ColourScale(f"{name} change, µm", ramp.astype(np.uint8), -_CHANGE_UM, _CHANGE_UM, ticks)
        stretch = np.divide(change.change_um.shape, layer_map.thickness_um.shape)[::-1]
        return _coloured(read_at(change.change_um, pixels * stretch), scale)
    if layer_map.percentile is None:
        return result.workup.reference_note or f"There are no limits for this map of the {name}."
    percentile = read_at(layer_map.percentile, pixels)
    ticks = {(number + 0.5) / len(_BANDS): words for number, words in enumerate(_BANDS)}
    scale = ColourScale(f"{name} percentile", np.array([theme.rgb(one) for one in _BANDS.values()]), 0, 2, ticks)
    return _coloured(np.where(np.isnan(percentile), np.nan, np.digitize(percentile, (1, 5))), scale)


def _coloured(values: np.ndarray, scale: ColourScale) -> Colouring:
    return Colouring(np.where(np.isnan(values)[..., None], theme.rgb(_NO_VALUE), scale.rgb(values)), scale)
