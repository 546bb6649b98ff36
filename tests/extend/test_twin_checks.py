"""A user's twin runs only if it is the same problem as its environment, and its mistakes are explained."""

import random as python_random
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from numpy.random import poisson
from scipy import stats

import tdkit as td
from tdkit.core.compiler import kernel
from tdkit.envs.problem import Problem
from tdkit.extend import Control, Random, Rule, Twin, TwinEnv, inline

EXAMPLE = Path(__file__).parents[2] / "examples" / "inventory.py"
TWIN_STEP = "return self.state, -cost, False, self.day == DAYS"
GENERATOR = np.random.default_rng(0)


def inventory(*edits, folder=None):
    """The example's environment, with some of its text replaced."""
    text = EXAMPLE.read_text(encoding="utf-8")
    for old, new in edits:
        head, found, tail = text.rpartition(old)
        assert found
        text = head + new + tail
    if folder is None:
        exec(text, names := {"__name__": "example"})
        return names["Inventory"]()
    (folder / "edited.py").write_text(text, encoding="utf-8")
    return runpy.run_path(str(folder / "edited.py"))["Inventory"]()


def test_the_example_runs_compiled_truncates_and_beats_the_usual_rule():
    example = runpy.run_path(str(EXAMPLE), run_name="example")
    td.check_twin(example["Inventory"](), steps=2000)
    history = td.QLearning(example["Inventory"](), gamma=0.9, alpha=0.01).learn(steps=10_000)
    assert history.compiled
    assert history.lengths.tolist() == [200] * 50
    assert history.truncated.all()
    assert example["daily_cost"](example["learn"](), 2000) < 4.63  # the best base-stock rule's exact cost


UNCOUPLED = "def step(self, action, random):\n", "def step(self, action, random):\n        random.uniform()\n"


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ([("SHORTAGE *", "4.01 *")], "reward"),
        ([("HOLDING *", "1.1 *"), UNCOUPLED], "reward"),
        ([("random.poisson(self.demand)", "random.poisson(5.25)")], "observation|reward"),
        ([("random.poisson(self.demand)", "random.below(11)")], "variance|reward"),
        ([("MOST_STOCK), action", "MOST_STOCK), min(action, 11)")], r"observation\[1\]"),
        (
            [("self.day = 5, 5, 0", "self.day = 4, 5, 0"), UNCOUPLED],
            r"first observation\[0\] is 5 .* 4 in the twin",
        ),
        ([("self.day == DAYS", "self.day > DAYS")], "after 200 steps, and the other after 201"),
        ([("False, self.day == DAYS", "self.day == DAYS, False")], "the other not at all"),
    ],
)
def test_a_wrong_twin_is_refused_on_first_use(edits, message):
    with pytest.raises(ValueError, match=f"(?s)not the same problem.*({message})"):
        td.QLearning(inventory(*edits))


def test_a_faithful_twin_passes_however_it_draws(interpreted):
    for seed in range(3):
        td.check_twin(inventory(UNCOUPLED), steps=4000, seed=seed)
    for id in "CartPole-v1", "Pendulum-v1", "Blackjack-v1", "Taxi-v4":
        td.check_twin(id, steps=1500)
    with pytest.raises(ValueError, match="has no twin"):
        td.check_twin("MountainCarContinuous-v0")


def test_a_twin_of_three_values_is_given_its_environments_limit(interpreted):
    env = inventory((TWIN_STEP, "return self.state, -cost, False"))
    history = td.QLearning(env, alpha=0.01).learn(steps=1000)
    assert history.compiled
    assert history.lengths.tolist() == [200] * 5
    with pytest.raises(AssertionError, match="truncates its episodes after 200 steps"):
        td.check_twin(env, steps=2000)


def test_a_truncation_that_was_never_seen_is_left_to_the_environment(tmp_path):
    env = inventory(
        (TWIN_STEP, "return self.state, -cost, False"), ("30, 12, 200", "30, 12, 10**6"), folder=tmp_path
    )
    with pytest.warns(UserWarning, match="fourth value"):
        assert Problem(env).twin() is None


def test_a_twin_truncates_as_python_too():
    twin = inventory().twin()
    env = TwinEnv(twin, observations=gymnasium.spaces.Box(0, 30, (2,)), actions=13)
    env.reset(seed=0)
    assert [env.step(5)[3] for _ in range(200)] == [False] * 199 + [True]


