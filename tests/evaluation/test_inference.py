from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.check_inference import coverage, false_positives
from benchmarks.known_truth import MODEL, Design, parcel_results, study
from neuroworld.artefacts.parts import Parts, Scored, read_parts, write_parts
from neuroworld.evaluation.contrasts import comparisons, interval_tables
from neuroworld.evaluation.intervals import estimate
from neuroworld.evaluation.parcel_tests import parcel_tables


def parts(values):
    return Parts(values, np.ones_like(values))


@pytest.mark.parametrize("units", [5, 12])
def test_one_subject_gets_students_interval_and_p(units):
    values = np.random.default_rng(units).normal(0.3, 1, (1, units, 4))
    found = estimate(parts(values))
    np.testing.assert_allclose(found.p, stats.ttest_1samp(values[0], 0, alternative="greater")[1])
    expected = stats.ttest_1samp(values[0], 0).confidence_interval()
    np.testing.assert_allclose([found.low, found.high], expected)


@pytest.mark.parametrize("shape", [(4, 5), (4, 10), (20, 10), (2, 30)])
@pytest.mark.parametrize("spreads", [(0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1)])
def test_intervals_cover_whichever_of_subjects_film_and_noise_varies(shape, spreads):
    rng, sizes = np.random.default_rng(0), [(shape[0], 1), (1, shape[1]), shape]
    values = sum(rng.normal(0, sd, (*size, 4000)) for sd, size in zip(spreads, sizes, strict=True))
    found = estimate(parts(values))
    covered = np.mean((found.low < 0) & (found.high > 0))
    assert 0.93 <= covered <= 0.99


def test_too_few_units_give_the_estimate_and_what_would_earn_a_verdict():
    design = Design(4, 1, 81)
    each = study(design, 0, 1.0)
    share = interval_tables([each])["movie_share"].iloc[0]
    assert share["value"] > 0.1 and np.isnan(share["low"]) and not share["passed"]
    assert "there are 4. Use the split `cv`" in share["note"]
    tests = parcel_results(design, each)["parcel_tests"]
    assert tests["value"].notna().all() and tests["q"].isna().all() and not tests["passed"].any()


@pytest.mark.parametrize(("hit_rate", "given"), [(0.5, True), (0.98, False), (0.0, False)])
def test_a_proportion_near_its_bounds_gets_no_interval(hit_rate, given):
    hits = 1.0 * (np.random.default_rng(0).random((10, 10, 1)) < hit_rate)
    found = estimate(replace(parts(hits), trials=100))
    assert np.isfinite(found.low[0]) == given == (found.note[0] is None)


@pytest.mark.parametrize("design", [Design(2, 5, 41), Design(3, 1, 205, cv=True)])
def test_intervals_of_fitted_studies_cover(design):
    found = coverage(design, (study(design, seed, 0.5) for seed in range(40)))
    assert min(found[name] for name in ("pearson", "r", "share", "alignment", "network")) >= 0.87


def test_with_nothing_planted_next_to_nothing_passes():
    design = Design(3, 1, 305, cv=True, parcels=70)
    found = false_positives(design, (study(design, seed, 0) for seed in range(20)))
    assert found["any parcel"] <= 0.1 and found["any term"] <= 0.05
    assert 0.005 < found["parcel p < 0.05"] < 0.06


def test_a_planted_response_passes_on_one_film():
    design = Design(6, 1, 305, cv=True, parcels=21)
    tests = parcel_results(design, study(design, 0, 1.0))["parcel_tests"]
    assert tests.groupby("contrast")["passed"].mean().min() >= 0.8


def test_run_onsets_are_not_the_movies_share():
    design = Design(4, 5, 61, parcels=28)
    each = study(design, 0, 0, onset=3)
    share = interval_tables([each])["movie_share"].iloc[0]
    assert share["with_onsets"] > 0.1 and abs(share["value"]) < 0.03 and not share["passed"]
    assert (
        not parcel_results(design, each)["parcel_tests"]
        .query("contrast == 'movie_share'")
        .passed.any()
    )


def fits(levels, parcels=1, noise=0.0, seeds=(0,)):
    """Scores by model, modalities and condition, on top of what all share in each unit."""
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(1, 20, parcels))
    for (model, modalities, condition), level in levels.items():
        for seed in seeds:
            values = shared + level + seed / 10 + rng.normal(0, noise, shared.shape)
            split = dict.fromkeys(["parcels", "cells"], parts(values))
            split["pearson"] = parts(values.mean(-1, keepdims=True))
            split["subjects"] = parts(values.mean(1, keepdims=True))
            scored = {
                Scored(condition, 20, metric, net): part
                for metric, part in split.items()
                for net in (False, True)
            }
            yield {"split": "given", "model": model, "modalities": modalities}, scored


