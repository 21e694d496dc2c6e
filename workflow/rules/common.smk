# The config, the paths that several rule files share, and how every rule runs its stage.

import shlex
import sys
import time
from functools import cache

import yaml
from snakemake.utils import available_cpu_count

from neuroworld.artefacts.store import digest, sweep
from neuroworld.errors import InputError
from neuroworld.plan import ablations, machine
from neuroworld.plan.check import open_or_list_faults
from neuroworld.config import parse_config
from neuroworld.plan.launch import interpreter, logged_faults, order_file
from neuroworld.plan.recipe import recipe_file
from neuroworld.plan.resources import CONTROL_RULES, needs_of, request

try:
    # A user's file stands alone, so the demo's config is read only when there is none.
    if workflow.overwrite_configfiles or "datasets" in config:
        SOURCE = ", ".join(map(str, workflow.overwrite_configfiles)) or "--config"
    else:
        SOURCE = Path(workflow.basedir).parent / "config/config.yaml"
        config = yaml.safe_load(SOURCE.read_bytes()) | config
    CONFIG = parse_config(config, str(SOURCE))
    machine.check_room(CONFIG.results)
    PROJECT = open_or_list_faults(CONFIG, sys.argv)
except InputError as error:
    sys.exit(f"\nneuroworld: {error}\n")

STARTED_S = time.time()
STUDIES = PROJECT.studies

RESULTS = str(CONFIG.results)
DATASET = f"{RESULTS}/{{dataset}}"
LOGS = f"{RESULTS}/logs"
PREPARED = f"{DATASET}/source/prepared.json"
PARCELS = f"{DATASET}/parcels.tsv"
SERIES = f"{DATASET}/bold/{{subject}}.json"
FEATURES = f"{DATASET}/features/{{modality}}/batch-{{batch}}.json"
SAMPLES = {
    name: f"{DATASET}/samples/{{split}}/{name}.safetensors"
    for name in ("train", "val", "test", "scalers")
}
MODEL = f"{DATASET}/models/{{split}}/{{model}}/{{modalities}}/{{seed}}"
SCORES = f"{DATASET}/scores.tsv"
SCORE_TABLE = f"{DATASET}/scores/{{table}}.tsv"
QUALITY = f"{DATASET}/quality/{{split}}/{{table}}.tsv"
DIAGNOSTICS = f"{DATASET}/diagnostics/{{table}}.tsv"

ENVS = Path(workflow.basedir).parent / "envs"
ENVIRONMENT = str(ENVS / "neuroworld.yaml")
ADAPTED = {CONFIG.features.video.reader, CONFIG.features.audio.resampler} != {"pyav"}
EXTRACTION_ENVIRONMENT = str(ENVS / "adapters.yaml") if ADAPTED else ENVIRONMENT
IN_CONDA = "conda" in {m.name.lower() for m in workflow.deployment_settings.deployment_method}
PYTHON = interpreter(CONFIG.results, IN_CONDA)

USE_GPU = CONFIG.compute.device != "cpu"
CARDS = machine.gpu_cards() if USE_GPU and workflow.is_main_process else []
MACHINE = {
    "machine_cores": available_cpu_count(),
    "machine_mb": machine.memory_mb(),
    "machine_gpus": len(CARDS),
}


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


def on_cluster():
    """Known only once the rules are read."""
    return workflow.non_local_exec or workflow.remote_exec


def named(input):
    return {name: [f] if isinstance(f, str) else list(f) for name, f in input.items()}


def rule_group(name):
    """None, not a function, where jobs are never grouped; only then can they be local."""
    grouped = needs_of(name, {}).group or name in CONTROL_RULES
    return (lambda wildcards: needs_of(name, wildcards).group) if grouped else None


def rule_resources(name, defaults):
    """A rule's resource functions; `defaults` are the profile's."""
    partition, gpu_partition = (defaults.get(k).raw for k in ("slurm_partition", "gpu_partition"))

    def resources(wildcards, input, attempt):
        needs = needs_of(name, wildcards)
        asked, gpu = request(needs, named(input), attempt), USE_GPU and needs.gpu
        values = {"_cores": asked.threads, "mem_mb": asked.mem_mb, "runtime": asked.minutes}
        if on_cluster():
            card = {"gpu": 1, "slurm_partition": gpu_partition or partition}
            return values | (card if gpu else {"slurm_partition": partition})
        cores = MACHINE["machine_cores"]
        threads = max(1, cores // max(1, len(CARDS))) if needs.threads > 1 else asked.threads
        claims = {"machine_mb": asked.mem_mb, "machine_gpus": int(gpu and bool(CARDS))}
        return values | claims | {"_cores": min(threads, cores)}

    def one(key):
        return lambda wildcards, input, attempt: resources(wildcards, input, attempt).get(key)

    keys = ["_cores", "mem_mb", "runtime", "gpu", "slurm_partition", "machine_mb", "machine_gpus"]
    cores = lambda wildcards, threads: None if on_cluster() else threads
    return {key: one(key) for key in keys} | {"machine_cores": cores}


def job(wildcards, input, output, threads, resources):
    """The command that runs a rule's stage, up to the log's path."""
    own_card = resources.get("machine_gpus")
    device = CONFIG.compute.device
    if (CARDS or on_cluster()) and not (own_card or resources.get("gpu")):
        device = "cpu"
    order = {
        "inputs": named(input),
        "outputs": dict(output.items()),
        "threads": threads,
        "compute": CONFIG.compute.model_dump() | {"device": device},
        "cards": CARDS if own_card else [],
    }
    return f"{PYTHON} -m neuroworld.stages {shlex.quote(str(order_file(order)))}"
