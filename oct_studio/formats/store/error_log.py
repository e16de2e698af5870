"""A log of unexpected errors that is safe to send: where in the code, and never a message, a value or a path."""

import datetime
import platform
import traceback
from contextlib import suppress
from pathlib import Path

from oct_studio import __version__
from oct_studio.core.errors import UserError, plain
from oct_studio.formats.store.home import data_folder

_MAX_BYTES = 1_000_000


def path() -> Path:
    return data_folder() / "errors.log"


def note(error: BaseException) -> str:
    """Log an error, and give the words for the user."""
    lines = [f"{datetime.datetime.now():%Y-%m-%d %H:%M}  OCT Studio {__version__}, Python {platform.python_version()}"]
    lines += [
        f"  {frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    with suppress(OSError):
        path().touch(0o600)
        with path().open("w" if path().exists() and path().stat().st_size > _MAX_BYTES else "a") as file:
            file.write("\n".join([*lines, f"  {type(error).__qualname__} on {platform.system()}\n\n"]))
        return f"{plain(error).rstrip('.')}. If it happens again, report it with {path()}, which holds no patient data."
    return plain(error)


def explain(error: BaseException, heading: str = "Unexpected failure") -> str:
    """One line for the user. An error that was not expected is logged too, and told under the `heading`."""
    return plain(error) if isinstance(error, UserError) else f"{heading}: {note(error)}"
