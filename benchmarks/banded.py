"""`neuroworld-plus` as a plain encoding model, against himalaya's banded ridge.

Run as `python -m benchmarks.banded results/*/samples/given`. Both are fitted to `train` and `val`,
and forecast `test` from the stimulus alone. himalaya has a band for each modality, delays of 1 to
6 volumes, 4 folds and 16 draws, and is fitted to the group's mean.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from himalaya.backend import set_backend
from himalaya.kernel_ridge import MultipleKernelRidgeCV
from sklearn.model_selection import KFold

from benchmarks.fitting import Sides, fitted
from neuroworld.artefacts.rows import PARTITIONS
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.evaluation import protocol
from neuroworld.evaluation.tally import tally
from neuroworld.evaluation.targets import Targets
from neuroworld.linear.lags import boxcars, filtered, mean_responses
from neuroworld.linear.ridge import half_decades
from neuroworld.models.base import build
from neuroworld.training.corpus import Corpus

DELAYS, FOLDS, DRAWS = 6, 4, 16


def _delayed(corpus: Corpus, index: int) -> torch.Tensor:
    """(volumes, delays, features) of one segment."""
    query = corpus.whole(index, DELAYS).query
    design = filtered(query.stimulus, boxcars(range(DELAYS), DELAYS), query.positions + 1)
    return design[0].unflatten(1, (DELAYS, -1))


def himalaya(sides: Sides) -> tuple[np.ndarray, float]:
    """Its forecast of `test`, and the processor time of its fit."""
    set_backend("torch")  # its fastest on a CPU
    start, test = time.process_time(), Corpus(sides["test"])
    corpora = Corpus(sides["train"]), Corpus(sides["val"])
    runs = [(_delayed(c, index), mean) for c in corpora for index, mean, _ in mean_responses(c)]
    x, y = (torch.cat(parts) for parts in zip(*runs, strict=True))

    def kernels(rows: torch.Tensor) -> torch.Tensor:
        bands = test.info.columns.values()
        return torch.stack([rows[..., b].flatten(1) @ x[..., b].flatten(1).T for b in bands])

    search = {"n_iter": DRAWS, "alphas": np.array(half_decades(0, 7)), "progress_bar": False}
    model = MultipleKernelRidgeCV("precomputed", solver_params=search, cv=KFold(FOLDS))
    model.set_params(random_state=0).fit(kernels(x), y)
    seconds, by_film = time.process_time() - start, {}
    for index, *_ in mean_responses(test):
        by_film[test.segments[index].bin_row] = model.predict(kernels(_delayed(test, index)))
    return np.concatenate([by_film[s.bin_row][: s.volumes] for s in test.segments]), seconds


def ours(sides: Sides) -> tuple[np.ndarray, float, float]:
    """The `seedless` forecast, and the times of one fit of the response and of the whole model."""
    start = time.process_time()
    model = fitted("neuroworld-plus", sides)
    whole_s, world = time.process_time() - start, build(model.name, model.info, {}).world
    corpora, start = [Corpus(sides["train"]), Corpus(sides["val"])], time.process_time()
    with torch.no_grad():
        world.core.response.scale_on(corpora[0])
        world.core.response.fit(corpora, model.world.encoder)
    response_s, test = time.process_time() - start, sides["test"]
    unseen = replace(test, bold=np.zeros_like(test.bold))
    return protocol.forecast(model, unseen, protocol.whole_runs(test)), response_s, whole_s


def _pearson(test: Samples, forecast: np.ndarray) -> float:
    targets = Targets(test, protocol.steps_ahead(test, protocol.rollouts(test, 20)), 20)
    return tally(targets, forecast).parts["pearson"].mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path, nargs="+", help="a split's folder of samples")
    folders = parser.parse_args().samples
    print("| Study | Ours | himalaya | CPU s: our response | Our whole model | himalaya |")
    print("|---" * 6 + "|")
    for folder in folders:
        sides = {side: read_samples(folder / f"{side}.safetensors") for side in PARTITIONS}
        (forecast, *ours_s), (theirs, theirs_s) = ours(sides), himalaya(sides)
        scores = " | ".join(f"{_pearson(sides['test'], f):.4f}" for f in (forecast, theirs))
        times = " | ".join(f"{seconds:.2f}" for seconds in (*ours_s, theirs_s))
        print(f"| {folder} | {scores} | {times} |", flush=True)


if __name__ == "__main__":
    main()
