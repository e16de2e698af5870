"""Find the scans of a study that were renamed or moved after someone had started to grade them."""

from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.formats.tables.manifest import Row
from oct_studio.measure.settings import DEFAULT_SETTINGS
from oct_studio.pipeline.study import Input
from oct_studio.pipeline.summaries import index_of


def under_first_names(sources: dict[str, Path], gradings: dict[str, Path]) -> dict[str, Path]:
    """The scans by name, where one that was renamed has the name that its gradings are filed under.

    A scan that nobody has started takes the place of one that is gone, if their pixels are the same. A copy of a scan
    that is still there stays an exam of its own. No file is read unless a scan is gone.

    Args:
        sources: Each scan, by its path in the study's folder.
        gradings: One grading's file for each exam that was started, by the exam's name.
    """
    gone, first_names = dict[str, list[str]](), dict[str, str]()
    for name in sorted(gradings.keys() - sources.keys()):
        if pixels := _fingerprint(gradings[name]):
            gone.setdefault(pixels, []).append(name)
    for name in sorted(sources.keys() - gradings.keys()):
        if any(gone.values()) and (same := gone.get(_fingerprint(sources[name]))):
            first_names[name] = same.pop(0)
    return {first_names.get(name, name): path for name, path in sources.items()}


def _fingerprint(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        return index_of(Input(Row(path.name, path)), DEFAULT_SETTINGS).fingerprint
    except UserError:
        return ""
