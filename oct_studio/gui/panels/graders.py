"""Who is grading, the masked mode, and how the shown label set compares with another."""

import getpass
from contextlib import suppress
from functools import partial

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSettings, QSizeF, Qt
from PySide6.QtGui import QMouseEvent, QPainter, QTransform
from PySide6.QtWidgets import QCheckBox, QComboBox, QFormLayout, QGridLayout, QLineEdit, QSizePolicy

from oct_studio.core import edits, grading
from oct_studio.core.exam import Scan
from oct_studio.core.geometry import Geometry
from oct_studio.core.labels import LabelSet
from oct_studio.core.tissues import BOUNDARIES, NAMES, top_of
from oct_studio.gui import reviewing, theme
from oct_studio.gui.background import Background, Latest
from oct_studio.gui.session import Session
from oct_studio.gui.views import marks
from oct_studio.gui.views.canvas import Canvas, as_argb, as_image
from oct_studio.gui.widgets import LazyPanel, button, column, holding, label, row
from oct_studio.measure.structure import comparison


class DisputeMap(Canvas):
    """Bright where the sets disagree. A raster lies as on the en face, and other scans have a row per B-scan."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.disputes = self._by_bscan = np.zeros((1, 1))
        #: From (A-scan, B-scan) to the map.
        self._to_map = QTransform()
        self.setMinimumSize(120, 64)
        self.setFixedHeight(64)
        self.setToolTip("Where the sets disagree. Click to go there")
        session.moved.connect(self._moved)

    def _moved(self) -> None:
        self.update()

    def show_disputes(self, disputes: np.ndarray, geometry: Geometry) -> None:
        self._by_bscan, self._to_map = disputes, QTransform()
        if geometry.pattern == "raster" and not geometry.circles:
            (start, end), (last_start, _) = geometry.line_ends[[0, -1]]
            axis = int(abs(end - start).argmax())
            along, across = (1 if step > 0 else -1 for step in ((end - start)[axis], (last_start - start)[1 - axis]))
            disputes = disputes[::across, ::along].T if axis else disputes[::across, ::along]
            self._to_map = QTransform(0, along, across, 0, 0, 0) if axis else QTransform.fromScale(along, across)
        self.disputes = disputes
        self.set_frame(self._to_map.mapRect(QRectF(0, 0, geometry.ascans, len(geometry.paths))), None)

    def draw_picture(self, painter: QPainter) -> None:
        share, size = self.disputes, self.to_screen.mapRect(self.bounds).size()
        for axis, pixels in enumerate((size.height(), size.width())):  # Shrinking must not drop a single dispute.
            share = np.maximum.reduceat(
                share, np.arange(0, share.shape[axis], int(2 * share.shape[axis] / pixels) + 1), axis
            )
        share = np.where(share > 1, (0.4 + share / 5).clip(0, 1), share / 8)[..., None]
        argb = as_argb(theme.rgb(theme.RAISED) * (1 - share) + theme.rgb(theme.DISPUTE) * share).copy("C")
        painter.drawImage(self.to_screen.mapRect(self.bounds), as_image(argb))

    def draw_marks(self, painter: QPainter) -> None:
        painter.setPen(marks.pen(theme.CURSOR))
        cursor = self._to_map.map(QPointF(self.session.ascan + 0.5, self.session.bscan + 0.5))
        painter.drawEllipse(self.to_screen.map(cursor), 3, 3)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Go there or, since a B-scan may be thinner than a pixel of the map, to the worst dispute close by."""
        to_scan = (self._to_map * self.to_screen).inverted()[0]
        near = to_scan.mapRect(QRectF(event.position() - QPointF(4, 4), QSizeF(8, 8))).toAlignedRect()
        top, left = max(near.top(), 0), max(near.left(), 0)
        part = self._by_bscan[top : near.bottom() + 1, left : near.right() + 1]
        if (part > 1).any():
            bscan, ascan = np.unravel_index(part.argmax(), part.shape)
            self.session.go_to(top + int(bscan), left + int(ascan))
        else:
            point = to_scan.map(event.position())
            self.session.go_to(int(point.y()), int(point.x()))


def _agreement(scan: Scan, sets: list[LabelSet]) -> tuple[list[tuple[str, ...]], np.ndarray, Geometry]:
    """A table of the last two sets, which are the shown and the other or the two being adjudicated; and a map.

    The table has each tissue that they share, and then each shared boundary that is not of such a tissue.
    """
    tissues, unit = comparison.compare(scan, *sets[-2:]), "µm" if scan.geometry.axial_um else "px"
    covered = {list(BOUNDARIES)[top_of(tissue) + side] for tissue in tissues for side in (0, 1)}
    shared = comparison.compare_boundaries(scan, *sets[-2:])
    rows: list[tuple[str, str, comparison.Agreement | comparison.BoundaryAgreement]] = [
        *((NAMES[tissue].split(",")[0], f"{one.dice:.3f}", one) for tissue, one in tissues.items()),
        *((BOUNDARIES[name], "", one) for name, one in shared.items() if name not in covered),
    ]
    lines = [(name, dice, f"{a.mean_difference:+.1f}", f"{a.mean_absolute_difference:.1f}") for name, dice, a in rows]
    return [("", "Dice", f"Δ {unit}", f"|Δ| {unit}"), *lines], comparison.disputes(scan, sets), scan.geometry


