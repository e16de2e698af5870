"""A study's folder: its protocol, its scans, and a file for each person's grading of each exam.

Nobody writes another's file, so graders can work at the same time on a shared folder. Who grades what is worked out
from the protocol and from the files that exist, so there is no list that two computers could write at once.
"""

import json
import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from oct_studio.core import forms, grading, hand_work
from oct_studio.core.errors import UserError
from oct_studio.core.exam import WORKING_SET, Exam
from oct_studio.core.facts import Facts
from oct_studio.core.finding import FORM_OF, PHOTOGRAPH
from oct_studio.core.labels import LabelSet
from oct_studio.core.records import from_plain, to_plain
from oct_studio.formats import discovery, protocol_file, reading
from oct_studio.formats.store import document
from oct_studio.measure.grading import disputes
from oct_studio.measure.grading.disputes import Dispute
from oct_studio.measure.structure import comparison
from oct_studio.pipeline.cache import Cache, digest
from oct_studio.pipeline.grading import renames

GRADINGS = "gradings"
Status = Literal["To do", "Started", "Signed off", "Unreadable"]


@dataclass(frozen=True)
class Assignment:
    """One person's grading or adjudication of one exam, which is named by its scan's path when it was first started."""

    exam: str
    who: str
    status: Status
    seconds: float = 0.0


@dataclass(frozen=True)
class Workload:
    """One person's tasks. `minutes` were spent on those that are signed off."""

    who: str
    role: str
    assigned: int
    started: int
    signed_off: int
    minutes: float


