"""Fields over time: which tests count, events, the permutation test and the projection."""

from dataclasses import replace

import numpy as np
import pytest

from oct_studio.core.field import VisualField
from oct_studio.core.patient import EyeRecord
from oct_studio.formats.fields import read_fields
from oct_studio.measure.perimetry.events import Flag
from oct_studio.measure.perimetry.field_normals import normal_db
from oct_studio.measure.perimetry.permutation import permutation_p
from oct_studio.measure.perimetry.series import follow
from oct_studio_plugins.field import progression

ARCUATE = [10, 11, 12, 13, 18, 19, 20, 21]


def series(losses_db, points=ARCUATE, seed=0, noise_db=1.0):
    """Yearly tests from the age of 60, in which those points have lost so much."""
    rng, fields = np.random.default_rng(seed), []
    for year, loss in enumerate(losses_db):
        thresholds = normal_db("24-2", 60 + year) + rng.normal(0, noise_db, 54)
        thresholds[points] -= loss
        fields.append(
            VisualField("24-2", thresholds.clip(-2), np.full(54, np.nan), "OD", "P", 60 + year, f"{2010 + year}-01-01")
        )
    return fields


def test_a_step_is_possible_on_its_second_test_and_likely_on_its_third():
    followed = follow(series([0, 0, 0, 12, 12, 12]))
    assert [events.level for events in followed.events] == ["none", "none", "possible", "likely"]
    assert np.flatnonzero(followed.events[-1].flags == Flag.WORSE_THRICE).tolist() == ARCUATE
    assert follow(series([0, 0, 12, 12, 0, 12])).event_level == "none"


def test_blind_points_are_out_of_range_and_cataract_is_no_event():
    assert np.flatnonzero(follow(series([28] * 3)).events[0].flags == Flag.OUT_OF_RANGE).tolist() == ARCUATE
    assert follow(series([0, 0, 4, 5, 6], slice(None))).event_level == "none"


@pytest.mark.parametrize("losses", [[0, 1.5, 3, 4.5, 6, 7.5], [0, 0, 0, 0, 0, 0, 0, 0, 9, 9]])
def test_the_permutation_test_finds_steady_and_sudden_loss_but_not_gain(losses):
    assert follow(series(losses)).p_value < 0.03
    assert follow(series(losses[::-1])).p_value > 0.5


@pytest.mark.parametrize("count", [4, 7])
def test_one_stable_series_in_twenty_is_called_progressing_even_with_one_bad_last_test(count):
    rng, years = np.random.default_rng(0), np.arange(count) / 2
    p_values = []
    for number in range(200):
        total_db = rng.standard_t(4, (count, 52)) + rng.normal(0, 0.7, (count, 1))
        total_db[-1] -= 8 if number < 10 else 0
        p_values.append(permutation_p(years, total_db))
    assert np.mean(np.less(p_values, 0.05)) < 0.08


def test_every_test_that_does_not_count_has_its_reason():
    fields = series([0] * 8)
    fields[3] = replace(fields[3], false_positives=0.4)
    copy, undated = replace(fields[4], date="2020-05-05"), replace(fields[5], date=None)
    followed = follow([copy, undated, *fields[::-1]])
    assert followed.fields == [fields[n] for n in (0, 1, 2, 4, 5, 6, 7)]
    assert followed.left_out == {
        fields[3]: "It is unreliable.",
        copy: "It is a copy of another test.",
        undated: "It has no date.",
    }


def test_a_new_baseline_ends_an_old_loss_and_a_short_series_has_no_trend():
    fields = series([0, 0, 5, 10, 10, 10, 10, 10])
    assert follow(fields).event_level == "likely"
    assert progression.followed(fields, EyeRecord(field_baseline="2013-01-01")).series.event_level == "none"
    short = follow(fields[:3])
    assert (short.p_value, short.md_trend, short.projection) == (None, None, None)
    assert follow([]).event_level is None


def test_a_change_of_normal_values_is_no_loss():
    fields = series([0] * 6)
    later = [replace(f, deviation_db=f.threshold_db - normal_db("24-2", f.age) - 1.5) for f in fields[3:]]
    assert follow(fields[:3] + later).md_trend.slope == pytest.approx(follow(fields).md_trend.slope)


def test_the_projection_follows_the_line_to_an_age():
    projection = follow(series(range(7), slice(None), noise_db=0.1)).projection
    assert projection.age == pytest.approx(71, abs=0.1)
    assert projection.md_db == pytest.approx(-11, abs=0.2)
    assert projection.md_interval_db[0] < projection.md_db < projection.md_interval_db[1]


def test_the_real_long_series_progresses_in_both_eyes(data):
    fields = read_fields(data / "fields" / "series_24-2.csv", point_order="right-eye")
    for eye in ("OD", "OS"):
        followed = follow([field for field in fields if field.eye == eye])
        assert followed.p_value < 0.01
        assert followed.md_trend.interval[1] < 0
