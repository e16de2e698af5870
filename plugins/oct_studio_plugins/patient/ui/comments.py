"""The clinicians' comments and sign-offs, which are kept in the patient record."""

from PySide6.QtWidgets import QLineEdit, QPlainTextEdit, QWidget

from oct_studio.core.patient import Comment
from oct_studio.figures.printout import LONGEST_COMMENT, LONGEST_NAME
from oct_studio.gui.widgets import button, column, row
from oct_studio.plugin.host import Host
from oct_studio_plugins.patient.figure.words import comment_text
from oct_studio_plugins.patient.ui.record import RecordEditor


class Comments(QWidget):
    def __init__(self, host: Host, editor: RecordEditor) -> None:
        super().__init__()
        self._host, self._editor = host, editor
        self.log = QPlainTextEdit(readOnly=True, placeholderText="No comments yet. They are kept with the exams.")
        self.log.setMinimumHeight(40)
        self.text = QLineEdit(placeholderText="A comment", maxLength=LONGEST_COMMENT)
        self.author = QLineEdit(placeholderText="Your name", maxLength=LONGEST_NAME)
        self.author.setFixedWidth(150)
        self.add_button = button("Add", lambda: self._add(signs_off=False))
        self.sign_button = button("Sign off", lambda: self._add(signs_off=True))
        self.sign_button.setToolTip("Record that you have reviewed these findings, with your name and the time")
        self.text.returnPressed.connect(self.add_button.click)
        self.setLayout(column(self.log, row(self.text, self.author, self.add_button, self.sign_button), margin=6))

    def show_comments(self, comments: list[Comment]) -> None:
        self.log.setPlainText("\n".join(map(comment_text, reversed(comments))))

    def _add(self, signs_off: bool) -> None:
        text, author = self.text.text().strip(), self.author.text().strip()
        if not author:
            self._host.hint("Type your name first.")
            self.author.setFocus()
        elif (text or signs_off) and self._editor.comment(Comment.now(text, author, signs_off)):
            self.text.setText("")
