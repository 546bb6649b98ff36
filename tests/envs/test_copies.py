"""A copy of an environment, or one made again from its id, is used only if it is the same problem."""

import copy
import gc
import itertools
import multiprocessing
import pickle
import sys
import threading
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete

import tdkit as td
from tdkit.envs.copies import copy_of
from tdkit.envs.problem import Problem

pytestmark = pytest.mark.usefixtures("interpreted")


class Paying(gymnasium.Env):
    """Pays `pay` at each of `length` steps."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, pay=1.0, length=1):
        self.pay, self.length, self.history = pay, length, []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        self.history.append(action)
        return 0, self.reward(), self.time == self.length, False, {}

    def reward(self):
        return self.pay


class Rebuilt(Paying, gymnasium.utils.EzPickle):
    def __init__(self):
        super().__init__()
        gymnasium.utils.EzPickle.__init__(self)


class Simulated(Rebuilt):
    """As in Box2D, each episode has a world that cannot be pickled."""

    def reset(self, *, seed=None, options=None):
        self.world = threading.Lock()
        return super().reset(seed=seed)

    def reward(self):
        return self.pay * (not self.world.locked())


class Called(Paying):
    def reward(self):
        return self.pays()


@pytest.fixture
def register(monkeypatch):
    def add(maker, **options):
        monkeypatch.setitem(gymnasium.registry, "Own-v0", EnvSpec("Own-v0", maker, **options))
        return "Own-v0"

    return add


def edited(env, **attributes):
    vars(env.unwrapped).update(attributes)
    return env


def score(agent, **options):
    return td.evaluate(agent, 2, **options).mean


def test_a_world_that_reset_makes_anew_need_not_be_copied():
    agent = td.QLearning(env := edited(Simulated(), pay=7.0, length=2))
    agent.learn(steps=1)
    results = td.sweep(td.QLearning, env, seeds=1, episodes=1, workers=1)
    assert results.scores.tolist() == [[14]]
    assert copy.deepcopy(agent).learn(episodes=1).returns.tolist() == [14]


@pytest.mark.parametrize("extra", [{}, {"lock": threading.Lock()}])
def test_an_environment_that_pickles_by_its_constructor_is_evaluated_as_edited(extra):
    assert score(td.Sarsa(edited(Rebuilt(), pay=7.0, **extra))) == 7


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))])
def test_a_copied_learner_keeps_the_edits_to_its_environment(duplicate):
    agent = td.Sarsa(edited(Rebuilt(), pay=7.0))
    agent.learn(steps=1)
    assert duplicate(agent).learn(episodes=1).mean == 7


def test_a_sweep_runs_the_edited_environment():
    results = td.sweep(td.Sarsa, edited(Rebuilt(), pay=7.0), seeds=2, episodes=1, workers=1)
    assert results.scores.tolist() == [[7, 7]]


def with_closure():
    env = Called(length=3)
    env.pays = lambda: env.time
    return env


def with_bound_builtin():
    env = Called(length=3)
    env.pays = env.history.__len__
    return env


class Viewing(Paying):
    def __init__(self):
        super().__init__(length=3)
        self.state = np.zeros((2, 3), order="F")
        self.corner = self.state[1, 1:]

    def reward(self):
        self.corner[0] += 1
        return self.state[1, 1]


@pytest.mark.parametrize("make", [with_closure, with_bound_builtin, Viewing])
def test_the_pieces_of_a_copy_refer_to_the_copy(make):
    env = make()
    assert td.evaluate(td.Sarsa(env), 1).mean == 1 + 2 + 3
    assert not env.history


def test_a_helper_that_forgets_itself_is_not_copied():
    class Forgetful:
        pay = 1.0

        def __call__(self):
            return self.pay

        def __reduce__(self):
            return type(self), ()

    env = edited(Called(), pays=Forgetful())
    env.pays.pay = 7.0
    assert copy_of(Problem(env)) is None
    assert score(td.Sarsa(env)) == 7


def test_a_pipe_survives_evaluation():
    ours, theirs = multiprocessing.Pipe()
    env = edited(Called(length=2), ends=(ours, theirs))
    env.pays = types.MethodType(lambda self: self.ends[0].send(2.0) or self.ends[1].recv(), env)
    agent = td.Sarsa(env)
    agent.learn(steps=1)
    assert score(agent) == 4
    gc.collect()
    assert agent.learn(episodes=2).returns.tolist() == [4, 4]
    with pytest.raises(ValueError, match="Pass a function that makes it"):
        td.sweep(td.Sarsa, env, episodes=1)


def test_an_id_that_is_drawn_at_random_is_evaluated_as_drawn(register, tmp_path):
    draws = itertools.count(1)
    agent = td.Sarsa(register(lambda: Paying(next(draws), length=5), max_episode_steps=2))
    assert (score(agent), score(agent, max_episode_steps=4)) == (2, 4)
    agent.save(tmp_path / "agent.td")
    with pytest.raises(ValueError, match=r"'pay'.*env="):
        td.load(tmp_path / "agent.td")


def test_a_random_map_is_kept_when_episodes_are_lengthened(register):
    problem = Problem(
        register("gymnasium.envs.toy_text:FrozenLakeEnv", kwargs={"map_name": None}, max_episode_steps=5)
    )
    longer = copy_of(problem, 50)
    assert (longer.limit, Problem(longer.env).limit) == (50, 50)
    assert (longer.env.unwrapped.desc == problem.env.unwrapped.desc).all()


@pytest.mark.parametrize("before", [True, False])
def test_an_edited_environment_is_asked_for_on_loading(before):
    env = gymnasium.make("MountainCarContinuous-v0")
    problem = Problem(edited(env, power=0.5) if before else env)
    env.reset(seed=0)
    env.step(np.ones(1, np.float32))
    if not before:
        assert Problem.from_recipe(problem.recipe()).env.unwrapped.power == 0.0015
    env.unwrapped.power = 0.5
    with pytest.raises(ValueError, match=r"'power'.*env="):
        Problem.from_recipe(problem.recipe())


@pytest.mark.parametrize(
    ("edit", "same"),
    [
        (lambda env: None, True),
        (lambda env: env.action_space.sample(), True),
        (lambda env: edited(env, pay=2.0), False),
        (lambda env: edited(env, bonus=1), False),
        (lambda env: env.unwrapped.pay.fill(2.0), False),
        (lambda env: edited(env, simulator=multiprocessing.Pipe()), False),
    ],
)
def test_only_edits_make_loading_ask_for_the_environment(edit, same, register, tmp_path):
    env, path = (
        gymnasium.make(register(lambda: Paying(np.ones(())), disable_env_checker=True)),
        tmp_path / "a.td",
    )
    agent = td.Sarsa(env)
    agent.learn(episodes=2)
    edit(env)
    agent.save(path)
    if same:
        assert score(td.load(path)) == 1
    else:
        with pytest.raises(ValueError, match="env="):
            td.load(path)
        assert td.load(path, env=env).total_steps == 2


def test_an_id_that_was_registered_again_is_not_taken_for_the_saved_one(register, tmp_path):
    td.Sarsa(register(Paying, kwargs={"pay": 7.0})).save(tmp_path / "agent.td")
    register(Paying, kwargs={"pay": 1.0})
    with pytest.raises(ValueError, match="env="):
        td.load(tmp_path / "agent.td")


class FarOff(gymnasium.Env):
    """The right action says which side of 100 the observation is on."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return np.array([99 + 2 * self.side], np.float32), {}

    def step(self, action):
        return np.array([100], np.float32), float(action == self.side), True, False, {}


