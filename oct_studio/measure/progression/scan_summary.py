"""What a trend needs of one scan: about a hundredth of a cube. The window reads it, so it needs only numpy."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from oct_studio.core.exam import Details, Layer
from oct_studio.core.geometry import Point
from oct_studio.measure.structure.maps import Grid

#: A layer's map, the RNFL's profile round the disc, or a table's six sectors of that. A scan that gives none of them
#: is `refused` by its work-up, or is of some `other` pattern.
Kind = Literal["rnfl", "gcc", "circle", "sectors", "refused", "other"]
#: The circle's mean RNFL, the mean rim width (BMO-MRW), and the macula's mean GCL+IPL.
Measure = Literal["rnfl", "mrw", "gcc"]
MEASURE_NAMES = {"rnfl": "RNFL", "mrw": "Rim width", "gcc": "GCL+IPL"}


@dataclass(frozen=True, eq=False)
class Boundaries:
    """Where a summary's B-scans are.

    Attributes:
        scan: The index of the scan in its exam.
        grid: Where a map's pixels lie on that scan.
        circle: The B-scan that a profile was read from.
        rows: `(bscan, 2, ascan)`: the layer's top and floor.
    """

    scan: int
    grid: Grid | None
    circle: int | None
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class ScanSummary:
    """One layer of one exam.

    Attributes:
        kind: What `thickness_um` holds.
        details: Whose eye it is, and when.
        thickness_um: A map on the cells of `anatomy.registration`, seen as the fundus is; a circle as `(1, 360)`, from
            temporal through superior; or sectors as `(1, 6)`, from T through TS. NaN is unmeasured, or an artifact.
        quality: The share of it that was measured and is free of artifacts.
        shape: That of the exam's own map.
        size_mm: A map's width and height, or a circle's diameter as both.
        oriented: Whether superior and temporal are known.
        means_um: The numbers that the report prints, by `Measure`, as far as it has them.
        magnification: The correction for axial length that was applied.
        disc_mm: A map's disc, from its middle.
        vessels: Their shadows, on the cells of `thickness_um`. An imported map has none.
        fundus: A picture that covers the map.
        boundaries: None for an imported map.
        sample: Some of its pixels, by which a copy in another format is known.
        is_edited: Whether its labels hold work by hand.
        labeller: The model, device or label set that drew its boundaries.
        assumptions: What its numbers rest on that was not known.
        problem: Why it cannot be followed, if it cannot.
        key: Its date and a checksum of its pixels, by which the patient record names it.
        name: Its input, as the user typed that.
        path: The file that it came from. Empty for an exam that is only in memory.
        number: Its index among the eye's inputs. None for a table's row.
    """

    kind: Kind
    details: Details
    thickness_um: np.ndarray
    quality: float = 1.0
    shape: tuple[int, ...] = (360,)
    size_mm: Point = (0.0, 0.0)
    oriented: bool = True
    means_um: dict[str, float] = field(default_factory=dict)
    magnification: float = 1.0
    disc_mm: Point | None = None
    vessels: np.ndarray | None = None
    fundus: np.ndarray | None = None
    boundaries: Boundaries | None = None
    sample: np.ndarray | None = None
    is_edited: bool = False
    labeller: str = ""
    assumptions: tuple[str, ...] = ()
    problem: str = ""
    key: str = ""
    name: str = ""
    path: str = ""
    number: int | None = None

    @classmethod
    def unusable(cls, details: Details, problem: str, kind: Kind = "other") -> "ScanSummary":
        return cls(kind, details, np.full((1, 360), np.nan, np.float32), 0.0, problem=problem)

    @property
    def date(self) -> str:
        return str(self.details.date)

    @property
    def device(self) -> str:
        return self.details.device or "unknown"

    @property
    def layer(self) -> Layer:
        return "gcc" if self.kind == "gcc" else "rnfl"

    @property
    def is_map(self) -> bool:
        return self.kind in ("rnfl", "gcc")
