import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import neuroworld
from neuroworld.artefacts.samples import read_samples
from neuroworld.artefacts.weights import Weights
from neuroworld.stimuli.transcripts import Word
from neuroworld.trained import movie
from tests.datasets.pipeline import study_of
from tests.models.quick import QUICK
from tests.trained import studies


def _built(folder, dataset, **config):
    study = studies.assemble(study_of(folder, dataset, model_settings=QUICK, **config))

    @cache
    def model(name):
        """Opened from a copy, as on another machine."""
        copy = shutil.copytree(studies.train(study, name), folder / "elsewhere" / name)
        return neuroworld.load(copy, "cpu", folder / "results/feature_cache")

    test = read_samples(studies.sample_files(study)["test"])
    return SimpleNamespace(root=dataset["root"], study=study, model=model, test=test)


@pytest.fixture(scope="session")
def filmed(tmp_path_factory):
    from tests.stimuli.tiny import tiny_backbones

    folder = tmp_path_factory.mktemp("filmed")
    features = tiny_backbones(folder / "backbones")
    features["video"] |= {"frames": 2, "size_px": 16}
    return _built(folder, studies.filmed_study(folder / "study"), features=features)


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    dataset = studies.planted_study(folder / "study") | {"subjects": ["a", "b", "c"]}
    return _built(folder, dataset)


@pytest.fixture
def watch(planted):
    """The planted study's stimulus on one side, as a model sees it."""

    def watched(model, side="test", **options):
        files = {"light": planted.root / f"{side}.npy"}, {"cue": planted.root / f"{side}.tsv"}
        return model.watch(features=files[0], events=files[1], **options)

    return watched


@pytest.fixture
def whisper(monkeypatch):
    """Whisper's stand-in hears one word. The list has an entry for each time that it listened."""
    calls, fetch = [], movie.fetch_checkpoint

    def hear(self, *arguments):
        calls.append(arguments)
        return [Word("fox", 1.0, 1.4)]

    def fetch_backbones_only(name, settings):
        return Weights(Path(), "stand-in") if name == "transcribe" else fetch(name, settings)

    monkeypatch.setattr("neuroworld.stimuli.whisper.Transcriber.words", hear)
    monkeypatch.setattr(movie, "fetch_checkpoint", fetch_backbones_only)
    return calls
