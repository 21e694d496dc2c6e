"""Forecasts from raw files, against the workflow's own samples and planted truths."""

import json
import shutil
from dataclasses import replace

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import neuroworld
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.trained.recording import Prefix
from tests.datasets.pipeline import study_of
from tests.fmri.builders import cifti, nifti
from tests.stimuli.movies import noise_movie, write_media
from tests.trained import studies
from tests.trained.studies import MEMORY, ONSET_S, TR_S


def scan(filmed, volumes, bold=None):
    bold = bold or filmed.root / "sub-02_film3.dtseries.nii"
    return Prefix(bold, volumes, TR_S, ONSET_S, filmed.root / "sub-02_film3.tsv")


def film(filmed, model):
    return model.watch(filmed.root / "film3.mp4", transcript=filmed.root / "film3.tsv")


def test_raw_files_give_the_forecast_that_the_workflow_scores(filmed):
    model, segment = filmed.model("neuroworld-plus"), filmed.test.segments[1]
    forecast = model.forecast(film(filmed, model), "sub-02", scan(filmed, 7), horizon=9)

    assert segment.first_volume == 2 and list(forecast.values.index) == list(range(7, 16))
    assert_allclose(forecast.film_s, np.arange(7, 16) * TR_S - ONSET_S)
    scored = protocol.forecast(model.forecaster, filmed.test, [protocol.Request(1, 4, 5, 9)])
    present = filmed.test.observed[1]
    assert_allclose(forecast.values.loc[:, present], scored[segment.rows][5:14, present], atol=1e-4)
    assert list(forecast.values.columns[forecast.values.isna().any()]) == [533]  # has no vertex


def test_no_prefix_is_the_seedless_condition(planted, watch):
    model, test = planted.model("neuroworld"), planted.test
    unseen = replace(test, bold=np.zeros_like(test.bold))
    scored = protocol.forecast(model.forecaster, unseen, protocol.whole_runs(test)[:1])
    assert_allclose(model.forecast(watch(model), "a", after_s=0).values, scored[1:400], atol=1e-5)


def test_volumes_after_the_prefix_change_nothing(filmed, tmp_path):
    model = filmed.model("neuroworld-plus")
    image = nib.load(filmed.root / "sub-02_film3.dtseries.nii")
    values = image.get_fdata()
    values[7:] *= 100
    other = cifti(tmp_path / "other.dtseries.nii", values, image.header.get_axis(1))
    movie = film(filmed, model)
    first, second = (model.forecast(movie, "sub-02", scan(filmed, 7, f)) for f in (None, other))
    assert_array_equal(first.values, second.values)


def test_raw_parcel_means_are_cleaned_like_the_image(filmed, tmp_path):
    model = filmed.model("neuroworld-plus")
    means = neuroworld.parcellate(scan(filmed, 7).bold, filmed.root / "atlas.dlabel.nii")
    np.save(array := tmp_path / "means.npy", means.reindex(columns=model.parcels["id"]))
    movie = film(filmed, model)
    first, second = (model.forecast(movie, "sub-02", scan(filmed, 7, f)) for f in (None, array))
    assert_allclose(first.values, second.values, atol=1e-4)


def test_a_users_atlas_travels_in_the_folder(tmp_path):
    dataset, labels = studies.planted_study(tmp_path / "study", 60), np.arange(1, 7) * 10
    root, flipped = dataset["root"], np.diag([-2.0, 2, 2, 1])
    for array in root.glob("a_*.npy"):
        nifti(array.with_suffix(".nii"), np.load(array).T.reshape(3, 1, 2, -1), flipped)
    (root / "runs.tsv").write_text((root / "runs.tsv").read_text().replace(".npy", ".nii"))
    atlas = nifti(tmp_path / "mine.nii", labels.reshape(3, 1, 2), flipped)
    dataset |= {"subjects": ["a"], "modalities": ["light"], "parcellation": {"atlas": atlas}}
    study = studies.assemble(study_of(tmp_path, dataset))
    folder = studies.train(study, "persistence").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "results")
    atlas = atlas.rename(tmp_path / "gone.nii")

    model = neuroworld.load(folder, "cpu", tmp_path)
    movie, prefix = (
        model.watch(features={"light": root / "test.npy"}),
        Prefix(root / "a_test.nii", 9, 2),
    )
    forecast = model.forecast(movie, "a", prefix, 3)
    assert_allclose(model.forecast(movie, None, prefix, 3).values, forecast.values)  # a mean of one
    model.save_nifti(forecast, tmp_path / "forecast.nii")
    pd.testing.assert_frame_equal(
        neuroworld.parcellate(tmp_path / "forecast.nii", atlas).set_axis([9, 10, 11]),
        forecast.values,
        check_dtype=False,
        check_names=False,
    )


