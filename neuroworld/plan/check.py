"""List every fault of a project before any job is queued, or else say what was found."""

from collections.abc import Collection, Iterable
from dataclasses import fields

from neuroworld.artefacts.store import digest
from neuroworld.datasets.cache import cached
from neuroworld.datasets.findings import Findings
from neuroworld.datasets.layouts import sound_tables
from neuroworld.datasets.sources import needed_files
from neuroworld.errors import InputError, raise_faults
from neuroworld.fmri.stamps import stamps
from neuroworld.interpretation.terms import read_term_table, read_terms
from neuroworld.plan.config import Config
from neuroworld.plan.features import checkpoints
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.plan.interpret import atlas_size, literature_kind
from neuroworld.plan.project import Project, Study, folder_name, open_project
from neuroworld.plan.summary import summarise
from neuroworld.stimuli.settings import BACKBONES

MODELS = (*BACKBONES, "transcribe")


def check_project(project: Project, models: Collection[str] = MODELS) -> str:
    """Open every input afresh. Of the pretrained `models`, those in use must be within reach."""
    faults: list[str] = []
    summaries = [_check_study(study, project.config, faults) for study in project.studies.values()]
    raise_faults(faults + _term_faults(project) + _model_faults(project, models))
    return "\n\n".join(summaries)


def check_changes(project: Project, models: Collection[str]) -> str:
    """The same, but it opens nothing and says nothing if all is as when it last passed."""
    config, summaries = project.config, []
    settings = config.model_dump(include={"datasets", "features", "horizons", "decoding"})
    settings["stamps"] = stamps([config.decoding.table, config.decoding.terms])
    state = [settings, fingerprint(["plan.check"]), *map(_state, project.studies.values())]
    cached(config.results, "check", state, lambda: summaries.append(check_project(project, models)))
    if not summaries:
        raise_faults(_model_faults(project, models))
    return "".join(summaries)


def open_or_list_faults(config: Config, targets: Collection[str]) -> Project:
    """When the tables have faults, open the files of their sound rows too, to list all at once."""
    try:
        return open_project(config)
    except InputError:
        studies: dict[str, Study] = {}
        faults: list[str] = []
        for name, settings in config.datasets.items():
            folder = config.results / folder_name(name)
            tables, found = sound_tables(settings, folder, bool(config.features.transcribe))
            studies[folder.name] = study = Study(name, settings, tables, folder)
            _check_study(study, config, faults, found)
        models = MODELS if "check" in targets else ()
        raise_faults(faults + _model_faults(Project(config, studies), models))
        raise


def _check_study(study: Study, config: Config, faults: list[str], known: Iterable[str] = ()) -> str:
    from neuroworld.datasets.examine import examine  # loads the image and media libraries

    findings = Findings(list(known))
    placements = examine(study.tables, study.settings, findings)
    summary = "" if findings.faults else summarise(study, placements, config, findings)
    faults += [f"{study.name}: {fault}" for fault in findings.faults]
    return summary


def _term_faults(project: Project) -> list[str]:
    """Whether a term is in Neurosynth's vocabulary shows only once that has been fetched."""
    decoding, findings = project.config.decoding, Findings()
    for dataset in project.studies:
        kind = literature_kind(project, dataset)
        with findings.collecting("decoding"):
            if kind == "supplied" and decoding.table:
                read_term_table(decoding.table, range(1, (atlas_size(project, dataset) or 0) + 1))
            elif kind == "neurosynth" and decoding.terms:
                read_terms(decoding.terms)
    return findings.faults


def _model_faults(project: Project, models: Collection[str]) -> list[str]:
    faults = []
    for model in (name for name in checkpoints(project) if name in models):
        from neuroworld.stimuli.checkpoints import check_checkpoint

        try:
            check_checkpoint(model, getattr(project.config.features, model))
        except InputError as error:
            faults.append(str(error))
    return faults


def _state(study: Study) -> str:
    tables, parcellation = study.tables, study.settings.parcellation
    files = {path for _, path in needed_files(tables)} | set(parcellation.atlas_files)
    others = [tables.parcels, parcellation.labels]
    rows = [getattr(tables, field.name) for field in fields(tables) if field.name != "origins"]
    return digest([repr(rows), [] if tables.generated else stamps([*sorted(files), *others])])
