"""Jobs that are stopped, run out of room, or are given bad input."""

import json
import logging
import os
import shutil
import signal
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file

from neuroworld.jobs.recipe import is_finished, run_job
from neuroworld.models import neuroworld, neuroworld_plus
from neuroworld.training import loop
from tests.workflow.sandbox import edited, merged

pytestmark = pytest.mark.xdist_group("workflow")


class Named(dict):
    """As Snakemake's lists of files, which iterate over values."""

    def __iter__(self):
        return iter(self.values())


SAMPLES = {name: f"results/study/samples/given/{name}.safetensors" for name in ("train", "val")}
WORLD = "results/study/dynamics/given/neuroworld/all/0/world.safetensors"
WEIGHTS = "results/study/models/given/neuroworld/all/0/weights.safetensors"
JOBS = {
    "ldl": ("write_dynamics", SAMPLES, {"weights": WORLD}),
    "lrd": ("write_readout", SAMPLES | {"world": WORLD}, {"weights": WEIGHTS}),
    "stage": ("table.write_tables", {}, {n: f"results/study/{n}.tsv" for n in ("runs", "stimuli")}),
}


class Rerun:
    """One job of the built study, run again in this process, perhaps with other arguments."""

    def __init__(self, sandbox, rule, **compute):
        function, inputs, outputs = JOBS[rule]
        (mark,) = sandbox.results.glob(f".recipes/*{function}-*/finished.json")
        self.recipe = mark.with_name(json.loads(mark.read_text())["recipe"])
        self.folder, self.output = sandbox.folder, sandbox.folder / next(iter(outputs.values()))
        self.snakemake = SimpleNamespace(
            input=Named(inputs, recipe=str(self.recipe)),
            output=Named(outputs),
            log=["log"],
            threads=1,
            resources={"device": "cpu"},
            config={"compute": compute},
        )

    def __call__(self, **changes):
        """The exit status and the log."""
        arguments = self.recipe.with_suffix(".arguments")
        arguments.write_text(json.dumps(merged(json.loads(arguments.read_text()), changes)))
        with chdir(self.folder):
            return run_job(self.snakemake), Path("log").read_text()

    def result(self, **changes):
        status, log = self(**changes)
        assert status == 0, log
        return self.stored()

    def stored(self):
        with safe_open(self.output, "numpy") as file:
            epochs = json.loads(file.metadata()["neuroworld"])["log"]
        return load_file(self.output), epochs


@pytest.fixture(autouse=True)
def _as_in_a_job(monkeypatch):
    logger, threads = logging.getLogger("neuroworld"), torch.get_num_threads()
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def at_steps(monkeypatch, steps, act):
    """Call `act` in the middle of these evaluations of the loss, counted from 1."""
    calls = iter(range(1, 10**6))

    def train_module(task, schedule, session):
        def loss(batch):
            value = task.loss(batch)
            if next(calls) in steps:
                act()
            return value

        loop.train_module(replace(task, loss=loss), schedule, session)

    for module in (neuroworld, neuroworld_plus):
        monkeypatch.setattr(module, "train_module", train_module)


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def raising(error):
    def act():
        raise error

    return act


def rate(learning_rate, stage="dynamics"):
    return {"settings": {stage: {"schedule": {"learning_rate": learning_rate}}}}


@pytest.mark.parametrize("stage", ["ldl", "lrd"])
@pytest.mark.parametrize("step", [1, 4, 5])
def test_training_resumes_from_sigterm_to_the_same_result(sandbox, monkeypatch, stage, step):
    job = Rerun(sandbox, stage)
    whole = job.result()
    job.output.unlink()
    at_steps(monkeypatch, {step}, terminate)
    status, log = job()
    assert status == 1 and "Run again to resume" in log and not job.output.exists()
    status, log = job()
    assert status == 0 and f"after step {step}" in log
    np.testing.assert_equal(job.stored(), whole)
    assert not list(job.output.parent.glob(".resume-*"))


