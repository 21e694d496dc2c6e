import numpy as np
import pytest
import torch
from himalaya.ridge import Ridge
from scipy.signal import lfilter

from benchmarks.fitting import fitted, rollout_draws
from benchmarks.synthetic import Study, simulate
from neuroworld.evaluation import protocol
from neuroworld.evaluation.mismatch import mismatched_bins
from neuroworld.evaluation.resampling import resample
from neuroworld.evaluation.score import score_forecast
from neuroworld.models.settings import ModelSettings
from neuroworld.training.corpus import Corpus
from neuroworld.training.ridge import half_decades
from tests.models.quick import quick, sides, trained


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


def test_ar_recovers_each_subjects_decay():
    study = simulate(Study("white", parcels=4, volumes=2001))
    for samples in study.values():
        for segment in samples.segments:
            decay = [0.5, 0.7, 0.9][segment.subject]
            samples.bold[segment.rows] = lfilter([1], [1, -decay], samples.bold[segment.rows], 0)
    model = fitted("ar", study)
    for subject, decay in enumerate([0.5, 0.7, 0.9]):
        for step in (1, 3):
            found = model.axes @ model.maps[subject, step - 1].float()
            np.testing.assert_allclose(found, decay**step * np.eye(4), atol=0.06)


def test_the_movie_helps_when_it_drives_the_brain():
    test = sides()["test"]
    ar, arx, plus = (rollout_draws(trained(m), test) for m in ("ar", "arx", "neuroworld-plus"))
    assert np.percentile(arx - ar, 2.5) > 0.1 and np.percentile(plus - ar, 2.5) > 0.1


@pytest.mark.parametrize("name", ["arx", "neuroworld", "neuroworld-plus"])
def test_the_movie_has_no_share_in_noise_that_is_unrelated_to_it(name):
    study = sides(kind="unrelated", subjects=4, runs=(6, 2, 6))
    blind = {side: samples.with_modalities([]) for side, samples in study.items()}
    model, test = quick(name, study), study["test"]
    aligned = rollout_draws(model, test)
    share = aligned - rollout_draws(quick("ar" if name == "arx" else name, blind), blind["test"])
    assert np.percentile(share, 2.5) <= 0 <= np.percentile(share, 97.5)

    requests = protocol.rollouts(test, 20)
    forecast = protocol.forecast(model, test, requests, mismatched_bins(test))
    steps = protocol.steps_ahead(test, requests)
    mismatched = score_forecast(test, forecast, steps, resample(test))["draws"].pearson[0]
    assert aligned[0] > 0.1 and mismatched == pytest.approx(aligned[0], abs=0.02)


def test_a_change_to_one_setting_keeps_that_models_other_defaults():
    changed = ModelSettings(**{"neuroworld-plus": {"dynamics": {"schedule": {"epochs": 1}}}})
    assert changed.neuroworld_plus.dynamics.subject_dynamics
    assert changed.neuroworld_plus.dynamics.schedule.epochs == 1
    assert ModelSettings(preset="published").tribe.transformer.width == 3072
