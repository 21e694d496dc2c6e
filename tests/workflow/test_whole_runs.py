"""Whole runs under real SLURM, in conda and through kills. They take minutes: `-m slow`."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from neuroworld.artefacts.store import file_stamp
from neuroworld.artefacts.tsv import read_tsv
from tests.workflow.sandbox import PROJECT, Sandbox
from tests.workflow.studies import simulated_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]
needs_conda = pytest.mark.skipif(not shutil.which("conda"), reason="needs conda")
KILLS = 20


@pytest.fixture(scope="module")
def local(package, tmp_path_factory):
    """An uninterrupted local run to `scores`."""
    folder = tmp_path_factory.mktemp("local")
    sandbox = Sandbox(package, folder, simulated_study(folder))
    sandbox.run("scores", "-c2")
    return sandbox


def assert_same_scores(sandbox, local, tolerance):
    ours, theirs = (read_tsv(each.results / "study/scores.tsv") for each in (sandbox, local))
    print(f"{len(ours)} scores; largest difference {(ours.value - theirs.value).abs().max():g}")
    assert set(ours.model) == {"neuroworld", "persistence", "arx"}
    pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=tolerance)


@pytest.mark.skipif(os.geteuid() or not shutil.which("slurmd"), reason="needs SLURM and root")
def test_real_slurm_with_no_network_gives_the_local_scores(local, tmp_path):
    cluster = replace(local, folder=tmp_path).setting(compute={"device": "cpu"})
    cluster.run("fetch", "-c2")
    site = {
        "default-resources": {"slurm_partition": "cpu", "gpu_partition": "gpu"},
        "cores": 2,
        "retries": 0,
        "slurm-status-command": "squeue",
    }
    slurm = ["timeout", "--kill-after=20", "1500", Path(__file__).with_name("with_slurm.sh")]
    output = cluster.run("all", "--profile", cluster.slurm_profile(**site), before=slurm)
    print(output.count("has been submitted"), "SLURM jobs for", output.count("Finished jobid"))
    assert (cluster.results / "report.html").exists() and "has been submitted" in output
    assert cluster.noted("network") == set()
    assert_same_scores(cluster, local, 1e-6)


def conda_sandbox(local, folder):
    """Unwatched, as creating an environment needs the network. The package has a bad neighbour."""
    site = folder / "site"
    package = shutil.copytree(local.package, site / "neuroworld")
    (site / "torch.py").write_text("raise ImportError('this is the caller\\'s torch')")
    variables = {"PYTHONPATH": str(site)}
    return replace(local, package=package, folder=folder, variables=variables)


@needs_conda
def test_conda_gives_the_local_scores(local, tmp_path):
    sandbox = conda_sandbox(local, tmp_path)
    sandbox.run("all", "-c2", "--sdm", "conda")
    assert (sandbox.results / "report.html").exists()
    assert_same_scores(sandbox, local, 1e-4)


@needs_conda
def test_the_adapters_run_and_conform_in_their_environment(local, tmp_path):
    adapters = {"video": {"reader": "decord"}, "audio": {"resampler": "torchaudio"}}
    sandbox = conda_sandbox(local, tmp_path).setting(features=adapters)
    sandbox.run("features", "-c2", "--sdm", "conda")
    for modality in adapters:
        manifest = sandbox.results / f"study/features/{modality}/batch-1.json"
        assert len(json.loads(manifest.read_text())["files"]) == 8

    listing = sandbox.run("features", "-c2", "--list-conda-envs", "--sdm", "conda")
    prefix = next(line for line in listing.splitlines() if "adapters.yaml" in line).split("\t")[-1]
    command = [tmp_path / prefix / "bin/python", "-m", "pytest", "tests/stimuli/test_media.py"]
    tested = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    summary = tested.stdout.splitlines()[-1]
    print(summary)
    assert tested.returncode == 0 and "skipped" not in summary, tested.stdout


def run_until_killed(sandbox, chance):
    """Kill Snakemake and its jobs a moment after a few signs of progress; None if it finished."""
    path = sandbox.folder / "output"
    with path.open("w") as output:
        process = sandbox.start("scores", "-c2", stdout=output, start_new_session=True)
    wanted, since_s, saves = chance.randint(1, 3), time.time(), set()
    while process.poll() is None:
        with suppress(FileNotFoundError):
            folders = sandbox.results.glob("study/[dm]*/*/*/*/*/.resume-*")
            saves |= {s for folder in folders if (s := int(folder.stat().st_mtime)) > since_s}
        text = path.read_text()
        if text.count("Extracted ") + text.count("Finished jobid") + len(saves) >= wanted:
            time.sleep(chance.uniform(0, 0.6))
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
        time.sleep(0.05)
    assert process.returncode in (0, -signal.SIGKILL), path.read_text()
    return path.read_text() if process.returncode else None


def test_twenty_kills_end_in_the_same_scores_with_nothing_extracted_twice(local, tmp_path):
    sandbox = replace(local, folder=tmp_path).setting(compute={"checkpoint_every_s": 0.3})
    chance, outputs, extracted = random.Random(0), [], {}

    def note_extracted():
        for file in sandbox.results.glob("feature_cache/*/*/[!.]*.safetensors"):
            assert extracted.setdefault(file, file_stamp(file)) == file_stamp(file)

    def check_finished():
        note_extracted()
        assert len(extracted) == 3 * 8 and not list(sandbox.results.rglob(".partial-*"))
        assert_same_scores(sandbox, local, 0)

    while len(outputs) < KILLS:
        if output := run_until_killed(sandbox, chance):
            outputs.append(output)
            note_extracted()
            if len(outputs) % 2:
                sandbox.run("--unlock")
            else:
                shutil.rmtree(tmp_path / ".snakemake")
        else:  # it finished between two kills, so start over
            check_finished()
            shutil.rmtree(sandbox.results)
            extracted.clear()
    outputs.append(sandbox.run("scores", "-c2"))
    check_finished()
    resumed, extracting = (sum(w in o for o in outputs) for w in ("Resuming", "Extracted"))
    print(f"{KILLS} kills; {extracting} runs extracted, {resumed} resumed training")
    assert resumed and extracting > 3, "the kills must have fallen in both"
