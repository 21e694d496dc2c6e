"""The search that chose the defaults of `tribe`, `mirage` and `brainvista`, on `val`.

Run as `python -m benchmarks.tuning results/studyforrest/samples/given tribe`. It changes one
setting at a time, keeps each change that helps, and goes round again until its trials are spent.
"""

import argparse
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.fitting import fitted, pearson, read_sides

# The first value of each setting is where the search starts.
SCHEDULE: dict[str, list[Any]] = {
    "schedule.learning_rate": [1e-3, 3e-4, 3e-3],
    "schedule.weight_decay": [0.1, 1.0, 10.0],
}
ENCODING = SCHEDULE | {
    "subject_decay": [1.0, 10.0, 100.0],
    "transformer.dropout": [0.3, 0.1, 0.5],
    "modality_dropout": [0.3, 0.0, 0.6],
    "context_s": [30.0, 16.0, 60.0],
    "schedule.epochs": [3, 6],
    "transformer.blocks": [2, 1],
    "transformer.width": ["auto", 32, 128],
}
SPACES = {
    "tribe": ENCODING,
    "mirage": ENCODING | {"queries": [2, 1, 4]},
    "brainvista": {
        "token_lags": [3, 0, 1],
        "tokenizer_schedule.learning_rate": [2e-3, 6e-3],
        "tokenizer_schedule.epochs": [3, 8],
        "tokenizer_dropout": [0.1, 0.0],
        "token_share": [0.8, 1.0],
        "network_decay": [10.0, 100.0, 1.0],
        "offset_sd": [3.0, 0.0],
        "stimulus_dropout": [0.5, 0.2, 0.8],
        **SCHEDULE,
        "schedule.epochs": [3, 6],
        "transformer.blocks": [1, 2],
        "transformer.width": [64, 128],
    },
}


def nested(values: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (settings.setdefault(section, {}) if section else settings)[name] = value
    return settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, help="a split's folder of samples")
    parser.add_argument("model", choices=SPACES)
    parser.add_argument("--trials", type=int, default=12)
    arguments = parser.parse_args()
    sides, space = read_sides(arguments.samples), SPACES[arguments.model]
    changes = [(key, value) for key, values in space.items() for value in values]
    best = {key: values[0] for key, values in space.items()}
    scores: dict[str, float] = {}
    for (key, value), _ in zip(
        cycle(changes), range(arguments.trials * len(changes)), strict=False
    ):
        trial = best | {key: value}
        if str(trial) in scores or len(scores) == arguments.trials:
            continue
        model = fitted(arguments.model, sides, nested(trial))
        scores[str(trial)] = score = pearson(model.without_val(), sides["val"]).mean().item()
        best = trial if score > scores[str(best)] else best
        print(f"{len(scores)}. {key}: {value}, {score:.4f}", flush=True)
    print(f"{arguments.model}: {scores[str(best)]:.4f} with {nested(best)}")


if __name__ == "__main__":
    main()
