"""Adapting to a new person, alone and in the leave-subjects-out experiment."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import neuroworld as nw
from neuroworld.artefacts.samples import ARRAYS, read_samples, write_samples
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.cli import main
from neuroworld.errors import InputError
from neuroworld.models.fitting import write_model
from neuroworld.settings import Job
from neuroworld.trained.adapt import write_scores
from neuroworld.trained.leave_out import write_without
from neuroworld.trained.recording import Prefix
from tests.datasets import mocks
from tests.datasets.pipeline import study_of
from tests.models.quick import QUICK
from tests.trained import studies


@pytest.mark.parametrize("name", ["neuroworld", "neuroworld-plus"])
def test_a_new_person_is_learnt_and_nobody_else_changes(name, planted, watch, tmp_path):
    model = planted.model(name)
    adapted = model.adapt(planted.root, "odd", tmp_path / "new", minutes=10)
    movie, truth = watch(model), np.load(planted.root / "odd_test.npy")[1:, 0]

    assert np.corrcoef(model.forecast(movie, after_s=0).values[1], truth)[0, 1] < -0.5
    assert np.corrcoef(adapted.forecast(movie, "odd", after_s=0).values[1], truth)[0, 1] > 0.5
    assert_allclose(
        adapted.scalers.subjects["odd"].mean,
        np.load(planted.root / "odd_train.npy")[:300].mean(0),
        0.05,
    )
    after = adapted.forecaster.state_dict()
    assert all(torch.equal(t, after[key]) for key, t in model.forecaster.state_dict().items())
    prefix = Prefix(planted.root / "a_test.npy", 5, 2.0)
    assert_array_equal(*(m.forecast(movie, "a", prefix, 9).high for m in (model, adapted)))


def test_runs_in_memory_adapt_as_their_files_do(planted, watch, tmp_path):
    model = planted.model("neuroworld-plus")
    stored = model.adapt(planted.root, "odd", tmp_path / "new", minutes=10)
    held = model.adapt(studies.planted_runs(planted.root, ["a", "odd"]), "odd", minutes=10)
    assert_array_equal(*(m.forecast(watch(m), "odd").high for m in (stored, held)))
    assert model.info.subjects == ("a", "b", "c")


def test_a_config_gives_the_layout_the_hold_out_and_the_order_of_parcels(planted, watch, tmp_path):
    model, root = (
        planted.model("neuroworld-plus"),
        shutil.copytree(planted.root, tmp_path / "study"),
    )
    expected = model.adapt(root, "odd")
    for path in root.glob("odd_*.npy"):
        np.save(path, np.load(path)[:, ::-1])
    mocks.tsv(root / "parcels.tsv", {"id": range(6, 0, -1)})
    mocks.tsv(root / "stimuli.tsv", read_tsv(root / "stimuli.tsv").drop(columns="split"))
    dataset = {"splits": ["late"], "holdouts": {"late": {"test": ["val", "test"]}}}
    config = {"datasets": {"new": {"layout": "table", "root": str(root), **dataset}}}
    (path := tmp_path / "new.yaml").write_text(json.dumps(config))
    found = model.adapt(path, "odd")
    assert_array_equal(*(m.forecast(watch(m), "odd").high for m in (expected, found)))


def test_the_command_adapts_on_fmripreps_folder(tmp_path):
    dataset = mocks.fmriprep(tmp_path / "bids") | {"subjects": ["sub-01"], "modalities": []}
    dataset["parcellation"] = {"atlas": tmp_path / "bids/atlas.nii.gz"}
    study = study_of(tmp_path, dataset, model_settings=QUICK)
    folder = studies.train(studies.assemble(study, "random"), "neuroworld")
    (tmp_path / "bids/atlas.nii.gz").unlink()
    options = ["--subject", "sub-02", "-o", tmp_path / "new", "--cache", tmp_path / "cache"]
    assert main([*map(str, ["adapt", folder, dataset["root"], *options])]) == 0
    scaler = nw.load(tmp_path / "new").scalers.subjects["sub-02"]
    assert len(scaler.confound_names) == 8 and np.isfinite(scaler.scale).all()


def test_raw_arrays_are_refused_by_a_model_of_cleaned_ones(planted):
    raw = studies.planted_runs(planted.root, studies.GAINS)
    cleaned = [replace(run, bold=run.bold - 50) for run in raw]
    model = nw.fit("neuroworld", nw.prepare(cleaned[:9], 2, 0.5), **QUICK["neuroworld"])
    with pytest.raises(InputError, match="scanner units"):
        model.adapt(raw, "odd")
    with pytest.raises(InputError, match="has confounds"):
        model.latents(replace(cleaned[2], confounds=np.ones((400, 1))), "a")
    with pytest.raises(InputError, match="not in their units"):
        model.latents(cleaned[2].bold / 100, "a")
    with pytest.raises(InputError, match="transposed"):
        model.adapt([replace(cleaned[9], bold=cleaned[9].bold.T)], "odd")


def test_adapting_refuses_what_it_cannot_do(planted, tmp_path):
    model, root, out = planted.model("neuroworld"), planted.root, tmp_path / "new"
    faults = {
        "cannot take a new person": lambda: planted.model("linear").adapt(root, "odd", out),
        "already a subject": lambda: model.adapt(root, "a", out),
        "already exists": lambda: model.adapt(root, "odd", model.folder),
        "there is no 'even'": lambda: model.adapt(root, "even", out),
        "15 usable volumes": lambda: model.adapt(root, "odd", out, minutes=0.5),
    }
    for message, request in faults.items():
        with pytest.raises(InputError, match=message):
            request()
    assert not out.exists()


def test_the_experiment_sees_no_more_of_a_person_than_their_minutes(planted, tmp_path):
    root = shutil.copytree(planted.root, tmp_path / "study")
    config = {"leave_out": {"folds": 4, "minutes": [0, 10, 60]}, "model_settings": QUICK}
    study = study_of(tmp_path, {"layout": "table", "root": root, **studies.PLANTED}, **config)
    samples, name = studies.sample_files(study), "neuroworld-plus"
    fold = {side: tmp_path / f"{side}.safetensors" for side in ("train", "val")}
    weights, scores, trained = (tmp_path / n for n in ("weights", "scores.tsv", "runs.tsv"))

    def scored():
        inputs = studies.sources(study) | samples | {"weights": weights, "trained": trained}
        plan = study.assembly("given")
        write_scores(plan, ["odd"], [0, 10, 60], 5, 1, "simulated", inputs, scores, Job())
        return read_tsv(scores)

    studies.assemble(study)
    data = nw.prepare(studies.planted_runs(root, studies.GAINS), 2, 0.5, **studies.PLANTED)
    write_tsv(trained, nw.evaluate(nw.fit(name, data, **QUICK[name]), data, [5], table="by_run"))
    write_without(["odd"], samples, fold, Job())
    for side, path in fold.items():  # as in a study that never had them
        left, never = read_samples(path), read_samples(studies.sample_files(planted.study)[side])
        assert (left.info, left.segments) == (never.info, never.segments)
        assert all(np.array_equal(getattr(left, a), getattr(never, a)) for a in ARRAYS)
    write_model(study.fit(name, "all", 0), *fold.values(), weights, Job())
    table = scored()

    assert list(table.subject) == ["odd", "odd"] and list(table.minutes) == [0, 10]
    assert (
        table.pearson[0] < 0.5 * table.trained_pearson[0]
        and table.pearson[1] > 0.7 * table.trained_pearson[1]
    )
    for side, start in (("train", 300), ("val", 0)):
        bold = np.load(root / f"odd_{side}.npy")
        bold[start:] = 2 * bold[start:][::-1] - 50
        np.save(root / f"odd_{side}.npy", bold)
    studies.assemble(study)
    assert scored().equals(table)
    test = read_samples(samples["test"])  # as if all of it repeated training film
    write_samples(samples["test"], replace(test, valid=np.zeros_like(test.valid)), {})
    assert scored()["pearson"].isna().all()
