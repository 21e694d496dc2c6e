"""Tell when a user's files have been replaced, without reading them."""

from collections.abc import Iterable
from pathlib import Path

from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.store import file_stamp


def stamps(paths: Iterable[Path | None]) -> list[str]:
    """A missing file is left for the job to report."""
    return [file_stamp(path) if path.exists() else "missing" for path in paths if path]


def scan_stamp(scan: Scan) -> list[str]:
    """Of a folder with thousands of volumes, only the run's first and last are looked at."""
    paths = [*scan.bold, scan.mask, scan.confounds, scan.censor]
    if scan.volume_files:
        first, stop = scan.volume_files
        paths += [scan.bold[0] / f"{first}.npy", scan.bold[0] / f"{stop - 1}.npy"]
    return stamps(paths)
