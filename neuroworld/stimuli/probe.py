"""What a media file holds: how long each stream lasts, its clock, and how a player shows it.

Time 0 is the first picture, or the first sound of a file with no pictures.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from neuroworld.artefacts.features import require_within_limits
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.store import file_stamp
from neuroworld.errors import InputError

JOINABLE = ("mpegts", "mpeg")  # parts may be joined end to end, each with a clock of its own
UNINDEXED = (*JOINABLE, "mp3", "aac", "ac3", "eac3")  # only reading all of it gives the length
BACK_S, FORWARD_S = 0.1, 10.0  # larger jumps of the clock are joins, as in the ffmpeg program
SHORTFALL_S = 0.5  # how far the packets may stop before the end that the header declares
UNKNOWN_RIFF_SIZE = 0x7FFF_0000  # recorders that cannot go back to the header write at least this
NEARLY_SQUARE = 0.01  # resizing to an even width leaves pixels this far from square
GUESS_TIMES = 1  # AVFMT_FLAG_GENPTS: from later packets, which at a join are another part's
HDR_TRANSFERS, WIDE_PRIMARIES = (16, 18), (9, 11, 12)  # H.273: PQ, HLG; BT.2020 and the two P3s
TO_SDR, QUARTER_TURN = "scale=out_transfer=bt709:out_primaries=bt709", "transpose=clock"

Joins = tuple[tuple[int, float], ...]  # each later part's first byte, and what to add to its times


@dataclass(frozen=True)
class MediaInfo:
    duration_s: float  # of the pictures, or else of the default sound track
    has_video: bool
    audio_tracks: int
    default_track: int  # the one that a player would choose
    tracks_s: dict[int, float]  # when each ends
    zero_s: float | None  # the file's clock at the first picture
    joins: Joins
    filters: tuple[str, ...]  # FFmpeg's, from a stored picture to the one that a player shows
    reordered_avi: bool  # AVI stores when a picture is decoded, not when it is shown


class Timed(NamedTuple):
    """One packet."""

    byte: int
    stream: int
    decoded_s: float
    start_s: float
    end_s: float


def probe(path: Path) -> MediaInfo:
    """Decode the first picture, and read the last packets, which a truncated file lacks."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Correct the path, or download the file.")
    return _probe(path, file_stamp(path))


def media_length_s(stimulus: Stimulus, modality: str) -> float:
    """How long its `video` or `audio` lasts. A movie's own sound goes on, silent, to its end."""
    paths = getattr(stimulus, modality)
    lengths_s = [sum(clip_lengths_s(paths, stimulus.clip_s))] if paths == stimulus.video else []
    if modality == "audio":
        lengths_s.append(sum(sound_lengths_s(paths, stimulus.clip_s, stimulus.audio_track)))
    return max(lengths_s)


def stimulus_duration_s(stimulus: Stimulus) -> float | None:
    """The length of its movie with its sound, or else of its sound; None if that is not on disk."""
    paths = stimulus.video or stimulus.audio
    if not (paths and all(path.is_file() for path in paths)):
        return None
    return media_length_s(stimulus, "audio" if paths == stimulus.audio else "video")


def clip_lengths_s(paths: Sequence[Path], clip_s: float | None) -> list[float]:
    """How long each clip plays. With `clip_s`, a shorter clip holds its last picture in silence."""
    return [clip_s or probe(path).duration_s for path in paths]


def sound_lengths_s(paths: Sequence[Path], clip_s: float | None, track: int | None) -> list[float]:
    """The same, but the last clip lasts as long as its sound."""
    last = probe(paths[-1])
    last_s = last.tracks_s.get(last.default_track if track is None else track, last.duration_s)
    return [*clip_lengths_s(paths[:-1], clip_s), clip_s or last_s]


@contextmanager
def open_media(path: Path) -> Iterator[InputContainer]:
    """Open a file; a failure to read or decode it inside the block names the file."""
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


