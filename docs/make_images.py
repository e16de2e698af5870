"""Make the guide's pictures from the simulated clinic.

xvfb-run -a -s "-screen 0 1600x1000x24" python docs/make_images.py
"""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QApplication, QWidget

from oct_studio import api, simulate
from oct_studio.gui import demo, side
from oct_studio.gui.app import show_window

IMAGES = Path(__file__).with_name("images")


def main(folder: Path) -> None:
    window = show_window()
    window.showNormal()
    window.resize(1350, 760)
    session, views = window.session, window.workspace

    def is_idle() -> bool:
        drawn = all(getattr(part, "is_current", True) for part in window.findChildren(QWidget) if part.isVisible())
        is_listed = not (window.cohort.indexer.unread or window.cohort.indexer.unjudged)
        return drawn and is_listed and views.analysis.is_current and not window.files.busy and window.jobs.can_start("")

    def do(*steps: Callable[[], object]) -> None:
        for step in steps:
            step()
            idle_turns = 0
            while idle_turns < 40:
                QApplication.processEvents()
                time.sleep(0.01)
                idle_turns = idle_turns + 1 if is_idle() else 0

    def press(title: str) -> Callable[[], None]:
        return window.commands[title][1].trigger

    def save(name: str) -> None:
        window.hint.clear()
        window.grab().save(str(IMAGES / f"{name}.jpg"), quality=91)

    IMAGES.mkdir(exist_ok=True)
    do(lambda: window.files.open([demo.series()[-1]]), press("Segment"))
    save("scan")
    do(press("Work-up page"))
    save("work-up")
    do(press("Scan page"), press("Boundary"), lambda: session.go_to(150))
    save("correct")
    do(press("Move"), lambda: window.side.turn_to(side.EXAM), press("3D view"), views.enlarge.click)
    do(lambda: views.colours.setCurrentText("Thickness"))
    save("three-d")
    do(press("3D view"))

    eye = simulate.make_eye(25, "glaucoma", side="OD", age=63, defect="wedge", hemisphere="inferior", severity=0.45)
    details = api.Details("OD", "DEMO-4", 63, "2025-01-14", simulated=True)
    api.save(api.Exam([simulate.scan_eye(eye, "radial", "spectralis")], details), radials := folder / "Radials.h5")
    do(lambda: window.files.open([radials]), press("Segment"), press("BMO"))
    save("rim")
    do(lambda: window.files.open([demo.folder()]))
    table = window.cohort.patient_table
    do(lambda: table.clicked.emit(table.model().index(0, 0)))
    save("patient")
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["OCT_STUDIO_HOME"] = home
        main(Path(home))
