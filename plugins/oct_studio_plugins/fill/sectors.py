"""The circle and its sectors from the measured pixels alone, beside the same with filling."""

from dataclasses import replace
from typing import Any

import numpy as np

from oct_studio.core.exam import Exam, ThicknessMap
from oct_studio.measure.settings import Settings
from oct_studio.measure.structure import profile, survey
from oct_studio.measure.workup import Workup
from oct_studio_plugins.fill.correct import Filled
from oct_studio_plugins.fill.kept import directions_known

_SCHEMES = {"global": "global", "quadrants": "quadrants", "clock_hours": "hours"}


def circle_of(
    exam: Exam, original: ThicknessMap, filled: Filled
) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
    """The sectors as plain data, and the profiles round the circle. Without a disc there are neither."""
    found = filled.artifacts
    if found.disc is None or original.layer != "rnfl":
        return None, {}
    known = directions_known(exam, original)
    sound = replace(original, values=np.where(found.mask, 0, original.values), disc_centre=found.disc)
    choices = Settings(axis="horizontal", magnify=survey.magnification_of(exam) is not None)
    workup = Workup(Exam([], exam.details, maps=[sound]), choices)
    ring = workup.rnfl
    assert ring is not None

    def round_circle(picture: np.ndarray) -> profile.Profile:
        return profile.of_survey(replace(workup.main, thickness_um={"rnfl": picture.astype(np.float32)}))

    after = round_circle(replace(sound, values=sound.values if filled.declined else filled.values).measured_um)
    is_filled = np.isfinite(after.thickness_um) & np.isnan(ring.level.thickness_um)
    sectors: dict[str, Any] = {}
    for (title, scheme), table in zip(_SCHEMES.items(), (ring.mean, ring.quadrants, ring.hours), strict=True):
        sectors[title], with_filling = {}, after.means_um(scheme)
        for name, (middle, width) in profile.SCHEMES[scheme].items():
            reading = table.readings[name]
            values = {
                "measured_um": reading.um,
                "percentile": reading.percentile,
                "colour": reading.colour,
                "with_filling_um": with_filling[name],
                "filled_share": float(is_filled[after.arc(middle, width)].mean()),
            }
            is_named = scheme == "global" or profile.is_named(middle, *known)
            sectors[title][name] = values if is_named else dict.fromkeys(values)
    return sectors, {
        "circle_px": after.points.astype(np.float32),
        "circle_before_um": round_circle(original.measured_um).thickness_um,
        "circle_after_um": after.thickness_um,
        "circle_filled": is_filled,
        "circle_half_width_um": round_circle(np.nan_to_num(filled.half_width_um)).thickness_um,
    }
