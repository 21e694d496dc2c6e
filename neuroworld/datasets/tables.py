"""What every layout yields."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from neuroworld.artefacts.rows import Stimulus, Viewing
from neuroworld.samples.settings import Holdout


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
    generated: bool = False  # the `prepare` rule makes the files, so they may not exist yet
    simulated: bool = False
    notes: tuple[str, ...] = ()  # what was left out or assumed, for `check` and the report
    unread: tuple[Path, ...] = ()  # files that would list more runs, but are not there
    transcribe: bool = False  # sound without a transcript is transcribed
    origins: dict[Viewing | str, str] = field(default_factory=dict)  # rows' files and lines

    def origin(self, row: Viewing | Stimulus) -> str:
        """Where a row came from, for messages."""
        if isinstance(row, Stimulus):
            return self.origins.get(row.name, f"stimulus '{row.name}'")
        return self.origins.get(row, f"subject '{row.subject}', run '{row.run}'")


def listing(items: Iterable[object], limit: int = 20) -> str:
    """Names for one message, cut short when there are many."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
