"""How the search for repeats grows with film and with subjects, on simulated studies.

Run as `python -m benchmarks.repeats`. Every episode has the same 45 s title sequence, at its own
time and with its own noise.
"""

import logging
import time

import numpy as np
from scipy.signal import lfilter

from neuroworld.artefacts.rows import Partition
from neuroworld.artefacts.samples import Samples, Segment, StudyInfo
from neuroworld.samples.repeats import leave_out_repeats

TR_S, VOLUMES, TITLE, PARCELS = 1.49, 480, 30, 200
MODALITIES = {"video": (2, 256), "audio": (2, 256), "text": (2, 256)}
SHARES: dict[Partition, float] = {"train": 0.7, "val": 0.1, "test": 0.2}


def smooth_noise(rng: np.random.Generator, rows: int, width: int) -> np.ndarray:
    """Autocorrelated, with most of its variance in a few directions."""
    noise = rng.standard_normal((rows, width), np.float32) / np.sqrt(1 + np.arange(width) % 256)
    return np.float32(lfilter([0.6], [1, -0.8], noise / noise.std(), axis=0))


def simulate(episodes: int, subjects: int) -> tuple[dict[Partition, Samples], np.ndarray]:
    """The three sides, and which volumes of `test` showed the title sequence."""
    rng, names = np.random.default_rng(0), tuple(map(str, range(subjects)))
    info = StudyInfo(names, ("all",) * PARCELS, MODALITIES, TR_S, 3, 0, 0.0)
    title, sides = smooth_noise(rng, 4 * TITLE, info.features), {}
    for side, share in SHARES.items():
        count = max(1, round(share * episodes))
        stimulus = np.zeros((count, VOLUMES, info.features), np.float16)
        in_title = np.zeros((count, VOLUMES), bool)
        for bins, marked in zip(stimulus, in_title, strict=True):
            film, first = smooth_noise(rng, 4 * VOLUMES, info.features), rng.integers(800)
            film[first : first + 4 * TITLE] = title + 0.2 * film[: 4 * TITLE]
            bins[:] = film.reshape(VOLUMES, 4, -1).mean(1)
            marked[first // 4 : first // 4 + TITLE] = True
        segments = tuple(
            Segment(s, f"{e}", f"{side}-{e}", side, 0, VOLUMES, 0.0, row * VOLUMES, e * VOLUMES, 0)
            for row, (s, e) in enumerate(np.ndindex(subjects, count))
        )
        bold = np.concatenate([smooth_noise(rng, VOLUMES, PARCELS) for _ in segments])
        masks = np.ones(len(bold), bool), np.ones((len(segments), PARCELS), bool)
        rows = stimulus.reshape(count * VOLUMES, -1)
        sides[side] = Samples(info, segments, bold, *masks, rows, np.ones(len(rows), bool))
    return sides, np.tile(in_title.ravel(), subjects)


def main() -> None:
    logging.disable(logging.WARNING)
    print("| Film, h | Subjects | Volumes | CPU, s | Title left out | Rest of `test` left out |")
    print("|---" * 6 + "|")
    for episodes, subjects in [(20, 4), (82, 4), (327, 4), (3, 62), (3, 250), (3, 1000)]:
        sides, in_title = simulate(episodes, subjects)
        start = time.process_time()
        left_out = ~leave_out_repeats(sides)[0]["test"].valid
        print(
            f"| {episodes * VOLUMES * TR_S / 3600:.1f} | {subjects} "
            f"| {sum(len(side.valid) for side in sides.values()):,} "
            f"| {time.process_time() - start:.1f} | {left_out[in_title].mean():.1%} "
            f"| {left_out[~in_title].mean():.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
