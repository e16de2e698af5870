"""Hand corrections of one B-scan: brush, eraser, fill, and dragging a boundary.

Positions are (A-scan, row) in pixels, where pixel (0, 0) spans 0 to 1.
"""

import math
from collections.abc import Collection

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.edits import Edit, History, Where, put
from oct_studio.core.geometry import Point
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.tissues import SURFACES, Tissue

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
        self._history, self.where, self._title = history, where, title
        scan = history.exam.scans[where.scan]
        self._is_new = where.part not in scan.label_sets
        self.labels = LabelSet.blank(scan.shape) if self._is_new else scan.label_sets[where.part]
        self._packed = self.labels.pack(where.bscan)
        self._image = self.labels.volume[where.bscan]
        self._before = self._image.copy()
        self._free = np.isin(np.arange(len(Tissue)), list(locked), invert=True)

    def paint(self, start: Point, end: Point, radii: Point, tissue: int) -> Box:
        box, covered = footprint(start, end, radii, self._image.shape)
        return self._write(box, covered, tissue)

    def fill(self, at: Point, tissue: int) -> Box:
        """Relabel the connected region under a point."""
        from skimage.segmentation import flood

        depth, width = self._image.shape
        if not (0 <= at[0] < width and 0 <= at[1] < depth):
            return slice(0, 0), slice(0, 0)
        region = flood(self._image, (int(at[1]), int(at[0])), connectivity=1)
        return self._write((slice(0, depth), slice(0, width)), region, tissue)

    def drag_surface(self, surface: int, start: Point, end: Point) -> Box:
        """Draw a surface along a straight stretch. It pushes others ahead of it, up to a locked tissue."""
        depth, width = self._image.shape
        (x0, y0), (x1, y1) = sorted((start, end), key=lambda point: point[0])
        columns = slice(min(max(math.floor(x0), 0), width), min(max(math.floor(x1) + 1, 0), width))
        centres = np.arange(columns.start, columns.stop) + 0.5
        target = np.interp(centres, (x0, x1), (y0, y1)) if len(centres) > 1 else np.full(len(centres), end[1])

        before, rows, below = self._before[:, columns], np.arange(depth)[:, None], SURFACES[surface].value
        locked = ~self._free[before] & (before > 0)
        ceiling = np.where(locked & (before < below), rows + 1, 1).max(axis=0)
        floor = np.where(locked & (before >= below), rows, depth - 1).min(axis=0)
        edge = np.rint(target).clip(ceiling, floor)
        low, high = surfaces.possible_tissues(before)
        after = np.where((rows < edge) & (low >= below), below - 1, before)
        after = np.where((rows >= edge) & (high < below), below, after)
        # Where the tissue on either side is unlabelled, one row of it marks the surface.
        after[(rows == edge - 1) & (after == 0)] = below - 1
        after[(rows == edge) & (after == 0)] = below
        self._image[:, columns] = np.where(self._free[before], after, before)
        self.labels.touch(self.where.bscan)
        return slice(0, depth), columns

    def _write(self, box: Box, covered: np.ndarray, tissue: int) -> Box:
        part = self._image[box]
        part[covered & self._free[part]] = tissue
        self.labels.touch(self.where.bscan)
        return box

    def cancel(self) -> None:
        self.labels.unpack(self.where.bscan, self._packed)

    def finish(self) -> bool:
        """Commit the stroke, and say whether it changed anything. A corrected A-scan is the hand's, and is gradable."""
        scan, name, bscan = self.where
        changed = (self._image != self._before).any(axis=0)
        self.labels.source[bscan, changed] |= Source.HAND.value
        self.labels.gradable[bscan, changed] = True
        self.labels.confidence[bscan, changed] = np.nan
        self.labels.touch(bscan)
        if self._is_new:
            edit = put(self._title, self._history.exam, {(scan, name): self.labels})
        else:
            edit = Edit(self._title, bscans={self.where: self.labels.pack(bscan)})
        self.cancel()
        if changed.any():
            self._history.do(edit)
        return bool(changed.any())
