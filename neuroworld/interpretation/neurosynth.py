"""A literature in Neurosynth's format: studies, their peaks and the weights of their terms."""

import hashlib
import io
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from nimare.extract import fetch_neurosynth
from nimare.utils import tal2mni
from scipy import sparse

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import copy_file
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.errors import InputError
from neuroworld.fmri.schaefer import schaefer_volume
from neuroworld.interpretation.terms import v7_files
from neuroworld.settings import Job

V7_STUDIES, V7_TERMS = 14_371, 3_228


@dataclass(frozen=True)
class Literature:
    """S studies with K peaks in all, and T terms."""

    peaks_mm: np.ndarray  # (K, 3) in MNI space
    peak_study: np.ndarray  # (K,) row of each peak's study
    weights: sparse.csc_array  # (S, T)
    terms: tuple[str, ...]


def check_v7(files: Mapping[str, Path], vocabulary: str) -> None:
    """Refuse empty or truncated files, and the sample that NiMARE ships under the same names."""
    shape = read_literature(files).weights.shape
    terms = V7_TERMS if vocabulary == "terms" else int(vocabulary.removeprefix("LDA"))
    if shape != (V7_STUDIES, terms):
        raise InputError(
            f"{files['features']} has {shape[0]:,} studies by {shape[1]:,} terms, but Neurosynth "
            f"v7 has {V7_STUDIES:,} by {terms:,}. It may be a sample; download the full files."
        )


def read_literature(files: Mapping[str, Path]) -> Literature:
    """Talairach peaks are converted; those of unknown space are left, as NiMARE leaves them."""
    with _reading(files["metadata"]) as path:
        studies = pd.read_csv(path, sep="\t", usecols=["id", "space"], dtype=str)
    with _reading(files["coordinates"]) as path:
        peaks = pd.read_csv(path, sep="\t", usecols=["id", *"xyz"], dtype={"id": str})
    with _reading(files["features"]) as path:
        weights = sparse.csc_array(sparse.load_npz(path))
    with _reading(files["vocabulary"]) as path:
        terms = tuple(path.read_text(encoding="utf-8").splitlines())
    if weights.shape != (len(studies), len(terms)):
        raise InputError(
            f"{files['features']} has {weights.shape[0]:,} studies by {weights.shape[1]:,} terms, "
            f"but the files beside it list {len(studies):,} by {len(terms):,}. One of them is a "
            "sample, cut short or of another version; download them all again."
        )
    rows = pd.Index(studies["id"]).get_indexer(peaks["id"])
    peaks_mm, rows = peaks[[*"xyz"]].to_numpy(float)[rows >= 0], rows[rows >= 0]
    talairach = (studies["space"] == "TAL").to_numpy()[rows]
    peaks_mm[talairach] = tal2mni(peaks_mm[talairach])
    return Literature(peaks_mm, rows, weights, terms)


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, EOFError, ValueError, BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is missing, empty or damaged ({error}). Delete it and download it again."
        ) from error


# Pacella et al. 2024. The list has no licence to redistribute, so it comes from its source.
TERMS_URL = (
    "https://raw.githubusercontent.com/vale-pak/BCS/"
    "cf09904c870de5e1458459426659e59f23831c66/BCS_3D.csv"
)
TERMS_SHA256 = "ca5f3ee4c8f5b32bf14994a32d2d1715510eb6e46a5bbd1c94b735741faf43ce"
WITHOUT = "or set decoding.enabled to false."


def download_neurosynth(folder: Path, vocabulary: str) -> dict[str, Path]:
    """Fetch into scratch space, since NiMARE would take a failed download for a cached one."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fetch_neurosynth downloads a frozen")
        try:
            fetch_neurosynth(scratch, version="7", return_type="files", vocab=vocabulary)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"Neurosynth could not be downloaded ({error}). Run the `fetch` target where there "
                f"is a network, point decoding.neurosynth at a folder with its files, {WITHOUT}"
            ) from error
        files = v7_files(Path(scratch, "neurosynth"), vocabulary)
        check_v7(files, vocabulary)
        return {role: file.replace(folder / file.name) for role, file in files.items()}


def download_terms() -> list[str]:
    """The 506 default terms."""
    remedy = f"Run the `fetch` target again, give your own list as decoding.terms, {WITHOUT}"
    try:
        with urlopen(TERMS_URL, timeout=60) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise InputError(f"{TERMS_URL} could not be downloaded ({error}). {remedy}") from error
    if hashlib.sha256(content).hexdigest() != TERMS_SHA256:
        raise InputError(f"{TERMS_URL} arrived with the wrong checksum. {remedy}")
    return list(pd.read_csv(io.BytesIO(content))["Functions"].str.replace("_", " "))


def fetch_sources(
    parcels: int,
    vocabulary: str,
    default_terms: bool,
    local: dict[str, Path],
    sources: Path,
    job: Job,
) -> None:
    """Gather Neurosynth, unless the user has it `local`, the default terms and the volume atlas."""
    folder = sources.parent
    if local:
        check_v7(local, vocabulary)
    files = {role: copy_file(file, folder / file.name) for role, file in local.items()}
    files = files or download_neurosynth(folder, vocabulary)
    if default_terms:
        files["terms"] = folder / "default_terms.tsv"
        write_tsv(files["terms"], pd.DataFrame({"term": download_terms()}))
    # In the template of NiMARE's mask, whichever space the study's BOLD is in.
    files["atlas"] = copy_file(schaefer_volume(parcels, "MNI152NLin6Asym"), folder / "atlas.nii.gz")
    write_manifest(sources, files, job.provenance)