def test_a_prefix_may_be_one_data_set_of_an_hdf5_file(planted, watch, tmp_path):
    model, own = planted.model("arx"), planted.root / "a_test.npy"
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file["first"], file["second"] = np.load(own)[::-1], np.load(own)
    stored, plain = (
        model.forecast(watch(model), "a", Prefix(bold, 10, 2.0), 5).values
        for bold in (f"{tmp_path}/runs.h5:second", own)
    )
    pd.testing.assert_frame_equal(stored, plain)


def test_features_are_refused_for_a_modality_that_the_model_extracts(filmed):
    with pytest.raises(InputError, match="makes its own video features"):
        filmed.model("arx").watch(features={"video": np.ones((9, 2))}, without=["audio", "text"])


def test_intervals_match_those_of_an_autoregressive_process(planted, watch):
    model = planted.model("arx")
    prefix = Prefix(planted.root / "a_test.npy", 10, 2.0)
    seeded, seedless = (model.forecast(watch(model), "a", p, 60, 0.8) for p in (prefix, None))
    for forecast, memory in ((seeded, MEMORY), (seedless, 0)):
        steps = np.array([1, 2, 5, 20, 60])
        reach = (forecast.high - forecast.low).to_numpy()[steps - 1] / 2
        expected = norm.ppf(0.9) * np.sqrt(1 - memory ** (2 * steps))
        assert_allclose(reach[:, 2:].mean(1), expected, rtol=0.1)
        assert reach[-1, 0] < 0.8 * expected[-1]  # the stimulus explains much of this parcel


def test_intervals_cover_new_data(planted, watch):
    model = planted.model("neuroworld-plus")
    forecast, truth = model.forecast(watch(model), "c", after_s=0), planted.test.bold[801:]
    assert 0.86 < ((forecast.low <= truth) & (truth <= forecast.high)).to_numpy().mean() < 0.94


def test_a_parcel_without_training_data_is_not_forecast(planted, watch):
    model = planted.model("arx")
    missing = [model.forecast(watch(model), s, horizon=2).values[6].isna().all() for s in "ab"]
    assert missing == [False, True]


def test_muting_shows_the_planted_response_when_and_where_it_was_planted(planted, watch):
    model = planted.model("arx")
    movie = watch(model)
    difference = model.what_if(movie, movie.muted(100, 160, "light"), "a").values

    assert not difference.loc[:50].to_numpy().any()
    light = np.load(planted.root / "test.npy")[50:80, 0]
    assert np.corrcoef(difference.loc[52:81, 1], -light)[0, 1] > 0.98
    assert difference.loc[52:81, 2].std() < 0.15 * difference.loc[52:81, 1].std()


def test_a_short_clips_response_is_seen_after_its_end(planted):
    model, options = planted.model("arx"), {"without": ["cue"]}
    mean = model.scalers.modalities["light"].mean[0]
    clip = mean + np.array([[0, 0], [0, 0], [3, 0]])  # a flash in the last of three volumes
    short, padded = (
        model.watch(features={"light": rows}, **options) for rows in (clip, [*clip, *[mean] * 8])
    )
    prefix = Prefix(np.load(planted.root / "a_test.npy"), 4)  # which outlasts the clip
    for start in (None, prefix):
        expected = model.forecast(padded, "a", start, after_s=0)
        assert_allclose(model.forecast(short, "a", start).high, expected.high, atol=1e-5)
    response = model.what_if(short.without("light"), short, "a").values[1]
    assert list(response.index) == list(range(1, 11)) and response.idxmax() == 4
    assert abs(response[10]) < 0.3 * response[4]
    swapped = short.swapped(0, 6, model.watch(features={"light": [*clip, *clip]}, **options))
    assert not model.what_if(short, swapped, "a").values.to_numpy().any()


def test_edits_equal_the_movies_that_they_describe(planted, watch):
    model = planted.model("arx")
    movie, other = watch(model), watch(model, "val")
    assert_array_equal(model.bins(movie.without("cue")), model.bins(watch(model, without=["cue"])))
    spliced, light = model.bins(movie), model.info.columns["light"]
    spliced[10:15, light] = model.bins(other)[:5, light]
    assert_array_equal(model.bins(movie.swapped(20, 30, other, "light")), spliced)
    assert_array_equal(model.bins(movie.swapped(0, 800, other)), model.bins(other))


