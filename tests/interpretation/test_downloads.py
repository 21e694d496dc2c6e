import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from neuroworld.artefacts.manifest import read_manifests
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.errors import InputError
from neuroworld.interpretation import neurosynth
from neuroworld.interpretation.neurosynth import V7_STUDIES, V7_TERMS, read_literature
from neuroworld.interpretation.term_maps import write_term_tables
from neuroworld.interpretation.terms import v7_files
from neuroworld.settings import Job


def serve(monkeypatch, folder, studies=V7_STUDIES):
    """Answer downloads from files in Neurosynth's format; the first study is Talairach."""
    folder.mkdir()
    files = v7_files(folder, "terms")
    table = pd.DataFrame({"id": np.arange(studies) + 100, "space": "MNI", "x": 40, "y": 0, "z": 0})
    table.loc[0, "space"] = "TAL"
    table[["id", "space"]].to_csv(files["metadata"], sep="\t", index=False)
    table[["id", *"xyz"]][::-1].to_csv(files["coordinates"], sep="\t", index=False)
    files["vocabulary"].write_text("".join(f"{i:03}\n" for i in range(V7_TERMS)))
    sparse.save_npz(files["features"], sparse.eye(studies, V7_TERMS, format="csc"))

    (folder / "BCS_3D.csv").write_text("\ufeffFunctions,X\n007,1\n000,2\n")
    affine = nib.affines.from_matvec(2 * np.eye(3), [50, 2, -4])
    nib.save(nib.Nifti1Image(np.int16([1, 2]).reshape(2, 1, 1), affine), folder / "atlas.nii.gz")

    def copy(url, output, _):
        shutil.copyfile(folder / url.rpartition("/")[2], output)

    monkeypatch.setattr("pooch.core.choose_downloader", lambda url, **_: copy)
    monkeypatch.setattr(neurosynth, "schaefer_volume", lambda *_: folder / "atlas.nii.gz")
    return files


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(neurosynth, "V7_SHA256", {})
    monkeypatch.setattr(neurosynth, "TERMS_SHA256", None)
    return serve(monkeypatch, tmp_path / "server")


def fetch(folder, local=(), default_terms=False):
    sources = folder / "got/sources.json"
    neurosynth.fetch_sources(2, "terms", default_terms, dict(local), sources, Job())
    return sources


@pytest.mark.parametrize("local", [False, True])
def test_neurosynth_arrives_with_talairach_peaks_converted(tmp_path, served, local):
    literature = read_literature(read_manifests([fetch(tmp_path, served if local else ())]))
    assert literature.terms[1] == "001"
    first, second = (literature.peaks_mm[literature.peak_study == row][0] for row in (0, 1))
    np.testing.assert_allclose(first, [43.8, 1.4, -4.7], atol=0.1)  # Lancaster's transform
    assert list(second) == [40, 0, 0]


@pytest.mark.parametrize(
    ("role", "keep", "fault"),
    [
        ("features", None, r"could not be downloaded.*decoding\.enabled"),
        ("features", 0, "features.npz is not a readable"),
        ("coordinates", 2000, "coordinates.tsv.gz is not a readable"),
        ("vocabulary", 2000, "cut short"),
    ],
)
def test_a_failed_download_is_not_taken_for_a_cached_one(tmp_path, served, role, keep, fault):
    file = served[role]
    whole = file.read_bytes()
    if keep is None:
        file.unlink()
    else:
        file.write_bytes(whole[:keep])
    with pytest.raises(InputError, match=fault):
        fetch(tmp_path)
    file.write_bytes(whole)
    assert read_manifests([fetch(tmp_path)])[role].read_bytes() == whole


def test_other_content_fails_its_checksum(tmp_path, monkeypatch):
    serve(monkeypatch, tmp_path / "server")
    with pytest.raises(InputError, match="SHA256"):
        fetch(tmp_path)


def test_a_sample_is_told_by_its_shape(tmp_path, monkeypatch):
    files = serve(monkeypatch, tmp_path / "server", studies=20)
    with pytest.raises(InputError, match=r"20 studies .* has 14,371 by 3,228"):
        fetch(tmp_path, files)


def test_fetching_and_tabulating_keep_the_default_terms_in_their_order(tmp_path, served):
    """Only the Talairach study, which alone uses term 000, reaches parcel 2."""
    outputs = {name: tmp_path / f"{name}.tsv" for name in ("maps", "profiles")}
    write_term_tables(2, [fetch(tmp_path, default_terms=True)], 0.001, 3.4, outputs)
    maps = read_tsv(outputs["maps"])
    assert list(maps["term"]) == ["007", "000"]
    assert list(maps["2"] > 3.4) == [False, True]
