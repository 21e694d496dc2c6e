"""What a media file holds, found without decoding it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition

from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError

SHORTFALL_S = 0.5  # how far the packets may stop before the end that the header declares
UNKNOWN_RIFF_SIZE = 0x7FFF_0000  # recorders that cannot go back to the header write at least this


@dataclass(frozen=True)
class MediaInfo:
    duration_s: float  # from the first picture, or from the first sound when there is none
    has_video: bool
    audio_tracks: int


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Open a file; a failure to read or decode it inside the block names the file."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Correct the path, or download the file.")
    try:
        try:
            container = av.open(str(path.absolute()))
        except UnicodeDecodeError:  # a title in Latin-1, which PyAV 19 lets pass unasked
            container = av.open(str(path.absolute()), metadata_errors="replace")
        with container:
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is truncated, damaged or not a media file ({error.strerror}). Copy it again."
        ) from error


def picture_stream(container: InputContainer) -> av.VideoStream | None:
    """The movie's stream; the cover of an mp3 or flac file is not one."""
    moving = (s for s in container.streams.video if Disposition.attached_pic not in s.disposition)
    return next(moving, None)


def probe(path: Path) -> MediaInfo:
    """Read the header and the last packets, which a truncated file lacks."""
    with open_media(path) as container:
        picture, tracks = picture_stream(container), container.streams.audio
        if picture is None and not tracks:
            raise InputError(f"{path} has neither pictures nor sound. Name a media file.")
        first = picture or tracks[0]
        start_s = float((first.start_time or 0) * (first.time_base or 0))
        declared_s = (container.duration or 0) / av.time_base
        try:
            container.seek(int(max(declared_s - 2 * SHORTFALL_S, 0) * av.time_base))
        except av.FFmpegError:  # the index points past the end, or the format has no index
            container.seek(0)
        end_s = max(
            (
                float((packet.pts + (packet.duration or 0)) * packet.time_base)
                for packet in container.demux()
                if packet.pts is not None and packet.time_base
            ),
            default=start_s,
        )
        cut_wav = container.format.name == "wav" and _shorter_than_riff_size(path)
        if cut_wav or end_s <= start_s or end_s < declared_s - SHORTFALL_S:
            raise InputError(
                f"{path} is truncated: it stops before the end that its header declares. "
                "Copy it again."
            )
        return MediaInfo(end_s - start_s, picture is not None, len(tracks))


def _shorter_than_riff_size(path: Path) -> bool:
    """FFmpeg takes a WAV file's length from its size, which hides a truncation."""
    with path.open("rb") as file:
        declared = int.from_bytes(file.read(8)[4:], "little")
    return path.stat().st_size < declared < UNKNOWN_RIFF_SIZE


def clip_lengths_s(paths: tuple[Path, ...], clip_s: float | None) -> list[float]:
    """How long each clip plays. With `clip_s`, a shorter clip holds its last picture in silence."""
    lengths_s = [probe(path).duration_s for path in paths]
    return [clip_s or length_s for length_s in lengths_s]


def stimulus_duration_s(stimulus: Stimulus) -> float | None:
    """The length of its pictures or else of its sound; None when those are not on disk."""
    paths = stimulus.video or stimulus.audio
    present = paths and all(path.is_file() for path in paths)
    return sum(clip_lengths_s(paths, stimulus.clip_s)) if present else None
