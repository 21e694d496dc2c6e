"""What this computer can give to the jobs that run on it."""

import os
import shutil
import subprocess

import psutil

MEMORY_SHARE = 0.75


def memory_mb() -> int:
    return round(MEMORY_SHARE * psutil.virtual_memory().total / 1e6)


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
