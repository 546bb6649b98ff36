"""Tables and features: `actions` and the exported file choose what `act` does."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from shipped import compare, run, samples, session, some_masks

import tdkit as td
from tdkit import methods
from tdkit.engine.rules.base import Rule
from tdkit.engine.weights.sparse import SparseWeights
from tdkit.features import RBF, Active, Aggregate, Fourier, Identity, Polynomial, Table, Tiles
from tdkit.features.encoders import Dense

pytestmark = [pytest.mark.usefixtures("interpreted"), pytest.mark.filterwarnings("ignore:overflow")]

BOX = spaces.Box(np.float32([-1, 0, 2]), np.float32([1, 4, 2.5]))
GRID = spaces.MultiDiscrete([4, 5], start=[-2, 3])
MIXED = spaces.Dict(place=spaces.Box(-1, 1, (2,)), gear=spaces.Discrete(3, start=1))
RANDOM = np.random.default_rng(0)
FINITE = [
    spaces.Discrete(20),
    spaces.Discrete(9, start=-4),
    GRID,
    spaces.MultiDiscrete([[2, 3], [2, 2]]),
    spaces.MultiBinary(4),
    spaces.Box(-1, 2, (2,), np.int32),
    spaces.Tuple([spaces.Discrete(3, start=5), GRID]),
    spaces.Dict(b=spaces.Discrete(3), a=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)])),
]


def drawn(space, actions=4, whole=False, **options):
    """With `whole`, the weights are tenths, so that sums tie or miss a tie only by how they are rounded."""
    agent = td.QLearning(td.Spaces(space, actions), seed=0, **options)
    random, shape = np.random.default_rng(1), agent.weights.shape
    agent.weights = random.integers(0, 4, shape) / 10 if whole else random.normal(size=shape)
    return agent


@pytest.mark.parametrize("space", FINITE, ids=str)
def test_a_table_over_any_finite_space_with_ties(space, tmp_path):
    assert len(set(compare(drawn(space, whole=True), tmp_path, samples(space, 100)))) > 1


@pytest.mark.parametrize("actions", FINITE[1:], ids=str)
def test_actions_come_as_their_space_has_them(actions, tmp_path):
    agent = drawn(30, actions)
    compare(agent, tmp_path, range(30))
    assert all(action in actions for action in agent.actions(range(30)))


@pytest.mark.parametrize(
    ("space", "features"),
    [
        *itertools.product(
            [BOX, GRID, MIXED],
            [Tiles(), Tiles(5, 3, size=1000), Fourier(2), Polynomial(2), RBF(3), Identity(), Aggregate(4)],
        ),
        (BOX, RBF(4, width=0.02)),
        (spaces.Box(-1, 1, (2, 4), np.float64), Tiles(size=2**18)),
        (GRID, Table(RANDOM.normal(size=(20, 3)))),
        (GRID, Table(RANDOM.random((20, 5)) < 0.3)),
        (GRID, lambda cell: [1.0, cell[0], cell[0] * cell[1]]),  # it is tabulated
    ],
    ids=lambda case: type(case).__name__,
)
def test_each_kind_of_feature(space, features, tmp_path):
    observations = samples(space, 100)
    if space is BOX:
        observations += [1.5 * each for each in observations[:30]]  # beyond the bounds
    assert len(set(compare(drawn(space, 8, features=features), tmp_path, observations))) > 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [None, 4093])
def test_the_edges_of_tiles_and_sums_that_nearly_tie(dtype, size, tmp_path):
    space = spaces.Box(dtype([-1.2, -0.07]), dtype([0.6, 0.07]), dtype=dtype)
    edges = np.linspace(space.low, space.high, 8 * 8 + 1, dtype=dtype)
    edges = np.vstack([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    points = np.vstack([edges, np.column_stack([edges[:, 0], edges[::-1, 1]])])
    compare(drawn(space, whole=True, features=Tiles(size=size)), tmp_path, points)


@pytest.mark.parametrize("features", [Tiles(), Fourier(3), RBF(5)], ids=str)
def test_before_learning_every_action_ties(features, tmp_path):
    agent = td.Sarsa(td.Spaces(BOX, 7), features=features, initial_value=0.3)
    assert not compare(agent, tmp_path, samples(BOX, 20)).any()


def test_lists_of_active_features(tmp_path):
    agent = drawn(spaces.MultiDiscrete([50] * 3), features=Active(50))
    lists = np.array(samples(agent.problem.observations.space, 60))
    lists[::2, 2] = lists[::4, 1] = -1
    compare(agent, tmp_path, lists)


CONTROL = [cls for cls in methods.learners().values() if cls.controls and cls.__name__ != "SAC"]


@pytest.mark.parametrize("method", CONTROL, ids=lambda cls: cls.__name__)
def test_every_control_method_within_masks(method, tmp_path):
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.ones(12), (12, 4))
    env = td.MDP(chances, random.normal(size=(12, 4)), masks=some_masks(12, 4))
    agent = method(env, mask_actions=True, max_episode_steps=20, seed=0)
    if method.__name__ not in ("DQN", "PPO"):  # which take long as Python, and start from random weights
        agent.learn(steps=150)
    masks = some_masks(96, 4)[::-1]
    actions = compare(agent, tmp_path, np.arange(96) % 12, masks)
    assert masks[np.arange(96), actions].all()


@pytest.mark.parametrize("options", [{"lam": 0.9}, {"lam": 0.9, "features": Fourier(2)}, {"n": 3}], ids=str)
def test_in_the_middle_of_an_episode_and_without_changing_it(options, tmp_path):
    agent, other = (td.Sarsa("MountainCar-v0", seed=0, **options) for _ in range(2))
    agent.learn(steps=60)
    near_the_start = np.float32(RANDOM.normal([-0.5, 0], [0.1, 0.01], (80, 2)))
    assert len(set(compare(agent, tmp_path, near_the_start))) > 1
    agent.learn(steps=20)
    other.learn(steps=80)
    assert np.array_equal(agent.weights, other.weights)


def test_masks_that_are_part_of_the_problem_go_inside(tmp_path):
    agent = td.QLearning("tdkit/MaximizationBias-v0", initial_value=np.tile(np.arange(10), (2, 1)))
    assert compare(agent, tmp_path, [0, 1]).tolist() == [1, 9]


def test_an_empty_batch(tmp_path):
    agent, nothing = drawn(BOX), np.zeros((0, 3))
    assert agent.actions(nothing).shape == run(session(agent, tmp_path), nothing).shape == (0,)


def test_a_predictor_acts_by_its_given_policy_and_exports_none(tmp_path):
    agent = td.TD(td.Spaces(3, 4), policy=[2, 0, 3])
    assert agent.actions([2, 0, 1]).tolist() == [3, 2, 0]
    with pytest.raises(ValueError, match="TD has no learned policy"):
        agent.export(tmp_path / "policy.onnx")


@pytest.mark.parametrize(
    ("space", "observation", "mask", "complaint"),
    [
        (spaces.Discrete(5), -1, [1, 1], "outside its space"),
        (GRID, [-1, 8], [1, 1], "outside its space"),  # its row number is that of another state
        (BOX, [0, np.nan, 2], [1, 1], "not finite"),
        (BOX, [0, 1, 2], [0, 0], "allows no action"),
    ],
)
def test_the_file_refuses_what_act_refuses(space, observation, mask, complaint, tmp_path):
    agent, masks = drawn(space, 2, mask_actions=True), np.array([mask], bool)
    with pytest.raises(ValueError, match=r"observations|masks"):
        agent.actions([observation], masks)
    with pytest.raises(Exception, match=complaint):
        run(session(agent, tmp_path), [observation], masks)


def test_actions_needs_a_mask_for_each_row():
    agent = drawn(5, 2, mask_actions=True)
    with pytest.raises(ValueError, match="needs masks="):
        agent.actions([0, 1])
    with pytest.raises(ValueError, match="masks must have shape"):
        agent.actions([0, 1], [True, False])


def squares(observation):
    return observation**2


class Doubled(Dense):
    def fill(self, observation, x):
        x[:] = 2 * observation


class Negated(SparseWeights):
    def value(self, x, column):
        return -SparseWeights.value(self, x, column)


class Contrary(td.QLearning):
    def rule(self, kit):
        return Rule(Negated(w=np.zeros((kit.encoder.size, 2)), outputs=np.zeros(2)))


@pytest.mark.parametrize(
    ("method", "features", "name"),
    [(td.Sarsa, squares, "squares"), (td.Sarsa, Doubled(3), "Doubled"), (Contrary, None, "Negated")],
)
def test_python_code_is_refused_by_name(method, features, name, tmp_path):
    agent = method(td.Spaces(BOX, 2), features=features)
    assert agent.actions(samples(BOX, 3)).shape == (3,)
    with pytest.raises(ValueError, match=f"{name} cannot be exported"):
        agent.export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


def test_a_subclass_that_acts_otherwise_is_obeyed_in_a_batch_and_not_exported(tmp_path):
    class Last(td.Sarsa):
        def act(self, observation, mask=None):
            return 2

    agent = Last(td.Spaces(4, 3))
    assert agent.actions([0, 1]).tolist() == [2, 2]
    with pytest.raises(ValueError, match=r"Last\.act cannot be exported"):
        agent.export(tmp_path / "policy.onnx")


def test_without_onnx_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "tdkit.export.onnx_file", raising=False)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        drawn(3).export(tmp_path / "policy.onnx")


PLAY = """
import sys
sys.modules["tdkit"] = sys.modules["numba"] = sys.modules["torch"] = None
import gymnasium, onnxruntime

policy, env = onnxruntime.InferenceSession("policy.onnx"), gymnasium.make("CliffWalking-v1")
observation, total, ended = env.reset()[0], 0, False
while not ended and total > -100:
    observation, reward, ended, *_ = env.step(policy.run(None, {"observation": [observation]})[0][0])
    total += reward
print(total)
"""


def test_the_file_plays_in_a_process_without_tdkit(tmp_path):
    td.QLearning("CliffWalking-v1", gamma=1.0, initial_value=td.solve("CliffWalking-v1", gamma=1.0).q).export(
        tmp_path / "policy.onnx"
    )
    played = subprocess.run([sys.executable, "-c", PLAY], cwd=tmp_path, capture_output=True, text=True)
    assert played.stdout == "-13\n", played.stderr
