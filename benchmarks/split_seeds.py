"""How far a short study's score moves between split seeds, under `random` and under `cv`.

Run as `python -m benchmarks.split_seeds STUDY [--models arx] [--seeds 4]`. STUDY is in the `table`
layout, with one film, its events, and .npy arrays.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import neuroworld as nw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--models", nargs="+", default=["neuroworld-plus", "arx", "ar"])
    parser.add_argument("--splits", nargs="+", default=["random", "cv"])
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    rows, stimuli = (pd.read_table(options.study / f"{name}.tsv") for name in ("runs", "stimuli"))
    events = {"events": pd.read_table(options.study / stimuli["events"][0])}
    runs = [
        nw.Run(str(row.subject), row.stimulus, np.load(options.study / row.bold), events=events)
        for row in rows.itertuples()
    ]
    print("| Split | Model | 20-step pearson, by seed | Range |\n" + "|---" * 4 + "|")
    for split, name in product(options.splits, options.models):
        scores = []
        for seed in range(options.seeds):
            data = nw.prepare(runs, rows["tr"][0], split=split, splitting={"seed": seed})
            table = nw.evaluate(nw.fit(name, data), data).set_index(["condition", "metric"])
            scores.append(table.at[("rollout", "pearson"), "value"])
        listed = ", ".join(f"{score:.3f}" for score in scores)
        print(f"| {split} | `{name}` | {listed} | {np.ptp(scores):.3f} |", flush=True)


if __name__ == "__main__":
    main()
