import pytest
import torch

from neuroworld.world import ldl
from neuroworld.world.ldl import effective_rank


def sigreg(latents, directions, counted=None):
    everything = torch.ones(len(latents), dtype=bool)
    return ldl.sigreg(latents, directions, everything if counted is None else counted)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("count", [16, 320])
def test_standard_normal_latents_score_1_052_at_any_batch_size(count):
    scores = [sigreg(torch.randn(count, 256), 128) for _ in range(80)]
    assert torch.stack(scores).mean() == pytest.approx(1.052, abs=0.03)


@pytest.mark.parametrize("count", [16, 128])
def test_zero_latents_score_0_402_a_sample(count):
    assert sigreg(torch.zeros(count, 8), 4) / count == pytest.approx(0.402, abs=5e-4)


def test_gaussian_latents_score_lowest_and_have_the_highest_rank():
    gaussian, line = torch.randn(512, 16), torch.randn(512, 1) * torch.ones(16)
    constant = torch.ones(512, 16)
    assert 10 * sigreg(gaussian, 256) < min(sigreg(line, 256), sigreg(constant, 256))
    ranks = [effective_rank(latents) for latents in (gaussian, line, constant)]
    assert ranks == pytest.approx([16, 1, 0], abs=0.4)


def test_value_and_gradient_equal_the_formula_written_out_on_the_counted_samples():
    latents = (2 * torch.randn(40, 6)).requires_grad_()
    torch.manual_seed(1)
    ours = sigreg(latents, 32, torch.arange(40) < 30)
    torch.manual_seed(1)
    axes = torch.randn(32, 6)
    knots = torch.linspace(0, 3, 17)
    weights, normal = torch.tensor([3 / 16, *[3 / 8] * 15, 3 / 16]), torch.exp(-(knots**2) / 2)
    angles = (latents[:30] @ (axes / axes.norm(dim=1, keepdim=True)).T)[..., None] * knots
    distance = (angles.cos().mean(0) - normal) ** 2 + angles.sin().mean(0) ** 2
    plain = 30 * (distance @ (weights * normal)).mean()
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(value, latents)[0] for value in (ours, plain)))
