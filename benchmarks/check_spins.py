"""False positives of the spatial nulls on smooth maps: `python -m benchmarks.check_spins`."""

import argparse
from itertools import product

from scipy.stats import binomtest

from tests.interpretation.smooth_maps import null_p_values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    pairs = parser.parse_args().pairs
    print("| Null | Smooth along | FWHM, mm | p < 0.05 | 95% interval |\n|---|---|---|---|---|")
    cases = [
        ("spins", "sphere", 1000),
        ("spins", "midthickness", 1000),
        ("Moran", "midthickness", 200),
    ]
    for (null, surface, parcels), fwhm_mm in product(cases, (15, 30, 60)):
        p = null_p_values(surface, fwhm_mm, pairs, parcels, spins=1000, moran=null == "Moran")
        test = binomtest(int((p < 0.05).sum()), pairs)
        low, high = test.proportion_ci()
        print(
            f"| {null} | {surface} | {fwhm_mm} | {test.statistic:.1%} | {low:.1%} to {high:.1%} |"
        )


if __name__ == "__main__":
    main()
