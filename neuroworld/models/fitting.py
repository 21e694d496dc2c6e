"""Fit a model: on samples in memory, or as the rules `fit`, `ldl` and `lrd` do."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from neuroworld.artefacts.network import Network, read_network, write_network
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.artefacts.store import digest
from neuroworld.errors import InputError
from neuroworld.hardware import choose_device, choose_dtype
from neuroworld.models.base import Forecaster, build
from neuroworld.models.catalogue import Fit
from neuroworld.settings import Compute, Job
from neuroworld.training.corpus import Corpus
from neuroworld.training.loop import Session

Training = tuple[Any, tuple[Corpus, Corpus, Session]]  # a new model, and what its `fit` takes


def fit_model(
    name: str, train: Samples, val: Samples, settings: dict[str, Any], seed: int, compute: Compute
) -> Forecaster:
    """A fitted model, with the weights that the rules give. `settings` change its defaults."""
    fit = Fit(model=name, seed=seed, modalities=tuple(train.info.modalities), settings=settings)
    with _training(fit, train, val, compute) as (model, data):
        model.fit(*data)
    return model.requires_grad_(False)


def write_model(fit: Fit, train: Path, val: Path, weights: Path, job: Job) -> None:
    with _resumable(fit, train, val, weights, job) as (model, data):
        model.fit(*data)
        model.save(weights, job.provenance)


def write_dynamics(fit: Fit, train: Path, val: Path, weights: Path, job: Job) -> None:
    """Stage 1 of a world model, which is stored without its decoder."""
    with _resumable(fit, train, val, weights, job) as (model, data):
        model.fit_dynamics(*data)
        arrays = {name: tensor.cpu().numpy() for name, tensor in model.world.state_dict().items()}
        network = Network(fit.model, fit.settings["dynamics"], model.info, arrays, model.log)
        write_network(weights, network, job.provenance)


def write_readout(fit: Fit, world: Path, train: Path, val: Path, weights: Path, job: Job) -> None:
    """Stage 2, on the `world` that stage 1 stored."""
    with _resumable(fit, train, val, weights, job) as (model, data):
        stored = read_network(world)
        model.world.load_state_dict({k: torch.from_numpy(v) for k, v in stored.arrays.items()})
        model.log.extend(stored.log)
        model.fit_readout(*data)
        model.save(weights, job.provenance)


@contextmanager
def _training(
    fit: Fit, train: Samples, val: Samples, compute: Compute, **checkpoints: Any
) -> Iterator[Training]:
    device = choose_device(compute)
    autocast = choose_dtype(compute, device) == torch.bfloat16
    torch.manual_seed(fit.seed)
    try:
        fitting, judging = (Corpus(s.with_modalities(fit.modalities), device) for s in (train, val))
        del train, val  # an ablation keeps only its own copy of the stimulus
        model = build(fit.model, fitting.info, fit.settings, fit.seed).to(device)
        yield model, (fitting, judging, Session(fit.seed, autocast, log=model.log, **checkpoints))
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The GPU has too little memory to train {fit.model}. Use a larger one, "
            "lower the model's `batch_size` in `model_settings`, or set compute.device to cpu."
        ) from error


@contextmanager
def _resumable(fit: Fit, train: Path, val: Path, weights: Path, job: Job) -> Iterator[Training]:
    """Training whose checkpoints last until the block has finished."""
    # Not a declared output, which Snakemake would delete just when a killed job needs it.
    folder = weights.with_name(f".resume-{weights.stem}")
    with _training(
        fit,
        read_samples(train),
        read_samples(val),
        job.compute,
        folder=folder,
        key=digest(job.provenance),
        save_every_s=job.compute.checkpoint_every_s,
    ) as training:
        yield training
    shutil.rmtree(folder, ignore_errors=True)
