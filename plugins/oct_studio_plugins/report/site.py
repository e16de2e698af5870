"""A site's own reference limits, from its healthy exams."""

from pathlib import Path
from typing import Any

from oct_studio import api
from oct_studio.commands.sources import Sources
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam
from oct_studio.core.progress import Progress
from oct_studio.formats.store.atomic import replacing
from oct_studio.measure import reference
from oct_studio.measure.reference import Norm
from oct_studio.measure.reference.norm_fit import FEWEST_EYES, Fit
from oct_studio.measure.structure.survey import device_of
from oct_studio.measure.workup import Workup
from oct_studio.plugin.contract import lacks_labels


class Site:
    """Add healthy exams one by one. An eye counts once for each measure, however often it was examined."""

    def __init__(self) -> None:
        self.exams, self._simulated = 0, False
        self._fit, self._devices = Fit(), set[str | None]()
        self._seen: set[tuple[object, ...]] = set()

    def add(self, exam: Exam) -> None:
        """Of an exam that has labels. One that cannot serve raises `UserError`."""
        details = exam.details
        if details.age is None:
            raise UserError("Its age is unknown.")
        found = Workup(exam)
        if not found.gradable:
            raise UserError(f"It is not gradable. {found.note or ''}".strip())
        eye = (details.patient.casefold(), details.eye) if details.patient else (self.exams,)
        samples = {key: um for key, um in found.samples() if (*eye, key) not in self._seen}
        if not samples:
            raise UserError(found.note or "This eye has been counted already.")
        for key, um in samples.items():
            self._seen.add((*eye, key))
            self._fit.add(key, um, details.age, found.bmo_area_mm2 if key.startswith("mrw") else None)
        self.exams += 1
        self._simulated |= details.simulated
        self._devices.add(device_of(details))

    def norms(self, name: str) -> dict[str, Norm]:
        if len(devices := sorted(filter(None, self._devices))) > 1:
            raise UserError(f"A reference is for one device, but these exams are from: {', '.join(devices)}.")
        title = f"{name} ({self.exams} {'simulated ' * self._simulated}exams)"
        if not (norms := self._fit.norms(title, devices[0] if devices else None, self._simulated)):
            raise UserError(f"A reference needs {FEWEST_EYES} eyes of one kind of scan. {self.exams} could be used.")
        return norms


def build(exams: Sources, target: Path, name: str, progress: Progress) -> dict[str, Any]:
    """Write the reference of these exams. Returns what the command prints; `left_out` has a reason for each name."""
    site, left_out = Site(), {}
    for number, row in enumerate(exams.rows):
        progress(number / len(exams), f"{number} of {len(exams)} exams")
        try:
            exam = exams[number]
            if exam.details.age is not None and any(map(lacks_labels, exam.scans)):
                api.segment(exam)
            site.add(exam)
        except UserError as error:
            left_out[row.name] = str(error).removeprefix(f"{row.name}: ")
    try:
        norms = site.norms(name or target.stem)
    except UserError as error:
        first = "".join(f" {len(left_out)} left out, such as {who}: {why}" for who, why in list(left_out.items())[:1])
        raise UserError(f"{error}{first}") from error
    with replacing(target) as file:
        file.write(reference.as_text(norms).encode())
    source = reference.source_of(norms)
    return {
        "name": source.name,
        "exams": site.exams,
        "ages": source.ages,
        "left_out": left_out,
        "measures": sorted(norms),
    }


def summary(built: dict[str, Any]) -> str:
    return "{name}, ages {ages[0]:g} to {ages[1]:g}".format(**built)
