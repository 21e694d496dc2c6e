import copy
from dataclasses import replace

import pytest
import torch

from benchmarks.fitting import fitted
from benchmarks.rollout import uncached
from neuroworld.errors import InputError
from neuroworld.models.catalogue import ModelSettings
from neuroworld.training.corpus import Batch, Corpus
from neuroworld.training.loop import Session, Task, rate_factor, train_module
from neuroworld.training.settings import Schedule
from neuroworld.world.ldl import ldl_loss, rollout_probe, validator
from neuroworld.world.lrd import readout_task
from neuroworld.world.sigreg import effective_rank
from tests.models.quick import TINY, WORLD, query, sides, trained

both = pytest.mark.parametrize("name", ["neuroworld", "neuroworld-plus"])


def stirred(name):
    """A trained model with every branch made to matter."""
    model = copy.deepcopy(trained(name))
    torch.manual_seed(0)
    with torch.no_grad():
        for layer in (model.world.remainder.leave, model.world.remainder.adaln):
            layer.weight.normal_(std=0.1)
    return model


@both
@pytest.mark.parametrize("known", [1, 2, 30])
@torch.no_grad()
def test_cached_and_uncached_rollouts_agree_beyond_the_training_window(name, known):
    model = stirred(name)
    asked = query(model, known, 50, [known - 1])
    model.world.step_gains = False
    cached = model.world.roll_out(asked)
    torch.testing.assert_close(cached, uncached(model.world, asked), atol=1e-4, rtol=1e-4)


@both
@torch.no_grad()
def test_a_thousand_steps_stay_at_the_datas_scale(name):
    model = trained(name)
    forecast = model.forecast(query(model, 1, 1000, [0], sides(volumes=1001)["test"]))
    assert 0.1 < forecast[:, -200:].std() < 1.5 and forecast.abs().max() < 8


@torch.no_grad()
def test_a_bin_first_moves_the_volume_lag_tr_plus_one_after_it():
    model = stirred("neuroworld")
    asked = query(model, 1, 20, [0])
    flashed = asked.stimulus.clone()
    flashed[:, model.history_tr + 6] += 3
    moved = (model.forecast(replace(asked, stimulus=flashed)) - model.forecast(asked)).abs()
    first_volume = 1 + int(moved[0].amax(1).nonzero()[0])
    assert first_volume == 6 + model.info.lag_tr + 1


def test_padded_actions_and_censored_steps_are_left_out_of_the_ldl_loss():
    world, train = stirred("neuroworld").world, Corpus(sides()["train"])
    world.settings = world.settings.model_copy(update={"sigreg_weight": 0.0})
    windows = train.windows(Batch(0, train.rows[:1]), 6, world.history_tr)
    windows.valid[0, 5] = False
    latents = world.encoder(windows.bold)
    errors = (
        (world.teacher_forced(latents[:, :-1], windows.query) - latents[:, 1:]).square().sum(-1)
    )
    assert train.info.lag_tr == 2
    torch.testing.assert_close(ldl_loss(world, windows), errors[0, 2:4].mean())


def test_lrd_changes_the_decoder_and_nothing_else():
    model, session = copy.deepcopy(trained("neuroworld")), Session()
    model.decoder.head.shared.weight.data.zero_()
    before = copy.deepcopy(model.state_dict())
    model.decoder.requires_grad_()
    model.fit_readout(Corpus(sides()["train"]), Corpus(sides()["val"]), session)
    changed = {key for key, value in model.state_dict().items() if not value.equal(before[key])}
    assert changed and all(key.startswith("decoder.") for key in changed)


def test_the_weights_are_those_of_the_epoch_best_on_val():
    layer, session, seen = torch.nn.Linear(1, 1), Session(), []

    def validate():
        seen.append(layer.bias.item())
        return {"val_loss": [5.0, 4.0, 1.0, 3.0, 2.0][len(seen) - 1]}

    task = Task("test", layer, lambda _: [None] * 3, lambda _: layer.bias.sum(), validate)
    train_module(task, Schedule(epochs=4, learning_rate=0.1), session)
    assert len(set(seen)) == 5 and layer.bias.item() == seen[2]
    assert [row["epoch"] for row in session.log if row["kept"]] == [2]


@torch.no_grad()
def test_a_fitted_model_has_the_val_loss_and_rank_that_its_log_says_it_kept():
    model, (train, val) = trained("neuroworld"), (Corpus(sides()[s]) for s in ("train", "val"))
    kept = {row["stage"]: row for row in model.log if row["kept"]}
    windows = (side.validation_windows(20, model.history_tr, False) for side in (train, val))
    assert rollout_probe(model.world.roll_out, *windows)[1] == kept["LDL"]["val_loss"]
    assert effective_rank(model.world.encoder(val.bold)) == kept["LDL"]["effective_rank"] > 10
    task = readout_task(model.world, model.decoder, model.settings.readout, train, val)
    assert task.validate()["val_loss"] == kept["LRD"]["val_loss"]


def test_a_nonlinear_encoder_trains():
    changes = WORLD | {"dynamics": WORLD["dynamics"] | {"encoder_hidden": 8, "transformer": TINY}}
    losses = [row["train_loss"] for row in fitted("neuroworld", sides(), changes).log[1:3]]
    assert losses[1] < losses[0]


@torch.no_grad()
def test_a_collapsed_latent_stops_training():
    world = copy.deepcopy(trained("neuroworld")).world
    validate = validator(world, Corpus(sides()["val"]), lambda: 1.0)
    validate()
    world.encoder.mix[:, 1:] = 0
    with pytest.raises(InputError, match="latent collapsed"):
        validate()


def test_the_defaults_are_the_papers_schedules():
    paper = ModelSettings().of("neuroworld")
    schedules = [paper.dynamics.schedule, paper.readout.schedule]
    found = [
        (s.epochs, s.batch_size, s.learning_rate, s.warmup_steps, s.patience) for s in schedules
    ]
    assert found == [(50, 16, 2e-4, 100, None), (200, 16, 1e-3, 500, None)]
    factors = [rate_factor(step, 1100, 100) for step in (49, 99, 600, 1100)]
    assert factors == pytest.approx([0.5, 1, 0.5, 0])
