"""From one eye's exams to its change map, trends and verdict."""

from dataclasses import replace
from functools import partial

import numpy as np

from oct_studio.core.finding import Finding
from oct_studio.core.geometry import directions
from oct_studio.core.patient import EyeRecord
from oct_studio.core.progress import Progress
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import resample, smooth_ring
from oct_studio.measure.progression.series import CELL_MM, Series
from oct_studio.measure.progression.structure import LayerChange
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend, mean_known, slopes
from oct_studio.pipeline.series import CHANGE_MODEL, EyeHistory, assess, read_history
from oct_studio.pipeline.study import EyeSeries
from oct_studio.plugin.contract import Result
from oct_studio_plugins.change import regions, report
from oct_studio_plugins.change.model import REFERENCE_SIDE, load_model
from oct_studio_plugins.change.parameters import Parameters
from oct_studio_plugins.change.result import THINNING, Change, Course

#: What is left on the 3.46 mm circle when every axon has gone (Hood and Kardon).
_FLOOR_UM = 45.5


def run(series: EyeSeries, parameters: Parameters, progress: Progress) -> Result:
    series.check_readable()
    change = change_of(series, parameters, progress)
    values = change.record
    visits = [visit | {"input": None} for visit in values["visits"]]
    finding = Finding(
        values | {"visits": visits, "note": " ".join(change.nameless_cautions)}, {"change_um": change.map_um}
    )
    return Result(
        record=change,
        values=values,
        message=change.headline,
        text=report.as_text(change, series.first.name),
        findings={CHANGE_MODEL: finding},
        kept_with=change.series.baseline.number or 0,
        map=change.map_um,
        draw_pdf=partial(report.pdf, change, parameters),
    )


def change_of(series: EyeSeries, parameters: Parameters, progress: Progress) -> Change:
    """Inputs that cannot be used are left out, and named in the result's `cautions`."""
    history = read_history(series, parameters, None if parameters.layer == "auto" else parameters.layer, progress)
    replace(history, tests=[], record=EyeRecord()).check_has_data()
    progress(1, "Comparing the visits")
    return analyse(history, parameters.model, parameters.device)


def analyse(history: EyeHistory, model: str = "", device: str = "auto") -> Change:
    """Add the paper's region and healthy limits, and the change map, to the eye's assessment."""
    (network, card), assessment = load_model(model, device), assess(history, model)
    layer = assessment.structure.layers[0]
    series, healthy = layer.series, _healthy_at(layer.series, network.healthy)

    def course(name: str, cells: np.ndarray) -> Course:
        cells = cells & np.isfinite(layer.parts.usual)
        values, others = layer.mean_um(cells), mean_known(healthy[:, cells], 1, cells.sum() / 2)
        limit = float(np.nanpercentile(others, 5)) if np.isfinite(others).any() else None
        trend = Trend.through(series.years, values, assessment.stable.retest_sd_um(series.baseline.layer))
        return Course(name, cells, values, trend, limit, _floor_um(layer, cells))

    annulus = course("circle" if not series.is_map else "annulus" if series.polar else "whole map", series.annulus)
    sectors = [course(name, cells) for name, cells in series.sectors.items()]
    change = Change(history, assessment, _change_map(layer), annulus, sectors, f"{card.name}. {card.summary}")
    if layer.where is None:
        return change
    classes = regions.classes_of(layer.parts.stack, network.error)
    cells = classes == THINNING
    # Where the paper's region misses the local loss that the test found, the test's own is taken.
    if change.is_local and (cells & layer.where).sum() < 0.2 * layer.where.sum():
        cells = layer.where
    return replace(change, region=course("region", cells) if cells.any() else None, classes=classes)


def _healthy_at(series: Series, healthy: np.ndarray) -> np.ndarray:
    """The healthy eyes' slopes in this eye's cells. They are of the RNFL round the disc; otherwise there are none."""
    if series.polar is None or series.baseline.kind == "gcc":
        return np.empty((0, *series.stack.shape[1:]))
    radius, angle = series.polar
    places = np.rint(radius[..., None] * directions(180 - angle) / CELL_MM + REFERENCE_SIDE // 2 + 1)
    x, y = np.moveaxis(places.clip(0, REFERENCE_SIDE + 1).astype(np.intp), -1, 0)
    return np.pad(healthy, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)[:, y, x]


def _floor_um(layer: LayerChange, cells: np.ndarray) -> float | None:
    """Further from the disc than the annulus, the floor falls as this eye's RNFL does. GCL+IPL's is not known."""
    series, usual = layer.series, layer.parts.usual
    if series.polar is None or series.baseline.kind == "gcc" or not cells.any():
        return None
    radius = series.polar[0]
    share = mean_known(usual[np.abs(radius - np.median(radius[cells])) < 0.3]) / mean_known(usual[series.annulus])
    return _FLOOR_UM * float(np.fmin(share, 1))


def _change_map(layer: LayerChange) -> np.ndarray:
    series = layer.series
    years, baseline = series.years, series.baseline
    if len(years) < 2:
        return np.full(baseline.shape, np.nan, np.float32)
    if len(years) < MIN_VISITS:
        cells = series.stack[-1] - series.stack[0]
    else:
        cells = years[-1] * slopes(years, layer.parts.stack, 3)
    if not series.is_map:
        return np.repeat(smooth_ring(cells[0], 2), baseline.shape[0] // cells.size)
    rows, columns = baseline.shape
    covered_mm = CELL_MM * cells.shape[1], CELL_MM * cells.shape[0]
    pixel_mm = baseline.size_mm[0] / columns, baseline.size_mm[1] / rows
    return resample(smooth(cells, 0.7), covered_mm, (rows, columns), pixel_mm)
