"""Run one job: `python -m neuroworld.stages ORDER LOG`, where the workflow wrote ORDER."""

import errno
import json
import logging
import sys
from importlib import import_module
from pathlib import Path

from neuroworld.artefacts.recipes import clear_finished, mark_finished, read_order, read_recipe
from neuroworld.errors import InputError
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.settings import Compute
from neuroworld.stages.card import own_card
from neuroworld.stages.job import Job

log = logging.getLogger("neuroworld")


def main(order_path: str, log_path: str) -> int:
    """Report a user's fault as one message; only a fault of ours gets a traceback."""
    inline = order_path.startswith("{")
    fields = json.loads(order_path) if inline else read_order(Path(order_path))
    logging.raiseExceptions = False  # the log itself may be on the full disk
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [logging.StreamHandler(), logging.FileHandler(log_path, "w", "utf-8")]
    inputs = {name: [Path(p) for p in paths] for name, paths in fields["inputs"].items()}
    (recipe_path,) = inputs.pop("recipe")
    try:
        recipe = read_recipe(recipe_path)
        job = Job(
            settings=recipe["settings"],
            code=fingerprint(recipe["modules"]) if "modules" in recipe else recipe["code"],
            inputs=inputs,
            outputs={name: Path(path) for name, path in fields["outputs"].items()},
            compute=Compute(**fields["compute"]),
            threads=fields["threads"],
        )
        clear_finished(recipe_path)
        with own_card(fields.get("cards", []), recipe_path.parents[1]):
            import_module(f"neuroworld.stages.{recipe['stage']}").run(job)
        if job.code == recipe["code"]:  # else the code was edited while the job waited
            mark_finished(recipe_path)
    except InputError as error:
        log.error("\nneuroworld: %s\n", error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            log.error("\nneuroworld: the disk is full (%s). Free space and run again.\n", error)
        else:
            log.exception("Unexpected failure")
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
