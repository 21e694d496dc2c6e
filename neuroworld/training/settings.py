"""Settings of the training loop, and of a causal transformer."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from neuroworld.settings import Settings

Probability = Annotated[float, Field(ge=0, lt=1)]
Size = PositiveInt | Literal["auto"]


class Schedule(Settings):
    """AdamW with a linear warm-up and a cosine decay; the epoch best on `val` is kept."""

    epochs: NonNegativeInt
    learning_rate: PositiveFloat
    warmup_steps: NonNegativeInt = 100
    batch_size: PositiveInt = 16
    weight_decay: NonNegativeFloat = 0.01
    patience: PositiveInt | None = None
    """Stop after this many epochs with no gain on `val`; by default the schedule runs out."""


class Transformer(Settings):
    width: Size = "auto"
    """`auto` follows the amount of training data."""
    blocks: PositiveInt = 2
    heads: PositiveInt = 4
    dropout: Probability = 0.1

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width != "auto" and self.width % (2 * self.heads):
            raise ValueError("`width` must be a multiple of twice `heads`")
        return self
