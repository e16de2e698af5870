"""The shortest way from the BMO to the ILM: the minimum rim width, and the arrow that shows it."""

import numpy as np


def shortest_way_um(along_um: np.ndarray, below_um: np.ndarray) -> np.ndarray:
    """From the origin to each line of points `(..., point)`, as a step along and down `(..., 2)`.

    It is NaN where an unseen stretch of the line could have been nearer.
    """
    line = np.stack([along_um, below_um], axis=-1)
    starts, steps = line[..., :-1, :], np.diff(line, axis=-2)
    shares = (-(starts * steps).sum(axis=-1) / (steps**2).sum(axis=-1)).clip(0, 1)
    nearest = starts + shares[..., None] * steps
    distances = np.nan_to_num(np.linalg.norm(nearest, axis=-1), nan=np.inf)
    way = np.take_along_axis(nearest, distances.argmin(axis=-1)[..., None, None], axis=-2)[..., 0, :]
    within = np.abs(starts[..., 0]) < np.maximum(distances.min(axis=-1, keepdims=True), 50)
    is_seen = (within & np.isinf(distances)).sum(axis=-1) <= 0.2 * within.sum(axis=-1)
    return np.where(is_seen[..., None], way, np.nan)


def rim_arrow_tips(
    ilm_rows: np.ndarray, bmo: np.ndarray, lateral_um: float, axial_um: float
) -> tuple[np.ndarray, np.ndarray]:
    """The point of the ILM that is nearest to each end of Bruch's membrane.

    Args:
        ilm_rows: The ILM's depth at each A-scan, in pixels; NaN where it is unknown.
        bmo: `(2, 2)`: each end as (A-scan, depth) in pixels; NaN if it is missing.
        lateral_um: A pixel's width.
        axial_um: A pixel's height.

    Returns:
        The tips `(2, 2)` in pixels, and the arrows' lengths `(2,)` in µm. Both are NaN where there is none.
    """
    pixel_um = np.array([lateral_um, axial_um])
    line = (np.column_stack([np.arange(len(ilm_rows)) + 0.5, ilm_rows]) - bmo[:, None]) * pixel_um
    arrows_um = shortest_way_um(line[..., 0], line[..., 1])
    return bmo + arrows_um / pixel_um, np.linalg.norm(arrows_um, axis=-1)
