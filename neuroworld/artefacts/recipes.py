"""A job's recipe and order on disk, and the mark of which recipe it last finished."""

from pathlib import Path

from neuroworld.artefacts.store import Header, atomic, read_json, write_json

KIND, VERSION = "recipe", 1


def write_recipe(path: Path, content: Header) -> None:
    write_json(path, KIND, VERSION, content)


def read_recipe(path: Path) -> Header:
    return read_json(path, KIND, VERSION)


def write_order(path: Path, content: Header) -> None:
    """An order names a job's files and says how to run; unlike a recipe, it reruns nothing."""
    write_json(path, "order", VERSION, content)


def read_order(path: Path) -> Header:
    return read_json(path, "order", VERSION)


def mark_finished(path: Path) -> None:
    with atomic(path.with_name("finished")) as scratch:
        scratch.write_text(path.name)


def clear_finished(path: Path) -> None:
    path.with_name("finished").unlink(missing_ok=True)


def is_finished(path: Path) -> bool:
    mark = path.with_name("finished")
    return mark.exists() and mark.read_text() == path.name
