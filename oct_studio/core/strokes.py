"""Hand corrections of one B-scan: brush, eraser, fill, polygon, boundaries and landmarks.

Positions are (A-scan, row) in pixels, where pixel (0, 0) spans 0 to 1.
"""

import math
from collections.abc import Collection

import numpy as np

from oct_studio.core import boundaries, surfaces
from oct_studio.core.edits import Edit, History, Where, check_unlocked, put
from oct_studio.core.geometry import Point
from oct_studio.core.labels import ERASED, RECORDED, LabelSet, Source
from oct_studio.core.log import BMO, SPREAD, LogEntry
from oct_studio.core.tissues import CHOROID_FLOOR, LAMINA_FLOOR, SURFACES

Box = tuple[slice, slice]


def footprint(start: Point, end: Point, radii: Point, shape: tuple[int, ...]) -> tuple[Box, np.ndarray]:
    """The pixels that an ellipse covers as it sweeps from one pixel's centre to another's, within an image."""
    (x0, y0), (x1, y1) = ((math.floor(x), math.floor(y)) for x, y in (start, end))
    rx, ry = (max(radius, 0.501) for radius in radii)

    def span(a: int, b: int, radius: float, size: int) -> slice:
        return slice(*(min(max(edge, 0), size) for edge in (min(a, b) - int(radius), max(a, b) + int(radius) + 1)))

    rows, columns = span(y0, y1, ry, shape[0]), span(x0, x1, rx, shape[1])
    x = (np.arange(columns.start, columns.stop, dtype=np.float32) - x0) / rx
    y = (np.arange(rows.start, rows.stop, dtype=np.float32)[:, None] - y0) / ry
    dx, dy = (x1 - x0) / rx, (y1 - y0) / ry
    along = ((x * dx + y * dy) / (dx * dx + dy * dy or 1)).clip(0, 1)
    return (rows, columns), (x - along * dx) ** 2 + (y - along * dy) ** 2 <= 1


class Stroke:
    """One drag. It changes the labels at once, so that it can be seen, and becomes one edit at `finish`.

    Pixels of a locked tissue never change. If the label set does not exist, finishing creates it.
    """

    def __init__(self, history: History, where: Where, title: str, locked: Collection[int] = ()) -> None:
        check_unlocked(history.exam, where.part)
        self._history, self.where, self._title = history, where, title
        scan = history.exam.scans[where.scan]
        self._is_new = where.part not in scan.label_sets
        self.labels = LabelSet.blank(scan.shape) if self._is_new else scan.label_sets[where.part]
        self._packed = self.labels.pack(where.bscan)
        self._image = self.labels.volume[where.bscan]
        self._before, self._bmo = self._image.copy(), self.labels.bmo[where.bscan].copy()
        self._free = boundaries.unlocked(locked)
        #: The rows that a boundary tool gave each surface, `(7, ascan)`. None while the stroke only paints.
        self._targets: np.ndarray | None = None
        self._is_nudge = False

    def paint(self, start: Point, end: Point, radii: Point, tissue: int) -> Box:
        box, covered = footprint(start, end, radii, self._image.shape)
        return self._write(box, covered, tissue)

    def fill(self, at: Point, tissue: int) -> Box:
        """Relabel the connected region under a point."""
        from skimage.morphology import flood

        depth, width = self._image.shape
        if not (0 <= at[0] < width and 0 <= at[1] < depth):
            return slice(0, 0), slice(0, 0)
        region = flood(self._image, (int(at[1]), int(at[0])), connectivity=1)
        return self._write((slice(0, depth), slice(0, width)), region, tissue)

    def drag_surface(self, surface: int, start: Point, end: Point) -> Box:
        """Draw a surface along a straight stretch. It pushes others ahead of it, up to a locked tissue."""
        width = self._image.shape[1]
        (x0, y0), (x1, y1) = sorted((start, end), key=lambda point: point[0])
        columns = slice(min(max(math.floor(x0), 0), width), min(max(math.floor(x1) + 1, 0), width))
        centres = np.arange(columns.start, columns.stop) + 0.5
        target = np.interp(centres, (x0, x1), (y0, y1)) if len(centres) > 1 else np.full(len(centres), end[1])
        return self._move(surface, columns, target)

    def set_surface(self, surface: int, line: np.ndarray) -> Box:
        """Put a surface on a line of rows, where that is not NaN, in place of all else that this stroke did."""
        known = np.flatnonzero(~np.isnan(line) | (self._image != self._before).any(axis=0))
        columns = slice(known[0], known[-1] + 1) if len(known) else slice(0, 0)
        return self._move(surface, columns, line[columns])

    def nudge_surface(self, surface: int, line: np.ndarray) -> Box:
        """As `set_surface`, for a line that is only a shift of the present one. It vouches for nothing withheld."""
        self._is_nudge = True
        return self.set_surface(surface, line)

    def _move(self, surface: int, columns: slice, target: np.ndarray) -> Box:
        if self._targets is None:
            self._targets = np.full((len(SURFACES), self._image.shape[1]), np.nan)
        self._targets[surface, columns] = target
        self._image[:, columns] = boundaries.moved(self._before[:, columns], surface, target, self._free)
        self.labels.touch(self.where.bscan)
        return slice(0, len(self._image)), columns

    def fill_polygon(self, corners: list[Point], tissue: int) -> Box:
        """Label the pixels whose centres lie inside a polygon, in place of all else that this stroke did."""
        from skimage.draw import polygon2mask

        self._image[:] = self._before
        inside = polygon2mask(self._image.shape, np.array(corners)[:, ::-1] - 0.5) & (len(corners) > 2)
        return self._write((slice(0, inside.shape[0]), slice(0, inside.shape[1])), inside, tissue)

    def place_bmo(self, side: int, at: Point | None) -> None:
        """Move the first or second end of Bruch's membrane, or remove it."""
        self.labels.bmo[self.where.bscan, side] = np.clip(at, 0, self._image.shape[::-1]) if at else np.nan

    def _write(self, box: Box, covered: np.ndarray, tissue: int) -> Box:
        part = self._image[box]
        part[covered & self._free[part]] = tissue
        self.labels.touch(self.where.bscan)
        return box

    def cancel(self) -> None:
        self.labels.unpack(self.where.bscan, self._packed)

    def finish(self) -> bool:
        """Commit the stroke, and say whether it changed anything."""
        (scan, name, bscan), labels = self.where, self.labels
        self._record()
        packed = labels.pack(bscan)
        if packed == self._packed:
            return False
        if self._is_new:
            self._history.do(put(self._title, self._history.exam, {(scan, name): labels}))
        else:
            self.cancel()  # The history notes the state before, and stores the edit before it takes effect.
            self._history.do(Edit(self._title, bscans={self.where: packed}))
        return True

    def _record(self) -> None:
        labels, bscan, who = self.labels, self.where.bscan, self._history.who
        if not np.array_equal(labels.bmo[bscan], self._bmo, equal_nan=True):
            if labels.bmo[bscan, 0, 0] > labels.bmo[bscan, 1, 0]:
                labels.bmo[bscan] = labels.bmo[bscan, ::-1].copy()
            labels.record(bscan, LogEntry.now(who, BMO, slice(0, self._image.shape[1])))
        record_correction(labels, bscan, self._before, who, self._title, self._drawn())

    def _drawn(self) -> np.ndarray:
        """`(7, ascan)`: the surfaces that this stroke drew, as against those that it only pushed or covered."""
        if self._targets is None:
            return _painted_surfaces(self._before, self._image)
        labels, bscan = self.labels, self.where.bscan
        aimed, changed = ~np.isnan(self._targets), (self._image != self._before).any(axis=0)
        if self._is_nudge:
            return aimed & changed & labels.vouched(bscan)
        drawn = aimed & (changed | (np.rint(self._targets) == labels.traced(bscan)[0]))
        # Tracing a line where it already lies is an edit only if that releases it.
        return drawn if changed.any() else drawn & ~labels.vouched(bscan)


