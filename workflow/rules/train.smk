# From parcel series and features to trained models. No training job is handed `test`.


rule assemble:
    """Split a study, clean and scale it on `train`, and align the stimulus with it."""
    input:
        series=lambda w: series_of(study(w)),
        features=lambda w: features_of(study(w)),
        ready_made=user_files(ready_made),
        parcels=PARCELS,
        recipe=recipe("samples.assemble:write_split", plan=lambda w: study(w).assembly(w.split)),
    output:
        train=TRAIN,
        val=VAL,
        test=TEST,
        scalers=SCALERS,
        repeats=REPEATS,
    log:
        f"{LOGS}/{{dataset}}/assemble/{{split}}.log",
    wildcard_constraints:
        split=r"(?!cv/)[^/]+|cv/fold-\d+",
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **needs(mem_mb=2000, mem_per_mb=5.0),
    script:
        JOB


# The folds of `cv` give its scores. Its model for use is fitted on everything, so it has no `test`.
use rule assemble as assemble_everything with:
    output:
        train=TRAIN,
        val=VAL,
        scalers=SCALERS,
        repeats=REPEATS,
    wildcard_constraints:
        split="cv",


rule ldl:
    """Stage 1: learn the latent space and its dynamics (Eq. 1-9)."""
    input:
        train=TRAIN,
        val=VAL,
        recipe=recipe(
            "models.fitting:write_dynamics", model_code, fit=lambda w: fit_of(w, "dynamics")
        ),
    output:
        weights=DYNAMICS,
    log:
        f"{LOGS}/{{dataset}}/ldl/{FIT}.log",
    wildcard_constraints:
        model=TWO_STAGE,
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **TRAINING,
    script:
        JOB


rule lrd:
    """Stage 2: learn to decode the frozen world model's rollouts (Eq. 10-14)."""
    input:
        world=DYNAMICS,
        train=TRAIN,
        val=VAL,
        recipe=recipe("models.fitting:write_readout", model_code, fit=fit_of),
    output:
        weights=f"{MODEL}/weights.safetensors",
    log:
        f"{LOGS}/{{dataset}}/lrd/{FIT}.log",
    wildcard_constraints:
        model=TWO_STAGE,
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **TRAINING,
    script:
        JOB


rule fit:
    """Fit a baseline or a control."""
    input:
        train=TRAIN,
        val=VAL,
        recipe=recipe("models.fitting:write_model", model_code, fit=fit_of),
    output:
        weights=f"{MODEL}/weights.safetensors",
    log:
        f"{LOGS}/{{dataset}}/fit/{FIT}.log",
    wildcard_constraints:
        model=ONE_STAGE,
    group:
        controls_together
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **TRAINING,
    script:
        JOB
