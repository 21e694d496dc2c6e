"""Run one job: `python -m neuroworld.stages ORDER LOG`, where the workflow wrote ORDER."""

import errno
import logging
import sys
from importlib import import_module
from pathlib import Path

from neuroworld.artefacts.recipes import clear_finished, mark_finished, read_order, read_recipe
from neuroworld.errors import InputError
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.plan.launch import FAULT
from neuroworld.settings import Compute
from neuroworld.stages.card import own_card
from neuroworld.stages.job import Job

log = logging.getLogger("neuroworld")


def main(order_path: str, log_path: str) -> int:
    """Report a user's fault as one message; only a fault of ours gets a traceback."""
    logging.raiseExceptions = False  # the log itself may be on the full disk
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [console := logging.StreamHandler()]
    try:
        log.addHandler(logging.FileHandler(log_path, "w", "utf-8"))
        _run(Path(order_path))
    except InputError as error:
        log.removeHandler(console)  # the workflow shows it last, where nothing buries it
        log.error("%s%s", FAULT, error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            log.error("%sthe disk is full (%s). Free space and run again.", FAULT, error)
        else:
            log.exception("Unexpected failure")
    else:
        return 0
    return 1


def _run(order_path: Path) -> None:
    order = read_order(order_path)
    inputs = {name: [Path(p) for p in paths] for name, paths in order["inputs"].items()}
    (recipe_path,) = inputs.pop("recipe")
    recipe = read_recipe(recipe_path)
    job = Job(
        settings=recipe["settings"],
        code=fingerprint(recipe["modules"]),
        inputs=inputs,
        outputs={name: Path(path) for name, path in order["outputs"].items()},
        compute=Compute(**order["compute"]),
        threads=order["threads"],
    )
    clear_finished(recipe_path)
    with own_card(order["cards"], recipe_path.parents[1]):
        import_module(f"neuroworld.stages.{recipe['stage']}").run(job)
    if job.code == recipe["code"]:  # else the code was edited while the job waited
        mark_finished(recipe_path)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
