"""What the command line prints."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from oct_studio.pipeline.tasks import Record

_WIDTH, _BAR = 79, 20


class Meter:
    """Progress on stderr: a bar that is redrawn on a terminal, and a line now and then elsewhere."""

    def __init__(self) -> None:
        self._live, self._shown = sys.stderr.isatty(), time.monotonic()

    def __call__(self, fraction: float, message: str) -> None:
        if time.monotonic() - self._shown > (0.2 if self._live else 30):
            self._shown = time.monotonic()
            line = f"[{'#' * round(_BAR * fraction):{_BAR}}] {fraction:.0%} {message}"
            print(line[:_WIDTH].ljust(_WIDTH), end="\r" if self._live else "\n", file=sys.stderr)

    def clear(self) -> None:
        if self._live:
            print(" " * _WIDTH, end="\r", file=sys.stderr)


def print_record(record: Record, as_json: bool, text: str = "") -> None:
    """A failure goes to stderr. For people to read, `text` stands in for the values."""
    if record["error"]:
        print(f"{record['input']}: {record['error']}", file=sys.stderr)
    if as_json:
        print(json.dumps(record), flush=True)
    elif text:
        print(text, flush=True)
    elif not record["error"]:
        values = {key: _text(value) for key, value in record.items() if key != "input"}
        print(record["input"], *(f"  {key}: {text}" for key, text in values.items() if text), sep="\n", flush=True)


def print_skipped(path: Path, reason: str) -> None:
    print(f"{path}: skipped. {reason}", file=sys.stderr)


def print_tally(records: list[Record], table: Path) -> None:
    failed = sum(bool(record["error"]) for record in records)
    print(f"{len(records) - failed:,} done, {failed:,} failed. See {table}.")


def _text(value: Any) -> str:
    """A value for people to read. One that is wholly unknown is empty."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(part)}" for key, part in value.items() if _text(part))
    if isinstance(value, list):
        separator = "; " if any(isinstance(part, dict) for part in value) else ", "
        return separator.join(_text(part) or "?" for part in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
