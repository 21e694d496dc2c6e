"""What the three training stages share."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.store import digest
from neuroworld.errors import InputError
from neuroworld.hardware import choose_device, choose_dtype
from neuroworld.stages.job import Job
from neuroworld.training.corpus import Corpus
from neuroworld.training.session import Session


@contextmanager
def training(job: Job) -> Iterator[tuple[Corpus, Corpus, Session]]:
    """Yield `train`, `val` and a session whose checkpoints last until the block has finished."""
    device, seed = choose_device(job.compute), job.settings["seed"]
    # Not a declared output, which Snakemake would delete just when a killed job needs it.
    folder = job.outputs["weights"].with_name(f".resume-{job.outputs['weights'].stem}")
    autocast = choose_dtype(job.compute, device) == torch.bfloat16
    torch.manual_seed(seed)
    every_s = job.compute.checkpoint_every_s
    try:
        train, val = (
            Corpus(read_samples(job.input(s)).with_modalities(job.settings["modalities"]), device)
            for s in ("train", "val")
        )
        yield train, val, Session(seed, autocast, folder, digest(job.provenance), every_s)
    except torch.OutOfMemoryError as error:
        raise InputError(
            f"The GPU has too little memory to train {job.settings['model']}. Use a larger one, "
            "lower the model's `batch_size` in `model_settings`, or set compute.device to cpu."
        ) from error
    shutil.rmtree(folder, ignore_errors=True)
