"""Hold the simulator against published figures and real data, and time it.

    python benchmarks/simulator.py DATA [healthy glaucoma maps retest speed]

The tests call the same functions.
"""

import argparse
import csv
import itertools
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

from oct_studio import simulate
from oct_studio.core.exam import Details, Exam, ThicknessMap
from oct_studio.measure.workup import Workup
from oct_studio.simulate import fields, make_eye, map_eye, truth

#: Cirrus, 3.46 mm circle, 239 healthy adults: mean and SD.
PUBLISHED = {"G": (93.4, 9.3), "T": (64.4, 11.2), "S": (117.5, 15.5), "N": (69.0, 11.9), "I": (122.8, 15.7)}
QUADRANTS = {"G": (0, 360), "T": (-45, 45), "S": (45, 135), "N": (135, 225), "I": (225, 315)}
SECTORS = {
    **{"G": (0, 360), "T": (-45, 45), "TS": (45, 85), "NS": (85, 125)},
    **{"N": (125, 235), "NI": (235, 275), "TI": (275, 315)},
}
#: Adjust constants on the eyes from seed 0, and report on these.
FIRST_SEED = 10_000
RINGS_MM = {"disc": np.arange(1.2, 3.1, 0.3), "wide": np.arange(1.25, 7.3, 1.0), "macula": np.arange(0, 3.1, 0.5)}
#: Blind points always read 0 dB, so counting them would compare the severity of two cohorts, not their noise.
STEPS_DB = (2, 8, 16, 24, 32)
BANDS_PER_MM = np.array([0.25, 0.5, 1, 2, 4])


def means(values, sectors):
    angles = (np.arange(len(values)) + 0.5) * 360 / len(values)
    return [values[(angles - low) % 360 < high - low].mean() for low, high in sectors.values()]


def eyes(health, count, first=FIRST_SEED):
    return [make_eye(first + i, health) for i in range(count)]


def healthy_quadrants(count=200, first=FIRST_SEED):
    return np.array([means(truth.circle_um(eye), QUADRANTS) for eye in eyes("healthy", count, first)])


def macular_gcc(eye):
    """The mean between Cirrus's two ellipses."""
    offsets = np.stack(np.meshgrid(*[np.linspace(-2.4, 2.4, 49)] * 2), axis=-1)
    radius = np.linalg.norm(offsets / (2.4, 2.0), axis=-1)
    return truth.thickness_um(eye, offsets[(radius >= 0.25) & (radius <= 1)] + eye.fovea_mm, "gcc").mean()


def simulated_sectors(health, count, first=FIRST_SEED):
    """RNFL on the 3.5 mm circle, from the fovea-disc axis as Spectralis takes it."""
    profiles = [truth.circle_um(e, 3.5, truth.ANGLES_DEG + e.fovea_angle_deg) for e in eyes(health, count, first)]
    return np.array([means(values, SECTORS) for values in profiles])


def simulated_rims(health, count, first=FIRST_SEED):
    angles = (np.arange(72) + 0.5) * 5
    widths = [truth.rim_width_um(eye, angles + eye.fovea_angle_deg) for eye in eyes(health, count, first)]
    return np.array([means(values, SECTORS) for values in widths])


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def real_sectors(data, health, prefix="Rim3.5."):
    rows = read_rows(data / "tables" / "spectralis_sectors.csv")
    cells = [[row[prefix + s] for s in SECTORS] for row in rows if (row["Glaucoma"] == "Y") == (health == "glaucoma")]
    return np.array([row for row in cells if not {"", "NA"} & set(row)], float)


def correlation_gaps(real, simulated):
    """Simulated minus real, for each of the 15 pairs of sectors."""
    return (np.corrcoef(simulated[:, 1:].T) - np.corrcoef(real[:, 1:].T))[np.triu_indices(6, 1)]


def spanned(real, simulated):
    """The share of real values inside the simulated range, by sector."""
    return ((real >= simulated.min(axis=0)) & (real <= simulated.max(axis=0))).mean(axis=0)


