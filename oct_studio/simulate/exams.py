"""Whole exams of simulated eyes, as the `simulate` command writes them."""

import datetime
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, cast, get_args

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Layer
from oct_studio.simulate.acquire import Flaws
from oct_studio.simulate.choices import check_choice
from oct_studio.simulate.eye import Disease, Health, SimulatedEye, make_eye
from oct_studio.simulate.fields import field_of
from oct_studio.simulate.looks import LookName, look_named
from oct_studio.simulate.maps import Failure, MapPattern, draw_failures, map_eye
from oct_studio.simulate.patterns import PATTERNS, ScanPattern, localizer, scan_eye
from oct_studio.simulate.series import Course, Visit, draw_pose, follow

Kind = Literal["scan", "map", "series"]

FIRST_DATE = datetime.date(2020, 1, 15)
_DAYS_PER_YEAR = 365.25
_LAYERS: dict[str, tuple[Layer, ...]] = {"disc": ("rnfl",), "macula": ("gcc",), "wide": ("rnfl", "gcc")}
#: The odds of each other disease at the age of 60.
_DISEASE_ODDS: dict[Disease, float] = {"membrane": 0.06, "drusen": 0.06, "cysts": 0.02, "schisis": 0.01}
_LOCAL_ODDS = 0.7


@dataclass(frozen=True)
class Sitting:
    """One visit of one patient, from which an exam of scans or of maps is made. `number` seeds its noise."""

    visit: Visit
    patient: str
    number: int = 0

    def scan_exam(self, pattern: ScanPattern = "disc", look: LookName = "cirrus", flaws: Flaws | None = None) -> Exam:
        eye, pose = self.visit.eye, self.visit.pose
        scan = scan_eye(eye, pattern, look, seed=self.number, flaws=flaws, pose=pose)
        picture = localizer(eye, pattern, look, seed=self.number, pose=pose)
        return self._described(Exam([scan], localizer=picture), f"Simulated {look_named(look).device}")

    def map_exam(self, pattern: MapPattern = "disc", failures: tuple[Failure, ...] = ()) -> Exam:
        eye, pose = self.visit.eye, self.visit.pose
        maps = [
            map_eye(eye, pattern, layer, seed=self.number, failures=failures, pose=pose).measured
            for layer in _LAYERS[pattern]
        ]
        return self._described(Exam(maps=maps), "Simulated map")

    def _described(self, exam: Exam, device: str) -> Exam:
        eye = self.visit.eye
        date = FIRST_DATE + datetime.timedelta(days=round(self.visit.years * _DAYS_PER_YEAR))
        exam.details = Details(
            eye=eye.side,
            patient=self.patient,
            age=round(eye.age, 2),
            date=date.isoformat(),
            axial_length_mm=eye.axial_length_mm,
            device=device,
            simulated=True,
            origins=dict.fromkeys(("eye", "patient", "age", "date", "axial_length_mm"), "read"),
        )
        exam.fields = [field_of(eye, "24-2", seed=self.number), field_of(eye, "10-2", seed=self.number)]
        return exam


def cohort_eye(health: Health, seed: int, index: int) -> SimulatedEye:
    """The eye in the exams that `simulate_exams` gives for `index`, counted from 0."""
    rng = np.random.default_rng([seed, index, health == "glaucoma"])
    eye = make_eye(int(rng.integers(2**40)), health)
    diseases = [name for name, odds in _DISEASE_ODDS.items() if rng.random() < odds * (eye.age / 60) ** 3]
    return replace(eye, diseases=tuple(diseases))


def simulate_exams(
    kind: Kind,
    health: Health,
    count: int,
    seed: int,
    *,
    pattern: ScanPattern = "disc",
    look: LookName = "cirrus",
    artifacts: bool = True,
    course: Course | None = None,
    visits: int = 6,
    years: float = 3.0,
    series_of: Literal["map", "scan"] = "map",
) -> Iterator[tuple[str, Exam]]:
    """A file stem and an exam for each of `count` eyes or, in a series, for each of their visits.

    Unless `course` says otherwise, a healthy series ages and a glaucoma series progresses. With `artifacts`
    about a third of the exams have one. The arguments are checked at once; exams are made as they are taken.
    """
    view = series_of if kind == "series" else kind
    for name, value, known in (
        ("kind", kind, get_args(Kind)),
        ("health", health, get_args(Health)),
        ("content of a series", series_of, ("map", "scan")),
        (f"pattern of a {view}", pattern, PATTERNS if view == "scan" else tuple(_LAYERS)),
    ):
        check_choice(name, value, known)
    if count < 1 or seed < 0:
        raise UserError("The count must be at least 1, and the seed must not be negative.")
    look_named(look)

    def sittings(index: int) -> list[Sitting]:
        eye, patient = cohort_eye(health, seed, index), f"SIM-{health[0].upper()}{seed}-{index + 1:03}"
        rng = eye.rng("cohort")
        if kind != "series":
            return [Sitting(Visit(0.0, eye, draw_pose(rng)), patient)]
        worsening: Course = "local" if rng.random() < _LOCAL_ODDS else "diffuse"
        series = follow(eye, course or ("ageing" if health == "healthy" else worsening), visits, years)
        return [Sitting(visit, patient, number) for number, visit in enumerate(series)]

    def exam_of(sitting: Sitting) -> tuple[str, Exam]:
        rng = sitting.visit.eye.rng("artifacts", sitting.number)
        if view == "scan":
            exam = sitting.scan_exam(pattern, look, Flaws.draw(rng) if artifacts else None)
        else:
            exam = sitting.map_exam(cast(MapPattern, pattern), draw_failures(rng) if artifacts else ())
        suffix = f"visit{sitting.number + 1:02}" if kind == "series" else kind
        return f"{sitting.patient}_{exam.details.eye}_{suffix}", exam

    first = sittings(0)
    return (exam_of(sitting) for index in range(count) for sitting in (sittings(index) if index else first))
