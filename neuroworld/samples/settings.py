"""Settings for splitting a study and for scaling its features."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from neuroworld.artefacts.rows import PARTITIONS, Partition, Stimulus, Viewing
from neuroworld.fmri.settings import Cleaning
from neuroworld.settings import Settings

CV = "cv"
MIN_GROUPS = 5  # with fewer, whole groups cannot make an 80/20 split

Share = Annotated[float, Field(gt=0, lt=1)]


class Holdout(Settings):
    """A named split, as shell-style patterns over stimulus names."""

    test: tuple[str, ...] = Field(min_length=1)
    train: tuple[str, ...] = ("*",)
    """The training side, less whatever shares a group with `test`. Other stimuli are left out."""


class Splitting(Settings):
    seed: NonNegativeInt = 0
    test_share: Share = 0.2
    """For `random`."""
    val_share: Share = 0.15
    """Of the training side."""
    folds: int = Field(default=5, ge=2, le=100)
    """For `cv`. A study that is split by groups has at most one fold for each."""


def fold_names(groups: Iterable[str], settings: Splitting) -> list[str]:
    """The splits that make up `cv`."""
    count = len(set(groups))
    folds = min(settings.folds, count) if count >= MIN_GROUPS else settings.folds
    return [f"{CV}/fold-{fold + 1}" for fold in range(folds)]


class Scaling(Settings):
    components: PositiveInt | Literal["auto", "all"] = "auto"
    """Principal components kept per layer group. `auto` follows the length of the training film."""


class Assembly(Settings):
    """All that decides a split's samples, apart from the series and features themselves."""

    split: str
    viewings: tuple[Viewing, ...]
    stimuli: dict[str, Stimulus]
    modalities: tuple[str, ...] = ()
    from_words: tuple[str, ...] = ("text",)  # the modalities that end with the last word
    lag_tr: int
    holdout: Holdout | None = None
    splitting: Splitting = Splitting()
    scaling: Scaling = Scaling()
    cleaning: Cleaning = Cleaning()

    @property
    def partitions(self) -> tuple[Partition, ...]:
        """`cv` is tested in its folds. By that name it is the fit on everything."""
        return PARTITIONS[:2] if self.split == CV else PARTITIONS
