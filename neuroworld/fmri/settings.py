"""Settings for parcellating and cleaning BOLD."""

from typing import Literal

from pydantic import NonNegativeFloat

from neuroworld.settings import Settings


class Parcellation(Settings):
    atlas: str = "schaefer1000"


class Cleaning(Settings):
    mode: Literal["auto", "past-only", "whole-run", "scale"] = "auto"
    """`auto` scales parcel arrays and cleans images past-only. `whole-run` sees the future."""
    high_pass_hz: NonNegativeFloat = 0.01
