"""Stage 1: learn the latent space and its dynamics."""

from neuroworld.artefacts.network import Network, write_network
from neuroworld.stages.fitting import training
from neuroworld.stages.job import Job
from neuroworld.world.ldl import learn_dynamics
from neuroworld.world.model import WorldModel
from neuroworld.world.settings import Dynamics


def run(job: Job) -> None:
    with training(job) as (train, val, session):
        values = job.settings["values"]
        world = WorldModel(train.shape, Dynamics(**values)).to(train.device)
        learn_dynamics(world, train, val, session)
        arrays = {name: tensor.cpu().numpy() for name, tensor in world.state_dict().items()}
        network = Network(job.settings["model"], values, train.shape, arrays, session.log)
        write_network(job.outputs["weights"], network, job.provenance)
