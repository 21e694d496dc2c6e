import json
import shutil

import numpy as np
import pandas as pd
import pytest

from neuroworld.artefacts.tsv import read_tsv
from neuroworld.datasets.table import write_tables
from tests.datasets import mocks
from tests.datasets.mocks import edit
from tests.datasets.pipeline import (
    faults_of,
    flashes_and_spikes,
    series_of,
    study_of,
    summary_of,
    tables_of,
)


@pytest.fixture
def study(tmp_path):
    return mocks.arrays(tmp_path / "données 1")


def test_flash_lands_on_its_volume(study, tmp_path):
    flashes, spikes = flashes_and_spikes(study_of(tmp_path, study))
    assert flashes == spikes == 2 * list(range(10, 16))


def test_cbig_runs_with_five_clips_each(tmp_path):
    opened = study_of(tmp_path, mocks.sg_mind(tmp_path / "data"))
    flashes, spikes = flashes_and_spikes(opened)
    assert flashes == spikes and len(spikes) == 20
    keep = series_of(opened)["SG-MIND01", "bld002"].keep
    assert np.flatnonzero(~keep).tolist() == [0, 61, 62]


def test_a_spreadsheets_table_reads_like_a_clean_one(study, tmp_path):
    clean = tables_of(tmp_path, study)
    for name in ("runs", "stimuli"):
        header, *rows = (study["root"] / f"{name}.tsv").read_text().splitlines()
        (study["root"] / f"{name}.tsv").unlink()
        lines = ["My study, 2024", "", header.upper(), *reversed(rows), "\t\t"]
        text = "\r\n".join(lines).replace("\t", " ; ").replace("1.5", "1,5").replace("/", "\\")
        (study["root"] / f"{name}.csv").write_text(text, "utf-8-sig", newline="")
    saved = tables_of(tmp_path, study)
    assert (saved.viewings, saved.stimuli) == (clean.viewings, clean.stimuli)
    assert saved.viewings[0].subject == "01"


def test_a_header_in_words_is_read_and_other_columns_are_ignored(study, tmp_path):
    others = ["age", "sex", "task", "trial", "site", "notes", "season", "place", "group", "date"]
    others += ["censored", "outliers"]
    edit(study, "runs", **dict.fromkeys(others, "41"))
    edit(study, "runs", run_order="1", repetition="2", delay="3", session_time="am", tr="")
    edit(study, "runs", start_time="14:32:05", comments="fine, 1.5 h", condition="intact")
    study |= {"tr": 1.5}
    assert tables_of(tmp_path, study).viewings[0].onset_s is None
    edit(study, "runs", **{"Onset (s)": "1.5", "onset": "7"})
    edit(study, "stimuli", **dict.fromkeys(["duration", "title", "video_id", "event_count"], "7"))
    tables = tables_of(tmp_path, study)
    assert (tables.viewings[0].onset_s, tables.viewings[0].duration_s) == (1.5, None)
    assert "ignored: 'age', 'sex'," in tables.notes[0]


@pytest.mark.parametrize(
    ("table", "typed", "meant"),
    [
        *(("runs", name, "onset_s") for name in ("onset", "Onset (ms)", "onest_s", "MovieOnset")),
        *(("runs", name, "duration_s") for name in ("duration", "duration_min", "duraton_s")),
        ("runs", "start_time_s", "onset_s"),
        ("runs", "stim_start", "stimulus_start_s"),
        ("runs", "confounds_file", "confounds"),
        ("runs", "maks", "mask"),
        ("runs", "split", "stimuli.tsv"),
        ("stimuli", "onset_s", "runs.tsv"),
        ("stimuli", "groups", "group"),
        ("stimuli", "splti", "split"),
        ("stimuli", "transcription", "transcript"),
        ("stimuli", "feature_audio", "features_<name>"),
    ],
)
def test_a_column_that_nearly_matches_is_refused(study, tmp_path, table, typed, meant):
    edit(study, table, **{typed: "features/film0.npy"})
    fault = faults_of(tmp_path, study)
    assert f"{table}.tsv: the column" in fault and meant in fault.partition("would be ignored")[2]


