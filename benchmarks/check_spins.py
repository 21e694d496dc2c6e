"""False positives of the spin test on smooth maps: `python -m benchmarks.check_spins`."""

import argparse

from scipy.stats import binomtest

from tests.interpretation.smooth_maps import null_p_values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    pairs = parser.parse_args().pairs
    print("| Smooth along | FWHM, mm | p < 0.05 | 95% interval |\n|---|---|---|---|")
    for surface in ("sphere", "midthickness"):
        for fwhm_mm in (15, 30, 60):
            p = null_p_values(surface, fwhm_mm, pairs, parcels=1000, spins=1000)
            test = binomtest(int((p < 0.05).sum()), pairs)
            low, high = test.proportion_ci()
            print(f"| {surface} | {fwhm_mm} | {test.statistic:.1%} | {low:.1%} to {high:.1%} |")


if __name__ == "__main__":
    main()
