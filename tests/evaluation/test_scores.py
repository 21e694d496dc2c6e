from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import pearsonr

from benchmarks.synthetic import Study, simulate
from neuroworld.evaluation.ceilings import noise_ceilings
from neuroworld.evaluation.flags import flagged_runs
from neuroworld.evaluation.metrics import by_block, identify
from neuroworld.evaluation.protocol import rollouts, steps_ahead
from neuroworld.evaluation.quality import run_quality, score_by_delay
from neuroworld.evaluation.score import Fold, _with_ceiling, score_model
from neuroworld.evaluation.tally import tables_of, tally
from neuroworld.evaluation.targets import Targets, pooled
from neuroworld.models import persistence
from neuroworld.models.catalogue import Fixed


def noise(**study):
    return simulate(Study("white", **study))["test"]


def scored(test, forecast):
    targets = Targets(test, 1 + np.arange(len(test.bold)) % 20, 20)
    tables = tables_of(targets, tally(targets, forecast))
    return tables | {"summary": tables["summary"].set_index("metric")}


@pytest.mark.parametrize("seed", range(5))
def test_pearson_and_r_equal_scipys(seed):
    test = noise(seed=seed, runs=(1, 1, 2 + seed))
    forecast = 5 + test.bold + 2 * np.random.default_rng(seed).standard_normal(test.bold.shape)
    pairs = [(forecast[s.rows], test.bold[s.rows].astype(float)) for s in test.segments]
    values = scored(test, forecast)["summary"]["value"]
    assert values["pearson"] == pytest.approx(np.mean([pearsonr(f, t)[0] for f, t in pairs]))
    assert values["r"] == pytest.approx(
        np.mean([pearsonr(f.ravel(), t.ravel())[0] for f, t in pairs])
    )


def test_each_run_counts_once_and_a_flat_parcel_is_left_out_and_counted():
    test = noise(subjects=1, volumes=220)
    short, long = test.segments
    test = replace(test, segments=(replace(short, volumes=40), replace(long, row=40, volumes=400)))
    test.bold[:, 0] = 3
    forecast = test.bold.copy()
    forecast[40:] = 7
    tables = scored(test, forecast)
    assert tables["summary"].loc["pearson", "value"] == pytest.approx(0.5)
    assert tables["runs"]["parcels_left_out"].tolist() == [1, 1]
    assert np.isnan(tables["parcels"]["pearson"][0])


def test_parcel_means_alone_fool_r_but_not_pearson():
    test = noise()
    means = 3 * np.random.default_rng(0).standard_normal(24)
    test.bold[:] += means
    values = scored(test, np.tile(means, (len(test.bold), 1)))["summary"]["value"]
    assert values["r"] > 0.9 and values["pearson"] == 0


def test_identification_is_perfect_for_the_truth_nil_for_a_constant_and_chance_for_noise():
    test = noise(runs=(1, 1, 50))
    other = np.random.default_rng(1).standard_normal(test.bold.shape)
    truth, constant, chance = (
        scored(test, forecast)["summary"] for forecast in (test.bold, np.ones_like(other), other)
    )
    assert truth.loc["cls_top1", "value"] == 1 and constant.loc["cls_top10", "value"] == 0
    assert chance.loc["cls_top10", ["pool", "chance"]].tolist() == pytest.approx([200, 0.05])
    assert chance.loc["cls_top10", "value"] == pytest.approx(0.05, abs=0.025)


def test_top_ten_is_left_out_below_a_pool_of_thirty():
    assert set(scored(noise(), noise().bold)["summary"].index) == {"pearson", "r", "cls_top1"}


def test_a_repeat_of_the_same_film_time_is_never_a_distractor():
    test = noise(subjects=1, volumes=100)
    first, second = test.segments
    test = replace(test, segments=(first, replace(second, stimulus=first.stimulus)))
    test.bold[second.rows] = test.bold[first.rows]
    *_, pool, ahead = identify(test, test.bold, test.valid).T
    assert set(pool) == {9} and not ahead.any()


