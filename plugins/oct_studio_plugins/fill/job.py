"""The plugin's function."""

import numpy as np

from oct_studio.core import header
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.finding import Finding
from oct_studio.core.progress import Progress
from oct_studio.plugin.contract import Result
from oct_studio_plugins.fill import kept
from oct_studio_plugins.fill.correct import MOST_RATIO, Filled, fill_map, load_model
from oct_studio_plugins.fill.parameters import Parameters
from oct_studio_plugins.fill.sectors import circle_of


def run(exam: Exam, parameters: Parameters, progress: Progress) -> Result:
    original = kept.map_to_fill(exam)
    if original is None:
        raise UserError(f"{kept.NO_MAP} For a bare map, give its size with --size-mm.")
    progress(0.0, "Filling")
    network, card = load_model(parameters.model, parameters.device)
    filled = fill_map(
        original, exam.details.eye, artifacts=parameters.artifacts, painted=kept.painted_on(exam), network=network
    )
    found, half_width = filled.artifacts, filled.half_width_um
    sectors, circle = circle_of(exam, original, filled)
    is_filled, note = np.isfinite(half_width), _note(filled, parameters)
    values = {
        "artifact_ratio": found.ratio,
        "artifacts": parameters.artifacts,
        "layer": original.layer,
        "declined": filled.declined,
        "filled_pixels": int(is_filled.sum()),
        "mean_half_width_um": float(half_width[is_filled].mean()) if is_filled.any() else None,
        "sectors": sectors,
        "model": card.name,
        "model_note": card.summary,
        "note": note,
    }
    arrays = {"filled_um": filled.values, "mask": found.mask, "spared": found.spared, "half_width_um": half_width}
    finding = Finding(values, arrays | circle, header.basis(exam, also=[kept.PAINTED]))
    written = {"filled": filled.values, "mask": found.mask.astype(np.uint8), "uncertainty": half_width}
    return Result(values=values, message=note, findings={kept.RESULT: finding}, map=written[parameters.write])


def _note(filled: Filled, parameters: Parameters) -> str:
    ratio = filled.artifacts.ratio
    if filled.declined:
        return (
            f"Not filled: {ratio:.0%} of the map is artifact, which leaves too little. The limit is {MOST_RATIO:.0%}."
        )
    if not ratio:
        return "No artifact was found, so nothing is filled."
    warning = " The 50 µm rule also replaces true loss." * (parameters.artifacts == "under-50")
    return f"Filled {f'{ratio:.1%}' if ratio >= 0.001 else 'under 0.1%'} of the map.{warning}"
