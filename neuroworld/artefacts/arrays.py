"""Named arrays and a versioned JSON header in one safetensors file; nothing is pickled."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save_file

from neuroworld.artefacts.store import Header, atomic, checked, unreadable


def write_arrays(
    path: Path, kind: str, version: int, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any]
) -> None:
    """Write arrays atomically under a header that names their format."""
    text = json.dumps({"format": kind, "version": version, **header}, default=str)
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    with atomic(path) as scratch:
        scratch.touch()
        shared_mode = scratch.stat().st_mode  # safetensors would leave it private to its owner
        try:
            save_file(contiguous, scratch, {"neuroworld": text})
        except SafetensorError as error:
            code = re.search(r"os error (\d+)", str(error))
            raise OSError(int(code[1]) if code else None, str(error), str(path)) from error
        scratch.chmod(shared_mode)


def read_header(path: Path, kind: str, version: int) -> Header:
    """The header alone, without reading any array."""
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("neuroworld", "{}"))
    except (OSError, SafetensorError) as error:
        raise unreadable(path, kind, error) from error
    return checked(path, header, kind, version)


def read_arrays(path: Path, kind: str, version: int) -> tuple[dict[str, np.ndarray], Header]:
    """The arrays and the header."""
    header = read_header(path, kind, version)
    return load_file(path), header
