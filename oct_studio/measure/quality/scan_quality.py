"""One score for each scan or map, with its reasons: signal, centring, clipping, blinks, motion and artifacts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from oct_studio.core.tissues import Tissue, top_of
from oct_studio.measure.anatomy import disc
from oct_studio.measure.anatomy.landmarks import WIDE_MM, smooth
from oct_studio.measure.pictures import greys_below
from oct_studio.measure.structure.measured_scan import MeasuredScan

#: A score below the first is `fair`. Below the second it is `poor`, and the scan gives no numbers.
GOOD, USABLE = 70, 40
#: The share of a scan or map that may be lost. The worst example of Shi et al. 2023 has 0.628.
MOST_LOST = 0.65
#: Each aspect's values, and the scores that they give; between them the score is linear.
_SCALES = {
    "signal": ((0.0, 7.0, 10.0, 15.0), (0, USABLE, GOOD, 100)),  # dB
    "loss": ((0.0, 0.1, MOST_LOST, 1.0), (100, GOOD, USABLE, 0)),  # The share of the scan
    "centring": ((0.3, 0.8, 2.0), (100, GOOD, USABLE + 5)),  # mm. The circle is drawn round the disc all the same.
    "circle": ((0.1, 0.25, 0.7, 1.5), (100, GOOD, USABLE, 0)),  # mm
    "motion": ((0, 1, 8), (100, GOOD - 1, USABLE + 5)),  # Jumps
}
#: An aspect that scores below this is given as a reason.
_MENTIONED = 90
_ILM, _BRUCH = top_of(Tissue.RNFL), top_of(Tissue.CHOROID)
#: A saccade shifts the vessels by at least the first, and is looked for up to the second, in B-scans this close.
_SACCADE_UM, _DENSE_UM = (90, 500), 65
_SAMPLED_ASCANS = 2000


@dataclass(frozen=True)
class ScanQuality:
    """`score`, from 0 to 100, is that of the worst aspect. `reasons` name what lowered it, the worst first.

    `signal_db` is the RPE's brightness above the vitreous, over the vitreous's noise; None where it is not measured.
    """

    score: int
    reasons: list[str]
    signal_db: float | None = None

    @property
    def grade(self) -> Literal["good", "fair", "poor"]:
        return "good" if self.score >= GOOD else "fair" if self.score >= USABLE else "poor"


def assess(measured: MeasuredScan) -> ScanQuality:
    """Of a scan or map whose artifacts have been masked."""
    aspects = [_lost(measured), *_centring(measured)]
    if (signal_db := _signal_db(measured)) is not None:
        aspects.append(("signal", signal_db, f"Weak signal ({signal_db:.0f} dB)"))
    if jumps := _saccades(measured):
        aspects.append(("motion", jumps, "Eye movement: " + ("one jump" if jumps == 1 else f"{jumps} jumps")))
    scored = sorted((round(float(np.interp(value, *_SCALES[kind]))), words) for kind, value, words in aspects)
    return ScanQuality(scored[0][0], [words for score, words in scored if score < _MENTIONED], signal_db)


def _lost(measured: MeasuredScan) -> tuple[str, float, str]:
    """The share that gives no thickness, with each cause's part in it."""
    artifacts = next(iter(measured.artifacts.values()), None)
    if measured.scan is None:
        share = artifacts.ratio if artifacts else 0.0
        return "loss", share, f"Artifacts or missing data in {share:.0%} of the map"
    lost = ~measured.gradable
    blinks, clipped = _blinks_and_clipping(measured) if lost.any() else (lost, lost)
    failed = np.zeros_like(lost)
    if artifacts:
        failed = measured.at_ascans(artifacts.mask) & np.isfinite(measured.unmasked_um["rnfl"])
    causes = {
        "blinks or shadows": blinks,
        "retina cut off at the top or bottom": clipped,
        "ungradable": lost & ~blinks & ~clipped,
        "failed segmentation": failed,
    }
    parts = [f"{cause} {where.mean():.0%}" for cause, where in causes.items() if where.mean() >= 0.005]
    share = float((lost | failed).mean())
    return "loss", share, f"{share:.0%} of the scan is lost ({', '.join(parts)})"


