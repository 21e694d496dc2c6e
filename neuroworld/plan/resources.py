"""What every job asks for: threads, memory, time and a GPU, from the size of its inputs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.recipes import read_recipe
from neuroworld.artefacts.weights import read_weights
from neuroworld.errors import InputError
from neuroworld.plan.fits import UNSEEDED

LARGE_MB = 500  # below this, a second thread slows training down
MAX_MINUTES = 24 * 60  # partitions refuse more; a longer job resumes in its retry


@dataclass(frozen=True)
class Needs:
    """A fixed part, and a part for each MB of input."""

    mem_mb: int = 1500
    mem_per_mb: float = 2.0
    minutes: int = 15
    minutes_per_mb: float = 0.005
    threads: int = 1
    large_threads: int = 1  # for LARGE_MB of input or more
    gpu: bool = False
    group: str | None = None  # on a cluster, the jobs of a group are submitted together


EXTRACTION = Needs(3000, 1.0, 60, 0.15, threads=8, large_threads=8, gpu=True)
TRAINING = Needs(2500, 6.0, 120, 0.1, large_threads=4, gpu=True)
SCORING = replace(TRAINING, minutes=30, minutes_per_mb=0.02)
CLOSED_FORM = Needs(2000, 6.0, 30, 0.02, large_threads=4, group="controls")
CONTROL_RULES = ("fit", "score", "bundle")  # which need CLOSED_FORM for a model without epochs
RULES = {
    "prepare": Needs(3000, minutes=120),
    "parcellate": Needs(2000, 0.0, group="inputs"),  # streamed, so only the time grows
    "events": Needs(group="inputs"),
    "transcribe": EXTRACTION,
    "extract": EXTRACTION,
    "assemble": Needs(2000, 5.0, large_threads=4),
    "audit_split": Needs(mem_per_mb=4.0, group="audits"),
    "quality": Needs(2000, 6.0, 30, 0.02, group="audits"),
    "ldl": TRAINING,
    "lrd": TRAINING,
    "fit": TRAINING,
    "fit_left_out": TRAINING,
    "score_left_out": Needs(2500, 6.0, 60, 0.02),
    "leave_out": Needs(mem_per_mb=3.0),
    "bundle": Needs(2500, 3.0, large_threads=4),
    "score": SCORING,
    "diagnose": Needs(2000, 4.0),
    "simulate_literature": Needs(group="literature"),
    "term_tables": Needs(4000, minutes=120, group="literature"),
    "figure_table": Needs(group="figures"),
    "draw": Needs(group="figures"),
}


def needs_of(rule: str, wildcards: Mapping[str, str]) -> Needs:
    if rule in CONTROL_RULES and wildcards.get("model") in UNSEEDED:
        return CLOSED_FORM
    return RULES.get("draw" if rule.startswith("draw_") else rule, Needs())


@dataclass(frozen=True)
class Request:
    threads: int
    mem_mb: int
    minutes: int


def request(needs: Needs, inputs: Mapping[str, list[str]], attempt: int) -> Request:
    """Each retry doubles the memory and the time."""
    held_mb, streamed_mb = _sizes_mb(inputs)
    growth = 2 ** (attempt - 1)
    minutes = needs.minutes + needs.minutes_per_mb * (streamed_mb or held_mb)
    return Request(
        needs.large_threads if held_mb >= LARGE_MB else needs.threads,
        round(growth * (needs.mem_mb + needs.mem_per_mb * held_mb)),
        min(round(growth * minutes), MAX_MINUTES),
    )


def _sizes_mb(inputs: Mapping[str, list[str]]) -> tuple[float, float]:
    """Of what a job loads whole, and of the user's files that it streams.

    An input that is not made yet counts as empty: Snakemake asks again when the job is ready.
    """
    paths = {name: [Path(file) for file in files] for name, files in inputs.items()}
    stage, stamped_mb = _planned(paths.pop("recipe")[0])
    held = [path for group in paths.values() for path in group if path.exists()]
    with suppress(InputError):
        held += read_manifests([*paths.get("series", []), *paths.get("features", [])]).values()
        if stage in ("extract", "transcribe") and paths["weights"][0] in held:
            held += read_weights(paths["weights"][0]).folder.glob("*.safetensors")
    held_mb = sum(path.stat().st_size for path in held if path.exists()) / 1e6
    return (held_mb + stamped_mb, 0.0) if stage == "assemble" else (held_mb, stamped_mb)


@cache
def _planned(recipe_path: Path) -> tuple[str, float]:
    """The stage, and the MB of the user's files, whose stamps in a recipe begin with their size."""
    recipe = read_recipe(recipe_path)
    stamps = recipe["settings"].get("stamps") or []
    flat = (stamp for item in stamps for stamp in ([item] if isinstance(item, str) else item))
    return recipe["stage"], sum(int(s.split("-")[0]) for s in flat if s[0].isdigit()) / 1e6
