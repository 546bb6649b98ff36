import json
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from offline_problems import Wear, bandit, random_problem

import tdkit as td
from tdkit.envs.problem import Problem
from tdkit.offline.episodes import Episodes
from tdkit.offline.sources import columns_of

pytestmark = pytest.mark.usefixtures("interpreted")


class Noise(gymnasium.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return (
            self.observation_space.sample(),
            self.np_random.normal(),
            self.np_random.random() < 0.2,
            False,
            {},
        )


def read(log, env):
    return Episodes.read(columns_of(log), Problem(env))


def assert_same(log, other, env):
    np.testing.assert_equal(vars(read(log, env)), vars(read(other, env)))


@pytest.fixture(scope="module")
def cart():
    return td.record("uniform", "CartPole-v1", steps=200, max_episode_steps=15, seed=0)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    "env",
    [
        "Taxi-v4",
        "Blackjack-v1",
        Noise(Box(-1, 1, (3, 4)), MultiDiscrete([2, 3])),
        Noise(Box(-1, 1, (1,), np.float64), Discrete(3, start=-1)),
        Noise(Dict(b=Tuple([Discrete(3), Box(0, 1, (2,))]), a=Discrete(2, start=5)), Discrete(2)),
    ],
    ids=["masks", "tuple", "matrix", "offset", "nested"],
)
def test_a_recorded_file_reads_back_the_same(env, suffix, tmp_path):
    path = tmp_path / f"log.{suffix}"
    log = td.record("uniform", env, steps=40, seed=0, mask_actions=env == "Taxi-v4", out=path)
    assert all(observation in Problem(env).observations.space for observation in log["observations"])
    assert_same(path, log, env)


def test_a_record_is_repeatable_follows_its_policy_and_suits_replay():
    problem, policy = random_problem(0, states=2), np.array([[0.7, 0.3, 0.0]] * 3)
    log = td.record(policy, problem, episodes=2000, max_episode_steps=3, seed=0)
    np.testing.assert_equal(log, td.record(policy, problem, episodes=2000, max_episode_steps=3, seed=0))
    assert (log["terminated"] ^ log["truncated"]).sum() == 2000
    assert np.bincount(log["actions"]) / len(log["actions"]) == pytest.approx([0.7, 0.3], abs=0.05)
    np.testing.assert_allclose(log["behavior_probs"], policy[0, log["actions"]])
    assert len(td.QLearning(problem).replay(**log)) == len(log["rewards"])


@pytest.mark.parametrize("layout", ["arrays", "text", "numbered", "named"])
def test_vectors_are_read_as_people_keep_them(cart, layout, tmp_path):
    frame = pd.DataFrame({name: list(column) for name, column in cart.items()})
    for name, order in (("observations", [0, 1, 2, 3]), ("next_observations", [3, 1, 2, 0])):
        if layout == "text":
            frame[name] = [str(row) for row in cart[name].tolist()]
        elif layout != "arrays":
            del frame[name]
            for i in order:
                part = f"[{i + 8}]" if layout == "numbered" else "." + "xvaw"[i]
                frame[name.title() + part] = cart[name][:, i].astype(float)
    assert_same(frame, cart, "CartPole-v1")


def test_without_truncated_cuts_and_an_unfinished_episode_are_found(cart):
    assert cart["truncated"][:-1].any()
    assert_same(cart | {"truncated": None}, cart, "CartPole-v1")


def test_shuffled_rows_are_refused_unless_their_order_is_given(cart):
    order = np.random.default_rng(0).permutation(200)
    shuffled = {name: column[order] for name, column in cart.items()}
    for log in (shuffled, shuffled | {"truncated": None}):
        with pytest.raises(ValueError, match=r"do not follow one another.*shuffled"):
            td.estimate("uniform", log)
    episode = read(cart, "CartPole-v1").numbers
    assert_same(shuffled | {"episode": episode[order], "step": order}, cart, "CartPole-v1")


