"""The table of docs/reruns.md. A sandbox starts with no `.snakemake/`."""

import filecmp
import os
import re
import shutil
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from neuroworld.artefacts.features import read_features
from neuroworld.artefacts.series import read_series
from tests.workflow.sandbox import edited
from tests.workflow.studies import SIDES, run_row, stimulus_row

pytestmark = pytest.mark.xdist_group("workflow")

ARRAYS = "parcellate/parcel.arrays"
FIT = "given/neuroworld/all/0"
DESCRIBING = {"collect", "diagnose", "tables", "report"}
SCORING = {f"score/{FIT}", *DESCRIBING}
DECODING = {f"lrd/{FIT}", "bundle/given/neuroworld/0", *SCORING}
TRAINING = {"assemble/given", "audit_split/given", "quality/given", f"ldl/{FIT}", *DECODING}


def appended(text):
    return lambda content: content + text.encode()


def computing(sandbox):
    """Pending jobs, less the figures, which follow the scores."""
    jobs = sandbox.pending()
    assert "draw" in jobs
    return {job for job in jobs if not job.startswith(("figure_table", "draw", "maps"))}


@pytest.fixture
def root(sandbox):
    return sandbox.config["datasets"]["study"]["root"]


def test_comments_docstrings_and_ways_of_running_rerun_nothing(sandbox):
    def reworded(source):
        return b"# A remark.\n" + source.replace(b'"""', b'"""Reworded. ', 1)

    compute = {"device": "cpu", "extraction_batch": 3, "checkpoint_every_s": 1}
    with ExitStack() as edits:
        for module in ("stimuli/video", "fmri/parcellate", "world/ldl", "evaluation/metrics"):
            edits.enter_context(edited(sandbox.package / f"{module}.py", reworded))
        output = sandbox.setting(compute=compute).run("all", "-c1", "--set-threads", "ldl=2")
    assert "Nothing to be done" in output


@pytest.mark.parametrize(
    ("module", "jobs"),
    [("evaluation/metrics", SCORING), ("stimuli/text", {"extract/text-1", *TRAINING})],
)
def test_code_reruns_its_own_stage_onward(sandbox, module, jobs):
    with edited(sandbox.package / f"{module}.py", appended("CHANGED = 1\n")):
        assert computing(sandbox) - {"quality/given"} == jobs - {"quality/given"}


def test_a_figures_code_reruns_the_drawing_and_the_report(sandbox):
    with edited(sandbox.package / "report/plots.py", appended("CHANGED = 1\n")):
        jobs = sandbox.pending()
    assert jobs == {"draw", "report"}


def test_installing_again_reruns_nothing(sandbox, tmp_path):
    fresh = shutil.copytree(
        sandbox.package, tmp_path / "site/neuroworld", copy_function=shutil.copy
    )
    assert replace(sandbox, package=fresh).pending() == set()


@pytest.mark.parametrize(
    ("change", "jobs"),
    [
        ({"model_settings": {"neuroworld": {"readout": {"trunk_hidden": 8}}}}, DECODING),
        ({"datasets": {"study": {"lag_tr": 2}}}, TRAINING),
        ({"features": {"video": {"frames": 2}}}, {"extract/video-1", *TRAINING}),
    ],
    ids=["decoder", "lag", "backbone"],
)
def test_a_setting_reruns_its_own_stage_onward(sandbox, change, jobs):
    assert computing(sandbox.setting(**change)) == jobs


def test_another_split_keeps_features_and_parcels(sandbox, root):
    def swapped(table):
        return table.replace(b"b.tsv\ttrain", b"b.tsv\tval").replace(b"c.tsv\tval", b"c.tsv\ttrain")

    with edited(root / "stimuli.tsv", swapped):
        assert computing(sandbox) == {"stage", *TRAINING}


def test_one_more_subject_is_parcellated_alone(sandbox, root):
    with edited(root / "runs.tsv", appended("".join(run_row("s3", movie) for movie in SIDES))):
        assert computing(sandbox) == {"stage", ARRAYS, *TRAINING}
        series = sandbox.results / "study/bold"
        before = {path: path.stat().st_mtime_ns for path in series.glob("*/*")}
        sandbox.run("parcels", "-c1")
    after = {path: path.stat().st_mtime_ns for path in series.glob("*/*")}
    assert {path.parent.name for path, _ in after.items() - before.items()} == {"s3"}


def test_one_more_movie_is_extracted_alone(sandbox, root):
    with (
        edited(root / "runs.tsv", appended(run_row("s1", "f"))),
        edited(root / "stimuli.tsv", appended(stimulus_row("f", "train"))),
    ):
        batches = {"extract/video-1", "extract/text-1"}
        assert computing(sandbox) == {"stage", ARRAYS, *batches, *TRAINING}
        output = sandbox.run("results/study/features/text/batch-1.json", "-c1")
    assert output.count("Extracted") == output.count("Extracted text of f") == 1


