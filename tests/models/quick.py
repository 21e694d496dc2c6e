"""Every model, with schedules short enough for tests."""

from functools import cache

from benchmarks.fitting import fitted
from benchmarks.synthetic import Study, simulate

SHORT = {"epochs": 2, "warmup_steps": 2, "learning_rate": 3e-3}
TINY = {"width": 16, "blocks": 2, "heads": 2}
WORLD = {
    "dynamics": {"schedule": SHORT, "transformer": TINY, "sigreg_directions": 16},
    "readout": {"schedule": SHORT},
}
QUICK = {
    "neuroworld": WORLD,
    "neuroworld-plus": {"dynamics": WORLD["dynamics"]},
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
