import numpy as np
import pytest

import tdkit as td
from tdkit.experiments.results.runs import Budget
from tdkit.experiments.sweep import repeater
from tdkit.experiments.sweep.repeater import Repeater, alone, repeatable
from tdkit.learners.learner import Learner
from tdkit.methods import learners

LEARNERS = [cls for cls in learners().values() if issubclass(cls, Learner) and cls is not td.DQN]
SEEDS = np.array([5, 0, 2**40, 7])


def split(runs):
    for start, stop, steps, diverged in zip(
        [0, *runs.ends], runs.ends, runs.steps, runs.diverged, strict=False
    ):
        rows = slice(start, stop) if not diverged else slice(0)
        yield runs.returns[rows].tolist(), runs.lengths[rows].tolist(), steps, diverged


def assert_as_alone(cls, env, budget, truth=None, **options):
    """Returns the runs."""
    learner, found = cls(env, **options), []
    for runs in Repeater(learner, budget, truth).runs(SEEDS):
        errors = np.split(runs.errors.copy(), runs.ends)
        found += zip(split(runs), errors, strict=False)
    for seed, (run, errors) in zip(SEEDS, found, strict=True):
        single = cls(env, seed=seed, **options)
        expected = alone(single, budget, truth)
        assert [run] == list(split(expected))
        if truth is not None and not run[-1]:
            assert errors.tolist() == expected.errors.tolist()
    if not run[-1]:
        assert learner.weights.tobytes() == single.weights.tobytes()
    return [run for run, _ in found]


def test_a_network_is_not_repeated_since_its_first_weights_come_from_the_seed(interpreted):
    assert repeatable(td.QLearning("CartPole-v1"), measured=False)
    assert not repeatable(td.QLearning("CartPole-v1", network=(3,)), measured=False)
    assert not repeatable(td.DQN("CartPole-v1"), measured=False)


@pytest.mark.parametrize("cls", LEARNERS)
@pytest.mark.parametrize("budget", [Budget(8, None), Budget(None, 80)])
def test_every_learner_runs_as_it_would_alone(cls, budget, interpreted):
    env = td.Gridworld("S..\n..G", slip=0.2)
    options = {name: value for name, value in {"lam": 0.5, "beta": 0.01}.items() if name in cls.declared}
    runs = assert_as_alone(cls, env, budget, max_episode_steps=40, **options)
    assert runs[0] != runs[1]


@pytest.mark.parametrize(
    ("cls", "env", "options"),
    [
        (td.QLearning, "Taxi-v4", {"n": 20, "mask_actions": True}),
        (td.Sarsa, "CartPole-v1", {"lam": 0.9, "trace": "dutch", "features": td.features.Fourier(1)}),
        (td.Sarsa, "FrozenLake-v1", {"epsilon": td.schedules.Linear(1, 0, steps=30), "initial_value": 1.0}),
        (td.MonteCarloControl, "Blackjack-v1", {"exploring_starts": True}),
    ],
)
def test_masks_twins_and_schedules_start_afresh(cls, env, options, interpreted):
    assert_as_alone(cls, env, Budget(None, 60), **options)


def test_compiled_runs_survive_a_growing_window_and_a_small_journal(monkeypatch):
    monkeypatch.setattr(repeater, "_ROWS", 7)
    truth = np.linspace(-0.9, 0.9, 19)
    assert_as_alone(td.TD, "tdkit/RandomWalk19-v0", Budget(30, None), truth, n=200, alpha=0.1, gamma=1.0)


def test_a_diverged_run_does_not_spoil_the_next(interpreted):
    options = {"lam": 1.0, "alpha": 1e6, "gamma": 1.0}
    runs = assert_as_alone(td.TD, "tdkit/RandomWalk-v0", Budget(4, None), np.arange(1, 6) / 6, **options)
    assert {diverged for *_, diverged in runs} == {True, False}


def test_an_endless_task_is_recorded_in_stretches(interpreted):
    budget, env = Budget(None, 50, stretch=20), "tdkit/AccessControl-v0"
    runs = assert_as_alone(td.DifferentialSarsa, env, budget, np.zeros(44))
    whole = td.DifferentialSarsa(env, seed=SEEDS[0], max_episode_steps=50).learn(episodes=1)
    assert (sum(runs[0][0]), runs[0][1]) == (whole.returns[0], [20, 20, 10])
