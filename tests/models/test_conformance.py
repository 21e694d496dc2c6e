"""What every forecaster must do."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import neuroworld.models
from benchmarks.fitting import rollout_draws
from neuroworld.config import MODELS
from neuroworld.evaluation import protocol
from neuroworld.evaluation.audit import audit_model
from neuroworld.models.base import load
from neuroworld.training.corpus import AVERAGE
from tests.models.quick import quick, sides, trained

every_model = pytest.mark.parametrize("name", MODELS)


def query(model, known=1, steps=30, samples=None):
    requests = [protocol.Request(0, seed, known, steps) for seed in (10, 50)]
    return protocol.query_for(samples or sides()["test"], requests, model.history_tr, "cpu")


def test_the_config_knows_every_model_file():
    files = {path.stem for path in Path(neuroworld.models.__file__).parent.glob("*.py")}
    assert files - {"__init__", "base", "settings"} == {m.replace("-", "_") for m in MODELS}


@every_model
def test_it_forecasts_any_horizon_from_any_prefix_and_reloads(name, tmp_path):
    model = trained(name)
    model.save(tmp_path / "weights", {})
    reloaded = load(tmp_path / "weights")
    for known, steps in [(1, 1), (1, 60), (7, 25)]:
        for asked in (own := query(model, known, steps), replace(own, subject=AVERAGE)):
            forecast = model.forecast(asked)
            assert forecast.shape == (2, steps, 24) and forecast.isfinite().all()
            torch.testing.assert_close(forecast, reloaded.forecast(asked))


@every_model
def test_it_beats_chance_on_a_planted_response(name):
    assert rollout_draws(trained(name), sides()["test"])[0] > 0.03


@every_model
def test_fitting_follows_from_the_seed(name):
    again = quick(name, sides()).state_dict()
    assert all(torch.equal(again[key], value) for key, value in trained(name).state_dict().items())


@every_model
@pytest.mark.parametrize("training", [False, True])
def test_later_stimulus_changes_no_earlier_step(name, training):
    model, forecasts = trained(name), []
    asked = query(model)
    later = asked.stimulus.clone()
    later[:, model.history_tr + 5 :] = 9  # bins 5 on may first be used for volume 6
    try:
        for stimulus in (asked.stimulus, later):
            torch.manual_seed(0)
            forecasts.append(model.train(training).forecast(replace(asked, stimulus=stimulus)))
    finally:
        model.eval()
    torch.testing.assert_close(forecasts[0][:, :5], forecasts[1][:, :5], atol=1e-6, rtol=0)
    assert torch.equal(*forecasts) == (name in ("persistence", "ar"))


@every_model
def test_it_passes_the_audit(name):
    assert audit_model(trained(name), sides()["test"], 20, 3)["passed"].all()


@every_model
@pytest.mark.parametrize("modalities", [[], ["video"]])
def test_it_takes_any_set_of_modalities_and_a_lone_subject(name, modalities):
    few = sides(subjects=1, runs=(2, 1, 1), volumes=45)
    narrowed = {side: samples.with_modalities(modalities) for side, samples in few.items()}
    assert np.isfinite(rollout_draws(quick(name, narrowed), narrowed["test"])[0])


@every_model
def test_it_finds_nothing_in_white_noise(name):
    noise = sides(kind="white", subjects=2, parcels=40, runs=(1, 1, 6), volumes=401)
    assert abs(rollout_draws(quick(name, noise), noise["test"])[0]) < 0.01
