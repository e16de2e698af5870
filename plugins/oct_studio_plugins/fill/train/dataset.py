"""The maps that a training run draws its batches from."""

import math
from collections.abc import Sequence

import numpy as np

from oct_studio.core.exam import ThicknessMap
from oct_studio.core.geometry import as_point
from oct_studio.learn.public_maps import CIRRUS, TOPCON_WIDE, PublicEye
from oct_studio.measure.anatomy.landmarks import WIDE_MM
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.measure.artifacts.features import MapInput
from oct_studio_plugins.fill.train.examples import Kind, remixed, round_the_disc, simulated, view
from oct_studio_plugins.fill.train.pseudo_artifacts import one_of

#: The paper's clean maps have an artifact ratio below the first, and those that it borrows from, above the second.
CLEAN_RATIO, POOR_RATIO = 0.02, 0.05


class TrainingSet:
    """Pools of maps that are alike in size, each with the odds that a batch is drawn from it."""

    def __init__(self, pools: Sequence[tuple[float, Sequence[MapInput]]], donors: Sequence[np.ndarray] = ()) -> None:
        self.pools, self.donors = [(odds, pool) for odds, pool in pools if pool], donors

    def batch(self, rng: np.random.Generator, area_mm2: float, views: int) -> list[MapInput]:
        """Maps of one shape that cover about this area together, in runs of `views` of the same map."""
        odds = np.array([odds for odds, _ in self.pools])
        pool = self.pools[rng.choice(len(odds), p=odds / odds.sum())][1]
        like = one_of(pool, rng)
        count = min(max(1, round(area_mm2 / views / np.prod(like.size_mm))), len(pool))
        return [
            view(pool[index], rng, like, np.random.default_rng(seed))
            for index, seed in zip(
                rng.choice(len(pool), count, replace=False), rng.integers(2**32, size=count), strict=True
            )
            for _ in range(views)
        ]


def public_set(eyes: Sequence[PublicEye], size: int) -> TrainingSet:
    """The real eyes, and about `size` simulated and as many remixed maps. Topcon's dropouts are the donors."""
    rng = np.random.default_rng(0)
    cirrus, wide = (
        [public_input(eye.rnfl) for eye in eyes if eye.source == source] for source in (CIRRUS, TOPCON_WIDE)
    )
    donors = [mask for map_input in wide if (mask := np.isnan(map_input.um[:, 1:])).mean() > POOR_RATIO]
    gcc = [public_input(eye.exam.maps[1]) for eye in eyes if eye.source == TOPCON_WIDE]

    def real(pool: list[MapInput], share: float) -> list[MapInput]:
        count = math.ceil(share * size)
        return [remixed(pool, rng) for _ in range(count)] + pool * (count // len(pool) // 2)

    def drawn(kind: Kind, share: float) -> list[MapInput]:
        return [simulated(seed, kind) for seed in rng.integers(10**6, 10**7, math.ceil(share * size)).tolist()]

    pools = [
        (0.37, real(cirrus, 0.65)),
        (0.04, real([round_the_disc(map_input) for map_input in wide if map_input.disc_mm], 0.1)),
        (0.22, real(wide, 0.2)),
        (0.03, real(gcc, 0.05)),
        (0.23, drawn("disc", 0.7)),
        (0.08, drawn("wide", 0.2)),
        (0.03, drawn("macula", 0.05) + drawn("gcc", 0.05)),
    ]
    return TrainingSet(pools, donors)


def public_input(public: ThicknessMap) -> MapInput:
    um, centre = public.measured_um, find_artifacts(public).disc
    if public.size_mm[0] > WIDE_MM:
        um[:, 0] = np.nan  # The printout's frame.
    return MapInput(um, public.size_mm, centre and as_point(np.multiply(centre, public.unit_um) / 1000))
