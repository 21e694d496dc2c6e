"""NeuroWorld as the paper has it: a world model learnt by LDL, read out by LRD."""

from torch import Tensor

from neuroworld.artefacts.samples import Shape
from neuroworld.models.base import Forecaster
from neuroworld.training.corpus import Corpus
from neuroworld.training.query import Query
from neuroworld.training.session import Session
from neuroworld.world.decoder import Decoder
from neuroworld.world.ldl import learn_dynamics
from neuroworld.world.lrd import learn_readout
from neuroworld.world.model import WorldModel
from neuroworld.world.settings import World


class Model(Forecaster):
    settings_class = World

    def __init__(self, shape: Shape, settings: World) -> None:
        super().__init__(shape, settings)
        self.world = WorldModel(shape, settings.dynamics)
        self.decoder = Decoder(shape, settings.readout, self.world.latents)
        self.context_tr, self.history_tr = settings.dynamics.window_tr, self.world.history_tr

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Both stages in one call; the workflow runs them as two rules."""
        learn_dynamics(self.world, train, val, session)
        learn_readout(self.world, self.decoder, train, val, session)

    def forecast(self, query: Query) -> Tensor:
        return self.decoder(self.decoder.read(self.world.roll_out(query)), query.subject)
