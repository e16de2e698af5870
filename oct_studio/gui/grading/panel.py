"""The Study tab: the protocol's labels and their sizes, its form, the disputes to settle, and the sign-off."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QListWidget, QPushButton, QSizePolicy, QToolButton, QWidget

from oct_studio.core.exam import Exam
from oct_studio.core.protocol import Label, Protocol
from oct_studio.gui import reviewing, theme
from oct_studio.gui.background import Latest
from oct_studio.gui.grading.desk import TOOLS_FOR, Desk
from oct_studio.gui.grading.form import FormPanel
from oct_studio.gui.grading.outlines import OutlineDialog
from oct_studio.gui.panels.review import ProposalButtons
from oct_studio.gui.tools import TOOLS
from oct_studio.gui.widgets import LazyPanel, button, column, holding, icon_button, label, plain_tip, row
from oct_studio.measure.grading import sizes

_ICONS = {
    "boundary": "mdi6.wave",
    "region": "mdi6.liquid-spot",
    "point": "mdi6.circle-medium",
    "outline": "mdi6.vector-polygon",
}
_NOT_ACCESS_CONTROL = "Masking hides others' work in this window. It is not access control: the files can be read."


def _sizes_in_words(exam: Exam, label_set: str, chosen: Label) -> str:
    parts = []
    for key, size in sizes.measure(exam, label_set, chosen).items():
        name, _, unit = sizes.TITLES[key].partition(", ")
        if size:
            parts.append(f"{name} {size:{'.3g' if abs(size) < 100 else '.0f'}} {unit}".strip())
    return f"{chosen.name}: {', '.join(parts)}" if parts else ""


class StudyPanel(LazyPanel):
    """`body` is the column under the labels, for the panels of plugins that mark them."""

    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk, self._session, self._display = desk, desk.session, desk.session.display
        self._measuring = Latest(self)
        self._built: tuple[Protocol | None, tuple[Label, ...]] | None = None
        self.rows: dict[str, tuple[QPushButton, QToolButton]] = {}
        self.form, self._labels = FormPanel(desk, ()), QWidget()
        self.outlines: OutlineDialog | None = None
        self.tools = {
            name: icon_button(
                TOOLS[name].icon,
                f"{TOOLS[name].title} ({TOOLS[name].shortcut})",
                partial(setattr, self._display, "tool", name),
            )
            for names in TOOLS_FOR.values()
            for name in names
        }
        self.sizes, self.state = label(style="fine", wrap=True), label(style="fine", wrap=True)
        self.disputes = QListWidget()
        self.disputes.setWordWrap(True)
        self.disputes.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.disputes.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.disputes.setFixedHeight(96)
        self.disputes.clicked.connect(lambda index: desk.go_to(desk.disputes[index.row()]))
        self.take_buttons = [self._narrow("", partial(reviewing.take, desk.session, which)) for which in (0, 1)]
        self._settling = holding(column(label("DISPUTES (SHIFT+Q)", "heading"), self.disputes, row(*self.take_buttons)))
        self.sign_button, self.reopen_button = (
            button("Sign off", self.sign_off),
            button("Reopen…", desk.reopen),
        )
        self.sign_button.setIcon(theme.icon("mdi6.check-decagram-outline", theme.CURSOR))
        self.sign_button.setToolTip("Lock this grading, and hand it in  (Ctrl+Return)")
        self._top, self.body, self._questions = column(), column(), column()
        self._tool_row = holding(row(*self.tools.values(), None, spacing=1))
        self._tool_row.setFixedHeight(28)
        parts = (
            self._settling,
            self._top,
            self._tool_row,
            self.body,
            ProposalButtons(desk.session),
            self._questions,
            self.sizes,
        )
        self.setLayout(column(self.sign_button, self.reopen_button, *parts, self.state))
        session, events = desk.session, self._display.events
        for signal in (session.edited, events.extra, events.hidden_extras, events.tool):
            signal.connect(self.outdate)
        session.replaced.connect(self._rebuild)
        desk.changed.connect(self._rebuild)
        session.moved.connect(self._moved)
        desk.files.about_to_close.connect(lambda: self.form.keep_typing())

    @staticmethod
    def _narrow(text: str, clicked: Callable[[], object], style: str = "") -> QPushButton:
        """A button whose text, which is the user's, never widens the column."""
        made = button(text, clicked, style)
        made.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        return made

    def _rebuild(self) -> None:
        """The form is built even out of sight, since its keys work there too."""
        protocol, labels = self._session.protocol if self._session.exam else None, self._session.extra_labels
        if (protocol, labels) != self._built:
            self._built, self.rows = (protocol, labels), {}
            self.form.dispose()
            self._labels.hide()
            self._labels.deleteLater()
            self.form = FormPanel(self._desk, protocol.questions if protocol else ())
            self._labels = holding(column(*map(self._row, labels), spacing=0))
            self._top.addWidget(self._labels)
            self._questions.addWidget(self.form)
        self.outdate()

    def _row(self, one: Label) -> QWidget:
        choose = self._narrow(one.name, partial(self._choose, one), "tissue")
        choose.setIcon(theme.icon(_ICONS[one.kind], one.colour))
        choose.setCheckable(one.kind != "outline")
        choose.setToolTip(
            "Outline it on the fundus" if one.kind == "outline" else f"Mark this {one.kind} in the B-scans"
        )
        eye = icon_button("mdi6.eye-outline", "Show or hide", partial(self._toggle, one))
        self.rows[one.id] = choose, eye
        eye.setFixedHeight(22)
        return holding(row(choose, eye, spacing=0))

    def _choose(self, chosen: Label) -> None:
        self._display.hidden_extras -= {chosen.id}
        if chosen.kind == "outline":
            self.outlines = self.outlines or OutlineDialog(self._desk)
            self.outlines.show_label(chosen)
        else:
            self._display.extra = None if self._display.extra == chosen else chosen

    def _toggle(self, one: Label) -> None:
        self._display.hidden_extras ^= {one.id}

    def _moved(self) -> None:
        self.form.keep_typing()
        self.outdate()

    def sign_off(self) -> None:
        self.form.keep_typing()
        self._desk.sign_off()

    def refresh(self) -> None:
        desk, session, chosen = self._desk, self._session, self._display.extra
        for label_id, (choose, eye) in self.rows.items():
            choose.setChecked(chosen is not None and chosen.id == label_id)
            is_hidden = label_id in self._display.hidden_extras
            eye.setIcon(theme.icon(*(("mdi6.eye-off-outline", theme.DISABLED) if is_hidden else ("mdi6.eye-outline",))))
        for name, tool in self.tools.items():
            tool.setVisible(chosen is not None and name in TOOLS_FOR[chosen.kind])
            tool.setCheckable(True)
            tool.setChecked(name == self._display.tool)
        self.form.refresh()
        self.form.setEnabled(not desk.form.signed_off)
        self.sign_button.setVisible(session.protocol is not None and not desk.is_signed_off)
        self.reopen_button.setVisible(desk.is_signed_off)
        self._show_state()
        self._show_disputes()
        if chosen and (exam := session.snapshot()) and not session.stroke:
            self._measuring.ask(partial(_sizes_in_words, exam, desk.shown_set, chosen), self._show_sizes)
        self.sizes.setVisible(chosen is not None)

    def _show_sizes(self, words: str | Exception) -> None:
        self.sizes.setText(words if isinstance(words, str) else "")

    def _show_state(self) -> None:
        form = self._desk.form
        signed = f"Signed off by {form.log[-1].who}, {form.log[-1].local_time}." if form.signed_off else ""
        self.state.setText(signed or (_NOT_ACCESS_CONTROL if self._display.mask_locked else ""))
        lines = [" ".join((one.local_time, one.who, one.what, one.reason)) for one in form.log[-20:]]
        self.state.setToolTip(plain_tip("\n".join(lines)))

    def _show_disputes(self) -> None:
        disputes, session = self._desk.disputes, self._session
        self._settling.setVisible(bool(disputes))
        lines = [one.words if one.bscan is None else f"B-scan {one.bscan + 1}. {one.words}" for one in disputes]
        if lines != [self.disputes.item(number).text() for number in range(self.disputes.count())]:
            self.disputes.clear()
            self.disputes.addItems(lines)
        here = [(one.scan, one.bscan) == (session.scan_index, session.bscan) for one in disputes]
        self.disputes.setCurrentRow(here.index(True) if any(here) else -1)
        for take, name, key in zip(self.take_buttons, session.compared, ("T", "Shift+T"), strict=False):
            take.setText(f"Take {name.removeprefix('Grader ')}'s")
            take.setToolTip(f"Give this B-scan that grader's labels and answers  ({key})")
