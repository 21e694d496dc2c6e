"""The one interface of every forecaster."""

from abc import ABC, abstractmethod
from dataclasses import replace
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neuroworld.artefacts.network import Network, read_network, write_network
from neuroworld.artefacts.samples import AVERAGE, Samples, StudyInfo
from neuroworld.artefacts.store import Header
from neuroworld.errors import InputError
from neuroworld.models.catalogue import MODELS, settings_of
from neuroworld.samples.align import volumes_in
from neuroworld.training.corpus import Corpus, Query, decorrelation, single_query
from neuroworld.training.loop import Session

FILTER_SPAN_S = 40.0
SETTLING_TR = 32  # steps before a flash, so that its response does not depend on the origin


class Forecaster(nn.Module, ABC):
    """A model is the class `Model` of the module that its row of the catalogue names."""

    name = "this model"  # `build` gives it its row's name
    context_tr = 1  # the most observed volumes that it makes use of
    history_tr = 0  # the bins that it needs from before the first of them

    def __init__(self, info: StudyInfo, settings: Any) -> None:
        super().__init__()
        self.info, self.settings = info, settings
        self.log: list[dict[str, Any]] = []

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
        windows = val.validation_windows(horizon, self.history_tr, personal=True)
        return {"val_loss": decorrelation((part, self.forecast(part.query)) for part in windows)}

    def note(self, stage: str, detail: str) -> None:
        """Log a step that was solved in closed form."""
        self.log.append({"stage": stage, "epoch": 0, "kept": True, "detail": detail})

    def without_val(self) -> "Forecaster":
        """The model as it was before any second fit, so that its errors on `val` are held out."""
        return self

    def with_subject(self, name: str, samples: Samples | None = None) -> "Forecaster":
        """A copy with one more subject, the last: the average person, or fitted to `samples`."""
        raise InputError(
            f"`{self.name}` cannot take a new person. Adapt a folder of `neuroworld-plus` or "
            "`neuroworld`."
        )

    def latents(self, volumes: np.ndarray) -> np.ndarray:
        """(T, parcels) standardised volumes to (T, latents)."""
        raise InputError(f"`{self.name}` has no latents. Use `neuroworld` or `neuroworld-plus`.")

    @torch.no_grad()
    def evoked(self, bins: np.ndarray, subject: int = AVERAGE) -> np.ndarray:
        """(T, features) scaled bins to the (T, parcels) rollout from the training mean."""
        forecast = self.forecast(self._from_mean(bins, subject))[0, :-1]
        return np.pad(forecast.cpu().numpy(), ((1, 0), (0, 0)))

    @torch.no_grad()
    def stimulus_filters(self, subject: int = AVERAGE) -> np.ndarray:
        """(lags, features, parcels): row k is a bin's effect on the volume k + 1 after it.

        It is half the difference between flashes of +1 and -1, so a linear model's weights.
        """
        lags = max(self.history_tr + 1, volumes_in(FILTER_SPAN_S, self.info.tr_s))
        blank = self._from_mean(np.zeros((SETTLING_TR + lags, self.info.features)), subject)
        filters = []
        for flashes in torch.eye(self.info.features, device=self.device).split(32):
            prefix, stimulus, shown = (
                part.repeat_interleave(2 * len(flashes), 0)
                for part in (blank.prefix, blank.stimulus, blank.shown)
            )
            stimulus[:, -lags] = torch.cat([flashes, -flashes])
            query = replace(blank, prefix=prefix, stimulus=stimulus, shown=shown)
            up, down = self.forecast(query)[:, -lags:].chunk(2)
            filters.append((up - down).cpu() / 2)
        return torch.cat(filters).transpose(0, 1).numpy()

    def _from_mean(self, bins: np.ndarray, subject: int) -> Query:
        if not (MODELS[self.name].sees_stimulus and self.info.features):
            raise InputError(f"This `{self.name}` model sees no stimulus. Use one that does.")
        mean, steps = np.zeros((1, self.info.parcels)), len(bins)
        return single_query(self.info, subject, mean, bins, steps, self.history_tr, self.device)

    def save(self, path: Path, provenance: Header) -> None:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}
        settings = self.settings.model_dump(mode="json")
        write_network(path, Network(self.name, settings, self.info, arrays, self.log), provenance)


def build(
    name: str, info: StudyInfo, settings: dict[str, Any], seed: int = 0, module: str = ""
) -> Forecaster:
    """An unfitted model. `settings` are changes to its defaults."""
    model_class = import_module(f"neuroworld.{module or MODELS[name].module}").Model
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model: Forecaster = model_class(info, settings_of(name, settings))
    model.name = name
    return model.eval()


def load(path: Path, device: torch.device | str = "cpu") -> Forecaster:
    """What `Forecaster.save` wrote, ready to forecast."""
    network = read_network(path)
    module = "models.released" if "maps" in network.arrays else ""
    model = build(network.model, network.info, network.settings, module=module)
    tensors = {name: torch.from_numpy(array) for name, array in network.arrays.items()}
    # Sizes follow the data by rules that may have changed, so those that were stored count.
    for name, tensor in model.state_dict(keep_vars=True).items():
        tensor.data = tensors.get(name, tensor)
    model.load_state_dict(tensors, assign=True)
    model.log = network.log
    return model.to(device).requires_grad_(False)
