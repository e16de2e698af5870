"""Make a report."""

from functools import partial

from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress, quiet
from oct_studio.figures.style import Drawing, pdf_of
from oct_studio.measure import agreement
from oct_studio.measure.symmetry import compare
from oct_studio.plugin.contract import Result
from oct_studio_plugins.report import fellow as fellows
from oct_studio_plugins.report import pages
from oct_studio_plugins.report.parameters import Parameters
from oct_studio_plugins.report.words import Eye


def eyes_of(exam: Exam, fellow: Exam | None, parameters: Parameters) -> list[Eye]:
    """This eye, and then the other. That one has the same label set if it can."""
    name = parameters.label_set or None
    eyes = [Eye.of(exam, name, parameters)]
    if fellow:
        eyes.append(Eye.of(fellow, name if all(name in s.label_sets for s in fellow.scans) else None, parameters))
    return eyes


def drawing_of(eyes: list[Eye], parameters: Parameters) -> Drawing:
    if len(eyes) == 1:
        return partial(pages.draw_eye, eyes[0], parameters.order)
    return partial(pages.draw_both, eyes[0], eyes[1], parameters.order)


def make(exam: Exam, fellow: Exam | None, parameters: Parameters, progress: Progress = quiet) -> Result:
    """The report of an exam that has labels or, with the other eye's, the both-eyes summary."""
    progress(0.5, "Drawing the report")
    eyes = eyes_of(exam, fellow, parameters)
    found = eyes[0].found
    values = {
        **{name: getattr(found.details, name) for name in ("patient", "eye", "date")},
        **{name: getattr(found, name) for name in ("gradable", "rnfl_global_um", "reference_note", "note")},
        "reference": found.reference.name,
        "agreement": {name: agreed.counts for name, agreed in agreement.of_fields(found).items()},
        "symmetry": compare(found, eyes[1].found).values if fellow else None,
    }
    drawn = pdf_of(drawing_of(eyes, parameters))  # Now, in the worker: it is all that is asked for.
    return Result(values=values, draw_pdf=partial(bytes, drawn))


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    other = fellows.load(parameters.fellow, fellows.shared_facts(exam), progress) if parameters.fellow else None
    return make(exam, other, parameters, progress)
