import json
import shutil

import numpy as np
import pytest

from neuroworld.datasets.layouts import recognise
from neuroworld.errors import InputError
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


def start_time_s(folder, study):
    return tables_of(folder, study).viewings[0].start_time_s


def test_slice_timing_of_fmriprep_before_it_wrote_start_time(copy, tmp_path):
    study, root = dataset(copy), copy / "derivatives/fmriprep"
    edit_sidecars(copy, RepetitionTime=2)
    description = root / "dataset_description.json"
    description.write_text('{"GeneratedBy": [{"Name": "fMRIPrep", "Version": "20.2.10"}]}')
    assert start_time_s(tmp_path, study) == 0
    description.write_text('{"PipelineDescription": {"Name": "fMRIPrep", "Version": "20.1.1"}}')
    assert "Set `slice_time_s`" in faults_of(tmp_path, study)
    assert start_time_s(tmp_path, study | {"slice_time_s": 0.4}) == 0.4
    (copy / "task-film_bold.json").write_text('{"RepetitionTime": 2}')
    assert start_time_s(tmp_path, study) == 0
    (copy / f"{RUN}_bold.json").write_text('{"SliceTiming": [0, 1, 0.5, 1.5]}', "utf-16")
    assert start_time_s(tmp_path, study) == 0.75
    mocks.new(root / "logs/CITATION.md").write_text("Functional data preprocessing\n\n: mcflirt")
    assert start_time_s(tmp_path, study) == 0


@pytest.mark.parametrize(
    "renames",
    [
        {"_bold.": "_part-mag_bold.", "_mask": "_part-mag_mask", "_times": "_part-mag_times"},
        {"_space-MNI": "_part-mag_space-MNI"},
        {"_space-MNI": "_echo-1_space-MNI"},
        {"run-1_desc-confounds_timeseries": "run-01_desc-confounds_regressors"},
    ],
)
def test_companions_are_found_by_their_entities(copy, tmp_path, renames):
    for path in list(copy.glob(f"derivatives/fmriprep/{RUN}*")):
        name = path.name
        for old, new in renames.items():
            name = name.replace(old, new)
        path.rename(path.with_name(name))
    tables = tables_of(tmp_path, dataset(copy, "MNI152NLin2009cAsym"))
    (scan,) = (v.scan for v in tables.viewings if (v.subject, v.stimulus[-1]) == ("sub-01", "0"))
    assert "run-1" in scan.mask.name and scan.mask.exists() and scan.confounds.exists()


def test_phase_is_ignored_and_separate_echoes_are_refused(copy, tmp_path):
    study = dataset(copy, "MNI152NLin2009cAsym")
    bold = next(copy.glob(f"derivatives/fmriprep/{RUN}*preproc_bold.nii.gz"))
    for part in ("part-phase", "echo-1", "echo-2"):
        shutil.copy(bold, bold.with_name(bold.name.replace("_space", f"_{part}_space")))
    assert [v.scan.bold for v in tables_of(tmp_path, study).viewings][:1] == [(bold,)]
    bold.unlink()
    assert "another echo of this run" in faults_of(tmp_path, study)


def test_the_space_is_one_that_the_atlas_is_in(copy, tmp_path):
    def form(**parcellation):
        return tables_of(tmp_path, dataset(copy, parcellation=parcellation)).notes[-1].split()[-1]

    assert form(atlas=copy / "atlas.nii.gz") == "MNI152NLin2009cAsym:res-2."
    for path in list(copy.rglob("*den-91k*")):
        path.rename(path.with_name(path.name.replace("91k", "170k")))
    assert form() == "fsaverage5."
    for path in list(copy.rglob("*2009cAsym*")):
        shutil.copy(path, path.with_name(path.name.replace("2009cAsym", "6Asym")))
    with pytest.raises(InputError, match=r"Set `parcellation\.atlas_space`"):
        form(atlas=copy / "atlas.nii.gz")
    assert form(atlas=copy / "atlas.nii.gz", atlas_space="MNI152NLin6Asym").startswith(
        "MNI152NLin6"
    )


def test_minimal_output_is_told_how_to_get_the_rest(copy, tmp_path):
    shutil.rmtree(copy / "derivatives/fmriprep")
    mocks.new(copy / f"derivatives/fmriprep/{RUN}_desc-hmc_boldref.nii.gz").touch()
    assert "`--level full`" in faults_of(tmp_path, dataset(copy))


@pytest.mark.parametrize(
    ("rows", "viewings"),  # onset and duration; onset, start in the 50 s film and duration
    [
        ([(0, 13), (15, 33)], [(0, None, 48)]),
        ([(2, 10), (12, 15)], [(2, None, 25)]),
        ([(0, 0), (15, 0)], [(0, None, None)]),
        ([(0, 20), (40, 30)], [(0, 0, 20), (40, 20, 30)]),
        ([(0, 50), (50, 50)], [(0, None, 50), (50, None, 50)]),
        ([(0, 0), (50, 0)], [(0, None, None), (50, None, None)]),
        ([(0, 5), (7, 40), (60, 5), (67, 40)], [(0, None, 47), (60, None, 47)]),
        ([(0, 10), (25, 10)], None),
        ([(0, 20), (40, 15)], None),
    ],
)
def test_rows_that_name_one_file(copy, tmp_path, rows, viewings):
    events = [{"onset": o, "duration": d, "stim_file": "films/film0.mp4"} for o, d in rows]
    mocks.tsv(copy / f"{RUN}_events.tsv", events)
    study = dataset(copy, subjects=["sub-01"])
    if viewings is None:
        assert "in a stimulus_start_s column" in faults_of(tmp_path, study)
    else:
        found = tables_of(tmp_path, study).runs[0]
        assert [(v.onset_s, v.stimulus_start_s, v.duration_s) for v in found] == viewings


def test_an_events_duration_explains_a_long_scan(copy, tmp_path):
    for index, path in enumerate(sorted(copy.glob("sub-01/func/*_events.tsv"))):
        mocks.tsv(path, [{"onset": 0, "duration": 16, "stim_file": f"films/film{index}.mp4"}])
    study = dataset(copy, "MNI152NLin2009cAsym", subjects=["sub-01"])
    assert "5 viewings" in summary_of(tmp_path, study)


def test_a_folders_layout_is_recognised(raw, tmp_path):
    assert recognise(raw / "derivatives/fmriprep") == "fmriprep"
    assert recognise(mocks.arrays(tmp_path / "a", stimuli=1)["root"]) == "table"
    with pytest.raises(InputError, match=r"has no runs\.tsv"):
        recognise(raw)
