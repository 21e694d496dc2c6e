"""Recipes of the jobs that generate a study, and that write out its two tables."""

from neuroworld.datasets.forrest_files import upstream_files
from neuroworld.fmri.stamps import stamps
from neuroworld.plan.project import Project
from neuroworld.plan.recipe import Recipe


def prepared(project: Project, dataset: str, **_: str) -> list[str]:
    """What a job that reads a study's own files waits for: nothing, unless they are generated."""
    study = project.studies[dataset]
    return [str(study.folder / "source/prepared.json")] if study.tables.generated else []


def source(project: Project, dataset: str) -> Recipe:
    study = project.studies[dataset]
    if study.tables.simulated:
        return Recipe("simulate", {"simulation": study.settings.simulation})
    subjects = list(study.subjects.values())
    root = study.settings.root and study.settings.root_folder
    files = [root / name for name in upstream_files(subjects)] if root else []
    return Recipe("studyforrest", {"subjects": subjects, "root": root, "stamps": stamps(files)})


def staged(project: Project, dataset: str) -> Recipe:
    tables = project.studies[dataset].tables
    return Recipe("stage", {"viewings": tables.viewings, "stimuli": list(tables.stimuli.values())})
