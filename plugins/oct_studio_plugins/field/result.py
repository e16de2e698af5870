"""What the plugin finds. The fields' names are the keys of `--json`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Risk:
    """The `probability` of meeting one criterion of progression, which this `share` of the model's own eyes met."""

    probability: float
    title: str
    share: float
    auc: float
    auc_interval: list[float]
    beats_chance: bool


@dataclass(frozen=True)
class Forecast:
    model: str
    model_note: str
    criteria: dict[str, Risk]


@dataclass(frozen=True)
class PredictedField:
    """A 24-2 predicted from OCT. If there is none, the numbers are None and `note` says why.

    Attributes:
        md_db: The median mean deviation. `md_interval_db` is its 90% interval.
        td_db: The 52 total deviations, in right-eye order. `td_low_db` and `td_high_db` are their 90% intervals.
        method: `circle`, `map` or `linear`.
        macula_used: Whether the macula's GCL+IPL was read too.
        at_floor: Whether the RNFL is as thin as it gets, so that the field may be any amount worse.
        measured_share: Of the RNFL round the disc. The rest is bridged, and widens the intervals.
        assumptions: What was assumed of the scan, a sentence each.
    """

    md_db: float | None = None
    md_interval_db: list[float] | None = None
    td_db: list[float] | None = None
    td_low_db: list[float] | None = None
    td_high_db: list[float] | None = None
    method: str | None = None
    macula_used: bool = False
    at_floor: bool = False
    point_order: str = "right-eye"
    measured_share: float | None = None
    disc_assumed: bool = False
    assumptions: list[str] = field(default_factory=list)
    model: str | None = None
    model_note: str | None = None
    forecast: Forecast | None = None
    note: str | None = None
    eye: str | None = None
