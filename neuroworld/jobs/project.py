"""A config with its studies' tables: all that the rules are expanded from."""

import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from neuroworld.artefacts.rows import Scan, Stimulus
from neuroworld.artefacts.store import slug
from neuroworld.config import Config
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables, grouped
from neuroworld.errors import InputError
from neuroworld.fmri.settings import SCHAEFER, AtlasSource
from neuroworld.fmri.spaces import is_parcel_array, possible_spaces
from neuroworld.models.catalogue import MODELS, Fit
from neuroworld.samples.align import volumes_in
from neuroworld.samples.settings import CV, Assembly, fold_names
from neuroworld.stimuli.settings import BACKBONES

DEFAULT_LAG_S = 4.5
BATCH_STIMULI = 16
MAX_EXHAUSTIVE = 3  # with more modalities, every subset would be too many fits


@dataclass(frozen=True)
class Study:
    """One data set of the config."""

    name: str
    tables: Tables
    config: Config

    @property
    def settings(self) -> Dataset:
        return self.config.datasets[self.name]

    @property
    def folder(self) -> Path:
        return self.config.folder_of(self.name)

    @property
    def tr_s(self) -> float:
        return self.tables.viewings[0].tr_s

    @property
    def data(self) -> str:
        return "simulated" if self.tables.simulated else "real"

    @property
    def lag_tr(self) -> int:
        choices = (self.settings.lag_tr, self.tables.lag_tr, volumes_in(DEFAULT_LAG_S, self.tr_s))
        return next(lag for lag in choices if lag is not None)

    @property
    def splits(self) -> tuple[str, ...]:
        given = any(stimulus.split for stimulus in self.tables.stimuli.values())
        return self.settings.splits or ("given" if given else "random",)

    def folds_of(self, split: str) -> list[str]:
        """The splits whose `test` sides are pooled to score this one."""
        groups = (stimulus.group for stimulus in self.tables.stimuli.values())
        return fold_names(groups, self.settings.splitting) if split == CV else [split]

    @cached_property
    def subjects(self) -> dict[str, str]:
        """Subjects' names by their wildcard, which is safe in a path."""
        return {slug(name): name for name in sorted({v.subject for v in self.tables.viewings})}

    @cached_property
    def files(self) -> list[Path]:
        """The user's files that jobs read."""
        if self.tables.generated:
            return list(self.tables.upstream)
        named = {path for _, path in self.tables.needed_files()}
        return sorted({*named, *filter(None, [self.tables.parcels])})

    @cached_property
    def scans(self) -> dict[str, dict[str, Scan]]:
        """By subject's wildcard and run."""
        theirs = grouped(self.tables.viewings, lambda viewing: viewing.subject)
        return {slug(rows[0].subject): {v.run: v.scan for v in rows} for rows in theirs}

    @cached_property
    def arrays(self) -> dict[str, dict[str, Scan]]:
        """The scans of the subjects who have no image."""
        return {s: runs for s, runs in self.scans.items() if self.images.isdisjoint(runs.values())}

    @cached_property
    def images(self) -> set[Scan]:
        return {v.scan for v in self.tables.viewings if not is_parcel_array(v.scan)}

    @cached_property
    def atlas(self) -> AtlasSource:
        """Nothing here names a subject, so adding one leaves the parcel table alone."""
        from neuroworld.fmri.arrays import open_array

        tables, settings, images = self.tables, self.settings.parcellation, self.images
        chosen = bool(images) or ("atlas" in settings.model_fields_set and not tables.atlas)
        files = settings.atlas_files if chosen else ()
        size = settings.schaefer_size if chosen else SCHAEFER.get(tables.atlas or "")
        column_order = None if images else tables.parcels
        labels = column_order or settings.labels or (tables.parcels if files else None)
        if not (labels or size or files):
            example = tables.viewings[0].scan
            with suppress(InputError):  # the job reads it again, and reports the fault
                if not tables.generated:
                    return AtlasSource(columns=open_array(example, shape_only=True).parcels)
            return AtlasSource(example=example)
        options = []
        for scan in images if size else ():
            with suppress(InputError):
                options.append(possible_spaces(scan))
        return AtlasSource(
            files=files,
            schaefer_size=size,
            spaces={space: {space} in options for space in sorted(set().union(*options))},
            labels=labels,
            labels_give_order=not images and bool(column_order or not (size or files)),
        )

    @cached_property
    def batches(self) -> dict[str, dict[str, list[Stimulus]]]:
        """The stimuli of each feature job, by modality and batch. Annotations are batch 0.

        A name's hash decides its batch, so one more movie changes one batch. The number of
        batches doubles as a study grows, and n batches are numbered from n: no number is reused.
        """
        count = 1 << ((len(self.tables.stimuli) - 1) // BATCH_STIMULI).bit_length()
        batches: dict[str, dict[str, list[Stimulus]]] = {}
        for modality in self.tables.modalities:
            for stimulus in self.tables.stimuli.values():
                if table := stimulus.events.get(modality):
                    reduced = _only(stimulus, "video", "audio", "clip_s", events={modality: table})
                    batches.setdefault(modality, {}).setdefault("0", []).append(reduced)
            for stimulus in self.tables.extracted(modality):
                batch = str(count + zlib.crc32(stimulus.name.encode()) % count)
                reduced = _only(stimulus, *BACKBONES[self.tables.input_of(modality)])
                batches.setdefault(modality, {}).setdefault(batch, []).append(reduced)
        return batches

    @property
    def backbones(self) -> list[str]:
        return [name for name, batches in self.batches.items() if "0" not in batches]

    @property
    def from_words(self) -> list[str]:
        return [name for name in self.backbones if self.tables.input_of(name) == "text"]

    def untranscribed(self, batch: str) -> list[Stimulus]:
        stimuli = (self.tables.stimuli[s.name] for s in self.batches[self.from_words[0]][batch])
        return [
            _only(stimulus, *BACKBONES["audio"]) for stimulus in stimuli if not stimulus.transcript
        ]

    def assembly(self, split: str) -> Assembly:
        used, stimuli = self.tables.modalities, {}
        for name, row in self.tables.stimuli.items():
            files = {
                kind: {m: path for m, path in getattr(row, kind).items() if m in used}
                for kind in ("events", "features")
            }
            stimuli[name] = _only(row, "group", "split", "features_hz", **files)
        return Assembly(
            split=split,
            viewings=self.tables.viewings,
            stimuli=stimuli,
            modalities=used,
            from_words=tuple(self.from_words),
            lag_tr=self.lag_tr,
            holdout=self.tables.holdouts.get(split),
            splitting=self.settings.splitting,
            scaling=self.settings.scaling,
            cleaning=self.settings.cleaning,
        )

    def subsets(self, model: str) -> list[str]:
        """The values of the wildcard `modalities` that a model is trained with."""
        names = sorted(self.tables.modalities)
        if not (names and MODELS[model].sees_stimulus):
            return ["all"]
        if model not in self.config.ablated:
            # The report opens with the movie's share of the best model, which this is likely to be.
            likely_best = model == "neuroworld-plus" and self.config.ablate is None
            return ["all", "none"] if likely_best else ["all"]
        sizes = range(1, len(names)) if len(names) <= MAX_EXHAUSTIVE else (1, len(names) - 1)
        return ["all", *("+".join(c) for size in sizes for c in combinations(names, size)), "none"]

    def fits(self, ablations: bool) -> list[dict[str, Any]]:
        """Every combination of split, model, modalities and random seed that is scored."""
        return [
            {"split": split, "model": model, "seed": seed, "modalities": modalities}
            for split in self.splits
            for model in self.config.models
            for modalities in (self.subsets(model) if ablations else ["all"])
            for seed in self.config.seeds
        ]

    def fit(self, model: str, modalities: str, seed: int | str, stage: str | None = None) -> Fit:
        """With a `stage`, only its settings, so that those of a later one do not rerun it."""
        chosen = {"all": self.tables.modalities, "none": ()}.get(modalities, modalities.split("+"))
        values = self.config.model_settings.of(model).model_dump(include={stage} if stage else None)
        return Fit(model=model, seed=int(seed), modalities=tuple(chosen), settings=values)

    @property
    def folds(self) -> list[list[str]]:
        """The subjects who are left out in turn; none without `leave_out`, or a second subject."""
        subjects, settings = list(self.subjects.values()), self.config.leave_out
        count = min(settings.folds, len(subjects)) if settings and len(subjects) > 1 else 0
        return [subjects[fold::count] for fold in range(count)]

    def description(self) -> dict[str, Any]:
        """What a model folder records of the study, beyond what its weights tell."""
        parcellation = self.settings.parcellation.model_dump()
        if size := self.atlas.schaefer_size:
            parcellation["atlas"] = f"schaefer{size}"
        return {
            "data": self.data,
            "atlas": self.atlas.files[0].name if self.atlas.files else size and f"schaefer{size}",
            "from_images": bool(self.images),
            "parcellation": parcellation,
            "cleaning": self.settings.cleaning,
            "features": self.config.features.portable(),
        }


def checkpoints(studies: list[Study]) -> list[str]:
    """The sections of `features` whose pretrained model some study needs."""
    needed = {name for study in studies for name in study.backbones}
    texts = ((study, name) for study in studies for name in study.from_words)
    heard = any(not s.transcript for study, name in texts for s in study.tables.extracted(name))
    return sorted(needed | {"transcribe"} if heard else needed)


def _only(stimulus: Stimulus, *fields: str, **others: Any) -> Stimulus:
    """Only the fields that a job reads, so that a new split or group does not rerun it."""
    kept = {field: getattr(stimulus, field) for field in fields}
    return Stimulus(**{"name": stimulus.name, "group": "", **kept, **others})
