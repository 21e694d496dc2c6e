import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from benchmarks.fitting import fitted
from benchmarks.rollout import uncached
from neuroworld.errors import InputError
from neuroworld.hardware import choose_dtype
from neuroworld.models.base import load
from neuroworld.models.catalogue import ModelSettings
from neuroworld.settings import Compute
from neuroworld.training.corpus import Batch, Corpus
from neuroworld.training.loop import Session, Task, rate_factor, train_module
from neuroworld.training.settings import Schedule
from neuroworld.world.ldl import dynamics_task, effective_rank, ldl_loss, validator
from neuroworld.world.lrd import readout_task
from tests.models.quick import TINY, WORLD, query, sides, trained

ANY_BATCH = Batch(0, torch.zeros(1))
both = pytest.mark.parametrize("name", ["neuroworld", "neuroworld-plus"])


def stirred(name):
    """A trained model with every branch made to matter."""
    model = copy.deepcopy(trained(name))
    torch.manual_seed(0)
    with torch.no_grad():
        network = model.world.predictor if name == "neuroworld" else model.world.remainder
        for layer in (network.leave, network.adaln):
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

    task = Task("test", layer, lambda _: [ANY_BATCH] * 3, lambda _: layer.bias.sum(), validate)
    train_module(task, Schedule(epochs=4, learning_rate=0.1), session)
    assert len(set(seen)) == 5 and layer.bias.item() == seen[2]
    assert [row["epoch"] for row in session.log if row["kept"]] == [2]


@torch.no_grad()
def test_a_fitted_model_has_the_val_loss_and_rank_that_its_log_says_it_kept():
    model, (train, val) = trained("neuroworld"), (Corpus(sides()[s]) for s in ("train", "val"))
    kept = {row["stage"]: row for row in model.log if row["kept"]}
    autocast = choose_dtype(Compute(), model.device) == torch.bfloat16
    assert (
        dynamics_task(model.world, train, val, autocast).validate()["val_loss"]
        == kept["LDL"]["val_loss"]
    )
    assert effective_rank(model.world.encoder(val.bold)) == kept["LDL"]["effective_rank"] > 10
    task = readout_task(model.world, model.decoder, model.settings.readout, train, val)
    assert task.validate()["val_loss"] == kept["LRD"]["val_loss"]


def test_all_of_it_is_learnt_from_a_start_that_knows_only_the_covariance_of_volumes():
    train, val = sides()["train"], sides()["val"]
    rng = np.random.default_rng(0)
    shuffled = replace(
        train, bold=rng.permutation(train.bold), stimulus=rng.permutation(train.stimulus)
    )
    unfitted = WORLD | {"dynamics": WORLD["dynamics"] | {"schedule": {"epochs": 0}}}
    start, blind = (
        fitted("neuroworld", {"train": samples, "val": val}, unfitted).world
        for samples in (train, shuffled)
    )
    for part in ("action_encoder", "predictor"):
        states = (getattr(world, part).state_dict() for world in (start, blind))
        torch.testing.assert_close(*states, atol=0, rtol=0)
    assert not start.roll_out(query(start)).any()
    learnt = trained("neuroworld").world.state_dict()
    assert not any(learnt[name].equal(value) for name, value in start.state_dict().items())


def test_the_start_is_not_kept_even_when_no_epoch_beats_it():
    layer, session, losses = torch.nn.Linear(1, 1), Session(), iter([1.0, 3.0, 2.0, 4.0])
    task = Task(
        "test",
        layer,
        lambda _: [ANY_BATCH],
        lambda _: layer.bias.sum(),
        lambda: {"val_loss": next(losses)},
        keeps_start=False,
    )
    train_module(task, Schedule(epochs=3, learning_rate=0.1), session)
    assert [row["epoch"] for row in session.log if row["kept"]] == [2]


def test_without_sigreg_the_latent_shrinks():
    def spread(weight):
        changes = {"sigreg_weight": weight, "encoder_rate": 1.0}
        model = fitted("neuroworld", sides(), WORLD | {"dynamics": WORLD["dynamics"] | changes})
        return model.latents(sides()["val"].bold).std()

    assert spread(0) < 0.7 and 0.8 < spread(2) < 1.2


@pytest.mark.parametrize(
    "old",
    [
        {"dynamics": {"relevance": True}},
        {"dynamics": {"stimulus_history_s": 40, "free_running": False}},
        {"readout": {"step_gains": True}},
        {"readout": {"schedule": {"epochs": 0}}},
    ],
)
def test_settings_of_closed_form_parts_are_sent_to_neuroworld_plus(old):
    with pytest.raises(ValueError, match="neuroworld-plus"):
        ModelSettings(neuroworld=old)
    assert ModelSettings(**{"neuroworld-plus": old})


def test_the_manuals_settings_for_the_old_model_are_those_that_it_was_stored_with():
    root = Path(__file__).parents[2]
    block = (root / "docs/models.md").read_text(encoding="utf-8").split("```yaml")[1]
    ours = ModelSettings(**yaml.safe_load(block.split("```")[0])["model_settings"])
    old = load(root / "tests/released/0.1.0/models/neuroworld/weights.safetensors")
    assert old.name == "neuroworld-plus"
    sizes = {"schedule", "transformer", "encoder_hidden", "trunk_hidden", "sigreg_directions"}
    shortened = {"dynamics": sizes, "readout": sizes}  # the stored model is tiny
    expected = old.settings.model_dump(exclude=shortened)
    assert ours.of(old.name).model_dump(exclude=shortened) == expected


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
