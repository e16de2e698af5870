"""The paper's six input pictures, in the frame of a right eye."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from oct_studio.measure.pictures import slab
from oct_studio_plugins.classify.aligned_maps import AlignedMaps
from oct_studio_plugins.classify.estimate import NotAssessable
from oct_studio_plugins.classify.parameters import PICTURES, Inputs

#: Each area's middle, in mm from the disc towards the fovea, and its width and height.
_AREAS_MM = {"wide": (3.0, 12.0, 9.0), "disc": (0.0, 6.0, 6.0)}
_MOST_UM = {"rnfl": 200.0, "gcc": 120.0}
#: Green down to the 10th percentile, yellow at the 5th, red at the 1st and dark red at the 0.1th.
_Z_STOPS, _Z_COLOURS = (-3.09, -2.33, -1.64, -1.28), np.array([(0.45, 0, 0), (1, 0, 0), (1, 1, 0), (0, 0.7, 0)])
_LEAST_COVERED = 0.45


@dataclass(frozen=True)
class Crop:
    """The rectangle of the common frame that a picture shows."""

    middle_mm: float
    width_mm: float
    height_mm: float

    @classmethod
    def of(cls, inputs: Inputs, maps: AlignedMaps) -> "Crop":
        if inputs.name.startswith("gcc"):
            return cls(maps.sampling.fovea_mm, 2 * maps.sampling.macula_mm, 2 * maps.sampling.macula_mm)
        return cls(*_AREAS_MM[inputs.area])

    def points(self, side: int) -> np.ndarray:
        """The middles of `(side, side)` pixels, with the temporal edge on the left."""
        steps = 0.5 - (np.arange(side) + 0.5) / side
        return np.stack(np.meshgrid(self.middle_mm + self.width_mm * steps, self.height_mm * steps), axis=-1)

    def to_pixels(self, points_mm: np.ndarray, side: int) -> np.ndarray:
        """The inverse of `points`, as rows and columns `(2, ...)`."""
        along, above = np.moveaxis(points_mm, -1, 0)
        return np.stack([0.5 - above / self.height_mm, 0.5 - (along - self.middle_mm) / self.width_mm]) * side - 0.5


def layers_of(inputs: Inputs) -> tuple[str, ...]:
    return ("rnfl", "gcc") if inputs.name == "combined" else ("gcc",) if inputs.name.startswith("gcc") else ("rnfl",)


def picture(maps: AlignedMaps, inputs: Inputs, side: int) -> np.ndarray:
    """RGB `(side, side, 3)` from 0 to 1.

    A network would make much of blank edges. So where nothing was measured a probability shows no loss, and the
    other pictures repeat the nearest value.
    """
    from matplotlib import colormaps

    points, title = Crop.of(inputs, maps).points(side), PICTURES[inputs.name]

    def read(layer: str, what: str) -> np.ndarray:
        if layer not in maps.layers:
            raise NotAssessable(f"The {title} needs a map of the {'RNFL' if layer == 'rnfl' else 'macular GCL+IPL'}.")
        layer_map = maps.workup.layer_map(layer)
        assert layer_map is not None
        source = (
            layer_map.z
            if what == "probability"
            else slab(layer_map.measured)
            if what == "slab"
            else maps.layers[layer].map.thickness_um
        )
        if source is None:
            needs = "B-scans" if what == "slab" else "the eye, its directions, and an age within the reference's"
            raise NotAssessable(f"The {title} needs {needs}.")
        values, wanted = maps.layers[layer].read(points, source), maps.sampling.in_macula(points) | (layer == "rnfl")
        if np.isfinite(values[wanted]).mean() < _LEAST_COVERED:
            raise NotAssessable(f"The scan covers too little of the {inputs.area} area that the {title} shows.")
        missing = np.isnan(values) | ~wanted
        if what == "probability":
            return np.where(missing, 0, values)
        return values[tuple(ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True))]

    layer, _, what = inputs.name.partition("-")
    if inputs.name == "combined":
        channels = [np.interp(read(name, "probability"), _Z_STOPS[::3], (1, 0)) for name in ("rnfl", "gcc")]
        channels.append(read("rnfl", "thickness") / _MOST_UM["rnfl"])
    elif inputs.name == "en-face":
        channels = [read("rnfl", "slab") / 255] * 3
    elif what == "probability":
        z = read(layer, what)
        channels = [np.interp(z, _Z_STOPS, colour) for colour in _Z_COLOURS.T]
    else:
        channels = list(np.moveaxis(colormaps["jet"](read(layer, what) / _MOST_UM[layer]), -1, 0)[:3])
    return np.stack(channels, axis=-1).clip(0, 1).astype(np.float32)
