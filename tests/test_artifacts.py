from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oct_studio.core.exam import ThicknessMap
from oct_studio.learn.public_maps import cirrus_eyes, topcon_eyes
from oct_studio.measure.artifacts import find_artifacts
from oct_studio.simulate import make_eye, map_eye


@cache
def wedge_map():
    return map_eye(make_eye(3, "glaucoma", side="OD", defect="wedge", severity=0.7), shape=(190, 210)).measured


def changed(thickness_map, where, values):
    return replace(thickness_map, values=np.where(where, values, thickness_map.values).astype(np.float32))


def box(top, bottom, left, right):
    mask = np.zeros(wedge_map().values.shape, bool)
    mask[top:bottom, left:right] = True
    return mask


def test_thin_tissue_is_no_artifact():
    assert (wedge_map().values < 50).mean() > 0.2
    assert find_artifacts(wedge_map()).ratio == 0


@given(
    st.integers(0, 170),
    st.integers(0, 170),
    st.integers(2, 50),
    st.integers(15, 90),
    st.sampled_from([(0, 0), (0.3, 0), (0.5, 0), (0, 4), (1, 90), (2, 0)]),
)
def test_a_sharp_patch_is_found_to_the_pixel(top, left, height, width, reading):
    clean = wedge_map()
    patch = box(top, top + height, left, left + width) & np.isfinite(clean.values)
    artifacts = find_artifacts(changed(clean, patch, reading[0] * clean.values + reading[1]))
    assert not (artifacts.mask & ~patch).any()
    assert (patch & ~artifacts.mask).sum() <= 0.02 * patch.sum() + 24


def test_the_sound_side_of_a_band_stays_sound_even_if_it_is_the_smaller():
    clean = wedge_map()
    band = box(20, 130, 0, 210) & np.isfinite(clean.values)
    assert np.array_equal(find_artifacts(changed(clean, band, 0.2 * clean.values)).mask, band)


@pytest.mark.parametrize("angle_deg", [-130, 50, 115])
def test_a_wedge_with_sharp_sides_is_no_artifact_even_where_a_gap_cuts_it(angle_deg):
    healthy = map_eye(make_eye(3, side="OD"), shape=(190, 210)).measured
    y, x = np.indices((190, 210))
    wedge = np.abs(np.degrees(np.arctan2((95 - y) / 190, (x - 105) / 210)) - angle_deg) < 9
    gap = box(35, 45, 0, 210) | box(145, 155, 0, 210)
    diseased = changed(healthy, wedge, 15 + 0.25 * healthy.values)
    assert not find_artifacts(diseased).mask.any()
    assert np.array_equal(find_artifacts(changed(diseased, gap, 0)).mask, gap)


def test_a_patch_of_noise_is_found_whole():
    patch, noise = box(20, 50, 30, 80), np.random.default_rng(0).uniform(5, 150, wedge_map().values.shape)
    artifacts = find_artifacts(changed(wedge_map(), patch, noise)).mask
    assert artifacts[patch].mean() > 0.98
    assert (artifacts & ~patch).sum() < 0.05 * patch.sum()


def test_a_sliver_inside_a_gap_is_an_artifact_only_if_it_reads_far_too_little():
    gap, sliver = box(20, 40, 0, 210), box(24, 25, 30, 90)
    assert not find_artifacts(changed(wedge_map(), gap & ~sliver, 0)).mask[sliver].any()
    assert find_artifacts(changed(changed(wedge_map(), gap, 0), sliver, 2)).mask[sliver].all()


def test_a_blink_across_the_disc_leaves_the_disc_spared_and_centred():
    whole, blinked = find_artifacts(wedge_map()), find_artifacts(changed(wedge_map(), box(85, 105, 0, 210), 0))
    assert (whole.spared & blinked.mask).sum() < 0.06 * whole.spared.sum()
    assert blinked.disc == pytest.approx(whole.disc, abs=1)


def test_nan_away_from_the_disc_is_missing_data_but_negative_codes_are_spared():
    patch, border = box(10, 30, 10, 40), box(189, 190, 0, 210)
    artifacts = find_artifacts(changed(changed(wedge_map(), patch, np.nan), border, -1))
    assert np.array_equal(artifacts.mask, patch)
    assert artifacts.ratio == pytest.approx(patch.sum() / (np.isfinite(wedge_map().values) & ~border).sum())


@pytest.mark.parametrize("value, ratio", [(0, 1), (np.nan, 0), (-1, 0), (80, 0)])
def test_a_map_of_one_value(value, ratio):
    assert find_artifacts(ThicknessMap(np.full((40, 50), value, np.float32), (6, 6))).ratio == ratio


def test_real_clean_maps_are_left_alone(data):
    for eye in [*cirrus_eyes(data), *topcon_eyes(data)[:2]]:
        assert find_artifacts(eye.rnfl).ratio < 0.005


def test_the_zeros_of_a_real_cup_and_fovea_are_spared_in_either_eye(data):
    right = topcon_eyes(data)[6].rnfl
    assert (right.values == 0).mean() > 0.02
    for one in (right, replace(right, values=right.values[:, ::-1])):
        assert not find_artifacts(one).mask[one.values == 0].any()
