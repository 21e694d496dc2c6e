# Term maps, once per atlas, and the table behind each figure.

from neuroworld.plan import interpret as plan_interpret

LITERATURE = f"{RESULTS}/literature"
FIGURE = f"{DATASET}/figures/{{figure}}"


wildcard_constraints:
    kind="neurosynth|simulated|supplied",
    parcels=r"\d+",
    figure="|".join(plan_interpret.FIGURES),


rule fetch_literature:
    """Download and check Neurosynth v7, the default terms and the volume atlas."""
    input:
        recipe=recipe(plan_interpret.neurosynth),
    output:
        sources=f"{LITERATURE}/neurosynth-{{parcels}}/sources.json",
    log:
        f"{LOGS}/literature/fetch-{{parcels}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule simulate_literature:
    """Write a small literature whose terms mark the simulated study's planted parcels."""
    input:
        recipe=recipe(plan_interpret.simulated_literature),
    output:
        sources=f"{LITERATURE}/simulated-{{parcels}}/sources.json",
    log:
        f"{LOGS}/literature/simulate-{{parcels}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule term_tables:
    """Compute the association map and the ROI profiles of every term."""
    input:
        recipe=recipe(plan_interpret.term_tables),
        sources=planned(plan_interpret.sources),
    output:
        maps=f"{LITERATURE}/{{kind}}-{{parcels}}/term_maps.tsv",
        profiles=f"{LITERATURE}/{{kind}}-{{parcels}}/term_profiles.tsv",
    log:
        f"{LOGS}/literature/{{kind}}-{{parcels}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"


rule figure_table:
    """Build the table that a figure is drawn from, with its spin test where it has one."""
    input:
        unpack(planned(plan_interpret.figure_inputs)),
        recipe=recipe(plan_interpret.figure_table),
    output:
        table=f"{FIGURE}.tsv",
    log:
        f"{LOGS}/{{dataset}}/figure_table/{{figure}}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
