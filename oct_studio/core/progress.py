"""How long jobs report."""

from collections.abc import Callable

#: Called with the fraction done and a few words. It raises `Cancelled` to stop the job.
Progress = Callable[[float, str], None]


def quiet(fraction: float, message: str) -> None:
    """The progress callback of callers that show nothing."""
