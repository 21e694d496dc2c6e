"""BrainVista: brain tokens learnt by reconstruction, then interleaved with stimulus tokens."""

import math

import torch
from torch import Tensor, nn

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Tokens
from neuroworld.training.corpus import AVERAGE, Batch, Corpus, Query, masked_error, mean_loss
from neuroworld.training.layers import ByNetwork, width_for, zeroed
from neuroworld.training.loop import Session, Task, train_module
from neuroworld.training.settings import Size
from neuroworld.training.transformer import Cache, CausalTransformer

TOKEN_SHARE, MAX_HIDDEN, TOKENIZER_DROPOUT = 0.8, 768, 0.1


def _coder(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(inputs),
        nn.Linear(inputs, hidden),
        nn.GELU(),
        nn.Dropout(TOKENIZER_DROPOUT),
        nn.Linear(hidden, outputs),
    )


class Tokenizer(nn.Module):
    """An autoencoder for each functional network."""

    def __init__(self, info: StudyInfo, hidden: Size) -> None:
        super().__init__()
        self.by_network = ByNetwork(info.networks)
        self.sizes = [math.ceil(TOKEN_SHARE * parcels) for parcels in self.by_network.sizes]
        self.encoders, self.decoders = nn.ModuleList(), nn.ModuleList()
        for parcels, size in zip(self.by_network.sizes, self.sizes, strict=True):
            width = min(2 * parcels, MAX_HIDDEN) if hidden == "auto" else hidden
            self.encoders.append(_coder(parcels, width, size))
            self.decoders.append(_coder(size, width, parcels)[1:])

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
        self.tokenizer = Tokenizer(info, settings.tokenizer_hidden)
        width, token = width_for(settings.transformer, info), sum(self.tokenizer.sizes)
        if settings.transformer.width == "auto":  # a whole volume must fit through it
            width *= 2 if width > 128 or info.train_volumes < 10_000 else 4
        self.brain = nn.Linear(token, width)
        self.stimulus = nn.Parameter(torch.randn(info.features, width) * 0.02)
        self.subjects = nn.Parameter(torch.zeros(len(info.subjects), width))
        self.trunk = CausalTransformer(width, settings.transformer, 2 * settings.window_tr)
        self.next_token = zeroed(nn.Linear(width, token))

    def _advance(self, tokens: Tensor, bins: Tensor, subject: int, cache: Cache | None) -> Tensor:
        """Each step is its stimulus token, then its brain token, which predicts the next one."""
        person = self.subjects.mean(0) if subject == AVERAGE else self.subjects[subject]
        bins = nn.functional.dropout(bins, self.settings.stimulus_dropout, self.training)
        pairs = torch.stack([bins @ self.stimulus, self.brain(tokens) + person], 2)
        return self.next_token(self.trunk(pairs.flatten(1, 2), cache=cache)[:, 1::2])

    def forecast(self, query: Query) -> Tensor:
        bins, cache, known = query.lagged(self.info.lag_tr)[0], Cache(), query.prefix.shape[1]
        observed = self.tokenizer.encode(query.prefix)
        tokens = [self._advance(observed, bins[:, :known], query.subject, cache)[:, -1:]]
        for step in range(known, query.positions):
            tokens.append(self._advance(tokens[-1], bins[:, step : step + 1], query.subject, cache))
        return self.tokenizer.decode(torch.cat(tokens, 1))

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        settings, window_tr = self.settings, self.settings.window_tr
        judged = val.validation_batches(window_tr, personal=True)

        def batches(size: int, personal: bool, rng: torch.Generator) -> list[Batch]:
            return train.batches(train.starts(window_tr, rng), size, personal, rng)

        def reconstruction(corpus: Corpus, batch: Batch) -> Tensor:
            windows = corpus.windows(batch, window_tr + 1, 0)
            return windows.error(self.tokenizer.decode(self.tokenizer.encode(windows.bold[:, 1:])))

        def next_token(batch: Batch) -> Tensor:
            windows = train.windows(batch, window_tr + 1, self.history_tr)
            self.tokenizer.eval()
            tokens = self.tokenizer.encode(windows.bold)
            bins, _ = windows.query.lagged(self.history_tr)
            predicted = self._advance(tokens[:, :-1], bins, batch.subject, None)
            counted = windows.valid[:, :-1] & windows.valid[:, 1:]
            return masked_error(predicted, tokens[:, 1:], counted, torch.ones_like(tokens[:, 0]))

        tokenizing = Task(
            "tokenizer",
            self.tokenizer,
            lambda rng: batches(settings.tokenizer_schedule.batch_size, False, rng),
            lambda batch: reconstruction(train, batch),
            lambda: {"val_loss": mean_loss(judged, lambda batch: reconstruction(val, batch))},
        )
        train_module(tokenizing, settings.tokenizer_schedule, session)
        self.tokenizer.requires_grad_(False)
        predicting = Task(
            "predictor",
            self,
            lambda rng: batches(settings.schedule.batch_size, True, rng),
            next_token,
            lambda: self.judge(val, window_tr),
        )
        train_module(predicting, settings.schedule, session)
