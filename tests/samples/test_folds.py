from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.samples.align import place
from neuroworld.samples.folds import Shown, spans_of
from neuroworld.samples.settings import Assembly, Splitting, fold_names
from tests.samples.builders import viewing


def sides_by_split(viewings, groups, **splitting):
    """For each fold and `cv`, the side of each (viewing, volume); `viewings` has their lengths."""
    stimuli = {name: Stimulus(name=name, group=group) for name, group in groups.items()}
    settings = Splitting(**splitting)
    placed = {seen: place(seen, volumes, None) for seen, volumes in viewings.items()}
    shown = [Shown(seen.subject, seen.stimulus, at) for seen, at in placed.items()]
    found = {}
    for split in [*fold_names(groups.values(), settings), "cv"]:
        plan = Assembly(split=split, viewings=(), stimuli=stimuli, lag_tr=1, splitting=settings)
        spans = spans_of(plan, shown)
        pairs = [
            ((seen, volume), span.partition)
            for seen, at in placed.items()
            for span in spans
            if span.stimulus == seen.stimulus
            for volume in span.volumes(at)
        ]
        assert len(dict(pairs)) == len(pairs), "a volume is on two sides"
        found[split] = dict(pairs)
    return placed, found


def one_film(volumes, tr_s, **splitting):
    _, found = sides_by_split({viewing(tr_s=tr_s): volumes}, {"film": "film"}, **splitting)
    return found


@pytest.mark.parametrize("seed", range(30))
def test_every_volume_is_tested_once_and_sides_stay_apart(seed):
    rng = np.random.default_rng(seed)
    tr_s, groups, viewings = float(rng.choice([0.8, 1.0, 1.49, 2.0])), {}, {}
    for group in range(rng.choice([1, 1, 2, 3, 4, 5, 9])):
        for part in range(rng.integers(1, 3)):
            groups[name := f"g{group}-{part}"] = f"g{group}"
            length_s = float(rng.uniform(300, 600))
            for subject in "ab":
                onset_s = float(rng.choice([0, tr_s / 2, rng.uniform(-9, 9)]))
                timing = {"onset_s": onset_s, "duration_s": length_s}
                viewings[viewing(subject, name, name, tr_s, **timing)] = int(length_s / tr_s) + 12
    folds = int(rng.integers(3, 8))
    placed, found = sides_by_split(viewings, groups, seed=seed, folds=folds)

    tested = Counter(key for sides in found.values() for key in sides if sides[key] == "test")
    assert tested == {
        (seen, volume): 1 for seen, at in placed.items() for volume in range(at.count)
    }
    assert set(found["cv"].values()) == {"train", "val"}
    for split, sides in found.items():
        assert split == "cv" or set(sides.values()) == {"train", "val", "test"}
        times_s = {}  # of volumes' midpoints, in their group's parts laid end to end
        for (seen, volume), side in sides.items():
            before = [v.duration_s for v in placed if v.stimulus == seen.stimulus[:-1] + "0"]
            start_s = placed[seen].film_start_s + before[0] * seen.stimulus.endswith("1")
            key = groups[seen.stimulus], side
            times_s.setdefault(key, []).append(start_s + (volume + 0.5) * tr_s)
        for a, b in combinations(times_s, 2):
            if a[0] == b[0]:
                assert len(set(groups.values())) < 5, "a whole group is on two sides"
                assert np.abs(np.subtract.outer(times_s[a], times_s[b])).min() >= 30 - tr_s


def test_a_five_minute_film_loses_three_gaps_at_most_and_scores_whole_rollouts():
    found = one_film(380, 0.8)
    assert len(found.pop("cv")) == 380 - 38
    assert all(len(sides) >= 380 - 3 * 38 for sides in found.values())
    tests = [Counter(sides.values())["test"] for sides in found.values()]
    assert sum((volumes - 1) // 20 for volumes in tests) == (380 - 1) // 20


def test_the_seed_moves_val_but_no_block_of_test():
    first, *others = (one_film(600, 1.0, seed=seed)["cv/fold-3"] for seed in range(4))
    assert any(other != first for other in others)
    for other in others:
        assert all(other[key] == "test" for key, side in first.items() if side == "test")


def test_people_who_each_saw_another_film_all_have_train_in_every_fold():
    viewings = {viewing(name, "1", name, 1.0): 400 for name in "abcd"}
    _, found = sides_by_split(viewings, {name: name for name in "abcd"})
    for sides in found.values():
        assert {seen.subject for (seen, _), side in sides.items() if side == "train"} == {*"abcd"}


def test_there_are_no_more_folds_than_groups():
    assert len(fold_names("abcdef", Splitting(folds=10))) == 6
    assert len(fold_names("ab", Splitting(folds=10))) == 10


@pytest.mark.parametrize("volumes", [3, 40, 120])
def test_too_little_film_is_refused(volumes):
    with pytest.raises(InputError, match="too little for 5 folds"):
        one_film(volumes, 1.0)
