"""Make a report."""

from functools import partial

from oct_studio.core.errors import UserError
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
from oct_studio_plugins.report import pages, visit
from oct_studio_plugins.report.parameters import Parameters
from oct_studio_plugins.report.result import ReportSummary


def run(workup: Workup, parameters: Parameters, progress: Progress) -> Result:
    """The PDF of one eye or, with `parameters.fellow`, of both; and its `ReportSummary`."""
    facts = fellows.shared_facts(workup.exam)
    if parameters.visit:
        if parameters.fellow:
            raise UserError("A report is of one eye's whole visit, or of both eyes. Give --visit or --fellow.")
        rows = visit.rows_of(parameters.visit)
        others = visit.load(workup.details, workup.exam.path, rows, workup.settings, progress)
        if not (others.exams or others.fields):
            raise UserError(f"--visit holds no other scan or field of this eye from {workup.details.date}.")
        workup = visit.joined(workup, others)
    fellow = fellows.load(parameters.fellow, facts, workup.settings, progress) if parameters.fellow else None
    return _report(workup, fellow, parameters, progress)


def report_exams(
    exam: Exam,
    fellow: Exam | None,
    others: visit.Others | None,
    settings: Settings,
    parameters: Parameters,
    progress: Progress = quiet,
) -> Result:
    """As `run`, for the window, which has the exams in memory."""
    return _report(visit.joined(prepare(exam, settings, progress), others), fellow, parameters, progress)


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
