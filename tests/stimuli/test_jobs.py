"""The functions that the rules call: the cache, the batches and the checkpoints."""

import os
import shutil
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub as hub
import numpy as np
import pytest
import torch
import transformers

from neuroworld.artefacts.features import Features, read_features
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import Stimulus
from neuroworld.artefacts.weights import Weights
from neuroworld.errors import InputError
from neuroworld.settings import Compute, Job
from neuroworld.stimuli import events, video, whisper
from neuroworld.stimuli.checkpoints import check_checkpoint, fetch_backbone, fetch_checkpoint
from neuroworld.stimuli.extract import write_batch
from neuroworld.stimuli.settings import FAMILIES, Family, Text, Video
from neuroworld.stimuli.whisper import Transcriber
from tests.stimuli.movies import beep, counter_frames, noise_movie, write_media

JOB = Job(compute=Compute(device="cpu", precision="float32"))


def movie_row(path, **fields):
    return Stimulus(name=path.stem, group="g", video=(path,), audio=(path,), **fields)


def extract(results, modality, section, stimuli, cache=None, transcripts=()):
    weights, manifest = results / f"{modality}.json", results / modality / "batch-1.json"
    fetch_backbone(modality, section[modality]["checkpoint"], weights)
    cache = cache or results / "cache"
    write_batch(modality, section[modality], stimuli, cache, weights, transcripts, manifest, JOB)
    return {name: read_features(path).values for name, path in read_manifests([manifest]).items()}


def set_code(monkeypatch, name):
    monkeypatch.setattr("neuroworld.stimuli.extract.fingerprint", lambda _: name)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))


@pytest.fixture
def movies(tmp_path):
    return [movie_row(noise_movie(tmp_path / f"Film {i}.mkv", 2, i)) for i in range(3)]


@pytest.fixture
def work(monkeypatch):
    """What the video backbone has done: `load`, or the name of a stimulus."""
    done = []

    class Watched(video.Encoder):
        def __init__(self, *arguments):
            done.append("load")
            super().__init__(*arguments)

        def __call__(self, stimulus):
            done.append(stimulus.name)
            return super().__call__(stimulus)

    monkeypatch.setattr(video, "Encoder", Watched)
    return done


@pytest.fixture
def heard(monkeypatch):
    """Whisper's stand-in hears "fox", and "you" in the silence after it. This lists its calls."""
    chunks = [{"text": " fox", "timestamp": (1.0, 1.2)}, {"text": " you", "timestamp": (2.0, None)}]
    calls = []
    monkeypatch.setattr(
        Transcriber, "recognise", lambda *_, **__: calls.append(1) or {"chunks": chunks}
    )
    return calls


@pytest.fixture
def speech(tmp_path):
    sound = write_media(tmp_path / "a.wav", tracks=[beep(1.0, 3.0)])
    return Stimulus(name="a", group="a", audio=(sound,))


def test_studies_share_features_by_content(tmp_path, section, movies, work):
    cache = tmp_path / "cache"
    first = extract(tmp_path / "one", "video", section, movies, cache)
    copy = movie_row(Path(shutil.copy(movies[1].video[0], tmp_path / "renamed.mkv")))

    def second(section):
        return extract(tmp_path / "two", "video", section, [copy], cache)["renamed"]

    np.testing.assert_array_equal(second(section), first["Film 1"])
    assert work == ["load", "Film 0", "Film 1", "Film 2"]

    noise_movie(copy.video[0], 2, seed=7)
    assert not np.array_equal(second(section), first["Film 1"])
    second({"video": section["video"] | {"frames": 2}})
    assert work[4:] == ["load", "renamed"] * 2

    shutil.rmtree(cache)
    kept = read_manifests([tmp_path / "one/video/batch-1.json"])
    np.testing.assert_array_equal(read_features(kept["Film 0"]).values, first["Film 0"])


