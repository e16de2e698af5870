"""An eye's overview in a clinic's words."""

from collections.abc import Sequence

from oct_studio.core.patient import Comment
from oct_studio.measure.progression.verdict import HEADLINES
from oct_studio.measure.progression.wording import signed
from oct_studio.measure.statistics.trends import Trend
from oct_studio.plugin.contract import Headline
from oct_studio_plugins.patient.result import SCALES, EyeOverview, Quantity, VisitField, VisitSummary

EYE_NAMES = {"OD": "Right eye", "OS": "Left eye", None: "Eye unknown"}
SHORT_NAMES: dict[Quantity, str] = {"rnfl": "RNFL", "mrw": "Rim", "gcc": "GCL+IPL", "md": "MD", "iop": "IOP"}
#: About how far each measure falls from health to the end stage, by which rates are compared.
_RANGES: dict[Quantity, float] = {"rnfl": 50, "mrw": 250, "gcc": 30, "md": 30}
_WORSE = ("progressing", "possible")


def _rates(overview: EyeOverview) -> dict[Quantity, Trend]:
    """Where loss is found, only its rates."""
    levels = {name: overview.function if name == "md" else overview.structure for name in _RANGES}
    named = [name for name in _RANGES if levels[name] in _WORSE] or [n for n in _RANGES if levels[n] != "cannot-tell"]
    return {name: trend for name in named if (trend := overview.rate(name))}


def _rate_text(name: Quantity, trend: Trend) -> str:
    """It is not broken across lines."""
    return f"{SHORT_NAMES[name]} {signed(trend.slope)} {SCALES[name].unit}".replace(" ", "\N{NO-BREAK SPACE}")


def headline_of(overview: EyeOverview) -> Headline:
    """For the list. Its rate is the faster of the RNFL's and the MD's, unless only another clearly falls."""
    rates = _rates(overview)
    losses = {name: -trend.slope / _RANGES[name] for name, trend in rates.items()}
    name = max(rates, key=lambda n: (rates[n].interval[1] < 0, n in ("rnfl", "md"), losses[n]), default=None)
    rate, loss = (f"{_rate_text(name, rates[name])}/y", float(losses[name])) if name else ("", 0.0)
    return Headline(overview.verdict, overview.headline, overview.why, rate, loss, bool(overview.doubt))


def finding(overview: EyeOverview) -> str:
    """Where the loss is and how fast or, without any, why there is none."""
    if not overview.where:
        return overview.why
    rates = ", ".join(_rate_text(name, trend) for name, trend in _rates(overview).items())
    lines = [line for line in overview.lines if line.is_followed and line.quantity in _rates(overview)]
    is_slow = all(
        line.trend.slope >= line.healthy_per_year[0] for line in lines if line.trend and line.healthy_per_year
    )
    aside = ". That alone is within the healthy range: the loss shows in places" if is_slow else ""
    return f"Where: {overview.where}" + (f"\nEach year: {rates}{aside}" if rates else "")


def projection(overview: EyeOverview) -> str:
    if not (ahead := overview.projection) or overview.function == "cannot-tell":
        return ""
    when = f"in {ahead.years_ahead:.0f} years" if ahead.age is None else f"at age {ahead.age:.0f}"
    low, high = map(signed, ahead.md_interval_db)
    return f"At this rate the MD {when} would be {signed(ahead.md_db)} dB ({low} to {high})."


def reasons(overview: EyeOverview) -> list[str]:
    """All that the verdict rests on, a sentence or two a line."""
    lines = [
        f"Scans: {HEADLINES[overview.structure].lower()}. {overview.structure_why}",
        f"Fields: {HEADLINES[overview.function].lower()}. {overview.function_why}",
        overview.agreement,
        projection(overview),
    ]
    return [*filter(None, lines)]


def provenance(overview: EyeOverview) -> list[str]:
    """What was left out or assumed, and who drew the boundaries."""
    start = overview.history.record.start
    followed = [f"Change is followed from {start}."] if start else []
    return [*overview.cautions, *followed, *(f"Boundaries by {name}." for name in overview.labellers)]


def when(visit: VisitSummary) -> str:
    return visit.date or f"Day {visit.day:.0f}"


def value_text(quantity: Quantity, value: float) -> str:
    return (
        f"{value:z.1f}".replace("-", "−") if quantity == "md" else f"{value:g}" if quantity == "iop" else f"{value:.0f}"
    )


def treatments(visit: VisitSummary) -> str:
    return "; ".join(words for note in visit.notes for words in (note.surgery, note.treatment) if words)


def is_24_2(field: VisitField) -> bool:
    return field.test.field.pattern == "24-2"


def left_out(visit: VisitSummary) -> str:
    """What of a visit is not in the verdict, and why."""
    parts = [f"Scan: {one.left_out.lower()}" for one in visit.scans if one.left_out]
    parts += [f"Field: {one.left_out.lower()}" for one in visit.fields if one.left_out and is_24_2(one)]
    return ". ".join(dict.fromkeys(parts))


def month(visit: VisitSummary) -> str:
    """Short enough to stand under a tile."""
    return visit.date[:7] if visit.date else f"{visit.day / 365.25:.1f} y"


def measured(visit: VisitSummary, quantity: Quantity) -> tuple[float | None, str]:
    """A visit's value, and why it is not in the verdict, if it is not."""
    if quantity == "md":
        fields = filter(is_24_2, visit.fields)
        options = [(one.analysis.md_db, one.left_out) for one in fields if one.analysis]
    else:
        options = [(s.summary.means_um[quantity], s.left_out) for s in visit.scans if quantity in s.summary.means_um]
    value = visit.values.get(quantity, options[0][0] if options else None)
    return value, next((why or "" for own, why in options if own == value), "")


def comments_of(eyes: Sequence[EyeOverview]) -> list[Comment]:
    """In order of time."""
    return sorted({one for eye in eyes for one in eye.history.stored.patient.comments}, key=lambda one: one.time)


def comment_text(comment: Comment) -> str:
    who = f"Signed off by {comment.author}" if comment.signs_off else comment.author
    return f"{comment.time[:16].replace('T', ' ')}  {who}" + (f": {comment.text}" if comment.text else "")


def about(eyes: Sequence[EyeOverview]) -> str:
    """The patient's age at the last visit that gives one, and how much there is of them."""
    visits = sorted((visit for eye in eyes for visit in eye.visits), key=lambda visit: visit.day)
    ages = [
        age
        for v in visits
        for age in (*(s.summary.details.age for s in v.scans), *(f.test.field.age for f in v.fields))
        if age
    ]
    dates = sorted({visit.date for visit in visits if visit.date and (visit.scans or visit.fields)})
    span = f"{len(dates)} visits, {dates[0]} to {dates[-1]}" if len(dates) > 1 else "".join(dates)
    return " · ".join(filter(None, (f"Age {int(ages[-1])}" if ages else "", span)))
