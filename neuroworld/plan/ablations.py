"""Decide whether `scores.tsv` takes in the ablations, which `scores` alone must not pay for."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_jsonable_python

from neuroworld.artefacts.store import atomic, digest
from neuroworld.plan import features, fits, fmri, scoring
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.plan.project import Project


def for_targets(project: Project, targets: Collection[str]) -> Project:
    """`scores` leaves the ablations out, unless they are already there and up to date."""
    wanted = "scores" not in targets or "all" in targets
    mark = _mark(project)
    return replace(
        project, ablations=wanted or (mark.exists() and mark.read_text() == _key(project))
    )


def remember(project: Project) -> None:
    """Call when everything has been built."""
    with atomic(_mark(project)) as scratch:
        scratch.write_text(_key(project))


def _mark(project: Project) -> Path:
    return project.config.results / ".recipes" / "ablations"


def _key(project: Project) -> str:
    """A digest of the recipes that the ablations' scores follow from."""
    recipes = []
    for dataset, study in project.studies.items():
        recipes += [fmri.series(project, dataset, subject) for subject in study.subjects]
        recipes += [fits.assembly(project, dataset, split) for split in study.splits]
        for modality, manifests in features.manifests(project, dataset).items():
            for batch in (Path(path).stem.removeprefix("batch-") for path in manifests):
                plan = features.events if batch == "0" else features.extraction
                recipes.append(plan(project, dataset, modality, batch))
        for fit in fits.fits(project, dataset, ablations=True):
            two_stage = fit["model"] in fits.WORLD_MODELS
            plans = (fits.dynamics, fits.readout) if two_stage else (fits.one_stage,)
            recipes += [plan(project, dataset=dataset, **fit) for plan in plans]
            recipes.append(scoring.score(project, fit["model"]))
    code = fingerprint({m for r in recipes for m in (f"stages.{r.stage}", *r.plugins)})
    simulations = [study.settings.simulation for study in project.studies.values()]
    return digest([code, to_jsonable_python([simulations, [r.settings for r in recipes]])])
