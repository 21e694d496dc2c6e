# The config, the paths that several rule files share, and how a rule names its function.

import os
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from functools import cache

from neuroworld.artefacts.store import digest, sweep, write_text
from neuroworld.config import parse_config, read_config
from neuroworld.errors import InputError
from neuroworld.jobs import figures
from neuroworld.jobs.check import check_changes, check_studies, open_studies
from neuroworld.jobs.outputs import lock_results, output_paths
from neuroworld.jobs.project import checkpoints
from neuroworld.jobs.recipe import finished_outputs, write_recipe
from neuroworld.jobs.run import logged_faults
from neuroworld.models.catalogue import MODELS
from neuroworld.packaged import PACKAGE, ROOT


@contextmanager
def stopping_on_error():
    """After an error in an input function, Snakemake would take old outputs for up to date."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"\nneuroworld: {error}\n")
    except Exception:
        sys.exit(traceback.format_exc())


with stopping_on_error():
    CONFIG_FILES = list(map(Path, workflow.overwrite_configfiles))
    for config_file in CONFIG_FILES:
        read_config(config_file)
    # A user's file stands alone, so the demo's config is read only when there is none.
    if not (CONFIG_FILES or "datasets" in config):
        CONFIG_FILES = [ROOT / "config/config.yaml"]
        config.update(read_config(CONFIG_FILES[0]) | config)
    CONFIG = parse_config(config, ", ".join(map(str, CONFIG_FILES)) or "--config")
    EVERY_STUDY = open_studies(CONFIG, with_backbones="check" in sys.argv)

STARTED_S = time.time()
STUDIES = {each.folder.name: each for each in EVERY_STUDY}

DATASET = str(CONFIG.results / "{dataset}")
LOGS = str(CONFIG.results / "logs")
PREPARED = f"{DATASET}/source/prepared.json"
PARCELS = f"{DATASET}/parcels.tsv"
ATLAS = f"{DATASET}/atlas/files.json"
SERIES = f"{DATASET}/bold/{{subject}}.json"
FEATURES = f"{DATASET}/features/{{modality}}/batch-{{batch}}.json"
TRAIN, VAL, TEST, SCALERS = (
    f"{DATASET}/samples/{{split}}/{name}.safetensors"
    for name in ("train", "val", "test", "scalers")
)
FIT = "{split}/{model}/{modalities}/{seed}"
MODEL = f"{DATASET}/models/{FIT}"
SCORES = f"{DATASET}/scores.tsv"

ENVIRONMENT = str(ROOT / "envs/neuroworld.yaml")


def job_script():
    """A dated-back copy: Snakemake reruns a job whose script is newer, as it is after any install."""
    # A conda environment has the libraries, but must be shown the package.
    text = f"import sys; sys.path.append({str(PACKAGE.parent)!r})\n"
    text += (ROOT / "workflow/scripts/job.py").read_text()
    path = CONFIG.results.absolute() / f".recipes/job-{digest(text)}.py"
    with stopping_on_error():
        if not path.exists():
            write_text(path, text)
        if path.stat().st_mtime > 1:
            os.utime(path, (1, 1))
    return str(path)


JOB = job_script()


wildcard_constraints:
    dataset="[^/]+",
    subject="[^/]+",
    modality="[^/]+",
    split="[^/]+",
    model="[^/]+",
    modalities="[^/]+",
    seed="[^/]+",


def study(wildcards):
    return STUDIES[wildcards.dataset]


def recipe(function, plugins=(), **arguments):
    """The input that makes a rule call `function`, written as `module:name` within the package.

    The job reruns when an argument, a file in one, or the code of the function or its `plugins`
    changes. Each of these may be a function of the wildcards.
    """

    @cache
    def written(wildcards):
        value = lambda given: given(wildcards) if callable(given) else given
        with stopping_on_error():
            begin()
            name = getattr(function, "__name__", function).replace(":", ".")
            job = f"{name}-{digest(dict(wildcards.items()))}"
            values = {key: value(given) for key, given in arguments.items()}
            return str(write_recipe(CONFIG, job, value(function), value(plugins), values))

    return lambda wildcards: written(wildcards)


@cache
def begin():
    """Before the first job is planned: lock the results, and check the inputs."""
    if not workflow.is_main_process:
        return
    if workflow.executor_plugin and not workflow.dryrun:
        lock_results(CONFIG.results)
        print(check_changes(EVERY_STUDY))
    # Snakemake takes a moved input for a new one. Recipes tell the two apart, so it may forget.
    record = CONFIG.results / ".recipes/input_folders"
    folders = {str(path.parent) for each in EVERY_STUDY for path in each.files}
    before = set(record.read_text().splitlines()) if record.exists() else set()
    if before - folders and (outputs := finished_outputs(CONFIG.results)):
        forget = [sys.executable, "-m", "snakemake", "-s", os.devnull, "--cleanup-metadata"]
        subprocess.run([*forget, *outputs], capture_output=True)
    write_text(record, "\n".join(folders))


@cache
def check_afresh():
    with stopping_on_error():
        print(check_studies(EVERY_STUDY))
    return []


def user_files(files):
    """An input function for a study's own files. Those of a generated study come from `prepare`."""
    return lambda w: [PREPARED.format(**w)] if study(w).tables.generated else plain(files(w))


def plain(paths):
    """Snakemake would read braces as wildcards, so the recipe alone follows a path with them."""
    return [str(path) for path in paths if not set("{}") & set(str(path))]


def series_of(study):
    return expand(SERIES, dataset=study.folder.name, subject=study.subjects)


def features_of(study):
    return [
        FEATURES.format(dataset=study.folder.name, modality=modality, batch=batch)
        for modality, batches in study.batches.items()
        for batch in sorted(batches)
    ]


def model_code(wildcards):
    return [MODELS[wildcards.model].module]


def tables(pattern, *names):
    """Named outputs, from a path pattern with a `{table}` in it."""
    return {name: pattern.replace("{table}", name) for name in names}
