"""Sensitivity, false alarms and speed of the change plugin: python benchmarks/change.py DATA [--only NAME...]

The method was developed on every second real Cirrus map, and on other seeds (`--develop`). This reports on the rest.
"""

import argparse
import datetime
import itertools
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from change_series import NOISES, SIDE_MM, series_on

from oct_studio import api
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.formats.tables import read_records
from oct_studio.learn.public_maps import cirrus_eyes
from oct_studio.measure.progression.series import OTHER_EYE
from oct_studio.simulate import simulate_exams

#: How many series, and how they are made. A wedge without a rate loses 3 to 6 µm a year.
CASES = {
    "stable": (480, {}),
    "stable, noise doubled": (480, {"times": 2}),
    "wedge 3 to 6": (300, {"course": "wedge"}),
    **{f"wedge {rate}": (60, {"course": "wedge", "rate": rate}) for rate in (1, 2, 3, 6)},
    **{f"diffuse {rate}": (120, {"course": "diffuse", "rate": rate}) for rate in (1, 2, 3)},
    **{f"stable, 4 in {years}": (120, {"visits": 4, "years": years}) for years in (1, 2)},
    **{f"wedge, 4 in {years}": (60, {"course": "wedge", "visits": 4, "years": years}) for years in (1, 2)},
}
SECTOR_STARTS = {"t": -45, "ts": 45, "ns": 85, "n": 125, "ni": 235, "ti": 275}


def outcome(exams):
    change = api.change(exams, device="cpu")
    trend = change.annulus.trend
    return {
        "ours": bool(change.progressing),
        "paper region": bool(change.region and change.region.meets_paper_rule),
        "paper annulus": bool(change.annulus.meets_paper_rule),
        "likely event": change.event == "likely",
        "refused": OTHER_EYE in change.series.left_out.values(),
        "slope": trend.slope if trend else 0,
    }


def report(name, all_exams, stable=None):
    """Against `stable` eyes, the annulus's slope is cut off where it raises as many false alarms as our verdict."""
    found = [outcome(exams) for exams in all_exams]
    table = {key: np.array([one[key] for one in found]) for key in found[0]}
    shares = {key: values.mean() for key, values in table.items() if values.dtype == bool}
    if stable:
        shares["annulus cut-off"] = np.mean(table["slope"] < np.quantile(stable["slope"], stable["ours"].mean()))
    print(f"{name} ({len(found)}):", ", ".join(f"{key} {share:.3f}" for key, share in shares.items()), flush=True)
    if len(found) >= 50 * len(NOISES):
        print(
            "  by noise:", ", ".join(f"{n} {table['ours'][i :: len(NOISES)].mean():.2f}" for i, n in enumerate(NOISES))
        )
    return table


def on_real_maps(bases, count, seed, **how):
    for number, noise in zip(range(count), itertools.cycle(NOISES.values())):
        rate = np.random.default_rng([seed, number, 1]).uniform(3, 6)
        yield series_on(bases[number // len(NOISES) % len(bases)], [seed, number], noise, **{"rate": rate, **how})


def lei_series(data, name):
    """Each visit's six sectors, painted round a disc."""
    y, x = (np.indices((100, 100)) - 49.5) * SIDE_MM / 100
    sector = np.digitize((np.degrees(np.arctan2(-y, -x)) + 45) % 360 - 45, list(SECTOR_STARTS.values())) - 1
    for eye, rows in itertools.groupby(read_records(data / "tables/lei_sfd" / name, "id"), lambda row: row["id"]):
        exams = []
        for row in rows:
            values = np.array([float(row[f"oct_{key}"]) for key in SECTOR_STARTS], np.float32)[sector]
            date = datetime.date(2020, 1, 1) + datetime.timedelta(days=183 * int(row["visit"]))
            painted = ThicknessMap(np.where(np.hypot(x, y) < 0.85, np.nan, values), (SIDE_MM, SIDE_MM))
            exams.append(Exam(details=Details("OD", eye, date=date.isoformat()), maps=[painted]))
        yield exams


def simulated(health, count, seed):
    exams = (
        exam
        for _, exam in simulate_exams(
            "series", health, count, seed, course="ageing" if health == "healthy" else "local"
        )
    )
    return (list(visits) for _, visits in itertools.groupby(exams, lambda exam: exam.details.patient))


def strangers(bases, seed):
    """How often one visit of another real eye, under the same code, is found out."""
    found = []
    for number, (own, other) in enumerate(itertools.permutations(bases, 2)):
        for noise in NOISES.values():
            exams, foreign = (series_on(base, [seed, number], noise, visits=4) for base in (own, other))
            exams[number % 4] = foreign[number % 4]
            series = api.change(exams, device="cpu").series
            found.append(
                [series.left_out.get(visit) == OTHER_EYE for visit in series.visits]
                == [n == number % 4 for n in range(4)]
            )
    print(f"another eye among four visits ({len(found)}): found {np.mean(found):.3f}")


def speed(base):
    exams, times = series_on(base, 0, NOISES["mixed"], "wedge", 4, visits=10), []
    for _ in range(6):
        started = time.process_time()
        api.change([replace(exam) for exam in exams], device="cpu")
        times.append(time.process_time() - started)
    print(f"ten 200 x 200 maps: {np.median(times[1:]):.2f} s of CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the names of the cases to run")
    parser.add_argument("--share", type=float, default=1, help="of the usual number of series")
    parser.add_argument("--develop", action="store_true", help="use the maps and seeds that the method was tuned on")
    arguments = parser.parse_args()
    maps, wanted = [eye.rnfl.values for eye in cirrus_eyes(arguments.data)], tuple(arguments.only)
    bases = maps[::2] if arguments.develop else [*maps[1::2], np.load(arguments.data / "maps/cirrus_printout_OD.npy")]
    seed, tables = 100 if arguments.develop else 200, {}
    for number, (name, (count, how)) in enumerate(CASES.items()):
        if name.startswith(wanted):
            stable = tables.get(f"stable, 4 in {how['years']}" if "years" in how else "stable")
            all_exams = on_real_maps(bases, round(count * arguments.share), seed + number, **how)
            tables[name] = report(name, all_exams, stable)
    for health in ("healthy", "glaucoma") if "simulated".startswith(wanted) else ():
        report(f"simulated, {health}", simulated(health, round(80 * arguments.share), seed))
    if "lei_sfd".startswith(wanted):
        report(
            "lei_sfd, stable",
            itertools.islice(lei_series(arguments.data, "stable_reliable.csv"), round(162 * arguments.share)),
        )
    if "strangers".startswith(wanted):
        strangers(bases, seed)
    if "speed".startswith(wanted):
        speed(bases[0])


if __name__ == "__main__":
    main()
