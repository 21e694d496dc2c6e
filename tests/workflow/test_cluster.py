"""What jobs ask of a laptop, a workstation and a cluster."""

import os
import re
import runpy
import shlex
import socket
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
import torch

from neuroworld.jobs.recipe import gpu_lock
from tests.workflow.sandbox import PROJECT, Sandbox

pytestmark = pytest.mark.xdist_group("workflow")


def test_nothing_reaches_for_the_network(built):
    assert (built.results / "report.html").exists()
    assert "torch" in built.noted("import"), "the jobs themselves must have been watched"
    assert built.noted("network") == set()


def test_the_watch_would_notice_a_connection(tmp_path):
    variables = {"PYTHONPATH": PROJECT / "tests/workflow/watch", "WATCH_NOTES": tmp_path / "notes"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.socket().connect({server.getsockname()})"
        assert subprocess.run([sys.executable, "-c", script], env=variables).returncode
    assert "network" in (tmp_path / "notes").read_text()


def test_a_local_run_stays_within_the_machine_whatever_cores_says(built):
    output, cores = (built.folder / "output").read_text(), min(64, os.cpu_count())
    running, threads = {}, {}
    events = r"rule (\w+):\n(?:    .*\n)*?    jobid: (\d+)\n((?:    .*\n)*)|Finished jobid: (\d+)"
    for rule, started, details, finished in re.findall(events, output):
        if "mem_mb" in details:
            threads[rule] = int((re.findall(r"threads: (\d+)", details) or [1])[0])
            running[started] = threads[rule], int(re.findall(r"machine_mb=(\d+)", details)[0])
            assert "gpu=" not in details and "machine_gpus=0" in details
        running.pop(finished, None)
        assert sum(used for used, _ in running.values()) <= cores
        assert sum(mb for _, mb in running.values()) < 0.76e-6 * psutil.virtual_memory().total
    assert threads["ldl"] == threads["lrd"] == 1 and threads["extract"] >= min(2, cores)


def test_a_workstations_jobs_are_offered_its_visible_cards(sandbox):
    two_seeds = sandbox.setting(seeds=[0, 1]).with_programs(**{"nvidia-smi": "echo A B C"})
    variables = two_seeds.variables | {"CUDA_VISIBLE_DEVICES": "0,2"}
    output = replace(two_seeds, variables=variables).run("scores", "-n")
    asked = dict(re.findall(r"rule (\w+):\n(?:    .*\n)*?    resources: (.*)", output))
    assert "device=cuda" in asked["ldl"] and "machine_gpus=1" in asked["ldl"]
    assert "device=cpu" in asked["collect"] and "machine_gpus=0" in asked["collect"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch that cannot use a GPU")
def test_a_job_that_cannot_use_its_card_stops(sandbox):
    offered = sandbox.setting(seeds=[1]).with_programs(**{"nvidia-smi": "echo A"})
    offered.variables["CUDA_VISIBLE_DEVICES"] = "0"
    output = offered.run("scores", "-c1", fails=True)
    assert "install" in output.rpartition("neuroworld: ")[2].lower() and "Traceback" not in output


def test_every_job_logs_its_device_and_those_with_torch_their_precision(built):
    logs = {path: path.read_text() for path in built.results.glob("logs/**/*.log")}
    assert all("on device" in text for text in logs.values())
    computing = [text for path, text in logs.items() if {"ldl", "extract"} & set(path.parts)]
    assert len(computing) == 3 and all(re.search("float(16|32)", text) for text in computing)


def test_jobs_at_the_same_time_get_different_cards(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    seen = []
    for _ in range(2):
        with gpu_lock(["A", "B"], tmp_path):
            seen.append(os.environ["CUDA_VISIBLE_DEVICES"])
            with gpu_lock(["A", "B"], tmp_path):
                seen.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert seen == ["A", "B", "A", "B"]


def test_memory_time_and_threads_follow_the_input(sandbox):
    def asked():
        job = sandbox.run("scores", "-n", "-c8", "-R", "ldl").partition("rule ldl:")[2]
        threads = re.findall(r"threads: (\d+)", job.partition("resources:")[0]) or [1]
        amounts = (re.findall(rf"{key}=(\d+)", job)[0] for key in ("mem_mb", "runtime"))
        return [*map(int, amounts), int(threads[0])]

    small, train = asked(), sandbox.results / "study/samples/given/train.safetensors"
    (mark,) = sandbox.results.glob(".recipes/*write_split-*/finished.json")
    mark.write_text(mark.read_text().replace(f": {train.stat().st_size}", f": {10**9}", 1))
    os.truncate(train, 10**9)
    large = asked()
    assert large[0] > small[0] + 4000 and large[1] > small[1]
    assert small[2] == 1 and large[2] == min(4, os.cpu_count())


@pytest.mark.parametrize(
    ("card", "flag"),
    [
        ({}, "--gpus=1"),
        ({"gpu_type": "a100"}, "--gpus=a100:1"),
        ({"gpu_gres": "gpu:v100:1"}, "--gres=gpu:v100:1"),
    ],
)
def test_sbatch_is_asked_for_one_gpu_and_one_task_only_where_they_are_needed(sandbox, card, flag):
    """A second study and more models make one job of each kind ready at once."""
    sandbox = sandbox.setting(
        datasets={"second": sandbox.config["datasets"]["study"]},
        models=["neuroworld", "neuroworld-plus", "arx"],
    ).with_programs(
        sbatch='echo "$@" | sed "s/--wrap.*//" >> submitted; exit 1',
        sacctmgr="echo lab",
        **dict.fromkeys(["sacct", "squeue", "scancel", "scontrol", "sinfo", "srun"], "true"),
    )
    site = {"slurm_account": "lab", "slurm_partition": "short", "gpu_partition": "cards"}
    profile = sandbox.slurm_profile(**{"default-resources": site | card, "retries": 1})
    sandbox.run("scores", "--profile", profile, fails=True)

    calls = {}
    for line in (sandbox.folder / "submitted").read_text().splitlines():
        calls.setdefault(re.findall(r"--comment (\S+)", line)[0], []).append(line)
    kinds = sorted(re.findall(r"extract|ldl|inputs|controls", name)[0] for name in calls)
    assert kinds == ["controls", "extract", "extract", "inputs", "ldl"], "two subjects, one job"
    for name, (first, retry) in calls.items():
        asked = [word for word in shlex.split(first) if "gpu" in word or "ntasks" in word]
        if "extract" in name or "ldl" in name:
            assert sorted(asked) == [flag, "--ntasks-per-gpu=1"] and "-p cards" in first
        else:
            assert asked == ["--ntasks=1"] and "-p short" in first
        assert "-A lab" in first
        for limit in ("--mem", "-t"):
            before, after = (int(re.findall(rf" {limit} (\d+)", c)[0]) for c in (first, retry))
            assert after == pytest.approx(2 * before, abs=4)


def test_planning_8519_clips_imports_nothing_heavy(package, tmp_path):
    runs, stimuli = ["subject\trun\tstimulus\tbold\ttr\tspace\tonset_s"], ["stimulus\tvideo"]
    for clip in range(8519):
        bold = f"{clip // 5}.nii.gz"
        runs.append(f"s{clip // 430}\t{clip // 5}\t{clip}\t{bold}\t1\tMNI152NLin6Asym\t{clip % 5}0")
        stimuli.append(f"{clip}\t{clip}.mkv")
        for name in (bold, f"{clip}.mkv"):
            (tmp_path / name).write_bytes(b"unread")
    (tmp_path / "runs.tsv").write_text("\n".join(runs))
    (tmp_path / "stimuli.tsv").write_text("\n".join(stimuli))
    study = {"layout": "table", "root": tmp_path, "modalities": ["video"]}
    sandbox = Sandbox(package, tmp_path, {"datasets": {"study": study}})
    batches = [job for job in sandbox.pending() if job.startswith("extract/video")]
    assert 8519 / 32 < len(batches) < 8519 / 8
    assert sandbox.noted("import") <= {"av"}, "which asks, once, whether the movies have sound"


def test_the_conda_environments_follow_the_constraints():
    for name, text in runpy.run_path(PROJECT / "envs/write.py")["environments"]().items():
        assert (PROJECT / "envs" / name).read_text() == text, "run `python envs/write.py`"
