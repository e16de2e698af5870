"""A named set of labels for one scan."""

import zlib
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any

import numpy as np

from oct_studio.core import surfaces
from oct_studio.core.tissues import SURFACES, top_of

#: Below this, the views point an A-scan out for review.
LOW_CONFIDENCE = 0.8


class Source(IntFlag):
    """Who labelled an A-scan. A corrected one has `HAND` beside its first source."""

    NONE = 0
    DEVICE = 1
    MODEL = 2
    HAND = 4
    SIMULATOR = 8
    IMPORTED = 16


def array_layout(shape: tuple[int, ...]) -> dict[str, tuple[tuple[int, ...], type]]:
    """The shape and type of each array of a label set, for a scan of this shape."""
    bscans, _, ascans = shape
    return {
        "volume": (shape, np.uint8),
        "source": ((bscans, ascans), np.uint8),
        "confidence": ((bscans, ascans), np.float32),
        "gradable": ((bscans, ascans), np.bool_),
        "reviewed": ((bscans,), np.bool_),
        "bmo": ((bscans, 2, 2), np.float32),
    }


@dataclass(eq=False)
class LabelSet:
    """Tissue numbers `(bscan, depth, ascan)` and what is known of each A-scan and B-scan.

    `confidence` runs from 0 to 1. `bmo` holds up to two ends of Bruch's membrane per B-scan, as (A-scan,
    depth) in pixels. In both, NaN is unknown. After writing to `volume`, call `touch`.
    """

    volume: np.ndarray
    source: np.ndarray
    confidence: np.ndarray
    gradable: np.ndarray
    reviewed: np.ndarray
    bmo: np.ndarray
    author: str = ""
    note: str = ""
    _surfaces: np.ndarray = field(init=False, repr=False)
    _in_order: np.ndarray = field(init=False, repr=False)
    _traced: np.ndarray = field(init=False, repr=False)
    _packed: dict[int, bytes] = field(init=False, repr=False, default_factory=dict)

    def __post_init__(self) -> None:
        bscans, _, ascans = self.volume.shape
        self._surfaces = np.empty((bscans, len(SURFACES), ascans), np.float32)
        self._in_order = np.empty((bscans, ascans), bool)
        self._traced = np.zeros(bscans, bool)

    @classmethod
    def of(cls, volume: np.ndarray, source: Source, author: str = "", note: str = "") -> "LabelSet":
        """Labels from one source: all gradable, none reviewed."""
        arrays: dict[str, Any] = {name: np.zeros(*spec) for name, spec in array_layout(volume.shape).items()}
        arrays["volume"] = volume
        arrays["source"][:] = source
        arrays["gradable"][:] = True
        arrays["confidence"][:] = arrays["bmo"][:] = np.nan
        return cls(**arrays, author=author, note=note)

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "LabelSet":
        return cls.of(np.zeros(shape, np.uint8), Source.NONE)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in array_layout(self.volume.shape)}

    @property
    def by_hand(self) -> np.ndarray:
        return (self.source & Source.HAND.value) > 0

    def touch(self, bscan: int) -> None:
        """Forget what was derived from a B-scan's labels."""
        self._traced[bscan] = False
        self._packed.pop(bscan, None)

    def traced(self, bscan: int) -> tuple[np.ndarray, np.ndarray]:
        """`surfaces.trace` of one B-scan, remembered."""
        if not self._traced[bscan]:
            self._surfaces[bscan], self._in_order[bscan] = surfaces.trace(self.volume[bscan])
            self._traced[bscan] = True
        return self._surfaces[bscan], self._in_order[bscan]

    def surfaces(self) -> np.ndarray:
        """`(bscan, 7, ascan)` in rows; NaN where unknown or ungradable."""
        for bscan in np.flatnonzero(~self._traced).tolist():
            self.traced(bscan)
        return np.where(self.gradable[:, None], self._surfaces, np.float32(np.nan))

    def thickness_px(self, tissue: int) -> np.ndarray:
        """`(bscan, ascan)`, along the A-scan; NaN where missing, 0 where the tissue is absent."""
        found = self.surfaces()
        return found[:, top_of(tissue) + 1] - found[:, top_of(tissue)]

    def pack(self, bscan: int) -> bytes:
        """Everything about one B-scan, compressed, for undo and the journal."""
        if bscan not in self._packed:
            self._packed[bscan] = zlib.compress(b"".join(a[bscan].tobytes() for a in self.arrays.values()), 1)
        return self._packed[bscan]

    def unpack(self, bscan: int, packed: bytes) -> None:
        data, offset = zlib.decompress(packed), 0
        for array in self.arrays.values():
            part = array[bscan : bscan + 1]
            part[:] = np.frombuffer(data, array.dtype, part.size, offset).reshape(part.shape)
            offset += part.nbytes
        self.touch(bscan)
        self._packed[bscan] = packed

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel between processes packed, which is a hundredth of the size and spares the window the packing."""
        return _unpacked, (self.volume.shape, [self.pack(b) for b in range(len(self.volume))], self.author, self.note)

    def keep_hand_edits(self, earlier: "LabelSet", and_reviewed: bool) -> None:
        """Take over the A-scans that were edited by hand in `earlier`, and perhaps its reviewed B-scans.

        A corrected model A-scan is kept whole, erasures too. In one that no model had labelled, the present
        labels fill the gaps between what was drawn.
        """
        self.reviewed[:] = earlier.reviewed & and_reviewed
        self.bmo[self.reviewed] = earlier.bmo[self.reviewed]
        if self.reviewed.all():
            self.author, self.note = earlier.author, earlier.note
        kept = earlier.by_hand | self.reviewed[:, None]
        for bscan in np.flatnonzero(kept.any(axis=1)).tolist():
            columns = kept[bscan]
            drawn, source = earlier.volume[bscan][:, columns], earlier.source[bscan, columns]
            whole = ((source & Source.MODEL.value) > 0) | self.reviewed[bscan]
            filled = self.volume[bscan][:, columns].clip(*surfaces.possible_tissues(drawn))
            self.volume[bscan][:, columns] = np.where(whole, drawn, filled)
            self.source[bscan, columns] = np.where(whole, source, source | self.source[bscan, columns])
            self.gradable[bscan, columns] = earlier.gradable[bscan, columns]
            self.confidence[bscan, columns] = earlier.confidence[bscan, columns]
            self.touch(bscan)


def _unpacked(shape: tuple[int, ...], bscans: list[bytes], author: str, note: str) -> LabelSet:
    labels = LabelSet.of(np.empty(shape, np.uint8), Source.NONE, author, note)
    for bscan, packed in enumerate(bscans):
        labels.unpack(bscan, packed)
    return labels
