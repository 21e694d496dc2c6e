"""The one place where seconds become volumes.

Volumes count from 0. Stimulus bin k is what played during volume k.
"""

import math
from dataclasses import dataclass

import numpy as np

from neuroworld.artefacts.features import require_within_limits
from neuroworld.artefacts.rows import Viewing
from neuroworld.errors import InputError

# Scanners often run on for a while after the movie; more than this suggests a wrong pairing.
SLACK_S, SLACK_SHARE = 30.0, 0.05
# Times that differ by less than this are the same instant, so rounding cannot cross a boundary.
INSTANT_S = 1e-6
LIKELY_CAUSES = (
    "Is the TR or `features_hz` wrong, a time not in seconds, or an array transposed? Check the "
    "pairing too."
)


@dataclass(frozen=True)
class Placement:
    """The volumes of a scan during which a viewing played."""

    first: int
    count: int
    film_start_s: float  # film time at the start of volume `first`
    shown_s: tuple[float, float]  # the film time that was played
    tr_s: float

    @property
    def lead(self) -> int:
        """Bins that played before volume `first`, as when the first volumes were discarded."""
        return max(0, math.ceil((self.film_start_s - self.shown_s[0] - INSTANT_S) / self.tr_s))

    def within(self, start_s: float, end_s: float) -> range:
        """The volumes, counted from `first`, that lie wholly inside a span of film time."""
        lower = np.ceil((start_s - self.film_start_s - INSTANT_S) / self.tr_s)
        upper = np.floor((end_s - self.film_start_s + INSTANT_S) / self.tr_s)
        return range(int(np.clip(lower, 0, self.count)), int(np.clip(upper, 0, self.count)))

    def centred_in(self, start_s: float, end_s: float) -> range:
        """The volumes, counted from `first`, whose midpoints lie in a span, or on its start."""
        edges = ((s - self.film_start_s - INSTANT_S) / self.tr_s - 0.5 for s in (start_s, end_s))
        return range(*(min(max(math.ceil(edge), 0), self.count) for edge in edges))


def volumes_in(seconds: float, tr_s: float) -> int:
    """A duration in whole volumes."""
    return round(seconds / tr_s)


def next_volume_s(time_s: float, tr_s: float) -> float:
    """When the first volume that starts after `time_s` does so."""
    return round((math.floor(time_s / tr_s) + 1) * tr_s, 6)


def intended_hz(hz: float, tr_s: float) -> float:
    """A rate that is one or two rows per volume to its last written digit is exactly that.

    Rounded down, as in 0.671 for 1 / 1.49, it would push every row into the next bin. Round
    rates, such as 1.25, are taken as they are.
    """
    decimals = len(repr(hz).partition(".")[2])
    exact = (rows / tr_s for rows in (1, 2) if abs(rows / tr_s - hz) < 10**-decimals)
    return next(exact, hz) if decimals >= 2 and hz % 0.25 else hz


def place(viewing: Viewing, volumes: int, stimulus_s: float | None) -> Placement:
    """Match a viewing to its scan of `volumes` volumes; nothing is stretched.

    A volume belongs to the viewing that played at its midpoint, so that back-to-back clips
    never share one. `stimulus_s` is None when only a transcript or annotations describe it.
    Whether the two end together is for `check` to judge.
    """
    tr_s, onset_s = viewing.tr_s, viewing.onset_s or 0.0
    start_s = viewing.stimulus_start_s or 0.0
    scanned_s = volumes * tr_s - onset_s
    left_s = math.inf if stimulus_s is None else stimulus_s - start_s
    if viewing.duration_s is not None:
        played_s = viewing.duration_s
    elif viewing.stimulus_start_s is None and stimulus_s is not None:
        played_s = stimulus_s
    else:
        played_s = min(scanned_s, left_s)

    def volume_at(time_s: float) -> int:
        return min(volumes, max(0, math.ceil((time_s - INSTANT_S) / tr_s - 0.5)))

    shown_s = min(played_s, left_s)
    first, end = volume_at(onset_s), volume_at(onset_s + shown_s)
    if end <= first or played_s > left_s + max(SLACK_S, SLACK_SHARE * played_s):
        length = "" if stimulus_s is None else f"It lasts {stimulus_s:.1f} s. "
        raise misfit(viewing, volumes, played_s, f"{length}{LIKELY_CAUSES}")
    require_within_limits(f"'{viewing.stimulus}' in {viewing.scan.bold[0]}", start_s + shown_s)
    film_start_s = start_s + first * tr_s + viewing.start_time_s - onset_s
    return Placement(first, end - first, film_start_s, (start_s, start_s + shown_s), tr_s)


def misfit(viewing: Viewing, volumes: int, played_s: float, remedy: str) -> InputError:
    return InputError(
        f"{viewing.scan.bold[0]} (subject {viewing.subject}, run {viewing.run}) lasts "
        f"{volumes * viewing.tr_s:.1f} s ({volumes} volumes at a TR of {viewing.tr_s:g} s), but "
        f"from {viewing.onset_s or 0:g} s on is to hold {played_s:.1f} s of '{viewing.stimulus}'. "
        f"{remedy}"
    )


def pool_to_bins(
    values: np.ndarray, hz: float, placement: Placement, bins: range
) -> tuple[np.ndarray, np.ndarray]:
    """Mean-pool feature rows onto the TR grid; `bins` counts from the placement's first volume.

    A row joins the bin in which it ends (the earlier one, on a boundary), and a bin with no
    row repeats the one before. Rows that were not played are ignored.

    Returns the pooled (bins, ...) values, and which bins are real: those before the first row
    are zero padding, the paper's q = 0.
    """
    edges_s = placement.film_start_s + placement.tr_s * np.arange(-placement.lead, bins.stop + 1)
    edges_s = np.clip(edges_s, *placement.shown_s)
    ended = np.minimum(np.floor((edges_s + INSTANT_S) * hz).astype(int), len(values))
    counts = np.diff(ended)
    filled = np.flatnonzero(counts)
    means = np.zeros((len(filled) + 1, *values.shape[1:]), np.float32)  # the first is the padding
    if len(filled):
        sums = np.add.reduceat(values[: ended[-1]], ended[filled], axis=0, dtype=np.float64)
        means[1:] = sums / counts[filled].reshape(-1, *[1] * (values.ndim - 1))
    source = np.cumsum(counts > 0)[bins.start + placement.lead :]
    return means[source], source > 0
