"""How each device's pictures look. Levels are in dB above the noise."""

from dataclasses import dataclass
from typing import Literal

from oct_studio.core.errors import UserError

LookName = Literal["spectralis", "cirrus", "rtvue", "topcon"]


@dataclass(frozen=True)
class Look:
    device: str
    axial_um: float
    depth: int
    cube: tuple[int, int]  #: B-scans and A-scans of a 6 mm cube.
    line_ascans: int
    cube_looks: float  #: Independent speckle patterns in a pixel of a cube,
    line_looks: float  #: and of a radial or circle, which devices average more.
    noise_looks: float  #: Averaging smooths the noise more than the speckle, by this factor.
    black: float  #: The grey level of the noise.
    grey_per_db: float
    signal_db: float
    rnfl_db: float  #: Added to the RNFL,
    ellipsoid_db: float  #: to the photoreceptor bands,
    deep_db: float  #: and to the RPE and all under it.
    fade: float  #: How fast the signal fades in deep tissue; 1 is a 1050 nm source.
    blur_um: float
    localizer_px: int | None


LOOKS: dict[str, Look] = {
    "spectralis": Look(
        "Spectralis", 3.87, 496, (97, 512), 768, 5, 12, 0.2, 14, 7.6, 1.5, 5, 4, -3, 1.15, 3, 768
    ),
    "cirrus": Look("Cirrus", 1.953, 1024, (200, 200), 1024, 1.6, 4, 2.5, 44, 6.2, -4, 4, 5, -3, 1.35, 3, 512),
    "rtvue": Look("RTVue", 3.071, 640, (304, 304), 1024, 1.5, 10, 1.5, 72, 3.8, -1, 3, 3, -4, 1.2, 3, None),
    "topcon": Look("Topcon", 2.6, 885, (128, 512), 1024, 2, 8, 4, 33, 5.5, 0, 0, 0, 0, 1, 3.6, 640),
}


def look_named(look: str | Look) -> Look:
    if isinstance(look, Look):
        return look
    if look not in LOOKS:
        raise UserError(f"The look must be one of {', '.join(LOOKS)}, not {look!r}.")
    return LOOKS[look]
