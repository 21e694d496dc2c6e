"""The split `cv`: folds that test every stretch of film once, and a fit on all of it.

`cv/fold-1` and so on are ordinary splits. `cv` itself has only `train` and `val`.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from neuroworld.artefacts.rows import PARTITIONS, Partition
from neuroworld.artefacts.store import digest
from neuroworld.errors import InputError
from neuroworld.samples.align import Placement
from neuroworld.samples.settings import CV, MIN_GROUPS, Assembly, Splitting, fold_names
from neuroworld.samples.split import GAP_S, Span, film_extents, natural, split_film

HORIZON = 20  # the paper's; a block of 20k + 1 volumes is scored whole, but for its first


class Shown(NamedTuple):
    subject: str
    stimulus: str
    placement: Placement


class Block(Span):
    """A volume goes by its midpoint, so that blocks that meet neither share nor lose one."""

    def volumes(self, placement: Placement) -> range:
        return placement.centred_in(self.start_s, self.end_s)


def spans_of(plan: Assembly, shown: Sequence[Shown]) -> list[Span]:
    """The spans of any split, over the stimuli that were shown."""
    extents = film_extents((viewing.stimulus, viewing.placement) for viewing in shown)
    stimuli = {name: plan.stimuli[name] for name in sorted(extents)}
    group_of = {name: stimulus.group for name, stimulus in stimuli.items()}
    folds = fold_names(group_of.values(), plan.splitting)
    if plan.split not in (CV, *folds):
        return split_film(plan.split, stimuli, extents, plan.holdout, plan.splitting)
    fold = None if plan.split == CV else folds.index(plan.split)
    if len(set(group_of.values())) >= MIN_GROUPS:
        sides = _deal(set(group_of.values()), fold, len(folds), plan.splitting)
        return [Span(name, group, sides[group]) for name, group in group_of.items()]

    # Groups are laid end to end, but one that is all that somebody saw needs `train` in every fold.
    seen, lines = defaultdict(set), defaultdict(list)
    for viewing in shown:
        seen[viewing.subject].add(group_of[viewing.stimulus])
    alone = {min(groups) for groups in seen.values() if len(groups) == 1}
    for viewing in shown:
        group = group_of[viewing.stimulus]
        lines[group if group in alone else None].append(viewing)
    return [span for line in lines.values() for span in _blocks(line, group_of, fold, plan)]


def _deal(
    groups: set[str], fold: int | None, count: int, settings: Splitting
) -> dict[str, Partition]:
    """Each fold tests the next few groups of a seeded order, and validates on those after them."""
    order = sorted(groups, key=lambda group: digest([settings.seed, group]))
    first, end = (0, 0) if fold is None else (len(order) * k // count for k in (fold, fold + 1))
    others = order[end:] + order[:first]
    vals = min(max(1, round(settings.val_share * len(others))), len(others) - 1)
    sides: dict[str, Partition] = dict.fromkeys(order, "test")
    return sides | {group: "val" if rank < vals else "train" for rank, group in enumerate(others)}


def _blocks(
    shown: Sequence[Shown], group_of: Mapping[str, str], fold: int | None, plan: Assembly
) -> list[Span]:
    """A fold tests one unbroken stretch, which costs the fewest gaps. They come out of `train`."""
    tr_s, scanned_s = shown[0].placement.tr_s, defaultdict[str, list[float]](list)
    for _, name, placement in shown:
        scanned_s[name] += placement.film_start_s, placement.film_start_s + placement.count * tr_s
    names = sorted(scanned_s, key=lambda name: (natural(group_of[name]), natural(name)))
    lengths = [math.ceil(np.ptp(scanned_s[name]) / tr_s - 1e-6) for name in names]
    gap = math.ceil(GAP_S / tr_s - 1e-6)
    # Each volume's place in time. Groups are set further apart than a gap, so they need none.
    groups = np.repeat([group_of[name] for name in names], lengths)
    time = np.arange(len(groups)) + (gap + 1) * np.cumsum(groups != np.roll(groups, 1))
    test = _folds(lengths, plan.splitting.folds) == fold
    train, val = _train_and_val(time, test, gap, plan)
    if not 0 < min(val.sum(), HORIZON) <= train.sum() or not (fold is None or test.any()):
        raise InputError(
            f"{len(time) * tr_s:.0f} s of film in so few groups is too little for "
            f"{plan.splitting.folds} folds with {GAP_S:g} s gaps. Add stimuli, change "
            "`splitting.folds`, or name train, val and test in a `split` column."
        )
    sides = np.select([train, val, test], range(len(PARTITIONS)), -1)
    changes = (sides != np.roll(sides, 1)) | (np.diff(time, prepend=-1) != 1)
    began = np.maximum.accumulate(np.where(changes, np.arange(len(time)), 0))  # each one's block
    spans: list[Span] = []
    for name, length, end in zip(names, lengths, accumulate(lengths), strict=True):
        start_s, group = min(scanned_s[name]), group_of[name]
        for first, volumes in groupby(began[end - length : end]):
            end_s = start_s + len(list(volumes)) * tr_s
            label = f"{group} from {(first - np.argmax(groups == group)) * tr_s:.0f} s"
            if sides[first] >= 0:
                spans.append(Block(name, label, PARTITIONS[sides[first]], start_s, end_s))
            start_s = end_s
    return spans


def _folds(lengths: Sequence[int], count: int) -> np.ndarray:
    """The fold that tests each volume, of stimuli laid end to end. They share whole rollouts."""
    rollouts = [(length - 1) // HORIZON for length in lengths]
    if sum(rollouts) < count:
        return np.arange(sum(lengths)) * count // sum(lengths)
    ends, starts = np.cumsum(rollouts), [0]
    for fold in range(1, count):
        rollout = round(fold * ends[-1] / count)
        stimulus = int(np.searchsorted(ends, rollout, "right"))
        earlier, offset = rollout - sum(rollouts[:stimulus]), sum(lengths[:stimulus])
        origins = bool(earlier) + sum(start > offset for start in starts)
        starts.append(offset + HORIZON * earlier + origins)
    return np.searchsorted(starts, np.arange(sum(lengths)), "right") - 1


def _train_and_val(
    time: np.ndarray, test: np.ndarray, gap: int, plan: Assembly
) -> tuple[np.ndarray, np.ndarray]:
    """`val` starts where the free film does, or ends there, so it costs one more gap at most.

    Of the places that leave the most to `train`, the seed picks one.
    """

    def clear_of(side: np.ndarray) -> np.ndarray:
        taken = time[side]
        return np.searchsorted(taken, time - gap) == np.searchsorted(taken, time + gap, "right")

    free = clear_of(test)
    places = np.flatnonzero(free)
    stretches = np.split(places, np.flatnonzero(np.diff(time[places]) > 1) + 1)
    wanted = max(round(plan.splitting.val_share * (~test).sum()), min(HORIZON + 1, free.sum() // 3))
    options = []
    for order in (stretches, [stretch[::-1] for stretch in reversed(stretches)]):
        for first in range(len(order)):
            val = np.zeros_like(free)
            for stretch in order[first:] + order[:first]:
                if val.sum() < min(wanted, max(0.75 * wanted, HORIZON + 1)):  # or spare the gap
                    val[stretch[: wanted - val.sum()]] = True
            options.append(free & clear_of(val))
    rank = {i: digest([plan.splitting.seed, plan.split, i]) for i in range(len(options))}
    train = options[max(rank, key=lambda i: (options[i].sum(), rank[i]))]
    return train, free & clear_of(train)
