"""`oct-studio fields`: the commands on measured fields, sector tables and cohorts. See docs/reference/commands.md."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from oct_studio import api
from oct_studio.commands import arguments as flags
from oct_studio.commands.console import print_record, print_tally
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details
from oct_studio.core.field import VisualField
from oct_studio.core.parsing import DateOrder, parse_fact
from oct_studio.core.patient import patient_key
from oct_studio.core.records import to_plain
from oct_studio.formats import reading, tables
from oct_studio.formats.fields import fields_of, read_fields, with_fields
from oct_studio.formats.store import document, patient_record
from oct_studio.formats.store.patient_record import Anchor
from oct_studio.formats.tables.sector_table import read_rows
from oct_studio.measure.perimetry import RELIABLE_UP_TO, analyse, is_reliable
from oct_studio.measure.progression.identity import misfits
from oct_studio.pipeline.output import Destination, check_table_free
from oct_studio.pipeline.tasks import Record, failure
from oct_studio_plugins.field.parameters import TASK
from oct_studio_plugins.field.progression import dated_fields, progression_of
from oct_studio_plugins.field.train import commands as study_commands
from oct_studio_plugins.field.train.commands import add_point_order, add_shortest

Arguments = argparse.Namespace


def add_commands(parser: argparse.ArgumentParser) -> flags.Run:
    commands = parser.add_subparsers(metavar="ACTION", required=True)

    def add(name: str, act: flags.Run) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=act.__doc__, description=act.__doc__)
        command.add_argument("--json", action="store_true", help="print JSON lines")
        command.set_defaults(act=act)
        return command

    show, attach, follow = add("show", _show), add("attach", _attach), add("progression", _progression)
    attach.add_argument("exam", type=Path, metavar="EXAM", help="an exam, scan or map")
    for command in (show, attach, follow):
        command.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a table, a DICOM or an exam file")
        add_point_order(command)
        command.add_argument("--date-order", choices=get_args(DateOrder), help="of a table whose dates do not show it")
    for command in (show, follow):
        command.add_argument("--eye", default="", metavar="OD|OS", help="of tests that name none")
        command.add_argument("--age", default="", help="in years, for tests that give none")
    attach.add_argument("--test", type=int, nargs="+", metavar="N", help="attach these, as show numbers them")
    flags.add_output(attach, required=True)
    flags.add_facts(attach)
    add_shortest(follow)
    follow.add_argument("--years-apart", type=float, metavar="YEARS", help="for undated tests, in the file's order")
    follow.add_argument("--baseline", default="", metavar="DATE", help="follow from this date on, as after surgery")
    follow.add_argument("--leave-out", nargs="+", default=[], metavar="DATE", help="the tests of these days")
    predict = add("predict", _predict)
    predict.add_argument("table", type=Path, metavar="CSV", help="with columns T, TS, NS, N, NI and TI in µm")
    predict.set_defaults(options=flags.add_parameters(predict, TASK, ("model", "device", "method", "forecast")))
    for command, each in ((show, "test"), (follow, "eye"), (predict, "row")):
        flags.add_csv(command, each)
        command.add_argument("--force", action="store_true", help="replace that table")
    study_commands.add_commands(add)
    return lambda arguments: arguments.act(arguments)


def _print(records: Iterator[Record], arguments: Arguments) -> bool:
    """With `--csv`, write them there, and print only the failures."""
    target, printed = vars(arguments).get("csv"), []
    if target:
        check_table_free(target, arguments.force, vars(arguments).get("files") or [arguments.table], None)
    for record in records:
        if arguments.json or record["error"] or not target:
            print_record(record, arguments.json)
        printed.append(record)
    if target:
        tables.write_records(printed, target)
        if not arguments.json:
            print_tally(printed, target)
    return not any(record["error"] for record in printed)


def _attempt(name: str, work: Callable[..., Record], *given: Any) -> Record:
    try:
        return {"input": name, "error": None, **work(*given)}
    except UserError as error:
        return failure(name, error)


def _read(path: Path, eye: Any, arguments: Arguments) -> list[VisualField]:
    if not (path.is_file() and reading.is_hdf5(path)):
        return read_fields(path, eye, arguments.point_order, arguments.date_order)
    if fields := dated_fields(api.load(path)):
        return fields
    raise UserError("This exam has no visual field.")


def _each_file(arguments: Arguments) -> Iterator[tuple[Path, list[VisualField] | UserError]]:
    facts = api.Facts(eye=parse_fact("eye", arguments.eye), age=parse_fact("age", arguments.age))
    Details(age=facts.age)  # Refuses an impossible age.
    for path in arguments.files:
        try:
            fields = _read(path, facts.eye, arguments)
        except UserError as error:
            yield path, error
        else:
            yield path, [replace(field, age=facts.age) if field.age is None else field for field in fields]


def _indices(number: int, field: VisualField) -> Record:
    analysis = analyse(field)
    if analysis is None:
        raise UserError(f"Test {number} needs an age (--age) or total deviations, and nine tenths of its points.")
    about = {name: getattr(field, name) for name in ("patient", "eye", "date", "age", "pattern", *RELIABLE_UP_TO)}
    return {"test": number, **about, "reliable": is_reliable(field), "printed": field.printed, **analysis.values}


def _show(arguments: Arguments) -> bool:
    """Give each test's deviations, indices, criteria and reliability."""

    def records() -> Iterator[Record]:
        for path, fields in _each_file(arguments):
            if isinstance(fields, UserError):
                yield failure(str(path), fields)
            else:
                yield from (_attempt(str(path), _indices, *test) for test in enumerate(fields, 1))

    return _print(records(), arguments)


