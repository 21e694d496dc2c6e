"""The feature cache of 0.1.0 is reused.

The `extract` and `transcribe` jobs of 0.1.0 wrote `released/feature_cache`, from the media and
the random-weight backbones beside it, with a stand-in for Whisper that heard "fox".
"""

import logging
import shutil
from pathlib import Path

import pytest

from neuroworld.artefacts.rows import Stimulus
from neuroworld.settings import Compute
from neuroworld.stimuli.checkpoints import fetch_checkpoint
from neuroworld.stimuli.extract import Extractor
from neuroworld.stimuli.settings import Audio, Text, Video
from neuroworld.stimuli.transcripts import read_words
from neuroworld.stimuli.whisper import Transcriber

RELEASED = Path(__file__).with_name("released")
COMPUTE = Compute(device="cpu", precision="float32")
SETTINGS = {
    name: kind(checkpoint=str(RELEASED / "backbones" / name), layers=(0.5, 1), **changes)
    for name, kind, changes in (
        ("video", Video, {"frames": 2, "size_px": 16, "window_s": 0.5}),
        ("audio", Audio, {"window_s": 1.0}),
        ("text", Text, {}),
    )
}


def stimulus(name):
    movie, words = (RELEASED / f"{name}.mp4",), RELEASED / f"{name}.tsv"
    return Stimulus(name=name, group="", video=movie, audio=movie, transcript=words)


def extractor(modality, cache):
    weights = fetch_checkpoint(modality, SETTINGS[modality])
    return Extractor(modality, SETTINGS[modality], weights, COMPUTE, cache)


@pytest.fixture
def cache(tmp_path):
    return shutil.copytree(RELEASED / "feature_cache", tmp_path / "cache")


@pytest.mark.parametrize("modality", SETTINGS)
def test_features_are_reused_once_one_stimulus_has_matched(cache, caplog, modality):
    released = set(cache.rglob("*.safetensors"))
    with caplog.at_level(logging.INFO, "neuroworld"):
        files = [extractor(modality, cache).file(stimulus(name)) for name in "abc"]
    assert [file in released for file in files] == [False, True, True]
    assert caplog.text.count("Loading") == caplog.text.count("Extracted") == 1


def test_features_of_misread_movies_are_made_again_although_the_check_passed(cache):
    released, video = set(cache.rglob("*.safetensors")), extractor("video", cache)
    movies = sorted((RELEASED / "unusual").iterdir())
    assert len(released) == 3 * 3 + len(movies)
    video.file(stimulus("a"))
    reused = {
        m.stem: video.file(Stimulus(name="", group="", video=(m,))) in released for m in movies
    }
    assert reused == {"mirrored": False, "outlasted": False, "turned": True, "wide": False}
    assert video.file(stimulus("b")) in released


def test_transcripts_are_reused(cache):
    weights = fetch_checkpoint("text", SETTINGS["text"])  # which could not transcribe
    table = Transcriber(weights, None, COMPUTE, cache).file(stimulus("a"))
    assert read_words(table) == [("fox", 1.0, 1.2)]
