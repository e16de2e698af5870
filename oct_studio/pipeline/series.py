"""From an `EyeSeries` to its history and its verdict, for any plugin whose scope is an eye.

    history = read_history(series, choices, progress=progress)
    assessment = assess(history)

Exams are measured one at a time and only their summaries are kept, so a series of any length fits in memory.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Layer
from oct_studio.core.parsing import UNKNOWN, parse_fact
from oct_studio.core.patient import ClinicNote, EyeRecord
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats import tables
from oct_studio.formats.store import patient_record
from oct_studio.formats.store.patient_record import Anchor, StoredRecord
from oct_studio.learn import cards
from oct_studio.measure.perimetry import with_date_and_age
from oct_studio.measure.progression.function import UNDATED, UNRELIABLE, FieldTest, Function, assess_function
from oct_studio.measure.progression.identity import misfits
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.progression.series import OTHER_EYE, years_between
from oct_studio.measure.progression.stable_eye import StableEye
from oct_studio.measure.progression.structure import Structure, assess_structure
from oct_studio.measure.progression.verdict import Verdict, judge
from oct_studio.pipeline.cache import digest
from oct_studio.pipeline.prepare import needs_relabelling
from oct_studio.pipeline.study import EyeSeries, Input
from oct_studio.pipeline.summaries import ExamIndex, index_of, summaries_of
from oct_studio.plugin.series_parameters import SeriesChoices

#: The task of the model whose card says how a site's stable eyes behave.
CHANGE_MODEL = "change"
MAX_EXAMS, MAX_TESTS = 120, 400


@dataclass(frozen=True, eq=False)
class EyeHistory:
    """All that is known of one eye.

    Attributes:
        patient: The patient's code.
        eye: OD, OS or None.
        inputs: Its exams, which a scan's or a test's `number` counts.
        scans: One or two for each dated exam: its disc and its macula. All that can share a trend had one labeller.
        tests: Its visual fields.
        stored: The patient's record, to be given to `patient_record.write` with an edit.
        record: This eye's part of that, with the manifest's notes and this run's choices added.
        problems: A line for each input, row or choice that could not be used at all.
    """

    patient: str | None
    eye: str | None
    inputs: list[Input]
    scans: list[ScanSummary]
    tests: list[FieldTest]
    stored: StoredRecord
    record: EyeRecord
    problems: list[str]

    def check_has_data(self) -> None:
        """Raises `UserError`, with the first reason, if nothing of a kind that can be followed was given."""
        if all(scan.kind == "other" for scan in self.scans) and not (self.tests or self.record.notes):
            raise UserError([*self.problems, *(scan.problem for scan in self.scans), "It has no scan or map."][0])


@dataclass(frozen=True, eq=False)
class Assessment:
    """What an eye's scans and fields say, and the verdict that joins them.

    Attributes:
        stable: What they were set against.
        doubt: Why there is no verdict, if they seem to be of two people.
        cautions: A sentence for whatever was not used, or may mislead.
    """

    structure: Structure
    function: Function
    verdict: Verdict
    stable: StableEye
    doubt: str
    cautions: list[str]


def read_history(
    series: EyeSeries, choices: SeriesChoices | None = None, layer: Layer | None = None, progress: Progress = quiet
) -> EyeHistory:
    """Measure an eye's exams, and find its record.

    Args:
        series: The eye. Its `problems` are passed on.
        choices: What to leave out, besides what the record does.
        layer: Follow this layer alone.
        progress: Told of each exam.
    """
    if len(series.inputs) + len(series.sectors) > MAX_EXAMS or len(series.tests) > MAX_TESTS:
        raise UserError(f"An eye may have {MAX_EXAMS} exams and {MAX_TESTS} fields. Check that these are one person's.")
    indexes = [index_of(one, series.settings) for one in series.inputs]
    stored = patient_record.read(anchors_of(series, indexes))
    scans = [row for row in series.sectors if row.details.date]
    tests, problems = list(series.tests), [*series.problems, *series.warnings]
    problems += {f"{row.name}: Rows without a date are not used." for row in series.sectors if not row.details.date}
    for number, (one, index) in enumerate(zip(series.inputs, indexes, strict=True)):
        share = share_of(progress, number, len(indexes))
        share(0, f"Measuring {number + 1} of {len(indexes)}")
        fields = [with_date_and_age(field, index.details) for field in index.fields]
        tests += [FieldTest(field, one.name, str(one.path), number) for field in fields]
        if index.details.date is None:
            problems.append(f"{one.name}: Its date is unknown. Give it in the manifest, or in the exam's details.")
            continue
        relabel = needs_relabelling([other.labeller for other in _comparable(index, indexes)], series.settings)
        try:
            summaries = summaries_of(one, index, series.settings, relabel, layer, share)
        except UserError as error:
            problems.append(f"{one.name}: {error}")
        else:
            scans += [replace(summary, number=number) for summary in summaries]
    record = stored.patient.eye(series.eye)
    record = replace(record, notes=tuple(dict.fromkeys([*record.notes, *_notes(series, indexes, problems)])))
    history = EyeHistory(series.patient, series.eye, series.inputs, scans, tests, stored, record, problems)
    history = replace(history, tests=_with_ages(history))
    return _with_choices(_without_strangers(history, series.fellow), choices or SeriesChoices())


def assess(history: EyeHistory, model: str = "") -> Assessment:
    """Test the eye's structure and function, and judge it as a whole. `model` names a site's change model."""
    stable = stable_eye(model)
    structure = assess_structure(history.scans, history.record, stable)
    function = assess_function(history.tests, history.record)
    scans = {scan.key: layer.series.left_out.get(scan) for layer in structure.layers for scan in layer.series.visits}
    tests = [function.left_out.get(test) for test in function.tests]
    doubt = ""
    if any(why.count(OTHER_EYE) >= max(2, why.count(None) / 2) for why in (list(scans.values()), tests)):
        doubt = "Two people may share this code: several visits do not fit the others. Leave out one person's."
    layers = (layer for number, layer in enumerate(structure.layers) if layer.evidence or not number)
    cautions = [*history.problems, *(line for layer in layers for line in layer.series.cautions(structure.rim))]
    for reason, words in ((UNRELIABLE, "are unreliable"), (UNDATED, "have no date"), (OTHER_EYE, "have another age")):
        cautions += [f"Fields that {words} are not used ({tests.count(reason)})."] if reason in tests else []
    cautions += [words for layer in structure.layers for scan in layer.series.used for words in scan.assumptions]
    cautions = list(dict.fromkeys(filter(None, [*cautions, history.stored.note])))
    verdict = judge(None, None) if doubt else judge(structure, function)
    return Assessment(structure, function, verdict, stable, doubt, cautions)


def stable_eye(model: str = "") -> StableEye:
    """From the card of a change model. It tells its eyes' scatter, and can only raise the rate of ageing."""
    learned, usual = cards.read_card(cards.model_folder(CHANGE_MODEL, model)).network, StableEye()
    return replace(
        usual,
        rnfl_ageing_um=max(learned.get("ageing_um", 0), usual.rnfl_ageing_um),
        site_sd_um=learned.get("site_sd_um", {}),
    )


