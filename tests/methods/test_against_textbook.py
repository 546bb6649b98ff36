"""Each rule equals its pseudocode on the same transitions, on every form of features."""

import numpy as np
import pytest
import textbook
from numpy.testing import assert_allclose
from textbook import ACTIONS, MATRICES, STATES

import tdkit as td
from tdkit.core.random import Random
from tdkit.engine.agent import RULE

KINDS = ["TD", "Sarsa", "ExpectedSarsa", "QLearning"]
TARGET = np.random.default_rng(1).dirichlet([4] * ACTIONS, STATES)
every_form = pytest.mark.parametrize("form", MATRICES)
pytestmark = pytest.mark.usefixtures("interpreted")


def replayed(name, form, steps, **options):
    """The learner after the log, and the weights that it started from."""
    cls, X = getattr(td, name), MATRICES[form]
    if "epsilon" in cls.declared:
        options["epsilon"] = 0.2
    features = None if form == "table" else td.features.Table(X)
    agent = cls(td.Spaces(STATES, ACTIONS), features=features, seed=0, **options)
    if name not in ("LSTD", "ActorCritic"):
        agent.weights = np.random.default_rng(2).normal(size=agent.weights.shape)
    start = agent.weights.reshape(X.shape[1], -1)
    agent.replay(**textbook.log(steps))
    return agent, start


def same(agent, expected):
    assert_allclose(agent.weights, expected.reshape(agent.weights.shape), rtol=0, atol=1e-10)


def off_policy():
    steps = textbook.transitions()
    for step in steps:
        step.rho = TARGET[step.s, step.a] * ACTIONS
    return steps, {"policy": TARGET, "behavior": "uniform", "gamma": 0.9}


@every_form
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("trace", ["accumulating", "replacing", "dutch"])
@pytest.mark.parametrize("lam", [0.0, 0.7, 1.0])
def test_traces(form, kind, trace, lam):
    steps, options = textbook.transitions(), {"alpha": 0.05, "gamma": 0.9, "lam": lam, "trace": trace}
    if trace == "replacing" and form == "dense":
        with pytest.raises(ValueError, match="binary"):
            replayed(kind, form, steps, **options)
    else:
        agent, start = replayed(kind, form, steps, **options)
        same(agent, textbook.with_traces(kind, steps, MATRICES[form], start, **options))


@every_form
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [2, 5, 1000])
def test_n_step(form, kind, n):
    steps = textbook.transitions(ends=0.02)
    agent, start = replayed(kind, form, steps, alpha=0.05, gamma=0.9, n=n)
    same(agent, textbook.n_step(kind, steps, MATRICES[form], start, 0.05, 0.9, n))


@every_form
@pytest.mark.parametrize("lam", [0.0, 0.6])
def test_updates_summed_over_the_episode(form, lam):
    steps, options = textbook.transitions(), {"alpha": 0.05, "gamma": 0.9, "lam": lam, "update": "episode"}
    agent, start = replayed("TD", form, steps, **options)
    same(agent, textbook.with_traces("TD", steps, MATRICES[form], start, **options))


@pytest.mark.parametrize(("name", "kind"), [("MonteCarlo", "TD"), ("MonteCarloControl", "ExpectedSarsa")])
@pytest.mark.parametrize(
    ("form", "visit", "alpha"),
    [
        *[("table", visit, alpha) for visit in ("first", "every") for alpha in (None, 0.1)],
        ("sparse", "every", 0.1),
        ("dense", "every", 0.1),
    ],
)
def test_monte_carlo(name, kind, form, visit, alpha):
    steps = textbook.transitions(ends=0.02)
    mean = "auto" if name == "MonteCarlo" else td.schedules.VisitCount()
    agent, start = replayed(name, form, steps, alpha=alpha or mean, gamma=0.9, visit=visit)
    same(agent, textbook.monte_carlo(kind, steps, MATRICES[form], start, alpha, 0.9, visit))


@every_form
def test_td_1_and_monte_carlo_are_widrow_hoff(form):
    steps, options = textbook.transitions(), {"alpha": 0.02, "gamma": 1.0, "update": "episode"}
    incremental, start = replayed("TD", form, steps, lam=1.0, **options)
    expected = textbook.monte_carlo("TD", steps, MATRICES[form], start, visit="every", **options)
    same(incremental, expected)
    same(replayed("MonteCarlo", form, steps, visit="every", **options)[0], expected)


@every_form
def test_true_online_is_the_online_lambda_return(form):
    steps, X, (alpha, gamma, lam) = textbook.transitions(12, ends=0), MATRICES[form], (0.3, 0.9, 0.8)
    agent, start = replayed("TD", form, steps, alpha=alpha, gamma=gamma, lam=lam, trace="dutch")
    held = [start[:, 0]]
    for horizon in range(1, len(steps) + 1):
        returns = [held[-1] @ X[steps[horizon - 1].s2]]
        for t in reversed(range(horizon)):
            bootstrap = held[t] @ X[steps[t].s2]
            returns.insert(0, steps[t].r + gamma * ((1 - lam) * bootstrap + lam * returns[0]))
        w = held[0]
        for step, target in zip(steps[:horizon], returns, strict=False):
            w = w + alpha * (target - w @ X[step.s]) * X[step.s]
        held.append(w)
    same(agent, held[-1])


