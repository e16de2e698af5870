"""The one reader of tables that have a header: manifests, fields, sectors and boundaries."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.parsing import UNKNOWN, DateOrder, date_readings, parse_dates
from oct_studio.core.patient import patient_key
from oct_studio.formats.tables import cells, columns
from oct_studio.formats.tables.columns import column_name

Record = dict[str, str]
_log = logging.getLogger(__name__)
_HEADER_WITHIN = 100
_UNIT = r"um|mm|mm2|px|pixels?|db|deg(rees)?|pct|percent|y(ea)?rs?|days?|mmhg|units?|[dmy_]{6,10}"
_SUMMARY = r"(grand_|sub_?)?totals?|sum|mean|average|median|sd|std|stdev|min|max|count"
_DATE_ORDERS: dict[DateOrder, str] = {"dmy": "d+_?m+_?y+$", "mdy": "m+_?d+_?y+$", "ymd": "y+_?m+_?d+$"}


class NoColumn(UserError):
    """The file is not the kind of table that was looked for."""


@dataclass(frozen=True)
class NamedRows:
    """A table's rows of data.

    Attributes:
        rows: Each row's cells by column: under our name for it, or else under `column_name` of its header. Dates are
            YYYY-MM-DD. Any cells past the header's end are under the name "", which `check_fits` refuses.
        headers: Each column's header as the file has it.
        unused: The headers of the columns that were not asked for.
    """

    rows: list[Record]
    headers: dict[str, str]
    unused: list[str]


def read_table(
    path: Path, key: str, names: Sequence[str], numbered: str = "", date_order: DateOrder | None = None
) -> NamedRows:
    """Read a CSV, TSV or .xlsx file, and log a warning that names whatever in it is not used.

    Args:
        path: The file.
        key: A regular expression for a column's name by which this kind of table is known.
        names: The columns that are wanted, by their names in `columns.COLUMNS`.
        numbered: A regular expression for further columns that are wanted, such as a field's points.
        date_order: The order of the dates, where neither they nor their header show it.

    Raises:
        NoColumn: No row near the top has the key.
        UserError: Its dates are unclear, or a column that looks like the patient, the eye or a test's reliability
            would have been dropped.
    """
    header, keys, body = _find_header(path, key, names)
    rows = _without_remarks(path, _records(keys, body))
    headers = dict(zip(keys, header, strict=True))
    used = [name for name in keys if name in names or re.fullmatch(numbered, name)]
    _check_repeats(path, headers, used, rows)
    unused = [name for name in keys if name not in used and (headers[name] or any(row[name] for row in rows))]
    if "patient" in used:
        for row in rows:  # A column of whole numbers with a gap is often saved as 1.0, 2.0 and so on.
            row["patient"] = re.sub(r"^(\d+)[.,]0$", r"\1", unicodedata.normalize("NFC", row["patient"]))
    for name in unused:
        _check_can_be_dropped(path, name, headers, rows, [wanted for wanted in names if wanted not in used])
    if "date" in used:
        _settle_dates(path, rows, headers["date"], date_order)
    titles = [headers[name] or f"column {keys.index(name) + 1}" for name in unused]
    if titles:
        _log.warning("%s: these columns are not used in the analysis: %s.", path.name, ", ".join(_abridged(titles)))
    return NamedRows(rows, headers, titles)


def read_records(path: Path, *keys: str) -> list[Record]:
    """The rows of a data set whose layout is known, under the header that has one of `keys`, with no synonyms."""
    _, names, body = _find_header(path, "|".join(map(re.escape, keys)), ())
    return _records(names, body)


def check_fits(record: Record) -> None:
    if record.get(""):
        raise UserError("This row has more cells than the header. Put quotes around a value with a comma.")


def _find_header(path: Path, key: str, names: Sequence[str]) -> tuple[list[str], list[str], cells.Rows]:
    """The header's cells, the name of each column, and the rows below that hold anything."""
    sheets = cells.worksheets(path) if cells.is_workbook(path) else {}
    for layout in sheets.values() or _splits(cells.read_text(path)):
        rows = [row for row in layout if any(row)]
        for number, row in enumerate(rows[:_HEADER_WITHIN]):
            if not any(re.search(r"[^\W\d]", cell) and cell.lower() not in UNKNOWN for cell in row):
                continue
            keys = _column_names(row, names)
            if any(re.fullmatch(key, name) for name in keys):
                if others := [title for title, sheet in sheets.items() if sheet is not layout and any(map(any, sheet))]:
                    _log.warning("%s: these sheets are not used: %s.", path.name, ", ".join(others))
                return row, keys, [below for below in rows[number + 1 :] if below != row]
    raise NoColumn(f"{path.name} has no column named {key.partition('|')[0]}.")


def _splits(text: str) -> Iterator[cells.Rows]:
    """The text split at each separator in turn, the commonest first."""
    for separator in sorted(cells.SEPARATORS, key=text[: 2**16].count, reverse=True):
        yield cells.split(text, separator)


