"""Recipes and inputs of the jobs that score, describe and tabulate."""

from neuroworld.plan.fits import fit_path, fits, plugin
from neuroworld.plan.project import Project
from neuroworld.plan.recipe import Recipe


def score(project: Project, model: str, **_: str) -> Recipe:
    values = {"horizons": project.config.horizons, "prefix_tr": project.config.prefix_tr}
    return Recipe("score", values, plugin(model))


def separation(project: Project, **_: str) -> Recipe:
    return Recipe("audit_split")


def collection(project: Project, dataset: str) -> Recipe:
    study = project.studies[dataset]
    values = {
        "fits": fits(project, dataset, project.ablations),
        "splits": study.splits,
        "prefix_tr": project.config.prefix_tr,
        "data": study.data,
    }
    return Recipe("collect", values)


def collected(project: Project, dataset: str) -> dict[str, list[str]]:
    study = project.studies[dataset]
    paths = [fit_path(project, fit) for fit in fits(project, dataset, project.ablations)]
    return {
        "summaries": [f"{study.folder}/evaluation/{path}/summary.tsv" for path in paths],
        "separation": [f"{study.folder}/samples/{split}/audit.tsv" for split in study.splits],
        "scalers": [f"{study.folder}/samples/{s}/scalers.safetensors" for s in study.splits],
    }


def quality(project: Project, dataset: str, split: str) -> Recipe:
    study = project.studies[dataset]
    return Recipe("quality", {"subjects": list(study.subjects.values()), "data": study.data})


def diagnosis(project: Project, dataset: str) -> Recipe:
    values = {"prefix_tr": project.config.prefix_tr, "data": project.studies[dataset].data}
    return Recipe("diagnose", values, plugin(project.config.interpreted))


def diagnosed(project: Project, dataset: str) -> dict[str, str]:
    study, config = project.studies[dataset], project.config
    fit = f"{study.splits[0]}/{config.interpreted}/all/{config.seeds[0]}"
    return {
        "weights": f"{study.folder}/models/{fit}/weights.safetensors",
        "scores": f"{study.folder}/evaluation/{fit}/parcels.tsv",
        "test": f"{study.folder}/samples/{study.splits[0]}/test.safetensors",
    }


def tabulation(project: Project) -> Recipe:
    layouts = [(study.name, study.settings.layout) for study in project.studies.values()]
    return Recipe("tables", {"layouts": layouts})


def tabulated(project: Project) -> dict[str, list[str]]:
    studies = project.studies.values()
    return {
        "summaries": [f"{s.folder}/quality/{s.splits[0]}/summary.tsv" for s in studies],
        "scores": [f"{s.folder}/scores.tsv" for s in studies],
        "intervals": [f"{s.folder}/scores/intervals.tsv" for s in studies],
    }
