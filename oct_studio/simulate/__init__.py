"""Simulated eyes with known truth."""

from oct_studio.simulate.acquire import TRUTH
from oct_studio.simulate.training import training_scan

__all__ = ["TRUTH", "training_scan"]
