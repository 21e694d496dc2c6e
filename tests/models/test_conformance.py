"""What every forecaster must do."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import neuroworld.models
from benchmarks.fitting import pearson, score
from neuroworld.artefacts.samples import AVERAGE, write_samples
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.evaluation.audit import audit_model
from neuroworld.evaluation.intervals import estimate
from neuroworld.models import fitting
from neuroworld.models.base import build, load
from neuroworld.models.catalogue import MODELS, Fit, ModelSettings
from neuroworld.settings import Job
from tests.models.quick import QUICK, query, quick, sides, trained

every_model = pytest.mark.parametrize("name", MODELS)


def test_the_catalogue_knows_every_model_file():
    files = {f"models.{path.stem}" for path in Path(neuroworld.models.__file__).parent.glob("*.py")}
    others = ("__init__", "base", "catalogue", "fitting", "hybrid", "released")
    shared = {f"models.{name}" for name in others}
    assert files - shared == {entry.module for entry in MODELS.values()}


@every_model
def test_it_is_built_with_the_defaults_of_the_config(name):
    assert build(name, sides()["train"].info, {}).settings == ModelSettings().of(name)


@every_model
def test_it_forecasts_any_horizon_from_any_prefix_and_reloads(name, tmp_path):
    model = trained(name)
    model.save(tmp_path / "weights", {})
    reloaded = load(tmp_path / "weights")
    for known, steps in [(1, 1), (1, 60), (7, 25)]:
        for asked in (first := query(model, known, steps), replace(first, subject=AVERAGE)):
            forecast = model.forecast(asked)
            assert forecast.shape == (2, steps, 24) and forecast.isfinite().all()
            torch.testing.assert_close(forecast, reloaded.forecast(asked))


@every_model
def test_it_finds_a_planted_response_if_and_only_if_it_sees_the_stimulus(name):
    model, test = trained(name), sides()["test"]
    gain = estimate(pearson(model, test) - pearson(model, test, mismatch=True))
    assert (gain.value > 0.03 and gain.low > 0) == MODELS[name].sees_stimulus


@every_model
def test_the_rules_give_the_weights_and_log_of_fit(name, tmp_path):
    train, val, world, weights = (tmp_path / file for file in ("train", "val", "world", "weights"))
    for path in (train, val):
        write_samples(path, sides()[path.name], {})
    settings = QUICK.get(name, {})
    fit = Fit(model=name, seed=0, modalities=("audio", "video"), settings=settings)
    if MODELS[name].two_stage:
        first = fit.model_copy(update={"settings": {"dynamics": settings["dynamics"]}})
        fitting.write_dynamics(first, train, val, world, Job())
        fitting.write_readout(fit, world, train, val, weights, Job())
    else:
        fitting.write_model(fit, train, val, weights, Job())
    stored = load(weights)
    torch.testing.assert_close(stored.state_dict(), trained(name).state_dict(), atol=0, rtol=0)
    assert stored.log == trained(name).log


@every_model
def test_its_evoked_response_is_the_seedless_forecast(name):
    model, test = trained(name), sides()["test"]
    segment = test.segments[0]
    bins = test.stimulus[segment.bin_row :][: segment.volumes]
    if not MODELS[name].sees_stimulus:
        with pytest.raises(InputError, match="sees no stimulus"):
            model.evoked(bins)
        return
    unseen = replace(test, bold=np.zeros_like(test.bold))
    seedless = protocol.forecast(model, unseen, protocol.whole_runs(test)[:1])[segment.rows]
    np.testing.assert_allclose(model.evoked(bins, segment.subject), seedless, atol=1e-5)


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
    assert torch.equal(*forecasts) == (not MODELS[name].sees_stimulus)


@every_model
def test_it_passes_the_audit(name):
    assert audit_model(trained(name), sides()["test"], 20, 3)["passed"].all()


@every_model
@pytest.mark.parametrize("modalities", [[], ["video"]])
def test_it_takes_any_set_of_modalities_and_a_lone_subject(name, modalities):
    few = sides(subjects=1, runs=(2, 1, 1), volumes=45)
    narrowed = {side: samples.with_modalities(modalities) for side, samples in few.items()}
    assert np.isfinite(score(quick(name, narrowed), narrowed["test"]))


@every_model
def test_it_finds_nothing_in_white_noise(name):
    noise = sides(kind="white", subjects=2, parcels=40, runs=(1, 1, 6), volumes=401)
    assert abs(score(quick(name, noise), noise["test"])) < 0.01
