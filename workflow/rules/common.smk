# The config, the results folder's lock, and how each job names its function.

import os
import re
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
from neuroworld.jobs.outputs import finished_outputs, lock_results, output_paths
from neuroworld.jobs.project import checkpoints
from neuroworld.jobs.recipe import logged_faults, write_recipe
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
    dataset="|".join(map(re.escape, STUDIES)),
    subject=r"[^/.]*(?:\.[0-9a-f]{8})?",
    modality="[^/]+",
    split=r"[^/]+|cv/fold-\d+",
    model="[^/]+",
    modalities="[^/]+",
    seed="[^/]+",


def study(wildcards):
    return STUDIES[wildcards.dataset]


def recipe(function, plugins=(), **arguments):
    """The input that makes a job call `function`, such as `fmri.parcels:fetch_atlas`.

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
    started, settings = CONFIG.results / ".recipes/config", CONFIG.model_dump_json(
        exclude={"compute"}
    )
    if workflow.remote_exec and started.read_text("utf-8") != settings:
        raise InputError("the config has changed since this job was queued. Start the run again.")
    if not workflow.is_main_process:
        return
    if workflow.executor_plugin and not workflow.dryrun:
        lock_results(CONFIG.results)
        write_text(started, settings)  # a cluster's jobs read the config again when they start
        print(check_changes(EVERY_STUDY))
    # Snakemake takes a moved input for a new one. Recipes tell the two apart, so it may forget.
    record = CONFIG.results / ".recipes/input_folders"
    folders = {str(path.parent) for each in EVERY_STUDY for path in each.files}
    before = set(record.read_text().splitlines()) if record.exists() else set()
    if before - folders and (outputs := finished_outputs(CONFIG.results)):
        declared = lambda path: not path.endswith(".safetensors") or "samples" in Path(path).parts
        forget = [sys.executable, "-m", "snakemake", "-s", os.devnull, "--cleanup-metadata"]
        subprocess.run([*forget, *filter(declared, outputs)], capture_output=True)
    write_text(record, "\n".join(folders))


@cache
def check_afresh():
    with stopping_on_error():
        print(check_studies(EVERY_STUDY))
    return []
