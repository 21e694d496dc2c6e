import numpy as np
import pytest
import torch
from himalaya.ridge import Ridge
from scipy.signal import lfilter

from benchmarks.fitting import fitted, pearson
from benchmarks.synthetic import Study, simulate
from neuroworld.errors import InputError
from neuroworld.evaluation.intervals import estimate
from neuroworld.linear.gains import BAND_ENDS
from neuroworld.linear.lags import filtered
from neuroworld.linear.ridge import half_decades
from neuroworld.models.catalogue import ModelSettings
from neuroworld.training.corpus import Corpus, Query
from tests.models.quick import quick, sides, trained

NO_NETWORK = {"network_from_s": None}


def test_linear_equals_himalaya_and_picks_each_parcels_best_penalty():
    model = trained("linear")
    for subject in range(3):
        (x, y), (x_val, y_val) = (
            [torch.cat(p).double().numpy() for p in zip(*model.runs(side, subject), strict=True)]
            for side in (Corpus(sides()["train"]), Corpus(sides()["val"]))
        )
        theirs = Ridge(alpha=model.penalties[subject].double().numpy()).fit(x, y).coef_
        np.testing.assert_allclose(model.weights[subject], theirs, atol=2e-3)
        errors = [
            ((Ridge(alpha=alpha).fit(x, y).predict(x_val) - y_val) ** 2).sum(0)
            for alpha in half_decades(0, 7)
        ]
        chosen = ((x_val @ theirs - y_val) ** 2).sum(0)
        np.testing.assert_allclose(chosen, np.min(errors, axis=0), rtol=1e-3)


def test_stimulus_filters_are_a_linear_models_weights_at_their_lags():
    model = trained("linear")
    filters, newest = model.stimulus_filters(1), model.info.lag_tr - 1
    np.testing.assert_allclose(filters[newest:][:5], model.weights[1].view(5, 12, 24), atol=1e-6)
    assert not filters[:newest].any() and not filters[newest + 5 :].any()


def test_stimulus_filters_convolved_with_the_bins_are_the_evoked_response():
    model, bins = trained("arx"), np.random.default_rng(0).normal(size=(60, 12))
    filters = model.stimulus_filters()
    expected = sum(np.pad(bins, ((lag + 1, 0), (0, 0)))[:60] @ f for lag, f in enumerate(filters))
    settled = slice(BAND_ENDS[-1] + 1, None)  # earlier steps have gains of their own
    np.testing.assert_allclose(model.evoked(bins)[settled], expected[settled], atol=1e-4)
    with pytest.raises(InputError, match="no latents"):
        trained("linear").latents(np.zeros((1, 24)))


def decaying(decays, censored):
    study = simulate(Study("white", len(decays), parcels=4, volumes=3001))
    for samples in study.values():
        for segment in samples.segments:
            noise = samples.bold[segment.rows]
            samples.bold[segment.rows] = lfilter([1], [1, -decays[segment.subject]], noise, 0)
        samples.valid[np.random.default_rng(0).random(len(samples.valid)) < censored] = False
        samples.bold[~samples.valid] = 0
    return study


@pytest.mark.parametrize("censored", [0, 0.3])
@pytest.mark.parametrize("name", ["ar", "neuroworld-plus"])
def test_each_subjects_decay_is_recovered_whatever_the_censoring(name, censored):
    model = fitted(name, decaying([0.5, 0.7, 0.9], censored), {"dynamics": NO_NETWORK})
    bins = torch.zeros(4, model.history_tr + 3, 12)
    for subject, decay in enumerate([0.5, 0.7, 0.9]):
        query = Query(torch.eye(4)[:, None], bins, bins[..., 0] > 0, subject, model.history_tr)
        found = model.forecast(query).detach().diagonal(dim1=0, dim2=2).mean(1)
        np.testing.assert_allclose(found, decay ** np.arange(1, 4), atol=0.06)


def test_parcels_that_the_latents_do_not_hold_keep_their_own_decay():
    model = fitted("neuroworld-plus", decaying([0.8], 0), {"dynamics": NO_NETWORK | {"latents": 2}})
    bins = torch.zeros(4, model.history_tr + 1, 12)
    query = Query(torch.eye(4)[:, None], bins, bins[..., 0] > 0, 0, model.history_tr)
    np.testing.assert_allclose(model.forecast(query)[:, 0], 0.8 * np.eye(4), atol=0.06)


def test_a_growing_signal_does_not_make_a_rollout_diverge():
    study = simulate(Study("white", 2, parcels=4, volumes=100))
    for samples in study.values():
        samples.bold[:] += np.tile(1.03 ** np.arange(100), len(samples.segments))[:, None]
    model = fitted("neuroworld-plus", study)
    bins = torch.zeros(1, model.history_tr + 1000, 12)
    query = Query(torch.ones(1, 1, 4), bins, bins[..., 0] > 0, 0, model.history_tr)
    assert model.forecast(query).abs().max() < 5


def test_a_long_series_is_filtered_as_scipy_does():
    values, basis = torch.randn(2, 900, 3), torch.randn(40, 2)
    expected = [lfilter(kernel, [1], values, axis=1)[:, -870:] for kernel in basis.T.numpy()]
    np.testing.assert_allclose(
        filtered(values, basis, 870), np.concatenate(expected, -1), atol=1e-4
    )


def test_the_movie_helps_when_it_drives_the_brain():
    test = sides()["test"]
    ar, arx, plus = (pearson(trained(m), test) for m in ("ar", "arx", "neuroworld-plus"))
    assert estimate(arx - ar).low > 0.1 and estimate(plus - ar).low > 0.1


@pytest.mark.parametrize("name", ["arx", "neuroworld", "neuroworld-plus"])
def test_the_movie_has_no_share_in_noise_that_is_unrelated_to_it(name):
    study = sides(kind="unrelated", subjects=4, runs=(6, 2, 6))
    blind = {side: samples.with_modalities([]) for side, samples in study.items()}
    model, test = quick(name, study), study["test"]
    aligned = pearson(model, test)
    share = aligned - pearson(quick("ar" if name == "arx" else name, blind), blind["test"])
    assert estimate(share).low <= 0 <= estimate(share).high

    mismatched = pearson(model, test, mismatch=True).mean()
    assert aligned.mean() > 0.1 and mismatched == pytest.approx(aligned.mean(), abs=0.02)


def test_a_change_to_one_setting_keeps_that_models_other_defaults():
    changed = ModelSettings(**{"neuroworld-plus": {"dynamics": {"schedule": {"epochs": 1}}}})
    assert changed.of("neuroworld-plus").dynamics.subject_dynamics
    assert changed.of("neuroworld-plus").dynamics.schedule.epochs == 1
    assert ModelSettings(preset="published").of("tribe").transformer.width == 3072
