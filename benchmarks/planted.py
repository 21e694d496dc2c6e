"""Check that a finished demo recovered what was planted: `python -m benchmarks.planted results`."""

import argparse
import sys
from pathlib import Path

from neuroworld.artefacts.tsv import read_tsv
from neuroworld.simulation.brain import PEAK_DELAY_S

MIN_GAIN, MIN_WON = 0.05, 0.8


def findings(folder: Path) -> list[tuple[str, bool]]:
    planted = read_tsv(folder / "source/truth.tsv").set_index("id")["modality"]
    scores = read_tsv(folder / "scores/by_parcel.tsv").query("model == 'neuroworld'")
    scores = scores[(scores["side"] == "test") & (scores["horizon"] == scores["horizon"].iloc[0])]
    scores = scores.pivot_table("pearson", "id", ["condition", "modalities"]).loc[planted.index]
    gain = (scores["rollout", "all"] - scores["mismatch", "all"]).mean()
    found = [(f"rollouts beat Mismatch by {gain:.3f} in the responding parcels", gain >= MIN_GAIN)]
    winners = scores["rollout"][planted.unique()].idxmax(axis=1)
    delays = read_tsv(folder / "quality/random/lag.tsv")
    for modality, won in (winners == planted).groupby(planted).mean().items():
        found.append((f"{modality} wins {won:.0%} of its parcels", won >= MIN_WON))
        peak_s = delays[delays["modality"] == modality].set_index("delay_s")["pearson"].idxmax()
        found.append((f"{modality} peaks at {peak_s:g} s", abs(peak_s - PEAK_DELAY_S) <= 1))
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    found = findings(parser.parse_args().results / "demo")
    for finding, passed in found:
        print(f"{'ok' if passed else 'FAILED'}: {finding} (simulated)")
    return 0 if all(passed for _, passed in found) else 1


if __name__ == "__main__":
    sys.exit(main())
