"""Planted copies are found and left out; films that only resemble each other are not."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

import neuroworld as nw
from benchmarks.fitting import fitted, score
from neuroworld.artefacts.features import Features
from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.evaluation.separation import audit_split
from neuroworld.samples.assemble import cut
from neuroworld.samples.prepare import Preparation
from neuroworld.samples.repeats import Repeat, leave_out_repeats
from neuroworld.samples.settings import Assembly
from neuroworld.samples.streams import Stream
from tests.samples.builders import series, viewing

SIDES = {"a": "train", "b": "train", "c": "val", "d": "test"}
HZ, LENGTH_S = 4, 300


def films(seed=0, draw=None, length_s=LENGTH_S):
    rng = np.random.default_rng(seed)
    draw = draw or (lambda rng, rows: rng.normal(size=(rows, 24)))
    return {name: draw(rng, HZ * length_s) for name in SIDES}


def plant(features, source, source_s, target, target_s, length_s):
    first, start, rows = (round(HZ * time_s) for time_s in (source_s, target_s, length_s))
    features[target][start : start + rows] = features[source][first : first + rows]


def noise(features, subjects=("01", "02"), parcels=30, onset_s=0.0, **kind):
    rng = np.random.default_rng(1)
    return {
        viewing(subject, name, name, 1.0, onset_s=onset_s * index): series(
            100 + rng.normal(size=(len(rows) // HZ + int(onset_s * index), parcels)), **kind
        )
        for index, subject in enumerate(subjects)
        for name, rows in features.items()
    }


def prepared(video, scans=None, split="given", **others):
    """The samples as they are before repeats are sought. TR is 1 s."""
    scans = scans or noise(video, precleaned=True)
    streams = {
        modality: {
            name: Stream(name, held=Features(np.float32(rows)[:, None], HZ, True))
            for name, rows in by_film.items()
        }
        for modality, by_film in {"video": video, **others}.items()
    }
    stimuli = {name: Stimulus(name=name, group=name, split=SIDES[name]) for name in video}
    plan = Assembly(split=split, viewings=tuple(scans), stimuli=stimuli, lag_tr=2)
    runs = {(seen.subject, seen.run): own for seen, own in scans.items()}
    networks = ["all"] * next(iter(runs.values())).values.shape[1]
    return Preparation.fit(plan, cut(plan, runs, streams), runs, streams, networks)[1]


def times_s(samples, segment):
    return segment.film_start_s + np.flatnonzero(samples.valid[segment.rows])


@pytest.mark.parametrize("seed", range(8))
def test_a_clip_at_any_offset_is_left_out_with_the_response_to_it(seed):
    video, rng = films(seed), np.random.default_rng(seed)
    source_s, start_s = rng.integers(20 * HZ, 200 * HZ, 2) / HZ
    plant(video, "b", source_s, "d", start_s, 30)
    video["d"] += 0.2 * rng.normal(size=video["d"].shape)
    before = prepared(video, noise(video, onset_s=2.4, precleaned=True), audio=films(seed + 10))
    after, table = leave_out_repeats(before)
    (found,) = table.itertuples()
    assert found[1:5] == ("test", "video", "d", "") and found.source_stimulus == "b"
    assert found.source_start_s - found.start_s == pytest.approx(source_s - start_s, abs=1.5)
    test = after["test"]
    for segment in test.segments:
        scored_s = times_s(test, segment)
        assert not ((scored_s > start_s) & (scored_s < start_s + 30 + 14)).any()
        assert len(scored_s) > LENGTH_S - 45 - 25
    assert not test.bold[~test.valid].any()
    np.testing.assert_array_equal(test.bold[test.valid], before["test"].bold[test.valid])
    assert after["train"] is before["train"] and after["val"] is before["val"]


def test_an_ending_that_all_movies_share_no_longer_earns_a_score():
    """As in HCP 7T. BOLD is the film's own pattern, which no feature predicts."""
    video = films(draw=lambda rng, rows: rng.normal(size=(rows, 12)))
    evoked = films(5, lambda rng, rows: rng.normal(size=(rows, 30)))
    for name in "bcd":
        plant(video, "a", 216, name, 216, 84)
        plant(evoked, "a", 216, name, 216, 84)
    scans = noise(video, precleaned=True)
    for seen, own in scans.items():
        own.values[:] += 2 * evoked[seen.stimulus][::HZ]
    before = prepared(video, scans)
    after, table = leave_out_repeats(before)
    assert set(table["side"]) == {"val", "test"}
    for side in ("val", "test"):
        assert 200 < times_s(after[side], after[side].segments[0]).max() < 216
    leaky, clean = (score(fitted("linear", s), s["test"]) for s in (before, after))
    assert leaky > 0.05 and abs(clean) < 0.025


