"""Registration, the statistics of trends, and the change plugin's findings."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.ndimage import gaussian_filter

from oct_studio.core.errors import UserError
from oct_studio.core.exam import ThicknessMap
from oct_studio.core.finding import Finding
from oct_studio.measure.anatomy.rigid import Rigid
from oct_studio.measure.rates import Followed, compare_rates
from oct_studio.measure.statistics.trends import Trend, rotation_p, slopes
from oct_studio.simulate import Sitting, follow, make_eye, scan_eye
from oct_studio.simulate.maps import MapNoise
from oct_studio_plugins.change import report
from oct_studio_plugins.change.analysis import load_model
from oct_studio_plugins.change.charts import projection
from oct_studio_plugins.change.choices import Choices, Note, read_choices, write_choices
from oct_studio_plugins.change.events import events_of
from oct_studio_plugins.change.job import find_change
from oct_studio_plugins.change.result import LIKELY, Course
from series_makers import SHAPE, circles, maps_of, rigid_of

rigids = st.builds(Rigid, st.floats(-2, 2), st.floats(-2, 2), st.floats(-30, 30))
YEARS = np.linspace(0, 3, 6)


def reasons(change):
    return [change.series.left_out.get(visit) for visit in change.series.visits]


@given(rigids, rigids)
def test_moves_compose_and_invert(first, second):
    points = np.array([(1.0, -2.0), (0.3, 0.7)])
    assert first.then(second)(points) == pytest.approx(second(first(points)), abs=1e-9)
    assert first.inverse(first(points)) == pytest.approx(points, abs=1e-9)


def test_a_trend_agrees_with_scipy_and_skips_what_is_missing():
    values = np.array([90, 88.5, np.nan, 86, 87, 83])
    known = np.isfinite(values)
    trend, theirs = Trend.through(YEARS, values), stats.linregress(YEARS[known], values[known])
    assert (trend.slope, trend.error, trend.p_value) == pytest.approx((theirs.slope, theirs.stderr, theirs.pvalue))
    assert slopes(YEARS, values[:, None], 3) == pytest.approx([theirs.slope])
    assert Trend.through(YEARS[:4], values[:4]) is None


@pytest.mark.parametrize("visits", [4, 6])
def test_the_rotation_test_holds_its_level_under_any_correlation_and_gaps(visits):
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        noise = rng.standard_normal((visits, 8)) @ rng.standard_normal((8, 30)) * rng.lognormal(0, 1, 30)
        seen = np.ones_like(noise)
        seen[rng.integers(visits), :10] = 0
        rest = seen * (noise - (seen * noise).sum(axis=0) / seen.sum(axis=0))
        scores = 5 * rest / np.linalg.norm(rest, axis=0)
        found.append(rotation_p(-np.arange(visits), scores, seen.clip(0.05), np.ones(30)))
    assert stats.kstest(found, "uniform").pvalue > 0.01
    assert np.mean(np.less(found, 0.05)) < 0.075


@pytest.mark.parametrize("side", ["OD", "OS"])
def test_a_wedge_is_found_where_it_is_and_visits_are_aligned(side):
    visits, exams = maps_of("local", side=side, loss_um_per_year=6, hemisphere="inferior", misalignment=2)
    change = find_change(exams[::-1])
    assert change.progressing and change.record["loss"] == "local" and change.record["slope_um_per_year"] < -2
    assert change.map_um.shape == exams[0].maps[0].values.shape
    assert min(change.sectors, key=lambda sector: sector.trend.slope).name == "TI"
    rows, columns = np.nonzero(change.map_um < -10)
    assert np.median(rows) > 55 and (np.median(columns) < 45) == (side == "OD")
    assert (change.classes == LIKELY)[25:].sum() > 20
    for visit, used in zip(visits, change.series.used, strict=True):
        error = rigid_of(visits[0], visit).then(change.series.rigids[used].inverse)
        assert np.hypot(error.x_mm, error.y_mm) < 0.04 and abs(error.turn_deg) < 0.7


def test_diffuse_loss_is_found_and_ageing_is_not():
    assert find_change(maps_of("diffuse", loss_um_per_year=4)[1]).progressing
    quiet = MapNoise().times(0.02)
    ageing = find_change(maps_of("ageing", noise=quiet, ageing_um_per_year=0.8)[1])
    assert ageing.progressing is False and ageing.record["slope_um_per_year"] == pytest.approx(-0.85, abs=0.15)
    exams = maps_of()[1]
    copies = find_change([replace(exams[0], details=exam.details) for exam in exams])
    assert copies.progressing is False and copies.record["slope_um_per_year"] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("code", [0, np.nan, -1])
def test_a_growing_gap_is_not_loss_even_when_filled(code):
    exams = maps_of()[1]
    for number, exam in enumerate(exams):
        exam.findings["fill"] = Finding(arrays={"filled": np.full_like(exam.maps[0].values, 20)})
        exam.maps[0].values[72:, : 12 * number] = code
    change = find_change(exams)
    assert change.progressing is False and change.event == "none" and np.nanmin(change.map_um) > -15
    assert np.isnan(change.map_um[85, 10])


def test_a_failed_patch_in_the_last_visit_is_possible_loss_but_no_trend():
    exams = maps_of()[1]
    exams[-1].maps[0].values[10:30, 20:50] *= 0.4
    change = find_change(exams)
    assert (change.progressing, change.event) == (False, "possible")


def test_events_need_confirming():
    values = 80 + np.random.default_rng(0).normal(0, 0.5, (6, 20))
    values[4:, 0] -= 15
    values[3, 1] -= 15
    assert events_of(YEARS, values, 0.6)[:, :2].T.tolist() == [[0, 0, 0, 0, 1, 2], [0, 0, 0, 1, 0, 0]]


@pytest.mark.parametrize("count", [1, 3])
def test_too_few_visits_give_differences_and_no_verdict(count):
    change = find_change(maps_of("diffuse", loss_um_per_year=8)[1][:count])
    assert [change.record[key] for key in ("progressing", "p_value", "slope_um_per_year")] == [None] * 3
    assert np.isnan(change.map_um).all() if count == 1 else np.nanmean(change.map_um) < -3
    assert report.pdf(change).startswith(b"%PDF")


@pytest.mark.parametrize("place", [0, 3])
def test_another_eye_under_the_same_code_is_found_out(place):
    exams = maps_of()[1]
    exams[place].maps = maps_of(seed=8)[1][place].maps
    assert reasons(find_change(exams)) == ["Another eye?" if n == place else None for n in range(6)]
    exams[place].details = replace(exams[place].details, eye="OS")
    with pytest.raises(UserError, match="different eyes"):
        find_change(exams)


@pytest.mark.parametrize("values", [np.zeros((40, 30)), np.full((40, 30), np.nan), np.full((2, 3), 70, np.uint8)])
def test_empty_and_flat_maps_give_plain_json(values):
    exams = [replace(exam, maps=[ThicknessMap(values, (6, 6))]) for exam in maps_of(visits=4)[1]]
    record = json.loads(json.dumps(find_change(exams).record, allow_nan=False))
    assert record["progressing"] is (False if values.dtype == np.uint8 else None)


def test_maps_without_landmarks_are_aligned_by_their_discs():
    visits, exams = maps_of()
    for exam, visit in zip(exams, visits, strict=True):
        noise = gaussian_filter(visit.eye.rng("flat", round(10 * visit.years)).normal(0, 30, SHAPE), 4)
        exam.maps[0].values = exam.maps[0].values * 0 + 50 + noise
    series = find_change(exams).series
    for visit, used in zip(visits, series.used, strict=True):
        assert series.rigids[used](series.disc_mm) == pytest.approx(visit.pose.shift_mm, abs=0.4)


def test_a_series_of_strangers_is_refused_and_a_very_noisy_one_is_not():
    strangers = [replace(exam, maps=maps_of(seed=n)[1][n].maps) for n, exam in enumerate(maps_of(visits=4)[1])]
    assert reasons(find_change(strangers)).count("Another eye?") == 3
    assert reasons(find_change(maps_of(noise=MapNoise(local_um=8, local_mm=0.12))[1])) == [None] * 6


def test_years_of_fast_loss_are_still_one_eye():
    exams = maps_of("local", years=10, loss_um_per_year=9, defect="arcuate")[1]
    assert reasons(find_change(exams)) == [None] * 6


def test_visits_are_left_out_with_their_reasons():
    exams = maps_of(visits=8)[1]
    exams[2].details = replace(exams[2].details, device="Other")
    exams[3].maps[0].values[:70] = 0
    exams[5].details = exams[4].details
    choices = Choices((exams[6].details.date,), exams[1].details.date)
    found = reasons(find_change(exams, choices))
    assert found[:4] == ["Before the baseline", None, "Another device", "Ungradable"]
    assert set(found[4:6]) == {None, "Repeat of that day"} and found[6:] == ["Left out", None]
    assert "pooled" in find_change(exams, replace(choices, pool_devices=True)).record["note"]
    nothing = find_change(exams[3:4])
    assert nothing.record["visits_used"] == 0 and report.pdf(nothing)


def test_an_alignment_by_hand_outlasts_a_new_baseline():
    visits, exams = maps_of()
    first, second, third = find_change(exams).series.used[:3]
    by_hand = rigid_of(visits[0], visits[2]).then(Rigid(0.05))
    choices = Choices(baseline=second.date, by_hand={third.key: (first.key, by_hand)}, notes=(Note("2020-02-02", -3),))
    write_choices("owner", choices)
    assert read_choices("owner") == choices
    series = find_change(exams, choices).series
    assert series.aligned_by[series.used[1]] == "hand"
    assert series.rigids[series.used[1]].x_mm - rigid_of(visits[1], visits[2]).x_mm == pytest.approx(0.05, abs=0.02)


def test_cubes_are_aligned_by_their_vessels_and_another_eye_s_are_not_taken():
    visits = follow(make_eye(3, "healthy", side="OS"), "stable", 3, misalignment=2)
    visits[2] = replace(visits[2], eye=make_eye(2, "healthy", side="OS"))
    exams = [Sitting(visit, "P").map_exam() for visit in visits]
    for exam, visit in zip(exams, visits, strict=True):
        exam.maps, exam.scans = [], [scan_eye(visit.eye, "disc", "spectralis", pose=visit.pose, size=(64, 128))]
    series = find_change(exams).series
    error = rigid_of(*visits[:2]).then(series.rigids[series.used[1]].inverse)
    assert series.aligned_by[series.used[1]] == "vessels" and series.left_out == {series.visits[2]: "Another eye?"}
    assert np.hypot(error.x_mm, error.y_mm) < 0.03 and abs(error.turn_deg) < 0.5


def test_circles_get_a_profile_and_sectors():
    change = find_change(circles("local", loss_um_per_year=8, hemisphere="superior"))
    assert change.record["loss"] == "local" and change.map_um.shape == (360,) and 30 < np.nanargmin(change.map_um) < 100
    assert change.record["sectors"]["TS"]["slope_um_per_year"] < -2 and report.pdf(change)
    exams = circles("ageing")
    exams[2].scans = [scan_eye(make_eye(2, "healthy", side="OS"), "circle", "spectralis", size=(1, 384))]
    ageing = find_change(exams)
    assert ageing.progressing is False and list(ageing.series.left_out.values()) == ["Another eye?"]


@pytest.mark.parametrize(("pattern", "layer"), [("wide", "RNFL"), ("macula", "GCL+IPL")])
def test_wide_and_macular_maps_are_followed(pattern, layer):
    visits = follow(make_eye(3, "healthy"), "local", loss_um_per_year=10, defect="macular")
    change = find_change([Sitting(visit, "P", n).map_exam(pattern) for n, visit in enumerate(visits)])
    assert change.progressing and change.record["layer"] == layer and bool(change.sectors) == (pattern == "wide")


def test_a_projection_stops_at_the_floor():
    def ahead(start):
        return projection(Course("", None, None, Trend.through(YEARS, start - 4 * YEARS), floor_um=45))

    assert np.ravel(ahead(61)) == pytest.approx([3, 4, 49, 45])
    assert ahead(100)[0] == pytest.approx([3, 6]) and ahead(50) is None


def test_the_mixed_model_recovers_rates_and_counts_a_person_once():
    rng, eyes = np.random.default_rng(1), []
    for person in range(24):
        group, rate = ("glaucoma", -1.5) if person % 2 else ("healthy", -0.5)
        rate, age = rate + rng.normal(0, 0.4), rng.uniform(40, 80)
        for _ in "DS":
            values = rng.normal(90, 5) + rate * YEARS + rng.normal(0, 0.3, 6)
            eyes.append(Followed(group, str(person), YEARS, values, age))
    found = compare_rates(eyes[::-1])
    healthy, glaucoma = found.groups
    assert found.adjusted_for_age and (healthy.name, healthy.eyes, healthy.people) == ("healthy", 24, 12)
    assert glaucoma.difference_um_per_year == pytest.approx(-1, abs=0.35) and glaucoma.p_value < 0.001
    assert np.ptp(healthy.interval_um_per_year) / 2 == pytest.approx(2.07 * 0.4 / np.sqrt(12), rel=0.25)
    with pytest.raises(UserError, match="two or more groups"):
        compare_rates(eyes[:4])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
def test_the_gpu_gives_the_cpu_s_errors():
    differences = np.random.default_rng(0).normal(0, 4, (3, 50, 44))
    on_cpu, on_gpu = (load_model("", device)[0].error(differences) for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)
