"""A job's parameters: its own settings and a fingerprint of its own code.

Snakemake forgets parameters when `.snakemake/` is deleted, so each recipe is also a file
among the job's inputs, named by its content and made newer than the job's outputs whenever the
last finished run used another one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from neuroworld.artefacts.recipes import is_finished, write_recipe
from neuroworld.artefacts.store import digest
from neuroworld.plan.fingerprint import fingerprint


@dataclass(frozen=True)
class Recipe:
    stage: str  # the module in `stages/` that runs the job
    settings: Mapping[str, Any] = field(default_factory=dict)  # pydantic values are welcome
    plugins: tuple[str, ...] = ()  # modules that the stage loads by name, such as `models.ar`


def recipe_file(recipe: Recipe, folder: Path) -> Path:
    """Store the recipe in the job's folder, and mark it as new unless it is the finished one."""
    modules = [f"stages.{recipe.stage}", *recipe.plugins]
    content = {
        "stage": recipe.stage,
        "modules": modules,
        "settings": to_jsonable_python(recipe.settings),
        "code": fingerprint(modules),
    }
    path = folder / f"{digest(content)}.json"
    if not path.exists():
        write_recipe(path, content)
    elif not is_finished(path):
        path.touch()
    return path
