import numpy as np
import pytest
from nilearn.signal import clean as nilearn_clean

from neuroworld.fmri import clean
from neuroworld.fmri.settings import Cleaning
from tests.samples.builders import series

TR_S = 1.5


def filtered(own, **settings):
    return clean.filter_run(own, np.zeros(len(own.keep), int), TR_S, Cleaning(**settings))


def test_runs_that_agree_up_to_a_volume_are_cleaned_alike_up_to_it():
    rng = np.random.default_rng(0)
    train, first = (rng.standard_normal((100, 7)) for _ in range(2))
    second = np.vstack([first[:50], rng.standard_normal((50, 7))])
    runs = [filtered(series(v[:, :5], confounds=v[:, 5:])) for v in (train, first, second)]
    scaler = clean.fit_scaler(runs[:1], [np.zeros(100, int)])
    a, b = (clean.apply_scaler(run, scaler)[0] for run in runs[1:])
    np.testing.assert_array_equal(a[:50], b[:50])
    assert not np.allclose(a[50], b[50])


@pytest.mark.parametrize(("hz", "gain"), [(0.001, 0.1), (0.01, 0.707), (0.1, 1.0)])
def test_the_drift_filter_is_a_first_order_high_pass(hz, gain):
    wave = 1000 + np.sin(2 * np.pi * hz * TR_S * np.arange(4000))[:, None]
    run = filtered(series(wave))
    assert run.values[200:].std() / wave.std() == pytest.approx(gain, rel=0.06)
    assert not run.valid[0] and run.valid[1:].all() and np.abs(run.values).max() < 1.3


def test_planted_confound_weights_are_recovered_at_any_scale():
    rng = np.random.default_rng(0)
    confounds = rng.standard_normal((3000, 3)) * [1e-4, 1, 100] + [0, 0, 5000]
    weights = rng.standard_normal((3, 4)) / np.array([1e-4, 1, 100])[:, None]
    run = filtered(
        series(confounds @ weights + 0.01 * rng.standard_normal((3000, 4)), None, confounds)
    )
    scaler = clean.fit_scaler([run], [np.zeros(3000, int)])
    np.testing.assert_allclose(scaler.weights, weights, rtol=0.03)
    assert clean.apply_scaler(run, scaler)[0][1:].std(0) == pytest.approx(1, abs=1e-3)


def test_a_flat_parcel_is_masked():
    values = np.random.default_rng(0).standard_normal((50, 3))
    values[:, 1] = 123.456
    for precleaned in (False, True):
        run = filtered(series(values, precleaned=precleaned))
        _, observed = clean.apply_scaler(run, clean.fit_scaler([run], [np.zeros(50, int)]))
        assert observed.tolist() == [True, False, True]


def test_whole_run_cleaning_is_nilearns():
    rng = np.random.default_rng(0)
    own = series(rng.standard_normal((200, 5)).cumsum(0), None, rng.standard_normal((200, 2)))
    expected = nilearn_clean(
        own.values.astype(float),
        confounds=own.confounds,
        filter="cosine",
        high_pass=0.01,
        t_r=TR_S,
        standardize="zscore_sample",
    )
    np.testing.assert_allclose(filtered(own, mode="whole-run").values, expected, atol=1e-5)
