# The figures, the maps and the report.


report: "../report/workflow.rst"


for number, drawn_study in enumerate(EVERY_STUDY, 1):
    stems = {name: f"{DATASET}/figures/{name}" for name in figures.drawn(drawn_study)}

    rule:
        """Draw each of a study's figures from its table."""
        name:
            f"draw_figures_{number}"
        input:
            tables=[f"{stem}.tsv" for stem in stems.values()],
            atlas=ATLAS,
            parcels=PARCELS,
            recipe=recipe(
                "report.draw:write_figures",
                place=lambda w: figures.atlas_place(study(w)),
                split=first_split,
            ),
        output:
            **{
                name: report(
                    f"{stem}.png",
                    str(CAPTIONS[name]),
                    category="{dataset}",
                    labels={"figure": name},
                )
                for name, stem in stems.items()
            },
            **{f"{name}_svg": f"{stem}.svg" for name, stem in stems.items()},
        log:
            f"{LOGS}/{{dataset}}/draw.log",
        wildcard_constraints:
            dataset=re.escape(drawn_study.folder.name),
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            **needs(mem_mb=2000),
        script:
            JOB


rule export_maps:
    """Write each contrast's value and q as CIFTI, GIFTI or NIfTI."""
    input:
        tests=f"{DATASET}/scores/parcel_tests.tsv",
        atlas=ATLAS,
        parcels=PARCELS,
        recipe=recipe("report.images:write_maps", split=first_split),
    output:
        manifest=f"{DATASET}/maps/files.json",
    log:
        f"{LOGS}/{{dataset}}/export_maps.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB


rule report:
    """Write the findings, tables, figures and methods as one offline page."""
    input:
        tables=[PAPER_TABLES[f"table{number}_tsv"] for number in (1, 2, 3)],
        scores=of_each_study(*figures.REPORTED),
        figures=figure_files,
        maps=[str(path) for s in EVERY_STUDY for path in figures.map_files(s)],
        scalers=[SCALERS.format(dataset=n, split=s.splits[0]) for n, s in STUDIES.items()],
        recipe=recipe(
            "report.page:write_page",
            settings=lambda w: figures.report_settings(EVERY_STUDY),
            captions={name: path.read_text("utf-8") for name, path in CAPTIONS.items()},
        ),
    output:
        page=REPORT,
    log:
        f"{LOGS}/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        **needs(),
    script:
        JOB
