"""The script of every rule: it calls the function that the rule's recipe names."""

import sys

from neuroworld.jobs.recipe import run_job

sys.exit(run_job(snakemake))  # noqa: F821
