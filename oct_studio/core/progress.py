"""How long jobs report."""

from collections.abc import Callable

#: Called with the fraction done and a few words. It raises `Cancelled` to stop the job.
Progress = Callable[[float, str], None]


def quiet(fraction: float, message: str) -> None:
    """The progress callback of callers that show nothing."""


def share_of(progress: Progress, index: int, count: int) -> Progress:
    """The callback for one of several equal parts of a job."""
    return lambda fraction, message: progress((index + fraction) / count, message)
