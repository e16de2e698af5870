"""Who changed what in a B-scan's labels, and when."""

import datetime
from typing import NamedTuple

UNGRADABLE, GRADABLE, REVIEWED, REOPENED, BMO, SPREAD = (
    "Ungradable",
    "Gradable",
    "Reviewed",
    "Reopened",
    "BMO",
    "Spread",
)


class LogEntry(NamedTuple):
    """`what` is a tool's title or one of the names above, and `when` is in UTC.

    It lies in the A-scans from `start` up to `stop`, and moved these `surfaces`.
    """

    who: str
    when: str
    what: str
    start: int
    stop: int
    surfaces: tuple[int, ...] = ()
    reason: str = ""

    @classmethod
    def now(cls, who: str, what: str, span: slice, surfaces: tuple[int, ...] = (), reason: str = "") -> "LogEntry":
        when = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        return cls(who, when, what, int(span.start), int(span.stop), surfaces, reason)

    @classmethod
    def from_row(cls, row: list) -> "LogEntry":
        who, when, what, start, stop, surfaces, reason = row
        return cls(str(who), str(when), str(what), int(start), int(stop), tuple(map(int, surfaces)), str(reason))

    @property
    def local_time(self) -> str:
        return datetime.datetime.fromisoformat(self.when).astimezone().strftime("%Y-%m-%d %H:%M")
