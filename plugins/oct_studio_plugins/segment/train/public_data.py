"""The public data sets that the shipped model learns from, laid out as docs/methods/models.md describes."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.exam import Scan
from oct_studio.core.surfaces import fill_partial
from oct_studio.core.tissues import SURFACES, Tissue, top_of
from oct_studio.formats.scans import vol
from oct_studio.learn.public_sets import pictures_in, read_grey
from oct_studio_plugins.segment.train.disc_labels import PERIPAPILLARY_UM, around_disc
from oct_studio_plugins.segment.train.examples import LabelledBscan, allowed_tissues, bits, example

_MACULA_UM = (3.87, 11.2)
_DISC = 255
_MASK_TISSUES = np.zeros(256, np.uint8)
for _tissue, _values in {
    Tissue.RNFL: [26, _DISC],
    Tissue.GCC: [51, 77],
    Tissue.RETINA: [102, 128, 153, 179],
    Tissue.RPE: [204],
    Tissue.CHOROID: [230],
}.items():
    _MASK_TISSUES[_values] = _tissue

USES = {
    "peripapillary/train": "74 labelled Topcon radial scans of 37 people, with a model-labelled lamina and BMO",
    "macula_layers": "100 Spectralis macular scans of 10 people, with their lines",
    "cube_spectralis": "One Spectralis macular cube with drusen, with its RPE and Bruch's membrane lines",
    "vol/line_1 to line_5": "5 Spectralis line scans, with the device's ILM and Bruch's membrane",
    "cube_rtvue": "One Optovue macular cube, model-labelled",
    "unlabelled/cirrus": "60 Cirrus foveal scans, model-labelled",
    "unlabelled/optovue": "64 Optovue macular scans, model-labelled",
    "unlabelled/wide_lines": "Line scans of 120 people on several devices, model-labelled",
    "simulated eyes": "B-scans of healthy and glaucomatous eyes, with their true labels",
}


def _scan(grey: np.ndarray, axial_um: float | None, lateral_um: float | None) -> Scan:
    scan = Scan.bare(grey[None])
    scan.geometry = replace(scan.geometry, axial_um=axial_um, unit_um=(lateral_um, None))
    return scan


def peripapillary_scans(folder: Path) -> Iterator[tuple[Scan, np.ndarray, np.ndarray]]:
    """Each scan, its labels in our tissue numbers, and its disc: a rough block, labelled as prelamina."""
    for path in pictures_in(folder / "img"):
        mask = read_grey(folder / "mask" / path.name)
        yield _scan(read_grey(path), *PERIPAPILLARY_UM), _MASK_TISSUES[mask], mask == _DISC


def peripapillary(folder: Path) -> list[LabelledBscan]:
    marks = json.loads(Path(__file__).with_name("disc_marks.json").read_bytes())
    return [
        around_disc(scan.pixels[0], labels, disc, marks["lamina"].get(path.stem), marks["opening"].get(path.stem, []))
        for path, (scan, labels, disc) in zip(pictures_in(folder / "img"), peripapillary_scans(folder), strict=True)
    ]


def _from_lines(grey: np.ndarray, lines: np.ndarray, axial_um: float, lateral_um: float) -> LabelledBscan:
    """From some of the surfaces, Bruch's membrane among them. The choroid's floor is left open."""
    allowed = allowed_tissues(fill_partial(lines, len(grey)))
    below_um = (np.arange(len(grey))[:, None] - lines[top_of(Tissue.CHOROID)]) * axial_um
    allowed[below_um > 0] = bits(Tissue.CHOROID)
    allowed[below_um > 60] = bits(Tissue.CHOROID, Tissue.NOISE)
    allowed[below_um > 550] = bits(Tissue.NOISE)
    if np.isnan(lines[top_of(Tissue.RNFL)]).all():
        allowed[below_um < -520] = bits(Tissue.VITREOUS)
    return example(grey, allowed, np.where(np.isnan(below_um[0]), np.nan, 1), axial_um, lateral_um)


def macula_scans(folder: Path) -> Iterator[tuple[Scan, np.ndarray]]:
    """Each scan and its surfaces `(7, ascan)`, of which the two below the choroid's top are unknown."""
    numbers = {Tissue.RNFL: 1, Tissue.GCC: 2, Tissue.RETINA: 3, Tissue.RPE: 7, Tissue.CHOROID: 8}
    for path in pictures_in(folder / "images"):
        person, bscan = path.stem.split("_")
        grey = read_grey(path)
        lines = np.full((len(SURFACES), grey.shape[1]), np.nan)
        for tissue, number in numbers.items():
            table = folder / "boundaries" / f"{person}_{number}.txt"
            # A line at 1-based row r runs through the middle of that pixel.
            lines[top_of(tissue)] = np.loadtxt(table, delimiter=",", usecols=int(bscan) - 1) - 0.5
        yield _scan(grey, *_MACULA_UM), lines


