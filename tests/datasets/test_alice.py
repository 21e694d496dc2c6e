import hashlib
from pathlib import Path

import numpy as np
import pytest

from neuroworld.datasets import alice
from neuroworld.errors import InputError
from neuroworld.settings import Job
from neuroworld.stimuli.transcripts import read_words
from tests.datasets.pipeline import faults_of, study_of

TEXTGRID = """File type = "ooTextFile short"\n"TextGrid"\n\n12\n30\n<exists>\n1
"IntervalTier"\n"word"\n12\n30\n2\n12\n20.5\n"sp"\n20.5\n30\n"Alice"\n"""
SERIES = np.arange(362 * 6).reshape(362, 6)


@pytest.fixture
def upstream(tmp_path):
    words, series = (tmp_path / "upstream" / name for name in alice.upstream_files(["s18"]))
    for path in (words, series):
        path.parent.mkdir(parents=True)
    words.write_text(TEXTGRID)
    np.savetxt(series, SERIES)
    return {"layout": "alice", "root": tmp_path / "upstream", "subjects": ["s18"]}


def test_words_move_to_the_time_of_the_series(upstream, tmp_path):
    study = study_of(tmp_path, upstream)
    alice.prepare(study.settings, study.folder / "source/prepared.json", Job())
    assert read_words(study.tables.stimuli["alice"].transcript) == [("Alice", 0.5, 10)]
    np.testing.assert_array_equal(np.load(study.tables.viewings[0].scan.bold[0]), SERIES)
    assert "s22-timecourses" in faults_of(tmp_path, upstream | {"subjects": ["s22"]})


def test_the_pinned_files_are_fetched_once_and_checked(upstream, tmp_path, monkeypatch):
    def serve(url, output, _):
        Path(output).write_bytes(
            (upstream["root"] / url.removeprefix(f"{alice.URL}/")).read_bytes()
        )

    monkeypatch.setattr(alice, "SUBJECTS", ["s18"])
    monkeypatch.setattr("pooch.core.choose_downloader", lambda url, **_: serve)
    with pytest.raises(InputError, match="wrong checksum"):
        alice.fetch(tmp_path / "copy")
    joined = b"".join((upstream["root"] / n).read_bytes() for n in alice.upstream_files(["s18"]))
    monkeypatch.setattr(alice, "SHA256", hashlib.sha256(joined).hexdigest())
    monkeypatch.setattr("pooch.core.choose_downloader", None)
    assert alice.fetch(tmp_path / "copy") == tmp_path / "copy"
