"""One eye's parts of the page, and what clicks on them do."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QPoint, Qt
from PySide6.QtWidgets import QDialog, QMenu, QWidget

from oct_studio.gui.views.figure import FigureView
from oct_studio.gui.widgets import button, column, row
from oct_studio.measure.progression.function import FieldTest
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.progression.series import BY_USER, OTHER_DEVICE, OTHER_EYE
from oct_studio.plugin.host import Host
from oct_studio.plugin.registry import SCAN_PAGE
from oct_studio_plugins.patient.figure import words
from oct_studio_plugins.patient.figure.field import draw_field
from oct_studio_plugins.patient.figure.tiles import strips_of
from oct_studio_plugins.patient.result import EyeOverview, VisitField, VisitScan, VisitSummary
from oct_studio_plugins.patient.ui.headline import HeadlineCard
from oct_studio_plugins.patient.ui.record import RecordEditor
from oct_studio_plugins.patient.ui.strips import Strips
from oct_studio_plugins.patient.ui.trends import Trends
from oct_studio_plugins.patient.ui.visits import VisitTable

_REPORT_PAGE = "Report"
Source = ScanSummary | FieldTest | None


class EyeView(QObject):
    def __init__(self, host: Host, editor: RecordEditor, page: QWidget) -> None:
        super().__init__(page)
        self._host, self._editor, self._page = host, editor, page
        self.overview: EyeOverview | None = None
        self.card, self.trends, self.strips, self.table = HeadlineCard(), Trends(), Strips(), VisitTable()
        for view in (self.trends, self.strips):
            view.chosen.connect(lambda one: self.open(one.visit, one.source))
            view.menu_wanted.connect(lambda one, at: self._pop_up(one.visit, at, one.source))
        self.table.chosen.connect(self._open_value)
        self.table.menu_wanted.connect(self._pop_up)
        self.table.typed.connect(self._typed)

    def show(self, side: str | None, overview: EyeOverview | None, problem: str) -> None:
        self.overview = overview
        self.card.show_eye(side, overview, problem)
        self.strips.show_strips(strips_of(overview) if overview else {})
        self.table.show_visits(overview)

    def _typed(self, date: str, name: str, text: str) -> None:
        if self.overview:
            with self._host.reporting():
                self._editor.note(self.overview.eye, date, name, text)
            self._host.patient.outdate()  # This also takes back what was refused.

    def _open_value(self, visit: VisitSummary, quantity: str) -> None:
        sources: list[Source] = [one.summary for one in visit.scans if quantity in one.summary.means_um]
        self.open(visit, next(iter([one.test for one in visit.fields] if quantity == "md" else sources), None))

    def open(self, visit: VisitSummary, source: Source) -> None:
        """A scan's B-scans, or a field. A pressure opens that day's scan, if there is one."""
        source = source or next((scan.summary for scan in visit.scans), None)
        if isinstance(source, FieldTest):
            self._show_field(visit, next(one for one in visit.fields if one.test is source))
        elif source and source.number is not None:
            self._host.open(Path(source.path), SCAN_PAGE, source.boundaries.scan if source.boundaries else 0)
        else:
            self._host.hint(f"These values are from {source.name}." if source else "This value has no scan or field.")

    def _show_field(self, visit: VisitSummary, field: VisitField) -> None:
        assert self.overview
        dialog, view = QDialog(self._page), FigureView()
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        whose = self.overview.patient, words.EYE_NAMES[self.overview.eye], words.when(visit)
        dialog.setWindowTitle(" · ".join(filter(None, whose)))
        buttons = row(None, button("Close", dialog.accept))
        for title, act in self._choices(field).items():
            buttons.insertWidget(0, made := button(title, act))
            made.setAutoDefault(False)
            made.clicked.connect(dialog.accept)
        layout = column(view, buttons, margin=8)
        layout.setStretch(0, 1)
        dialog.setLayout(layout)
        dialog.resize(900, 560)
        dialog.open()
        view.show_drawing(partial(draw_field, field, self.overview.eye, dialog.windowTitle()))

    def _choices(self, one: VisitScan | VisitField) -> dict[str, partial[None]]:
        """What can be decided about one scan or test."""
        assert self.overview
        side, record = self.overview.eye, self._editor.record(self.overview.eye)
        if isinstance(one, VisitField):
            name, noun, key = "fields_left_out", f"{one.test.field.pattern} field", one.test.key
        else:
            name, noun, key = (
                "scans_left_out",
                "macular scan" if one.summary.layer == "gcc" else "scan",
                one.summary.key,
            )
        left_out = getattr(record, name)
        choices: dict[str, dict] = {f"Leave the {noun} out": {name: left_out | {key: ""}}}
        if one.left_out == BY_USER or key in left_out:
            rest = {other: why for other, why in left_out.items() if other not in (key, key.split()[0])}
            choices = {f"Use the {noun} again": {name: rest}}
        elif one.left_out == OTHER_EYE:
            choices[f"The {noun} is of this eye: use it"] = {"same_eye": (*record.same_eye, key)}
        return {title: partial(self._editor.decide, title, side, **values) for title, values in choices.items()}

    def menu_of(self, visit: VisitSummary, source: Source = None) -> QMenu:
        """For all of a visit, or for one of its scans or fields."""
        assert self.overview
        menu, side = QMenu(self._page), self.overview.eye
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        record, decide = self._editor.record(side), self._editor.decide
        menu.addSection(words.when(visit))
        scans = [one for one in visit.scans if source in (None, one.summary)]
        fields = [one for one in visit.fields if source in (None, one.test)]
        exams = [one.summary for one in visit.scans if one.summary.number is not None]
        if own := [one.summary for one in scans if one.summary in exams]:
            menu.addAction("Open the scan", partial(self.open, visit, own[0]))
        for field in fields:
            menu.addAction(f"Open the {field.test.field.pattern} field", partial(self.open, visit, field.test))
        if exams:
            menu.addAction("Report of this visit", partial(self._host.open, Path(exams[0].path), _REPORT_PAGE))
        menu.addSeparator()
        parts: list[VisitScan | VisitField] = [*scans, *filter(words.is_24_2, fields)]
        for one in parts:
            for title, act in self._choices(one).items():
                menu.addAction(title, act)
        menu.addSeparator()
        choices: dict[str, dict] = {}
        if visit.date:
            choices["Start a new baseline here"] = {"baseline": visit.date}
        if visit.date and fields:
            choices["Start the fields' baseline here"] = {"field_baseline": visit.date}
        if record.baseline or record.field_baseline:
            choices["Go back to the usual baseline"] = {"baseline": "", "field_baseline": ""}
        if record.pool_devices:
            choices["Keep devices apart"] = {"pool_devices": False}
        elif any(scan.left_out == OTHER_DEVICE for one in self.overview.visits for scan in one.scans):
            choices["Pool the devices in one trend"] = {"pool_devices": True}
        for title, values in choices.items():
            menu.addAction(title, partial(decide, title, side, **values))
        return menu

    def _pop_up(self, visit: VisitSummary, at: QPoint, source: Source = None) -> None:
        self._page.setFocus()
        self.menu_of(visit, source).popup(at)
