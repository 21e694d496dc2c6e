"""What every layout yields, and what their readers share."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from neuroworld import __version__
from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.artefacts.store import digest, read_json, write_json
from neuroworld.errors import InputError
from neuroworld.samples.settings import Holdout
from neuroworld.stimuli.settings import source_kind, stimulus_sources


@dataclass(frozen=True)
class Tables:
    """A study as the two tables of the `table` layout, with what its layout knows about it."""

    viewings: tuple[Viewing, ...]  # all at one TR
    stimuli: dict[str, Stimulus]  # by name; only those that are viewed
    modalities: tuple[str, ...] = ()  # those in use, after the config's choice
    parcels: Path | None = None  # parcels.tsv, for parcel arrays
    atlas: str | None = None  # such as `schaefer1000`, when the layout fixes it for parcel arrays
    lag_tr: int | None = None  # the layout's own default
    holdouts: dict[str, Holdout] = field(default_factory=dict)
    # The `module:function` with which the rule `prepare` makes the files. Until it has run, the
    # viewings' `duration_s` gives their lengths.
    generator: str | None = None
    upstream: tuple[Path, ...] = ()  # the user's files that the generator reads
    simulated: bool = False
    released: bool = False  # a published data set, whose units and pairing are known
    notes: tuple[str, ...] = ()  # what was left out or assumed, for `check` and the report
    unread: tuple[Path, ...] = ()  # files that would list more runs, but are not there
    transcribe: bool = False  # sound without a transcript is transcribed
    extra: Mapping[str, str] = field(default_factory=dict)  # each further backbone's input
    origins: dict[Viewing | str, str] = field(default_factory=dict)  # rows' files and lines
    # Arrays and tables in memory, by the names that stand for their paths in the rows.
    held: dict[Path | None, Any] = field(default_factory=dict)

    @property
    def generated(self) -> bool:
        """Whether the files that the rows name may not exist yet."""
        return self.generator is not None

    @property
    def runs(self) -> list[list[Viewing]]:
        """The viewings of each scan."""
        return grouped(self.viewings, lambda viewing: (viewing.subject, viewing.run))

    def sources(self, stimulus: Stimulus) -> dict[str, tuple[Path, ...]]:
        """The files of each modality in use that a stimulus has."""
        sources = stimulus_sources(stimulus, self.transcribe, self.extra)
        return {name: sources[name] for name in self.modalities if name in sources}

    def input_of(self, modality: str) -> str:
        """What a further backbone reads: `video`, `audio` or `text`. Any other is its own."""
        return self.extra.get(modality, modality)

    def extracted(self, modality: str) -> list[Stimulus]:
        """The stimuli that go through the modality's backbone."""
        having = (row for row in self.stimuli.values() if modality in self.sources(row))
        return [stimulus for stimulus in having if source_kind(stimulus, modality) == "media"]

    def needed_files(self) -> Iterator[tuple[Viewing | Stimulus, Path]]:
        """Every file that the chosen modalities and runs need, with the row that names it."""
        for viewing in self.viewings:
            yield from ((viewing, path) for path in viewing.scan.files)
        for stimulus in self.stimuli.values():
            yield from ((stimulus, path) for path in chain(*self.sources(stimulus).values()))

    def data(self, path: Path | None) -> Any:
        """What is held under that name, or else the path itself."""
        return self.held.get(path, path)

    def noting(self, *notes: str) -> "Tables":
        return replace(self, notes=(*self.notes, *notes))

    def origin(self, row: Viewing | Stimulus) -> str:
        """Where a row came from, for messages."""
        if isinstance(row, Stimulus):
            return self.origins.get(row.name, f"stimulus '{row.name}'")
        return self.origins.get(row, f"subject '{row.subject}', run '{row.run}'")


Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Items that share a key, in their first order."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


@contextmanager
def collecting(faults: list[str], origin: object = None) -> Iterator[None]:
    """Add a block's `InputError` to `faults`, under the row that it is about, and carry on."""
    try:
        yield
    except InputError as error:
        faults.append(f"{origin}: {error}" if origin else str(error))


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
