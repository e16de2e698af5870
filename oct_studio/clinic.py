"""The demo's simulated clinic. Its titles are at hand without loading the simulator, which takes half a second."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from oct_studio.core.exam import Exam
from oct_studio.core.patient import ClinicNote, Comment, EyeRecord, Patient
from oct_studio.formats.store import patient_record

VISITS = 6
TITLES = ("Healthy eye", "Wedge defect, with a blink", *(f"Progressing eye, visit {n + 1}" for n in range(VISITS)))
#: The same patient's other exams, which are maps. The fellow eye's first visits were on another device.
_EARLIER = 2
MACULAS = tuple(f"Progressing eye, macula {n + 1}" for n in range(VISITS))
FELLOWS = tuple(f"Fellow eye, visit {n + 1}" for n in range(_EARLIER + VISITS))
_FOLLOWED = "DEMO-3"
_NOTES = (
    ClinicNote("2020-01-15", iop_mmhg=23),
    ClinicNote("2021-01-14", iop_mmhg=24, treatment="Latanoprost"),
    ClinicNote("2022-01-14", iop_mmhg=19),
    ClinicNote("2023-01-15", iop_mmhg=21),
    ClinicNote("2024-01-15", iop_mmhg=22, treatment="Timolol added"),
    ClinicNote("2025-01-14", iop_mmhg=18),
)
#: The cubes carry the simulator's true labels, so each gets a real visit's error in its scale.
_GAINS = (0.992, 1.018, 0.981, 1.012, 1.009, 0.988)
#: A sitting in which the blink crosses the circle and misses the disc.
_BLINK_OFF_DISC = 7


def make_exam(title: str) -> Exam:
    """One of `TITLES`, a disc cube with a localizer and fields; or one of `MACULAS` or `FELLOWS`."""
    from oct_studio.simulate import Flaws, Pose, Sitting, Visit, follow, make_eye

    inferior_wedge = partial(make_eye, health="glaucoma", defect="wedge", hemisphere="inferior")
    if title == TITLES[0]:
        healthy = make_eye(2, side="OD", age=46, axial_length_mm=23.8)
        return Sitting(Visit(0.0, healthy, Pose()), "DEMO-1").scan_exam()
    if title == TITLES[1]:
        wedge = inferior_wedge(25, side="OS", age=63, axial_length_mm=24.2, severity=0.45)
        return Sitting(Visit(0.0, wedge, Pose()), "DEMO-2", _BLINK_OFF_DISC).scan_exam(
            flaws=Flaws(blinks=1, drift_um=6)
        )
    if title in FELLOWS:
        return _fellow_exam(FELLOWS.index(title))
    early = inferior_wedge(19, side="OD", age=68, axial_length_mm=24.0, severity=0.2)
    series = follow(
        early, "local", VISITS, 5, loss_um_per_year=11, ageing_um_per_year=0.4, defect="arcuate", hemisphere="superior"
    )
    if title in MACULAS:
        number = MACULAS.index(title)
        return replace(Sitting(series[number], _FOLLOWED, number).map_exam("macula"), fields=[])
    number = TITLES.index(title) - 2
    exam = Sitting(series[number], _FOLLOWED, number).scan_exam()
    (scan,) = exam.scans
    scan.geometry = replace(scan.geometry, axial_um=_GAINS[number] * (scan.geometry.axial_um or 0))
    return exam


def _fellow_exam(number: int) -> Exam:
    """Wide maps and fields of a stable eye. The earlier device reads thicker, and one field is unreliable."""
    from oct_studio.simulate import Sitting, follow, make_eye

    eye = make_eye(19, "healthy", side="OS", age=68 - _EARLIER, axial_length_mm=24.0)
    visit = follow(eye, "ageing", len(FELLOWS), len(FELLOWS) - 1, ageing_um_per_year=0.4)[number]
    exam = Sitting(replace(visit, years=visit.years - _EARLIER), _FOLLOWED, number).map_exam("wide")
    exam.fields = [replace(exam.fields[0], false_positives=0.35) if number == _EARLIER + 2 else exam.fields[0]]
    if number < _EARLIER:
        exam.details = replace(exam.details, device="Simulated earlier device")
        exam.maps = [replace(one, values=1.07 * one.values) for one in exam.maps]
    return exam


def add_record(folder: Path) -> None:
    """Write the followed patient's pressures and treatments beside their exams, unless they have a record."""
    stored = patient_record.read([patient_record.Anchor(folder / TITLES[-1], _FOLLOWED)])
    if not stored.path.exists():
        fellow = tuple(ClinicNote(note.date, iop_mmhg=15 + number % 3) for number, note in enumerate(_NOTES))
        comment = Comment(
            "The right eye is worse despite two drops. Discuss surgery.", "Demo", "2025-01-14T11:30:00+00:00"
        )
        patient_record.write(stored, Patient(_FOLLOWED, {"OD": EyeRecord(_NOTES), "OS": EyeRecord(fellow)}, (comment,)))
