"""BrainVista: brain tokens learnt by reconstruction, then interleaved with stimulus tokens."""

import math

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import AVERAGE, StudyInfo
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Tokens
from neuroworld.training.corpus import Batch, Corpus, Query, masked_error, mean_loss
from neuroworld.training.layers import ByNetwork, Memory, SkipPath, width_for, zeroed
from neuroworld.training.loop import Pace, Session, Task, train_module
from neuroworld.training.transformer import CausalTransformer

MAX_HIDDEN = 768


def _coder(inputs: int, hidden: int, outputs: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(inputs),
        nn.Linear(inputs, hidden),
        nn.GELU(),
        nn.Dropout(dropout),
        nn.Linear(hidden, outputs),
    )


class Tokenizer(nn.Module):
    """An autoencoder for each functional network."""

    def __init__(self, info: StudyInfo, settings: Tokens) -> None:
        super().__init__()
        hidden, dropout = settings.tokenizer_hidden, settings.tokenizer_dropout
        self.by_network = ByNetwork(info.networks)
        self.sizes = [math.ceil(settings.token_share * size) for size in self.by_network.sizes]
        self.encoders, self.decoders = nn.ModuleList(), nn.ModuleList()
        for parcels, size in zip(self.by_network.sizes, self.sizes, strict=True):
            width = min(2 * parcels, MAX_HIDDEN) if hidden == "auto" else hidden
            self.encoders.append(_coder(parcels, width, size, dropout))
            self.decoders.append(_coder(size, width, parcels, dropout)[1:])

    def encode(self, bold: Tensor) -> Tensor:
        parts = zip(self.encoders, self.by_network.split(bold), strict=True)
        return torch.cat([encoder(part) for encoder, part in parts], -1)

    def decode(self, tokens: Tensor) -> Tensor:
        parts = zip(self.decoders, tokens.split(self.sizes, -1), strict=True)
        return self.by_network.join([decoder(part) for decoder, part in parts])


class Model(Forecaster):
    def __init__(self, info: StudyInfo, settings: Tokens) -> None:
        super().__init__(info, settings)
        self.context_tr, self.history_tr = settings.window_tr, info.lag_tr
        self.tokenizer = Tokenizer(info, settings)
        width, token = width_for(settings.transformer, info), sum(self.tokenizer.sizes)
        # With no skip path, a whole volume must fit through the transformer.
        if settings.transformer.width == "auto" and not settings.token_lags:
            width *= 2 if width > 128 or info.train_volumes < 10_000 else 4
        self.brain = nn.Linear(token, width)
        nn.init.normal_(self.brain.bias, std=settings.offset_sd)  # see `world.model`
        self.stimulus = nn.Parameter(torch.randn(info.features, width) * 0.02)
        self.subjects = nn.Parameter(torch.zeros(len(info.subjects), width))
        self.trunk = CausalTransformer(width, settings.transformer, 2 * settings.window_tr)
        self.next_token = zeroed(nn.Linear(width, token))
        self.skip = SkipPath(token, width, settings.token_lags) if settings.token_lags else None

    def _advance(self, tokens: Tensor, bins: Tensor, subject: int, memory: Memory) -> Tensor:
        """Each step is its stimulus token, then its brain token, which predicts the next one."""
        person = self.subjects.mean(0) if subject == AVERAGE else self.subjects[subject]
        bins = nn.functional.dropout(bins, self.settings.stimulus_dropout, self.training)
        pairs = torch.stack([bins @ self.stimulus, self.brain(tokens) + person], 2)
        predicted = self.next_token(self.trunk(pairs.flatten(1, 2), cache=memory.cache)[:, 1::2])
        return predicted + self.skip(tokens, pairs[:, :, 0], memory) if self.skip else predicted

    def forecast(self, query: Query) -> Tensor:
        tokens, memory, predicted = self.tokenizer.encode(query.prefix), Memory(), []
        for bins in query.by_step(query.lagged(self.info.lag_tr)[0]):
            predicted.append(tokens := self._advance(tokens, bins, query.subject, memory)[:, -1:])
        return self.tokenizer.decode(torch.cat(predicted, 1))

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        settings, window_tr = self.settings, self.settings.window_tr
        judged = val.validation_batches(window_tr, personal=True)

        def reconstruction(corpus: Corpus, batch: Batch) -> Tensor:
            windows = corpus.windows(batch, window_tr + 1, 0)
            return windows.error(self.tokenizer.decode(self.tokenizer.encode(windows.bold[:, 1:])))

        def next_token(batch: Batch) -> Tensor:
            windows = train.windows(batch, window_tr + 1, self.history_tr)
            self.tokenizer.eval()
            tokens = self.tokenizer.encode(windows.bold)
            bins, _ = windows.query.lagged(self.history_tr)
            predicted = self._advance(tokens[:, :-1], bins, batch.subject, Memory())
            counted = windows.valid[:, :-1] & windows.valid[:, 1:]
            return masked_error(predicted, tokens[:, 1:], counted, torch.ones_like(tokens[:, 0]))

        tokenizing = Task(
            "tokenizer",
            self.tokenizer,
            train.epoch("auto", settings.tokenizer_schedule.batch_size, personal=False),
            lambda batch: reconstruction(train, batch),
            lambda: {"val_loss": mean_loss(judged, lambda batch: reconstruction(val, batch))},
        )
        train_module(tokenizing, settings.tokenizer_schedule, session)
        self.tokenizer.requires_grad_(False)

        def pace(name: str, weights: Tensor) -> Pace:
            skip_pace = self.skip.pace(name, train.info.train_volumes) if self.skip else None
            return skip_pace or Pace(decay=settings.network_decay if weights.ndim > 1 else 0)

        predicting = Task(
            "predictor",
            self,
            train.epoch("auto", settings.schedule.batch_size, personal=True),
            next_token,
            lambda: self.judge(val, window_tr),
            pace,
        )
        train_module(predicting, settings.schedule, session)
