"""The tools' strokes, for a protocol's boundaries, regions and points. They leave the tissues alone."""

import numpy as np

from oct_studio.core import extras
from oct_studio.core.edits import History, Where
from oct_studio.core.extras import Mark
from oct_studio.core.geometry import Point
from oct_studio.core.log import LogEntry
from oct_studio.core.protocol import Label
from oct_studio.core.strokes import Box, Stroke


class _ExtraStroke(Stroke):
    """Painting any tissue adds to the label, and painting none erases it."""

    def __init__(self, history: History, where: Where, title: str, label: Label) -> None:
        super().__init__(history, where, title)
        self._label, self._marks = label, self.labels.extras.get(where.bscan, {})
        self._depth, self._width = self._image.shape

    def _show(self, mark: Mark) -> None:
        self.labels.extras[self.where.bscan] = {**self._marks, self._label.key: mark}

    def _outcome(self) -> tuple[Mark, np.ndarray]:
        """The finished mark, and the A-scans in which it changed."""
        raise NotImplementedError

    def _record(self) -> None:
        mark, changed = self._outcome()
        self.cancel()
        if len(changed):
            self._show(mark)
            span = slice(changed.min(), changed.max() + 1)
            self.labels.record(
                self.where.bscan, LogEntry.now(self._history.who, self._title, span, (), self._label.name)
            )


class _RegionStroke(_ExtraStroke):
    def __init__(self, history: History, where: Where, title: str, label: Label) -> None:
        super().__init__(history, where, title, label)
        mask = extras.mask(self._marks, label.key, self._image.shape)
        self._image, self._before = mask.view(np.uint8), mask.astype(np.uint8)
        self._show(Mark(mask))

    def _write(self, box: Box, covered: np.ndarray, tissue: int) -> Box:
        self._image[box][covered] = tissue > 0
        return box

    def _outcome(self) -> tuple[Mark, np.ndarray]:
        return Mark.of_region(self._image), np.flatnonzero((self._image != self._before).any(axis=0))


class _BoundaryStroke(_ExtraStroke):
    def __init__(self, history: History, where: Where, title: str, label: Label) -> None:
        super().__init__(history, where, title, label)
        self._line, self._first = (extras.line(self._marks, label.key, self._width) for _ in range(2))
        self._show(Mark(self._line))

    def set_surface(self, surface: int, line: np.ndarray) -> Box:
        return self._move(surface, slice(0, self._width), line)

    def _move(self, surface: int, columns: slice, target: np.ndarray) -> Box:
        self._line[columns] = np.where(np.isnan(target), self._first[columns], target.clip(0, self._depth))
        return slice(0, self._depth), columns

    def _write(self, box: Box, covered: np.ndarray, tissue: int) -> Box:
        rows = np.arange(box[0].start, box[0].stop)[:, None]
        if not tissue:
            self._line[box[1]][(covered & (np.abs(rows + 0.5 - self._line[box[1]]) <= 1)).any(axis=0)] = np.nan
        return slice(0, self._depth), box[1]

    def _outcome(self) -> tuple[Mark, np.ndarray]:
        return Mark(self._line), np.flatnonzero(~np.isclose(self._line, self._first, 0, 1e-3, equal_nan=True))


class _PointStroke(_ExtraStroke):
    """The brush places one point, where it is let go, and the eraser removes those that it covers."""

    def __init__(self, history: History, where: Where, title: str, label: Label) -> None:
        super().__init__(history, where, title, label)
        self._points = self._first = extras.points(self._marks, label.key)

    def paint(self, start: Point, end: Point, radii: Point, tissue: int) -> Box:
        if tissue:
            inside = np.clip(end, 0, (self._width - 0.01, self._depth - 0.01))
            self._points = np.vstack([self._first, inside]).astype(np.float32)
        else:
            self._points = self._points[np.hypot(*((self._points - end) / radii).T) > 1]
        self._show(Mark(self._points))
        return slice(0, self._depth), slice(0, self._width)

    def _outcome(self) -> tuple[Mark, np.ndarray]:
        changed = set(map(tuple, self._points.tolist())) ^ set(map(tuple, self._first.tolist()))
        return Mark(self._points), np.array([int(x) for x, _ in changed])


def begin(history: History, where: Where, title: str, label: Label) -> Stroke:
    """A stroke on a boundary, a region or points. Whatever surface or tissue its methods are given, it marks this."""
    kind = {"boundary": _BoundaryStroke, "region": _RegionStroke, "point": _PointStroke}[label.kind]
    return kind(history, where, title, label)
