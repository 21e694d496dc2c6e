"""Measure a model folder's interval coverage on `test`.

python -m benchmarks.check_intervals results/<dataset>/models/<split>/<model>/all/0
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import neuroworld
from neuroworld.artefacts.samples import Samples, read_samples
from neuroworld.evaluation import protocol
from neuroworld.evaluation.protocol import Request
from neuroworld.trained.bundle import half_widths
from neuroworld.trained.model import TrainedModel

LEVEL, HORIZON = 0.9, 20


def covered(
    model: TrainedModel, test: Samples, requests: list[Request], known: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each scored volume: its step ahead, and the share of parcels inside their interval."""
    seen = test if known else replace(test, bold=np.zeros_like(test.bold))
    errors = np.abs(protocol.forecast(model.forecaster, seen, requests) - test.bold)
    steps = protocol.steps_ahead(test, requests)
    observed = np.repeat(test.observed, [segment.volumes for segment in test.segments], 0)
    reach = half_widths(model.calibration, True, known, steps[steps > 0], LEVEL)
    return steps[steps > 0], np.mean(errors[steps > 0] <= reach, 1, where=observed[steps > 0])


def main(folder: Path) -> None:
    model = neuroworld.load(folder, "cpu")
    test = read_samples(folder.parents[4] / "samples" / folder.parents[2].name / "test.safetensors")
    steps, shares = covered(model, test, protocol.rollouts(test, HORIZON), 1)
    found = {f"step {step}": shares[steps == step].mean() for step in (1, 5, HORIZON)}
    steps, shares = covered(model, test, protocol.whole_runs(test), 1)
    found["all later steps"] = shares[steps > HORIZON].mean()
    found["seedless"] = covered(model, test, protocol.whole_runs(test), 0)[1].mean()
    for name, share in found.items():
        print(f"{LEVEL:.0%} intervals, {name}: {share:.1%} covered")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
