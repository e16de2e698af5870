"""A named set of labels for one scan."""

import json
import threading
import zlib
from dataclasses import dataclass, field
from enum import IntFlag
from functools import cache
from typing import Any

import numpy as np

from oct_studio.core import boundaries, extras, surfaces, threads
from oct_studio.core.extras import Marks
from oct_studio.core.log import BMO, GRADABLE, UNGRADABLE, LogEntry
from oct_studio.core.tissues import SURFACES, top_of

#: Below this, the views point an A-scan out for review.
LOW_CONFIDENCE = 0.8
#: In `LabelSet.drawn`: the bits of all seven surfaces, and the bit which says that those are recorded.
ALL_DRAWN, RECORDED = np.uint16(0x7F), np.uint16(0x80)
#: There too: someone erased labels; and the labeller had withheld the A-scan before someone marked it as ungradable.
ERASED, WAS_WITHHELD = np.uint16(0x100), np.uint16(0x200)


class Source(IntFlag):
    """Who labelled an A-scan. A corrected one has `HAND` beside its first source.

    It also has `SPREAD` if the correction was carried over from other B-scans.
    """

    NONE = 0
    DEVICE = 1
    MODEL = 2
    HAND = 4
    SIMULATOR = 8
    IMPORTED = 16
    SPREAD = 32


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
        "drawn": ((bscans, ascans), np.uint16),
    }


