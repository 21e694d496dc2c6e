import shutil
import wave
from pathlib import Path

import numpy as np
import pytest
import yaml

from neuroworld.datasets import cinebrain
from neuroworld.datasets.examine import Examination
from tests.datasets import mocks
from tests.datasets.pipeline import faults_of, flashes_and_spikes, study_of, tables_of

CLIPS = 4


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(cinebrain, "CLIPS_PER_RUN", CLIPS)


@pytest.mark.parametrize("form", ["vectors", "cifti"])
def test_flash_lands_on_its_volume(form, short_runs, tmp_path):
    opened = study_of(tmp_path, mocks.cinebrain(tmp_path / "data", form, CLIPS))
    flashes, spikes = flashes_and_spikes(opened)
    assert flashes == spikes and len(spikes) == 4
    assert opened.lag_tr == 0


def test_runs_pair_with_the_releases_clip_and_volume_numbers(tmp_path):
    for subject in ("sub-0002", "sub-0004"):
        (tmp_path / subject / "fMRI_preprocessed_data/visual_audio").mkdir(parents=True)
    tables = cinebrain.read(cinebrain.Dataset(layout="cinebrain", root=tmp_path), tmp_path, [])
    rows = {(v.subject, v.run): v for v in tables.viewings}
    for key, first_clip, volumes in (
        (("sub-0002", "run-01"), "000000", (0, 1350)),
        (("sub-0002", "run-20"), "005130", (25650, 27000)),
        (("sub-0004", "run-10"), "002430", (12150, 13500)),
        (("sub-0004", "run-11"), "005400", (13500, 14850)),
    ):
        clips = tables.stimuli[rows[key].stimulus].video
        assert (clips[0].stem, len(clips), rows[key].scan.volume_files) == (
            first_clip,
            270,
            volumes,
        )
        assert rows[key].scan.bold[0].is_dir()


def test_a_duplicated_subject_is_caught(short_runs, tmp_path):
    dataset = mocks.cinebrain(tmp_path / "data", "vectors", CLIPS)
    shutil.copytree(tmp_path / "data/sub-0001", tmp_path / "data/sub-0005")
    (message,) = faults_of(tmp_path, dataset).splitlines()
    assert "'sub-0005' in run-01, run-11 are a copy of those of 'sub-0001'" in message


def test_clips_without_sound_are_named_and_short_ones_refused(short_runs, tmp_path):

    dataset = mocks.cinebrain(tmp_path / "data", "cifti", CLIPS)
    silent, short = (tmp_path / f"data/videos/00000{number}.mp4" for number in (2, 3))
    for path, length_s, sound in ((silent, 4.125, False), (short, 2, True)):
        path.unlink()
        mocks.movie(path, length_s, sound=sound)
    study = study_of(tmp_path, dataset)
    findings = Examination(study.tables, study.settings)
    assert f"These clips have no sound: {silent}." in findings.warnings
    assert all(f"{short} lasts 2.0 s" in fault for fault in findings.faults) and findings.faults


def test_the_shipped_config_takes_silent_clips_and_separate_sound(short_runs, tmp_path):
    shipped = yaml.safe_load((Path(__file__).parents[2] / "config/cinebrain.yaml").read_text())
    root = tmp_path / "data"
    dataset = shipped["datasets"]["cinebrain"] | mocks.cinebrain(root, "cifti", CLIPS)
    clips = sorted(root.glob("videos/*"))
    for index, clip in enumerate(clips):
        clip.unlink()
        mocks.movie(clip, 4.125, index / 4, sound=False)
    assert tables_of(tmp_path, dataset).modalities == ("video",)
    for clip in clips:
        with wave.open(str(mocks.new(root / f"audio/{clip.stem}.wav")), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(np.zeros(32000, np.int16).tobytes())
    study = study_of(tmp_path, dataset)
    assert study.tables.modalities == ("video", "audio")
    assert study.tables.stimuli["season9_01"].audio[1] == root / f"audio/{10 * CLIPS + 1:06}.wav"
    assert Examination(study.tables, study.settings).faults == []


def test_the_authors_own_names_for_folders_and_logs(short_runs, tmp_path):
    dataset = mocks.cinebrain(tmp_path / "data", "cifti", CLIPS)
    onsets_s = [viewing.onset_s for viewing in tables_of(tmp_path, dataset).viewings]
    subject = (tmp_path / "data/sub-0001").rename(tmp_path / "data/sub_0001")
    for run in (1, 11):
        log = tmp_path / f"data/sub01_beh/sub01_{run}.csv"
        log.rename(mocks.new(subject / f"beh_data/sub_0001_{run}.csv"))
    assert [viewing.onset_s for viewing in tables_of(tmp_path, dataset).viewings] == onsets_s
    (subject / "beh_data/sub_0001_1.csv").unlink()
    assert "has no timing log" in faults_of(tmp_path, dataset)
