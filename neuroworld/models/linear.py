"""The Algonauts baseline: for each subject, a ridge from a window of stimulus bins to BOLD."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import add

import torch
from torch import Tensor

from neuroworld.artefacts.samples import AVERAGE, StudyInfo
from neuroworld.linear.lags import MAX_INPUTS, boxcars, filtered, leading_axes
from neuroworld.linear.ridge import Spectrum, half_decades
from neuroworld.models.base import Forecaster
from neuroworld.models.catalogue import Linear
from neuroworld.training.corpus import Corpus, Query
from neuroworld.training.loop import Session

PENALTIES = half_decades(0, 7)


class Model(Forecaster):
    basis: Tensor
    inputs: Tensor
    weights: Tensor
    penalties: Tensor

    def __init__(self, info: StudyInfo, settings: Linear) -> None:
        super().__init__(info, settings)
        newest = max(info.lag_tr, 1) - 1
        lags = range(newest, newest + settings.window_tr)
        self.history_tr = lags[-1]
        self.register_buffer("basis", boxcars(lags, len(lags)), persistent=False)
        inputs, subjects = min(info.features, MAX_INPUTS), len(info.subjects)
        self.register_buffer("inputs", torch.zeros(info.features, inputs))
        self.register_buffer("weights", torch.zeros(subjects, len(lags) * inputs, info.parcels))
        self.register_buffer("penalties", torch.zeros(subjects, info.parcels))

    def design(self, query: Query) -> Tensor:
        """(B, positions, window × inputs)."""
        return filtered(query.stimulus @ self.inputs, self.basis, query.positions)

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
            spectrum = Spectrum(gram)
            for subject in subjects:
                xy = reduce(add, (x.T @ y for x, y in self.runs(train, subject)))
                solved[subject] = spectrum, xy
                for design, bold in self.runs(val, subject):
                    errors[subject] += spectrum.output_errors(xy, design, bold, PENALTIES)
        for subject, (spectrum, xy) in solved.items():
            # A subject with no `val` gets the penalties that suit the others.
            judged = errors[subject] if errors[subject].any() else errors.sum(0)
            self.penalties[subject] = options[judged.argmin(0)]
            self.weights[subject] = spectrum.solve(xy, self.penalties[subject])
        features, inputs = self.inputs.shape
        axes = f"{inputs} principal axes of " if inputs < features else ""
        self.note("ridge", f"a ridge for each subject on {axes}{features} features")


def _same_design(corpus: Corpus) -> list[list[int]]:
    """Subjects who saw the same bins at the same valid volumes share one factorisation."""
    viewings, valid = defaultdict(list), corpus.valid.cpu().numpy()
    for segment in corpus.segments:
        viewings[segment.subject].append((segment.bin_row, valid[segment.rows].tobytes()))
    groups = defaultdict(list)
    for subject, seen in viewings.items():
        groups[tuple(sorted(seen))].append(subject)
    return list(groups.values())
