"""Visual fields and rows of sectors, from their own files, each with whose eye it is."""

import codecs
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details
from oct_studio.core.facts import Facts
from oct_studio.core.field import VisualField
from oct_studio.core.parsing import UNKNOWN, DateOrder, parse_fact
from oct_studio.core.patient import patient_key
from oct_studio.formats import tables
from oct_studio.formats.fields import read_fields
from oct_studio.formats.fields.points import PointOrder
from oct_studio.formats.store import document
from oct_studio.formats.tables import sector_table
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline.cache import digest

if TYPE_CHECKING:
    from oct_studio.measure.progression.function import FieldTest
    from oct_studio.measure.progression.scan_summary import ScanSummary
    from oct_studio.pipeline.study import EyeSeries, Study


@dataclass(frozen=True)
class EyeTables:
    """The files that a user names besides the exams, and how to read those and the ones in the study's folders.

    Attributes:
        fields: Tables and DICOM files of visual fields.
        sectors: Tables of sectors.
        point_order: Of the left eyes in tables of fields.
        date_order: Of dates that do not settle their own.
        tests: Fields that are in memory.
        make_eyes: Whether an eye that has no exam is part of the study.
    """

    fields: tuple[Path, ...] = ()
    sectors: tuple[Path, ...] = ()
    point_order: PointOrder | None = None
    date_order: DateOrder | None = None
    tests: tuple[VisualField, ...] = ()
    make_eyes: bool = True


def join_tables(study: "Study", eyes: "list[EyeSeries]", flags: Facts, how: EyeTables) -> "list[EyeSeries]":
    """Give each test and row to its eye. One without a patient's code is the patient's, if the study has just one."""
    if not (study.tables or how.make_eyes):
        return eyes
    from oct_studio.measure.progression.function import FieldTest
    from oct_studio.pipeline.study import EyeSeries

    items: list[FieldTest | ScanSummary] = [FieldTest(test, "a field") for test in how.tests]
    failed, warnings = [], []
    named = dict.fromkeys(how.fields, read_tests) | dict.fromkeys(how.sectors, read_sectors)
    for path, read in named.items():
        try:
            items += read(path, flags, how)
        except UserError as error:
            failed.append(EyeSeries(None, None, rows=[Row(str(path), path)], problems=[f"{path}: {error}"]))
            warnings.append(f"{path.name} is not used: {error}")
    # An input that is no exam may be a table, or a folder of nothing else.
    strays = [eye for eye in eyes if how.make_eyes and not eye.inputs and eye.problems]
    given = [row.path for eye in strays for row in eye.rows if row.path.suffix.lower() in (*tables.SUFFIXES, ".dcm")]
    tabular = {place for path in named for place in (path.absolute(), *path.absolute().parents)}
    for path in [path for path in (*study.tables, *given) if path not in tabular]:
        try:
            if rows := read_either(path, flags, how):
                items += rows
                tabular |= {path, *path.parents}
        except UserError as error:
            study.skipped[path] = str(error)
            warnings.append(f"{path.name} is not used: {error}")
    eyes = [eye for eye in eyes if eye not in strays or not all(row.path in tabular for row in eye.rows)]

    owners = [(item, item.field if isinstance(item, FieldTest) else item.details) for item in items]
    people = {patient_key(one.patient): one.patient for one in (*(w for _, w in owners), *eyes) if one.patient}
    only = next(iter(people.values())) if len(people) == 1 else None
    known = {(patient_key(eye.patient), eye.eye): eye for eye in eyes if eye.patient or eye.inputs}
    for item, whose in owners:
        patient = whose.patient or only
        if (eye := known.get(key := (patient_key(patient), whose.eye))) is None and how.make_eyes:
            eye = known[key] = EyeSeries(patient, whose.eye, study.settings, rows=[Row(item.name, Path(item.path))])
            eyes.append(eye)
        if eye:
            eye.tests.append(item) if isinstance(item, FieldTest) else eye.sectors.append(item)
            study.skipped.pop(Path(item.path), None)
    for eye in eyes:
        eye.warnings += warnings
    return eyes + failed


def read_either(path: Path, flags: Facts, how: EyeTables) -> "list[FieldTest] | list[ScanSummary]":
    """The tests or the rows of sectors in a file. Empty for any other table, and for our own results.

    The last few are remembered until their files change.
    """
    return _read_either(path, flags, replace(how, tests=()), document.stamp(path))


@lru_cache(16)
def _read_either(path: Path, flags: Facts, how: EyeTables, stamp: str) -> "list[FieldTest] | list[ScanSummary]":
    with suppress(tables.NoColumn, OSError):
        with path.open("rb") as file:
            if file.read(16).removeprefix(codecs.BOM_UTF8).startswith(b"input,error,"):
                return []
        with suppress(tables.NoColumn):
            return read_tests(path, flags, how)
        return read_sectors(path, flags, how)
    return []


def read_tests(path: Path, flags: Facts, how: EyeTables) -> "list[FieldTest]":
    """Raises `tables.NoColumn` for another kind of table. The flags give what a test lacks."""
    from oct_studio.measure.progression.function import FieldTest

    fields = read_fields(path, flags.eye, how.point_order, how.date_order)
    fields = [replace(f, patient=f.patient or flags.patient, age=flags.age if f.age is None else f.age) for f in fields]
    return [FieldTest(field, path.name, str(path.absolute())) for field in fields]


def read_sectors(path: Path, flags: Facts, how: EyeTables) -> "list[ScanSummary]":
    """Raises `tables.NoColumn` for another kind of table. A row with a bad value has that as its `problem`."""
    from oct_studio.measure.progression.scan_summary import ScanSummary
    from oct_studio.measure.quality.plausibility import sectors_problem
    from oct_studio.measure.structure.profile import SCHEMES

    rows, widths = (
        sector_table.read_rows(path, date_order=how.date_order),
        [width for _, width in SCHEMES["sectors"].values()],
    )
    if 0 < sum(bool(parse_fact("patient", row.get("patient", ""))) for row in rows) < len(rows):
        raise UserError("Some of its rows name no patient, though others do. Give every row its patient.")
    summaries = []
    for row in rows:
        tables.check_fits(row)
        facts = {n: parse_fact(n, row.get(n, "")) or getattr(flags, n) for n in ("eye", "patient", "age", "date")}
        device = row.get("device", "")
        details = Details(**facts, device=None if device.lower() in UNKNOWN else device)
        try:
            values = {m: sector_table.thickness_um(row, m, ("G", *SCHEMES["sectors"])) for m in ("rnfl", "mrw")}
            for measure, (_, *sectors) in values.items():
                if np.isfinite(sectors).any() and (problem := sectors_problem(np.array(sectors), measure)):
                    raise UserError(problem)
        except UserError as error:
            summary = ScanSummary.unusable(details, str(error), "refused")
        else:
            means = {m: g if np.isfinite(g) else np.average(rest, weights=widths) for m, (g, *rest) in values.items()}
            thickness_um = np.array([values["rnfl"][1:]], np.float32)
            if np.isnan(thickness_um).all():  # The table has the mean alone.
                thickness_um[:] = means["rnfl"]
            sample = thickness_um[0] if np.ptp(thickness_um) > 0 else None
            known = {measure: float(um) for measure, um in means.items() if np.isfinite(um)}
            summary = ScanSummary(
                "sectors", details, thickness_um, float(np.isfinite(thickness_um).mean()), means_um=known, sample=sample
            )
        key = f"{details.date} {digest(summary.thickness_um.tolist())[:8]}"
        summaries.append(replace(summary, key=key, name=path.name, path=str(path.absolute())))
    return summaries
