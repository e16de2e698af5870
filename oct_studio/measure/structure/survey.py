"""The old names of `measured_scan`, until every plugin has moved."""

from oct_studio.measure.structure.measured_scan import MeasuredScan as Survey
from oct_studio.measure.structure.measured_scan import device_of, magnification_of, with_landmarks

__all__ = ["Survey", "device_of", "magnification_of", "with_landmarks"]