def test_every_fault_is_listed_at_once_by_file_and_line(study, tmp_path):
    edit(
        study,
        "runs",
        tr={2: "1.5 s", 3: ""},
        stimulus={4: "flim1"},
        bold={5: "nowhere.npy"},
        subject={6: ""},
    )
    edit(study, "stimuli", features_hz={7: ""})
    (study["root"] / "bold/02_2.npy").write_bytes(b"\x93NUMPY")
    np.save(study["root"] / "bold/01_3.npy", np.ones((40, 4)))
    np.save(study["root"] / "features/film4.npy", np.array([{}]), allow_pickle=True)
    faults = faults_of(tmp_path, study | {"modalities": ["vidoe", "video"]}).splitlines()
    expected = {
        "runs.tsv, line 2": "not a number",
        "runs.tsv, line 3": "the TR is not known",
        "runs.tsv, line 4": "'flim1' is not in stimuli.tsv",
        "runs.tsv, line 5": "there is no file",
        "runs.tsv, line 6": "subject must be filled in",
        "runs.tsv, line 7": "not a readable array",
        "runs.tsv, line 8": "has 4 columns",
        "stimuli.tsv, line 6": "not a readable numeric",
        "stimuli.tsv, line 7": "need `features_hz`",
        "modalities": "did you mean 'video'?",
    }
    assert faults[0] == f"{len(expected)} faults:"
    for place, fault in expected.items():
        assert any(f"{place}: " in line and fault in line for line in faults), place


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("runs", {"tr": {3: "2"}}, "the runs differ in TR"),
        ("runs", {"run": {4: "run0"}}, "has other files"),
        ("runs", {"run": {4: "run0"}, "bold": {4: "bold/01_0.npy"}}, "without an onset_s"),
        ("runs", {"bold": {3: "bold/01_0.npy"}}, "is also the scan of"),
        (
            "runs",
            {"run": {4: "run0"}, "bold": {4: "bold/01_0.npy"}, "onset_s": {2: "0", 4: "3"}},
            "while 'film0' is playing",
        ),
        ("runs", {"bold": {2: "bold/01_0.npy|bold/01_1.npy"}}, "Join their columns"),
        ("runs", {"bold": {2: "~$01_0.npy"}}, "there is no file"),
        ("runs", {"duration_s": {2: "-1"}}, "must be above 0"),
        ("runs", {"subject": {2: "Ann", 4: "ann"}}, "differ only in case"),
        ("runs", {"stimulus": {4: "film0"}, "duration_s": "35"}, "sees part of 'film0' 2 times"),
        ("stimuli", {"stimulus": {3: "film0"}}, "is listed already"),
        ("stimuli", {"length_s": {2: "600000"}}, "the limit of 86,400"),
        ("stimuli", {"split": {2: "test"}}, "split is empty"),
        ("stimuli", {"split": "holdout"}, "Use one of: train, val, test"),
        ("stimuli", {"split": "train"}, "has no 'test' stimulus"),
        ("stimuli", {"split": {2: "test", 3: "train"}, "group": "a"}, "is in test and train"),
        ("stimuli", {"features_video": {2: ""}}, "none of the modalities"),
        ("stimuli", {"features_a/b": "features/film0.npy"}, "cannot name a modality"),
        ("stimuli", {"features_video": {2: ""}, "events_video": {2: "runs.tsv"}}, "Use one kind"),
    ],
)
def test_rows_that_contradict_each_other(study, tmp_path, name, cells, message):
    edit(study, name, **cells)
    assert message in faults_of(tmp_path, study)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"subjects": ["1"]}, "there is no '1'"),
        ({"splits": ["randon"]}, "did you mean 'random'?"),
        ({"splits": ["given"]}, "has no split 'given'"),
        ({"splits": ["last"], "holdouts": {"last": {"test": ["movie*"]}}}, "no stimulus matches"),
        ({"root": "no/such/folder"}, "there is no folder"),
        ({"bids": "raw"}, "has no use for `bids`"),
    ],
)
def test_choices_that_the_study_cannot_meet(study, tmp_path, choice, message):
    assert message in faults_of(tmp_path, study | choice)


def test_tr_comes_from_the_table_then_the_sidecar_then_the_config(study, tmp_path):
    sidecar = study["root"] / "bold/01_0.json"
    sidecar.write_text(json.dumps({"RepetitionTime": 1.49, "StartTime": 0.7}))
    assert "1.5 s in the table but 1.49 s in the sidecar" in faults_of(tmp_path, study)
    edit(study, "runs", tr="1.49")
    assert "own TR of 1.49 s is used" in tables_of(tmp_path, study | {"tr": 2}).notes[0]
    edit(study, "runs", tr="")
    viewings = tables_of(tmp_path, study | {"tr": 1.49}).viewings
    assert [(v.tr_s, v.start_time_s) for v in viewings[:2]] == [(1.49, 0.7), (1.49, 0)]


@pytest.mark.parametrize(("volumes", "fits"), [(39, True), (42, True), (80, False)])
def test_a_run_may_differ_a_little_from_its_movie(study, tmp_path, volumes, fits):
    np.save(study["root"] / "bold/01_0.npy", mocks.signal("other", volumes, 5, [10]))
    if not fits:
        assert "line 2: " in (message := faults_of(tmp_path, study)) and "pairing" in message
        edit(study, "runs", duration_s={2: "60"})
    assert "12 viewings" in summary_of(tmp_path, study)
    flashes, spikes = flashes_and_spikes(study_of(tmp_path, study))
    assert flashes[0] == spikes[0] == 10


