from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.synthetic import Study, simulate
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.evaluation.audit import audit_model
from neuroworld.evaluation.protocol import mismatched_bins
from neuroworld.evaluation.score import score_model
from neuroworld.models import persistence
from neuroworld.models.catalogue import Fixed


def one_run(volumes, censored=()):
    test = simulate(Study(subjects=1, runs=(1, 1, 1), volumes=volumes))["test"]
    test.valid[list(censored)] = False
    return test


@pytest.mark.parametrize(
    ("volumes", "seeds"), [(20, []), (21, [0]), (60, [0, 20]), (61, [0, 20, 40])]
)
def test_seeds_step_by_the_horizon_while_the_last_target_is_inside_the_run(volumes, seeds):
    assert [request.seed for request in protocol.rollouts(one_run(volumes), 20)] == seeds


def test_a_censored_seed_moves_on_and_is_never_scored():
    test = one_run(41, censored=[0, 1, 25])
    requests = protocol.rollouts(test, 20, prefix_tr=30)
    assert [(r.seed, r.known, r.steps) for r in requests] == [(2, 1, 18), (20, 19, 20)]
    assert np.flatnonzero(protocol.steps_ahead(test, requests) == 0).tolist() == [0, 1, 2, 25]


@pytest.mark.parametrize("seed", range(10))
def test_every_target_comes_from_the_right_valid_volume(seed):
    rng = np.random.default_rng(seed)
    test, horizon = one_run(150, rng.choice(150, 40)), int(rng.integers(1, 40))
    test.bold[:] = np.arange(150)[:, None]
    model, requests = persistence.Model(test.info, Fixed()), protocol.rollouts(test, horizon)
    steps = protocol.steps_ahead(test, requests)
    rollout = protocol.forecast(model, test, requests)[:, 0]
    oracle = protocol.forecast(model, test, protocol.one_steps(test, 1))[:, 0]
    valid = np.flatnonzero(test.valid)
    for target in np.flatnonzero(steps):
        assert test.valid[target]
        assert rollout[target] == valid[valid >= (target - 1) // horizon * horizon][0] < target
        assert oracle[target] == valid[valid < target][-1]


def test_mismatch_takes_the_whole_stimulus_from_another_group():
    test = simulate(Study())["test"]
    for segment, lookup in zip(test.segments, mismatched_bins(test), strict=True):
        rows = lookup(np.arange(-30, segment.volumes))
        assert set(np.diff(rows)) <= {1, 1 - segment.volumes}
        assert rows.min() > 0 and not set(rows) & set(segment.bin_rows(np.arange(segment.volumes)))


def test_mismatch_within_one_group_stays_a_minute_away_or_is_left_out():
    (lookup,) = mismatched_bins(test := one_run(100))
    volumes = np.arange(100)
    assert np.abs(lookup(volumes) - test.segments[0].bin_rows(volumes)).min() * 1.5 >= 60
    assert mismatched_bins(one_run(70)) is None


class ReadsAhead(persistence.Model):
    def forecast(self, query):
        return super().forecast(query) + query.stimulus.mean((1, 2), keepdim=True)


class MixesRollouts(persistence.Model):
    def forecast(self, query):
        return super().forecast(query) - query.prefix.mean(0) / 2


class KeepsState(persistence.Model):
    state = torch.zeros(())

    def forecast(self, query):
        self.state = self.state + query.prefix.mean()
        return super().forecast(query) + self.state


@pytest.mark.parametrize(
    ("leaky", "check"),
    [(ReadsAhead, "later stimulus"), (MixesRollouts, "other rollouts"), (KeepsState, "fMRI other")],
)
def test_the_audit_catches_a_planted_leak(leaky, check):
    test = one_run(101)
    with pytest.raises(InputError, match=f"audit failed.*{check}"):
        audit_model(leaky(test.info, Fixed()), test, 20, 1)


def test_a_run_too_short_for_a_horizon_is_left_out_and_counted():
    test = simulate(Study(subjects=1))["test"]
    test = replace(test, segments=(test.segments[0], replace(test.segments[1], volumes=60)))
    test = replace(test, bold=test.bold[:181], valid=test.valid[:181])
    model = persistence.Model(test.info, Fixed())
    summary = score_model(model, test, test, [20, 100, 500], 1)["summary"]
    counts = summary[summary["metric"] == "pearson"].groupby("horizon")[["runs", "runs_left_out"]]
    assert counts.first().T.to_dict("list") == {20: [2, 0], 100: [1, 1], 500: [0, 2]}
    with pytest.raises(InputError, match="longest has 121 volumes"):
        score_model(model, test, test, [500], 1)
