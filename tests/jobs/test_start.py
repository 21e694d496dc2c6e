"""What a job's process starts with."""

import os
import re
import subprocess
import sys

import pytest

from neuroworld.packaged import ROOT

# Jobs that run a model or fit a ridge; and two whose library, NiMARE, imports torch itself.
WITH_TORCH = ("models.", "trained.bundle", "trained.adapt", "stimuli.extract", "stimuli.whisper")
WITH_TORCH += ("evaluation.score", "evaluation.quality", "evaluation.diagnostics")
WITH_TORCH += ("interpretation.neurosynth", "interpretation.term_maps")


def printed(script, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    command = [sys.executable, "-c", f"import os, sys, neuroworld.jobs.recipe; {script}"]
    return subprocess.check_output(command, text=True, env=inherited | variables).strip()


def test_jobs_that_need_no_torch_do_not_import_it():
    rules = "".join(path.read_text() for path in (ROOT / "workflow/rules").glob("*.smk"))
    modules = {m for m in re.findall(r'"(\w+\.\w+):\w+"', rules) if not m.startswith(WITH_TORCH)}
    assert {"samples.assemble", "fmri.batch", "evaluation.collect", "report.page"} <= modules
    imports = "".join(f"import neuroworld.{module}; " for module in modules)
    assert printed(f"{imports}print('torch' in sys.modules)") == "False"


@pytest.mark.parametrize(
    ("own", "used"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")]
)
def test_idle_threads_sleep_unless_the_user_says_otherwise(own, used):
    assert printed("print(os.environ['OMP_WAIT_POLICY'])", **own) == used
