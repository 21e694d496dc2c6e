"""Find where one series repeats another, exactly or nearly, at any offset, in near-linear time.

Hashes of short windows propose offsets. One is accepted where the series agree for longer, and more
closely, than time-reversed windows do: those are as smooth and as sparse, but cannot be copies.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

WINDOW = 12  # rows
CHANGE = np.array([-1, -2, -1, 1, 2, 1], np.float32)  # smoothed, to survive half a row's offset
STILL = 0.05  # a change of standardised values that is no more than rounding
RECURRING, IDENTICAL = 0.9, 0.995  # correlations between windows
PERIODIC = 0.55  # an autocorrelation that a film shown twice does not reach
MIN_LEVELS = 10  # of a lone column; words at a fixed pace give any two texts the same few rates
HASHES, UNLIKE_BITS = 8, 64  # of 32 bits each; a quarter of bits differ at a correlation of 0.7
DECOYS = 2000
# Set on simulated sparse, slow and periodic series: see tests/samples/test_repeats.py.
MARGIN_NATS, NATS_PER_CHANGE = 15.0, 2.0
AGREES, TELLS = 0.7, 1.1  # a window's surprise, where that of the best decoy is 1


class Match(NamedTuple):
    series: int
    rows: np.ndarray
    source: int
    offset: int  # row t repeats the source's row t + offset
    correlation: float


def find_matches(
    series: Sequence[np.ndarray], sides: Sequence[np.ndarray], unrelated: float
) -> Iterator[Match]:
    """Stretches of standardised (rows, width) series that repeat rows of a lower side.

    A row's side is 0 in training, 1 or 2 when held out, and NaN when it is not used. A match is
    followed as far as it goes, whatever the sides there. Windows that correlate at `unrelated` or
    less are no evidence, whatever the decoys reach.
    """
    windows, rng = [_windows(values) for values in series], np.random.default_rng(0)
    owner = np.repeat(np.arange(len(sides)), [len(side) for side in sides])
    row = np.concatenate([np.arange(len(side)) for side in sides])
    planes = rng.standard_normal((windows[0][0].size, 32 * HASHES), np.float32)
    hashes = np.concatenate([np.packbits(_unit(each) @ planes > 0, axis=1) for each in windows])
    moving = np.concatenate([np.abs(each[:, WINDOW // 2]).max(1) > 2 * STILL for each in windows])
    side = np.where(moving, np.concatenate(sides), np.nan)
    if not (drawn := rng.permutation(np.flatnonzero(side == 0))[:DECOYS]).size:
        return
    decoys = _unit(np.array([windows[owner[i]][row[i], ::-1] for i in drawn]))
    needed_nats = np.log1p((side > 0).sum() * (side < 2).sum()) + MARGIN_NATS
    alike = _neighbours(hashes.view(np.uint32), side)
    for index, pairs in groupby(alike, lambda pair: int(owner[pair[0]])):
        hits = {row[i]: (owner[j], row[j] - row[i]) for i, j in pairs}
        own, votes = _unit(windows[index]), Counter(hits.values())
        parts = np.array_split(windows[index], 1 + len(own) // DECOYS)  # in bounded memory
        chance = np.concatenate([_chance(part, decoys) for part in parts]).clip(
            unrelated, IDENTICAL
        )
        for (source, offset), _ in votes.most_common():
            if votes[source, offset] < 2 or (source == index and abs(offset) <= WINDOW):
                continue
            rows = np.arange(max(0, -offset), min(len(own), len(sides[source]) - offset))
            similar = _along(own, windows[source], rows, offset)
            # Random vectors correlate at r with a log probability proportional to log(1 - r²).
            surprise = np.log1p(-(similar**2)) / np.log1p(-(chance**2))
            close = runs_of(np.flatnonzero(surprise > AGREES), WINDOW)  # as two silences do
            stretches = [at for run in close if (at := run[surprise[run] > TELLS]).size]
            nats = [_evidence(series[index], at, surprise, len(decoys)) for at in stretches]
            if max(nats, default=0) < needed_nats:
                continue
            # Once the offset is known, far less evidence serves for the rest of the copy.
            for at in (at for at, n in zip(stretches, nats, strict=True) if n >= MARGIN_NATS / 2):
                copy = rows[(rows >= at[0] - WINDOW // 2) & (rows <= at[-1] + WINDOW // 2)]
                leaked = copy[sides[source][copy + offset] < sides[index][copy]]
                votes.subtract(hits.pop(t) for t in leaked if t in hits)
                yield Match(index, copy, source, offset, float(np.median(similar[at])))


def runs_of(indices: np.ndarray, step: int = 1) -> list[np.ndarray]:
    """Rising indices, split wherever they are more than `step` apart."""
    return np.split(indices, np.flatnonzero(np.diff(indices) > step) + 1) if indices.size else []


def _windows(values: np.ndarray) -> np.ndarray:
    """A (rows, WINDOW, width + 1) view of the changes around each row, but for periodic columns.

    The added column is constant, so that a still window resembles only other still ones.
    """
    filled = pd.DataFrame(values).ffill().bfill().fillna(0).to_numpy()
    changes = sliding_window_view(np.pad(filled, [(3, 2), (0, 0)], "edge"), 6, axis=0) @ CHANGE
    lagged = np.fft.irfft(np.abs(np.fft.rfft(changes, 2 * len(changes), axis=0)) ** 2, axis=0)
    changes[:, (lagged[WINDOW : len(changes)] > PERIODIC * lagged[0]).any(0)] = 0
    if filled.shape[1] == 1 and len(np.unique(filled)) < MIN_LEVELS:
        changes[:] = 0
    padded = np.pad(changes, [(WINDOW // 2, WINDOW // 2 - 1), (0, 1)])
    padded[:, -1] = STILL
    return sliding_window_view(padded, WINDOW, axis=0).swapaxes(1, 2)


def _unit(windows: np.ndarray) -> np.ndarray:
    flat = windows.reshape(-1, WINDOW * windows.shape[2])
    return flat / np.sqrt(np.vecdot(flat, flat))[:, None]


def _neighbours(hashes: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Pairs of a held-out row and a like row of a lower side, next to it in some hash's order."""
    nearest, unlike = np.zeros(len(side), int), np.full(len(side), UNLIKE_BITS)
    for level in (1, 2):
        held, lower = np.flatnonzero(side == level), np.flatnonzero(side < level)
        for column in hashes.T:
            order = lower[column[lower].argsort()]
            after = np.searchsorted(column[order], column[held])
            for near in order.take([after - 1, after], mode="clip"):
                bits = np.bitwise_count(hashes[held] ^ hashes[near]).sum(1)
                better = bits < unlike[held]
                nearest[held[better]], unlike[held[better]] = near[better], bits[better]
    return np.column_stack([np.arange(len(side)), nearest])[unlike < UNLIKE_BITS]


