"""Finding and filling artifacts, on real people that the model did not learn from.

python benchmarks/fill.py DATA [--model MODEL] [--only filling visits seen prior finding clean wedges speed]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from fill_cases import SPOILERS, axes_mm, earlier_visit, gap_cases, real_maps, shape, spoilt

from oct_studio import api
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.measure.statistics.scoring import interval, resampled
from oct_studio.measure.statistics.trends import mean_known
from oct_studio.measure.workup import Workup
from oct_studio.simulate import make_eye, map_eye
from oct_studio_plugins.fill.correct import fill_map
from oct_studio_plugins.fill.model import load_model
from oct_studio_plugins.fill.train.evaluate import biharmonic


def from_disc_mm(clean, masked):
    x, y = axes_mm(clean)
    return x - masked.disc[0] * clean.unit_um[0] / 1000, y - masked.disc[1] * clean.unit_um[1] / 1000


def _errors(cases, fill):
    """A row for each gap: its person, its groups, and on the map and the circle its errors, biharmonic's and coverage.

    Every second map is mirrored, and the eye is never given. A pixel left unfilled counts as 0 µm.
    """
    for case, (device, clean, own, gap) in enumerate(cases):
        gapped, turn = np.where(gap, 0, clean.values), np.s_[:, :: (-1) ** case]
        filled = fill(replace(clean, values=gapped[turn]), replace(clean, values=clean.values[turn]))
        ours, half_width = filled.values[turn], filled.half_width_um[turn]
        errors = np.abs(np.stack([ours, biharmonic(replace(clean, values=gapped).measured_um)]) - clean.values)
        circle = gap & (np.abs(np.hypot(*from_disc_mm(clean, own)) - 1.73) < clean.unit_um[0] / 2000)
        ratio = gap.sum() / (~own.spared).sum()
        groups = ["all", device, "up to 10%" if ratio <= 0.1 else "10 to 20%" if ratio <= 0.2 else "over 20%"]
        for place, where in (("map", gap), ("circle", circle)):
            if where.any():
                yield (
                    id(clean),
                    place,
                    groups,
                    [*errors[:, where].mean(axis=1), (errors[0] <= half_width)[where].mean()],
                )


def _report(cases, fill, only_all=False):
    """Intervals are 95%, by resampling people."""
    rows = {}
    for person, place, groups, scores in _errors(list(cases), fill):
        for group in groups[:1] if only_all else groups:
            rows.setdefault((place, group), []).append((person, *scores))
    print("where, group: gaps, error, biharmonic's, their ratio (interval), coverage")
    for (place, group), table in sorted(rows.items()):
        people, ours, theirs, covered = np.array(table).T
        ratios = resampled(people, lambda chosen, a=ours, b=theirs: a[chosen].mean() / b[chosen].mean())
        print(
            f"{place}, {group}: {len(table)}, {ours.mean():.2f}, {theirs.mean():.2f}, "
            f"{ours.mean() / theirs.mean():.3f} {interval(ratios)}, {covered.mean():.1%}"
        )


def _fundus(thickness_map):
    return Workup(Exam(maps=[thickness_map])).fundus_map()


def filling(data, network):
    _report(gap_cases(data, 7), lambda gapped, _: fill_map(gapped, network=network))


def visits(data, network):
    """With one simulated earlier visit of each real eye."""
    rng = np.random.default_rng(15)

    def fill(gapped, clean):
        return fill_map(gapped, network=network, other_visits=[_fundus(earlier_visit(clean, rng))])

    _report(gap_cases(data, 7), fill)


def seen(data, network):
    """The people that the model learned from: what it would do if no eye were new to it."""
    _report(gap_cases(data, 1, tuning=True), lambda gapped, _: fill_map(gapped, network=network), only_all=True)


def prior(data, network):
    """A linear prior of whole maps: the training people's, upright and upside down, combined to fit what is measured.

    It stands in for another visit, and so adds whatever detail it has in common with this eye.
    """
    people = [_fundus(one) for _, one in real_maps(data, tuning=True)]

    def fill(gapped, _):
        own = _fundus(gapped)
        if own is None or own.disc is None:
            return fill_map(gapped, network=network)
        points = own.points_mm()
        basis = np.array([one.sample(points * (1, up)) for one in people for up in (1, -1)])
        basis = np.where(np.isnan(basis), mean_known(basis, 0, 1), basis)
        known = np.isfinite(own.thickness_um + basis.sum(axis=0))
        design = basis[:, known] / np.sqrt(known.sum())
        weights = np.linalg.solve(
            design @ design.T + 2 * np.eye(len(basis)), design @ own.thickness_um[known] / np.sqrt(known.sum())
        )
        fitted = replace(own, thickness_um=np.tensordot(weights, basis, 1).astype(np.float32))
        return fill_map(gapped, network=network, other_visits=[fitted])

    _report(gap_cases(data, 7), fill, only_all=True)


def finding(data, network):
    rng, totals = np.random.default_rng(12), dict.fromkeys([*SPOILERS, "Cirrus", "Topcon", "all"], 0)
    maps = [(device, clean, fill_map(clean, network=network).artifacts) for device, clean in real_maps(data)]
    for kind in SPOILERS:
        for device, clean, own in maps * 3:
            bad, wrong = spoilt(clean, kind, rng)
            wrong &= ~(own.spared | own.frame | own.mask)
            filled = fill_map(bad, network=network)
            by_rule = filled.artifacts.mask & ~filled.artifacts.blurred
            masked, good = filled.artifacts.mask, (bad.values == clean.values) & ~own.mask
            counts = [
                wrong.sum(),
                *((mask & wrong).sum() for mask in (masked, by_rule)),
                (masked & good).sum(),
                good.sum(),
            ]
            counts += [np.abs(values - clean.values)[wrong].sum() for values in (bad.values, filled.values)]
            for group in (kind, device, "all"):
                totals[group] += np.array(counts)
    print("kind: found, found by rule alone, good pixels touched, error before and after")
    for group, (wrong, masked, by_rule, touched, good, before, after) in totals.items():
        print(
            f"{group}: {masked / wrong:.1%}, {by_rule / wrong:.1%}, {touched / good:.2%}, "
            f"{before / wrong:.1f}, {after / wrong:.1f}"
        )


def clean(data, network):
    """The Topcon maps with zeros away from the disc and fovea, and the two last, have real artifacts."""
    flawed = [
        ("Cirrus, real artifacts", ThicknessMap(np.load(f), (6, 6)))
        for f in sorted(data.glob("maps/cirrus_artifacts/*"))
    ]
    print("map: no data, other pixels touched, under 50 µm")
    for device, one in real_maps(data) + flawed:
        masked = fill_map(one, network=network).artifacts
        masks = (masked.mask & (one.values == 0), masked.mask & (one.values > 0), one.values < 50)
        print(f"{device}:", ", ".join(f"{masked.with_mask(mask).ratio:.2%}" for mask in masks))


def wedges(data, network):
    """The share of a wedge's loss that is still there after a gap across it is filled."""
    rng, shares = np.random.default_rng(13), {"straight wedges cut into real maps": [], "simulated wedges": []}
    pairs = []
    for _, real in real_maps(data)[:4] * 8:
        x, y = from_disc_mm(real, find_artifacts(real))
        off_deg = np.degrees(np.arctan2(y * rng.choice((-1, 1)), -x)) - rng.uniform(40, 75)
        lost = np.exp(-((off_deg / rng.uniform(6, 14)) ** 4)) * 0.85 * np.maximum(real.values - 25, 0)
        pairs.append((real, replace(real, values=(real.values - lost).astype(np.float32))))
    for seed in range(32):
        diseased = make_eye(seed, "glaucoma", side="OD", defect="wedge", severity=rng.uniform(0.3, 0.7))
        pairs.append((map_eye(make_eye(seed, side="OD")).measured, map_eye(diseased).measured))
    for index, (healthy, diseased) in enumerate(pairs):
        radius = np.hypot(*from_disc_mm(healthy, find_artifacts(healthy)))
        wedge = (diseased.values < 0.7 * healthy.values) & (np.abs(radius - 2) < 0.3)
        if wedge.sum() > 20:
            (x, y), at = axes_mm(healthy), rng.choice(np.flatnonzero(wedge))
            gap = (np.hypot(x - x.flat[at], y - y.flat[at]) < rng.uniform(0.4, 0.8)) & (healthy.values > 0)
            gapped, under = (
                replace(diseased, values=np.where(gap, 0, diseased.values)),
                gap & (diseased.values < 0.7 * healthy.values),
            )
            before = [_fundus(earlier_visit(healthy, np.random.default_rng(index)))]
            made = [fill_map(gapped, network=network, other_visits=other).values for other in ([], before)]
            made.append(biharmonic(gapped.measured_um))
            loss = (healthy.values - diseased.values)[under].sum()
            touched = fill_map(diseased, network=network).artifacts.mask[diseased.values < 0.7 * healthy.values].mean()
            list(shares.values())[index >= 32].append(
                [*((healthy.values - um)[under].sum() / loss for um in made), touched]
            )
    for name, kept in shares.items():
        (ours, helped, theirs, touched), least = np.mean(kept, axis=0), np.min(kept, axis=0)
        print(
            f"{len(kept)} {name}: {ours:.0%} kept, at least {least[0]:.0%}; "
            f"with a visit from before the wedge {helped:.0%}, at least {least[1]:.0%}; "
            f"biharmonic {theirs:.0%}, at least {least[2]:.0%}"
        )
        print(f"  with no gap, {touched:.2%} of their pixels are taken for artifacts")


def speed(data, network):
    """The whole job, with its sectors, as the warm worker runs it with the shipped model."""
    rng, times = np.random.default_rng(14), {}
    for device, one in real_maps(data) * 5:
        gapped = replace(one, values=np.where(shape(one, rng) & (one.values > 0), 0, one.values))
        started = time.process_time()
        api.run("fill", Exam([], Details("OD", age=60), maps=[gapped]))
        times.setdefault(device, []).append(1000 * (time.process_time() - started))
    for device, taken in times.items():
        print(f"{device}: median {np.median(taken):.0f} ms of CPU")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (filling, visits, seen, prior, finding, clean, wedges, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n{name}")
        parts[name](arguments.data, load_model(arguments.model, "cpu")[0])