def test_snakemake_resumes_from_the_timers_checkpoint(sandbox, monkeypatch):
    job = Rerun(sandbox, "ldl", checkpoint_every_s=1e-9)
    weights, _ = job.stored()
    at_steps(monkeypatch, {5}, raising(KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        job()
    left_by_a_kill = job.output.with_name(".partial-0123abcd-world.safetensors")
    left_by_a_kill.touch()
    output = sandbox.run(job.output.relative_to(sandbox.folder), "-c1")
    assert "Resuming LDL after step 4" in output and not left_by_a_kill.exists()
    for name, resumed in job.stored()[0].items():
        np.testing.assert_allclose(resumed, weights[name], atol=1e-5)


def test_a_checkpoint_of_another_learning_rate_is_ignored(sandbox, monkeypatch):
    job = Rerun(sandbox, "ldl")
    afresh = job.result(fit=rate(1e-3))
    at_steps(monkeypatch, {4}, terminate)
    assert job(fit=rate(1e-2))[0] == 1
    np.testing.assert_equal(job.result(fit=rate(1e-3)), afresh)


def test_running_out_of_gpu_memory_changes_no_result_or_else_says_so(sandbox, monkeypatch):
    job = Rerun(sandbox, "ldl")
    whole = job.result()
    at_steps(monkeypatch, {3}, raising(torch.OutOfMemoryError))
    np.testing.assert_equal(job.result(), whole)
    at_steps(monkeypatch, {3, 4}, raising(torch.OutOfMemoryError))
    status, log = job()
    assert status == 1 and "lower the model's `batch_size`" in log and "Traceback" not in log


def test_a_non_finite_loss_stops_and_leaves_the_last_result(sandbox):
    job = Rerun(sandbox, "lrd")
    before = job.output.read_bytes()
    status, log = job(fit=rate(1e30, "readout"))
    assert status == 1 and "loss is not finite" in log and "Traceback" not in log
    assert job.output.read_bytes() == before and not is_finished(job.recipe)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_stops_and_leaves_the_last_result(sandbox, monkeypatch):
    job = Rerun(sandbox, "stage")
    before = job.output.read_bytes()
    monkeypatch.setattr(os, "urandom", bytes)  # so that the scratch file's name is known
    job.output.with_name(f".partial-00000000-{job.output.name}").symlink_to("/dev/full")
    status, log = job()
    assert status == 1 and "the disk is full" in log and "Traceback" not in log
    assert job.output.read_bytes() == before and not list(sandbox.results.rglob(".partial-*"))


def test_a_job_whose_code_was_edited_after_planning_does_not_count_as_finished(sandbox):
    job = Rerun(sandbox, "stage")
    assert job()[0] == 0 and is_finished(job.recipe)
    job.recipe.write_text(json.dumps(json.loads(job.recipe.read_text()) | {"code": "older"}))
    assert job()[0] == 0 and not is_finished(job.recipe)


def assert_one_message(output, *words):
    assert output.count("neuroworld: ") == 1 and "Traceback" not in output, output
    assert all(word in output.split("neuroworld: ")[1] for word in words), output


def test_an_unknown_key_gets_one_message(sandbox):
    output = sandbox.setting(horizon=[5]).run("all", "-c1", fails=True)
    assert_one_message(output, "study.yaml", "did you mean 'horizons'")


def test_a_missing_file_gets_one_message_and_costs_no_result(sandbox):
    runs = sandbox.config["datasets"]["study"]["root"] / "runs.tsv"
    with edited(runs, lambda table: table.replace(b"s1-a.npy", b"gone.npy")):
        assert_one_message(sandbox.run("all", "-c1", fails=True), "gone.npy")
    assert (sandbox.results / "study/bold/s1.json").exists()


def test_a_failed_job_gets_one_message(sandbox):
    val = sandbox.results / "study/samples/given/val.safetensors"
    val.write_bytes(bytes(val.stat().st_size))
    output = sandbox.run("results/study/samples/given/audit.tsv", "-c1", fails=True)
    assert_one_message(output, "val.safetensors", "delete it")


@pytest.mark.skipif(not (os.geteuid() or shutil.which("setpriv")), reason="root writes anywhere")
def test_an_unwritable_subfolder_is_not_taken_for_up_to_date(sandbox):
    for folder in sandbox.results.glob(".recipes/*/"):
        folder.chmod(0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    changed = sandbox.setting(horizons=[4])
    output = changed.run("scores", "-c1", fails=True, before=[] if os.geteuid() else as_user)
    assert_one_message(output, "Permission denied")


def test_a_second_run_is_refused_but_a_dry_run_is_not(sandbox):
    (sandbox.results / ".recipes/lock").write_text("another-node, process 7")
    assert_one_message(sandbox.run("scores", "-c1", fails=True), "in use", "another-node")
    assert sandbox.pending() == set()


def test_results_in_the_current_folder_notice_a_replaced_file(sandbox, tmp_path):
    root = shutil.copytree(sandbox.config["datasets"]["study"]["root"], tmp_path / "data")
    here = sandbox.setting(results=".", datasets={"study": {"root": "data"}})
    here.run("study/bold/s1.json", "-c1")
    shutil.copyfile(root / "s3-a.npy", root / "s1-a.npy")
    os.utime(root / "s1-a.npy", (1e9, 1e9))
    assert "rule parcellate" in here.run("study/bold/s1.json", "-n")
