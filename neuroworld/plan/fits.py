"""The experiments of a config, expanded into fits, and the recipes that train them."""

from itertools import combinations
from typing import Any

from neuroworld.fmri.stamps import stamps
from neuroworld.plan import features
from neuroworld.plan.project import Project
from neuroworld.plan.recipe import Recipe
from neuroworld.samples.settings import Assembly

WORLD_MODELS = ("neuroworld", "neuroworld-plus")
STIMULUS_BLIND = ("persistence", "ar")
UNSEEDED = ("persistence", "ar", "arx", "linear")  # closed form: every seed gives the same fit
MAX_EXHAUSTIVE = 3  # with more modalities, every subset would be too many fits


def subsets(project: Project, dataset: str, model: str) -> list[str]:
    """The `modalities` values that a model is trained with."""
    names = sorted(project.studies[dataset].tables.modalities)
    if model in STIMULUS_BLIND or not names:
        return ["all"]
    if model not in project.config.ablated:
        # It is likely to be the best model, and the report opens with the movie's share of that.
        likely_best = model == "neuroworld-plus" and project.config.ablate is None
        return ["all", "none"] if likely_best else ["all"]
    sizes = range(1, len(names)) if len(names) <= MAX_EXHAUSTIVE else (1, len(names) - 1)
    return ["all", *("+".join(c) for size in sizes for c in combinations(names, size)), "none"]


def fits(project: Project, dataset: str, ablations: bool) -> list[dict[str, Any]]:
    """Every combination of split, model, seed and modalities that is scored."""
    return [
        {"split": split, "model": model, "seed": seed, "modalities": modalities}
        for split in project.studies[dataset].splits
        for model in project.config.models
        for modalities in (subsets(project, dataset, model) if ablations else ["all"])
        for seed in project.config.seeds
    ]


def fit_path(project: Project, fit: dict[str, Any]) -> str:
    """Where a fit lies under `models/` and `evaluation/`."""
    seed = project.config.seeds[0] if fit["model"] in UNSEEDED else fit["seed"]
    return f"{fit['split']}/{fit['model']}/{fit['modalities']}/{seed}"


def series(project: Project, dataset: str, **_: str) -> list[str]:
    study = project.studies[dataset]
    return [f"{study.folder}/bold/{subject}.json" for subject in study.subjects]


def feature_manifests(project: Project, dataset: str, **_: str) -> list[str]:
    return [path for paths in features.manifests(project, dataset).values() for path in paths]


def assembly(project: Project, dataset: str, split: str) -> Recipe:
    study = project.studies[dataset]
    tables, settings = study.tables, study.settings
    plan = Assembly(
        split=split,
        viewings=tables.viewings,
        stimuli=tables.stimuli,
        lag_tr=study.lag_tr,
        holdout=(tables.holdouts | settings.holdouts).get(split),
        splitting=settings.splitting,
        scaling=settings.scaling,
        cleaning=settings.cleaning,
    )
    ready_made = [path for s in tables.stimuli.values() for path in s.features.values()]
    values = {
        "assembly": plan,
        "subjects": list(study.subjects.values()),
        "modalities": tables.modalities,
        "stamps": None if tables.generated else stamps(ready_made),
    }
    return Recipe("assemble", values)


def _training(project: Project, values: Any, dataset: str, **fit: str) -> dict[str, Any]:
    every = project.studies[dataset].tables.modalities
    chosen = {"all": every, "none": ()}.get(fit["modalities"], fit["modalities"].split("+"))
    return {"model": fit["model"], "seed": int(fit["seed"]), "modalities": chosen, "values": values}


def plugin(model: str) -> tuple[str]:
    return (f"models.{model.replace('-', '_')}",)


def one_stage(project: Project, **fit: str) -> Recipe:
    values = project.config.model_settings.of(fit["model"])
    return Recipe("fit", _training(project, values, **fit), plugin(fit["model"]))


def dynamics(project: Project, **fit: str) -> Recipe:
    values = project.config.model_settings.of(fit["model"]).model_dump()["dynamics"]
    return Recipe("ldl", _training(project, values, **fit))


def readout(project: Project, **fit: str) -> Recipe:
    values = project.config.model_settings.of(fit["model"]).model_dump()["readout"]
    return Recipe("lrd", _training(project, values, **fit), plugin(fit["model"]))
