import sys
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

import neuroworld
from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.series import read_series_provenance
from neuroworld.artefacts.store import file_digest
from neuroworld.errors import InputError
from neuroworld.fmri.bold import released_vertices
from neuroworld.fmri.checks import inspect_scan
from neuroworld.fmri.schaefer import fslr_cortex, fslr_labels, schaefer_names
from neuroworld.fmri.settings import Parcellation
from tests.fmri.builders import annot, brain_axis, cifti, gifti, nifti, run_jobs, text

STEM = "Schaefer2018_100Parcels_7Networks_order"
SIGNAL = np.random.default_rng(0).normal(100, 10, (3, 1001)).astype(np.float32)  # by parcel id
VOLUME = np.arange(1, 101).reshape(4, 5, 5)


def serve_fsaverage(tmp_path, served, space, vertices):
    """Each hemisphere's ids, counted through both; the files count each from 1."""
    own = np.random.default_rng(vertices).integers(0, 51, (2, vertices))
    for side, labels in zip(("lh", "rh"), own, strict=True):
        name = f"FreeSurfer5.3/{space}/label/{side}.{STEM}.annot"
        served[name] = annot(tmp_path / "server" / name, labels)
    return own[0], np.where(own[1], own[1] + 50, 0)


def gifti_pair(tmp_path, name, sides):
    paths = (tmp_path / f"{name}_hemi-{side}_bold.func.gii" for side in "LR")
    return Scan(bold=tuple(map(gifti, paths, sides)))


def cache_in_nilearn(tmp_path, size, labels, names):
    folder = tmp_path / "nilearn/schaefer_2018"
    folder.mkdir(parents=True)
    stem = f"Schaefer2018_{size}Parcels_7Networks_order"
    text(folder / f"{stem}.txt", *(f"{i}\t{n}\t1\t2\t3\t0" for i, n in enumerate(names, 1)))
    return nifti(folder / f"{stem}_FSLMNI152_2mm.nii.gz", labels)


def test_one_signal_gives_the_same_parcels_in_every_format(tmp_path, served, monkeypatch):
    cache_in_nilearn(tmp_path, 100, np.pad(VOLUME, (0, 1)), schaefer_names(100))
    other_template = nifti(tmp_path / "templateflow.nii.gz", VOLUME[::-1])
    archive = {("MNI152NLin2009cAsym", "100Parcels7Networks"): other_template}
    api = SimpleNamespace(get=lambda template, desc, **_: archive[template, desc])
    monkeypatch.setitem(sys.modules, "templateflow", SimpleNamespace(api=api))
    five = serve_fsaverage(tmp_path, served, "fsaverage5", 10242)
    six = serve_fsaverage(tmp_path, served, "fsaverage6", 40962)
    folded = [
        nifti(
            tmp_path / f"{side}.s_bld002_fs6_sm6.nii.gz",
            SIGNAL.T[labels].reshape(13654, 1, 3, 3, order="F"),
        )
        for side, labels in zip(("lh", "rh"), six, strict=True)
    ]
    fslr, some = SIGNAL[:, fslr_labels(100)], fslr_cortex()[::7]

    parcels, *series = run_jobs(
        tmp_path,
        nifti(tmp_path / "a_space-MNI152NLin6Asym_res-2_bold.nii.gz", SIGNAL.T[VOLUME]),
        Scan(
            bold=(nifti(tmp_path / "b.nii", SIGNAL.T[VOLUME[::-1]]),),
            space="MNI152NLin2009cAsym:res-2",
        ),
        cifti(tmp_path / "c.dtseries.nii", fslr[:, some], brain_axis(some)),
        gifti_pair(tmp_path, "d_space-fsLR", np.split(fslr, 2, axis=1)),
        gifti_pair(tmp_path, "unnamed", [SIGNAL[:, side] for side in five]),
        gifti_pair(tmp_path, "f_space-fsaverage6", [SIGNAL[:, side] for side in six]),
        Scan(bold=tuple(folded)),
        atlas="schaefer100",
    )

    assert parcels["atlas"].eq("schaefer100").all()
    assert len(series) == 7
    for run in series:
        np.testing.assert_allclose(run.values, SIGNAL[:, 1:101], rtol=1e-6)
    recorded = read_series_provenance(tmp_path / "results/bold/a/run1.safetensors")
    assert recorded["atlas_sha256"]["MNI152NLin2009cAsym/0"] == file_digest(other_template)


