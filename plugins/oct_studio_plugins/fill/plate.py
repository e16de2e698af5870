"""A thin plate whose stiffness, grain and rest shape vary from pixel to pixel, clamped to the measured pixels.

Biharmonic inpainting is the plate that is the same everywhere. This one is differentiable, so a network can learn
its properties.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import linalg

#: Derivatives are per this length, which makes them all of about one size.
_UNIT_MM = 0.3
#: The properties, in order: the grain's cosine and sine, then six weights, then six rest values. The six are the
#: curvature along the grain, the twist, the curvature across, the slope along, the slope across, and the level.
_GRAIN, _WEIGHTS, _REST = np.s_[:2], np.s_[2:8], np.s_[8:14]
_NEIGHBOURS = np.indices((3, 3)).reshape(2, 9) - 1


def _stencils(pitch_mm: np.ndarray) -> np.ndarray:
    """`(6, 9)`: xx, xy, yy, x, y and the value itself, from a pixel's 3 x 3 neighbourhood."""
    down, across = _UNIT_MM / pitch_mm
    value, slope, curve = np.array([(0, 1, 0), (-0.5, 0, 0.5), (1, -2, 1)])
    pairs = [
        (value, curve * across**2),
        (slope * down, slope * across),
        (curve * down**2, value),
        (value, slope * across),
        (slope * down, value),
        (value, value),
    ]
    return np.array([np.outer(rows, columns).ravel() for rows, columns in pairs])


def _weighted(properties: torch.Tensor, derivatives: torch.Tensor) -> torch.Tensor:
    """The six `derivatives` of `_stencils`, turned to the grain and weighted."""
    (c, s), (xx, xy, yy, x, y, value) = properties[_GRAIN], derivatives
    cc, cs, ss = c * c, c * s, s * s
    along = cc * xx + 2 * cs * xy + ss * yy
    turned = [
        along,
        cs * (yy - xx) + (cc - ss) * xy,
        (cc + ss) * (xx + yy) - along,
        c * x + s * y,
        c * y - s * x,
        value + 0 * c,
    ]
    return torch.stack([weight * term for weight, term in zip(properties[_WEIGHTS], turned, strict=True)])


def _strain(properties: torch.Tensor, derivatives: torch.Tensor) -> torch.Tensor:
    """The plate's energy is the sum of the squares of this."""
    return _weighted(properties, derivatives) - properties[_WEIGHTS] * properties[_REST]


class _Settle(torch.autograd.Function):
    """Minimise the energy of n neighbourhoods. `unknowns` `(9, n)` number their pixels upwards; -1 is `held`."""

    @staticmethod
    def forward(
        context: Any, properties: torch.Tensor, stencils: np.ndarray, unknowns: np.ndarray, held: np.ndarray, count: int
    ) -> torch.Tensor:
        basis = _weighted(properties, torch.eye(6, dtype=torch.double)[..., None]).numpy()
        first, second = np.array([(a, b) for group in ((0, 1, 2), (3, 4), (5,)) for a in group for b in group]).T
        quadratic = np.stack(
            [np.einsum("kn,kn->n", basis[:, a], basis[:, b]) for a, b in zip(first, second, strict=True)]
        )
        factor = _factorise(stencils[first, :, None] * stencils[second, None], quadratic, unknowns, count)
        strain = _strain(properties, torch.from_numpy(stencils @ held)).numpy()
        pushes = stencils.T @ np.einsum("kan,kn->an", basis, strain)
        solved = _solve(factor, -np.bincount(unknowns.ravel() + 1, pushes.ravel(), count + 1)[1:])
        context.save_for_backward(properties)
        context.problem = factor, stencils, unknowns, held + np.append(solved, 0)[unknowns]
        return torch.from_numpy(solved)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        """By the adjoint method, which takes one more solution with the same factor."""
        factor, stencils, unknowns, settled = context.problem
        adjoint = np.append(_solve(factor, gradient.numpy()), 0)[unknowns]
        with torch.enable_grad():
            properties = context.saved_tensors[0].detach().requires_grad_()
            work = _weighted(properties, torch.from_numpy(stencils @ adjoint))
            work = work * _strain(properties, torch.from_numpy(stencils @ settled))
            return -torch.autograd.grad(work.sum(), properties)[0], None, None, None, None


def _factorise(patterns: np.ndarray, amounts: np.ndarray, unknowns: np.ndarray, count: int) -> np.ndarray:
    """The banded Cholesky factor of the sum, over neighbourhoods, of `amounts` `(k, n)` of `patterns` `(k, 9, 9)`."""
    later, earlier = np.tril_indices(9)
    width = max(int((unknowns.max(axis=0) - np.where(unknowns < 0, count, unknowns).min(axis=0)).max()) + 1, 2)
    numbers = np.where(unknowns < 0, -count * width, unknowns)
    places = (numbers * (width - 1) + 1)[earlier] + numbers[later]
    band = np.bincount(places.clip(0).ravel(), (patterns[:, later, earlier].T @ amounts).ravel(), count * width + 1)
    band = band[1:].reshape(count, width).T
    band[0] += 1e-6
    return linalg.cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)


def _solve(factor: np.ndarray, force: np.ndarray) -> np.ndarray:
    return linalg.cho_solve_banded((factor, True), force, check_finite=False)


def settle(
    level: np.ndarray,
    free: np.ndarray,
    pitch_mm: np.ndarray,
    properties_at: Callable[[np.ndarray, np.ndarray], torch.Tensor],
) -> torch.Tensor:
    """`level`, with its `free` pixels where the plate comes to rest. Other pixels hold it, unless they are NaN.

    `properties_at(rows, columns)` gives `(14, n)`, and gradients flow back to it.
    """
    # The cost grows with the square of the distance between neighbours' numbers.
    by_rows = free.sum(axis=1).max() <= free.sum(axis=0).max()
    numbers = np.where(
        free, (free.cumsum().reshape(free.shape) if by_rows else free.T.cumsum().reshape(free.T.shape).T) - 1, -1
    )
    order = np.arange(9) if by_rows else np.arange(9).reshape(3, 3).T.ravel()
    rows, columns = np.add(np.nonzero(_beside(free) & ~_beside(np.isnan(level) & ~free)), 1)
    around = (rows + _NEIGHBOURS[0, order, None]) * free.shape[1] + columns + _NEIGHBOURS[1, order, None]
    held = np.where(free, 0.0, level).astype(float).take(around)
    properties = properties_at(rows, columns).cpu().double()
    solved = _Settle.apply(properties, _stencils(pitch_mm)[:, order], numbers.take(around), held, int(free.sum()))
    return torch.from_numpy(level).masked_scatter(torch.from_numpy(free), solved[numbers[free]].float())


def _beside(mask: np.ndarray) -> np.ndarray:
    """For each pixel that is not on the border, whether the mask is in its neighbourhood."""
    near = mask[:-2] | mask[1:-1] | mask[2:]
    return near[:, :-2] | near[:, 1:-1] | near[:, 2:]
