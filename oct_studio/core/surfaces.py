"""Between label images and the surfaces that part their tissues.

Surfaces have the shape `(..., 7, ascan)`, in the order of `tissues.SURFACES`. A surface's value is the number
of rows above it; NaN is unknown. A tissue that is absent has both of its surfaces at the same depth.
"""

import numpy as np

from oct_studio.core.tissues import SURFACES, Tissue

_BELOW = np.array(SURFACES, np.uint8)[:, None]


def to_bits(chosen: np.ndarray) -> np.ndarray:
    """A flag for each surface `(7, ascan)` as one byte for each A-scan, in which bit `i` is surface `i`."""
    return np.packbits(chosen, axis=0, bitorder="little")[0]


def from_bits(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits.astype(np.uint8)[None], axis=0, count=len(SURFACES), bitorder="little").view(bool)


def trace(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The surfaces `(7, ascan)` of one B-scan's labels `(depth, ascan)`, and which A-scans are in order.

    A surface is known only where two labelled pixels meet at it, so an erased stretch or the edge of the
    image leaves it unknown. An A-scan whose tissues are out of order has no surfaces.
    """
    width = labels.shape[1]
    starts = np.ones(labels.shape, bool)
    np.not_equal(labels[1:], labels[:-1], out=starts[1:])
    rows, columns = np.divmod(np.flatnonzero(starts), width)
    by_column = np.argsort(columns.astype(np.uint16), kind="stable")
    rows, columns = rows[by_column], columns[by_column]
    runs = labels[rows, columns]

    surfaces = np.full((len(SURFACES), width), np.nan, np.float32)
    meets = (rows[1:] > 0) & (runs[:-1] > 0) & (runs[:-1] < _BELOW) & (runs[1:] >= _BELOW)
    surface, run = np.nonzero(meets)
    surfaces[surface, columns[run + 1]] = rows[run + 1]

    columns, runs = columns[runs > 0], runs[runs > 0]
    in_order = np.ones(width, bool)
    in_order[columns[1:][(columns[1:] == columns[:-1]) & (runs[1:] < runs[:-1])]] = False
    surfaces[:, ~in_order] = np.nan
    return surfaces, in_order


def fill(surfaces: np.ndarray, depth: int, out: np.ndarray | None = None) -> np.ndarray:
    """Labels `(..., depth, ascan)` from surfaces that are all known. Deeper surfaces give way to upper ones."""
    edges = np.maximum.accumulate(np.rint(surfaces).clip(0, depth).astype(np.int16), axis=-2)
    rows = np.arange(depth, dtype=np.int16)[:, None]
    labels = np.empty((*surfaces.shape[:-2], depth, surfaces.shape[-1]), np.uint8) if out is None else out
    for index in np.ndindex(surfaces.shape[:-2]):
        image, firsts, lasts = labels[index], edges[index].min(axis=1), edges[index].max(axis=1)
        image[:] = (np.searchsorted(lasts, rows, "right") + Tissue.VITREOUS).astype(np.uint8)
        for edge, first, last in zip(edges[index], firsts.tolist(), lasts.tolist(), strict=True):
            image[first:last] += (rows[first:last] >= edge).view(np.uint8)
    return labels


def fill_partial(surfaces: np.ndarray, depth: int) -> np.ndarray:
    """Labels `(..., depth, ascan)` from surfaces `(..., 7, ascan)` of which some are unknown.

    Between two known surfaces that hold several tissues, only the row that touches each surface is
    labelled. `trace` then finds the known surfaces again, and no others.
    """
    stack = surfaces.reshape(-1, *surfaces.shape[-2:])
    is_known, (bscans, _, ascans) = ~np.isnan(stack), stack.shape
    edges = np.rint(np.nan_to_num(stack).clip(-3, depth + 3)).astype(np.int16)
    used = np.flatnonzero(is_known.any(axis=(0, 2))).tolist()
    # An unknown surface is never above a row, and never below one.
    tops, bottoms = np.where(is_known, edges, np.int16(2**15 - 1)), np.where(is_known, edges, np.int16(-9))

    def labels_at(rows: np.ndarray) -> np.ndarray:
        low, deeper = np.zeros((2, *rows.shape), np.uint8)
        is_first, is_last = np.zeros((2, *rows.shape), bool)
        for surface in used:
            np.maximum(low, (rows >= tops[:, surface]) * np.uint8(surface + 1), out=low)
            np.maximum(deeper, (rows < bottoms[:, surface]) * np.uint8(len(SURFACES) - surface), out=deeper)
            is_first |= rows == tops[:, surface]
            is_last |= rows + 1 == tops[:, surface]
        low, high = low + np.uint8(Tissue.VITREOUS), np.uint8(Tissue.NOISE) - deeper
        is_first |= low == high
        return (low * is_first + high * (is_last & ~is_first)) * (low <= high)

    # A label changes only beside a surface, so write the changes there and add them up down each A-scan.
    labels = np.zeros((bscans, depth, ascans), np.uint8)
    tops_of_ascans = np.arange(bscans)[:, None] * depth * ascans + np.arange(ascans)
    for surface in used:
        rows = (edges[:, surface] + np.arange(-2, 2, dtype=np.int16)[:, None, None]).clip(0, depth - 1)
        values = labels_at(rows)
        places = tops_of_ascans + np.where(rows[1:] > rows[:-1], rows[1:], 0).astype(np.intp) * ascans
        labels.reshape(-1)[places] = values[1:] - values[:-1]
    labels[:, 0] = labels_at(np.zeros((bscans, ascans), np.int16))
    for row in range(1, depth):
        labels[:, row] += labels[:, row - 1]
    return labels.reshape(*surfaces.shape[:-2], depth, ascans)


def possible_tissues(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last tissue that each pixel of a B-scan may be, given its labelled neighbours in depth."""
    low = np.maximum.accumulate(np.maximum(labels, Tissue.VITREOUS.value), axis=0)
    high = np.minimum.accumulate(np.where(labels > 0, labels, Tissue.NOISE.value)[::-1], axis=0)[::-1]
    return np.where(labels > 0, labels, low), np.where(labels > 0, labels, np.maximum(low, high))


def with_surroundings(labels: np.ndarray) -> np.ndarray:
    """A B-scan's mask that leaves out the background, with vitreous above its retina and noise below its choroid."""
    rows, columns, labelled = np.arange(len(labels))[:, None], np.arange(labels.shape[1]), labels > 0
    top, bottom = labelled.argmax(axis=0), len(labels) - 1 - labelled[::-1].argmax(axis=0)
    above = (rows < top) & np.isin(labels[top, columns], (Tissue.RNFL, Tissue.GCC))
    below = (rows > bottom) & (labels[bottom, columns] >= Tissue.CHOROID)
    return np.select([above, below], [np.uint8(Tissue.VITREOUS), np.uint8(Tissue.NOISE)], labels)
