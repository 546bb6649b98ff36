"""Logs in the forms that people have them."""

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from numpy.testing import assert_array_equal

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")
PAIR = Dict(a=Discrete(2), b=Discrete(3, start=1))
SETTINGS = {
    "plain": (td.Spaces(4, 2), None),
    "dicts": (td.Spaces(PAIR, PAIR), None),
    "tuples": (td.Spaces(Tuple([Discrete(2), Discrete(3)]), Discrete(2, start=-1)), None),
    "vectors": (td.Spaces(Box(0, 1, (2,)), 2), td.features.Identity()),
    "a function": (td.Spaces(Box(0, 1, (2,)), 2), lambda observation: [observation.sum(), 1]),
    "lists": (td.Spaces(Box(0, 4, (2,), int), 2), td.features.Active(5)),
}


def series(column):
    return pd.Series(column, dtype=object, index=np.arange(len(column))[::-1])


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("form", [list, series, "frame"])
def test_a_log_of_what_step_saw_gives_the_same_weights(setting, form):
    (spaces, features), rows, action = SETTINGS[setting], [], None
    spaces.observations.seed(0)
    stepped, replayed = (td.Sarsa(spaces, features=features, lam=0.5, seed=0) for _ in range(2))
    everything = np.ones(stepped.weights.shape[1], np.int8)
    for t in range(1, 25):
        if action is None:
            here = spaces.observations.sample()
            action = stepped.start(here)
        terminated, truncated = t % 8 == 0, t % 5 == 0
        there, mask = (None, None) if terminated else (spaces.observations.sample(), everything)
        chosen = stepped.step(np.cos(t), there, terminated, truncated, mask)
        rows.append((here, action, np.cos(t), there, chosen, terminated, truncated, mask))
        here, action = there, chosen
    names = "observations actions rewards next_observations next_actions terminated truncated next_masks"
    log = dict(zip(names.split(), map(list, zip(*rows, strict=True)), strict=True))
    if form != "frame":
        log = {name: form(column) for name, column in log.items()}
    elif setting != "plain":
        filled = [row[0] if row[3] is None else row[3] for row in rows]
        log |= {"observations": pd.DataFrame(log["observations"]), "next_observations": pd.DataFrame(filled)}
    replayed.replay(**log)
    assert_array_equal(replayed.weights, stepped.weights)


@pytest.mark.parametrize("row", [50, 199])
def test_a_nan_is_named_even_in_a_row_that_waits(row):
    points = np.random.default_rng(0).random((201, 2))
    following = points[1:].copy()
    following[row, 0] = np.nan
    agent = td.Sarsa(SETTINGS["vectors"][0], features=td.features.Identity())
    log = {"actions": [0] * 200, "rewards": np.ones(200), "terminated": np.zeros(200)}
    with pytest.raises(ValueError, match=rf"next_observations\[{row}, 0\] is nan"):
        agent.replay(observations=points[:-1], next_observations=following, **log)
    assert agent.total_steps == 0


def test_an_empty_log_teaches_nothing():
    names = "observations", "actions", "rewards", "next_observations", "terminated", "next_masks"
    assert td.Sarsa(td.Spaces(2, 2)).replay(**{name: [] for name in names}).shape == (0,)


def walk(episodes=30):
    log, random = {"observations": [], "next_observations": []}, np.random.default_rng(0)
    for _ in range(episodes):
        state = 3
        while 0 < state < 6:
            log["observations"].append(state)
            state += random.choice([-1, 1])
            log["next_observations"].append(state)
    log = {name: np.array(column) for name, column in log.items()}
    ahead = log["next_observations"]
    return log | {"rewards": 1.0 * (ahead == 6), "terminated": ahead % 6 == 0, "actions": 0 * ahead}


def shuffled(log):
    order = np.random.default_rng(1).permutation(len(log["rewards"]))
    return {name: column[order] for name, column in log.items()}


