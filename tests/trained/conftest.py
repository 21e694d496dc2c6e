import shutil
from functools import cache
from types import SimpleNamespace

import pytest

import neuroworld
from neuroworld.artefacts.samples import read_samples
from tests.datasets.mocks import tsv
from tests.datasets.pipeline import project_of
from tests.models.quick import QUICK
from tests.trained import studies


def _built(folder, dataset, **config):
    project = studies.assemble(project_of(folder, dataset, model_settings=QUICK, **config))

    @cache
    def model(name):
        """Opened from a copy, as on another machine."""
        copy = shutil.copytree(studies.train(project, name), folder / "elsewhere" / name)
        return neuroworld.load(copy, "cpu", folder / "results/feature_cache")

    test = read_samples(studies.sample_files(project)["test"])
    return SimpleNamespace(root=dataset["root"], project=project, model=model, test=test)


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
    """Whisper's stand-in hears one word. The list holds the tables that it wrote."""
    from neuroworld.stimuli.whisper import Transcriber
    from neuroworld.trained import watching

    written, fetch = [], watching.fetch_checkpoint

    def hear(self, stimulus, output):
        written.append(tsv(output, {"word": ["fox"], "onset": [1.0], "end": [1.4]}))

    def fetch_backbones_only(name, settings):
        return SimpleNamespace(folder=None) if name == "transcribe" else fetch(name, settings)

    monkeypatch.setattr(Transcriber, "__call__", hear)
    monkeypatch.setattr(watching, "fetch_checkpoint", fetch_backbones_only)
    return written
