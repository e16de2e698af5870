"""The chart of a profile round the disc, on the bands of its reference limits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oct_studio.figures.limits import BANDS, SCREEN_FILLS
from oct_studio.gui import theme
from oct_studio.gui.session import Session
from oct_studio.gui.views.plot import Plot
from oct_studio.measure.structure.sampling import nearest_ascan

if TYPE_CHECKING:
    from oct_studio.measure.structure.sectors import Ring

_ANGLES_DEG = np.arange(0, 361, 2.0)
_BAND_FILLS = {"green": SCREEN_FILLS["green"], "yellow": "#a8902a", "red": "#5e1c1a"}
_BAND_NAMES = {"red": "below the 1st percentile", "yellow": "below the 5th percentile"}


class ProfilePlot(Plot):
    """Angles run across, and µm up. A click goes to that A-scan."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.describe = session, self._describe
        self._edges: dict[str, np.ndarray] = {}
        self.clicked.connect(self._go_to)
        session.moved.connect(self._show_cursor)
        self.show_ring(None)

    def show_ring(self, ring: Ring | None) -> None:
        self.ring = ring
        least = 600 if ring and ring.name == "mrw" else 260
        top = max(least, 1.05 * float(np.nan_to_num(ring.profile.thickness_um).max()) if ring else 0)
        ticks = {0: "T", 90: "S", 180: "N", 270: "I", 360: "T"}
        for side in ("left", "bottom"):
            self.showAxis(side, ring is not None)
        self.start(
            (0, 360), (0, top), {deg: name if not ring or ring.is_named else f"{deg}°" for deg, name in ticks.items()}
        )
        self.getAxis("left").setTickSpacing(levels=[(100 * (1 + top // 400), 0)])
        self._edges = (
            {colour: ring.limits_um(_ANGLES_DEG, BANDS[colour][1]) for colour in reversed(BANDS)} if ring else {}
        )
        for colour, um in self._edges.items():  # Each band reaches down to zero, over the higher ones.
            self.band(_ANGLES_DEG, 0, np.nan_to_num(um).clip(0, top), _BAND_FILLS[colour])
        if ring:
            self.line(ring.profile.angles_deg, ring.profile.thickness_um)
        self._rules = [self.rule(0, theme.CURSOR) for _ in range(2)]
        self._show_cursor()

    def _cursor_angles(self) -> list[float]:
        """Where the B-scan on screen lies on the profile: at the cursor on a circle, and at both ends of a radial."""
        session, scan, ring = self._session, self._session.scan, self.ring
        if scan is None or ring is None or not session.is_shown(ring.measured.scan):
            return []
        points, profile = scan.geometry.points[session.bscan], ring.profile
        if profile.bscan == session.bscan:
            places = [points[session.ascan]]
        elif scan.geometry.pattern == "radial" and session.bscan in scan.geometry.lines:
            radius = np.linalg.norm(profile.points - points.mean(axis=0), axis=1).mean()
            along = (points[-1] - points[0]) / np.linalg.norm(points[-1] - points[0])
            places = [points.mean(axis=0) + side * radius * along for side in (-1, 1)]
        else:
            return []
        return [profile.angles_deg[np.linalg.norm(profile.points - place, axis=1).argmin()] for place in places]

    def _show_cursor(self) -> None:
        angles = self._cursor_angles()
        for number, rule in enumerate(self._rules):
            rule.setVisible(number < len(angles))
            if number < len(angles):
                rule.setValue(angles[number])

    def _describe(self, angle_deg: float) -> str:
        if self.ring is None:
            return ""
        um = self.ring.profile.thickness_um[self.ring.profile.nearest(angle_deg)]
        edges = {colour: np.interp(angle_deg, _ANGLES_DEG, edge, period=360) for colour, edge in self._edges.items()}
        band = [name for colour, name in _BAND_NAMES.items() if um < edges.get(colour, 0)][:1]
        return ", ".join([f"{angle_deg:.0f}°", "no value" if np.isnan(um) else f"{um:.0f} µm", *band])

    def _go_to(self, angle_deg: float) -> None:
        session, ring = self._session, self.ring
        if session.exam and ring and (scan := ring.measured.scan):
            if not session.is_shown(ring.measured.scan):
                session.show_scan([one.geometry for one in session.exam.scans].index(scan.geometry))
            x, y = ring.profile.points[ring.profile.nearest(angle_deg)]
            session.go_to(*nearest_ascan(scan.geometry, (x, y), ring.profile.bscan or 0))
