"""An eye in depth: the stack of thin layers under each point, and what lies in them."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from oct_studio.simulate.noise import bell, smoothstep
from oct_studio.simulate.retina import Retina


class Band(IntEnum):
    """What reflects differently, in depth order. Each tissue is one or more of these."""

    VITREOUS = 0
    HYALOID = 1
    GAP = 2
    MEMBRANE = 3
    RNFL = 4
    VESSEL_TOP = 5
    VESSEL_BLOOD = 6
    DEEP_RNFL = 7
    GCL = 8
    IPL = 9
    INL = 10
    OPL = 11
    ONL = 12
    ELM = 13
    MYOID = 14
    ELLIPSOID = 15
    OUTER_SEGMENTS = 16
    TIPS = 17
    RPE = 18
    DRUSE = 19
    BRUCH = 20
    CAPILLARIES = 21
    CHOROID = 22
    LAMINA = 23
    SCLERA = 24


_BRUCH_UM = 7.0
_HYALOID_UM = 9.0
_MEMBRANE_UM = 8.0


@dataclass(frozen=True, eq=False)
class RetinaSection:
    """`tops_um` is `(..., band)`, downwards and in order. The rest is `(...)`, like the retina's points."""

    retina: Retina
    tops_um: np.ndarray
    bruch_um: np.ndarray  #: Bruch's membrane, continued across its opening.
    chord_um: np.ndarray  #: The path through a vessel.
    bare: np.ndarray  #: 1 where there is no RPE.
    cysts: np.ndarray  #: From 0 to 1: how far fluid has opened the INL and ONL.
    canal: np.ndarray  #: Where the lamina lies below.


def bruch_depth_um(retina: Retina) -> np.ndarray:
    """The shape of the back of the eye, which is 0 near the disc and rises away from it."""
    eye = retina.eye
    bowl = -500 * eye.curvature_per_mm * ((retina.along - 1) ** 2 + retina.above**2)
    funnel = 2600 * max(eye.curvature_per_mm - 0.01, 0) * np.exp(-retina.radius_mm / 1.6)
    tilt = 1000 * eye.disc.tilt * retina.along * bell(retina.radius_mm / 1.8)
    ripple = (6 + 5000 * eye.curvature_per_mm**2) * retina.pattern("shape", 1.1)
    return bowl + funnel + tilt + ripple


def _lesions(retina: Retina) -> dict[str, np.ndarray]:
    """How much of each disease there is at each point: drusen in µm, the others from 0 to 1."""
    eye = retina.eye
    amounts = dict.fromkeys(("cysts", "drusen", "membrane", "schisis"), np.zeros_like(retina.along))
    size, strength = eye.rng("lesions").uniform((0.7, 0.4), (1.6, 1)).tolist()
    for disease in eye.diseases:
        if disease == "drusen":
            mounds = smoothstep((retina.pattern(disease, 0.09) - 0.6) / 2.2)
            amounts[disease] = 130 * strength * mounds * bell(retina.from_fovea_mm / (1.8 * size))
        elif disease == "cysts":
            swelling = bell(retina.from_fovea_mm / (0.8 * size)) * (1 + 0.25 * retina.pattern(disease, 0.35))
            amounts[disease] = strength * swelling.clip(0, 1)
        elif disease == "membrane":
            reach = 2.2 * size + 0.7 * retina.pattern(disease, 0.5)
            amounts[disease] = smoothstep(reach - retina.from_fovea_mm)
        else:
            amounts[disease] = strength * smoothstep(retina.pattern(disease, 0.7) - 0.1) * retina.outside_pit
    return amounts