class GradingStudy:
    """The study as it is when this is made. Make another to see what has changed since.

    Attributes:
        sources: Each exam's scan, by name. An exam whose scan is gone is still listed once someone has started it.
        skipped: The files that are not exams, each with the reason.
        graders: Who grades each exam, by its name.

    Raises:
        UserError: If the folder has no valid protocol.
    """

    #: Of the fields of `Workload`.
    HEADINGS = ("Name", "Role", "Assigned", "Started", "Signed off", "Minutes")

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        if not (self.folder / protocol_file.NAME).is_file():
            raise UserError(f"{folder} is not a study: it has no {protocol_file.NAME}.")
        self.protocol = protocol_file.read(self.folder)
        self.team, listing = self.protocol.team, discovery.list_folder(self.folder)
        own = self.folder / GRADINGS
        scans = [path for path in listing.exams if own not in path.parents and self.folder in path.parents]
        skipped = listing.skipped.items()
        self.skipped = {path: why for path, why in skipped if own not in path.parents and path.suffix != ".toml"}
        self._forms: dict[tuple[str, str], forms.Form | None] = {}
        for path in sorted(own.glob("*/**/[!.]*.h5")):
            who, *name = path.relative_to(own).parts
            self._forms["/".join(name).removesuffix(".h5"), who] = self._read_form(path, who)
        self.sources = renames.under_first_names(
            {path.relative_to(self.folder).as_posix(): path for path in scans},
            {exam: self.file_of(exam, who) for (exam, who), form in self._forms.items() if form is not None},
        )
        self.graders = self._assign()

    def set_of(self, who: str) -> str:
        """The name of the label set that this person works in."""
        return grading.ADJUDICATED if who in self.team.adjudicators else grading.set_of(who)

    def file_of(self, exam: str, who: str) -> Path:
        return self.folder / GRADINGS / who / f"{exam}.h5"

    def _read_form(self, path: Path, who: str) -> forms.Form | None:
        from oct_studio.formats.store import exam_file  # h5py would slow the window's start.

        try:
            with reading.plain_errors():
                return from_plain(forms.Form, exam_file.read_finding(path, FORM_OF + self.set_of(who)) or {})
        except UserError:
            return None

    def _assign(self) -> dict[str, list[str]]:
        """Whoever has started an exam keeps it. The rest go to those with the least, in an order that looks random."""
        team, started = self.team, dict[str, list[str]]()
        for exam, who in self._forms:
            # A grader who has left the team keeps only what they signed off.
            if who in team.graders or (who not in team.adjudicators and self.signed_off(exam, who)):
                started.setdefault(exam, []).append(who)
        exams = list(dict.fromkeys([*self.sources, *started]))
        shuffled = sorted(exams, key=digest)
        by_need = sorted(shuffled, key=lambda exam: len(started.get(exam, ())) <= team.per_exam)
        regraded = set(by_need[: math.ceil(round(team.regraded_share * len(exams), 6))])
        loads, graders = Counter[str](), {}
        for exam in shuffled:
            have = started.get(exam, [])
            free = sorted(set(team.graders) - set(have), key=lambda who: (loads[who], digest(exam, who)))
            wanted = team.per_exam + (exam in regraded) if exam in self.sources else 0
            graders[exam] = sorted([*have, *free[: max(wanted - len(have), 0)]])
            loads.update(graders[exam])
        return {exam: graders[exam] for exam in exams}

    def signed_off(self, exam: str, who: str) -> str:
        """When, in UTC. Empty if not."""
        form = self._forms.get((exam, who))
        return form.signed_off if form else ""

    def _sign_offs(self, exam: str) -> dict[str, str]:
        return {self.set_of(who): self.signed_off(exam, who) for who in self.graders[exam]}

    def disputes(self, exam: str) -> list[Dispute]:
        """Between any two of an exam's graders, once all have signed off."""
        people = self.graders[exam]
        if len(people) < 2 or not all(self._sign_offs(exam).values()):
            return []
        key, stamp = digest(self.folder, exam), digest(self.protocol, self._sign_offs(exam))
        with Cache("disputes") as cache:
            if (kept := cache.get(key, stamp)) is None:
                try:
                    each = disputes.among(self.read(exam, people), map(self.set_of, people), self.protocol)
                except UserError as error:  # One bad file must not stop the study, nor pass for agreement.
                    return [Dispute(str(error))]
                cache.put(key, stamp, kept := json.dumps(to_plain(each)).encode())
        return [Dispute(**record) for record in json.loads(kept)]

    def adjudicator_of(self, exam: str) -> str | None:
        return min(
            self.team.adjudicators, key=lambda who: ((exam, who) not in self._forms, digest(exam, who)), default=None
        )

    def task(self, exam: str, who: str) -> Assignment:
        """An adjudication is to do again once a grading that it settled has been reopened."""
        if (form := self._forms.get((exam, who))) is None:
            return Assignment(exam, who, "Unreadable" if (exam, who) in self._forms else "To do")
        if who in self.team.adjudicators and form.settles != self._sign_offs(exam):
            return Assignment(exam, who, "To do", form.seconds)
        return Assignment(exam, who, "Signed off" if form.signed_off else "Started", form.seconds)

    def queue(self, who: str) -> list[Assignment]:
        """A grader's exams, or the disputed ones of an adjudicator."""
        if who in self.team.adjudicators:
            exams = [exam for exam in self.graders if self.adjudicator_of(exam) == who and self.disputes(exam)]
        else:
            exams = [exam for exam, people in self.graders.items() if who in people]
        return [self.task(exam, who) for exam in exams]

    def progress(self) -> list[Workload]:
        rows = []
        for who in dict.fromkeys(
            [*self.team.graders, *(w for ws in self.graders.values() for w in ws), *self.team.adjudicators]
        ):
            tasks, role = self.queue(who), "Adjudicator" if who in self.team.adjudicators else "Grader"
            counts, minutes = Counter(task.status for task in tasks), sum(task.seconds for task in tasks) / 60
            rows.append(Workload(who, role, len(tasks), counts["Started"], counts["Signed off"], round(minutes, 1)))
        return rows

    def summary(self) -> str:
        final, disputed = (sum(bool(test(exam)) for exam in self.graders) for test in (self.final, self.disputes))
        lacking = " Name an adjudicator in the protocol." if disputed and not self.team.adjudicators else ""
        counts = f"Exams: {len(self.graders):,}. Complete: {final:,}. Sent to adjudication: {disputed:,}."
        return f"{self.protocol.name}, protocol version {self.protocol.version}. {counts}{lacking}"

    def final(self, exam: str) -> str | None:
        """Whose grading is the exam's result: the adjudicator's if it was disputed, else its first grader's.

        None until all of them have signed off.
        """
        if not (self.graders[exam] and all(self._sign_offs(exam).values())):
            return None
        who = self.adjudicator_of(exam) if self.disputes(exam) else self.graders[exam][0]
        return who if who and self.task(exam, who).status == "Signed off" else None

    def read(self, exam: str, people: list[str]) -> Exam:
        """The first person's saved file, with the label sets and forms of the others."""
        from oct_studio.formats.store import exam_file  # h5py would slow the window's start.

        with reading.plain_errors():
            return self._with_gradings(exam_file.read(self.file_of(exam, people[0]))[0], exam, people[1:])

    def _with_gradings(self, own: Exam, exam: str, people: list[str]) -> Exam:
        for who in people:
            other, name = self.read(exam, [who]), self.set_of(who)
            if not hand_work.same_scans(other, own):
                raise UserError(f"{who} graded other scans than the others, so {exam} was replaced in between.")
            for scan, graded in zip(own.scans, other.scans, strict=True):
                scan.label_sets[name] = graded.label_sets[name]
            photograph = {key: one for key, one in other.findings.items() if key == PHOTOGRAPH}
            if any(own.findings.get(key, one) != one for key, one in photograph.items()):
                raise UserError(f"{who} attached another photograph to {exam} than the others.")
            own.findings = photograph | own.findings | forms.as_finding(forms.form_of(other, name), name)
        return own

    def start(self, exam: str, who: str) -> Path:
        """This person's file of an exam, made if need be, and with the others' gradings that they may now see."""
        path, name = self.file_of(exam, who), self.set_of(who)
        others = [other for other in self.graders[exam] if other != who and self.signed_off(exam, other)]
        is_adjudicator = who in self.team.adjudicators
        if self.team.masked and not (is_adjudicator or self.signed_off(exam, who)):
            others = []
        if path.exists():
            own = document.load(path, Facts())
            others = [w for w in others if forms.form_of(own, self.set_of(w)).signed_off != self.signed_off(exam, w)]
            if not others:
                return path
        elif is_adjudicator:
            own = replace(self.read(exam, others[:1]), revisions=frozenset())
        else:
            own = self._from_source(exam, name)
        own = self._with_gradings(own, exam, others)
        if is_adjudicator:
            self._begin_adjudication(own, exam, who)
        document.write_exam(own, path)
        return path

    def _from_source(self, exam: str, name: str) -> Exam:
        """A masked grader's file never holds anyone else's work, nor a model's verdict."""
        own = document.load(self.sources[exam], Facts())
        if self.team.masked:
            own.findings = {key: one for key, one in own.findings.items() if key == PHOTOGRAPH}
        for scan in own.scans:
            if self.team.masked:
                scan.label_sets = {n: one for n, one in scan.label_sets.items() if not grading.is_others(n, one, "")}
            start = scan.label_sets.get(WORKING_SET) or scan.label_sets.get(scan.default_set or "")
            scan.label_sets[name] = grading.fresh_copy(start) if start else LabelSet.blank(scan.shape)
        return own

    def _begin_adjudication(self, own: Exam, exam: str, who: str) -> None:
        """An earlier adjudication keeps its labels and answers, but is no longer signed off."""
        name, (first, second, *_) = grading.ADJUDICATED, self._sign_offs(exam)
        if FORM_OF + name in own.findings:
            form = forms.withdrawn(forms.form_of(own, name), who, "A grading that it settled has changed")
        else:
            form = disputes.settled_form(forms.form_of(own, first), forms.form_of(own, second))
            for scan in own.scans:
                scan.label_sets[name] = comparison.adjudicate(scan, first, second)
        own.findings |= forms.as_finding(replace(form, settles=self._sign_offs(exam)), name)
