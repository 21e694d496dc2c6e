from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import pearsonr

from benchmarks.synthetic import Study, simulate
from neuroworld.evaluation.ceilings import noise_ceilings
from neuroworld.evaluation.metrics import identify
from neuroworld.evaluation.quality import score_by_delay
from neuroworld.evaluation.tally import tables_of, tally
from neuroworld.evaluation.targets import Targets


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
    found = identify(test, test.bold, test.valid)
    assert set(found["pool"]) == {9} and not found["ahead"].any()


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
