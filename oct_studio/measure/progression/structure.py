"""Is this eye losing more tissue than ageing explains? Each test allows for its search, and for the eye's own noise."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr

from oct_studio.core.patient import EyeRecord
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import smooth_ring
from oct_studio.measure.progression import selection
from oct_studio.measure.progression.aligning import assemble
from oct_studio.measure.progression.events import Events, find_events, scatter_um
from oct_studio.measure.progression.local_loss import search
from oct_studio.measure.progression.parts import Parts, split
from oct_studio.measure.progression.scan_summary import Measure, ScanSummary
from oct_studio.measure.progression.series import OTHER_KIND, UNUSABLE, Series, years_between
from oct_studio.measure.progression.stable_eye import StableEye
from oct_studio.measure.progression.verdict import POSSIBLE_BELOW
from oct_studio.measure.statistics.trends import ALPHA, MIN_VISITS, Trend, mean_known, slopes, with_share
from oct_studio.measure.structure.profile import SCHEMES, in_sector

#: The share of the false alarms that each measure gets, among those that the eye has.
_MEASURE_SHARES: dict[Measure, float] = {"rnfl": 0.7, "gcc": 0.2, "mrw": 0.1}
#: Within a measure, the share of each test. The first three overlap, so that the sum may pass 1.
_SHARES = {"mean": 0.62, "gain": 0.16, "offset": 0.1, "local": 0.34, "step": 0.03}
#: The SD with which one place ages faster than the rest of its eye, in µm a year.
_UNEVEN_SD_UM = 0.15
#: A step is looked for in cells that are smoothed by these SDs: a map's in cells, and a circle's in degrees.
_STEP_CELLS, _STEP_DEG = 1.5, 6
#: A sector has an event if it holds this share of the flagged cells, and not only the edge of its neighbour's.
_SECTOR_SHARE = 0.1


@dataclass(frozen=True)
class Evidence:
    """One test's result. Its `p_value` is corrected for the test's share of the false alarms.

    Its course is `steady` loss, a confirmed `step`, or an `event` at the last visit alone, whose p-value is 1.
    """

    p_value: float
    measure: Measure
    extent: Literal["local", "diffuse"]
    course: Literal["steady", "step", "event"]


@dataclass(frozen=True, eq=False)
class LayerChange:
    """One layer's series and, if it has `MIN_VISITS`, its tests.

    Attributes:
        series: Its scans.
        parts: Their thickness, without outliers.
        evidence: Of each test.
        where: The cells that show local loss best.
        events: `(visits, rows, columns)` codes, on the series' cells.
        sector_events: By sector, the highest code in its direction at each visit.
    """

    series: Series
    parts: Parts
    evidence: list[Evidence] = field(default_factory=list)
    where: np.ndarray | None = None
    events: np.ndarray | None = None
    sector_events: dict[str, np.ndarray] = field(default_factory=dict)

    def mean_um(self, cells: np.ndarray) -> np.ndarray:
        """The mean of some cells at each visit. A gap in one visit does not move it; NaN if over half is missing."""
        cells = cells & np.isfinite(self.parts.usual)
        usual = self.parts.usual[cells]
        return np.asarray(mean_known(usual) + mean_known(self.parts.stack[:, cells] - usual, 1, cells.sum() / 2))

    def quality(self, scan: ScanSummary) -> float:
        """The scan's own, less the share in which it alone differs from all others. In the last, that may be loss."""
        if scan not in self.series.used[:-1]:
            return scan.quality
        number = self.series.used.index(scan)
        measured = np.isfinite(self.series.stack[number]) & np.isfinite(self.parts.usual)
        return scan.quality * float(np.isfinite(self.parts.rest[number][measured]).mean()) if measured.any() else 0.0


