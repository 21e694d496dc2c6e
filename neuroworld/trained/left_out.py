"""The leave-subjects-out experiment: a new person's score against minutes of their data."""

from collections.abc import Iterator, Mapping, Sequence

from neuroworld.artefacts.samples import Samples
from neuroworld.artefacts.scalers import Scalers
from neuroworld.artefacts.series import Series
from neuroworld.evaluation import protocol
from neuroworld.evaluation.resampling import resample
from neuroworld.evaluation.score import score_forecast
from neuroworld.fmri.settings import Cleaning
from neuroworld.models.base import Forecaster
from neuroworld.samples.assemble import Cleaned, Piece, Streams, clean_subject, stack
from neuroworld.trained.people import (
    fit_last_subject,
    require_world_model,
    with_subject,
)
from neuroworld.trained.scaling import average_scaler, first_minutes, fit_new_scaler


def score_runs(model: Forecaster, test: Samples, horizon: int, prefix_tr: int) -> float:
    """`pearson`, by the protocol of scores.tsv; NaN when no run is long enough."""
    requests = protocol.rollouts(test, horizon, prefix_tr)
    forecast, steps = protocol.forecast(model, test, requests), protocol.steps_ahead(test, requests)
    tables = score_forecast(test, forecast, steps, resample(test))
    return float(tables["summary"].set_index("metric").at["pearson", "value"])


def adaptations(
    model: Forecaster,
    pieces: Sequence[Piece],
    series: Mapping[str, Series],
    streams: Streams,
    scalers: Scalers,
    cleaning: Cleaning,
    amounts: Sequence[float],
) -> Iterator[tuple[float, Forecaster, Samples]]:
    """For each of the amounts in minutes that one person has: their model and their `test`.

    Their scaler sees those minutes alone; with none it is the mean of the others' scalers.
    """
    subject, tr_s = pieces[0].viewing.subject, model.shape.tr_s
    training, test = ([p for p in pieces if p.span.side == side] for side in ("train", "test"))
    available_s = tr_s * sum(len(piece.volumes) for piece in training)
    others = average_scaler(scalers.subjects[name] for name in model.shape.subjects)
    for minutes in (amount for amount in amounts if test and 60 * amount <= available_s):
        own = first_minutes(training, minutes, tr_s)
        grown = with_subject(require_world_model(model), subject)
        cleaned: dict[Piece, Cleaned] = {}
        scaler = fit_new_scaler(own, series, cleaning, others) if own else others
        # Unused film lies on no side, so the drift filter passes through it as in training.
        clean_subject([*own, *test], series, cleaning, cleaned, scaler)
        if own:
            fit_last_subject(grown, stack(grown.shape, own, cleaned, streams, scalers.modalities))
        yield minutes, grown, stack(grown.shape, test, cleaned, streams, scalers.modalities)
