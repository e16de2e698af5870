"""What Enhance reports, beside the pictures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Enhancement:
    """`model` is the name on the Enhancer's card, or that of the digital method."""

    model: str