class GradersPanel(LazyPanel):
    def __init__(self, session: Session, settings: QSettings) -> None:
        super().__init__()
        self._session, self._settings, display = session, settings, session.display
        self._background, self._comparing = Background(self), Latest(self)
        with suppress(OSError, KeyError):
            display.grader = getpass.getuser()
        display.grader = str(settings.value("grader", display.grader))
        display.masked = bool(settings.value("masked", False, bool))
        self.name = QLineEdit(display.grader, maxLength=40)
        self.name.editingFinished.connect(self._rename)
        self.masked = QCheckBox("Masked: hide other graders' work")
        self.masked.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.masked.clicked.connect(lambda checked: setattr(display, "masked", checked))
        self.own_button = button("My own set", session.show_graders_set)
        self.own_button.setToolTip("Grade in a set of your own, which starts as a copy of the shown one")
        self.use_button = button("Measure this set", partial(reviewing.use_for_measuring, session))
        self.use_button.setToolTip("Copy the shown set to Segmentation, which is measured and reported")
        self.other = QComboBox()
        self.other.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.other.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.other.activated.connect(lambda: setattr(display, "compared", tuple(self.other.currentData())))
        table = QGridLayout()
        table.setVerticalSpacing(2)
        self.cells = [
            [label(style="" if line and place else "muted") for place in range(4)]
            for line in range(len(BOUNDARIES) + 1)
        ]
        for line, cells in enumerate(self.cells):
            for place, cell in enumerate(cells):
                table.addWidget(cell, line, place, Qt.AlignmentFlag.AlignRight if place else Qt.AlignmentFlag.AlignLeft)
        self.map = DisputeMap(session)
        self.take_buttons = [button("", partial(reviewing.take, session, which)) for which in (0, 1)]
        for take in self.take_buttons:
            take.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            take.setToolTip("Give this B-scan the labels that it has in that set")
        self.adjudicate_button = button("Adjudicate", self.adjudicate)
        self._comparison = holding(column(table, self.map, *self.take_buttons, self.adjudicate_button))
        form = QFormLayout()
        form.addRow(label("Grader", "muted"), self.name)
        form.addRow(self.masked)
        form.addRow(row(self.own_button, self.use_button))
        form.addRow(label("Compare", "muted"), self.other)
        self.setLayout(column(form, self._comparison))
        for signal in (session.replaced, session.edited, display.events.compared):
            signal.connect(self.outdate)
        display.events.masked.connect(self._remember)
        display.events.grader.connect(self._renamed)

    def _renamed(self, name: str) -> None:
        self.name.setText(name)
        self._remember()

    def _rename(self) -> None:
        self._session.display.grader = " ".join(self.name.text().split()) or self._session.display.grader
        self.name.setText(self._session.display.grader)
        self.name.clearFocus()
        self._remember()

    def _remember(self) -> None:
        for name in ("grader",) if self._session.display.mask_locked else ("grader", "masked"):
            self._settings.setValue(name, getattr(self._session.display, name))

    def refresh(self) -> None:
        session = self._session
        scan, labels, compared = session.scan, session.labels, session.compared
        self.masked.setChecked(session.display.masked)
        self.masked.setEnabled(not session.display.mask_locked)
        self.name.setEnabled(not (session.display.mask_locked or session.study_set))
        self.own_button.setEnabled(labels is not None)
        self.use_button.setEnabled(
            not session.display.masked and scan is not None and session.label_set != scan.default_set
        )
        choices = [(), *((name,) for name in session.label_sets if name != session.label_set), tuple(compared)]
        self.other.clear()
        for names in dict.fromkeys(choices):
            self.other.addItem(" and ".join(names) or "With nothing", list(names))
        self.other.setCurrentIndex(choices.index(tuple(compared)))
        self._comparison.setVisible(bool(compared))
        self.adjudicate_button.setVisible(len(compared) == 1 and not session.display.masked)
        for take, name, key in zip(self.take_buttons, [*compared, "", ""], ("T", "Shift+T"), strict=False):
            take.setText(f"Take from {name} ({key})".replace("&", "&&"))
            take.setVisible(bool(name))
        if scan and labels and compared:
            self._comparing.ask(partial(_agreement, scan, [labels, *compared.values()]), self._show_agreement)

    def _show_agreement(self, outcome: tuple[list[tuple[str, ...]], np.ndarray, Geometry] | Exception) -> None:
        if isinstance(outcome, Exception):
            raise outcome
        lines, disputes, geometry = outcome
        for number, cells in enumerate(self.cells):
            for place, cell in enumerate(cells):
                cell.setText(lines[number][place] if number < len(lines) else "")
                cell.setVisible(number < len(lines))
        self.map.show_disputes(disputes, geometry)

    def adjudicate(self) -> None:
        """Build a set between the shown and the compared one, and show it beside both."""
        session = self._session
        session.finish_stroke()
        if not (session.scan and session.label_set and len(session.compared) == 1):
            return
        names, revision = (session.label_set, *session.compared), session.revision
        scan = Scan(session.scan.pixels, session.scan.geometry, {n: session.scan.label_sets[n].part() for n in names})

        def work() -> LabelSet:
            settled = comparison.adjudicate(scan, *names)
            settled.prepare()
            return settled

        def store(settled: LabelSet | Exception) -> None:
            if isinstance(settled, Exception):
                raise settled
            if session.revision != revision or session.exam is None:
                session.hinted.emit("The labels changed meanwhile. Adjudicate again.")
                return
            name = grading.free_name(session.exam.scans[session.scan_index], grading.ADJUDICATED)
            session.do(edits.put("Adjudicate", session.exam, {(session.scan_index, name): settled}))
            session.show_label_set(name)
            session.display.compared = names

        self._background.run(work, store)
