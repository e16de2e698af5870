"""From a section to pixels: what each band reflects and absorbs, then texture, blur, speckle and display.

Levels are dB above the noise. Those of the bands follow the mean grey of each labelled layer in the training
scans of Li et al. (Biomed. Opt. Express 12:2204, 2021). B-scans are worked on as `(ascan, depth)`.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from oct_studio.simulate.looks import Look
from oct_studio.simulate.noise import MAX_ROWS, smoothstep, solid_noise, speckle
from oct_studio.simulate.section import Band, RetinaSection

#: By band: the level at its top; its fall in dB per mm; the dB of its grain; the dB that its lumens lose.
_BANDS = {
    Band.VITREOUS: (-9, 0, 1.5, 2),
    Band.HYALOID: (5, 0, 2.5, 0),
    Band.GAP: (-11, 0, 0, 0),
    Band.MEMBRANE: (24, 0, 1.5, 0),
    Band.RNFL: (18.3, 0, 1.1, 1),
    Band.VESSEL_TOP: (20, 30, 1.2, 0),
    Band.VESSEL_BLOOD: (15.5, 30, 1.2, 0),
    Band.DEEP_RNFL: (18, 4, 1.1, 1.5),
    Band.GCL: (13.7, 0, 1.0, 0.8),
    Band.IPL: (14.4, 0, 0.7, 0.6),
    Band.INL: (8.2, 0, 1.1, 0),
    Band.OPL: (12, 0, 1.1, 1.2),
    Band.ONL: (3.8, 0, 0.8, 0),
    Band.ELM: (11, 0, 0.8, 0),
    Band.MYOID: (5, 0, 0.6, 0),
    Band.ELLIPSOID: (20, 0, 1.0, 1.2),
    Band.OUTER_SEGMENTS: (12.5, 0, 0.8, 0),
    Band.TIPS: (18.5, 0, 1.0, 0),
    Band.RPE: (30, 0, 0.9, 1.2),
    Band.DRUSE: (17, 20, 1.2, 0),
    Band.BRUCH: (27.5, 0, 0.8, 0),
    Band.CAPILLARIES: (21, 30, 1.8, 2),
    Band.CHOROID: (20.5, 17, 1.3, 7.5),
    Band.LAMINA: (25, 42, 2.2, 6),
    Band.SCLERA: (23.2, 54, 0.6, 1.8),
}
_LEVEL, _FALL, _GRAIN, _LUMENS = np.array([_BANDS[band] for band in Band], np.float32).T
#: Fibres that dive into the nerve head reflect less, and the light fades on its way through them.
_DIVING_DB = 3.0
_DIVING_FALL = 13.0
#: The attenuation by each µm of blood, of all that lies under it.
_SHADOW_DB_PER_UM = 0.065
#: Tissue can be made out down to this level, and the lamina where its top is this bright.
_FAINTEST_DB = 3.0
_LAMINA_SHOWS_DB = 11.0
#: Even in shadow, a grader draws the prelamina this far below the BMO plane.
_LEAST_PRELAMINA_UM = 150.0
_DARKEST_DB = -12.0
#: No light returns from further than this into the sclera.
_DEEPEST_UM = 850.0
_BEAM_UM = 7.0
#: Light that scatters more than once trails under every bright layer, fading at this rate.
_TRAIL_DB_PER_UM = 1.6
#: Turns textures off the axes of the scans, along which their period would show.
_SKEW = np.array([[0.91, 0.41], [-0.41, 0.91]], np.float32)
_NEPERS_PER_DB = math.log(10) / 10


@dataclass(frozen=True, eq=False)
class Lighting:
    """Each `(bscan, ascan, band)`: the level at a band's top, its fall per µm, and what its lumens lose."""

    level: np.ndarray
    fall: np.ndarray
    lumens: np.ndarray


