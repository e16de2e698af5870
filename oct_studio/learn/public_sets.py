"""The public data sets that the shipped models learn from: their files, credits and terms."""

from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.formats.scans import images

TERMS = "For non-commercial research only, since several of its data sets state no licence."

_SETS = {
    "peripapillary/train": (
        "Li et al., Biomed. Opt. Express 12:2204, 2021",
        "Offered for research with citation; no licence stated",
    ),
    "macula_layers": ("siej88/OCTLayers; appears to be Tian et al., PLoS ONE 10:e0133908, 2015", "MIT"),
    "cube_spectralis": ("Gorgi Zadeh, Wintergerst and Schultz, VCBM 2018", "From a GPL-3 repository"),
    "vol/line_1 to line_5": ("halirutan/spectralis-raw-data; yago1994/Choroid-Measurement-Python", "MIT"),
    "cube_rtvue": ("Li et al., IEEE TMI 2020 (the OCTA-500 authors' sample)", "Research use; no licence stated"),
    "unlabelled/cirrus": (
        "Gholami et al., OCTID, arXiv:1812.07056",
        "Public for research with citation; licence reports conflict",
    ),
    "unlabelled/optovue": ("Kulyabin et al., OCTDL, arXiv:2312.08255", "CC BY 4.0"),
    "unlabelled/wide_lines": (
        "Hughes Cano, Olivares Pinto and Thébault, Dataset of Eye Fundus and OCT Images",
        "Offered with citation; no licence stated",
    ),
    "maps/cirrus": ("Park, Kim and Lee (climyth/VFbySD-OCT)", "Non-commercial research only"),
    "maps/topcon_wide": ("Park et al. (climyth/VFbySS-OCT)", "Non-commercial research only"),
    "tables/spectralis_sectors.csv": (
        "Parra-Blesa, Sanchez-Alberca and Garcia-Medina, J. Clin. Med. 2020",
        "From a GPL-3 repository",
    ),
    "tables/lei_sfd": ("Turpin et al., TVST 2026", "BSD-3"),
    "tables/grape": ("Huang et al., Sci. Data 2023", "Open data; licence unconfirmed"),
    "fields": ("The R package visualFields: Swanson and Dul; Artes et al. 2014", "Apache-2.0"),
    "simulated eyes": ("OCT Studio's simulator", "As the code"),
}


def credits(uses: dict[str, str]) -> list[dict[str, str]]:
    """A card's `data`, from how each set was used."""
    return [{"name": name, "use": use, "credit": _SETS[name][0], "terms": _SETS[name][1]} for name, use in uses.items()]


def pictures_in(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.glob("[!.]*") if path.suffix in images.SUFFIXES)
    if not files:
        raise UserError(f"There are no images in {folder}.")
    return files


def read_grey(path: Path) -> np.ndarray:
    return images.read_pages(path)[0]
