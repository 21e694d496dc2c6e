"""What a media file holds: how long each stream lasts, its clock, and how a player shows it.

Time 0 is the first picture, or the first sound of a file with no pictures.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import Flags, InputContainer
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
GUESS_TIMES = int(Flags.gen_pts.value)  # from later packets, which at a join are another part's
HDR_TRANSFERS, WIDE_PRIMARIES = (16, 18), (9, 11, 12)  # H.273: PQ, HLG; BT.2020 and the two P3s
TO_SDR, QUARTER_TURN = "scale=out_transfer=bt709:out_primaries=bt709", "transpose=clock"

Joins = tuple[tuple[int, float], ...]  # each later part's first byte, and what to add to its times


@dataclass(frozen=True)
class MediaInfo:
    pictures_s: float | None
    tracks_s: tuple[float, ...]  # when each sound track ends
    default_track: int  # the one that a player would choose
    zero_s: float | None  # the file's clock at the first picture
    joins: Joins
    filters: tuple[str, ...]  # FFmpeg's, from a stored picture to the one that a player shows
    guessed_times: bool  # the file stores no times at which to show its pictures

    @property
    def has_video(self) -> bool:
        return self.pictures_s is not None

    @property
    def audio_tracks(self) -> int:
        return len(self.tracks_s)

    @property
    def duration_s(self) -> float:
        """Of the pictures, or else of the sound."""
        return self.pictures_s or self.sound_s()

    def sound_s(self, track: int | None = None) -> float:
        """Of that track or the default one; of the pictures if the file has no such track."""
        track = self.default_track if track is None else track
        return self.tracks_s[track] if 0 <= track < self.audio_tracks else self.pictures_s or 0.0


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
    lengths_s = [probe(path).duration_s for path in paths]
    return [clip_s or length_s for length_s in lengths_s]


def sound_lengths_s(paths: Sequence[Path], clip_s: float | None, track: int | None) -> list[float]:
    """The same, but the last clip lasts as long as its sound."""
    return [*clip_lengths_s(paths, clip_s)[:-1], clip_s or probe(paths[-1]).sound_s(track)]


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


def _packets(container: InputContainer, streams: list[Any]) -> Iterator[tuple[int, Any]]:
    """Each packet with its place in the file."""
    places: dict[int, int] = {}
    is_avi = container.format.name == "avi"
    for packet in container.demux(streams):
        if is_avi:  # it stores only when each packet is decoded; FFmpeg's guess is a frame late
            packet.pts = packet.dts
        if packet.pos is not None:  # of several in one piece of the file, only the first has one
            places[packet.stream.index] = packet.pos
        yield places.get(packet.stream.index, 0), packet


class _Timed(NamedTuple):
    byte: int
    stream: int
    decoded_s: float
    start_s: float
    end_s: float


@lru_cache(maxsize=1024)
def _probe(path: Path, stamp: str) -> MediaInfo:
    with open_media(path) as container:
        picture, tracks = picture_stream(container), container.streams.audio
        if picture is None and not tracks:
            raise InputError(f"{path} has neither pictures nor sound. Name a media file.")
        first = next(decoded(container, picture), None) if picture else None
        if first and first.time is None:
            raise InputError(f"{path} stores no times for its pictures. Convert it to mp4 or mkv.")
        ends_s, joins = _ends_s(path, (picture or tracks[0]).index)
        if picture and not first:
            raise InputError(f"{path} has no picture that can be decoded. Copy it again.")
        zero_s = first.time if first else None

        def length_s(stream: Any) -> float:
            start_s = float((stream.start_time or 0) * stream.time_base)
            # A lone picture may have no duration, and a track no packet.
            return max(ends_s.get(stream.index, 0) - (start_s if zero_s is None else zero_s), 1e-3)

        require_within_limits(path, max(map(length_s, filter(None, (picture, *tracks)))))
        return MediaInfo(
            length_s(picture) if picture else None,
            tuple(map(length_s, tracks)),
            next((i for i, t in enumerate(tracks) if Disposition.default in t.disposition), 0),
            zero_s,
            joins,
            _display_filters(first, picture.sample_aspect_ratio) if picture else (),
            container.format.name == "avi" and picture is not None and _is_delayed(picture),
        )


def _is_delayed(stream: av.VideoStream) -> bool:
    """Whether pictures may be shown later than they are decoded."""
    return stream.codec_context.has_b_frames or stream.codec_context.name in ("h264", "hevc")


def _ends_s(path: Path, leading: int) -> tuple[dict[int, float], Joins]:
    """When each stream ends, by its index. Where that is enough, only the file's end is read."""
    for read_all in (False, True):
        with open_media(path) as container:
            kind, streams = container.format.name, container.streams
            played: list[Any] = [*filter(None, [picture_stream(container)]), *streams.audio]
            if kind in JOINABLE:  # these declare no length, so a truncation cannot show
                container.flags &= ~GUESS_TIMES
                times = list(_timed(container, [*streams.video, *streams.audio]))
                _require_one_stream(path, times, streams[leading], streams)
                return _joined(times, leading)
            declared_s = max(float((s.duration or 0) * s.time_base) for s in played)
            declared_s = declared_s or (container.duration or 0) / av.time_base
            if not read_all and (kind in UNINDEXED or not _seek(container, declared_s - 1)):
                continue
            # Subtitles may outlast all else, and then they explain the length that is declared.
            times = list(_timed(container, [*played, *streams.subtitles]))
            ends_s = {time.stream: time.end_s for time in sorted(times, key=lambda t: t.end_s)}
            short = max(ends_s.values(), default=-math.inf) < declared_s - SHORTFALL_S
            if kind in UNINDEXED and times:
                # With no header, FFmpeg guesses the length from the size and the first bit rates.
                declared_bytes = declared_s * (played[0].codec_context.bit_rate or 0) / 8
                short &= (
                    kind == "mp3" and path.stat().st_size - times[0].byte < 0.99 * declared_bytes
                )
            short |= kind in ("wav", "avi") and _shorter_than_riff_size(path)
            if not short and (read_all or all(stream.index in ends_s for stream in played)):
                return ends_s, ()
    raise InputError(
        f"{path} is truncated: it stops before the end that its header declares. Copy it again."
    )


