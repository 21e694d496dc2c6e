"""Write the table that one figure is drawn from."""

from importlib import import_module

from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.errors import InputError
from neuroworld.interpretation.selection import Selection
from neuroworld.stages.job import Job


def run(job: Job) -> None:
    selection = Selection({name: read_tsv(job.input(name)) for name in job.inputs}, job.settings)
    scores = selection.rows("scores", model=None)
    if scores.empty:
        raise InputError(
            f"{job.input('scores')} has no score at horizon {job.settings['horizon']}, which the "
            "figures show: every test run is shorter. Put a shorter horizon first in `horizons`."
        )
    builders = import_module(f"neuroworld.{job.settings['builders']}")
    table = getattr(builders, job.settings["figure"])(selection)
    reasons = [r for r in scores["inputs"] if r != "past-only"]
    context = {key: job.settings[key] for key in ("model", "split", "horizon", "data")}
    context["inputs"] = max(reasons, key=len, default="past-only")
    missing = {column: value for column, value in context.items() if column not in table}
    write_tsv(job.outputs["table"], table.assign(**missing))