@dataclass(eq=False)
class LabelSet:
    """Tissue numbers `(bscan, depth, ascan)` and what is known of each A-scan and B-scan.

    `confidence` runs from 0 to 1. `bmo` holds up to two ends of Bruch's membrane per B-scan, as (A-scan,
    depth) in pixels. In both, NaN is unknown. `log` has the changes to each B-scan, oldest first. `version` tells
    apart the weights and releases of the model that is the `author`. After writing to `volume`, call `touch`.
    Other threads may trace and pack meanwhile.

    Bit `i` of `drawn` is set where someone drew surface `i`. An edit vouches only for that: in an A-scan that is not
    `gradable`, the other surfaces stay withheld. `extras` has the marks of a study's protocol, by B-scan.
    """

    volume: np.ndarray
    source: np.ndarray
    confidence: np.ndarray
    gradable: np.ndarray
    reviewed: np.ndarray
    bmo: np.ndarray
    drawn: np.ndarray
    author: str = ""
    note: str = ""
    version: str = ""
    log: dict[int, tuple[LogEntry, ...]] = field(default_factory=dict)
    extras: dict[int, Marks] = field(default_factory=dict)
    _surfaces: np.ndarray = field(init=False, repr=False)
    _in_order: np.ndarray = field(init=False, repr=False)
    _traced: np.ndarray = field(init=False, repr=False)
    _packed: dict[int, bytes] = field(init=False, repr=False, default_factory=dict)
    _locks: list[threading.Lock] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        bscans, _, ascans = self.volume.shape
        self._surfaces = np.empty((bscans, len(SURFACES), ascans), np.float32)
        self._in_order = np.empty((bscans, ascans), bool)
        self._traced = np.zeros(bscans, bool)
        self._locks = [threading.Lock() for _ in range(bscans)]

    @classmethod
    def of(cls, volume: np.ndarray, source: Source, author: str = "", note: str = "") -> "LabelSet":
        """Labels from one source: all gradable, none reviewed."""
        layout = array_layout(volume.shape)
        arrays: dict[str, Any] = {name: volume if name == "volume" else np.zeros(*layout[name]) for name in layout}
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

    @property
    def has_own_work(self) -> bool:
        """Whether it holds anything that segmenting would not give again."""
        came_reviewed = (self.source & (Source.IMPORTED | Source.SIMULATOR).value).any(axis=1)
        return bool(self.log or self.extras) or bool(self.by_hand.any()) or bool((self.reviewed & ~came_reviewed).any())

    def record(self, bscan: int, change: LogEntry) -> None:
        self.log[bscan] = (*self.log.get(bscan, ()), change)

    def reasons(self, bscan: int) -> np.ndarray:
        """For each A-scan, why someone marked it as ungradable, or an empty string."""
        reasons = np.full(self.volume.shape[2], "", object)
        for change in self.log.get(bscan, ()):
            if change.what in (UNGRADABLE, GRADABLE):
                reasons[change.start : change.stop] = change.reason
        return reasons

    def part(self, bscans: slice = np.s_[:]) -> "LabelSet":
        """A copy of some B-scans, or of all."""
        arrays: dict[str, Any] = {name: array[bscans].copy() for name, array in self.arrays.items()}
        made = LabelSet(**arrays, author=self.author, note=self.note, version=self.version)
        numbers = list(enumerate(range(len(self.volume))[bscans]))
        made.log = {new: self.log[old] for new, old in numbers if old in self.log}
        made.extras = {new: self.extras[old] for new, old in numbers if old in self.extras}
        made._packed = {new: tissues for new, old in numbers if (tissues := self._packed.get(old))}
        made._traced[:] = self._traced[bscans]
        made._surfaces[:], made._in_order[:] = self._surfaces[bscans], self._in_order[bscans]
        return made

    def touch(self, bscan: int) -> None:
        """Forget what was derived from a B-scan's `volume`."""
        with self._locks[bscan]:
            self._traced[bscan] = False
            self._packed.pop(bscan, None)

    def traced(self, bscan: int) -> tuple[np.ndarray, np.ndarray]:
        """`surfaces.trace` of one B-scan, remembered."""
        with self._locks[bscan]:
            if not self._traced[bscan]:
                self._surfaces[bscan], self._in_order[bscan] = surfaces.trace(self.volume[bscan])
                self._traced[bscan] = True
        return self._surfaces[bscan], self._in_order[bscan]

    def vouched(self, bscan: int) -> np.ndarray:
        """`(7, ascan)`: the surfaces that are not withheld. An ungradable mark withholds even drawn ones."""
        drawn = surfaces.from_bits(self.drawn[bscan])
        return self.gradable[bscan] | (drawn & (self.reasons(bscan) == "") if drawn.any() else drawn)

    def lines(self, bscan: int) -> np.ndarray:
        """One B-scan of `surfaces`."""
        return np.where(self.vouched(bscan), self.traced(bscan)[0], np.float32(np.nan))

    def surfaces(self) -> np.ndarray:
        """`(bscan, 7, ascan)` in rows; NaN where unknown or withheld."""
        for bscan in np.flatnonzero(~self._traced).tolist():
            self.traced(bscan)
        lines = np.where(self.gradable[:, None], self._surfaces, np.float32(np.nan))
        for bscan in np.flatnonzero((self.drawn * ~self.gradable).any(axis=1)).tolist():
            lines[bscan] = self.lines(bscan)
        return lines

    def _gradable_unmarked(self, bscan: int) -> np.ndarray:
        """A row of `gradable` as it would be with its ungradable marks lifted."""
        return self.gradable[bscan] | ((self.reasons(bscan) != "") & (self.drawn[bscan] & WAS_WITHHELD == 0))

    def drawn_bits(self, bscan: int) -> np.ndarray:
        """A row of `drawn`, completed for hand work that did not record it: from the log, or else as all surfaces."""
        unrecorded = self.by_hand[bscan] & self._gradable_unmarked(bscan) & (self.drawn[bscan] & RECORDED == 0)
        logged = np.zeros_like(self.drawn[bscan])
        for change in self.log.get(bscan, ()):
            logged[change.start : change.stop] |= sum(1 << surface for surface in change.surfaces) & 0x7F
        erased = np.where(self.source[bscan] & (Source.MODEL | Source.SIMULATOR).value, ERASED, np.uint16(0))
        return np.where(unrecorded, np.where(logged, logged, ALL_DRAWN) | erased | RECORDED, self.drawn[bscan])

    def thickness_px(self, tissue: int) -> np.ndarray:
        """`(bscan, ascan)`, along the A-scan; NaN where missing, 0 where the tissue is absent."""
        lines = self.surfaces()
        return lines[:, top_of(tissue) + 1] - lines[:, top_of(tissue)]

    def pack(self, bscan: int, **instead: Any) -> bytes:
        """Everything about one B-scan, for undo and the journal; perhaps with another `log`, `marks` or small arrays.

        The tissues are one zlib stream and the rest a second, so that a change to the rest is cheap. The second has
        the small arrays, the log as JSON, a zero byte, and then what journal format 4 added: `drawn` and the marks.
        """
        rows = {
            name: np.asarray(instead.get(name, a[bscan]), a.dtype).tobytes() for name, a in self._small_arrays.items()
        }
        added = rows.pop("drawn") + extras.encode({0: instead.get("marks", self.extras.get(bscan, {}))})
        log = json.dumps(instead.get("log", self.log.get(bscan, ()))).encode()
        return self._packed_tissues(bscan) + zlib.compress(b"".join([*rows.values(), log, b"\0", added]), 1)

    def pack_marked(self, bscan: int, marks: Marks, change: LogEntry) -> bytes:
        """`pack`, with these marks added or replaced, and the change logged."""
        return self.pack(bscan, marks={**self.extras.get(bscan, {}), **marks}, log=(*self.log.get(bscan, ()), change))

    def _packed_tissues(self, bscan: int) -> bytes:
        with self._locks[bscan]:
            if bscan not in self._packed:
                image = self.volume[bscan]
                self._packed[bscan] = zlib.compress(image.tobytes(), 1) if image.any() else _packed_blank(image.size)
            return self._packed[bscan]

    def prepare(self) -> None:
        """Trace and pack every B-scan now, on all cores, so that measuring and editing need not."""
        todo = [b for b in range(len(self.volume)) if not (self._traced[b] and b in self._packed)]
        threads.for_each(lambda bscan: (self.traced(bscan), self._packed_tissues(bscan)), todo)

    @property
    def _small_arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in self.arrays.items() if array is not self.volume}

    def unpack(self, bscan: int, packed: bytes) -> None:
        with self._locks[bscan]:
            if (tissues := self._packed.pop(bscan, None)) and packed.startswith(tissues):
                rest = b""
            else:
                stream, image = zlib.decompressobj(), self.volume[bscan]
                data = stream.decompress(packed)
                image[:] = np.frombuffer(data, np.uint8, image.size).reshape(image.shape)
                tissues, rest = packed[: -len(stream.unused_data)], data[image.size :]
                self._traced[bscan] = False
            if not rest:  # A journal of format version 1 has one stream for all, and no log.
                self._packed[bscan], rest = tissues, zlib.decompress(packed[len(tissues) :])
        offset = 0
        for array in (self.source, self.confidence, self.gradable, self.reviewed, self.bmo):
            part = array[bscan : bscan + 1]
            part[:] = np.frombuffer(rest, array.dtype, part.size, offset).reshape(part.shape)
            offset += part.nbytes
        log, _, added = rest[offset:].partition(b"\0")
        self.drawn[bscan] = np.frombuffer(added, np.uint16, self.drawn.shape[1]) if added else 0
        self.extras.pop(bscan, None)
        if marks := extras.decode(added[self.drawn[bscan].nbytes :], self.volume.shape):
            self.extras[bscan] = marks[0]
        self.log.pop(bscan, None)
        if rows := json.loads(log or "[]"):
            self.log[bscan] = tuple(map(LogEntry.from_row, rows))

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel between processes with the tissues packed, at a fiftieth of their size, and already traced."""
        self.prepare()
        tissues, traces = [], (np.empty_like(self._surfaces), np.empty_like(self._in_order))
        for bscan in range(len(self.volume)):
            tissues.append(self._packed_tissues(bscan))
            traces[0][bscan], traces[1][bscan] = self.traced(bscan)
        rest = {
            **self._small_arrays,
            "author": self.author,
            "note": self.note,
            "version": self.version,
            "log": dict(self.log),
            "extras": dict(self.extras),
        }
        return _arrived, (self.volume.shape, tissues, traces, rest)

    def keep_hand_edits(self, earlier: "LabelSet", and_reviewed: bool) -> None:
        """Take over what was drawn, erased and marked in `earlier`, and perhaps its reviewed B-scans whole.

        Surfaces that nobody drew stay as they are here, unless a drawn one pushes them.
        """
        self.reviewed[:] = earlier.reviewed & and_reviewed
        self.log, self.extras = dict(earlier.log), self.extras | earlier.extras
        if self.reviewed.all():
            self.author, self.note, self.version = earlier.author, earlier.note, earlier.version
        for bscan in np.flatnonzero(self.reviewed).tolist():
            self.unpack(bscan, earlier.pack(bscan))
        for bscan in np.flatnonzero(earlier.by_hand.any(axis=1) & ~self.reviewed).tolist():
            self._keep_drawn(earlier, bscan)
        for bscan, changes in self.log.items():
            marked = self.reasons(bscan) != ""
            if not self.reviewed[bscan]:
                self.drawn[bscan, marked & ~self.gradable[bscan]] |= WAS_WITHHELD
            self.gradable[bscan, marked] = False
            if any(change.what == BMO for change in changes):
                self.bmo[bscan] = earlier.bmo[bscan]

    def _keep_drawn(self, earlier: "LabelSet", bscan: int) -> None:
        columns = earlier.by_hand[bscan]
        new, old = self.volume[bscan][:, columns], earlier.volume[bscan][:, columns]
        source, bits = earlier.source[bscan, columns], earlier.drawn_bits(bscan)[columns] & ~WAS_WITHHELD
        lines, in_order = (array[..., columns] for array in earlier.traced(bscan))
        redrawn = boundaries.redrawn(new, old, surfaces.from_bits(bits))
        redrawn[(old == 0) & (bits & ERASED > 0)] = 0
        # What the present labeller withholds is released only by a line that someone drew, and not by spreading.
        unvouched = surfaces.to_bits(np.isnan(lines) | (source & Source.SPREAD.value > 0)).astype(np.uint16)
        bits = np.where(self.gradable[bscan, columns], bits, bits & ~unvouched)
        # Surfaces cannot describe tissues that are out of order, nor paint between a device's few lines.
        is_whole = ~in_order | ((self.source[bscan, columns] & Source.MODEL.value == 0) & ~new.all(axis=0))
        was_gradable = earlier._gradable_unmarked(bscan)[columns]
        is_overruled = was_gradable & (bits & ALL_DRAWN == ALL_DRAWN)
        self.volume[bscan][:, columns] = np.where(is_whole, old, redrawn)
        hand = source & (Source.HAND | Source.SPREAD).value
        self.source[bscan, columns] = np.where(is_whole, source, hand | self.source[bscan, columns])
        gradable = self.gradable[bscan, columns] | is_overruled
        self.gradable[bscan, columns] = np.where(is_whole, was_gradable, gradable)
        self.drawn[bscan, columns], self.confidence[bscan, columns] = bits, earlier.confidence[bscan, columns]
        self.touch(bscan)

    def keep_withheld(self, earlier: "LabelSet") -> None:
        """For imported labels: a surface that `earlier` withheld stays so in a B-scan where it came back unchanged."""
        for bscan in np.flatnonzero(~earlier.gradable.all(axis=1)).tolist():
            columns = ~earlier.gradable[bscan]
            new, old = self.traced(bscan)[0][:, columns], earlier.traced(bscan)[0][:, columns]
            is_new = ((new != old) & ~np.isnan(new)).any(axis=1, keepdims=True)
            if (~is_new & ~np.isnan(new)).any():
                self.gradable[bscan, columns] = False
                self.drawn[bscan, columns] = surfaces.to_bits(is_new | earlier.vouched(bscan)[:, columns]) | RECORDED


@cache
def _packed_blank(size: int) -> bytes:
    return zlib.compress(bytes(size), 1)


def _arrived(shape: tuple[int, ...], tissues: list[bytes], traces: tuple[np.ndarray, ...], rest: dict) -> LabelSet:
    labels = LabelSet(np.empty(shape, np.uint8), **rest)

    def inflate(bscan: int) -> None:
        image = labels.volume[bscan]
        image[:] = np.frombuffer(zlib.decompress(tissues[bscan], bufsize=image.size), np.uint8).reshape(image.shape)

    threads.for_each(inflate, range(shape[0]))
    labels._packed, labels._traced[:] = dict(enumerate(tissues)), True
    labels._surfaces, labels._in_order = traces
    return labels
