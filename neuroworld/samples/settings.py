"""Settings for splitting a study and for scaling its features."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.fmri.settings import Cleaning
from neuroworld.settings import Settings

Share = Annotated[float, Field(gt=0, lt=1)]


class Holdout(Settings):
    """A named split, as shell-style patterns over stimulus names."""

    test: tuple[str, ...] = Field(min_length=1)
    train: tuple[str, ...] = ("*",)
    """The training side, less whatever shares a group with `test`. Other stimuli are left out."""


class Splitting(Settings):
    seed: NonNegativeInt = 0
    test_share: Share = 0.2
    val_share: Share = 0.15
    """Of the training side."""


class Scaling(Settings):
    components: PositiveInt | Literal["auto", "all"] = "auto"
    """Principal components kept per layer group. `auto` follows the length of the training film."""


class Assembly(Settings):
    """All that decides a split's samples, apart from the series and features themselves."""

    split: str
    viewings: tuple[Viewing, ...]
    stimuli: dict[str, Stimulus]
    modalities: tuple[str, ...] = ()
    lag_tr: int
    holdout: Holdout | None = None
    splitting: Splitting = Splitting()
    scaling: Scaling = Scaling()
    cleaning: Cleaning = Cleaning()
