"""The linear core of `neuroworld-plus`, `arx` and `ar`, on planted truths."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from benchmarks.fitting import fitted, score
from benchmarks.studies import with_noise
from benchmarks.synthetic import Study, simulate
from neuroworld.linear.dynamics import OwnDynamics
from neuroworld.linear.response import StimulusResponse
from neuroworld.linear.settings import CoreSettings
from neuroworld.models.base import build, load
from neuroworld.training.corpus import Corpus
from tests.models.quick import sides, trained


@pytest.mark.parametrize("censored", [0, 0.1])
def test_each_columns_own_autoregression_is_recovered(censored):
    rng, planted = np.random.default_rng(0), np.array([[1.2, -0.6], [0.5, 0.2]])
    columns = [lfilter([1], [1, *-a], rng.standard_normal(20_000)) for a in planted]
    values = torch.tensor(np.transpose(columns), dtype=torch.float32)
    valid, own = torch.tensor(rng.random(20_000) >= censored).float(), OwnDynamics(2, 4)
    own.fit(zip((values * valid[:, None]).chunk(5), valid.chunk(5), strict=True))
    np.testing.assert_allclose(own.maps[-1], np.pad(planted.T, ((0, 2), (0, 0))), atol=0.04)

    first = planted @ [2.0, 1.0]
    expected = [first, planted[:, 0] * first + planted[:, 1] * 2]
    prefix = torch.tensor([[[1.0, 1.0], [2.0, 2.0]]])
    np.testing.assert_allclose(own(prefix, 2)[0], expected, atol=0.08)


def test_a_control_uses_the_whole_prefix():
    study = simulate(Study("white", 2, parcels=8, volumes=400))
    for samples in study.values():
        samples.bold[:] = lfilter([0.3], [1, -1.2, 0.9], samples.bold, 0)
    model = fitted("ar", study)
    assert score(model, study["test"], 5, 5) > score(model, study["test"], 5, 1) + 0.15


def test_a_modality_of_noise_costs_nothing():
    noisy = with_noise(sides())
    clean = score(fitted("neuroworld-plus", sides()), sides()["test"])
    assert score(fitted("neuroworld-plus", noisy), noisy["test"]) > clean - 0.003


@torch.no_grad()
def test_learnt_axes_find_a_signal_that_the_leading_components_miss():
    study = simulate(Study("linear", 2, 8, 160, (16, 1, 2), 200, causes=160))
    train, test, found = Corpus(study["train"]), Corpus(study["test"]), []
    for film_s in (0.0, train.info.train_film_s):  # with no film, no axes are learnt
        info = replace(train.info, train_film_s=film_s)
        response = StimulusResponse(info, 8, 1, CoreSettings(stimulus_axes=4))
        response.scale_on(train)
        response.fit([train], lambda bold: bold)
        run = test.whole(0, response.history_tr)
        found.append(np.corrcoef(response(run.query).flatten(), run.bold.flatten())[0, 1])
    assert found[1] > found[0] + 0.2


def test_the_first_fit_has_not_learnt_from_val_and_is_stored(tmp_path):
    study = simulate(Study("white", 2, parcels=8, runs=(1, 4, 1), volumes=200))
    val = study["val"]  # only here does the first feature drive the brain
    bins = np.concatenate([val.stimulus[s.bin_row :][: s.volumes, :1] for s in val.segments])
    val.bold[:] += np.roll(bins, 3, 0)
    fitted("arx", study).save(tmp_path / "weights", {})
    model = load(tmp_path / "weights")
    assert score(model, val) > 0.3 and abs(score(model.without_val(), val)) < 0.2


@pytest.mark.parametrize("name", ["ar", "arx", "neuroworld-plus"])
def test_a_subjects_weights_are_about_the_size_of_their_data(name):
    info, sizes = replace(sides()["train"].info, networks=("all",) * 1000), []
    for count in (100, 101):
        study = replace(info, subjects=tuple(map(str, range(count))), train_volumes=130 * count)
        with torch.device("meta"):
            state = build(name, study, {"dynamics": {"latents": 1000}}).state_dict()
        sizes.append(sum(tensor.numel() for tensor in state.values()))
    assert sizes[1] - sizes[0] < 2.5 * 130 * 1000  # for both fits


def test_the_log_says_what_ran():
    def stages(name):
        return list(dict.fromkeys(row["stage"] for row in trained(name).log))

    assert stages("ar") == ["dynamics", "second fit", "gains"]
    assert stages("neuroworld-plus") == ["response", "dynamics", "LDL", "second fit", "gains"]
    assert trained("arx").log[0]["detail"] == "a ridge on audio (6 features), video (3 features)"
