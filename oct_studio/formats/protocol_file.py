"""Read and write a study's `protocol.toml`, which docs/reference/protocol.md describes."""

import json
import re
import tomllib
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, TypeVar

from oct_studio.core.errors import UserError, plain
from oct_studio.core.protocol import Label, Protocol, ProtocolError, Question, Team
from oct_studio.formats.store.atomic import replacing

NAME, FORMAT = "protocol.toml", 1
_MAX_BYTES = 2**20
#: How many folders above an exam its study's folder may be.
_MAX_DEPTH = 6
_Kind = TypeVar("_Kind", Protocol, Team, Label, Question)
#: A table's name, and its number among those of that name.
_Table = tuple[str, int]


def study_of(path: Path) -> Path | None:
    """The folder with a protocol that a file or folder is, or lies in."""
    path = path.absolute()
    return next((folder for folder in [path, *path.parents][: _MAX_DEPTH + 1] if (folder / NAME).is_file()), None)


def shipped() -> Protocol:
    """The glaucoma protocol, which names no graders."""
    from oct_studio_resources import PROTOCOLS

    return read(PROTOCOLS / "glaucoma.toml")


def read(path: Path) -> Protocol:
    """Read a protocol file, or that of a study's folder.

    Raises:
        UserError: If it is not valid. The message names the line.
    """
    path = path / NAME if path.is_dir() else path
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path.name} is too large: the limit is 1 MB.")
        return parse(path.read_text("utf-8-sig"), path.name)
    except UnicodeError as error:
        raise UserError(f"{path.name} is not UTF-8 text. Save it so.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {plain(error)}.") from error


def parse(text: str, name: str = NAME) -> Protocol:
    def refuse(table: _Table, key: str, message: str) -> UserError:
        return UserError(f"{name}, line {_line_of(text, table, key)}: {message}")

    def build(kind: type[_Kind], values: Any, table: _Table, **parts: Any) -> _Kind:
        try:
            return kind(**_checked(kind, values), **parts)
        except ProtocolError as error:
            *within, key = error.field.split(".")
            raise refuse((within[0], int(within[1])) if within else table, key, str(error)) from None

    def each(kind: type[_Kind], title: str) -> tuple[_Kind, ...]:
        if not isinstance(tables := data.pop(title, []), list):
            raise refuse((title, 0), "", f"Begin each of the {title} with [[{title}]].")
        return tuple(build(kind, values, (title, number)) for number, values in enumerate(tables))

    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        place = re.search(r" \(at (?:line (\d+), column \d+|end of document)\)", message := plain(error))
        line = place[1] if place and place[1] else max(len(text.splitlines()), 1)
        raise UserError(f"{name}, line {line}: {message[: place.start()] if place else message}.") from None
    if data.pop("format", FORMAT) != FORMAT:
        raise refuse(("", 0), "format", "This protocol needs a newer OCT Studio.")
    team = build(Team, data.pop("team", {}), ("team", 0))
    labels, questions = each(Label, "labels"), each(Question, "questions")
    return build(Protocol, data, ("", 0), team=team, labels=labels, questions=questions)


def _checked(kind: type, values: Any) -> dict[str, Any]:
    """A table's values, each of its field's type."""
    import msgspec

    if not isinstance(values, dict):
        raise ProtocolError("This must be a table of settings.")
    known, checked = {field.name: field for field in fields(kind)}, {}
    for key, value in values.items():
        if key not in known:
            raise ProtocolError(f"There is no setting {key!r}. The settings are: {', '.join(known)}.", key)
        try:
            checked[key] = msgspec.convert(value, known[key].type)
        except msgspec.ValidationError as error:
            choices = re.findall("'(.+?)'", str(known[key].type))
            why = f"It must be one of: {', '.join(choices)}" if choices else plain(error).replace("`", "")
            raise ProtocolError(f"{key} cannot be {value!r}. {why}.", key) from None
    if missing := [key for key, field in known.items() if field.default is MISSING and key not in values]:
        raise ProtocolError(f"{missing[0]} is missing.")
    return checked


def _line_of(text: str, table: _Table, key: str) -> int:
    """The line of a setting or, failing that, of its table. `tomllib` keeps no lines."""
    now, counts, best = ("", 0), dict[str, int](), 1
    for number, line in enumerate(text.split("\n"), 1):
        if title := re.match(r"\s*\[\[?\s*(\w+)\s*\]", line):
            counts[title[1]] = counts.get(title[1], -1) + 1
            now = title[1], counts[title[1]]
            best = number if now == table or (not table[0] and now == (key, 0)) else best
        elif setting := re.match(r"""\s*["']?([\w-]+)["']?\s*=""", line):
            if now == table and setting[1] == key:
                return number
            best = number if (now[0], setting[1]) == ("", table[0]) else best
    return best


def to_text(protocol: Protocol) -> str:
    def settings(record: Any) -> list[str]:
        values = {field.name: getattr(record, field.name) for field in fields(record)}
        usual = {field.name: field.default for field in fields(record) if not isinstance(record, Team | Protocol)}
        return [
            f"{key} = {json.dumps(value, ensure_ascii=False)}".replace("\x7f", "\\u007f")
            for key, value in values.items()
            if key not in ("team", "labels", "questions") and (key not in usual or value != usual[key])
        ]

    lines = [f"format = {FORMAT}", *settings(protocol), "", "[team]", *settings(protocol.team)]
    for title, items in (("labels", protocol.labels), ("questions", protocol.questions)):
        lines += [line for item in items for line in ("", f"[[{title}]]", *settings(item))]
    return "\n".join([*lines, ""])


def write(protocol: Protocol, folder: Path) -> None:
    """Make it the protocol of a study's folder. An earlier one stays there, as `protocol-VERSION.toml`."""
    path = folder / NAME
    if path.is_file():
        try:
            earlier = f"protocol-{read(path).version}.toml"
        except UserError:
            earlier = "protocol-invalid.toml"
        with replacing(folder / earlier) as file:
            file.write(path.read_bytes())
    with replacing(path) as file:
        file.write(to_text(protocol).encode())
