import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest

from neuroworld.errors import InputError
from neuroworld.jobs.check import check_changes, check_studies
from tests.datasets import mocks
from tests.datasets.pipeline import faults_of, study_of, summary_of


@pytest.fixture
def study(tmp_path):
    return mocks.arrays(tmp_path / "data", stimuli=10)


def test_the_summary_counts_what_is_there(study, tmp_path):
    summary = summary_of(tmp_path, study)
    assert "subjects: 2 (01, 02)" in summary
    assert "fMRI: 20.0 min in 20 runs" in summary
    assert "train 420 s (groups: 7), val 60 s (groups: 1), test 120 s" in summary


def test_folds_are_described_with_the_features_that_they_cannot_learn(tmp_path):
    np.save(tmp_path / "bold.npy", np.random.default_rng(0).normal(size=(600, 5)))
    np.save(tmp_path / "light.npy", np.c_[np.arange(600) % 7, np.ones(600)])
    kinds = ["common"] * 20 + ["rare"]
    events = {"onset": [*range(0, 600, 30), 300], "duration": [5] * 21, "kind": kinds}
    mocks.tsv(tmp_path / "events.tsv", events)
    run = {"subject": "a", "run": "1", "stimulus": "film", "bold": "bold.npy", "tr": 1}
    film = {"events": "events.tsv", "features_light": "light.npy", "features_hz": 1}
    for name, row in {"runs": run, "stimuli": {"stimulus": "film"} | film}.items():
        mocks.tsv(tmp_path / f"{name}.tsv", {column: [value] for column, value in row.items()})
    summary = summary_of(tmp_path, {"layout": "table", "root": tmp_path, "splits": ["cv"]})
    assert "test 101 to 136 s (groups: 1) of film in each of 5 folds" in summary
    assert "`train`: light column 1, events kind rare (in " in summary and "common" not in summary


def test_a_generated_study_is_described_before_its_files_exist(tmp_path):
    simulated = {"layout": "simulated", "simulation": {"movies": 5, "movie_s": 120}}
    summary = summary_of(tmp_path, simulated | {"subjects": ["sub-02"]})
    assert "fMRI: 10.0 min in 5 runs" in summary and "modalities: video, audio, text" in summary


def test_only_the_first_horizon_must_fit_in_a_test_run(study, tmp_path):
    summary = summary_of(tmp_path, study, horizons=[39, 40], prefix_tr=4)
    assert "too few for a horizon of 40. Those scores will be n/a" in summary
    assert "too few for a horizon of 40" in faults_of(tmp_path, study, horizons=[40, 20])


def test_a_study_with_no_modality_must_say_so(study, tmp_path):
    stimuli = study["root"] / "stimuli.tsv"
    stimuli.write_text(stimuli.read_text().replace("features_video", "movie"))
    assert faults_of(tmp_path, study).count("`modalities: []`") == 1
    assert "modalities: none" in summary_of(tmp_path, study | {"modalities": []})


def test_a_table_of_terms_for_another_atlas_is_refused(tmp_path):
    table = mocks.tsv(tmp_path / "terms.tsv", {"term": ["pain"], "1": [0.5]})
    fault = faults_of(tmp_path, {"layout": "simulated"}, decoding={"table": table})
    assert "terms.tsv needs" in fault and "from 1 to 1000" in fault


def test_the_check_is_skipped_only_while_nothing_changes(study, tmp_path):
    assert "subjects: 2" in check_changes([study_of(tmp_path, study)])
    assert check_changes([study_of(tmp_path, study)]) == ""
    np.save(study["root"] / "bold/01_0.npy", np.ones((400, 5)))
    for _ in range(2):
        with pytest.raises(InputError, match="Check the pairing"):
            check_changes([study_of(tmp_path, study)])


def test_a_gated_model_is_named_early_and_only_when_it_is_needed(study, tmp_path, monkeypatch):
    def refuse(url):
        raise ConnectionError("gated")

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", refuse)
    stimuli = study["root"] / "stimuli.tsv"
    mocks.tsv(study["root"] / "words.tsv", {"word": ["hi"], "onset": [1], "duration": [1]})
    header, first, *rows = stimuli.read_text().splitlines()
    stimuli.write_text("\n".join([f"{header}\ttranscript", f"{first}\twords.tsv", *rows]))
    features = {"text": {"checkpoint": "some-lab/gated-llama"}}
    studies = [study_of(tmp_path, study, features=features)]
    assert "modalities: video, text" in check_changes(studies)
    with pytest.raises(InputError, match=r"hf auth login.*local folder.*leave 'text' out"):
        check_studies(studies)
    (study["root"] / "bold/01_0.npy").unlink()
    message = faults_of(tmp_path, study, features=features, with_backbones=True)
    assert "01_0.npy" in message and "gated-llama" in message


def test_reading_the_tables_loads_no_image_or_model_library(study, tmp_path):
    script = (
        "import sys; from neuroworld import config; from neuroworld.jobs import check\n"
        f"values = {{'datasets': {{'a': {{'layout': 'table', 'root': {str(study['root'])!r}}}}}}}\n"
        "check.open_studies(config.parse_config(values, ''))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=tmp_path
    ).split()
    assert "neuroworld.datasets.table" in loaded
    assert not {"torch", "transformers", "nibabel", "nilearn", "scipy", "av", "bids"} & set(loaded)


def test_the_summary_uses_the_studys_holdouts_as_assembly_does(study, tmp_path):
    for name in ("runs.tsv", "stimuli.tsv"):
        path = study["root"] / name
        path.write_text(path.read_text().replace("film9\t", "film[9]\t"))
    holdout = {"test": ["film[9]"], "train": ["film[0-4]"]}
    summary = summary_of(tmp_path, study | {"splits": ["last"], "holdouts": {"last": holdout}})
    assert "last: train 240 s (groups: 4), val 60 s (groups: 1), test 60 s" in summary
