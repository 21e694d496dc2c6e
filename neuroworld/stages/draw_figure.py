"""Draw one figure from its table, as PNG and SVG."""

from importlib import import_module

import matplotlib

from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.report.style import RC, add_notice
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    table = read_tsv(job.input("table"))
    matplotlib.use("agg")
    with matplotlib.rc_context(RC):
        figure = import_module(f"neuroworld.report.figures.{job.settings['figure']}").draw(table)
        add_notice(figure, table)
        for path in job.outputs.values():
            with atomic(path) as scratch:
                figure.savefig(scratch, metadata={"Date": None})
