"""The public data sets that the shipped model learns from, laid out as docs/models.md describes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan
from oct_studio.core.surfaces import fill_partial
from oct_studio.core.tissues import SURFACES, Tissue, top_of
from oct_studio.formats import images, vol
from oct_studio_plugins.segment.examples import ANY, Example, allowed_tissues, bits, example

PERIPAPILLARY_UM = (2.6, 10.0)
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

CREDITS = [
    {
        "name": "peripapillary/train",
        "use": "74 Topcon radial scans of 37 people, with their labels",
        "credit": "Li et al., Biomed. Opt. Express 12:2204, 2021",
        "terms": "Offered for research with citation; no licence stated",
    },
    {
        "name": "macula_layers",
        "use": "100 Spectralis macular scans of 10 people, with their lines",
        "credit": "siej88/OCTLayers; appears to be Tian et al., PLoS ONE 10:e0133908, 2015",
        "terms": "MIT",
    },
    {
        "name": "cube_spectralis",
        "use": "One Spectralis macular cube with drusen, with its RPE and Bruch's membrane lines",
        "credit": "Gorgi Zadeh, Wintergerst and Schultz, VCBM 2018",
        "terms": "From a GPL-3 repository",
    },
    {
        "name": "vol/line_1 to line_5",
        "use": "5 Spectralis line scans, with the device's ILM and Bruch's membrane",
        "credit": "halirutan/spectralis-raw-data; yago1994/Choroid-Measurement-Python",
        "terms": "MIT",
    },
    {
        "name": "cube_rtvue",
        "use": "One Optovue macular cube, model-labelled",
        "credit": "Li et al., IEEE TMI 2020 (the OCTA-500 authors' sample)",
        "terms": "Research use; no licence stated",
    },
    {
        "name": "unlabelled/cirrus",
        "use": "60 Cirrus foveal scans, model-labelled",
        "credit": "Gholami et al., OCTID, arXiv:1812.07056",
        "terms": "Public for research with citation; licence reports conflict",
    },
    {
        "name": "unlabelled/optovue",
        "use": "64 Optovue macular scans, model-labelled",
        "credit": "Kulyabin et al., OCTDL, arXiv:2312.08255",
        "terms": "CC BY 4.0",
    },
]


def _files(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.glob("[!.]*") if path.suffix in images.SUFFIXES)
    if not files:
        raise UserError(f"There are no images in {folder}.")
    return files


def _grey(path: Path) -> np.ndarray:
    return images.read_pages(path)[0]


def _scan(grey: np.ndarray, axial_um: float | None, lateral_um: float | None) -> Scan:
    scan = Scan.bare(grey[None])
    scan.geometry = replace(scan.geometry, axial_um=axial_um, unit_um=(lateral_um, None))
    return scan


def peripapillary_scans(folder: Path) -> Iterator[tuple[Scan, np.ndarray, np.ndarray]]:
    """Each scan, its labels in our tissue numbers, and its disc: a rough block, labelled as prelamina."""
    for path in _files(folder / "img"):
        mask = _grey(folder / "mask" / path.name)
        yield _scan(_grey(path), *PERIPAPILLARY_UM), _MASK_TISSUES[mask], mask == _DISC


def peripapillary(folder: Path) -> list[Example]:
    return [_around_disc(scan.pixels[0], labels, disc) for scan, labels, disc in peripapillary_scans(folder)]


def _around_disc(grey: np.ndarray, labels: np.ndarray, disc: np.ndarray) -> Example:
    """The masks leave out the vitreous and the sclera, and say little of the disc's sides and floor."""
    depth, ascans = labels.shape
    axial_um, lateral_um = PERIPAPILLARY_UM
    rows, columns = np.arange(depth)[:, None], np.arange(ascans)
    labelled = labels > 0
    top, bottom = labelled.argmax(axis=0), depth - labelled[::-1].argmax(axis=0)
    first, last = labels[top, columns], labels[bottom - 1, columns]
    labels = labels.copy()
    labels[(rows < top) & (first > 0) & (first <= Tissue.GCC)] = Tissue.VITREOUS
    labels[(rows >= bottom) & (last == Tissue.CHOROID)] = Tissue.NOISE
    allowed = allowed_tissues(labels)

    in_disc = disc.any(axis=0)
    if in_disc.any():
        left, right = np.flatnonzero(in_disc)[[0, -1]]
        side = np.minimum(columns - left, right - columns) * lateral_um < 120
        below_top_um, above_floor_um = (rows - top) * axial_um, (bottom - rows) * axial_um
        deep = (below_top_um > 40) & (above_floor_um < 200)
        allowed[disc & deep] = bits(Tissue.RNFL, Tissue.LAMINA, Tissue.NOISE)
        allowed[disc & side & (below_top_um > 30)] = ANY - bits(Tissue.VITREOUS)
        under = (rows >= bottom) & in_disc & (last == Tissue.RNFL)
        allowed[under] = bits(Tissue.LAMINA, Tissue.NOISE)
        allowed[under & (above_floor_um < -400)] = bits(Tissue.NOISE)

    readable = np.where((first > 0) & (top > 3), 1.0, np.nan)
    # Where the labels leave through the top of the picture, what lies beyond is a mirror image.
    inner, outer = np.flatnonzero(first > 0)[[0, -1]]
    readable[(columns < inner - 5) & (top[inner] < 5)] = 0
    readable[(columns > outer + 5) & (top[outer] < 5)] = 0
    return example(grey, allowed, readable, axial_um, lateral_um)


