"""Small simulated series with a known course."""

import datetime

import numpy as np

from oct_studio.core.exam import Details, Exam
from oct_studio.measure.anatomy.rigid import Rigid
from oct_studio.simulate import follow, make_eye, map_eye, scan_eye

SHAPE = (100, 90)


def _details(visit, seed):
    date = datetime.date(2020, 1, 1) + datetime.timedelta(days=round(365.25 * visit.years))
    return Details(visit.eye.side, f"P{seed}", date=date.isoformat())


def maps_of(course="stable", seed=5, side="OD", noise=None, first_draw=0, **how):
    """The true visits, and an exam of each with one map."""
    visits, exams = follow(make_eye(seed, "healthy", side=side), course, **how), []
    for number, visit in enumerate(visits):
        made = map_eye(visit.eye, seed=first_draw + number, noise=noise, pose=visit.pose, shape=SHAPE)
        exams.append(Exam(details=_details(visit, seed), maps=[made.measured]))
    return visits, exams


def circles(course, **how):
    visits = follow(make_eye(5, "healthy", side="OS"), course, misalignment=0.3, **how)
    scans = [scan_eye(v.eye, "circle", "spectralis", seed=n, pose=v.pose, size=(1, 384)) for n, v in enumerate(visits)]
    return [Exam([scan], _details(visit, 5)) for visit, scan in zip(visits, scans, strict=True)]


def rigid_of(baseline, visit):
    first, second = (Rigid(*one.pose.shift_mm, one.pose.rotation_deg) for one in (baseline, visit))
    return first.inverse.then(second)


def rows_of(folder, exams, *cells):
    """Write bare maps, and give their manifest's rows: path, patient, eye, date and `cells`."""
    rows = []
    for number, exam in enumerate(exams):
        details = exam.details
        name = f"{details.patient}_{details.eye}_{number}.npy"
        np.save(folder / name, exam.maps[0].values)
        rows.append(",".join([name, details.patient, details.eye, details.date, *cells]))
    return rows


def write_manifest(folder, rows, *columns):
    path = folder / "visits.csv"
    path.write_text("\n".join([",".join(["path,patient,eye,date", *columns]), *rows]))
    return path
