"""NeuroWorld as the paper has it: a world model learnt by LDL, read out by LRD."""

from torch import Tensor

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.models.base import Forecaster
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session
from neuroworld.world.decoder import Decoder
from neuroworld.world.ldl import learn_dynamics
from neuroworld.world.lrd import learn_readout
from neuroworld.world.model import WorldModel
from neuroworld.world.settings import World


class Model(Forecaster):
    settings_class = World

    def __init__(self, info: StudyInfo, settings: World) -> None:
        super().__init__(info, settings)
        self.world = WorldModel(info, settings.dynamics)
        self.decoder = Decoder(info, settings.readout, self.world.latents)
        self.context_tr, self.history_tr = settings.dynamics.window_tr, self.world.history_tr

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Both stages in one call; the workflow runs them as two rules."""
        learn_dynamics(self.world, train, val, session)
        learn_readout(self.world, self.decoder, train, val, session)

    def forecast(self, query: Query) -> Tensor:
        return self.decoder(self.decoder.read(self.world.roll_out(query)), query.subject)
