"""What this computer can give to the jobs that run on it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil

from neuroworld.errors import InputError

MEMORY_SHARE = 0.75


def memory_mb() -> int:
    return round(MEMORY_SHARE * psutil.virtual_memory().total / 1e6)


def check_room(results: Path) -> None:
    """Planning writes recipes. A trial write also meets quotas, which free space does not show."""
    try:
        results.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=results) as trial:
            trial.write(bytes(2**20))
    except OSError as error:
        raise InputError(
            f"{results} cannot be written to: {error.strerror}. Free space, or name another "
            "folder as `results`."
        ) from error


def gpu_cards() -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES that each select one card; torch is not imported."""
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False)
    if listing.returncode:
        return []
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(listing.stdout.split()))
    return [card for card in chosen.split(",") if card and not card.startswith("-")]
