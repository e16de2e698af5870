"""What each command does to one exam."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oct_studio import api
from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress


@dataclass(frozen=True)
class Outcome:
    """`values` are printed. `arrays` are what a `.npy` would hold, one per scan; `lack` says why there are none."""

    values: dict[str, Any]
    arrays: list[np.ndarray] = field(default_factory=list)
    lack: str = "This command gives no array. Write an .h5 exam instead."


Job = Callable[[Exam, dict[str, Any], Progress], Outcome]


def describe(exam: Exam, options: dict[str, Any], progress: Progress) -> Outcome:
    return Outcome(api.info(exam), [scan.pixels for scan in exam.scans] or [m.values for m in exam.maps])


def measure(exam: Exam, options: dict[str, Any], progress: Progress) -> Outcome:
    found = api.measure(exam, progress=progress, **options)
    values = {
        "gradable": found.gradable,
        "rnfl_global_um": found.rnfl_global_um,
        "rnfl_quadrants_um": found.rnfl_quadrants_um,
        "rnfl_clock_hours_um": found.rnfl_clock_hours_um,
        "bmo_area_mm2": None,
        "mrw_global_um": None,
        "circle_diameter_mm": found.profile and found.profile.diameter_mm,
        "circles": [
            {"bscan": c.bscan, "diameter_mm": c.diameter_mm, "rnfl_global_um": c.global_um} for c in found.circles
        ],
        "eye": exam.details.eye,
        "label_set": found.label_set,
        "labelled_by": found.labelled_by,
        "simulated": exam.details.simulated,
        "note": found.note,
    }
    arrays = [] if found.rnfl_map_um is None else [found.rnfl_map_um]
    return Outcome(values, arrays, "There is no RNFL map in µm. A scan needs --axial-um for that.")


def plugin_job(plugin_id: str) -> Job:
    def job(exam: Exam, options: dict[str, Any], progress: Progress) -> Outcome:
        result = api.run(plugin_id, exam, progress, **options)
        volumes = [labels.volume for labels in result.label_sets.values()]
        return Outcome(result.values, volumes or [made.pixels for made in result.enhanced.values()])

    return job