def anchors_of(series: EyeSeries, indexes: list[ExamIndex] | None = None) -> list[Anchor]:
    """The fellow eye's files count too, so that the two find one record. Tables count only for an eye without exams."""
    indexes = indexes or [index_of(one, series.settings) for one in series.inputs]
    anchors = [
        Anchor(None if one.path == Path() else one.path, index.details.patient, series.eye, index.fingerprint)
        for one, index in zip(series.inputs, indexes, strict=True)
    ]
    if fellow := series.fellow:
        anchors += [Anchor(one.path, fellow.patient, fellow.eye) for one in fellow.inputs if one.path != Path()]
    paths = sorted(({test.path for test in series.tests} | {row.path for row in series.sectors}) - {""})
    tables = [
        Anchor(Path(path), series.patient, series.eye, "" if series.patient else digest(Path(path).name)[:8])
        for path in paths
    ]
    return anchors or tables or [Anchor(None, series.patient, series.eye)]


def _with_ages(history: EyeHistory) -> list[FieldTest]:
    """A dated test without an age gets that which the eye's scans imply."""
    aged = next((scan.details for scan in history.scans if scan.details.age is not None), None)
    return [
        replace(test, field=replace(test.field, age=aged.age + years_between(str(aged.date), test.field.date)))
        if aged and aged.age is not None and test.field.age is None and test.field.date
        else test
        for test in history.tests
    ]


