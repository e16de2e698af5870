"""Lay one layer's scans on their baseline, and find out any that is of another eye."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.patient import EyeRecord
from oct_studio.measure.anatomy import registration
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import CELL_MM, Likeness, Registration, read_at
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm
from oct_studio.measure.progression import selection
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.progression.series import OTHER_EYE, RING, SAME_DAY, Series
from oct_studio.measure.statistics.trends import mean_known

#: Vessels that correlate this well are aligned. All eyes' are somewhat alike, so it takes more to prove one eye.
_ALIGNED_VESSELS, _SAME_VESSELS = 0.55, 0.9
#: Thickness is unlike another visit's if its detail both correlates less, and differs by more µm, than this.
_UNLIKE_MAP, _UNLIKE_RING = Likeness(0.92, 2.2), Likeness(0.85, 3.0)
#: That may be noise. It is another eye's if their broad shapes also differ by this SD.
_BROAD_UM = 7.5


@dataclass
class _Placement:
    """How a visit lies on the baseline, what that was found by, its thickness there, and if it is surely this eye."""

    rigid: Rigid
    by: str
    thickness_um: np.ndarray
    is_proven: bool
    same_eye: bool = True


def assemble(scans: Sequence[ScanSummary], record: EyeRecord) -> Series:
    """One or more scans of one layer as a series. One that cannot be compared is left out, with the reason."""
    visits = selection.in_order(scans)
    left_out = selection.select(visits, record)
    placed = _place_all([visit for visit in visits if visit not in left_out], visits, record)
    days: dict[str, ScanSummary] = {}
    for visit, one in placed.items():
        if not one.same_eye:
            left_out[visit] = OTHER_EYE
        elif days.setdefault(visit.date, visit) is not visit:  # Scans of one sitting share their error.
            left_out[visit] = SAME_DAY
    first = next(iter(days.values()), visits[0])
    stack = np.array([placed[visit].thickness_um for visit in days.values()], np.float32)
    stack = stack.reshape(-1, *first.thickness_um.shape)
    if first.is_map:
        stack = registration.halved(stack)
    elif first.kind != "sectors":
        stack = mean_known(stack.reshape(-1, 1, RING, 360 // RING), 3)
    rigids, aligned_by = {v: one.rigid for v, one in placed.items()}, {v: one.by for v, one in placed.items()}
    return Series(visits, left_out, rigids, aligned_by, stack.astype(np.float32))


def _place_all(kept: list[ScanSummary], visits: list[ScanSummary], record: EyeRecord) -> dict[ScanSummary, _Placement]:
    """Each on the first or, if most are unlike that, on the second or the third."""
    if kept and kept[0].kind == "sectors":
        return {visit: _Placement(Rigid(), "table", visit.thickness_um, True) for visit in kept}
    attempts = []
    for number, baseline in enumerate(kept[:3]):
        aligner = _Aligner(baseline, visits, record)
        attempts.append({visit: aligner.place(visit) for visit in kept})
        _mark_strangers(attempts[-1], baseline)
        same = [placed.same_eye for placed in attempts[-1].values()]
        if 2 * sum(same) >= len(same) and not any(same[:number]):
            return attempts[-1]
    return attempts[0] if attempts else {}


def _mark_strangers(placed: dict[ScanSummary, _Placement], baseline: ScanSummary) -> None:
    """Each visit is compared with the last one that passed, so that years of loss do not make it a stranger."""
    limit, last = _UNLIKE_RING if baseline.kind == "circle" else _UNLIKE_MAP, placed[baseline]
    for one in [one for visit, one in placed.items() if visit is not baseline]:
        alike = _likeness(last.thickness_um, one.thickness_um)
        if not one.is_proven and alike.correlation < limit.correlation and alike.difference > limit.difference:
            one.same_eye = _broad_um(one.thickness_um - last.thickness_um) < _BROAD_UM
        last = one if one.same_eye else last


def _broad_um(apart: np.ndarray) -> float:
    broad = registration.smooth_ring(apart[0], 10) if len(apart) == 1 else smooth(apart, 0.36 / CELL_MM)
    return float(np.nanstd(broad)) if np.isfinite(broad).any() else np.inf


def _likeness(first: np.ndarray, second: np.ndarray) -> Likeness:
    return registration.ring_likeness(first[0], second[0]) if len(first) == 1 else registration.likeness(first, second)


def _laid(picture: np.ndarray, rigid: Rigid, baseline: ScanSummary) -> np.ndarray:
    if baseline.kind == "circle":
        return registration.turned_ring(picture[0], rigid.turn_deg)[None]
    return read_at(picture, rigid(centres_mm(baseline.thickness_um.shape, CELL_MM)))


class _Aligner:
    """One visit, on which others are laid."""

    def __init__(self, baseline: ScanSummary, visits: list[ScanSummary], record: EyeRecord) -> None:
        self._baseline, self._by_key, self._same_eye = baseline, {v.key: v for v in visits}, record.same_eye
        self._by_hand = {key: (a.onto, Rigid(a.x_mm, a.y_mm, a.turn_deg)) for key, a in record.alignments.items()}

    def place(self, visit: ScanSummary) -> _Placement:
        onto, by_hand = self._by_hand.get(visit.key, ("", Rigid()))
        if visit is self._baseline:
            rigid, by = Rigid(), "baseline"
        elif onto in self._by_key and self._by_key[onto].kind == visit.kind:
            rigid, by = self._to(self._by_key[onto]).then(by_hand), "hand"
        else:
            rigid, by = self._register(visit)
        is_proven = visit.key in self._same_eye or self._match(visit, rigid) >= _SAME_VESSELS
        return _Placement(rigid, by, _laid(visit.thickness_um, rigid, self._baseline), is_proven)

    def _match(self, visit: ScanSummary, rigid: Rigid) -> float:
        if visit.vessels is None or self._baseline.vessels is None:
            return 0
        return _likeness(self._baseline.vessels, _laid(visit.vessels, rigid, self._baseline)).correlation

    def _to(self, other: ScanSummary) -> Rigid:
        """From the baseline to a visit that was the baseline when something was aligned by hand."""
        onto, rigid = self._by_hand.get(self._baseline.key, ("", Rigid()))
        if other is self._baseline:
            return Rigid()
        return rigid.inverse if onto == other.key else self._register(other)[0]

    @cached_property
    def _by_vessels(self) -> Registration:
        return Registration(np.asarray(self._baseline.vessels))

    @cached_property
    def _by_map(self) -> Registration:
        return Registration(self._baseline.thickness_um)

    def _register(self, visit: ScanSummary) -> tuple[Rigid, str]:
        baseline, guess = self._baseline, Rigid()
        if visit.disc_mm and baseline.disc_mm:
            guess = Rigid(*np.subtract(visit.disc_mm, baseline.disc_mm).tolist())
        if visit.vessels is not None and baseline.vessels is not None:
            if visit.kind == "circle":
                rigid = Rigid(turn_deg=registration.align_ring(baseline.vessels[0], visit.vessels[0]))
            else:
                rigid = self._by_vessels.align(visit.vessels, guess)
            if self._match(visit, rigid) >= _ALIGNED_VESSELS:
                return rigid, "vessels"
        if visit.kind == "circle":
            return Rigid(turn_deg=registration.align_ring(baseline.thickness_um[0], visit.thickness_um[0])), "profile"
        return self._by_map.align(visit.thickness_um, guess), "map"
