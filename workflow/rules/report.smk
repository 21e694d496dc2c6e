# The figures, a rule each, and the report.


report: "../report/workflow.rst"


for name, figure in figures.FIGURES.items():

    rule:
        """Draw one figure from its table."""
        name:
            f"draw_{name}"
        input:
            table=f"{FIGURE}.tsv",
            recipe=recipe(
                "report.style:write_figure", [figure.drawn_in], module=figure.drawn_in, figure=name
            ),
        output:
            png=report(
                f"{FIGURE}.png", str(CAPTIONS[name]), category="{dataset}", labels={"figure": name}
            ),
            svg=f"{FIGURE}.svg",
        log:
            f"{LOGS}/{{dataset}}/draw/{{figure}}.log",
        wildcard_constraints:
            figure=name,
        group:
            "figures"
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
