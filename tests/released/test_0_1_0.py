"""Files that version 0.1.0 wrote still open, and give what they gave then.

The folder `0.1.0` is never regenerated. Its study is `tests.trained.studies.planted_study`, which
is simulated, and `forecasts.npz` holds that version's own forecasts and their upper bounds.
"""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroworld
from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.series import read_series
from neuroworld.evaluation import protocol
from neuroworld.trained.recording import Prefix

FILES = Path(__file__).with_name("0.1.0")
STUDY = FILES / "study"
EXPECTED = dict(np.load(FILES / "forecasts.npz"))
WORLD_MODELS = ["neuroworld", "neuroworld-plus"]
MODELS = [*WORLD_MODELS, "linear", "tribe", "mirage", "brainvista", "persistence", "ar", "arx"]


@pytest.fixture
def load(tmp_path):
    return lambda name: neuroworld.load(FILES / "models" / name, "cpu", tmp_path / "cache")


def watch(model):
    return model.watch(features={"light": STUDY / "test.npy"}, events={"cue": STUDY / "test.tsv"})


def assert_as_released(name, model, subject, prefix, atol=1e-4):
    for case, request in {"average": (None, None), "prefix": (subject, prefix)}.items():
        forecast = model.forecast(watch(model), *request, horizon=25)
        assert_allclose([forecast.values, forecast.high], EXPECTED[f"{name}/{case}"], atol=atol)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_forecasts_and_steps_as_it_did(name, load):
    model = load(name)
    assert_as_released(name, model, "a", Prefix(STUDY / "a_test.npy", 30, 2.0))
    stepper, bins = model.stepper("a"), model.bins(watch(model))
    for volume, row in zip(np.load(STUDY / "a_test.npy")[:30], bins, strict=False):
        stepper.update(volume, row)
    ahead = stepper.forecast(25, bins[30:])
    assert_allclose([ahead.values, ahead.high], EXPECTED[f"{name}/prefix"], atol=2e-4)


def test_a_model_of_images_cleans_a_scan_as_it_did(load):
    prefix = Prefix(STUDY / "a_test.nii", 30, 2.0, confounds=STUDY / "a_test.tsv")
    assert_as_released("arx-images", load("arx-images"), "a", prefix)


@pytest.mark.parametrize("name", WORLD_MODELS)
def test_a_world_model_adapts_as_it_did(name, load, tmp_path):
    adapted = load(name).adapt(STUDY, "odd", tmp_path / "new")
    prefix = Prefix(STUDY / "odd_test.npy", 30, 2.0)
    assert_as_released(f"{name}-adapted", adapted, "odd", prefix, atol=1e-3)


def test_an_adapted_model_opens(load):
    name, prefix = "neuroworld-plus-adapted", Prefix(STUDY / "odd_test.npy", 30, 2.0)
    assert load(name).description.adapted == ["odd"]
    assert_as_released(name, load(name), "odd", prefix)


def test_a_series_opens():
    series = read_series(FILES / "series.safetensors")
    assert_array_equal(series.values, np.load(STUDY / "a_test.npy"))
    assert series.keep.all() and list(series.parcel_ids) == [1, 2, 3, 4, 5, 6]


def test_features_open():
    features = read_features(FILES / "features.safetensors")
    rang = ["bell" in line for line in (STUDY / "test.tsv").read_text().splitlines()[1:]]
    assert features.hz == 2
    assert_array_equal(features.values[:, 0, 0], np.repeat(rang, 4))


def test_samples_open_and_fit_their_model(load):
    test, model = read_samples(FILES / "samples.safetensors"), load("arx")
    assert test.info == model.info and [s.volumes for s in test.segments] == [120, 120]
    known = model.forecaster.context_tr
    forecast = protocol.forecast(model.forecaster, test, [protocol.Request(0, 29, known, 25)])
    assert_allclose(forecast[30:55], EXPECTED["arx/prefix"][0], atol=1e-4)
