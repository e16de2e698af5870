"""How one visit lies on another. Points are mm from the middle of a picture, x to the right and y down."""

from dataclasses import dataclass

import numpy as np

from oct_studio.core.geometry import Point, directions


@dataclass(frozen=True)
class Rigid:
    """Takes points of the baseline to where a visit shows them: a turn, anticlockwise on screen, then a shift."""

    x_mm: float = 0.0
    y_mm: float = 0.0
    turn_deg: float = 0.0

    def __call__(self, points_mm: np.ndarray | Point) -> np.ndarray:
        axes = directions(np.array([self.turn_deg, self.turn_deg - 90]))
        moved = axes.T @ np.reshape(points_mm, (-1, 2)).T + [[self.x_mm], [self.y_mm]]  # Long rows are the fastest.
        return np.asarray(moved.T.reshape(np.shape(points_mm)))

    def then(self, other: "Rigid") -> "Rigid":
        x_mm, y_mm = other((self.x_mm, self.y_mm)).tolist()
        return Rigid(x_mm, y_mm, self.turn_deg + other.turn_deg)

    @property
    def inverse(self) -> "Rigid":
        return Rigid(-self.x_mm, -self.y_mm).then(Rigid(turn_deg=-self.turn_deg))


def centres_mm(shape: tuple[int, ...], cell_mm: float) -> np.ndarray:
    """The centre of each square cell of a picture, `(rows, columns, 2)`."""
    y, x = ((np.arange(count) - (count - 1) / 2) * cell_mm for count in shape[-2:])
    return np.stack(np.meshgrid(x, y), axis=-1)
