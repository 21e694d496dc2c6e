"""Pictures and sound by timestamp. A file is decoded once, in order, because seeks can miss.

Several files are clips played one after another.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache, partial
from itertools import chain, groupby, pairwise
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from neuroworld.artefacts.features import HZ
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import file_digest
from neuroworld.errors import InputError
from neuroworld.stimuli.probe import (
    JOINABLE,
    QUARTER_TURN,
    TO_SDR,
    clip_lengths_s,
    decoded,
    open_media,
    picture_stream,
    probe,
    sound_lengths_s,
    timed_packets,
)

SAMPLE_HZ = 16_000
GAP_S = 0.03  # sound that strays further from its timestamps is put back on them
CLOCK_ERROR_S = 0.002
# A frame that appears just as a row ends belongs to the next row; containers round to 1 ms.
EARLY_S = 0.002
MOST_B_FRAMES = 16  # in a row, in H.264 and HEVC

# Each frame's time, and a call that gives its pixels: most frames are never converted.
Frames = Iterator[tuple[float, Callable[[], np.ndarray]]]


def picture_content(stimulus: Stimulus) -> object:
    """All of the stimulus that its pictures depend on; None when it has none.

    Only a file that needs a change lists it, so that plain files keep the key that 0.1.0 gave them.
    """
    infos = list(map(probe, stimulus.video))
    changes = [[*info.joins, *(f for f in info.filters if f != QUARTER_TURN)] for info in infos]
    content = [list(map(file_digest, stimulus.video)), stimulus.clip_s]
    return ([*content, changes] if any(changes) else content) if infos else None


def sound_content(stimulus: Stimulus) -> object:
    """The same for its sound."""
    infos = list(map(probe, stimulus.audio))
    if not any(info.audio_tracks for info in infos):
        return None
    changes = [info.joins or info.reordered_avi for info in infos]
    content = [list(map(file_digest, stimulus.audio)), stimulus.clip_s, stimulus.audio_track]
    return [*content, changes] if any(changes) else content


def frames_at(
    paths: Sequence[Path],
    times_s: Sequence[float] | np.ndarray,
    clip_s: float | None = None,
    reader: str = "pyav",
) -> Iterator[np.ndarray]:
    """The last frame shown at or before each rising time: (height, width, 3) uint8.

    A frame that answers several times is yielded again as the same object.
    """
    starts_s = np.cumsum([0.0, *clip_lengths_s(paths, clip_s)[:-1]])
    by_clip = np.split(np.asarray(times_s), np.searchsorted(times_s, starts_s[1:]))
    for path, start_s, wanted_s in zip(paths, starts_s, by_clip, strict=True):
        frames = decord_frames(path) if reader == "decord" else decode_frames(path)
        following = next(frames, None)
        for time_s in np.maximum(wanted_s - start_s, 0.0):
            while following and following[0] <= time_s + 1e-6:
                shown, following = cache(following[1]), next(frames, None)
            yield shown()


def decode_frames(path: Path) -> Frames:
    """Every frame of a file, as a player shows it."""
    info = probe(path)
    with open_media(path) as container:
        stream = picture_stream(container)
        if stream is None or info.zero_s is None:
            raise InputError(f"{path} has no pictures. List it under `audio`, not `video`.")
        stream.codec_context.thread_type = "AUTO"
        display, last_s = _Display(info.filters), -np.inf
        held = MOST_B_FRAMES if stream.codec_context.has_b_frames else 0
        for time_s, frame in _in_order(decoded(container, stream, info.joins), held):
            if time_s < last_s:
                raise InputError(
                    f"{path} has frames whose times are out of order. Encode it again."
                )
            last_s = time_s
            yield time_s - info.zero_s, partial(display, frame)


def _in_order(frames: Iterator[av.VideoFrame], held: int) -> Iterator[tuple[float, av.VideoFrame]]:
    """Frames come in the order of showing, but in AVI their times come in the order of decoding."""
    waiting: deque[av.VideoFrame] = deque()
    times_s: list[float] = []
    following_s = 0.0
    for frame in frames:
        time_s = following_s if frame.time is None else frame.time
        following_s = time_s + float(frame.duration * (frame.time_base or 0))
        waiting.append(frame)
        heapq.heappush(times_s, time_s)
        if len(waiting) > held:
            yield heapq.heappop(times_s), waiting.popleft()
    yield from zip(sorted(times_s), waiting, strict=True)


class _Display:
    """From a stored frame to RGB through FFmpeg's filters, which are built once for each size."""

    def __init__(self, filters: tuple[str, ...]) -> None:
        self.filters, self.converter, self.graph = filters, VideoReformatter(), cache(self._graph)

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if TO_SDR not in self.filters:
            frame = self.converter.reformat(frame, format="rgb24", threads=1)
        if self.filters:
            graph = self.graph(frame.width, frame.height, frame.format.name)
            graph.vpush(frame)
            frame = graph.vpull()
        return frame.to_ndarray()

    def _graph(self, width: int, height: int, layout: str) -> av.filter.Graph:
        graph = av.filter.Graph()
        source = graph.add_buffer(width=width, height=height, format=layout, time_base=Fraction(1))
        steps = [graph.add(*step.split("=", 1)) for step in (*self.filters, "format=rgb24")]
        graph.link_nodes(source, *steps, graph.add("buffersink")).configure()
        return graph


