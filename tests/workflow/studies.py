"""Tiny studies, as configs."""

import numpy as np

from tests.stimuli.movies import noise_movie
from tests.stimuli.tiny import SENTENCE, tiny_backbones

VOLUMES = 24
SIDES = {"a": "train", "b": "train", "c": "val", "d": "test", "e": "test"}


def schedules(epochs):
    stage = {"stride_tr": 20, "schedule": {"epochs": epochs, "warmup_steps": 2, "batch_size": 2}}
    return {"neuroworld": {"dynamics": stage, "readout": stage}}


def run_row(subject, movie):
    return f"{subject}\t{movie}\t{movie}\t{subject}-{movie}.npy\t1\n"


def stimulus_row(movie, side):
    return f"{movie}\t{movie}.mkv\twords-{movie}.tsv\t{side}\n"


def table_study(folder):
    """Noise in 12 parcels. Subject s3 and movie f have files, but are not in the tables."""
    root, rng = folder / "study", np.random.default_rng(0)
    root.mkdir()
    for seed, movie in enumerate([*SIDES, "f"]):
        noise_movie(root / f"{movie}.mkv", VOLUMES, seed)
        words = enumerate(rng.permutation(SENTENCE.split()))
        lines = "".join(f"{word}\t{onset}\t0.5\n" for onset, word in words)
        (root / f"words-{movie}.tsv").write_text(f"word\tonset\tduration\n{lines}")
        for subject in ("s1", "s2", "s3"):
            np.save(root / f"{subject}-{movie}.npy", rng.normal(size=(VOLUMES, 12)))
    runs = "".join(run_row(subject, movie) for subject in ("s1", "s2") for movie in SIDES)
    (root / "runs.tsv").write_text(f"subject\trun\tstimulus\tbold\ttr\n{runs}")
    stimuli = "".join(stimulus_row(*row) for row in SIDES.items())
    (root / "stimuli.tsv").write_text(f"stimulus\tvideo\ttranscript\tsplit\n{stimuli}")
    study = {"layout": "table", "root": root, "lag_tr": 1, "modalities": ["video", "text"]}
    return {
        "datasets": {"study": study},
        "features": tiny_backbones(folder / "backbones"),
        "models": ["neuroworld"],
        "model_settings": schedules(4),
        "ablate": [],
        "horizons": [5],
    }


def simulated_study(folder):
    """Every kind of rule: three backbones, 1000 parcels, brain maps and decoding."""
    simulation = {"subjects": 2, "movies": 8, "movie_s": 30}
    return {
        "datasets": {"study": {"layout": "simulated", "simulation": simulation}},
        "features": tiny_backbones(folder / "backbones"),
        "models": ["neuroworld", "persistence", "arx"],
        "model_settings": schedules(20),
        "ablate": [],
        "horizons": [5],
    }
