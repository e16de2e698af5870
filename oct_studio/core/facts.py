"""What a file may not say and a user can: scale, pattern, eye and patient."""

import logging
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from oct_studio.core.errors import UserError
from oct_studio.core.exam import Exam, Eye, Layer
from oct_studio.core.geometry import SPACING_UM, Geometry, Origin, Pattern, lay_out
from oct_studio.core.limits import check_range
from oct_studio.core.patient import patient_key
from oct_studio.core.recode import recode

CHOICES = {
    "eye": ("OD", "OS"),
    "pattern": ("raster", "radial", "circle", "line"),
    "first_bscan": ("superior", "inferior"),
    "circle_order": ("tsnit", "tinst", "nstin", "nitsn"),
    "layer": ("rnfl", "gcc"),
}
_DETAILS = ("eye", "patient", "age", "date", "axial_length_mm")
_GEOMETRY = ("axial_um", "lateral_um", "bscan_um", "pattern", "first_bscan", "circle_order")


@dataclass(frozen=True)
class Facts:
    """None is unknown. `lateral_um` is that of the first B-scan; `size_mm` is (width, height)."""

    axial_um: float | None = None
    lateral_um: float | None = None
    bscan_um: float | None = None
    size_mm: tuple[float, float] | None = None
    layer: Layer | None = None
    pattern: Pattern | None = None
    first_bscan: str | None = None
    circle_order: str | None = None
    eye: Eye | None = None
    patient: str | None = None
    age: float | None = None
    date: str | None = None
    axial_length_mm: float | None = None

    def __post_init__(self) -> None:
        for name in ("lateral", "bscan"):
            check_range(f"{name} spacing in µm", getattr(self, f"{name}_um"), *SPACING_UM)
        for side in self.size_mm or ():
            check_range("size in mm", side, 0.1, 50)
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UserError(
                    f"The {name.replace('_', ' ')} must be {' or '.join(choices)}, not {getattr(self, name)!r}."
                )

    @property
    def known(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def facts_of(exam: Exam) -> Facts:
    """What is now known. The scale is that of the first scan or, without one, of the first map."""
    facts = Facts(**{name: getattr(exam.details, name) for name in _DETAILS})
    if not exam.scans:
        return replace(facts, size_mm=exam.maps[0].size_mm, layer=exam.maps[0].layer)
    return replace(facts, **_geometry_facts(exam.scans[0].geometry))


def _geometry_facts(geometry: Geometry) -> dict[str, Any]:
    return {
        **dict(zip(("bscan_um", "axial_um", "lateral_um"), geometry.spacing_um, strict=True)),
        "pattern": geometry.pattern,
        "first_bscan": geometry.direction if geometry.pattern == "raster" else None,
        "circle_order": geometry.direction if geometry.pattern == "circle" else None,
    }


def origins_of(exam: Exam) -> dict[str, Origin]:
    """How each known fact came to be known."""
    origins = {**(exam.scans[0].geometry.origins if exam.scans else {}), **exam.details.origins}
    known = facts_of(exam).known
    return {name: origins.get("direction" if name in _GEOMETRY[-2:] else name, "typed") for name in known}


def complete(exam: Exam, given: Facts, override: bool = False) -> Exam:
    """The exam with these facts added, as typed.

    Args:
        exam: What it holds, read or typed, stands, with a warning if a given fact differs. What it assumed gives way.
        given: `layer` says what a bare map shows, and so is of no use to an exam that has scans or that layer's map.
        override: Whether the given facts win. A patient's code is then replaced wherever the exam holds it.
    """
    now, origins, wanted = facts_of(exam).known, origins_of(exam), given.known
    if exam.scans and (size_mm := wanted.pop("size_mm", None)):
        bscans, _, ascans = exam.scans[0].shape
        wanted = {"lateral_um": 1000 * size_mm[0] / ascans, "bscan_um": 1000 * size_mm[1] / bscans, **wanted}
    if exam.scans or given.layer in [thickness_map.layer for thickness_map in exam.maps]:
        wanted.pop("layer", None)
    held = {name for name in wanted if origins.get(name, "assumed") != "assumed" and not override}
    added = {name: value for name, value in wanted.items() if name not in held}
    if "patient" in added and exam.details.patient:
        exam = recode(exam, exam.details.patient, added["patient"])
    if added:
        exam = revise(exam, replace(facts_of(exam), **added), dict.fromkeys(added, "typed"))
    for name, value in facts_of(exam).known.items():
        if name in wanted and name in now and not _is_same(name, value, wanted[name]):
            logging.getLogger(__name__).warning(
                "%s says that its %s is %s, so %s is not used.%s",
                exam.path.name if exam.path else "The exam",
                name,
                value,
                wanted[name],
                "" if override else " --override would use it.",
            )
    return exam


def _is_same(name: str, held: Any, given: Any) -> bool:
    if name == "patient":
        return patient_key(held) == patient_key(given)
    return held == given if isinstance(held, str) else bool(np.allclose(held, given, rtol=0.01))


def revise(exam: Exam, facts: Facts, origins: dict[str, Origin] | None = None) -> Exam:
    """A copy of the exam, sharing its arrays, in which these facts and no others hold.

    A fact that changes counts as typed, unless `origins` says otherwise.
    """
    before = facts_of(exam)
    changed: dict[str, Origin] = {n: "typed" for n, value in asdict(facts).items() if value != getattr(before, n)}
    changed |= origins or {}
    details = replace(
        exam.details,
        **{name: getattr(facts, name) for name in _DETAILS},
        origins=exam.details.origins | {name: changed[name] for name in _DETAILS if name in changed},
    )
    maps = exam.maps
    if not exam.scans:
        first = maps[0]
        maps = [replace(first, size_mm=facts.size_mm or first.size_mm, layer=facts.layer or first.layer), *maps[1:]]
    scans = [
        replace(s, geometry=_revise_geometry(s.geometry, exam.scans[0].geometry, facts, changed)) for s in exam.scans
    ]
    return replace(exam, details=details, scans=scans, maps=maps)


def _revise_geometry(geometry: Geometry, first: Geometry, facts: Facts, changed: dict[str, Origin]) -> Geometry:
    mine = {"direction" if name in _GEOMETRY[-2:] else name: changed[name] for name in _GEOMETRY if name in changed}
    if geometry.placed:
        mine = {name: origin for name, origin in mine.items() if name not in ("pattern", "direction")}
    is_first, geometry = geometry is first, replace(geometry, origins=geometry.origins | mine)
    if "axial_um" in changed:
        geometry = replace(geometry, axial_um=facts.axial_um)
    if geometry.placed:
        if "circle_order" in changed and facts.circle_order and geometry.origins.get("direction") != "read":
            geometry = geometry.with_circle_order(facts.circle_order, facts.eye)
        if "lateral_um" not in changed:
            return geometry
        # The paths are in pixels of one localizer, so one spacing scales them all.
        aspect = (first.unit_um[1] or 1) / (first.unit_um[0] or 1) if all(first.unit_um) else 1
        unit = facts.lateral_um and facts.lateral_um / math.hypot(*first.step() * (1, aspect))
        origins = geometry.origins | {"bscan_um": changed["lateral_um"]}
        return replace(geometry, unit_um=(unit, unit and unit * aspect), origins=origins)
    if not is_first:  # The facts are those of the first scan.
        return geometry
    pattern = facts.pattern or geometry.pattern
    direction = {"raster": facts.first_bscan, "circle": facts.circle_order}.get(pattern)
    starts = geometry.line_ends[:, 0, 1]
    rows = np.abs(starts - starts[0]) if geometry.pattern == "raster" else None  # They may be unevenly spaced.
    paths = lay_out(pattern, len(geometry.paths), geometry.ascans, direction, facts.eye, rows)
    return replace(
        geometry,
        paths=paths,
        direction=direction,
        unit_um=(facts.lateral_um, facts.bscan_um if pattern == "raster" else facts.lateral_um),
        disc_centre=geometry.disc_centre if paths == geometry.paths else None,
        fovea=geometry.fovea if paths == geometry.paths else None,
    )
