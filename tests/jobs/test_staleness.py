"""Code fingerprints and file stamps change exactly when they should."""

import os
import shutil

import numpy as np
import pytest

from neuroworld.artefacts import fingerprint
from neuroworld.artefacts.stamps import content_stamp, stamped


@pytest.fixture
def code_of(tmp_path, monkeypatch):
    monkeypatch.setattr(
        fingerprint, "PACKAGE", shutil.copytree(fingerprint.PACKAGE, tmp_path / "p")
    )

    def code_of(module):
        fingerprint._parse.cache_clear()
        return fingerprint.fingerprint([module])

    yield code_of
    fingerprint._parse.cache_clear()


@pytest.mark.parametrize(
    ("module", "file"),
    [
        ("samples.split", "artefacts/store.py"),
        ("fmri.parcellate", "fmri/settings.py"),
        ("fmri.parcellate", "fmri/__init__.py"),
        ("report.page", "report/assets/page.css"),
    ],
)
def test_all_that_a_module_uses_is_hashed(code_of, module, file):
    before = code_of(module)
    with (fingerprint.PACKAGE / file).open("a") as source:
        source.write("CHANGED = 1\n")
    assert code_of(module) != before


@pytest.mark.parametrize("line", ["from . import b", "from .b import X", "from ..fmri.b import X"])
def test_relative_imports_are_followed(code_of, line):
    (fingerprint.PACKAGE / "fmri/a.py").write_text(line)
    found = set()
    for source in ("X = 1", "X = 1  # the same", "X = 2"):
        (fingerprint.PACKAGE / "fmri/b.py").write_text(source)
        found.add(code_of("fmri.a"))
    assert len(found) == 2


@pytest.mark.parametrize("volumes", [1, 16, 200])
def test_masked_scans_of_one_size_and_date_have_different_stamps(tmp_path, volumes):
    stamps = set()
    for seed in range(2):
        scan = np.zeros((volumes, 30, 30, 30), np.float32)
        scan[:, 8:22, 8:22, 8:22] = np.random.default_rng(seed).random((volumes, 14, 14, 14))
        np.save(tmp_path / "scan.npy", scan)
        os.utime(tmp_path / "scan.npy", (1e9, 1e9))
        stamps.add(content_stamp(tmp_path / "scan.npy"))
    assert len(stamps) == 2


def test_a_copy_that_keeps_its_time_has_the_same_stamp_in_any_folder(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/atlas.nii").write_text("labels")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    first, second = ({"atlas": [str(tmp_path / folder / "atlas.nii")]} for folder in "ab")
    assert stamped(first) == stamped(second)
    (tmp_path / "b/atlas.nii").write_text("others")
    assert stamped(first) != stamped(second)
