"""100-step rollouts with the KV cache, against recomputing the whole history at each step."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from benchmarks.harness import Comparison, measure
from benchmarks.synthetic import Study, simulate
from neuroworld.evaluation import protocol
from neuroworld.training.corpus import Query
from neuroworld.training.settings import Transformer
from neuroworld.world.model import WorldModel
from neuroworld.world.settings import Dynamics

STEPS = 100
SIZES = {"small": (267, 64, 64), "large": (1000, 384, 32)}  # parcels, width, rollouts


def uncached(world: WorldModel, query: Query) -> Tensor:
    """Eq. 11 as written: each step runs the model over all the steps so far."""
    latents = world.encoder(query.prefix)
    for _ in range(query.horizon):
        bins = query.history_tr + latents.shape[1]
        so_far = replace(query, stimulus=query.stimulus[:, :bins], shown=query.shown[:, :bins])
        latents = torch.cat([latents, world.teacher_forced(latents, so_far)[:, -1:]], 1)
    return latents[:, -query.horizon :]


@torch.no_grad()
def compare(size: Literal["small", "large"], scratch: Path) -> list[Comparison]:
    parcels, width, count = SIZES[size]
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    test = simulate(Study(subjects=1, parcels=parcels, features=128, volumes=400))["test"]
    settings = Dynamics(latents=parcels, transformer=Transformer(width=width))
    world = WorldModel(test.info, settings).to(device).eval()
    for weights in world.parameters():
        weights.normal_(std=0.3 / parcels**0.5)
    requests = [protocol.Request(0, seed, 1, STEPS) for seed in range(count)]
    query = protocol.query_for(test, requests, world.history_tr, device)
    world.roll_out(query)
    ours = measure(lambda: world.roll_out(query).latents[:, 1:].cpu())
    peer = measure(lambda: uncached(world, query).cpu())
    gap = float((ours.result - peer.result).abs().max() / peer.result.std())
    stage = f"{count} rollouts of {STEPS} steps, {parcels} parcels"
    return [Comparison(stage, "no cache", ours, peer, f"within {gap:.0e} SD", gap < 1e-3)]
