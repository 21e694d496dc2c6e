"""Settings for Neurosynth decoding."""

from typing import Literal, Self

from pydantic import (
    DirectoryPath,
    Field,
    FilePath,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from neuroworld.settings import Settings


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
