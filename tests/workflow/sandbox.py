"""Run Snakemake as a user would, on a private copy of the package in the wheel's layout."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

PROJECT = Path(__file__).parents[2]
IMPATIENT = {"seconds-between-status-checks": 1, "slurm-init-seconds-before-status-checks": 1}


def install(site):
    """Copy the package into `site`, so that tests may edit it."""
    shutil.copytree(PROJECT / "neuroworld", site / "neuroworld")
    for folder in ("workflow", "envs", "config"):
        shutil.copytree(PROJECT / folder, site / "neuroworld" / folder)
    return site / "neuroworld"


def merged(base, changes):
    both = {k: merged(base[k], v) for k, v in changes.items() if isinstance(base.get(k), dict)}
    return base | changes | both


@contextmanager
def edited(path, edit):
    """Change a file's bytes, then put it back with its old time."""
    content, status = path.read_bytes(), path.stat()
    assert edit(content) != content
    path.write_bytes(edit(content))
    try:
        yield
    finally:
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@dataclass(frozen=True)
class Sandbox:
    package: Path
    folder: Path  # where Snakemake runs
    config: dict
    variables: dict = field(default_factory=dict)
    snakefile: Path | None = None  # a user's own

    @property
    def results(self):
        return self.folder / "results"

    def copy(self, folder):
        """The same results in another folder, with no `.snakemake/`."""
        shutil.copytree(self.results, folder / "results")
        return replace(self, folder=folder)

    def setting(self, **changes):
        return replace(self, config=merged(self.config, changes))

    def with_programs(self, **scripts):
        """Put stand-in shell scripts first on PATH."""
        programs = self.folder / "bin"
        programs.mkdir(parents=True)
        for name, script in scripts.items():
            (programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (programs / name).chmod(0o755)
        return replace(self, variables={"PATH": f"{programs}:{os.environ['PATH']}"})

    def slurm_profile(self, **changes):
        shipped = yaml.safe_load((self.package / "workflow/profiles/slurm/config.yaml").read_text())
        path = self.folder / "profile/config.yaml"
        path.parent.mkdir(parents=True)
        path.write_text(yaml.safe_dump(merged(shipped, IMPATIENT | changes)))
        return path.parent

    def start(self, *arguments, before=(), **options):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "study.yaml").write_text(json.dumps(self.config, default=str))
        (self.folder / "notes").write_text("")
        variables = {
            "PYTHONPATH": f"{self.package.parent}:{Path(__file__).with_name('watch')}",
            "WATCH_NOTES": str(self.folder / "notes"),
            "CUDA_VISIBLE_DEVICES": "",
        }
        snakefile = self.snakefile or self.package / "workflow/Snakefile"
        snakemake = [sys.executable, "-m", "snakemake", "-s", snakefile]
        return subprocess.Popen(
            [*before, *snakemake, *arguments, "--configfile", "study.yaml"],
            cwd=self.folder,
            env=os.environ | variables | self.variables,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options,
        )

    def run(self, *arguments, fails=False, before=()):
        process = self.start(*arguments, before=before)
        output, _ = process.communicate()
        assert bool(process.returncode) == fails, output
        return output

    def noted(self, kind):
        """What the last run imported or tried to reach; see watch/sitecustomize.py."""
        lines = (self.folder / "notes").read_text().splitlines()
        return {line.split(" ", 1)[1] for line in lines if line.startswith(kind)}

    def pending(self, target="all"):
        """The jobs that a run would start, named by their logs."""
        output = self.run(target, "--dry-run")
        return set(re.findall(r"log: results/logs/(?:study/)?(\S+)\.log", output))
