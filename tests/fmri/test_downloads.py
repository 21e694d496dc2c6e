import hashlib

import pytest

from neuroworld.downloads import download
from neuroworld.errors import InputError
from tests.fmri.builders import text


def test_only_a_file_with_the_right_checksum_is_kept(tmp_path, served):
    path, sha256 = tmp_path / "cache/terms.csv", hashlib.sha256(b"right\n").hexdigest()
    served["terms"] = text(tmp_path / "source", "wrong")
    with pytest.raises(InputError, match=r"does not match.*Try again\.$"):
        download("terms", path, sha256, "Try again.")
    assert not list(path.parent.iterdir())

    text(path, "cut")
    text(served["terms"], "right")
    assert download("terms", path, sha256, "").read_text() == "right\n"
    assert path.stat().st_mode == served.pop("terms").stat().st_mode
    assert download("terms", path, sha256, "") == path
