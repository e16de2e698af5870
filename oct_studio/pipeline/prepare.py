"""The only door from an exam to its numbers: segment what needs it, then measure, check and judge."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from oct_studio.core import edits
from oct_studio.core.exam import WORKING_SET, Exam, Scan
from oct_studio.core.labels import LabelSet, Source
from oct_studio.core.progress import Progress, quiet
from oct_studio.core.tissues import Tissue
from oct_studio.learn import cards
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.plugin import registry
from oct_studio.plugin.contract import Result

if TYPE_CHECKING:
    from oct_studio.measure.workup import Workup

#: The id of the plugin that labels scans.
SEGMENTER = "segment"
#: Labels from a device, a file or a hand are measured as they are if they give the RNFL of this share of A-scans.
_ENOUGH_RNFL = 0.5


def prepare(
    exam: Exam, settings: Settings = DEFAULT_SETTINGS, progress: Progress = quiet, bscan: int | None = None
) -> "Workup":
    """Work an exam up. Every page, report, command and plugin gets its numbers from here.

    Args:
        exam: Its `scans_to_segment` are segmented first, and keep those labels. That imports torch, so the window
            has its worker run `segment_missing` beforehand.
        settings: How to measure.
        progress: Told how segmenting goes.
        bscan: Of several circle scans, the one to measure. By default, the one nearest `settings.circle_mm`.

    Returns:
        The work-up. A value that the exam does not cover, or that fails a check, is None, and `note` says why.
    """
    from oct_studio.measure.workup import Workup

    check_reference(settings)
    ensure_labels(exam, settings, progress)
    return Workup(exam, settings, bscan)


def check_reference(settings: Settings) -> None:
    """Refuse a reference that cannot be read, before the slow work of segmenting."""
    from oct_studio.measure import reference

    reference.choose(settings.reference)


def scans_to_segment(exam: Exam, settings: Settings = DEFAULT_SETTINGS) -> list[int]:
    """The indexes of the scans that must be segmented before they are measured."""
    if settings.label_set not in ("", WORKING_SET):
        return []
    return [index for index, scan in enumerate(exam.scans) if _lacks_labels(scan, settings.label_set)]


def _lacks_labels(scan: Scan, label_set: str) -> bool:
    """A device's lines may leave out the RNFL or the disc's opening, and a few marks by hand do not label a scan."""
    if (labels := scan.label_sets.get(label_set or scan.default_set or "")) is None:
        return True
    if (labels.source & (Source.MODEL | Source.SIMULATOR).value).any():
        return False
    is_for_rim = scan.geometry.pattern == "radial" and scan.geometry.circles
    if is_for_rim and labels.source.max() == Source.DEVICE and np.isnan(labels.bmo).all():
        return True
    return bool(np.isfinite(labels.thickness_px(Tissue.RNFL)).sum() < _ENOUGH_RNFL * labels.gradable.sum())


def segment_missing(exam: Exam, settings: Settings, progress: Progress = quiet) -> Result:
    """Labels for `scans_to_segment`. The exam is left as it is: `Result.edit` gives the change."""
    return _segment(exam, scans_to_segment(exam, settings), settings, progress)


def ensure_labels(exam: Exam, settings: Settings = DEFAULT_SETTINGS, progress: Progress = quiet) -> None:
    """Give labels to the exam's `scans_to_segment`, keeping what was done by hand."""
    if edit := segment_missing(exam, settings, progress).edit("Segment", exam):
        edits.apply(exam, edit)


def _segment(exam: Exam, indexes: list[int], settings: Settings, progress: Progress) -> Result:
    if not indexes:
        return Result()
    chosen = replace(exam, scans=[exam.scans[index] for index in indexes])
    options = {"model": settings.segment_model, "device": settings.device}
    result = registry.find(SEGMENTER).run(chosen, options, progress)
    return replace(result, label_sets={indexes[number]: labels for number, labels in result.label_sets.items()})


def labeller_of(exam: Exam, settings: Settings = DEFAULT_SETTINGS) -> tuple[str, ...] | None:
    """What made the labels that would be measured, exactly enough that visits which share it can be compared.

    Returns:
        Empty for an exam of maps alone. None if a scan lacks labels, or has those of a model whose version was not
        recorded, or if its scans differ.
    """
    if scans_to_segment(exam, settings):
        return None
    labellers = {_labeller(_measured_set(scan, settings)) for scan in exam.scans} or {()}
    return labellers.pop() if len(labellers) == 1 else None


def _measured_set(scan: Scan, settings: Settings) -> LabelSet | None:
    return scan.label_sets.get(settings.label_set or scan.default_set or "")


def _labeller(labels: LabelSet | None) -> tuple[str, ...] | None:
    if labels is None:
        return None
    sources = Source(int(np.bitwise_or.reduce(labels.source, axis=None))) & ~(Source.HAND | Source.SPREAD)
    return None if Source.MODEL in sources and not labels.version else (str(sources), labels.author, labels.version)


def needs_relabelling(labellers: Sequence[tuple[str, ...] | None], settings: Settings = DEFAULT_SETTINGS) -> bool:
    """Whether a series, given each visit's `labeller_of`, must go through `relabelled` to have one labeller.

    A label set that the user named is taken at their word.
    """
    distinct = set(labellers) - {()}
    return settings.label_set in ("", WORKING_SET) and (None in distinct or len(distinct) > 1)


def relabelled(exam: Exam, settings: Settings = DEFAULT_SETTINGS, progress: Progress = quiet) -> Exam:
    """A copy of the exam in which the present model labels every scan, so that no other labeller can make a trend.

    What was drawn or marked by hand is kept. B-scans that were only accepted are labelled anew.
    """
    version = cards.model_version(cards.model_folder(SEGMENTER, settings.segment_model))
    earlier = [scan.label_sets.get(scan.default_set or "") for scan in exam.scans]
    outdated = [index for index, labels in enumerate(earlier) if labels is None or labels.version != version]
    scans = list(exam.scans)
    for index, labels in _segment(exam, outdated, settings, progress).label_sets.items():
        if edited := earlier[index]:
            labels.keep_hand_edits(edited, and_reviewed=False)
        scans[index] = replace(scans[index], label_sets={WORKING_SET: labels})
    return replace(exam, scans=scans)
