"""decord as the frame reader, for matching features that were made with it."""

from pathlib import Path

import numpy as np

from neuroworld.errors import InputError
from neuroworld.stimuli.media import Frames
from neuroworld.stimuli.probe import open_media, picture_stream

CLOCK_ERROR_S = 0.002


def decord_frames(path: Path) -> Frames:
    """Every frame of a file, unless decord's view of it differs from the container's."""
    try:
        import decord
    except ImportError as error:
        raise InputError(
            f"features.video.reader is 'decord', which does not import ({error}). "
            "Install neuroworld[adapters], or use 'pyav'."
        ) from error
    times_s = _frame_times_s(path)
    try:
        reader = decord.VideoReader(str(path), num_threads=1)
        believed_s = reader.get_frame_timestamp(range(len(reader)))[:, 0]
        if len(believed_s) != len(times_s) or np.ptp(believed_s - times_s) > CLOCK_ERROR_S:
            raise _refusal(path, "its frame times differ from the file's")
        reader.seek(0)  # without this, decord decodes ahead without limit
        for time_s in times_s:
            yield time_s, reader.next().asnumpy
    except (decord.DECORDError, RuntimeError) as error:
        raise _refusal(path, "it cannot decode this file") from error


def _frame_times_s(path: Path) -> np.ndarray:
    with open_media(path) as container:
        stream = picture_stream(container)
        if stream is None or container.format.name == "mpegts":
            raise _refusal(path, "it is MPEG-TS or has no pictures")
        packets = [
            (float(packet.pts * packet.time_base), packet.is_discard)
            for packet in container.demux(stream)
            if packet.pts is not None and packet.time_base
        ]
    if any(hidden for _, hidden in packets):
        raise _refusal(path, "it was trimmed without re-encoding")
    times_s = np.sort([time_s for time_s, _ in packets])
    return times_s - times_s[:1]


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(f"decord would misread {path}: {reason}. Set features.video.reader: pyav.")
