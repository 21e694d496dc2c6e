"""Wrong units, rates and orientations are refused, but a design that looks like one is not."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.datasets import mocks
from tests.datasets.mocks import edit
from tests.datasets.pipeline import faults_of, summary_of

FILMS, VOLUMES = 5, 200  # 300 s each


@pytest.fixture
def study(tmp_path):
    return mocks.arrays(tmp_path / "data", FILMS, ("01",), VOLUMES)


def describe(study, column, scale=1.0, shift_s=0.0, keep_features=False):
    """Give every film 30 words or events that span it, with their times scaled and shifted."""
    for film in range(FILMS):
        onsets = shift_s + scale * (5 + 10 * np.arange(30))
        table = {"onset": onsets, "duration": scale, "word": "abcde"[film]}
        mocks.tsv(study["root"] / f"{film}.tsv", table)
    edit(study, "stimuli", **{column: {film + 2: f"{film}.tsv" for film in range(FILMS)}})
    if not keep_features:
        edit(study, "stimuli", features_video="")


TIMED = [{}, {"onset_s": "0"}, {"duration_s": "300"}, {"onset_s": "0", "stimulus_start_s": "0"}]


@pytest.mark.parametrize("times", TIMED)
@pytest.mark.parametrize("column", ["events", "transcript"])
def test_words_and_events_in_other_units_with_no_movie(study, tmp_path, column, times):
    edit(study, "runs", **times)
    describe(study, column)
    assert "5 viewings" in summary_of(tmp_path, study)
    # Milliseconds, frames, minutes, volumes and Unix time.
    for scale, shift_s in ((1000, 0), (24, 0), (1 / 60, 0), (1 / 1.5, 0), (1, 1.7e9)):
        describe(study, column, scale, shift_s)
        fault = faults_of(tmp_path, study)
        assert "0.tsv" in fault and "in seconds" in fault


def test_minutes_are_caught_beside_features(study, tmp_path):
    describe(study, "events", 1 / 60, keep_features=True)
    assert "not minutes" in faults_of(tmp_path, study)


@pytest.mark.parametrize(("scale", "times"), [(0.5, {}), (20, {"duration_s": "300"})])
def test_length_s_vouches_for_a_silent_end_or_a_film_shown_in_part(study, tmp_path, scale, times):
    describe(study, "transcript", scale)
    edit(study, "runs", **times)
    assert "`length_s`" in faults_of(tmp_path, study)
    edit(study, "stimuli", length_s=str(300 * max(1, scale)))
    assert "fMRI: 25.0 min" in summary_of(tmp_path, study)
    edit(study, "runs", tr="3")
    assert "Is the TR" in faults_of(tmp_path, study)


@pytest.mark.parametrize("times", TIMED[:3])
@pytest.mark.parametrize(
    ("table", "cells"),
    [
        ("runs", {"tr": "2"}),
        ("runs", {"tr": "1.4"}),
        ("runs", {"onset_s": "12000"}),
        ("runs", {"duration_s": "5"}),
        ("runs", {"duration_s": "200"}),
        ("runs", {"duration_s": "300000"}),
        ("stimuli", {"features_hz": "1"}),
        ("stimuli", {"features_hz": "4"}),
    ],
)
def test_one_wrong_number(study, tmp_path, table, cells, times):
    edit(study, "runs", **times)
    edit(study, table, **cells)
    assert "`features_hz`" in faults_of(tmp_path, study)


def test_duration_s_explains_a_long_scan_only_if_the_tr_is_borne_out(study, tmp_path):
    edit(study, "runs", duration_s="300")
    paths = sorted(study["root"].glob("bold/*"))
    np.save(paths[0], mocks.signal("long", 2 * VOLUMES, 5, []))
    assert "fMRI: 25.0 min" in summary_of(tmp_path, study)  # by the other runs
    for path in paths:
        np.save(path, mocks.signal(path.name, 2 * VOLUMES, 5, []))
    assert "`run_on_s: 300`" in faults_of(tmp_path, study)
    assert "fMRI: 25.0 min" in summary_of(tmp_path, study | {"run_on_s": 300})
    for path in paths:
        path.with_suffix(".json").write_text('{"RepetitionTime": 1.5}')
    assert "fMRI: 25.0 min" in summary_of(tmp_path, study)
    edit(study, "runs", duration_s="5")
    assert "not in seconds" in faults_of(tmp_path, study)


def test_a_film_shown_in_part_by_its_features(study, tmp_path):
    edit(study, "stimuli", features_hz="1")
    edit(study, "runs", stimulus_start_s="0", duration_s="300")
    assert "fMRI: 25.0 min" in summary_of(tmp_path, study)


@pytest.mark.parametrize("unit_s", [60, 1.5])
def test_offsets_in_other_units(study, tmp_path, unit_s):
    np.save(study["root"] / "features/film0.npy", mocks.signal("whole", 600 * FILMS, 2, []))
    starts = {film + 2: str(300 * film / unit_s) for film in range(FILMS)}
    edit(study, "runs", stimulus="film0", stimulus_start_s=starts)
    assert "Give stimulus_start_s in seconds" in faults_of(tmp_path, study)
    edit(study, "runs", tr="1.4", stimulus_start_s={n + 2: str(300 * n) for n in range(FILMS)})
    assert "ends 20.0 s before the next part" in faults_of(tmp_path, study)
    assert "5 viewings" in summary_of(tmp_path, study | {"stopped_early_s": 20})


@pytest.mark.parametrize("parcels", [12, 199, 1000])
def test_transposed_arrays(study, tmp_path, parcels):
    edit(study, "runs", onset_s="0")
    paths = sorted(study["root"].glob("bold/*"))
    for path in paths:
        noise = mocks.signal(path.name, VOLUMES, parcels, []) - 100
        np.save(path, lfilter([1], [1, -0.6], noise, axis=0))
    assert "5 viewings" in summary_of(tmp_path, study)
    for path in paths:
        np.save(path, np.load(path).T)
    assert "transposed" in faults_of(tmp_path, study)


@pytest.mark.parametrize("times", [{}, {"stimulus_start_s": "0", "duration_s": "300"}])
@pytest.mark.parametrize("width", [8, 1024])
def test_transposed_features(study, tmp_path, times, width):
    edit(study, "runs", **times)
    for path in study["root"].glob("features/*"):
        np.save(path, mocks.signal(path.name, width, 3 * VOLUMES, []))
    assert any(word in faults_of(tmp_path, study) for word in ("transposed", "time by width"))


def test_deleted_volumes_are_refused_until_they_are_listed(study, tmp_path):
    path, keep = study["root"] / "bold/01_0.npy", np.arange(VOLUMES) % 25 != 3
    np.save(path, np.load(path)[keep])
    assert "list them as `censor`" in faults_of(tmp_path, study)
    np.savetxt(study["root"] / "keep.txt", keep, "%d")
    edit(study, "runs", censor={2: "keep.txt"})
    assert "01_0.npy: 8 deleted volumes are put back" in summary_of(tmp_path, study)


@pytest.mark.parametrize("shape", [(600, 500_000), (200_000, 1000)])
def test_features_past_a_limit_are_refused_unread(study, tmp_path, shape):
    np.lib.format.open_memmap(study["root"] / "features/film0.npy", "w+", np.float32, shape)
    tracemalloc.start()
    fault = faults_of(tmp_path, study)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "past the limit" in fault and peak_bytes < 2e8
