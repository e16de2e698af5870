"""Read inputs as visits, and group them by eye."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from oct_studio import api
from oct_studio.commands.sources import Sources
from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.exam import Exam, Layer
from oct_studio.core.facts import Facts
from oct_studio.core.parsing import UNKNOWN, parse_fact
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats import reading, tables
from oct_studio.formats.store.document import stamp
from oct_studio.formats.tables import manifest
from oct_studio.formats.tables.manifest import Row
from oct_studio.learn.cards import model_folder
from oct_studio.pipeline.tasks import failure
from oct_studio.plugin.contract import lacks_labels
from oct_studio_plugins.change.choices import Note
from oct_studio_plugins.change.series import Visit
from oct_studio_plugins.change.visits import visit_of

#: A patient's code and the eye, as far as they are known.
Who = tuple[str | None, str | None]

#: Reading, and above all segmenting, is slow, and the window asks again after each choice.
_recent: dict[str, Visit] = {}
_KEPT = 100


@dataclass
class Eye:
    """`rows` are all that named this eye. `problems` has a line for each that could not be read."""

    who: Who
    rows: list[Row] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def first(self) -> Row:
        return next((row for row in self.rows if row.name), self.rows[0])

    @property
    def group(self) -> str:
        """What the manifest's `group` column says of it."""
        groups = {row.cells.get("group", "").casefold() for row in self.rows} - {""}
        if len(groups) > 1:
            raise UserError(f"Its rows are in several groups: {', '.join(sorted(groups))}.")
        return min(groups, default="")


def prepared(exam: Exam, name: str, layer: Layer | None, device: str, progress: Progress = quiet) -> Visit:
    """The exam's visit. Scans that lack labels are segmented first."""
    if exam.details.date and not exam.maps and any(map(lacks_labels, exam.scans)):
        api.segment(exam, device=device, progress=progress)
    return visit_of(exam, name, layer)


def read_eyes(
    rows: list[Row],
    facts: Facts,
    device: str = "auto",
    progress: Progress = quiet,
    wanted: Callable[[Who], bool] = lambda who: True,
) -> list[Eye]:
    """In the order in which they first appear. An unreadable input of no known patient is an eye of its own.

    An eye that is not `wanted` is listed, but its visits are not prepared.
    """
    eyes: dict[Who | int, Eye] = {}
    rows = Sources(rows).rows
    for number, row in enumerate(rows):
        share = share_of(progress, number, len(rows))
        share(0, f"Reading {number + 1} of {len(rows)}")
        one = Eye(said_of(row, facts), [row])
        try:
            if None in one.who or wanted(one.who):
                _read(row, facts, one, device, share, wanted)
        except Cancelled:
            raise
        except Exception as error:
            one.problems.append(f"{row.name or 'A row without a path'}: {failure(row.name, error)['error']}")
        eye = eyes.setdefault(number if one.problems and not one.who[0] else one.who, Eye(one.who))
        for name in ("rows", "visits", "notes", "problems"):
            getattr(eye, name).extend(getattr(one, name))
    return list(eyes.values())


def rows_of(source: Path) -> list[Row]:
    """A table that has a `path` column is a manifest. Any other is a map."""
    if source.suffix.lower() in tables.SUFFIXES:
        with suppress(tables.NoColumn):
            return manifest.read(source)
    return [Row(source.name, source)]


def said_of(row: Row, facts: Facts) -> Who:
    """Whose a row says that it is, before its file is read."""
    patient, eye = (parse_fact(name, row.cells.get(name, "")) or getattr(facts, name) for name in ("patient", "eye"))
    return patient, eye if eye in ("OD", "OS") else None


def _read(row: Row, given: Facts, eye: Eye, device: str, progress: Progress, wanted: Callable[[Who], bool]) -> None:
    """A row that has a note and no path is a day on which no scan was taken."""
    if not row.name and (note := Note.from_cells(row.cells, parse_fact("date", row.cells.get("date", "")))):
        eye.notes.append(note)
        return
    facts, stated = row.facts(given), row.cells.get("device", "")
    key = repr((row.path.absolute(), stamp(row.path), facts, stated, model_folder("segment", must_exist=False)))
    if (visit := _recent.get(key)) is None:
        # A layer says what a bare map shows. Of any other exam, it chooses the layer to follow.
        loaded = facts if reading.could_be_map(row.path) else replace(facts, layer=None)
        exam = api.load(row.path, loaded)
        eye.who = exam.details.patient, exam.details.eye
        if not wanted(eye.who):
            return
        if stated.lower() not in UNKNOWN:
            exam.details = replace(exam.details, device=stated)
        visit = replace(prepared(exam, row.name, facts.layer, device, progress), source=(Path(row.path), loaded))
        _recent[key] = visit
        if len(_recent) > _KEPT:
            del _recent[next(iter(_recent))]
    eye.who = visit.details.patient, visit.details.eye
    eye.notes.extend(filter(None, [Note.from_cells(row.cells, visit.date)]))
    eye.visits.append(replace(visit, name=row.name))
