"""Make a report."""

from functools import partial

from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress, quiet
from oct_studio.figures.style import Drawing, pdf_of
from oct_studio.measure import agreement
from oct_studio.measure.settings import Settings
from oct_studio.measure.symmetry import compare
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.prepare import prepare
from oct_studio.plugin.contract import Result
from oct_studio_plugins.report import fellow as fellows
from oct_studio_plugins.report import pages
from oct_studio_plugins.report.parameters import Parameters
from oct_studio_plugins.report.result import ReportSummary


def run(workup: Workup, parameters: Parameters, progress: Progress) -> Result:
    """The PDF of one eye or, with `parameters.fellow`, of both; and its `ReportSummary`."""
    facts = fellows.shared_facts(workup.exam)
    fellow = fellows.load(parameters.fellow, facts, workup.settings, progress) if parameters.fellow else None
    return _report(workup, fellow, parameters, progress)


def report_exams(
    exam: Exam, fellow: Exam | None, settings: Settings, parameters: Parameters, progress: Progress = quiet
) -> Result:
    """As `run`, for the window, which has both exams in memory."""
    return _report(prepare(exam, settings, progress), fellow, parameters, progress)


def drawing_of(workup: Workup, fellow: Workup | None, parameters: Parameters) -> Drawing:
    if fellow is None:
        return partial(pages.draw_eye, workup, parameters)
    return partial(pages.draw_both, workup, fellow, parameters)


def _report(workup: Workup, fellow: Exam | None, parameters: Parameters, progress: Progress) -> Result:
    other, details = fellows.work_up(fellow, workup.settings) if fellow else None, workup.details
    progress(0.5, "Drawing the report")
    record = ReportSummary(
        details.patient,
        details.eye,
        details.date,
        workup.gradable,
        workup.rnfl_global_um,
        workup.reference.name,
        workup.reference_note,
        workup.note,
        workup.assumptions,
        {name: agreed.counts for name, agreed in agreement.of_fields(workup).items()},
        compare(workup, other).values if other else None,
    )
    drawn = pdf_of(drawing_of(workup, other, parameters))  # Now, in the worker: it is all that is asked for.
    return Result(record=record, draw_pdf=partial(bytes, drawn))
