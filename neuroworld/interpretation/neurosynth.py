"""A literature in Neurosynth's format: studies, their peaks and the weights of their terms."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from nimare.utils import tal2mni
from scipy import sparse

from neuroworld.errors import InputError

V7_STUDIES, V7_TERMS = 14_371, 3_228


@dataclass(frozen=True)
class Literature:
    """S studies with K peaks in all, and T terms."""

    peaks_mm: np.ndarray  # (K, 3) in MNI space
    peak_study: np.ndarray  # (K,) row of each peak's study
    weights: sparse.csc_array  # (S, T)
    terms: tuple[str, ...]


def v7_files(folder: Path, vocabulary: str) -> dict[str, Path]:
    """The four files of one vocabulary, named as Neurosynth and NiMARE name them."""
    kind = "tfidf" if vocabulary == "terms" else "weight"
    endings = {
        "coordinates": "coordinates.tsv.gz",
        "metadata": "metadata.tsv.gz",
        "vocabulary": f"vocab-{vocabulary}_vocabulary.txt",
        "features": f"vocab-{vocabulary}_source-abstract_type-{kind}_features.npz",
    }
    return {role: folder / f"data-neurosynth_version-7_{end}" for role, end in endings.items()}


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
