"""Simulated eyes with known truth, and their scans, maps, fields and follow-up. See docs/methods/simulator.md."""

from oct_studio.simulate import truth
from oct_studio.simulate.acquire import TRUTH, Flaws, Pose
from oct_studio.simulate.damage import DEFECTS
from oct_studio.simulate.exams import Sitting, cohort_eye, simulate_exams
from oct_studio.simulate.eye import SimulatedEye, make_eye
from oct_studio.simulate.fields import field_of, true_deviation_db
from oct_studio.simulate.looks import LOOKS, Look
from oct_studio.simulate.maps import FAILURES, MapNoise, SimulatedMap, draw_failures, map_eye
from oct_studio.simulate.patterns import PATTERNS, localizer, scan_eye, to_units
from oct_studio.simulate.series import COURSES, Visit, draw_pose, follow
from oct_studio.simulate.training import training_scan

__all__ = [
    "COURSES",
    "DEFECTS",
    "FAILURES",
    "LOOKS",
    "PATTERNS",
    "TRUTH",
    "Flaws",
    "Look",
    "MapNoise",
    "Pose",
    "SimulatedEye",
    "SimulatedMap",
    "Sitting",
    "Visit",
    "cohort_eye",
    "draw_failures",
    "draw_pose",
    "field_of",
    "follow",
    "localizer",
    "make_eye",
    "map_eye",
    "scan_eye",
    "simulate_exams",
    "to_units",
    "training_scan",
    "true_deviation_db",
    "truth",
]