def _from_lines(grey: np.ndarray, lines: np.ndarray, axial_um: float, lateral_um: float) -> Example:
    """From some of the surfaces, Bruch's membrane among them. The choroid's floor is left open."""
    allowed = allowed_tissues(fill_partial(lines, len(grey)))
    below_um = (np.arange(len(grey))[:, None] - lines[top_of(Tissue.CHOROID)]) * axial_um
    allowed[below_um > 0] = bits(Tissue.CHOROID)
    allowed[below_um > 60] = bits(Tissue.CHOROID, Tissue.NOISE)
    allowed[below_um > 550] = bits(Tissue.NOISE)
    if np.isnan(lines[top_of(Tissue.RNFL)]).all():
        allowed[below_um < -520] = bits(Tissue.VITREOUS)
    return example(grey, allowed, np.where(np.isnan(below_um[0]), np.nan, 1), axial_um, lateral_um)


def macula_layers(folder: Path) -> list[Example]:
    numbers = {Tissue.RNFL: 1, Tissue.GCC: 2, Tissue.RETINA: 3, Tissue.RPE: 7, Tissue.CHOROID: 8}
    examples = []
    for path in _files(folder / "images"):
        person, bscan = path.stem.split("_")
        grey = _grey(path)
        lines = np.full((len(SURFACES), grey.shape[1]), np.nan)
        for tissue, number in numbers.items():
            table = folder / "boundaries" / f"{person}_{number}.txt"
            # A line at 1-based row r runs through the middle of that pixel.
            lines[top_of(tissue)] = np.loadtxt(table, delimiter=",", usecols=int(bscan) - 1) - 0.5
        examples.append(_from_lines(grey, lines, 3.87, 11.2))
    return examples


def drusen_cube(folder: Path, lines_folder: Path) -> list[Example]:
    """The upper line runs inside the RPE, so the rows just above it may be RPE or retina."""
    examples = []
    for path in _files(folder)[::2]:
        grey, drawn = _grey(path), _grey(lines_folder / path.name) > 0
        lines = np.full((len(SURFACES), grey.shape[1]), np.nan)
        lines[top_of(Tissue.CHOROID)] = np.where(
            drawn.any(axis=0), len(grey) - drawn[::-1].argmax(axis=0), np.nan
        )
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


def device_lines(folder: Path) -> list[Example]:
    examples = []
    for number in range(1, 6):
        (scan,) = vol.read(folder / f"line_{number}.vol").scans
        _, axial_um, lateral_um = scan.geometry.spacing_um
        assert axial_um and lateral_um
        examples.append(
            _from_lines(scan.grey(0), scan.label_sets["Device"].surfaces()[0], axial_um, lateral_um)
        )
    return examples


def unlabelled(data: Path) -> list[Scan]:
    """Scans of the devices for which there are no labels."""
    cirrus = [_grey(path) for path in _files(data / "unlabelled" / "cirrus")]
    return [
        *(_scan(grey, 2000 / grey.shape[0], 6000 / grey.shape[1]) for grey in cirrus),
        *(_scan(_grey(path), None, 8.0) for path in _files(data / "unlabelled" / "optovue")),
        *(_scan(_grey(path), 3.1, 15.0) for path in _files(data / "cube_rtvue")[::3]),
    ]
