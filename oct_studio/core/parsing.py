"""Facts as people type them, in a flag, a dialog or a table's cell."""

import datetime
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal, get_args

from oct_studio.core.errors import UserError
from oct_studio.core.facts import CHOICES

EYE_WORDS = {
    **dict.fromkeys(("od", "o.d.", "r", "re", "right", "right eye"), "OD"),
    **dict.fromkeys(("os", "o.s.", "l", "le", "left", "left eye"), "OS"),
}
_SYNONYMS = {**EYE_WORDS, "cube": "raster"}
UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?", ".", "--", "missing", "nat", "<na>")

#: The order of day, month and year in a date that is written in numbers.
DateOrder = Literal["dmy", "mdy", "ymd"]
#: A date outside these is a slip of the hand. The years ahead leave room for simulated series.
FIRST_YEAR, YEARS_AHEAD = 1980, 10
_THREE_NUMBERS = re.compile(r"(\d{1,4})[-/. _]+(\d{1,2})[-/. _]+(\d{1,4})\.?(?:[ T,]+\d{1,2}:\d\d.*)?")
#: The day from which spreadsheets count.
_SERIAL_ZERO = datetime.date(1899, 12, 30)


class DateOrderUnknown(UserError):
    """The dates do not show whether the day or the month comes first."""


def parse_fact(name: str, text: str) -> Any:
    """The value of a fact as people type it. Empty text, or NA, is unknown."""
    text = text.strip()
    if text.lower() in UNKNOWN:
        return None
    if name in CHOICES:
        word = _SYNONYMS.get(text.lower(), text).lower()
        return next((choice for choice in CHOICES[name] if choice.lower() == word), text)
    if name == "size_mm":
        sides = [_number(name, side) for side in text.lower().replace("x", " ").replace("×", " ").split()]
        if len(sides) not in (1, 2):
            raise UserError(f"The size must be a width and a height in mm, not {text!r}.")
        return sides[0], sides[-1]
    parsers: dict[str, Callable[[str], Any]] = {"patient": str, "date": lambda text: parse_dates([text])[0]}
    return parsers[name](text) if name in parsers else _number(name, text)


def _number(name: str, text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise UserError(f"The {name.replace('_', ' ')} must be a number, not {text!r}.") from None


def parse_dates(texts: Sequence[str], order: DateOrder | None = None, advice: str = "") -> list[str]:
    """Dates that were written in one order, such as a table's column or the names of a folder's files.

    Args:
        texts: Dates in numbers, with a month's name, or as a spreadsheet's serial numbers.
        order: The order, if the user has stated it. Otherwise it is the only one that fits every date.
        advice: A sentence on how to state the order, for the error's message.

    Returns:
        Each date as YYYY-MM-DD.

    Raises:
        DateOrderUnknown: Several orders fit, and they give different dates.
        UserError: A text is not a plausible date, or no one order fits them all.
    """
    readings = {text: date_readings(text) for text in texts}
    orders = _orders_that_fit(readings, [order] if order else get_args(DateOrder))
    for text, dates in readings.items():
        if len({dates[each] for each in orders}) > 1:
            choices = " or ".join(sorted({dates[each] for each in orders}))
            advice = advice or "Write it as YYYY-MM-DD."
            raise DateOrderUnknown(f"The date {text!r} can be read in more than one way: {choices}. {advice}")
    return [readings[text][orders[0]] for text in texts]


def _orders_that_fit(readings: dict[str, dict[str, str]], possible: Iterable[str]) -> list[str]:
    orders = list(possible)
    for text, dates in readings.items():
        if not (fitting := [order for order in orders if order in dates]):
            names = " or ".join("/".join(letter * 2 for letter in order) for order in orders)
            raise UserError(f"The date {text!r} is not in the order of the others, {names}. Write all as YYYY-MM-DD.")
        orders = fitting
    return orders


def date_readings(text: str) -> dict[str, str]:
    """The date as YYYY-MM-DD in each order in which it is a plausible one. Raises `UserError` if there is none."""
    today, dates = datetime.date.today(), {}
    numbers = _THREE_NUMBERS.fullmatch(text.strip())
    for order in get_args(DateOrder):
        with suppress(ValueError, OverflowError):
            dates[order] = _in_order(numbers.groups(), order, today) if numbers else _self_evident(text.strip())
    if not dates:
        raise UserError(f"{text!r} is not a date. Write it as YYYY-MM-DD.")
    last_year = today.year + YEARS_AHEAD
    if plausible := {order: date.isoformat() for order, date in dates.items() if FIRST_YEAR <= date.year <= last_year}:
        return plausible
    raise UserError(f"The date {text!r} must be between the years {FIRST_YEAR} and {last_year}.")


def _in_order(numbers: Sequence[str], order: str, today: datetime.date) -> datetime.date:
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    if len(parts["y"]) not in (2, 4) or len(parts["d"]) > 2:
        raise ValueError("Not a year and a day")
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year = today.year - (today.year - year) % 100
    return datetime.date(year, int(parts["m"]), int(parts["d"]))


def _self_evident(text: str) -> datetime.date:
    """A serial number, YYYYMMDD, or a date with a month's name."""
    if serial := re.fullmatch(r"(\d{5})([.,]\d+)?", text):
        return _SERIAL_ZERO + datetime.timedelta(days=int(serial[1]))
    if not re.match(r"\d{8}|.*[a-zA-Z]{3}", text):
        raise ValueError("Not a date")
    from dateutil import parser

    # Two different defaults expose any part that the text leaves out.
    defaults = datetime.datetime(1904, 1, 1), datetime.datetime(1908, 3, 2)
    (date,) = {parser.parse(text, default=default, ignoretz=True).date() for default in defaults}
    return date