@pytest.mark.parametrize(("subjects", "kind"), [(1, "repeats"), (2, "between subjects")])
def test_equal_signal_and_noise_give_reliability_one_half_and_repeats_a_ceiling(subjects, kind):
    sides = simulate(Study("white", subjects, runs=(1, 1, 3 - subjects), volumes=2000))
    test = sides["test"]
    test.bold[:] += np.tile(np.random.default_rng(1).standard_normal((2000, 24)), (2, 1))
    same = tuple(replace(s, stimulus="x", group="x") for s in test.segments)
    sides["test"] = replace(test, segments=same)
    table = noise_ceilings(sides)
    assert set(table["kind"]) == {kind}
    assert table["reliability"].mean() == pytest.approx(0.5, abs=0.01)
    ceiling = 0.71 if kind == "repeats" else np.nan
    assert table["ceiling"].mean() == pytest.approx(ceiling, abs=0.01, nan_ok=True)


def test_one_viewing_has_no_ceiling():
    table = noise_ceilings(simulate(Study(subjects=1)))
    assert set(table["kind"]) == {"unavailable"} and table["ceiling"].isna().all()


def test_score_against_delay_peaks_at_the_planted_one():
    sides = simulate(Study("white"))
    for samples in sides.values():
        for segment in samples.segments:
            bins = samples.stimulus[segment.bin_rows(np.arange(segment.volumes) - 3)]
            samples.bold[segment.rows] += bins[:, :1]
    table = score_by_delay(sides["train"], sides["val"]).query("modality == 'audio'")
    assert table.loc[table["pearson"].idxmax(), ["delay_tr", "delay_s"]].tolist() == [3, 4.5]


def folds_of(test, count):
    """Each run cut into pieces, scaled as `cv` scales them: by the mean of the other pieces."""
    volumes = test.segments[0].volumes // count
    whole = test.bold.reshape(len(test.segments), count, volumes, -1)
    for fold in range(count):
        bold = whole[:, fold] - np.delete(whole, fold, 1).mean((1, 2))[:, None]
        first = fold * volumes
        place = {"first_volume": first, "film_start_s": first * test.info.tr_s, "history": first}
        segments = tuple(
            replace(s, volumes=volumes, row=i * volumes, bin_row=s.bin_row + first, **place)
            for i, s in enumerate(test.segments)
        )
        bold = bold.reshape(-1, test.info.parcels)
        yield replace(test, segments=segments, bold=bold, valid=np.ones(len(bold), bool))


def test_folds_join_into_runs_and_their_own_means_add_nothing():
    folds = list(folds_of(noise(runs=(1, 1, 1), volumes=105, parcels=200), 5))
    samples, rng = pooled(folds), np.random.default_rng(0)
    offsets = np.concatenate([[samples.bold[s.rows].mean(0)] * s.volumes for s in samples.segments])
    forecast = 0.2 * rng.standard_normal(offsets.shape) - offsets
    assert pearsonr(forecast, samples.bold)[0].mean() < -0.15
    targets = Targets(samples, np.ones(len(forecast), int), 20, joined=True)
    tables = tables_of(targets, tally(targets, forecast))
    assert tables["runs"]["volumes"].tolist() == [105] * 3
    assert abs(tables["summary"].set_index("metric").loc["pearson", "value"]) < 0.02


def test_a_short_fold_borrows_its_mismatch_from_the_rest_of_the_film():
    folds = folds_of(noise(runs=(1, 1, 1), volumes=155), 5)
    folds = [Fold(persistence.Model(test.info, Fixed()), test, test) for test in folds]
    summary = score_model(folds, [20], 1)[0]["summary"].query("metric == 'pearson'")
    assert summary["condition"].tolist() == ["rollout", "mismatch", "oracle", "seedless"]
    assert set(summary["runs"]) == {3}


@pytest.mark.parametrize(("runs", "unit"), [(2, "12 blocks of 30 s"), (5, "5 stimulus groups")])
def test_the_units_are_groups_or_else_blocks_of_whole_rollouts(runs, unit):
    test = noise(runs=(1, 1, runs))
    summary = scored(test, test.bold)["summary"]
    assert summary.loc["pearson", "resampled"] == f"3 subjects × {unit}"


