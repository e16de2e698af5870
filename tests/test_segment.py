"""The shipped segmentation models, on real scans and on simulated eyes with known truth."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from oct_studio import api
from oct_studio.api import Facts, Tissue, UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.facts import complete
from oct_studio.core.surfaces import fill_partial
from oct_studio.learn import device as devices
from oct_studio.learn.cards import model_folder, read_card, shipped_models
from oct_studio.learn.weights import load_network
from oct_studio.measure.structure.thickness import thickness
from oct_studio.simulate import TRUTH, Flaws, make_eye, scan_eye
from oct_studio_plugins.segment.band import cut_band, find_band
from oct_studio_plugins.segment.decode import ordered_surfaces
from oct_studio_plugins.segment.model import build, load_model
from oct_studio_plugins.segment.network import Design
from oct_studio_plugins.segment.onh_net.network import FULL_WIDTH, OnhNet
from oct_studio_plugins.segment.train import crops
from oct_studio_plugins.segment.train.calibration import scale_temperature
from oct_studio_plugins.segment.train.evaluate import overlap, peripapillary_dice
from oct_studio_plugins.segment.train.examples import ANY, Pool, allowed_tissues, bits, example, labelled
from oct_studio_plugins.segment.train.losses import dice_loss, partial_loss

SEED = 70_000


def simulated(pattern, look="spectralis", eye=None, **choices):
    eye = eye or make_eye(SEED)
    scan = scan_eye(eye, pattern, look, **choices)
    return Exam([scan], Details(eye=eye.side)), scan.label_sets.pop(TRUTH)


def test_dice_on_real_scans_of_other_people(data):
    network, card = load_model("", torch.device("cpu"))
    mean = peripapillary_dice(network, data / "peripapillary/val")["mean"]
    assert mean >= 0.865
    assert float(card.figures[0]["value"].split()[1].rstrip(",")) == pytest.approx(mean, abs=0.002)


def test_segment_then_measure_agrees_with_the_device(command, data, tmp_path):
    assert command("segment", data / "vol/circle.vol", "-o", tmp_path / "circle.h5")[0] == 0
    _, (ours,), _ = command("measure", tmp_path / "circle.h5")
    _, (device,), _ = command("measure", tmp_path / "circle.h5", "--label-set", "Device")
    assert "LayerNet" in ours["labelled_by"] and ours["gradable"]
    assert ours["rnfl_global_um"] == pytest.approx(110.9, abs=5)
    assert device["rnfl_global_um"] == pytest.approx(110.9, abs=0.2)


def test_the_real_radials_have_every_tissue_in_order_and_an_opening(data):
    labels = api.segment(api.load(data / "onh_exam", Facts(3.87, 5.8)))
    assert labels.volume.shape == (27, 496, 768)
    assert set(np.unique(labels.volume)) >= set(range(1, 9))
    assert all(labels.traced(bscan)[1].all() for bscan in range(27))
    assert np.isfinite(labels.surfaces()[:, :5]).mean() > 0.97
    widths_um = np.diff(labels.bmo[:24, :, 0]) * 5.8
    assert ((widths_um > 1400) & (widths_um < 2100)).all() and np.isnan(labels.bmo[24:]).all()
    peer = np.isin(np.load(data / "peer_labels/onh_exam.npz")["labels"][:24], (1, 5))
    above_um = 3.87 * np.where(peer.any(axis=1), peer.argmax(axis=1) - labels.surfaces()[:24, 0], np.nan)
    assert np.nanmax(above_um[:, np.r_[:230, 540:768]]) < 40  # Beside the disc, the ILM stays out of the vitreous.


@pytest.mark.parametrize("size", [(768, 496), (300, 1024), (1500, 300)])
def test_a_scan_without_a_scale_is_segmented_at_its_own_size(data, size):
    (scan,) = api.load(data / "vol/line_0.vol").scans
    bare = Exam([Scan.bare(np.asarray(Image.fromarray(scan.grey(0)).resize(size))[None])])
    predicted = np.nanmean(api.segment(bare).surfaces()[0, [0, 4]], axis=1) * 496 / size[1]
    with_scale = api.segment(Exam([scan]))
    assert predicted == pytest.approx(np.nanmean(with_scale.surfaces()[0, [0, 4]], axis=1), abs=1)
    assert predicted[0] == pytest.approx(np.nanmean(scan.label_sets["Device"].surfaces()[0, 0]), abs=1)
    assert api.measure(bare).rnfl_map_um is None


def test_a_mirrored_scan_gets_mirrored_labels(data):
    exam = api.load(data / "vol/line_0.vol")
    mirrored = Exam([replace(exam.scans[0], pixels=exam.scans[0].pixels[..., ::-1], label_sets={})])
    assert (api.segment(exam).volume == api.segment(mirrored).volume[..., ::-1]).mean() > 0.99999


def test_labels_do_not_rest_on_the_size_of_the_batch(data, monkeypatch):
    pixels = api.load(data / "cube_spectralis").scans[0].pixels[::3, :, :256]
    predicted = []
    for batch in (100_000, 24_000_000):
        monkeypatch.setitem(devices._BATCH_PIXELS, "cpu", batch)
        predicted.append(api.segment(complete(Exam([Scan.bare(pixels)]), Facts(3.87, 11.2, 90))).volume)
    assert (predicted[0] == predicted[1]).mean() > 0.99999


def test_white_registration_wedges_change_little(data):
    exam = api.load(data / "vol/circle.vol")
    grey = exam.scans[0].grey(np.s_[:]).copy()
    rows, columns = np.indices(grey.shape[1:])
    grey[0, (rows < 25 - columns / 20) | (rows > 495 - columns / 10)] = 255
    wedged = Exam([replace(exam.scans[0], pixels=grey, label_sets={})])
    api.segment(exam)
    assert api.measure(wedged).rnfl_global_um == pytest.approx(api.measure(exam).rnfl_global_um, abs=1)


@pytest.mark.parametrize("look", ["spectralis", "cirrus", "rtvue", "topcon"])
def test_a_very_thin_rnfl_and_its_gcc_keep_their_thickness(look):
    exam, truth = simulated("circle", look, make_eye(SEED, "glaucoma", severity=1, defect="diffuse"))
    predicted, scan = api.segment(exam), exam.scans[0]
    for tissue in (Tissue.RNFL, Tissue.GCC):
        assert np.nanmean(thickness(scan, predicted, tissue) - thickness(scan, truth, tissue)) == pytest.approx(
            0, abs=4
        )


@pytest.mark.parametrize("kind", ["blank", "noise", "upside down", "fundus"])
def test_what_is_not_a_readable_scan_gets_no_number(data, kind):
    grey = api.load(data / "vol/circle.vol").scans[0].grey(0)
    pixels = {
        "blank": np.zeros_like(grey),
        "noise": np.random.default_rng(0).integers(0, 255, grey.shape, np.uint8),
        "upside down": grey[::-1],
        "fundus": api.load(data / "vol/circle.vol").localizer[:496],
    }[kind]
    predicted = api.measure(complete(Exam([Scan.bare(pixels[None])]), Facts(3.87, 14.7, pattern="circle")))
    assert not predicted.gradable and predicted.rnfl_global_um is None and np.isnan(predicted.rnfl_map_um).mean() > 0.8


def test_a_fold_is_ungradable_and_the_rest_is_not():
    exam, truth = simulated("radial", eye=make_eye(SEED, axial_length_mm=29), flaws=Flaws(fold_um=350), size=(4, 768))
    predicted = api.segment(exam)
    assert 0.05 < (~truth.gradable).mean() < 0.9
    assert predicted.gradable[~truth.gradable].mean() < 0.15 and predicted.gradable[truth.gradable].mean() > 0.85


def test_a_disc_cube_gives_its_true_quadrants():
    exam, truth = simulated("disc", "cirrus", size=(100, 200))
    predicted = api.measure(exam)
    exam.scans[0].label_sets[TRUTH] = truth
    assert predicted.rnfl_quadrants_um == pytest.approx(api.measure(exam, TRUTH).rnfl_quadrants_um, abs=4)


def test_onh_net_segments_cubes_and_declines_other_scans():
    exam, truth = simulated("disc", "spectralis", size=(49, 96))
    predicted = api.segment(exam, "onh-net")
    assert "ONH-Net" in predicted.author and overlap(predicted.volume, truth.volume)[0].mean() > 0.8
    with pytest.raises(UserError, match="needs a cube"):
        api.segment(simulated("circle")[0], "onh-net")


def test_onh_net_at_full_width_has_the_papers_size():
    with torch.device("meta"):
        network = OnhNet(FULL_WIDTH, (1, 1, 1))
    sizes = [sum(p.numel() for p in part.parameters()) / 1e6 for part in (*network.members, network.ensembler)]
    assert sizes == pytest.approx([7.2, 7.2, 12.4, 2.06], rel=0.05)


@pytest.mark.parametrize("seed", range(8))
def test_the_band_holds_a_curved_retina_and_is_thinner_bent(seed):
    rng = np.random.default_rng(seed)
    x, rows = np.linspace(-1, 1, rng.integers(150, 400)), np.arange(600)[:, None]
    top = 150 + rng.uniform(-60, 60) * x + rng.uniform(90, 200) * x**2
    images = torch.from_numpy((rows > top) & (rows < top + 80)).float()[None]
    heights = []
    for curve in ("level", "line"):
        starts, (height,) = find_band(images, 3.9, 32, curve)
        band = cut_band(images, torch.from_numpy(starts), height)
        assert band.sum(dim=1).numpy() == pytest.approx(images.sum(dim=1).numpy(), abs=1e-3) and height % 32 == 0
        assert (band[0] > 0.5).byte().argmax(dim=0).numpy() + starts[0] == pytest.approx(top + 0.5, abs=1.01)
        heights.append(height)
    assert heights[1] <= 192 < heights[0]


def test_crops_keep_their_labels_on_their_pixels_and_follow_the_pools_in_order():
    labels = np.repeat([1, 2, 3, 4, 5, 6, 8], [150, 20, 20, 50, 8, 50, 202]).astype(np.uint8)[:, None].repeat(300, 1)
    grey = np.where((labels > 1) & (labels < 8), 200, 10).astype(np.uint8)
    retina = example(grey, allowed_tissues(labels), np.ones(300), 3.9, 20)
    unreadable = example(grey, allowed_tissues(labels), np.zeros(300), 3.9, 20)
    cropper = crops.Cropper([Pool(3, [retina]), Pool(1, [unreadable])], Design(), torch.device("cpu"), 32)
    images, allowed, flags = cropper(1)
    assert not torch.equal(images, cropper(2)[0]) and torch.equal(images, cropper(1)[0])
    assert (allowed[24:] == ANY).all() and (flags[24:, 0] == 0).all() and (flags[:24, 0] == 1).float().mean() > 0.5
    bright = images[:, 0] > 0.4
    assert bright[allowed == bits(Tissue.RNFL)].float().mean() > 0.93
    assert bright[allowed == bits(Tissue.VITREOUS)].float().mean() < 0.02


def test_examples_that_do_not_all_fit_take_turns(monkeypatch):
    flat = np.ones((300, 100), np.uint8)
    examples = [example(flat, flat * bits(tissue), np.ones(100), 3.9, 20) for tissue in range(2, 6)]
    monkeypatch.setattr(crops, "_MOST_BYTES", 3 * flat.size)
    cropper = crops.Cropper([Pool(1, examples)], Design(), torch.device("cpu"), 20, (32, 32))
    seen = [set(cropper(step)[1].unique().tolist()) - {ANY} for step in range(40)]
    assert {len(one) for one in seen} == {1} and len(set().union(*seen)) == 4


@pytest.mark.parametrize("seed", range(5))
def test_decoding_finds_the_best_ordered_labelling(seed):
    logits = 300 * torch.randn(1, 8, 4, 1, generator=torch.Generator().manual_seed(seed))
    orders = itertools.combinations_with_replacement(range(8), 4)
    best = np.array(max(orders, key=lambda order: float(logits[0, order, range(4), 0].sum())))
    # Scores this sharp that agree with the best order leave nothing to refine.
    logits[0, best, range(4), 0] += 1e4
    assert ordered_surfaces(logits)[0][0, :, 0].tolist() == [(best <= k).sum() for k in range(7)]


def test_decoding_overrules_a_pixel_that_is_out_of_order():
    wanted = torch.tensor([0] * 6 + [1] * 6 + [2] * 6 + [1] + [2] * 5 + [7] * 6)
    logits = 20.0 * torch.nn.functional.one_hot(wanted, 8).T[None, :, :, None]
    assert ordered_surfaces(logits)[0][0, :, 0].tolist() == pytest.approx([6, 12, 24, 24, 24, 24, 24], abs=0.01)


def test_a_partial_label_accepts_any_of_its_tissues():
    logits = 30.0 * torch.nn.functional.one_hot(torch.tensor(2), 8)[None, :, None, None].expand(1, 8, 30, 4)

    def loss(allowed):
        return partial_loss(logits, torch.full((1, 30, 4), allowed, dtype=torch.uint8)).item()

    assert loss(bits(Tissue.RNFL, Tissue.GCC)) == pytest.approx(0, abs=1e-4) and loss(ANY) == 0
    assert loss(bits(Tissue.RNFL, Tissue.VITREOUS)) > 5


def test_dice_counts_a_thin_layer_as_a_thick_one_and_ignores_what_is_unsure():
    def loss(true_rows, predicted_rows, unsure=slice(0)):
        truth, predicted = (
            torch.tensor([0, 1, 7]).repeat_interleave(torch.tensor(r)) for r in (true_rows, predicted_rows)
        )
        allowed = (1 << truth).byte()[None, :, None].repeat(1, 1, 20)
        allowed[:, unsure] = bits(Tissue.RNFL, Tissue.NOISE)
        return dice_loss(
            30.0 * torch.nn.functional.one_hot(predicted, 8).T[None, :, :, None].expand(1, 8, -1, 20), allowed
        )

    assert loss((10, 4, 86), (10, 4, 86)) == pytest.approx(0, abs=1e-4)
    for thick in (4, 40):  # Half of one of five layers is predicted.
        assert loss((10, thick, 90 - thick), (10, thick // 2, 90 - thick // 2)) == pytest.approx(1 / 15, rel=0.05)
    assert loss((10, 4, 86), (10, 9, 81), unsure=slice(14, 20)) == pytest.approx(0, abs=1e-4)


def test_tempering_takes_back_sureness_that_the_crops_do_not_bear_out():
    exam, truth = simulated("circle")
    scan = exam.scans[0]
    pools = [Pool(1, [labelled(scan.pixels[0], truth, 0, *scan.geometry.spacing_um[1:])])]
    cropper, sizes = crops.Cropper(pools, Design(), torch.device("cpu"), 2), []
    for sureness in (2, 3):
        network = load_network("segment", "segment", build)[0].requires_grad_(False)
        for weights in network.tissue.parameters():
            weights *= sureness
        scale_temperature(network, cropper)
        sizes.append(network.tissue.weight.norm().item())
    assert sizes[0] == pytest.approx(sizes[1], rel=0.12)


def test_tempering_learns_nothing_from_two_lines():
    exam, truth = simulated("circle")
    scan, lines = exam.scans[0], truth.surfaces()[0] - 3
    lines[[1, 2, 3, 5, 6]] = np.nan
    truth.volume[0] = fill_partial(lines, scan.shape[1])
    pools = [Pool(1, [labelled(scan.pixels[0], truth, 0, *scan.geometry.spacing_um[1:])])]
    network = load_network("segment", "segment", build)[0]
    before = network.tissue.weight.clone()
    scale_temperature(network, crops.Cropper(pools, Design(), torch.device("cpu"), 2))
    assert torch.equal(network.tissue.weight, before)


def test_running_out_of_gpu_memory_shrinks_the_batch():
    def run(batch):
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        return np.array(batch)

    assert list(devices.in_batches(run, range(20), 1000, torch.device("cuda"))) == list(range(20))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
@pytest.mark.parametrize("model", ["", "onh-net"])
def test_cuda_agrees_with_the_cpu(model):
    exam, _ = simulated("disc", "cirrus", size=(64, 200))
    cpu, cuda = (api.segment(exam, model, device).volume.copy() for device in ("cpu", "cuda"))
    assert (cpu == cuda).mean() >= 0.999


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_with_little_memory_gives_the_same_labels():
    exam, _ = simulated("disc", "cirrus")
    roomy, failures = api.segment(exam, device="cuda").volume.copy(), torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(400e6 / torch.cuda.mem_get_info()[1])
    try:
        assert (api.segment(exam, device="cuda").volume == roomy).mean() >= 0.999
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


def test_every_shipped_model_says_what_it_is():
    cards = [read_card(folder) for folder in shipped_models()]
    assert {card.task for card in cards} >= {"segment", "enhance"}
    assert all(
        card.data and card.figures and card.limits and card.command.startswith("oct-studio train") for card in cards
    )


def test_a_damaged_or_mistaken_model_gets_a_plain_message(tmp_path):
    exam, _ = simulated("circle")
    folder = shutil.copytree(model_folder("segment"), tmp_path / "model")
    (folder / "weights.safetensors").write_bytes(b"broken")
    for model, message in ((folder, "damaged"), ("enhance", "is for enhance"), (tmp_path, "is not a model")):
        with pytest.raises(UserError, match=message):
            api.segment(exam, model)
