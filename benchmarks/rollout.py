"""100-step rollouts with the KV cache, against recomputing the whole history at each step."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from benchmarks.harness import Comparison, measure
from benchmarks.synthetic import Study, simulate
from neuroworld.models.base import build
from neuroworld.training.corpus import Batch, Corpus, Query
from neuroworld.world.model import LatentModel

STEPS = 100
SIZES = {"small": (267, 64, 64), "large": (1000, 384, 32)}  # parcels, width, rollouts


def uncached(world: LatentModel, query: Query) -> Tensor:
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
    sizes = {"latents": parcels, "transformer": {"width": width}}
    world = build("neuroworld", test.info, {"dynamics": sizes}).to(device).world
    assert isinstance(world, LatentModel)
    for weights in world.parameters():
        weights.normal_(std=0.3 / parcels**0.5)
    corpus = Corpus(test, device)
    query = corpus.query(Batch(0, corpus.rows[:count]), 1, STEPS, world.history_tr)
    world.roll_out(query)
    ours = measure(lambda: world.roll_out(query).cpu())
    peer = measure(lambda: uncached(world, query).cpu())
    gap = float((ours.result - peer.result).abs().max() / peer.result.std())
    stage = f"{count} rollouts of {STEPS} steps, {parcels} parcels"
    return [Comparison(stage, "no cache", ours, peer, f"within {gap:.0e} SD", gap < 1e-3)]
