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

from oct_studio import api
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Scan, ThicknessMap
from oct_studio.core.field import VisualField
from oct_studio.core.finding import Finding
from oct_studio.core.geometry import Geometry, lay_out
from oct_studio.core.patient import Alignment, ClinicNote, EyeRecord
from oct_studio.formats.store import patient_record
from oct_studio.measure.anatomy.rigid import Rigid
from oct_studio.measure.progression.events import find_events
from oct_studio.measure.rates import Followed, compare_rates
from oct_studio.measure.statistics.trends import Trend, any_one, rotation_p, slopes
from oct_studio.simulate import Sitting, follow, make_eye, scan_eye
from oct_studio.simulate.maps import MapNoise
from oct_studio_plugins.change import report
from oct_studio_plugins.change.figure import projection
from oct_studio_plugins.change.model import load_model
from oct_studio_plugins.change.pictures import views_of
from oct_studio_plugins.change.result import THINNING, Course
from series_makers import SHAPE, circles, maps_of, rigid_of

find_change = api.change
rigids = st.builds(Rigid, st.floats(-2, 2), st.floats(-2, 2), st.floats(-30, 30))
YEARS = np.linspace(0, 3, 6)


def reasons(change):
    return [change.series.left_out.get(visit) for visit in change.series.visits]


def wedge():
    """What an inferotemporal defect leaves of a right eye's map."""
    y, x = np.indices(SHAPE) - np.divide(SHAPE, 2)[:, None, None]
    return 1 - 0.25 * np.exp(-(((np.degrees(np.arctan2(-y, -x)) + 65) / 15) ** 2))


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
    exact = Trend.through(YEARS, 90 - YEARS, retest_sd=1.67)
    assert exact.interval == pytest.approx((-1 - 1.3, -1 + 1.3), abs=0.01)
    assert Trend.through(YEARS[:4], values[:4]) is None


@pytest.mark.parametrize("visits", [4, 6])
def test_the_rotation_test_holds_its_level_under_any_correlation_and_gaps(visits):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(400):
        noise = rng.standard_normal((visits, 8)) @ rng.standard_normal((8, 30)) * rng.lognormal(0, 1, 30)
        seen = np.ones_like(noise)
        seen[rng.integers(visits), :10] = 0
        rest = seen * (noise - (seen * noise).sum(axis=0) / seen.sum(axis=0))
        scores = 5 * rest / np.linalg.norm(rest, axis=0)
        p_values.append(rotation_p(-np.arange(visits), scores, seen.clip(0.05), any_one(np.ones(30))))
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert np.mean(np.less(p_values, 0.05)) < 0.075


@pytest.mark.parametrize("side", ["OD", "OS"])
def test_a_wedge_is_found_where_it_is_and_visits_are_aligned(side):
    visits, exams = maps_of("local", side=side, loss_um_per_year=6, hemisphere="inferior", misalignment=2)
    change = find_change(exams[::-1])
    assert change.progressing and change.record["loss"] == "local" and change.record["slope_um_per_year"] < -2
    assert change.map_um.shape == exams[0].maps[0].values.shape
    assert min(change.sectors, key=lambda sector: sector.trend.slope).name == "TI"
    rows, columns = np.nonzero(change.map_um < -10)
    assert np.median(rows) > 55 and (np.median(columns) < 45) == (side == "OD")
    assert (change.classes == THINNING)[25:].sum() > 20
    for visit, used in zip(visits, change.series.used, strict=True):
        error = rigid_of(visits[0], visit).then(change.series.rigids[used].inverse)
        assert np.hypot(error.x_mm, error.y_mm) < 0.04 and abs(error.turn_deg) < 0.7


def test_diffuse_loss_is_found_and_ageing_is_not():
    assert find_change(maps_of("diffuse", loss_um_per_year=4)[1]).progressing
    quiet = MapNoise().times(0.02)
    ageing = find_change(maps_of("ageing", noise=quiet, ageing_um_per_year=0.8)[1])
    assert ageing.progressing is False and ageing.record["slope_um_per_year"] == pytest.approx(-0.85, abs=0.15)
    assert "regions" not in views_of(ageing)


@pytest.mark.parametrize("convert", [np.copy, np.rint, np.floor, np.float16, lambda values: values.round(1)])
def test_a_map_counts_once_in_any_format(convert):
    exams = maps_of()[1]
    exams[3].maps = [ThicknessMap(convert(exams[1].maps[0].values).astype(float), exams[1].maps[0].size_mm)]
    assert reasons(find_change(exams)) == [None, None, None, "A copy", None, None]


def test_a_scan_counts_once_in_another_format_and_a_line_is_left_out():
    exams = circles("ageing")
    first = exams[0].scans[0]
    exams[2].scans = [replace(first, pixels=(first.pixels / 255) ** 0.8)]
    exams[4].scans = [Scan(first.pixels[..., :128], Geometry(lay_out("line", 1, 128), 128, 3.87, (12, 12)))]
    change = find_change(exams)
    assert reasons(change) == [None, None, "A copy", None, "Cannot be followed", None]
    assert "line scan" in change.record["note"]
    assert change.progressing is False


@pytest.mark.parametrize("code", [0, np.nan, -1])
def test_a_growing_gap_is_not_loss_even_when_filled(code):
    exams = maps_of()[1]
    for number, exam in enumerate(exams):
        exam.findings["fill"] = Finding(arrays={"filled": np.full_like(exam.maps[0].values, 20)})
        exam.maps[0].values[72:, : 12 * number] = code
    change = find_change(exams)
    assert change.progressing is False and change.event == "none" and np.nanmin(change.map_um) > -15
    assert np.isnan(change.map_um[85, 10])


