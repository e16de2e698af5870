"""An enhanced picture of a scan. It stands beside the raw pixels and never replaces them."""

from dataclasses import dataclass

import numpy as np


@dataclass(eq=False)
class Enhanced:
    """uint8, in the scan's shape. Edits hold it a B-scan at a time, as they do labels."""

    pixels: np.ndarray
    author: str = ""
    note: str = ""

    def pack(self, bscan: int) -> bytes:
        return self.pixels[bscan].tobytes()

    def unpack(self, bscan: int, packed: bytes) -> None:
        self.pixels[bscan] = np.frombuffer(packed, np.uint8).reshape(self.pixels.shape[1:])
