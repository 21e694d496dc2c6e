"""Cross-validation on one film, from arrays to scores and to the model that is left for use."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroworld as nw
from neuroworld import packaged
from neuroworld.artefacts.tsv import read_tsv, write_tsv

VOLUMES, PARCELS = 400, 12


def film(seed=0, level=0.0):
    """Three people. Half of each parcel's variance follows the film, three volumes later."""
    rng, weights = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(3, PARCELS))
    light = rng.normal(size=(VOLUMES, 3))
    evoked = level + np.roll(light, 3, 0) @ (weights / np.linalg.norm(weights, axis=0))
    noises = {subject: rng.normal(size=evoked.shape) for subject in "abc"}
    return [
        nw.Run(name, "film", evoked + noise, {"light": light}) for name, noise in noises.items()
    ]


def prepared(runs, **settings):
    return nw.prepare(runs, 1.0, 1.0, split="cv", lag_tr=2, **settings)


@pytest.fixture(scope="module")
def data():
    return prepared(film())


@pytest.fixture(scope="module")
def model(data):
    return nw.fit("linear", data)


@pytest.mark.parametrize("level", [0.0, 1000.0], ids=["cleaned", "scanner units"])
@pytest.mark.parametrize("fold", [0, 2, 4])
def test_a_folds_test_reaches_nothing_that_it_is_fitted_on(fold, level):
    runs, rng = film(level=level), np.random.default_rng(1)
    before = prepared(runs).folds[fold]
    tested = before.test.segments[0]
    rows = slice(tested.first_volume, tested.first_volume + tested.volumes)
    runs[0].features["light"][rows] = 2 * rng.normal(size=(tested.volumes, 3))
    for run in runs:
        run.bold[rows] = level + 2 * rng.normal(size=(tested.volumes, PARCELS))
    after = prepared(runs).folds[fold]
    assert not np.allclose(before.test.bold, after.test.bold)
    for ours, theirs in ((before.train, after.train), (before.val, after.val)):
        assert_array_equal(ours.bold, theirs.bold)
        for segment in ours.segments:
            bins = segment.bin_rows(np.arange(segment.volumes))
            assert_array_equal(ours.stimulus[bins], theirs.stimulus[bins])


def test_the_pooled_score_is_that_of_the_planted_response_over_all_the_film(data, model):
    runs = nw.evaluate(model, data, table="by_run").query("condition == 'rollout'")
    assert set(runs["split"]) == {"cv"} and list(runs["volumes"]) == [VOLUMES - 20] * 3
    assert runs["pearson"].mean() == pytest.approx(0.5**0.5, abs=0.05)


@pytest.mark.parametrize("onset_s", [10.004, 10.005, 10.015, 10.235, 9.975])
def test_a_viewing_is_one_run_at_any_onset(onset_s):
    rng = np.random.default_rng(0)
    bold, light = rng.normal(size=(310, 6)), rng.normal(size=(1200, 3))
    run = nw.Run("a", "film", bold, {"light": light}, onset_s=onset_s)
    data = nw.prepare([run], 2.0, 2.0, split="cv")
    assert set(nw.evaluate(nw.fit("persistence", data), data)["runs"]) == {1}


def test_a_horizon_longer_than_val_still_has_scores_to_choose_by(data, model):
    longest = max(segment.volumes for fold in data.folds for segment in fold.val.segments)
    parcels = nw.evaluate(model, data, [longest + 1], table="by_parcel")
    assert parcels.query("side == 'val'")["pearson"].mean() == pytest.approx(0.7, abs=0.1)


def test_a_fold_too_short_for_a_rollout_is_left_out():
    rng = np.random.default_rng(0)
    runs = [
        nw.Run("a", f"clip-{i}", rng.normal(size=(n, 6)), {"light": rng.normal(size=(n, 3))})
        for i, n in enumerate([100, 100, 100, 100, 18])
    ]
    data = prepared(runs)
    scores = nw.evaluate(nw.fit("persistence", data), data)
    assert set(scores["runs"]) == {4} and set(scores["runs_left_out"]) == {1}


def test_the_model_for_use_has_seen_all_but_a_gap_and_its_intervals_hold_on_new_film(data, model):
    assert data.test is None and len(data.train.bold) + len(data.val.bold) == 3 * (VOLUMES - 30)
    inside = []
    for run in film(seed=1):
        forecast = model.forecast(model.watch(run), run.subject, nw.Prefix(run, 10), VOLUMES - 10)
        scaler = model.scalers.subjects[run.subject]
        truth = (run.bold[10:] - scaler.mean) / scaler.scale
        inside.append((forecast.low.to_numpy() < truth) & (truth < forecast.high.to_numpy()))
    assert np.mean(inside) == pytest.approx(0.9, abs=0.02)


def test_a_model_is_scored_only_on_the_folds_that_it_was_fitted_on(data, model, tmp_path):
    model.save(tmp_path / "saved")
    with pytest.raises(nw.InputError, match="keeps only the fit on everything"):
        nw.evaluate(nw.load(tmp_path / "saved"), data)
    for other in (replace(data, folds=data.folds[::-1]), replace(data, folds=data.folds[1:])):
        with pytest.raises(nw.InputError, match="not prepared as"):
            nw.evaluate(model, other)
    with pytest.raises(nw.InputError, match="not prepared as"):
        nw.evaluate(model, data.folds[0])


def test_the_rules_give_what_the_calls_give(tmp_path):
    runs, splitting = film(), {"folds": 2}
    (root := tmp_path / "study").mkdir()
    np.save(root / "light.npy", runs[0].features["light"])
    for run in runs:
        np.save(root / f"{run.subject}.npy", run.bold)
    rows = pd.DataFrame({"subject": [*"abc"], "bold": [f"{name}.npy" for name in "abc"]})
    write_tsv(root / "runs.tsv", rows.assign(run="film", stimulus="film", tr=1))
    stimulus = {"stimulus": "film", "features_light": "light.npy", "features_hz": 1}
    write_tsv(root / "stimuli.tsv", pd.DataFrame([stimulus]))
    study = {"layout": "table", "root": "study", "lag_tr": 2, "splits": ["cv"]}
    config = {"datasets": {"study": study | {"splitting": splitting}}, "models": ["arx"]}
    (tmp_path / "study.yaml").write_text(json.dumps(config))
    command = packaged.command(tmp_path / "study.yaml", "scores", "--cores=1")
    subprocess.run(command, cwd=tmp_path, check=True)

    model = nw.fit("arx", data := prepared(runs, splitting=splitting))
    expected = read_tsv(tmp_path / "results/study/scores.tsv")
    pd.testing.assert_frame_equal(nw.evaluate(model, data), expected, False, atol=1e-4)
    ruled = nw.load(tmp_path / "results/study/models/cv/arx/all/0")
    assert_allclose(ruled.calibration.spread, model.calibration.spread, atol=1e-4)
