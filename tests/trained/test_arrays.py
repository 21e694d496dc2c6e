"""The calls on arrays, against the workflow's own rules and against planted truths."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

import neuroworld as nw
from neuroworld import packaged
from neuroworld.artefacts.samples import ARRAYS
from neuroworld.artefacts.tsv import read_tsv
from neuroworld.models.catalogue import MODELS
from tests.models.quick import QUICK
from tests.trained import studies

PAGE = Path(__file__).parents[2] / "docs/arrays.md"
SPLITS = {"a": "train", "b": "train", "c": "val", "d": "test"}


def noise(splits=SPLITS, volumes=120):
    rng = np.random.default_rng(0)
    features = {name: {"video": rng.normal(size=(volumes, 3))} for name in splits}
    return [
        nw.Run(subject, name, rng.normal(size=(volumes, 12)), features[name], split)
        for subject in ("01", "02")
        for name, split in splits.items()
    ]


def changed(runs, index, **changes):
    return [replace(run, **changes) if i == index else run for i, run in enumerate(runs)]


def assert_same_samples(first, second):
    assert (first.info, first.segments) == (second.info, second.segments)
    for name in ARRAYS:
        assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.fixture(scope="module")
def data(planted):
    return nw.prepare(
        studies.planted_runs(planted.root), tr_s=2, features_hz=0.5, **studies.PLANTED
    )


def test_the_calls_give_the_scores_and_the_folder_that_the_rules_give(planted, data, tmp_path):
    dataset = {
        "layout": "table",
        "root": str(planted.root),
        **studies.PLANTED,
        "subjects": [*"abc"],
    }
    config = {"datasets": {"study": dataset}, "models": ["neuroworld"], "model_settings": QUICK}
    (tmp_path / "study.yaml").write_text(json.dumps(config | {"seeds": [3]}))
    command = packaged.command(tmp_path / "study.yaml", "scores", "--cores=1")
    subprocess.run(command, cwd=tmp_path, check=True)

    model = nw.fit("neuroworld", data, seed=3, **QUICK["neuroworld"])
    model.save(saved := tmp_path / "saved")
    expected = read_tsv(tmp_path / "results/study/scores.tsv")
    for scored in (
        model,
        nw.load(ruled := tmp_path / "results/study/models/given/neuroworld/all/3"),
    ):
        pd.testing.assert_frame_equal(nw.evaluate(scored, data), expected, False, atol=1e-4)
    files = {path.relative_to(ruled) for path in ruled.rglob("*.*")}
    assert files == {path.relative_to(saved) for path in saved.rglob("*.*")}
    for name in (name for name in files if name.suffix == ".safetensors"):
        ours, theirs = load_file(saved / name), load_file(ruled / name)
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_allclose(ours[key], theirs[key], atol=1e-4, err_msg=key)
    assert (saved / "parcels.tsv").read_text() == (ruled / "parcels.tsv").read_text()
    assert model.description == nw.load(saved).description == nw.load(ruled).description


def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S):
        exec(block, names)
    by_parcel = names["by_parcel"]
    assert by_parcel.loc[1:9].min() > 0.5 > 0.25 > by_parcel.loc[10:].max()
    assert Path("cortex.png").stat().st_size and Path("model/model.json").exists()


def test_importing_is_instant():
    code = "import sys, neuroworld; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "pydantic", "torch"} & set(loaded)
    assert all(getattr(nw, name) for name in nw.__all__)


def test_a_fitted_model_forecasts_what_is_scored_and_writes_nothing(
    planted, data, watch, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    model, stored, run = (
        nw.fit("arx", data),
        planted.model("arx"),
        studies.planted_runs(planted.root)[2],
    )
    expected = stored.forecast(watch(stored), "a", nw.Prefix(planted.root / "a_test.npy", 9, 2), 5)
    table = pd.DataFrame(run.bold[:9], columns=range(1, 7)).iloc[:, ::-1]
    for prefix in (nw.Prefix(run, 9), nw.Prefix(run.bold[:9]), nw.Prefix(table)):
        assert_allclose(
            model.forecast(model.watch(run), "a", prefix, 5).high, expected.high, atol=1e-5
        )
    assert type(model) is type(stored) and not list(tmp_path.iterdir())


def test_the_accessors_show_what_was_planted(planted, data):
    model = nw.fit("neuroworld-plus", data, **QUICK["neuroworld-plus"])
    run, light = studies.planted_runs(planted.root)[2], model.info.columns["light"].start
    filters = model.stimulus_filters("a")[:, light]
    assert np.unravel_index(filters.argmax(), filters.shape) == (1, 0)  # two volumes on, parcel 1
    evoked = model.evoked(model.watch(run), "a")
    assert np.corrcoef(evoked[2:, 0], run.features["light"][:-2, 0])[0, 1] > 0.7
    assert np.isnan(model.evoked(model.watch(run), "b")[:, 5]).all()
    latents = model.latents(replace(run, censor=np.arange(400) != 7), "a")
    expected = model.forecaster.latents(data.test.bold[:400])
    assert np.isnan(latents[7]).all()
    assert_allclose(np.delete(latents, 7, 0), np.delete(expected, 7, 0), atol=1e-5)


def test_tables_join_by_their_headers_and_networks_follow_their_columns():
    runs, networks = noise(), [*"xxxxyyyyzzzz"]
    rng, tables = np.random.default_rng(1), []
    columns = {name: rng.permutation(3) if name != "a" else np.arange(3) for name in SPLITS}
    for run in runs:
        video = pd.DataFrame(run.features["video"], columns=[*"pqr"]).iloc[:, columns[run.stimulus]]
        bold = pd.DataFrame(run.bold, columns=range(1, 13)).iloc[:, rng.permutation(12)]
        tables.append(replace(run, bold=bold, features={"video": video}))
    shuffled = [networks[parcel - 1] for parcel in tables[0].bold]
    plain, named = (
        nw.prepare(runs, 2, 0.5, networks=networks),
        nw.prepare(tables, 2, 0.5, networks=shuffled),
    )
    assert_same_samples(plain.test, named.test)
    listed = pd.DataFrame({"id": range(1, 13), "network": networks})
    assert_same_samples(plain.test, nw.prepare(tables, 2, 0.5, parcels=listed).test)
    model = nw.fit("arx", named)
    assert_array_equal(*(model.bins(model.watch(each[3])) for each in (runs, tables)))


def test_clips_of_one_scan_and_repeats_of_one_film():
    runs = noise()
    scan = np.vstack([runs[0].bold, np.ones((5, 12)), runs[1].bold])
    clips = [
        replace(run, bold=scan.copy(), run="both", onset_s=250 * i)
        for i, run in enumerate(runs[:2])
    ]
    again = replace(runs[3], bold=runs[3].bold[::-1])
    apart, joined = nw.prepare(runs, 2, 0.5), nw.prepare([*clips, *runs[2:], again], 2, 0.5)
    assert_array_equal(apart.train.bold, joined.train.bold)
    assert [segment.run for segment in joined.test.segments] == ["d", "d (2)", "d"]


def test_without_splits_the_random_one_is_drawn_by_group():
    runs = [
        replace(run, group=run.stimulus[0])
        for run in noise({f"{g}{i}": None for g in "abcde" for i in (1, 2)})
    ]
    data = nw.prepare(runs, 2, 0.5, splitting={"seed": 1})
    groups = [{s.group for s in samples.segments} for samples in (data.train, data.val, data.test)]
    assert [len(found) for found in groups] == [3, 1, 1] and len(set.union(*groups)) == 5
    scores = nw.evaluate(nw.fit("arx", data, modalities=[]), data, 5)
    assert {*scores["split"]} == {"random"} and {*scores["modalities"]} == {"none"}


@pytest.mark.parametrize("name", MODELS)
def test_runs_too_censored_or_too_short_to_score_are_counted(name):
    runs, rng = noise(), np.random.default_rng(1)
    extra = [
        replace(run, run=f"{kind} {run.stimulus}", **changes)
        for run in runs[1:4]
        for kind, changes in {
            "empty": {
                "bold": rng.normal(size=(120, 12)),
                "censor": pd.Series([0] * 120, name="keep"),
            },
            "short": {"bold": rng.normal(size=(1, 12)), "stimulus_start_s": 0, "duration_s": 2},
        }.items()
    ]
    data = nw.prepare([*runs, *extra], 2, 0.5)
    scores = nw.evaluate(nw.fit(name, data, **QUICK.get(name, {})), data).query(
        "metric == 'pearson'"
    )
    assert {*scores["runs"]} == {*scores["runs_left_out"]} == {2} and scores["value"].notna().all()


def test_raw_arrays_are_cleaned_and_new_ones_get_the_same():
    rng = np.random.default_rng(1)
    runs = noise(volumes=600)
    motion = [rng.normal(size=(600, 1)).cumsum(0) for _ in runs]
    moved = [
        replace(r, bold=r.bold + 3 * m, confounds=m) for r, m in zip(runs, motion, strict=True)
    ]
    drifting = [replace(r, bold=r.bold + 900 + np.linspace(0, 20, 600)[:, None]) for r in runs]
    for raw in (moved, drifting):
        data = nw.prepare(raw, 2, 0.5)
        model = nw.fit("persistence", data)
        assert abs(nw.evaluate(model, data)["value"][0]) < 0.05
        forecast = model.forecast(model.watch(raw[3]), "01", nw.Prefix(raw[3], 5), 1)
        assert_allclose(forecast.values.iloc[0], data.test.bold[4], atol=1e-4)


@pytest.mark.parametrize("tr_s", [0.72, 1.3, 1.49, 2.1])
def test_a_tr_from_an_images_header_keeps_each_row_in_its_volume(tr_s):
    runs, stored = noise(), np.float32(tr_s)
    test = nw.prepare(runs, stored, 1 / stored).test
    assert np.corrcoef(test.stimulus[1:, 0], runs[3].features["video"][:, 0])[0, 1] > 0.999


def test_zeroed_volumes_are_censored():
    runs = noise()
    runs[3].bold[[5, 6, 50]] = 0
    assert np.flatnonzero(~nw.prepare(runs, 2, 0.5).test.valid).tolist() == [5, 6, 50]


def test_faults_in_runs_are_named():
    runs = noise()
    video, alone = runs[3].features["video"], runs[:4]
    holed = np.where(np.arange(120)[:, None] == 7, np.nan, video)
    faults = {
        r"runs\[3\].features\['video'\] has a NaN .* row 7": changed(
            alone, 3, features={"video": holed}
        ),
        "is 2 columns wide": changed(alone, 3, features={"video": video[:, :2]}),
        r"runs\[3\].features.* is 120 columns wide": changed(alone, 3, features={"video": video.T}),
        r"runs\[5\].bold has 11 columns": changed(runs, 5, bold=runs[5].bold[:, 1:]),
        r"runs\[5\].bold.* lasts 24.0 s": changed(runs, 5, bold=runs[5].bold.T),
        r"runs\[5\].bold.* lasts 100.0 s": changed(runs, 5, bold=runs[5].bold[:50]),
        r"runs\[5\].bold has shape": changed(runs, 5, bold=runs[5].bold[0]),
        r"runs\[5\].bold has data in": changed(runs, 5, bold=runs[5].bold * np.nan),
        r"runs\[5\].bold is in other units": changed(runs, 5, bold=runs[5].bold * 100),
        "past the limit": changed(alone, 3, features={"video": np.ones((120, 300_000), "f2")}),
        "has 119 rows": changed(runs, 5, censor=np.ones(119)),
        "group 'a' is in test and train": changed(alone, 3, group="a"),
        "'d' has train here, but test": changed(runs, 7, split="train"),
        r"'d' has runs\[7\].features": changed(runs, 7, features={"video": video + 1}),
        "same content|same film": changed(alone, 3, features=runs[0].features),
        "a copy of": changed(runs, 7, bold=runs[0].bold.copy()),
        "the same BOLD": changed(runs, 7, bold=runs[0].bold * 1.5),
        "split is 'tset'": changed(alone, 3, split="tset"),
        "split is empty": changed(alone, 3, split=None),
        "by modality": changed(runs, 7, features=video),
        "in seconds": changed(runs, 7, onset_s=np.inf),
        "no runs": [],
    }
    for message, faulty in faults.items():
        with pytest.raises(nw.InputError, match=message):
            nw.prepare(faulty, 2, 0.5)


def test_faults_in_settings_are_named():
    runs = noise()
    data = nw.prepare(runs, 2, 0.5)
    model = nw.fit("ar", data)
    swapped = nw.prepare(noise(SPLITS | {"a": "test", "d": "train"}), 2, 0.5)
    faults = {
        "features_hz": lambda: nw.prepare(runs, 2),
        "TR is 2000": lambda: nw.prepare(runs, 2000, 0.5),
        "did you mean 'lag_tr'": lambda: nw.prepare(runs, 2, 0.5, lag=1),
        "lag_tr: .* it is -1": lambda: nw.prepare(runs, 2, 0.5, lag_tr=-1),
        "has 100 parcels": lambda: nw.prepare(runs, 2, 0.5, atlas="schaefer100"),
        "`networks` has 2 names": lambda: nw.prepare(runs, 2, 0.5, networks=["x", "y"]),
        "no split 'rondom'": lambda: nw.prepare(runs, 2, 0.5, split="rondom"),
        "did you mean 'neuroworld-plus'": lambda: nw.fit("neuroworld_plus", data),
        "did you mean 'window_tr'": lambda: nw.fit("linear", data, window=3),
        "no modality 'vidoe'": lambda: nw.fit("arx", data, modalities=["vidoe"]),
        "horizons.0": lambda: nw.evaluate(model, data, [0]),
        "shorter horizon": lambda: nw.evaluate(model, data, [500]),
        "did you mean 'by_parcel'": lambda: nw.evaluate(model, data, table="parcel"),
        "among its training runs": lambda: nw.evaluate(model, swapped),
        "has no latents": lambda: nw.fit("persistence", data).latents(runs[0]),
        "as `atlas`": lambda: nw.plot_cortex(np.ones(12)),
        "counted from 1": lambda: nw.plot_cortex(pd.Series(np.ones(100))),
    }
    for message, request in faults.items():
        with pytest.raises(nw.InputError, match=message):
            request()


def test_a_model_that_sees_the_future_fails_the_audit(monkeypatch):
    data = nw.prepare(noise(), 2, 0.5)
    model = nw.fit("arx", data)
    honest = model.forecaster.forecast
    monkeypatch.setattr(
        model.forecaster, "forecast", lambda query: honest(query) + query.stimulus[:, -1:, :1]
    )
    with pytest.raises(nw.InputError, match="causality audit failed"):
        nw.evaluate(model, data)


def test_values_are_drawn_on_their_own_hemisphere():
    left = pd.Series(1.0, index=range(50, 0, -1))
    figure = nw.plot_cortex(left, "schaefer100")
    coloured = {
        a.get_title(): np.ptp(a.images[0].get_array(), axis=2).any() for a in figure.axes[:4]
    }
    assert {title.split()[0] for title, found in coloured.items() if found} == {"Left"}