def decoded(container: InputContainer, stream: Any, joins: Joins = ()) -> Iterator[Any]:
    """A stream's frames, on one clock that runs on through the joins."""
    if joins:
        container.flags &= ~GUESS_TIMES
    for byte, packet in _packets(container, [stream]):
        if part := bisect_right(joins, (byte, math.inf)):
            shift = round(joins[part - 1][1] / stream.time_base)
            times = (packet.pts, packet.dts)
            packet.pts, packet.dts = (None if time is None else time + shift for time in times)
        try:
            yield from packet.decode()
        except av.InvalidDataError:  # such files may start mid-picture, or hold tags at a join
            if container.format.name not in UNINDEXED:
                raise


def timed_packets(container: InputContainer, streams: list[Any]) -> Iterator[Timed]:
    """Those that are played; a file that was trimmed without re-encoding holds others."""
    for byte, packet in _packets(container, streams):
        known = [time for time in (packet.dts, packet.pts) if time is not None]
        if known and not packet.is_discard:
            ticks = known[0], known[-1], known[-1] + (packet.duration or 0)
            yield Timed(byte, packet.stream.index, *(n * float(packet.time_base) for n in ticks))


def _packets(container: InputContainer, streams: list[Any]) -> Iterator[tuple[int, Any]]:
    """Each packet with its place in the file."""
    places: dict[int, int] = {}
    for packet in container.demux(streams):
        if container.format.name == "avi":  # FFmpeg's guess of when to show it is a frame late
            packet.pts = packet.dts
        if packet.pos is not None:  # of several in one piece of the file, only the first has one
            places[packet.stream.index] = packet.pos
        yield places.get(packet.stream.index, 0), packet


@lru_cache(maxsize=1024)
def _probe(path: Path, stamp: str) -> MediaInfo:
    with open_media(path) as container:
        picture, tracks, kind = picture_stream(container), container.streams.audio, container.format
        first = next(decoded(container, picture), None) if picture else None
        if picture and not first:
            raise InputError(f"{path} is truncated or damaged: no picture decodes. Copy it again.")
        if first.time is None if first else not tracks:
            raise InputError(f"{path} has no timed pictures or sound. Convert it to mp4 or mkv.")
        streams: list[Any] = [*filter(None, [picture]), *tracks]
        ends_s, joins = _joined(path, streams) if kind.name in JOINABLE else (_ends_s(path), ())
        lengths_s = []
        for stream in streams:
            start_s = first.time if first else float((stream.start_time or 0) * stream.time_base)
            lengths_s.append(max(ends_s.get(stream.index, 0) - start_s, 1e-3))  # it may be empty
        require_within_limits(path, max(lengths_s))
        default = next((i for i, t in enumerate(tracks) if Disposition.default in t.disposition), 0)
        codec = streams[0].codec_context
        reorders = bool(picture) and (codec.has_b_frames or codec.name in ("h264", "hevc"))
        return MediaInfo(
            duration_s=lengths_s[0 if picture else default],
            has_video=bool(picture),
            audio_tracks=len(tracks),
            default_track=default,
            tracks_s=dict(enumerate(lengths_s[bool(picture) :])),
            zero_s=first.time if first else None,
            joins=joins,
            filters=_display_filters(first, picture.sample_aspect_ratio) if picture else (),
            reordered_avi=kind.name == "avi" and reorders,
        )


def _ends_s(path: Path) -> dict[int, float]:
    """When each stream ends, by its index. Where that is enough, only the file's end is read."""
    for read_all in (False, True):
        with open_media(path) as container:
            kind, streams = container.format.name, container.streams
            played: list[Any] = [*filter(None, [picture_stream(container)]), *streams.audio]
            declared_s = max(float((s.duration or 0) * s.time_base) for s in played)
            declared_s = declared_s or (container.duration or 0) / av.time_base
            if not read_all and kind not in UNINDEXED:
                with suppress(av.FFmpegError):  # the index points past the end
                    container.seek(int(max(declared_s - 1, 0) * av.time_base))
            # Subtitles may outlast all else, and then they explain the length that is declared.
            times = list(timed_packets(container, [*played, *streams.subtitles]))
            ends_s = {time.stream: time.end_s for time in sorted(times, key=lambda t: t.end_s)}
            short = max(ends_s.values(), default=-math.inf) < declared_s - SHORTFALL_S
            if kind in UNINDEXED and times:
                # With no header, FFmpeg guesses the length from the size and the first bit rates.
                size = (path.stat().st_size - times[0].byte) * 8
                short &= (
                    kind == "mp3" and size < 0.99 * declared_s * played[0].codec_context.bit_rate
                )
            short |= kind in ("wav", "avi") and _shorter_than_riff_size(path)
            if not short and (read_all or all(stream.index in ends_s for stream in played)):
                return ends_s
    raise InputError(
        f"{path} is truncated: it stops before the end that its header declares. Copy it again."
    )