def test_a_minari_data_set_is_read_with_its_own_spaces():
    log = td.record("uniform", "Blackjack-v1", episodes=30, seed=0)
    numbers = read(log, "Blackjack-v1").numbers

    class Dataset:
        observation_space, action_space = Tuple([Discrete(32), Discrete(11), Discrete(2)]), Discrete(2)

        def iterate_episodes(self):
            for rows in (np.flatnonzero(numbers == episode) for episode in range(30)):
                seen = [log["observations"][row] for row in rows] + [log["next_observations"][rows[-1]]]
                yield SimpleNamespace(
                    observations=tuple(np.array(seen).T),
                    actions=log["actions"][rows],
                    rewards=log["rewards"][rows],
                    terminations=log["terminated"][rows],
                    truncations=log["truncated"][rows],
                )

    assert td.estimate("uniform", Dataset()) == td.estimate("uniform", log, spaces="Blackjack-v1")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": None}, "has no 'rewards'"),
        ({"rewards": [0, np.nan]}, r"rewards\[1\] is nan"),
        ({"actions": [0, 2]}, r"actions\[1\] is 2"),
        ({"observations": [0]}, "observations has 1 rows"),
        ({"masks": [[1, 1], [1, 1]]}, "needs next_masks"),
        ({"masks": [[1, 1], [1, 0]], "next_masks": [[1, 1]] * 2}, "forbid the action that it takes in row 2"),
    ],
)
def test_a_bad_log_is_refused_by_name(change, message):
    log = {"observations": [0, 1], "actions": [0, 1], "rewards": [0, 1], "next_observations": [1, None]}
    with pytest.raises(ValueError, match=message):
        td.FittedQ(td.Spaces(2, 2)).fit(log | {"terminated": [0, 1]} | change)


def test_the_commands_record_learn_and_estimate(run):
    lake = "FrozenLake-v1 --env-option is_slippery=false"
    assert "2,000 episodes" in run(f"record {lake} --episodes 2000 --seed 0 --out log.csv")[1]
    status, out, _ = run("fit-q log.csv --gamma 0.9 --seed 0 --save agent.td")
    assert (status, "Discrete(16)" in out, "0.5905 (95% interval" in out) == (0, True, True)
    played = json.loads(run(f"record {lake} --policy agent.td --episodes 9 --out best.parquet --json")[1])
    assert played["mean_return"] == 1
    assert json.loads(run("estimate agent.td best.parquet --json")[1])["value"] == pytest.approx(0.9**5)
    assert "cannot judge" in run("estimate uniform best.parquet --env FrozenLake-v1")[1]
    status, _, errors = run("record FrozenLake-v1 --out log.txt")
    assert (status, "end its name in" in errors) == (2, True)


def test_a_log_that_cannot_be_read_says_what_would_do():
    frame = pd.DataFrame(bandit({0: [1.0], 1: [2.0]}))
    with pytest.raises(ValueError, match=r"It needs observations, actions, .* and has .*'state'"):
        td.estimate("uniform", frame.rename(columns={"observations": "state"}))
    with pytest.raises(ValueError, match=r"has 'call'.* labels, number them from 0"):
        td.estimate("uniform", frame.assign(actions=["call", "wait"]))
    with pytest.raises(ValueError, match="give its spaces"):
        td.estimate("uniform", dict(frame) | {"observations": [{"seats": 1}, {"seats": 2}]})
    with pytest.raises(ValueError, match="A log's actions must be discrete"):
        td.record("uniform", "Pendulum-v1", episodes=1)


def test_recording_in_a_learners_environment_ends_the_episode_that_it_had_under_way():
    env = Wear()
    agent = td.Sarsa(env, seed=0)
    assert not len(agent.learn(steps=2).returns)
    td.record("uniform", env, episodes=1, seed=0)
    agent.learn(steps=1)
    assert agent.total_episodes == 1
