"""Files as cameras, recorders and converters write them: their length, clock and picture."""

from contextlib import ExitStack
from fractions import Fraction

import av
import numpy as np
import pytest

from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.stimuli.media import frames_at, waveform
from neuroworld.stimuli.probe import media_length_s, probe
from tests.stimuli.movies import beep, beep_onset_s, counter_frames, counter_of, write_media

FRAMES = counter_frames(150)
TIMES_S = np.arange(150) / 25
COLOURS = np.uint8([[32, 32, 32], [128, 128, 128], [200, 40, 40], [40, 120, 220]])
QUADRANTS = COLOURS.reshape(2, 2, 3).repeat(16, axis=0).repeat(32, axis=1)


def shown(path, times_s):
    return [counter_of(frame) for frame in frames_at([path], times_s)]


def joined(path, parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def remuxed(path, sources, **options):
    """The first stream of each source, not encoded again."""
    with ExitStack() as stack, av.open(path, "w", options=options) as file:
        opened = [stack.enter_context(av.open(source)) for source in sources]
        streams = [file.add_stream_from_template(source.streams[0]) for source in opened]
        for source, stream in zip(opened, streams, strict=True):
            for packet in (packet for packet in source.demux() if packet.size):
                packet.stream = stream
                file.mux(packet)


def still(path, prepare, frame=None, **options):
    """What is shown of a movie of one picture, whose stream `prepare` may change."""
    frame = frame or av.VideoFrame.from_ndarray(QUADRANTS, "rgb24").reformat(format="yuv444p")
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 10, {"qp": "0"} | options)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 64, 32, frame.format.name
        prepare(stream)
        file.mux(stream.encode(frame) + stream.encode())
    return next(frames_at([path], [0.0]))


