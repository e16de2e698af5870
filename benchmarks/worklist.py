"""List 5,000 exams in the window, and report the longest that it is deaf meanwhile.

xvfb-run -a python benchmarks/worklist.py
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

COUNT = 5000


def main():
    from PySide6.QtWidgets import QApplication

    from oct_studio import api
    from oct_studio.gui.app import show_window
    from oct_studio.simulate import simulate_exams

    with tempfile.TemporaryDirectory() as home:
        os.environ["OCT_STUDIO_HOME"], folder = home, Path(home) / "exams"
        for number, (_, exam) in enumerate(simulate_exams("map", "glaucoma", 50, 1)):
            api.save(exam, folder / f"{number}.h5")
        for number in range(50, COUNT):
            shutil.copy(folder / f"{number % 50}.h5", folder / f"{number}.h5")
        window = show_window()
        model = window.cohort.model
        QApplication.processEvents()
        start, longest, listed = time.perf_counter(), 0, None
        window.files.open([folder])
        while not listed or model.unread:
            turn = time.perf_counter()
            QApplication.processEvents()
            longest = max(longest, time.perf_counter() - turn)
            listed = listed or (len(model.shown) == COUNT and time.perf_counter() - start)
            time.sleep(0.005)
        assert all(entry.status == "Map" for entry in model.shown)
        print(f"listed in {listed:.2f} s, read in {time.perf_counter() - start:.0f} s")
        print(f"longest pause {1000 * longest:.0f} ms")
        window.close()


if __name__ == "__main__":
    main()