def test_features_at_another_rate_than_their_neighbours_are_refused(study, tmp_path):
    features = np.load(study["root"] / "features/film0.npy")
    edit(study, "stimuli", features_audio={2: "audio.npy"})
    np.save(study["root"] / "audio.npy", features[::2])
    assert "audio.npy lasts 30.0 s, but" in faults_of(tmp_path, study)
    np.save(study["root"] / "audio.npy", features[:-2])
    assert "modalities: video, audio" in summary_of(tmp_path, study)


def test_one_film_over_several_runs_is_split_into_blocks(tmp_path):
    study = mocks.arrays(tmp_path / "data", stimuli=3, volumes=200)
    parts = [np.load(study["root"] / f"features/film{index}.npy") for index in range(3)]
    np.save(study["root"] / "features/film0.npy", np.concatenate(parts))
    starts_s = {line: str(300 * ((line - 2) // 2)) for line in range(2, 8)}
    edit(study, "runs", stimulus="film0", stimulus_start_s=starts_s)
    assert "test 180 s" in summary_of(tmp_path, study)
    flashes, spikes = flashes_and_spikes(study_of(tmp_path, study))
    assert flashes == spikes == [10, 11, 12] * 2


def test_a_copied_scan_is_caught(study, tmp_path):
    shutil.copyfile(study["root"] / "bold/01_0.npy", study["root"] / "bold/02_3.npy")
    assert "line 9: the data of '02' in run3 are a copy" in faults_of(tmp_path, study)


def test_a_copied_movie_is_caught_unless_it_shares_the_group(study, tmp_path):
    movies = [mocks.movie(tmp_path / f"{index}.mkv", 60, index, sound=False) for index in range(6)]
    shutil.copyfile(movies[0], movies[5])
    edit(study, "stimuli", features_video="", video=dict(enumerate(map(str, movies), 2)))
    assert f"{movies[5]} has the same content as 'film0'" in faults_of(tmp_path, study)
    edit(study, "stimuli", group={7: "film0"})
    assert "modalities: video\n" in summary_of(tmp_path, study)


def test_modalities_follow_the_columns_the_sound_and_transcription(study, tmp_path):
    mocks.movie(tmp_path / "film.mkv", 60)
    edit(study, "stimuli", video=str(tmp_path / "film.mkv"), events="runs.tsv")
    assert tables_of(tmp_path, study).modalities == ("video", "audio", "events")
    assert "text" in tables_of(tmp_path, study, features={"transcribe": True}).modalities
    mocks.movie(tmp_path / "film.mkv", 60, sound=False)
    assert tables_of(tmp_path, study).modalities == ("video", "events")
    assert "text" not in tables_of(tmp_path, study, features={"transcribe": True}).modalities


@pytest.mark.parametrize(
    ("cell", "names", "key"),
    [
        ("x_hemi-R_bold.func.gii", ["x_hemi-L_bold.func.gii", "x_hemi-R_bold.func.gii"], None),
        ("rh.x.nii.gz | lh.x.nii.gz", ["lh.x.nii.gz", "rh.x.nii.gz"], None),
        ("left.gii|right.gii", ["left.gii", "right.gii"], None),
        ("x_hemi-R_parcels.tsv", ["x_hemi-R_parcels.tsv"], None),
        ("all.h5:ses-1/run 2", ["all.h5"], "ses-1/run 2"),
    ],
)
def test_pairs_and_hdf5_keys(study, tmp_path, cell, names, key):
    for name in names:
        (study["root"] / name).touch()
    edit(study, "runs", bold={2: cell})
    scan = tables_of(tmp_path, study).viewings[0].scan
    assert ([path.name for path in scan.bold], scan.key) == (names, key)


def test_odd_names_stay_text_and_inside_the_results(study, tmp_path):
    edit(study, "runs", subject={2: "../../$(x) é", 3: "NA"}, session="=1+1")
    opened = study_of(tmp_path, study)
    assert ("../../$(x) é", "=1+1_run0") in series_of(opened)
    assert {path.name for path in tmp_path.iterdir()} == {"données 1", "results"}
    outputs = {name: tmp_path / f"results/{name}.tsv" for name in ("runs", "stimuli")}
    write_tables(opened.tables.viewings, opened.tables.stimuli.values(), outputs)
    assert set(read_tsv(outputs["runs"]).subject) == {"../../$(x) é", "NA", "01", "02"}
    assert "\t=" not in outputs["runs"].read_text()


def test_named_columns_that_join_by_position_must_keep_one_order(study, tmp_path):
    mocks.tsv(study["root"] / "parcels.tsv", [{"id": number} for number in range(1, 6)])
    for name, header in (("a", "vwxyz"), ("b", "zyxwv")):
        table = pd.DataFrame(mocks.signal(name, 40, 5, []), columns=list(header))
        table.to_csv(study["root"] / f"{name}.csv", index=False)
    edit(study, "runs", bold={2: "a.csv", 3: "b.csv"})
    assert "b.csv are not named like those of" in faults_of(tmp_path, study)
