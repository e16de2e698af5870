"""The plugin's function, and the same prediction from six sector values."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from oct_studio.core import header
from oct_studio.core.exam import Exam
from oct_studio.core.finding import Finding
from oct_studio.core.progress import Progress
from oct_studio.figures.style import pdf_of
from oct_studio.measure.perimetry import field_for
from oct_studio.measure.structure.profile import NoProfile
from oct_studio.plugin.contract import Result
from oct_studio_plugins.field import structure, words
from oct_studio_plugins.field.forecast import forecast
from oct_studio_plugins.field.parameters import TASK, Parameters
from oct_studio_plugins.field.prediction import KEYS, Predictor
from oct_studio_plugins.field.printout import PAGE_INCHES, Printout
from oct_studio_plugins.field.structure import Structure


def _values(seen: Structure, predictor: Predictor, parameters: Parameters) -> dict[str, Any]:
    return {
        **predictor(seen, parameters.method),
        "point_order": "right-eye",
        "measured_share": round(seen.measured_share, 3),
        "disc_assumed": seen.disc_assumed,
        "model": predictor.card.name,
        "model_note": predictor.card.summary,
        "forecast": forecast(seen, parameters.forecast, parameters.device) if parameters.forecast else None,
    }


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    predictor = Predictor(parameters.model, parameters.device)
    progress(0.2, "Predicting")
    try:
        values = {**_values(structure.of_exam(exam), predictor, parameters), "note": None}
        message = f"Predicted {words.predicted_md(values)}. {values['model_note']}"
    except NoProfile as lack:
        values, message = {**dict.fromkeys(KEYS), "note": str(lack)}, f"No field can be predicted. {lack}"
    values["eye"] = exam.details.eye
    finding = Finding(values, basis=header.basis(exam, also=()))
    page = Printout(exam.details, field_for(exam), None if values["note"] else values, hints=("", message))
    return Result(values=values, message=message, findings={TASK: finding}, draw_pdf=partial(pdf_of, page, PAGE_INCHES))


def sector_predictor(**options: Any) -> Callable[[Sequence[float]], dict[str, Any]]:
    """A function from T, TS, NS, N, NI and TI on the 3.5 mm circle to the plugin's values, with its `options`."""
    parameters = Parameters(**options)
    predictor = Predictor(parameters.model, parameters.device)
    return lambda sectors_um: _values(structure.of_sectors(sectors_um), predictor, parameters)
