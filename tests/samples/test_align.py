from fractions import Fraction

import numpy as np
import pytest

from neuroworld.errors import InputError
from neuroworld.samples.align import intended_hz, place, pool_to_bins
from tests.samples.builders import viewing


def bins_of(values, hz, seen, volumes):
    placement = place(seen, volumes, len(values) / hz)
    return placement, *pool_to_bins(values, hz, placement, range(placement.count))


@pytest.mark.parametrize("seed", range(30))
def test_pooling_equals_the_rule_in_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    tr = Fraction(str(rng.choice([0.4, 0.719, 0.8, 1.0, 1.49, 2.0])))
    hz = Fraction(str(rng.choice([0.5, 1.25, 2, 10])))
    onset = Fraction(int(rng.integers(-30, 60)), 10)
    values = rng.standard_normal((int(40 * hz), 2))
    seen = viewing(tr_s=float(tr), onset_s=float(onset))
    placement, pooled, real = bins_of(values, float(hz), seen, int(50 / tr))

    expected, last = {}, None
    for volume in range(-10, placement.first + placement.count):
        rows = [i for i in range(len(values)) if volume < (onset + (i + 1) / hz) / tr <= volume + 1]
        expected[volume] = last = values[rows].mean(0) if rows else last
    for index in range(placement.count):
        wanted = expected[placement.first + index]
        assert real[index] == (wanted is not None)
        np.testing.assert_allclose(pooled[index], 0 if wanted is None else wanted, atol=1e-6)


def test_slice_timing_moves_the_stimulus_by_start_time():
    film_time = (np.arange(120)[:, None] + 0.5) / 2
    _, plain, _ = bins_of(film_time, 2, viewing(tr_s=2), 30)
    _, shifted, _ = bins_of(film_time, 2, viewing(tr_s=2, start_time_s=1), 30)
    np.testing.assert_allclose(shifted[:-1] - plain[:-1], 1)


@pytest.mark.parametrize(("volumes", "kept"), [(39, 39), (40, 40), (42, 40)])
def test_a_run_of_nearly_the_films_length_is_trimmed_at_its_end(volumes, kept):
    placement = place(viewing(), volumes, 60)
    assert (placement.first, placement.count, placement.film_start_s) == (0, kept, 0)


@pytest.mark.parametrize("times", [{"onset_s": 12000}, {"duration_s": 60000}])
def test_a_viewing_outside_its_scan_or_its_film_is_refused(times):
    with pytest.raises(InputError, match=r"bold\.nii.*Check the pairing"):
        place(viewing(**times), 40, 60)


def test_an_onset_explains_a_long_run():
    placement = place(viewing(onset_s=30), 80, 60)
    assert (placement.first, placement.count) == (20, 40)


@pytest.mark.parametrize("seed", range(10))
def test_back_to_back_clips_share_no_volume_and_skip_none(seed):
    onsets = np.cumsum([3, *np.random.default_rng(seed).uniform(20, 70, 5)])
    clips = [
        place(viewing(tr_s=0.719, onset_s=onset), 600, length)
        for onset, length in zip(onsets, np.diff(onsets), strict=False)
    ]
    assert [clip.first for clip in clips[1:]] == [clip.first + clip.count for clip in clips[:-1]]


def test_a_part_of_a_film_never_takes_in_rows_that_were_not_played():
    film_time = (np.arange(400)[:, None] + 1) / 2
    seen = viewing(tr_s=2, onset_s=0.6, stimulus_start_s=100, duration_s=50)
    _, pooled, _ = bins_of(film_time, 2, seen, 40)
    assert pooled[0] == pytest.approx(100.75)
    assert pooled.max() <= 150


@pytest.mark.parametrize(
    ("hz", "tr_s"), [(0.67, 1.49), (0.6711, 1.49), (0.333333, 3), (1.39, 0.719)]
)
def test_a_rounded_rate_of_one_row_a_volume_delays_nothing(hz, tr_s):
    rows = np.arange(2000.0)[:, None]
    _, pooled, _ = bins_of(rows, intended_hz(hz, tr_s), viewing(tr_s=tr_s), 2000)
    np.testing.assert_array_equal(pooled, rows)


@pytest.mark.parametrize(("hz", "tr_s"), [(2.0, 1.001), (0.5, 2.01), (29.97, 2), (1.25, 0.803)])
def test_any_other_rate_is_taken_as_written(hz, tr_s):
    assert intended_hz(hz, tr_s) == hz
