import numpy as np
import pandas as pd
import pytest

from neuroworld.artefacts.rows import Scan
from neuroworld.artefacts.stamps import stamped
from neuroworld.errors import InputError
from neuroworld.fmri.checks import inspect_scan
from neuroworld.fmri.confounds import volumes_to_keep
from neuroworld.fmri.settings import Parcellation
from tests.fmri.builders import nifti, run_jobs, series_of, text

KEEP = ~np.isin(np.arange(30), [0, 7, 8, 29])
ONES, OUTLIERS = [str(int(k)) for k in KEEP], [str(int(not k)) for k in KEEP]
SPIKES = ["  ".join(map(str, row)) + "  " for row in np.eye(30, dtype=int)[:, ~KEEP]]
VALUES = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
FORMS = {
    "CBIG": ONES,
    "AFNI": ["# 1d_tool.py, motion over 0.3", *(f" {mark}" for mark in ONES)],
    "AFNI, transposed": [" ".join(ONES)],
    "NumPy": [f"{k:.18e}" for k in KEEP],
    "NumPy with a header": ["# keep", *ONES],
    "pandas": [",Keep", *(f"{i},{k}" for i, k in enumerate(KEEP))],
    "outliers": ["outlier", *OUTLIERS],
    "FSL": SPIKES,
    "XCP-D": ["framewise_displacement\texact_3", *(f"{mark}\t1" for mark in OUTLIERS)],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_list_masks_the_same_volumes_and_removes_none(tmp_path, form):
    np.save(tmp_path / "bold.npy", np.where(KEEP[:, None], VALUES, 1e6))
    scan = Scan(bold=(tmp_path / "bold.npy",), censor=text(tmp_path / "censor.txt", *FORMS[form]))

    _, series = run_jobs(tmp_path, scan)

    np.testing.assert_array_equal(series.keep, KEEP)
    np.testing.assert_array_equal(series.values[KEEP], VALUES[KEEP])
    assert series.precleaned


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (OUTLIERS, "would censor 26 of 30 volumes"),
        (["censor", *ONES], "holds 'censor'"),
        (["7", "8", "29"], "holds '7'"),
        (["n/a", *ONES[1:]], "holds 'nan'"),
        ([f"{mark} {mark}" for mark in ONES], "2 columns and no header"),
        (ONES[1:], "29 rows"),
    ],
)
def test_a_doubtful_list_is_refused(tmp_path, lines, fault):
    with pytest.raises(InputError, match=f"censor.txt.*{fault}"):
        volumes_to_keep(text(tmp_path / "censor.txt", *lines), "the run", 30)


def test_heavy_censoring_needs_no_header():
    keep = np.arange(30) % 3 == 0
    np.testing.assert_array_equal(volumes_to_keep(keep.astype(int), "", 30), keep)


def test_a_header_lets_a_list_censor_most_of_a_run():
    np.testing.assert_array_equal(volumes_to_keep(pd.Series(~KEEP, name="keep"), "", 30), ~KEEP)


def test_zeroed_volumes_are_censored_in_images_and_arrays(tmp_path):
    zeroed = (1000 + VALUES) * KEEP[:, None]
    atlas = nifti(tmp_path / "atlas.nii", np.arange(1, 5).reshape(4, 1, 1))
    bold = nifti(tmp_path / "bold.nii", zeroed.T.reshape(4, 1, 1, 30))
    for series in (run_jobs(tmp_path, bold, atlas=atlas)[1], series_of(zeroed)):
        np.testing.assert_array_equal(series.keep, KEEP)


@pytest.mark.parametrize("deleted", [True, False])
def test_xcpds_outliers_are_found_and_deleted_rows_go_back_in_place(tmp_path, deleted):
    bold = tmp_path / "sub-1_task-a_run-2_space-fsLR_seg-Mine_stat-mean_timeseries.tsv"
    table = pd.DataFrame(VALUES[KEEP] if deleted else VALUES, columns=list("abcd"))
    table.to_csv(bold, sep="\t", index=False)
    text(tmp_path / "sub-1_task-a_run-2_outliers.tsv", *FORMS["XCP-D"])

    _, series = run_jobs(tmp_path, bold)

    np.testing.assert_array_equal(series.keep, KEEP)
    np.testing.assert_array_equal(series.values[KEEP], VALUES[KEEP])
    info = inspect_scan(Scan(bold=(bold,)), Parcellation())
    assert (info.volumes, info.restored) == (30, 4 * deleted)


def test_a_list_that_appears_beside_a_run_makes_its_series_again(tmp_path):
    np.save(bold := tmp_path / "sub-1_task-a_space-fsLR_timeseries.npy", VALUES)
    assert run_jobs(tmp_path, bold)[1].keep.all()
    text(tmp_path / "sub-1_task-a_outliers.tsv", *FORMS["XCP-D"])
    np.testing.assert_array_equal(run_jobs(tmp_path, bold)[1].keep, KEEP)


@pytest.mark.parametrize("name", ["a.hdr", "a.mat", "mask+tlrc.HEAD", "confounds.json"])
def test_a_file_that_is_read_beside_a_scan_is_part_of_its_stamp(tmp_path, name):
    named = {"mask": tmp_path / "mask+tlrc.BRIK.gz", "confounds": tmp_path / "confounds.tsv"}
    scan = Scan(bold=(tmp_path / "a.img",), **named)
    before = stamped(scan)
    assert text(tmp_path / name, "new") in scan.files and stamped(scan) != before


def test_row_numbers_that_skip_are_refused_without_a_list(tmp_path):
    (table := pd.DataFrame(VALUES)[KEEP]).to_csv(tmp_path / "bold.csv")
    with pytest.raises(InputError, match=r"bold\.csv has times or row numbers that skip"):
        inspect_scan(Scan(bold=(tmp_path / "bold.csv",)), Parcellation())
    with pytest.raises(InputError, match="skip"):
        series_of(table)
    np.testing.assert_array_equal(series_of(table, censor=KEEP).values[KEEP], VALUES[KEEP])
