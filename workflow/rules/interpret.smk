# Term maps, once per atlas, and the table behind each figure.

from neuroworld.plan import interpret as plan_interpret

LITERATURE = RESULTS + "/literature"
FIGURE = DATASET + "/figures/{figure}"


wildcard_constraints:
    kind="neurosynth|simulated|supplied",
    parcels=r"\d+",
    figure="|".join(plan_interpret.FIGURES),


rule fetch_literature:
    """Download and check Neurosynth v7, the default terms and the volume atlas."""
    input:
        recipe=recipe(plan_interpret.neurosynth),
    output:
        sources=LITERATURE + "/neurosynth-{parcels}/sources.json",
    log:
        LOGS + "/literature/fetch-{parcels}.log",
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
        sources=LITERATURE + "/simulated-{parcels}/sources.json",
    log:
        LOGS + "/literature/simulate-{parcels}.log",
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
        maps=LITERATURE + "/{kind}-{parcels}/term_maps.tsv",
        profiles=LITERATURE + "/{kind}-{parcels}/term_profiles.tsv",
    log:
        LOGS + "/literature/{kind}-{parcels}.log",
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
        table=FIGURE + ".tsv",
    log:
        LOGS + "/{dataset}/figure_table/{figure}.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
