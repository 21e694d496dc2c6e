# From BOLD files to raw parcel series.

from neuroworld.plan import data as plan_data
from neuroworld.plan import fmri as plan_fmri

ATLAS = f"{DATASET}/atlas/files.json"


rule fetch_atlas:
    """List a study's parcels, and fetch its atlas in every space that its runs are in."""
    input:
        recipe=recipe(plan_fmri.atlas),
        prepared=planned(plan_data.prepared),
    output:
        parcels=PARCELS,
        atlas=ATLAS,
    log:
        f"{LOGS}/{{dataset}}/fetch_atlas.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule parcellate:
    """Average one subject's runs into parcels, with their confounds and censoring."""
    input:
        recipe=recipe(plan_fmri.series),
        parcels=PARCELS,
        atlas=ATLAS,
        prepared=planned(plan_data.prepared),
    output:
        manifest=SERIES,
    log:
        f"{LOGS}/{{dataset}}/parcellate/{{subject}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
