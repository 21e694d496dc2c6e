"""The config file, typed and validated before any job starts."""

import os
import reprlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    DirectoryPath,
    Field,
    FilePath,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from neuroworld.artefacts.store import slug
from neuroworld.artefacts.user_table import read_text
from neuroworld.datasets.settings import Dataset
from neuroworld.errors import InputError, raise_faults
from neuroworld.models.catalogue import MODELS, ModelSettings
from neuroworld.settings import Compute, Settings, suggest
from neuroworld.stimuli.checkpoints import with_inputs
from neuroworld.stimuli.settings import Extraction


class Decoding(Settings):
    """The config's `decoding` section."""

    enabled: bool = True
    """`false` draws the gain maps without terms, and downloads no literature."""
    vocabulary: Literal["terms", "LDA50", "LDA100", "LDA200", "LDA400"] = "terms"
    """Neurosynth's terms, or one of its sets of topics."""
    terms: FilePath | None = None
    """A table with a `term` column. By default the 506 of Pacella et al. 2024, or every topic."""
    table: FilePath | None = None
    """Ready term maps, in place of Neurosynth: a `term` column and a column per parcel id."""
    neurosynth: DirectoryPath | None = None
    """A folder that already holds the Neurosynth v7 files, so that they are not downloaded."""
    min_weight: PositiveFloat | None = None
    """The weight at which a study uses a term: by default 0.001, or 0.05 for topics."""
    min_z: NonNegativeFloat = 3.4
    """Term maps keep the voxels above this association z."""
    spins: PositiveInt | None = None
    """By default enough for a single term to pass (10,120 for 506), and at least 1,000."""
    fdr: float = Field(default=0.05, gt=0, lt=1)
    seed: NonNegativeInt = 0

    @property
    def weight_threshold(self) -> float:
        return self.min_weight or (0.001 if self.vocabulary == "terms" else 0.05)

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.table and (self.terms or self.neurosynth or self.vocabulary != "terms"):
            raise ValueError(
                "`table` replaces Neurosynth; remove it, or `terms`, `vocabulary` and `neurosynth`"
            )
        return self


MAX_DEPTH, MAX_VALUES, MAX_BYTES = 20, 100_000, 500_000


def _known_model(name: str) -> str:
    if name not in MODELS:
        raise ValueError(f"unknown model '{name}': {suggest(name, MODELS)}")
    return name


def _results_folder(path: Path) -> Path:
    path = Path(os.path.expanduser(path))  # noqa: PTH111  # Path's method raises on an unknown user
    if set("{}") & set(str(path.absolute())) or str(path).startswith("~"):
        raise ValueError(f"'{path.absolute()}' has braces or an unknown ~user; name another folder")
    return path


def _is_plain(name: str) -> bool:
    return all(c.isalnum() or c in "_-. " for c in name) and name[:1].isalnum()


Model = Annotated[str, AfterValidator(_known_model)]
Name = Annotated[str, StringConstraints(min_length=1)]


class LeaveOut(Settings):
    """Retrain the world models without some subjects, then adapt to them and score them."""

    folds: int = Field(default=4, ge=2)
    """Each subject is left out once, and each fold costs one training of each world model."""
    minutes: tuple[NonNegativeFloat, ...] = Field(default=(0, 2, 5, 15, 30, 60), min_length=1)
    """Amounts of a new person's own data. Those that they do not have are skipped."""


