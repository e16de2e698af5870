"""Shipped models and icons."""

from pathlib import Path

MODELS = Path(__file__).parent / "models"
ICONS = Path(__file__).parent / "icons"
