"""Follow-up: one eye at several visits, and its pose at each."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from oct_studio.core.limits import check_range
from oct_studio.simulate.acquire import Pose
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.damage import LEAST_SURVIVAL, Defect, Hemisphere, defect_shape
from oct_studio.simulate.eye import RNFL_AGEING, SimulatedEye
from oct_studio.simulate.retina import floor_of

Course = Literal["stable", "ageing", "local", "diffuse"]
COURSES: tuple[Course, ...] = get_args(Course)

#: The least and most µm lost in a year. See `follow`.
_AGEING_UM = (0.2, 0.8)
_LOSS_UM = {"local": (3.0, 6.0), "diffuse": (1.0, 3.0)}
_SHIFT_SD_MM = 0.09
_ROTATION_SD_DEG = 1.8


@dataclass(frozen=True, eq=False)
class Visit:
    """The eye as it truly is `years` after the first visit. Give any view its `pose` and a new seed."""

    years: float
    eye: SimulatedEye
    pose: Pose


def draw_pose(rng: np.random.Generator, misalignment: float = 1.0) -> Pose:
    x, y = rng.normal(0, misalignment * _SHIFT_SD_MM, 2).tolist()
    return Pose((x, y), rng.normal(0, misalignment * _ROTATION_SD_DEG))


def follow(
    eye: SimulatedEye,
    course: Course = "ageing",
    visits: int = 6,
    years: float = 3.0,
    *,
    loss_um_per_year: float | None = None,
    ageing_um_per_year: float | None = None,
    defect: Defect = "wedge",
    hemisphere: Hemisphere | None = None,
    misalignment: float = 1.0,
) -> list[Visit]:
    """An eye at evenly spaced visits.

    Rates are on the 3.46 mm circle, and those not given are drawn. Loss stops at the floor.

    Args:
        eye: As it is at the first visit.
        course: `stable` tissues do not change. `ageing` ones age, and `local` and `diffuse` ones also progress.
        visits: How many.
        years: From the first to the last.
        loss_um_per_year: In the mean for `diffuse` loss, and at the defect's centre for `local` loss.
        ageing_um_per_year: In the mean of healthy tissue.
        defect: The shape of `local` loss.
        hemisphere: Where it strikes. By default it tends to the half that has more left to lose.
        misalignment: Scales each visit's random rotation and shift.

    Returns:
        Each visit's true eye and pose, to pass to `scan_eye`, `map_eye` or `field_of`.
    """
    check_choice("course", course, COURSES)
    check_range("number of visits", visits, 2, 100)
    check_range("length of follow-up in years", years, 0.01, 30)
    check_range("loss in µm a year", loss_um_per_year, 0, 50)
    check_range("ageing in µm a year", ageing_um_per_year, 0, 2)
    rng = eye.rng("course")
    ageing, place = rng.uniform(*_AGEING_UM), rng.random()
    ageing = ageing if ageing_um_per_year is None else ageing_um_per_year

    healthy_um = eye.fibres_um * eye.kept(RNFL_AGEING)
    axons_um = healthy_um - floor_of(eye, healthy_um)
    loss = np.zeros_like(axons_um)
    if course in _LOSS_UM:
        least, most = _LOSS_UM[course]
        rate = least + place * (most - least) if loss_um_per_year is None else loss_um_per_year
        left_um = axons_um * eye.survival
        if course == "diffuse":
            loss = rate * eye.survival / left_um.mean()
        else:
            sides = [hemisphere] if hemisphere else get_args(Hemisphere)
            shapes = [defect_shape(rng, defect, side) for side in sides]
            shape = max(shapes, key=lambda shape: eye.survival[shape.argmax()] * rng.uniform(0.8, 1))
            loss = rate * shape / axons_um[shape.argmax()]
    pace = ageing / (RNFL_AGEING * float(eye.fibres_um.mean()))

    def after(elapsed: float) -> SimulatedEye:
        if course == "stable":
            return eye
        survival = np.maximum(eye.survival - elapsed * loss, LEAST_SURVIVAL).astype(np.float32)
        return replace(eye, survival=survival, tissue_age=eye.tissue_age + pace * elapsed)

    times = np.linspace(0, years, visits).tolist()
    seats = eye.rng("poses")
    return [Visit(t, replace(after(t), age=eye.age + t), draw_pose(seats, misalignment)) for t in times]