def test_the_saved_table_says_what_it_holds(planted, watch, tmp_path):
    model = planted.model("arx")
    forecast = model.forecast(watch(model, without=["cue"]), horizon=3)
    forecast.save(tmp_path)
    table = pd.read_csv(tmp_path / "forecast_high.tsv", sep="\t")
    assert list(table.columns) == ["volume", "film_s", *"123456"] and list(table.film_s) == [
        2,
        4,
        6,
    ]
    assert_allclose(table.iloc[:, 2:], forecast.high, atol=1e-4)
    about = json.loads((tmp_path / "forecast.json").read_text())
    assert about["without"] == ["cue"] and "standard deviations" in about["units"]


def test_faults_in_a_request_are_named(planted, watch, tmp_path):
    model = planted.model("arx")
    movie, bold = watch(model), np.load(planted.root / "a_test.npy")[:9]
    np.save(tmp_path / "narrow.npy", bold[:, :4])
    np.save(tmp_path / "huge.npy", bold * 100)
    pd.DataFrame(bold[:, :4], columns=[1, 2, 3, 4]).to_csv(tmp_path / "ids.csv", index=False)

    def seeded(file, **options):
        return lambda: model.forecast(movie, "a", Prefix(file, **options))

    own, cut = planted.root / "a_test.npy", shutil.copytree(model.folder, tmp_path / "cut")
    (cut / "parcels.tsv").write_text("id\n1\n")
    faults = {
        "no subject 'aa'.*did you mean 'a'": lambda: model.forecast(movie, "aa"),
        "--without cue": lambda: model.watch(features={"light": planted.root / "test.npy"}),
        "no modality 'lights'": lambda: watch(model, without=["lights"]),
        "TR of 1.5 s.*trained at 2 s": seeded(own, volumes=5, tr_s=1.5),
        "Give --tr": seeded(own, volumes=5),
        "nothing is left": seeded(own, tr_s=2),
        "none that is usable": seeded(own, volumes=5, tr_s=2, onset_s=20),
        "narrow.npy has 4 parcels": seeded(tmp_path / "narrow.npy", tr_s=2),
        "ids.csv has 4 parcels": seeded(tmp_path / "ids.csv", tr_s=2),
        "units": seeded(tmp_path / "huge.npy", tr_s=2),
        "Give it in seconds": seeded(own, volumes=5, tr_s=2, onset_s=np.nan),
        "no file absent.npy": lambda: model.watch(features={"light": "absent.npy"}),
        "parcels.tsv.*1 of 6 parcels": lambda: neuroworld.load(cut),
        "Join their columns": seeded([own, own], volumes=5, tr_s=2),
        "is an image": seeded(tmp_path / "run.nii", tr_s=2),
        "407 volumes left": lambda: model.forecast(movie, horizon=408),
        "cannot follow": lambda: model.forecast(movie, after_s=-1),
        "level": lambda: model.forecast(movie, level=90),
        "no interval": lambda: movie.muted(900, 950),
        "middle of no volume": lambda: model.bins(movie.muted(0.1, 0.2)),
        "another model": lambda: model.bins(replace(movie, recipe="other")),
        "not a model folder": lambda: neuroworld.load(tmp_path),
    }
    for message, request in faults.items():
        with pytest.raises(InputError, match=message):
            request()


def changed(model, folder, change):
    path = shutil.copytree(model.folder, folder) / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    return neuroworld.load(folder, "cpu", model.cache)


def test_a_newer_folder_other_backbones_and_missing_sound_are_refused(filmed, tmp_path):
    model = filmed.model("neuroworld-plus")
    with pytest.raises(InputError, match="Upgrade neuroworld"):
        changed(model, tmp_path / "newer", {"version": 99})
    modalities = model.description.modalities | {"video": {"weights": "another"}}
    with pytest.raises(InputError, match="not the one that the model was trained with"):
        film(filmed, changed(model, tmp_path / "other", {"modalities": modalities}))
    silent = write_media(tmp_path / "silent.mp4", np.zeros((2, 32, 32, 3), np.uint8), [0, 4])
    with pytest.raises(InputError, match=r"(?s)--without audio.*--without text"):
        model.watch(silent)


def test_a_movie_with_no_transcript_is_transcribed_once(filmed, whisper, tmp_path):
    model, path = filmed.model("neuroworld-plus"), noise_movie(tmp_path / "new.mov", seed=7)
    heard, again = model.bins(model.watch(path)), model.bins(model.watch(path))
    assert len(whisper) == 1 and heard[:, model.info.columns["text"]].any()
    words = pd.DataFrame({"word": ["fox"], "onset": [1.0], "end": [1.4]})
    assert_array_equal(heard, model.bins(model.watch(path, transcript=words)))
    assert_array_equal(heard, again)
