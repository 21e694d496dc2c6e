"""The catalogue of layouts, and the settings of one data set."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from neuroworld.fmri.settings import Cleaning, Parcellation
from neuroworld.samples.settings import Holdout, Scaling, Splitting
from neuroworld.settings import Settings, suggest


class Layout(NamedTuple):
    keys: tuple[str, ...] = ()  # settings that only some layouts read
    needs_root: bool = True  # a study that is downloaded or simulated needs none
    marks: tuple[str, ...] = ()  # patterns, any of which shows that a folder has this layout


LAYOUTS = {  # each is the module of that name in this package; a folder has the first that it fits
    "table": Layout(("space", "slice_time_s"), marks=("runs.[tc]sv",)),
    "algonauts": Layout(("tasks",), marks=("fmri/sub-*/func/*.h5",)),
    "cinebrain": Layout(("space",), marks=("videos/00????.mp4", "clips/00????.mp4")),
    "studyforrest": Layout(needs_root=False, marks=("studyforrest-data-aggregate",)),
    "alice": Layout(needs_root=False, marks=("brain-data/syntax-in-rnng",)),
    "fmriprep": Layout(
        ("space", "slice_time_s", "tasks", "bids", "stimuli"),
        marks=("sub-*/func/*_desc-*", "sub-*/ses-*/func/*_desc-*"),
    ),
    "simulated": Layout(("simulation",), needs_root=False),
}


class Simulation(Settings):
    subjects: PositiveInt = 4
    movies: PositiveInt = 10
    movie_s: float = Field(default=60.0, ge=4, le=86_400)
    tr_s: PositiveFloat = 1.0
    planted_variance: float = Field(default=0.5, ge=0, lt=1)
    """The share of a responding parcel's variance that follows the movie; 0 gives a null study."""
    seed: NonNegativeInt = 0


Names = Annotated[tuple[str, ...], Field(min_length=1)]


class Dataset(Settings):
    layout: Literal[tuple(LAYOUTS)]  # type: ignore[valid-type]
    root: Path | None = None
    """The study's folder. An open data set is downloaded when there is none."""
    bids: Path | None = None
    """For `fmriprep`: the raw BIDS folder, with events and stimuli. By default the one above."""
    stimuli: Path | None = None
    """For `fmriprep`: a stimuli.tsv with groups, splits or other files for each `stim_file`."""
    tasks: Names | None = None
    """For `fmriprep`, BIDS task labels; for `algonauts`, `friends` or `movie10`. By default all."""
    space: str | None = None
    """The space to use where a run has several, and the space of runs that name none."""
    partial: bool = False
    """Leave out runs whose files are not there, as in a partial download, instead of stopping."""
    tr: PositiveFloat | None = None
    """Seconds, for runs that have it in neither the table nor a sidecar."""
    slice_time_s: NonNegativeFloat | None = None
    """The time in a volume that slices were corrected to, for runs with no `StartTime`."""
    end_slack_s: NonNegativeFloat = 0
    """How far a scan may end from its last clip, if over 30 s later or 5 s sooner."""
    lag_tr: NonNegativeInt | None = None
    """By default 4.5 s in whole volumes."""
    subjects: Names | None = None
    """By default all. Put quotes round a name made of digits, such as `"01"`."""
    modalities: tuple[str, ...] | None = None
    """By default every one that some stimulus has. `[]` forecasts from the fMRI alone."""
    splits: Names | None = None
    """`cv`, `given`, `random` or a hold-out's name. By default `given`, or else `random`."""
    holdouts: dict[str, Holdout] = {}
    simulation: Simulation = Simulation()
    splitting: Splitting = Splitting()
    scaling: Scaling = Scaling()
    parcellation: Parcellation = Parcellation()
    cleaning: Cleaning = Cleaning()

    @model_validator(mode="after")
    def _check_layout_keys(self) -> Self:
        if self.root is None and LAYOUTS[self.layout].needs_root:
            raise ValueError(f"the {self.layout} layout needs `root`; set it to the study's folder")
        for key in (key for layout in LAYOUTS.values() for key in layout.keys):
            default = Dataset.model_fields[key].default
            if key not in LAYOUTS[self.layout].keys and getattr(self, key) != default:
                raise ValueError(f"the {self.layout} layout has no use for `{key}`; remove it")
        return self

    @property
    def root_folder(self) -> Path:
        """`root` as an absolute path."""
        return absolute(self.root or Path())

    def chosen(self, subjects: Iterable[str], faults: list[str]) -> list[str]:
        """Those of a study's subjects that `subjects` keeps; an unknown name is a fault."""
        known = sorted(set(subjects))
        unknown = [name for name in self.subjects or () if known and name not in known]
        faults += [f"subjects: there is no '{s}': {suggest(s, known)}" for s in unknown]
        return [name for name in known if name in (self.subjects or known)]


def absolute(path: Path) -> Path:
    return path.expanduser().resolve()