ORDERED = [
    (td.MonteCarlo, {}),
    (td.MonteCarloControl, {}),
    (td.TD, {"lam": 0.5}),
    (td.TD, {"n": 3}),
    (td.TD, {"lam": 0.5, "alpha": "swift"}),
    (td.TD, {"lam": 0.5, "network": (4,)}),
    (td.LSTD, {"lam": 0.5}),
    (td.GradientTD, {"lam": 0.5}),
    (td.EmphaticTD, {}),
    (td.ExpectedSarsa, {"lam": 0.5}),
    (td.DifferentialSarsa, {"lam": 0.5, "beta": 0.01}),
    (td.ActorCritic, {}),
]


@pytest.mark.parametrize(("cls", "options"), ORDERED)
def test_shuffled_rows_are_refused_where_credit_passes_between_them(cls, options):
    agent, log = cls(td.Spaces(7, 1), **options), walk(5)
    with pytest.raises(ValueError, match="follow one another"):
        agent.replay(**shuffled(log), next_actions=log["actions"])
    assert agent.total_steps == 0
    assert len(agent.replay(**log)) == agent.total_steps


@pytest.mark.parametrize("cls", [td.TD, td.LSTD, td.GradientTD, td.QLearning, td.DoubleQLearning])
def test_one_step_methods_take_rows_in_any_order(cls):
    agent, log = cls(td.Spaces(7, 1)), shuffled(walk(5))
    agent.replay(**log)
    assert agent.total_steps == len(log["rewards"])


def test_batch_training_needs_the_order_too():
    with pytest.raises(ValueError, match="follow one another"):
        td.MonteCarlo(td.Spaces(7, 1)).replay(**shuffled(walk()), until_converged=True)


def test_a_gap_between_two_calls_is_refused_even_after_saving(tmp_path):
    agent = td.TD(td.Spaces(7), lam=0.5)
    agent.replay(observations=[1], rewards=[0], next_observations=[2], terminated=[False])
    agent.save(tmp_path / "agent.td")
    for each in (agent, td.load(tmp_path / "agent.td")):
        with pytest.raises(ValueError, match="last call's last row"):
            each.replay(observations=[5], rewards=[1], next_observations=[6], terminated=[True])
        each.replay(observations=[2], rewards=[1], next_observations=[6], terminated=[True])
        assert each.v[1] > 0


def test_a_late_gap_in_a_long_log_of_vectors_leaves_nothing_learned():
    points = np.random.default_rng(0).random((201, 2))
    following = points[1:].copy()
    following[150] += 0.01
    agent = td.TD(SETTINGS["vectors"][0], features=td.features.Identity(), lam=0.5)
    log = {"rewards": np.ones(200), "terminated": np.zeros(200)}
    with pytest.raises(ValueError, match="Row 150 ends no episode"):
        agent.replay(observations=points[:-1], next_observations=following, **log)
    assert (agent.total_steps, agent.weights.any()) == (0, False)


def bandit(actions, states=None):
    states = 0 * actions if states is None else states
    log = {"observations": states, "next_observations": states, "terminated": np.ones(len(actions))}
    return log | {"actions": actions, "rewards": 1.0 * actions}


@pytest.mark.parametrize("policy", [[1], [[0.2, 0.8]]])
def test_a_log_that_the_policy_did_not_make_needs_its_behavior(policy):
    log, value = bandit(np.arange(400) % 2), np.ravel(policy)[-1]
    critic = td.LSTD(td.Spaces(1, 2), gamma=1, policy=policy)
    with pytest.raises(ValueError, match="another policy made this log"):
        critic.replay(**log)
    critic.replay(**log, behavior_probs=np.full(400, 0.5))
    assert critic.v[0] == pytest.approx(value)


def test_differences_that_cancel_across_states_are_seen():
    states = np.arange(400) % 2
    with pytest.raises(ValueError, match="another policy made this log"):
        td.TD(td.Spaces(2, 2), policy=np.full((2, 2), 0.5)).replay(**bandit(states, states))


@pytest.mark.parametrize("seed", range(5))
def test_a_log_that_the_policy_did_make_is_taken(seed):
    random = np.random.default_rng(seed)
    chances, states = random.random(20) ** 4, random.integers(20, size=300)
    critic = td.TD(td.Spaces(20, 2), policy=np.stack([1 - chances, chances], axis=1))
    critic.replay(**bandit((random.random(300) < chances[states]).astype(int), states))
    assert critic.total_steps == 300
