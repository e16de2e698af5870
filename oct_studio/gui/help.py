"""The Help menu's windows: the manual, the list of keys, and what this program is."""

from functools import cache
from importlib import metadata
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QImage, QTextCursor, QTextDocument
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from oct_studio import __version__
from oct_studio.gui import theme
from oct_studio.gui.actions import Menu
from oct_studio.gui.sheets import show_text
from oct_studio.gui.widgets import button, column, icon_button, row

_MOUSE = """Mouse
Scroll\tStep through B-scans
Ctrl+scroll\tZoom
Middle drag\tPan
Right drag\tChange the contrast
Double click\tEnd a shape
Click on a map\tGo to that A-scan
Right-click on a map\tMove the circle's centre
Scroll on a chart\tZoom; drag pans, double-click resets
Drag in 3D\tTurn; right drag pans, double-click resets"""
_ABOUT = f"""OCT Studio {__version__}

Research software. It is not a medical device, and its results must not be the basis of a diagnosis.

Nothing leaves this machine. Each model's card says what it learned from and on what terms."""
_TEXT_PX = 820


@cache
def manual_folder() -> Path:
    """A checkout's `docs`, or else the copy that was installed with the program."""
    checkout = Path(__file__).parents[2]
    if (checkout / "setup.cfg").is_file():
        return checkout / "docs"
    guide = next(file for file in metadata.files("oct-studio") or () if file.name == "guide.md")
    return Path(guide.locate()).resolve().parent


def show_keys(parent: QWidget, menus: list[Menu]) -> None:
    sections = [_MOUSE]
    for menu in menus:
        keys = [f"{command.key}\t{command.title}" for command in menu.commands() if command.shortcut]
        sections.append("\n".join([menu.title.replace("&", ""), *keys]))
    show_text(parent, "Keys and mouse", "\n\n".join(sections))


def show_about(parent: QWidget) -> None:
    show_text(parent, "About", _ABOUT)


class _Page(QTextBrowser):
    """Markdown, with pictures that fit and headings that links can lead to."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setStyleSheet(f"QTextBrowser {{ background: {theme.WINDOW}; border: none; font-size: 14px; }}")
        self.document().setDocumentMargin(20)
        self.anchorClicked.connect(self.follow)
        self.sourceChanged.connect(self._arrange)

    def follow(self, link: QUrl) -> None:
        target = self.source().resolved(link)
        if not target.isLocalFile():
            QDesktopServices.openUrl(target)
        elif target.fileName().endswith(".md") and Path(target.toLocalFile()).is_file():
            self.setSource(target, QTextDocument.ResourceType.MarkdownResource)

    def loadResource(self, kind: int, name: QUrl | str) -> object:
        if kind != QTextDocument.ResourceType.ImageResource.value:
            return super().loadResource(kind, name)
        picture, ratio = QImage(self.source().resolved(name).toLocalFile()), self.devicePixelRatioF()
        if picture.width() > _TEXT_PX:
            picture = picture.scaledToWidth(round(_TEXT_PX * ratio), Qt.TransformationMode.SmoothTransformation)
            picture.setDevicePixelRatio(ratio)
        return picture

    def _arrange(self, source: QUrl) -> None:
        """Space the paragraphs, and scroll to the one that the link names as GitHub would."""
        block, wanted = self.document().begin(), None
        while block.isValid():
            look = block.blockFormat()
            if not (look.nonBreakableLines() or QTextCursor(block).currentTable()):
                look.setTopMargin(20 if look.headingLevel() else 3 if block.textList() else 12)
                QTextCursor(block).setBlockFormat(look)
            if look.headingLevel():
                letters = "".join(letter for letter in block.text().lower() if letter.isalnum() or letter in " -")
                if letters.replace(" ", "-") == source.fragment():
                    wanted = block
            block = block.next()
        # Qt lays out only the blocks that were changed, which leaves lines of code with no height.
        self.document().markContentsDirty(0, self.document().characterCount())
        if wanted is not None:
            self.verticalScrollBar().setValue(round(self.document().documentLayout().blockBoundingRect(wanted).top()))


class Manual(QDialog):
    """The pages of `docs`, which are installed with the program. It opens at the guide."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("OCT Studio: user guide")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.page = _Page()
        back = icon_button("mdi6.arrow-left", "Back", self.page.backward)
        back.setEnabled(False)
        self.page.backwardAvailable.connect(back.setEnabled)
        self.setLayout(column(self.page, row(back, None, button("Close", self.accept), margin=8), spacing=0))
        self.resize(_TEXT_PX + 64, min(860, self.screen().availableSize().height() - 80))
        self.page.follow(QUrl.fromLocalFile(manual_folder() / "guide.md"))