def cut_section(retina: Retina) -> RetinaSection:
    eye, disc, past = retina.eye, retina.eye.disc, retina.past_bmo_mm
    lesions = _lesions(retina)
    thick = np.zeros((len(Band), *past.shape), np.float32)
    outside = past > 0
    pigmented, receptors = retina.pigmented, retina.receptors
    # Vessels press into the layers under them about as far as they raise the surface.
    scale = eye.retina_scale * retina.taper * (1 - retina.vessels_um / 160)
    cone = bell(retina.from_fovea_mm / 0.3)
    macula, pit = bell(retina.from_fovea_mm / 2.4), retina.outside_pit
    wavy = retina.pattern("plexiform", 0.12)

    gcl_share = 0.42 + 0.14 * retina.ring.clip(0, 1) - 0.14 * (1 - retina.survival)
    thick[Band.GCL], thick[Band.IPL] = retina.gcc_um * gcl_share, retina.gcc_um * (1 - gcl_share)
    thick[Band.INL] = scale * ((22 + 20 * macula + 1.5 * wavy) * pit + 110 * lesions["cysts"])
    # Henle's fibres look like OPL or like ONL, by the angle at which they are lit.
    henle = (4 + 22 * macula) * pit * smoothstep(0.6 * retina.pattern("henle", 0.8))
    thick[Band.OPL] = scale * ((20 + 6 * macula - 2 * wavy) * (0.15 + 0.85 * pit) + henle)
    nuclei = 39 + 26 * macula + 48 * (1 - pit) - henle + retina.settled_um
    fluid = 190 * lesions["cysts"] + 170 * lesions["schisis"] + 45 * lesions["membrane"] * macula
    thick[Band.ONL] = scale * np.maximum(nuclei + fluid - 0.55 * lesions["drusen"], 8)
    thick[Band.ELM] = 6 * receptors
    thick[Band.MYOID] = (9 + 6 * macula + 5 * cone) * receptors
    thick[Band.ELLIPSOID] = 12 * receptors
    thick[Band.OUTER_SEGMENTS] = (8 + 3 * macula + 12 * cone) * receptors
    thick[Band.TIPS] = (5 + 5 * macula) * receptors
    thick[Band.RPE] = (eye.rpe_um - _BRUCH_UM + 3 * macula + retina.pattern("rpe", 0.1)) * pigmented
    thick[Band.DRUSE] = lesions["drusen"] * pigmented
    bruch = bruch_depth_um(retina)
    rnfl_floor = bruch - _BRUCH_UM - thick.sum(axis=0)
    thick[Band.BRUCH] = _BRUCH_UM * outside

    choroid = eye.choroid_um * (0.66 + 0.46 * macula) * np.exp(0.13 * retina.pattern("choroid", 0.35))
    choroid *= (1 - np.exp(-np.maximum(past, 0) / 0.5)) ** 0.7 * smoothstep(past / 0.1)
    choroid *= 0.45 + 0.55 * smoothstep(retina.past_rpe_mm / 0.3 + 0.5)
    thick[Band.CAPILLARIES] = np.minimum(0.3 * choroid, 26)
    thick[Band.CHOROID] = choroid - thick[Band.CAPILLARIES]

    chord, diameter = eye.vessels.cut(retina.along, retina.above)
    ilm, nerve_floor, canal = _nerve_head(retina, rnfl_floor - retina.rnfl_um, bruch, chord)
    rnfl = np.where(outside, retina.rnfl_um, nerve_floor - ilm)
    thick[Band.LAMINA] = disc.lamina_um * canal

    # A vessel lies just under the surface, and keeps within the RNFL.
    squeeze = np.minimum(1, 0.92 * rnfl / np.maximum(diameter, 1))
    cover = np.minimum(0.3 * (rnfl - diameter * squeeze), 25) + 0.5 * (diameter - chord) * squeeze
    thick[Band.MEMBRANE] = np.minimum(_MEMBRANE_UM * smoothstep(3 * lesions["membrane"]), 0.6 * rnfl)
    rnfl = rnfl - thick[Band.MEMBRANE]
    thick[Band.RNFL] = np.minimum(np.where(chord > 0, cover, 0.3 * rnfl), rnfl)
    lumen = np.minimum(chord * squeeze, rnfl - thick[Band.RNFL])
    thick[Band.VESSEL_TOP], thick[Band.VESSEL_BLOOD] = 0.4 * lumen, 0.6 * lumen
    thick[Band.DEEP_RNFL] = rnfl - thick[Band.RNFL] - lumen

    if eye.hyaloid_um is not None:
        lifted = np.maximum(0.8 + 0.6 * retina.pattern("hyaloid", 1.0), 0) * smoothstep(past / 1.2)
        thick[Band.GAP] = (eye.hyaloid_um + 70 * (1 - pit)) * lifted
        thick[Band.HYALOID] = _HYALOID_UM * smoothstep(thick[Band.GAP] / 12 - 0.5)
    tops = np.cumsum(thick, axis=0) - thick
    tops += ilm - tops[Band.MEMBRANE]
    cysts = np.maximum(lesions["cysts"], lesions["schisis"])
    return RetinaSection(retina, np.moveaxis(tops, 0, -1), bruch, chord, 1 - pigmented, cysts, canal)


def _nerve_head(
    retina: Retina, uncupped_um: np.ndarray, bruch_um: np.ndarray, chord_um: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ILM everywhere; the floor of the nerve tissue inside the BMO; and where that floor is lamina."""
    disc, inward = retina.eye.disc, -retina.past_bmo_mm
    lost = 1 - float(retina.rim_survival.mean())
    border = retina.round_disc(disc.border_mm) + 0.01
    share = (retina.radius_mm / retina.round_disc(disc.radius_mm)).clip(0, 1)
    lamina = (disc.lamina_depth_um + 150 * lost) * (1 - 0.22 * share**3) + 14 * retina.pattern("lamina", 0.1)
    floor = bruch_um + lamina * (inward / border).clip(0, 1)

    cup_floor = bruch_um + lamina - disc.prelamina_um * (1 - 0.8 * lost)
    rough = (4 + 12 * retina.cup) * retina.pattern("prelamina", 0.07) - 0.25 * chord_um
    inside = smoothstep(inward / 0.3)
    ilm = uncupped_um + (cup_floor - uncupped_um) * retina.cup + rough * inside
    return np.where(inward > 0, np.minimum(ilm, floor - 25), ilm), floor, inward > border
