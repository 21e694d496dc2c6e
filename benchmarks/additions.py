"""From the paper's model to `neuroworld-plus`, one addition at a time, scored on `val`.

Run as `python -m benchmarks.additions results/studyforrest/samples/given`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fitting import fitted, paired_difference, rollout_draws
from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.models.catalogue import MODELS

SEEDS = (0, 1, 2)
ADDITIONS = (
    ("dynamics", "whitening"),
    ("dynamics", "latent_lags"),
    ("dynamics", "stimulus_history_s"),
    ("dynamics", "relevance"),
    ("dynamics", "adaptation"),
    ("dynamics", "subject_responses"),
    ("dynamics", "subject_dynamics"),
    ("readout", "step_gains"),
)


def steps() -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's name and settings; the last are those of `neuroworld-plus`."""
    settings, plus = (MODELS[m].settings.model_dump() for m in ("neuroworld", "neuroworld-plus"))
    yield "`neuroworld`", settings
    settings["dynamics"] |= {"free_running": True, "schedule": {"epochs": 0}}
    settings["readout"] = plus["readout"] | {"step_gains": False}
    yield "Its closed-form start alone", settings
    for stage, key in ADDITIONS:
        settings[stage][key] = plus[stage][key]
        yield f"`{key}: {str(plus[stage][key]).lower()}`", settings
    yield "Free-running training of the rest (`neuroworld-plus`)", plus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a split's folder of samples")
    folder = parser.parse_args().samples
    names: tuple[Partition, ...] = ("train", "val")
    sides: dict[Partition, Samples] = {s: read_samples(folder / f"{s}.safetensors") for s in names}
    print("| Model | `val` pearson | Gain on the row above (95% interval) |\n|---|---|---|")
    previous = None
    for name, settings in steps():
        seeds = SEEDS if settings["dynamics"]["schedule"]["epochs"] else SEEDS[:1]
        models = (fitted("neuroworld", sides, settings, seed) for seed in seeds)
        by_seed = np.array([rollout_draws(model, sides["val"]) for model in models])
        draws = by_seed.mean(0)
        spread = f" ± {by_seed[:, 0].std(ddof=1):.4f}" if len(seeds) > 1 else ""
        gain = "" if previous is None else paired_difference(draws, previous)
        print(f"| {name} | {draws[0]:.4f}{spread} | {gain} |", flush=True)
        previous = draws


if __name__ == "__main__":
    main()
