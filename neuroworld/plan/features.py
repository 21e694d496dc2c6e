"""Recipes of the download, transcription and feature jobs."""

import zlib
from functools import cache
from pathlib import Path
from typing import Any

from neuroworld.artefacts.rows import Stimulus
from neuroworld.fmri.stamps import stamps
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.plan.project import Project, Study
from neuroworld.plan.recipe import Recipe
from neuroworld.stimuli.cache import FeatureCache
from neuroworld.stimuli.settings import BACKBONES

BATCH_STIMULI = 16
SOUND = {"audio", "clip_s", "audio_track"}
LENGTH = {"video", "audio", "clip_s"}
USED_FIELDS = {"video": {"video", "clip_s"}, "audio": SOUND, "text": {"transcript", *LENGTH}}
SOURCE_FIELD = {"video": "video", "audio": "audio", "text": "transcript"}


def manifests(project: Project, dataset: str) -> dict[str, list[str]]:
    """The manifests of each modality that is extracted; ready-made features have none."""
    study = project.studies[dataset]
    batches = {modality: [0] for modality in _annotated(study)}
    for modality in pretrained(study):
        batches[modality] = [b for b in _batches(study) if _members(project, study, modality, b)]
    return {
        modality: [f"{study.folder}/features/{modality}/batch-{b}.json" for b in batches[modality]]
        for modality in study.tables.modalities
        if modality in batches
    }


def checkpoints(project: Project) -> list[str]:
    """The sections of `features` whose checkpoint some study needs."""
    needed = set()
    for study in project.studies.values():
        needed |= (modalities := set(pretrained(study)))
        if "text" in modalities and any(
            _unheard(project, s) for s in study.tables.stimuli.values()
        ):
            needed.add("transcribe")
    return sorted(needed)


def downloads(project: Project) -> list[str]:
    return [f"{project.config.results}/backbones/{name}.json" for name in checkpoints(project)]


def cache_folder(project: Project) -> Path:
    return (project.config.features.cache or project.config.results / "feature_cache").expanduser()


def feature_cache(folder: Path, modality: str) -> FeatureCache:
    """The cache as the workflow's own jobs see it, for `extract_one`."""
    return FeatureCache(folder, fingerprint(["stages.extract", f"stimuli.{modality}"]))


def weights(project: Project, backbone: str) -> Recipe:
    checkpoint = getattr(project.config.features, backbone).checkpoint
    folder = Path(checkpoint).expanduser()
    files = sorted([*folder.glob("*.safetensors"), *folder.glob("*.json")])
    values = {"backbone": backbone, "checkpoint": checkpoint, "stamps": stamps(files)}
    return Recipe("fetch_backbone", values)


def extraction(project: Project, dataset: str, modality: str, batch: str) -> Recipe:
    study = project.studies[dataset]
    members = _members(project, study, modality, int(batch))
    values = {
        "modality": modality,
        "backbone": getattr(project.config.features, modality),
        "cache": cache_folder(project),
        **_rows(study, members, USED_FIELDS[modality]),
    }
    return Recipe("extract", values, plugins=(f"stimuli.{modality}",))


def transcription(project: Project, dataset: str, batch: str) -> Recipe:
    study = project.studies[dataset]
    members = [s for s in _members(project, study, "text", int(batch)) if _unheard(project, s)]
    language = getattr(project.config.features.transcribe, "language", None)
    values = {"language": language, "cache": cache_folder(project), **_rows(study, members, SOUND)}
    return Recipe("transcribe", values)


def events(project: Project, dataset: str, modality: str, batch: str) -> Recipe:
    study = project.studies[dataset]
    members = [
        stimulus.model_copy(update={"events": {modality: stimulus.events[modality]}})
        for stimulus in study.tables.stimuli.values()
        if modality in stimulus.events
    ]
    return Recipe("events", {"modality": modality, **_rows(study, members, {"events", *LENGTH})})


def transcripts(project: Project, dataset: str, modality: str, batch: str) -> list[str]:
    """The transcription that a text batch waits for, if any."""
    study = project.studies[dataset]
    members = _members(project, study, modality, int(batch)) if modality == "text" else []
    waits = any(_unheard(project, stimulus) for stimulus in members)
    return [f"{study.folder}/transcripts/batch-{batch}.json"] if waits else []


def _rows(study: Study, stimuli: list[Stimulus], fields: set[str]) -> dict[str, Any]:
    """Only the named fields of each stimulus, so that a new split or group reruns nothing."""
    rows = [s.model_dump(include={"name", *fields}, exclude_none=True) for s in stimuli]
    files = [
        path
        for row in rows
        for path in (
            *row.get("video", ()),
            *row.get("audio", ()),
            *row.get("events", {}).values(),
            row.get("transcript"),
        )
    ]
    return {
        "stimuli": [row | {"group": ""} for row in rows],
        "stamps": None if study.tables.generated else stamps(files),
    }


def _annotated(study: Study) -> list[str]:
    found = {modality for s in study.tables.stimuli.values() for modality in s.events}
    return [modality for modality in study.tables.modalities if modality in found]


def pretrained(study: Study) -> list[str]:
    given = {modality for s in study.tables.stimuli.values() for modality in s.events | s.features}
    return [m for m in study.tables.modalities if m in BACKBONES and m not in given]


def _unheard(project: Project, stimulus: Stimulus) -> bool:
    return bool(project.config.features.transcribe and stimulus.audio and not stimulus.transcript)


def _members(project: Project, study: Study, modality: str, batch: int) -> list[Stimulus]:
    return [
        stimulus
        for stimulus in (study.tables.stimuli[name] for name in _batches(study).get(batch, []))
        if getattr(stimulus, SOURCE_FIELD[modality])
        or (modality == "text" and _unheard(project, stimulus))
    ]


def _batches(study: Study) -> dict[int, list[str]]:
    return _buckets(tuple(study.tables.stimuli))


@cache
def _buckets(names: tuple[str, ...]) -> dict[int, list[str]]:
    """Hash buckets, so that one more movie changes one batch. With n of them, they count from n."""
    count = 1 << ((len(names) - 1) // BATCH_STIMULI).bit_length()
    buckets: dict[int, list[str]] = {}
    for name in sorted(names):
        buckets.setdefault(count + zlib.crc32(name.encode()) % count, []).append(name)
    return dict(sorted(buckets.items()))
