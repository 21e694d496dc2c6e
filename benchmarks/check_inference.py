"""Coverage and false positives where the truth is known: `python -m benchmarks.check_inference`.

Each FOLDER is a one-film study of parcel arrays in the `table` layout. Its BOLD is paired with
stretches of the `--stimulus` files, time by width, which its subjects never saw.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import neuroworld
from benchmarks.known_truth import FEATURES, MODEL, Design, analyse, parcel_results, study
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.evaluation.contrasts import Comparison, Side
from neuroworld.evaluation.metrics import mean_present
from neuroworld.evaluation.targets import pooled, viewings
from neuroworld.interpretation.spins import term_tests

PLANTED, MIN_COVERED, MAX_COVERED, MAX_FALSE = 0.5, 0.93, 0.99, 0.07
COVERED = {
    "4 × 2 minutes": Design(4, 1, 81),
    "4 × 4 minutes": Design(4, 1, 161),
    "1 × 5 groups": Design(1, 5, 61),
    "4 × 5 groups": Design(4, 5, 61),
    "4 × 10 groups": Design(4, 10, 41),
    "10 × 5 minutes, cv": Design(10, 1, 205, cv=True),
    "10 × 12 minutes, cv": Design(10, 1, 485, cv=True),
}
NULL = {  # with the size of the response to a run's start
    "4 × 5 groups": (Design(4, 5, 61, parcels=100), 0.0),
    "4 × 5 groups, with run onsets": (Design(4, 5, 61, parcels=100), 3.0),
    "6 × 12 minutes, cv": (Design(6, 1, 485, cv=True, parcels=100), 0.0),
}


def coverage(design: Design, studies: Iterable[Comparison]) -> dict[str, float]:
    """The share of intervals that hold the mean of all estimates; NaN where none is given."""
    full, found = Side(MODEL), []
    for each in studies:
        cells = each.gap(full, Side(MODEL, "none"), "cells")
        rows = {
            name: each.columns(each.parts[full][name, False])
            for name in ("pearson", "r", "cls_top1")
        }
        rows["share"] = each.gain(full, Side(MODEL, "none"), "pearson")
        rows["alignment"] = each.gain(full, Side(MODEL, "all", "mismatch"), "pearson")
        rows["network"] = each.columns(cells.summed(design.networks[:, None] == 0))
        found.append(
            [[row[c][0] for c in ("value", "low", "high", "units")] for row in rows.values()]
        )
    value, low, high, units = np.array(found).T
    truth = value.mean(1, keepdims=True)
    covered = mean_present(np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high)))
    return {"units": units[0, 0], **dict(zip(rows, covered, strict=True))}


def false_positives(design: Design, studies: Iterable[Comparison]) -> dict[str, float]:
    """The share of studies in which anything passes, and what a test that is not guarded gives."""
    found = []
    for each in studies:
        tests = parcel_results(design, each)["parcel_tests"].query("contrast != 'score'")
        gain = tests[tests["contrast"] == "alignment_gain"]
        share = each.gain(Side(MODEL), Side(MODEL, "none"), "pearson")
        plain = each.columns(each.gap(Side(MODEL), Side(MODEL, "none"), "pearson", net=False))
        row = {
            "any parcel": tests["passed"].any(),
            "any for share": tests["passed"][tests["contrast"] == "movie_share"].any(),
            "share above 0": share["low"][0] > 0,
        }
        row |= {
            "the same with onsets": plain["low"][0] > 0,
            "parcel p < 0.05": (gain["p"] < 0.05).mean(),
        }
        row["any term"] = _terms(design, gain)["q"].min() <= 0.05
        found.append(row)
    return dict(pd.DataFrame(found).mean())


def _terms(design: Design, gain: pd.DataFrame) -> pd.DataFrame:
    """The worst case: each term is a network, and the spatial null knows nothing of networks."""
    maps = 1.0 * (design.networks == np.unique(design.networks)[:, None])
    moves = np.random.default_rng(0).random((300, design.parcels)).argsort(1)
    return term_tests(gain["value"].to_numpy(), gain["passed"].to_numpy(), maps, moves)


def unrelated(
    folder: Path, stimuli: list[np.ndarray], count: int
) -> tuple[Design, Iterator[Comparison]]:
    """The study's BOLD, as the package cleans it, under `cv` with other films' features."""
    table = read_tsv(folder / "runs.tsv")
    runs = [
        neuroworld.Run(row.subject, "film", np.load(folder / row.bold))
        for row in table.itertuples()
    ]
    data = neuroworld.prepare(runs, table["tr"][0], split="cv", modalities=[])
    samples = pooled([fold.test for fold in data.folds])
    series = [
        np.concatenate([samples.bold[samples.segments[i].rows] for i in run])
        for run in viewings(samples)
    ]
    bold = np.stack([run[: min(map(len, series))] for run in series])[:, None]
    design = Design(len(bold), 1, bold.shape[2], True, bold.shape[3], data.info.tr_s)

    def pairing(rng: np.random.Generator) -> Comparison:
        rows = stimuli[rng.integers(len(stimuli))]
        stretch = rows[(rng.integers(len(rows)) + np.arange(design.volumes)) % len(rows)]
        left, sizes, _ = np.linalg.svd(stretch - stretch.mean(0), full_matrices=False)
        leading = (left * sizes)[:, : 4 * FEATURES]
        return analyse(design, bold, leading[None] / leading.std())

    return design, (pairing(np.random.default_rng(seed)) for seed in range(count))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--stimulus", nargs="+", type=Path, default=[])
    parser.add_argument("--studies", type=int, default=500, help="for each design's coverage")
    parser.add_argument("--nulls", type=int, default=200, help="studies with nothing planted")
    parser.add_argument("--pairings", type=int, default=20, help="for each FOLDER")
    options, missed = parser.parse_args(), False
    for name, design in COVERED.items():
        found = coverage(design, (study(design, s, PLANTED) for s in range(options.studies)))
        most = MAX_COVERED if (units := found.pop("units")) >= 10 else 1
        missed |= any(share < MIN_COVERED or share > most for share in found.values())
        _print(f"Covered, simulated, {name}, {units:.0f} units", found)
    stimuli, seeds = [np.load(path) for path in options.stimulus], range(options.nulls)
    for name, (design, onset) in NULL.items():
        found = false_positives(design, (study(design, s, 0, onset) for s in seeds))
        # A mismatched film puts its own start at the wrong time, which does real harm.
        missed |= found["any for share" if onset else "any parcel"] > MAX_FALSE
        _print(f"False, simulated, {name}", found)
    for folder in options.folders:
        found = false_positives(*unrelated(folder, stimuli, options.pairings))
        missed |= found["any parcel"] > MAX_FALSE
        _print(f"False, real, {folder.name}", found)
    return int(missed)


def _print(label: str, shares: dict[str, float]) -> None:
    cells = (f"{name} {'none' if np.isnan(x) else f'{x:.1%}'}" for name, x in shares.items())
    print(" | ".join([label, *cells]), flush=True)


if __name__ == "__main__":
    sys.exit(main())
