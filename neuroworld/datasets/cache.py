"""Remember a slow look at a study, since the Snakefile is read again by every job."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from neuroworld import __version__
from neuroworld.artefacts.store import digest, read_json, write_json
from neuroworld.errors import InputError

KIND, VERSION = "cache", 1


def cached(folder: Path, name: str, depends_on: object, compute: Callable[[], Any]) -> Any:
    """What `compute` returns, as JSON holds it; computed again only when `depends_on` changes."""
    path, key = folder / ".cache" / f"{name}.json", digest([__version__, depends_on])
    with suppress(InputError):
        stored = read_json(path, KIND, VERSION)
        if stored["key"] == key:
            return stored["value"]
    value = json.loads(json.dumps(compute(), default=str))
    write_json(path, KIND, VERSION, {"key": key, "value": value})
    return value
