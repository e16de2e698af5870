"""The plugin's function, and the same job for Python users."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Layer
from oct_studio.core.facts import Facts
from oct_studio.core.finding import Finding
from oct_studio.core.progress import Progress, quiet, share_of
from oct_studio.plugin.contract import Result
from oct_studio_plugins.change import report
from oct_studio_plugins.change.analysis import analyse, load_model
from oct_studio_plugins.change.choices import Choices
from oct_studio_plugins.change.eyes import Eye, prepared, read_eyes, rows_of
from oct_studio_plugins.change.network import TASK
from oct_studio_plugins.change.parameters import Parameters
from oct_studio_plugins.change.result import Change


def find_change(
    exams: Sequence[Exam],
    choices: Choices | None = None,
    layer: Layer | None = None,
    model: str | Path = "",
    device: str = "auto",
    progress: Progress = quiet,
) -> Change:
    """Of one eye's exams, in any order. Scans without labels are segmented, and keep those labels."""
    visits = [prepared(exam, "", layer, device, share_of(progress, n, len(exams))) for n, exam in enumerate(exams)]
    return analyse(visits, choices or Choices(), load_model(model, device))


def finding_of(change: Change) -> dict[str, Finding]:
    """It rests on other exams too, so it lists them and has no basis."""
    return {TASK: Finding(change.record, {"change_um": change.map_um})}


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    if not parameters.visits:
        raise UserError("Change needs the eye's other visits. Use the Change page, or oct-studio change.")
    who, layer = (exam.details.patient, exam.details.eye), parameters.chosen_layer
    eyes = read_eyes(rows_of(Path(parameters.visits)), Facts(layer=layer), parameters.device, progress, who.__eq__)
    eye = next((eye for eye in eyes if eye.who == who), Eye(who))
    if eye.problems:
        raise UserError(eye.problems[0])
    own = prepared(exam, "", layer, parameters.device, progress)
    visits = [own, *(visit for visit in eye.visits if visit.key != own.key)]
    change = analyse(visits, Choices(notes=tuple(eye.notes)), load_model(parameters.model, parameters.device))
    return Result(
        values=change.record,
        message=change.headline,
        findings=finding_of(change),
        map=change.map_um,
        draw_pdf=partial(report.pdf, change),
    )
