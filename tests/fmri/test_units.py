import numpy as np
import pandas as pd
import pytest

from neuroworld.errors import InputError
from neuroworld.fmri import clean
from neuroworld.fmri.checks import compare_scans, inspect_scan
from neuroworld.fmri.settings import Cleaning, Parcellation
from tests.fmri.builders import series_of, viewing

AUTO = Cleaning()


def noise(seed):
    return np.random.default_rng(seed).normal(size=(400, 12))


def cleaned(train, test):
    """The second run, scaled by the first; and which of its parcels have data."""
    partitions = [np.zeros(400, int), np.full(400, 2)]
    runs = [
        clean.filter_run(s, p, 1.0, AUTO) for s, p in zip((train, test), partitions, strict=True)
    ]
    return clean.apply_scaler(runs[1], clean.fit_scaler(runs, partitions))


def persistence(values):
    return np.corrcoef(values[100:-10].ravel(), values[110:].ravel())[0, 1]


def test_drift_is_removed_from_arrays_in_scanner_units():
    drift = np.linspace(0, 300, 400)[:, None] * noise(9)[0]
    runs = [1e4 + 300 * noise(seed + 2)[0] + 50 * noise(seed) + drift for seed in (0, 1)]
    values, _ = cleaned(*map(series_of, runs))
    assert persistence(runs[1]) > 0.9 and abs(persistence(values)) < 0.1


def test_confounds_that_come_with_arrays_are_removed():
    motion = [noise(seed)[:, :6].cumsum(axis=0) for seed in (2, 3)]
    runs = [series_of(noise(i) + m @ noise(4)[:6], m) for i, m in enumerate(motion)]
    assert np.corrcoef(cleaned(*runs)[0][1:].ravel(), noise(1)[1:].ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("values", "mode"),
    [
        (noise(0), "scale"),
        (noise(0)[:1], "scale"),
        (0.01 * noise(0).cumsum(axis=0), "scale"),
        (noise(0) + 1, "scale"),
        (100 + 0.5 * noise(0), "past-only"),
        (1 + 0.005 * noise(0), "past-only"),
        (np.rint(800 + 60 * noise(0)).astype(np.int16), "past-only"),
    ],
)
def test_only_arrays_far_above_zero_are_taken_as_raw(values, mode):
    assert clean.mode_of(series_of(values), AUTO) == mode


@pytest.mark.parametrize(
    ("odd", "fault", "remedy"),
    [
        (1e4 + 50 * noise(2), "it varies", "whole-run"),
        (noise(2) / 100, "it varies", "whole-run"),
        (100 + noise(2), "its baseline", "past-only"),
        (noise(2) - 30, "its baseline", "past-only"),
        (noise(2) * np.r_[np.ones(11), 1000], "its parcel 12", "whole-run"),
    ],
)
def test_a_run_in_other_units_is_named_unless_the_remedy_is_taken(tmp_path, odd, fault, remedy):
    runs = {"a": noise(0), "b": 2 * noise(1), "odd": odd}
    for name, values in runs.items():
        np.save(tmp_path / name, values)
    rows = [viewing("01", tmp_path / f"{name}.npy") for name in runs]
    scans = {row: inspect_scan(row.scan, Parcellation()) for row in rows}

    (message,) = compare_scans(scans, AUTO)

    assert "odd.npy is in other units" in message and fault in message and remedy in message
    assert not compare_scans(scans, Cleaning(mode=remedy))
    with pytest.raises(InputError, match=f"odd is in other units.*{fault}"):
        clean.require_same_units({name: series_of(v) for name, v in runs.items()}, AUTO)


def test_baselines_spikes_and_column_order_are_not_other_units(tmp_path):
    spiky = noise(0) + 1e6 * (np.arange(400) % 50 == 0)[:, None]
    raw = {"a": 9000 + 40 * spiky, "b": 12000 + 80 * noise(1)}
    clean.require_same_units({name: series_of(values) for name, values in raw.items()}, AUTO)
    table = pd.DataFrame(noise(0) * np.logspace(0, 3, 12)).add_prefix("p")
    table.to_csv(tmp_path / "a.csv")
    table.iloc[:, ::-1].to_csv(tmp_path / "b.csv")
    rows = [viewing("01", path) for path in tmp_path.glob("*.csv")]
    assert not compare_scans({row: inspect_scan(row.scan, Parcellation()) for row in rows}, AUTO)


@pytest.mark.parametrize("dusty", [0, 1])
@pytest.mark.parametrize(("level", "size"), [(0, 1e-14), (0, 1e-7), (1e4, 1e-5)])
def test_a_parcel_of_rounding_errors_is_masked_and_changes_no_other(dusty, level, size):
    runs = [level + (50 if level else 1) * noise(seed) for seed in (0, 1)]
    expected, _ = cleaned(*map(series_of, runs))
    runs[dusty][:, 3] = level + size * (runs[dusty][:, 3] - level)

    values, observed = cleaned(*map(series_of, runs))

    assert np.flatnonzero(~observed).tolist() == [3]
    np.testing.assert_allclose(values, expected * observed, atol=1e-5)
