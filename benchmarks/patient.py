"""False alarms, sensitivity and speed of the patient's verdict: python benchmarks/patient.py DATA [--only NAME...]

The test of the fields was developed on the people with even numbers in lei_sfd and on every second retested eye. Each
figure is given for the others, and for all.
"""

import argparse
import datetime
import itertools
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from change_series import NOISES, series_on, share_text

from oct_studio import api
from oct_studio.formats.fields import read_fields
from oct_studio.formats.tables import read_records, write_records
from oct_studio.learn.public_maps import cirrus_eyes
from oct_studio.simulate import Sitting, follow, make_eye

#: Run in a process of its own, so that its memory is the overview's alone.
OPEN = """
import sys, time
from pathlib import Path
from oct_studio.formats.tables.manifest import Row
from oct_studio.pipeline.eye_tables import EyeTables
from oct_studio.pipeline.study import Study
from oct_studio_plugins.patient.job import overview_of
from oct_studio_plugins.patient.parameters import Parameters
for _ in range(int(sys.argv[2])):
    started = time.process_time()
    eyes = Study([Row("folder", Path(sys.argv[1]))]).eyes(tables=EyeTables())
    overviews = [overview_of(eye, Parameters(), lambda *_: None).record for eye in eyes]
    print(f"{time.process_time() - started:.2f} s of CPU,", end=" ")
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(f"{int(peak) / 1024:.0f} MB at most;", [(one["scans_used"], one["fields_used"]) for one in overviews])
"""


def half_yearly(visit):
    return (datetime.date(2020, 1, 1) + datetime.timedelta(days=183 * visit)).isoformat()


def lei_overviews(data, name, visits, folder):
    """Through a dated table of fields and one of sectors, as a user would give them. Also, whether each is held out."""
    rows = [row for row in read_records(data / "tables/lei_sfd" / name, "id") if int(row["visit"]) <= visits]
    for prefix in ("td_", "oct_"):
        whose = ({"patient": row["id"], "eye": "OD", "date": half_yearly(int(row["visit"]))} for row in rows)
        values = ({key: float(cell) for key, cell in row.items() if key.startswith(prefix)} for row in rows)
        write_records(map(dict.__or__, whose, values), folder / f"{prefix}.csv")
    overviews = api.patient([], [folder / "td_.csv"], [folder / "oct_.csv"])
    people = {row["id"]: int(row["person"]) for row in rows}
    return overviews, np.array([people[one.patient] % 2 == 1 for one in overviews])


def lei_sfd(data, folder):
    for visits in (6, 10):
        p_values, md_values = {}, {}
        for name in ("stable_reliable.csv", "reliable.csv"):
            overviews, held_out = lei_overviews(data, name, visits, folder)
            p_values[name] = np.array([one.p_value for one in overviews])
            md_values[name] = np.array([one.rate("md").p_below(0) for one in overviews])
        for title, chosen in (("held out", held_out), ("all", np.ones_like(held_out))):
            (stable, others), (md_stable, md_others) = ([p[chosen] for p in d.values()] for d in (p_values, md_values))
            alarms = int((stable < 0.05).sum())
            matched = md_others < np.sort(md_stable)[alarms]
            print(
                f"lei_sfd, {visits} visits, {title}: false alarms {share_text(stable < 0.05)}; "
                f"found {share_text(others < 0.05)}; MD trend at as many false alarms {share_text(matched)}; "
                f"MD trend at p < 0.05 {np.mean(md_others < 0.05):.3f}, with {np.mean(md_stable < 0.05):.3f} false",
                flush=True,
            )


def retested_eyes(data):
    tests = read_fields(data / "fields/retest_24-2.csv", point_order="right-eye")
    return [list(group) for _, group in itertools.groupby(tests, lambda test: test.patient)]


def spread_out(tests, days=183):
    """With dates that are this far apart, and one age, so that the normal decline takes no part."""
    dates = (datetime.date(2020, 1, 1) + datetime.timedelta(days=round(days * n)) for n in itertools.count())
    return [replace(test, date=next(dates).isoformat(), day=None, age=tests[0].age) for test in tests]


def levels_text(overviews):
    levels = np.array([one.verdict for one in overviews])
    return f"progressing {share_text(levels == 'progressing')}, possible {np.mean(levels == 'possible'):.3f}"


def retests(data):
    eyes, rng = retested_eyes(data), np.random.default_rng(0)
    for count in (6, 12):
        ways = {
            "weekly, as taken": lambda eye: [eye[start : start + count] for start in range(0, 12, count)],  # noqa: B023
            "in order, half-yearly": lambda eye: [spread_out(eye[n : n + count]) for n in range(0, 12, count)],  # noqa: B023
            "shuffled, half-yearly": lambda eye: [spread_out(rng.permutation(eye)[:count]) for _ in range(10)],  # noqa: B023
        }
        for name, series_of in ways.items():
            overviews = [[api.patient([], list(tests))[0] for tests in series_of(eye)] for eye in eyes]
            held_out, everyone = (list(itertools.chain(*some)) for some in (overviews[1::2], overviews))
            print(f"retests, {count} {name}: held out {levels_text(held_out)}; all {levels_text(everyone)}", flush=True)


def maps_and_fields(data, count):
    """Stable series on real maps that no test was tuned on, each with a real eye's retests in a random order."""
    bases, eyes = [eye.rnfl.values for eye in cirrus_eyes(data)][1::2], retested_eyes(data)[1::2]
    rng, overviews = np.random.default_rng(0), []
    for number, noise in zip(range(count), itertools.cycle(NOISES.values())):
        exams = series_on(bases[number // len(NOISES) % len(bases)], [300, number], noise)
        tests = spread_out(rng.permutation(eyes[number % len(eyes)])[:6], 219)
        overviews += api.patient(exams, [replace(test, patient="P1", eye=exams[0].details.eye) for test in tests])
    print(f"stable maps with real retests: {levels_text(overviews)}", flush=True)


def speed(folder):
    """Each eye's cubes are one simulated cube with new speckle, since making twenty would take minutes."""
    rng = np.random.default_rng(0)
    for side in ("OD", "OS"):
        visits = follow(make_eye(3, "healthy", side=side), "ageing", 10, 4.5)
        (scan,) = Sitting(visits[0], "P1").scan_exam().scans
        for number, visit in enumerate(visits):
            exam = Sitting(visit, "P1", number).map_exam()
            pixels = (scan.pixels // 2 + rng.integers(0, 64, scan.shape[1:], np.uint8)).astype(np.uint8)
            exam = replace(exam, maps=[], scans=[replace(scan, pixels=pixels)], fields=exam.fields[:1])
            api.save(exam, folder / f"{side} {number}.h5")
    with tempfile.TemporaryDirectory() as home:
        for title, runs in (("first time", 1), ("second time, with imports and then without", 2)):
            print(f"2 eyes x 10 cubes and 20 fields, {title}: ", end="", flush=True)
            command = [sys.executable, "-c", OPEN, str(folder), str(runs)]
            subprocess.run(command, check=True, env=os.environ | {"OCT_STUDIO_HOME": home})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    names = ("lei_sfd", "retests", "maps", "speed")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--maps", type=int, default=300, help="how many series of maps")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as tables, tempfile.TemporaryDirectory() as cubes:
        if "lei_sfd" in arguments.only:
            lei_sfd(arguments.data, Path(tables))
        if "retests" in arguments.only:
            retests(arguments.data)
        if "maps" in arguments.only:
            maps_and_fields(arguments.data, arguments.maps)
        if "speed" in arguments.only:
            speed(Path(cubes))


if __name__ == "__main__":
    main()
