"""Run one job over many inputs. A bad input gets one line, and the others still run."""

import json
import sys
import time
from typing import Any

from oct_studio import api
from oct_studio.commands.jobs import Job
from oct_studio.commands.output import Destination
from oct_studio.core.errors import UserError, plain
from oct_studio.core.facts import Facts
from oct_studio.formats.manifest import Row


class Meter:
    """Progress on stderr: one line that is rewritten on a terminal, and a line now and then elsewhere."""

    def __init__(self, title: str) -> None:
        self._title, self._live = title, sys.stderr.isatty()
        self._shown = time.monotonic()

    def __call__(self, fraction: float, message: str) -> None:
        if time.monotonic() - self._shown > (0.2 if self._live else 30):
            self._shown = time.monotonic()
            line = f"{self._title}: {fraction:.0%} {message}"
            print(line[-79:].ljust(79) if self._live else line, end="\r" if self._live else "\n", file=sys.stderr)

    def clear(self) -> None:
        if self._live:
            print(" " * 79, end="\r", file=sys.stderr)


def run_batch(
    job: Job, rows: list[Row], facts: Facts, options: dict[str, Any], destination: Destination | None, as_json: bool
) -> bool:
    """Returns whether every input succeeded."""
    succeeded = True
    for row in rows:
        meter = Meter(row.name)
        record: dict[str, Any] = {"input": row.name, "error": None}
        try:
            given = row.facts(facts)
            target = destination.reserve(row.path) if destination else None
            exam = api.load(row.path, given)
            outcome = job(exam, options, meter)
            if destination and target:
                destination.write(target, exam, outcome)
            record |= {**outcome.values, "output": target and str(target)}
        except Exception as error:
            record["error"] = plain(error) if isinstance(error, UserError) else f"Unexpected failure: {plain(error)}"
        meter.clear()
        if record["error"]:
            succeeded = False
            print(f"{row.name}: {record['error']}", file=sys.stderr)
        if as_json:
            print(json.dumps(record), flush=True)
        elif not record["error"]:
            print(row.name)
            for key, value in record.items():
                if key not in ("input", "error") and (text := _text(value)):
                    print(f"  {key}: {text}", flush=True)
    return succeeded


def _text(value: Any) -> str:
    """A value for people to read. One that is wholly unknown is empty."""
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(part)}" for key, part in value.items() if _text(part))
    if isinstance(value, list):
        return ("; " if any(isinstance(part, dict) for part in value) else ", ").join(
            _text(part) or "?" for part in value
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
