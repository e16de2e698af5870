"""The pictures of the page: the map and the trends, and under them one place at two visits."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter

from oct_studio.core.geometry import Point
from oct_studio.figures.style import Style
from oct_studio.gui.views.figure import FigureView
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio_plugins.change.figure import draw_trends
from oct_studio_plugins.change.pictures import PLACE, POSSIBLE, View, draw_place, views_of
from oct_studio_plugins.change.result import Change
from oct_studio_plugins.change.sections import draw_sections, first_place

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _draw_place(change: Change, view: View, place: Point, figure: "Figure", style: Style) -> None:
    width, height = figure.get_size_inches()
    left, below = (0.6, 0.85) if not change.series.is_map else (0.12, 0.5)
    axes = figure.add_axes(
        (left / width, below / height, 1 - (left + 0.12) / width, 1 - (below + 0.3) / height), anchor="N"
    )
    draw_place(axes, change, view, style)
    if not change.series.is_map:
        axes.axvline(place[0], color=POSSIBLE, lw=0.8)
    else:
        axes.plot(*place, "+", color="white", ms=13, mew=1.5)


def _draw_trends(change: Change, figure: "Figure", style: Style) -> None:
    width, height = figure.get_size_inches()
    grid = figure.add_gridspec(
        1, 1, left=0.85 / width, right=1 - 0.2 / width, top=1 - 0.3 / height, bottom=0.32 / height
    )
    draw_trends(figure, grid[0], change, style, both=height > 4.4)


class Board(QSplitter):
    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        self.map, self.trends, self.sections = FigureView(), FigureView(), FigureView()
        self.place: Point = (0, 0)
        self._change: Change | None = None
        self._view: View = "change"
        self._now: ScanSummary | None = None
        self._clicked_on = ""
        upper = QSplitter(handleWidth=1, childrenCollapsible=False)
        for splitter, parts, sizes in (
            (upper, (self.map, self.trends), [4400, 5600]),
            (self, (upper, self.sections), [6700, 3300]),
        ):
            for part in parts:
                splitter.addWidget(part)
            splitter.setSizes(sizes)
        self.map.clicked.connect(self._clicked)

    @property
    def is_current(self) -> bool:
        return all(view.is_current for view in (self.map, self.trends, self.sections))

    def show_change(self, change: Change, now: ScanSummary | None) -> None:
        """A place that was clicked stays chosen for as long as the baseline does."""
        self._change = change
        if self._clicked_on != change.series.baseline.key:
            self.place = first_place(change)
        self.show_view(self._view)
        if change.series.used:
            self.trends.show_drawing(partial(_draw_trends, change))
        else:
            self.trends.show_notice("No visit can be used.")
        self.show_visit(now)

    def clear(self) -> None:
        self._change = None
        for view in (self.map, self.trends, self.sections):
            view.show_notice("")

    def show_view(self, view: View) -> None:
        self._view = view
        if self._change:
            shown = view if view in views_of(self._change) else "change"
            self.map.show_drawing(partial(_draw_place, self._change, shown, self.place))

    def show_visit(self, now: ScanSummary | None) -> None:
        self._now = now
        if self._change and now in self._change.series.rigids and now is not self._change.series.baseline:
            self.sections.show_drawing(partial(draw_sections, self._change, now, self.place))
        else:
            self.sections.show_notice("Choose a later visit that is in use, to see it beside the baseline.")

    def _clicked(self, name: str, x: float, y: float) -> None:
        if name == PLACE and self._change:
            self.place, self._clicked_on = (x, y), self._change.series.baseline.key
            self.show_view(self._view)
            self.show_visit(self._now)
