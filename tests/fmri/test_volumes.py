import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neuroworld
from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.bold import Tile
from neuroworld.fmri.checks import compare_scans, inspect_scan
from neuroworld.fmri.parcellate import parcel_means
from neuroworld.fmri.settings import Cleaning, Parcellation
from tests.fmri.builders import nifti, run_jobs, text, viewing


@pytest.fixture
def labels():
    return np.random.default_rng(0).integers(0, 7, (6, 8, 5))


@pytest.fixture
def signal():
    return np.random.default_rng(1).normal(500, 20, (6, 8, 5, 9))


@pytest.mark.parametrize("resampled", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.int16, ">f8"])
def test_means_equal_nilearns(tmp_path, labels, signal, resampled, dtype):
    from nilearn.maskers import NiftiLabelsMasker

    fine = nib.affines.from_matvec(np.diag([-0.7, 0.7, 0.7]), [6.2, -1.03, -1.03])
    values = np.random.default_rng(2).integers(0, 7, (12, 14, 10)) if resampled else labels
    atlas = nifti(tmp_path / "atlas.nii.gz", values, fine if resampled else None, np.int16)
    header = nib.Nifti1Header(endianness=">" if dtype == ">f8" else "<")
    header.set_data_dtype(dtype)  # int16 is stored with a slope and an intercept
    nib.Nifti1Image(signal, np.eye(4), header).to_filename(bold := tmp_path / "bold.nii.gz")

    ours = neuroworld.parcellate(bold, atlas)

    assert list(ours.columns) == [1, 2, 3, 4, 5, 6]
    expected = NiftiLabelsMasker(atlas, standardize=None).fit_transform(bold)
    np.testing.assert_allclose(ours, expected, rtol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 999), rows=st.integers(1, 6), width=st.integers(1, 20))
def test_any_tiling_gives_the_plain_means(seed, rows, width):
    rng = np.random.default_rng(seed)
    columns, values = rng.integers(-1, 4, 20), rng.normal(size=(6, 20))
    values[:, rng.random(20) < 0.2] = 0
    values[:, rng.random(20) < 0.2] = np.nan
    used = np.nan_to_num(values).any(axis=0) & (columns >= 0)
    values[2, np.flatnonzero(used)[:1]] = np.nan
    tiles = [
        Tile(volume, point, values[volume : volume + rows, point : point + width])
        for point in range(0, 20, width)
        for volume in range(0, 6, rows)
    ]

    means, has_data = parcel_means(tiles, columns, 6, 4)

    np.testing.assert_array_equal(has_data, used)
    for parcel in range(4):
        members = values[:, used & (columns == parcel)]
        expected = members.mean(axis=1) if members.size else np.nan
        np.testing.assert_allclose(means[:, parcel], expected, rtol=1e-5)


def test_a_parcel_lost_on_a_coarser_grid_is_masked_and_shifts_nothing(tmp_path):
    fine = np.array([1, 1, 2, 2, 2, 3, 4, 4, 5, 5]).reshape(10, 1, 1) * np.ones((1, 2, 2))
    atlas = nifti(tmp_path / "atlas.nii", fine)
    coarse = np.repeat(fine[::2, ..., None], 3, axis=-1)
    bold = nifti(tmp_path / "bold.nii", coarse, np.diag([2, 1, 1, 1]))

    _, series = run_jobs(tmp_path, bold, atlas=atlas)

    np.testing.assert_array_equal(series.values[0], [1, 2, np.nan, 4, 5])
    assert series.coverage[2] == 0
    assert series.keep.all()
    np.testing.assert_array_equal(neuroworld.parcellate(bold, atlas).loc[0], series.values[0])