@pytest.mark.parametrize("split", ["random", "cv", *(f"cv/fold-{k}" for k in range(1, 6))])
def test_no_block_is_scored_on_film_that_another_movie_trained_on(split):
    video = films(length_s=400)
    for name in "bcd":
        plant(video, "a", 316, name, 316, 84)
    before = prepared(video, split=split)
    after, _ = leave_out_repeats(before)
    fitted_s = set()
    for samples in after.values():
        scored_s = {t for s in samples.segments for t in times_s(samples, s) if t >= 316}
        assert not scored_s & fitted_s
        fitted_s |= scored_s
        for segment in samples.segments:
            assert samples.valid[segment.rows][: max(300 - int(segment.film_start_s), 0)].all()
    assert audit_split(after)["passed"].all()


def test_test_is_compared_with_val_and_val_does_not_depend_on_test():
    video = films()
    plant(video, "c", 100, "d", 40, 40)
    after, table = leave_out_repeats(prepared(video))
    assert table[["side", "source_stimulus"]].values.tolist() == [["test", "c"]]
    assert after["val"].valid.all()


def test_a_clip_that_a_test_film_shows_twice_is_left_out_twice():
    video = films()
    plant(video, "a", 100, "d", 20, 30)
    plant(video, "a", 100, "d", 220.5, 30)
    test = leave_out_repeats(prepared(video))[0]["test"]
    assert not test.valid[[*range(20, 60), *range(221, 260)]].any() and test.valid[90:200].all()


