"""The one interface of every forecaster."""

from abc import ABC, abstractmethod
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from neuroworld.artefacts.network import Network, read_network, write_network
from neuroworld.artefacts.samples import StudyInfo
from neuroworld.artefacts.store import Header
from neuroworld.models.catalogue import Fixed, settings_of
from neuroworld.settings import Settings
from neuroworld.training.corpus import Corpus, Query, decorrelation
from neuroworld.training.loop import Session


class Forecaster(nn.Module, ABC):
    """A model is the class `Model` of the module that bears its name."""

    settings_class: ClassVar[type[Settings]] = Fixed
    context_tr = 1  # the most observed volumes that it makes use of
    history_tr = 0  # the bins that it needs from before the first of them

    def __init__(self, info: StudyInfo, settings: Any) -> None:
        super().__init__()
        self.info, self.settings = info, settings
        self.log: list[dict[str, Any]] = []

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2].replace("_", "-")

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers()), torch.empty(0)).device

    @abstractmethod
    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Learn from `train`; `val` is for choices only."""

    @abstractmethod
    def forecast(self, query: Query) -> Tensor:
        """(B, H, parcels). Step h may depend only on the prefix and on bins before its volume."""

    def judge(self, val: Corpus, horizon: int) -> dict[str, float]:
        """A `val_loss` by which to choose an epoch: one minus the correlation of its rollouts."""
        batches = val.validation_batches(horizon, personal=True)
        windows = (val.windows(batch, horizon + 1, self.history_tr) for batch in batches)
        return {"val_loss": decorrelation((own, self.forecast(own.query)) for own in windows)}

    def save(self, path: Path, provenance: Header) -> None:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        settings = self.settings.model_dump(mode="json")
        write_network(path, Network(self.name, settings, self.info, arrays, self.log), provenance)


def build(name: str, info: StudyInfo, settings: dict[str, Any], seed: int = 0) -> Forecaster:
    """An unfitted model."""
    model_class = import_module(f"neuroworld.models.{name.replace('-', '_')}").Model
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model: Forecaster = model_class(info, settings_of(name, settings))
    return model.eval()


def load(path: Path, device: torch.device | str = "cpu") -> Forecaster:
    """What `Forecaster.save` wrote, ready to forecast."""
    network = read_network(path)
    model = build(network.model, network.info, network.settings)
    tensors = {name: torch.from_numpy(array) for name, array in network.arrays.items()}
    model.load_state_dict(tensors, assign=True)
    model.log = network.log
    return model.to(device).requires_grad_(False)
