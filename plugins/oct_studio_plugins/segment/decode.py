"""From the network's logits to surfaces that are in anatomical order."""

import torch

_REACH = 2  # rows on each side of a surface that refine its position


def ordered_surfaces(logits: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The most likely ordered labelling of each A-scan, by dynamic programming.

    Args:
        logits: `(n, 8, depth, ascan)`.

    Returns:
        The surfaces `(n, 7, ascan)`, in fractional rows. The confidence `(n, ascan)`: the mean probability of the
        chosen tissues from the ILM to Bruch's membrane. The doubt `(n, ascan)`: the expected error of the RNFL's
        floor plus half that of the IPL's, as a share of the retina's thickness.
    """
    count, tissues, depth, width = logits.shape
    # Moving surface k down past a pixel gains what tissue k scores there over tissue k + 1.
    # Depth goes last because running maxima are fastest along the contiguous axis.
    scores = logits.transpose(2, 3)
    gains = torch.nn.functional.pad((scores[:, :-1] - scores[:, 1:]).cumsum(dim=-1), (1, 0))
    best = torch.zeros_like(gains[:, 0])
    choices = []
    for k in range(tissues - 1):
        best, choice = (best + gains[:, k]).cummax(dim=-1)
        choices.append(choice)
    row = torch.full((count, width, 1), depth, device=logits.device)
    rows = []
    for choice in reversed(choices):
        row = choice.gather(-1, row)
        rows.append(row)
    edges = torch.stack(rows[::-1], dim=1)  # (n, 7, ascan, 1)
    return _refine(scores, edges), *_certainty(scores, edges)


def _probabilities(scores: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Tissue probabilities `(n, 8, ascan, m)` at the rows `(n, ascan, m)`."""
    rows = rows.clamp(0, scores.shape[-1] - 1)
    return scores.gather(-1, rows[:, None].expand(-1, scores.shape[1], -1, -1)).softmax(dim=1)


def _refine(scores: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
    """Place each surface between rows, at its expected position. Absent tissues stay absent."""
    window = torch.arange(-_REACH, _REACH, device=edges.device)
    hard = edges[..., 0]
    surfaces: list[torch.Tensor] = []
    for k in range(edges.shape[1]):
        above = _probabilities(scores, edges[:, k] + window)[:, : k + 1].sum(dim=(1, 3))
        inside = (hard[:, k] > 0) & (hard[:, k] < scores.shape[-1])
        surface = torch.where(inside, hard[:, k] - _REACH + above, hard[:, k])
        if k:
            surface = torch.where(hard[:, k] == hard[:, k - 1], surfaces[-1], surface.maximum(surfaces[-1]))
        surfaces.append(surface)
    return torch.stack(surfaces, dim=1)


def _certainty(scores: torch.Tensor, edges: torch.Tensor, samples: int = 32) -> tuple[torch.Tensor, torch.Tensor]:
    along = (torch.arange(samples, device=edges.device) + 0.5) / samples
    rows = (edges[:, 0] + along * (edges[:, 4] - edges[:, 0])).long()
    below = rows[:, None] >= edges
    probabilities = _probabilities(scores, rows)
    confidence = probabilities.gather(1, below.sum(dim=1, keepdim=True))[:, 0].mean(dim=-1)
    above = probabilities[:, :3].cumsum(dim=1)[:, 1:]
    misplaced = above.where(below[:, 1:3], 1 - above).mean(dim=-1)
    return confidence, misplaced[:, 0] + misplaced[:, 1] / 2
