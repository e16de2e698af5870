"""Start the window."""

import gc
import signal
import sys
import traceback
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from oct_studio.core.facts import Facts
from oct_studio.core.startup import loading
from oct_studio.formats.store import error_log
from oct_studio.gui import demo, theme

if TYPE_CHECKING:
    from oct_studio.gui.window import Window


@loading()
def show_window() -> "Window":
    from oct_studio.gui.preferences import remember_settings
    from oct_studio.gui.window import Window

    running = QApplication.instance()
    app = running or QApplication(["oct-studio"])
    assert isinstance(app, QApplication)
    theme.apply(app)
    window = Window()
    problems = remember_settings(window.session, window.files.settings)
    theme.style(app)
    window.show()
    if problems:  # Not in the banner, which opening an exam clears.
        box = QMessageBox(QMessageBox.Icon.Warning, "How eyes are measured", "\n\n".join(problems), parent=window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.open()
    if not running:
        gc.freeze()  # All of this lasts as long as the process, and the collector need never search it.
        sys.setswitchinterval(0.001)  # A repaint waits this long for a busy thread, at each of its many calls to Qt.
    return window


def run_window(paths: list[Path], facts: Facts) -> int:
    """Open these files or, without any, the simulated demo eye."""
    window = show_window()
    window.files.open(paths or demo.paths()[:1], facts)

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        traceback.print_exception(kind, error, trace)
        window.banner.tell(
            f"Something unexpected went wrong, but your finished edits are safe: {error_log.note(error)}"
        )

    sys.excepthook = report
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The journal makes stopping at once safe.
    return QApplication.exec()
