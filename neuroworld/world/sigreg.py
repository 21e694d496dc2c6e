"""Sketched Isotropic Gaussian Regularisation (Eq. 8), and a measure of what it is to prevent."""

from typing import Any

import torch
from torch import Tensor

KNOTS, LAST_KNOT = 17, 3.0


class _CharacteristicFunction(torch.autograd.Function):
    """Weighted means of cos(t u) and sin(t u). Their gradient reuses the same waves."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, knots: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
        angles = u[:, None, :] * knots[:, None]  # (directions, knots, samples)
        cosine, sine = angles.cos(), angles.sin_()
        ctx.save_for_backward(cosine, sine, knots, share)
        return cosine @ share, sine @ share

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        cosine, sine, knots, share = ctx.saved_tensors
        real, imaginary = ((gradient * knots)[:, None] for gradient in gradients)
        return (imaginary @ cosine - real @ sine)[:, 0] * share, None, None


def sigreg(latents: Tensor, directions: int, counted: Tensor | None = None) -> Tensor:
    """Eq. 8: the Epps-Pulley statistic of (N, d) latents, averaged over random directions.

    It is about 1.052 for standard normal latents, and 0.402 N for constant ones. `counted` (N,)
    masks samples out.
    """
    with torch.autocast(latents.device.type, enabled=False):  # bfloat16 makes it spike
        latents = latents.float()
        weight = torch.ones_like(latents[:, 0]) if counted is None else counted.float()
        axes = torch.randn(directions, latents.shape[1], device=latents.device)
        projections = torch.nn.functional.normalize(axes, dim=1) @ latents.T
        knots = torch.linspace(0, LAST_KNOT, KNOTS, device=latents.device)
        count = weight.sum().clamp(min=1)
        real, imaginary = _CharacteristicFunction.apply(projections, knots, weight / count)
        normal = torch.exp(-(knots**2) / 2)
        distance = ((real - normal).square() + imaginary.square()) * normal
        # The integrand is even, so the negative knots double it.
        return 2 * count * torch.trapezoid(distance, knots).mean()


def effective_rank(latents: Tensor) -> float:
    """The exponential of the entropy of the (N, d) latents' variance spectrum; 0 if constant."""
    variances = torch.linalg.eigvalsh(torch.atleast_2d(latents.T.cov()).double()).clamp(min=0)
    if variances.sum() < 1e-10:
        return 0.0
    return float(torch.special.entr(variances / variances.sum()).sum().exp())
