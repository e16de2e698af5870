"""Training examples: a B-scan, and for each pixel the set of tissues that it may be."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.labels import LabelSet
from oct_studio.core.surfaces import possible_tissues
from oct_studio.core.tissues import Tissue
from oct_studio.simulate import TRUTH
from oct_studio_plugins.segment.network import Design
from oct_studio_plugins.segment.preprocess import normalise, resample, without_padding

ANY = 0xFF


@dataclass(frozen=True)
class LabelledBscan:
    """`allowed` has bit `t - 1` set where a pixel may be tissue `t`. `flags`, `(2, ascan)`, say with 1, 0 or
    NaN whether an A-scan is readable, and whether it crosses Bruch's membrane.

    `centre` is the row of the middle of the retina in each A-scan, which is where crops are taken.
    """

    image: np.ndarray
    allowed: np.ndarray
    flags: np.ndarray
    centre: np.ndarray
    axial_um: float
    lateral_um: float


@dataclass(frozen=True)
class Pool:
    """Examples of one source, and how often it is drawn from, relative to the other pools."""

    weight: float
    examples: list[LabelledBscan]


def bits(*tissues: int) -> int:
    return sum(1 << (tissue - 1) for tissue in tissues)


def allowed_tissues(labels: np.ndarray) -> np.ndarray:
    """An unlabelled pixel may be any tissue between its labelled neighbours."""
    low, high = possible_tissues(labels)
    return ((1 << high.astype(np.int16)) - (1 << (low.astype(np.int16) - 1))).astype(np.uint8)


def example(
    grey: np.ndarray,
    allowed: np.ndarray,
    readable: np.ndarray,
    axial_um: float,
    lateral_um: float,
    membrane: np.ndarray | None = None,
) -> LabelledBscan:
    """Unreadable A-scans teach no tissue. Finely sampled B-scans are averaged down, as they are in use."""
    depth, ascans = grey.shape
    if membrane is None:
        membrane = np.where((allowed == bits(Tissue.RPE)).any(axis=0), 1, np.nan)
    flags = np.stack([readable, membrane]).astype(np.float32)
    allowed = np.where(readable == 0, np.uint8(ANY), allowed)
    columns = min(ascans, round(ascans * lateral_um / (0.6 * Design.lateral_um)))
    rows = min(depth, round(depth * axial_um / (0.65 * Design.axial_um)))
    picked_rows, picked = (((np.arange(n) + 0.5) * m / n).astype(int) for n, m in ((rows, depth), (columns, ascans)))
    allowed = allowed[picked_rows][:, picked]
    image = normalise(resample(without_padding(grey[None]), rows, columns))[0].half().numpy()
    retina = (allowed & bits(Tissue.VITREOUS, Tissue.NOISE)) == 0
    layered = np.flatnonzero(retina.any(axis=0))
    centre = np.full(columns, rows / 2)
    if len(layered):
        middles = np.arange(rows) @ retina[:, layered] / retina[:, layered].sum(axis=0)
        centre = np.interp(np.arange(columns), layered, middles)
    return LabelledBscan(
        image, allowed, flags[:, picked], centre, axial_um * depth / rows, lateral_um * ascans / columns
    )


def labelled(grey: np.ndarray, labels: LabelSet, bscan: int, axial_um: float, lateral_um: float) -> LabelledBscan:
    """From one B-scan of a label set. An A-scan without any label says nothing of whether it is readable."""
    volume, ascans, (left, right) = labels.volume[bscan], np.arange(grey.shape[1]) + 0.5, labels.bmo[bscan, :, 0]
    membrane = None if np.isnan(left + right) else 1.0 * ((ascans < left) | (ascans > right))
    readable = np.where(labels.gradable[bscan] & ~volume.any(axis=0), np.nan, labels.gradable[bscan])
    return example(grey, allowed_tissues(volume), readable, axial_um, lateral_um, membrane)


def simulated(scans: Iterable[Scan]) -> list[LabelledBscan]:
    examples = []
    for scan in scans:
        _, axial_um, lateral_um = scan.geometry.spacing_um
        assert axial_um and lateral_um
        examples += [
            labelled(grey, scan.label_sets[TRUTH], b, axial_um, lateral_um) for b, grey in enumerate(scan.pixels)
        ]
    return examples
