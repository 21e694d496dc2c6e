"""Check that a finished demo recovered what was planted: `python -m benchmarks.planted results`."""

import argparse
import sys
from pathlib import Path

from neuroworld.artefacts.tsv import read_tsv
from neuroworld.simulation.brain import PEAK_DELAY_S
from neuroworld.simulation.literature import PLANTED_TERMS

MIN_GAIN, MIN_PASSED, MIN_WON, MAX_FALSE = 0.05, 0.9, 0.8, 0.1


def findings(folder: Path) -> list[tuple[str, bool]]:
    planted = read_tsv(folder / "source/truth.tsv").set_index("id")["modality"]
    tests, found = (
        read_tsv(folder / "scores/parcel_tests.tsv").set_index(["contrast", "parcel"]),
        [],
    )
    for contrast in ("alignment_gain", "movie_share"):
        passed, gain = (
            tests.loc[contrast, "passed"],
            tests.loc[contrast, "value"][planted.index].mean(),
        )
        share, false = passed[planted.index].mean(), passed.drop(planted.index).sum()
        found += [
            (f"{contrast} is {gain:.3f} in the planted parcels", gain >= MIN_GAIN),
            (f"{share:.1%} of them pass", share >= MIN_PASSED),
            (f"{false} other parcels pass", false <= MAX_FALSE * passed.sum()),
        ]
    terms = read_tsv(folder / "figures/alignment_gain.tsv").query(
        "kind == 'term' and passed == True"
    )
    names, true = set(terms["term"]), {term for each in PLANTED_TERMS.values() for term in each}
    found.append((f"the terms {sorted(names)} pass", {*PLANTED_TERMS["video"]} <= names <= true))
    winners = read_tsv(folder / "figures/mosaic.tsv").groupby("id")["winner"].first()
    delays = read_tsv(folder / "quality/random/lag.tsv")
    for modality, won in (winners[planted.index] == planted).groupby(planted).mean().items():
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
