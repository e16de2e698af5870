"""Small pictures of an eye's serial maps and fields, with change flagged by colour and by pattern."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.geometry import from_temporal
from oct_studio.figures.field import seen_deg
from oct_studio.figures.field_series import thresholds_db
from oct_studio.measure.perimetry.events import BASELINES, Flag
from oct_studio.measure.progression.events import LIKELY, POSSIBLE
from oct_studio.measure.progression.function import FieldTest
from oct_studio.measure.progression.scan_summary import ScanSummary
from oct_studio.measure.structure.profile import SCHEMES, in_sector
from oct_studio_plugins.patient.figure import words
from oct_studio_plugins.patient.result import EyeOverview, VisitField, VisitScan, VisitSummary

SIDE = 120
KEY = "Bright is healthy. Amber stripes: worse than the two underlined baselines. Solid red: confirmed."
#: Thickness from none to these, which are fixed, runs through these colours.
_FULL_UM, _RAMP = {"rnfl": 180, "gcc": 110}, np.array([(8, 16, 48), (22, 78, 140), (48, 170, 190), (240, 252, 250)])
_AMBER, _RED, _UNMEASURED, _BRIGHTEST_DB = (255, 190, 40), (236, 48, 40), (58, 60, 66), 34
_ROWS, _COLUMNS = np.indices((SIDE, SIDE))
_STRIPES = (_ROWS + _COLUMNS) % 9 < 5


@dataclass(frozen=True, eq=False)
class Tile:
    """`picture` is RGBA bytes, `SIDE` pixels square. `note` says why it is left out, or what is flagged."""

    visit: VisitSummary
    source: ScanSummary | FieldTest
    picture: np.ndarray
    is_used: bool
    is_baseline: bool
    note: str


def strips_of(overview: EyeOverview) -> dict[str, list[Tile]]:
    """By title, each in order of time."""
    strips: dict[str, list[Tile]] = {"RNFL": [], "GCL+IPL": [], "Field": []}

    def add(
        title: str, visit: VisitSummary, source: ScanSummary | FieldTest, drawn: tuple[np.ndarray, str], why: str
    ) -> None:
        is_baseline = not why and sum(tile.is_used for tile in strips[title]) < BASELINES
        picture, flagged = drawn
        if why:
            picture[..., 3] //= 3
        note = why or ("Baseline" if is_baseline else flagged)
        strips[title].append(Tile(visit, source, picture, not why, is_baseline, note))

    for visit in overview.visits:
        for scan in visit.scans:
            title = "GCL+IPL" if scan.summary.layer == "gcc" else "RNFL"
            add(title, visit, scan.summary, _scan_picture(scan, overview.eye), scan.left_out or "")
        for field in [*filter(words.is_24_2, visit.fields)] or visit.fields:
            add("Field", visit, field.test, _field_picture(field, overview), field.left_out or "")
    return {title: tiles for title, tiles in strips.items() if tiles}


def some_of(tiles: list[Tile], most: int) -> list[Tile]:
    """The baselines and the latest."""
    latest = [tile for tile in tiles if not tile.is_baseline][::-1][: most - sum(tile.is_baseline for tile in tiles)]
    return [tile for tile in tiles if tile.is_baseline or tile in latest]


def _flagged(colours: np.ndarray, inside: np.ndarray, events: np.ndarray) -> np.ndarray:
    colours[(events == POSSIBLE) & _STRIPES], colours[events == LIKELY] = _AMBER, _RED
    return np.dstack([colours, 255 * inside]).astype(np.uint8)


def _scan_picture(scan: VisitScan, eye: str | None) -> tuple[np.ndarray, str]:
    """A map as the fundus is seen, or a circle as a ring, with its flags on a second ring round it."""
    um = scan.summary.thickness_um if scan.aligned_um is None else scan.aligned_um
    events = np.zeros(um.shape, int) if scan.events is None else scan.events
    down, across = (_ROWS + 0.5) / SIDE - 0.5, (_COLUMNS + 0.5) / SIDE - 0.5
    if len(um) > 1:
        rows, columns = (
            np.floor(at * max(um.shape) + n / 2).astype(int) for at, n in zip((down, across), um.shape, strict=True)
        )
        inside = (rows >= 0) & (rows < um.shape[0]) & (columns >= 0) & (columns < um.shape[1])
        cells = rows.clip(0, um.shape[0] - 1), columns.clip(0, um.shape[1] - 1)
        values, flags = um[cells], events[cells]
    else:
        angles, radius = from_temporal(np.degrees(np.arctan2(-down, across)), eye) % 360, np.hypot(down, across)
        if scan.summary.kind == "sectors":
            samples = np.argmax([in_sector(angles, *sector) for sector in SCHEMES["sectors"].values()], axis=0)
        else:
            samples = (angles / 360 * um.shape[1]).astype(int) % um.shape[1]
        values, flags = um[0, samples], np.where(radius > 0.39, events[0, samples], 0)
        inside = ((radius > 0.17) & (radius < 0.37)) | ((flags > 0) & (radius < 0.5))
    shares, stops = np.nan_to_num(values) / _FULL_UM[scan.summary.layer], np.linspace(0, 1, len(_RAMP))
    colours = np.dstack([np.interp(shares, stops, channel) for channel in _RAMP.T])
    colours[np.isnan(values)] = _UNMEASURED
    flagged = {0: "", POSSIBLE: "Thinner than both baselines in places", LIKELY: "Confirmed thinning"}
    return _flagged(colours, inside, flags), flagged[int(events.max())]


def _field_picture(field: VisitField, overview: EyeOverview) -> tuple[np.ndarray, str]:
    """As its perimeter prints it. A point counts as confirmed only in an eye whose fields are progressing."""
    test = field.test.field
    places, step = seen_deg(test.pattern, overview.eye), 6 if test.pattern == "24-2" else 2
    greys = (thresholds_db(field.analysis) if field.analysis else test.threshold_db).clip(0) / _BRIGHTEST_DB
    running = np.zeros(len(places), int) if field.events is None else field.events.flags
    is_confirmed = (running == Flag.WORSE_THRICE) & (overview.function == "progressing")
    events = np.where(is_confirmed, LIKELY, np.where(running >= Flag.WORSE_TWICE, POSSIBLE, 0))
    grid = np.full((10, 10), -1)
    columns, rows = np.floor(places * (1, -1) / step + 5).astype(int).T
    grid[rows, columns] = np.arange(len(places))
    points = grid[_ROWS * 10 // SIDE, _COLUMNS * 10 // SIDE]
    colours = np.repeat((42 + 195 * np.nan_to_num(greys[points]).clip(0, 1) ** 1.5)[..., None], 3, axis=2)
    count = int((events > 0).sum())
    note = f"Points worse than baseline on two or more tests running: {count}" if count else ""
    return _flagged(colours, (points >= 0) & np.isfinite(greys[points]), events[points]), note
