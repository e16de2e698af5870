"""Everything about an exam but its arrays, as plain data. The exam file, the journal and undo all store this."""

from dataclasses import asdict
from typing import Any

from oct_studio.core.exam import Details, Exam
from oct_studio.core.geometry import Circle, Geometry, Line
from oct_studio.core.labels import LabelSet

Header = dict[str, Any]


def describe(exam: Exam) -> Header:
    return {
        "details": asdict(exam.details),
        "scans": [
            {
                "geometry": asdict(scan.geometry),
                "label_sets": {
                    name: {"author": labels.author, "note": labels.note}
                    for name, labels in scan.label_sets.items()
                },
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
    """Make the exam match the header. Label sets that it lacks are added blank, and others removed."""
    exam.details = Details(**header["details"])
    for scan, record in zip(exam.scans, header["scans"], strict=True):
        geometry = geometry_from(record["geometry"])
        if geometry != scan.geometry:
            scan.geometry = geometry
        scan.label_sets = {
            name: scan.label_sets.get(name) or LabelSet.blank(scan.shape) for name in record["label_sets"]
        }
        for name, about in record["label_sets"].items():
            vars(scan.label_sets[name]).update(author=about["author"], note=about["note"])
    for thickness_map, record in zip(exam.maps, header["maps"], strict=True):
        vars(thickness_map).update(with_tuples(record))
