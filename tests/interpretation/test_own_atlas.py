import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from neuroworld.artefacts.manifest import read_manifests, write_manifest
from neuroworld.artefacts.tsv import read_tsv, write_tsv
from neuroworld.interpretation.figure_tables import Selection
from neuroworld.interpretation.gains import alignment_gain
from neuroworld.interpretation.term_maps import write_term_tables
from neuroworld.settings import Job
from neuroworld.simulation.brain import planted_parcels
from neuroworld.simulation.literature import PLANTED_TERMS, write_sources


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A volume atlas of 150 parcels whose ids have gaps, and the visual share of each."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    write_sources(None, folder / "sources.json", Job())
    schaefer = nib.load(read_manifests([folder / "sources.json"])["atlas"])
    labels = np.asarray(schaefer.dataobj).copy()
    voxels, visual = np.argwhere(labels), np.isin(labels[labels > 0], planted_parcels()["video"])
    ids = 7 + 3 * KDTree(rng.choice(voxels, 150, replace=False)).query(voxels)[1]
    labels[labels > 0] = ids
    nib.save(nib.Nifti1Image(labels, schaefer.affine), folder / "mine.nii.gz")
    write_manifest(folder / "atlas.json", {"own/0": folder / "mine.nii.gz"}, {})
    share = pd.Series(visual).groupby(ids).mean().sample(frac=1, random_state=0)
    parcels = pd.DataFrame({"id": share.index, "name": "x", "network": "all", "atlas": "mine"})
    write_tsv(folder / "parcels.tsv", parcels)
    outputs = {name: folder / f"term_{name}.tsv" for name in ("maps", "profiles")}
    own = folder / "atlas.json", folder / "parcels.tsv"
    write_term_tables(None, [folder / "sources.json"], 0.001, 3.4, outputs, own_atlas=own)
    return folder, share


@pytest.mark.parametrize("passes", [True, False])
def test_a_volume_atlas_is_decoded_with_moran_surrogates_if_any_parcel_passes(study, passes):
    folder, share = study
    tables = {n: read_tsv(folder / f"{n}.tsv") for n in ("parcels", "term_maps", "term_profiles")}
    gains = share + np.random.default_rng(0).normal(0, 0.1, len(share))
    tests = {"parcel": share.index, "value": gains, "passed": (gains > 0.5) & passes}
    tables["parcel_tests"] = pd.DataFrame(tests | dict.fromkeys(["p", "q", "note"]))
    tables["network_gains"] = pd.DataFrame(columns=["network", "value", "low", "high"])
    settings = dict.fromkeys(["split", "horizon", "model", "literature", "atlas_size"])
    settings["spin_test"] = {"spins": None, "fdr": 0.05, "seed": 0}
    table = alignment_gain(Selection(tables, settings, folder / "atlas.json"))
    terms = table[table["kind"] == "term"]
    assert set(terms["method"]) == {"moran"} and terms["p_spin"].isna().all()
    assert set(terms["term"][terms["passed"].eq(True)]) == set(PLANTED_TERMS["video"] * passes)
    assert ("profile" in set(table["kind"])) == passes
