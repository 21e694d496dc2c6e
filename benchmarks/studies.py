"""The closed-form models on prepared studies, from 1 and 5 volumes, at 20 steps and at 1.

Run as `python -m benchmarks.studies results/*/samples/given`. With `--side val`, each model's first
fit is scored on `val`. With `--noise`, `neuroworld-plus` is also given 2,000 columns of noise.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.fitting import Sides, fitted, paired_difference, pearson
from neuroworld.artefacts.rows import PARTITIONS
from neuroworld.artefacts.samples import read_samples
from neuroworld.samples.streams import automatic_components, fit_feature_scaler, scale_features
from neuroworld.training.corpus import Corpus

PLUS = "neuroworld-plus"
CASES = ((20, 1), (20, 5), (1, 1), (1, 5))  # steps, and observed volumes
NOISE_COLUMNS = 2000


def with_noise(sides: Sides) -> Sides:
    """One more modality, of white noise, scaled as the workflow would scale it."""
    rng, info = np.random.default_rng(0), sides["train"].info
    noise = {
        side: rng.standard_normal((len(samples.shown), 1, NOISE_COLUMNS), np.float32)
        for side, samples in sides.items()
    }
    components = automatic_components(info.train_film_s)
    scaler = fit_feature_scaler(noise["train"][Corpus(sides["train"]).played_bins()], components)
    info, noisy = replace(info, modalities=info.modalities | {"noise": scaler.size}), {}
    for side, samples in sides.items():
        scaled = scale_features(noise[side], scaler) * samples.shown[:, None]
        stimulus = np.hstack([samples.stimulus, scaled.astype(np.float16)])
        noisy[side] = replace(samples, info=info, stimulus=stimulus)
    return noisy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="+", help="a split's folder of samples")
    parser.add_argument("--models", nargs="+", default=[PLUS, "arx", "ar", "linear", "persistence"])
    parser.add_argument("--side", choices=["val", "test"], default="test")
    parser.add_argument("--noise", action="store_true")
    arguments = parser.parse_args()
    cases = " | ".join(f"{steps} from {known}" for steps, known in CASES)
    print(f"| Study | Model | {cases} | Behind the first (95% interval) | Fit, CPU s |")
    print("|---" * (len(CASES) + 4) + "|")
    for folder in arguments.samples:
        sides = {side: read_samples(folder / f"{side}.safetensors") for side in PARTITIONS}
        fits: list[tuple[str, str, Sides]] = [(name, name, sides) for name in arguments.models]
        fits += [("with noise", PLUS, with_noise(sides))] if arguments.noise else []
        first = None
        for label, name, data in fits:
            start = time.process_time()
            model = fitted(name, data)
            seconds = time.process_time() - start
            model = model.without_val() if arguments.side == "val" else model
            scores = [pearson(model, data[arguments.side], *case) for case in CASES]
            gap = paired_difference(first, scores[0]) if first else ""
            first = first or scores[0]
            cells = " | ".join(f"{parts.mean().item():.4f}" for parts in scores)
            print(f"| {folder} | {label} | {cells} | {gap} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