@inline
def roll():
    return python_random.random()


@pytest.mark.parametrize(
    "draw",
    [
        lambda self: np.random.poisson(3),
        lambda self: poisson(3),
        lambda self: GENERATOR.random(),
        lambda self: stats.norm.rvs(),
        lambda self: roll(),
    ],
)
def test_global_generators_are_refused(draw):
    class Unseeded(Twin):
        reward = draw

        def step(self, action, random):
            return 0, self.reward(), False

    with pytest.raises(TypeError, match="seed does not govern"):
        TwinEnv(Unseeded(), observations=1, actions=1)


@kernel
def _draw(random: Random, kind: int, a: float, b: float, out: np.ndarray) -> None:
    for i in range(len(out)):
        if kind == 0:
            out[i] = random.poisson(a)
        elif kind == 1:
            out[i] = random.binomial(a, b)
        elif kind == 2:
            out[i] = random.gamma(a, b)
        else:
            out[i] = random.exponential(a) if kind == 3 else random.normal(a, b)


@pytest.mark.parametrize(
    ("kind", "a", "b", "exact"),
    [
        *[(0, mean, 0, stats.poisson(mean)) for mean in (0.3, 29.0, 31.0, 1e3, 1e9)],
        *[
            (1, n, p, stats.binom(n, p))
            for n, p in ((1, 0.3), (40, 0.9), (70, 0.5), (10**6, 0.2), (10**9, 1e-8))
        ],
        *[(2, shape, 2.0, stats.gamma(shape, scale=2)) for shape in (0.2, 1.0, 50.0)],
        (3, 3.0, 0, stats.expon(scale=3)),
        (4, 3.0, 2.0, stats.norm(3, 2)),
    ],
)
def test_draws_follow_their_distributions(kind, a, b, exact):
    draws = np.empty(200_000)
    _draw(Random.seeded(1), kind, float(a), float(b), draws)
    marks = exact.ppf([0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999])
    expected = exact.cdf(marks)
    errors = np.abs((draws[:, None] <= marks).mean(axis=0) - expected)
    assert (errors <= 4.5 * np.sqrt(expected * (1 - expected) / len(draws))).all()


def test_the_edges_of_the_distributions():
    random = Random.seeded(0)
    assert [random.poisson(0), random.binomial(0, 0.5), random.binomial(99, 0), random.binomial(99, 1)] == [
        0,
        0,
        0,
        99,
    ]
    for call in lambda: random.poisson(np.nan), lambda: random.binomial(2.5, 0.5), lambda: random.gamma(0):
        with pytest.raises(ValueError, match="needs"):
            call()


def helper(value):
    return value


class Allocating(Twin):
    def reset(self, random):
        return 0

    def step(self, action, random):
        spare = np.zeros(3)
        return 0, spare[0], False


class Calling(Allocating):
    def step(self, action, random):
        return 0, helper(1.0), False


class WithInfo(Allocating):
    def step(self, action, random):
        return 0, 1.0, False, False, {}


@pytest.mark.parametrize(
    ("cls", "line", "fix"),
    [
        (Allocating, "spare = np.zeros(3)", "Declare an array as a field"),
        (Calling, "return 0, helper(1.0), False", "@td.extend.inline above helper"),
        (WithInfo, "def step", "There is no info"),
    ],
)
def test_a_mistake_names_its_line_and_the_fix(cls, line, fix):
    with pytest.raises(TypeError) as raised:
        td.check_twin(TwinEnv(cls(), observations=1, actions=1), steps=100)
    where, source, _, advice = str(raised.value).splitlines()
    assert where.startswith(f"{cls.__name__}.step ({__file__}, line")
    assert line in source
    assert fix in advice


def test_a_rule_that_returns_nothing_is_named():
    class Silent(Rule):
        def update(self, now, reward, terminated, after):
            pass

    class Learner(Control):
        def rule(self, kit):
            return Silent(kit.weights())

    with pytest.raises(TypeError, match=r"(?s)Silent\.update.*return what that does") as raised:
        Learner("CliffWalking-v1").learn(steps=1)
    assert len(str(raised.value).splitlines()) == 4
