from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA

from benchmarks.fitting import fitted, score
from neuroworld.artefacts.samples import read_samples, write_samples
from neuroworld.artefacts.scalers import write_scalers
from neuroworld.errors import InputError
from neuroworld.evaluation.separation import audit_split
from neuroworld.fmri.settings import Cleaning
from neuroworld.samples.settings import Splitting
from neuroworld.samples.streams import fit_feature_scaler, scale_features
from neuroworld.training.corpus import Batch, Corpus
from tests.samples.builders import assembled, series, viewing

SPLITS = {"a": "train", "b": "train", "c": "val", "d": "test"}


def study(names, volumes=100, parcels=12, precleaned=False):
    rng = np.random.default_rng(0)
    scans = {
        viewing(subject, name, name): series(
            100 + rng.standard_normal((volumes, parcels)),
            confounds=rng.standard_normal((volumes, 2)),
            precleaned=precleaned,
        )
        for subject in ("01", "02")
        for name in names
    }
    return scans, {name: rng.standard_normal((3 * volumes, 4)) for name in names}


def fitted_bytes(folder, partitions, scalers):
    """All that a training job is given."""
    write_scalers(folder / "scalers", scalers, {})
    for partition in ("train", "val"):
        write_samples(folder / partition, partitions[partition], {})
    return [(folder / name).read_bytes() for name in ("scalers", "train", "val")]


@pytest.mark.parametrize("precleaned", [False, True])
@pytest.mark.parametrize(("names", "volumes", "splits"), [("abcd", 100, SPLITS), ("a", 2200, None)])
def test_test_fmri_reaches_nothing_that_training_sees(tmp_path, names, volumes, splits, precleaned):
    scans, features = study(names, volumes, precleaned=precleaned)
    partitions, scalers = assembled(tmp_path, scans, features, splits)
    expected = fitted_bytes(tmp_path, partitions, scalers)
    for segment in partitions["test"].segments:
        subject = partitions["test"].info.subjects[segment.subject]
        values = scans[viewing(subject, segment.run, segment.stimulus)].values
        held_out = values[segment.first_volume :][: segment.volumes]
        held_out[:] = 100 + 2 * np.random.default_rng(1).standard_normal(held_out.shape)
    changed, scalers = assembled(tmp_path, scans, features, splits)
    assert fitted_bytes(tmp_path, changed, scalers) == expected
    assert not np.allclose(changed["test"].bold, partitions["test"].bold)
    assert audit_split(changed)["passed"].all()


def test_censored_volumes_keep_their_place_and_their_values_count_for_nothing(tmp_path):
    scans, features = study("abcd")
    keep = ~np.isin(np.arange(100), [0, 40, 41, 42, 99])
    scans = {seen: replace(own, keep=keep) for seen, own in scans.items()}
    partitions, _ = assembled(tmp_path, scans, features, SPLITS)
    for own in scans.values():
        own.values[~keep] = 1e6
    spiked, _ = assembled(tmp_path, scans, features, SPLITS)
    for partition, samples in partitions.items():
        np.testing.assert_array_equal(samples.bold, spiked[partition].bold)
        assert {segment.volumes for segment in samples.segments} == {100}
    train = Corpus(partitions["train"])
    assert keep[train.starts(1) % 100].all()
    windows = train.windows(Batch(0, train.rows[[38, 95]]), 8, 0)
    assert windows.valid.int().tolist() == [[1, 1, 0, 0, 0, 1, 1, 1], [1, 1, 1, 1, 0, 0, 0, 0]]


def test_a_flash_lands_in_its_volume_and_its_action_comes_lag_tr_later(tmp_path):
    scans, features = study("abcd", precleaned=True)
    for values in features.values():
        values[:] = 0
        values[40] = 1  # 20.0 to 20.5 s, which is inside volume 13
    train = Corpus(assembled(tmp_path, scans, features, SPLITS)[0]["train"])
    query = train.whole(0, history_tr=2).query
    assert query.lagged(0)[0][0, :, 0].argmax() == 13
    actions, real = query.lagged(2)
    assert actions[0, :, 0].argmax() == 15
    assert real[0, :3].tolist() == [False, False, True] and not actions[0, :2].any()


def test_a_parcel_that_one_run_lacks_is_masked_in_that_run_alone(tmp_path):
    scans, features = study("abcd")
    scans[viewing("02", "a", "a")].values[:, 3] = np.nan
    train = assembled(tmp_path, scans, features, SPLITS)[0]["train"]
    assert np.argwhere(~train.observed).tolist() == [[2, 3]]
    assert np.isfinite(train.bold).all() and not train.bold[train.segments[2].rows, 3].any()
    write_samples(tmp_path / "train", train, {})
    assert read_samples(tmp_path / "train").segments == train.segments


def test_inputs_that_are_not_past_only_are_named(tmp_path):
    scans, features = study("abcd")
    _, scalers = assembled(tmp_path, scans, features, SPLITS, cleaning=Cleaning(mode="whole-run"))
    assert scalers.caveats == ("whole-run cleaning", "ready-made features (video)")


def test_default_cleaning_gives_ar_almost_nothing_to_find_in_white_noise(tmp_path):
    partitions, _ = assembled(tmp_path, *study("abcd", volumes=3000, parcels=10), SPLITS)
    assert abs(score(fitted("ar", partitions), partitions["test"])) < 0.04


def test_bad_ready_made_features_are_refused_by_name(tmp_path):
    scans, features = study("abcd")
    with pytest.raises(InputError, match=r"d\.npy is 5 columns wide"):
        assembled(tmp_path, scans, features | {"d": np.ones((300, 5))}, SPLITS)
    features["b"][7, 0] = np.nan
    with pytest.raises(InputError, match=r"b\.npy has a NaN .* row 7"):
        assembled(tmp_path, scans, features, SPLITS)


def test_components_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    bins = (rng.standard_normal((400, 3)) * [3, 2, 1]) @ rng.standard_normal((3, 30))
    ours = scale_features(bins[:, None], fit_feature_scaler(bins[:, None], 3))
    theirs = PCA(3).fit_transform((bins - bins.mean(0)) / bins.std(0))
    np.testing.assert_allclose(np.abs(ours), np.abs(theirs / theirs.std()), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_two_names_for_one_film_get_the_same_blocks(tmp_path, seed):
    scans, features = study("ab", volumes=700)
    features["b"] = features["a"]
    partitions, _ = assembled(tmp_path, scans, features, splitting=Splitting(seed=seed))
    for samples in partitions.values():
        a, b = ({s.film_start_s for s in samples.segments if s.stimulus == name} for name in "ab")
        assert a == b


@pytest.mark.parametrize("name", ["linear", "neuroworld-plus"])
def test_the_features_of_a_test_block_change_no_weight(tmp_path, name, monkeypatch):
    monkeypatch.setattr("neuroworld.models.linear.MAX_INPUTS", 2)
    scans, features = study("a", volumes=900, parcels=4)
    fits = []
    for _ in range(2):
        partitions, _ = assembled(tmp_path, scans, features, splitting=Splitting(seed=1))
        changes = {"dynamics": {"schedule": {"epochs": 0}}} if name != "linear" else None
        fits.append(fitted(name, partitions, changes).state_dict())
        block = partitions["test"].segments[0]
        assert block.film_start_s < max(s.film_start_s for s in partitions["train"].segments)
        # Its last seconds are still the stimulus history of the block that follows the gap.
        features["a"][3 * block.first_volume :][: 3 * (block.volumes - 12)] += 3
    assert all(value.equal(fits[1][key]) for key, value in fits[0].items())
