import hashlib
import tarfile

import numpy as np
import pytest

from neuroworld.datasets import studyforrest
from neuroworld.datasets.studyforrest import annotation_events, upstream_files
from neuroworld.errors import InputError
from tests.datasets import mocks
from tests.datasets.pipeline import faults_of, flashes_and_spikes, study_of, summary_of, tables_of

FILM_START_S = (0, 886, 1752.08, 2612.16, 3572.2, 4480.28, 5342.36, 6410.44)


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    return mocks.studyforrest(tmp_path_factory.mktemp("upstream"))


def test_flash_lands_on_its_volume_and_lacking_labels_are_masked(upstream, tmp_path):
    flashes, spikes = flashes_and_spikes(study_of(tmp_path, upstream))
    assert flashes == spikes == 2 * list(range(60, 140, 10))
    values = np.load(tmp_path / "results/study/source/bold/sub-02_run-1.npy")
    assert np.flatnonzero(np.isfinite(values[0])).tolist() == [0, 1, 277]


def test_no_film_is_in_two_runs_and_none_is_lost(tmp_path):
    viewings = tables_of(tmp_path, {"layout": "studyforrest"}).viewings[:8]
    starts_s = np.add(FILM_START_S, [viewing.stimulus_start_s for viewing in viewings])
    ends_s = starts_s + [viewing.duration_s for viewing in viewings]
    np.testing.assert_allclose(starts_s[1:] - ends_s[:-1], 0.05, atol=0.05 + 1e-9)
    assert sum(viewing.duration_s for viewing in viewings) == 2 * 3543
    assert "subjects: 15" in summary_of(tmp_path, {"layout": "studyforrest"})


def test_dialogue_moves_from_film_time_to_run_time(upstream):
    first, second = (annotation_events(upstream["root"], run)["speech"] for run in (1, 2))
    assert first[["onset", "duration", "words_hz", "jenny"]].values.tolist() == [[880, 10, 0.5, 1]]
    assert second[["onset", "duration"]].values.tolist() == [[0, 4]]


def test_a_root_without_the_files_is_refused(upstream, tmp_path):
    assert "sub-03_task-avmovie_run-1" in faults_of(tmp_path, upstream | {"subjects": ["sub-03"]})


def test_the_pinned_archives_are_unpacked_and_checked(upstream, tmp_path, monkeypatch):
    def serve(url, output, _):
        repository, commit = url.split("/")[-3], url.split("/")[-1].removesuffix(".tar.gz")
        assert commit == studyforrest.COMMITS[repository]
        with tarfile.open(output, "w:gz") as archive:
            archive.add(upstream["root"] / repository, f"{repository}-{commit}")

    monkeypatch.setattr(studyforrest, "SUBJECTS", upstream["subjects"])
    monkeypatch.setattr("pooch.core.choose_downloader", lambda url, **_: serve)
    with pytest.raises(InputError, match="wrong checksum"):
        studyforrest.fetch(tmp_path)
    for name in upstream_files(upstream["subjects"]):
        assert (tmp_path / name).read_bytes() == (upstream["root"] / name).read_bytes()
    joined = b"".join((upstream["root"] / name).read_bytes() for name in upstream_files(()))
    monkeypatch.setattr(studyforrest, "ANNOTATIONS_SHA256", hashlib.sha256(joined).hexdigest())
    monkeypatch.setattr("pooch.core.choose_downloader", None)  # what is there is not fetched again
    assert studyforrest.fetch(tmp_path) == tmp_path
