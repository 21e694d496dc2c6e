import shutil

import pytest

from neuroworld.fmri.schaefer import CBIG


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """Stands in for CBIG's server, with files by the end of their address; caches start empty."""
    files = {}

    def fetch(url, output, _):
        path = files.get(url.removeprefix(f"{CBIG}/"))
        if path is None:
            raise OSError("no route")
        shutil.copyfile(path, output)

    monkeypatch.setattr("pooch.core.choose_downloader", lambda url, **_: fetch)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path / "nilearn"))
    monkeypatch.delenv("NILEARN_SHARED_DATA", raising=False)
    return files
