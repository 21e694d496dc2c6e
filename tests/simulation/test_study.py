import av
import numpy as np
import pytest

from neuroworld.artefacts.tsv import read_tsv
from neuroworld.datasets.settings import Simulation
from neuroworld.datasets.simulated import lead_in_tr, tables
from neuroworld.fmri.clean import apply_scaler, filter_run, fit_scaler
from neuroworld.fmri.settings import Cleaning
from neuroworld.simulation.brain import PEAK_DELAY_S, planted_parcels
from neuroworld.simulation.movies import COLOURS, HZ, draw_script
from neuroworld.simulation.study import activity, scripts, write_study
from tests.fmri.builders import run_jobs

SMALL = Simulation(subjects=1, movies=4, movie_s=40)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_study(SMALL, folder)
    return folder


def correlations(a, b):
    a, b = (x - x.mean(axis=0) for x in (a, b))
    return (a * b).sum(axis=0) / np.linalg.norm(a, axis=0) / np.linalg.norm(b, axis=0)


def test_the_files_hold_what_the_script_says(folder):
    stimulus, script = tables(SMALL, folder)[1]["movie-02"], scripts(SMALL)[1]
    with av.open(stimulus.video[0]) as movie:
        colours = np.array(
            [f.to_ndarray(format="rgb24").mean((0, 1)) for f in movie.decode(video=0)]
        )
    with av.open(stimulus.audio[0]) as movie:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in movie.decode(audio=0)])

    hues = COLOURS / np.linalg.norm(COLOURS, axis=1, keepdims=True)
    np.testing.assert_array_equal((colours @ hues.T).argmax(axis=1), script.scene)
    loudness = sound[: 40 * 16000].reshape(40 * HZ, -1).std(axis=1)
    np.testing.assert_array_equal(loudness > 0.1, script.loud)
    words = read_tsv(stimulus.transcript)
    ends = (words["onset"] + words["duration"]) * HZ
    assert ends.tolist() == [stop for *_, stop in script.words]
    truth = read_tsv(folder / "truth.tsv")
    assert truth["id"].is_unique
    assert truth.query("modality == 'audio'")["id"].tolist() == planted_parcels()["audio"].tolist()


def test_default_cleaning_removes_the_artefacts(folder, tmp_path):
    _, *series = run_jobs(tmp_path, *(viewing.scan for viewing in tables(SMALL, folder)[0]))
    sides = [np.zeros(len(run.keep), int) for run in series]
    runs = [filter_run(run, sides[0], SMALL.tr_s, Cleaning()) for run in series]
    scaler = fit_scaler(runs, sides)
    playing, present = slice(lead_in_tr(SMALL), None), ~np.isnan(series[0].values[0])

    def agreement(values):
        joined = (np.vstack([v[playing, present] for v in x]) for x in (values, activity(SMALL, 0)))
        return np.median(correlations(*joined))

    assert present.sum() == 998
    assert agreement([run.values for run in series]) < 0.65
    assert agreement([apply_scaler(run, scaler)[0] for run in runs]) > 0.8


def test_each_modality_explains_its_own_parcels_best_at_the_peak_delay():
    demo = Simulation()
    bold = np.stack([run[lead_in_tr(demo) :] for run in activity(demo, 0)])
    drivers = [script.drivers() for script in scripts(demo)]

    def explained(modality, delay_tr):
        steps = np.stack([movie[modality] for movie in drivers])
        # Second k of the movie is centred on the start of volume k, when that volume is sampled.
        seconds = np.roll(steps, HZ // 2, axis=1).reshape(10, 60, HZ, -1).mean(axis=2)
        x = seconds[:, 10 - delay_tr : 60 - delay_tr].reshape(500, -1)
        x, y = x - x.mean(axis=0), bold[:, 10:].reshape(500, -1)
        return correlations(x @ np.linalg.lstsq(x, y)[0], y)

    at_peak = np.array([explained(modality, int(PEAK_DELAY_S)) for modality in planted_parcels()])
    for index, (modality, ids) in enumerate(planted_parcels().items()):
        assert (at_peak[:, ids - 1].argmax(axis=0) == index).all()
        by_delay = [explained(modality, delay)[ids - 1].mean() for delay in range(10)]
        assert np.argmax(by_delay) == PEAK_DELAY_S
    planted = np.concatenate(list(planted_parcels().values()))
    assert np.delete(at_peak, planted - 1, axis=1).mean() < 0.2


def test_modalities_are_independent():
    drivers = draw_script(4000, np.random.default_rng(0)).drivers()
    owner = np.concatenate([[name] * values.shape[1] for name, values in drivers.items()])
    between = np.corrcoef(np.hstack(list(drivers.values())).T)[owner[:, None] != owner]
    assert np.abs(between).max() < 0.08


def test_a_seed_fixes_the_study_whatever_the_number_of_subjects():
    more, other = SMALL.model_copy(update={"subjects": 3}), SMALL.model_copy(update={"seed": 1})
    first = next(activity(SMALL, 0))
    np.testing.assert_array_equal(first, next(activity(more, 0)))
    assert not np.allclose(first, next(activity(more, 1)))
    assert not np.allclose(first, next(activity(other, 0)))
