# Audits, scores, data quality and the paper's tables.


rule audit_split:
    """Stop if a group, a stretch of film or a copy lies on two sides of a split."""
    input:
        train=TRAIN,
        val=VAL,
        test=TEST,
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
        weights=f"{MODEL}/weights.safetensors",
        val=VAL,
        test=TEST,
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
    """Join all scores into tidy tables, with intervals and paired differences."""
    input:
        unpack(scored_tables),
        separation=of_each_split(SEPARATION),
        scalers=of_each_split(SCALERS),
        parcel_table=PARCELS,
        recipe=recipe(
            "evaluation.collect:write_tables",
            fits=scored_fits,
            splits=lambda w: study(w).splits,
            prefix_tr=CONFIG.prefix_tr,
            data=lambda w: study(w).data,
        ),
    output:
        **tables(SCORE_TABLE, "by_run", "by_subject", "by_parcel", "by_network", "by_step"),
        **tables(SCORE_TABLE, "intervals", "differences", "movie_share", "audit", "training"),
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
    """Describe a split's data: censoring, coverage, score against delay, noise ceilings."""
    input:
        series=lambda w: series_of(study(w)),
        parcels=PARCELS,
        train=TRAIN,
        val=VAL,
        test=TEST,
        recipe=recipe(
            "evaluation.quality:write_quality",
            subjects=lambda w: list(study(w).subjects.values()),
            data=lambda w: study(w).data,
        ),
    output:
        **tables(f"{DATASET}/quality/{{split}}/{{table}}.tsv", "runs", "lag", "ceilings", "summary"),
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
    """Save examples of the interpreted model's forecasts and latents."""
    input:
        weights=interpreted(f"{MODEL}/weights.safetensors"),
        scores=interpreted(EVALUATION["parcels"]),
        test=interpreted(TEST),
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
