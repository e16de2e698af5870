"""A site's own reference limits, from its healthy exams."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.patient import patient_key
from oct_studio.core.progress import Progress
from oct_studio.formats.store.atomic import replacing
from oct_studio.measure import reference
from oct_studio.measure.reference import Norm
from oct_studio.measure.reference.norm_fit import FEWEST_EYES, Fit
from oct_studio.measure.structure.measured_scan import device_of
from oct_studio.measure.workup import Workup
from oct_studio.pipeline.study import Study


@dataclass(frozen=True)
class BuiltReference:
    """What the command prints. `left_out` has the reason for each input that was not used."""

    name: str
    exams: int
    ages: tuple[float, float]
    left_out: dict[str, str]
    measures: list[str]

    @property
    def summary(self) -> str:
        return f"{self.name}, ages {self.ages[0]:g} to {self.ages[1]:g}"


class Site:
    """Add healthy exams one by one. An eye counts once for each measure, however often it was examined."""

    def __init__(self) -> None:
        self.exams, self._simulated = 0, False
        self._fit, self._devices = Fit(), set[str | None]()
        #: The eyes that have been counted, by person and measure.
        self._seen = defaultdict[tuple[object, str], set[str | None]](set)

    def add(self, workup: Workup) -> None:
        """One that cannot serve raises `UserError`."""
        details = workup.details
        if details.age is None:
            raise UserError("Its age is unknown.")
        if not workup.gradable:
            raise UserError(f"It is not gradable. {workup.note or ''}".strip())
        person = patient_key(details.patient) if details.patient else self.exams
        samples = {key: um for key, um in workup.samples() if details.eye not in self._seen[person, key]}
        if not samples:
            raise UserError(workup.note or "This eye has been counted already.")
        for key, um in samples.items():
            eyes, area = self._seen[person, key], workup.bmo_area_mm2 if key.startswith("mrw") else None
            self._fit.add(key, um, details.age, area, is_fellow=bool(eyes))
            eyes.add(details.eye)
        self.exams += 1
        self._simulated |= details.simulated
        self._devices.add(device_of(details))

    def norms(self, name: str) -> dict[str, Norm]:
        if len(devices := sorted(filter(None, self._devices))) > 1:
            raise UserError(f"A reference is for one device, but these exams are from: {', '.join(devices)}.")
        title = f"{name} ({self.exams} {'simulated exams' if self._simulated else 'exams'})"
        if not (norms := self._fit.norms(title, devices[0] if devices else None, self._simulated)):
            raise UserError(f"A reference needs {FEWEST_EYES} eyes of one kind of scan. {self.exams} could be used.")
        return norms


def build(study: Study, target: Path, name: str, progress: Progress) -> BuiltReference:
    """Write the reference of a study's exams."""
    site, left_out = Site(), dict[str, str]()
    for one, outcome in study.workups(progress):
        try:
            if isinstance(outcome, UserError):
                raise outcome
            site.add(outcome)
        except UserError as error:
            left_out[one.name] = str(error)
    try:
        norms = site.norms(name or target.stem)
    except UserError as error:
        first = "".join(f" {len(left_out)} left out, such as {who}: {why}" for who, why in list(left_out.items())[:1])
        raise UserError(f"{error}{first}") from error
    with replacing(target) as file:
        file.write(reference.as_text(norms).encode())
    source = reference.source_of(norms)
    return BuiltReference(source.name, site.exams, source.ages, left_out, sorted(norms))
