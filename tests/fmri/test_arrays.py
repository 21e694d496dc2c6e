import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.arrays import in_parcel_order, open_array
from neuroworld.fmri.checks import ScanInfo, inspect_scan
from neuroworld.fmri.parcels import parcel_table
from neuroworld.fmri.settings import AtlasSource, Parcellation
from tests.fmri.builders import brain_axis, run_jobs, series_of, text

VALUES = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)


def npy(path, values=VALUES):
    np.save(path, values)
    return path


def test_every_container_gives_the_same_series(tmp_path):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["first"], file["second"] = -VALUES, VALUES
    np.savetxt(tmp_path / "plain.tsv", VALUES, delimiter="\t")
    pd.DataFrame(VALUES, columns=[7, 2, 40])[[40, 7, 2]].to_csv(tmp_path / "by_id.csv")
    pd.DataFrame(VALUES, columns=list("ABC"))[list("CAB")].to_csv(tmp_path / "by_name.csv")
    table = text(tmp_path / "parcels.tsv", "id\tname\tnetwork", "7\ta\tx", "2\tb\t", "40\tc\tx")
    stored = Scan(bold=(tmp_path / "runs.h5",), key="second")
    files = [tmp_path / name for name in ("plain.tsv", "by_id.csv", "by_name.csv")]

    parcels, *series = run_jobs(tmp_path, npy(tmp_path / "a.npy"), stored, *files, parcels=table)

    assert parcels["network"].tolist() == ["x", "all", "x"]
    assert parcels["atlas"].eq("custom").all()
    for run in series:
        np.testing.assert_array_equal(run.values, VALUES)
        assert run.parcel_ids.tolist() == [7, 2, 40]
        assert run.precleaned
    assert inspect_scan(stored, Parcellation()) == ScanInfo(6, 3, None)


@settings(
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    seed=st.integers(0, 99),
    marks=st.sampled_from([",.", "\t.", "\t,", ";.", ";,"]),
    header=st.sampled_from([None, [0, 1, 2], [1, 2, 3], ["a", "b", "c"], ["V1", "V2", "V3"]]),
    index=st.booleans(),
    title=st.sampled_from(["", "\ufeff", "Run 1\n\n"]),
    ending=st.sampled_from(["\n", "\r\n"]),
)
def test_text_is_read_as_it_was_saved(tmp_path, seed, marks, header, index, title, ending):
    values = np.random.default_rng(seed).normal(size=(5, 3)).astype(np.float32)
    values[1 + seed % 3] = np.nan
    saved = pd.DataFrame(values, columns=header).to_csv(
        sep=marks[0],
        decimal=marks[1],
        header=bool(header),
        index=index and bool(header),
        lineterminator=ending,
    )
    (path := tmp_path / "bold.csv").write_bytes(f"{title}{saved}{ending}".encode())
    read = in_parcel_order(open_array(Scan(bold=(path,))), [1, 2, 3], ["a", "b", "c"])
    np.testing.assert_array_equal(read, values)


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (["1,2,3", "7,5,9", "4,4,4"], "could be parcel ids"),
        (["0.5,1.5,2.5", "0.5,1.5"], "line 2: 2 cells"),
        (["0.5,1.5,2.5", "0.5,high,2.5"], "line 2: .*high"),
        (["#DIV/0!,1.5,2.5", "0.5,1.5,2.5"], "line 1: .*DIV"),
        (["1,2,9", "0.5,1.5,2.5"], "column '9'"),
        (["0.5,1.5", "0.5,1.5", "0.5,1.5"], "2 columns and 3 rows"),
    ],
)
def test_doubtful_text_is_refused(tmp_path, lines, fault):
    scan = Scan(bold=(text(tmp_path / "bold.csv", *lines),))
    with pytest.raises(InputError, match=fault):
        in_parcel_order(open_array(scan), [1, 2, 3], ["a", "b", "c"])


def test_a_pickle_is_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    path = npy(tmp_path / "bold.npy", np.array([[Trap()]]))
    with pytest.raises(InputError, match=r"bold\.npy is not a readable"):
        run_jobs(tmp_path, path)
    assert not (tmp_path / "ran").exists()


def test_empty_parcels_are_masked_and_holes_censored(tmp_path):
    values = np.column_stack([VALUES, np.zeros(6), np.full(6, np.nan)])
    values[2, 1] = np.nan

    parcels, series = run_jobs(tmp_path, npy(tmp_path / "a.npy", values))

    assert parcels["id"].tolist() == [1, 2, 3, 4, 5]
    assert np.isnan(series.values).sum(axis=0).tolist() == [0, 0, 0, 6, 6]
    assert np.flatnonzero(~series.keep).tolist() == [2]


def test_arrays_take_a_named_atlas(tmp_path):
    path = npy(tmp_path / "a.npy", np.tile(VALUES[:, :1], 100))
    parcels, _ = run_jobs(tmp_path, path, atlas="schaefer100")
    assert parcels.iloc[-1].tolist()[2:] == ["Default", "RH", "schaefer100"]


def test_a_parcel_table_in_memory_gives_the_order_and_is_completed_by_the_atlas():
    table = parcel_table(AtlasSource(schaefer_size=100), pd.DataFrame({"id": [100, 1]}))
    assert table[["id", "network"]].to_numpy().tolist() == [[100, "Default"], [1, "Vis"]]


