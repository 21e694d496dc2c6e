"""The config file, typed and validated before any job starts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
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

from neuroworld.datasets.settings import Dataset
from neuroworld.errors import InputError, raise_faults
from neuroworld.models.catalogue import MODELS, ModelSettings
from neuroworld.settings import Compute, Settings, suggest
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


def _known_model(name: str) -> str:
    if name not in MODELS:
        raise ValueError(f"unknown model '{name}': {suggest(name, MODELS)}")
    return name


Model = Annotated[str, AfterValidator(_known_model)]
Name = Annotated[str, StringConstraints(min_length=1)]


class LeaveOut(Settings):
    """Retrain the world models without some subjects, then adapt to them and score them."""

    folds: int = Field(default=4, ge=2)
    """Each subject is left out once, and each fold costs one training of each world model."""
    minutes: tuple[NonNegativeFloat, ...] = Field(default=(0, 2, 5, 15, 30, 60), min_length=1)
    """Amounts of a new person's own data. Those that they do not have are skipped."""


class Config(Settings):
    results: Path = Path("results")
    """The folder for all outputs."""
    datasets: dict[Name, Dataset] = Field(min_length=1)
    """The studies, under any names."""
    features: Extraction = Extraction()
    models: tuple[Model, ...] = Field(
        default=("neuroworld", "neuroworld-plus", "persistence", "ar", "arx"), min_length=1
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
        message += f", but it is {fault['input']!r}"
    return ": ".join(part for part in (source, place, message) if part)
