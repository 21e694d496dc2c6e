from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.samples.settings import Holdout, Splitting
from neuroworld.samples.split import split_film


def episodes(count, **splits):
    names = [f"s{number // 10}e{number}{half}" for number in range(count) for half in "ab"]
    return {name: Stimulus(name=name, group=name[:-1], split=splits.get(name)) for name in names}


def split(stimuli, name="random", length_s=600.0, holdout=None, seed=0):
    extents = dict.fromkeys(stimuli, (0.0, length_s))
    return split_film(name, stimuli, extents, holdout, Splitting(seed=seed))


@pytest.mark.parametrize("count", [5, 6, 13, 50])
def test_a_fifth_of_the_groups_is_held_out_whatever_the_tables_order(count):
    stimuli = episodes(count)
    spans = split(stimuli)
    partitions = {(span.group, span.partition) for span in spans}
    assert len(partitions) == count
    shares = Counter(partition for _, partition in partitions)
    assert shares["test"] == round(count / 5) and shares["val"] >= 1
    assert spans == split(dict(reversed(stimuli.items())))


def test_the_seed_chooses_the_groups():
    assert split(episodes(20)) != split(episodes(20), seed=1)


@pytest.mark.parametrize("seed", range(20))
def test_few_groups_are_cut_into_blocks_with_gaps(seed):
    rng = np.random.default_rng(seed)
    names, length_s = "abcd"[: rng.integers(1, 5)], float(rng.uniform(500, 7000))
    spans = split({n: Stimulus(name=n, group=n) for n in names}, length_s=length_s, seed=seed)
    assert {span.partition for span in spans} == {"train", "val", "test"}
    for a, b in combinations(spans, 2):
        if a.stimulus == b.stimulus and a.partition != b.partition:
            assert max(a.start_s - b.end_s, b.start_s - a.end_s) >= 30 - 1e-9
    tested_s = sum(span.end_s - span.start_s for span in spans if span.partition == "test")
    assert 0.14 <= tested_s / (len(names) * length_s) <= 0.26


def test_too_little_film_for_blocks_is_refused():
    with pytest.raises(InputError, match="too little for blocks"):
        split({"a": Stimulus(name="a", group="a")}, length_s=100)


@pytest.mark.parametrize("count", [2, 9])
def test_a_given_split_with_no_val_gets_one_from_its_training_side(count):
    partitions = {name: "test" if name.startswith("s0e0") else "train" for name in episodes(count)}
    spans = split(episodes(count, **partitions), "given")
    assert {span.stimulus for span in spans if span.partition == "test"} == {"s0e0a", "s0e0b"}
    assert {span.partition for span in spans} == {"train", "val", "test"}


def test_a_holdout_takes_whole_groups_and_leaves_out_what_it_does_not_name():
    spans = split(episodes(30), "season", holdout=Holdout(test=("s2*a",), train=("s0*",)))
    assert {(span.stimulus[:2], span.partition) for span in spans} == {
        ("s0", "train"),
        ("s0", "val"),
        ("s2", "test"),
    }
    assert sum(span.partition == "test" for span in spans) == 20


def test_many_short_clips_in_one_group_make_few_blocks():
    clips = {f"clip{i}": Stimulus(name=f"clip{i}", group="all") for i in range(200)}
    spans = split(clips, length_s=25.0)
    assert len({span.group for span in spans}) <= 20
    assert (
        sum(span.end_s - span.start_s for span in spans if span.partition == "train") > 0.6 * 5000
    )
    tested = sorted(int(span.stimulus[4:]) for span in spans if span.partition == "test")
    assert (np.diff(tested) > 1).sum() <= 2