def radial_profile(values, size_mm, centre, rings_mm):
    """Mean thickness between circles about a centre given in pixels."""
    rows, columns = np.indices(values.shape) + 0.5
    radius = np.hypot(
        (columns - centre[0]) * size_mm[0] / values.shape[1], (rows - centre[1]) * size_mm[1] / values.shape[0]
    )
    return [np.nanmean(values[(radius >= a) & (radius < b)]) for a, b in itertools.pairwise(rings_mm)]


def spectrum(values, size_mm):
    """RMS µm in each octave of spatial frequency, under a Hann window, with the disc filled from its edge."""
    nearest = ndimage.distance_transform_edt(np.isnan(values), return_distances=False, return_indices=True)
    values = np.where(np.isnan(values), ndimage.gaussian_filter(values[tuple(nearest)], 3), values)
    window = np.outer(*(np.hanning(n) for n in values.shape))
    power = np.abs(np.fft.fft2((values - values.mean()) * window)) ** 2 / (window**2).sum() / values.size
    fy, fx = (np.fft.fftfreq(n, mm / n) for n, mm in zip(values.shape, size_mm[::-1], strict=True))
    frequency = np.hypot(fy[:, None], fx)
    return [np.sqrt(power[(frequency >= low) & (frequency < 2 * low)].sum()) for low in BANDS_PER_MM]


