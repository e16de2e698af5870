"""What a protocol adds to one B-scan of a label set: boundaries, regions, points and answers."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np


class Key(NamedTuple):
    """What marks are stored under. No name is part of it, so renaming or removing a label loses none."""

    kind: str
    id: str


@dataclass(frozen=True, eq=False)
class Mark:
    """One label, or one answer, in one B-scan. It is replaced, never changed.

    Attributes:
        values: For a boundary, its row at each A-scan, or NaN. For points, `(n, 2)` as (A-scan, row). For a region,
            its mask `(depth, ascan)`, cropped so that it starts at the row and A-scan `corner`.
        by: A hand's mark, even an empty one, is never replaced by a model or by spreading.
    """

    values: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    corner: tuple[int, int] = (0, 0)
    answer: str | float | None = None
    by: Literal["hand", "spread", "model"] = "hand"

    @classmethod
    def of_region(cls, mask: np.ndarray, by: Literal["hand", "spread", "model"] = "hand") -> "Mark":
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        if not rows:
            return cls(np.zeros((0, 0), bool), by=by)
        return cls(
            mask[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(bool), (rows[0], columns[0]), by=by
        )

    @property
    def box(self) -> tuple[slice, slice]:
        """Where a region's `values` lie in the B-scan."""
        (top, left), (depth, width) = self.corner, self.values.shape
        return slice(top, top + depth), slice(left, left + width)

    def whole(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        mask[self.box] = self.values
        return mask


Marks = Mapping[Key, Mark]


def line(marks: Marks, key: Key, ascans: int) -> np.ndarray:
    """A copy of a boundary's rows `(ascan,)`; NaN where it is not marked."""
    return marks[key].values.copy() if key in marks else np.full(ascans, np.nan, np.float32)


def mask(marks: Marks, key: Key, shape: tuple[int, ...]) -> np.ndarray:
    """A region as a mask of the B-scan's whole `shape`."""
    return marks[key].whole(shape) if key in marks else np.zeros(shape, bool)


def points(marks: Marks, key: Key) -> np.ndarray:
    return marks[key].values if key in marks else np.zeros((0, 2), np.float32)


def answer(marks: Marks, key: Key) -> str | float | None:
    return marks[key].answer if key in marks else None


def encode(by_bscan: Mapping[int, Marks]) -> bytes:
    """A JSON list that describes each mark, a zero byte, and their values in order. A region has a bit per pixel."""
    index, blobs = [], []
    for bscan in sorted(by_bscan):
        for key, mark in sorted(by_bscan[bscan].items()):
            index.append([bscan, *key, mark.values.shape, mark.corner, mark.answer, mark.by])
            blobs.append((np.packbits(mark.values) if key.kind == "region" else mark.values.astype("<f4")).tobytes())
    return b"".join([json.dumps(index).encode(), b"\0", *blobs]) if index else b""


def decode(data: bytes, shape: tuple[int, ...]) -> dict[int, Marks]:
    """The inverse of `encode`, for a scan of this shape.

    Raises:
        ValueError: If a mark does not fit the scan.
    """
    index, _, blobs = data.partition(b"\0")
    by_bscan: dict[int, dict[Key, Mark]] = {}
    offset = 0
    for bscan, kind, label_id, size, corner, given, by in json.loads(index or "[]"):
        if not (0 <= bscan < shape[0] and min(*size, *corner) >= 0 and _fits(kind, size, corner, shape)):
            raise ValueError(f"the marks of {label_id} do not fit the scan")
        count = math.prod(size)
        if kind == "region":
            stored = np.frombuffer(blobs, np.uint8, math.ceil(count / 8), offset)
        else:
            stored = np.frombuffer(blobs, "<f4", count, offset)
        values = np.unpackbits(stored, count=count).view(bool) if kind == "region" else stored.astype(np.float32)
        by_bscan.setdefault(bscan, {})[Key(kind, label_id)] = Mark(values.reshape(size), tuple(corner), given, by)
        offset += stored.nbytes
    return dict(by_bscan)


def _fits(kind: str, size: list[int], corner: list[int], shape: tuple[int, ...]) -> bool:
    if kind == "region":
        return all(start + side <= most for start, side, most in zip(corner, size, shape[1:], strict=True))
    return {"boundary": size == [shape[2]], "point": size[1:] == [2], "answer": size == [0]}.get(kind, False)
