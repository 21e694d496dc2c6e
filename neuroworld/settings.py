"""The base of every settings class, and how a job is being run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, model_validator


def suggest(word: str, known: Iterable[str]) -> str:
    """A hint for a misspelt name: the nearest known one, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(word, names, n=1, cutoff=0.5)
    return f"did you mean '{nearest[0]}'?" if nearest else f"use one of: {', '.join(names)}"


class Settings(BaseModel):
    """Frozen, typed values; an unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            unknown = [str(key) for key in values if key not in known]
            if unknown:
                hints = (f"unknown key '{key}': {suggest(key, known)}" for key in unknown)
                raise ValueError(" ".join(hints))
        return values


class Compute(Settings):
    """How jobs run, not what they compute: changing these reruns nothing."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the backbones, and of training steps. `auto` is bfloat16 where the hardware has it."""
    extraction_batch: PositiveInt | None = None
    """Clips or windows per backbone call; by default it follows their size and the device."""
    checkpoint_every_s: PositiveFloat = 120.0


@dataclass(frozen=True)
class Job:
    """Given to a rule's function if it has a parameter `job`."""

    code: str = ""  # fingerprint of the function's code
    provenance: dict[str, Any] = field(default_factory=dict)  # for the headers of its outputs
    compute: Compute = field(default_factory=Compute)
