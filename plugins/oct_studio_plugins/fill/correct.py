"""Find one map's artifacts and fill them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import as_point
from oct_studio.learn.cards import Card
from oct_studio.learn.device import choose_device
from oct_studio.learn.weights import kept_network
from oct_studio.measure.artifacts import FLOOR_UM, Artifacts, distance_mm, find_artifacts
from oct_studio.measure.artifacts.wedges import without_wedges
from oct_studio_plugins.fill.blurred import blurred_artifacts, with_fringe
from oct_studio_plugins.fill.inpaint import inpaint
from oct_studio_plugins.fill.kept import overruled
from oct_studio_plugins.fill.network import RNFLTCorrect
from oct_studio_plugins.fill.parameters import Rule
from oct_studio_plugins.fill.sheet import Sheet

TASK = "fill"
#: Past this artifact ratio nothing is filled. The paper's worst example has 0.628.
MOST_RATIO = 0.65
_SIDES = (8, 2048)
#: The median of any map in µm lies between these.
_MEDIAN_UM = (1, 400)
#: Within this of the fovea, the wall of its pit looks like the edge of a shadow.
_PIT_MM = 0.8


@dataclass(frozen=True, eq=False)
class Filled:
    """`values` is the map with the codes it came with. `half_width_um` is half of each filled pixel's 90% interval,
    and NaN elsewhere. If it `declined`, nothing is filled."""

    values: np.ndarray
    artifacts: Artifacts
    half_width_um: np.ndarray
    declined: bool


def load_model(model: str | Path = "", device: str = "auto") -> tuple[RNFLTCorrect, Card]:
    return kept_network(TASK, model, RNFLTCorrect, choose_device(device))


def fill_map(
    thickness_map: ThicknessMap,
    eye: str | None = None,
    *,
    artifacts: Rule = "failures",
    painted: np.ndarray | None = None,
    network: RNFLTCorrect | None = None,
) -> Filled:
    """`painted` overrules the finder: above 0 is an artifact, and below 0 is sound. `eye` is guessed if it is None."""
    check_map(thickness_map)
    um, network = thickness_map.measured_um, network or load_model()[0]
    found = find_artifacts(thickness_map)
    whole, mirror = sheet_of(thickness_map, found, eye)
    blurred = np.zeros(um.shape, bool)
    if artifacts == "failures":
        exempt = found.spared | (distance_mm(thickness_map, found.fovea) < _PIT_MM) if found.fovea else found.spared
        blurred = blurred_artifacts(network.finder, whole, found.mask[mirror], exempt[mirror])[mirror]
    if blurred.any():
        blurred &= without_wedges(blurred | found.stepped, thickness_map, found.disc)
    masks = {"failures": found.mask | blurred, "no-data": np.isnan(um), "under-50": ~(um >= FLOOR_UM)}
    if artifacts not in masks:
        raise UserError(f"The artifacts must be {' or '.join(masks)}, not {artifacts!r}.")
    mask = overruled(masks[artifacts], painted, thickness_map)
    # A step in the disc or the fovea is left as it is, but nothing is filled from it.
    unread = (found.stepped & found.spared) | found.frame | mask | with_fringe(blurred & mask, whole)
    found = found.with_mask(mask)

    values = thickness_map.values.astype(np.result_type(thickness_map.values, np.float32))
    half_width = np.full(um.shape, np.nan, np.float32)
    declined = found.ratio > MOST_RATIO or unread.mean() > 0.9
    if found.mask.any() and not declined:
        sheet = replace(whole, um=np.where(unread[mirror], np.nan, whole.um))
        gaps = (unread & ~found.spared & ~found.frame | found.mask)[mirror].copy()
        estimate, half = (picture[mirror][found.mask] for picture in inpaint(network.filler, sheet, gaps))
        values[found.mask], half_width[found.mask] = estimate, half
    return Filled(values, found, half_width, bool(declined))


def check_map(thickness_map: ThicknessMap) -> None:
    rows, columns = shape = thickness_map.values.shape
    if min(shape) < _SIDES[0] or max(shape) > _SIDES[1]:
        raise UserError(f"The map is {rows} x {columns} pixels. Filling takes {_SIDES[0]} to {_SIDES[1]:,} a side.")
    um = thickness_map.measured_um
    if len(um := um[um > 0.05]) and not _MEDIAN_UM[0] <= (median := np.median(um)) <= _MEDIAN_UM[1]:
        raise UserError(f"The map's median is {median:.3g}, so it does not seem to be a thickness in µm.")


def sheet_of(thickness_map: ThicknessMap, found: Artifacts, eye: str | None) -> tuple[Sheet, tuple[slice, slice]]:
    """The map laid out as a right eye, and the index that turns a picture to that layout and back."""
    um, (width, _) = np.where(found.frame, np.nan, thickness_map.measured_um), thickness_map.size_mm
    disc_mm = found.disc and as_point(np.multiply(found.disc, thickness_map.unit_um) / 1000)
    sheet = Sheet(um, thickness_map.size_mm, disc_mm if thickness_map.layer == "rnfl" else None)
    if found.disc and found.fovea:
        is_left = found.fovea[0] > found.disc[0]
    else:
        is_left = eye == "OS" if eye else replace(sheet, um=np.where(found.mask, np.nan, um)).looks_left()
    if not is_left:
        return sheet, np.s_[:, :]
    mirrored = sheet.disc_mm and (width - sheet.disc_mm[0], sheet.disc_mm[1])
    return Sheet(um[:, ::-1].copy(), sheet.size_mm, mirrored), np.s_[:, ::-1]
