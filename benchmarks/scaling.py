"""`neuroworld-plus` against `arx` on a simulated nonlinear study at two sizes.

Run as `python -m benchmarks.scaling [--side val]`.
"""

import argparse

from benchmarks.fitting import fitted, paired_difference, rollout_draws
from benchmarks.synthetic import Study, simulate

SIZES = {"small": (2, 1, 8), "large": (96, 8, 8)}  # runs of 5 minutes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["val", "test"], default="test")
    side = parser.parse_args().side
    print(
        "| Training film | arx | neuroworld-plus | Difference (95% interval) |\n|---|---|---|---|"
    )
    for runs in SIZES.values():
        sides = simulate(Study("nonlinear", 4, 100, 32, runs, volumes=201, seed=1))
        arx, plus = (
            rollout_draws(fitted(name, sides), sides[side]) for name in ("arx", "neuroworld-plus")
        )
        minutes = sides["train"].shape.train_film_s / 60
        cells = [
            f"{minutes:.0f} min",
            f"{arx[0]:.3f}",
            f"{plus[0]:.3f}",
            paired_difference(plus, arx),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
