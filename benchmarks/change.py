"""Sensitivity, false alarms and speed of the change plugin: python benchmarks/change.py DATA [--only NAME...]

The method was developed on every second real Cirrus map, and on other seeds (`--develop`). This reports on the rest.
"""

import argparse
import itertools
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from change_series import NOISES, series_on, share_text

from oct_studio import api
from oct_studio.learn.public_maps import cirrus_eyes
from oct_studio.measure.progression.series import OTHER_EYE
from oct_studio.measure.progression.stable_eye import StableEye, scatter_in
from oct_studio.measure.progression.structure import assess_structure
from oct_studio.simulate import simulate_exams

#: How many series, and how they are made. A wedge without a rate loses 3 to 6 µm a year.
CASES = {
    "stable": (480, {}),
    "stable, noise doubled": (240, {"times": 2}),
    "wedge 3 to 6": (180, {"course": "wedge"}),
    "wedge 2": (180, {"course": "wedge", "rate": 2}),
    "diffuse 2": (180, {"course": "diffuse", "rate": 2}),
    "step of 20": (60, {"course": "step", "rate": 20}),
    "stable, 4 in 2": (120, {"visits": 4, "years": 2}),
    "wedge, 4 in 2": (60, {"course": "wedge", "visits": 4, "years": 2}),
}
SITE_EYES = 20


def outcome(exams, site):
    change = api.change(exams, device="cpu")
    history, trend = change.history, change.annulus.trend
    p_site = assess_structure(history.scans, history.record, site).p_value if site else None
    return {
        "verdict": bool(change.progressing),
        "with the site's retests": p_site is not None and p_site < 0.05,
        "possible": change.level == "possible",
        "cannot tell": change.progressing is None,
        "paper region": bool(change.region and change.region.meets_paper_rule),
        "paper annulus": bool(change.annulus.meets_paper_rule),
        "taken for another eye": OTHER_EYE in change.series.left_out.values(),
        "slope": trend.slope if trend else 0,
    }


def report(name, all_exams, sites=(None,), stable=None):
    """Against `stable` eyes, the annulus's slope is cut off where it raises 5% false alarms."""
    outcomes = [outcome(exams, site) for exams, site in zip(all_exams, itertools.cycle(sites))]
    table = {key: np.array([one[key] for one in outcomes]) for key in outcomes[0]}
    flags = {key: values for key, values in table.items() if values.dtype == bool}
    if stable:
        flags["annulus cut-off"] = table["slope"] < np.quantile(stable["slope"], 0.05)
    print(name, *(f"{key} {share_text(values)}" for key, values in flags.items()), sep="\n  ")
    for key in list(flags)[:2] if sites[0] else ():
        print(f"  {key} by noise:", *(f"{n} {flags[key][i :: len(NOISES)].mean():.3f}" for i, n in enumerate(NOISES)))
    print(flush=True)
    return table


def on_real_maps(bases, count, seed, **how):
    for number, noise in zip(range(count), itertools.cycle(NOISES.values())):
        rate = np.random.default_rng([seed, number, 1]).uniform(3, 6)
        yield series_on(bases[number // len(NOISES) % len(bases)], [seed, number], noise, **{"rate": rate, **how})


def site_with(noise, bases):
    """What `train change` learns of the scatter at a site that has this noise."""
    changes = (api.change(series_on(bases[n % len(bases)], [50, n], noise, visits=4)) for n in range(SITE_EYES))
    return StableEye(site_sd_um=scatter_in([(change.series.years, change.layer.parts) for change in changes]))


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
    caught = []
    for number, (own, other) in enumerate(itertools.permutations(bases, 2)):
        for noise in NOISES.values():
            exams, foreign = (series_on(base, [seed, number], noise, visits=4) for base in (own, other))
            exams[number % 4] = foreign[number % 4]
            series = api.change(exams, device="cpu").series
            caught.append(
                [series.left_out.get(visit) == OTHER_EYE for visit in series.visits]
                == [n == number % 4 for n in range(4)]
            )
    print(f"another eye among four visits: caught {share_text(caught)}")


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
    sites = [site_with(noise, maps[::2]) for noise in NOISES.values() if any(n.startswith(wanted) for n in CASES)]
    for number, (name, (count, how)) in enumerate(CASES.items()):
        if name.startswith(wanted):
            stable = tables.get(f"stable, 4 in {how['years']}" if "years" in how else "stable")
            all_exams = on_real_maps(bases, round(count * arguments.share), seed + number, **how)
            tables[name] = report(name, all_exams, sites, stable)
    for health in ("healthy", "glaucoma") if "simulated".startswith(wanted) else ():
        report(f"simulated, {health}", simulated(health, round(80 * arguments.share), seed))
    if "strangers".startswith(wanted):
        strangers(bases, seed)
    if "speed".startswith(wanted):
        speed(bases[0])


if __name__ == "__main__":
    main()
