"""The user's local data folder, which holds journals, the demo, adapted models and the list of recent files."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    """The folder, made if need be, and closed to other users even if it was open to them."""
    folder = Path(os.environ.get("OCT_STUDIO_HOME") or platformdirs.user_data_dir("OCT Studio", appauthor=False))
    with suppress(OSError):  # Whoever writes there reports the failure.
        if not folder.exists():
            folder.mkdir(0o700, parents=True)
        elif os.name == "posix" and folder.stat().st_mode & 0o077 and not folder.stat().st_mode & stat.S_ISVTX:
            folder.chmod(0o700)  # Not one that is shared on purpose, such as /tmp.
    return folder


def private(path: str, flags: int) -> int:
    """An `opener` for `open`, which makes a file that only its user can read."""
    return os.open(path, flags, 0o600)


def advice() -> str:
    """What to do when that folder cannot be written."""
    return f"Free some space for {data_folder()} and make it writable, or set OCT_STUDIO_HOME to another folder."
