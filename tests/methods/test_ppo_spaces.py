"""PPO on the spaces, and the habits of environments, that people bring."""

import gc

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal
from ppo_envs import Dials

import tdkit as td

SMALL = {"network": (16,), "rollout_steps": 128, "batch_size": 64, "epochs": 4, "alpha": 0.01, "seed": 0}
LEGAL = {(first, second) for first in (0, 2, 3) for second in (0, 1)}


class Quiz(gymnasium.Env):
    """One random observation an episode. `marks(observation, action)` is the reward."""

    def __init__(self, observations, actions, marks):
        self.observation_space, self.action_space, self.marks = observations, actions, marks

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.shown = self.observation_space.sample()
        return self.shown, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.shown, float(self.marks(self.shown, action)), True, False, {}


@pytest.mark.parametrize(
    ("space", "best"),
    [
        (spaces.MultiDiscrete([7] * 6), [6, 0, 3, 1, 5, 2]),
        (spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, -1], [5, 0]]), [[1, -1], [7, 0]]),
        (spaces.MultiBinary(70), [1, 0] * 35),
    ],
)
def test_each_dimension_has_a_head(space, best, tmp_path):
    env = Quiz(spaces.Box(0, 0, (1,)), space, lambda _, action: np.sum(action == best))
    agent = td.PPO(env, **SMALL)
    agent.learn(steps=5000), agent.save(tmp_path / "agent.td")
    assert_array_equal(td.load(tmp_path / "agent.td", env=env).act([0]), best)


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("joined", [False, True])
def test_a_mask_for_each_dimension_leaves_the_legal_pairs(joined, joint):
    env = Dials(joined)
    agent, mask = td.PPO(env, mask_actions=True, joint_actions=joint, **SMALL), env.info["action_mask"]
    assert_allclose(agent.probabilities([0, 0, 0], mask), np.outer(*env.allowed).ravel() / 6, atol=0.01)
    agent.learn(steps=600)
    assert env.taken == LEGAL
    assert agent.act([0, 0, 0], mask).tolist() == [3, 1]


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("joined", [False, True])
def test_so_it_does_for_methods_that_value_each_pair(joined):
    env = Dials(joined)
    agent = td.QLearning(env, mask_actions=True, features=td.features.Aggregate(1), epsilon=1.0, seed=0)
    agent.learn(steps=100)
    assert env.taken == LEGAL
    assert agent.act([0, 0, 0], env.info["action_mask"]).tolist() == [3, 1]


def test_a_vector_environment_may_mask_each_dimension_too():
    envs = gymnasium.vector.SyncVectorEnv([Dials] * 2)
    td.PPO(envs, mask_actions=True, **SMALL).learn(steps=100)
    assert envs.envs[0].taken | envs.envs[1].taken == LEGAL


def test_masks_of_other_forms_are_read_or_refused():
    def act(space, mask):
        return td.PPO(td.Spaces(spaces.Box(-1, 1, (1,)), space), **SMALL).act([0], mask)

    assert act(spaces.MultiBinary(3), np.array([1, 0, 1], np.int8)).tolist() == [1, 0, 1]
    assert act(spaces.MultiBinary(3), [0, 1, 1, 0, 0, 1]).tolist() == [1, 0, 1]
    named = spaces.Dict(turn=spaces.Discrete(2), gear=spaces.Discrete(3))
    assert act(named, {"turn": [0, 1], "gear": [0, 0, 1]}) == {"turn": 1, "gear": 2}
    for mask, message in [
        ([1] * 12, "joint_actions"),
        ([1] * 6, r"\[4, 3\]"),
        ([1] * 4 + [0] * 3, "no action"),
    ]:
        with pytest.raises(ValueError, match=message):
            act(spaces.MultiDiscrete([4, 3]), mask)


def test_a_box_of_integers_is_read_as_numbers():
    env = Quiz(spaces.Box(0, 149, (2,), np.int32), spaces.Discrete(2), lambda x, says: says == (x[0] > x[1]))
    agent = td.PPO(env, seed=0)
    agent.learn(steps=3072)
    assert td.evaluate(agent, 300, seed=0).mean > 0.95


def test_images_are_convolved_and_an_untrained_file_is_small(tmp_path):
    class Lamp(Quiz):
        def reset(self, *, seed=None, options=None):
            self.shown = super().reset(seed=seed)[0] // 8
            self.shown[..., self.shown[0, 0, 0] % 2] += 200
            return self.shown, {}

    frames, path = spaces.Box(0, 255, (42, 42, 3), np.uint8), tmp_path / "agent.td"
    env = Lamp(frames, spaces.Discrete(2), lambda frame, action: frame[5, 5, action] > 100)
    agent = td.PPO(env, rollout_steps=32, epochs=4, seed=0)
    agent.save(path)
    assert agent.network == "cnn"
    assert path.stat().st_size < 500_000
    agent.learn(steps=200), agent.save(path)
    assert td.evaluate(td.load(path, env=env), 20, seed=0).mean == 1


class Untidy(gymnasium.Env):
    """It writes every observation into one array, pays in arrays, and puts anything in `info`.

    State 0 pays nothing and leads to state 1, which pays 1 and stays.
    """

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(1)
    unclosed = 0

    def __init__(self):
        self.state = np.zeros(1, "f")
        Untidy.unclosed += 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[0] = 0
        return self.state, {}

    def step(self, action):
        reward, self.state[0], count = self.state.copy(), 1, self.np_random.integers(3)
        return self.state, reward, False, False, {"path": np.zeros(count), "hit": 1 if count else None}

    def close(self):
        Untidy.unclosed -= 1


@pytest.fixture
def untidy(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        "Untidy-v0", Untidy, max_episode_steps=2, disable_env_checker=True
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    gc.collect()
    monkeypatch.setattr(Untidy, "unclosed", 0)
    return spec.id


def test_an_untidy_environment_gives_the_true_values(untidy):
    agent = td.PPO(untidy, gamma=0.5, **SMALL)
    agent.learn(steps=4000)
    assert_allclose(agent.values([[0], [1]]), [1, 2], atol=0.05)


@pytest.mark.parametrize("by_function", [False, True])
def test_what_it_made_is_closed(untidy, by_function):
    agent = td.PPO(Untidy if by_function else untidy, max_episode_steps=2, **SMALL)
    agent.learn(steps=20)
    assert Untidy.unclosed == agent.num_envs == 8
    td.evaluate(agent, 20)
    assert Untidy.unclosed == 8
    del agent
    gc.collect()
    assert Untidy.unclosed == 0
