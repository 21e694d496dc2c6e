"""What happens in a simulated movie. Pictures, sounds and words are drawn independently."""

from dataclasses import dataclass

import numpy as np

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
