"""The methods that learn a model: prioritized sweeping and Dyna-Q."""

import numpy as np
import pytest
import textbook
from numpy.testing import assert_allclose, assert_array_equal
from textbook import ACTIONS, STATES

import tdkit as td
from tdkit.core.random import Random
from tdkit.engine.agent import RULE

both = pytest.mark.parametrize("cls", [td.PrioritizedSweeping, td.DynaQ])


def fitted_q(log, masks, gamma):
    """Each pair's value is the mean target of its rows."""
    q, pair = np.zeros((STATES, ACTIONS)), log["observations"] * ACTIONS + log["actions"]
    for _ in range(400):
        ahead = np.where(masks, q[log["next_observations"]], -np.inf).max(axis=1) * ~log["terminated"]
        q = (np.bincount(pair, log["rewards"] + gamma * ahead) / np.bincount(pair)).reshape(q.shape)
    return q


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("masked", [False, True])
def test_sweeping_solves_its_counts_with_endings_and_masks_that_vary(masked):
    log, random = textbook.log(textbook.transitions(120, ends=0.15)), np.random.default_rng(0)
    masks = random.random((120, ACTIONS)) < (0.5 if masked else 1)
    masks[np.arange(120), log["next_actions"]] = True
    agent = td.PrioritizedSweeping(td.Spaces(STATES + 1, ACTIONS), gamma=0.6, initial_value=3.0)
    agent.replay(**log, next_masks=masks)
    for _ in range(30):  # steps elsewhere, in which the queue empties
        idle = np.full(20, STATES)
        agent.replay(
            observations=idle, actions=0 * idle, rewards=idle, next_observations=idle, terminated=idle > 0
        )
    assert_allclose(agent.q[:STATES], fitted_q(log, masks, 0.6), atol=1e-9)


def test_sweeping_solves_taxi_in_few_steps_and_the_slippery_lake_in_the_end():
    taxi = td.PrioritizedSweeping("Taxi-v4", seed=0)
    taxi.learn(steps=12_000)
    assert td.assess(taxi).reached > 0.95 * 7.93
    lake, exact = (
        td.PrioritizedSweeping("FrozenLake-v1", epsilon=0.5, seed=0),
        td.solve("FrozenLake-v1", gamma=0.99),
    )
    lake.learn(steps=1_000_000)
    assert_allclose(lake.q, exact.q, atol=0.02)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("way", ["learn", "step", "replay"])
def test_the_model_grows_with_the_transitions_even_in_episodes_of_one_step(way):
    states = 1000
    env = td.MDP(
        np.ones((1, 1, 1)) * np.eye(states)[:, None], np.ones((states, 1)), np.full(states, 1 / states)
    )
    agent, rows = td.PrioritizedSweeping(env, gamma=0.0, max_episode_steps=1, seed=0), np.arange(400)
    if way == "learn":
        agent.learn(episodes=400)
    elif way == "step":
        for state in rows:
            agent.start(state)
            agent.step(1.0, state, truncated=True)
    else:
        steps = {"observations": rows, "next_observations": rows, "actions": 0 * rows, "rewards": rows >= 0}
        agent.replay(**steps, terminated=rows < 0, truncated=rows >= 0)
    assert 300 < agent.q.sum() < len(agent.feeder.agent.rule.tallies.counts) <= 512


@pytest.mark.usefixtures("interpreted")
def test_a_sweep_reuses_a_grown_model_without_a_trace_of_the_last_run():
    options = {"max_episode_steps": 50, "backups": 2}
    results = td.sweep(td.PrioritizedSweeping, "Taxi-v4", seeds=[1, 2], episodes=8, workers=1, **options)
    for seed, score in zip([1, 2], results.scores[0], strict=True):
        assert score == td.PrioritizedSweeping("Taxi-v4", seed=seed, **options).learn(episodes=8).mean


@pytest.mark.usefixtures("interpreted")
def test_dyna_equals_its_pseudocode():
    steps, random = textbook.transitions(), Random.seeded(0, RULE)
    agent = td.DynaQ(td.Spaces(STATES, ACTIONS), alpha=0.3, gamma=0.9, backups=4, seed=0)
    agent.replay(**textbook.log(steps))
    with np.errstate(over="ignore"):
        assert_allclose(agent.q, textbook.dyna_q(steps, 0.3, 0.9, 4, random.below), atol=1e-12)


@both
@pytest.mark.usefixtures("interpreted")
def test_planning_keeps_to_the_masks(cls):
    agent = cls(td.Spaces(2, 2), gamma=1.0, initial_value=[[0, 0], [-5, 100]], backups=300, seed=0)
    step = {"observations": [0], "actions": [0], "rewards": [1], "next_observations": [1], "terminated": [0]}
    agent.replay(**step, next_masks=[[True, False]], truncated=[1])
    assert_allclose(agent.q[0], [-4, 0], atol=1e-6)


@both
@pytest.mark.usefixtures("interpreted")
def test_features_must_be_a_table(cls):
    with pytest.raises(ValueError, match=r"features must be a table.*Aggregate"):
        cls("MountainCar-v0")
    agent = cls("MountainCar-v0", features=td.features.Aggregate(5), seed=0)
    agent.learn(steps=10)
    assert agent.weights.any()


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("cls", "path"),
    [
        (td.PrioritizedSweeping, "tallies.next_in"),
        (td.PrioritizedSweeping, "arrivals.states"),
        (td.PrioritizedSweeping, "queue.places"),
        (td.DynaQ, "model.next_states"),
        (td.DynaQ, "model.seen"),
    ],
)
def test_a_damaged_model_is_refused(cls, path):
    agent = cls("FrozenLake-v1", seed=0)
    agent.learn(steps=50)
    state = agent._state()
    state["agent"][f"rule.{path}"] = state["agent"][f"rule.{path}"] + 99
    with pytest.raises(ValueError, match="damaged"):
        cls("FrozenLake-v1")._resume(state, 2)


def test_sweeping_has_no_step_size_and_no_weights_to_set():
    with pytest.raises(ValueError, match="takes no alpha"):
        td.PrioritizedSweeping("Taxi-v4", alpha=0.1)
    agent = td.PrioritizedSweeping("Taxi-v4", initial_value=2.0)
    with pytest.raises(ValueError, match="initial_value"):
        agent.weights = np.zeros((500, 6))
    assert_array_equal(agent.q, 2.0)
