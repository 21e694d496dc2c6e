"""Nothing of the user's is overwritten, and one run at a time has the results."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from neuroworld.artefacts.store import sweep
from neuroworld.config import parse_config
from neuroworld.errors import InputError
from neuroworld.jobs import outputs
from neuroworld.jobs.check import open_studies
from neuroworld.jobs.outputs import output_paths


def write_study(root):
    root.mkdir(parents=True)
    np.save(root / "bold.npy", np.random.default_rng(0).normal(size=(50, 3)))
    (root / "runs.tsv").write_text("subject\trun\tstimulus\tbold\ttr\ns\t1\ta\tbold.npy\t1\n")
    (root / "stimuli.tsv").write_text("stimulus\tgroup\na\ta\n")
    return root


def config_of(root, results):
    study = {"layout": "table", "root": root, "modalities": []}
    return parse_config({"results": results, "datasets": {"study": study}}, "")


def assert_refused(folder, config, message):
    before = sorted(folder.rglob("*"))
    with pytest.raises(InputError, match=message):
        open_studies(config)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize("root", ["out/study", "out/study/bold", "out/tables", "out/logs/raw"])
def test_a_study_inside_the_outputs_is_refused(tmp_path, root):
    config = config_of(write_study(tmp_path / root), tmp_path / "out")
    assert_refused(tmp_path, config, "is an input")


@pytest.mark.parametrize("link", ["out/study", "out/study/bold", "out/study/samples/random"])
def test_an_output_folder_that_links_to_the_study_is_refused(tmp_path, link):
    root = write_study(tmp_path / "data")
    (tmp_path / link).parent.mkdir(parents=True)
    (tmp_path / link).symlink_to(root)
    assert_refused(tmp_path, config_of(root, tmp_path / "out"), "is an input")


def test_a_scan_that_links_into_the_outputs_is_refused(tmp_path):
    root, held = write_study(tmp_path / "data"), tmp_path / "out/study/source/bold.npy"
    held.parent.mkdir(parents=True)
    (root / "bold.npy").rename(held)
    (root / "bold.npy").symlink_to(held)
    with pytest.raises(InputError, match=r"bold\.npy is an input"):
        open_studies(config_of(root, tmp_path / "out"))


@pytest.mark.parametrize("file", ["study/runs.tsv", "report.html", "tables/table1.tex"])
def test_other_files_with_the_names_of_outputs_are_refused(tmp_path, file):
    (tmp_path / "out" / file).parent.mkdir(parents=True)
    (tmp_path / "out" / file).write_text("mine")
    for folder in (".recipes", "logs/study"):  # as a dry run or a failed one leaves them
        (tmp_path / "out" / folder).mkdir(parents=True)
    config = config_of(write_study(tmp_path / "data"), tmp_path / "out")
    assert_refused(tmp_path, config, "is not a result")


@pytest.mark.parametrize("results", [".", "data", "data/derivatives/neuroworld"])
def test_results_may_lie_beside_or_inside_the_study(tmp_path, results):
    (study,) = open_studies(config_of(write_study(tmp_path / "data"), tmp_path / results))
    assert study.folder == tmp_path / results / "study"


def test_results_that_cannot_be_written_are_refused(tmp_path):
    (tmp_path / "file").touch()
    config = config_of(write_study(tmp_path / "data"), tmp_path / "file/results")
    assert_refused(tmp_path, config, "file/results cannot be written to")


def test_the_sweep_takes_only_our_own_scratch_files(tmp_path):
    names = ["study/.partial-0123abcd-x", "study/.partial-notes", "mine/.partial-0123abcd-x"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sweep(output_paths(config_of(tmp_path / "data", tmp_path)), time.time() + 1)
    assert [(tmp_path / name).exists() for name in names] == [False, True, True]


HOLD = """
import sys, pathlib
from neuroworld.jobs.outputs import job_lock, lock_results
results = pathlib.Path(sys.argv[1])
with job_lock(results / ".recipes") if sys.argv[2] == "job" else open(sys.executable):
    sys.argv[2] == "run" and lock_results(results)
    print("held", flush=True)
    input()
"""


@pytest.mark.parametrize("holder", ["run", "job"])
def test_the_results_are_locked_until_their_holder_is_killed(tmp_path, holder):
    (tmp_path / ".recipes").mkdir()
    command = [sys.executable, "-c", HOLD, tmp_path, holder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"held\n"
        with pytest.raises(InputError, match="in use by another run"):
            outputs.lock_results(tmp_path)
        other.send_signal(signal.SIGKILL)
    outputs.lock_results(tmp_path)
    assert f"process {os.getpid()}" in (tmp_path / ".recipes/lock").read_text()


def test_another_nodes_run_holds_the_results_while_it_shows_signs_of_life(tmp_path):
    lock = tmp_path / ".recipes/lock"
    lock.parent.mkdir()
    lock.write_text("another-node, process 7")
    with pytest.raises(InputError, match="another-node"):
        outputs.lock_results(tmp_path)
    os.utime(lock, (time.time() - outputs.STALE_S - 1,) * 2)
    outputs.lock_results(tmp_path)
    assert "another-node" not in lock.read_text()
