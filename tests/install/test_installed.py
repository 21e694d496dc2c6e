"""The package as pip installs it, away from the checkout. `.ci/newest` runs this with no pins."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from tests.workflow.studies import simulated_study

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).resolve().parents[2]


def run(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-5000:]


def test_a_tiny_study_goes_from_movies_to_the_report(tmp_path):
    (tmp_path / "study.yaml").write_text(json.dumps(simulated_study(tmp_path)))
    command = Path(sys.executable).with_name("neuroworld")
    run(command, "run", "study.yaml", "all", "--cores", "2", folder=tmp_path)
    scores = pd.read_csv(tmp_path / "results/study/scores.tsv", sep="\t")
    pearson = scores.query("metric == 'pearson' and condition == 'rollout'")
    assert set(pearson["model"]) == {"neuroworld", "persistence", "arx"}
    assert pearson["value"].between(-1, 1).all()
    assert "data:image/" in (tmp_path / "results/report.html").read_text()


def test_the_lowest_versions_that_are_allowed_work(tmp_path):
    """Downloads about 3 GB, most of it CUDA for torch."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    lowest = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
    assert all("==" in requirement for requirement in lowest)
    run(sys.executable, "-m", "venv", "lowest", folder=tmp_path)
    python = tmp_path / "lowest/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", f"{PROJECT}[dev]", *lowest, folder=tmp_path)
    # Between them, these call every dependency.
    topics = ["stimuli", "fmri", "datasets", "interpretation", "trained"]
    run(PROJECT / ".ci/test-installed", python, *topics, folder=tmp_path)
