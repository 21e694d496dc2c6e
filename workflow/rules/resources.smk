# How a rule's threads, memory, time and GPU follow the machine and the size of its inputs.

import psutil
from snakemake.utils import available_cpu_count

from neuroworld.artefacts.weights import read_weights
from neuroworld.jobs.recipe import gpu_cards, listed_files

LARGE_MB = 500  # below this, a second thread slows training down
MAX_MINUTES = 24 * 60  # partitions refuse more; a longer job resumes in its retry
STREAMED = ("scans", "media")  # inputs that cost time, but are never in memory whole
USE_GPU = CONFIG.compute.device != "cpu"
CARDS = gpu_cards() if USE_GPU and workflow.is_main_process else []

# These limit a local run, whatever --cores says. Cluster jobs claim none of them.
MACHINE = {
    "machine_cores": available_cpu_count(),
    "machine_mb": round(0.75 * psutil.virtual_memory().total / 1e6),
    "machine_gpus": len(CARDS),
}
for resource_name, limit in MACHINE.items():
    if resource_name not in workflow.global_resources:
        workflow.register_resource(resource_name, limit)


def on_cluster():
    return workflow.non_local_exec or workflow.remote_exec


def size_mb(input, streamed=False):
    """An input that is not made yet counts as empty: Snakemake asks again when the job is ready."""
    named = {name: [files] if isinstance(files, str) else files for name, files in input.items()}
    paths = [Path(f) for name in named if (name in STREAMED) == streamed for f in named[name]]
    paths += [file for path in paths for file in listed_files(path)]
    if not streamed and "weights" in named and named["weights"][0].endswith(".json"):
        if os.path.exists(input.weights):
            paths += read_weights(Path(input.weights)).folder.glob("*.safetensors")
    return sum(path.stat().st_size for path in paths if path.exists()) / 1e6


def all_cores(wildcards):
    """Eight on a cluster; on one machine, all that it has for each GPU."""
    return 8 if on_cluster() else max(1, MACHINE["machine_cores"] // max(1, len(CARDS)))


def four_if_large(wildcards, input):
    most = 4 if on_cluster() else min(4, MACHINE["machine_cores"])
    return most if size_mb(input) >= LARGE_MB else 1


def site(name):
    """A value from the profile's `default-resources`."""
    given = workflow.resource_settings.default_resources or {}
    return given[name].raw if name in given else None


def needs(mem_mb=1500, mem_per_mb=2.0, minutes=15, minutes_per_mb=0.005, gpu=False):
    """A job's resources are a fixed part and a part for each MB of input, doubled in each retry.

    `gpu` may be a function of the wildcards.
    """

    def wants_gpu(wildcards):
        return USE_GPU and (gpu(wildcards) if callable(gpu) else gpu)

    def memory(wildcards, input, attempt):
        return round(2 ** (attempt - 1) * (mem_mb + mem_per_mb * size_mb(input)))

    def runtime(wildcards, input, attempt):
        work_mb = size_mb(input, streamed=True) or size_mb(input)
        return min(round(2 ** (attempt - 1) * (minutes + minutes_per_mb * work_mb)), MAX_MINUTES)

    def device(wildcards):
        if not wants_gpu(wildcards):
            return "cpu"
        return "cuda" if CARDS or on_cluster() else CONFIG.compute.device

    def with_card(value, otherwise=None):
        return lambda wildcards: value if wants_gpu(wildcards) and on_cluster() else otherwise

    partition, gres = site("slurm_partition"), site("gpu_gres")
    return {
        "mem_mb": memory,
        "runtime": runtime,
        "device": device,
        "machine_mb": lambda w, input, attempt: None if on_cluster() else memory(w, input, attempt),
        "machine_cores": lambda w, threads: None if on_cluster() else threads,
        "machine_gpus": lambda w: None if on_cluster() else int(bool(CARDS) and wants_gpu(w)),
        "slurm_partition": with_card(site("gpu_partition") or partition, partition),
        "gres": with_card(gres or site("gres"), site("gres")),
        "gpu": with_card(None if gres else 1),
        "gpu_model": with_card(None if gres else site("gpu_type") or site("gpu_model")),
    }


def has_epochs(wildcards):
    return not MODELS[wildcards.model].closed_form


def controls_together(wildcards):
    """On a cluster, a closed-form model's short jobs are submitted as one."""
    return None if has_epochs(wildcards) else "controls"


# A backbone's memory allows for float32 copies of bfloat16 weights, beside the mapped file.
EXTRACTION = {"mem_mb": 3000, "mem_per_mb": 3.0, "minutes": 60, "minutes_per_mb": 0.15}
TRAINING = needs(mem_mb=2500, mem_per_mb=6.0, minutes=120, minutes_per_mb=0.1, gpu=has_epochs)
