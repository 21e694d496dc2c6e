import hashlib
import io
from urllib.error import URLError

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from neuroworld.plan import interpret
from neuroworld.stages import fetch_literature
from scipy import sparse

from neuroworld.artefacts.tsv import read_tsv
from neuroworld.errors import InputError
from neuroworld.interpretation import downloads
from neuroworld.interpretation.neurosynth import V7_STUDIES, V7_TERMS, read_literature
from neuroworld.interpretation.terms import v7_files
from tests.report.planted import run, simulated_project


def serve(monkeypatch, folder, studies=V7_STUDIES):
    """Answer NiMARE's requests from files in Neurosynth's format; the first study is Talairach."""
    folder.mkdir()
    files = v7_files(folder, "terms")
    table = pd.DataFrame({"id": np.arange(studies) + 100, "space": "MNI", "x": 40, "y": 0, "z": 0})
    table.loc[0, "space"] = "TAL"
    table[["id", "space"]].to_csv(files["metadata"], sep="\t", index=False)
    table[["id", *"xyz"]][::-1].to_csv(files["coordinates"], sep="\t", index=False)
    files["vocabulary"].write_text("".join(f"{i:03}\n" for i in range(V7_TERMS)))
    sparse.save_npz(files["features"], sparse.eye(studies, V7_TERMS, format="csc"))

    def urlopen(url):
        return io.BytesIO((folder / url.rpartition("/")[2].removesuffix("?raw=true")).read_bytes())

    monkeypatch.setattr("nimare.extract.extract.urlopen", urlopen)
    return files


def test_neurosynth_arrives_through_nimare(tmp_path, monkeypatch):
    serve(monkeypatch, tmp_path / "server")
    literature = read_literature(downloads.download_neurosynth(tmp_path / "got", "terms"))
    assert literature.terms[1] == "001"
    first, second = (literature.peaks_mm[literature.peak_study == row][0] for row in (0, 1))
    np.testing.assert_allclose(first, [43.8, 1.4, -4.7], atol=0.1)  # Lancaster's transform
    assert list(second) == [40, 0, 0]


@pytest.mark.parametrize(
    ("role", "keep", "fault"),
    [
        ("features", None, "could not be downloaded"),
        ("features", 0, "features.npz is missing, empty or damaged"),
        ("coordinates", 2000, "coordinates.tsv.gz is missing, empty or damaged"),
        ("vocabulary", 2000, "cut short"),
    ],
)
def test_a_failed_download_leaves_nothing_that_looks_cached(
    tmp_path, monkeypatch, role, keep, fault
):
    file = serve(monkeypatch, tmp_path / "server")[role]
    if keep is None:
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(InputError, match=fault):
        downloads.download_neurosynth(tmp_path / "got", "terms")
    assert not list((tmp_path / "got").iterdir())


def test_a_sample_is_told_by_its_shape(tmp_path, monkeypatch):
    serve(monkeypatch, tmp_path / "server", studies=20)
    with pytest.raises(InputError, match=r"20 studies .* has 14,371 by 3,228"):
        downloads.download_neurosynth(tmp_path / "got", "terms")


def test_the_default_terms_are_checked_and_read(monkeypatch):
    content = "\ufeffFunctions,X\nacoustic,1\naction_observation,2\n".encode()
    monkeypatch.setattr(downloads, "urlopen", lambda *_, **__: io.BytesIO(content))
    with pytest.raises(InputError, match="wrong checksum"):
        downloads.download_terms()
    monkeypatch.setattr(downloads, "TERMS_SHA256", hashlib.sha256(content).hexdigest())
    assert downloads.download_terms() == ["acoustic", "action observation"]


def test_no_network_is_one_message(monkeypatch):
    def refuse(*_, **__):
        raise URLError("no route")

    monkeypatch.setattr(downloads, "urlopen", refuse)
    with pytest.raises(InputError, match=r"no route.*decoding\.terms"):
        downloads.download_terms()


def test_fetching_and_tabulating_keep_the_default_terms_in_their_order(tmp_path, monkeypatch):
    """Only the Talairach study, which alone uses term 000, reaches parcel 2."""
    serve(monkeypatch, tmp_path / "server")
    labels = np.int16([1, 2]).reshape(2, 1, 1)
    affine = nib.affines.from_matvec(2 * np.eye(3), [50, 2, -4])
    nib.save(nib.Nifti1Image(labels, affine), tmp_path / "schaefer.nii.gz")
    monkeypatch.setattr(
        fetch_literature, "schaefer_volume", lambda *_: tmp_path / "schaefer.nii.gz"
    )
    monkeypatch.setattr(fetch_literature, "download_terms", lambda: ["007", "000"])
    project, sources = simulated_project(tmp_path), tmp_path / "got/sources.json"
    run(interpret.neurosynth(project, "2"), {}, sources=sources)
    outputs = {name: tmp_path / f"{name}.tsv" for name in ("maps", "profiles")}
    run(interpret.term_tables(project, "neurosynth", "2"), {"sources": sources}, **outputs)
    maps = read_tsv(outputs["maps"])
    assert list(maps["term"]) == ["007", "000"]
    assert list(maps["2"] > 3.4) == [False, True]
