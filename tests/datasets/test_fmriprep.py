import json
import shutil

import numpy as np
import pytest

from neuroworld.samples.align import place, pool_to_bins
from tests.datasets import mocks
from tests.datasets.pipeline import (
    faults_of,
    flashes_and_spikes,
    series_of,
    study_of,
    summary_of,
    tables_of,
)

RUN = "sub-01/func/sub-01_task-film_run-1"


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bids")
    mocks.fmriprep(folder)
    return folder


@pytest.fixture
def copy(raw, tmp_path):
    return shutil.copytree(raw, tmp_path / "bids")


def dataset(raw, space=None, **more):
    atlases = {
        "MNI152NLin2009cAsym": raw / "atlas.nii.gz",
        "fsaverage5": [raw / f"hemi-{side}.label.gii" for side in "LR"],
    }
    own = {"space": space, "parcellation": {"atlas": atlases[space]}} if space in atlases else {}
    return {"layout": "fmriprep", "root": raw / "derivatives/fmriprep", "space": space} | own | more


def edit_sidecars(raw, **values):
    for path in raw.glob(f"derivatives/fmriprep/{RUN}*_bold.json"):
        path.write_text(json.dumps(values))


@pytest.mark.parametrize("space", [None, "MNI152NLin2009cAsym", "fsaverage5"])
def test_flash_lands_on_its_volume_with_and_without_dummy_volumes(raw, space, tmp_path):
    flashes, spikes = flashes_and_spikes(study_of(tmp_path, dataset(raw, space)))
    assert flashes == spikes == [9, 10, 11, 12, 13, 12, 13, 14, 15, 16]


def test_runs_are_found_with_their_files(raw, tmp_path):
    opened = study_of(tmp_path, dataset(raw, "MNI152NLin2009cAsym"))
    tables = opened.tables
    last = tables.viewings[-1]
    assert (last.subject, last.run) == ("sub-02", "ses-a_task-film_run-5")
    assert (last.stimulus, last.onset_s, last.duration_s) == ("films/film4", 6, 50)
    assert last.scan.mask.name.endswith("2009cAsym_res-2_desc-brain_mask.nii.gz")
    assert "Left out the tasks that show no movie or sound: rest." in tables.notes
    assert np.flatnonzero(~series_of(opened)[last.subject, last.run].keep).tolist() == [0, 1, 2]


def test_the_sidecars_tr_wins_over_the_header_with_a_warning(raw, tmp_path):
    summary = summary_of(tmp_path, dataset(raw, "MNI152NLin2009cAsym"))
    assert "warning: The TR used is 2 s, but these headers give another" in summary


def test_an_unknown_tr_is_never_guessed(copy, tmp_path):
    tables_of(tmp_path, dataset(copy))
    edit_sidecars(copy)
    assert "the TR is not known" in faults_of(tmp_path, dataset(copy))
    assert tables_of(tmp_path, dataset(copy, tr=2)).viewings[0].tr_s == 2
    edit_sidecars(copy, RepetitionTime=2000)
    assert "the TR is 2000" in faults_of(tmp_path, dataset(copy))


def test_start_time_moves_the_stimulus_by_that_much(copy, tmp_path):
    def film_times_s():
        placement = place(tables_of(tmp_path, dataset(copy)).viewings[0], 27, 50.0)
        return pool_to_bins(np.arange(100) / 2, 2.0, placement, range(20))[0]

    corrected = film_times_s()
    edit_sidecars(copy, RepetitionTime=2)
    np.testing.assert_allclose(corrected - film_times_s(), 1.0)


def test_events_are_inherited_and_the_nearest_table_wins(copy, tmp_path):
    (copy / f"{RUN}_events.tsv").unlink()
    assert "sub-01_task-film_run-1: no event names a movie" in faults_of(tmp_path, dataset(copy))
    events = {"onset": [1.5], "duration": [0], "stim_file": ["films/film0.mp4"]}
    mocks.tsv(copy / "task-film_run-01_events.tsv", events)
    viewings = [v for v in tables_of(tmp_path, dataset(copy)).viewings if v.run.endswith("run-1")]
    assert [(v.onset_s, v.duration_s) for v in viewings] == [(1.5, None), (6, 50)]


def test_a_stimuli_table_adds_groups_and_subtitles_are_found(copy, tmp_path):
    (copy / "stimuli/films/film1.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nHello\n")
    table = mocks.tsv(
        tmp_path / "stimuli.tsv",
        {"stimulus": [f"films/film{i}" for i in range(5)], "group": list("aabcd")},
    )
    second = tables_of(tmp_path, dataset(copy, stimuli=table)).stimuli["films/film1"]
    assert (second.group, second.video[0].name) == ("a", "film1.mp4")
    assert second.transcript.name == "film1.srt"


def test_missing_spaces_and_content_are_named(copy, tmp_path):
    assert "not in T1w" in faults_of(tmp_path, dataset(copy, "T1w"))
    bold = next(copy.glob(f"derivatives/fmriprep/{RUN}*.dtseries.nii"))
    bold.unlink()
    assert "run-1 has no output in fsLR" in faults_of(tmp_path, dataset(copy, "fsLR"))
    bold.symlink_to(tmp_path / "annexed")
    assert f"no content yet: {bold}" in faults_of(tmp_path, dataset(copy))
    assert len(tables_of(tmp_path, dataset(copy, partial=True)).viewings) == 9
    (tmp_path / "annexed").touch()
    assert len(tables_of(tmp_path, dataset(copy, partial=True)).viewings) == 10
