"""A job's recipe: the function that it calls, its arguments and a fingerprint of its code.

Snakemake sees no edit to an imported module, and forgets `params` when `.snakemake/` is deleted.
So each job has its recipe file among its inputs. The file is named by what decides the result,
and is written anew unless it is the one that the job last finished.
"""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from neuroworld.artefacts.fingerprint import fingerprint
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.stamps import stamped
from neuroworld.artefacts.store import Header, digest, read_json, write_json, write_text
from neuroworld.config import Config
from neuroworld.errors import InputError
from neuroworld.jobs.outputs import FINISHED, MARK, output_paths

RECIPE = ("recipe", 2)


def write_recipe(
    config: Config, job: str, function: str, plugins: Iterable[str], arguments: dict[str, Any]
) -> Path:
    """`function` is `module:name`, and `plugins` are the modules that it imports by name."""
    modules = [function.partition(":")[0], *plugins]
    call = {"function": function, "modules": modules, "code": fingerprint(modules)}
    made_in = tuple(f"{path.absolute()}{os.sep}" for path in output_paths(config))
    key = digest([call, to_jsonable_python(stamped(arguments, made_in))])
    path = config.results / ".recipes" / job / f"{key}.json"
    # Kept apart, since a path in them may change while the result does not.
    values, stored = to_jsonable_python(arguments), path.with_suffix(".arguments")
    if not stored.exists() or stored.read_text("utf-8") != json.dumps(values):
        write_text(stored, json.dumps(values))
    if not (path.exists() and is_finished(path)):
        # The time tells Snakemake, which also compares checksums, that the file is new.
        write_json(path, *RECIPE, call | {"asked_ns": time.time_ns()})
    return path


def read_recipe(path: Path) -> Header:
    arguments = json.loads(path.with_suffix(".arguments").read_bytes())
    return read_json(path, *RECIPE) | {"arguments": arguments}


def listed_files(path: Path) -> list[Path]:
    """The files that a manifest lists; none for any other file."""
    with suppress(InputError):
        return list(read_manifests([path]).values()) if path.suffix == ".json" else []
    return []


def mark_finished(recipe: Path, outputs: list[Path]) -> None:
    """Record the size of each output, and of each file that it lists."""
    files = (file for output in outputs for file in (output, *listed_files(output)))
    sizes = {os.path.relpath(file, recipe.parent): file.stat().st_size for file in files}
    write_json(recipe.with_name(MARK), *FINISHED, {"recipe": recipe.name, "sizes": sizes})


def is_finished(recipe: Path) -> bool:
    """Whether the job last ran this recipe, and all its files are there and whole."""
    with suppress(InputError, FileNotFoundError):
        mark = read_json(recipe.with_name(MARK), *FINISHED)
        sizes = {file: (recipe.parent / file).stat().st_size for file in mark["sizes"]}
        return (mark["recipe"], mark["sizes"]) == (recipe.name, sizes)
    return False
