import io

import pytest

from neuroworld.fmri import downloads


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """Stands in for CBIG's server, with files by the end of their address; caches start empty."""
    files = {}

    def urlopen(url, timeout):
        path = files.get(url.removeprefix(f"{downloads.CBIG}/"))
        if path is None:
            raise OSError("no route")
        return io.BytesIO(path.read_bytes())

    monkeypatch.setattr(downloads, "urlopen", urlopen)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path / "nilearn"))
    monkeypatch.delenv("NILEARN_SHARED_DATA", raising=False)
    return files
