"""What the centre of the window shows while no exam is open."""

from PySide6.QtWidgets import QWidget

from oct_studio.gui import demo
from oct_studio.gui.files import Files
from oct_studio.gui.widgets import button, column, label, row


class Welcome(QWidget):
    def __init__(self, files: Files) -> None:
        super().__init__()
        self._title = label(style="title")
        kinds = label("A device's export, DICOM, images, an array, or a folder of exams", "muted")
        buttons = (
            button("Open a file…", files.choose_files),
            button("Open a folder…", files.choose_folder),
            button("Try the simulated eye", lambda: files.open(demo.paths()[:1])),
            button("Try the simulated patient", lambda: files.open([demo.folder()])),
        )
        rows = row(None, self._title, None), row(None, kinds, None), row(None, *buttons, None)
        self.setLayout(column(None, *rows, None, spacing=14))
        self.show_invitation(has_worklist=False)

    def show_invitation(self, has_worklist: bool) -> None:
        self._title.setText("Choose a patient or an exam in the worklist" if has_worklist else "Drop a scan here")
