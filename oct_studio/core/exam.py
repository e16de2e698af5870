"""An exam: one eye on one day, with its scans, maps and visual fields."""

import datetime
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from oct_studio.core.enhanced import Enhanced
from oct_studio.core.errors import UserError
from oct_studio.core.field import VisualField
from oct_studio.core.finding import Finding
from oct_studio.core.geometry import Geometry, Origin, Point, lay_out
from oct_studio.core.labels import LabelSet
from oct_studio.core.limits import check_range, check_size

Eye = Literal["OD", "OS"]
Layer = Literal["rnfl", "gcc"]
Part = LabelSet | Enhanced

#: The label set that models write to, that new hand labels go to, and that is measured by default.
WORKING_SET = "Segmentation"
#: What the enhanced picture is called among a scan's parts. No label set has this name.
ENHANCED = ""


@dataclass(frozen=True)
class Details:
    """Whose eye, and when. `patient` is a code, never a name. `origins` tells how each came to be known.

    `device_quality` is the device's own score of the scan, on the scale that `device_quality_scale` names. `notes`
    say what the source file lacked. `source_digest` is a hash of a DICOM source's UID, by which that is found again.
    """

    eye: Eye | None = None
    patient: str | None = None
    age: float | None = None
    date: str | None = None
    axial_length_mm: float | None = None
    device: str | None = None
    simulated: bool = False
    origins: dict[str, Origin] = field(default_factory=dict, hash=False)
    device_quality: float | None = None
    device_quality_scale: str | None = None
    notes: tuple[str, ...] = ()
    source_digest: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "notes", tuple(self.notes))  # JSON gives a list.
        if self.eye not in (None, "OD", "OS"):
            raise UserError(f"The eye must be OD or OS, not {self.eye!r}.")
        check_range("age in years", self.age, 0, 125)
        check_range("axial length in mm", self.axial_length_mm, 10, 45)
        if self.date is not None:
            datetime.date.fromisoformat(self.date)


@dataclass(eq=False)
class Scan:
    """B-scans of one size, `(bscan, depth, ascan)`, on the brightness scale that the device displays."""

    pixels: np.ndarray
    geometry: Geometry
    label_sets: dict[str, LabelSet] = field(default_factory=dict)
    enhanced: Enhanced | None = None

    def __post_init__(self) -> None:
        if self.pixels.ndim != 3 or self.pixels.dtype.kind not in "uif":
            raise UserError("A scan must be an array of real numbers with two or three axes.")
        check_size(self.pixels.shape, self.pixels.itemsize)
        if min(self.pixels.shape[1:]) < 8:
            depth, ascans = self.pixels.shape[1:]
            raise UserError(f"Its B-scans would be {depth} x {ascans} pixels; axes are (B-scan, depth, A-scan).")
        if (len(self.geometry.paths), self.geometry.ascans) != self.pixels.shape[::2]:
            raise UserError("The scan positions do not match the B-scans.")

    @classmethod
    def bare(cls, pixels: np.ndarray) -> "Scan":
        """A scan of which only the pixels are known. Several B-scans are taken to be a raster."""
        bscans, _, ascans = pixels.shape
        return cls(pixels, Geometry(lay_out("raster", bscans, ascans), ascans, origins={"pattern": "assumed"}))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def parts(self) -> dict[str, Part]:
        """Whatever edits can change, by name."""
        return {**self.label_sets, ENHANCED: self.enhanced} if self.enhanced else {**self.label_sets}

    @property
    def default_set(self) -> str | None:
        """The name of the label set that is shown and measured unless another is chosen."""
        return WORKING_SET if WORKING_SET in self.label_sets else next(iter(self.label_sets), None)

    @cached_property
    def _levels(self) -> tuple[float, float]:
        sample = self.pixels[:: max(1, len(self.pixels) // 16), :, ::2]
        sample = sample[np.isfinite(sample)]
        if not sample.size:
            return 0.0, 1.0
        low, high = np.percentile(sample, (0.01, 99.99)).tolist()
        if self.pixels.dtype.kind == "f" and low >= 0 and 0.5 < high <= 1:
            return 0.0, 1.0
        return low, high if high > low else low + 1

    def grey(self, index: int | tuple[int | slice, ...] | slice) -> np.ndarray:
        """`pixels[index]` as uint8, on one scale for the whole scan."""
        part = self.pixels[index]
        if part.dtype == np.uint8:
            return part
        low, high = self._levels
        scaled = (part.astype(np.float32) - low) * (255 / (high - low))
        return np.fmin(np.fmax(scaled + 0.5, 0), 255).astype(np.uint8)


@dataclass(eq=False)
class ThicknessMap:
    """Thickness in µm, superior up, with the codes it came with: NaN or negative is the disc, 0 is no data.

    `disc_centre` and `fovea` are where the user put them, as (x, y) in pixels.
    """

    values: np.ndarray
    size_mm: tuple[float, float]
    layer: Layer = "rnfl"
    disc_centre: Point | None = None
    fovea: Point | None = None

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.values.dtype.kind not in "uif" or min(self.values.shape) < 2:
            raise UserError("A thickness map must be a 2D array of real numbers.")
        if self.layer not in ("rnfl", "gcc"):
            raise UserError(f"A map's layer must be rnfl or gcc, not {self.layer!r}.")
        for side in self.size_mm:
            check_range("size in mm", side, 0.1, 50)

    @property
    def unit_um(self) -> tuple[float, float]:
        """The width and height of a pixel."""
        rows, columns = self.values.shape
        return 1000 * self.size_mm[0] / columns, 1000 * self.size_mm[1] / rows

    @property
    def measured_um(self) -> np.ndarray:
        """The values, with NaN wherever there is no measurement."""
        return np.where((self.values > 0) & np.isfinite(self.values), self.values, np.nan).astype(np.float32)


@dataclass(eq=False)
class Exam:
    """One pixel of the `localizer`, a uint8 fundus picture, is one unit of the scans' geometry.

    `edited_facts` names the facts and landmarks that someone set in the window, and not by a command's flags.
    `path` is the file or folder that it was read from, if any. `revisions` names the states of the files, unsaved
    edits included, that it was read from or written to: it holds all of their work. Those two are never stored.
    """

    scans: list[Scan] = field(default_factory=list)
    details: Details = field(default_factory=Details)
    localizer: np.ndarray | None = None
    maps: list[ThicknessMap] = field(default_factory=list)
    fields: list[VisualField] = field(default_factory=list)
    findings: dict[str, Finding] = field(default_factory=dict)
    path: Path | None = None
    revisions: frozenset[str] = frozenset()
    edited_facts: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not self.scans and not self.maps:
            raise UserError("It holds no scan and no map.")

    def check_has_scans(self) -> None:
        if not self.scans:
            raise UserError("This is a thickness map, with no B-scans.")
