import shutil

import pytest

from neuroworld.datasets import cinebrain
from neuroworld.datasets.examine import Examination
from neuroworld.fmri.settings import Parcellation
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
    findings = Examination(tables_of(tmp_path, dataset), Parcellation())
    assert f"These clips have no sound: {silent}." in findings.warnings
    assert all(f"{short} lasts 2.0 s" in fault for fault in findings.faults) and findings.faults