def _progression(arguments: Arguments) -> bool:
    """Say whether each eye's field is getting worse, and how fast."""

    def records() -> Iterator[Record]:
        eyes: dict[tuple, list[tuple[Path, VisualField]]] = {}
        for path, fields in _each_file(arguments):
            if isinstance(fields, UserError):
                yield failure(str(path), fields)
                continue
            for field in fields:  # Tests without a patient's code are one person's only within one file.
                eyes.setdefault((patient_key(field.patient) or path, field.eye), []).append((path, field))
        for tests in eyes.values():
            path, first = tests[0]
            record = _attempt(str(path), _follow, tests, arguments)
            whose = ", ".join(filter(None, (first.patient, first.eye))) or "Its tests"
            error = record["error"] and f"{whose}: {record['error']}"
            yield {**record, "error": error, "patient": first.patient, "eye": first.eye}

    return _print(records(), arguments)


def _follow(tests: list[tuple[Path, VisualField]], arguments: Arguments) -> Record:
    """One eye's tests, each with its file, by its patient record and the flags."""
    fields, (_, first) = [field for _, field in tests], tests[0]
    if arguments.years_apart:
        if any(field.date or field.day is not None for field in fields):
            raise UserError("These tests have times of their own, so --years-apart does not apply.")
        fields = [replace(field, day=365.25 * arguments.years_apart * i) for i, field in enumerate(fields)]
    paths = dict.fromkeys(path for path, _ in tests)
    anchors = [Anchor(path, first.patient, first.eye, _fingerprint(path, first)) for path in paths]
    record = patient_record.read(anchors).patient.eye(first.eye)
    times = [parse_fact("date", text) for text in filter(None, [arguments.baseline, *arguments.leave_out])]
    if times and not any(field.date for field in fields):
        raise UserError("These tests have no dates, so --baseline and --leave-out do not apply.")
    if arguments.baseline:
        record = replace(record, baseline=times[0], field_baseline=times.pop(0))
    record = replace(record, fields_left_out=record.fields_left_out | dict.fromkeys(times, ""))
    progression = progression_of(fields, arguments.min_fields, arguments.min_years, record)
    ages = {t.key: (str(np.datetime64(round(t.day or 0), "D")), t.field.age) for t in progression.function.used}
    if strangers := misfits(ages) - set(record.same_eye):
        raise UserError(
            f"The ages of {len(strangers)} tests do not fit the others', so these are not one person's. Give each "
            "person a code in a column named patient."
        )
    return dict(to_plain(progression.record))


def _fingerprint(path: Path, field: VisualField) -> str:
    """By which the record of an exam without a patient's code is found."""
    return reading.fingerprint(api.load(path)) if not field.patient and reading.is_hdf5(path) else ""


def _attach(arguments: Arguments) -> bool:
    """Add the tests of an exam's own patient and eye to it."""

    def attach() -> Record:
        exam = api.load(arguments.exam, flags.facts_from(arguments))
        destination = Destination(arguments.output, "h5", arguments.force, [arguments.exam], also_read=arguments.files)
        destination.check(arguments.exam, target := destination.name_for(arguments.exam))
        fields = [field for path in arguments.files for field in _read(path, exam.details.eye, arguments)]
        if any(not 1 <= number <= len(fields) for number in arguments.test or ()):
            raise UserError(f"The tests are numbered 1 to {len(fields)}.")
        chosen = [fields[number - 1] for number in arguments.test] if arguments.test else fields_of(exam, fields)
        revised = with_fields(exam, chosen)
        document.write_exam(revised, target)
        return {"attached": len(revised.fields) - len(exam.fields), "output": str(target)}

    return _print(iter([_attempt(str(arguments.exam), attach)]), arguments)


def _predict(arguments: Arguments) -> bool:
    """Predict a field for each row of a table of six RNFL sectors."""
    from oct_studio_plugins.field.inputs import sectors_um
    from oct_studio_plugins.field.job import sector_predictor

    predict = sector_predictor(**{name: getattr(arguments, name) for name in arguments.options})

    def values(row: dict[str, str]) -> Record:
        named: Record = {name: row[name] for name in ("patient", "person", "id", "eye", "date", "visit") if name in row}
        return named | predict(sectors_um(row), row.get("device")) | named

    rows = enumerate(read_rows(arguments.table), 1)
    return _print((_attempt(f"{arguments.table}#{number}", values, row) for number, row in rows), arguments)
