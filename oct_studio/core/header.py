"""Everything about an exam but its arrays, as plain data, for the exam file, the journal and undo."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from oct_studio.core.enhanced import Enhanced
from oct_studio.core.exam import ENHANCED, Details, Exam, Part
from oct_studio.core.geometry import Circle, Geometry, Line
from oct_studio.core.labels import LabelSet

Header = dict[str, Any]


def vars_of(record: Any) -> dict[str, Any]:
    """Like `asdict` without its deep copy, which is slow for hundreds of paths."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def about(part: Part) -> dict[str, str]:
    return {"author": part.author, "note": part.note}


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
        "maps": [{"size_mm": m.size_mm, "layer": m.layer, "disc_centre": m.disc_centre} for m in exam.maps],
        "fields": [{"pattern": field.pattern} for field in exam.fields],
    }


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
            part.author, part.note = record["parts"][name]["author"], record["parts"][name]["note"]
    for thickness_map, record in zip(exam.maps, header["maps"], strict=True):
        vars(thickness_map).update(with_tuples(record))
