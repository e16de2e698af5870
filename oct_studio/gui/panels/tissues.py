"""The label set that is shown, and each tissue's colour, opacity, visibility and lock."""

from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QFormLayout, QGridLayout, QWidget

from oct_studio.core.tissues import COLOURS, NAMES, Tissue
from oct_studio.gui import theme
from oct_studio.gui.session import MAX_BRUSH, Session
from oct_studio.gui.widgets import button, column, icon_button, label, plain_tip, row, slider


class LabelSetChoice(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.label_sets = QComboBox()
        self.label_sets.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.label_sets.setToolTip("Whose lines are shown and measured: the device's, a model's or a grader's")
        self.label_sets.setPlaceholderText("None yet")
        self.label_sets.textActivated.connect(session.show_label_set)
        self.author = label(style="fine", wrap=True)
        self.author.setFixedHeight(28)  # Two lines, so that the tabs below hold still.
        self.author.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.label_sets.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        top = row(label("LABEL SET", "heading"), self.label_sets)
        top.setStretch(1, 1)
        self.setLayout(column(top, self.author, spacing=3))
        session.replaced.connect(self._show_sets)
        self._show_sets()

    def _show_sets(self) -> None:
        scan, labels = self._session.scan, self._session.labels
        self.setEnabled(scan is not None)
        self.label_sets.clear()
        self.label_sets.addItems(self._session.label_sets)
        self.label_sets.setCurrentIndex(self.label_sets.findText(self._session.label_set or ""))
        self.author.setText(f"By {labels.author}. {labels.note}" if labels and labels.author else "")
        self.author.setToolTip(plain_tip(self.author.text()))


class TissuePanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._display = session.display
        table = QGridLayout()
        table.setSpacing(0)
        table.setColumnStretch(0, 1)
        self.rows = {}
        for tissue, colour in COLOURS.items():
            choose = button(NAMES[tissue], partial(self._choose, tissue), "tissue")
            choose.setCheckable(True)
            choose.setIcon(theme.icon(f"mdi6.numeric-{tissue.value}-box", colour))
            opacity = slider(f"Opacity of {NAMES[tissue]}", 0, 100, 100, partial(self._set_opacity, tissue))
            opacity.setToolTip("Opacity")
            opacity.setFixedWidth(44)
            eye = icon_button("mdi6.eye-outline", "Show or hide", partial(self._toggle, "hidden", tissue))
            lock = icon_button(
                "mdi6.lock", "Lock: no tool changes this tissue", partial(self._toggle, "locked", tissue)
            )
            self.rows[tissue] = choose, eye, lock
            for place, part in enumerate((choose, opacity, eye, lock)):
                table.addWidget(part, tissue, place)
        self._brush = slider("Brush size", 1, MAX_BRUSH, self._display.brush, partial(setattr, self._display, "brush"))
        strength = slider("Overlay strength", 5, 100, round(100 * self._display.overlay_strength), self._set_strength)
        sliders = QFormLayout()
        sliders.addRow(label("Brush size", "muted"), self._brush)
        sliders.addRow(label("Overlay", "muted"), strength)
        self.setLayout(column(table, sliders))
        for name in ("tissue", "hidden", "locked", "brush"):
            self._display.events[name].connect(self._show_tissues)
        self._show_tissues()

    def _choose(self, tissue: Tissue) -> None:
        self._display.tissue = tissue
        self._show_tissues()

    def _toggle(self, name: str, tissue: Tissue) -> None:
        setattr(self._display, name, getattr(self._display, name) ^ {tissue})

    def _set_opacity(self, tissue: Tissue, percent: int) -> None:
        self._display.opacity = {**self._display.opacity, tissue: percent / 100}

    def _set_strength(self, percent: int) -> None:
        self._display.overlay_strength = percent / 100

    def _show_tissues(self) -> None:
        display, off = self._display, theme.DISABLED
        for tissue, (choose, eye, lock) in self.rows.items():
            choose.setChecked(tissue == display.tissue)
            eye.setIcon(
                theme.icon(*(("mdi6.eye-off-outline", off) if tissue in display.hidden else ("mdi6.eye-outline",)))
            )
            locked = tissue in display.locked
            lock.setIcon(
                theme.icon("mdi6.lock", theme.WARNING) if locked else theme.icon("mdi6.lock-open-variant-outline", off)
            )
        with QSignalBlocker(self._brush):
            self._brush.setValue(display.brush)
