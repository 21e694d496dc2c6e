"""The `laptop` preset on a real movie: `python -m benchmarks.laptop MOVIE [TRANSCRIPT]`.

It passes if pictures, sound and words are extracted, from an empty cache, faster than the movie
plays. Imports and loading count; downloads do not. With no transcript, Whisper makes one, and that
counts too. Beside each backbone is the estimate that `check` would give.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.probe import stimulus_duration_s
from neuroworld.stimuli.settings import Extraction


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("movie", type=Path)
    parser.add_argument("transcript", type=Path, nargs="?")
    parser.add_argument("--precision", default="auto")
    arguments = parser.parse_args()
    features = Extraction(preset="laptop", transcribe=not arguments.transcript)
    weights = {name: fetch_checkpoint(name, each) for name, each in features.pretrained.items()}
    compute, media = Compute(precision=arguments.precision), (arguments.movie,)
    movie = Stimulus(name="", group="", video=media, audio=media, transcript=arguments.transcript)
    film_s, taken = stimulus_duration_s(movie), {}

    def timed(name: str, work: Callable[[Stimulus], Any]) -> Any:
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        result = work(movie)
        taken[name] = time.perf_counter() - wall_s, time.process_time() - cpu_s
        return result

    def transcribe(stimulus: Stimulus) -> Path:
        from neuroworld.stimuli.whisper import Transcriber

        return Transcriber(weights["transcribe"], None, compute, Path(cache)).file(stimulus)

    with tempfile.TemporaryDirectory() as cache:
        if not movie.transcript:
            movie = movie.model_copy(update={"transcript": timed("transcribe", transcribe)})
        for name, settings in features.backbones.items():
            if not timed(name, Extractor(name, settings, weights[name], compute, Path(cache)).file):
                sys.exit(f"{arguments.movie} has no {name}.")

    from neuroworld.stimuli.cost import extraction_s

    estimates_s, device = extraction_s(features, dict.fromkeys(features.backbones, film_s), compute)
    for name, (wall_s, cpu_s) in taken.items():
        estimate = f"; estimated {estimates_s[name]:.1f} s" if name in estimates_s else ""
        print(f"{name}\t{wall_s:.1f} s ({cpu_s:.1f} CPU s){estimate}")
    wall_s, cpu_s = map(sum, zip(*taken.values(), strict=True))
    print(f"all\t{wall_s:.1f} s ({cpu_s:.1f} CPU s) for {film_s:.1f} s of film, on the {device}")
    return int(wall_s > film_s)


if __name__ == "__main__":
    sys.exit(main())
