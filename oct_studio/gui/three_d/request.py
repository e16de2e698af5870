"""What the window asks of the 3D process."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.geometry import Geometry, directions


@dataclass(frozen=True)
class Camera:
    azimuth_deg: float = -14.0
    elevation_deg: float = 44.0
    zoom: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)

    @property
    def axes(self) -> np.ndarray:
        """In the scene, the directions to the screen's right, to its top, and towards the viewer."""
        x, y = directions(np.array(90 - self.azimuth_deg))
        level, up = np.array([x, y, 0]), np.radians(self.elevation_deg)
        back, top = level * np.cos(up) + (0, 0, np.sin(up)), -level * np.sin(up) + (0, 0, np.cos(up))
        return np.array([np.cross(top, back), top, back])


@dataclass(frozen=True)
class Tissues:
    """`surfaces` are those of a label set, if there is one. `face` is the current B-scan as ARGB."""

    geometry: Geometry
    depth: int
    surfaces: np.ndarray | None
    bscan: int
    cut: bool
    face: np.ndarray
    #: By colour, where a protocol's labels lie: `(n, 3)` as B-scan, A-scan and row.
    marks: dict[str, np.ndarray]


@dataclass(frozen=True)
class Drape:
    """A picture `(rows, columns, 3)` over the fundus, and its top left and bottom right in the scan's units."""

    rgb: np.ndarray
    corners: np.ndarray


@dataclass(frozen=True)
class Request:
    """`tissues` and `voxels` (a thinned scan, uint8) are None where they have not changed.

    `looks` holds the colour and opacity of each visible tissue. `drape` takes the place of the RNFL's colour.
    """

    size: tuple[int, int]
    camera: Camera
    looks: dict[int, tuple[tuple[float, ...], float]]
    show_scan: bool
    ascan: int
    tissues: Tissues | None = None
    voxels: np.ndarray | None = None
    drape: Drape | None = None


def render(request: Request) -> np.ndarray:
    """Run in the child. Returns RGB `(height, width, 3)`."""
    from oct_studio.gui.three_d.scene import scene

    return scene().render(request)
