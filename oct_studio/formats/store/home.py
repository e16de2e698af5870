"""The user's local data folder, which holds journals, the demo, adapted models and the list of recent files."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return Path(os.environ.get("OCT_STUDIO_HOME") or platformdirs.user_data_dir("OCT Studio", appauthor=False))


def advice() -> str:
    """What to do when that folder cannot be written."""
    return f"Free some space for {data_folder()} and make it writable, or set OCT_STUDIO_HOME to another folder."
