"""The errors that are shown to users as they are."""


class UserError(Exception):
    """Something the user can put right. The message is one plain line."""


class Cancelled(Exception):
    """Raised inside a job by its progress callback when the user cancels."""


def plain(error: BaseException) -> str:
    """One line that says what went wrong, without a traceback or an error number."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return " ".join(text.split()) or type(error).__name__
