"""Each training command makes a model that `--model` reads. The runs are far too short to be good."""

import numpy as np
import pytest
import torch

from oct_studio import api, cli
from oct_studio.core.errors import Cancelled, UserError
from oct_studio.core.exam import Exam, Scan
from oct_studio.core.progress import quiet
from oct_studio.learn.cards import read_card
from oct_studio.learn.loop import fit
from oct_studio.learn.weights import load_network
from oct_studio.simulate import make_eye, scan_eye
from oct_studio_plugins.segment.model import build
from oct_studio_plugins.segment.train import recipe
from oct_studio_plugins.segment.train.onh_net import as_cube, train_onh_net


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path):
    def train(progress, checkpoint):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 3), torch.nn.Conv2d(3, 1, 1))

        def loss_at(step, done):
            x = torch.randn(4, 2, 5, 6, generator=torch.Generator().manual_seed(step))
            return (network(x) - x[:, :1, 1:-1, 1:-1]).square().mean()

        fit(network, loss_at, 300, progress, checkpoint, (0.03, 0.03))
        return network, loss_at(999, 1).item()

    def interrupt(fraction, message):
        if fraction > 0.9:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(interrupt, tmp_path / "checkpoint")
    seen = []
    (resumed, loss), (whole, _) = train(lambda *news: seen.append(news), tmp_path / "checkpoint"), train(quiet, None)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    assert len(seen) == 29 and loss < 0.05


def test_the_segmentation_recipe_runs_end_to_end(data, tmp_path):
    assert cli.main(["train", "segment", "--data", str(data), "--steps", "1", "-o", str(tmp_path / "mine")]) == 0
    labels = api.segment(api.load(data / "vol/circle.vol"), tmp_path / "mine")
    assert labels.author == "LayerNet (mine)" and "--steps 1 " in read_card(tmp_path / "mine").command
    assert cli.main(["train", "segment", "--data", str(data), "-o", str(tmp_path / "mine")]) == 1


def test_a_further_stage_can_end_at_the_mean_of_its_weights_and_the_first(data, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "train_network", lambda *arguments: arguments[-1])
    monkeypatch.setattr(recipe, "correct_rnfl_bias", lambda network, _: network.tissue.bias.data.add_(2))
    words = ["train", "segment", "--data", str(data), "--steps", "1", "--average", "-o", str(tmp_path / "mine")]
    assert cli.main(words) == 1
    assert cli.main([*words, "--model", "segment"]) == 0
    before, after = (load_network("segment", model, build)[0].tissue.bias for model in ("", tmp_path / "mine"))
    assert torch.allclose(after, before + 1, atol=1e-5)
    assert read_card(tmp_path / "mine").command.endswith("--force --average")


def test_onh_net_trains_its_members_and_then_only_its_ensembler():
    cpu = torch.device("cpu")
    cubes = [as_cube(scan_eye(make_eye(1), "disc", "spectralis", size=(49, 64)), cpu, enhanced=False)]
    network = train_onh_net(2, cubes, 2, cpu, quiet)
    counts = {int(m.num_batches_tracked) for m in network.modules() if isinstance(m, torch.nn.BatchNorm3d)}
    assert counts == {2} and network.ensembler.layers[-1].weight.abs().sum() > 0


def test_adapting_the_enhancer_improves_it_on_an_unfamiliar_look(tmp_path):
    pixels = scan_eye(make_eye(1), "macula", "spectralis", size=(16, 128)).pixels
    api.save(Exam([Scan.bare((255 * (pixels / 255) ** 0.3).astype(np.uint8))]), tmp_path / "odd.h5")
    assert cli.main(["train", "enhance", str(tmp_path / "odd.h5"), "--steps", "60", "-o", str(tmp_path / "mine")]) == 0
    after, before = map(float, read_card(tmp_path / "mine").figures[0]["value"].split(", from "))
    assert after > before
    assert api.enhance(api.load(tmp_path / "odd.h5"), tmp_path / "mine").shape == pixels.shape


def test_a_run_that_diverges_stops_and_saves_nothing(tmp_path):
    network = torch.nn.Linear(1, 1)
    with pytest.raises(UserError, match="diverged"):
        fit(network, lambda step, done: network.weight.sum() * torch.nan, 1, quiet, tmp_path / "checkpoint")
    assert not list(tmp_path.iterdir())
