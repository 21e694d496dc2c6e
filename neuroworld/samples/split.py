"""Assign film time to `train`, `val` and `test`, the same for every subject."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise

import numpy as np

from neuroworld.artefacts.rows import PARTITIONS, Partition, Stimulus
from neuroworld.artefacts.store import digest
from neuroworld.errors import InputError
from neuroworld.samples.align import Placement
from neuroworld.samples.settings import MIN_GROUPS, Holdout, Splitting

GAP_S = 30.0
BLOCK_S, MAX_BLOCKS = 300.0, 20

Extents = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Span:
    """A stretch of one stimulus on one side of a split."""

    stimulus: str
    group: str
    partition: Partition
    start_s: float = -math.inf
    end_s: float = math.inf

    @property
    def is_block(self) -> bool:
        return math.isfinite(self.end_s)

    def volumes(self, placement: Placement) -> range:
        """Those of a viewing, counted from its first, that belong to this span."""
        return placement.within(self.start_s, self.end_s)

    def inside(self, extents: Extents) -> "Span":
        """As far as it was shown."""
        start_s, end_s = np.clip([self.start_s, self.end_s], *extents[self.stimulus])
        return replace(self, start_s=start_s, end_s=end_s)


def film_extents(placements: Iterable[tuple[str, Placement]]) -> Extents:
    """The film time that anyone was shown, from (stimulus, placement) pairs."""
    shown: dict[str, list[float]] = defaultdict(list)
    for stimulus, placement in placements:
        shown[stimulus] += placement.shown_s
    return {stimulus: (min(times), max(times)) for stimulus, times in shown.items()}


def split_film(
    name: str,
    stimuli: Mapping[str, Stimulus],
    extents: Extents,
    holdout: Holdout | None,
    settings: Splitting,
) -> list[Span]:
    """The spans of the split `name`: `given`, `random`, or else that of `holdout`."""
    if name == "random":
        partitions: Mapping[str, Partition] = dict.fromkeys(stimuli, "train")
    elif holdout is None:
        partitions = {key: stimulus.split for key, stimulus in stimuli.items() if stimulus.split}
    else:
        partitions = held_out(stimuli, holdout)
    spans = [
        Span(key, stimuli[key].group, partition) for key, partition in sorted(partitions.items())
    ]
    training = [span for span in spans if span.partition == "train"]
    if not training or (name != "random" and "test" not in partitions.values()):
        raise InputError(
            f"The split '{name}' has no '{'test' if training else 'train'}' stimulus. "
            "Check the `split` column or the hold-out's patterns."
        )
    if "val" in partitions.values():
        return spans
    test_share = settings.test_share if name == "random" else 0.0
    needed = MIN_GROUPS if test_share else MIN_GROUPS - 1
    if len({span.group for span in training}) >= needed:
        drawn = _draw([span.group for span in training], test_share, settings)
        training = [replace(span, partition=drawn[span.group]) for span in training]
    else:
        training = _in_blocks(training, extents, test_share, settings)
    return training + [span for span in spans if span.partition == "test"]


def held_out(stimuli: Mapping[str, Stimulus], holdout: Holdout) -> dict[str, Partition]:
    """`train` or `test`, for the stimuli that a hold-out uses."""

    def matching(patterns: tuple[str, ...]) -> list[str]:
        return [n for n in stimuli if any(n == p or fnmatchcase(n, p) for p in patterns)]

    held = {stimuli[name].group for name in matching(holdout.test)}
    partitions: dict[str, Partition] = dict.fromkeys(matching(holdout.train), "train")
    return partitions | {
        name: "test" for name, stimulus in stimuli.items() if stimulus.group in held
    }


def _draw(units: Iterable[str], test_share: float, settings: Splitting) -> dict[str, Partition]:
    """Order units by a seeded hash of their names, which ignores the order of any table."""
    order = sorted(set(units), key=lambda unit: digest([settings.seed, unit]))
    tests = min(max(1, round(test_share * len(order))), len(order) - 2) if test_share else 0
    left = len(order) - tests
    vals = min(max(1, round(settings.val_share * left)), left - 1)
    return {
        unit: "test" if rank < tests else "val" if rank < tests + vals else "train"
        for rank, unit in enumerate(order)
    }


def _in_blocks(
    wholes: list[Span], extents: Extents, test_share: float, settings: Splitting
) -> list[Span]:
    """Lay each group's stimuli end to end, cut that into blocks, and find the blocks in them."""
    offsets_s, lengths_s = {}, defaultdict[str, float](float)
    for whole in sorted(wholes, key=lambda span: natural(span.stimulus)):
        start_s, end_s = extents[whole.stimulus]
        offsets_s[whole.stimulus] = start_s - lengths_s[whole.group]
        lengths_s[whole.group] += end_s - start_s
    spans = []
    for block in _blocks(lengths_s, test_share, settings):
        for whole in (whole for whole in wholes if whole.group == block.group):
            offset_s, extent_s = offsets_s[whole.stimulus], extents[whole.stimulus]
            start_s = max(block.start_s + offset_s, extent_s[0])
            end_s = min(block.end_s + offset_s, extent_s[1])
            if end_s > start_s:
                group = f"{block.group} from {block.start_s:.0f} s"
                spans.append(Span(whole.stimulus, group, block.partition, start_s, end_s))
    return spans


def natural(name: str) -> str:
    """A key that sorts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _blocks(lengths_s: Mapping[str, float], test_share: float, settings: Splitting) -> list[Span]:
    """Contiguous blocks of each group's time; those of different sides are `GAP_S` apart."""
    total_s = sum(lengths_s.values())
    wanted = min(MAX_BLOCKS, MIN_GROUPS * max(1, int(total_s / BLOCK_S / MIN_GROUPS)))
    blocks = {}
    for group, length_s in sorted(lengths_s.items()):
        count = math.ceil(wanted * length_s / total_s - 1e-9)
        for index, edges_s in enumerate(pairwise(length_s * i / count for i in range(count + 1))):
            blocks[f"{group}/{index}"] = Span("", group, "train", *edges_s)
    drawn = _draw(blocks, test_share, settings)

    spans: list[Span] = []
    for key, block in blocks.items():
        block = replace(block, partition=drawn[key])
        last = spans[-1] if spans and spans[-1].group == block.group else None
        if last and last.partition == block.partition:
            block = replace(block, start_s=spans.pop().start_s)
        # The gap comes out of the side nearer to training, so that `test` keeps its share.
        elif last and PARTITIONS.index(last.partition) < PARTITIONS.index(block.partition):
            spans[-1] = replace(last, end_s=last.end_s - GAP_S)
        elif last:
            block = replace(block, start_s=block.start_s + GAP_S)
        spans.append(block)
    emptied = any(span.end_s <= span.start_s and span.partition != "train" for span in spans)
    if emptied or total_s / len(blocks) <= GAP_S:
        raise InputError(
            f"{total_s:.0f} s of film in so few groups is too little for blocks with "
            f"{GAP_S:g} s gaps. Add stimuli, or name train, val and test in a `split` column."
        )
    return spans
