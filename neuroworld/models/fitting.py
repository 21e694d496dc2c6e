"""Train a forecaster on stored samples, as the rules `fit`, `ldl` and `lrd` do."""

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
from neuroworld.models.neuroworld import Model
from neuroworld.settings import Compute, Job
from neuroworld.training.corpus import Corpus
from neuroworld.training.loop import Session
from neuroworld.world.ldl import learn_dynamics
from neuroworld.world.lrd import learn_readout
from neuroworld.world.model import WorldModel
from neuroworld.world.settings import Dynamics


def fit_model(
    name: str, train: Samples, val: Samples, settings: dict[str, Any], seed: int, compute: Compute
) -> Forecaster:
    """A fitted model, with the weights that the workflow's rules give. It writes no file."""
    device = choose_device(compute)
    session = Session(seed, choose_dtype(compute, device) == torch.bfloat16)
    torch.manual_seed(seed)
    model = build(name, train.info, settings, seed).to(device)
    model.fit(Corpus(train, device), Corpus(val, device), session)
    model.log = session.log
    return model.requires_grad_(False)


def write_model(fit: Fit, train: Path, val: Path, weights: Path, job: Job) -> None:
    with _training(fit, train, val, weights, job) as (training, validation, session):
        model = build(fit.model, training.info, fit.settings, fit.seed)
        model.to(training.device).fit(training, validation, session)
        model.log = session.log
        model.save(weights, job.provenance)


def write_dynamics(fit: Fit, train: Path, val: Path, weights: Path, job: Job) -> None:
    with _training(fit, train, val, weights, job) as (training, validation, session):
        values = fit.settings["dynamics"]
        world = WorldModel(training.info, Dynamics(**values)).to(training.device)
        learn_dynamics(world, training, validation, session)
        arrays = {name: tensor.cpu().numpy() for name, tensor in world.state_dict().items()}
        network = Network(fit.model, values, training.info, arrays, session.log)
        write_network(weights, network, job.provenance)


def write_readout(fit: Fit, world: Path, train: Path, val: Path, weights: Path, job: Job) -> None:
    with _training(fit, train, val, weights, job) as (training, validation, session):
        stored = read_network(world)
        model = build(fit.model, training.info, fit.settings, fit.seed)
        assert isinstance(model, Model)
        tensors = {name: torch.from_numpy(array) for name, array in stored.arrays.items()}
        model.world.load_state_dict(tensors, assign=True)
        model.to(training.device)
        learn_readout(model.world, model.decoder, training, validation, session)
        model.log = stored.log + session.log
        model.save(weights, job.provenance)


@contextmanager
def _training(
    fit: Fit, train: Path, val: Path, weights: Path, job: Job
) -> Iterator[tuple[Corpus, Corpus, Session]]:
    """Yield `train`, `val` and a session whose checkpoints last until the block has finished."""
    device, every_s = choose_device(job.compute), job.compute.checkpoint_every_s
    # Not a declared output, which Snakemake would delete just when a killed job needs it.
    folder = weights.with_name(f".resume-{weights.stem}")
    autocast = choose_dtype(job.compute, device) == torch.bfloat16
    torch.manual_seed(fit.seed)
    try:
        training, validation = (
            Corpus(read_samples(path).with_modalities(fit.modalities), device)
            for path in (train, val)
        )
        yield (
            training,
            validation,
            Session(fit.seed, autocast, folder, digest(job.provenance), every_s),
        )
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The GPU has too little memory to train {fit.model}. Use a larger one, "
            "lower the model's `batch_size` in `model_settings`, or set compute.device to cpu."
        ) from error
    shutil.rmtree(folder, ignore_errors=True)