def _column_names(header: list[str], names: Sequence[str]) -> list[str]:
    """A second column of one name ends in #2, and one with no header is named by its place."""
    keys = [column_name(cell) or f"_{place}" for place, cell in enumerate(header)]
    ours: dict[str, str] = {}
    for name in names:
        ours |= dict.fromkeys(columns.headers_for(name, [key for key in keys if key not in ours]), name)
    seen: dict[str, int] = {}
    unique = []
    for name in (ours.get(key, key) for key in keys):
        seen[name] = seen.get(name, 0) + 1
        unique.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return unique


def _records(names: list[str], body: cells.Rows) -> list[Record]:
    empty = dict.fromkeys(names, "")
    return [{**empty, **dict(zip(names, row, strict=False)), "": "".join(row[len(names) :])} for row in body]


def _without_remarks(path: Path, rows: list[Record]) -> list[Record]:
    """Leaves out a row of units under the header, totals at the end, and remarks and rules anywhere."""

    def words(row: Record) -> list[str]:
        return [column_name(cell) for cell in row.values() if cell]

    def is_remark(row: Record) -> bool:
        first, *others = filter(None, row.values())
        if not re.search(r"\w", first + "".join(others)) or (first.startswith("#") and " " in first):
            return True
        is_sentence = " " in first and len(others) <= 1 and not any(map(row.get, ("eye", "date", "age")))
        is_alone = is_sentence and (not others or first.endswith(":")) and first == next(iter(row.values()))
        names_file = "path" in row and (re.search(r"\.\w{2,4}$", first) or _exists(path.parent / first))
        return is_alone and not names_file

    def is_units(row: Record) -> bool:
        if 2 * sum(bool(re.fullmatch(_UNIT, word)) for word in words(row)) > len(words(row)):
            return True
        is_nobodys = all(row.get(name, "").lower() in UNKNOWN for name in ("path", "patient", "eye"))
        return is_nobodys and not any(re.match(r"\d", word) for word in words(row))

    def is_summary(row: Record) -> bool:
        return bool(re.fullmatch(_SUMMARY, words(row)[0])) and not re.search("[a-zA-Z]", row.get("eye", ""))

    kept = [row for row in rows if not is_remark(row)]
    if len(kept) > 1 and is_units(kept[0]):
        del kept[0]
    while kept and is_summary(kept[-1]):
        del kept[-1]
    ids = set(map(id, kept))
    if starts := [repr(next(filter(None, row.values()))[:30]) for row in rows if id(row) not in ids]:
        _log.warning("%s: these rows are not data, and are not used: %s.", path.name, ", ".join(starts[:10]))
    return kept


def _exists(path: Path) -> bool:
    with suppress(OSError):
        return path.exists()
    return False


def _check_repeats(path: Path, headers: dict[str, str], used: list[str], rows: list[Record]) -> None:
    for name, header in headers.items():
        first = name.partition("#")[0]
        if first != name and first in used and any(row[name] != row[first] for row in rows):
            raise UserError(f"{path.name} has two columns named {first}: {headers[first]} and {header}. Keep one.")


def _check_can_be_dropped(path: Path, name: str, headers: Record, rows: list[Record], absent: list[str]) -> None:
    values, title = [row[name] for row in rows], headers[name] or "without a name"
    otherwise = "If it is something else, start its name with 'note'."
    for wanted in absent:
        if columns.may_stand_for(wanted, name, values):
            raise UserError(f"{path.name}: is the column {title} the {wanted}? If so, name it {wanted}. {otherwise}")
    if "patient" in headers and re.search(columns.PERSONAL, name):
        seen: dict[str, str] = {}
        for row in rows:
            code, value = patient_key(row["patient"]), row[name].casefold()
            if code not in UNKNOWN and value not in UNKNOWN and seen.setdefault(code, value) != value:
                raise UserError(
                    f"{path.name}: the rows of patient {row['patient']} differ in {title}. If they are different "
                    f"people, give each a code. {otherwise}"
                )


def _settle_dates(path: Path, rows: list[Record], header: str, order: DateOrder | None) -> None:
    """A cell that is no date is left as it is, so that only its own row fails."""
    stated = (each for each, letters in _DATE_ORDERS.items() if re.search(letters, column_name(header)))
    texts = []
    for text in dict.fromkeys(row["date"] for row in rows):
        with suppress(UserError):
            date_readings(text)
            texts.append(text)
    advice = "State the order in the column's name: date (dd/mm/yy), date (mm/dd/yy) or date (yy/mm/dd)."
    try:
        dates = dict(zip(texts, parse_dates(texts, next(stated, order), advice), strict=True))
    except UserError as error:
        raise type(error)(f"{path.name}: {error}") from None
    for row in rows:
        row["date"] = dates.get(row["date"], row["date"])


def _abridged(titles: list[str]) -> list[str]:
    """A long run of numbered columns as its first and last."""
    runs: dict[str, list[str]] = {}
    for title in titles:
        runs.setdefault(re.sub(r"\d+$", "#", title), []).append(title)
    return [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs.values()]
