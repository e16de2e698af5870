"""Partial labels at the disc, from the rough masks of `peripapillary` and the points in `disc_marks.json`."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from oct_studio.core.surfaces import trace, with_surroundings
from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.train.examples import ANY, LabelledBscan, allowed_tissues, bits, example

PERIPAPILLARY_UM = (2.6, 10.0)

#: What a pixel may be, from this many µm below a traced front of the lamina. The traces are rough.
_BELOW_LAMINA = {
    -np.inf: (Tissue.RNFL,),
    -25: (Tissue.RNFL, Tissue.LAMINA),
    25: (Tissue.LAMINA,),
    150: (Tissue.LAMINA, Tissue.NOISE),
    380: (Tissue.NOISE,),
}
#: Layers that end further than this from the BMO are taken to end there, as they do over atrophy.
_LONGEST_TAPER_UM = 520
#: How much of the block's sides may be any tissue, and how far the lamina may reach beyond its trace or the cup.
_MARGIN_UM, _LAMINA_PAST_TRACE_UM, _LAMINA_PAST_CUP_UM = 250, 450, 850
_INNER_LAYERS = bits(Tissue.RNFL, Tissue.GCC, Tissue.RETINA)


def around_disc(
    grey: np.ndarray, labels: np.ndarray, disc: np.ndarray, lamina: list | None, ends: list
) -> LabelledBscan:
    """The masks leave out the vitreous and the sclera, and say little of the disc's sides and floor."""
    depth, ascans = labels.shape
    axial_um, lateral_um = PERIPAPILLARY_UM
    rows, columns = np.arange(depth)[:, None], np.arange(ascans)
    labelled = labels > 0
    top, bottom = labelled.argmax(axis=0), depth - labelled[::-1].argmax(axis=0)
    first, last = labels[top, columns], labels[bottom - 1, columns]
    allowed = allowed_tissues(with_surroundings(labels))

    # The block may take in the layers' ends at its sides, and sclera or lamina at its floor.
    in_disc = np.asarray(disc.any(axis=0))
    side = ndimage.distance_transform_edt(in_disc) * lateral_um < _MARGIN_UM
    for outward, end in zip((-1, 1), ends, strict=False):
        if end:  # Inside a known opening, the block is right.
            side &= ((columns - end[0]) * outward > -4) | ((columns - columns[in_disc].mean()) * outward < 0)
    below_top_um, below_floor_um = (rows - top) * axial_um, (rows - bottom) * axial_um
    deep = bits(Tissue.RNFL, Tissue.LAMINA, Tissue.NOISE)
    allowed[disc & (below_top_um > 40) & (below_floor_um > -200)] = deep
    allowed[disc & side & (below_top_um > 30)] = ANY - bits(Tissue.VITREOUS)
    under = (rows >= bottom) & in_disc & (last == Tissue.RNFL)
    allowed[under] = deep
    allowed[under & (below_floor_um > 80)] = bits(Tissue.LAMINA, Tissue.NOISE)
    allowed[under & (below_floor_um > 400)] = bits(Tissue.NOISE)
    if lamina:
        x, y = np.transpose(lamina)
        front_um = (rows - np.interp(columns, x, y, left=np.nan, right=np.nan)) * axial_um
        for from_um, tissues in _BELOW_LAMINA.items():
            allowed[(front_um > from_um) & (rows >= top) & in_disc] = bits(*tissues)
        beside = np.maximum(x.min() - columns, columns - x.max()) * lateral_um > _LAMINA_PAST_TRACE_UM
    else:  # Far from the cup, what lies under a wide block is the sclera of a myopic eye.
        sides = columns[in_disc][[0, -1]]
        cup = (top - np.interp(columns, sides, top[sides]))[in_disc].argmax()
        beside = np.abs(columns - columns[in_disc][cup]) * lateral_um > _LAMINA_PAST_CUP_UM
    allowed[:, beside] &= ANY - bits(Tissue.LAMINA)

    has_rpe, has_choroid = ((labels == tissue).any(axis=0) for tissue in (Tissue.RPE, Tissue.CHOROID))
    open_ = in_disc & (ndimage.distance_transform_edt(~(has_rpe | has_choroid)) * lateral_um > 350)
    membrane = np.where(has_rpe, 1, np.where(open_, 0, np.nan))
    # The block also covers inner layers that lie on labelled outer ones, so there it is no proof of RNFL.
    above_rpe_um = (np.where(has_rpe, (labels == Tissue.RPE).argmax(axis=0), np.nan) - rows) * axial_um
    allowed[disc & (below_top_um > 30) & (above_rpe_um > 0) & (above_rpe_um < 230)] = _INNER_LAYERS
    for outward, end in zip((-1, 1), ends, strict=False):
        if end:
            _end_membrane(end, outward, labels, in_disc, allowed, membrane)
            taper_layers(allowed, labels, end, outward, PERIPAPILLARY_UM)
    readable = np.where((first > 0) & (top > 3), 1.0, np.nan)
    # Where the labels leave through the top of the picture, what lies beyond is a mirror image.
    inner, outer = np.flatnonzero(first > 0)[[0, -1]]
    readable[(columns < inner - 5 - top[inner]) & (top[inner] < 40)] = 0
    readable[(columns > outer + 5 + top[outer]) & (top[outer] < 40)] = 0
    return example(grey, allowed, readable, axial_um, lateral_um, membrane)


