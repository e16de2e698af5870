"""The tissues, in depth order, and the boundaries between them."""

from enum import IntEnum


class Tissue(IntEnum):
    UNLABELLED = 0
    VITREOUS = 1
    RNFL = 2
    GCC = 3
    RETINA = 4
    RPE = 5
    CHOROID = 6
    LAMINA = 7
    NOISE = 8


NAMES = {
    Tissue.UNLABELLED: "Unlabelled",
    Tissue.VITREOUS: "Vitreous",
    Tissue.RNFL: "RNFL, prelamina",
    Tissue.GCC: "GCL+IPL",
    Tissue.RETINA: "Other retina",
    Tissue.RPE: "RPE",
    Tissue.CHOROID: "Choroid",
    Tissue.LAMINA: "Lamina cribrosa",
    Tissue.NOISE: "Deeper (noise)",
}

COLOURS = {
    Tissue.VITREOUS: "#34507a",
    Tissue.RNFL: "#ff6f5c",
    Tissue.GCC: "#2fd6d6",
    Tissue.RETINA: "#5580ff",
    Tissue.RPE: "#ff8fdc",
    Tissue.CHOROID: "#ffcf40",
    Tissue.LAMINA: "#a26bff",
    Tissue.NOISE: "#6b7380",
}

#: Tissues with a top and a bottom, and so with a thickness.
LAYERS = tuple(Tissue(n) for n in range(Tissue.RNFL, Tissue.NOISE))

#: Surface `i` is the top of tissue `SURFACES[i]`: the ILM first, the end of the signal last.
SURFACES = (*LAYERS, Tissue.NOISE)
#: The last two surfaces. The first is also the lamina's front.
CHOROID_FLOOR, LAMINA_FLOOR = 5, 6

#: What tables and commands call the surfaces, and what the window does.
BOUNDARIES = {
    "ilm": "ILM",
    "rnfl_floor": "RNFL floor",
    "ipl_floor": "IPL floor",
    "rpe_top": "RPE top",
    "bruchs_membrane": "Bruch's membrane",
    "choroid_floor": "Choroid floor",
    "lamina_floor": "Lamina floor",
}


def top_of(tissue: int) -> int:
    """The index of a tissue's upper surface. Its lower surface is the next one."""
    return tissue - Tissue.RNFL
