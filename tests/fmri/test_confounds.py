import json

import numpy as np
import pandas as pd
import pytest

from neuroworld.artefacts.rows import Scan
from neuroworld.errors import InputError
from neuroworld.fmri.confounds import MOTION, read_nuisance
from neuroworld.fmri.settings import Parcellation
from tests.fmri.builders import series_of, text

VOLUMES = 100


@pytest.fixture
def table():
    rng, columns = np.random.default_rng(0), {}
    for name in (*MOTION, "csf", "white_matter", "global_signal"):
        base = pd.Series(rng.normal(size=VOLUMES))
        for ending, values in (("", base), ("_derivative1", base.diff())):
            columns |= {name + ending: values, f"{name}{ending}_power2": values**2}
    columns |= {f"a_comp_cor_{i:02}": rng.normal(size=VOLUMES) for i in range(9)}
    columns["cosine00"] = np.cos(np.linspace(0, np.pi, VOLUMES))
    still = np.r_[np.nan, np.full(VOLUMES - 1, 0.1)]
    return pd.DataFrame(columns | {"framewise_displacement": still, "std_dvars": still})


def scan_with(tmp_path, table):
    path = tmp_path / "sub-1_desc-confounds_timeseries.tsv"
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")
    masks = {f"a_comp_cor_{i:02}": {"Mask": "CSF" if i < 2 else "combined"} for i in range(9)}
    path.with_suffix(".json").write_text(json.dumps(masks))
    bold = text(tmp_path / "sub-1_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz")
    return Scan(bold=(bold,), confounds=path)


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("basic", {"strategy": ("motion", "wm_csf"), "motion": "basic"}),
        ("simple", {"strategy": ("motion", "wm_csf")}),
        ("scrubbing", {"strategy": ("motion", "wm_csf"), "wm_csf": "full"}),
        ("compcor", {"strategy": ("motion", "high_pass", "compcor"), "n_compcor": 5}),
    ],
)
def test_strategies_choose_nilearns_columns(tmp_path, table, strategy, options):
    from nilearn.interfaces.fmriprep import load_confounds

    scan = scan_with(tmp_path, table)
    expected, _ = load_confounds(str(scan.bold[0]), demean=False, **options)
    expected = expected.drop(columns="cosine00", errors="ignore").sort_index(axis=1)

    nuisance = read_nuisance(scan, VOLUMES, Parcellation(confounds=strategy))

    ours = pd.DataFrame(nuisance.confounds, columns=nuisance.names).sort_index(axis=1)
    np.testing.assert_allclose(ours[1:], expected[1:], rtol=1e-5)
    assert (ours.filter(like="derivative").iloc[0] == 0).all()
    assert nuisance.keep.all()


def test_settling_and_moving_volumes_are_masked_in_place(tmp_path, table):
    for volume in range(3):
        table[f"non_steady_state_outlier{volume:02}"] = (table.index == volume).astype(int)
    table.loc[20, "framewise_displacement"], table.loc[30, "std_dvars"] = 0.6, 2
    scan = scan_with(tmp_path, table)

    def censored(**chosen):
        return np.flatnonzero(~read_nuisance(scan, VOLUMES, Parcellation(**chosen)).keep).tolist()

    assert censored() == censored(confounds="none") == [0, 1, 2]
    assert censored(max_fd_mm=0.5) == [0, 1, 2, 20]
    assert censored(confounds="scrubbing") == [0, 1, 2, 20, 30]


@pytest.mark.parametrize("strategy", ["basic", "scrubbing", "compcor"])
def test_an_early_fmriprep_table_gives_what_todays_does(tmp_path, table, strategy):
    table["non_steady_state_outlier00"] = (table.index == 1).astype(int)
    table.loc[20, "framewise_displacement"], table.loc[30, "std_dvars"] = 0.6, 2
    names = {
        **dict(zip(MOTION, ["X", "Y", "Z", "RotX", "RotY", "RotZ"], strict=True)),
        **{f"a_comp_cor_{i + 2:02}": f"aCompCor{i:02}" for i in range(6)},
        "csf": "CSF",
        "white_matter": "WhiteMatter",
        "global_signal": "GlobalSignal",
        "std_dvars": "stdDVARS",
        "framewise_displacement": "FramewiseDisplacement",
        "non_steady_state_outlier00": "NonSteadyStateOutlier00",
    }
    today, early = scan_with(tmp_path, table), tmp_path / "sub-1_bold_confounds.tsv"
    table[list(names)].rename(columns=names).to_csv(early, sep="\t", index=False, na_rep="n/a")
    chosen = Parcellation(confounds=strategy, global_signal=True)

    nuisance = read_nuisance(Scan(bold=today.bold, confounds=early), VOLUMES, chosen)

    np.testing.assert_equal(vars(nuisance), vars(read_nuisance(today, VOLUMES, chosen)))
    assert np.flatnonzero(~nuisance.keep).tolist() == [1, 20, 30][: 1 + 2 * (strategy[0] == "s")]


def test_motion_with_no_header_is_all_used(tmp_path, table):
    np.savetxt(path := tmp_path / "rp_run.txt", motion := table[list(MOTION)], "%16.7e")
    nuisance = read_nuisance(Scan(bold=(path,), confounds=path), VOLUMES, Parcellation())
    np.testing.assert_allclose(nuisance.confounds, motion, rtol=1e-6)


def test_faulty_tables_are_named(tmp_path, table):
    holed = table.copy()
    holed.loc[50, "csf"] = np.nan
    for fault, faulty in {
        "line 52: 'csf' has no value": holed,
        "99 rows, but its run has 100": table[:-1],
        "no column 'rot_y'": table.drop(columns="rot_y"),
    }.items():
        with pytest.raises(InputError, match=f"timeseries.tsv.*{fault}"):
            read_nuisance(scan_with(tmp_path, faulty), VOLUMES, Parcellation())


def test_a_confound_among_the_parcels_is_refused():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    with pytest.raises(InputError, match="'trans_x' is no parcel"):
        series_of(table.set_axis(["V1", "MT", "trans_x"], axis=1))
