"""What a series needs of each exam, cached so that a second run reads no cube and segments nothing."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from oct_studio import __version__
from oct_studio.core import header
from oct_studio.core.exam import Details, Exam, Layer
from oct_studio.core.field import VisualField
from oct_studio.core.finding import ARTIFACT_MARKS
from oct_studio.core.progress import Progress
from oct_studio.formats import reading
from oct_studio.formats.store import document
from oct_studio.learn import cards
from oct_studio.measure.settings import Settings
from oct_studio.pipeline.cache import Cache, digest
from oct_studio.pipeline.prepare import SEGMENTER, labeller_of, prepare, relabelled

if TYPE_CHECKING:
    from oct_studio.measure.progression.scan_summary import ScanSummary
    from oct_studio.pipeline.study import Input

Value = TypeVar("Value")


@dataclass(frozen=True)
class ExamIndex:
    """What is known of an exam before it is measured.

    Attributes:
        details: Whose eye it is, and when.
        fingerprint: A checksum of its pixels.
        content: A hash of all that its thickness rests on.
        labeller: As `labeller_of` gives it.
        patterns: Those of its scans.
        fields: The tests that are attached to it.
    """

    details: Details
    fingerprint: str
    content: str
    labeller: tuple[str, ...] | None
    patterns: tuple[str, ...]
    fields: list[VisualField]


def index_of(one: "Input", settings: Settings) -> ExamIndex:
    """The file is read only if it, its unsaved edits or what is stated of it have changed since it last was."""

    def make() -> ExamIndex:
        exam = one.load()
        patterns = tuple("circle" if scan.geometry.circles else scan.geometry.pattern for scan in exam.scans)
        labeller = labeller_of(exam, settings)
        return ExamIndex(exam.details, reading.fingerprint(exam), _content(exam), labeller, patterns, exam.fields)

    if one.exam is not None or one.problem or not (stamp := document.stamp(one.path)):
        return make()
    key = digest(str(one.path), one.facts, one.row.cells.get("device"), one.override, settings.label_set)
    return _cached(ExamIndex, key, stamp, make)


def summaries_of(
    one: "Input", index: ExamIndex, settings: Settings, relabel: bool, layer: Layer | None, progress: Progress
) -> "list[ScanSummary]":
    """`summarize` of an exam's work-up. With `relabel`, the present model labels it, and hand edits are kept."""
    from oct_studio.measure.progression.scan_summary import ScanSummary  # `Study` need not load what measures.

    def make() -> list[ScanSummary]:
        from oct_studio.measure.progression.summarize import summarize

        exam = relabelled(one.load(), settings, progress) if relabel else one.load()
        return summarize(prepare(exam, settings, progress), layer)

    details = index.details
    if one.exam is not None and not index.patterns:
        summaries = make()
    else:
        model = cards.model_version(cards.model_folder(SEGMENTER, settings.segment_model)) if relabel else ""
        key = digest(index.fingerprint, details.date, index.labeller, layer)
        stamp = digest(index.content, model, replace(settings, device="auto", reference="auto"))
        summaries = _cached(list[ScanSummary], key, stamp, make)
    key, path = f"{details.date} {index.fingerprint}", "" if one.path == Path() else str(one.path)
    return [replace(summary, details=details, key=key, name=one.name, path=path) for summary in summaries]


def _content(exam: Exam) -> str:
    bare = replace(exam, details=replace(exam.details, patient=None, age=None, origins={}), fields=[], findings={})
    arrays = [array for scan in exam.scans for labels in scan.label_sets.values() for array in labels.arrays.values()]
    if marks := exam.findings.get(ARTIFACT_MARKS):
        arrays += marks.arrays.values()
    logs = [labels.log for scan in exam.scans for labels in scan.label_sets.values()]
    return digest(header.describe(bare), logs, [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays])


def _cached(kind: type[Value], key: str, stamp: str, make: Callable[[], Value]) -> Value:
    import msgspec

    stamp = digest(stamp, __version__)
    with Cache("series") as cache:
        if packed := cache.get(key, stamp):
            try:
                return msgspec.msgpack.decode(packed, type=kind, dec_hook=_unpack_array)
            except (msgspec.DecodeError, ValueError):
                pass  # A damaged entry is made anew.
        value = make()
        cache.put(key, stamp, msgspec.msgpack.encode(value, enc_hook=_pack_array))
        return value


def _pack_array(array: np.ndarray | np.generic) -> Any:
    return array.item() if isinstance(array, np.generic) else (array.dtype.str, array.shape, array.tobytes())


def _unpack_array(kind: type, packed: Any) -> np.ndarray:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()
