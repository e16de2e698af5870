"""Read facts from the names of an exam's folders, by a pattern such as `{patient}/{date}/{eye}`."""

import re
from pathlib import Path

from oct_studio.core.errors import UserError
from oct_studio.core.parsing import DateOrder, parse_dates
from oct_studio.pipeline.output import stem_of

_PLACEHOLDER = re.compile(r"(\{[^{}]*\}|\*)")
#: What can stand for a name. Any other takes what it must, within one folder's name.
_TEXT = {
    "eye": r"o[ds]|right|left|re|le|r|l",
    "date": r"\d{8}|\d{1,4}[-._ ](?:\d{1,2}|[a-z]{3,9})[-._ ]\d{1,4}",
    "age": r"\d+(?:[.,]\d+)?",
}
_MOST_PLACEHOLDERS = 8


class PathPattern:
    """`{name}` stands for a manifest's column of that name, `*` for any text, and `/` parts folders.

    It is laid on the end of a path, with the file's suffix left off; failing that, on the folders before the file.
    """

    def __init__(self, pattern: str, date_order: DateOrder | None = None) -> None:
        self._date_order = date_order
        self.text, pieces = pattern, _PLACEHOLDER.split(pattern.replace("\\", "/").strip("/"))
        names = [piece[1:-1].strip().lower().replace("-", "_") for piece in pieces[1::2] if piece != "*"]
        is_sound = all(map(str.isidentifier, names)) and len(set(names)) == len(names) and "path" not in names
        if not names or not is_sound or len(pieces[1::2]) > _MOST_PLACEHOLDERS:
            raise UserError(
                f"The path pattern needs up to {_MOST_PLACEHOLDERS} different names in braces, "
                "as in {patient}/{date}/{eye}."
            )
        remaining = iter(names)

        def expression(number: int, piece: str) -> str:
            if number % 2 == 0:
                return re.escape(piece)
            if piece == "*":
                return "[^/]*?"
            name = next(remaining)
            return f"(?P<{name}>{_TEXT.get(name, '[^/]+?')})"

        self._expression = re.compile("".join(map(expression, range(len(pieces)), pieces)), re.IGNORECASE)
        self._depth = "".join(pieces).count("/") + 1

    def cells_of(self, paths: list[Path]) -> dict[Path, dict[str, str]]:
        """The text for each name, of each path that fits. The dates share one order, and come as YYYY-MM-DD."""
        cells = {path: match.groupdict() for path in paths if (match := self._match(path))}
        dated = [own for own in cells.values() if "date" in own]
        texts, advice = [own["date"].replace("_", "-") for own in dated], "State it with --date-order."
        for own, date in zip(dated, parse_dates(texts, self._date_order, advice) if dated else [], strict=True):
            own["date"] = date
        return cells

    def _match(self, path: Path) -> re.Match[str] | None:
        folders = path.resolve().parent.parts
        endings = ("/".join(parts[-self._depth :]) for parts in ((*folders, stem_of(path)), folders))
        return next(filter(None, map(self._expression.fullmatch, endings)), None)
