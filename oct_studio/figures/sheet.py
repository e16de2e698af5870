"""Placing things on a figure, in points from its top left corner."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from oct_studio.core.geometry import Point
from oct_studio.figures import limits
from oct_studio.figures.fonts import families_for
from oct_studio.figures.style import FONT, PAPER, Style
from oct_studio.measure.structure.measured_scan import MeasuredScan

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: The distance between lines, as a share of the type's size.
LINE = 1.35
_SMALLEST_SCALE, _FEWEST_LETTERS = 0.7, 8
#: Behind white text that lies on a picture.
PLATE = {"facecolor": "black", "alpha": 0.45, "pad": 1, "linewidth": 0}


@dataclass(frozen=True)
class Box:
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> "Box":
        width, height = max(self.width - left - right, 1), max(self.height - top - bottom, 1)
        return Box(self.x + left, self.y + top, width, height)

    def columns(self, shares: Sequence[float], gap: float = 0) -> list["Box"]:
        return [replace(self, x=x, width=width) for x, width in _split(self.x, self.width, shares, gap)]

    def rows(self, shares: Sequence[float], gap: float = 0) -> list["Box"]:
        return [replace(self, y=y, height=height) for y, height in _split(self.y, self.height, shares, gap)]

    def fitted(self, aspect: float) -> "Box":
        """The largest box of this width over height, at the top and in the middle."""
        width = min(self.width, self.height * aspect)
        return Box(self.x + (self.width - width) / 2, self.y, width, width / aspect)


def _split(start: float, length: float, shares: Sequence[float], gap: float) -> list[tuple[float, float]]:
    unit = max(length - gap * (len(shares) - 1), 1) / (sum(shares) or 1)
    return [(start + unit * sum(shares[:n]) + gap * n, unit * share) for n, share in enumerate(shares)]


@cache
def _letter_width(letter: str, bold: bool) -> float:
    """As a share of the type's size. A letter that the font lacks is taken to be square."""
    from matplotlib.font_manager import FontProperties, findfont, get_font
    from matplotlib.ft2font import LoadFlags

    font = get_font(findfont(FontProperties(family=FONT, weight="bold" if bold else "normal")))
    glyph = font.get_char_index(ord(letter))
    return font.load_glyph(glyph, LoadFlags.NO_SCALE).horiAdvance / font.units_per_EM if glyph else 1.0


class Spot(NamedTuple):
    """What lies under the mouse: a place on a measured scan's fundus, perhaps on one B-scan, and what to say of it."""

    measured: MeasuredScan
    point: Point
    words: str
    bscan: int | None = None
    on_map: bool = False


#: From the data coordinates of some axes to what lies there.
Finder = Callable[[float, float], Spot | None]