COPIES = {
    "one second shorter": lambda rows: rows[HZ:],
    "trimmed between volumes": lambda rows: rows[HZ // 2 : -HZ // 2],
    "trimmed between rows": lambda rows: ((rows[:-1] + rows[1:]) / 2)[1 : -HZ + 2],
    "float16": np.float16,
    "re-encoded": lambda rows: rows + 0.3 * np.random.default_rng(9).normal(size=rows.shape),
    "sped up for PAL": lambda rows: rows[np.int64(np.arange(len(rows) * 24 / 25) * 25 / 24)],
}


@pytest.mark.parametrize("width", [3, 24])
@pytest.mark.parametrize("copy", COPIES)
def test_a_copied_film_stops_the_study_and_both_are_named(copy, width):
    video = films(draw=lambda rng, rows: rng.normal(size=(rows, width)))
    video["d"] = COPIES[copy](video["a"])
    with pytest.raises(InputError, match="'a' and 'd' are the same film, by their video"):
        leave_out_repeats(prepared(video))


@pytest.mark.parametrize("precleaned", [False, True])
def test_a_scan_without_its_first_volumes_stops_it_too(precleaned):
    video = films()
    scans = noise(video, precleaned=precleaned)
    source, target = (viewing(*names, 1.0, onset_s=0.0) for names in (["01", *"aa"], ["02", *"dd"]))
    keep = np.random.default_rng(0).random(LENGTH_S - 2) > 0.1
    scans[target] = series(scans[source].values[2:], keep, precleaned=precleaned)
    names = r"'a' \(subject 01, run a\) and 'd' \(subject 02, run d\) are the same BOLD"
    with pytest.raises(InputError, match=names):
        leave_out_repeats(prepared(video, scans))


def test_part_of_a_scan_is_left_out_for_its_subject_alone():
    video = films()
    scans = noise(video, precleaned=True)
    values = {(seen.subject, seen.run): own.values for seen, own in scans.items()}
    values["02", "d"][100:150] = values["01", "b"][7:57]
    after, table = leave_out_repeats(prepared(video, scans))
    first, second = (after["test"].valid[segment.rows] for segment in after["test"].segments)
    assert first.all() and not second[100:150].any() and second.sum() > LENGTH_S - 75
    assert table[["found_in", "scan"]].values.tolist() == [["BOLD", "subject 02, run d"]]


def test_a_side_with_nothing_left_is_refused():
    video = films()
    plant(video, "a", 0, "d", 0, 100)
    sides = prepared(video)
    seen = np.tile(np.arange(LENGTH_S) < 100, 2)
    with pytest.raises(InputError, match=r"Nothing is left in `test`.*'d' repeats 'a'"):
        leave_out_repeats(sides | {"test": replace(sides["test"], valid=seen)})


def states(rng, rows, kinds, lengths):
    order = rng.integers(1, kinds, rows).cumsum() % kinds
    return np.eye(kinds)[order.repeat(rng.integers(*lengths, rows))[:rows]]


def clock(rows):
    return np.arange(rows)[:, None] / HZ


NO_COPIES = {
    "silence": lambda rng, n: np.zeros((n, 4)),
    "black frames": lambda rng, n: np.where(clock(n) % 150 < 90, -3, rng.normal(size=(n, 24))),
    "random walk": lambda rng, n: rng.normal(size=(n, 2)).cumsum(0),
    "slow": lambda rng, n: gaussian_filter1d(rng.normal(size=(n, 3)), 10 * HZ, axis=0),
    "one column": lambda rng, n: lfilter([1], [1, -0.9], rng.normal(size=(n, 1)), axis=0),
    "time since the start": lambda rng, n: np.hstack([clock(n), np.exp(-clock(n) / 20)]),
    "sparse events": lambda rng, n: lfilter(np.ones(6), 1, rng.random((n, 19)) < 0.001, axis=0),
    "few scenes": lambda rng, n: states(rng, n, 4, (HZ, 4 * HZ)),
    "blocks on one grid": lambda rng, n: states(rng, n, 3, (10 * HZ, 10 * HZ + 1)),
    "metronome": lambda rng, n: clock(n) % 7.25 < 0.5,
    "periodic": lambda rng, n: np.hstack([np.sin(clock(n) / [1.2, 2.7]), clock(n) % 31]),
}


@pytest.mark.parametrize("kind", NO_COPIES)
def test_films_that_only_resemble_each_other_are_left_alone(kind):
    for seed in range(4):
        before = prepared(films(seed, NO_COPIES[kind]))
        after, table = leave_out_repeats(before)
        assert table.empty and tuple(table) == Repeat._fields
        assert all(after[side] is before[side] for side in before)


@pytest.mark.parametrize("word_s", [0.3, 0.33, 0.37, 0.48, 0.6, 0.7])
def test_texts_that_are_shown_at_one_pace_are_no_copies(word_s):
    ends = np.arange(word_s, 40, word_s)
    rate = np.bincount(np.int64(ends * HZ), minlength=40 * HZ)[:, None]
    sides = prepared(films(length_s=40), rate=dict.fromkeys(SIDES, rate))
    assert leave_out_repeats(sides)[1].empty


@pytest.mark.parametrize("split", ["given", "random", "cv/fold-2"])
def test_subjects_who_respond_alike_are_no_copies(split):
    video = films()
    scans, weights = noise(video, precleaned=True), np.random.default_rng(0).normal(size=(24, 30))
    for seen, own in scans.items():
        own.values[:] += video[seen.stimulus][::HZ] @ weights
    assert leave_out_repeats(prepared(video, scans, split))[1].empty


def test_breathing_is_no_copy():
    """One person's scans share a global oscillation, whose phase wanders."""
    video, rng = films(), np.random.default_rng(0)
    scans, weights = noise(video, [f"{n}" for n in range(20)], precleaned=True), rng.random(30)
    for seen, own in scans.items():
        phase = np.cumsum(rng.normal(1.2 + int(seen.subject) / 40, 0.15, (LENGTH_S, 1)), axis=0)
        own.values[:] += 4 * np.sin(phase) * weights
    assert leave_out_repeats(prepared(video, scans))[1].empty


def test_the_audit_finds_an_exact_copy_of_features_too_slow_to_match():
    video = films(draw=lambda rng, n: gaussian_filter1d(rng.normal(size=(n, 1)), 40 * HZ, axis=0))
    with pytest.raises(InputError, match=r"'a'.*'d'.* the same film"):
        audit_split(leave_out_repeats(prepared(video | {"d": video["a"]}))[0])


def test_the_audit_finds_film_time_on_two_sides():
    sides = prepared(films(), split="random")
    first = sides["train"].segments[0]
    moved = replace(
        sides["test"].segments[0], stimulus=first.stimulus, film_start_s=first.film_start_s + 9
    )
    with pytest.raises(InputError, match=f"'{first.stimulus}' at .* both train and test"):
        audit_split(sides | {"test": replace(sides["test"], segments=(moved,))})


@pytest.mark.parametrize("split", ["random", "cv"])
def test_the_array_api_leaves_a_title_sequence_out_of_every_fold(split):
    rng, runs = np.random.default_rng(0), []
    title = rng.normal(size=(40, 8))
    for episode in range(6):
        video = np.insert(rng.normal(size=(160, 8)), 20, title, axis=0)
        runs.append(nw.Run("01", f"e{episode}", rng.normal(size=(200, 10)), {"video": video}))
    data = nw.prepare(runs, tr_s=1.0, features_hz=1.0, split=split)
    for fold in data.folds or [data]:
        assert set(fold.repeats["side"]) == {"val", "test"} and fold.train.valid.all()
        valid = fold.test.valid.reshape(-1, 200)
        assert not valid[:, 20:75].any() and valid[:, 90:].all()
