"""Segmentation at the disc and in 3D: flattening, smoothing, the BMO, and what is left unknown."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from oct_studio import api
from oct_studio.api import Facts, Tissue
from oct_studio.core import surfaces
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.facts import complete
from oct_studio.core.geometry import Geometry, lay_out
from oct_studio.core.labels import LOW_CONFIDENCE, LabelSet, Source
from oct_studio_plugins.segment import tracing
from oct_studio_plugins.segment.band import cut_band, find_band
from oct_studio_plugins.segment.onh_net.volumes import relabel
from oct_studio_plugins.segment.opening import place_openings
from oct_studio_plugins.segment.postprocess import smooth, store
from oct_studio_plugins.segment.tracing import BRUCH, CHOROID_FLOOR, CONFIDENCE, ILM, LAMINA_FLOOR, MEMBRANE, RNFL_FLOOR
from oct_studio_plugins.segment.train.disc_labels import taper_layers
from oct_studio_plugins.segment.train.examples import allowed_tissues, bits

AXIAL_UM = 4.0
ROWS = (100, 125, 145, 185, 192, 240, 240)


def flat_traces(bscans, columns=200):
    traces = np.ones((bscans, tracing.FLOOR_SIGNAL + 1, columns), np.float32)
    traces[:, :CONFIDENCE], traces[:, tracing.DOUBT] = np.array(ROWS)[:, None], 0
    return traces


def open_up(trace, start, stop):
    """A cup, whose floor is at row 280, with a lamina below it."""
    trace[MEMBRANE, start:stop], trace[RNFL_FLOOR:LAMINA_FLOOR, start:stop] = -1, 280
    trace[LAMINA_FLOOR, start:stop] = 330


def geometry(pattern, bscans):
    return Geometry(lay_out(pattern, bscans, 200), 200)


@pytest.mark.parametrize("seed", range(4))
def test_a_circle_is_flattened_without_a_seam(seed):
    rng = np.random.default_rng(seed)
    top = 200 + rng.uniform(60, 120) * np.sin(np.arange(400) * 2 * np.pi / 400 + rng.uniform(0, 6))
    rows = np.arange(500)[:, None]
    images = torch.from_numpy((rows > top) & (rows < top + 80)).float()[None]
    starts, (height,) = find_band(images, 3.9, 32, "circle")
    assert np.ptp((cut_band(images, torch.from_numpy(starts), height)[0] > 0.5).byte().argmax(dim=0).numpy()) <= 5
    assert abs(starts[0, 0] - starts[0, -1]) < 3


def test_tilting_a_real_scan_keeps_its_rnfl(data):
    (scan,) = api.load(data / "vol/line_0.vol").scans
    grey = np.pad(scan.grey(0), ((100, 100), (0, 0)), "edge")
    shifts = np.rint(np.linspace(-90, 90, grey.shape[1])).astype(int)
    tilted = np.column_stack([np.roll(column, shift) for column, shift in zip(grey.T, shifts, strict=True)])
    level_px, tilted_px = (
        np.nanmean(api.segment(Exam([replace(scan, pixels=pixels[None], label_sets={})])).thickness_px(Tissue.RNFL))
        for pixels in (grey, tilted)
    )
    assert 3.87 * tilted_px == pytest.approx(3.87 * level_px, abs=1)


@pytest.mark.parametrize("seed", range(3))
def test_smoothing_removes_streaks_but_keeps_motion_and_a_narrow_wedge(seed):
    rng, true = np.random.default_rng(seed), flat_traces(60)
    true[28:32, RNFL_FLOOR] -= 12
    true[:, :CONFIDENCE] += rng.normal(0, 6, (60, 1, 1))
    noisy = true.copy()
    noisy[:, RNFL_FLOOR] += rng.normal(0, 1, (60, 1))
    errors = (smooth(noisy, False, AXIAL_UM, 30) - true)[:, :CONFIDENCE]
    assert errors[:, RNFL_FLOOR].std() < 0.75 * (noisy - true)[:, RNFL_FLOOR].std()
    assert errors[28:32, RNFL_FLOOR].mean() < 1.5
    assert np.abs(errors[:, [ILM, BRUCH]]).max() < 0.01


def test_an_rnfl_that_swallows_the_gcc_is_pointed_out_but_a_fovea_is_not():
    traces = flat_traces(2)
    traces[0, RNFL_FLOOR, 80:110] = ROWS[2]
    traces[1, [ILM, RNFL_FLOOR], 80:110] = [[ROWS[2] - 2], [ROWS[2]]]
    doubtful = smooth(traces, False, AXIAL_UM, None)[:, CONFIDENCE] < LOW_CONFIDENCE
    assert np.flatnonzero(doubtful).tolist() == list(range(80, 110))


def test_a_floor_in_the_dark_gives_no_choroid_and_keeps_the_rest():
    traces, labels = flat_traces(1), LabelSet.blank((1, 400, 200))
    traces[0, tracing.FLOOR_SIGNAL] = np.where(np.arange(200) < 100, 0.02, 0.22)
    store(smooth(traces, False, AXIAL_UM, None), labels, [0], AXIAL_UM)
    assert np.isnan(labels.thickness_px(Tissue.CHOROID)[0, :90]).all()
    assert (labels.thickness_px(Tissue.CHOROID)[0, 110:] == 48).all()
    assert (ROWS[:5] == labels.surfaces()[0, :CHOROID_FLOOR].T).all()


def test_the_real_choroid_has_no_floor_where_the_picture_is_black(data):
    pixels = api.load(data / "cube_spectralis").scans[0].pixels[55:100:20]
    labels = api.segment(complete(Exam([Scan.bare(pixels)]), Facts(3.872, 11.182, 600)))
    assert np.isnan(labels.thickness_px(Tissue.CHOROID)).mean() > 0.7
    assert np.isfinite(labels.thickness_px(Tissue.RPE)).mean() > 0.95


@pytest.mark.parametrize("stray", [0, 7, 23])
def test_a_stray_end_is_moved_onto_the_ring(stray):
    traces = flat_traces(24)
    for trace in traces:
        open_up(trace, 60, 140)
    traces[stray, MEMBRANE, 35:60] = -1
    ends = place_openings(traces, geometry("radial", 24), list(range(24)), AXIAL_UM)
    assert np.abs(ends - [[60, ROWS[4]], [140, ROWS[4]]]).max() < 1.6


def test_a_vessels_shadow_far_from_the_disc_is_no_opening():
    traces = flat_traces(60)
    for bscan in range(21, 40):
        half = round(40 * np.sqrt(1 - ((bscan - 30) / 10) ** 2))
        open_up(traces[bscan], 100 - half, 100 + half)
    traces[5, MEMBRANE, 30:50] = -1
    ends = place_openings(traces, geometry("raster", 60), list(range(60)), AXIAL_UM)
    assert np.flatnonzero(np.isfinite(ends).any(axis=(1, 2))).tolist() == list(range(21, 40))
    assert ends[30, :, 0] == pytest.approx([60, 140], abs=0.5)


@pytest.mark.parametrize(("dive", "column"), [(4, 60), (20, 40)])
def test_the_opening_lies_on_bruchs_membrane(dive, column):
    traces = flat_traces(1)
    open_up(traces[0], 60 - dive, 140)
    traces[0, MEMBRANE, :60] = 1
    (x, row), _ = place_openings(traces, geometry("line", 1), [0], AXIAL_UM)[0]
    assert x == pytest.approx(column, abs=0.6)
    assert row == traces[0, BRUCH, column - 1] == ROWS[4]
    assert (np.diff(traces[0, :CONFIDENCE], axis=0) >= 0).all()


def test_sclera_is_not_lamina():
    traces = flat_traces(1)
    open_up(traces[0], 60, 140)
    traces[0, RNFL_FLOOR:LAMINA_FLOOR, 120:140], traces[0, LAMINA_FLOOR, 10:20] = 200, 300
    place_openings(traces, geometry("line", 1), [0], AXIAL_UM)
    assert np.flatnonzero(traces[0, LAMINA_FLOOR] > traces[0, CHOROID_FLOOR]).tolist() == list(range(60, 120))


def test_layers_that_a_mask_cuts_off_are_tapered_to_the_opening():
    (trace,) = flat_traces(1)
    trace[RNFL_FLOOR:CONFIDENCE, 100:] = 280
    labels = surfaces.fill(trace[:CONFIDENCE], 400)
    allowed = allowed_tissues(labels)
    taper_layers(allowed, labels, (130, ROWS[4]), -1, (AXIAL_UM, 10))
    heights = (allowed[ROWS[0] : ROWS[3]] & bits(Tissue.RNFL) == 0).sum(axis=0)
    assert heights[100] == ROWS[3] - ROWS[1]
    assert heights[120] > heights[100] / 2
    assert (np.diff(heights[100:]) <= 0).all()
    assert not heights[130:].any()


def test_onh_net_is_flagged_where_it_disagrees_with_the_default_model():
    traces = flat_traces(1)[:, : CONFIDENCE + 1]
    labels = LabelSet.of(surfaces.fill(traces[:, :CONFIDENCE], 400), Source.MODEL)
    traces[0, RNFL_FLOOR:3, 50:100] += 12
    traces[0, RNFL_FLOOR:3, 150:] = 180
    relabel(labels, traces, AXIAL_UM)
    assert (labels.confidence[0, [20, 75, 175]] < LOW_CONFIDENCE).tolist() == [False, True, True]
    assert labels.gradable[0, [20, 75, 175]].tolist() == [True, True, False]


def test_the_real_layers_reach_the_opening(data):
    (scan,) = api.load(data / "onh_exam", Facts(3.87, 5.8)).scans
    labels = api.segment(complete(Exam([Scan.bare(scan.pixels[:24:4])]), Facts(3.87, 5.8, pattern="radial")))
    lines, columns = labels.surfaces(), (labels.bmo[..., 0] + np.array([-100, 100]) / 5.8).astype(int)
    heights_um = 3.87 * np.take_along_axis(lines[:, BRUCH - 1] - lines[:, RNFL_FLOOR], columns, axis=1)
    assert np.median(heights_um) > 50  # 100 µm outside it
