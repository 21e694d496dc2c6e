"""Settings for parcellating and cleaning BOLD."""

import re
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from neuroworld.artefacts.rows import Scan
from neuroworld.settings import Settings

SCHAEFER = {f"schaefer{size}": size for size in range(100, 1001, 100)}
Strategy = Literal["basic", "simple", "scrubbing", "compcor", "none"]


class Parcellation(Settings):
    atlas: str | tuple[str, str] = "schaefer1000"
    """`schaefer100` to `schaefer1000`, the path of a label image, or a left and a right path."""
    labels: Path | None = None
    """The atlas's label table: `id`, and optionally `name`, `network` and `hemisphere`."""
    atlas_space: str | None = None
    """The template of your own volume atlas, when its file name does not say."""
    mesh: tuple[Path, Path] | None = Field(default=None, exclude=True)
    """Left and right surfaces to draw your own atlas on, unless it is on fs_LR 32k or fsaverage."""
    min_coverage: float = Field(default=0.5, ge=0, le=1)
    """A parcel with data in a smaller share of its voxels or vertices is masked in that run."""
    confounds: Strategy | tuple[str, ...] = "basic"
    """A strategy or a list of columns. `basic` is six motion, white matter and CSF."""
    global_signal: bool = False
    """Add the global signal to the confounds."""
    max_fd_mm: PositiveFloat | None = None
    """Censor volumes with a larger framewise displacement. `scrubbing` defaults to 0.5."""
    max_std_dvars: PositiveFloat | None = None
    """Censor volumes with a larger standardised DVARS. `scrubbing` defaults to 1.5."""

    @field_validator("atlas")
    @classmethod
    def _name_or_file(cls, atlas: str | tuple[str, str]) -> str | tuple[str, str]:
        if isinstance(atlas, str) and atlas not in SCHAEFER and not re.search(r"[./]", atlas):
            raise ValueError(f"'{atlas}' is neither a file nor one of {', '.join(SCHAEFER)}")
        return atlas

    @field_validator("mesh")
    @classmethod
    def _existing(cls, mesh: tuple[Path, Path] | None) -> tuple[Path, ...] | None:
        if absent := [path for path in mesh or () if not path.expanduser().is_file()]:
            raise ValueError(f"there is no file {absent[0]}. Name a left and a right surface")
        return mesh and tuple(path.expanduser() for path in mesh)

    @property
    def motion_limits(self) -> dict[str, float]:
        """By the column of the confounds table."""
        scrubbing = self.confounds == "scrubbing"
        limits = {
            "framewise_displacement": self.max_fd_mm or (0.5 if scrubbing else None),
            "std_dvars": self.max_std_dvars or (1.5 if scrubbing else None),
        }
        return {name: limit for name, limit in limits.items() if limit}

    @property
    def schaefer_size(self) -> int | None:
        """The number of parcels, when the atlas is given by name."""
        return SCHAEFER.get(str(self.atlas))

    @property
    def atlas_files(self) -> tuple[Path, ...]:
        """The user's own atlas; empty when the atlas is given by name."""
        names = (self.atlas,) if isinstance(self.atlas, str) else self.atlas
        return () if self.schaefer_size else tuple(Path(name).expanduser() for name in names)


class Cleaning(Settings):
    mode: Literal["auto", "past-only", "whole-run", "scale"] = "auto"
    """`auto` only scales cleaned arrays, and is otherwise `past-only`. `whole-run` looks ahead."""
    high_pass_hz: NonNegativeFloat = 0.01


class AtlasSource(Settings):
    """What a study's parcel table and atlas files are made from. It is no part of the config."""

    files: tuple[Path, ...] = ()  # the user's own atlas
    schaefer_size: int | None = None
    spaces: dict[str, bool] = {}  # to fetch Schaefer's in, and whether a run is known to be in each
    labels: Path | None = None
    labels_give_order: bool = False
    columns: tuple[list[int], tuple[str, ...] | None] = ([], None)  # an array's ids and names
    example: Scan | None = None  # an array whose columns could not be read while planning
