"""decord and torchaudio as readers, for matching features that were made with them."""

from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import torch

from neuroworld.errors import InputError
from neuroworld.stimuli.media import Frames, regrouped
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


def torchaudio_resample(
    pieces: Iterator[np.ndarray], from_hz: int, to_hz: int
) -> Iterator[np.ndarray]:
    """Resample a second at a time, between its neighbours so that no seam shows."""
    try:
        from torchaudio.transforms import Resample
    except (ImportError, OSError) as error:
        raise InputError(
            f"features.audio.resampler is 'torchaudio', which does not import ({error}). "
            "Install the build that matches your torch, or use 'pyav'."
        ) from error
    resample, before = Resample(from_hz, to_hz), np.zeros(from_hz, np.float32)
    for second, after in pairwise(chain(regrouped(pieces, from_hz), [before[:0]])):
        three_seconds = torch.from_numpy(np.concatenate([before, second, after]))
        yield resample(three_seconds)[to_hz : 2 * to_hz].numpy()
        before = second