def test_a_failed_batch_keeps_its_finished_stimuli(tmp_path, section, movies, work):
    last = movies[2].video[0]
    whole = last.read_bytes()
    last.write_bytes(whole[: len(whole) // 3])
    with pytest.raises(InputError, match=r"Film 2\.mkv is truncated"):
        extract(tmp_path, "video", section, movies)
    assert not (tmp_path / "video/batch-1.json").exists()
    last.write_bytes(whole)
    work.clear()
    assert len(extract(tmp_path, "video", section, movies)) == 3
    assert work == ["load", "Film 2"]


def test_new_code_is_tried_on_one_stimulus(tmp_path, section, movies, work, monkeypatch):
    before = extract(tmp_path, "video", section, movies)
    work.clear()
    set_code(monkeypatch, "tidied")
    np.testing.assert_equal(extract(tmp_path, "video", section, movies), before)
    assert work == ["load", "Film 0"]

    work.clear()
    set_code(monkeypatch, "changed")
    monkeypatch.setattr(video, "IMAGENET_MEAN", (0.48, 0.456, 0.406))
    after = extract(tmp_path, "video", section, movies)
    assert work == ["load", "Film 0", "Film 1", "Film 2"]
    assert not np.array_equal(after["Film 2"], before["Film 2"])


@pytest.mark.parametrize("size", [0, 30, -1, None], ids=["empty", "header", "values", "deleted"])
def test_a_damaged_entry_or_verdict_is_made_again(
    tmp_path, section, movies, work, monkeypatch, size
):
    def damage(path):
        if size is None:
            path.unlink()
        else:
            os.truncate(path, size % path.stat().st_size)

    def extracted_after_damage_to(name):
        result = read_manifests([tmp_path / "video/batch-1.json"])[name]
        damage(next(p for p in (tmp_path / "cache").rglob("*") if p.samefile(result)))
        return extracted()

    def extracted():
        work.clear()
        np.testing.assert_equal(extract(tmp_path, "video", section, movies), before)
        return work[1:]

    before = extract(tmp_path, "video", section, movies)
    assert extracted_after_damage_to("Film 1") == ["Film 1"]
    set_code(monkeypatch, "tidied")
    assert extracted() == ["Film 0"]
    assert extracted_after_damage_to("Film 2") == ["Film 2"]  # the older code's file
    damage(next(tmp_path.rglob("versus-*.json")))
    assert extracted() == ["Film 1"]
    assert extracted() == []


def test_a_backbone_is_one_module_and_one_row(tmp_path, movies, monkeypatch):
    class Encoder:
        dtype = torch.float32

        def __init__(self, folder, settings, compute):
            pass

        def __call__(self, stimulus):
            return Features(np.full((4, 1, 1), len(stimulus.name), np.float32), 2.0, True)

    monkeypatch.setitem(sys.modules, "neuroworld.stimuli.new", SimpleNamespace(Encoder=Encoder))
    monkeypatch.setitem(FAMILIES, "new", Family("video", "stimuli.new"))
    set_code(monkeypatch, "the module has no file")
    (tmp_path / "config.json").write_text('{"model_type": "new"}')
    (tmp_path / "model.safetensors").touch()
    made = extract(tmp_path / "results", "video", {"video": {"checkpoint": str(tmp_path)}}, movies)
    assert made["Film 0"].ravel().tolist() == [6] * 4


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError("CUDA error: out of memory")]
)
@pytest.mark.parametrize(
    ("owner", "step"),
    [(transformers.PreTrainedModel, "to"), (video, "VJepa"), (video.VJepa, "states")],
    ids=["loading", "building", "running"],
)
def test_a_backbone_too_large_for_the_card_gets_a_message(
    tmp_path, section, movies, monkeypatch, owner, step, error
):
    def fill(*_, **__):
        raise error

    monkeypatch.setattr(owner, step, fill)
    with pytest.raises(InputError, match=r"too little memory to run .*video\. Use a larger"):
        extract(tmp_path, "video", section, movies)


def test_a_whisper_too_large_for_the_card_gets_a_message(tmp_path, speech, monkeypatch):
    def fill(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(whisper, "load_model", fill)
    with pytest.raises(InputError, match="too little memory to run Whisper"):
        Transcriber(Weights(tmp_path, "a"), None, JOB.compute, tmp_path).file(speech)


def test_a_mute_or_wordless_stimulus_has_no_entry(tmp_path, section, movies):
    words = tmp_path / "words.srt"
    words.write_text("00:00:00,100 --> 00:00:01,000\nthe fox\n")
    mute = write_media(tmp_path / "mute.mp4", counter_frames(16), np.arange(16) / 8)
    stimuli = [movies[0], movie_row(mute, transcript=words)]
    assert list(extract(tmp_path, "audio", section, stimuli)) == ["Film 0"]
    assert list(extract(tmp_path, "text", section, stimuli)) == ["mute"]


def test_transcribed_words_reach_the_text_features(tmp_path, section, speech, heard):
    weights, made = tmp_path / "transcribe.json", tmp_path / "transcripts/batch-1.json"
    fetch_backbone("text", section["text"]["checkpoint"], weights)
    whisper.write_batch([speech], None, tmp_path / "cache", weights, made, JOB)
    values = extract(tmp_path, "text", section, [speech], transcripts=[made])["a"]
    assert values.any(axis=(1, 2)).tolist() == [0, 0, 1, 0, 0, 0]


def test_a_transcript_is_made_once_unless_it_is_cut(tmp_path, speech, heard):
    def transcript():
        return Transcriber(Weights(tmp_path, "a"), None, JOB.compute, tmp_path).file(speech)

    whole = transcript().read_text()
    assert (transcript().read_text(), len(heard)) == (whole, 1)
    os.truncate(transcript(), whole.index("\n") + 1)
    assert (transcript().read_text(), len(heard)) == (whole, 2)


def test_all_stimuli_share_the_columns_of_their_events(tmp_path):
    stimuli = []
    for name in ("rain", "wind"):
        (tmp_path / name).write_text(f"onset\tduration\tkind\n0\t0.5\t{name}\n")
        stimuli.append(Stimulus(name=name, group=name, events={"audio": tmp_path / name}))
    events.write_modality("audio", stimuli, manifest := tmp_path / "audio/batch-0.json", JOB)
    values = [read_features(path).values.tolist() for path in read_manifests([manifest]).values()]
    assert values == [[[[1, 0]]], [[[0, 1]]]]


def test_a_gated_model_is_reported_with_its_remedies(tmp_path, monkeypatch):
    def refuse(url):
        raise PermissionError(url)

    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "get_hf_file_metadata", refuse)
    for step in (check_checkpoint, fetch_checkpoint):
        with pytest.raises(InputError, match=r"Llama-3.2-3B.*access.*local folder.*leave 'text'"):
            step("text", Text())


def test_a_downloaded_model_needs_no_network(tmp_path, section, monkeypatch):
    repository, commit = tmp_path / "models--lab--tiny", "a" * 40
    shutil.copytree(section["video"]["checkpoint"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    check_checkpoint("video", Video(checkpoint="lab/tiny"))
    assert fetch_checkpoint("video", Video(checkpoint="lab/tiny")).identity == commit


def test_a_wrong_folder_is_refused(tmp_path, section):
    for checkpoint, message in {
        section["audio"]["checkpoint"]: "reads audio, not video",
        str(tmp_path): "has no config.json, model.safetensors",
        str(tmp_path / "typo"): "neither a folder nor",
    }.items():
        with pytest.raises(InputError, match=message):
            check_checkpoint("video", Video(checkpoint=checkpoint))
