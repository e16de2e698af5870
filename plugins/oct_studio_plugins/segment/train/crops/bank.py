"""Training examples of every size, packed into flat tensors on the training device for batched sampling."""

from collections.abc import Sequence

import numpy as np
import torch

from oct_studio.core.tissues import Tissue
from oct_studio_plugins.segment.train.examples import Pool, bits

#: The tissues whose place in each A-scan is kept, so that a crop can make them thinner or thicker.
RESIZED = (Tissue.RNFL, Tissue.GCC, Tissue.RETINA, Tissue.CHOROID)
#: What is kept of each A-scan. `TOP` and `THICKNESS` have a place for each of those tissues.
CENTRE, READABLE, MEMBRANE, TOP, THICKNESS = 0, 1, 2, 3, 3 + len(RESIZED)


class Bank:
    """`which` is always `(n, 1, 1)` numbers of examples, and rows and columns broadcast against it."""

    def __init__(self, pools: Sequence[Pool], device: torch.device) -> None:
        examples = [one for pool in pools for one in pool.examples]
        odds = np.concatenate([np.full(len(pool.examples), pool.weight / len(pool.examples)) for pool in pools])
        shapes = np.array([one.image.shape for one in examples])
        self.device = device
        self.depth, self.ascans = self._put(shapes.T)
        self.axial_um, self.lateral_um = self._put([(one.axial_um, one.lateral_um) for one in examples]).T
        self._odds = self._put(odds.cumsum()[:-1] / odds.sum())
        self._first_pixel, self._first_column = (self._put(n.cumsum() - n) for n in (shapes.prod(1), shapes[:, 1]))
        self._pixels = torch.cat([self._put(one.image).flatten() for one in examples])
        allowed = [self._put(one.allowed) for one in examples]
        self._allowed = torch.cat([one.flatten() for one in allowed])
        resized, columns = self._put([bits(tissue) for tissue in RESIZED]).byte()[:, None, None], []
        for one, tissues in zip(examples, allowed, strict=True):
            inside = (tissues == resized).byte()
            known = self._put(np.vstack([one.centre, one.flags]))
            columns.append(torch.cat([known, inside.argmax(dim=1), inside.sum(dim=1)]))
        self._columns = torch.cat(columns, dim=1)

    def _put(self, values: object) -> torch.Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        return (tensor.float() if tensor.dtype == torch.double else tensor).to(self.device)

    def pick(self, shares: torch.Tensor) -> torch.Tensor:
        """An example from each of `n` equal slices of the pools' odds, in order, given numbers between 0 and 1."""
        slices = torch.arange(len(shares), device=self.device).view_as(shares)
        return torch.searchsorted(self._odds, (slices + shares) / len(shares))

    def columns(self, which: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return self._columns[:, self._first_column[which] + x.round().long()]

    def _at(self, which: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
        rows = rows.long().clamp(min=0).minimum(self.depth[which] - 1)
        return torch.addcmul(self._first_pixel[which] + columns.long(), rows, self.ascans[which])

    def allowed(self, which: torch.Tensor, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        return self._allowed.take(self._at(which, y.round(), x.round()))

    def pixels(self, which: torch.Tensor, y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """Interpolated, and 0 above and below the picture."""
        top, left = y.floor(), x.floor().clamp(min=0).minimum(self.ascans[which] - 2)

        def along(rows: torch.Tensor) -> torch.Tensor:
            at = self._at(which, rows, left)
            values = self._pixels.take(at).float().lerp(self._pixels[1:].take(at).float(), x - left)
            return values * ((rows >= 0) & (rows < self.depth[which]))

        return along(top).lerp(along(top + 1), y - top)
