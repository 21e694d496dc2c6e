"""The runs that a user should look at, each with the reason."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import fft
from scipy.stats import median_abs_deviation

from neuroworld.artefacts.samples import Samples
from neuroworld.evaluation import protocol
from neuroworld.evaluation.ceilings import same_film, summed
from neuroworld.evaluation.targets import MIN_SCORED

RUN = ["subject", "run", "stimulus"]
MAX_CENSORED, MAX_MISSING, MIN_COVERAGE = 0.25, 0.1, 0.8
MIN_SHIFT_S, MAX_SHIFT_S = 3.0, 60.0  # people's hemodynamic delays differ by a second or two
MIN_VIEWERS = 3  # of two who disagree, neither is the odd one
CHANCE_Z, MATCH_Z, CLEAR_Z = 2.5, 3.5, 5.0
REASONS = {
    "censored": ("heavily censored", "{:.0%} of its volumes are not used."),
    "missing": ("poorly covered", "{:.0%} of the parcels have no data."),
    "coverage": ("poorly covered", "The scan covers {:.0%} of the average parcel."),
    "targets": ("left out", "It is too short or too censored: rollouts reach {:.0f} volumes."),
    "shift": ("out of step", "Its BOLD lags the other viewers' by {:+.1f} s. Check `onset_s`."),
    "unlike": (
        "out of step",
        "The other viewers agree, but its BOLD matches theirs no better than chance (z = {:.1f}). "
        "Check its stimulus and its quality.",
    ),
}


def flagged_runs(runs: pd.DataFrame, samples: Samples, horizon: int) -> pd.DataFrame:
    """A row for each problem of a run. `runs` has `run_quality`'s row for each of the segments."""
    steps = protocol.steps_ahead(samples, protocol.rollouts(samples, horizon))
    tested = runs.assign(targets=[np.count_nonzero(steps[s.rows]) for s in samples.segments])
    targets = tested[tested["side"] == "test"].groupby(RUN)["targets"].sum()
    by_run = runs.assign(censored=runs["censored_share"] * runs["volumes"]).groupby(RUN)
    censored = by_run["censored"].sum() / by_run["volumes"].sum()
    missing = by_run["parcels_missing"].max() / samples.info.parcels
    coverage = by_run["mean_coverage"].min()
    found = [
        (run, kind, value)
        for kind, values in {
            "censored": censored[censored > MAX_CENSORED],
            "missing": missing[missing > MAX_MISSING],
            "coverage": coverage[coverage < MIN_COVERAGE],
            "targets": targets[targets < MIN_SCORED],
        }.items()
        for run, value in values.items()
    ]
    rows = [
        (*run, REASONS[kind][0], value, REASONS[kind][1].format(value))
        for run, kind, value in [*found, *_out_of_step(samples)]
    ]
    return pd.DataFrame(rows, columns=[*RUN, "problem", "value", "reason"])


def _out_of_step(samples: Samples) -> Iterator[tuple[tuple[str, ...], str, float]]:
    """Cross-correlate each run with the sum of the others. Most shifts show what chance gives."""
    for placed in same_film(samples, lambda segment: segment.stimulus):
        viewings: dict[tuple[str, ...], dict] = defaultdict(dict)
        for s, span in placed.items():
            viewings[samples.info.subjects[s.subject], s.run, s.stimulus][s] = span
        if len(viewings) < MIN_VIEWERS:
            continue
        total = summed(samples, placed)[0]
        everyone, volumes = fft.rfft(total, axis=0), len(total)
        shifts_s = fft.fftfreq(volumes, 1 / volumes) * samples.info.tr_s
        matches = {}
        for run, spans in viewings.items():
            own = fft.rfft(summed(samples, spans)[0], volumes, axis=0)
            match = fft.irfft((own * (everyone - own).conj()).sum(1), volumes)
            if chance := median_abs_deviation(match, scale="normal"):
                matches[run] = match / chance
        typical = np.median([z[0] for z in matches.values()] or 0)
        for run, z in matches.items() if typical > CHANCE_Z else ():
            best = np.where(np.abs(shifts_s) <= MAX_SHIFT_S, z, -np.inf).argmax()
            if abs(shifts_s[best]) >= MIN_SHIFT_S and z[best] > max(MATCH_Z, z[0] + CHANCE_Z):
                yield run, "shift", shifts_s[best]
            elif z[0] < min(CHANCE_Z, typical - CLEAR_Z):
                yield run, "unlike", z[0]
