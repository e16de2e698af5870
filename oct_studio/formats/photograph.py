"""A photograph of the disc, to outline labels on."""

from pathlib import Path

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.limits import check_size
from oct_studio.formats.reading import plain_errors

_LONGEST_SIDE = 2048


def read(path: Path) -> np.ndarray:
    """RGB uint8 `(rows, columns, 3)`, upright, and reduced to at most 2,048 pixels a side. No metadata is kept."""
    from PIL import Image, ImageOps

    with plain_errors(), Image.open(path, formats=("JPEG", "PNG", "TIFF", "BMP")) as image:
        check_size(image.size, 3)
        if image.mode.startswith(("I", "F")):
            raise UserError("A photograph must have 8 bits a colour. Save it as a JPEG or a PNG.")
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return np.array(ImageOps.exif_transpose(image).convert("RGB"))
