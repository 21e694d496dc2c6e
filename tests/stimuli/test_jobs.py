"""From recipes through the stages to manifests: the cache, the batches and the checkpoints."""

import shutil
import socket
from importlib import import_module
from pathlib import Path

import huggingface_hub as hub
import numpy as np
import pytest
from neuroworld.plan import features as plan
from neuroworld.plan.fingerprint import fingerprint
from neuroworld.plan.project import Project, Study
from neuroworld.stages.job import Job
from pydantic_core import to_jsonable_python

from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.rows import Stimulus
from neuroworld.config import Config
from neuroworld.datasets.settings import Dataset
from neuroworld.datasets.tables import Tables
from neuroworld.errors import InputError
from neuroworld.settings import Compute
from neuroworld.stimuli import video
from neuroworld.stimuli.checkpoints import check_checkpoint, fetch_checkpoint
from neuroworld.stimuli.extract import extract_one
from neuroworld.stimuli.settings import Text, Video
from neuroworld.stimuli.whisper import Transcriber
from tests.stimuli.movies import beep, counter_frames, noise_movie, write_media

COMPUTE = Compute(device="cpu", precision="float32")


def project_of(results, stimuli, features, modalities=("video", "audio", "text")):
    dataset = Dataset(layout="table", root=results)
    tables = Tables((), {s.name: s for s in stimuli}, modalities)
    config = Config(results=results, datasets={"d": dataset}, features=features)
    return Project(config, {"d": Study("d", dataset, tables, results / "d")})


def movie_row(path, **fields):
    return Stimulus(name=path.stem, group="g", video=(path,), audio=(path,), **fields)


def run(recipe, inputs, outputs, code=None):
    code = code or fingerprint([f"stages.{recipe.stage}", *recipe.plugins])
    job = Job(to_jsonable_python(recipe.settings), code, inputs, outputs, COMPUTE)
    import_module(f"neuroworld.stages.{recipe.stage}").run(job)


def fetched(project, backbone):
    path = project.config.results / f"{backbone}.json"
    run(plan.weights(project, backbone), {}, {"weights": path})
    return {"weights": [path]}


def extract(project, modality, code=None, **inputs):
    (manifest,) = map(Path, plan.manifests(project, "d")[modality])
    recipe = plan.extraction(project, "d", modality, "1")
    run(recipe, fetched(project, modality) | inputs, {"manifest": manifest}, code)
    return {name: read_features(path).values for name, path in read_manifests([manifest]).items()}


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


def test_studies_share_features_by_content(tmp_path, section, movies, work):
    features = section | {"cache": tmp_path / "cache"}
    first = extract(project_of(tmp_path / "one", movies, features), "video")
    copy = movie_row(Path(shutil.copy(movies[1].video[0], tmp_path / "renamed.mkv")))
    second = project_of(tmp_path / "two", [copy], features)
    np.testing.assert_array_equal(extract(second, "video")["renamed"], first["Film 1"])
    cache = plan.feature_cache(tmp_path / "cache", "video")
    alone = extract_one(copy, "video", second.config.features, COMPUTE, cache)
    np.testing.assert_array_equal(alone.values, first["Film 1"])
    assert work == ["load", "Film 0", "Film 1", "Film 2"]

    noise_movie(copy.video[0], 2, seed=7)
    assert not np.array_equal(extract(second, "video")["renamed"], first["Film 1"])
    features["video"] = section["video"] | {"frames": 2}
    extract(project_of(tmp_path / "two", [copy], features), "video")
    assert work[4:] == ["load", "renamed"] * 2

    shutil.rmtree(tmp_path / "cache")
    kept = read_manifests([tmp_path / "one/d/features/video/batch-1.json"])
    np.testing.assert_array_equal(read_features(kept["Film 0"]).values, first["Film 0"])