def test_a_blocks_term_is_what_leaving_it_out_would_change():
    forecast, noise = np.random.default_rng(0).standard_normal((2, 4000, 1))
    truth, member = forecast + noise, np.repeat(np.eye(40), 100, 1)
    terms, whole = by_block([forecast], [truth], member)[:, 0], pearsonr(forecast, truth)[0]
    without = [pearsonr(forecast[rows == 0], truth[rows == 0])[0][0] for rows in member]
    assert terms.sum() == pytest.approx(whole[0])
    np.testing.assert_allclose(terms - whole / 40, whole - without, atol=3e-4)


def test_the_origin_alone_identifies_far_above_chance_after_a_high_pass_filter():
    sides = simulate(Study("white", parcels=400, runs=(1, 10, 10)))
    for samples in sides.values():
        samples.bold[:] = lfilter([1, -1], [1, -0.8], samples.bold, 0)
    fold = Fold(persistence.Model(sides["test"].info, Fixed()), sides["val"], sides["test"])
    row = score_model([fold], [20], 1)[0]["summary"].query("metric == 'cls_top10'").iloc[0]
    assert row["origin_only"] > 3 * row["chance"] > row["value"]


def test_with_repeats_the_true_signal_scores_all_of_the_ceiling():
    test = noise(subjects=1, volumes=2001)
    signal = np.tile(np.random.default_rng(1).standard_normal((2001, 24), np.float32), (2, 1))
    same = tuple(replace(s, stimulus="x", group="x") for s in test.segments)
    test = replace(test, segments=same, bold=test.bold + signal)
    targets = Targets(test, np.ones(len(signal), int), 20)
    found = tally(targets, signal)
    row = _with_ceiling(tables_of(targets, found)["summary"], targets, found.parts["parcels"]).iloc[
        0
    ]
    assert row[["ceiling", "share_of_ceiling"]].tolist() == pytest.approx([0.71, 1], abs=0.01)


@pytest.mark.parametrize("subjects", [2, 7])
def test_inter_subject_correlation_is_the_mean_over_pairs_and_is_not_clipped(subjects):
    sides = simulate(Study("white", subjects, parcels=200, runs=(1, 1, 1)))
    series = sides["test"].bold.reshape(subjects, -1, 200)
    pairs = [pearsonr(a, b)[0] for a, b in combinations(series, 2)]
    found = noise_ceilings(sides)["reliability"]
    np.testing.assert_allclose(found, np.mean(pairs, 0), atol=1e-6)
    assert abs(found.mean()) < 0.02


def test_bad_runs_are_named_with_their_reasons_and_good_ones_are_not():
    test = noise(subjects=10, parcels=60, runs=(1, 1, 1), volumes=300)
    film = np.random.default_rng(1).standard_normal((300, 60))
    late, unrelated, censored, holed, *_ = test.segments
    for segment in test.segments:
        test.bold[segment.rows] += np.roll(film, 6 * (segment == late), 0) * (segment != unrelated)
    test.valid[censored.rows][2:] = test.observed[3, :20] = False
    test.bold[~test.valid] = test.bold[holed.rows, :20] = 0
    coverage = {(name, "test-0"): 0.5 if name == "04" else 1 for name in test.info.subjects}
    table = flagged_runs(run_quality([("test", test)], coverage), test, 20)
    assert sorted(zip(table["subject"], table["problem"], strict=True)) == [
        ("00", "out of step"),
        ("01", "out of step"),
        ("02", "heavily censored"),
        ("02", "left out"),
        ("03", "poorly covered"),
        ("04", "poorly covered"),
    ]
    assert "lags the other viewers' by +9.0 s" in " ".join(table["reason"])


def test_a_film_spread_over_runs_is_cut_into_blocks_throughout():
    test = noise(subjects=2, runs=(1, 1, 3), volumes=120)
    parts = (
        replace(s, stimulus="film", group="film", film_start_s=180.0 * (i % 3))
        for i, s in enumerate(test.segments)
    )
    test = replace(test, segments=tuple(parts))
    blocks = Targets(test, steps_ahead(test, rollouts(test, 20)), 20).blocks.reshape(2, 3, 120)
    np.testing.assert_array_equal(blocks[0], blocks[1])
    assert blocks[0, :, 1:101].ravel().tolist() == np.repeat(range(15), 20).tolist()
