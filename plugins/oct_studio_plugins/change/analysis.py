"""From one eye's visits to its change map, trends, events and verdict."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.geometry import directions
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.weights import kept_network
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import resample, smooth_ring
from oct_studio.measure.statistics.trends import MIN_VISITS, Trend, mean_known, slopes
from oct_studio.measure.structure.profile import SCHEMES
from oct_studio_plugins.change import regions, verdict
from oct_studio_plugins.change.aligning import assemble
from oct_studio_plugins.change.choices import Choices
from oct_studio_plugins.change.events import events_of
from oct_studio_plugins.change.network import REFERENCE_SIDE, TASK, AutoEncoder
from oct_studio_plugins.change.result import ALPHA, EVENTS, LIKELY, Change, Course
from oct_studio_plugins.change.series import CELL_MM, Series, Visit

#: What is left on the 3.46 mm circle when every axon has gone (Hood and Kardon).
_FLOOR_UM = 45.5

Model = tuple[AutoEncoder, Card]


def load_model(model: str | Path = "", device: str = "auto") -> Model:
    return kept_network(TASK, model, AutoEncoder, choose_device(device))


def analyse(visits: Sequence[Visit], choices: Choices, model: Model) -> Change:
    (network, card), series = model, assemble(visits, choices)
    notes = sorted({*choices.notes, *(note for visit in visits for note in visit.notes)}, key=repr)
    parts = verdict.split(series.stack)
    stack, healthy = parts.stack, _healthy_at(series, network.healthy)

    def course(name: str, cells: np.ndarray) -> Course:
        cells = cells & np.isfinite(parts.usual)
        usual = parts.usual[cells]
        values = mean_known(usual) + mean_known(stack[:, cells] - usual, 1, cells.sum() / 2)
        others = mean_known(healthy[:, cells], 1, cells.sum() / 2)
        limit = float(np.nanpercentile(others, 5)) if np.isfinite(others).any() else None
        return Course(
            name, cells, values, Trend.through(series.years, values), limit, _floor_um(series, parts.usual, cells)
        )

    sectors = [course(name, cells) for name, cells in _sectors(series).items()]
    annulus = course(series.annulus_name, series.annulus)
    change = Change(series, _change_map(series, stack), annulus, sectors, notes, card.name, card.summary)
    if len(series.used) < MIN_VISITS or not np.isfinite(parts.usual).any():
        return change
    ageing_um = max(network.ageing_um, verdict.AGEING_UM)
    found, classes = verdict.judge(series, parts, ageing_um), regions.classes_of(stack, network.error)
    cells = _own_region(classes == LIKELY, found)
    by_sector = events_of(series.years, np.transpose([s.values_um for s in sectors]), ageing_um)[-1] if sectors else []
    # A fall in the last visit alone may be the first sign of loss, so the events keep it.
    return replace(
        change,
        p_value=min(found.p_local, found.p_diffuse),
        is_local=found.p_local < ALPHA,
        region=course("region", cells) if cells.any() else None,
        classes=classes,
        events=events_of(series.years, np.concatenate([stack[:-1], series.stack[-1:]]), ageing_um, regions.clusters),
        sector_events={sector.name: EVENTS[event] for sector, event in zip(sectors, by_sector, strict=True)},
    )


def _own_region(likely: np.ndarray, found: verdict.Verdict) -> np.ndarray:
    """The paper's region. Where it misses the local loss that the test found, the test's own is taken."""
    is_missed = found.p_local < ALPHA and (likely & found.where).sum() < 0.2 * found.where.sum()
    return found.where if is_missed else likely


def _sectors(series: Series) -> dict[str, np.ndarray]:
    if series.polar is None or not series.baseline.oriented:
        return {}
    angle = series.polar[1]
    return {
        name: series.annulus & ((angle - middle + width / 2) % 360 < width)
        for name, (middle, width) in SCHEMES["sectors"].items()
    }


def _healthy_at(series: Series, healthy: np.ndarray) -> np.ndarray:
    """The healthy eyes' slopes in this eye's cells. They are of the RNFL round the disc; otherwise there are none."""
    if series.polar is None or series.baseline.kind == "gcc":
        return np.empty((0, *series.stack.shape[1:]))
    radius, angle = series.polar
    places = np.rint(radius[..., None] * directions(180 - angle) / CELL_MM + REFERENCE_SIDE // 2 + 1)
    x, y = np.moveaxis(places.clip(0, REFERENCE_SIDE + 1).astype(np.intp), -1, 0)
    return np.pad(healthy, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan)[:, y, x]


def _floor_um(series: Series, usual: np.ndarray, cells: np.ndarray) -> float | None:
    """Further from the disc than the annulus, the floor falls as this eye's RNFL does. GCL+IPL's is not known."""
    if series.polar is None or series.baseline.kind == "gcc" or not cells.any():
        return None
    radius = series.polar[0]
    share = mean_known(usual[np.abs(radius - np.median(radius[cells])) < 0.3]) / mean_known(usual[series.annulus])
    return _FLOOR_UM * float(np.fmin(share, 1))


def _change_map(series: Series, trusted: np.ndarray) -> np.ndarray:
    years, baseline = series.years, series.baseline
    if len(years) < 2:
        return np.full(baseline.shape, np.nan, np.float32)
    cells = series.stack[-1] - series.stack[0] if len(years) < MIN_VISITS else years[-1] * slopes(years, trusted, 3)
    if series.is_circle:
        return np.repeat(smooth_ring(cells[0], 2), baseline.shape[0] // cells.size)
    rows, columns = baseline.shape
    covered_mm = CELL_MM * cells.shape[1], CELL_MM * cells.shape[0]
    return resample(
        smooth(cells, 0.7), covered_mm, (rows, columns), (baseline.size_mm[0] / columns, baseline.size_mm[1] / rows)
    )