def test_a_failed_batch_keeps_its_finished_stimuli(tmp_path, section, movies, work):
    project, last = project_of(tmp_path, movies, section), movies[2].video[0]
    whole = last.read_bytes()
    last.write_bytes(whole[: len(whole) // 3])
    with pytest.raises(InputError, match=r"Film 2\.mkv is truncated"):
        extract(project, "video")
    assert not (tmp_path / "d/features/video/batch-1.json").exists()
    last.write_bytes(whole)
    work.clear()
    assert len(extract(project, "video")) == 3
    assert work == ["load", "Film 2"]


def test_new_code_is_tried_on_one_stimulus(tmp_path, section, movies, work, monkeypatch):
    project = project_of(tmp_path, movies, section)
    before = extract(project, "video", code="old")
    work.clear()
    np.testing.assert_equal(extract(project, "video", code="tidied"), before)
    assert work == ["load", "Film 0"]

    work.clear()
    monkeypatch.setattr(video, "IMAGENET_MEAN", (0.48, 0.456, 0.406))
    after = extract(project, "video", code="changed")
    assert work == ["load", "Film 0", "Film 1", "Film 2"]
    assert not np.array_equal(after["Film 2"], before["Film 2"])


def test_a_mute_or_wordless_stimulus_has_no_entry(tmp_path, section, movies):
    words = tmp_path / "words.srt"
    words.write_text("00:00:00,100 --> 00:00:01,000\nthe fox\n")
    mute = write_media(tmp_path / "mute.mp4", counter_frames(16), np.arange(16) / 8)
    project = project_of(tmp_path, [movies[0], movie_row(mute, transcript=words)], section)
    assert list(extract(project, "audio")) == ["Film 0"]
    assert list(extract(project, "text")) == ["mute"]


def test_transcribed_words_reach_the_text_features(tmp_path, section, monkeypatch):
    chunks = [{"text": " fox", "timestamp": (1.0, 1.2)}, {"text": " you", "timestamp": (2.0, None)}]
    monkeypatch.setattr(Transcriber, "recognise", lambda *_, **__: {"chunks": chunks})
    sound = write_media(tmp_path / "a.wav", tracks=[beep(1.0, 3.0)])
    stimulus = Stimulus(name="a", group="a", audio=(sound,))
    project = project_of(tmp_path, [stimulus], section | {"transcribe": True}, ("text",))
    assert plan.checkpoints(project) == ["text", "transcribe"]
    (made,) = map(Path, plan.transcripts(project, "d", "text", "1"))
    run(plan.transcription(project, "d", "1"), fetched(project, "text"), {"manifest": made})
    values = extract(project, "text", transcripts=[made])["a"]
    assert values.any(axis=(1, 2)).tolist() == [0, 0, 1, 0, 0, 0]  # "you" was heard in silence


def test_events_take_the_place_of_a_backbone(tmp_path, section):
    stimuli = []
    for name in ("rain", "wind"):
        (tmp_path / name).write_text(f"onset\tduration\tkind\n0\t0.5\t{name}\n")
        given = {"events": {"audio": tmp_path / name}, "features": {"video": tmp_path / "a.npy"}}
        stimuli.append(Stimulus(name=name, group=name, **given))
    project = project_of(tmp_path, stimuli, section, ("video", "audio"))
    manifest = tmp_path / "d/features/audio/batch-0.json"
    assert plan.manifests(project, "d") == {"audio": [str(manifest)]}
    assert plan.downloads(project) == []
    run(plan.events(project, "d", "audio", "0"), {}, {"manifest": manifest})
    values = [read_features(path).values.tolist() for path in read_manifests([manifest]).values()]
    assert values == [[[[1, 0]]], [[[0, 1]]]]


def test_a_change_reaches_only_its_own_recipes(tmp_path, section):
    def recipes(stimuli, features=section):
        project = project_of(tmp_path, stimuli, features)
        return {
            (modality, batch): plan.extraction(project, "d", modality, batch)
            for modality, paths in plan.manifests(project, "d").items()
            for batch in (Path(path).stem.removeprefix("batch-") for path in paths)
        }

    def changed(after):
        return [key[0] for key, recipe in after.items() if recipe != before[key]]

    stimuli = [movie_row(tmp_path / f"{i}.mkv") for i in range(101)]
    before = recipes(stimuli[:100])
    assert len(before) == 2 * 8
    assert changed(recipes(stimuli)) == ["video", "audio"]
    regrouped = [s.model_copy(update={"group": "h", "split": "test"}) for s in stimuli[:100]]
    assert changed(recipes(regrouped)) == []
    assert set(changed(recipes(stimuli[:100], section | {"audio": {"window_s": 2}}))) == {"audio"}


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
        section["audio"]["checkpoint"]: "holds a 'wav2vec2-bert' model",
        str(tmp_path): "has no config.json, model.safetensors",
        str(tmp_path / "typo"): "neither a folder nor",
    }.items():
        with pytest.raises(InputError, match=message):
            check_checkpoint("video", Video(checkpoint=checkpoint))
