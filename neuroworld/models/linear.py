"""The Algonauts baseline: for each subject, a ridge from a window of stimulus bins to BOLD."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor

from neuroworld.artefacts.samples import StudyInfo
from neuroworld.linear.lags import leading_axes
from neuroworld.linear.ridge import eigen, half_decades
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Linear
from neuroworld.training.corpus import AVERAGE, Corpus, Query
from neuroworld.training.loop import Session

MAX_INPUTS = 512  # the official baseline keeps 520 principal components
PENALTIES = half_decades(0, 7)


class Model(Forecaster):
    settings_class = Linear
    inputs: Tensor
    weights: Tensor
    penalties: Tensor

    def __init__(self, info: StudyInfo, settings: Linear) -> None:
        super().__init__(info, settings)
        newest = max(info.lag_tr, 1) - 1
        self.lags = range(newest, newest + settings.window_tr)
        self.history_tr = self.lags[-1]
        inputs, subjects = min(info.features, MAX_INPUTS), len(info.subjects)
        self.register_buffer("inputs", torch.zeros(info.features, inputs))
        self.register_buffer(
            "weights", torch.zeros(subjects, len(self.lags) * inputs, info.parcels)
        )
        self.register_buffer("penalties", torch.zeros(subjects, info.parcels))

    def design(self, query: Query) -> Tensor:
        """(B, positions, window × inputs)."""
        narrow, start = query.stimulus @ self.inputs, query.history_tr
        return torch.cat([narrow[:, start - lag :][:, : query.positions] for lag in self.lags], -1)

    def forecast(self, query: Query) -> Tensor:
        weights = self.weights.mean(0) if query.subject == AVERAGE else self.weights[query.subject]
        return self.design(query)[:, -query.horizon :] @ weights

    def runs(self, corpus: Corpus, subject: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The design and the BOLD of each of a subject's runs, at its valid volumes."""
        for index, segment in enumerate(corpus.segments):
            if segment.subject == subject:
                run = corpus.whole(index, self.history_tr)
                yield self.design(run.query)[run.valid[:, 1:]], run.bold[:, 1:][run.valid[:, 1:]]

    def fit(self, train: Corpus, val: Corpus, session: Session) -> None:
        """Each parcel of each subject gets the penalty with the least error on `val`."""
        self.inputs.copy_(leading_axes(train, self.inputs.shape[1]))
        options = torch.tensor(PENALTIES, device=train.device)
        errors = self.penalties.new_zeros(len(self.penalties), len(options), self.info.parcels)
        solved = {}
        for subjects in _same_design(train):
            gram = torch.zeros(2 * self.weights.shape[1:2], device=train.device)
            for design, _ in self.runs(train, subjects[0]):
                gram.addmm_(design.T, design)
            variances, basis = eigen(gram)
            for subject in subjects:
                rotated = basis.T @ sum(x.T @ y for x, y in self.runs(train, subject))
                solved[subject] = variances, basis, rotated
                for design, bold in self.runs(val, subject):
                    turned = design @ basis
                    for option, penalty in enumerate(PENALTIES):
                        forecast = (turned / (variances + penalty)) @ rotated
                        errors[subject, option] += (forecast - bold).square().sum(0)
        for subject, (variances, basis, rotated) in solved.items():
            own = errors[subject] if errors[subject].any() else errors.sum(0)  # one with no `val`
            self.penalties[subject] = options[own.argmin(0)]
            self.weights[subject] = basis @ (
                rotated / (variances[:, None] + self.penalties[subject])
            )


def _same_design(corpus: Corpus) -> list[list[int]]:
    """Subjects who saw the same bins at the same valid volumes share one factorisation."""
    viewings, valid = defaultdict(list), corpus.valid.cpu().numpy()
    for segment in corpus.segments:
        viewings[segment.subject].append((segment.bin_row, valid[segment.rows].tobytes()))
    groups = defaultdict(list)
    for subject, seen in viewings.items():
        groups[tuple(sorted(seen))].append(subject)
    return list(groups.values())