@dataclass(frozen=True, eq=False)
class Structure:
    """All that an eye's scans say.

    Attributes:
        layers: The RNFL's, the GCL+IPL's or both. The first is the main one, whose series also lists the scans that
            serve no other. Without scans it is empty.
        evidence: Of every test, the strongest first. It is empty if no measure has `MIN_VISITS`.
        rim: The scans whose rim width is tested.
    """

    layers: list[LayerChange]
    evidence: list[Evidence]
    rim: list[ScanSummary]

    @property
    def p_value(self) -> float | None:
        """Of all the tests together."""
        return self.evidence[0].p_value if self.evidence else None

    @property
    def event(self) -> Evidence | None:
        """A fall at the last visit, if there is one."""
        return next((one for one in self.evidence if one.course == "event"), None)

    @property
    def leading(self) -> Evidence:
        """What to tell of an eye that has evidence: the strongest or, if that is nothing, an event.

        A deep wedge lowers the mean too, and steady loss ends in a step. So of what is significant, local and steady
        loss come first.
        """
        if significant := [one for one in self.evidence if one.p_value < ALPHA]:
            return min(significant, key=lambda one: (one.extent != "local", one.course != "steady"))
        return self.evidence[0] if self.evidence[0].p_value < POSSIBLE_BELOW else self.event or self.evidence[0]

    @property
    def leading_sector(self) -> str | None:
        """The sector of the disc in which most of that lies, if it is local loss of RNFL."""
        for layer in self.layers:
            series, is_local = layer.series, (self.leading.measure, self.leading.extent) == ("rnfl", "local")
            if is_local and series.sectors and series.polar and layer.where is not None and layer.where.any():
                angles = series.polar[1][
                    layer.where & series.annulus if layer.where[series.annulus].any() else layer.where
                ]
                return max(SCHEMES["sectors"], key=lambda name: in_sector(angles, *SCHEMES["sectors"][name]).sum())
        return None


def assess_structure(scans: Sequence[ScanSummary], record: EyeRecord, stable: StableEye) -> Structure:
    """Follow the RNFL, the rim width and the GCL+IPL of one eye's scans, in any order."""
    by_layer = ([s for s in scans if s.layer == layer and not s.problem] for layer in ("rnfl", "gcc"))
    layers = [assess_layer(assemble(group, record), stable) for group in by_layer if group]
    if scans and not layers:
        layers = [assess_layer(assemble(scans, record), stable)]
    layers.sort(key=lambda layer: (not layer.evidence, not layer.series.used))
    if layers:
        layers[0] = replace(layers[0], series=_with_others(layers, scans))
    evidence = [one for layer in layers for one in layer.evidence]
    rim = _rim_scans(layers, record)
    if len(rim) >= MIN_VISITS:
        years = np.array([years_between(rim[0].date, scan.date) for scan in rim])
        rim_um = np.array([scan.means_um["mrw"] for scan in rim])
        steady = with_share(stable.p_beyond_ageing("mrw", years, rim_um), 1 - _SHARES["step"])
        step = _mean_events("mrw", years, rim_um, stable)
        evidence += [Evidence(steady, "mrw", "diffuse", "steady"), *_step_evidence(step, "mrw", "diffuse")]
    total = sum(_MEASURE_SHARES[measure] for measure in {one.measure for one in evidence})
    evidence = [replace(one, p_value=with_share(one.p_value, _MEASURE_SHARES[one.measure] / total)) for one in evidence]
    evidence.sort(key=lambda one: one.p_value)
    return Structure(layers, evidence, rim if len(rim) >= MIN_VISITS else [])


def _rim_scans(layers: list[LayerChange], record: EyeRecord) -> list[ScanSummary]:
    """The followed scans that give a rim width or, beside circle scans that give none, the same device's radials."""
    series = next((layer.series for layer in layers if layer.series.baseline.layer == "rnfl"), None)
    if series is None:
        return []
    others = [scan for scan in series.visits if series.left_out.get(scan) == OTHER_KIND]
    lines = [series.used, *selection.lines_of(others, record.pool_devices)]
    return max((selection.one_a_day(line, "mrw") for line in lines), key=lambda line: min(len(line), MIN_VISITS))


def _with_others(layers: list[LayerChange], scans: Sequence[ScanSummary]) -> Series:
    """The main series, which also names the exams that no test uses."""
    main = layers[0].series
    listed = {scan.key for layer in layers if layer.evidence or layer is layers[0] for scan in layer.series.visits}
    others = {s: UNUSABLE if s.problem else OTHER_KIND for s in scans if s.key not in listed}
    return replace(main, visits=selection.in_order([*main.visits, *others]), left_out=main.left_out | others)


