"""Shipped models, reference limits and icons."""

from pathlib import Path

MODELS = Path(__file__).parent / "models"
REFERENCE = Path(__file__).parent / "reference"
ICONS = Path(__file__).parent / "icons"
