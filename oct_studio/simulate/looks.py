"""How each device's pictures look. Levels are in dB above the noise."""

from dataclasses import dataclass
from typing import Literal

from oct_studio.simulate.choices import check_choice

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


# fmt: off
LOOKS: dict[str, Look] = {
    "spectralis": Look(
        "Spectralis", axial_um=3.87, depth=496, cube=(97, 512), line_ascans=768, localizer_px=768,
        cube_looks=5, line_looks=10, noise_looks=0.17, black=12, grey_per_db=7.6,
        signal_db=3, rnfl_db=5, ellipsoid_db=3, deep_db=-4, fade=1.15, blur_um=3.2,
    ),
    "cirrus": Look(
        "Cirrus", axial_um=1.953, depth=1024, cube=(200, 200), line_ascans=1024, localizer_px=512,
        cube_looks=2, line_looks=3, noise_looks=4, black=42, grey_per_db=8.2,
        signal_db=-3, rnfl_db=4, ellipsoid_db=5, deep_db=-3.5, fade=1.6, blur_um=3.2,
    ),
    "rtvue": Look(
        "RTVue", axial_um=3.071, depth=640, cube=(304, 304), line_ascans=1024, localizer_px=None,
        cube_looks=2.5, line_looks=10, noise_looks=2, black=76, grey_per_db=4.2,
        signal_db=0, rnfl_db=3, ellipsoid_db=3, deep_db=-5, fade=1.5, blur_um=3.4,
    ),
    "topcon": Look(
        "Topcon", axial_um=2.6, depth=885, cube=(128, 512), line_ascans=1024, localizer_px=640,
        cube_looks=2, line_looks=7, noise_looks=4, black=32, grey_per_db=5.5,
        signal_db=3.5, rnfl_db=1.5, ellipsoid_db=0, deep_db=0, fade=1, blur_um=4.5,
    ),
}
# fmt: on


def look_named(look: str | Look) -> Look:
    if isinstance(look, Look):
        return look
    check_choice("look", look, LOOKS)
    return LOOKS[look]