@pytest.mark.parametrize("outside", ["zero", "nan", "mask", "cropped"])
def test_voxels_without_data_lower_coverage_and_dilute_nothing(tmp_path, outside):
    labels = np.zeros((14, 2, 2))
    labels[:10, 0, 0], labels[4:, 1, 1] = 1, 2
    inside = (np.arange(14) < 6)[:, None, None] & (labels > 0)
    values = np.where(inside, 100, {"zero": 0, "nan": np.nan}.get(outside, 7))
    values = np.repeat((values[:6] if outside == "cropped" else values)[..., None], 3, axis=-1)
    mask = nifti(tmp_path / "mask.nii", inside) if outside == "mask" else None
    scan = Scan(bold=(nifti(tmp_path / "bold.nii", values),), mask=mask)

    _, series = run_jobs(tmp_path, scan, atlas=nifti(tmp_path / "atlas.nii", labels))

    np.testing.assert_allclose(series.coverage, [0.6, 0.2])
    np.testing.assert_array_equal(series.values, [[100, np.nan]] * 3)
    assert series.keep.all()


def test_a_volume_with_a_hole_is_censored(tmp_path, labels, signal):
    signal[(*np.argwhere(labels == 3)[0], 4)] = np.inf
    atlas = nifti(tmp_path / "atlas.nii", labels)

    _, series = run_jobs(tmp_path, nifti(tmp_path / "bold.nii", signal), atlas=atlas)

    assert np.flatnonzero(~series.keep).tolist() == [4]
    assert np.isfinite(series.values).all()


@pytest.mark.parametrize("offset_mm", [0, 0.5])
def test_an_atlas_stored_mirrored_gives_identical_series(tmp_path, labels, signal, offset_mm):
    bold = nifti(tmp_path / "bold.nii", signal, nib.affines.from_matvec(np.eye(3), [offset_mm] * 3))
    mirror = nib.affines.from_matvec(np.diag([-1, 1, 1]), [5, 0, 0])
    plain = neuroworld.parcellate(bold, nifti(tmp_path / "plain.nii", labels))
    assert plain.equals(
        neuroworld.parcellate(bold, nifti(tmp_path / "m.nii", labels[::-1], mirror))
    )


def test_an_atlas_in_another_template_is_refused(tmp_path, labels, signal):
    bold = nifti(tmp_path / "sub-1_space-MNI152NLin2009cAsym_bold.nii", signal)
    atlas = nifti(tmp_path / "atlas_FSLMNI152_2mm.nii", labels)
    for attempt in (
        lambda: neuroworld.parcellate(bold, atlas),
        lambda: run_jobs(tmp_path, bold, atlas=atlas),
        lambda: inspect_scan(Scan(bold=(bold,)), Parcellation(atlas=str(atlas))),
    ):
        with pytest.raises(InputError, match=r"MNI152NLin2009cAsym, but .* MNI152NLin6Asym"):
            attempt()


@pytest.mark.parametrize(
    ("name", "fault"), [("bold.nii", "does not name"), ("x_space-T1w_bold.nii", "is in T1w")]
)
def test_the_template_is_never_guessed(tmp_path, signal, name, fault):
    with pytest.raises(InputError, match=fault):
        inspect_scan(Scan(bold=(nifti(tmp_path / name, signal),)), Parcellation())


def test_interpolated_and_distant_atlases_are_refused(tmp_path, labels, signal):
    bold = nifti(tmp_path / "bold.nii", signal)
    with pytest.raises(InputError, match="whole-number"):
        neuroworld.parcellate(bold, nifti(tmp_path / "atlas.nii", labels / 2))
    far = nib.affines.from_matvec(np.eye(3), [90, 0, 0])
    with pytest.raises(InputError, match="do not overlap"):
        neuroworld.parcellate(bold, nifti(tmp_path / "atlas.nii", labels, far))


