"""Download studyforrest at its pinned commits, and write it as parcel arrays and events tables."""

import shutil
import tarfile
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd

from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.datasets.forrest_events import annotation_events
from neuroworld.datasets.forrest_files import (
    ANNOTATIONS,
    RUNS,
    SERIES,
    SUBJECTS,
    VOLUMES,
    events_file,
    series_file,
    upstream_files,
    upstream_series,
)
from neuroworld.errors import InputError

# Both repositories keep their text files in git itself, so GitHub's archives hold the content.
ARCHIVE = "https://github.com/psychoinformatics-de/{repository}/archive/{commit}.tar.gz"
COMMITS = {
    SERIES: "9f0f805d39506f89aabbb51bee831799b1f37136",
    ANNOTATIONS: "155097f944f9dc5a8790dd9148016508ab8b18ad",
}
LABELS = np.arange(1, 279)


def download(upstream: Path) -> None:
    """Keep the files that are needed; a repository that is already there is skipped."""
    for repository, commit in COMMITS.items():
        needed = (name for name in upstream_files(SUBJECTS) if name.startswith(f"{repository}/"))
        wanted = {name.partition("/")[2]: upstream / name for name in needed}
        if all(path.exists() for path in wanted.values()):
            continue
        url = ARCHIVE.format(repository=repository, commit=commit)
        try:
            with urlopen(url, timeout=60) as reply, tarfile.open(fileobj=reply, mode="r|gz") as tar:
                for member in tar:
                    name = member.name.partition("/")[2]
                    if name in wanted and member.isfile() and (content := tar.extractfile(member)):
                        with atomic(wanted.pop(name)) as scratch, scratch.open("wb") as file:
                            shutil.copyfileobj(content, file)
            if wanted:
                raise tarfile.ReadError(f"it lacks {next(iter(wanted))}")
        except (OSError, HTTPException, tarfile.TarError) as error:
            raise InputError(
                f"{url} could not be downloaded ({error}). Run the `fetch` target where there is a "
                "network, or clone both repositories into one folder and name it as `root`."
            ) from error


def write_study(upstream: Path, subjects: Sequence[str], source: Path) -> None:
    """Write every file that the layout's rows name."""
    write_tsv(source / "parcels.tsv", pd.DataFrame({"id": LABELS}))
    for run in RUNS:
        for modality, events in annotation_events(upstream, run).items():
            with atomic(events_file(source, modality, run)) as scratch:
                events.round(9).to_csv(scratch, sep="\t", index=False, na_rep="n/a")
        for subject in subjects:
            with atomic(series_file(source, subject, run)) as scratch:
                np.save(scratch, _series(upstream / upstream_series(subject, run), VOLUMES[run]))


def _series(path: Path, volumes: int) -> np.ndarray:
    """Volumes by all labels, with NaN for those that this subject lacks."""
    try:
        table = pd.read_csv(path, dtype=np.float32).rename(columns=int)
        if len(table) != volumes or table.isna().any(axis=None):
            raise ValueError(f"it does not have {volumes} full rows")
    except ValueError as error:
        raise InputError(f"{path} is not the upstream file ({error}). Fetch it again.") from error
    return table.reindex(columns=LABELS).to_numpy(np.float32)
