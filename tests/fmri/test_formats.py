import nibabel as nib
import numpy as np
import pytest
from nibabel.testing import data_path

import neuroworld
from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.atlas import read_atlas
from neuroworld.fmri.checks import inspect_scan
from neuroworld.fmri.settings import Parcellation
from neuroworld.fmri.spaces import data_file
from tests.fmri.builders import brain_axis, cifti, nifti, text

AFFINE = nib.affines.from_matvec(2 * np.eye(3), [-7, -7, -7])
MIRRORED = np.diag([-1, 1, 1, 1]) @ AFFINE
SHIFTED = nib.affines.from_matvec(2 * np.eye(3), [-7, 13, -7])
LABELS = np.repeat([1, 2], 256).reshape(8, 8, 8)
MEANS = 100 * np.array([1, 2]) + np.arange(5)[:, None]
VALUES = MEANS.T[LABELS - 1].astype(np.float32)


@pytest.fixture
def atlas(tmp_path):
    return nifti(tmp_path / "atlas.nii", LABELS, AFFINE)


def with_forms(path, values, sform, s_code, qform, q_code):
    image = nib.Nifti1Image(values.astype(np.float32), None)
    image.header.set_sform(sform, s_code)
    image.header.set_qform(qform, q_code)
    image.to_filename(path)
    return path


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (nib.MGHImage, "run.mgz"),
        (nib.MGHImage, "run.mgh"),
        (nib.Nifti1Pair, "run.hdr"),
        (nib.Nifti1Pair, "run.img.gz"),
        (nib.Nifti2Image, "run.nii.bz2"),
        (nib.Spm2AnalyzeImage, "run.img"),
    ],
)
def test_other_formats_give_the_same_means(tmp_path, atlas, kind, name):
    kind(VALUES[::-1], MIRRORED).to_filename(bold := tmp_path / name)
    np.testing.assert_array_equal(neuroworld.parcellate(bold, atlas), MEANS)
    data_file(bold).write_bytes(data_file(bold).read_bytes()[:-150])
    with pytest.raises(InputError, match="is not a readable"):
        inspect_scan(Scan(bold=(bold,)), Parcellation(atlas=str(atlas)))


@pytest.mark.parametrize("name", ["example4d+orig.HEAD", "scaled+tlrc.HEAD", "test.mgz"])
def test_real_afni_and_mgh_files_give_nibabels_values(tmp_path, name):
    image = nib.load(data_path / name)
    values = image.get_fdata()
    labels = values.all(axis=3) * (1 + np.indices(values.shape[:3])[0] % 2)
    atlas = nifti(tmp_path / "atlas.nii", labels, image.affine)
    expected = np.transpose([values[labels == label].mean(axis=0) for label in (1, 2)])
    np.testing.assert_allclose(neuroworld.parcellate(data_path / name, atlas), expected, rtol=1e-5)


def test_what_is_not_read_is_refused_for_the_true_reason(tmp_path, atlas):
    nib.AnalyzeImage(VALUES, AFFINE).to_filename(tmp_path / "old.img")
    nib.MGHImage(VALUES, AFFINE).to_filename(unset := tmp_path / "unset.mgh")
    unset.write_bytes((content := unset.read_bytes())[:28] + bytes(2) + content[30:])
    for bold, fault in {
        tmp_path / "old.img": "Analyze format, which does not record left and right",
        unset: "no orientation",
        data_path / "minc2_4d.mnc": "MINC format",
        text(tmp_path / "run.mat"): "not in an image format that is read",
        nifti(tmp_path / "complex.nii", VALUES, AFFINE, np.complex64): "complex",
        nifti(tmp_path / "echoes.nii", np.stack([VALUES] * 2, -1), AFFINE): "no BOLD run",
        atlas: "no BOLD run",
    }.items():
        with pytest.raises(InputError, match=fault):
            neuroworld.parcellate(bold, atlas)