def real_maps(data, pattern):
    """Values, size and centre of each. Topcon marks no disc, so those are taken about the fovea."""
    if pattern == "disc":
        maps = [np.load(path) for path in sorted((data / "maps" / "cirrus").glob("*.npy"))]
        return [(m, (6, 6), np.add(ndimage.center_of_mass(np.isnan(m))[::-1], 0.5)) for m in maps]
    maps = []
    for path in sorted((data / "maps" / "topcon_wide").glob("*_rnfl.npy" if pattern == "wide" else "*_gcl.npy")):
        values = np.load(path)
        rows, columns = values.shape
        top, left = int(0.4 * rows), int((0.25 if pattern == "wide" else 0.4) * columns)
        middle = ndimage.gaussian_filter(values, 4)[top : top + rows // 4, left : left + columns // 5]
        y, x = np.unravel_index(middle.argmin(), middle.shape)
        maps.append((values, (12, 9) if pattern == "wide" else (6, 6), (left + x + 0.5, top + y + 0.5)))
    return maps


def simulated_maps(pattern, count, first=FIRST_SEED):
    """One healthy eye to three with glaucoma, about as in the real sets. Topcon's maps stop at 200 µm."""
    rows = []
    for i in range(count):
        eye = make_eye(first + i, "glaucoma" if i % 4 else "healthy", side="OD")
        made = map_eye(eye, pattern, "gcc" if pattern == "macula" else "rnfl")
        values = made.measured.values if pattern == "disc" else np.minimum(made.measured.values, 200)
        rows.append((values, made.measured.size_mm, made.disc_centre if pattern == "disc" else made.fovea))
    return rows


def map_statistics(maps, pattern):
    """Radial profiles `(map, ring)` and spectra `(map, octave)`."""
    profiles = [radial_profile(values, size, centre, RINGS_MM[pattern]) for values, size, centre in maps]
    return np.array(profiles), np.array([spectrum(values, size) for values, size, _ in maps])


def global_retest_sd(count=40, first=FIRST_SEED):
    """Between visits, of the global RNFL that the program measures on misaligned maps of unchanging eyes."""
    variances = []
    for eye in eyes("healthy", count, first):
        visits = simulate.follow(eye, "stable", 4)
        maps: list[ThicknessMap] = [map_eye(v.eye, seed=i, pose=v.pose).measured for i, v in enumerate(visits)]
        variances.append(np.var([Workup(Exam([], Details(eye.side), maps=[m])).rnfl_global_um for m in maps], ddof=1))
    return np.sqrt(np.mean(variances))


def field_retest_sd(thresholds):
    """From 24-2 retests `(eye, test, 54)`: the SD at points whose mean is in each of `STEPS_DB`."""
    thresholds = np.delete(thresholds, fields.BLIND_SPOT, axis=-1).clip(0)
    step, variance = np.digitize(thresholds.mean(axis=1), STEPS_DB) - 1, thresholds.var(axis=1, ddof=1)
    return np.array([np.sqrt(variance[step == i].mean()) for i in range(4)])


def real_retests(data):
    rows = read_rows(data / "fields" / "retest_24-2.csv")
    return np.array([[row[f"l{i + 1}"] for i in range(54)] for row in rows], float).reshape(30, 12, 54)


def simulated_retests(count=60):
    tests = [[simulate.field_of(eye, seed=i).threshold_db for i in range(12)] for eye in eyes("glaucoma", count)]
    return np.array(tests)


def cpu_seconds(job, repeats):
    """The median process time of `job(i)`, after one call that fills the noise banks."""
    job(repeats)
    times = []
    for i in range(repeats):
        start = time.process_time()
        job(i)
        times.append(time.process_time() - start)
    return float(np.median(times))


def show(name, values, digits=1):
    print(f"  {name:34}" + "".join(f"{value:8.{digits}f}" for value in np.atleast_1d(values)))


def compare(real, simulated):
    for name, values in (("real", real), ("simulated", simulated)):
        show(f"{name} mean (n = {len(values)})", values.mean(axis=0))
        show(f"{name} SD", values.std(axis=0, ddof=1))


def report_healthy(data, first):
    print("Healthy RNFL, 3.46 mm:", *QUADRANTS)
    quadrants = healthy_quadrants(200, first)
    for column, (name, rows) in enumerate((("mean", quadrants.mean(0)), ("SD", quadrants.std(0, ddof=1)))):
        show(f"published {name}", [pair[column] for pair in PUBLISHED.values()])
        show(f"simulated {name}", rows)
    gcc = [macular_gcc(make_eye(first + i, age=60)) for i in range(200)]
    show("GCL+IPL at 60: 81.1 (6.8)", [np.mean(gcc), np.std(gcc, ddof=1)])


def report_glaucoma(data, first):
    for health in ("glaucoma", "healthy"):
        print(f"RNFL sectors, {health}:", *SECTORS)
        real, simulated = real_sectors(data, health), simulated_sectors(health, 1000, first)
        compare(real, simulated)
        show("% of real in simulated range", 100 * spanned(real, simulated))
        gaps = correlation_gaps(real, simulated)
        show("correlation gap: mean, largest", [np.abs(gaps).mean(), np.abs(gaps).max()], 2)
        print(f"BMO-MRW, {health}:", *SECTORS)
        compare(real_sectors(data, health, "BMO."), simulated_rims(health, 200, first))


def report_maps(data, first):
    for pattern, rings in RINGS_MM.items():
        real = map_statistics(real_maps(data, pattern), pattern)
        simulated = map_statistics(simulated_maps(pattern, 100, first), pattern)
        print(f"{pattern} maps, µm in rings between", *rings.round(2), "mm")
        compare(real[0], simulated[0])
        print(f"{pattern} maps, RMS µm in octaves from", *BANDS_PER_MM, "cycles/mm")
        show("real", real[1].mean(axis=0), 2)
        show("simulated", simulated[1].mean(axis=0), 2)


def report_retest(data, first):
    print("Retest SD")
    show("global RNFL (published 1.67)", global_retest_sd(100, first), 2)
    show("real field, from 2, 8, 16, 24 dB", field_retest_sd(real_retests(data)))
    show("simulated field", field_retest_sd(simulated_retests()))


def report_speed(data, first):
    print("CPU time, a fresh eye included")
    show("200 x 1024 x 200 cube, s", cpu_seconds(lambda i: simulate.scan_eye(make_eye(i, "glaucoma")), 5), 2)
    show("200 x 200 map, ms", 1000 * cpu_seconds(lambda i: map_eye(make_eye(i, "glaucoma")), 100))
    show("training B-scan, ms", 1000 * cpu_seconds(lambda i: simulate.training_scan(i, 4), 50) / 4)


def main():
    reports = {name[7:]: job for name, job in globals().items() if name.startswith("report_")}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("reports", nargs="*", help=", ".join(reports))
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED, help="use 0 while adjusting constants")
    options = parser.parse_args()
    for name in options.reports or reports:
        reports[name](options.data, options.first_seed)


if __name__ == "__main__":
    main()
