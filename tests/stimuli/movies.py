"""Small media files whose content is known."""

from fractions import Fraction

import av
import numpy as np

CODECS = {
    ".mp4": ("libx264", "aac"),
    ".mov": ("libx264", "pcm_s16le"),
    ".mkv": ("libx264", "flac"),
    ".ts": ("libx264", "aac"),
    ".mpg": ("mpeg2video", "mp2"),
    ".avi": ("libx264", "pcm_s16le"),
    ".webm": ("libvpx", "libopus"),
    ".wav": (None, "pcm_s16le"),
    ".flac": (None, "flac"),
    ".mp3": (None, "libmp3lame"),
}
LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


def write_media(
    path, frames=(), times_s=(), tracks=(), *, rate=48_000, sound_start_s=0.0, **picture
):
    """`frames` are (height, width, 3) uint8 at `times_s`; each track is (samples[, channels]).

    `picture` takes `rotation`, `codec` and encoder options.
    """
    video_codec, audio_codec = CODECS[path.suffix]
    ticks_hz = 25 if path.suffix in (".avi", ".mpg") else 1000
    with av.open(str(path), "w") as file:
        if len(frames):
            rotation = picture.pop("rotation", 0)
            video = file.add_stream(picture.pop("codec", video_codec), 25, picture)
            video.codec_context.height, video.codec_context.width = frames[0].shape[:2]
            video.codec_context.time_base = Fraction(1, ticks_hz)
            video.codec_context.thread_count = 1
            if rotation:
                video.set_display_rotation(rotation)
        tracks = [np.float32(track).reshape(len(track), -1) for track in tracks]
        sounds = [file.add_stream(audio_codec, rate, layout=LAYOUTS[t.shape[1]]) for t in tracks]
        for pixels, time_s in zip(frames, times_s, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(time_s * ticks_hz), Fraction(1, ticks_hz)
            file.mux(video.encode(frame))
        if len(frames):
            file.mux(video.encode())
        for stream, track in zip(sounds, tracks, strict=True):
            sound = av.AudioFrame.from_ndarray(track.reshape(1, -1), "flt", LAYOUTS[track.shape[1]])
            sound.rate, sound.time_base = rate, Fraction(1, rate)
            sound.pts = round(sound_start_s * rate)
            file.mux(stream.encode(sound) + stream.encode())
    return path


def counter_frames(count):
    """Frame i shows i in binary, as eight black or white bars that survive any codec."""
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1) * np.uint8(255)
    return np.tile(bits.repeat(8, axis=1)[:, None, :, None], (1, 32, 1, 3))


def counter_of(frame):
    return int(np.packbits(frame[16, 4::8, 0] > 127)[0])


def beep(at_s, length_s, rate=48_000, channels=1):
    """Silence with one 0.1 s tone, on the middle channel."""
    time_s = np.arange(round(length_s * rate)) / rate - at_s
    sound = np.zeros((len(time_s), channels))
    sound[:, min(2, channels - 1)] = (
        np.cos(2000 * np.pi * time_s) * (abs(time_s - 0.05) <= 0.05) / 2
    )
    return sound


def beep_onset_s(samples):
    return np.argmax(abs(samples) > abs(samples).max() / 2) / 16_000


def noise_movie(path, length_s=4.0, seed=0, same_until_s=0.0):
    """Lossless noise at 8 frames a second; movies of any seed agree until `same_until_s`."""

    def noise(rate, *shape):
        common, own = (
            np.random.default_rng(s).random((round(length_s * rate), *shape)) for s in (99, seed)
        )
        common[round(same_until_s * rate) :] = own[round(same_until_s * rate) :]
        return common

    frames = np.uint8(255 * noise(8, 9, 12, 3)).repeat(4, axis=1).repeat(4, axis=2)
    times_s = np.arange(len(frames)) / 8
    return write_media(path, frames, times_s, [noise(48_000) - 0.5], qp="0", preset="ultrafast")
