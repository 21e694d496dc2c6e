"""How CPU time grows with ten times the job: `python -m benchmarks.growth`.

Extraction uses tiny random backbones, so that decoding and bookkeeping are what is timed.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.backbones import synthetic_movie
from benchmarks.fitting import fitted
from benchmarks.harness import measure
from benchmarks.parcellation import write_atlas, write_run
from benchmarks.synthetic import Study, simulate
from neuroworld.evaluation.score import Fold, score_model
from neuroworld.fmri.parcellate import parcellate_files
from neuroworld.settings import Compute
from neuroworld.stimuli import audio, video
from neuroworld.stimuli.settings import Extraction
from tests.stimuli.tiny import tiny_backbones

Work = Callable[[], object]
ONE_EPOCH = {stage: {"schedule": {"epochs": 1}} for stage in ("dynamics", "readout")}


def _extraction(scratch: Path, times: int) -> Work:
    settings = Extraction(**tiny_backbones(scratch))
    movie = synthetic_movie(scratch / "movie.mp4", 20 * times, height=144)
    encoders = [
        module.Encoder(Path(own.checkpoint), own, Compute())
        for module, own in ((video, settings.video), (audio, settings.audio))
    ]
    return lambda: [encode(movie) for encode in encoders]


def _parcellation(scratch: Path, times: int) -> Work:
    rng = np.random.default_rng(0)
    atlas, brain = write_atlas(scratch / "atlas.nii.gz", rng)
    return partial(
        parcellate_files, write_run(scratch / "bold.nii.gz", brain, 50 * times, rng), atlas
    )


def _fit_and_score(subjects: int, runs: int) -> Work:
    sides = simulate(Study("linear", subjects, 100, 32, (4 * runs, runs, runs), volumes=201))

    def work() -> None:
        for name, changes in (
            ("neuroworld", ONE_EPOCH),
            ("neuroworld-plus", ONE_EPOCH),
            ("arx", {}),
        ):
            score_model([Fold(fitted(name, sides, changes), sides["val"], sides["test"])], [20], 1)

    return work


JOBS: dict[str, Callable[[Path, int], Work]] = {
    "Video and audio extraction, by movie length": _extraction,
    "Parcellation, by volumes": _parcellation,
    "Fitting and scoring, by subjects": lambda _, times: _fit_and_score(2 * times, 1),
    "Fitting and scoring, by hours": lambda _, times: _fit_and_score(2, times),
}


def main() -> None:
    print("| Job | CPU s at 1× | At 10× | Growth | Added MB at 1× | At 10× |\n" + "|---" * 6 + "|")
    for name, prepare in JOBS.items():
        costs = []
        for times in (1, 1, 10):  # the first pays for imports
            with tempfile.TemporaryDirectory() as scratch:
                work, start = prepare(Path(scratch), times), time.process_time()
                peak_mb = measure(work).peak_mb
                costs.append((time.process_time() - start, peak_mb))
        (small_s, small_mb), (large_s, large_mb) = costs[1:]
        times_s = f"{small_s:.2f} | {large_s:.2f} | {large_s / small_s:.1f}×"
        print(f"| {name} | {times_s} | {small_mb:.0f} | {large_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
