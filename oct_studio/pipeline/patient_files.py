"""One patient's part of a worklist, and the answer for each of their eyes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.facts import Facts
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.formats.fields.points import PointOrder
from oct_studio.formats.tables.manifest import Row
from oct_studio.measure.settings import Settings
from oct_studio.pipeline import eye_tables
from oct_studio.pipeline.study import EyeSeries, Study
from oct_studio.pipeline.worklist import TABLE, Entry
from oct_studio.plugin import registry
from oct_studio.plugin.contract import EyeAnswer, Headline

#: The id of the plugin whose headlines the list shows.
ASSESSOR = "patient"


@dataclass(frozen=True)
class PatientFiles:
    """One patient's part of a worklist. It pickles, so a job can take it.

    Attributes:
        whose: Their `Entry.whose`.
        entries: Their exams, and their days in tables.
        facts: For what the files do not say.
        point_order: Of a left eye in a table of fields.
        unused: The folder's tables that could not be read. They may be about this patient.
    """

    whose: str
    entries: list[Entry]
    facts: Facts = field(default_factory=Facts)
    point_order: PointOrder | None = None
    unused: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        """Their code or, without one, the name of their file."""
        return self.entries[0].patient or Path(self.entries[0].path).name

    def eyes(self, settings: Settings, progress: Progress = quiet) -> list[EyeSeries]:
        """As a command would find them in the folder, with any visits that were added by hand. The right is first."""
        from oct_studio.pipeline.added_visits import with_added_visits

        rows = [
            Row(Path(entry.path).name if entry.is_exam else "", Path(entry.path), entry.cells)
            for entry in self.entries
            if entry.status != TABLE
        ]
        study = Study(rows, self.facts, settings)
        paths = [*(entry.path for entry in self.entries if entry.status == TABLE), *self.unused]
        study.tables, how = list(map(Path, dict.fromkeys(paths))), eye_tables.EyeTables(point_order=self.point_order)
        key = patient_key(self.entries[0].patient)
        eyes = study.eyes(progress, how)
        own = (with_added_visits(eye, progress) for eye in eyes if patient_key(eye.patient) == key)
        return sorted(own, key=lambda eye: eye.eye or "unknown")


def assess(files: PatientFiles, settings: Settings, progress: Progress) -> list[EyeAnswer]:
    """Run the `ASSESSOR` on each of a patient's eyes."""
    answers, eyes = [], files.eyes(settings, share_of(progress, 0, 10))
    for number, series in enumerate(eyes):
        try:
            result = registry.find(ASSESSOR).run(series, {}, share_of(progress, number, len(eyes)))
        except UserError as error:
            answers.append(EyeAnswer(series.eye, None, str(error)))
        else:
            answers.append(EyeAnswer(series.eye, replace(result, draw_pdf=None)))
    return answers


def headlines_of(answers: Iterable[EyeAnswer]) -> dict[str, Headline]:
    """By eye. An eye without an answer cannot be told."""
    return {
        one.eye or "": (one.result and one.result.headline) or Headline("cannot-tell", "Cannot tell", one.problem)
        for one in answers
    }


def assess_briefly(files: PatientFiles, settings: Settings, progress: Progress) -> dict[str, Headline]:
    return headlines_of(assess(files, settings, progress))