def _without_strangers(history: EyeHistory, fellow: EyeSeries | None) -> EyeHistory:
    """Leave out what has another person's age, and warn if the fellow eye has."""
    ages = {scan.key: (scan.details.date, scan.details.age) for scan in history.scans}
    ages |= {test.key: (test.field.date, test.field.age) for test in history.tests}
    record, problems = history.record, history.problems
    strangers = dict.fromkeys(misfits(ages) - set(record.same_eye), OTHER_EYE)
    if fellow:
        details = [index_of(one, fellow.settings).details for one in fellow.inputs]
        details += [row.details for row in fellow.sectors]
        others = [(one.date, one.age) for one in details] + [(test.field.date, test.field.age) for test in fellow.tests]
        both = ages | {f"fellow {number}": one for number, one in enumerate(others)}
        if len(misfits(both)) > len(misfits(ages)) + len(misfits({k: v for k, v in both.items() if k not in ages})):
            problems = [*problems, "The ages of the two eyes do not fit one person. Two people may share this code."]
    left_out = {name: strangers | getattr(record, name) for name in ("scans_left_out", "fields_left_out")}
    return replace(history, record=replace(record, **left_out), problems=problems)


def _comparable(index: ExamIndex, indexes: list[ExamIndex]) -> list[ExamIndex]:
    """The dated exams that may share a trend with this one, and so must share its labeller.

    Rasters give maps, and circles and radials give profiles, so neither need be relabelled for the other's sake.
    """

    def kinds(one: ExamIndex) -> set[bool]:
        return {pattern == "raster" for pattern in one.patterns if pattern != "line"} if one.details.date else set()

    shared = kinds(index).union(*(kinds(other) for other in indexes if kinds(other) & kinds(index)))
    return [index, *(other for other in indexes if kinds(other) & shared)]


def note_from(cells: dict[str, str], date: str | None) -> ClinicNote | None:
    """From a table's row: its `md_db`, `iop_mmhg`, `treatment` and `surgery`. None if it has none of them."""
    known = {name: cell for name, cell in cells.items() if cell.lower() not in UNKNOWN}

    def number(name: str, unit: str) -> float | None:
        cell = known.get(f"{name}_{unit}") or known.get(name)
        try:
            return tables.number(cell) if cell else None
        except ValueError:
            raise UserError(f"The {name.upper()} must be a number, not {cell!r}.") from None

    surgery = known.get("surgery", "")
    surgery = "" if surgery.lower() in ("no", "n", "0", "false") else surgery
    values = number("md", "db"), number("iop", "mmhg"), known.get("treatment", ""), surgery
    if values == (None, None, "", ""):
        return None
    if date is None:
        raise UserError("A pressure, an MD, a treatment or an operation needs its date.")
    return ClinicNote(date, *values)


def _notes(series: EyeSeries, indexes: list[ExamIndex], problems: list[str]) -> list[ClinicNote]:
    dates = {id(one.row): index.details.date for one, index in zip(series.inputs, indexes, strict=True)}
    notes = []
    for row in series.rows:
        try:
            note = note_from(row.cells, dates.get(id(row)) or parse_fact("date", row.cells.get("date", "")))
        except UserError as error:
            problems.append(f"{row.name or 'A row without a path'}: {error}")
        else:
            notes += [note] if note else []
    return notes


def _with_choices(history: EyeHistory, choices: SeriesChoices) -> EyeHistory:
    record, problems = history.record, list(history.problems)
    scans_left_out, fields_left_out = dict(record.scans_left_out), dict(record.fields_left_out)
    for named in choices.leave_out:
        scans = {scan.key: "" for scan in history.scans if named in (scan.date, scan.name, scan.path)}
        tests = {test.key: "" for test in history.tests if named in (test.field.date, test.name, test.path)}
        tests |= {note.date: "" for note in record.notes if note.date == named and note.md_db is not None}
        scans_left_out, fields_left_out = scans_left_out | scans, fields_left_out | tests
        if not (scans or tests):
            problems.append(f"It has no visit {named} to leave out. Give a date as YYYY-MM-DD, or an input.")
    record = replace(
        record,
        baseline=parse_fact("date", choices.baseline) or record.baseline,
        scans_left_out=scans_left_out,
        fields_left_out=fields_left_out,
        pool_devices=record.pool_devices or choices.pool_devices,
    )
    return replace(history, record=record, problems=problems)
