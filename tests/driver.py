"""Drives the real window with the mouse and keys."""

from PySide6.QtCore import QPointF, Qt, QTimer
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit, QToolButton

from oct_studio.gui.app import show_window

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Driver:
    def __init__(self, qtbot):
        QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
        self.qtbot, self.window = qtbot, show_window()
        self.session, self.views = self.window.session, self.window.workspace
        qtbot.waitExposed(self.window)

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)

    def settle(self):
        self.wait(lambda: not self.window.files.busy and self.views.analysis.is_current)
        self.qtbot.wait(5)

    def open(self, path, facts=None):
        self.window.files.open([path], facts)
        self.settle()

    def keys(self, *sequences):
        for sequence in sequences:
            self.qtbot.wait(5)
            self.window.activateWindow()  # No window manager does this after a dialog.
            self.wait(self.window.isActiveWindow)
            QTest.keySequence(self.views.bscan, QKeySequence(sequence))
            self.settle()

    def click(self, widget):
        QTest.mouseClick(widget, LEFT)

    def click_on(self, plot, x, y):
        QTest.mouseClick(plot.viewport(), LEFT, PLAIN, plot.position_of(x, y).toPoint())

    def toolbar(self, title):
        buttons = self.window.commands[title][1].associatedObjects()
        self.click(next(button for button in buttons if isinstance(button, QToolButton)))

    def drag(self, *points, view=None, button=LEFT, release=True):
        """Through points in the view's own coordinates."""
        view = view or self.views.bscan
        first, *rest = (view.to_screen.map(QPointF(*point)).toPoint() for point in points)
        QTest.mousePress(view, button, PLAIN, first)
        for point in rest:
            QTest.mouseMove(view, point)
        if release:
            QTest.mouseRelease(view, button, PLAIN, rest[-1] if rest else first)
            self.settle()

    def when_modal(self, act):
        """Act on the next dialog that blocks."""

        def look():
            if dialog := QApplication.activeModalWidget():
                act(dialog)
            else:
                QTimer.singleShot(20, look)

        QTimer.singleShot(20, look)

    def will_choose(self, path):
        def type_it(dialog):
            assert isinstance(dialog, QFileDialog)
            entry = dialog.findChild(QLineEdit, "fileNameEdit")
            entry.setText(str(path))
            dialog.accept()

        self.when_modal(type_it)

    def will_press(self, text):
        self.when_modal(lambda box: self.click(next(b for b in box.buttons() if text in b.text())))

    def run(self, plugin_id):
        with self.qtbot.waitSignal(self.window.jobs.ended, timeout=120_000):
            self.click(self.window.plugin_panels[plugin_id].run_button)
        self.settle()

    @property
    def mean(self):
        return self.views.profile.numbers["mean"].text()

    def close(self):
        if document := self.session.document:
            document.modified = False
        self.window.close()
        self.window.deleteLater()
