"""Every network runs and trains on a second device, here a stand-in. Tests named `cuda` need a real one."""

from functools import partial

import numpy as np
import pytest
import torch

from oct_studio import api
from oct_studio.core.errors import UserError
from oct_studio.core.exam import Details, Exam, Scan
from oct_studio.core.facts import Facts, complete
from oct_studio.core.progress import quiet
from oct_studio.learn import device as devices
from oct_studio.learn.loop import BatchSize, fit
from oct_studio.simulate import TRUTH, make_eye, map_eye, scan_eye, simulate_exams
from pretend_gpu import PretendGpu


@pytest.fixture
def gpu(monkeypatch):
    with PretendGpu(monkeypatch) as pretend:
        yield pretend
    assert pretend.used


def test_the_stand_in_refuses_what_cuda_does(gpu):
    there = torch.ones(3, device="cuda") * 2
    assert there.device.type == "cuda" and there.cpu().numpy().tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="two devices"):
        there + torch.ones(3)
    with pytest.raises(TypeError):
        there.numpy()


@pytest.mark.parametrize("model", ["", "onh-net"])
def test_segmenting(gpu, model):
    pixels = scan_eye(make_eye(5), "macula", "spectralis", size=(48, 128)).pixels[..., :24]
    exams = (complete(Exam([Scan.bare(pixels)]), Facts(3.87, 40, 40)) for _ in range(2))
    there, here = (api.segment(exam, model, device).volume for exam, device in zip(exams, ("cuda", "cpu"), strict=True))
    assert (there == here).mean() >= 0.999 and len(np.unique(there)) >= 7


@pytest.mark.parametrize("plugin", ["fill", "classify", "field"])
def test_reading_a_map(gpu, plugin):
    def values(device):
        exam = Exam([], Details("OD", age=60), maps=[map_eye(make_eye(5, side="OD"), failures=("blink",)).measured])
        return {key: value for key, value in api.run(plugin, exam, device=device).values.items() if key != "device"}

    assert values("cuda") == values("cpu")


def test_change(gpu):
    visits = [exam for _, exam in simulate_exams("series", "glaucoma", 1, 3, visits=4)]
    assert api.change(visits, device="cuda").p_value == api.change(visits, device="cpu").p_value


@pytest.mark.parametrize(
    ("plugin", "options"),
    [("segment", {}), ("segment", {"from_scratch": True}), ("enhance", {}), ("fill", {}), ("change", {})],
)
def test_training(gpu, plugin, options, tmp_path):
    if plugin in ("fill", "change"):
        series = simulate_exams("series", "healthy", 20 if plugin == "change" else 2, 3, visits=4, artifacts=False)
        exams = [exam for _, exam in series]
    else:
        exams = [Exam([scan_eye(make_eye(5), "radial", "spectralis", size=(8, 128))])]
        exams[0].scans[0].label_sets[TRUTH].reviewed[:] = True
    card = api.train(plugin, exams, tmp_path / "mine", steps=2, device="cuda", **options)
    assert "--steps 2" in card.command


@pytest.mark.parametrize("fault", ["no kernel image is available", "differ"])
def test_auto_passes_over_a_gpu_that_cannot_run(gpu, monkeypatch, request, fault):
    def convolve(image, kernel, real=torch.conv2d):
        if image.device.type == "cuda" and fault != "differ":
            raise RuntimeError(f"CUDA error: {fault}\nFor debugging...")
        return real(image, kernel) + (image.device.type == "cuda")

    devices.device_problem.cache_clear()
    request.addfinalizer(devices.device_problem.cache_clear)
    monkeypatch.setattr(torch, "conv2d", convolve)
    assert devices.choose_device("auto").type == "cpu"
    assert fault in devices.why_not_gpu()
    with pytest.raises(UserError, match=fault):
        devices.choose_device("cuda")


def test_training_halves_its_batch_until_it_fits():
    network, batch = torch.nn.Linear(1, 1), BatchSize(16)

    def loss_at(step, done, fits=5):
        if batch.count > fits:
            raise torch.OutOfMemoryError
        return network(torch.ones(batch.count, 1)).square().mean()

    fit(network, loss_at, 3, quiet, batch=batch)
    assert batch.count == 4
    with pytest.raises(UserError, match="too little free memory"):
        fit(network, partial(loss_at, fits=0), 3, quiet, batch=batch)
