"""Facts as people type them, in a flag, a dialog or a table's cell."""

import datetime
from collections.abc import Callable
from typing import Any

from oct_studio.core.errors import UserError
from oct_studio.core.facts import CHOICES

_SYNONYMS = {"r": "od", "right": "od", "re": "od", "l": "os", "left": "os", "le": "os", "cube": "raster"}
UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?")


def parse_fact(name: str, text: str) -> Any:
    """The value of a fact as people type it. Empty text, or NA, is unknown."""
    text = text.strip()
    if text.lower() in UNKNOWN:
        return None
    if name in CHOICES:
        word = _SYNONYMS.get(text.lower(), text.lower())
        return next((choice for choice in CHOICES[name] if choice.lower() == word), text)
    if name == "size_mm":
        sides = [_number(name, side) for side in text.lower().replace("x", " ").replace("×", " ").split()]
        if len(sides) not in (1, 2):
            raise UserError(f"The size must be a width and a height in mm, not {text!r}.")
        return sides[0], sides[-1]
    parsers: dict[str, Callable[[str], Any]] = {"patient": str, "date": _date}
    return parsers[name](text) if name in parsers else _number(name, text)


def _number(name: str, text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise UserError(f"The {name.replace('_', ' ')} must be a number, not {text!r}.") from None


def _date(text: str) -> str:
    from dateutil import parser

    # Reading it both ways round, against two different defaults, exposes whatever it leaves open.
    year_first = text[:4].isdigit()
    readings = ((False, datetime.datetime(1904, 1, 1)), (not year_first, datetime.datetime(1908, 3, 2)))
    try:
        dates = {
            parser.parse(text, default=default, dayfirst=first, ignoretz=True).date() for first, default in readings
        }
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date. Write it as YYYY-MM-DD.") from None
    if len(dates) > 1:
        raise UserError(f"The date {text!r} can be read in more than one way. Write it as YYYY-MM-DD.")
    return dates.pop().isoformat()
