"""The world models against `arx` on a simulated nonlinear study at two sizes.

Run as `python -m benchmarks.scaling [--side val]`.
"""

import argparse

from benchmarks.fitting import fitted, paired_difference, pearson
from benchmarks.synthetic import Study, simulate

SIZES = {"small": (2, 1, 8), "large": (96, 8, 8)}  # runs of 5 minutes
SHORT = {"dynamics": {"schedule": {"epochs": 10}}, "readout": {"schedule": {"epochs": 20}}}
FITS = {
    "`neuroworld`": ("neuroworld", SHORT),
    "Closed form": ("neuroworld-plus", {"dynamics": {"schedule": {"epochs": 0}}}),
    "`neuroworld-plus`": ("neuroworld-plus", None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["val", "test"], default="test")
    side = parser.parse_args().side
    print("| Training film | Model | pearson | Gain on `arx` (95% interval) |\n" + "|---" * 4 + "|")
    for runs in SIZES.values():
        sides = simulate(Study("nonlinear", 4, 100, 32, runs, volumes=201, seed=1))
        film = f"{sides['train'].info.train_film_s / 60:.0f} min"
        arx = pearson(fitted("arx", sides), sides[side])
        print(f"| {film} | `arx` | {arx.mean().item():.3f} | |")
        for label, (name, changes) in FITS.items():
            parts = pearson(fitted(name, sides, changes), sides[side])
            gain = paired_difference(parts, arx)
            print(f"| {film} | {label} | {parts.mean().item():.3f} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
