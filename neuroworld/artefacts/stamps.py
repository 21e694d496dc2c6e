"""Tell when a user's files have been replaced, without reading them whole."""

import hashlib
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from neuroworld.artefacts.rows import Scan

BLOCKS, BLOCK_BYTES = 8, 2**13
GOLDEN = (5**0.5 - 1) / 2  # its multiples do not all fall on the empty margins of volumes


def content_stamp(path: Path) -> str:
    """Size, time and a hash of a sample: the same after a move or `cp -a`, but not after a swap."""
    status, sample = path.stat(), hashlib.sha256()
    with path.open("rb") as file:
        last = max(0, status.st_size - BLOCK_BYTES)  # where gzip keeps its checksum
        offsets = {last, *(int(last * (block * GOLDEN % 1)) for block in range(BLOCKS))}
        if status.st_size <= BLOCKS * BLOCK_BYTES:
            offsets = set(range(0, status.st_size, BLOCK_BYTES))
        for offset in sorted(offsets):
            sample.update(os.pread(file.fileno(), BLOCK_BYTES, offset))
    return f"{status.st_size}-{status.st_mtime_ns}-{sample.hexdigest()[:16]}"


def stamped(value: Any, made_in: tuple[str, ...] = ()) -> Any:
    """Settings with each file replaced by its name and stamp, so that its folder plays no part.

    Files in the folders `made_in`, which end in a slash, are other jobs' outputs and get no stamp.
    """
    if isinstance(value, Scan):
        value = dict(value) | {"bold": (*value.bold_files, *value.beside)}
    if isinstance(value, BaseModel):
        value = {name: item for name, item in value if not type(value).model_fields[name].exclude}
    if isinstance(value, dict):
        return {key: stamped(item, made_in) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [stamped(item, made_in) for item in value]
    if isinstance(value, str) and os.sep in value and os.path.isfile(os.path.expanduser(value)):  # noqa: PTH111, PTH113
        value = Path(value).expanduser()
    if not isinstance(value, Path):
        return value
    if f"{value.absolute()}{os.sep}".startswith(made_in):
        return value.name
    return [value.name, content_stamp(value)] if value.is_file() else "not a file"
