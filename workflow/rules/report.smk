# The figures, a rule each, and the report.

from neuroworld.plan import interpret as plan_interpret
from neuroworld.plan import report as plan_report

DRAWN = [*plan_interpret.FIGURES, "adaptation"]
CAPTIONS = {name: f"{workflow.basedir}/report/{name}.rst" for name in DRAWN}


report: "../report/workflow.rst"


for name, caption in CAPTIONS.items():

    rule:
        """Draw one figure from its table."""
        name:
            f"draw_{name}"
        input:
            recipe=recipe(plan_report.drawing),
            table=f"{FIGURE}.tsv",
        output:
            png=report(f"{FIGURE}.png", caption, category="{dataset}", labels={"figure": name}),
            svg=f"{FIGURE}.svg",
        log:
            f"{LOGS}/{{dataset}}/draw/{{figure}}.log",
        wildcard_constraints:
            figure=name,
        conda:
            ENVIRONMENT
        params:
            job=job,
        shell:
            "{params.job} {log:q}"


rule report:
    """Write the findings, tables, figures and methods as one offline page."""
    input:
        unpack(planned(plan_report.page_inputs)),
        recipe=recipe(plan_report.page),
        captions=list(CAPTIONS.values()),
    output:
        page=f"{RESULTS}/report.html",
    log:
        f"{LOGS}/report.log",
    conda:
        ENVIRONMENT
    params:
        job=job,
    shell:
        "{params.job} {log:q}"
