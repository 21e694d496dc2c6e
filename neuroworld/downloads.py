"""Download a file once, whole and unaltered."""

from pathlib import Path

from neuroworld.errors import InputError


def download(url: str, path: Path, sha256: str | None, remedy: str) -> Path:
    """Fetch `url` to `path`, unless it is there with that checksum. A failure leaves no file.

    `sha256` is None only where no checksum is known. `remedy` ends the error's message.
    """
    import pooch  # the Snakefile imports modules that import this one

    try:
        pooch.retrieve(url, sha256, path.name, path.parent, processor=_share)
    except (OSError, ValueError) as error:  # the network or the disk; the checksum
        raise InputError(f"{url} could not be downloaded to {path} ({error}). {remedy}") from error
    return path


def _share(name: str, action: str, _: object) -> None:
    """pooch leaves a new file private to its owner; give it its folder's readers."""
    if action != "fetch":
        Path(name).chmod(Path(name).parent.stat().st_mode & 0o666)
