# Term maps, once for all studies that share an atlas, and the table behind each figure.


rule fetch_literature:
    """Download and check Neurosynth v7, the default terms and the volume atlas."""
    input:
        recipe=recipe(
            "interpretation.neurosynth:fetch_sources",
            parcels=lambda w: w.parcels,
            vocabulary=DECODING.vocabulary,
            default_terms=DECODING.vocabulary == "terms" and not DECODING.terms,
            local=(
                v7_files(DECODING.neurosynth, DECODING.vocabulary) if DECODING.neurosynth else {}
            ),
        ),
    output:
        sources=SOURCES.replace("{kind}", "neurosynth"),
    log:
        f"{LOGS}/literature/fetch-{{parcels}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule simulate_literature:
    """Write a small literature whose terms mark the simulated study's planted parcels."""
    input:
        recipe=recipe("simulation.literature:write_sources", parcels=lambda w: w.parcels),
    output:
        sources=SOURCES.replace("{kind}", "simulated"),
    log:
        f"{LOGS}/literature/simulate-{{parcels}}.log",
    group:
        "literature"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule term_tables:
    """Compute the association map and the ROI profiles of every term."""
    input:
        sources=lambda w: [] if w.kind == "supplied" else [SOURCES.format(**w)],
        recipe=recipe(
            "interpretation.term_maps:write_term_tables",
            parcels=lambda w: w.parcels,
            min_z=DECODING.min_z,
            min_weight=unless_simulated("weight_threshold"),
            table=DECODING.table,
            terms=unless_simulated("terms"),
        ),
    output:
        maps=f"{LITERATURE}/term_maps.tsv",
        profiles=f"{LITERATURE}/term_profiles.tsv",
    log:
        f"{LOGS}/literature/{{kind}}-{{parcels}}.log",
    group:
        "literature"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=4000, minutes=120),
    script:
        JOB


rule figure_table:
    """Build the table that a figure is drawn from, with its spin test where it has one."""
    input:
        unpack(figure_inputs),
        recipe=recipe(
            "interpretation.figure_tables:write_table",
            plugins=lambda w: [figures.FIGURES[w.figure].built_in],
            module=lambda w: figures.FIGURES[w.figure].built_in,
            figure=lambda w: w.figure,
            settings=lambda w: figures.figure_settings(study(w), w.figure),
        ),
    output:
        table=f"{FIGURE}.tsv",
    log:
        f"{LOGS}/{{dataset}}/figure_table/{{figure}}.log",
    wildcard_constraints:
        figure="|".join(name for name, figure in figures.FIGURES.items() if figure.table),
    group:
        "figures"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB
