"""The two looks of a figure, and turning one into a PDF. Nothing here uses pyplot or its global state."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from oct_studio import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

A4_INCHES = (8.27, 11.69)
FONT = "DejaVu Sans"
#: Matplotlib's settings are global, so one thread draws at a time.
_DRAWING = threading.RLock()


@dataclass(frozen=True)
class Style:
    background: str
    text: str
    muted: str
    rule: str
    accent: str
    warning: str
    font_size: float

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Figures made and rendered within this have the style, and never read text as mathematics."""
        import matplotlib

        settings: dict[Any, Any] = {
            **dict.fromkeys(("figure.facecolor", "axes.facecolor", "savefig.facecolor"), self.background),
            **dict.fromkeys(("text.color", "axes.titlecolor"), self.text),
            **dict.fromkeys(("axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), self.muted),
            **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), self.rule),
            **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
            **dict.fromkeys(("text.parse_math", "text.usetex"), False),
            **dict.fromkeys(("font.size", "axes.titlesize"), self.font_size),
            "axes.titleweight": "bold",
            "axes.titlelocation": "left",
            "font.family": FONT,
            "text.hinting": "no_hinting",  # Hinted type is wider on the screen than on paper.
            "pdf.fonttype": 42,
        }
        with _DRAWING, matplotlib.rc_context(settings):
            yield


PAPER = Style("#ffffff", "#161b22", "#5b6573", "#c4cad2", "#1a62c9", "#a85d00", 7.5)
SCREEN = Style("#07090c", "#dde3ea", "#8d99a8", "#2c3541", "#58a6ff", "#f2b340", 9.0)

#: Fills an empty figure.
Drawing = Callable[["Figure", Style], object]


def pdf_of(draw: Drawing | list[Drawing], inches: tuple[float, float] = A4_INCHES) -> bytes:
    """A page for each drawing. Its metadata holds no date."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    file = io.BytesIO()
    metadata = {"Creator": f"OCT Studio {__version__}", "CreationDate": None}
    with PAPER.applied(), PdfPages(file, metadata=metadata) as pdf:
        for page in draw if isinstance(draw, list) else [draw]:
            page(figure := Figure(inches, dpi=200), PAPER)
            pdf.savefig(figure)
    return file.getvalue()


def pixels_of(draw: Drawing, inches: tuple[float, float], dpi: float) -> np.ndarray:
    """One page as it is on paper, in RGBA bytes `(row, column, 4)`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with PAPER.applied():
        canvas = FigureCanvasAgg(Figure(inches, dpi=dpi))
        draw(canvas.figure, PAPER)
        canvas.draw()
    return np.array(canvas.buffer_rgba())
