from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.synthetic import Study, simulate
from neuroworld.errors import InputError
from neuroworld.evaluation import protocol
from neuroworld.evaluation.audit import audit_model
from neuroworld.evaluation.protocol import mismatched_bins
from neuroworld.evaluation.score import Fold, score_model
from neuroworld.models import persistence
from neuroworld.models.catalogue import Fixed
from neuroworld.training.corpus import Batch, Corpus, single_query


def one_run(volumes, censored=()):
    test = simulate(Study(subjects=1, runs=(1, 1, 1), volumes=volumes))["test"]
    test.valid[list(censored)] = False
    return test


@pytest.mark.parametrize(
    ("volumes", "origins"), [(20, []), (21, [0]), (60, [0, 20]), (61, [0, 20, 40])]
)
def test_origins_step_by_the_horizon_while_the_last_target_is_inside_the_run(volumes, origins):
    assert [request.origin for request in protocol.rollouts(one_run(volumes), 20)] == origins


def test_a_censored_origin_moves_on_and_is_never_scored():
    test = one_run(41, censored=[0, 1, 25])
    requests = protocol.rollouts(test, 20, prefix_tr=30)
    assert [(r.origin, r.known, r.steps) for r in requests] == [(2, 1, 18), (20, 19, 20)]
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


def rows_seen(test, segment, history_tr, donors=None):
    """The stimulus rows in a query for the whole of a segment."""
    corpus = Corpus(replace(test, stimulus=np.arange(len(test.stimulus))[:, None]))
    batch = Batch(0, corpus.rows[[segment.row]])
    lent = donors and torch.tensor(donors)
    return corpus.query(batch, 1, segment.volumes, history_tr, lent).stimulus.ravel().numpy()


@pytest.mark.parametrize("seed", range(10))
def test_a_query_holds_its_prefix_and_the_bins_before_its_last_target(seed):
    rng, test = np.random.default_rng(seed), simulate(Study())["test"]
    known, steps, history_tr = rng.integers(1, 30, 3).tolist()
    segment, origin = test.segments[-1], int(rng.integers(known - 1, 60))
    corpus = Corpus(test)
    query = corpus.query(Batch(2, corpus.rows[[segment.row + origin]]), known, steps, history_tr)
    prefix = test.bold[segment.rows][origin + 1 - known : origin + 1]
    played = test.stimulus[segment.bin_row :][: origin + steps]
    bins = np.pad(played, ((history_tr, 0), (0, 0)))[origin + 1 - known :]
    for asked in (query, single_query(test.info, 2, prefix, played, steps, history_tr, "cpu")):
        np.testing.assert_array_equal(asked.prefix[0], prefix)
        np.testing.assert_array_equal(asked.stimulus[0], bins)
        np.testing.assert_array_equal(asked.shown[0], bins.any(1))


def test_mismatch_takes_the_whole_stimulus_from_another_group():
    test = simulate(Study())["test"]
    for segment in test.segments:
        rows = rows_seen(test, segment, 30, mismatched_bins(test))
        assert set(np.diff(rows)) <= {1, 1 - segment.volumes}
        assert rows.min() > 0 and not set(rows) & set(rows_seen(test, segment, 0))


def test_mismatch_within_one_group_stays_a_minute_away_or_is_left_out():
    (segment,) = (test := one_run(100)).segments
    moved = rows_seen(test, segment, 0, mismatched_bins(test)) - rows_seen(test, segment, 0)
    assert np.abs(moved).min() * 1.5 >= 60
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
    summary = score_model([Fold(model, test, test)], [20, 100, 500], 1)[0]["summary"]
    counts = summary[summary["metric"] == "pearson"].groupby("horizon")[["runs", "runs_left_out"]]
    assert counts.first().T.to_dict("list") == {20: [2, 0], 100: [1, 1], 500: [0, 2]}
    with pytest.raises(InputError, match="longest has 121 volumes"):
        score_model([Fold(model, test, test)], [500], 1)
