"""Simulated movies, whose pictures, sounds and words are drawn independently, and their files."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pandas as pd

from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import write_tsv

HZ = 8  # steps of the script, and frames of the movie, per second
SCENES, SOUNDS = 4, 4
TOPICS = (
    "bread soup cheese onion butter garlic rice pepper",
    "one two three four five six seven eight",
    "crying afraid lonely angry worried sorry ashamed hurt",
)
WORD_STEPS = (2, 4)  # the length of a word in fast and in slow speech


@dataclass(frozen=True)
class Script:
    """Each array has one value a step."""

    scene: np.ndarray
    moving: np.ndarray
    sound: np.ndarray
    loud: np.ndarray
    words: list[tuple[str, int, int]]  # each word, its first step and the step after its last

    def drivers(self) -> dict[str, np.ndarray]:
        """What each modality's parcels respond to, (steps, K). A word counts when it ends."""
        heard = np.zeros((len(self.scene), len(TOPICS)))
        for word, _, stop in self.words:
            heard[stop - 1] = [word in topic.split() for topic in TOPICS]
        return {
            "video": np.column_stack([np.eye(SCENES)[self.scene], self.moving / 2]),
            "audio": np.column_stack([np.eye(SOUNDS)[self.sound], self.loud / 2]),
            "text": heard,
        }


def draw_script(movie_s: float, rng: np.random.Generator) -> Script:
    steps = round(movie_s * HZ)
    scene, moving, sound, loud = (_states(n, steps, rng) for n in (SCENES, 2, SOUNDS, 2))
    topic, pace = _states(len(TOPICS) + 1, steps, rng), _states(len(WORD_STEPS), steps, rng)
    words, step = [], 0
    while (stop := step + WORD_STEPS[pace[step]]) < steps:
        if topic[step] < len(TOPICS):  # the last state is silence
            words.append((str(rng.choice(TOPICS[topic[step]].split())), step, stop))
        step = stop
    return Script(scene, moving, sound, loud, words)


def _states(kinds: int, steps: int, rng: np.random.Generator) -> np.ndarray:
    """A state that changes to another one every 1 to 4 s."""
    changes = steps // HZ + 1
    states = (rng.integers(kinds) + rng.integers(1, kinds, changes).cumsum()) % kinds
    return states.repeat(rng.integers(HZ, 4 * HZ + 1, changes))[:steps]


SIDE, PERIOD, SPEED = 96, 32, 3  # pixels: of a frame, of its pattern, and moved in one step
COLOURS = np.array([[240, 50, 40], [40, 200, 70], [50, 90, 250], [240, 230, 200]])
AUDIO_HZ = 16000
QUIET, LOUD = 0.03, 0.25  # root mean square


def write_movie(path: Path, script: Script, rng: np.random.Generator) -> None:
    with atomic(path) as scratch, av.open(str(scratch), "w") as container:
        video = container.add_stream("libx264", HZ, {"preset": "ultrafast", "threads": "1"})
        video.width = video.height = SIDE
        audio = container.add_stream("aac", AUDIO_HZ, {"aac_coder": "fast"}, layout="mono")
        patterns = _patterns()
        for scene, shift in zip(script.scene, SPEED * script.moving.cumsum(), strict=True):
            picture = np.roll(patterns[scene], (shift, shift), axis=(0, 1))
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(video.encode())
        sound = av.AudioFrame.from_ndarray(_waveform(script, rng)[None], "fltp", "mono")
        sound.sample_rate, sound.pts = AUDIO_HZ, 0
        container.mux([*audio.encode(sound), *audio.encode()])


def write_transcript(path: Path, script: Script) -> None:
    rows = [(word, first / HZ, (stop - first) / HZ) for word, first, stop in script.words]
    write_tsv(path, pd.DataFrame(rows, columns=["word", "onset", "duration"]))


def _patterns() -> np.ndarray:
    """Red bars, a green chequerboard, blue dots and pale diagonals: (scenes, side, side, 3)."""
    y, x = 2 * np.pi * np.indices((SIDE, SIDE)) / PERIOD
    shapes = [np.sin(x), np.sin(x) * np.sin(y), np.sin(x) + np.sin(y) - 0.5, np.sin(x + y)]
    shading = np.where(np.array(shapes) > 0, 1.0, 0.25)
    return (shading[..., None] * COLOURS[:, None, None]).astype(np.uint8)


def _waveform(script: Script, rng: np.random.Generator) -> np.ndarray:
    """A low buzz, a high whistle, hiss or a siren, each either quiet or loud."""
    per_step = AUDIO_HZ // HZ
    time_s = np.arange(AUDIO_HZ) / AUDIO_HZ  # every sound repeats each second
    sounds = np.array(
        [
            sum(np.sin(2 * np.pi * 110 * k * time_s) / k for k in range(1, 9)),
            np.sin(2 * np.pi * 3000 * time_s),
            rng.standard_normal(AUDIO_HZ),
            np.sin(2 * np.pi * 1000 * time_s + 60 * np.sin(2 * np.pi * 6 * time_s)),
        ]
    )
    pieces = (sounds / sounds.std(axis=1, keepdims=True)).reshape(len(sounds), HZ, per_step)
    played = pieces[script.sound, np.arange(len(script.sound)) % HZ]
    return (played * np.where(script.loud, LOUD, QUIET)[:, None]).ravel().astype(np.float32)