def assess_layer(series: Series, stable: StableEye) -> LayerChange:
    """Look for steady loss, diffuse or local, and for a confirmed step."""
    layer = LayerChange(series, parts := split(series.stack))
    if len(series.used) < MIN_VISITS or not np.isfinite(parts.usual).any():
        return layer
    measure, years = series.baseline.layer, series.years
    known = stable.scatter_of(parts) if series.baseline.kind == "rnfl" else {}
    p_diffuse = min(
        with_share(stable.p_beyond_ageing(measure, years, values, known.get(name)), _SHARES[name])
        for name, values in parts.views.items()
    )
    p_local, where = search(series, parts.rest)
    fall = Trend.through(years, mean_known(parts.rest[:, where], 1))
    p_local = max(p_local, float(ndtr(fall.slope / _UNEVEN_SD_UM))) if fall else 1.0

    mean = _mean_events(measure, years, layer.mean_um(series.annulus), stable)
    cells = _cell_events(layer, stable)
    evidence = [
        Evidence(with_share(p_local, _SHARES["local"]), measure, "local", "steady"),
        Evidence(p_diffuse, measure, "diffuse", "steady"),
        *_step_evidence(cells, measure, "diffuse" if (cells.codes[-1] > 0)[series.annulus].mean() > 0.5 else "local"),
        *_step_evidence(mean, measure, "diffuse"),
    ]
    if fall is None or (evidence[0].p_value > min(evidence[2].p_value, POSSIBLE_BELOW) and cells.codes[-1].any()):
        where = cells.codes[-1] > 0
    arcs = {name: in_sector(series.polar[1], *SCHEMES["sectors"][name]) for name in series.sectors if series.polar}
    flagged = {name: (cells.codes[:, arc] > 0).sum(axis=1) for name, arc in arcs.items()}
    least = _SECTOR_SHARE * sum(flagged.values())
    sectors = {
        name: cells.codes[:, arc].max(axis=1, initial=0) * (flagged[name] >= least) for name, arc in arcs.items()
    }
    return LayerChange(series, parts, evidence, where & np.isfinite(parts.usual), cells.codes, sectors)


def _step_evidence(events: Events, measure: Measure, extent: Literal["local", "diffuse"]) -> list[Evidence]:
    step = Evidence(with_share(events.p_value, _SHARES["step"]), measure, extent, "step")
    return [step, Evidence(1.0, measure, extent, "event")] if events.codes[-1].any() else [step]


def _mean_events(measure: Measure, years: np.ndarray, values_um: np.ndarray, stable: StableEye) -> Events:
    values_um = values_um + stable.ageing_um(measure) * years
    sd_um = np.fmax(scatter_um(values_um), stable.retest_sd_um(measure))
    return find_events(values_um, sd_um, 8 + len(years), 1, ALPHA * _SHARES["step"])


def _cell_events(layer: LayerChange, stable: StableEye) -> Events:
    """An outlier in the last visit may be the first sign of loss, so it is kept. Steady loss is not scatter."""
    series, usual, measure = layer.series, layer.parts.usual, layer.series.baseline.layer
    values_um = np.concatenate([layer.parts.stack[:-1], series.stack[-1:]]) - usual
    ageing_um = stable.ageing_um(measure) * np.fmax(usual / mean_known(usual[series.annulus]), 1)
    values_um += ageing_um * series.years[:, None, None]

    def blur(picture: np.ndarray) -> np.ndarray:
        if series.baseline.kind == "sectors":
            return picture
        return smooth(picture, _STEP_CELLS) if series.is_map else smooth_ring(picture[0], _STEP_DEG)[None]

    values_um = np.array([blur(picture) for picture in values_um])
    own_um = scatter_um(values_um)
    pooled_um = np.nanmedian(own_um) if np.isfinite(own_um).any() else np.inf
    own_um = np.fmin(own_um, scatter_um(values_um - series.years[:, None, None] * slopes(series.years, values_um, 3)))
    sd_um = np.fmax(blur(own_um), max(pooled_um, stable.retest_sd_um(measure)))
    places = np.isfinite(usual).sum() / (4 * np.pi * _STEP_CELLS**2) if series.is_map else min(usual.size, 20)
    return find_events(values_um, sd_um, 8 + len(series.used), max(places, 1), ALPHA * _SHARES["step"])
