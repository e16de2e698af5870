"""Limits of size, checked before memory is allocated."""

import math
from collections.abc import Sequence

from oct_studio.core.errors import UserError

MAX_SIDE = 16_384
MAX_VOXELS = 2_000_000_000
MAX_BYTES = 8 * 2**30
MAX_FINDING_BYTES = 64 * 2**20
MAX_HEADER_BYTES = 256 * 2**20
MAX_TEXT_BYTES = 16 * 2**20


def check_size(shape: Sequence[int], itemsize: int = 1) -> None:
    """Refuse an array that is empty or larger than any scan."""
    size = " x ".join(str(n) for n in shape)
    if any(n < 1 for n in shape):
        raise UserError(f"It holds no pixels: its size is {size}.")
    count = math.prod(int(n) for n in shape)
    if max(shape, default=0) > MAX_SIDE or count > MAX_VOXELS or count * itemsize > MAX_BYTES:
        raise UserError(
            f"It is too large at {size}: the limits are {MAX_SIDE:,} pixels a side, "
            f"{MAX_VOXELS:,} in all and {MAX_BYTES // 2**30} GiB."
        )


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    """Refuse a number outside what any device or eye has. None, for unknown, passes."""
    if value is not None and not low <= value <= high:
        raise UserError(f"The {name} must be between {low:g} and {high:g}, not {value:g}.")
