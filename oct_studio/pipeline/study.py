"""A study: files, folders or a manifest, seen as exams and as each patient's eyes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.exam import Details, Exam
from oct_studio.core.facts import Facts, complete
from oct_studio.core.parsing import UNKNOWN, parse_fact
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats import discovery, reading
from oct_studio.formats.store import document, error_log
from oct_studio.formats.tables.manifest import Row
from oct_studio.measure.settings import DEFAULT_SETTINGS, Settings
from oct_studio.pipeline.eye_tables import EyeTables, join_tables
from oct_studio.pipeline.path_pattern import PathPattern
from oct_studio.pipeline.prepare import prepare
from oct_studio.pipeline.summaries import index_of

if TYPE_CHECKING:
    from oct_studio.measure.progression.function import FieldTest
    from oct_studio.measure.progression.scan_summary import ScanSummary
    from oct_studio.measure.workup import Workup


@dataclass(frozen=True)
class Input:
    """One exam of a study, which is read only when it is wanted.

    Attributes:
        row: Its name as it was typed, its path, and its manifest's cells.
        flags: Facts for what neither the file nor the cells say.
        override: Whether the cells and the flags win over the file.
        exam: The exam itself, if it is in memory already.
        problem: Why it cannot be used, if that is known without reading it.
    """

    row: Row
    flags: Facts = field(default_factory=Facts)
    override: bool = False
    exam: Exam | None = None
    problem: str = ""

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def path(self) -> Path:
        return self.row.path

    @property
    def facts(self) -> Facts:
        """What its cells, and failing those the flags, say of it."""
        return self.row.facts(self.flags)

    def load(self) -> Exam:
        """The exam with its unsaved edits and its stated facts. Each call reads it anew."""
        if self.exam is not None:
            return self.exam
        if self.problem:
            raise UserError(self.problem)
        exam = complete(document.load(self.path, self.facts), self.facts, self.override)
        device = self.row.cells.get("device", "")
        if device.lower() not in UNKNOWN and (self.override or exam.details.device is None):
            exam.details = replace(exam.details, device=device)
        return exam

    @property
    def stated(self) -> Details:
        """Whose eye the cells and flags say that it is, for an input that has no file or cannot be read."""
        patient, eye = (parse_fact(n, self.row.cells.get(n, "")) or getattr(self.flags, n) for n in ("patient", "eye"))
        return Details(eye if eye in ("OD", "OS") else None, patient)


@dataclass
class EyeSeries:
    """All that a study holds of one eye: what a plugin whose scope is `eye` is given.

    Attributes:
        patient: The code as the eye's first input spells it.
        eye: OD, OS, or None if it is not known.
        settings: How its exams are to be measured.
        inputs: Its exams, in the study's order.
        rows: Every row that names it, those without a path too: they hold a day's pressure or treatment.
        problems: A line for each of its inputs that could not be read.
        tests: Its visual fields from tables and DICOM files. Its exams may hold more.
        sectors: Its rows from tables of sectors.
        warnings: A line for each table in the study's folders that may be about it, and could not be read.
        fellow: The same patient's other eye, if the study has it.
    """

    patient: str | None
    eye: str | None
    settings: Settings = DEFAULT_SETTINGS
    inputs: list[Input] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    tests: "list[FieldTest]" = field(default_factory=list)
    sectors: "list[ScanSummary]" = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    fellow: "EyeSeries | None" = field(default=None, repr=False, compare=False)

    def check_readable(self) -> None:
        """Raises `UserError` if any input could not be read, since a result without it might be another."""
        if self.problems:
            others = len(self.problems) - 1
            raise UserError(self.problems[0] + (f" ({others} more of this eye's inputs failed.)" if others else ""))

    @property
    def first(self) -> Row:
        """The row that names the eye in messages and outputs."""
        return next((row for row in self.rows if row.name), self.rows[0])


class Study(Sequence[Exam]):
    """Exams that are read one at a time, so that a cohort of any size fits in memory. Indexing reads one.

    Args:
        rows: The inputs, as `manifest.read` gives them. A folder stands for every exam under it, and a file of
            several exams for each of those.
        flags: Facts for what neither a file nor its row says.
        settings: How its exams are measured.
        override: Whether the rows and the flags win over the files.
        path_pattern: Gives each exam cells from its path. A row's own cells stand.

    Attributes:
        inputs: One for each exam.
        skipped: The files in its folders that hold no exam, each with the reason.
        tables: Those of them that may hold fields or sectors. `eyes` takes the ones that it uses out of `skipped`.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        flags: Facts | None = None,
        settings: Settings = DEFAULT_SETTINGS,
        override: bool = False,
        path_pattern: PathPattern | None = None,
    ) -> None:
        self.settings, self._flags = settings, flags or Facts()
        self.tables: list[Path] = []
        self.skipped: dict[Path, str] = {}
        self.inputs = [
            Input(each, flags or Facts(), override) for row in rows for each in self._expand(row, flags or Facts())
        ]
        if path_pattern:
            self.inputs = _with_path_cells(self.inputs, path_pattern)

    @classmethod
    def of_exams(cls, exams: Sequence[Exam], settings: Settings = DEFAULT_SETTINGS) -> "Study":
        """A study of exams that are in memory."""
        study = cls([], settings=settings)
        study.inputs = [Input(Row(f"exam {n}", exam.path or Path()), exam=exam) for n, exam in enumerate(exams, 1)]
        return study

    def _expand(self, row: Row, flags: Facts) -> list[Row]:
        if not row.name:
            return [row]
        row = replace(row, path=row.path.absolute())
        sources = [row.path]
        if row.path.is_dir():
            try:
                facts = row.facts(flags)
            except UserError:  # Reading it will say which cell is bad.
                facts = flags
            listing = discovery.list_input(row.path, facts)
            sources, self.skipped = listing.exams or sources, self.skipped | listing.skipped
            self.tables += [*listing.tables, *listing.fields]
        start = str(row.path)
        return [
            replace(row, name=row.name.rstrip("/\\") + str(path).removeprefix(start), path=path)
            if path != row.path
            else row
            for source in sources
            for path in (reading.expand(source) if source.is_file() else [source])
        ]

    @property
    def rows(self) -> list[Row]:
        return [one.row for one in self.inputs]

    @property
    def first(self) -> Row:
        """The row that names the study in messages and outputs."""
        return self.inputs[0].row

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        one = self.inputs[index]
        try:
            return one.load()
        except UserError as error:
            raise UserError(f"{one.name}: {error}") from error

    def workups(self, progress: Progress = quiet) -> Iterator[tuple[Input, "Workup | UserError"]]:
        """Each input with its work-up or, if it has none, with the reason. Keep what you need, not the work-up."""
        for number, one in enumerate(self.inputs):
            share = share_of(progress, number, len(self))
            share(0, f"Measuring {number + 1} of {len(self)}")
            try:
                outcome: Workup | UserError = prepare(one.load(), self.settings, share)
            except UserError as error:
                outcome = error
            yield one, outcome

    def eyes(self, progress: Progress = quiet, tables: EyeTables | None = None) -> list[EyeSeries]:
        """In the order in which they first appear, each with its fields and sectors from the study's folders.

        If no input has a patient's code, all are taken to be one patient's. Among inputs that do have one, an input
        without cannot be placed, and is an eye of its own with that problem. So is an unreadable one.
        `tables` names more files of fields and sectors. With it, an eye that has no exam is listed too.
        """
        identified: list[tuple[Input, Details, str | None]] = []
        for number, one in enumerate(self.inputs):
            progress(number / len(self), f"Reading {number + 1} of {len(self)}")
            try:
                identified.append((one, index_of(one, self.settings).details if one.name else one.stated, None))
            except Cancelled:
                raise
            except Exception as error:
                identified.append((one, one.stated, f"{one.name}: {error_log.explain(error)}"))
        has_codes = any(details.patient for _, details, _ in identified)
        eyes: dict[object, EyeSeries] = {}
        for number, (one, details, problem) in enumerate(identified):
            if has_codes and not (details.patient or problem):
                problem = f"{one.name or 'A row without a path'}: It has no patient's code, though other inputs do."
            key = number if problem and not details.patient else (patient_key(details.patient), details.eye)
            series = eyes.setdefault(key, EyeSeries(details.patient, details.eye, self.settings))
            series.rows.append(one.row)
            if problem:
                series.problems.append(problem)
            elif one.name:
                series.inputs.append(one)
        joined = join_tables(self, list(eyes.values()), self._flags, tables or EyeTables(make_eyes=False))
        sides = {(patient_key(one.patient), one.eye): one for one in joined if one.patient}
        for series in joined:
            series.fellow = sides.get(
                (patient_key(series.patient), {"OD": "OS", "OS": "OD"}.get(series.eye or "", "neither"))
            )
        return joined


def _with_path_cells(inputs: list[Input], pattern: PathPattern) -> list[Input]:
    read = pattern.cells_of([one.path for one in inputs if one.name])

    def completed(one: Input) -> Input:
        if (cells := read.get(one.path)) is None:
            return replace(one, problem=f"Its path does not fit the pattern {pattern.text}.")
        own = {name: cell for name, cell in one.row.cells.items() if cell or name not in cells}
        return replace(one, row=replace(one.row, cells=cells | own))

    return [completed(one) if one.name else one for one in inputs]