def _blinks_and_clipping(measured: MeasuredScan) -> tuple[np.ndarray, np.ndarray]:
    """Of the ungradable A-scans: those that hold no tissue, and those whose tissue touches the picture's edge."""
    assert measured.scan is not None
    scan, bands = measured.scan, 16
    step = max(scan.shape[1] // 128, 1)
    grey = scan.grey(np.s_[:, ::step])
    levels = np.stack(
        [part.mean(axis=1, dtype=np.float32) for part in np.array_split(grey, min(bands, grey.shape[1]), 1)]
    )
    levels = smooth(levels, np.array([0, 0, 2]))
    peaks, background = levels.max(axis=0), float(np.median(levels))
    tissue = float(np.percentile(peaks, 90)) - background
    is_dark = peaks - background < 0.4 * tissue
    at_edge = np.maximum(levels[0], levels[-1]) - background > 0.4 * tissue
    return ~measured.gradable & is_dark, ~measured.gradable & at_edge


def _signal_db(measured: MeasuredScan) -> float | None:
    """Only for a model's labels: where a person or the device found the layers, the signal was enough."""
    if measured.scan is None or measured.surfaces is None or not measured.is_segmented or measured.approved.all():
        return None
    ilm, bruch = measured.surfaces[:, _ILM].ravel(), measured.surfaces[:, _BRUCH].ravel()
    retina_px = bruch - ilm
    if len(ascans := np.flatnonzero((retina_px > 8) & (ilm > 0.25 * retina_px))) < 20:
        return None
    ascans = ascans[:: -(-len(ascans) // _SAMPLED_ASCANS)]
    rows = max(round(float(np.median(retina_px[ascans])) / 10), 2)  # About 30 µm, whether or not the scale is known.
    vitreous = greys_below(measured.scan, ascans, ilm[ascans] - 2.5 * rows, rows)
    rpe = greys_below(measured.scan, ascans, bruch[ascans] - rows, rows)
    noise = float(np.subtract(*np.percentile(vitreous, (84, 16)))) / 2  # The SD, whatever floats in the vitreous.
    return float(20 * np.log10(max(rpe.mean() - vitreous.mean(), 1) / max(noise, 1)))


def _centring(measured: MeasuredScan) -> list[tuple[str, float, str]]:
    geometry = measured.geometry
    if not measured.has_area or not (centre := measured.disc or measured.fovea):
        return []
    if geometry.circles and geometry.placed and measured.disc:
        away_mm = _apart_mm(measured, next(iter(geometry.circles.values())).centre, centre)
        is_seen = measured.bmo is not None and np.isfinite(disc.opening(geometry, measured.bmo)).any()
        return [("circle", away_mm, f"The circle is {away_mm:.2f} mm off the disc's centre")] if is_seen else []
    if max(np.multiply(measured.pixel_um, measured.grid.shape[::-1])) >= 1000 * WIDE_MM:
        return []
    away_mm = _apart_mm(measured, geometry.line_ends.mean(axis=(0, 1)), centre)
    return [("centring", away_mm, f"The {'disc' if measured.disc else 'fovea'} is {away_mm:.1f} mm off centre")]


def _apart_mm(measured: MeasuredScan, one: np.ndarray | tuple[float, float], other: tuple[float, float]) -> float:
    return float(np.linalg.norm(np.subtract(one, other) * measured.unit_um) / 1000)


def _saccades(measured: MeasuredScan) -> int:
    """How many times the vessels' shadows jump sideways from one B-scan of a dense raster to the next, and stay."""
    geometry = measured.geometry
    bscan_um, lateral_um, axial_um = geometry.bscan_um, geometry.lateral_um(), geometry.axial_um
    if measured.scan is None or measured.surfaces is None or not (bscan_um and lateral_um and axial_um):
        return 0
    least, most = (max(round(um / lateral_um), 2) for um in _SACCADE_UM)
    if bscan_um > _DENSE_UM or len(geometry.lines) < 16 or geometry.ascans < 6 * most:
        return 0
    floor = measured.surfaces[geometry.lines, _BRUCH]
    ascans = np.arange(measured.gradable.size).reshape(measured.gradable.shape)[geometry.lines]
    bright = greys_below(measured.scan, ascans, floor - 50 / axial_um, max(round(50 / axial_um), 1)).mean(axis=-1)
    bright = np.where(np.isfinite(measured.unmasked_um["retina"][geometry.lines]), bright, np.nan)
    shade = np.nan_to_num(
        smooth(bright, np.array([0, 20 / lateral_um])) - smooth(bright, np.array([0, 200 / lateral_um]))
    )
    shade /= np.linalg.norm(shade, axis=1, keepdims=True) + 1e-6
    shifts = np.arange(-most, most + 1)
    match = np.stack([(shade[:-1] * np.roll(shade[1:], shift, axis=1)).sum(axis=1) for shift in shifts], axis=1)
    moved, still = match[:, np.abs(shifts) >= least].max(axis=1), match[:, np.abs(shifts) < least].max(axis=1)
    # An oblique vessel shifts every pair alike, so a jump must also stand out from the pairs on both sides.
    usual = ndimage.median_filter(still, 9, mode="mirror")
    beside = np.minimum(np.roll(still, 1), np.roll(still, -1))
    return int(
        np.count_nonzero((moved > 1.5 * still) & (moved > np.maximum(0.7 * usual, 0.4)) & (still < 0.6 * beside))
    )
