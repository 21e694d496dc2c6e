"""Recipes of the drawing jobs and of the report."""

from typing import Any

from neuroworld.artefacts.store import file_digest
from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.plan import features, fits, interpret, trained
from neuroworld.plan.fingerprint import PACKAGE
from neuroworld.plan.project import Project
from neuroworld.plan.recipe import Recipe

TABLES = ("scores", "intervals", "differences", "movie_share", "audit", "runs", "ceilings")


def everything(project: Project) -> list[str]:
    """Every figure that the studies support, and then the report."""
    stems = [stem for dataset in project.studies for stem in _figures(project, dataset).values()]
    figures = [f"{stem}.{suffix}" for stem in stems for suffix in ("tsv", "svg", "png")]
    return [*figures, f"{project.config.results}/report.html"]


def _figures(project: Project, dataset: str) -> dict[str, str]:
    """The path, without a suffix, of each figure that is drawn."""
    folder, absent = project.studies[dataset].folder, interpret.left_out(project, dataset)
    names = [name for name in interpret.FIGURES if name not in absent]
    if trained.leaves_out(project, dataset):
        names.append("adaptation")
    return {name: f"{folder}/figures/{name}" for name in names}


def _left_out(project: Project, dataset: str) -> dict[str, str]:
    reasons = interpret.left_out(project, dataset)
    if project.config.leave_out and not trained.leaves_out(project, dataset):
        reasons["adaptation"] = "there is only one subject, so none can be left out"
    return reasons


def drawing(project: Project, dataset: str, figure: str) -> Recipe:
    return Recipe("draw_figure", {"figure": figure}, (f"report.figures.{figure}",))


def page_inputs(project: Project) -> dict[str, list[str]]:
    studies = project.studies.values()
    return {
        "tables": [f"{project.config.results}/tables/table{number}.tsv" for number in (1, 2, 3)],
        "scores": [interpret.table_path(study, name) for study in studies for name in TABLES],
        "figures": everything(project)[:-1],
    }


def page(project: Project) -> Recipe:
    config = project.config
    used = {model: config.model_settings.of(model) for model in config.models}
    values = {
        "config": config.model_dump(exclude={"compute"}) | {"model_settings": used},
        "interpreted": config.interpreted,
        "ablated": [
            model
            for model in config.models
            if model in config.ablated
            and any(fits.subsets(project, dataset, model) != ["all"] for dataset in project.studies)
        ],
        "min_weight": config.decoding.weight_threshold,
        "studies": [_study(project, dataset) for dataset in project.studies],
        "assets": [file_digest(path) for path in sorted(PACKAGE.glob("report/assets/*"))],
    }
    return Recipe("report", values)


def _study(project: Project, dataset: str) -> dict[str, Any]:
    study = project.studies[dataset]
    viewings, mode = study.tables.viewings, study.settings.cleaning.mode
    arrays = {is_parcel_array(scan) for scan in {viewing.scan for viewing in viewings}}
    automatic = {"scale" if array else "past-only" for array in arrays}
    backbones = features.pretrained(study)
    return {
        "name": study.name,
        "simulated": study.tables.simulated,
        "notes": study.tables.notes,
        "subjects": len(study.subjects),
        "viewings": len(viewings),
        "stimuli": len(study.tables.stimuli),
        "tr_s": study.tr_s,
        "lag_tr": study.lag_tr,
        "splits": study.splits,
        "modalities": study.tables.modalities,
        "blind": fits.STIMULUS_BLIND if study.tables.modalities else project.config.models,
        "backbones": backbones,
        "fast_features": project.config.features.preset == "fast" and "video" in backbones,
        "images": False in arrays,
        "cleaning": sorted(automatic) if mode == "auto" else [mode],
        "atlas_size": interpret.atlas_size(project, dataset),
        "literature": interpret.literature_kind(project, dataset),
        "tables": {name: interpret.table_path(study, name) for name in TABLES},
        "figures": _figures(project, dataset),
        "left_out": _left_out(project, dataset),
    }