def test_fslr_masks_two_parcels_and_keeps_the_rest_in_place(tmp_path):
    values = np.zeros((3, 64984))
    values[:, fslr_cortex()] = SIGNAL[:, fslr_labels(1000)[fslr_cortex()]]
    dense = cifti(tmp_path / "a.dtseries.nii", values[:, fslr_cortex()], brain_axis(fslr_cortex()))
    pair = gifti_pair(tmp_path, "b_space-fsLR", np.split(values, 2, axis=1))

    parcels, *series = run_jobs(tmp_path, dense, pair)

    for run in series:
        assert run.parcel_ids[np.isnan(run.values[0])].tolist() == [533, 903]
        np.testing.assert_allclose(run.values[:, 903], SIGNAL[:, 904], rtol=1e-6)
    sizes = parcels["network"].value_counts(sort=False).to_dict()
    assert list(sizes.values()) == [162, 194, 122, 121, 60, 129, 212]
    assert parcels["network"].tolist()[-3:] == ["Default", "Cont", "Cont"]


@pytest.mark.parametrize("size", [100, 200, 400, 1000])
def test_names_put_each_parcel_in_the_hemisphere_of_its_vertices(size):
    names = np.array(["", *schaefer_names(size)])
    assert len(set(names)) == size + 1
    for side, labels in zip(("_LH_", "_RH_"), np.split(fslr_labels(size), 2), strict=True):
        assert all(side in name for name in names[np.unique(labels[labels > 0])])


def test_a_size_outside_the_wheel_comes_from_the_downloads(tmp_path, served):
    names = [f"7Networks_{side}_Vis_{i}" for side in ("LH", "RH") for i in range(250)]
    cache_in_nilearn(tmp_path, 500, np.arange(501).reshape(-1, 1, 1), names)
    brain = brain_axis(np.r_[0:250, 40000:40250])
    table = nib.cifti2.LabelAxis(["parcels"], {i: (str(i), (0, 0, 0, 1)) for i in range(501)})
    dlabel = tmp_path / "labels.dlabel.nii"
    nib.Cifti2Image(np.arange(1.0, 501)[None], (table, brain)).to_filename(dlabel)
    served["HCP/fslr32k/cifti/Schaefer2018_500Parcels_7Networks_order.dlabel.nii"] = dlabel
    bold = cifti(tmp_path / "a.dtseries.nii", SIGNAL[:, 1:501], brain)

    parcels, series = run_jobs(tmp_path, bold, atlas="schaefer500")

    assert parcels["name"].tolist() == names
    np.testing.assert_array_equal(series.values, SIGNAL[:, 1:501])


def test_a_cifti_atlas_joins_by_vertex_and_voxel_not_by_position(tmp_path):
    def voxels(ijk):
        return nib.cifti2.BrainModelAxis("thalamus_left", ijk, None, np.eye(4), (3, 3, 3))

    labelled = brain_axis(np.array([0, 1, 2, 10, 11]), 10) + voxels([[0, 0, 0], [1, 1, 1]])
    table = nib.cifti2.LabelAxis(["parcels"], {i: (str(i), (0, 0, 0, 1)) for i in range(7)})
    atlas = tmp_path / "own.dlabel.nii"
    nib.Cifti2Image(np.array([[1.0, 2, 2, 0, 4, 5, 6]]), (table, labelled)).to_filename(atlas)
    scanned = voxels([[1, 1, 1]]) + brain_axis(np.array([1, 2, 5, 11]), 10)
    bold = cifti(tmp_path / "a.dtseries.nii", [[60, 10, 30, 99, 40]] * 2, scanned)

    means = neuroworld.parcellate(bold, atlas)

    np.testing.assert_array_equal(means.loc[1], [np.nan, 20, np.nan, 40, np.nan, 60])


