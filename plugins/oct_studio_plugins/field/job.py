"""The plugin's function, and the same prediction from six sector values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from oct_studio.core.progress import Progress
from oct_studio.core.records import to_plain
from oct_studio.figures.style import pdf_of
from oct_studio.measure.perimetry import field_for
from oct_studio.measure.structure.profile import NoProfile
from oct_studio.measure.workup import Workup
from oct_studio.plugin.contract import Result
from oct_studio.plugin.findings import make_finding
from oct_studio_plugins.field import inputs, words
from oct_studio_plugins.field.figure import PAGE_INCHES, FieldSheet
from oct_studio_plugins.field.forecast import forecast
from oct_studio_plugins.field.inputs import Thickness
from oct_studio_plugins.field.model import predict_field
from oct_studio_plugins.field.parameters import TASK, Parameters
from oct_studio_plugins.field.result import PredictedField


def _predicted(eye: Thickness, parameters: Parameters) -> PredictedField:
    predicted = predict_field(eye, parameters.method, parameters.model, parameters.device)
    chances = forecast(eye, parameters.forecast, parameters.device) if parameters.forecast else None
    return replace(predicted, forecast=chances)


def run(workup: Workup, parameters: Parameters, progress: Progress) -> Result:
    progress(0.2, "Predicting")
    try:
        record = _predicted(inputs.of_workup(workup), parameters)
    except NoProfile as lack:
        record = PredictedField(note=str(lack))
    record = replace(record, eye=workup.details.eye, assumptions=workup.assumptions_for(workup.main))
    message = words.prediction(record)
    page = FieldSheet(workup.details, field_for(workup.exam), record, printout=parameters)
    findings = {TASK: make_finding(workup, record, "" if record.note else message)}
    return Result(record=record, message=message, findings=findings, draw_pdf=partial(pdf_of, page, PAGE_INCHES))


def sector_predictor(**options: Any) -> Callable[..., dict[str, Any]]:
    """Predict fields from sectors alone.

    Args:
        options: The plugin's `method`, `model`, `forecast` and `device`.

    Returns:
        A function of T, TS, NS, N, NI and TI on the 3.5 mm circle, in µm, and optionally of the scanner's name. It
        returns the fields of a `PredictedField` as a dict.
    """
    parameters = Parameters(**options)

    def predict(sectors_um: Sequence[float], scanner: str | None = None) -> dict[str, Any]:
        return dict(to_plain(_predicted(inputs.of_sectors(sectors_um, device=scanner), parameters)))

    return predict
