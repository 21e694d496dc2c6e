"""Start the world model's linear paths at their closed-form optimum."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from neuroworld.training.corpus import Batch, Corpus, mean_loss
from neuroworld.training.filters import autocorrelation, fit_filter, innovations
from neuroworld.training.ridge import Moments, descend, half_decades
from neuroworld.world.model import WorldModel

PROBE_VOLUMES = 20_000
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
    subjects = sorted({segment.subject for segment in train.segments})
    if actions.where is not None and len(subjects) > 1:
        _fit_responses(world, subjects, train, val, rho)
    _fit_dynamics(world, subjects, train, rollout_error(world, train, val))


@torch.no_grad()
def fit_new_subject(world: WorldModel, subject: int, corpus: Corpus) -> None:
    """Fit one subject's corrections, if the model has any; all that is shared stays frozen."""
    if world.actions.where is not None:
        moments = _responses(world, corpus, subject, max(0.0, autocorrelation(corpus)))
        world.actions.where(subject).add_(moments.solve(world.penalties[RESPONSES]))
    if len(world.predictor.personal):
        _correct(world, subject, _covariances(world, corpus, subject), world.penalties[DYNAMICS])


def probe(world: WorldModel, train: Corpus) -> Tensor:
    """(latents, parcels): the least-squares way back from the encoder's latents to BOLD."""
    bold = train.bold[:: 1 + len(train.bold) // PROBE_VOLUMES]
    moments = Moments.of([(world.encoder(bold), bold, torch.ones_like(bold[:, 0]))])
    return moments.solve(1e-4 * moments.xx.diagonal().mean())


def rollout_error(world: WorldModel, train: Corpus, val: Corpus) -> Callable[[], float]:
    """A judge of the world model: the error of its `val` rollouts, read out by the probe.

    A loss in latent space would reward a latent that forgets whatever is hard to predict.
    """
    window_tr, readout = world.settings.window_tr, probe(world, train)
    batches = val.validation_batches(window_tr, world.personal)

    def error(batch: Batch) -> Tensor:
        windows = val.windows(batch, window_tr + 1, world.history_tr)
        return windows.error(world.roll_out(windows.query).latents[:, 1:] @ readout)

    return lambda: mean_loss(batches, error)


def _runs(world: WorldModel, corpus: Corpus, subject: int) -> Iterator[tuple[Tensor, ...]]:
    """Each of a subject's runs as its drive, its latents less that drive, and its valid volumes."""
    for index, segment in enumerate(corpus.segments):
        if segment.subject == subject:
            run = corpus.whole(index, world.history_tr)
            drive, valid = world.actions(run.query).drive[0], run.valid[0].float()
            yield drive, (world.encoder(run.bold[0]) - drive) * valid[:, None], valid


def _responses(world: WorldModel, corpus: Corpus, subject: int, rho: float) -> Moments:
    runs = _runs(world, corpus, subject)
    return Moments.of(innovations(drive, rest, valid, rho) for drive, rest, valid in runs)


def _fit_responses(
    world: WorldModel, subjects: Sequence[int], train: Corpus, val: Corpus, rho: float
) -> None:
    assert world.actions.where is not None
    own = {subject: _responses(world, train, subject, rho) for subject in subjects}
    judges = {s: _responses(world, val, s, 0.0) for s in {g.subject for g in val.segments}}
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


def _covariances(world: WorldModel, corpus: Corpus, subject: int) -> Tensor:
    """(lags + 1, latents, latents) sums of r[t]' r[t + lag], for the intrinsic latents r."""
    lags = len(world.predictor.shared)
    sums = torch.zeros(lags + 1, world.latents, world.latents, device=corpus.device)
    for _, rest, _ in _runs(world, corpus, subject):
        for lag in range(min(lags + 1, len(rest))):
            sums[lag].addmm_(rest[: len(rest) - lag].T, rest[lag:])
    return sums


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


def _fit_dynamics(
    world: WorldModel, subjects: Sequence[int], train: Corpus, judge: Callable[[], float]
) -> None:
    sums = {subject: _covariances(world, train, subject) for subject in subjects}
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
