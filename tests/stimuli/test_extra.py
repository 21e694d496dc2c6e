"""Further backbones as modalities: from the config, through a model's folder, to a new movie."""

import logging
import shutil

import numpy as np
import pandas as pd
import pytest

import neuroworld
from neuroworld.artefacts.features import read_features, read_method
from neuroworld.jobs.check import check_studies
from neuroworld.stimuli import cost
from tests.datasets import mocks
from tests.datasets.pipeline import faults_of, study_of, summary_of
from tests.stimuli.test_families import configured
from tests.stimuli.tiny import tiny_family
from tests.trained import studies

RATE = {"rate": {"checkpoint": "plain-text"}}


def test_a_model_folder_makes_every_family_of_features_again(tmp_path, caplog):
    extra = {name: tiny_family(name, tmp_path / name) for name in ("dinov2", "hubert", "gpt2")}
    extra |= RATE | {"early": extra["gpt2"] | {"layers": [0, 0.5]}}
    dataset = studies.filmed_study(tmp_path / "study") | {"modalities": list(extra)}
    for seed, table in enumerate(dataset["root"].glob("film?.tsv")):  # each at a pace of its own
        words = pd.read_csv(table, sep="\t").sample(frac=0.6, random_state=seed).sort_index()
        mocks.tsv(table, words)
    study = studies.assemble(study_of(tmp_path, dataset, features={"extra": extra}))
    method = read_method(study.folder / "features/dinov2/batch-1.json")
    assert "on the last frame of each row, at 2 Hz, with layers" in method

    copy = shutil.copytree(studies.train(study, "arx"), tmp_path / "elsewhere")
    model, root = neuroworld.load(copy, "cpu", tmp_path / "empty cache"), dataset["root"]
    with caplog.at_level(logging.INFO, "neuroworld"):
        movie = model.watch(root / "film3.mp4", transcript=root / "film3.tsv")
    assert set(movie.streams) == set(extra) and caplog.text.count("Extracted") == len(extra) - 1
    for name, stream in movie.streams.items():
        (trained,) = study.folder.glob(f"features/{name}/batch-1/film3*")
        np.testing.assert_allclose(stream.load().values, read_features(trained).values, atol=1e-5)
    assert [stream.open_ended for stream in movie.streams.values()].count(True) == 3


def test_a_backbone_needs_its_input_and_a_name_of_its_own(tmp_path):
    study = mocks.arrays(tmp_path / "data", stimuli=5)
    summary = summary_of(tmp_path, study, features={"extra": RATE})
    assert "'rate' is left out, since no stimulus has a file of its text" in summary
    fault = faults_of(tmp_path, study | {"modalities": ["rate"]}, features={"extra": RATE})
    assert "no stimulus has 'rate': remove it, or add the files" in fault
    table = study["root"] / "stimuli.tsv"
    table.write_text(table.read_text().replace("features_video", "features_rate"))
    assert "names both a column and" in faults_of(tmp_path, study, features={"extra": RATE})


@pytest.mark.parametrize(("tflop_per_s", "estimate"), [(100, "6.1 min"), (0.1, "102.4 h")])
def test_check_scales_the_machines_speed_and_suggests_the_preset(
    tmp_path, monkeypatch, tflop_per_s, estimate
):
    monkeypatch.setattr(cost, "_flop_per_s", lambda *_: tflop_per_s * 1e12)
    (folder := tmp_path / "giant").mkdir()
    shape = {"hidden_size": 1408, "num_hidden_layers": 40, "num_attention_heads": 22}
    video = {"checkpoint": configured(folder, model_type="vjepa2", **shape)}
    features = {"video": video, "extra": RATE | {"early": video | {"layers": [0, 0.5]}}}
    dataset = {"layout": "simulated", "modalities": ["video", "early", "rate"]}
    summary = check_studies([study_of(tmp_path, dataset, features=features)])
    # One pass over 600 s, at two clips a second, each 40 layers of 0.77 TFLOP.
    assert f"(video {estimate})" in summary
    assert ("preset: laptop" in summary) == (tflop_per_s < 1)
