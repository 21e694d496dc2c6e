"""The script of every rule: it calls the function that the rule's recipe names."""

import sys
from pathlib import Path

job = snakemake  # noqa: F821

# A conda environment has the libraries, but takes the package from beside the workflow.
parents = Path(job.scriptdir).parents
sys.path += [str(folder) for folder in parents if (folder / "neuroworld/__init__.py").exists()]

from neuroworld.jobs.run import run_job  # noqa: E402

sys.exit(run_job(job))
