"""Faults that a user can put right, shown as one message with no traceback."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """The message names the file or setting, the fault and the remedy."""


def raise_faults(faults: Sequence[str]) -> None:
    """Raise one error that lists every fault, or return when there is none."""
    distinct = list(dict.fromkeys(faults))
    if len(distinct) == 1:
        raise InputError(distinct[0])
    if distinct:
        listing = "\n".join(f"  - {fault}" for fault in distinct)
        raise InputError(f"{len(distinct)} faults:\n{listing}")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Run a block that does nothing but read `path`, which should be a `kind`."""
    if not path.exists():
        if path.is_symlink():
            raise InputError(f"{path} is a link with no content. Fetch it with `datalad get`.")
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # nibabel, ISA-L, h5py and expat share no narrower base
        raise InputError(
            f"{path} is not a readable {kind} ({error}). If it was cut short, copy it again."
        ) from error


def listing(items: Iterable[object], limit: int = 20) -> str:
    """Names for one message, cut short when there are many."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
