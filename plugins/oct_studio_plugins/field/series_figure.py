"""The sheet of one eye's series of fields: the verdict, the trends, and each test against the baselines."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from oct_studio.core.exam import Details
from oct_studio.figures import field_series as plots
from oct_studio.figures.printout import Printout
from oct_studio.figures.sheet import Box, Sheet
from oct_studio.figures.style import Style
from oct_studio.measure.progression.verdict import HEADLINES
from oct_studio_plugins.field import words
from oct_studio_plugins.field.figure import body_of, say
from oct_studio_plugins.field.progression import Progression

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: The narrowest column of the strip, in sizes of the type.
_COLUMN = 8.5


@dataclass(frozen=True)
class SeriesSheet:
    about: Details
    progression: Progression
    printout: Printout = field(default_factory=Printout)

    def __call__(self, figure: "Figure", style: Style) -> None:
        sheet, series, verdict = Sheet(figure, style), self.progression.series, self.progression.call.level
        page = body_of(sheet, self.about, "Visual fields over time", self.printout)
        size, colour = sheet.size, style.warning if verdict in ("progressing", "possible") else style.text
        page = say(sheet, page.inset(top=0.3 * size), HEADLINES[verdict], 1.45, weight="bold", color=colour)
        page = sheet.paragraph(page.inset(top=0.4 * size), words.series_summary(self.progression))
        foot = words.left_out(series)
        foot_height = sheet.height_of(foot, page.width, 0.9)
        sheet.paragraph(page.inset(top=page.height - foot_height), foot, 0.9, color=style.muted)
        if not series.tests:
            return
        room = page.inset(top=0.6 * size, bottom=foot_height + 1.6 * size)
        most = min(max(int(room.width / size / _COLUMN), 4), 8)
        strip_height = min(1.65 * room.width / min(max(len(series.tests), 5), most) + 4.2 * size, 0.55 * room.height)
        charts, strip = room.rows([room.height - strip_height, strip_height], 0.5 * size)
        for index, cell in zip(("md", "vfi"), charts.columns([1, 1], size), strict=True):
            axes = sheet.axes(cell.inset(4 * size, 1.8 * size, 0, 2.9 * size))
            axes.set_axis_on()
            plots.draw_trend(axes, series, index, style)  # type: ignore[arg-type]
        plots.draw_strip(sheet, strip, series, self.about.eye, most)
        if series.events:
            plots.draw_events_key(sheet, Box(page.x, strip.bottom, page.width, 1.5 * size))