def _end_membrane(
    end: list[int], outward: int, labels: np.ndarray, in_disc: np.ndarray, allowed: np.ndarray, membrane: np.ndarray
) -> None:
    """Bruch's membrane runs on from the last labelled RPE to this end, often well into the block of the disc."""
    (column, row), columns, rows = end, np.arange(len(membrane)), np.arange(len(labels))[:, None]
    beyond, rpe = (columns + 0.5 - column) * outward > 0, labels == Tissue.RPE
    membrane[~beyond & ((columns - columns[in_disc].mean()) * outward > 0)] = 0
    if not len(resting := columns[beyond & (rpe.sum(axis=0) > 3)]):
        return
    last = resting[np.abs(resting - column).argmin()]
    bare = beyond & ((last - columns) * outward > 0)
    membrane[bare] = 1
    if bare.any() and bare.sum() * PERIPAPILLARY_UM[1] < 450:
        floor = np.flatnonzero(rpe[:, last])[-1] + 1
        below_um = (rows - row - (floor - row) * (columns - column) / (last - column)) * PERIPAPILLARY_UM[0]
        under, unsure = bits(Tissue.CHOROID, Tissue.NOISE), bare & np.isin(labels, (0, Tissue.RNFL))
        allowed[unsure & (below_um > -40)] = ANY - bits(Tissue.VITREOUS, Tissue.LAMINA)
        allowed[unsure & (below_um > 10)] = under
        allowed[unsure & (below_um > 350)] = bits(Tissue.NOISE)
        allowed[unsure & (below_um < -10) & (allowed & bits(Tissue.RNFL) > 0)] &= ANY - under - bits(Tissue.LAMINA)


def taper_layers(
    allowed: np.ndarray, labels: np.ndarray, bmo: Sequence[float], outward: int, spacing_um: tuple[float, float]
) -> None:
    """Let GCL+IPL and the other retina taper to the BMO, where `labels` cut them off short of it.

    They are continued from the last A-scan at which they are whole. A pixel may be the tissue of an early taper,
    that of a late one, or any between, which leaves the exact shape to the picture.

    Args:
        allowed: `(depth, ascan)` tissue sets, changed in place.
        labels: `(depth, ascan)` tissue numbers.
        bmo: One end of Bruch's membrane, as (A-scan, row).
        outward: -1 for the disc's left side, 1 for its right.
        spacing_um: Axial and lateral.
    """
    ilm, rnfl_floor, ipl_floor, rpe_top, bruch = trace(with_surroundings(labels))[0][:5]
    columns, rows = np.arange(labels.shape[1]), np.arange(len(labels))[:, None] + 0.5
    away_um = (columns + 0.5 - bmo[0]) * outward * spacing_um[1]
    gcc = ipl_floor - rnfl_floor
    layered = (away_um > 0) & (away_um < 900) & (gcc > 0) & (rpe_top > ipl_floor) & np.isfinite(ilm + bruch)
    if layered.sum() < 10:
        return
    whole = columns[layered & (gcc >= 0.75 * np.median(gcc[layered])) & (away_um > 140)]
    if not len(whole) or away_um[anchor := whole[away_um[whole].argmin()]] > _LONGEST_TAPER_UM:
        return
    span = columns[(away_um > 0) & (away_um < away_um[anchor]) & np.isfinite(ilm)]
    along = 1 - away_um[span] / away_um[anchor]
    base = rpe_top[anchor] + along * (bmo[1] - (bruch - rpe_top)[anchor] / 2 - rpe_top[anchor])
    room = ((base - ilm[span]) / (rpe_top - ilm)[anchor]).clip(0, 1)

    def tissues(power: float) -> np.ndarray:
        scale = room * (1 - along**power)
        floors = (base - scale * (rpe_top - floor)[anchor] for floor in (rnfl_floor, ipl_floor))
        return np.asarray(Tissue.RNFL + sum(1 * (rows > floor) for floor in floors))

    early, late = tissues(2.8), tissues(5)
    drawn = np.where(labels[:, span] > 0, labels[:, span], early)
    # Where the labels show a layer, it stands, or gives way to a deeper one of the taper.
    first, last = np.maximum(early, drawn), np.maximum(late, drawn)
    first = np.where(drawn > Tissue.RNFL, drawn, first)
    last = np.where(rows > base - 15 / spacing_um[0], np.maximum(last, Tissue.RPE), last)
    inside = (rows > ilm[span]) & (rows < base) & (drawn <= Tissue.RETINA)
    allowed[:, span] = np.where(inside, (1 << last) - (1 << (first - 1)), allowed[:, span])
