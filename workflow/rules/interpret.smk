# Term maps, once for all studies that share an atlas, and the table behind each figure.


rule fetch_literature:
    """Download and check Neurosynth v7, the default terms and the volume atlas."""
    input:
        recipe=recipe(
            "interpretation.neurosynth:fetch_sources",
            parcels=schaefer_size,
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
        recipe=recipe("simulation.literature:write_sources", parcels=schaefer_size),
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
        own_atlas=own_atlas,
        recipe=recipe(
            "interpretation.term_maps:write_term_tables",
            parcels=schaefer_size,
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
    wildcard_constraints:
        kind="[a-z]+",
    group:
        "literature"
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(mem_mb=4000, minutes=120),
    script:
        JOB


for number, tabled_study in enumerate(EVERY_STUDY, 1):

    rule:
        """Build the table that each of a study's figures is drawn from, and decode its gains."""
        name:
            f"figure_tables_{number}"
        input:
            unpack(figure_inputs),
            atlas=ATLAS,
            recipe=recipe(
                "interpretation.figure_tables:write_tables",
                plugins=lambda w: sorted(set(tabled(study(w)).values())),
                modules=lambda w: tabled(study(w)),
                settings=lambda w: {
                    name: figures.figure_settings(study(w), name) for name in tabled(study(w))
                },
            ),
        output:
            **tables(f"{DATASET}/figures/{{table}}.tsv", *tabled(tabled_study)),
        log:
            f"{LOGS}/{{dataset}}/figure_tables.log",
        wildcard_constraints:
            dataset=re.escape(tabled_study.folder.name),
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            **needs(mem_mb=2000),
        script:
            JOB
