"""Find a thickness map's artifacts: the one mask that every number obeys. See docs/methods/quality.md."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Eye, ThicknessMap
from oct_studio.core.geometry import Point
from oct_studio.measure.artifacts.blurred import blurred_artifacts
from oct_studio.measure.artifacts.defects import without_defects
from oct_studio.measure.artifacts.features import MapInput
from oct_studio.measure.artifacts.spared import FADED_UM, distance_mm, find_spared
from oct_studio.measure.artifacts.steps import stepped
from oct_studio.measure.fundus_map import FundusMap

#: Shi et al. 2023 call everything thinner than this an artifact.
FLOOR_UM = 50.0
#: No layer is this thick. Such a value is a code for a missing one, as 999 and 65535 are.
CODE_UM = 900.0
#: Failures are looked for in maps of this many pixels a side, and at least this wide. Others have only missing data.
SIDES, _LEAST_MM = (8, 2048), 2.0
#: Within this of the fovea, the wall of its pit looks like the edge of a shadow.
_PIT_MM = 0.8
_EMPTY_UM = 5.0


@dataclass(frozen=True, eq=False)
class Artifacts:
    """Boolean masks of the map's shape, and landmarks as (x, y) in its pixels.

    Attributes:
        mask: The artifacts: missing data, failures of segmentation, and what the user marked.
        spared: The disc, the fovea and the device's own codes, where nothing counts as an artifact.
        stepped: All that lies behind a sharp step, spared or not.
        blurred: The failures that have no sharp step.
        frame: A stray line along the very edge, as in a map cut from a picture. It is neither artifact nor tissue.
    """

    mask: np.ndarray
    spared: np.ndarray
    stepped: np.ndarray
    blurred: np.ndarray
    frame: np.ndarray
    disc: Point | None
    fovea: Point | None

    @property
    def ratio(self) -> float:
        """The artifacts' share of the map outside the disc and the fovea."""
        return float(self.mask.sum() / max((~self.spared).sum(), 1))

    def with_mask(self, mask: np.ndarray) -> "Artifacts":
        return replace(self, mask=mask & ~self.spared)

    def with_marks(self, marks: np.ndarray | None, thickness_map: ThicknessMap) -> "Artifacts":
        """Overruled by a user's marks: above 0 is an artifact, and below 0 is tissue, if it has a value."""
        if marks is None:
            return self
        if marks.shape != self.mask.shape:
            raise UserError("The painted mask does not have the shape of the map. Clear it, and paint again.")
        return self.with_mask(np.where(marks == 0, self.mask, marks > 0) | ~(thickness_map.measured_um < CODE_UM))

    def masked(self, thickness_map: ThicknessMap, eye: Eye | None, keep: np.ndarray | bool = False) -> FundusMap:
        """The map with these landmarks, and NaN on the frame and on every artifact but those to `keep`."""
        values = np.where(self.frame | (self.mask & ~np.asarray(keep)), np.nan, without_codes(thickness_map).values)
        return FundusMap.from_map(replace(thickness_map, values=values, disc_centre=self.disc, fovea=self.fovea), eye)


def without_codes(thickness_map: ThicknessMap) -> ThicknessMap:
    """With NaN for each value that is too large to be a thickness."""
    codes = thickness_map.values >= CODE_UM
    return (
        replace(thickness_map, values=np.where(codes, np.nan, thickness_map.values)) if codes.any() else thickness_map
    )


def find_artifacts(thickness_map: ThicknessMap, eye: Eye | None = None) -> Artifacts:
    """Find pixels with no data, and patches where the segmentation failed. Tissue that is merely thin is left.

    Args:
        thickness_map: Of the RNFL or the GCL+IPL. Its disc and fovea are searched for, unless it holds them.
        eye: It is guessed if it is None.
    """
    thickness_map = without_codes(thickness_map)
    um, shape = thickness_map.measured_um, thickness_map.values.shape
    steps = frame = blurred = np.zeros(shape, bool)
    is_searched = SIDES[0] <= min(shape) and max(shape) <= SIDES[1] and min(thickness_map.size_mm) >= _LEAST_MM
    if is_searched:
        steps = stepped(um, thickness_map.unit_um)
        frame = steps & ~ndimage.maximum_filter(np.pad(steps[1:-1, 1:-1], 1), 3)
        steps |= _slivers(np.where(steps, np.nan, um))
    spared, disc, fovea = find_spared(thickness_map, np.where(steps, np.nan, um))
    centre = disc if thickness_map.layer == "rnfl" else fovea or disc
    steps = without_defects(steps & ~frame, thickness_map, centre)
    by_rule = Artifacts((steps | np.isnan(um)) & ~spared, spared, steps | frame, blurred, frame, disc, fovea)
    if not is_searched or not np.isfinite(um).any():
        return by_rule
    fundus = by_rule.masked(thickness_map, eye, keep=True)
    exempt = spared | (distance_mm(thickness_map, fovea) < _PIT_MM) if fovea else spared
    turn = fundus.as_right_eye
    blurred = turn(blurred_artifacts(MapInput.of(fundus), turn(by_rule.mask), turn(exempt)))
    if blurred.any():
        blurred &= without_defects(blurred | steps, thickness_map, centre, is_sharp=False)
    blurred |= _dropouts(um, (blurred | steps) & ~exempt, exempt)
    return replace(by_rule, blurred=blurred).with_mask(by_rule.mask | blurred)


def _dropouts(um: np.ndarray, failures: np.ndarray, exempt: np.ndarray) -> np.ndarray:
    """The floor of a failure: what reads next to nothing, and lies against one."""
    if not failures.any():
        return failures
    empty = (um < _EMPTY_UM) & ~exempt
    return np.asarray(ndimage.binary_propagation(failures, np.ones((3, 3)), empty | failures) & empty)


def _slivers(um: np.ndarray) -> np.ndarray:
    """Specks and lines amid missing data that read far less than the nearest solid tissue: a step across a gap."""
    known = np.isfinite(um)
    solid = ndimage.maximum_filter(ndimage.minimum_filter(known, 3), 3)
    if not (known & ~solid).any() or not solid.any():
        return np.zeros_like(known)
    nearest = ndimage.distance_transform_edt(~solid, return_distances=False, return_indices=True)
    return np.asarray(um + FADED_UM < um[tuple(nearest)] / 2)
