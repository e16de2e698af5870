"""The table of main values, and the key to the colours."""

from typing import NamedTuple

from oct_studio.figures.sheet import Box, Sheet, Spot
from oct_studio.measure.structure import rim
from oct_studio.measure.structure.sectors import Table
from oct_studio.measure.workup import Workup
from oct_studio_plugins.report import words

RNFL_MEAN = "RNFL mean, µm"
#: The height of a row, in sizes of the type.
_STEP = 1.75


class NumberRow(NamedTuple):
    title: str
    value: float | None
    digits: int = 0
    table: Table | None = None

    @property
    def colour(self) -> str | None:
        return self.table.readings["G"].colour if self.table else None


def rows_of(workup: Workup) -> list[NumberRow]:
    """Each value that the exam has, and the mean of an ungradable circle too."""

    def mean(title: str, table: Table | None) -> NumberRow:
        return NumberRow(title, table.um["G"] if table else None, 0, table)

    tables = workup.tables
    own_bscan = workup.profile.bscan if workup.profile else None
    others = [ring for ring in workup.standard_circles() if ring.level.bscan not in (None, own_bscan)]
    rows = [
        *(mean(f"RNFL at {ring.level.diameter_mm or 0:.1f} mm, µm", ring.mean) for ring in others if ring.standard_mm),
        mean("BMO-MRW, µm", tables.get("mrw_global")),
        mean("Macular GCL+IPL, µm", tables.get("gcc_global")),
        NumberRow("Central retina, µm", workup.central.mean_um["retina"] if workup.central else None),
        NumberRow("BMO area, mm²", workup.bmo_area_mm2, 2),
        NumberRow("Cup/disc, mean", workup.cup_disc_ratios[0], 2),
        NumberRow("Cup/disc, vertical", workup.cup_disc_ratios[1], 2),
        NumberRow("Lamina depth, µm", workup.lamina_depth_um),
    ]
    rows = [row for row in rows if row.value is not None]
    return [mean(RNFL_MEAN, tables.get("rnfl_global")), *rows] if workup.rnfl or not rows else rows


def _planes(workup: Workup) -> str:
    cup = workup.cup_plane and f"Cup plane: {workup.cup_plane}."
    lamina = None if workup.lamina_depth_um is None else f"Lamina: below the {rim.LAMINA_PLANE}."
    return " ".join(filter(None, [cup, lamina]))


def _draw_table(sheet: Sheet, box: Box, workup: Workup) -> Box:
    """Returns the room under it."""
    box, step = sheet.titled(box, "Summary"), _STEP * sheet.size
    for row in rows_of(workup):
        line = Box(box.x, box.y, box.width, step)
        sheet.rule(line, line.y)
        sheet.text(line.x, line.y + step / 2, row.title)
        sheet.chip(
            line.inset(line.width - 4.6 * sheet.size, 1.5, 0, 1), words.number(row.value, row.digits), row.colour
        )
        if table := row.table:
            reading = table.readings["G"]
            spot = Spot(table.measured, reading.point, f"{row.title.split(',')[0]}: {reading.as_text()}", table.bscan)
            sheet.axes(line, row.title, lambda x, y, spot=spot: spot)  # type: ignore[misc]
        box = box.inset(top=step)
    sheet.rule(box, box.y)
    return sheet.paragraph(box.inset(top=2), _planes(workup), 0.8, color=sheet.style.muted)


def draw_key(sheet: Sheet, box: Box) -> Box:
    """What the colours and the arcs mean. Returns the room under it."""
    size = sheet.size
    line = Box(box.x, box.y, box.width, 1.4 * size)
    for cell, (colour, text) in zip(
        line.columns([1] * 3, 2), {"green": "≥ 5%", "yellow": "< 5% *", "red": "< 1% **"}.items(), strict=True
    ):
        sheet.fill(cell, sheet.fills[colour])
        sheet.text(cell.x + cell.width / 2, cell.y + cell.height / 2, text, 0.85, ha="center", color=sheet.ink(colour))
    arcs = {"corrected": sheet.style.accent, "missing": sheet.style.muted}
    for cell, (text, ink) in zip(box.columns([1, 1]), arcs.items(), strict=True):
        sheet.fill(Box(cell.x, box.y + 2.15 * size, 1.2 * size, 0.3 * size), ink)
        sheet.text(cell.x + 1.6 * size, box.y + 2.3 * size, text, 0.85, color=sheet.style.muted)
    return box.inset(top=3.2 * size)


def _warnings(workup: Workup) -> str:
    return "" if workup.problem else " ".join(filter(None, [workup.note, workup.reference_note]))


def draw_reason(sheet: Sheet, box: Box, workup: Workup) -> None:
    """In place of the circle and the sectors, if the exam failed a check."""
    if workup.problem:
        sheet.text(box.x, box.y + sheet.size, "No numbers can be given", 1.6, weight="bold")
        sheet.paragraph(box.inset(top=2.6 * sheet.size), workup.problem, 1.2, color=sheet.style.warning)


def summary_height(sheet: Sheet, width: float, workup: Workup) -> float:
    """The most that `draw_summary` takes."""
    texts = sheet.height_of(_planes(workup), width, 0.8) + sheet.height_of(_warnings(workup), width, 0.9)
    return (6 + _STEP * len(rows_of(workup))) * sheet.size + texts


def draw_summary(sheet: Sheet, box: Box, workup: Workup) -> None:
    box = _draw_table(sheet, box, workup).inset(top=0.6 * sheet.size)
    if any(table.limits for table in workup.tables.values()):
        box = draw_key(sheet, box)
    sheet.paragraph(box, _warnings(workup), 0.9, color=sheet.style.warning)
