"""Peak memory of fitting and scoring on simulated samples of Algonauts' size.

Run as `python -m benchmarks.memory [--model NAME] [--subjects 20]`. Gradient training is cut to a
few hundred steps, since its memory does not grow with their number.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.fitting import fitted, score
from benchmarks.synthetic import Study, simulate
from neuroworld.artefacts.samples import read_samples, write_samples
from neuroworld.evaluation.audit import audit_model
from neuroworld.models.base import load

VOLUMES, RUN_VOLUMES, PARCELS, FEATURES = 630_000, 470, 1000, 11_008
SHORT = {"dynamics": {"stride_tr": 400, "schedule": {"epochs": 1}}}
CHANGES = {
    "neuroworld": SHORT | {"readout": {"schedule": {"epochs": 1}}},
    "neuroworld-plus": SHORT,
}


def _simulate(folder: Path, subjects: int) -> None:
    runs = VOLUMES // RUN_VOLUMES // subjects
    held_out = (round(0.12 * runs), round(0.2 * runs))
    sizes = (runs - sum(held_out), *held_out)
    study = Study("linear", subjects, PARCELS, FEATURES, sizes, RUN_VOLUMES, tr_s=1.49)
    for side, samples in simulate(study).items():
        write_samples(folder / side, samples, {})


def _fit(folder: Path, model: str) -> None:
    sides = {side: read_samples(folder / side) for side in ("train", "val")}
    fitted(model, sides, CHANGES.get(model)).save(folder / "weights", {})


def _score(folder: Path) -> None:
    model, test = load(folder / "weights"), read_samples(folder / "test")
    score(model, test)
    audit_model(model, test, 20, 1)


def _report(work: Callable[..., None], *arguments: object) -> None:
    start = time.perf_counter()
    work(*arguments)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kB
    print(f"{work.__name__[1:]}: {time.perf_counter() - start:.0f} s, {peak_gb:.1f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs="+", default=["neuroworld-plus"])
    parser.add_argument("--subjects", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs: list[tuple] = [(_simulate, folder, arguments.subjects)]
        for model in arguments.model:
            jobs += [(_fit, folder, model), (_score, folder)]
        for job in jobs:  # each in a process of its own, as in the workflow
            process = multiprocessing.get_context("spawn").Process(target=_report, args=job)
            process.start()
            process.join()


if __name__ == "__main__":
    main()
