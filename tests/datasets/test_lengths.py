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
    for scale, shift_s in ((1000, 0), (24, 0), (1 / 60, 0), (1, 1.7e9), (1 / 1.5, 0)):
        if scale == 1 / 1.5 and column == "transcript" and "duration_s" in times:
            continue  # speech that ends early; nobody times words in volumes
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
    edit(study, "runs", tr="1")
    assert "Is the TR" in faults_of(tmp_path, study)


@pytest.mark.parametrize("times", TIMED[:2])
@pytest.mark.parametrize(
    ("table", "cells"),
    [
        ("runs", {"tr": "2"}),
        ("runs", {"tr": "1.4"}),
        ("runs", {"onset_s": "12000"}),
        ("runs", {"duration_s": "300000"}),
        ("stimuli", {"features_hz": "1"}),
        ("stimuli", {"features_hz": "4"}),
    ],
)
def test_one_wrong_number(study, tmp_path, table, cells, times):
    edit(study, "runs", **times)
    edit(study, table, **cells)
    assert "`features_hz`" in faults_of(tmp_path, study)


def rescan(study, volumes, parcels=5):
    for path in study["root"].glob("bold/*"):
        np.save(path, mocks.signal(path.name, volumes, parcels, []))


@pytest.mark.parametrize(
    ("times", "volumes"),
    [
        ({"duration_s": "300"}, 400),  # the scanner ran on
        ({"duration_s": "240"}, 200),  # the credits are left out
        ({"duration_s": "90"}, 60),  # only the opening was shown
        ({"onset_s": "60"}, 280),  # a minute's rest before and after
        ({"onset_s": "12", "duration_s": "300"}, 300),
    ],
)
def test_a_design_that_the_rows_describe_needs_no_setting(study, tmp_path, times, volumes):
    rescan(study, volumes)
    edit(study, "runs", **times)
    assert "5 viewings" in summary_of(tmp_path, study)


@pytest.mark.parametrize(("volumes", "slack_s"), [(400, 300), (194, 9)])
def test_the_setting_that_a_refusal_names_resolves_it(study, tmp_path, volumes, slack_s):
    rescan(study, volumes)
    assert f"`end_slack_s: {slack_s}`" in faults_of(tmp_path, study)
    assert "5 viewings" in summary_of(tmp_path, study | {"end_slack_s": slack_s})


def test_a_scan_may_rest_as_long_after_its_clips_as_between_them(study, tmp_path):
    rescan(study, 480)
    edit(study, "runs", run={3: "run0"}, bold={3: "bold/01_0.npy"}, onset_s={2: "0", 3: "360"})
    edit(study, "runs", duration_s=dict.fromkeys((4, 5, 6), "300"))
    assert "4 runs and 5 viewings" in summary_of(tmp_path, study)


def test_duration_s_does_not_explain_a_scan_that_one_mistake_would_make_fit(study, tmp_path):
    for duration, unit in (("5", "minutes"), ("200", "volumes")):
        edit(study, "runs", duration_s=duration)
        assert f"duration_s is in {unit}" in faults_of(tmp_path, study)
    edit(study, "runs", duration_s="300")
    rescan(study, 1000, VOLUMES)
    assert "if it is transposed" in faults_of(tmp_path, study)
    rescan(study, VOLUMES)
    for path in study["root"].glob("features/*"):
        np.save(path, np.load(path)[::3])
    edit(study, "stimuli", features_hz="0.6667")
    edit(study, "runs", tr="2")
    assert "1 / `features_hz`" in faults_of(tmp_path, study)
    edit(study, "runs", tr="0.75", duration_s="", stimulus_start_s="0")
    assert "Correct the rate or the TR" in faults_of(tmp_path, study)


@pytest.mark.parametrize("column", ["events", "transcript"])
def test_words_or_events_may_end_early_or_outlast_a_stated_part(study, tmp_path, column):
    describe(study, column, 0.4, keep_features=True)
    assert "5 viewings" in summary_of(tmp_path, study)
    edit(study, "runs", duration_s="300")
    for scale in (0.4, 3):
        describe(study, column, scale)
        assert "5 viewings" in summary_of(tmp_path, study)
    edit(study, "runs", duration_s="")
    describe(study, column)
    for onsets in (np.arange(40), [3, 20, 31, 45, 60]):  # the other films bear out the TR
        mocks.tsv(study["root"] / "0.tsv", {"onset": onsets, "duration": 1, "word": "a"})
        assert "5 viewings" in summary_of(tmp_path, study)


def test_a_dozen_events_show_a_wrong_tr(study, tmp_path):
    describe(study, "events")
    for film in range(FILMS):
        mocks.tsv(
            study["root"] / f"{film}.tsv", {"onset": 25 * np.arange(12), "duration": film + 9}
        )
    assert "5 viewings" in summary_of(tmp_path, study)
    edit(study, "runs", tr="2.5")
    assert "Check the TR" in faults_of(tmp_path, study)


def test_events_in_volumes_are_caught_beside_features(study, tmp_path):
    describe(study, "events", 1 / 1.5, keep_features=True)
    assert "not minutes or volumes" in faults_of(tmp_path, study)


def test_a_film_may_lack_one_of_its_runs(study, tmp_path):
    np.save(study["root"] / "features/film0.npy", mocks.signal("whole", 600 * 6, 2, []))
    starts = {line: str(300 * part) for line, part in enumerate((0, 1, 3, 4, 5), 2)}
    edit(study, "runs", stimulus="film0", stimulus_start_s=starts)
    assert "5 viewings" in summary_of(tmp_path, study)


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
    assert "5 viewings" in summary_of(tmp_path, study | {"end_slack_s": 20})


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


def test_neighbouring_parcels_may_be_alike_where_the_rows_fit_better(study, tmp_path):
    for path in study["root"].glob("bold/*"):
        np.save(path, mocks.signal(path.name, VOLUMES, 21, []).repeat(10, axis=1))
    assert "5 viewings" in summary_of(tmp_path, study)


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
