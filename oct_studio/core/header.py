"""Everything about an exam but its large arrays, for the exam file, the journal and undo.

A header is plain data, except for its findings, which `to_json` and `with_findings` convert.
"""

import copy
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ENHANCED, Details, Exam, Part
from oct_studio.core.field import VisualField
from oct_studio.core.finding import Finding
from oct_studio.core.geometry import Circle, Geometry, Line
from oct_studio.core.labels import LabelSet
from oct_studio.core.records import to_plain

Header = dict[str, Any]


def vars_of(record: Any) -> dict[str, Any]:
    """Like `asdict` without its deep copy, which is slow for hundreds of paths."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def about(part: Part) -> dict[str, str]:
    return {"author": part.author, "note": part.note, "version": part.version}


def describe(exam: Exam) -> Header:
    return {
        "details": asdict(exam.details),
        "scans": [
            {
                "geometry": {**vars_of(scan.geometry), "paths": [vars_of(path) for path in scan.geometry.paths]},
                "parts": {name: about(part) for name, part in scan.parts.items()},
            }
            for scan in exam.scans
        ],
        "maps": [{name: value for name, value in vars_of(m).items() if name != "values"} for m in exam.maps],
        "fields": [field.record for field in exam.fields],
        "findings": dict(exam.findings),
    }


def to_json(value: object) -> str:
    """A header or a part of one. The arrays of its findings must be stored beside it."""
    return json.dumps(value, default=lambda part: part.record if isinstance(part, Finding) else to_plain(part))


def with_findings(header: Header, stored: Callable[[str], bytes]) -> Header:
    """A header that was read from JSON, with its findings made whole. `stored` gives an array's bytes by its key."""
    if "findings" not in header:
        return header
    return header | {"findings": {name: Finding.from_record(one, stored) for name, one in header["findings"].items()}}


def changes(old: Any, new: Any, where: tuple[str | int, ...] = ()) -> Iterator[list]:
    """How two headers differ: `[keys, value]` for each value that is new, and `[keys]` for each that is gone."""
    if where in (("scans",), ("maps",)):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        yield from ([[*where, key]] for key in old if key not in new)
        for key, value in new.items():
            yield from changes(old[key], value, (*where, key)) if key in old else [[[*where, key], value]]
    elif old != new:
        yield [list(where), new]


def with_changes(header: Header, changed: Iterable[list]) -> Header:
    """A copy of a header with `changes` made to it. The header may differ from the one that they were made to."""
    header = copy.deepcopy(header | {"findings": {}}) | {"findings": dict(header["findings"])}
    for (*parents, key), *value in changed:
        holder: Any = header
        for parent in parents:
            holder = holder.setdefault(parent, {}) if isinstance(holder, dict) else holder[parent]
        if value:
            holder[key] = value[0]
        else:
            holder.pop(key, None)
    return header


def with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    """Undo JSON's turning of tuples into lists."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}


def geometry_from(record: dict[str, Any]) -> Geometry:
    paths = tuple((Circle if "radius" in path else Line)(**with_tuples(path)) for path in record["paths"])
    return Geometry(**{**with_tuples(record), "paths": paths})


def restore(exam: Exam, header: Header) -> None:
    """Make the exam match the header. Parts that it lacks are added blank, and others removed."""
    exam.details = Details(**header["details"])
    for scan, record in zip(exam.scans, header["scans"], strict=True):
        geometry = geometry_from(record["geometry"])
        if geometry != scan.geometry:
            scan.geometry = geometry
        names = [name for name in record["parts"] if name != ENHANCED]
        scan.label_sets = {name: scan.label_sets.get(name) or LabelSet.blank(scan.shape) for name in names}
        wanted = ENHANCED in record["parts"]
        scan.enhanced = (scan.enhanced or Enhanced(np.zeros(scan.shape, np.uint8))) if wanted else None
        for name, part in scan.parts.items():
            part.author, part.note = (record["parts"][name].get(key, "") for key in ("author", "note"))
            part.version = record["parts"][name].get("version", "")
    for thickness_map, record in zip(exam.maps, header["maps"], strict=True):
        vars(thickness_map).update(with_tuples(record))
    if "findings" in header:  # A header of format version 1 has no findings, and holds no field's values.
        restore_results(exam, header)


def restore_results(exam: Exam, header: Header) -> None:
    exam.fields = [VisualField.from_record(record) for record in header["fields"]]
    exam.findings = dict(header["findings"])
