import numpy as np
import pytest
import torch

from makers import small_exam
from oct_studio import api
from oct_studio.core.exam import Exam
from oct_studio.learn.weights import load_network
from oct_studio.simulate import make_eye, scan_eye
from oct_studio_plugins.enhance.digital import average_neighbours, compensate
from oct_studio_plugins.enhance.network import Enhancer
from oct_studio_plugins.enhance.train.losses import mean_ssim


def test_a_pixel_becomes_the_mean_of_its_eight_neighbours():
    image = np.zeros((5, 6), np.float32)
    image[2, 3] = 8
    assert average_neighbours(image)[1:4, 2:5].tolist() == [[1, 1, 1], [1, 0, 1], [1, 1, 1]]


def test_compensation_lifts_a_shadow():
    image = np.zeros((200, 40), np.float32)
    image[50:90] = 0.9
    image[60:, 10:14] *= 0.75
    lifted = compensate(image)
    assert image[70, 12] / image[70, 30] < 0.8 < 0.95 < lifted[70, 12] / lifted[70, 30] < 1.05


def test_the_enhancer_reproduces_the_digital_result_on_scans_it_has_not_seen(data):
    network, _ = load_network("enhance", "", Enhancer)
    paths = [*sorted((data / "peripapillary/val/img").iterdir())[::6], *sorted((data / "onh_exam").glob("OCT*"))[::6]]
    assert mean_ssim(network, [api.load(path).scans[0].grey(0) for path in paths]) >= 0.93


@pytest.mark.parametrize("method", ["network", "digital"])
def test_the_command_keeps_the_raw_pixels(command, tmp_path, method):
    api.save(small_exam(), tmp_path / "in.h5")
    for name in ("out.h5", "out.npy"):
        assert command("enhance", tmp_path / "in.h5", "--method", method, "-o", tmp_path / name)[0] == 0
    (scan,) = api.load(tmp_path / "out.h5").scans
    np.testing.assert_array_equal(scan.pixels, small_exam().scans[0].pixels)
    np.testing.assert_array_equal(scan.enhanced.pixels, np.load(tmp_path / "out.npy"))
    assert (scan.enhanced.pixels != scan.pixels).mean() > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
def test_cuda_agrees_with_the_cpu():
    exam = Exam([scan_eye(make_eye(1), "radial", size=(4, 300))])
    cpu, cuda = (api.enhance(exam, device=device).astype(int) for device in ("cpu", "cuda"))
    assert np.abs(cpu - cuda).max() <= 1
