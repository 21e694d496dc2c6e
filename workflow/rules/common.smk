# The config, the paths that several rule files share, and how every rule runs its stage.

import json
import sys
from functools import cache

import yaml

from neuroworld.artefacts.store import digest
from neuroworld.errors import InputError
from neuroworld.plan import ablations
from neuroworld.plan.check import open_or_list_faults
from neuroworld.plan.config import parse_config
from neuroworld.plan.recipe import recipe_file

try:
    # A user's file stands alone, so the demo's config is read only when there is none.
    if workflow.overwrite_configfiles or "datasets" in config:
        SOURCE = ", ".join(map(str, workflow.overwrite_configfiles)) or "--config"
    else:
        SOURCE = Path(workflow.basedir).parent / "config/config.yaml"
        config = yaml.safe_load(SOURCE.read_bytes()) | config
    PROJECT = open_or_list_faults(parse_config(config, str(SOURCE)), sys.argv)
except InputError as error:
    sys.exit(f"\nneuroworld: {error}\n")

CONFIG = PROJECT.config
STUDIES = PROJECT.studies

RESULTS = str(CONFIG.results)
DATASET = RESULTS + "/{dataset}"
LOGS = RESULTS + "/logs"
PREPARED = DATASET + "/source/prepared.json"
PARCELS = DATASET + "/parcels.tsv"
SERIES = DATASET + "/bold/{subject}.json"
FEATURES = DATASET + "/features/{modality}/batch-{batch}.json"
SAMPLES = {
    name: DATASET + "/samples/{split}/" + name + ".safetensors"
    for name in ("train", "val", "test", "scalers")
}
MODEL = DATASET + "/models/{split}/{model}/{modalities}/{seed}"
SCORES = DATASET + "/scores.tsv"
SCORE_TABLE = DATASET + "/scores/{table}.tsv"
QUALITY = DATASET + "/quality/{split}/{table}.tsv"
DIAGNOSTICS = DATASET + "/diagnostics/{table}.tsv"

ENVIRONMENT = str(Path(workflow.basedir).parent / "envs/neuroworld.yaml")
PYTHON = sys.executable


wildcard_constraints:
    dataset="[^/]+",
    subject="[^/]+",
    modality="[^/]+",
    split="[^/]+",
    model="[^/]+",
    modalities="[^/]+",
    seed=r"\d+",
    batch=r"\d+",


@cache
def targeted():
    """The project for this run's targets, which Snakemake knows only once the rules are read."""
    return ablations.for_targets(PROJECT, workflow.dag_settings.targets)


def recipe(plan):
    """An input function for the recipe that `plan(project, **wildcards)` returns."""

    @cache
    def store(**wildcards):
        made = plan(targeted(), **wildcards)
        job_name = f"{made.stage}-{digest([plan.__name__, wildcards])}"
        return str(recipe_file(made, CONFIG.results / ".recipes" / job_name))

    return lambda wildcards: store(**wildcards)


def planned(plan):
    """An input or resource function for whatever `plan(project, **wildcards)` returns."""
    return lambda wildcards: plan(targeted(), **wildcards)


def tables(pattern, *names):
    """Named outputs, from a path pattern with a `{table}` in it."""
    return {name: pattern.replace("{table}", name) for name in names}


def job(wildcards, input, output, threads):
    """The stage's one argument: its recipe, its named files and how to run."""
    inputs = {name: [f] if isinstance(f, str) else list(f) for name, f in input.items()}
    return json.dumps(
        {
            "inputs": inputs,
            "outputs": dict(output.items()),
            "threads": threads,
            "compute": CONFIG.compute.model_dump(),
        },
        default=str,
    )
