"""Fill one map's artifacts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Eye, ThicknessMap
from oct_studio.measure.artifacts import CODE_UM, FLOOR_UM, SIDES, Artifacts, find_artifacts
from oct_studio.measure.artifacts.blurred import with_fringe
from oct_studio.measure.artifacts.features import MapInput
from oct_studio.measure.fundus_map import FundusMap
from oct_studio.measure.quality.plausibility import values_problem
from oct_studio.measure.quality.scan_quality import MOST_LOST
from oct_studio_plugins.fill.inpaint import inpaint
from oct_studio_plugins.fill.model import RNFLTCorrect, load_model
from oct_studio_plugins.fill.other_visits import aligned, with_detail
from oct_studio_plugins.fill.parameters import Rule


@dataclass(frozen=True, eq=False)
class Filled:
    """A filled map. The arrays have the map's shape.

    Attributes:
        values: In µm, with the codes that the map came with.
        artifacts: What was to be filled: its `mask` and `ratio`.
        half_width_um: Half of each filled pixel's 90% interval; NaN elsewhere.
        declined: Too little was left, so nothing is filled.
        used_other_visits: Whether any were given that match this map and cover some of its artifacts.
    """

    values: np.ndarray
    artifacts: Artifacts
    half_width_um: np.ndarray
    declined: bool
    used_other_visits: bool = False


def fill_map(
    thickness_map: ThicknessMap,
    eye: Eye | None = None,
    *,
    artifacts: Rule = "failures",
    painted: np.ndarray | None = None,
    network: RNFLTCorrect | None = None,
    other_visits: Sequence[FundusMap] = (),
) -> Filled:
    """Find a bare map's artifacts and fill them.

    Args:
        thickness_map: Of the RNFL or the GCL+IPL, with 8 to 2,048 pixels a side.
        eye: It is guessed if it is None.
        artifacts: `failures` is the work-up's mask; `no-data` only pixels without a value; `under-50` the paper's rule.
        painted: In the map's shape, and overrules that: above 0 is an artifact, and below 0 is tissue.
        network: By default, the shipped model.
        other_visits: The same eye's layer on other days, from `Workup.fundus_map`.

    Raises:
        UserError: If the map is too small or too large, or its values cannot be thicknesses in µm.
    """
    check_size(thickness_map)
    if problem := values_problem(thickness_map):
        raise UserError(problem)
    chosen = by_rule(find_artifacts(thickness_map, eye), artifacts, thickness_map).with_marks(painted, thickness_map)
    return fill_artifacts(thickness_map, eye, chosen, network or load_model()[0], other_visits)


def check_size(thickness_map: ThicknessMap) -> None:
    rows, columns = shape = thickness_map.values.shape
    if min(shape) < SIDES[0] or max(shape) > SIDES[1]:
        raise UserError(f"The map is {rows} x {columns} pixels. Filling takes {SIDES[0]} to {SIDES[1]:,} a side.")


def by_rule(failures: Artifacts, rule: Rule, thickness_map: ThicknessMap) -> Artifacts:
    """The artifacts that a rule chooses, given the work-up's."""
    um = thickness_map.measured_um
    masks = {"failures": failures.mask, "no-data": ~(um < CODE_UM), "under-50": ~((um >= FLOOR_UM) & (um < CODE_UM))}
    if rule not in masks:
        raise UserError(f"The artifacts must be {' or '.join(masks)}, not {rule!r}.")
    return failures.with_mask(masks[rule])


def fill_artifacts(
    thickness_map: ThicknessMap,
    eye: Eye | None,
    artifacts: Artifacts,
    network: RNFLTCorrect,
    other_visits: Sequence[FundusMap] = (),
    decline: bool = False,
) -> Filled:
    """Fill the pixels of `artifacts.mask`, unless told to `decline` or too few others are left."""
    fundus, mask = artifacts.masked(thickness_map, eye), artifacts.mask
    whole, turn = MapInput.of(fundus), fundus.as_right_eye
    # A step in the disc or the fovea is left as it is, but nothing is filled from it, nor from a blurred edge.
    unread = (artifacts.stepped & artifacts.spared) | mask | with_fringe(artifacts.blurred & mask, whole)
    values = thickness_map.values.astype(np.result_type(thickness_map.values, np.float32))
    half_width_um = np.full(mask.shape, np.nan, np.float32)
    declined = bool(decline or artifacts.ratio > MOST_LOST or (unread | np.isnan(fundus.thickness_um)).mean() > 0.9)
    helped = None
    if mask.any() and not declined:
        map_input = replace(whole, um=np.where(turn(unread), np.nan, whole.um))
        gaps = turn(unread & ~artifacts.spared & ~artifacts.frame | mask).copy()
        alone = inpaint(network.filler, map_input, gaps)
        if other_visits:
            helped = with_detail(network.filler, map_input, gaps, alone, turn(aligned(fundus, other_visits)))
        values[mask], half_width_um[mask] = turn(alone if helped is None else helped)[:, mask]
    return Filled(values, artifacts, half_width_um, declined and bool(mask.any() or decline), helped is not None)
