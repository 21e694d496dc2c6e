"""Download Neurosynth v7 and the default terms; nothing is kept until it has been checked."""

import hashlib
import io
import warnings
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import pandas as pd
from nimare.extract import fetch_neurosynth

from neuroworld.errors import InputError
from neuroworld.interpretation.neurosynth import check_v7, v7_files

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
