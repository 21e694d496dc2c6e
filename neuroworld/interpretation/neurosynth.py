"""A literature in Neurosynth's format: studies, their peaks and the weights of their terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from nimare.utils import tal2mni
from scipy import sparse

from neuroworld.artefacts.manifest import write_manifest
from neuroworld.artefacts.store import copy_file
from neuroworld.artefacts.tsv import write_tsv
from neuroworld.downloads import download
from neuroworld.errors import InputError, reading
from neuroworld.fmri.schaefer import schaefer_volume
from neuroworld.interpretation.terms import v7_files
from neuroworld.settings import Job

V7_STUDIES, V7_TERMS = 14_371, 3_228
V7_URL = (
    "https://raw.githubusercontent.com/neurosynth/neurosynth-data/"
    "209c33cd009d0b069398a802198b41b9c488b9b7/"
)
# By the end of the file's name. The other files have no known checksum, and pass `check_v7` alone.
V7_SHA256 = {
    "coordinates.tsv.gz": "17135be3e08a0ab045896c77217e8463086543a0817d52a6a88c8e32c1161616",
    "metadata.tsv.gz": "8acde7de2a14ee2a12b406e50a8805e83288b0bc78924ddb36879d496dfb757b",
    "terms_vocabulary.txt": "71c1858c5eb1bcc79854198bbca234569731efdc382c6205a9e46495379614af",
}
# Pacella et al. 2024. The list has no licence to redistribute, so it comes from its source.
TERMS_URL = (
    "https://raw.githubusercontent.com/vale-pak/BCS/"
    "cf09904c870de5e1458459426659e59f23831c66/BCS_3D.csv"
)
TERMS_SHA256 = "ca5f3ee4c8f5b32bf14994a32d2d1715510eb6e46a5bbd1c94b735741faf43ce"
REMEDY = (
    "Run the `fetch` target where there is a network, name your own files as decoding.neurosynth "
    "and decoding.terms, or set decoding.enabled to false."
)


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
    with reading(path := files["metadata"], "file of Neurosynth"):
        studies = pd.read_csv(path, sep="\t", usecols=["id", "space"], dtype=str)
    with reading(path := files["coordinates"], "file of Neurosynth"):
        peaks = pd.read_csv(path, sep="\t", usecols=["id", *"xyz"], dtype={"id": str})
    with reading(path := files["features"], "file of Neurosynth"):
        weights = sparse.csc_array(sparse.load_npz(path))
    with reading(path := files["vocabulary"], "file of Neurosynth"):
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


def fetch_sources(
    parcels: int | None,
    vocabulary: str,
    default_terms: bool,
    local: dict[str, Path],
    sources: Path,
    job: Job,
) -> None:
    """Gather Neurosynth, unless it is `local`, the default terms and Schaefer's volume."""
    folder, files = sources.parent, v7_files(sources.parent, vocabulary)
    for path in () if local else files.values():
        sha256 = next((V7_SHA256[end] for end in V7_SHA256 if path.name.endswith(end)), None)
        path.unlink(missing_ok=True)  # one with no checksum may be an earlier, failed download
        download(V7_URL + path.name, path, sha256, REMEDY)
    check_v7(files := local or files, vocabulary)
    files = {role: copy_file(file, folder / file.name) for role, file in files.items()}
    if default_terms:
        listed = pd.read_csv(
            download(TERMS_URL, folder / "BCS_3D.csv", TERMS_SHA256, REMEDY), dtype=str
        )
        files["terms"] = folder / "default_terms.tsv"
        write_tsv(files["terms"], pd.DataFrame({"term": listed["Functions"].str.replace("_", " ")}))
    if parcels:  # in the template of NiMARE's mask, whichever space the study's BOLD is in
        volume = schaefer_volume(parcels, "MNI152NLin6Asym")
        files["atlas"] = copy_file(volume, folder / "atlas.nii.gz")
    write_manifest(sources, files, job.provenance)
