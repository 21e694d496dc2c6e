"""One conformance test for the frame readers and one for the resamplers, and bad files."""

import tracemalloc
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroworld.artefacts.rows import Stimulus
from neuroworld.errors import InputError
from neuroworld.stimuli.audio import trailing_windows
from neuroworld.stimuli.media import frames_at, regrouped, sound_blocks, waveform
from neuroworld.stimuli.probe import probe
from neuroworld.stimuli.settings import Audio, Video
from neuroworld.stimuli.video import clips
from tests.stimuli.movies import (
    beep,
    beep_onset_s,
    counter_frames,
    counter_of,
    noise_movie,
    write_media,
)

FRAMES = counter_frames(60)
STEADY_S = np.round(np.arange(60) / 23.976, 3)
VARIABLE_S = np.cumsum([0, *np.random.default_rng(0).choice([0.04, 0.08, 0.2], 59)])


def needs(library):
    try:
        import_module(library)
    except (ImportError, OSError):  # torchaudio built for another torch raises the second
        pytest.skip(f"{library} does not import")


@pytest.fixture(params=["pyav", "decord"])
def reader(request):
    if request.param == "decord":
        needs("decord")
    return request.param


@pytest.fixture(params=["pyav", "torchaudio"])
def hear(request):
    if request.param == "pyav":
        return waveform
    needs("torchaudio")
    return lambda paths, clip_s=None, track=None: np.concatenate(
        list(sound_blocks(paths, 1.0, clip_s, track, "torchaudio"))
    )


def shown(paths, times_s, **options):
    return [counter_of(frame) for frame in frames_at(paths, times_s, **options)]


@pytest.mark.parametrize(
    ("name", "times_s", "options"),
    [
        ("b-frames.mp4", STEADY_S, {"bf": "3"}),
        ("variable.mkv", VARIABLE_S, {}),
        ("vp8.webm", STEADY_S, {}),
        ("late é.mov", STEADY_S + 5, {}),
    ],
)
def test_each_sample_is_the_last_frame_shown(tmp_path, reader, name, times_s, options):
    path = write_media(tmp_path / name, FRAMES, times_s, **options)
    since_first_s = times_s - times_s[0]
    asked_s = np.sort([*np.random.default_rng(1).uniform(0, 7, 40), *since_first_s[::7]])
    expected = np.searchsorted(since_first_s, asked_s, "right") - 1
    assert shown([path], asked_s, reader=reader) == expected.tolist()


def test_a_rotated_movie_is_upright(tmp_path, reader):
    stored = np.ascontiguousarray(np.rot90(FRAMES, -1, (1, 2)))
    path = write_media(tmp_path / "phone.mp4", stored, STEADY_S, rotation=90)
    assert shown([path], [0.1, 1.0], reader=reader) == [2, 23]


@pytest.mark.parametrize(("name", "start_s", "first"), [("a.ts", 1.4, 0), ("cut.mp4", -0.4, 10)])
def test_pyav_reads_and_decord_is_refused_on_what_decord_misreads(tmp_path, name, start_s, first):
    path = write_media(tmp_path / name, FRAMES, np.arange(60) / 25 + start_s)
    assert shown([path], [0.0, 1.01]) == [first, first + 25]
    needs("decord")
    with pytest.raises(InputError, match=f"decord would misread .*{name}"):
        shown([path], [0.0], reader="decord")


@pytest.mark.parametrize(("suffix", "channels"), [(".wav", 2), (".flac", 2), (".mp3", 1)])
def test_a_beep_in_a_sound_file_is_on_time(tmp_path, hear, suffix, channels):
    track = beep(0.95, 2.5, 44_100, channels)
    path = write_media(tmp_path / f"a{suffix}", tracks=[track], rate=44_100)
    sound = hear([path])
    assert beep_onset_s(sound) == pytest.approx(0.95, abs=0.002)
    assert len(sound) / 16_000 == pytest.approx(2.5, abs=0.06)
    assert not probe(path).has_video


@pytest.mark.parametrize(
    ("suffix", "channels", "delay_s"),
    [(".mp4", 6, 0.0), (".mkv", 2, 0.5), (".webm", 2, 0.0), (".mov", 1, 0.5), (".mkv", 1, -0.3)],
)
def test_sound_keeps_its_place_beside_the_picture(tmp_path, hear, suffix, channels, delay_s):
    track = beep(1.0, 2.0, channels=channels)
    path = tmp_path / f"a{suffix}"
    write_media(path, FRAMES, STEADY_S + 1, [track], sound_start_s=1 + delay_s)
    assert beep_onset_s(hear([path])) == pytest.approx(1 + delay_s, abs=0.002)


