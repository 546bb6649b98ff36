"""Defaults that once failed, and what files and sweeps from before they changed go on doing."""

import gzip
import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdkit as td

RELEASED = Path(__file__).parents[1] / "fixtures" / "first-defaults"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


def endless(constant):
    """A random task with 30 states, which never terminates."""
    random = np.random.default_rng(0)
    transitions, rewards = random.dirichlet(np.full(30, 0.1), (30, 4)), random.normal(size=(30, 4))
    return td.MDP(transitions, rewards + constant, start=np.full(30, 1 / 30))


def trained(cls, env, steps, seed=0, **options):
    agent = cls(env, seed=seed, **options)
    agent.learn(steps=steps)
    return agent


@pytest.mark.parametrize("constant", [-100, 0, 100])
@pytest.mark.parametrize("cls", [td.QLearning, td.DifferentialSarsa])
def test_a_constant_added_to_every_reward_hardly_matters(cls, constant):
    agent, best = trained(cls, endless(constant), 100_000), td.average_reward(endless(0)).rate
    assert td.average_reward(endless(0), policy=agent).rate > best - 0.05
    if cls is td.QLearning:
        assert_allclose(agent.v, td.solve(endless(constant), gamma=0.99).v, atol=3)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (td.DoubleQLearning, {"features": td.features.Tiles(2, 3)}),
        (td.Sarsa, {"lam": 0.8, "trace": "dutch", "features": td.features.Fourier(2)}),
        (td.ActorCritic, {}),
    ],
)
def test_the_level_is_found_for_any_kind_of_weights(cls, options):
    assert_allclose(trained(cls, endless(-50), 600, **options).v.mean(), -5000, rtol=0.15)


@pytest.mark.usefixtures("interpreted")
def test_a_value_or_a_step_size_that_is_given_keeps_its_meaning():
    for options in ({"initial_value": 0}, {"alpha": 0.1}):
        agent = trained(td.QLearning, endless(-50), 300, **options)
        assert agent.initial_value == 0
        assert agent.q.min() > -100
    agent = td.QLearning(endless(-50))
    agent.weights = np.zeros((30, 4))
    agent.learn(steps=300)
    assert agent.q.min() > -100
    with pytest.raises(ValueError, match="initial_value='auto' needs gamma below 1"):
        td.QLearning(endless(0), gamma=1.0, initial_value="auto")


@pytest.mark.usefixtures("interpreted")
def test_a_termination_takes_the_level_back():
    agent = td.QLearning(td.Spaces(2, 2), seed=0)
    agent.start(0)
    for step in range(150):
        agent.step(-3.0 - step % 5, 0)
    assert_allclose(agent.q[1], -500, rtol=0.1)
    agent.step(0.0, 0, terminated=True)
    agent.start(0)
    assert_allclose(agent.q[1], 0, atol=1e-9)


@pytest.mark.usefixtures("interpreted")
def test_a_search_through_equal_costs_keeps_its_optimism():
    plain, levelled = (
        trained(td.Sarsa, "MountainCar-v0", 300, initial_value=start).weights for start in (0, "auto")
    )
    assert_array_equal(levelled, plain)


@pytest.mark.parametrize(
    ("cls", "env", "enough"),
    [
        (td.MonteCarloControl, "Taxi-v4", 7.0),
        (td.MonteCarloControl, "FrozenLake8x8-v1", 0.7),
        (td.ActorCritic, "FrozenLake8x8-v1", 0.8),
    ],
)
def test_a_million_steps_are_enough(cls, env, enough):
    reached = [td.assess(trained(cls, env, 1_000_000, seed)).reached for seed in range(5)]
    assert np.median(reached) > enough


def test_default_tiles_are_coarser_with_more_coordinates():
    for coordinates, tilings, tiles in [(2, 8, 8), (4, 8, 8), (5, 32, 4), (6, 32, 3)]:
        agent = td.Sarsa(td.Spaces(gymnasium.spaces.Box(0, 1, (coordinates,)), 2))
        assert len(agent.weights) == tilings * (tiles + 1) ** coordinates


@pytest.mark.usefixtures("interpreted")
def test_differential_sarsa_refuses_a_task_that_terminates():
    refusal = pytest.raises(ValueError, match="tasks that never end")
    for known in ("Taxi-v4", "MountainCar-v0"):
        with refusal:
            td.DifferentialSarsa(known)
    agent = td.DifferentialSarsa(gymnasium.Wrapper(gymnasium.make("FrozenLake-v1")), seed=0)
    with refusal:
        agent.learn(steps=1000)
    with refusal:
        agent.replay(observations=[0], actions=[0], rewards=[1], next_observations=[0], terminated=[1])
    assert td.DifferentialSarsa("FrozenLake-v1", beta=0.001).learn(episodes=3).steps > 0


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("name", ["acrobot.td.gz", "monte-carlo.td", "access-control.td"])
def test_a_released_file_goes_on_with_its_defaults(name, tmp_path):
    saved = (RELEASED / name).read_bytes()
    (tmp_path / "agent.td").write_bytes(gzip.decompress(saved) if name.endswith(".gz") else saved)
    td.load(tmp_path / "agent.td").save(tmp_path / "again.td")
    agent = td.load(tmp_path / "again.td")
    agent.learn(steps=120)
    assert_allclose(np.abs(agent.weights).sum(), EXPECTED[name.removesuffix(".gz")], rtol=1e-9)


@pytest.mark.usefixtures("interpreted")
def test_a_released_sweep_goes_on_with_its_defaults_and_a_new_one_has_todays(tmp_path):
    def scores(out):
        learners = [td.QLearning, td.MonteCarloControl, td.ActorCritic, td.DifferentialSarsa]
        options = {"steps": 400, "max_episode_steps": 50, "points": 2, "workers": 1}
        return td.sweep(learners, "tdkit/AccessControl-v0", seeds=2, out=out, **options).scores

    folder = shutil.copytree(RELEASED / "sweep", tmp_path / "released")
    for _ in range(2):
        assert_allclose(scores(folder), EXPECTED["sweep"])
    assert (scores(tmp_path / "new") != EXPECTED["sweep"]).any(axis=1).all()
