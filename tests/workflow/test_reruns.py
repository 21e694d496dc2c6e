"""The table of docs/reruns.md, always with `.snakemake/` deleted."""

import os
from contextlib import ExitStack

import pytest

from tests.workflow.sandbox import edited
from tests.workflow.studies import SIDES, run_row, stimulus_row

pytestmark = pytest.mark.xdist_group("workflow")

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
    assert {"figure_table/steps", "draw/steps"} <= jobs
    return {job for job in jobs if not job.startswith(("figure_table/", "draw/"))}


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


def test_a_figures_code_reruns_it_and_the_report(sandbox):
    with edited(sandbox.package / "report/figures/steps.py", appended("CHANGED = 1\n")):
        assert sandbox.pending() == {"draw/steps", "report"}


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
        assert computing(sandbox) == {"stage", "parcellate/s3", *TRAINING}


def test_one_more_movie_is_extracted_alone(sandbox, root):
    with (
        edited(root / "runs.tsv", appended(run_row("s1", "f"))),
        edited(root / "stimuli.tsv", appended(stimulus_row("f", "train"))),
    ):
        batches = {"extract/video-1", "extract/text-1"}
        assert computing(sandbox) == {"stage", "parcellate/s1", *batches, *TRAINING}
        output = sandbox.run("results/study/features/text/batch-1.json", "-c1")
    assert output.count("Extracted") == output.count("Extracted text of f") == 1


def test_replaced_files_rerun_what_was_made_from_them_even_if_they_are_older(sandbox, root):
    with (
        edited(root / "s2-b.npy", lambda _: (root / "s3-b.npy").read_bytes()),
        edited(root / "words-a.tsv", lambda words: words.replace(b"fox", b"dog")),
    ):
        for name in ("s2-b.npy", "words-a.tsv"):
            os.utime(root / name, (1e9, 1e9))
        assert computing(sandbox) == {"parcellate/s2", "extract/text-1", *TRAINING}


def test_a_setting_that_is_tried_and_taken_back_leaves_nothing_stale(sandbox):
    other = sandbox.setting(horizons=[4])
    assert computing(other) == SCORING
    assert sandbox.pending() == set(), "a dry run must not make results look stale"

    other.run(f"results/study/evaluation/{FIT}/summary.tsv", "-c1")  # as if stopped after it
    assert computing(other) == DESCRIBING
    assert computing(sandbox) == SCORING