def test_replaced_files_rerun_what_was_made_from_them_even_if_they_are_older(sandbox, root):
    with (
        edited(root / "s2-b.npy", lambda _: (root / "s3-b.npy").read_bytes()),
        edited(root / "words-a.tsv", lambda words: words.replace(b"fox", b"dog")),
    ):
        for name in ("s2-b.npy", "words-a.tsv"):
            os.utime(root / name, (1e9, 1e9))
        assert computing(sandbox) == {"stage", ARRAYS, "extract/text-1", *TRAINING}


def test_a_setting_that_is_tried_and_taken_back_leaves_nothing_stale(sandbox):
    other = sandbox.setting(horizons=[4])
    assert computing(other) == SCORING | {"quality/given"}
    assert sandbox.pending() == set(), "a dry run must not make results look stale"

    other.run(f"results/study/evaluation/{FIT}/summary.tsv", "-c1")  # as if stopped after it
    assert computing(other) == DESCRIBING | {"quality/given"}
    assert computing(sandbox) == SCORING


@pytest.mark.parametrize(
    ("file", "job"),
    [
        ("bold/s1/a.safetensors", ARRAYS),
        ("features/text/batch-1/a.safetensors", "extract/text-1"),
        ("scores/by_subject.tsv", "collect"),
    ],
)
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_deleted_or_truncated_result_is_pending(sandbox, file, job, damage):
    damage(sandbox.results / "study" / file)
    assert job in sandbox.pending()


def test_a_truncated_series_and_cache_entry_are_made_again(sandbox):
    files = ["bold/s1/a.safetensors", "features/text/batch-1/a.safetensors"]
    series, features = (sandbox.results / "study" / file for file in files)
    before = read_series(series).values, read_features(features).values
    cached = [
        p
        for p in sandbox.results.glob("feature_cache/*/*/*")
        if filecmp.cmp(p, features, shallow=False)
    ]
    for path in (series, features, *cached):
        os.truncate(path, 300)
    sandbox.run("parcels", "features", "-c1")
    np.testing.assert_equal((read_series(series).values, read_features(features).values), before)


def test_moving_the_data_or_the_results_reruns_no_work(sandbox, root, tmp_path):
    def at(folder, **config):
        return sandbox.setting(datasets={"study": {"root": tmp_path / folder}}, **config)

    shutil.copytree(root, tmp_path / "first")
    at("first").run("results/study/bold/s1.json", "-c1", "--force")  # now Snakemake has a record
    (tmp_path / "first").rename(tmp_path / "second")
    assert "Nothing to be done" in at("second").run("parcels", "features", "-n")
    sandbox.results.rename(tmp_path / "renamed")
    (tmp_path / "second").rename(tmp_path / "third {copy}")
    moved = at("third {copy}", results="renamed")
    assert "Nothing to be done" in moved.run("parcels", "features", "-n")
    assert "Finished" in moved.run("renamed/study/bold/s1.json", "-c1", "--force")


def test_renamed_results_need_only_the_report_again(sandbox, tmp_path):
    sandbox.results.rename(tmp_path / "renamed")
    output = sandbox.setting(results="renamed").run("all", "-n")
    assert set(re.findall(r"rule (\w+):", output)) <= {"report", "all"}


def test_scores_keeps_no_ablation_that_it_would_have_to_train(sandbox):
    ablated = sandbox.setting(ablate=["neuroworld"])
    assert not any("/none/" in job for job in ablated.pending("scores"))
    assert "ldl/given/neuroworld/none/0" in ablated.pending("all")


def test_what_follows_the_first_split_is_redone_when_another_comes_first(sandbox):
    def recipes(*splits):
        holdouts = {"last": {"test": ["e"]}}
        study = {"study": {"splits": splits, "holdouts": holdouts}}
        output = sandbox.setting(datasets=study, leave_out={}).run("all", "-n", "--forceall")
        return set(re.findall(r"\S+(?:write_without|write_examples)\S+json", output))

    first, second = recipes("given", "last"), recipes("last", "given")
    assert len(first) == 3 and first.isdisjoint(second)


def test_cv_fits_each_fold_and_everything_on_the_same_features(sandbox):
    study = {"study": {"splits": ["cv"], "splitting": {"folds": 3}}}
    jobs = sandbox.setting(datasets=study, ablate=["neuroworld"], leave_out={}).pending()
    folds = [f"cv/fold-{number}" for number in (1, 2, 3)]
    assert {f"ldl/{split}/neuroworld/all/0" for split in ("cv", *folds)} <= jobs
    assert {job for job in jobs if job.startswith(("ldl", "score/")) and "/none/" in job} == {
        "score/cv/neuroworld/none/0",
        *(f"ldl/{fold}/neuroworld/none/0" for fold in folds),
    }
    assert {"bundle/cv/neuroworld/0", "quality/cv", "join_left_out", "report"} <= jobs
    assert not any(job.startswith(("extract", "parcellate")) for job in jobs)