class Centred(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.total, self.seen, self.update_running_mean = np.zeros(1), 0, True

    def observation(self, observation):
        if self.update_running_mean:
            self.total += observation
            self.seen += 1
        return observation - self.total / max(self.seen, 1)


@pytest.mark.parametrize("wrap", [wrappers.NormalizeObservation, Centred])
def test_what_a_wrapper_learned_goes_with_the_learner(wrap, tmp_path):
    def frozen():
        env = wrap(FarOff())
        env.update_running_mean = False
        return env

    agent = td.QLearning(wrap(FarOff()), features=td.features.Tiles(1, 2, low=-9, high=9), alpha=0.2, seed=0)
    agent.learn(episodes=200)
    agent.save(tmp_path / "agent.td")
    assert td.evaluate(td.load(tmp_path / "agent.td", env=frozen()), 20, seed=0).mean == 1
    lent = frozen()
    assert td.evaluate(agent, 20, env=lent, seed=0).mean == 1
    assert lent.reset(seed=0)[0] > 50
    with pytest.raises(ValueError, match=f"through {wrap.__name__}"):
        td.load(tmp_path / "agent.td", env=FarOff())


@pytest.mark.parametrize("by_id", [True, False])
def test_what_tdkit_makes_it_closes(by_id, register, tmp_path):
    made, closed = [], []

    class Counted(Paying):
        def __init__(self):
            super().__init__()
            made.append(id(self))

        def close(self):
            closed.append(id(self))

    given = register(Counted) if by_id else Counted
    agent = td.Sarsa(given)
    agent.learn(steps=2)
    td.evaluate(agent, 1), td.evaluate("uniform", 1, env=given)
    td.sweep(td.Sarsa, given, seeds=2, episodes=1, workers=1, out=tmp_path)
    assert len(made) - len(closed) == 1
    del agent
    gc.collect()
    assert sorted(made) == sorted(closed)
    own, closed[:] = Counted(), []
    td.evaluate(td.Sarsa(own), 1), td.evaluate("uniform", 1, env=own)
    gc.collect()
    assert not closed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("by_id", [True, False])
@pytest.mark.parametrize(
    "old",
    [
        {"reset": lambda self: 0},
        {"reset": lambda self, seed=None, options=None: 0},
        {"reset": lambda self, seed=None, options=None: np.zeros(2, np.float32)},
        {"step": lambda self, action: (0, 1.0, True, {})},
    ],
)
def test_the_old_api_is_named(old, by_id, register):
    cls = type("Old", (Paying,), old)
    with pytest.raises(ValueError, match="Old follows the old Gym API"):
        td.Sarsa(register(cls, max_episode_steps=5) if by_id else cls()).learn(steps=2)


def test_the_package_gym_is_named():
    with pytest.raises(TypeError, match="package gym, whose old API"):
        td.Sarsa(type("Mine", (type("Env", (), {"__module__": "gym.core"}),), {})())


def test_a_function_plays_continuous_actions():
    played = td.evaluate(lambda observation: np.zeros(1), 2, env="Pendulum-v1", seed=0)
    assert played.lengths.tolist() == [200, 200]
    assert played.truncated.all()
    assert td.evaluate(lambda observation: 0, 2, env="Pendulum-v1", seed=0).mean == played.mean
    pushing = td.evaluate(lambda observation: [0.5], 1, env="MountainCarContinuous-v0", max_episode_steps=8)
    assert pushing.mean == pytest.approx(8 * -0.1 * 0.5**2)
    assert td.evaluate("uniform", 1, env="MountainCarContinuous-v0").mean == pytest.approx(-99.9 / 3, rel=0.2)
    with pytest.raises(ValueError, match="policy's action"):
        td.evaluate(lambda observation: np.zeros(2), env="Pendulum-v1")


@pytest.mark.parametrize(
    ("id", "method", "old", "new"),
    [
        ("CartPole-v1", "step", 4.0 / 3.0, 1.3),
        ("CartPole-v1", "reset", 0.05, 0.1),
        ("MountainCar-v0", "step", -1.0, -2.0),
        ("Acrobot-v1", "_dsdt", 9.8, 9.81),
        ("Pendulum-v1", "step", 0.001, 0.01),
        ("Blackjack-v1", "step", 0.0, 0.5),
    ],
)
def test_a_gymnasium_with_other_rules_is_stepped_in_python(id, method, old, new, monkeypatch):
    inner = Problem(id).env.unwrapped
    assert Problem(id).twin() is not None
    code = getattr(type(inner), method).__code__
    constants = tuple(new if type(each) is float and each == old else each for each in code.co_consts)
    released = types.FunctionType(
        code.replace(co_consts=constants),
        vars(sys.modules[type(inner).__module__]),
        closure=getattr(type(inner), method).__closure__,
    )
    released.__kwdefaults__ = getattr(type(inner), method).__kwdefaults__
    monkeypatch.setattr(type(inner), method, released)
    with pytest.warns(UserWarning, match="stepped in Python"):
        assert Problem(id).twin() is None
