"""The protocol's questions, answered for the exam or for the B-scan on screen."""

from contextlib import suppress
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QComboBox, QLineEdit, QWidget

from oct_studio.core import forms
from oct_studio.core.edits import Where
from oct_studio.core.protocol import MAX_TEXT, Answer, Question
from oct_studio.gui import reviewing
from oct_studio.gui.grading.desk import Desk
from oct_studio.gui.widgets import column, icon_button, label, row


class FormPanel(QWidget):
    """`entries` has each question's widget, by its id."""

    def __init__(self, desk: Desk, questions: tuple[Question, ...]) -> None:
        super().__init__()
        self._desk, self._session, self._questions = desk, desk.session, questions
        self.entries: dict[str, QComboBox | QLineEdit] = {}
        self._keys: list[QShortcut] = []
        #: The B-scan that the entries show. What is being typed is about that one, though the cursor has moved on.
        self._bscan = 0
        self.setLayout(body := column(spacing=2))
        for question in questions:
            entry = self.entries[question.id] = self._entry(question)
            entry.setAccessibleName(question.text)
            line = row(entry, spacing=0)
            if question.per == "bscan":
                tip = "Give this answer to every B-scan that has none"
                line.addWidget(icon_button("mdi6.playlist-check", tip, partial(self._answer_the_rest, question)))
            where = ", in this B-scan" if question.per == "bscan" else ""
            body.addWidget(
                label(f"{question.text}{where}{' (required)' if question.required else ''}", "fine", wrap=True)
            )
            body.addLayout(line)

    def _entry(self, question: Question) -> QComboBox | QLineEdit:
        if question.kind != "choice":
            text = QLineEdit(maxLength=MAX_TEXT)
            if None not in (question.minimum, question.maximum):
                text.setPlaceholderText(f"{question.minimum:g} to {question.maximum:g}")
            text.editingFinished.connect(partial(self._typed, question, text))
            return text
        box = QComboBox()
        box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.addItem("", None)
        for number, choice in enumerate(question.choices):
            keys = QKeySequence(f"Alt+{question.keys[number]}" if question.keys else "")
            box.addItem(
                f"{choice}   ({keys.toString(QKeySequence.SequenceFormat.NativeText)})" if question.keys else choice,
                choice,
            )
            self._keys.append(QShortcut(keys, self._desk.window, partial(self.answer, question, choice)))
        box.activated.connect(lambda: self.answer(question, box.currentData()))
        return box

    def dispose(self) -> None:
        """The keys belong to the window, so that they work whichever tab is shown."""
        for key in self._keys:
            key.setEnabled(False)
            key.deleteLater()
        self.hide()
        self.deleteLater()

    def _typed(self, question: Question, entry: QLineEdit) -> None:
        if entry.isModified():
            entry.setModified(False)
            given: Answer | None = entry.text().strip() or None
            if isinstance(given, str) and question.kind == "number":
                with suppress(ValueError):  # Text that is no number is refused with the range that it must be in.
                    given = float(given.replace(",", "."))
            self.answer(question, given, slice(self._bscan, self._bscan + 1))
            entry.clearFocus()

    def keep_typing(self) -> None:
        """Store what is typed but not yet entered, before a sign-off or a close."""
        for question in self._questions:
            if isinstance(entry := self.entries[question.id], QLineEdit):
                self._typed(question, entry)

    def _given(self, question: Question, bscan: int) -> Answer | None:
        session = self._session
        at = Where(session.scan_index, self._desk.shown_set, bscan)
        is_asked = session.scan or question.per == "exam"
        return forms.answer_of(session.exam, at, question) if session.exam and is_asked else None

    def answer(self, question: Question, given: Answer | None, bscans: slice | None = None) -> None:
        """Answer for the exam, or for a B-scan: by default the shown one. A slice of all means those with no answer."""
        session, only_open = self._session, bscans == slice(None)
        bscans = bscans or reviewing.this_bscan(session)
        if question.per == "exam":
            places = [Where(0, name, 0)] if (name := session.set_to_edit()) else []
        else:
            places = [at for _, own in reviewing.to_mark(session, bscans) for at in own] if session.scan else []
            places = [at for at in places if not only_open or self._given(question, at.bscan) is None]
        with session.reporting():
            if session.exam and places:
                session.do(forms.answer(session.exam, places, question, given, session.display.grader))
        self.refresh()

    def _answer_the_rest(self, question: Question) -> None:
        if (given := self._given(question, self._session.bscan)) is None:
            self._session.hinted.emit("Answer it for this B-scan first.")
        else:
            self.answer(question, given, slice(None))

    def refresh(self) -> None:
        answers, self._bscan = self._desk.form.answers, self._session.bscan
        for question in self._questions:
            entry = self.entries[question.id]
            given = answers.get(question.id) if question.per == "exam" else self._given(question, self._session.bscan)
            if isinstance(entry, QComboBox):
                entry.setPlaceholderText(f"{given} (no longer a choice)")
                entry.setCurrentIndex(0 if given is None else entry.findData(given))
            elif not entry.isModified():
                entry.setText(f"{given:g}" if isinstance(given, float) else str(given or ""))
