"""Start the world model's linear paths at their closed-form optimum."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from neuroworld.training.corpus import Corpus
from neuroworld.training.filters import autocorrelation, fit_filter, innovations
from neuroworld.training.ridge import Moments, descend, half_decades
from neuroworld.world.model import WorldModel
from neuroworld.world.probe import encoder_probe, rollout_error

RESPONSES, DYNAMICS = 0, 1  # positions in `WorldModel.penalties`
LAG_PENALTY_POWER = 1.5  # older latents matter less, so they are shrunk more


@torch.no_grad()
def start_in_closed_form(world: WorldModel, train: Corpus, val: Corpus) -> None:
    """Whiten, then regress on the stimulus, then model what it leaves; penalties from `val`."""
    settings, actions = world.settings, world.actions
    world.eval()
    world.encoder.start_at_whitening(train, settings.whitening)
    actions.start_at_principal_axes(train)
    rho = max(0.0, autocorrelation(train))
    filters = actions.filters if settings.relevance else None
    actions.linear.copy_(
        fit_filter(actions.design, world.history_tr, train, val, world.encoder, rho, filters)
    )
    runs = _Runs(world, train)
    if actions.where is not None and len(runs.subjects) > 1:
        _fit_responses(world, runs, _Runs(world, val), rho)
    readout = encoder_probe(world, train)
    _fit_dynamics(world, runs, lambda: rollout_error(world, readout, val))


@torch.no_grad()
def fit_new_subject(world: WorldModel, subject: int, corpus: Corpus) -> None:
    """Fit one subject's corrections, if the model has any; all that is shared stays frozen."""
    runs = _Runs(world, corpus)
    if world.actions.where is not None:
        moments = runs.responses(subject, max(0.0, autocorrelation(corpus)))
        world.actions.where(subject).add_(moments.solve(world.penalties[RESPONSES]))
    if len(world.predictor.personal):
        _correct(world, subject, runs.covariances(subject), world.penalties[DYNAMICS])


class _Runs:
    """A side's runs in latent space. The shared drive is computed once for each stretch of film."""

    def __init__(self, world: WorldModel, corpus: Corpus) -> None:
        self.world, self.corpus = world, corpus
        self.subjects = sorted({segment.subject for segment in corpus.segments})
        by_length = sorted(enumerate(corpus.segments), key=lambda item: item[1].volumes)
        self.drives = {
            bin_row: world.actions.shared(corpus.whole(index, world.history_tr).query).drive[0]
            for bin_row, index in {segment.bin_row: i for i, segment in by_length}.items()
        }

    def of(self, subject: int) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Each run's drive, its latents less that drive, and its valid volumes."""
        for segment in self.corpus.segments:
            if segment.subject == subject:
                shared = self.drives[segment.bin_row][: segment.volumes]
                drive = self.world.actions.personalised(shared, subject)
                latents = self.world.encoder(self.corpus.bold[segment.rows])
                valid = self.corpus.valid[segment.rows].float()
                yield drive, (latents - drive) * valid[:, None], valid

    def responses(self, subject: int, rho: float) -> Moments:
        """The regression of what the drive leaves on that drive."""
        return Moments.of(innovations(*run, rho) for run in self.of(subject))

    def covariances(self, subject: int) -> Tensor:
        """(lags + 1, latents, latents) sums of r[t]' r[t + lag], for the intrinsic latents r."""
        lags, latents = len(self.world.predictor.shared), self.world.latents
        sums = self.corpus.bold.new_zeros(lags + 1, latents, latents)
        for _, rest, _ in self.of(subject):
            for lag in range(min(lags + 1, len(rest))):
                sums[lag].addmm_(rest[: len(rest) - lag].T, rest[lag:])
        return sums


def _fit_responses(world: WorldModel, train: _Runs, val: _Runs, rho: float) -> None:
    assert world.actions.where is not None
    own = {subject: train.responses(subject, rho) for subject in train.subjects}
    judges = {subject: val.responses(subject, 0.0) for subject in val.subjects}
    # What all subjects have in common was left by the ridge penalty, and is no one's own.
    common = sum(m.xy for m in own.values()) / max(1, sum(m.count for m in own.values()))
    own = {s: Moments(m.xx, m.xy - m.count * common, m.count) for s, m in own.items()}
    scale = max(1e-6, sum(float(m.xx.diagonal().mean()) for m in own.values()) / len(own))

    def error(penalty: float) -> float:
        return sum(judges[s].error(own[s].solve(penalty)) for s in judges if s in own)

    penalty = descend([scale * size for size in half_decades(-2, 4)], error)
    world.penalties[RESPONSES] = penalty
    for subject, moments in own.items():
        world.actions.where(subject).copy_(moments.solve(penalty))


def _yule_walker(sums: Tensor, order: int) -> tuple[Moments, Tensor]:
    """The regression of the next latent on the `order` newest, and each input's relative penalty.

    Built from one set of covariances it is positive definite, which keeps long rollouts bounded.
    """
    blocks = [
        torch.cat([sums[i - j] if i >= j else sums[j - i].T for j in range(order)], 1)
        for i in range(order)
    ]
    ages = torch.arange(1, order + 1, device=sums.device).repeat_interleave(sums.shape[1])
    return Moments(torch.cat(blocks), sums[1 : order + 1].flatten(0, 1), 1), ages**LAG_PENALTY_POWER


def _correct(world: WorldModel, subject: int, sums: Tensor, penalty: Tensor | float) -> None:
    for order, correction in enumerate(world.predictor.personal, 1):
        moments, relative = _yule_walker(sums, order)
        shared = world.predictor.shared[order - 1]
        correction(subject).copy_(moments.around(shared).solve(penalty * relative))


def _fit_dynamics(world: WorldModel, train: _Runs, judge: Callable[[], float]) -> None:
    subjects = train.subjects
    sums = {subject: train.covariances(subject) for subject in subjects}
    pooled = torch.stack(list(sums.values())).sum(0)

    def share(penalty: float) -> float:
        for order, weights in enumerate(world.predictor.shared, 1):
            moments, relative = _yule_walker(pooled, order)
            weights.copy_(moments.solve(penalty * relative))
        return judge()

    def personalise(penalty: float) -> float:
        for subject in subjects:
            _correct(world, subject, sums[subject], penalty)
        return judge()

    # Penalties are in volumes of prior evidence, so a subject with less data is shrunk more.
    options = [world.latents * size for size in half_decades(-3, 4)]
    share(descend(options, share))
    if len(world.predictor.personal) and len(subjects) > 1:
        penalty = descend(options, personalise)
        personalise(penalty)
        world.penalties[DYNAMICS] = penalty
    else:
        world.penalties[DYNAMICS] = options[len(options) // 2]
