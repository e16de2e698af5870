"""Rates, p-values and findings in a clinic's words."""

import numpy as np

from oct_studio.core.field import POINTS_DEG
from oct_studio.measure.progression.function import Function
from oct_studio.measure.progression.scan_summary import MEASURE_NAMES
from oct_studio.measure.progression.structure import Structure
from oct_studio.measure.progression.verdict import POSSIBLE_BELOW, Call
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend, mean_known, slopes
from oct_studio.measure.structure.profile import SECTOR_NAMES


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def signed(value: float, digits: int = 1) -> str:
    return f"{value:+z.{digits}f}".replace("-", "−")


def rate_text(trend: Trend, unit: str = "µm") -> str:
    """The slope and its 95% interval."""
    return f"{signed(trend.slope)} {unit}/year ({' to '.join(map(signed, trend.interval))})"


def too_few(things: str, count: int) -> str:
    return f"It takes {MIN_VISITS} {things} that can be compared, and there {'is' if count == 1 else 'are'} {count}."


def structure_text(structure: Structure, call: Call) -> str:
    """Why the scans got this call, in a sentence."""
    if call.level == "cannot-tell":
        return too_few("scans", len(structure.layers[0].series.used) if structure.layers else 0)
    measures = [MEASURE_NAMES[name] for name in MEASURE_NAMES if any(e.measure == name for e in structure.evidence)]
    if call.level == "none-found":
        return f"{', '.join(measures)}: no thinning beyond ageing and this eye's scatter."
    best = structure.leading
    name, place = MEASURE_NAMES[best.measure], place_text(structure)
    if best.course == "event":
        return f"{name}: thinner than both baselines at the last visit ({place}). No visit has confirmed that yet."
    if best.course == "step":
        finding = f"{name}: thinner than both baselines at the last two visits ({place})"
    else:
        finding = f"{name}: thinning faster than ageing ({place})"
    return f"{finding}." if call.level == "progressing" else f"{finding}, but this may yet be chance."


def place_text(structure: Structure) -> str:
    """Where the leading finding lies."""
    best = structure.leading
    if best.extent == "diffuse":
        return "diffuse"
    layer = next(layer for layer in structure.layers if layer.evidence and layer.series.baseline.layer == best.measure)
    if sector := structure.leading_sector:
        return SECTOR_NAMES[sector]
    if layer.series.is_map and layer.series.baseline.oriented and layer.where is not None and layer.where.any():
        return "superior" if mean_known(layer.where.nonzero()[0]) < len(layer.where) / 2 else "inferior"
    return "local"


def function_text(function: Function, call: Call) -> str:
    """Why the fields got this call, in a sentence."""
    if call.level == "cannot-tell":
        return too_few("reliable 24-2 fields", len({test.day for test in function.used}))
    if call.level == "none-found":
        return "Field: no loss beyond this eye's scatter."
    place = field_place_text(function)
    if function.p_value is not None and function.p_value >= POSSIBLE_BELOW:
        return f"Field: worse than both baselines at the last test ({place}), but this may yet be chance."
    return f"Field: getting worse ({place})" + ("." if call.level == "progressing" else ", but this may yet be chance.")


def field_place_text(function: Function) -> str:
    """The hemifield that has over two thirds of the loss, if one has."""
    if function.typed_trend:
        return "whole"
    losses = np.nan_to_num(slopes(function.series.years, function.series.total_db, 3)).clip(max=0) ** 2
    upper = losses[POINTS_DEG["24-2"][:, 1] > 0].sum() / max(losses.sum(), 1e-9)
    return "superior" if upper > 2 / 3 else "inferior" if upper < 1 / 3 else "superior and inferior"
