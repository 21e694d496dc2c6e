"""The world models against `arx` on simulated studies: short, long, and long with wide features.

Run as `python -m benchmarks.scaling [STUDY ...] [--fits N]`.
"""

import argparse

from benchmarks.fitting import fitted, paired_difference, pearson
from benchmarks.synthetic import Study, simulate

STUDIES = {  # in runs of 5 minutes
    "short": Study("nonlinear", 4, 100, 32, (2, 1, 8), volumes=201, seed=1),
    "long": Study("nonlinear", 4, 100, 32, (96, 8, 8), volumes=201, seed=1),
    "wide": Study("linear", 2, 100, 2048, (240, 16, 16), 151, tr_s=2.0, seed=1, causes=2048),
}
SHORT = {"dynamics": {"schedule": {"epochs": 10}}, "readout": {"schedule": {"epochs": 20}}}
FITS = {
    "Closed form": ("neuroworld-plus", {"dynamics": {"network_from_s": None}}),
    "`neuroworld-plus`": ("neuroworld-plus", None),
    "`neuroworld`": ("neuroworld", SHORT),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=STUDIES, help=", ".join(STUDIES))
    parser.add_argument("--fits", type=int, help=f"only the first few of {', '.join(FITS)}")
    arguments = parser.parse_args()
    print("| Study | Model | pearson | Gain on `arx` (95% interval) |\n" + "|---" * 4 + "|")
    for study in arguments.studies:
        sides = simulate(STUDIES[study])
        arx = pearson(fitted("arx", sides), sides["test"])
        print(f"| {study} | `arx` | {arx.mean().item():.3f} | |")
        for label, (name, changes) in list(FITS.items())[: arguments.fits]:
            parts = pearson(fitted(name, sides, changes), sides["test"])
            gain = paired_difference(parts, arx)
            print(f"| {study} | {label} | {parts.mean().item():.3f} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