def test_differences_are_paired_and_the_movies_share_has_the_right_control():
    levels = {("arx", "all"): 0.3, ("ar", "all"): 0.2, ("tribe", "all"): 0.1, ("tribe", "none"): 0}
    levels = {(*key, "rollout"): level for key, level in levels.items()}
    tables = interval_tables(comparisons(fits(levels, seeds=(0, 1))))
    assert np.diff(tables["intervals"]["value"]) == pytest.approx([-0.1] * 3)
    assert tables["movie_share"]["control"].tolist() == ["ar", "tribe with no stimulus"]
    np.testing.assert_allclose(tables["movie_share"][["value", "low", "high"]], 0.1)
    gap = tables["differences"].set_index(["model", "other"]).loc["arx", "tribe"]
    np.testing.assert_allclose(gap[["value", "low", "high"]].astype(float), 0.2)


@pytest.mark.parametrize("count", [2, 3, 4, 8])
def test_each_modality_gets_its_unique_part_and_its_gain_alone(count):
    worth = {name: 0.1 * (i + 1) for i, name in enumerate("abcdefgh"[:count])}
    sets = {"all": list(worth), "none": []} | {name: [name] for name in worth}
    sets |= {"+".join(rest := [n for n in worth if n != name]): rest for name in worth}
    levels = {(MODEL, key, "rollout"): sum(map(worth.get, names)) for key, names in sets.items()}
    table = interval_tables(comparisons(fits(levels)))["contrasts"].set_index("contrast")
    for name, value in worth.items():
        rows = table.loc[[f"unique_{name}", f"alone_{name}"], ["value", "low", "high"]]
        np.testing.assert_allclose(rows, value)
    assert len(table.loc["modalities"]) == len(sets) * (len(sets) - 1)


def parcel_tests(levels, val, noise):
    (each,) = comparisons(fits(levels, len(val), noise))
    parcels = pd.DataFrame({"id": 1 + np.arange(len(val)), "network": "all"})
    long = val.rename_axis(index="parcel", columns="modalities").stack().rename("pearson")
    tests = parcel_tables(each, MODEL, parcels, ["01"], long.reset_index())["parcel_tests"]
    return tests.set_index("contrast")


def test_equal_models_show_no_multimodal_loss():
    """Taking the best of three on `test` would give -0.019."""
    levels = {(MODEL, name, "rollout"): 0.2 for name in ("all", *"abc")}
    val = pd.DataFrame(np.random.default_rng(1).random((1000, 3)), columns=[*"abc"])
    assert abs(parcel_tests(levels, val, 0.1).loc["multimodal_gain", "value"].mean()) < 0.003


def test_a_multimodal_parcel_must_beat_every_modality_even_if_val_chose_wrongly():
    levels = {"all": np.array([0.5, 0.8]), "a": 0.5, "b": 0.1, "none": 0}
    levels = {(MODEL, name, "rollout"): level for name, level in levels.items()}
    gain = parcel_tests(levels, pd.DataFrame({"a": 0.0, "b": [1.0, 1.0]}), 0.05)
    gain = gain.loc["multimodal_gain"]
    assert gain["value"].min() > 0.3 and gain["passed"].tolist() == [False, True]


def test_a_luckier_fit_is_not_the_movies_share_unless_timing_matters():
    sides = [("all", "rollout"), ("all", "mismatch"), ("none", "rollout")]
    levels = dict(zip(((MODEL, *s) for s in sides), [0.5, np.array([0.5, 0.1]), 0.1], strict=True))
    tests = parcel_tests(levels, pd.DataFrame({"all": [0.0, 0.0]}), 0.05)
    assert tests.loc["movie_share", "passed"].tolist() == [False, True]


def test_parts_are_read_as_they_were_written(tmp_path):
    key, part = (
        Scored("rollout", 20, "cls_top1", True),
        Parts(*np.eye(2).reshape(2, 1, 2, 1), 1.5, 7),
    )
    write_parts(tmp_path / "parts.safetensors", {key: part}, {})
    found = read_parts(tmp_path / "parts.safetensors")[key]
    assert (found.inflation, found.trials) == (1.5, 7)
    np.testing.assert_array_equal([found.totals, found.weights], [part.totals, part.weights])


def test_a_unique_part_passes_only_where_the_modality_matters_alone():
    levels = {"all": 0.6, "a": np.array([0.0, 0.3]), "b": 0.4, "none": 0}
    levels = {(MODEL, name, "rollout"): level for name, level in levels.items()}
    unique = parcel_tests(levels, pd.DataFrame({"a": 0.0, "b": [1.0, 1.0]}), 0.05).loc["unique_a"]
    assert unique["value"].min() > 0.15 and unique["passed"].tolist() == [False, True]
