"""Start the world model's linear paths at their closed-form optimum."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from neuroworld.linear.lags import autocorrelation, fit_filter, innovations
from neuroworld.linear.ridge import Moments, best_penalty, half_decades
from neuroworld.training.corpus import Corpus
from neuroworld.world.model import WorldModel
from neuroworld.world.probe import rollout_error

RESPONSES, DYNAMICS = 0, 1  # positions in `WorldModel.penalties`
LAG_PENALTY_POWER = 1.5  # older latents matter less, so they are shrunk more
POWER_STEPS, MAX_RATE = 100, 0.995  # per step, so that a rollout of any length stays bounded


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
    _fit_dynamics(world, runs, rollout_error(world, train, val))


@torch.no_grad()
def fit_new_subject(world: WorldModel, subject: int, corpus: Corpus) -> None:
    """Fit one subject's corrections, if the model has any; all that is shared stays frozen."""
    runs = _Runs(world, corpus)
    if world.actions.where is not None:
        moments = runs.responses(subject, max(0.0, autocorrelation(corpus)))
        world.actions.where(subject).add_(moments.solve(world.penalties[RESPONSES]))
    if len(world.predictor.personal):
        _correct(world, subject, runs.transitions(subject), world.penalties[DYNAMICS])
        _stabilise(world, subject)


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

    def transitions(self, subject: int) -> Moments:
        """The regression of each intrinsic latent on those before it, where all are valid."""
        lags = len(self.world.predictor.shared)

        def windows(rest: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            past, known = (functional.pad(x, (0, 0, lags, 0)) for x in (rest, valid[:, None]))
            spans = [slice(lags - lag, -lag) for lag in range(1, lags + 1)]
            whole = valid * torch.cat([known[span] for span in spans], 1).amin(1)
            return torch.cat([past[span] for span in spans], 1), rest, whole

        return Moments.of(windows(rest, valid) for _, rest, valid in self.of(subject))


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

    penalty = best_penalty([scale * size for size in half_decades(-2, 4)], error)
    world.penalties[RESPONSES] = penalty
    for subject, moments in own.items():
        world.actions.where(subject).copy_(moments.solve(penalty))


def _solve(transitions: Moments, order: int, penalty: Tensor | float, prior: Tensor) -> Tensor:
    """The map from the `order` newest latents to the next, shrunk towards `prior`."""
    latents = transitions.xy.shape[1]
    kept = slice(order * latents)
    moments = Moments(transitions.xx[kept, kept], transitions.xy[kept], transitions.count)
    ages = torch.arange(1, order + 1, device=prior.device).repeat_interleave(latents)
    return prior + moments.around(prior).solve(penalty * ages**LAG_PENALTY_POWER)


def _damped(weights: Tensor) -> Tensor:
    """Slow the fastest-growing mode of a (lags × d, d) map until it decays, if it does not."""
    inputs, latents = weights.shape
    state, growth = torch.arange(inputs, device=weights.device).sin(), []
    for _ in range(2 * POWER_STEPS):
        state = torch.cat([state @ weights, state[:-latents]])
        growth.append(state.norm().clamp(min=1e-20))
        state = state / growth[-1]
    rate = torch.stack(growth[POWER_STEPS:]).log().mean().exp()
    ages = torch.arange(1, inputs // latents + 1, device=weights.device).repeat_interleave(latents)
    return weights * (MAX_RATE / rate).clamp(max=1) ** ages[:, None]


def _correct(world: WorldModel, subject: int, own: Moments, penalty: Tensor | float) -> None:
    for order, correction in enumerate(world.predictor.personal, 1):
        shared = world.predictor.shared[order - 1]
        correction(subject).copy_(_solve(own, order, penalty, shared) - shared)


def _stabilise(world: WorldModel, subject: int) -> None:
    """Only the map of all the lags is iterated, so only it can make a rollout diverge."""
    shared, correction = world.predictor.shared[-1], world.predictor.personal[-1](subject)
    correction.copy_(_damped(shared + correction) - shared)


def _fit_dynamics(world: WorldModel, train: _Runs, judge: Callable[[], float]) -> None:
    predictor, personal = world.predictor, len(world.predictor.personal) and len(train.subjects) > 1
    own, pooled = {}, None
    for subject in train.subjects:
        moments = train.transitions(subject)
        pooled = moments if pooled is None else pooled + moments
        if personal:
            own[subject] = moments
    assert pooled is not None

    def share(penalty: float) -> None:
        for order, weights in enumerate(predictor.shared, 1):
            weights.copy_(_solve(pooled, order, penalty, torch.zeros_like(weights)))

    def personalise(penalty: float) -> None:
        for subject, moments in own.items():
            _correct(world, subject, moments, penalty)

    def fit_best(fit: Callable[[float], None]) -> float:
        def error(penalty: float) -> float:
            fit(penalty)
            return judge()

        fit(best := best_penalty(options, error))
        return best

    # Penalties are in volumes of prior evidence, so a subject with less data is shrunk more.
    options = [world.latents * size for size in half_decades(-3, 4)]
    fit_best(share)
    predictor.shared[-1].copy_(_damped(predictor.shared[-1]))
    world.penalties[DYNAMICS] = fit_best(personalise) if own else options[len(options) // 2]
    for subject in own:
        _stabilise(world, subject)
