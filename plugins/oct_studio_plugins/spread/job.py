"""The plugin's function: which B-scans are keys, which follow them, and over which A-scans."""

import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from scipy import ndimage

from oct_studio.core import boundaries, extras
from oct_studio.core.edits import Where
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.extras import Key, Mark
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.log import SPREAD, LogEntry
from oct_studio.core.progress import Progress, share_of
from oct_studio.core.strokes import record_correction
from oct_studio.core.tissues import BOUNDARIES
from oct_studio.learn.device import choose_device
from oct_studio.plugin.contract import Result, each_scan
from oct_studio_plugins.spread.model import follow
from oct_studio_plugins.spread.parameters import Parameters
from oct_studio_plugins.spread.result import SpreadSummary

#: Keys further apart than this many B-scans have nothing spread between them.
MAX_GAP = 20
_FEATHER = 7


def _keys(labels: LabelSet, surface: int, whole: bool) -> dict[int, np.ndarray]:
    """The B-scans that a person vouches for, and in each the A-scans where they moved this surface."""
    keys = {}
    for bscan in sorted({*labels.log, *np.flatnonzero(labels.reviewed).tolist()}):
        moved = np.zeros(labels.volume.shape[2], bool)
        for change in labels.log.get(bscan, ()):
            moved[change.start : change.stop] |= surface in change.surfaces and change.what != SPREAD
        if (moved.any() or labels.reviewed[bscan]) and np.isfinite(labels.lines(bscan)[surface]).any():
            keys[bscan] = moved | whole
    return keys


def _gaps(scan: Scan, keys: dict[int, np.ndarray]) -> list[tuple[int, int]]:
    gaps = [(a, b) for a, b in pairwise(keys) if 1 < b - a <= MAX_GAP and (keys[a] | keys[b]).any()]
    return [(a, b) for a, b in gaps if not scan.geometry.circles.keys() & range(a, b + 1)]


def _followed(
    scan: Scan, present: np.ndarray, gaps: list[tuple[int, int]], device: torch.device, progress: Progress
) -> dict[int, np.ndarray]:
    """The line in each B-scan of these gaps, from its rows `(bscan, ascan)` at their ends."""
    first, last, ascans = gaps[0][0], gaps[-1][1], np.arange(scan.shape[2])
    used, lines = sorted({key for gap in gaps for key in gap}), np.zeros((last + 1 - first, len(ascans)))
    for key in used:
        known = np.isfinite(present[key])
        lines[key - first] = np.interp(ascans, ascans[known], present[key, known])
    greys = scan.grey(np.s_[first : last + 1])
    followed = follow(greys, lines, [key - first for key in used], scan.geometry.axial_um, device, progress)
    return dict(enumerate(followed, first))


def _spread_label(
    scan: Scan, labels: LabelSet, parameters: Parameters, device: torch.device, progress: Progress
) -> Iterator[tuple[int, LabelSet]]:
    """A study's boundary runs between the B-scans where it was drawn or reviewed, in the A-scans that both have."""
    key, count = Key("boundary", parameters.label), scan.shape[0]
    present = np.array([extras.line(labels.extras.get(bscan, {}), key, scan.shape[2]) for bscan in range(count)])
    fixed = labels.reviewed | [labels.extras.get(b, {}).get(key, Mark(by="model")).by == "hand" for b in range(count)]
    keys = {b: np.isfinite(present[b]) for b in np.flatnonzero(fixed & np.isfinite(present).any(axis=1)).tolist()}
    followed = _followed(scan, present, gaps, device, progress) if (gaps := _gaps(scan, keys)) else {}
    for a, b in gaps:
        for bscan in (bscan for bscan in range(a + 1, b) if not fixed[bscan]):
            line = np.where(keys[a] & keys[b] & labels.gradable[bscan], followed[bscan].clip(0, scan.shape[1]), np.nan)
            one = labels.part(np.s_[bscan : bscan + 1])
            one.extras[0] = {**one.extras.get(0, {}), key: Mark(line.astype(np.float32), by="spread")}
            one.record(0, LogEntry.now(parameters.grader, SPREAD, slice(0, len(line)), reason=key.id))
            yield bscan, one


def _targets(
    scan: Scan, labels: LabelSet, surface: int, keys: dict[int, np.ndarray], device: torch.device, progress: Progress
) -> dict[int, np.ndarray]:
    """The new line of each B-scan between keys; NaN where it stays as it is."""
    if not (gaps := _gaps(scan, keys)):
        return {}
    present = labels.surfaces()[:, surface]
    followed = _followed(scan, present, gaps, device, progress)
    drawn = labels.by_hand & (labels.source & Source.SPREAD.value == 0)
    targets = {}
    for a, b in gaps:
        wanted = ndimage.maximum_filter1d(keys[a] | keys[b], _FEATHER) & np.isfinite(present[a] + present[b])
        share = ndimage.uniform_filter1d(1.0 * wanted, _FEATHER) * wanted
        for bscan in range(a + 1, b):
            new, old = followed[bscan], present[bscan]
            # Hand work stays, and so does what is unreadable. Where a model gave up, the keys cannot vouch.
            free = wanted & labels.gradable[bscan] & ~drawn[bscan] & ~labels.reviewed[bscan]
            targets[bscan] = np.where(free, np.where(np.isnan(old), new, old + share * (new - old)), np.nan)
    return targets


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    device, whole = choose_device(parameters.device), parameters.boundary in BOUNDARIES
    chosen = [surface for surface, name in enumerate(BOUNDARIES) if name == parameters.boundary or not whole]
    corrections: dict[Where, LabelSet] = {}
    spread, free = set(), boundaries.unlocked([int(digit) for digit in re.findall("[1-8]", parameters.locked)])
    if parameters.label_set and not any(parameters.label_set in scan.label_sets for scan in exam.scans):
        raise UserError(f"It has no label set named {parameters.label_set!r}.")
    for index, scan, part in each_scan(exam, progress):
        name = parameters.label_set or scan.default_set or ""
        if (labels := scan.label_sets.get(name)) is None:
            continue
        if parameters.label:
            marked = _spread_label(scan, labels, parameters, device, part)
            corrections |= {Where(index, name, bscan): one for bscan, one in marked}
            continue
        work = {surface: _keys(labels, surface, whole) for surface in chosen}
        work = {surface: keys for surface, keys in work.items() if any(moved.any() for moved in keys.values())}
        for number, (surface, keys) in enumerate(work.items()):
            targets = _targets(scan, labels, surface, keys, device, share_of(part, number, len(work)))
            for bscan, line in targets.items():
                one = corrections.setdefault(Where(index, name, bscan), labels.part(np.s_[bscan : bscan + 1]))
                one.volume[0] = boundaries.followed(one.volume[0], surface, line, free)
                spread.add(surface)
    if not corrections:
        raise UserError(
            f"There is nothing to spread. Correct a boundary in two B-scans at most {MAX_GAP} apart, "
            "or correct one and mark another as reviewed."
        )
    for at, one in corrections.items():
        record_correction(one, 0, exam.scans[at.scan].label_sets[at.part].volume[at.bscan], parameters.grader, SPREAD)
    names = [name for surface, name in enumerate(BOUNDARIES) if surface in spread] or [parameters.label]
    record = SpreadSummary(names, len(corrections))
    return Result(record=record, message=record.summary, corrections=corrections)
