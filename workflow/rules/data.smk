# Studies: checking their inputs, making the generated ones, and showing how they were read.

from neuroworld.plan import data as plan_data
from neuroworld.plan.check import check_changes, check_project

STAGED = [f"{DATASET}/runs.tsv", f"{DATASET}/stimuli.tsv"]


# Runs once, before the first job is queued; the `check` target has nothing else to do.
onstart:
    jobs = list(workflow.dag.needrun_jobs())
    try:
        if any(queued.name == "check" for queued in jobs):
            print(check_project(PROJECT))
        else:
            models = {j.wildcards.backbone for j in jobs if j.name == "fetch_backbone"}
            print(check_changes(PROJECT, models))
    except InputError as error:
        sys.exit(f"\nneuroworld: {error}\n")


rule check:
    """List every fault in the config and the inputs, or else what was found."""
    localrule: True


rule prepare:
    """Make the files of a generated study: simulate it, or download and convert it."""
    input:
        recipe=recipe(plan_data.source),
    output:
        manifest=PREPARED,
    log:
        f"{LOGS}/{{dataset}}/prepare.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule stage:
    """Write out a study's two tables as its layout was read. No other job reads them."""
    input:
        recipe=recipe(plan_data.staged),
    output:
        runs=STAGED[0],
        stimuli=STAGED[1],
    log:
        f"{LOGS}/{{dataset}}/stage.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
