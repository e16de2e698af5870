"""The classifier's result, and its wording. The window imports this, so it must stay light."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

#: An eye is flagged if its probability is above this.
CUT = 0.5


class CriterionName(NamedTuple):
    """`rule` says what is abnormal. `label` names the test and asserts nothing, so it can stand beside any answer."""

    rule: str
    label: str


CRITERIA = {
    "rnfl_mean": CriterionName("Mean RNFL below 5%", "RNFL mean (5% limit)"),
    "rnfl_quadrants": CriterionName("An RNFL quadrant below 5%", "RNFL quadrants (5% limit)"),
    "rnfl_clock_hours": CriterionName("An hour at 1%, or a pair at 5%", "RNFL hours (1%; pairs 5%)"),
    "rnfl_any": CriterionName("Any of those three", "Those three together"),
    "rnfl_sectors": CriterionName("An RNFL sector below 1%", "RNFL sectors (1% limit)"),
    "mrw_mean": CriterionName("Mean rim width below 5%", "Rim mean (5% limit)"),
    "mrw_sectors": CriterionName("A rim sector below 1%", "Rim sectors (1% limit)"),
    "24_2_md": CriterionName("24-2 MD at 5%", "24-2 MD (5% limit)"),
    "24_2_psd": CriterionName("24-2 PSD at 5%", "24-2 PSD (5% limit)"),
    "24_2_ght": CriterionName("24-2 hemifield test", "24-2 hemifield test"),
    "24_2_cluster": CriterionName("24-2 cluster", "24-2 cluster test"),
    "24_2_psd_or_ght": CriterionName("24-2 PSD or hemifield test", "24-2 PSD with hemifields"),
    "24_2_any": CriterionName("24-2, any of its four", "24-2, all four together"),
    "10_2_md": CriterionName("10-2 MD at 5%", "10-2 MD (5% limit)"),
    "10_2_psd": CriterionName("10-2 PSD at 5%", "10-2 PSD (5% limit)"),
    "10_2_cluster": CriterionName("10-2 cluster", "10-2 cluster test"),
    "10_2_any": CriterionName("10-2, any of its three", "10-2, all three together"),
}


@dataclass(frozen=True)
class CutAccuracy:
    """How `CUT` did on eyes that the classifier had not learned from. Shares are from 0 to 1, with 95% intervals."""

    sensitivity: float
    sensitivity_interval: tuple[float, float]
    specificity: float
    specificity_interval: tuple[float, float]
    measured_on: str

    def as_text(self) -> str:
        return (
            f"At the cut of {CUT:.0%}, sensitivity is {self.sensitivity:.0%} ({_span(self.sensitivity_interval)}) and "
            f"specificity {self.specificity:.0%} ({_span(self.specificity_interval)}), on {self.measured_on}."
        )


@dataclass(frozen=True)
class Classification:
    """What the classifier says of one eye. docs/reference/commands.md describes each field, as a key of `--json`."""

    probability: float | None = None
    probability_interval: tuple[float, float] | None = None
    flagged: bool | None = None
    cut_accuracy: CutAccuracy | None = None
    reads: str | None = None
    macula_assessed: bool | None = None
    prevalence: float | None = None
    start: float | None = None
    model: str = ""
    method: str = ""
    learned_from: str = ""
    regions: dict[str, float] = field(default_factory=dict)
    note: str = ""
    assumptions: tuple[str, ...] = ()
    criteria: dict[str, bool | None] = field(default_factory=dict)
    criteria_details: dict[str, str] = field(default_factory=dict)
    criteria_note: str = ""
    eye: str | None = None

    @property
    def interval_text(self) -> str:
        return f"95% interval {_span(self.probability_interval)}" if self.probability_interval else ""

    @property
    def headline(self) -> str:
        if self.probability is None:
            return f"No probability. {self.note}"
        interval = f" ({self.interval_text})" if self.probability_interval else ""
        return f"Probability of glaucoma: {percent(self.probability)}{interval}."

    @property
    def summary(self) -> str:
        """For the report."""
        if self.probability is None:
            return self.headline
        accuracy = self.cut_accuracy.as_text() if self.cut_accuracy else ""
        clinic = f"By {self.model}, for a clinic where {self.prevalence:.0%} have it."
        return " ".join(filter(None, [self.headline, clinic, accuracy, self.note]))


@dataclass(frozen=True)
class Evaluation:
    """Classifiers beside criteria on labelled eyes, leaving each patient out.

    Attributes:
        about: How many eyes and patients there were.
        repeats: Of each forest.
        best: The name of the most accurate classifier.
        rows: One for each method, as `--json` prints them. A criterion's has the `gain` of the best classifier.
        curves: Each classifier's first ROC curve: false alarm rates, then sensitivities.
        notes: What was left out, and other caveats.
    """

    about: str
    repeats: int
    best: str
    rows: list[dict[str, Any]]
    curves: dict[str, list[list[float]]]
    notes: list[str]


def percent(probability: float) -> str:
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def _span(interval: tuple[float, float]) -> str:
    return " to ".join(map(percent, interval))