def macula_layers(folder: Path) -> list[LabelledBscan]:
    return [_from_lines(scan.pixels[0], lines, *_MACULA_UM) for scan, lines in macula_scans(folder)]


def drusen_cube(folder: Path, lines_folder: Path) -> list[LabelledBscan]:
    """The upper line runs inside the RPE, so the rows just above it may be RPE or retina."""
    examples = []
    for path in pictures_in(folder)[::2]:
        grey, drawn = read_grey(path), read_grey(lines_folder / path.name) > 0
        lines = np.full((len(SURFACES), grey.shape[1]), np.nan)
        lines[top_of(Tissue.CHOROID)] = np.where(drawn.any(axis=0), len(grey) - drawn[::-1].argmax(axis=0), np.nan)
        made = _from_lines(grey, lines, 3.872, 11.182)
        rows = np.arange(len(grey))[:, None]
        picked = np.linspace(0, grey.shape[1] - 1, made.image.shape[1]).round().astype(int)
        above = np.where(drawn.any(axis=0), drawn.argmax(axis=0), np.nan)[picked] - rows
        made.allowed[(above <= 0) & (rows < lines[top_of(Tissue.CHOROID), picked])] = bits(Tissue.RPE)
        made.allowed[(above > 0) & (above <= 6)] = bits(Tissue.RETINA, Tissue.RPE)
        made.allowed[(above > 6) & (above <= 20)] = bits(Tissue.RETINA)
        made.allowed[above > 20] &= bits(Tissue.VITREOUS, Tissue.RNFL, Tissue.GCC, Tissue.RETINA)
        examples.append(made)
    return examples


def device_lines(folder: Path) -> list[LabelledBscan]:
    examples = []
    for number in range(1, 6):
        (scan,) = vol.read(folder / f"line_{number}.vol").scans
        _, axial_um, lateral_um = scan.geometry.spacing_um
        assert axial_um and lateral_um
        examples.append(_from_lines(scan.grey(0), scan.label_sets["Device"].surfaces()[0], axial_um, lateral_um))
    return examples


def unlabelled(data: Path) -> list[Scan]:
    """Scans of the devices for which there are no labels."""
    cirrus = [read_grey(path) for path in pictures_in(data / "unlabelled" / "cirrus")]
    return [
        *(_scan(grey, 2000 / grey.shape[0], 6000 / grey.shape[1]) for grey in cirrus),
        *(_scan(read_grey(path), None, 8.0) for path in pictures_in(data / "unlabelled" / "optovue")),
        *(_scan(read_grey(path), 3.1, 15.0) for path in pictures_in(data / "cube_rtvue")[::3]),
    ]


def wide_lines(data: Path, held_out: bool = False) -> list[Scan]:
    """The line scans to train on, or the quarter that is held out. Each is of another person."""
    paths = pictures_in(data / "unlabelled" / "wide_lines")
    return [_scan(read_grey(path), None, 7.0) for number, path in enumerate(paths) if (number % 4 == 0) == held_out]
