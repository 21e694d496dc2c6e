"""Every model, with schedules short enough for tests."""

from functools import cache

from benchmarks.fitting import fitted
from benchmarks.synthetic import Study, simulate
from neuroworld.training.corpus import Batch, Corpus

SHORT = {"epochs": 2, "warmup_steps": 2, "learning_rate": 3e-3}
TINY = {"width": 16, "blocks": 2, "heads": 2}
WORLD = {
    "dynamics": {"schedule": SHORT, "transformer": TINY, "sigreg_directions": 16},
    "readout": {"schedule": SHORT},
}
QUICK = {
    "neuroworld": WORLD,
    "neuroworld-plus": {"dynamics": WORLD["dynamics"] | {"network_from_s": 0}},
    "tribe": {"schedule": SHORT, "transformer": TINY},
    "mirage": {"schedule": SHORT, "transformer": TINY},
    "brainvista": {"schedule": SHORT, "tokenizer_schedule": SHORT, "transformer": TINY},
}


@cache
def sides(**study):
    return simulate(Study(**study))


def quick(name, samples, seed=0):
    return fitted(name, samples, QUICK.get(name), seed)


@cache
def trained(name):
    return quick(name, sides())


def query(model, known=1, steps=30, origins=(10, 50), samples=None):
    test = Corpus(samples or sides()["test"])
    return test.query(Batch(0, test.rows[list(origins)]), known, steps, model.history_tr)