def _joined(path: Path, streams: list[Any]) -> tuple[dict[int, float], Joins]:
    """When each stream ends, once each part starts where the first stream of the last one ends."""
    with open_media(path) as container:
        container.flags &= ~GUESS_TIMES
        every = [*container.streams.video, *container.streams.audio]
        times = sorted(timed_packets(container, every), key=lambda time: time.byte)
        leading, alike = streams[0].index, {s.index for s in every if s.type == streams[0].type}
    last = max((time.byte for time in times if time.stream == leading), default=0)
    if alike & {t.stream for t in times} - {t.stream for t in times if t.byte <= last}:
        raise InputError(
            f"{path} joins parts whose streams differ, so that players stop at the join. Join "
            "them with `ffmpeg -f concat`."
        )
    ends_s: dict[int, float] = {}
    joins = []
    for part in _parts(times):
        leads = [time for time in part if time.stream == leading] or part
        start_s, steps_s = min(t.start_s for t in leads), np.diff([t.decoded_s for t in leads])
        shift_s = ends_s.get(leading, start_s) - start_s
        ends_s |= {t.stream: t.end_s + shift_s for t in sorted(part, key=lambda t: t.end_s)}
        if leads is not part and len(steps_s):  # packets may lack a duration or a time of showing
            counted_s = start_s + shift_s + steps_s.sum() + np.median(steps_s)
            ends_s[leading] = max(ends_s[leading], float(counted_s))
        joins.append((part[0].byte, round(shift_s, 6)))
    return ends_s, tuple(joins[1:])


def _parts(times: list[Timed]) -> list[list[Timed]]:
    """Cut where a stream's clock goes back, or leaps ahead of all the others."""
    parts: list[list[Timed]] = []
    clocks_s: dict[int, float] = {}
    for time in times:
        before_s = clocks_s.get(time.stream, time.decoded_s)
        latest_s = max([before_s, *clocks_s.values()])
        if not parts or not before_s - BACK_S < time.decoded_s < latest_s + FORWARD_S:
            parts.append([])
            clocks_s.clear()
        clocks_s[time.stream] = time.decoded_s
        parts[-1].append(time)
    return parts


def _shorter_than_riff_size(path: Path) -> bool:
    """FFmpeg takes the length of a WAV or AVI file from its size, which hides a truncation."""
    with path.open("rb") as file:
        declared = int.from_bytes(file.read(8)[4:], "little")
    return path.stat().st_size < declared < UNKNOWN_RIFF_SIZE


def _display_filters(frame: Any, pixel_aspect: Any) -> tuple[str, ...]:
    """Colour, then the pixels' shape, then the display matrix as a mirroring and a rotation."""
    filters = []
    if frame.color_trc in HDR_TRANSFERS or frame.color_primaries in WIDE_PRIMARIES:
        filters += [TO_SDR, "format=rgb24"]
    if pixel_aspect and abs(float(pixel_aspect) - 1) > NEARLY_SQUARE:
        filters.append(f"scale=round(iw*{float(pixel_aspect):.6f}):ih")
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if a * d < b * c:
            filters.append("hflip")
            a, b = -a, -b
        turns, rest = divmod(round(math.degrees(math.atan2(b, a))) + 45, 90)
        filters += [QUARTER_TURN] * (turns % 4)
        if abs(rest - 45) > 1:
            filters.append(f"rotate={rest - 45}*PI/180")
    return tuple(filters)
