"""What opening a study's files has shown."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from neuroworld.errors import InputError


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    parcels: int | None = None  # where parcel arrays or their table show how many

    @contextmanager
    def collecting(self, origin: str) -> Iterator[None]:
        """List a block's `InputError` under the row that it is about, and carry on."""
        try:
            yield
        except InputError as error:
            self.faults.append(f"{origin}: {error}")
