"""Which of a folder's pictures are the B-scans of one scan, by their names and by their likeness."""

import itertools
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.formats.scans import images
from oct_studio.formats.scans.colour import to_grey

_COPY = re.compile(r" \(\d+\)$|[ _-]+copy.*", re.IGNORECASE)
#: The text before a number that counts people, visits or circles, and not B-scans.
_COUNTS_EXAMS = re.compile(
    r"(?<![a-z])(p|pt|pat|patient|id|mrn|subj|subject|case|person|eye|visit|exam|circle|rnfl)[ _#-]*$", re.IGNORECASE
)
_EYE = re.compile(r"[ _-]*(od|os|left|right)([ _-].*)?")
#: The least lower quartile of the correlation between thumbnails of neighbouring B-scans. Real scans have over 0.9,
#: or 0.8 with nine B-scans, and different people's line scans about 0.45. Their circles are more alike than that.
_ALIKE, _ALIKE_CIRCLES = 0.75, 0.98
_SAMPLED_PAIRS, _THUMBNAIL = 9, (16, 32)


def group(pictures: list[Path], facts: Facts) -> list[list[Path]]:
    """Each scan's pictures, in order.

    Pictures are one scan if their names differ in one running number only, and they resemble their neighbours.
    A multi-page TIFF, a map and a circle are each a whole exam.
    """
    runs: list[list[Path]] = []
    by_template: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in pictures:
        if facts.pattern == "circle" or facts.layer or _is_whole_tiff(path, facts):
            runs.append([path])
        else:
            by_template[tuple(_parts(path)[::2])].append(path)
    runs += [run for paths in by_template.values() for run in _numbered_runs(paths)]
    stacks = [stack for run in runs for stack in ([run] if _look_alike(run) else [[path] for path in run])]
    place = {path: number for number, path in enumerate(pictures)}
    return sorted(stacks, key=lambda stack: place[stack[0]])


def _is_whole_tiff(path: Path, facts: Facts) -> bool:
    if path.suffix.lower() in (".tif", ".tiff"):
        with suppress(Exception):  # Reading it will say what is wrong.
            has_pages, is_float = images.tiff_kind(path)
            return has_pages or (is_float and facts.size_mm is not None)
    return False


def _parts(path: Path) -> list[str]:
    """A name's text and numbers by turns, text first. Windows's `scan (3)` is a number, and `b4 (1)` a copy."""
    stem = path.stem.lower()
    original = _COPY.sub("", stem)
    return re.split(r"(\d+)", original if re.search(r"\d$", original) else stem)


def _numbered_runs(paths: list[Path]) -> list[list[Path]]:
    """Split names of one template by every number but the running one, which is the last that varies."""
    parts = [_parts(path) for path in paths]
    varying = [i for i in range(1, len(parts[0]), 2) if len({name[i] for name in parts}) > 1]
    if not varying:
        return [paths]
    running = varying[-1]
    before = "".join(parts[0][:running])
    is_date = len(parts[0][running]) >= 6 or re.search(r"(?<!\d)(19|20)\d\d[-_.](\d\d?[-_.])?$", before)
    steps = np.diff([int(name[running][-15:]) for name in parts])
    names_eye = _EYE.fullmatch(parts[0][running + 1])  # As in 17_OD: the number is the patient's.
    if _COUNTS_EXAMS.search(before) or names_eye or (is_date and (steps == 1).mean() < 0.8):
        return [[path] for path in paths]
    # A number that differs in every name, such as a time or a serial number, does not tell scans apart.
    keys = [i for i in varying[:-1] if len({name[i] for name in parts}) < len(parts) or (steps != 1).any()]
    runs: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path, name in zip(paths, parts, strict=True):
        runs[tuple(name[i] for i in keys)].append(path)
    return list(runs.values())


def _look_alike(run: list[Path]) -> bool:
    """False only if sampled neighbours plainly show different things. Blinks and unreadable files tell nothing."""
    from PIL import Image

    if len(run) < 2:
        return True
    firsts = np.unique(np.linspace(0, len(run) - 2, _SAMPLED_PAIRS).astype(int)).tolist()
    try:
        sampled = {i: images.read_one(run[i], to_grey).astype(np.float32) for i in {*firsts, *(i + 1 for i in firsts)}}
    except UserError:
        return True
    small = {i: np.array(Image.fromarray(grey).resize(_THUMBNAIL, Image.Resampling.BOX)) for i, grey in sampled.items()}
    shown = {i for i, one in small.items() if _correlation(one[:, 1:], one[:, :-1]) > 0.5}
    if not (pairs := [_correlation(small[i], small[i + 1]) for i in firsts if {i, i + 1} <= shown]):
        return True
    likeness = np.percentile(pairs, 25)
    return bool(likeness >= (_ALIKE_CIRCLES if all(map(_wraps_round, sampled.values())) else _ALIKE))


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float((a * b).sum() / max(np.linalg.norm(a) * np.linalg.norm(b), 1e-9))


def _wraps_round(bscan: np.ndarray) -> bool:
    """Whether its last A-scans continue into its first, as a circle's do, and the rest are unlike them."""
    if min(bscan.shape) < 64:
        return False
    bands = np.stack([band.mean(axis=1) for band in np.array_split(bscan, 48, axis=1)])
    from_first, from_next = np.abs(bands - bands[0]).mean(axis=1), np.abs(np.diff(bands, axis=0)).mean(axis=1)
    return bool(from_first[-1] < min(1.3 * np.median(from_next), 0.7 * np.median(from_first)))


def check_numbering(bscans: list[Path]) -> None:
    """A lost or doubled B-scan would shift all that follow it. Numbers that are mostly irregular say nothing."""
    parts = [_parts(path) for path in bscans]
    for (before, first), (after, second) in itertools.pairwise(zip(bscans, parts, strict=True)):
        if first == second:
            raise UserError(f"{before.name} and {after.name} seem to be the same B-scan. Remove one.")
    for steps in np.diff([[int(digits[-9:]) for digits in name[1::2]] for name in parts], axis=0).T:
        if (steps == 1).sum() >= max(0.8 * len(steps), 5) and (steps > 1).any():
            raise UserError(f"A B-scan is missing after {bscans[int(np.argmax(steps > 1))].name}.")
