"""An enhanced picture of a scan. It stands beside the raw pixels and never replaces them."""

import uuid
from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Enhanced:
    """uint8, in the scan's shape. An edit replaces it whole, so the journal keeps it once, under its `key`."""

    pixels: np.ndarray
    author: str = ""
    note: str = ""
    version: str = ""
    key: str = field(init=False, repr=False, default_factory=lambda: uuid.uuid4().hex)

    def unpack(self, bscan: int, packed: bytes) -> None:
        self.pixels[bscan] = np.frombuffer(packed, np.uint8).reshape(self.pixels.shape[1:])
