"""The B-scan's tools, by name, in groups. Those of the first change no labels."""

from oct_studio.gui.tools.lines import Boundary, Lamina, LiveWireTool, Nudge, Spline
from oct_studio.gui.tools.looking import Contrast, Move, Ruler
from oct_studio.gui.tools.marking import Opening, Ungradable
from oct_studio.gui.tools.painting import Brush, Eraser, Fill, Polygon
from oct_studio.gui.tools.tool import Tool

GROUPS: tuple[tuple[type[Tool], ...], ...] = (
    (Move, Contrast, Ruler),
    (Brush, Eraser, Fill, Polygon),
    (Boundary, Spline, Nudge, LiveWireTool),
    (Opening, Lamina, Ungradable),
)
LOOKING = [tool.title.lower() for tool in GROUPS[0]]
TOOLS = {tool.title.lower(): tool for group in GROUPS for tool in group}
