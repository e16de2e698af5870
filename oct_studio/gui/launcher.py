"""`oct-studio shortcut`: put OCT Studio in the desktop's list of applications, to start without a console."""

import argparse
import shutil
import sys
import sysconfig
from pathlib import Path

from PySide6.QtCore import QFile, QStandardPaths

from oct_studio.commands.arguments import Run
from oct_studio.core.errors import UserError
from oct_studio.formats.store.atomic import replacing
from oct_studio_resources import ICONS

#: The program that installing makes, which on Windows opens no console.
LAUNCHER = "oct-studio-window"


def configure(parser: argparse.ArgumentParser) -> Run:
    return _run


def _run(arguments: argparse.Namespace) -> bool:
    print(f"Made {add_shortcut()}")
    return True


def add_shortcut() -> Path:
    """A desktop entry on Linux, or a Start menu shortcut on Windows. Returns its file."""
    if sys.platform == "darwin":
        raise UserError(f"There is no shortcut for macOS. Start it with {LAUNCHER}.")
    if (program := shutil.which(LAUNCHER, path=sysconfig.get_path("scripts")) or shutil.which(LAUNCHER)) is None:
        raise UserError(f"{LAUNCHER} is not installed. Install OCT Studio first, with: pip install .")
    folder = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.ApplicationsLocation))
    if sys.platform == "win32":
        link = folder / "OCT Studio.lnk"
        link.unlink(missing_ok=True)
        if not QFile.link(program, str(link)):
            raise UserError(f"Cannot write {link}.")
        return link
    with replacing(entry := folder / "oct-studio.desktop") as file:
        file.write(desktop_entry(program).encode())
    return entry


def desktop_entry(program: str) -> str:
    """As the Desktop Entry Specification has it: a command is quoted, and then escaped as any other value is."""
    quoted = "".join(f"\\{letter}" if letter in '"`$\\' else letter for letter in program).replace("%", "%%")
    values = {
        "Type": "Application",
        "Name": "OCT Studio",
        "Comment": "Review, segment and measure OCT scans",
        "Exec": f'"{quoted}" %F',
        "Icon": str(ICONS / "oct-studio.svg"),
        "Terminal": "false",
        "Categories": "Science;MedicalSoftware;",
    }
    escaped = {key: value.replace("\\", "\\\\").replace("\n", "\\n") for key, value in values.items()}
    return "".join(["[Desktop Entry]\n", *(f"{key}={value}\n" for key, value in escaped.items())])
