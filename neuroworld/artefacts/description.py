"""A model folder's model.json: what it takes to prepare new inputs as the training data were."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from neuroworld.artefacts.store import Header, read_json, unreadable, write_json

KIND, VERSION = "model", 2


@dataclass(frozen=True)
class Description:
    model: str
    data: str  # `real` or `simulated`
    subjects: list[str]
    adapted: list[str]  # those of the subjects who were added after training
    tr_s: float
    lag_tr: int
    parcels: int
    atlas: str | None  # None when the study's parcel arrays came without one
    from_images: bool  # False when the study arrived as parcel arrays
    parcellation: dict[str, Any]
    cleaning: dict[str, Any]
    features: dict[str, Any]  # the config's section of that name
    # By modality, one of: {"weights": identity}, {"events": columns} or {"ready_made_hz": hz}.
    # The last has "columns" too when the features came in a table.
    modalities: dict[str, dict[str, Any]]
    seed: int | None = None  # of training; version 1 did not record it


def write_description(path: Path, description: Description, provenance: Header) -> None:
    write_json(path, KIND, VERSION, asdict(description) | {"provenance": provenance})


def read_description(path: Path) -> Description:
    content = read_json(path, KIND, VERSION)
    try:
        return Description(
            **{f.name: content[f.name] for f in fields(Description) if f.name in content}
        )
    except TypeError as error:
        raise unreadable(path, KIND, error) from error
