"""The rows of the two tables that every layout yields."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

Partition = Literal["train", "val", "test"]
PARTITIONS: tuple[Partition, ...] = ("train", "val", "test")


class Row(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Scan(Row):
    """Where one BOLD run is stored. Paths are absolute."""

    bold: tuple[Path, ...]  # one file, or the left and right files of a surface pair
    key: str | None = None  # the data set inside an HDF5 file
    volume_files: tuple[int, int] | None = None  # `bold` is a folder of <i>.npy, i in this range
    space: str | None = None
    mask: Path | None = None
    confounds: Path | None = None
    censor: Path | None = None

    @property
    def bold_files(self) -> tuple[Path, ...]:
        """Of a folder with one file a volume, only the first and the last."""
        if self.volume_files is None:
            return self.bold
        first, stop = self.volume_files
        return (self.bold[0] / f"{first}.npy", self.bold[0] / f"{stop - 1}.npy")

    @property
    def beside(self) -> tuple[Path, ...]:
        """Files that no row names, but that are read if they lie beside one that it does."""
        found = [
            outliers_beside(self.bold[0]),
            self.confounds and self.confounds.with_suffix(".json"),
        ]
        for path in filter(None, (*self.bold, self.mask)):
            if split := re.fullmatch(r"(.+)\.(img|BRIK)(\.gz)?", path.name):
                found += [path.with_name(split[1] + ending) for ending in (".hdr", ".mat", ".HEAD")]
        return tuple(path for path in found if path and path.is_file())

    @property
    def files(self) -> tuple[Path, ...]:
        named = filter(None, (self.mask, self.confounds, self.censor))
        return (*self.bold_files, *named, *self.beside)


def outliers_beside(bold: Path) -> Path | None:
    """Where XCP-D lists the volumes of a run that it deleted or interpolated."""
    stem = re.split(r"_(?:hemi|space|atlas|seg|res|den|stat|desc)-", bold.name)[0]
    return bold.with_name(f"{stem}_outliers.tsv") if stem.startswith("sub-") else None


class Viewing(Row):
    """One row of runs.tsv. Viewings with the same subject and run share one scan."""

    subject: str
    run: str  # unique within a subject, so it carries the session where that is needed
    stimulus: str
    scan: Scan
    tr_s: float
    onset_s: float | None = None  # when playback began, from the start of volume 0
    stimulus_start_s: float | None = None
    duration_s: float | None = None
    start_time_s: float = 0.0  # slice-timing reference within a volume: BIDS `StartTime`


class Stimulus(Row):
    """One row of stimuli.tsv. Paths are absolute."""

    name: str
    group: str
    split: Partition | None = None
    video: tuple[Path, ...] = ()  # several clips are played one after another
    audio: tuple[Path, ...] = ()  # the video's files, unless the table names others
    clip_s: float | None = None  # the length at which each of several clips is cut
    audio_track: int | None = None
    transcript: Path | None = None
    events: dict[str, Path] = {}  # annotation tables, by modality
    features: dict[str, Path] = {}  # ready-made streams, by modality
    features_hz: float | None = None
    length_s: float | None = None  # as the user states it; it is only checked against