@every_form
def test_double_q_learning(form):
    steps, X = textbook.transitions(), MATRICES[form]
    agent, start = replayed("DoubleQLearning", form, [], alpha=0.1, gamma=0.9)
    tables, coin = [start.copy(), start.copy()], Random.seeded(0, RULE)
    for t, error in zip(steps, agent.replay(**textbook.log(steps)), strict=True):
        a, b = tables if coin.uniform() < 0.5 else tables[::-1]
        delta = t.r + 0.9 * (X[t.s2] @ b)[(X[t.s2] @ a).argmax()] * (not t.terminated) - X[t.s] @ a[:, t.a]
        assert error == pytest.approx(delta, abs=1e-10)
        a[:, t.a] += 0.1 * delta * X[t.s]
    same(agent, sum(tables) / 2)


@every_form
@pytest.mark.parametrize("options", [{"lam": 0.0}, {"lam": 0.7}, {"n": 3}])
def test_off_policy_td(form, options):
    steps, common = off_policy()
    agent, start = replayed("TD", form, steps, alpha=0.02, **common, **options)
    reference = textbook.n_step if "n" in options else textbook.with_traces
    same(agent, reference("TD", steps, MATRICES[form], start, 0.02, 0.9, **options))


@every_form
@pytest.mark.parametrize("method", ["tdrc", "tdc", "gtd2"])
@pytest.mark.parametrize(("lam", "beta"), [(0.0, 0.1), (0.7, 0.1), (0.3, 1.0)])
def test_gradient_td(form, method, lam, beta):
    steps, common = off_policy()
    steps = steps[: 150 if beta < 1 else 12]
    steps[-1].over = steps[-1].truncated = True
    agent, start = replayed(
        "GradientTD", form, steps, alpha=0.02, beta=beta, lam=lam, method=method, **common
    )
    expected = textbook.gradient_td(steps, MATRICES[form], start[:, 0], 0.02, beta, 0.9, lam, method)
    assert_allclose(agent.weights, expected, rtol=1e-10, atol=1e-10)


@every_form
@pytest.mark.parametrize("lam", [0.0, 0.7])
def test_emphatic_td_and_lstd(form, lam):
    steps, common = off_policy()
    agent, start = replayed("EmphaticTD", form, steps, alpha=0.005, lam=lam, **common)
    same(agent, textbook.emphatic_td(steps, MATRICES[form], start[:, 0], 0.005, 0.9, lam))
    agent, _ = replayed("LSTD", form, steps, lam=lam, penalty=0.3, **common)
    same(agent, textbook.lstd(steps, MATRICES[form], 0.9, lam, 0.3))


@every_form
def test_differential_sarsa(form):
    steps = textbook.transitions()
    agent, start = replayed("DifferentialSarsa", form, steps, alpha=0.1, beta=0.05)
    weights, average = textbook.differential_sarsa(steps, MATRICES[form], start, 0.1, 0.05)
    same(agent, weights)
    assert agent.average_reward == pytest.approx(average, abs=1e-10)


@every_form
@pytest.mark.parametrize(("lam", "discounted"), [(0.0, False), (0.7, True)])
def test_actor_critic(form, lam, discounted):
    steps = textbook.transitions()
    options = {"alpha": 0.1, "actor_alpha": 0.2, "gamma": 0.9, "lam": lam, "discounted": discounted}
    agent, _ = replayed("ActorCritic", form, steps, **options)
    v, theta = textbook.actor_critic(steps, MATRICES[form], **options)
    same(agent, theta)
    assert_allclose(agent.v, v, atol=1e-10)


@every_form
def test_the_middle_expectile_is_td_0(form):
    steps, X = textbook.transitions(), MATRICES[form]
    agent, start = replayed(
        "DistributionalTD", form, steps, alpha=0.1, gamma=0.9, statistic="expectile", levels=[0.5]
    )
    expected = textbook.with_traces("TD", steps, X, start, 0.1, 0.9, 0.0)
    same(agent, expected)
    assert_allclose(agent.distributions, X @ expected, atol=1e-10)


@pytest.mark.parametrize(
    ("kind", "form", "options"),
    [
        ("Sarsa", "sparse", {"lam": 0.7, "trace": "replacing"}),
        ("QLearning", "dense", {"lam": 0.7, "trace": "dutch"}),
        ("TD", "sparse", {"lam": 0.7, "update": "episode"}),
        ("QLearning", "table", {"n": 20}),
        ("ExpectedSarsa", "dense", {"n": 20}),
    ],
)
def test_long_episodes_agree_too(kind, form, options):
    steps = textbook.transitions(2000, ends=0.02)
    agent, start = replayed(kind, form, steps, alpha=0.02, gamma=0.9, **options)
    reference = textbook.n_step if "n" in options else textbook.with_traces
    same(agent, reference(kind, steps, MATRICES[form], start, 0.02, 0.9, **options))