def _seek(container: InputContainer, time_s: float) -> bool:
    try:
        container.seek(int(max(time_s, 0) * av.time_base))
    except av.FFmpegError:  # the index points past the end
        return False
    return True


def _timed(container: InputContainer, streams: list[Any]) -> Iterator[_Timed]:
    for byte, packet in _packets(container, streams):
        start = packet.dts if packet.pts is None else packet.pts
        if start is not None and not packet.is_discard:
            ticks = (
                start if packet.dts is None else packet.dts,
                start,
                start + (packet.duration or 0),
            )
            tick_s = float(packet.time_base)
            yield _Timed(byte, packet.stream.index, *(count * tick_s for count in ticks))


def _require_one_stream(path: Path, times: list[_Timed], leading: Any, streams: Any) -> None:
    """Refuse a file in which another stream takes over from the leading one."""
    last = max((time.byte for time in times if time.stream == leading.index), default=math.inf)
    earlier = {time.stream for time in times if time.byte <= last}
    if any(streams[i].type == leading.type for i in {time.stream for time in times} - earlier):
        raise InputError(
            f"{path} joins parts whose streams differ, so that players stop at the join. Join "
            "them with `ffmpeg -f concat`."
        )


def _joined(times: list[_Timed], leading: int) -> tuple[dict[int, float], Joins]:
    """Move each part to where the leading stream of the part before it ends."""
    parts: list[list[_Timed]] = [[]]
    clocks_s: dict[int, float] = {}
    for time in sorted(times, key=lambda time: time.byte):
        before_s = clocks_s.get(time.stream)
        if before_s is not None and not (
            before_s - BACK_S < time.decoded_s < max(clocks_s.values()) + FORWARD_S
        ):
            parts.append([])
            clocks_s = {}
        clocks_s[time.stream] = time.decoded_s
        parts[-1].append(time)
    ends_s: dict[int, float] = {}
    joins = []
    for part in filter(None, parts):
        leads = [time for time in part if time.stream == leading] or part
        start_s, steps_s = min(t.start_s for t in leads), np.diff([t.decoded_s for t in leads])
        shift_s = ends_s.get(leading, start_s) - start_s
        ends_s |= {t.stream: t.end_s + shift_s for t in sorted(part, key=lambda t: t.end_s)}
        if leads is not part and len(steps_s):  # packets may lack a duration or a time of showing
            counted_s = start_s + shift_s + steps_s.sum() + np.median(steps_s)
            ends_s[leading] = max(ends_s[leading], float(counted_s))
        joins.append((part[0].byte, round(shift_s, 6)))
    return ends_s, tuple(joins[1:])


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
