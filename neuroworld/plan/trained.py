"""Recipes of the jobs that complete model folders, and of the leave-subjects-out experiment."""

from pathlib import Path

from neuroworld.fmri.spaces import is_parcel_array
from neuroworld.plan import fits, fmri
from neuroworld.plan.project import Project
from neuroworld.plan.recipe import Recipe
from neuroworld.stimuli.settings import BACKBONES


def folders(project: Project) -> list[str]:
    """The model.json of every model that is trained on all modalities."""
    return sorted(
        {
            f"{study.folder}/models/{fits.fit_path(project, fit)}/model.json"
            for dataset, study in project.studies.items()
            for fit in fits.fits(project, dataset, ablations=False)
        }
    )


def bundle(project: Project, dataset: str, model: str, **_: str) -> Recipe:
    study, atlas = project.studies[dataset], fmri.atlas(project, dataset).settings
    cleaning, parcellation = study.settings.cleaning, study.settings.parcellation.model_dump()
    arrays = {is_parcel_array(scan) for scan in {v.scan for v in study.tables.viewings}}
    if cleaning.mode == "auto" and len(arrays) == 1:
        # What training did must hold for new data, whatever format they come in.
        cleaning = cleaning.model_copy(update={"mode": "scale" if True in arrays else "past-only"})
    own, size = atlas["atlas_files"], atlas["schaefer_size"]
    if size:
        parcellation["atlas"] = f"schaefer{size}"
    stimuli = study.tables.stimuli.values()
    features = project.config.features.model_dump(exclude={"cache"})
    for section in filter(None, (features[name] for name in (*BACKBONES, "transcribe"))):
        if (folder := Path(section["checkpoint"]).expanduser()).is_dir():
            section["checkpoint"] = str(folder.absolute())  # the model is used from other folders
    values = {
        "data": study.data,
        "atlas": own[0].name if own else size and parcellation["atlas"],
        "from_images": False in arrays,
        "parcellation": parcellation,
        "cleaning": cleaning,
        "features": features,
        "ready_made_hz": {name: s.features_hz for s in stimuli for name in s.features},
    }
    return Recipe("bundle", values, fits.plugin(model))


def leaves_out(project: Project, dataset: str) -> bool:
    """Whether the config asks for the experiment, and the study has subjects to spare."""
    return project.config.leave_out is not None and len(project.studies[dataset].subjects) > 1


def _folds(project: Project, dataset: str) -> list[list[str]]:
    assert project.config.leave_out
    subjects = list(project.studies[dataset].subjects.values())
    count = min(project.config.leave_out.folds, len(subjects))
    return [subjects[fold::count] for fold in range(count)]


def removal(project: Project, dataset: str, fold: str) -> Recipe:
    return Recipe("leave_out", {"left_out": _folds(project, dataset)[int(fold)]})


def first_split(project: Project, dataset: str, **_: str) -> dict[str, str]:
    study = project.studies[dataset]
    folder = f"{study.folder}/samples/{study.splits[0]}"
    return {side: f"{folder}/{side}.safetensors" for side in ("train", "val")}


def refit(project: Project, dataset: str, model: str, fold: str) -> Recipe:
    seed = str(project.config.seeds[0])
    return fits.one_stage(project, dataset=dataset, model=model, modalities="all", seed=seed)


def adaptation(project: Project, dataset: str, model: str, fold: str) -> Recipe:
    config, study = project.config, project.studies[dataset]
    assert config.leave_out
    values = {
        **fits.assembly(project, dataset, study.splits[0]).settings,
        "left_out": _folds(project, dataset)[int(fold)],
        "minutes": sorted(set(config.leave_out.minutes)),
        "horizon": config.horizons[0],
        "prefix_tr": config.prefix_tr,
        "data": study.data,
    }
    return Recipe("score_left_out", values, fits.plugin(model))


def references(project: Project, dataset: str, model: str, fold: str) -> dict[str, str]:
    """The first split's scalers, and the run scores of the model that was trained on everyone."""
    study = project.studies[dataset]
    fit = f"{study.splits[0]}/{model}/all/{project.config.seeds[0]}"
    return {
        "scalers": f"{study.folder}/samples/{study.splits[0]}/scalers.safetensors",
        "trained": f"{study.folder}/evaluation/{fit}/runs.tsv",
    }


def joining(project: Project, dataset: str) -> Recipe:
    return Recipe("join_left_out", {"folds": fold_scores(project, dataset)})


def fold_scores(project: Project, dataset: str) -> list[str]:
    return [
        f"{project.studies[dataset].folder}/left_out/{fold}/{model}/scores.tsv"
        for model in project.config.models
        if model in fits.WORLD_MODELS
        for fold in range(len(_folds(project, dataset)))
    ]