class Config(Settings):
    results: Annotated[Path, AfterValidator(_results_folder)] = Path("results")
    """The folder for all outputs."""
    datasets: dict[Name, Dataset] = Field(min_length=1)
    """The studies, under any names."""
    features: Annotated[Extraction, BeforeValidator(with_inputs)] = Extraction()
    models: tuple[Model, ...] = Field(
        default=("neuroworld-plus", "neuroworld", "persistence", "ar", "arx"), min_length=1
    )
    """Any of these, and `linear`, `tribe`, `mirage` and `brainvista`."""
    model_settings: ModelSettings = ModelSettings()
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0,), min_length=1)
    """Each model is trained once with each."""
    horizons: tuple[PositiveInt, ...] = Field(default=(20,), min_length=1)
    """Steps per rollout. Figures and Table 2 use the first."""
    prefix_tr: PositiveInt = 1
    """Observed volumes that start a rollout."""
    ablate: tuple[Model, ...] | None = None
    """Models that are retrained on subsets of the modalities; by default the first."""
    interpret: Model | None = None
    """The model that the figures show; by default the first."""
    leave_out: LeaveOut | None = None
    """`{}`, or its settings, adds the leave-subjects-out experiment to `all`."""
    decoding: Decoding = Decoding()
    compute: Compute = Compute()

    @property
    def ablated(self) -> tuple[str, ...]:
        return self.models[:1] if self.ablate is None else self.ablate

    @property
    def interpreted(self) -> str:
        return self.interpret or self.models[0]

    @property
    def cache_folder(self) -> Path:
        return (self.features.cache or self.results / "feature_cache").expanduser()

    @property
    def input_paths(self) -> list[Path]:
        """The user's files and folders that the config itself names."""
        named = [self.decoding.terms, self.decoding.table, self.decoding.neurosynth]
        for study in self.datasets.values():
            parcellation = study.parcellation
            named += [study.root, study.bids, study.stimuli, parcellation.labels]
            named += [*parcellation.atlas_files, *(parcellation.mesh or ())]
        named += [Path(section.checkpoint) for section in self.features.pretrained.values()]
        return [path.expanduser() for path in named if path and path.expanduser().exists()]

    def folder_of(self, dataset: str) -> Path:
        """Named as the data set where that is a plain folder name, so that users find it."""
        return self.results / (dataset if _is_plain(dataset) else slug(dataset))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if len({name.casefold() for name in self.datasets}) < len(self.datasets):
            raise ValueError("two data sets' names differ only in case; rename one")
        for dataset, study in self.datasets.items():
            for name in study.holdouts:
                place = f"datasets.{dataset}.holdouts: '{name}'"
                if set("/\\{}") & set(name) or not name.strip(". "):
                    raise ValueError(f"{place} must name a folder; leave out slashes and braces")
                if name not in (study.splits or ()):
                    raise ValueError(f"{place} is not in `splits`; add it there, or remove it")
        return self

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        for name in (*self.ablated, self.interpreted):
            if name not in self.models:
                raise ValueError(f"'{name}' is in `ablate` or `interpret`; add it to `models`")
        if self.leave_out and not any(name.startswith("neuroworld") for name in self.models):
            raise ValueError("`leave_out` adapts a world model; add `neuroworld` to `models`")
        for key in ("models", "seeds", "horizons"):
            if len(set(values := getattr(self, key))) < len(values):
                raise ValueError(f"`{key}` lists a value twice; remove one")
        return self


def parse_config(values: Mapping[str, Any], source: str) -> Config:
    """Validate a config, listing all its faults together; `source` names the file."""
    try:
        return Config.model_validate(values)
    except ValidationError as invalid:
        raise_faults([_describe(fault, source) for fault in invalid.errors()])
        raise InputError(f"{source} is not a valid config.") from invalid


def _describe(fault: Mapping[str, Any], source: str) -> str:
    place = ".".join(map(str, fault["loc"]))
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        message = "this key is required; add it"
    elif fault["type"] != "value_error":
        message += f", but it is {reprlib.repr(fault['input'])}"
    return ": ".join(part for part in (source, place, message) if part)


def read_config(path: Path) -> dict[str, Any]:
    """A config file's values. Unlike Snakemake's reader, it names lines and repeated keys."""

    @cache
    def count(node: yaml.Node, depth: int = 0) -> int:
        """The values below a node, with every alias spelt out."""
        if depth > MAX_DEPTH:
            raise RecursionError
        if not isinstance(node, yaml.MappingNode):
            return 1 + sum(count(n, depth + 1) for n in node.value if isinstance(n, yaml.Node))
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if (name := str(key.value)) in lines:
                raise InputError(
                    f"{path}, line {key.start_mark.line + 1}: '{name}' is already set on line "
                    f"{lines[name]}. Join the two, or remove one."
                )
            lines[name] = key.start_mark.line + 1
        return 1 + sum(count(value, depth + 1) for _, value in node.value)

    try:
        if path.stat().st_size > MAX_BYTES:
            raise RecursionError
        text = read_text(path)
        text = text.replace("\t", " ") if path.suffix == ".json" else text
        if (root := yaml.compose(text)) and count(root) > MAX_VALUES:
            raise RecursionError
        values = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{path} is not valid YAML: {reason}") from error
    except RecursionError:
        raise InputError(
            f"{path} is past the limits of a config: {MAX_DEPTH} levels, {MAX_VALUES:,} values and "
            f"{MAX_BYTES // 1000} kB. Check that it is the right file."
        ) from None
    if not isinstance(values, dict):
        raise InputError(f"{path} holds no settings. Write a config with `neuroworld init`.")
    return values
