"""Shipped models, reference limits, icons and grading protocols."""

from pathlib import Path

MODELS = Path(__file__).parent / "models"
REFERENCE = Path(__file__).parent / "reference"
ICONS = Path(__file__).parent / "icons"
PROTOCOLS = Path(__file__).parent / "protocols"