def light(section: RetinaSection, look: Look, gain_db: np.ndarray, slope: np.ndarray) -> Lighting:
    """`gain_db` is the signal of each A-scan, and `slope` the tilt of the retina under it."""
    retina, eye = section.retina, section.retina.eye
    rng = eye.rng("reflectivity")
    own = _LEVEL + rng.normal(0, 0.7, len(Band)).astype(np.float32)
    own[Band.HYALOID] += rng.normal(0, 2.5)
    own[Band.DEEP_RNFL] = own[Band.RNFL] - 0.3
    own[Band.CAPILLARIES : Band.CHOROID + 1] += rng.normal(0, 1.2)
    own[Band.SCLERA] += rng.normal(0, 1.3)
    own[Band.MEMBRANE : Band.GCL] += look.rnfl_db
    own[Band.ELM] += look.ellipsoid_db / 2
    own[[Band.ELLIPSOID, Band.TIPS]] += look.ellipsoid_db
    own[Band.RPE : Band.LAMINA] += look.deep_db
    own[Band.SCLERA] += 1.4 * look.deep_db
    level = np.empty(section.tops_um.shape, np.float32)
    level[:] = own
    fall, lumens = (np.broadcast_to(row, level.shape).copy() for row in (_FALL * (look.fade / 1000), _LUMENS))

    lumens[..., Band.CHOROID] *= rng.uniform(0.6, 1.25) * (1 + 0.25 * retina.pattern("lumens", 0.3).clip(-3, 3))
    lumens[..., Band.SCLERA] *= rng.uniform(0.2, 2.2)
    fall[..., Band.CHOROID] *= look.fade * rng.lognormal(0, 0.25)
    fall[..., Band.SCLERA] *= rng.lognormal(0, 0.2)
    level[..., Band.VITREOUS] += rng.uniform(-1, 3) + 2 * retina.pattern("vitreous", 0.5).clip(-2, 2)

    # Fibres and photoreceptors shine only when lit square on, and dying fibres shine less.
    diving = smoothstep(0.4 - retina.past_bmo_mm / 0.3)
    oblique = np.tanh(np.abs(slope) * 3)
    dimmed = 2 * oblique + 2 * (1 - retina.survival) - 0.6 * retina.stripes
    dimmed = dimmed * (1 - diving) + diving * (_DIVING_DB + 0.5 * look.rnfl_db - 2.5 * retina.cup)
    level[..., [Band.RNFL, Band.DEEP_RNFL]] -= dimmed[..., None]
    level[..., [Band.ELM, Band.ELLIPSOID, Band.TIPS]] -= 2.5 * oblique[..., None]
    level[..., Band.HYALOID] += 2.5 * retina.pattern("hyaloid shine", 0.25)
    fall[..., [Band.RNFL, Band.DEEP_RNFL]] += (diving * (_DIVING_FALL * look.fade / 1000))[..., None]
    lumens[..., [Band.INL, Band.ONL]] = 16 * smoothstep(2.5 * section.cysts - 0.3)[..., None]
    level[..., Band.ONL] += 4 * smoothstep(2.5 * section.cysts - 0.3)
    lumens[..., Band.DEEP_RNFL] += diving * (1 + 3.5 * retina.cup)
    level[..., Band.DEEP_RNFL] += diving * (0.4 + 1.4 * retina.cup)
    level[..., Band.BRUCH] -= 4 * section.bare
    level[..., Band.CAPILLARIES :] += (3 * section.bare * ~section.canal)[..., None]
    level[..., Band.SCLERA] += np.where(section.canal, level[..., Band.LAMINA] - level[..., Band.SCLERA], 0)

    # What a band absorbs, all the deeper ones lack. Pores and small vessels streak the deep ones.
    absorbed = fall[..., :-1] * np.diff(section.tops_um)
    absorbed[..., Band.VESSEL_TOP : Band.DEEP_RNFL] *= 0.5
    absorbed[..., Band.VESSEL_BLOOD] += _SHADOW_DB_PER_UM * section.chord_um
    level[..., 1:] -= np.cumsum(absorbed, axis=-1)
    streaks = retina.pattern("streaks", 0.014)
    level[..., Band.DEEP_RNFL] += 0.9 * streaks * diving
    level[..., Band.LAMINA :] += (streaks * np.where(section.canal, 1.8, 0.35))[..., None]
    fall[..., Band.LAMINA :] *= (1 - streaks.clip(-2, 2) * np.where(section.canal, 0.16, 0.035))[..., None]

    # A lamina that is deep under the rim cannot be told from the fibres that pass through it.
    buried = smoothstep((section.tops_um[..., Band.LAMINA] - section.tops_um[..., Band.RNFL] - 330) / 300)
    contrast = own[Band.LAMINA] - (own[Band.DEEP_RNFL] - dimmed)
    level[..., Band.LAMINA :] -= (buried * contrast * section.canal)[..., None]
    level[..., Band.HYALOID :] += (gain_db + look.signal_db - 5 * np.tanh(np.abs(slope)))[..., None]
    level[..., Band.GAP] = _LEVEL[Band.GAP]
    return Lighting(level, fall, lumens)


def visible_floors_um(section: RetinaSection, lighting: Lighting) -> tuple[np.ndarray, np.ndarray]:
    """In the canal: where the prelamina ends and where the lamina does, as far as either can be seen."""
    tops = section.tops_um

    def fades_at(band: Band) -> np.ndarray:
        reach = np.maximum(_along_bscan(lighting.level[..., band]) - _FAINTEST_DB, 0)
        return np.minimum(tops[..., band] + reach / _along_bscan(lighting.fall[..., band]), tops[..., band + 1])

    shows = _along_bscan(lighting.level[..., Band.LAMINA]) > _LAMINA_SHOWS_DB
    least = np.maximum(section.bruch_um, tops[..., Band.RNFL]) + _LEAST_PRELAMINA_UM
    faded = np.maximum(fades_at(Band.DEEP_RNFL), least)
    prelamina = np.minimum(tops[..., Band.LAMINA], np.where(shows, np.inf, faded))
    return prelamina, np.where(shows, fades_at(Band.LAMINA), prelamina)