def decord_frames(path: Path) -> Frames:
    """Every frame of a file, unless decord's view of it differs from the container's."""
    try:
        import decord
    except ImportError as error:
        raise InputError(
            f"features.video.reader is 'decord', which does not import ({error}). "
            "Install neuroworld[adapters], or use 'pyav'."
        ) from error
    info, refusal = probe(path), f"decord would misread {path}. Set features.video.reader: pyav."
    with open_media(path) as container:
        plain = not (info.reordered_avi or set(info.filters) - {QUARTER_TURN})
        if not (plain and info.has_video) or container.format.name in JOINABLE:
            raise InputError(refusal)
        times_s = np.sort(
            [t.start_s for t in timed_packets(container, [picture_stream(container)])]
        )
    try:
        reader = decord.VideoReader(str(path), num_threads=1)
        believed_s = reader.get_frame_timestamp(range(len(reader)))[:, 0]
        if len(believed_s) != len(times_s) or np.ptp(believed_s - times_s) > CLOCK_ERROR_S:
            raise InputError(refusal)
        reader.seek(0)  # without this, decord decodes ahead without limit
        for time_s in times_s - times_s[0]:
            yield time_s, reader.next().asnumpy
    except (decord.DECORDError, RuntimeError) as error:
        raise InputError(refusal) from error


def sound_blocks(
    paths: Sequence[Path],
    block_s: float,
    clip_s: float | None = None,
    track: int | None = None,
    resampler: str = "pyav",
) -> Iterator[np.ndarray]:
    """Mono float32 at 16 kHz in equal blocks, the last one shorter; silence where there is none."""
    lengths_s = sound_lengths_s(paths, clip_s, track)
    lengths = np.diff(np.round(np.cumsum([0.0, *lengths_s]) * SAMPLE_HZ)).astype(int)
    clips = (
        fitted(_decode_sound(path, track, resampler), length)
        for path, length in zip(paths, lengths, strict=True)
    )
    return regrouped(chain.from_iterable(clips), round(block_s * SAMPLE_HZ))


def sound_rows(stimulus: Stimulus, rows: int, resampler: str) -> Iterator[np.ndarray]:
    """The samples of each feature row; the last is filled with silence."""
    sound = sound_blocks(stimulus.audio, 1.0, stimulus.clip_s, stimulus.audio_track, resampler)
    return regrouped(fitted(sound, rows * (size := int(SAMPLE_HZ / HZ))), size)


def waveform(
    paths: Sequence[Path], clip_s: float | None = None, track: int | None = None
) -> np.ndarray:
    """All of `sound_blocks` in one array."""
    return np.concatenate(list(sound_blocks(paths, 60.0, clip_s, track)))


def regrouped(pieces: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same samples in blocks of `size`; the last may be shorter."""
    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        if count >= size:
            joined, count = np.concatenate(held), count % size
            yield from joined[: len(joined) - count].reshape(-1, size)
            held = [joined[len(joined) - count :]]
    if count:
        yield np.concatenate(held)


def fitted(pieces: Iterable[np.ndarray], length: int) -> Iterator[np.ndarray]:
    """Exactly `length` samples: cut, or filled with silence."""
    for piece in pieces:
        yield piece[:length]
        length -= len(piece)
        if length <= 0:
            return
    yield np.zeros(length, np.float32)


def _decode_sound(path: Path, track: int | None, resampler: str) -> Iterator[np.ndarray]:
    """The named track, or else the one that a player would choose."""
    info = probe(path)
    if not info.audio_tracks:
        return
    if not 0 <= (track or 0) < info.audio_tracks:
        raise InputError(f"{path} has no sound track {track}. Count `audio_track` from 0.")
    with open_media(path) as container:
        stream = container.streams.audio[info.default_track if track is None else track]
        rate = SAMPLE_HZ if resampler == "pyav" else stream.codec_context.sample_rate
        pieces = _on_time(decoded(container, stream, info.joins), rate, info.zero_s)
        yield from pieces if resampler == "pyav" else _torchaudio_resampled(pieces, rate)


def _resampled(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[av.AudioFrame]:
    """A broadcast recording may switch between stereo and 5.1; each stretch gets a resampler."""
    for _, stretch in groupby(frames, lambda f: (f.format.name, f.layout.name, f.rate)):
        resampler = av.AudioResampler("flt", rate=rate)
        for frame in chain(stretch, [None]):
            yield from resampler.resample(frame)


def _on_time(
    frames: Iterator[av.AudioFrame], rate: int, zero_s: float | None
) -> Iterator[np.ndarray]:
    """The mean of the channels, with late starts and gaps filled and early samples dropped."""
    written = 0
    for frame in _resampled(frames, rate):
        samples = frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1)
        time_s = frame.time or 0.0
        zero_s = time_s if zero_s is None else zero_s
        late = round((time_s - zero_s) * rate) - written
        if not written or abs(late) > GAP_S * rate:
            samples = np.pad(samples, (late, 0)) if late > 0 else samples[-late:]
        written += len(samples)
        yield samples


def _torchaudio_resampled(pieces: Iterator[np.ndarray], from_hz: int) -> Iterator[np.ndarray]:
    """Resample a second at a time, between its neighbours so that no seam shows."""
    try:
        import torch
        from torchaudio.transforms import Resample
    except (ImportError, OSError) as error:
        raise InputError(
            f"features.audio.resampler is 'torchaudio', which does not import ({error}). "
            "Install the build that matches your torch, or use 'pyav'."
        ) from error
    resample, before = Resample(from_hz, SAMPLE_HZ), np.zeros(from_hz, np.float32)
    for second, after in pairwise(chain(regrouped(pieces, from_hz), [before[:0]])):
        three_seconds = torch.from_numpy(np.concatenate([before, second, after]))
        yield resample(three_seconds)[SAMPLE_HZ : 2 * SAMPLE_HZ].numpy()
        before = second
