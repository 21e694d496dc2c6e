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
from neuroworld.artefacts.recipes import write_recipe
from neuroworld.plan.resources import needs_of, request
from neuroworld.stages.card import own_card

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
    output = replace(two_seeds, variables=variables).run("scores", "-np")
    orders = dict(re.findall(r"stages (results/.recipes/(\w+)-\S+)", output))
    texts = {stage: (sandbox.folder / path).read_text() for path, stage in orders.items()}
    assert re.search(r'"cards": \[\s+"0",\s+"2"\s+\]', texts["ldl"])
    assert '"cards": []' in texts["collect"] and '"device": "cpu"' in texts["collect"]


def test_jobs_at_the_same_time_get_different_cards(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    seen = []
    for _ in range(2):
        with own_card(["A", "B"], tmp_path):
            seen.append(os.environ["CUDA_VISIBLE_DEVICES"])
            with own_card(["A", "B"], tmp_path):
                seen.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert seen == ["A", "B", "A", "B"]


def test_memory_time_and_threads_follow_the_input(tmp_path):
    recipe, train = tmp_path / "recipe.json", tmp_path / "train"
    write_recipe(recipe, {"stage": "ldl", "settings": {}})
    inputs, needs = {"recipe": [recipe], "train": [train]}, needs_of("ldl", {})
    small = request(needs, inputs, 1)
    with train.open("wb") as sparse:
        sparse.truncate(2 * 10**9)
    large = request(needs, inputs, 1)
    assert large.mem_mb > small.mem_mb + 4000 and large.minutes > small.minutes
    assert small.threads == 1 < large.threads


def test_sbatch_is_asked_for_one_gpu_and_one_task_only_where_they_are_needed(sandbox):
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
    profile = sandbox.slurm_profile(**{"default-resources": site, "retries": 1})
    sandbox.run("scores", "--profile", profile, fails=True)

    calls = {}
    for line in (sandbox.folder / "submitted").read_text().splitlines():
        calls.setdefault(re.findall(r"--comment (\S+)", line)[0], []).append(line)
    kinds = sorted(re.findall(r"extract|ldl|inputs|controls", name)[0] for name in calls)
    assert kinds == ["controls", "extract", "extract", "inputs", "ldl"], "two subjects, one job"
    for name, (first, retry) in calls.items():
        asked = [word for word in shlex.split(first) if "gpu" in word or "ntasks" in word]
        if "extract" in name or "ldl" in name:
            assert sorted(asked) == ["--gpus=1", "--ntasks-per-gpu=1"] and "-p cards" in first
        else:
            assert asked == ["--ntasks=1"] and "-p short" in first
        assert "-A lab" in first
        for flag in ("--mem", "-t"):
            before, after = (int(re.findall(rf" {flag} (\d+)", c)[0]) for c in (first, retry))
            assert after == pytest.approx(2 * before, abs=4)


def test_planning_8519_clips_opens_no_image_and_imports_nothing_heavy(package, tmp_path):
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
    assert sandbox.noted("open") == set()
    assert sandbox.noted("import") <= {"av"}, "which asks, once, whether the movies have sound"


def test_the_conda_environments_follow_the_constraints():
    for name, text in runpy.run_path(PROJECT / "envs/write.py")["environments"]().items():
        assert (PROJECT / "envs" / name).read_text() == text, "run `python envs/write.py`"
