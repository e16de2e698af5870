"""Bilinear look-up in a table, several times as fast as scipy's for the simulator's grids."""

import numpy as np


def _mix(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """From the first to the second, which is overwritten: fresh arrays cost more than the arithmetic."""
    second -= first
    second *= share
    second += first
    return second


def bilinear(table: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A table's values at fractional positions, held constant past its edges."""
    height, width = table.shape
    rows, columns = rows.clip(0, height - 1.001), columns.clip(0, width - 1.001)
    row, column = np.floor(rows), np.floor(columns)
    if rows.ndim == 2 and rows.shape[1] == 1 == columns.shape[0]:  # An open grid: one axis at a time.
        top, left = row[:, 0].astype(np.intp), column[0].astype(np.intp)
        strip = _mix(table[top], table[top + 1], rows - row)
        return _mix(strip.take(left, axis=1), strip.take(left + 1, axis=1), columns - column)
    corner = (row * width + column).astype(np.int32).astype(np.intp)  # Faster than in one step.
    flat, across = table.ravel(), columns - column
    upper, right, lower, far = (flat[step:].take(corner, mode="wrap") for step in (0, 1, width, width + 1))
    return _mix(_mix(upper, right, across), _mix(lower, far, across), rows - row)
