"""From its plainest linear core to `neuroworld-plus`, one addition at a time, scored on `val`.

Run as `python -m benchmarks.additions results/studyforrest/samples/given`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fitting import fitted, paired_difference, read_sides, rollout_draws
from neuroworld.models.catalogue import MODELS

SEEDS = (0, 1, 2)
PLAIN = {  # in the order in which they are put back to their defaults
    ("dynamics", "whitening"): 1.0,
    ("dynamics", "latent_lags"): 3,
    ("dynamics", "stimulus_history_s"): 0,
    ("dynamics", "relevance"): False,
    ("dynamics", "adaptation"): False,
    ("dynamics", "subject_responses"): False,
    ("dynamics", "subject_dynamics"): False,
    ("readout", "step_gains"): False,
}


def steps() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's name and settings; the last are those of `neuroworld-plus`."""
    settings, plus = (MODELS["neuroworld-plus"].settings.model_dump() for _ in range(2))
    settings["dynamics"]["schedule"]["epochs"] = 0
    for (stage, key), value in PLAIN.items():
        settings[stage][key] = value
    yield "The linear core alone", settings
    for stage, key in PLAIN:
        settings[stage][key] = plus[stage][key]
        yield f"`{key}: {str(plus[stage][key]).lower()}`", settings
    yield "Free-running training of the rest (`neuroworld-plus`)", plus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a split's folder of samples")
    sides = read_sides(parser.parse_args().samples)
    print("| Model | `val` pearson | Gain on the row above (95% interval) |\n|---|---|---|")
    previous = None
    for name, settings in steps():
        seeds = SEEDS if settings["dynamics"]["schedule"]["epochs"] else SEEDS[:1]
        models = (fitted("neuroworld-plus", sides, settings, seed) for seed in seeds)
        by_seed = np.array([rollout_draws(model, sides["val"]) for model in models])
        draws = by_seed.mean(0)
        spread = f" ± {by_seed[:, 0].std(ddof=1):.4f}" if len(seeds) > 1 else ""
        gain = "" if previous is None else paired_difference(draws, previous)
        print(f"| {name} | {draws[0]:.4f}{spread} | {gain} |", flush=True)
        previous = draws


if __name__ == "__main__":
    main()