@pytest.mark.parametrize(
    ("forms", "fault"),
    [
        ((AFFINE, 0, AFFINE, 0), "has no orientation"),
        ((MIRRORED, 1, AFFINE, 4), "has axes LAS by its sform but RAS by its qform"),
        ((AFFINE, 4, SHIFTED, 4), "name one space but lie 20 mm apart"),
        ((np.diag([0, 0, 0, 1]), 2, AFFINE, 0), "cannot be inverted"),
    ],
)
def test_orientation_is_never_guessed_for_a_run_a_mask_or_an_atlas(tmp_path, atlas, forms, fault):
    run = with_forms(tmp_path / "odd_run.nii", VALUES, *forms)
    labels = with_forms(tmp_path / "odd_labels.nii", LABELS, *forms)
    good = nifti(tmp_path / "good.nii", VALUES, AFFINE)
    for bold, mask, chosen in ((run, None, atlas), (good, labels, atlas), (good, None, labels)):
        with pytest.raises(InputError, match=f"odd_.*{fault}"):
            inspect_scan(Scan(bold=(bold,), mask=mask), Parcellation(atlas=str(chosen)))


@pytest.mark.parametrize(
    "forms", [(AFFINE, 4, SHIFTED, 1), (MIRRORED, 0, AFFINE, 1), (AFFINE, 2, MIRRORED, 0)]
)
def test_a_registration_or_an_unused_form_is_no_contradiction(tmp_path, atlas, forms):
    bold = with_forms(tmp_path / "run.nii", VALUES, *forms)
    np.testing.assert_array_equal(neuroworld.parcellate(bold, atlas), MEANS)


@pytest.mark.parametrize(("code", "step"), [(2 + 8 + 128, 2), (7 + 16, 2000), (0, 2)])
def test_any_unit_code_is_read(tmp_path, atlas, code, step):
    image = nib.Nifti1Image(VALUES, AFFINE)
    image.header["xyzt_units"], image.header["pixdim"][4] = code, step
    image.to_filename(bold := tmp_path / "run.nii")
    assert inspect_scan(Scan(bold=(bold,)), Parcellation(atlas=str(atlas))).header_tr_s == 2


def test_a_subcortical_cifti_atlas_reads_cifti_and_volume_runs(tmp_path):
    thalamus = nib.cifti2.BrainModelAxis.from_mask(LABELS > 0, "thalamus_left", AFFINE)
    cortex = brain_axis(np.arange(20), 10)
    table = nib.cifti2.LabelAxis(["nuclei"], {i: (str(i), (0, 0, 0, 1)) for i in range(3)})
    atlas = tmp_path / "atlas_space-fsLR.dlabel.nii"
    nib.Cifti2Image(LABELS.reshape(1, -1).astype("f4"), (table, thalamus)).to_filename(atlas)
    values = np.hstack([np.ones((5, 20)), VALUES.reshape(-1, 5).T])
    for bold in (
        cifti(tmp_path / "whole.dtseries.nii", values, cortex + thalamus),
        cifti(tmp_path / "deep.dtseries.nii", values[:, 20:], thalamus),
        nifti(tmp_path / "a_space-MNI152NLin6Asym_bold.nii", VALUES, AFFINE),
    ):
        np.testing.assert_array_equal(neuroworld.parcellate(bold, atlas), MEANS)
    with pytest.raises(InputError, match=r"10 \+ 10 vertices, but the atlas .* has voxels"):
        neuroworld.parcellate(cifti(tmp_path / "top.dtseries.nii", values[:, :20], cortex), atlas)


def test_an_atlas_is_not_too_large_and_not_right_then_left(tmp_path):
    with pytest.raises(InputError, match="27,000 parcels, and the limit is 10,000"):
        read_atlas([nifti(tmp_path / "voxels.nii", np.arange(1, 27001).reshape(30, 30, 30))])
    with pytest.raises(InputError, match="left hemisphere first"):
        read_atlas([tmp_path / "rh.mine.annot", tmp_path / "lh.mine.annot"])