def test_resampling_leaves_a_tone_whole(tmp_path, hear):
    tone = np.sin(2 * np.pi * 443 * np.arange(3 * 48_000) / 48_000) / 2
    sound = hear([write_media(tmp_path / "a.wav", tracks=[tone])])
    np.testing.assert_allclose(sound[100:-100], tone[::3][100:-100], atol=0.002)


def test_a_track_can_be_chosen(tmp_path):
    path = write_media(tmp_path / "a.mkv", FRAMES, STEADY_S, [beep(0.5, 2), beep(1.5, 2)])
    assert probe(path).audio_tracks == 2
    onsets_s = [beep_onset_s(waveform([path], track=track)) for track in (None, 1)]
    assert onsets_s == pytest.approx([0.5, 1.5], abs=0.002)
    with pytest.raises(InputError, match=r"a\.mkv has no sound track 2"):
        waveform([path], track=2)


def test_a_change_of_channels_and_a_gap_keep_later_sound_on_time(tmp_path):
    parts = [
        write_media(tmp_path / f"{start_s}.ts", tracks=[track], sound_start_s=start_s)
        for start_s, track in ((1, np.zeros((48_000, 2))), (3, beep(0.5, 1.0, channels=6)))
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    # The encoder's 21 ms of priming come first.
    assert beep_onset_s(waveform([tmp_path / "joined.ts"])) == pytest.approx(2.521, abs=0.002)


def test_joined_clips_are_cut_to_length_and_a_mute_one_is_silence(tmp_path, hear):
    times_s = np.arange(9) / 8  # one frame more than the second that each clip is to last
    mute = write_media(tmp_path / "a.mp4", FRAMES[:9], times_s)
    loud = write_media(tmp_path / "b.mp4", FRAMES[20:29], times_s, [beep(0.25, 1.125)])
    assert shown([mute, loud], [0.99, 1.0, 1.5], clip_s=1.0) == [7, 20, 24]
    sound = hear([mute, loud], 1.0)
    assert (len(sound), beep_onset_s(sound)) == pytest.approx((32_000, 1.25), abs=0.002)


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".webm", ".flac", ".mp3", ".wav"])
def test_a_truncated_file_fails_by_name(tmp_path, suffix):
    pictures = (FRAMES, STEADY_S) if suffix in (".mkv", ".mp4", ".webm") else ((), ())
    noise = np.random.default_rng(0).random(120_000) - 0.5
    path = write_media(tmp_path / f"half{suffix}", *pictures, [noise])
    assert probe(path).duration_s == pytest.approx(2.5, abs=0.06)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"half{suffix} is truncated"):
        probe(path)


def test_decord_is_refused_on_pictures_that_it_would_not_correct(tmp_path):
    needs("decord")
    with pytest.raises(InputError, match=r"decord would misread .*a\.avi"):
        shown([write_media(tmp_path / "a.avi", FRAMES, np.arange(60) / 25)], [0], reader="decord")


def test_a_title_that_is_not_utf_8_is_no_obstacle(tmp_path):
    path = write_media(tmp_path / "a.mkv", FRAMES, STEADY_S)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert shown([path], [1.0]) == [23]


def test_a_missing_file_fails_by_name(tmp_path):
    with pytest.raises(InputError, match=r"gone\.mp4 does not exist"):
        probe(tmp_path / "gone.mp4")


def test_memory_does_not_grow_with_the_movie(tmp_path):
    def peak_bytes(path):
        stimulus = Stimulus(name="a", group="a", video=(path,))
        rows = round(2 * probe(path).duration_s)
        tracemalloc.start()
        most_frames = 0
        for _ in (stream := clips(stimulus, Video(frames=4, size_px=32, window_s=1), rows, "cpu")):
            most_frames = max(most_frames, len(stream.gi_frame.f_locals["ring"]))
        for _ in trailing_windows(sound_blocks([path], 0.5), Audio(window_s=1, normalise_s=2)):
            pass
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert most_frames == 4
        return peak

    short, long = (noise_movie(tmp_path / f"{s}.mkv", s) for s in (3, 30))
    # The lesser of two, since one of the interpreter's own tables may grow during either.
    assert min(peak_bytes(long), peak_bytes(long)) < 1.3 * peak_bytes(short)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(st.lists(st.integers(0, 20), min_size=1), st.integers(1, 9))
def test_regrouping_keeps_every_sample(lengths, size):
    samples = np.arange(sum(lengths))
    blocks = list(regrouped(np.split(samples, np.cumsum(lengths)), size))
    assert [b.tolist() for b in blocks] == [
        samples[i : i + size].tolist() for i in range(0, len(samples), size)
    ]
