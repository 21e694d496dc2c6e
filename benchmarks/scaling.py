"""`neuroworld-plus` against `arx` on a simulated nonlinear study at two sizes.

Run as `python -m benchmarks.scaling [--side val]`.
"""

import argparse

from benchmarks.fitting import fitted, paired_difference, rollout_draws
from benchmarks.synthetic import Study, simulate

SIZES = {"small": (2, 1, 8), "large": (96, 8, 8)}  # runs of 5 minutes
FITS = (
    ("arx", None),
    ("neuroworld-plus", {"dynamics": {"schedule": {"epochs": 0}}}),
    ("neuroworld-plus", None),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", choices=["val", "test"], default="test")
    side = parser.parse_args().side
    print(
        "| Training film | `arx` | Closed form | `neuroworld-plus` | Gain on `arx` (95% interval) |"
    )
    print("|---" * 5 + "|")
    for runs in SIZES.values():
        sides = simulate(Study("nonlinear", 4, 100, 32, runs, volumes=201, seed=1))
        draws = [rollout_draws(fitted(name, sides, changes), sides[side]) for name, changes in FITS]
        minutes = sides["train"].info.train_film_s / 60
        scores = " | ".join(f"{own[0]:.3f}" for own in draws)
        print(
            f"| {minutes:.0f} min | {scores} | {paired_difference(draws[-1], draws[0])} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
