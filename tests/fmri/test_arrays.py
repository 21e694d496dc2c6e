import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from neuroworld.plan import fmri as plan_fmri

from neuroworld.artefacts.rows import Scan
from neuroworld.datasets.examine import ScanInfo, inspect_scan
from neuroworld.errors import InputError
from neuroworld.fmri.arrays import in_parcel_order, open_array
from neuroworld.fmri.settings import Parcellation
from tests.fmri.builders import project_of, run_jobs, text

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


@pytest.mark.parametrize("how", ["atlas", "fixed_atlas"])
def test_arrays_take_a_named_atlas(tmp_path, how):
    path = npy(tmp_path / "a.npy", np.ones((4, 100)))
    parcels, _ = run_jobs(tmp_path, path, **{how: "schaefer100"})
    assert parcels.iloc[-1].tolist()[2:] == ["Default", "RH", "schaefer100"]


def test_only_a_changed_run_is_redone(tmp_path):
    first, second = npy(tmp_path / "a.npy"), npy(tmp_path / "b.npy")
    run_jobs(tmp_path, first, second)
    untouched = tmp_path / "results/bold/a/run0.safetensors"
    before = untouched.stat().st_ino

    *_, changed = run_jobs(tmp_path, first, npy(second, VALUES[1:]))

    assert untouched.stat().st_ino == before
    np.testing.assert_array_equal(changed.values, VALUES[1:])


def test_a_new_subject_changes_no_recipe(tmp_path):
    one = {("b", "1"): npy(tmp_path / "b.npy")}
    two = {("a", "1"): npy(tmp_path / "a.npy")} | one
    before, after = project_of(tmp_path, one), project_of(tmp_path, two)
    assert plan_fmri.atlas(before, "study") == plan_fmri.atlas(after, "study")
    assert plan_fmri.series(before, "study", "b") == plan_fmri.series(after, "study", "b")
