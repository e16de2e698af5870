"""Decide which visits can be compared, and lay them on the baseline."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.measure.anatomy import registration
from oct_studio.measure.anatomy.landmarks import smooth
from oct_studio.measure.anatomy.registration import CELL_MM, Likeness, Registration, read_at
from oct_studio.measure.anatomy.rigid import Rigid, centres_mm
from oct_studio.measure.statistics.trends import mean_known
from oct_studio.measure.summary import MIN_GRADABLE
from oct_studio_plugins.change import series as reasons
from oct_studio_plugins.change.choices import Choices
from oct_studio_plugins.change.series import RING, Series, Visit

MAX_VISITS = 60
#: Vessels that correlate this well are aligned. All eyes' are somewhat alike, so it takes more to prove one eye.
_ALIGNED_VESSELS, _SAME_VESSELS = 0.55, 0.9
#: Thickness is unlike another visit's if its detail both correlates less, and differs by more µm, than this.
_UNLIKE_MAP, _UNLIKE_RING = Likeness(0.92, 2.2), Likeness(0.85, 3.0)
#: That may be noise. It is another eye's if their broad shapes also differ by this SD.
_BROAD_UM = 7.5
#: The RNFL thins outwards, so circles whose diameters differ by more than this share are not compared.
_SAME_DIAMETER = 0.1


@dataclass
class _Placed:
    """How a visit lies on the baseline, what that was found by, its thickness there, and if its vessels match."""

    rigid: Rigid
    by: str
    thickness_um: np.ndarray
    is_proven: bool
    same_eye: bool = True


def assemble(visits: Sequence[Visit], choices: Choices) -> Series:
    """A visit that cannot be compared with the others is left out, with the reason."""
    _check(visits)
    visits = sorted(visits, key=lambda visit: (visit.date, -visit.quality, visit.key))
    left_out = _sift(visits, choices)
    placed = _place_all([visit for visit in visits if visit not in left_out], visits, choices)
    days: dict[str, Visit] = {}
    for visit, one in placed.items():
        if not one.same_eye:
            left_out[visit] = reasons.OTHER_EYE
        elif days.setdefault(visit.date, visit) is not visit:  # Scans of one sitting share their error.
            left_out[visit] = reasons.SAME_DAY
    stack = np.array([placed[visit].thickness_um for visit in days.values()], np.float32)
    if not days:
        stack = np.empty((0, *visits[0].thickness_um.shape), np.float32)
    cells = (
        mean_known(stack.reshape(-1, 1, RING, 360 // RING), 3) if stack.shape[1] == 1 else registration.halved(stack)
    )
    rigids, aligned_by = {v: one.rigid for v, one in placed.items()}, {v: one.by for v, one in placed.items()}
    return Series(visits, left_out, rigids, aligned_by, cells.astype(np.float32))


def _check(visits: Sequence[Visit]) -> None:
    if not 0 < len(visits) <= MAX_VISITS:
        raise UserError(f"A series has 1 to {MAX_VISITS} exams, not {len(visits):,}.")
    for fact in ("patient", "eye"):
        if len(values := sorted({getattr(visit.details, fact) for visit in visits} - {None})) > 1:
            raise UserError(f"These exams are of different {fact}s ({', '.join(values)}), so they are not one series.")
    if len({visit.details.simulated for visit in visits}) > 1:
        raise UserError("Simulated and real exams are not one series.")


def _sift(visits: list[Visit], choices: Choices) -> dict[Visit, str]:
    """Those that are left out before any picture is looked at."""
    left_out: dict[Visit, str] = {}

    def leave(reason: str, goes: Callable[[Visit], bool]) -> None:
        left_out.update({visit: reason for visit in visits if visit not in left_out and goes(visit)})

    def keep_commonest(reason: str, of: Callable[[Visit], Hashable]) -> None:
        """Of equally common ones, the latest."""
        counts = Counter(of(visit) for visit in reversed(visits) if visit not in left_out)
        leave(reason, lambda visit: of(visit) != counts.most_common(1)[0][0])

    leave(reasons.BEFORE_BASELINE, lambda visit: visit.date < choices.baseline)
    leave(reasons.BY_USER, lambda visit: not {visit.key, visit.date, visit.name}.isdisjoint(choices.left_out))
    leave(reasons.UNGRADABLE, lambda visit: visit.quality < MIN_GRADABLE)
    if any(visit.kind != "gcc" for visit in visits if visit not in left_out):
        leave(reasons.OTHER_KIND, lambda visit: visit.kind == "gcc")
    keep_commonest(reasons.OTHER_KIND, lambda visit: visit.kind)
    if diameters := sorted(v.size_mm[0] for v in visits if v.kind == "circle" and v not in left_out):
        usual = diameters[len(diameters) // 2]
        leave(reasons.OTHER_KIND, lambda visit: abs(visit.size_mm[0] - usual) > _SAME_DIAMETER * usual)
    if not choices.pool_devices:
        keep_commonest(reasons.OTHER_DEVICE, lambda visit: visit.device.casefold())
    return left_out


def _place_all(kept: list[Visit], visits: list[Visit], choices: Choices) -> dict[Visit, _Placed]:
    """Each on the first or, if most are unlike that, on the second or the third."""
    attempts = []
    for number, baseline in enumerate(kept[:3]):
        frame = _Frame(baseline, visits, choices)
        attempts.append({visit: frame.place(visit) for visit in kept})
        _mark_strangers(attempts[-1], baseline)
        same = [placed.same_eye for placed in attempts[-1].values()]
        if 2 * sum(same) >= len(same) and not any(same[:number]):
            return attempts[-1]
    return attempts[0] if attempts else {}


def _mark_strangers(placed: dict[Visit, _Placed], baseline: Visit) -> None:
    """Each visit is compared with the last one that passed, so that years of loss do not make it a stranger."""
    limit, last = _UNLIKE_RING if baseline.kind == "circle" else _UNLIKE_MAP, placed[baseline]
    for one in [one for visit, one in placed.items() if visit is not baseline]:
        found = _likeness(last.thickness_um, one.thickness_um)
        if not one.is_proven and found.correlation < limit.correlation and found.difference > limit.difference:
            one.same_eye = _broad_um(one.thickness_um - last.thickness_um) < _BROAD_UM
        last = one if one.same_eye else last


def _broad_um(apart: np.ndarray) -> float:
    broad = registration.smooth_ring(apart[0], 10) if len(apart) == 1 else smooth(apart, 0.36 / CELL_MM)
    return float(np.nanstd(broad)) if np.isfinite(broad).any() else np.inf


def _likeness(first: np.ndarray, second: np.ndarray) -> Likeness:
    return registration.ring_likeness(first[0], second[0]) if len(first) == 1 else registration.likeness(first, second)


def _laid(picture: np.ndarray, rigid: Rigid, baseline: Visit) -> np.ndarray:
    if baseline.kind == "circle":
        return registration.turned_ring(picture[0], rigid.turn_deg)[None]
    return read_at(picture, rigid(centres_mm(baseline.thickness_um.shape, CELL_MM)))


class _Frame:
    """One visit, on which others are laid."""

    def __init__(self, baseline: Visit, visits: list[Visit], choices: Choices) -> None:
        self._baseline, self._by_key, self._by_hand = baseline, {v.key: v for v in visits}, choices.by_hand

    def place(self, visit: Visit) -> _Placed:
        onto, by_hand = self._by_hand.get(visit.key, ("", Rigid()))
        if visit is self._baseline:
            rigid, by = Rigid(), "baseline"
        elif onto in self._by_key and self._by_key[onto].kind == visit.kind:
            rigid, by = self._to(self._by_key[onto]).then(by_hand), "hand"
        else:
            rigid, by = self._found(visit)
        return _Placed(
            rigid, by, _laid(visit.thickness_um, rigid, self._baseline), self._match(visit, rigid) >= _SAME_VESSELS
        )

    def _match(self, visit: Visit, rigid: Rigid) -> float:
        if visit.vessels is None or self._baseline.vessels is None:
            return 0
        return _likeness(self._baseline.vessels, _laid(visit.vessels, rigid, self._baseline)).correlation

    def _to(self, other: Visit) -> Rigid:
        """From the baseline to a visit that was the baseline when something was aligned by hand."""
        onto, rigid = self._by_hand.get(self._baseline.key, ("", Rigid()))
        if other is self._baseline:
            return Rigid()
        return rigid.inverse if onto == other.key else self._found(other)[0]

    @cached_property
    def _by_vessels(self) -> Registration:
        return Registration(np.asarray(self._baseline.vessels))

    @cached_property
    def _by_map(self) -> Registration:
        return Registration(self._baseline.thickness_um)

    def _found(self, visit: Visit) -> tuple[Rigid, str]:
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
