"""What every format shares: atomic writes, a versioned header, digests and safe file names."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from neuroworld.errors import InputError

Header = dict[str, Any]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.urandom(4).hex()}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def copy_file(source: Path, path: Path) -> Path:
    with atomic(path) as scratch:
        shutil.copyfile(source, scratch)
    return path


def sweep(folders: Iterable[Path], before_s: float) -> None:
    """Delete the scratch files of writers that were killed before that time."""
    for scratch in (path for f in folders for path in f.rglob(f".partial-{8 * '[0-9a-f]'}-*")):
        with suppress(OSError):  # its writer may have just finished
            if scratch.lstat().st_ctime < before_s:
                scratch.unlink()


def refuse_overlap(outputs: Iterable[Path], inputs: Iterable[Path], remedy: str) -> None:
    """Stop if an input is one of the output files or folders, or lies in one, through links too."""
    written, resolve = {output.resolve(): output for output in outputs}, cache(Path.resolve)
    for path in inputs:
        link = resolve(path.parent) / path.name
        for place in {link, link.resolve() if link.is_symlink() or path.name == ".." else link}:
            if output := next((written[p] for p in (place, *place.parents) if p in written), None):
                raise InputError(f"{path} is an input, but {output} would be written to. {remedy}")


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """A short hash of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def file_stamp(path: Path) -> str:
    """Changes when a file is edited, replaced or copied. Nothing is read."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ino}"


def slug(name: str) -> str:
    """A user's name as one safe path component; distinct names stay distinct on any disk."""
    safe = re.sub(r"[^a-z0-9_-]+", "_", name.lower()).strip("-")[:60]
    return name if safe == name and name else f"{safe}.{digest(name)[:8]}"


def write_json(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Write a versioned JSON document."""
    document = {"format": kind, "version": version, **content}
    write_text(path, json.dumps(document, indent=1, default=str))


def read_json(path: Path, kind: str, version: int) -> Header:
    """Read what `write_json` wrote."""
    try:
        document = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise unreadable(path, kind, error) from error
    return checked(path, document, kind, version)


def unreadable(path: Path, kind: str, cause: Exception) -> InputError:
    """The error for one of our own files that is missing or damaged."""
    return InputError(
        f"{path} is not a readable {kind} file ({cause}). Restore it, or delete it and run again."
    )


def checked(path: Path, header: Header, kind: str, version: int) -> Header:
    """Refuse a file of another format, or of a version newer than this code reads."""
    if header.get("format") != kind:
        raise InputError(f"{path} is not a neuroworld {kind} file. Check the path.")
    if header["version"] > version:
        raise InputError(
            f"{path} has {kind} format {header['version']}, but this neuroworld reads up to "
            f"{version}. Upgrade neuroworld."
        )
    return header
