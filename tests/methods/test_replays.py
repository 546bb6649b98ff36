"""The options `buffer` and `replays`."""

from types import SimpleNamespace

import numpy as np
import pytest
import textbook
from numpy.testing import assert_allclose
from textbook import ACTIONS, MATRICES, STATES

import tdkit as td
from tdkit.core.random import Random
from tdkit.engine.agent import RULE

TARGET = np.random.default_rng(1).dirichlet([4] * ACTIONS, STATES)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("form", MATRICES)
@pytest.mark.parametrize("kind", ["TD", "ExpectedSarsa", "QLearning"])
def test_it_is_the_plain_rule_on_the_steps_that_were_drawn(kind, form):
    steps, random, drawn = textbook.transitions(60), Random.seeded(0, RULE), []
    for time, step in enumerate(steps):
        step.rho = TARGET[step.s, step.a] * ACTIONS if kind == "TD" else 1.0
        ring = {earlier % 7: steps[earlier] for earlier in range(time + 1)}
        with np.errstate(over="ignore"):
            drawn += [step, *(ring[random.below(len(ring))] for _ in range(3))]
    options = {"policy": TARGET, "behavior": "uniform"} if kind == "TD" else {"epsilon": 0.2}
    options |= {"features": None if form == "table" else td.features.Table(MATRICES[form])}
    make = getattr(td, kind)
    agent = make(td.Spaces(STATES, ACTIONS), alpha=0.1, gamma=0.9, buffer=7, replays=3, seed=0, **options)
    start = agent.weights.reshape(len(agent.weights), -1)
    agent.replay(**textbook.log(steps))
    drawn = [SimpleNamespace(**vars(step) | {"over": True}) for step in drawn]
    expected = textbook.with_traces(kind, drawn, MATRICES[form], start, alpha=0.1, gamma=0.9, lam=0.0)
    assert_allclose(agent.weights.ravel(), expected.ravel(), atol=1e-10)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("cls", "features"), [(td.DoubleQLearning, None), (td.TD, td.features.Tiles(tilings=2, tiles=3))]
)
def test_the_shared_suite_holds(cls, features):
    td.check_learner(cls, skip="converges", buffer=50, replays=1, features=features)


def test_an_automatic_step_size_settles():
    agent = td.QLearning("FrozenLake-v1", gamma=0.95, epsilon=1.0, buffer=5000, replays=8, seed=0)
    agent.learn(steps=1_000_000)
    assert np.abs(agent.q - td.solve("FrozenLake-v1", gamma=0.95).q).mean() < 0.012


def test_the_car_needs_a_tenth_of_the_steps():
    agent, returns = td.QLearning("MountainCar-v0", buffer=100_000, replays=32, seed=0), []
    for _ in range(14):
        agent.learn(steps=2000)
        returns.append(td.evaluate(agent, seed=0).mean)
    assert max(returns) > -110


@pytest.mark.usefixtures("interpreted")
def test_replayed_targets_keep_to_their_masks_and_the_buffer_outlasts_a_change_of_alpha():
    agent = td.QLearning(td.Spaces(2, 2), gamma=1.0, initial_value=[[0, 0], [-5, 100]], replays=60, seed=0)
    step = {"observations": [0], "actions": [0], "rewards": [1], "next_observations": [1], "terminated": [0]}
    agent.replay(**step, next_masks=[[True, False]], truncated=[1])
    agent.alpha = 0.9
    agent.replay(**step | {"actions": [1]}, truncated=[1])
    assert_allclose(agent.q[0], [-4, 101])


@pytest.mark.parametrize(
    "options", [{"lam": 0.5}, {"n": 2}, {"update": "episode"}, {"alpha": "swift"}, {"network": (4,)}]
)
@pytest.mark.parametrize("switch", [{"buffer": 10}, {"replays": 2}])
def test_what_does_not_combine_is_refused_by_name(options, switch):
    with pytest.raises(ValueError, match=rf"(?=.*replays)(?=.*{min(options)})"):
        td.TD("FrozenLake-v1", **options, **switch)
