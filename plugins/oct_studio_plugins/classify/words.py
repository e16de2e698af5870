"""A result in words. The window imports this, so it must stay light."""

from typing import Any


def percent(probability: float) -> str:
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def headline(values: dict[str, Any]) -> str:
    if values["probability"] is None:
        return f"No probability. {values['note']}"
    return f"Probability of glaucoma: {percent(values['probability'])}."