def corners(picture):
    height, width = picture.shape[:2]
    return picture[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4"])
@pytest.mark.parametrize(("pictures_s", "sounds_s"), [(2, (6, 1)), (6, (2, 4))])
def test_each_stream_has_its_own_length(tmp_path, suffix, pictures_s, sounds_s):
    count, tracks = 25 * pictures_s, [beep(0.5, length_s) for length_s in sounds_s]
    paths = (write_media(tmp_path / f"a{suffix}", FRAMES[:count], TIMES_S[:count], tracks, g="5"),)
    movie = Stimulus(name="a", group="a", video=paths, audio=paths)
    assert media_length_s(movie, "video") == pytest.approx(pictures_s, abs=0.05)
    assert media_length_s(movie, "audio") == pytest.approx(6, abs=0.05)
    for track, length_s in enumerate(sounds_s):
        heard = Stimulus(name="a", group="a", audio=paths, audio_track=track)
        assert media_length_s(heard, "audio") == pytest.approx(length_s, abs=0.05)
        assert len(waveform(paths, track=track)) / 16_000 == pytest.approx(length_s, abs=0.05)


@pytest.mark.parametrize("start", ["00,500", "01,900", "08,000"])
def test_a_subtitle_does_not_lengthen_a_movie(tmp_path, start):
    bare = write_media(tmp_path / "bare.mkv", FRAMES[:50], TIMES_S[:50], g="5")
    (tmp_path / "a.srt").write_text(f"1\n00:00:{start} --> 00:00:09,000\nThe end\n\n")
    remuxed(tmp_path / "a.mkv", [bare, tmp_path / "a.srt"])
    assert probe(tmp_path / "a.mkv").duration_s == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize(("suffix", "options"), [(".ts", {"bf": "3"}), (".mpg", {"bf": "2"})])
@pytest.mark.parametrize("starts_s", [(1.4, 1.4, 1.4), (90, 1, 3000), (1, 3.4, 1)])
def test_joined_parts_play_one_after_another(tmp_path, suffix, options, starts_s):
    parts = [
        write_media(
            tmp_path / f"{first}{suffix}",
            FRAMES[first:stop],
            TIMES_S[: stop - first] + start_s,
            [beep(0.5, (stop - first) / 25) * (first == 100)],
            sound_start_s=start_s,
            **options,
        )
        for first, stop, start_s in zip((0, 60, 100), (60, 100, 150), starts_s, strict=True)
    ]
    path = joined(tmp_path / f"joined{suffix}", parts)
    assert probe(path).duration_s == pytest.approx(6, abs=0.01)
    assert shown(path, TIMES_S + 0.02) == list(range(150))
    assert beep_onset_s(waveform([path])) == pytest.approx(4.5, abs=0.03)


def test_parts_with_other_streams_are_refused(tmp_path):
    first = write_media(tmp_path / "a.ts", FRAMES, TIMES_S)
    remuxed(tmp_path / "b.ts", [first], mpegts_start_pid="300")
    with pytest.raises(InputError, match=r"joined\.ts joins parts whose streams differ"):
        probe(joined(tmp_path / "joined.ts", [first, tmp_path / "b.ts"]))


def test_a_recording_that_starts_between_key_frames_starts_at_its_first_picture(tmp_path):
    path = write_media(tmp_path / "a.ts", FRAMES, TIMES_S, g="50", sc_threshold="0")
    path.write_bytes(path.read_bytes()[188 * 20 :])
    assert shown(path, [0.02, 1.02]) == [50, 75]
    assert probe(path).duration_s == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("quiet", [slice(0, 88_200), slice(88_200, None)], ids=["start", "end"])
@pytest.mark.parametrize(
    ("suffix", "codec", "header"),
    [(".mp3", "libmp3lame", "0"), (".mp3", "libmp3lame", "1"), (".aac", "aac", "0")],
)
def test_variable_rate_sound_is_whole(tmp_path, suffix, codec, header, quiet):
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, (1, 6 * 44_100)).astype(np.float32)
    samples[:, quiet] = 0
    path = tmp_path / f"a{suffix}"
    with av.open(path, "w", options={"write_xing": header} if suffix == ".mp3" else {}) as file:
        options = {"b": "128k"} | ({"abr": "1"} if suffix == ".mp3" else {})
        stream = file.add_stream(codec, 44_100, options, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
        frame.rate, frame.pts = 44_100, 0
        file.mux(stream.encode(frame) + stream.encode())
    for file, length_s in ((path, 6), (joined(tmp_path / f"two{suffix}", [path, path]), 12)):
        assert probe(file).duration_s == pytest.approx(length_s, abs=0.15)
        sound = waveform([file])
        loud = [sound[16_000 * s :][:800].std() > 0.01 for s in range(1, length_s, 2)]
        assert loud == (samples[0, 44_100::88_200] != 0).tolist() * (length_s // 6)


@pytest.mark.parametrize(
    "options",
    [{"bf": "3"}, {"bf": "16", "b_strategy": "0"}, {"bf": "0"}, {"codec": "mpeg4", "bf": "2"}],
)
def test_avi_keeps_pictures_and_sound_on_time(tmp_path, options):
    path = write_media(tmp_path / "a.avi", FRAMES, TIMES_S, [beep(1.0, 6.0)], **options)
    assert shown(path, TIMES_S + 0.02) == list(range(150))
    assert probe(path).duration_s == pytest.approx(6, abs=0.01)
    assert beep_onset_s(waveform([path])) == pytest.approx(1.0, abs=0.002)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"a\.avi is truncated"):
        probe(path)


def test_a_movie_past_the_limit_is_refused(tmp_path):
    path = write_media(tmp_path / "a.mkv", FRAMES[:2], [0, 100_000])
    with pytest.raises(InputError, match=r"a\.mkv runs to 100,000 s, past the limit of 24 hours"):
        probe(path)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize(("aspect", "width"), [(Fraction(3, 2), 96), (Fraction(3, 4), 48)])
def test_pixels_become_square(tmp_path, suffix, aspect, width):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = aspect

    picture = still(tmp_path / f"a{suffix}", prepare)
    assert picture.shape == (32, width, 3)
    np.testing.assert_allclose(corners(picture), corners(QUADRANTS), atol=3)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize(("hflip", "vflip"), [(False, False), (True, False), (False, True)])
def test_the_whole_display_matrix_is_applied(tmp_path, degrees, hflip, vflip):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(degrees, hflip, vflip)

    expected = np.rot90(QUADRANTS.repeat(2, axis=1), degrees // 90)
    expected = expected[:: -1 if vflip else 1, :: -1 if hflip else 1]
    picture = still(tmp_path / "a.mp4", prepare)
    assert picture.shape == expected.shape
    np.testing.assert_allclose(corners(picture), corners(expected), atol=3)


def test_a_slight_tilt_is_applied(tmp_path):
    picture = still(tmp_path / "a.mp4", lambda stream: stream.set_display_rotation(30))
    # Anticlockwise: the lower right quadrant has risen past the middle row.
    np.testing.assert_allclose(picture[13, 46], COLOURS[3], atol=3)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_gives_the_colours_of_its_ordinary_copy(tmp_path, transfer):
    """Encoded by the formulas of BT.2100, with white at 203 nits as in BT.2408."""
    to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    luma, nits = [0.2627, 0.6780, 0.0593], 203 * (QUADRANTS / 255) ** 2.4 @ np.transpose(to_2020)
    if transfer == "smpte2084":
        power = (nits / 10_000) ** 0.1593017578
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = nits / 1000 * (nits / 1000 @ luma)[..., None] ** (-0.2 / 1.2)
        bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)
    y = signal @ luma
    blue, red = (signal[..., 2] - y) / 1.8814, (signal[..., 0] - y) / 1.4746
    frame = av.VideoFrame(64, 32, "yuv444p10le")
    planes = 64 + 876 * y, 512 + 896 * blue, 512 + 896 * red
    for plane, values in zip(frame.planes, planes, strict=True):
        plane.update(np.rint(values).astype("<u2").tobytes())
    tags = {"color_primaries": "bt2020", "color_trc": transfer, "colorspace": "bt2020nc"}
    picture = still(tmp_path / "a.mp4", lambda _: None, frame, **tags)
    np.testing.assert_allclose(corners(picture), corners(QUADRANTS), atol=8)