def _along(own: np.ndarray, source: np.ndarray, rows: np.ndarray, offset: int) -> np.ndarray:
    """Each window's correlation with the source's at `offset`, give or take a row, in half rows."""
    whole = [source[np.clip(rows + offset + step, 0, len(source) - 1)] for step in (-1, 0, 1)]
    similar, shifted = np.zeros(len(own)), (*whole, *(a + b for a, b in pairwise(whole)))
    similar[rows] = np.max([np.vecdot(own[rows], _unit(other)) for other in shifted], axis=0)
    return np.clip(similar, 0, IDENTICAL)


def _chance(windows: np.ndarray, decoys: np.ndarray) -> np.ndarray:
    """The correlation that each window can reach without being a copy."""
    own = _unit(windows)
    recurring = np.triu(own @ own.T >= RECURRING, WINDOW)
    rivals = (
        np.abs(own @ decoys.T).max(1),
        np.abs(own @ _unit(windows[:, ::-1]).T).max(1),  # a lone event, or this series' own rhythm
        np.vecdot(own, np.roll(own, 3, axis=0)),  # a slow change resembles itself a little later
        recurring.sum(0) + recurring.sum(1) > 1,
    )
    return np.max(rivals, axis=0)


def _evidence(values: np.ndarray, rows: np.ndarray, surprise: np.ndarray, decoys: int) -> float:
    """Roughly the log odds against a stretch's matching so well by chance.

    The best of n decoys has odds near 1/n. A few events prove little, however well they agree.
    """
    steps = np.nansum(np.diff(values[max(rows[0] - 3, 0) : rows[-1] + 4], axis=0) ** 2, axis=1)
    by_windows = np.log(decoys) * (surprise[rows] - AGREES).sum() / WINDOW
    return float(min(by_windows, NATS_PER_CHANGE * (steps > 0.1 * steps.mean()).sum()))
