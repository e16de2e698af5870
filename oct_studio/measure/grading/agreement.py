"""The record of how well two raters agree over a study, for the page, the PDF, the table and `--json`."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from oct_studio.core.protocol import Question
from oct_studio.measure.statistics import reliability
from oct_studio.measure.statistics.reliability import Coefficient, LimitsOfAgreement


@dataclass(frozen=True)
class Measurement:
    """One number that both raters gave, with its unit in its `name`. `pairs` are the first's and the second's."""

    name: str
    pairs: list[tuple[float, float]]
    icc: Coefficient | None
    limits: LimitsOfAgreement | None

    @classmethod
    def of(cls, name: str, pairs: list[tuple[float, float]]) -> "Measurement":
        ratings = np.array(pairs, float)
        return cls(name, pairs, reliability.icc(ratings), reliability.bland_altman(*ratings.T))


@dataclass(frozen=True)
class Overlap:
    """The `dice` of a tissue, a region or outlines, or a boundary's `distance_um`, over the exams that have it."""

    name: str
    measure: str
    count: int
    mean: float
    least: float
    most: float

    @classmethod
    def of(cls, name: str, measure: str, scores: list[float]) -> "Overlap":
        return cls(name, measure, len(scores), float(np.mean(scores)), min(scores), max(scores))


@dataclass(frozen=True)
class Answers:
    """A choice of the form, over the exams or B-scans where both answered. `same` is the share of equal answers."""

    name: str
    count: int
    same: float
    weighted: bool
    kappa: Coefficient | None

    @classmethod
    def of(cls, question: Question, pairs: list[tuple[str, str]]) -> "Answers":
        same = sum(first == second for first, second in pairs) / len(pairs)
        kappa = reliability.kappa(pairs, question.choices, question.ordered)
        return cls(question.text, len(pairs), same, question.ordered, kappa)


@dataclass(frozen=True)
class StudyAgreement:
    """`left_out` gives the reason for each exam that both had finished and that could not be used."""

    study: str
    protocol_version: int
    first: str
    second: str
    exams: int
    measurements: list[Measurement]
    overlaps: list[Overlap]
    answers: list[Answers]
    left_out: dict[str, str]
    simulated: bool

    def rows(self) -> list[dict[str, Any]]:
        """A row for each statistic. `low` and `high` are its 95% interval, limits of agreement, or range."""
        rows = []

        def add(item: str, statistic: str, count: int, values: Any) -> None:
            numbers = (
                list(asdict(values).values()) if isinstance(values, Coefficient | LimitsOfAgreement) else values or []
            )
            cells = dict(zip(("value", "low", "high"), [*numbers, None, None, None], strict=False))
            rows.append(
                {"first": self.first, "second": self.second, "item": item, "statistic": statistic, "n": count} | cells
            )

        for one in self.measurements:
            add(one.name, "icc", len(one.pairs), one.icc)
            add(one.name, "bias", len(one.pairs), one.limits)
        for overlap in self.overlaps:
            add(overlap.name, overlap.measure, overlap.count, [overlap.mean, overlap.least, overlap.most])
        for answers in self.answers:
            add(answers.name, "weighted_kappa" if answers.weighted else "kappa", answers.count, answers.kappa)
            add(answers.name, "same_answer", answers.count, [answers.same])
        return rows

    def table(self) -> list[tuple[str, ...]]:
        """The same in words: for each item its name, its count, its coefficient and its differences."""
        lines: list[tuple[str, ...]] = [
            (one.name, str(len(one.pairs)), _estimate("ICC", one.icc), _limits(one.limits)) for one in self.measurements
        ]
        for one in self.overlaps:
            mean = f"Dice {one.mean:.2f}" if one.measure == "dice" else f"{one.mean:.1f} µm apart"
            lines.append((one.name, str(one.count), mean, f"From {one.least:.2f} to {one.most:.2f}"))
        for answers in self.answers:
            kappa = _estimate("Weighted kappa" if answers.weighted else "Kappa", answers.kappa)
            lines.append((answers.name, str(answers.count), kappa, f"{answers.same:.0%} the same answer"))
        return lines

    @property
    def headings(self) -> tuple[str, ...]:
        return "", "n", "Agreement (95% interval)", f"{self.first} less {self.second} (95% limits)"

    @property
    def notes(self) -> list[str]:
        return [
            *(["Some of these eyes are simulated."] if self.simulated else []),
            "ICC(2,1), absolute agreement. A coefficient needs three exams that differ. "
            "The intervals take exams and B-scans as independent, so they are too narrow if one person has several.",
            *(f"{exam} was left out. {reason}" for exam, reason in self.left_out.items()),
        ]


def _estimate(name: str, estimate: Coefficient | None) -> str:
    return (
        f"{name} {estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})"
        if estimate
        else f"{name}: too few that differ"
    )


def _limits(limits: LimitsOfAgreement | None) -> str:
    return f"{limits.bias:+.3g} ({limits.low:+.3g} to {limits.high:+.3g})" if limits else ""
