"""The `alice` layout: six language regions of people who heard a story, and its timed words."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroworld.artefacts.manifest import write_folder_manifest
from neuroworld.artefacts.rows import Scan, Stimulus, Viewing
from neuroworld.artefacts.store import atomic
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.downloads import download
from neuroworld.errors import InputError, listing, reading
from neuroworld.settings import Job
from neuroworld.stimuli.transcripts import read_words

URL = "https://raw.githubusercontent.com/daandouwe/Thesis/ec54039b6ac5ad7bf8c81b91768108e5be5c1ce0"
SERIES = "brain-data/syntax-in-rnng/alice_data_shared/10mm/{}-timecourses.txt"
WORDS = "brain-data/syntax-in-rnng/alice_stim_shared/DownTheRabbitHoleFinal_exp120_pad_1.TextGrid"
SHA256 = "e939c4f8899beccbef3c29362e29aa4fcf98e8e551e9a32096524266df028837"  # of all, joined
REMEDY = "Run `fetch` where there is a network, or name a copy of the repository as `root`."
SUBJECTS = tuple(f"s{n}" for n in (18, 22, 23, 24, 26, 28, 30, 31, *range(35, 54)))  # s33 is empty
REGIONS = ("LATL", "RATL", "LPTL", "LIPL", "LPreM", "LIFG")
VOLUMES, TR_S = 362, 2.0
START_S = 20.0  # of the series, in the time of the TextGrid


def upstream_files(subjects: Iterable[str]) -> list[str]:
    return [WORDS, *map(SERIES.format, subjects)]


def read(settings: Dataset, folder: Path, faults: list[str]) -> Tables:
    source, subjects = folder / "source", settings.chosen(SUBJECTS, faults)
    files = [settings.root_folder / name for name in upstream_files(subjects) if settings.root]
    if missing := [path for path in files if not path.is_file()]:
        raise InputError(
            f"root: these upstream files are not there: {listing(missing, 5)}. Point `root` at the "
            "folder that holds `brain-data`, or remove it to download them."
        )
    same: dict[str, Any] = {
        "run": "1",
        "stimulus": "alice",
        "tr_s": TR_S,
        "duration_s": VOLUMES * TR_S,
    }
    scans = {subject: Scan(bold=(source / f"bold/{subject}.npy",)) for subject in subjects}
    return Tables(
        tuple(Viewing(subject=name, scan=scan, onset_s=0, **same) for name, scan in scans.items()),
        {"alice": Stimulus(name="alice", group="alice", transcript=source / "words.tsv")},
        parcels=source / "parcels.tsv",
        generator="datasets.alice:prepare",
        upstream=tuple(files),
    )


def prepare(settings: Dataset, manifest: Path, job: Job) -> None:
    """Download the study, unless the user has it, and write every file that the rows name."""
    source = manifest.parent
    upstream = settings.root_folder if settings.root else fetch(source / "upstream")
    parcels = pd.DataFrame({"id": range(1, len(REGIONS) + 1), "name": REGIONS})
    write_tsv(source / "parcels.tsv", parcels)
    words = [
        (w.text, w.onset_s - START_S, w.end_s - w.onset_s) for w in read_words(upstream / WORDS)
    ]
    write_tsv(source / "words.tsv", pd.DataFrame(words, columns=["word", "onset", "duration"]))
    for subject in settings.chosen(SUBJECTS, []):
        with reading(path := upstream / SERIES.format(subject), f"table of {VOLUMES} volumes"):
            series = np.loadtxt(path, np.float32).reshape(VOLUMES, len(REGIONS))
        with atomic(source / f"bold/{subject}.npy") as scratch:
            np.save(scratch, series)
    write_folder_manifest(manifest, ["*.tsv", "bold/*"], job.provenance)


def fetch(upstream: Path) -> Path:
    paths = [download(f"{URL}/{n}", upstream / n, None, REMEDY) for n in upstream_files(SUBJECTS)]
    if hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest() != SHA256:
        raise InputError(f"{upstream} has the wrong checksum. Delete it. {REMEDY}")
    return upstream
