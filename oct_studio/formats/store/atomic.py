"""Replace a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from oct_studio.core.errors import UserError, plain

#: The waits between tries while another program holds a file: two seconds in all.
_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.6)


def _is_held_open(error: OSError) -> bool:
    """Of a failed move. Windows reports a file that another program has open as a lack of permission."""
    return isinstance(error, PermissionError) or error.errno == errno.EBUSY


def _refusal(path: Path, error: OSError) -> UserError:
    is_full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
    advice = "Free some space, or choose another disk." if is_full else "Choose another folder or name."
    return UserError(f"Cannot write {path.name}: {plain(error)}. {advice}")


def _retrying(move: Callable[[Path], object], target: Path) -> None:
    """Windows cannot move a file that is open, and a virus scanner opens each new one for a moment."""
    for seconds in _RETRY_SECONDS:
        try:
            move(target)
            return
        except OSError as error:
            if not _is_held_open(error):
                raise
        time.sleep(seconds)
    raise UserError(
        f"Cannot replace {target.name}: it is read-only, or another program has it open, such as a PDF viewer, "
        "a spreadsheet or a virus scanner. Close it there and try again, or choose another name."
    )


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A temporary file beside `path`, which takes its place once it is safely on the disk."""
    target = path.resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            with suppress(OSError):  # There may be no old file, and some network drives have no modes.
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _retrying(temporary.replace, target)
    except OSError as error:
        raise _refusal(path, error) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    with suppress(OSError):  # Windows cannot open a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A temporary folder, which becomes `path` once it is whole."""
    if path.exists():
        raise UserError(f"{path} exists, and a folder is never replaced.")
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        temporary.mkdir(parents=True)
        yield temporary
        _retrying(temporary.rename, path)
    except OSError as error:
        raise _refusal(path, error) from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
