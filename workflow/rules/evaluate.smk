# Audits, scores, data quality and the paper's tables.

QUALITY = f"{DATASET}/quality/{{split}}/{{table}}.tsv"
split_of_fold = lambda w: {f: s for s in study(w).splits for f in study(w).folds_of(s)}


rule audit_split:
    """Stop if a group or a stretch of film time lies on two sides of a split."""
    input:
        train=of_each_fold(TRAIN),
        val=of_each_fold(VAL),
        test=of_each_fold(TEST),
        recipe=recipe("evaluation.separation:write_audit"),
    output:
        audit=SEPARATION,
    log:
        f"{LOGS}/{{dataset}}/audit_split/{{split}}.log",
    group:
        "audits"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_per_mb=4.0),
    script:
        JOB


rule score:
    """Score one model at every horizon and in every condition; stop if it sees the future."""
    input:
        weights=of_each_fold(f"{MODEL}/weights.safetensors"),
        val=of_each_fold(VAL),
        test=of_each_fold(TEST),
        recipe=recipe(
            "evaluation.score:write_scores",
            model_code,
            horizons=CONFIG.horizons,
            prefix_tr=CONFIG.prefix_tr,
        ),
    output:
        **EVALUATION,
    log:
        f"{LOGS}/{{dataset}}/score/{FIT}.log",
    group:
        controls_together
    conda:
        ENVIRONMENT
    threads: four_if_large
    resources:
        **needs(mem_mb=2500, mem_per_mb=6.0, minutes=30, minutes_per_mb=0.02, gpu=has_epochs),
    script:
        JOB


rule collect:
    """Join all scores into tidy tables, with intervals, paired differences and parcel tests."""
    input:
        unpack(scored_tables),
        separation=of_each_split(SEPARATION),
        repeats=lambda w: expand(REPEATS, dataset=w.dataset, split=list(split_of_fold(w))),
        scalers=of_each_split(SCALERS),
        parcel_table=PARCELS,
        recipe=recipe(
            "evaluation.collect:write_tables",
            fits=scored_fits,
            splits=lambda w: study(w).splits,
            folds=lambda w: list(split_of_fold(w).items()),
            interpreted=CONFIG.interpreted,
            prefix_tr=CONFIG.prefix_tr,
            data=lambda w: study(w).data,
        ),
    output:
        **tables(SCORE_TABLE, "by_run", "by_subject", "by_parcel", "by_network", "by_step"),
        **tables(SCORE_TABLE, "intervals", "differences", "movie_share", "audit", "training"),
        **tables(SCORE_TABLE, "contrasts", "parcel_tests", "network_gains", "by_subject_parcel"),
        repeats=SCORE_TABLE.replace("{table}", "repeats"),
        scores=SCORES,
    log:
        f"{LOGS}/{{dataset}}/collect.log",
    localrule: True  # its inputs depend on the target, which a cluster job would not know
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule quality:
    """Describe a split's data: runs to look at, score against delay, noise ceilings."""
    input:
        series=lambda w: series_of(study(w)),
        parcels=PARCELS,
        train=TRAIN,
        val=VAL,
        test=of_each_fold(TEST),
        recipe=recipe(
            "evaluation.quality:write_quality",
            horizon=CONFIG.horizons[0],
            subjects=lambda w: list(study(w).subjects.values()),
            data=lambda w: study(w).data,
        ),
    output:
        **tables(QUALITY, "runs", "flagged", "lag", "ceilings", "summary"),
    log:
        f"{LOGS}/{{dataset}}/quality/{{split}}.log",
    group:
        "audits"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=2000, mem_per_mb=6.0, minutes=30, minutes_per_mb=0.02),
    script:
        JOB


rule diagnose:
    """Save the interpreted model's held-out forecasts, and examples of them and of its latents."""
    input:
        weights=interpreted_folds(f"{MODEL}/weights.safetensors"),
        scores=interpreted(EVALUATION["parcels"]),
        test=interpreted_folds(TEST),
        parcels=PARCELS,
        recipe=recipe(
            "evaluation.diagnostics:write_examples",
            plugins=[MODELS[CONFIG.interpreted].module],
            split=first_split,
            seed=CONFIG.seeds[0],
            prefix_tr=CONFIG.prefix_tr,
            data=lambda w: study(w).data,
        ),
    output:
        **tables(f"{DATASET}/diagnostics/{{table}}.tsv", "traces", "latent"),
        rollouts=f"{DATASET}/forecasts/rollouts.safetensors",
        volumes=f"{DATASET}/forecasts/volumes.tsv",
    log:
        f"{LOGS}/{{dataset}}/diagnose.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=2000, mem_per_mb=4.0),
    script:
        JOB


rule paper_tables:
    """Write the paper's Tables 1-3 as TSV, Markdown and LaTeX."""
    input:
        summaries=of_each_study("summary"),
        scores=of_each_study("scores"),
        intervals=of_each_study("intervals"),
        recipe=recipe(
            "report.tables:write_tables",
            layouts={each.name: each.settings.layout for each in EVERY_STUDY},
        ),
    output:
        **PAPER_TABLES,
    log:
        f"{LOGS}/tables.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB
