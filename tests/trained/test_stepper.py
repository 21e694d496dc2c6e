"""The stepper against the batch rollout."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neuroworld
from neuroworld.config import MODELS
from neuroworld.errors import InputError
from neuroworld.trained.recording import Prefix
from tests.trained.studies import TR_S


def assert_same(streamed, batch):
    for name in ("values", "high"):
        expected = getattr(batch, name).loc[streamed.values.index]
        assert_allclose(getattr(streamed, name), expected, atol=2e-4)
    assert_allclose(streamed.film_s, batch.film_s[-len(streamed.film_s) :], atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_it_equals_the_batch_rollout_across_censoring_and_past_its_memory(
    name, planted, watch, tmp_path
):
    model, path = planted.model(name), planted.root / "b_test.npy"
    movie, bold, censored = watch(model), np.load(path), (0, 1, 8, 9)
    np.savetxt(censor := tmp_path / "censor.txt", ~np.isin(np.arange(400), censored), "%d")
    stepper, bins = model.stepper("b"), model.bins(movie)
    for t in range(50):
        stepper.update(None if t in censored else bold[t], bins[t])
        if t in (0, 1, 2, 7, 9, 10, 49):
            prefix = Prefix(path, t + 1, 2.0, censor=censor) if t > 1 else None
            gap = {1: 1, 9: 2}.get(t, 0)
            streamed = stepper.forecast(6, bins[t + 1 :])
            assert list(streamed.values.index) == list(range(t + 1, t + 7))
            assert_same(streamed, model.forecast(movie, "b", prefix, 6 + gap))


def test_it_cleans_raw_volumes_as_the_workflow_does(filmed):
    model, root = filmed.model("neuroworld-plus"), filmed.root
    movie = model.watch(root / "film3.mp4", transcript=root / "film3.tsv")
    files = root / "sub-01_film3.dtseries.nii", root / "sub-01_film3.tsv"
    raw = neuroworld.parcellate(files[0], root / "atlas.dlabel.nii").reindex(columns=range(1, 1001))
    confounds, bins = pd.read_csv(files[1], sep="\t"), model.bins(movie)
    stepper = model.stepper("sub-01")
    for t in range(9):
        stepper.update(raw.iloc[t], bins[t - 2] if t >= 2 else None, confounds.iloc[t])
    batch = model.forecast(movie, "sub-01", Prefix(files[0], 9, TR_S, 2 * TR_S, files[1]), 5)
    assert_same(stepper.forecast(5, bins[7:]), batch)


def test_standardised_volumes_are_taken_as_they_are(planted, watch):
    model = planted.model("arx")
    bins, raw = model.bins(watch(model)), np.load(planted.root / "a_test.npy")
    first, second = model.stepper("a"), model.stepper("a", standardised=True)
    first.update(raw[0], bins[0])
    second.update(planted.test.bold[0], bins[0])
    assert_same(first.forecast(3), second.forecast(3, np.zeros_like(bins)))
    faults = {"units": (raw[0], bins[0]), "6 parcels": (raw[0, :3], bins[0]), "A bin": (None, [1])}
    for message, arguments in faults.items():
        with pytest.raises(InputError, match=message):
            second.update(*arguments)
