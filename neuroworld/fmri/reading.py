"""Turn the many ways in which a user's file can be unreadable into one message."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from neuroworld.errors import InputError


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