def _along_bscan(values: np.ndarray) -> np.ndarray:
    """A running mean over a sixtieth of each B-scan, since a grader bridges narrow streaks."""
    return ndimage.uniform_filter1d(values, 2 * (values.shape[-1] // 120) + 1, axis=-1, mode="nearest")


def _blur(image: np.ndarray, variance_px: float) -> None:
    """A Gaussian blur down the first axis, in place, by as many three-point passes as the variance needs."""
    passes = math.ceil(variance_px / 0.6)
    for _ in range(passes):
        flow = image[1:] - image[:-1]
        flow *= variance_px / passes / 2
        image[:-1] += flow
        image[1:] -= flow


def reflect(
    section: RetinaSection, lighting: Lighting, bscan: int, tops_px: np.ndarray, look: Look, lateral_um: float
) -> np.ndarray:
    """One B-scan's mean intensity `(ascan, depth)` over the noise. `tops_px` is `(ascan, band)`.

    What lies above the first row folds back into the picture, blurred, as in every Fourier-domain device.
    """
    retina, ascans = section.retina, len(tops_px)
    first = int(np.clip(tops_px[:, Band.RNFL].min() - 4, -look.depth, 0))
    last = int(np.clip(tops_px[:, Band.SCLERA].max() + _DEEPEST_UM / look.axial_um, 8, look.depth))
    rows = min(last - first, MAX_ROWS)
    edges = np.empty((ascans, len(Band) + 1), np.intp)
    edges[:, :-1], edges[:, 0], edges[:, -1] = (np.rint(tops_px) - first).clip(0, rows), 0, rows
    runs = np.diff(np.maximum.accumulate(edges, axis=1)).ravel()

    def spread(by_band: np.ndarray) -> np.ndarray:
        return np.repeat(np.broadcast_to(by_band, tops_px.shape).ravel(), runs).reshape(ascans, rows)

    fall = lighting.fall[bscan] * np.float32(look.axial_um)
    level = spread((lighting.level[bscan] + fall * (tops_px - first)).astype(np.float32))
    level -= spread(fall) * np.arange(rows, dtype=np.float32)

    # Textures are fixed to the tissue, so that neighbouring B-scans and later visits share them.
    place = np.stack([retina.along[bscan], retina.above[bscan]], axis=-1) @ _SKEW + retina.eye.seed % 97
    below_ilm = section.bruch_um[bscan] - section.tops_um[bscan, :, Band.RNFL]
    from_bruch = first - np.rint(tops_px[:, Band.RNFL] + below_ilm / look.axial_um)
    start = from_bruch.astype(np.intp) + retina.eye.seed % 100_003
    lumen_mm = 0.0135 * (retina.eye.choroid_um / 200) ** 0.25
    lumens = solid_noise(place / lumen_mm, start, rows, 1400 * lumen_mm / look.axial_um, lumens=True)
    level -= spread(lighting.lumens[bscan]) * lumens
    level += spread(_GRAIN) * solid_noise(place / 0.008, start, rows, 4 / look.axial_um)
    np.maximum(level, _DARKEST_DB, out=level)
    for lag in (1, 2):
        np.maximum(level[:, lag:], level[:, :-lag] - lag * _TRAIL_DB_PER_UM * look.axial_um, out=level[:, lag:])
    _blur(level.reshape(-1), (look.blur_um / look.axial_um) ** 2)
    _blur(level, min((_BEAM_UM / lateral_um) ** 2, 1.2))
    level *= _NEPERS_PER_DB
    intensity = np.exp(level, out=level)

    image = np.full((ascans, look.depth), 10 ** (_DARKEST_DB / 10), np.float32)
    image[:, : first + rows] = intensity[:, -first:]
    if first < 0:
        mirrored = intensity[:, -first - 1 :: -1] * np.exp(np.arange(-first, dtype=np.float32) * -0.008)
        _blur(mirrored, 2.4)
        image[:, :-first] += 0.4 * mirrored
    return image


def develop(rng: np.random.Generator, intensity: np.ndarray, look: Look, looks: float) -> np.ndarray:
    """The uint8 B-scan `(depth, ascan)` that the device shows of an intensity, which is overwritten."""
    intensity *= speckle(rng, intensity.shape, looks)
    intensity += speckle(rng, intensity.shape, max(looks * look.noise_looks, 1))
    grey = np.log(intensity, out=intensity)
    grey *= look.grey_per_db / _NEPERS_PER_DB
    grey += look.black
    return np.clip(grey, 0, 255, out=grey).astype(np.uint8).T
