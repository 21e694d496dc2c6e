"""Stage 2: learn to read BOLD out of the frozen world model's rollouts."""

import torch

from neuroworld.artefacts.network import read_network
from neuroworld.models.base import build
from neuroworld.models.neuroworld import Model
from neuroworld.stages.fitting import training
from neuroworld.stages.job import Job
from neuroworld.world.lrd import learn_readout


def run(job: Job) -> None:
    with training(job) as (train, val, session):
        world = read_network(job.input("world"))
        values = {"dynamics": world.settings, "readout": job.settings["values"]}
        model = build(job.settings["model"], train.shape, values, session.seed)
        assert isinstance(model, Model)
        tensors = {name: torch.from_numpy(array) for name, array in world.arrays.items()}
        model.world.load_state_dict(tensors, assign=True)
        model.to(train.device)
        learn_readout(model.world, model.decoder, train, val, session)
        model.log = world.log + session.log
        model.save(job.outputs["weights"], job.provenance)