class Sheet:
    """`finders` is filled with one for each axes that can be clicked, by the axes' label."""

    def __init__(self, figure: "Figure", style: Style, finders: dict[str, Finder] | None = None) -> None:
        self.figure, self.style, self.size = figure, style, style.font_size
        self.box = Box(0, 0, *(72 * figure.get_size_inches()))
        self.fills = limits.PAPER_FILLS if style is PAPER else limits.SCREEN_FILLS
        self.finders = {} if finders is None else finders

    def _shares(self, box: Box) -> tuple[float, float, float, float]:
        whole = self.box
        return box.x / whole.width, 1 - box.bottom / whole.height, box.width / whole.width, box.height / whole.height

    def axes(self, box: Box, label: str = "", finder: Finder | None = None) -> "Axes":
        """Without frame or ticks."""
        axes = self.figure.add_axes(self._shares(box), label=label)
        axes.set_axis_off()
        if finder:
            self.finders[label] = finder
        return axes

    def fill(self, box: Box, colour: str, edge: str = "none") -> None:
        from matplotlib.patches import Rectangle

        x, y, width, height = self._shares(box)
        self.figure.add_artist(Rectangle((x, y), width, height, facecolor=colour, edgecolor=edge, lw=0.5, zorder=-1))

    def rule(self, box: Box, y: float) -> None:
        self.fill(Box(box.x, y, box.width, 0.5), self.style.rule)

    def text(self, x: float, y: float, words: str, scale: float = 1.0, **look: Any) -> None:
        """`y` is the middle of the line."""
        look = {"va": "center_baseline", "family": families_for(words), **look}
        self.figure.text(x / self.box.width, 1 - y / self.box.height, words, fontsize=scale * self.size, **look)

    def width_of(self, words: str, scale: float = 1.0, bold: bool = False) -> float:
        return scale * self.size * sum(_letter_width(letter, bold) for letter in words)

    def wrapped(self, words: str, width: float, scale: float = 1.0, most: int | None = None) -> list[str]:
        """Lines no wider than `width`, keeping the text's own line breaks. Past `most` lines it ends in an ellipsis."""
        lines: list[str] = []
        for part in words.splitlines():
            letters = max(int(1.1 * width * len(part) / (self.width_of(part, scale) or 1)), _FEWEST_LETTERS)
            while letters > _FEWEST_LETTERS and any(
                self.width_of(line, scale) > width for line in textwrap.wrap(part, letters)
            ):
                letters -= 1 + letters // 40
            lines += textwrap.wrap(part, letters)
        return [*lines[: most - 1], f"{lines[most - 1][:-2]} …"] if most and len(lines) > most else lines

    def height_of(self, words: str, width: float, scale: float = 1.0) -> float:
        """Of a `paragraph`."""
        return len(self.wrapped(words, width, scale)) * LINE * scale * self.size

    def paragraph(self, box: Box, words: str, scale: float = 1.0, **look: Any) -> Box:
        """The whole text, in smaller type if it would not fit the box. Returns the room that is left below."""
        while scale > _SMALLEST_SCALE and self.height_of(words, box.width, scale) > box.height + 0.01:
            scale -= 0.05
        step, lines = LINE * scale * self.size, self.wrapped(words, box.width, scale)
        for number, line in enumerate(lines):
            self.text(box.x, box.y + (number + 0.5) * step, line, scale, **look)
        return box.inset(top=len(lines) * step)

    def fits(self, box: Box, title: str, detail: str) -> bool:
        return self.width_of(title, bold=True) + self.width_of(f"  {detail}", 0.9) < box.width

    def titled(self, box: Box, title: str, detail: str = "") -> Box:
        """A heading, with its detail at the right if that fits. Returns the room under it."""
        middle = box.y + 0.6 * self.size
        self.text(box.x, middle, title, weight="bold")
        if self.fits(box, title, detail):
            self.text(box.right, middle, detail, 0.9, ha="right", color=self.style.muted)
        return box.inset(top=1.6 * self.size)

    def chip(self, box: Box, words: str, colour: str | None) -> None:
        """A number on the colour of its limits."""
        if colour:
            self.fill(box, self.fills[colour])
        x, y = box.x + box.width / 2, box.y + box.height / 2
        self.text(x, y, words + limits.MARKS.get(colour or "", ""), ha="center", weight="bold", color=self.ink(colour))

    def ink(self, colour: str | None) -> str:
        return limits.INKS.get(colour or "", self.style.text)


@dataclass(frozen=True)
class Panel:
    """Something to draw, and the width over height that it would like."""

    aspect: float
    draw: Callable[[Sheet, Box], None]


def draw_row(sheet: Sheet, box: Box, panels: list[Panel]) -> None:
    """Side by side at one height, as large as fits, with the spare room between them."""
    if not panels:
        return
    extra, gap, total = 3.6 * sheet.size, 1.4 * sheet.size, sum(panel.aspect for panel in panels)
    height = max(min(box.height - extra, (box.width - gap * (len(panels) - 1)) / total), 1)
    gap = min((box.width - height * total) / max(len(panels) - 1, 1), 5 * sheet.size)
    width = height * total + gap * (len(panels) - 1)
    row = Box(box.x + (box.width - width) / 2, box.y, width, height + extra)
    for panel, place in zip(panels, row.columns([panel.aspect for panel in panels], gap), strict=True):
        panel.draw(sheet, place)
