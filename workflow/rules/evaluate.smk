# Audits, scores, data quality and the paper's tables.

from neuroworld.plan import fits as plan_fits
from neuroworld.plan import scoring as plan_scoring

EVALUATION = f"{DATASET}/evaluation/{{split}}/{{model}}/{{modalities}}/{{seed}}/{{table}}.tsv"
PAPER_TABLES = {
    f"table{number}_{suffix}": f"{RESULTS}/tables/table{number}.{suffix}"
    for number in (1, 2, 3)
    for suffix in ("tsv", "md", "tex")
}


rule audit_split:
    """Stop if a group, a stretch of film or a copy lies on two sides of a split."""
    input:
        recipe=recipe(plan_scoring.separation),
        train=SAMPLES["train"],
        val=SAMPLES["val"],
        test=SAMPLES["test"],
    output:
        audit=f"{DATASET}/samples/{{split}}/audit.tsv",
    log:
        f"{LOGS}/{{dataset}}/audit_split/{{split}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule score:
    """Score one model at every horizon and in every condition; stop if it sees the future."""
    input:
        recipe=recipe(plan_scoring.score),
        weights=f"{MODEL}/weights.safetensors",
        val=SAMPLES["val"],
        test=SAMPLES["test"],
    output:
        **tables(EVALUATION, "summary", "draws", "runs", "parcels", "steps", "audit", "training"),
    log:
        f"{LOGS}/{{dataset}}/score/{{split}}/{{model}}/{{modalities}}/{{seed}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule collect:
    """Join all scores into tidy tables, with intervals and paired differences."""
    input:
        unpack(planned(plan_scoring.collected)),
        recipe=recipe(plan_scoring.collection),
        parcels=PARCELS,
    output:
        **tables(SCORE_TABLE, "by_run", "by_subject", "by_parcel", "by_network", "by_step"),
        **tables(SCORE_TABLE, "intervals", "differences", "movie_share", "audit", "training"),
        scores=SCORES,
    log:
        f"{LOGS}/{{dataset}}/collect.log",
    localrule: True  # its inputs depend on the target, which a cluster job would not know
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule quality:
    """Describe a split's data: censoring, coverage, score against delay, noise ceilings."""
    input:
        recipe=recipe(plan_scoring.quality),
        parcels=PARCELS,
        series=planned(plan_fits.series),
        train=SAMPLES["train"],
        val=SAMPLES["val"],
        test=SAMPLES["test"],
    output:
        **tables(QUALITY, "runs", "lag", "ceilings", "summary"),
    log:
        f"{LOGS}/{{dataset}}/quality/{{split}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule diagnose:
    """Save examples of the interpreted model's forecasts and latents."""
    input:
        unpack(planned(plan_scoring.diagnosed)),
        recipe=recipe(plan_scoring.diagnosis),
        parcels=PARCELS,
    output:
        **tables(DIAGNOSTICS, "traces", "latent"),
    log:
        f"{LOGS}/{{dataset}}/diagnose.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule paper_tables:
    """Write the paper's Tables 1-3 as TSV, Markdown and LaTeX."""
    input:
        unpack(planned(plan_scoring.tabulated)),
        recipe=recipe(plan_scoring.tabulation),
    output:
        **PAPER_TABLES,
    log:
        f"{LOGS}/tables.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
