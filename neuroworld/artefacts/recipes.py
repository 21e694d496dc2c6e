"""A job's recipe on disk, and the mark of which recipe it last finished."""

from pathlib import Path

from neuroworld.artefacts.store import Header, atomic, read_json, write_json

KIND, VERSION = "recipe", 1


def write_recipe(path: Path, content: Header) -> None:
    write_json(path, KIND, VERSION, content)


def read_recipe(path: Path) -> Header:
    return read_json(path, KIND, VERSION)


def mark_finished(path: Path) -> None:
    with atomic(path.with_name("finished")) as scratch:
        scratch.write_text(path.name)


def clear_finished(path: Path) -> None:
    path.with_name("finished").unlink(missing_ok=True)


def is_finished(path: Path) -> bool:
    mark = path.with_name("finished")
    return mark.exists() and mark.read_text() == path.name