def test_only_a_changed_run_is_redone(tmp_path):
    first, second = npy(tmp_path / "a.npy"), npy(tmp_path / "b.npy")
    run_jobs(tmp_path, first, second)
    untouched = tmp_path / "results/bold/a/run0.safetensors"
    before = untouched.stat().st_ino

    *_, changed = run_jobs(tmp_path, first, npy(second, VALUES[1:]))

    assert untouched.stat().st_ino == before
    np.testing.assert_array_equal(changed.values, VALUES[1:])


def test_a_series_that_was_cut_short_is_made_again(tmp_path):
    run_jobs(tmp_path, bold := npy(tmp_path / "a.npy"))
    stored = tmp_path / "results/bold/a/run0.safetensors"
    whole = stored.read_bytes()
    for length in (0, 20, len(whole) - 1):
        stored.write_bytes(whole[:length])
        np.testing.assert_array_equal(run_jobs(tmp_path, bold)[1].values, VALUES)


def test_arrays_in_memory_give_the_series_of_their_files(tmp_path):
    bold = pd.DataFrame(VALUES, columns=[7, 2, 40])
    confounds, keep = pd.DataFrame({"CSF": VALUES.sum(axis=1)}), np.arange(6) != 2
    bold.to_csv(tmp_path / "bold.csv")
    confounds.to_csv(tmp_path / "confounds.csv", index=False)
    np.savetxt(tmp_path / "keep.txt", keep)
    files = {"confounds": tmp_path / "confounds.csv", "censor": tmp_path / "keep.txt"}
    _, stored = run_jobs(tmp_path, Scan(bold=(tmp_path / "bold.csv",), **files), confounds=["csf"])

    series = series_of(bold, confounds, keep, settings=Parcellation(confounds=["csf"]))

    np.testing.assert_equal(vars(series), vars(stored))
    np.testing.assert_array_equal(series.values, VALUES[:, [1, 0, 2]])
    np.testing.assert_array_equal(series.keep, keep)
    np.testing.assert_array_equal(series_of(VALUES, -VALUES).confounds, -VALUES)


@pytest.mark.parametrize(
    ("header", "volumes"), [("time_s", 6), ("Unnamed: 0", 6), ("frame", 6), ("Zeit", 12), ("n", 60)]
)
def test_a_named_column_of_times_is_no_parcel(tmp_path, header, volumes):
    values = np.random.default_rng(0).normal(size=(volumes, 3)).astype(np.float32)
    table = pd.DataFrame(values).add_prefix("p")
    table.insert(1, header, np.round(1.49 * np.arange(volumes), 1))
    table.to_csv(tmp_path / "bold.csv", index=False)

    parcels, series = run_jobs(tmp_path, tmp_path / "bold.csv")

    assert parcels["name"].tolist() == ["p0", "p1", "p2"]
    np.testing.assert_array_equal(series.values, values)


def test_arrays_that_are_not_parcel_series_are_refused_by_check(tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 3))
    pd.DataFrame(values).to_csv(tmp_path / "indexed.csv", header=False)
    np.lib.format.open_memmap(tmp_path / "dense.npy", "w+", "f4", (25, 91282))
    with h5py.File(tmp_path / "long.h5", "w") as file:
        file.create_dataset("run", (10**7, 1000), "f4", chunks=True)
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(200_000_000)
    for path, fault in {
        npy(tmp_path / "timed.npy", np.c_[values, 2 * np.arange(20)]): "column 4 rises",
        tmp_path / "indexed.csv": "column 1 rises",
        npy(tmp_path / "connectome.npy", np.corrcoef(values)): "symmetric matrix",
        tmp_path / "dense.npy": "91,282 parcels, and the limit is 10,000",
        tmp_path / "long.h5": "the limit for one run is 50,000,000 values",
        tmp_path / "huge.csv": "200 MB, and the limit",
        text(tmp_path / "wide.csv", *["0.5," * 91282] * 2): "10,000 columns",
        text(tmp_path / "tall.csv", *["1,2"] * 1_000_001): "1,000,000 lines",
    }.items():
        with pytest.raises(InputError, match=f"{path.name}.*{fault}"):
            inspect_scan(Scan(bold=(path,)), Parcellation())


def test_time_along_the_rows_is_noticed(tmp_path):
    rng = np.random.default_rng(0)
    smooth = pd.DataFrame(rng.normal(size=(80, 60))).ewm(alpha=0.4).mean().to_numpy()
    for values in (smooth, smooth + rng.normal(1000, 100, 60)):
        for transposed in (False, True):
            scan = Scan(bold=(npy(tmp_path / "a.npy", values.T if transposed else values),))
            assert inspect_scan(scan, Parcellation()).looks_transposed == transposed


def test_ptseries_and_spaced_text_are_parcel_arrays(tmp_path):
    parts = [(name, brain_axis(np.array([i, 10 + i]), 10)) for i, name in enumerate("cab")]
    axes = nib.cifti2.SeriesAxis(0, 2, 6), nib.cifti2.ParcelsAxis.from_brain_models(parts)
    nib.Cifti2Image(VALUES[:, [2, 0, 1]], axes).to_filename(tmp_path / "run.ptseries.nii")
    np.savetxt(tmp_path / "numpy.txt", VALUES[:, ::-1], header="c b a")
    np.savetxt(tmp_path / "afni.1D", VALUES, delimiter="\t", header="#1\t#2\t#3", comments="")
    np.savetxt(tmp_path / "plain.csv", VALUES)
    files = [tmp_path / name for name in ("run.ptseries.nii", "numpy.txt", "afni.1D", "plain.csv")]
    table = text(tmp_path / "parcels.tsv", "id,name", "1,a", "2,b", "3,c")
    for series in run_jobs(tmp_path, *files, parcels=table)[1:]:
        np.testing.assert_array_equal(series.values, VALUES)
