# Model folders that stand alone, and the leave-subjects-out experiment.


rule bundle:
    """Complete a model's folder for `neuroworld.load`, with intervals sized by held-out errors."""
    input:
        unpack(calibrating),
        weights=f"{FOLDER}/weights.safetensors",
        scalers=SCALERS,
        parcels=PARCELS,
        atlas=ATLAS,
        features=lambda w: features_of(study(w)),
        recipe=recipe(
            "trained.bundle:write_folder",
            model_code,
            study=lambda w: study(w).description() | {"seed": int(w.seed)},
            ready_made_hz=ready_made_hz,
        ),
    output:
        description=f"{FOLDER}/model.json",
        calibration=f"{FOLDER}/calibration.safetensors",
        scalers=f"{FOLDER}/scalers.safetensors",
        parcels=f"{FOLDER}/parcels.tsv",
        atlas=f"{FOLDER}/atlas/files.json",
    log:
        f"{LOGS}/{{dataset}}/bundle/{{split}}/{{model}}/{{seed}}.log",
    group:
        controls_together
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **needs(mem_mb=2500, mem_per_mb=6.0, minutes=30),
    script:
        JOB


rule leave_out:
    """Take one fold of subjects out of `train` and `val`."""
    input:
        train=interpreted(TRAIN, first_fold),
        val=interpreted(VAL, first_fold),
        recipe=recipe("trained.leave_out:write_without", left_out=left_out, split=first_fold),
    output:
        train=f"{FOLD}/train.safetensors",
        val=f"{FOLD}/val.safetensors",
    log:
        f"{LOGS}/{{dataset}}/leave_out/{{fold}}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_per_mb=3.0),
    script:
        JOB


rule fit_left_out:
    """Train both stages of a world model without a fold's subjects."""
    input:
        train=f"{FOLD}/train.safetensors",
        val=f"{FOLD}/val.safetensors",
        recipe=recipe(
            "models.fitting:write_model",
            model_code,
            fit=lambda w: study(w).fit(w.model, "all", CONFIG.seeds[0]),
        ),
    output:
        weights=f"{FOLD}/{{model}}/weights.safetensors",
    log:
        f"{LOGS}/{{dataset}}/fit_left_out/{{fold}}/{{model}}.log",
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **TRAINING,
    script:
        JOB


rule score_left_out:
    """Adapt to each of a fold's subjects on minutes of `train` film, and score them on `test`."""
    input:
        weights=f"{FOLD}/{{model}}/weights.safetensors",
        scalers=interpreted(SCALERS, first_fold),
        test=interpreted(TEST, first_fold),
        trained=trained_on_everyone,
        series=lambda w: series_of(study(w)),
        features=lambda w: features_of(study(w)),
        recipe=recipe(
            "trained.adapt:write_scores",
            plugins=model_code,
            plan=lambda w: study(w).assembly(first_fold(w)),
            left_out=left_out,
            minutes=lambda w: sorted(set(CONFIG.leave_out.minutes)),
            horizon=CONFIG.horizons[0],
            prefix_tr=CONFIG.prefix_tr,
            data=lambda w: study(w).data,
        ),
    output:
        scores=f"{FOLD}/{{model}}/scores.tsv",
    log:
        f"{LOGS}/{{dataset}}/score_left_out/{{fold}}/{{model}}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=2500, mem_per_mb=6.0, minutes=60, minutes_per_mb=0.02),
    script:
        JOB


rule join_left_out:
    """Join the folds' scores."""
    input:
        folds=fold_scores,
        recipe=recipe(
            "trained.leave_out:join_folds",
            fold_count=lambda w: len(fold_scores(w)),
            models=CONFIG.models,
        ),
    output:
        table=f"{DATASET}/figures/adaptation.tsv",
    log:
        f"{LOGS}/{{dataset}}/join_left_out.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB
