import shutil

import pytest

from neuroworld.samples.settings import Splitting
from neuroworld.samples.split import split_film
from tests.datasets import mocks
from tests.datasets.pipeline import faults_of, flashes_and_spikes, study_of, summary_of, tables_of


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return mocks.algonauts(tmp_path_factory.mktemp("algonauts"))


@pytest.fixture
def copy(release, tmp_path):
    return release | {"root": shutil.copytree(release["root"], tmp_path / "data")}


def dangle(path):
    path.unlink()
    path.symlink_to("../.git/annex/objects/MD5E-s1--0")
    return path


def test_flash_lands_on_its_volume(release, tmp_path):
    flashes, spikes = flashes_and_spikes(study_of(tmp_path, release))
    assert flashes == spikes and len(spikes) == 19


def test_holes_repeats_and_missing_text(release, tmp_path):
    tables = tables_of(tmp_path, release)
    assert [v.subject for v in tables.viewings if v.stimulus == "s05e20a"] == ["sub-01"]
    assert len({(v.subject, v.run) for v in tables.viewings if v.stimulus == "life01"}) == 4
    assert tables.modalities == ("video", "audio", "text")
    assert "s07e01a" not in tables.stimuli
    summary = summary_of(tmp_path, release)
    assert "No text for bourne01" in summary and "sub-02 has no run of s05e20a" in summary


def test_splits_keep_episodes_whole_and_season6_trains_on_friends_alone(release, tmp_path):
    tables = tables_of(tmp_path, release)
    extents = dict.fromkeys(tables.stimuli, (0.0, 45.0))
    for seed in range(5):
        spans = split_film("random", tables.stimuli, extents, None, Splitting(seed=seed))
        sides = {span.stimulus: span.partition for span in spans}
        assert (sides["s01e01a"], sides["s05e20a"]) == (sides["s01e01b"], sides["s05e20b"])
    spans = split_film("season6", tables.stimuli, extents, tables.holdouts["season6"], Splitting())
    assert {span.stimulus for span in spans if span.partition == "test"} == {"s06e01a"}
    assert {span.stimulus[:3] for span in spans} == {"s01", "s02", "s03", "s05", "s06"}


def test_links_with_no_content_are_listed_together_or_left_out(copy, tmp_path):
    root = copy["root"]
    links = [
        dangle(root / "stimuli/movies/friends/s1/friends_s01e01b.mkv"),
        dangle(root / "stimuli/transcripts/friends/s5/friends_s05e20a.tsv"),
        dangle(next(root.glob("fmri/sub-02/func/*movie10*"))),
    ]
    (message,) = faults_of(tmp_path, copy).splitlines()
    assert all(str(link) in message for link in links) and "datalad get" in message
    tables = tables_of(tmp_path, copy | {"partial": True})
    assert not {"s01e01b", "s05e20a"} & tables.stimuli.keys()
    assert {v.subject for v in tables.viewings if v.stimulus == "life01"} == {"sub-01"}


def test_only_the_chosen_subjects_tasks_and_modalities_need_files(copy, tmp_path):
    shutil.rmtree(copy["root"] / "stimuli/movies")
    dangle(next(copy["root"].glob("fmri/sub-02/func/*friends*")))
    chosen = {"subjects": ["sub-01"], "tasks": ["friends"], "modalities": ["text"]}
    assert len(tables_of(tmp_path, copy | chosen).viewings) == 7


def test_a_replaced_file_is_indexed_again(copy, tmp_path):
    tables_of(tmp_path, copy)
    first, second = sorted(copy["root"].glob("fmri/*/func/*friends*"))
    shutil.copyfile(first, second)
    assert "are a copy of those of 'sub-01'" in faults_of(tmp_path, copy)
    second.write_bytes(second.read_bytes()[:5000])
    assert f"{second} is not a whole HDF5 file" in faults_of(tmp_path, copy)
