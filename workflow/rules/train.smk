# From parcel series and features to trained models. No training job is handed `test`.

from neuroworld.plan import fits as plan_fits
from neuroworld.config import MODELS

TWO_STAGE = "|".join(plan_fits.WORLD_MODELS)
ONE_STAGE = "|".join(name for name in MODELS if name not in plan_fits.WORLD_MODELS)


rule assemble:
    """Split a study, clean and scale it on `train`, and align the stimulus with it."""
    input:
        recipe=recipe(plan_fits.assembly),
        parcels=PARCELS,
        series=planned(plan_fits.series),
        features=planned(plan_fits.feature_manifests),
    output:
        **SAMPLES,
    log:
        f"{LOGS}/{{dataset}}/assemble/{{split}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule ldl:
    """Stage 1: learn the latent space and its dynamics (Eq. 1-9)."""
    input:
        recipe=recipe(plan_fits.dynamics),
        train=SAMPLES["train"],
        val=SAMPLES["val"],
    output:
        weights=f"{DATASET}/dynamics/{{split}}/{{model}}/{{modalities}}/{{seed}}/world.safetensors",
    log:
        f"{LOGS}/{{dataset}}/ldl/{{split}}/{{model}}/{{modalities}}/{{seed}}.log",
    wildcard_constraints:
        model=TWO_STAGE,
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule lrd:
    """Stage 2: learn to decode the frozen world model's rollouts (Eq. 10-14)."""
    input:
        recipe=recipe(plan_fits.readout),
        world=rules.ldl.output.weights,
        train=SAMPLES["train"],
        val=SAMPLES["val"],
    output:
        weights=f"{MODEL}/weights.safetensors",
    log:
        f"{LOGS}/{{dataset}}/lrd/{{split}}/{{model}}/{{modalities}}/{{seed}}.log",
    wildcard_constraints:
        model=TWO_STAGE,
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule fit:
    """Fit a baseline or a control."""
    input:
        recipe=recipe(plan_fits.one_stage),
        train=SAMPLES["train"],
        val=SAMPLES["val"],
    output:
        weights=f"{MODEL}/weights.safetensors",
    log:
        f"{LOGS}/{{dataset}}/fit/{{split}}/{{model}}/{{modalities}}/{{seed}}.log",
    wildcard_constraints:
        model=ONE_STAGE,
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