def test_downloads_are_cached_and_a_failure_names_the_remedy(tmp_path, served):
    scan = gifti_pair(tmp_path, "a_space-fsaverage5", np.ones((2, 3, 10242)))
    with pytest.raises(InputError, match=r"lh\.Schaefer.* could not be downloaded.*`fetch` target"):
        run_jobs(tmp_path, scan, atlas="schaefer100")
    serve_fsaverage(tmp_path, served, "fsaverage5", 10242)
    run_jobs(tmp_path, scan, atlas="schaefer100")
    served.clear()
    _, series = run_jobs(tmp_path / "elsewhere", scan, atlas="schaefer100")
    assert (series.values == 1).all()


def test_a_table_of_another_order_is_refused(tmp_path):
    some = fslr_cortex()[::50]
    bold = cifti(tmp_path / "a.dtseries.nii", SIGNAL[:, fslr_labels(100)[some]], brain_axis(some))
    names = schaefer_names(100)

    def run_with(names):
        rows = [f"{i}\t{name}" for i, name in enumerate(names, 1)]
        table = text(tmp_path / "labels.tsv", "id\tname", *reversed(rows))
        return run_jobs(tmp_path, bold, atlas="schaefer100", labels=table)[0]

    assert run_with(names)["name"].tolist() == names
    for wrong in ([f"1{name}" for name in names], names[::-1]):
        with pytest.raises(InputError, match="7-network Schaefer-100"):
            run_with(wrong)


def test_faulty_surface_pairs_are_refused(tmp_path):
    left, right = gifti_pair(tmp_path, "a", np.ones((2, 3, 10242))).bold
    assert inspect_scan(Scan(bold=(left, right)), Parcellation()).volumes == 3
    short = gifti(tmp_path / "short.gii", np.ones((2, 10242)))
    cut = tmp_path / "cut.gii"
    cut.write_bytes(right.read_bytes()[:-200])
    for fault, scan in {
        "left hemisphere first": Scan(bold=(right, left)),
        "3 and 2 volumes": Scan(bold=(left, short)),
        "both hemispheres": Scan(bold=(left,)),
        r"fsaverage6\) has 10242": Scan(bold=(left, right), space="fsaverage6"),
        "cut.gii is not a readable": Scan(bold=(left, cut)),
    }.items():
        with pytest.raises(InputError, match=fault):
            inspect_scan(scan, Parcellation())


def test_cinebrain_vectors_give_the_parcels_that_they_cover(tmp_path):
    labels = fslr_labels(1000)[released_vertices()]
    assert (len(labels), len(set(labels) - {0})) == (18946, 496)
    for volume in range(3):
        np.save(tmp_path / f"{9 + volume}.npy", SIGNAL[volume, labels].astype(float))
    scan = Scan(bold=(tmp_path,), volume_files=(9, 12), space="cinebrain")

    _, series = run_jobs(tmp_path, scan)

    whole = np.bincount(fslr_labels(1000)[fslr_cortex()], minlength=1001)
    share = (np.bincount(labels, minlength=1001) / np.maximum(whole, 1))[1:]
    np.testing.assert_allclose(series.coverage, share, rtol=1e-6)
    expected = np.where(share >= 0.5, SIGNAL[:, 1:], np.nan)
    np.testing.assert_allclose(series.values, expected, rtol=1e-6)
    (tmp_path / "10.npy").unlink()
    with pytest.raises(InputError, match=r"10\.npy does not exist"):
        inspect_scan(scan, Parcellation())