def test_a_fall_in_the_last_visit_alone_is_possible_loss():
    exams = maps_of()[1]
    exams[-1].maps[0].values *= wedge()
    change = find_change(exams)
    assert (change.progressing, change.event, change.headline) == (False, "possible", "Possible progression")


@pytest.mark.parametrize("visits", [4, 8])
def test_a_step_that_the_next_visit_confirms_is_progression(visits):
    exams = maps_of(visits=visits)[1]
    for exam in exams[-2:]:
        exam.maps[0].values *= wedge()
    change = find_change(exams)
    assert (change.progressing, change.event) == (True, "likely")
    assert "inferotemporal" in change.evidence
    assert change.sector_events["TI"] == "likely"


def test_events_need_confirming():
    values = 80 + np.random.default_rng(0).normal(0, 0.5, (6, 20))
    values[4:, 0] -= 15
    values[3, 1] -= 15
    values[0, 2] += 15
    events = find_events(values, 1.0, 14, 20, 0.005)
    assert events.codes[:, :3].T.tolist() == [[0, 0, 0, 0, 1, 2], [0, 0, 0, 1, 0, 0], [0] * 6]
    assert events.p_value < 1e-5


def test_a_confirmed_step_has_the_chance_that_it_claims():
    rng = np.random.default_rng(0)
    values, sd = rng.standard_normal((4, 200_000)), np.sqrt(rng.chisquare(12, 200_000) / 12)
    assert (find_events(values, sd, 12, 1, 0.005).codes[-1] == 2).mean() == pytest.approx(0.005, rel=0.1)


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
    assert record["progressing"] is None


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
    change = find_change(exams)
    assert reasons(change) == [None] * 6
    assert (change.record["loss"], change.event) == ("local", "likely")


def test_visits_are_left_out_with_their_reasons():
    exams = maps_of(visits=8)[1]
    exams[2].details = replace(exams[2].details, device="Other")
    exams[3].maps[0].values[:70] = 0
    exams[5].details = exams[4].details
    choices = {"leave_out": (exams[6].details.date,), "baseline": exams[1].details.date}
    why = reasons(find_change(exams, **choices))
    assert why[:4] == ["Before the baseline", None, "Another device", "Cannot be followed"]
    assert set(why[4:6]) == {None, "Repeat of that day"} and why[6:] == ["Left out", None]
    assert "pooled" in find_change(exams, **choices, pool_devices=True).record["note"]
    nothing = find_change(exams[3:4])
    assert nothing.record["visits_used"] == 0 and report.pdf(nothing)


def keep(change, **choices):
    stored = change.history.stored
    patient_record.write(stored, stored.patient.with_eye("OD", EyeRecord(**choices)))


def test_a_new_device_is_followed_once_it_has_enough_visits_and_surgery_starts_anew():
    exams = maps_of(visits=9)[1]
    for exam in exams[5:]:
        exam.details = replace(exam.details, device="New", patient="p5")
    assert reasons(find_change(exams[:8])) == [None] * 5 + ["Another device"] * 3
    change = find_change(exams)
    assert reasons(change) == ["Another device"] * 5 + [None] * 4
    keep(change, notes=(ClinicNote(exams[5].details.date, surgery="Trabeculectomy"),))
    assert reasons(find_change(exams)) == ["Before the baseline"] * 6 + [None] * 3


def test_fields_that_count_days_are_not_put_on_the_exam_s_date():
    exams = maps_of()[1]
    blank = np.full(54, np.nan, np.float32)
    exams[0].fields = [VisualField("24-2", blank, np.full(54, -n, np.float32), day=200 * n) for n in range(3)]
    exams[1].fields = [VisualField("24-2", blank, np.full(54, -5, np.float32))]
    change = find_change(exams)
    assert [(note.date, round(note.md_db)) for note in change.notes] == [(exams[1].details.date, -5)]
    assert "no date" in change.record["note"]


def test_a_gross_artifact_lowers_a_visit_s_quality():
    exams = maps_of()[1]
    exams[2].maps[0].values[10:40, 10:60] *= 0.3
    qualities = [visit["quality"] for visit in find_change(exams).record["visits"]]
    assert qualities[2] < 0.9
    assert np.median(qualities) > 0.93


def test_an_alignment_by_hand_outlasts_a_new_baseline():
    visits, exams = maps_of()
    first, second, third = (change := find_change(exams)).series.used[:3]
    by_hand = Alignment(first.key, **vars(rigid_of(visits[0], visits[2]).then(Rigid(0.05))))
    keep(change, baseline=second.date, alignments={third.key: by_hand})
    series = find_change(exams).series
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
    comparison = compare_rates(eyes[::-1])
    healthy, glaucoma = comparison.groups
    assert comparison.adjusted_for_age and (healthy.name, healthy.eyes, healthy.people) == ("healthy", 24, 12)
    assert glaucoma.difference_um_per_year == pytest.approx(-1, abs=0.35) and glaucoma.p_value < 0.001
    assert np.ptp(healthy.interval_um_per_year) / 2 == pytest.approx(2.07 * 0.4 / np.sqrt(12), rel=0.25)
    with pytest.raises(UserError, match="two or more groups"):
        compare_rates(eyes[:4])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
def test_the_gpu_gives_the_cpu_s_errors():
    differences = np.random.default_rng(0).normal(0, 4, (3, 50, 44))
    on_cpu, on_gpu = (load_model("", device)[0].error(differences) for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-3)