def test_a_label_table_joins_by_id(tmp_path, labels, signal):
    bold, atlas = nifti(tmp_path / "bold.nii", signal), nifti(tmp_path / "atlas.nii", labels)
    rows = [f"{i};area {i};{'odd' if i % 2 else 'even'}" for i in (4, 0, 2, 6, 1, 5, 3)]
    table = text(tmp_path / "labels.csv", "Index;Name;Network", *rows)

    parcels, series = run_jobs(tmp_path, bold, atlas=atlas, labels=table)

    assert parcels["name"].tolist() == [f"area {i}" for i in range(1, 7)]
    assert parcels["network"].tolist() == ["odd", "even"] * 3
    np.testing.assert_allclose(series.values[:, 3], signal[labels == 4].mean(axis=0), rtol=1e-6)
    with pytest.raises(InputError, match="lacks id 3"):
        run_jobs(tmp_path, bold, atlas=atlas, labels=text(table, "id;name;network", *rows[:-1]))


@pytest.mark.parametrize("name", ["bold.nii", "bold.nii.gz"])
def test_a_truncated_run_is_named_by_its_headers(tmp_path, labels, signal, name):
    bold, atlas = nifti(tmp_path / name, signal), nifti(tmp_path / "atlas.nii", labels)
    chosen = Parcellation(atlas=str(atlas))
    assert inspect_scan(Scan(bold=(bold,)), chosen).volumes == 9
    bold.write_bytes(bold.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{name} is not a readable"):
        inspect_scan(Scan(bold=(bold,)), chosen)


def test_gzip_in_several_members_is_read_and_a_bad_checksum_is_not(tmp_path, labels, signal):
    plain, atlas = nifti(tmp_path / "bold.nii", signal), nifti(tmp_path / "atlas.nii", labels)
    content, packed = plain.read_bytes(), tmp_path / "packed.nii.gz"
    members = gzip.compress(content[:2000]) + gzip.compress(content[2000:])
    packed.write_bytes(members)
    assert neuroworld.parcellate(packed, atlas).equals(neuroworld.parcellate(plain, atlas))
    whole = gzip.compress(content)
    packed.write_bytes(whole[:-8] + bytes(4) + whole[-4:])
    with pytest.raises(InputError, match="is not a readable"):
        neuroworld.parcellate(packed, atlas)


def test_memory_does_not_grow_with_the_run(tmp_path):
    atlas, peaks = nifti(tmp_path / "atlas.nii", np.ones((32, 32, 32))), []
    for volumes in (64, 640):
        values = np.ones((32, 32, 32, volumes), np.uint8, order="F")
        bold = nifti(tmp_path / "bold.nii.gz", values, dtype=np.uint8)
        tracemalloc.start()
        neuroworld.parcellate(bold, atlas)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("spaces", "tilts", "refused"),
    [
        (["_space-T1w", "_space-T1w"], [0, 0], True),
        (["_space-MNI152NLin6Asym", "_space-MNI152NLin2009cAsym"], [0, 0], True),
        (["", ""], [0.05, 0.1], True),
        (["", ""], [0.05, 0.05], False),
        (["_space-MNI152NLin6Asym", ""], [0, 0], False),
        (["_space-T1w"], [0.05], False),
    ],
)
def test_one_atlas_serves_runs_in_one_space(tmp_path, labels, signal, spaces, tilts, refused):
    chosen, scans = Parcellation(atlas=str(nifti(tmp_path / "atlas.nii", labels))), {}
    for subject, (space, tilt) in enumerate(zip(spaces, tilts, strict=True)):
        affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(x=tilt))
        row = viewing(str(subject), nifti(tmp_path / f"sub-{subject}{space}.nii", signal, affine))
        scans[row] = inspect_scan(row.scan, chosen)
    assert len(compare_scans(scans, Cleaning())) == refused


def test_a_native_run_takes_only_its_own_subjects_atlas(tmp_path, labels, signal):
    bold = nifti(tmp_path / "sub-1_space-T1w_bold.nii", signal)
    assert len(neuroworld.parcellate(bold, nifti(tmp_path / "sub-1_Schaefer.nii", labels))) == 9
    for name, fault in {"in_MNI.nii": "a template", "sub-2_space-T1w.nii": "of sub-2"}.items():
        with pytest.raises(InputError, match=f"voxels in T1w, but .*{fault}"):
            neuroworld.parcellate(bold, nifti(tmp_path / name, labels))
