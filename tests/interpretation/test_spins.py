import numpy as np
import pytest
from neuromaps.stats import compare_images
from statsmodels.stats.multitest import multipletests

from neuroworld.interpretation.spins import (
    count_spins,
    fewest_passing,
    make_spins,
    spin_test,
    term_tests,
)
from tests.interpretation.smooth_maps import null_p_values


@pytest.fixture(scope="module")
def spun():
    """Ten parcels a hemisphere and a wall, on mirrored spheres."""
    points = np.random.default_rng(0).normal(size=(600, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    left = (points @ points[:11].T).argmax(axis=1)
    labels = np.array([left, np.where(left > 0, left + 10, 0)])
    return make_spins(np.array([points, points * [-1, 1, 1]]), labels, 200, seed=0)


def cosine(a, b):
    return np.dot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_the_wall_is_no_parcel_and_the_hemispheres_mirror_each_other(spun):
    ids, spins = spun
    assert list(ids) == list(range(1, 21))
    assert spins.shape == (200, 20)
    assert spins[:, :10].max() == 9
    np.testing.assert_array_equal(spins[:, 10:], spins[:, :10] + 10)
    assert len(np.unique(spins, axis=0)) > 150


def test_masks_are_redone_for_each_spin_and_zeros_count(spun):
    random = np.random.default_rng(1)
    values, terms = random.normal(size=20), random.random((6, 20))
    values[[2, 13]], values[[4, 5, 17]] = np.nan, 0
    terms[terms < 0.4], terms[0, 7] = 0, np.nan

    def masked(a, b):
        both = np.isfinite(a + b)
        return cosine(a[both], b[both])

    result = spin_test(values, terms, spun[1])
    for term, row in zip(terms, result.itertuples(), strict=True):
        nulls = np.array([masked(values[spin], term) for spin in spun[1]])
        assert row.cosine == pytest.approx(masked(values, term))
        assert row.p == pytest.approx((1 + (nulls >= masked(values, term)).sum()) / 201)
    np.testing.assert_allclose(result["q"], multipletests(result["p"], method="fdr_bh")[1])


def test_positive_maps_agree_with_neuromaps(spun):
    values, term = np.random.default_rng(2).random((2, 20))
    expected = compare_images(values, term, cosine, ignore_zero=False, nulls=values[spun[1]].T)
    result = spin_test(values, term[None], spun[1])
    assert (result["cosine"][0], result["p"][0]) == pytest.approx(expected)


def test_p_is_never_zero_and_only_the_upper_tail_passes(spun):
    values = np.random.default_rng(3).normal(size=20)
    result = spin_test(values, np.array([values, -values, np.zeros(20)]), spun[1])
    assert list(result["p"]) == [1 / 201, 1, 1]


def test_the_default_lets_one_term_pass_and_the_papers_number_warns(caplog):
    assert count_spins(None, 506, 0.05) == 10_120
    assert fewest_passing(10_120, 506, 0.05) == 1
    assert not caplog.text
    assert count_spins(1000, 506, 0.05) == 1000
    assert "no fewer than 11 of 506" in caplog.text


def test_a_term_needs_parcels_that_pass_within_it(spun):
    values = np.random.default_rng(3).random(20) ** 4
    term, peak = np.where(values > np.median(values), values, 0), values > 0.1
    none, elsewhere, inside = (
        term_tests(values, passed, term[None], spun[1]).iloc[0]
        for passed in (np.zeros(20, bool), term == 0, peak)
    )
    assert none["p_spin"] < 0.01 and none["p"] == elsewhere["p"] == 1 and inside["p"] < 0.01


@pytest.mark.parametrize("moran", [False, True])
def test_false_positives_are_near_five_percent(moran):
    p = null_p_values("midthickness", 30, pairs=200, parcels=100, spins=200, moran=moran)
    assert 0.015 <= (p < 0.05).mean() <= 0.10
