"""What the three training stages share."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.store import digest
from neuroworld.hardware import choose_device, choose_dtype
from neuroworld.stages.job import Job
from neuroworld.training.corpus import Corpus
from neuroworld.training.session import Session


@contextmanager
def training(job: Job) -> Iterator[tuple[Corpus, Corpus, Session]]:
    """Yield `train`, `val` and a session whose checkpoints last until the block has finished."""
    device, seed = choose_device(job.compute), job.settings["seed"]
    train, val = (
        Corpus(read_samples(job.input(side)).with_modalities(job.settings["modalities"]), device)
        for side in ("train", "val")
    )
    # Not a declared output, which Snakemake would delete just when a killed job needs it.
    folder = job.outputs["weights"].with_name(f".resume-{job.outputs['weights'].stem}")
    autocast = device.type == "cuda" and choose_dtype(job.compute, device) == torch.bfloat16
    torch.manual_seed(seed)
    every_s = job.compute.checkpoint_every_s
    yield train, val, Session(seed, autocast, folder, digest(job.provenance), every_s)
    shutil.rmtree(folder, ignore_errors=True)