def _painted_surfaces(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`(7, ascan)`: the top and floor of what was painted, where they border another tissue, and what was erased."""
    drawn = np.zeros((len(SURFACES), after.shape[1]), bool)
    rows, columns = np.nonzero(after != before)
    tissue = after[rows, columns].astype(int)
    above, below = after[np.maximum(rows - 1, 0), columns], after[np.minimum(rows + 1, len(after) - 1), columns]
    top = (above < tissue) & (tissue >= SURFACES[0])
    floor = ((below > tissue) | (below == 0)) & (tissue > 0) & (tissue < SURFACES[-1])
    drawn[tissue[top] - SURFACES[0], columns[top]] = drawn[tissue[floor] + 1 - SURFACES[0], columns[floor]] = True
    if len(erased := np.unique(columns[tissue == 0])):
        now, then = (surfaces.trace(image[:, erased])[0] for image in (after, before))
        drawn[:, erased] |= np.isnan(now) & ~np.isnan(then)
    return drawn


def record_correction(
    labels: LabelSet, bscan: int, before: np.ndarray, who: str, what: str, drawn: np.ndarray | None = None
) -> None:
    """Note how a B-scan's tissues differ from `before`. The A-scans that changed become the hand's.

    Args:
        drawn: `(7, ascan)`, the surfaces that the person drew and so vouches for. By default, those that moved,
            except where they are withheld.
    """
    labels.touch(bscan)
    lines, changed = labels.traced(bscan)[0], (labels.volume[bscan] != before).any(axis=0)
    shifted = np.zeros(lines.shape, bool)
    if changed.any():
        shifted[:, changed] = (lines[:, changed] != surfaces.trace(before[:, changed])[0]) & ~np.isnan(
            lines[:, changed]
        )
    drawn = shifted & labels.vouched(bscan) if drawn is None else drawn.copy()
    if not len(columns := np.flatnonzero(changed | drawn.any(axis=0))):
        return
    drawn[CHOROID_FLOOR:] |= drawn[CHOROID_FLOOR:].any(axis=0) & (lines[CHOROID_FLOOR] == lines[LAMINA_FLOOR])
    labels.drawn[bscan, columns] = (labels.drawn_bits(bscan) | surfaces.to_bits(drawn) | RECORDED)[columns]
    labels.drawn[bscan, ((labels.volume[bscan] == 0) & (before > 0)).any(axis=0)] |= ERASED
    labels.source[bscan, columns] &= ~np.uint8(Source.SPREAD)
    labels.source[bscan, columns] |= (Source.HAND | Source.SPREAD if what == SPREAD else Source.HAND).value
    labels.confidence[bscan, columns] = np.nan
    logged = shifted | (drawn & ~np.isnan(lines))
    logged[LAMINA_FLOOR] &= ~boundaries.lacks_lamina(lines)
    span = slice(columns[0], columns[-1] + 1)
    labels.record(bscan, LogEntry.now(who, what, span, tuple(np.flatnonzero(logged.any(axis=1)).tolist())))
