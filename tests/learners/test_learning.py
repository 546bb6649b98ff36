"""`learn` and `evaluate` on whole problems."""

import pickle
import random
import signal
import threading
import tracemalloc

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tdkit as td

Linear = td.schedules.Linear


def in_python(id, **options):
    return gymnasium.Wrapper(gymnasium.make(id, **options))


@pytest.mark.parametrize(
    ("id", "least"), [("MountainCar-v0", -130), ("CartPole-v1", 400), ("Acrobot-v1", -130)]
)
def test_the_defaults_learn_classic_control(id, least):
    agent = td.Sarsa(id, lam=0.9, seed=0)
    assert agent.learn(steps=2_000_000).compiled
    assert td.evaluate(agent, seed=1).mean > least


def test_history_adds_up():
    agent = td.Sarsa("CliffWalking-v1", alpha=0.5, max_episode_steps=30, seed=0)
    history = agent.learn(episodes=40_000, record_td_errors=True)
    assert len(history.returns) == 40_000 == agent.total_episodes
    assert history.lengths.sum() == history.steps == len(history.td_errors)
    assert history.truncated[0]
    assert (history.lengths[history.truncated] == 30).all()
    assert ((history.returns + history.lengths) % 99 == 0).all()  # undiscounted: -1 a step, and -100 a fall
    assert history.td_errors[-1] == agent.td_error


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("cls", "name"), [(td.TD, "v"), (td.LSTD, "v"), (td.QLearning, "q"), (td.Sarsa, "v")]
)
def test_errors_are_measured_over_reachable_states(cls, name):
    exact = td.solve("FrozenLake-v1", policy=None if cls.controls else "uniform")
    agent = cls("FrozenLake-v1", initial_value=0.5, seed=0)
    history = agent.learn(episodes=5, truth=getattr(exact, name))
    gaps = (getattr(agent, name) - getattr(exact, name))[exact.reachable]
    assert len(history.errors) == 5
    assert history.errors[-1] == pytest.approx(np.sqrt(np.mean(gaps**2)))


@pytest.mark.usefixtures("interpreted")
def test_schedules_run_from_when_they_are_set(tmp_path):
    agent = td.Sarsa("CliffWalking-v1", epsilon=Linear(1, 0, steps=100), seed=0)
    agent.learn(steps=50)
    agent.save(tmp_path / "agent.td")
    agent = td.load(tmp_path / "agent.td")
    assert agent.epsilon == 0.5
    agent.alpha, agent.epsilon = td.schedules.Exponential(0.4, 0.1, steps=20), 0.3
    agent.learn(steps=10)
    agent.save(tmp_path / "agent.td")
    agent = td.load(tmp_path / "agent.td")
    assert (agent.alpha, agent.epsilon) == pytest.approx((0.2, 0.3))
    agent.alpha, q = 0, agent.q
    agent.learn(steps=10)
    agent.alpha = "auto"
    assert_array_equal(agent.q, q)
    for name, value, error in [
        ("epsilon", 2, ValueError),
        ("alpha", "fast", ValueError),
        ("gamma", 0, AttributeError),
    ]:
        with pytest.raises(error, match=name):
            setattr(agent, name, value)
    assert (agent.alpha, agent.epsilon) == ("auto", 0.3)


def test_a_state_reached_late_still_learns_quickly():
    critic = td.TD(td.Spaces(2))
    for state, rows in ((0, 2_000_000), (1, 30)):
        same = np.full(rows, state)
        critic.replay(observations=same, next_observations=same, rewards=same, terminated=np.ones(rows, bool))
    assert critic.v[1] > 0.9


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
@pytest.mark.parametrize("options", [{"lam": 0.5}, {"lam": 1.0}, {"lam": 1.0, "trace": "dutch"}])
@pytest.mark.parametrize("offset", [0, 3])
def test_auto_alpha_suits_any_scale(scale, options, offset):
    matrix = (np.random.default_rng(0).normal(size=(19, 30)) + offset) * scale
    critic = td.TD("tdkit/RandomWalk19-v0", gamma=1.0, features=td.features.Table(matrix), seed=0, **options)
    critic.learn(steps=500_000)
    assert np.sqrt(np.mean((critic.v - np.linspace(-0.9, 0.9, 19)) ** 2)) < 0.3


@pytest.mark.parametrize(("gamma", "lam", "size"), [(1.0, 1.0, 64), (0.9, 1e-6, 64), (0.99, 0.9, 5)])
def test_lazy_traces_equal_eager_ones_over_a_million_steps(gamma, lam, size):
    """With 5 features, a row often lists one twice, as a hash collision does."""
    rng, rows = np.random.default_rng(0), 1_000_000
    active = rng.integers(size, size=(rows + 1, 3))
    dense = np.zeros((rows + 1, size), np.float32)
    np.add.at(dense, (np.arange(rows + 1)[:, None], active), 1)
    common = {"rewards": rng.normal(size=rows), "terminated": np.zeros(rows, bool)}
    options = {"gamma": gamma, "lam": lam, "alpha": 1e-7 if lam == 1 else 1e-3}
    lazy = td.TD(td.Spaces(size), features=td.features.Active(size), **options)
    eager = td.TD(td.Spaces(gymnasium.spaces.Box(0, 3, (size,))), features=td.features.Identity(), **options)
    for start in range(0, rows, 100_000):
        piece, following = slice(start, start + 100_000), slice(start + 1, start + 100_001)
        for critic, x in ((lazy, active), (eager, dense)):
            columns = {name: column[piece] for name, column in common.items()}
            critic.replay(observations=x[piece], next_observations=x[following], **columns)
    assert np.abs(eager.weights).max() > 0.01
    assert_allclose(lazy.weights, eager.weights, rtol=0, atol=1e-9)


@pytest.mark.usefixtures("interpreted")
def test_a_nan_among_raw_features_is_named_and_changes_nothing():
    x = np.random.default_rng(0).normal(size=(1001, 4))
    log = {
        "observations": x[:-1],
        "next_observations": x[1:],
        "rewards": x[1:, 0].copy(),
        "terminated": [0] * 1000,
    }
    critic = td.TD(
        td.Spaces(gymnasium.spaces.Box(-9, 9, (4,))), features=td.features.Identity(), lam=0.5, alpha=0.01
    )
    critic.replay(**log)
    weights, x[700, 2] = critic.weights, np.nan
    with pytest.raises(ValueError, match=r"observations\[700, 2\] is nan"):
        critic.replay(**log)
    assert_array_equal(critic.weights, weights)
    assert critic.total_steps == 1000


def test_divergence_names_the_step():
    with pytest.raises(td.DivergenceError, match=r"step [\d,]+.*smaller alpha"):
        td.Sarsa("CliffWalking-v1", alpha=50.0, seed=0).learn(steps=1_000_000)


def test_work_that_may_never_end_is_refused_or_capped():
    with pytest.raises(ValueError, match="never ends"):
        td.Sarsa("tdkit/AccessControl-v0").learn(episodes=1)
    with pytest.raises(ValueError, match="has not ended"):
        td.TD("CliffWalking-v1", policy=[0] * 48).learn(episodes=1)
    assert td.MonteCarlo("CliffWalking-v1", policy=[0] * 48).learn(episodes=1).lengths == [100_000]
    played = td.evaluate(td.Sarsa("CliffWalking-v1"), 2)
    assert (played.lengths.tolist(), played.truncated.tolist()) == ([10_000] * 2, [True] * 2)


@pytest.mark.parametrize("make", [gymnasium.make, in_python])
def test_ctrl_c_leaves_the_learner_usable(make):
    agent = td.Sarsa(make("CliffWalking-v1"), seed=0)
    agent.learn(steps=10)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(steps=10**13)
    assert agent.total_steps > 10
    assert len(agent.learn(episodes=3).returns) == 3


def test_memory_does_not_follow_the_steps():
    agent = td.Sarsa("tdkit/AccessControl-v0", lam=0.5)
    agent.learn(steps=10)
    tracemalloc.start()
    agent.learn(steps=3_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.usefixtures("interpreted")
def test_global_random_state_is_left_alone():
    before = random.getstate(), pickle.dumps(np.random.get_state())
    for env in ("FrozenLake-v1", in_python("FrozenLake-v1")):
        agent = td.Sarsa(env)
        agent.learn(episodes=3)
        td.evaluate(agent, 3)
    assert (random.getstate(), pickle.dumps(np.random.get_state())) == before


@pytest.mark.parametrize("make", [gymnasium.make, in_python])
def test_evaluating_and_pickling_do_not_disturb_a_run(make):
    whole, split = (td.Sarsa(make("FrozenLake-v1"), initial_value=1.0, seed=0) for _ in range(2))
    whole.learn(steps=300)
    split.learn(steps=101)
    first, second = (td.evaluate(split, 5, seed=1).lengths for _ in range(2))
    split.learn(steps=99)
    split = pickle.loads(pickle.dumps(split))
    split.learn(steps=100)
    assert_array_equal(split.q, whole.q)
    assert_array_equal(first, second)


@pytest.mark.usefixtures("interpreted")
def test_two_learners_can_share_an_environment():
    env = in_python("CliffWalking-v1")
    agents = [td.QLearning(env, alpha=1.0, gamma=0.9, epsilon=1.0, seed=seed) for seed in (0, 1)]
    for _ in range(100):
        for agent in agents:
            agent.learn(steps=20)
    # In a world without chance, only a false transition can take a value below the optimal one.
    assert (agents[0].q >= td.solve("CliffWalking-v1", gamma=0.9).q - 1e-6)[:37].all()


@pytest.mark.usefixtures("interpreted")
def test_a_bad_reward_from_an_environment_is_named():
    env = gymnasium.wrappers.TransformReward(gymnasium.make("CliffWalking-v1"), lambda reward: np.nan)
    agent = td.Sarsa(env)
    with pytest.raises(ValueError, match="reward must be a finite number"):
        agent.learn(steps=5)
    assert not agent.q.any()


def test_evaluate_agrees_with_dynamic_programming():
    agent = td.Sarsa("FrozenLake-v1", seed=0)
    agent.learn(episodes=5000)
    best = td.solve("FrozenLake-v1")
    for policy, played in [
        (agent, td.evaluate(agent, 20_000, seed=0)),
        (agent.policy(explore=True), td.evaluate(agent, 20_000, seed=0, explore=True)),
        (best, td.evaluate(best, 20_000, env="FrozenLake-v1", seed=0)),
    ]:
        exact = td.solve("FrozenLake-v1", gamma=1.0, horizon=100, policy=policy).start_value
        assert abs(played.mean - exact) < 4 * played.standard_error


@pytest.mark.usefixtures("interpreted")
def test_every_form_of_policy_is_the_same_policy():
    agent = td.QLearning("CliffWalking-v1", initial_value=np.random.default_rng(0).random((48, 4)))
    actions = agent.q.argmax(axis=1)
    forms = [agent, actions, np.eye(4)[actions], lambda s: actions[s], lambda s: np.eye(4)[actions[s]]]
    critics = [td.TD("CliffWalking-v1", policy=form, seed=0) for form in forms]
    agent.weights = -agent.q  # a critic holds a snapshot
    for critic in critics:
        critic.learn(steps=50)
    assert critics[1].v.any()
    for critic in critics:
        assert_array_equal(critic.v, critics[1].v)
        assert critic.act(36) == actions[36]


@pytest.mark.usefixtures("interpreted")
def test_policies_on_continuous_states():
    def pump(observation):
        return 2 if observation[1] >= 0 else 0

    critic = td.TD("MountainCar-v0", policy=pump, gamma=1.0, lam=0.9, seed=0)
    history = critic.learn(episodes=3)
    assert (history.compiled, history.truncated.any()) == (False, False)
    agent = td.Sarsa("MountainCar-v0", seed=0)
    agent.learn(steps=200)
    snapshot, here = agent.policy(), [-0.5, 0.0]
    assert snapshot(here).argmax() == agent.act(here)
    assert td.TD("MountainCar-v0", policy=agent, behavior="uniform").learn(steps=20).compiled
    with pytest.raises(ValueError, match="never does"):
        td.TD("MountainCar-v0", policy="uniform", behavior=pump).learn(steps=5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: td.Sarsa("Taxi-v9"), "Taxi-v4"),
        (lambda: td.Sarsa("Pendulum-v1"), "continuous action"),
        (lambda: td.Sarsa(td.Spaces(10**11, 4)), "too large"),
        (lambda: td.Sarsa(td.Spaces(4)), "chooses actions"),
        (lambda: td.Sarsa(td.Spaces(4, 2)).learn(steps=1), "no environment"),
        (lambda: td.Sarsa(td.Spaces(4, 2)).step(0.0, 1), "start"),
        (lambda: td.Sarsa("Taxi-v4").learn(steps=1, episodes=1), "exactly one"),
        (lambda: td.Sarsa("Taxi-v4", lamda=0.5), "Did you mean 'lam'"),
        (lambda: td.Sarsa("Taxi-v4", alpha=-1), "alpha"),
        (lambda: td.Sarsa("Taxi-v4", alpha=np.ones(3)), "alpha"),
        (lambda: td.Sarsa("Taxi-v4", alpha="swift"), "linear prediction"),
        (lambda: td.Sarsa("Taxi-v4", epsilon=0.1, temperature=1), "one of them"),
        (lambda: td.Sarsa("Taxi-v4", n=3, lam=0.5), "n=3 does not combine with lam"),
        (lambda: td.Sarsa("Taxi-v4", trace="dutch", alpha=td.schedules.VisitCount()), "dutch"),
        (lambda: td.TD("Taxi-v4", trace="dutch", update="episode"), "dutch"),
        (lambda: td.TD("Taxi-v4", alpha="swift", n=2), "n="),
        (lambda: td.TD("Taxi-v4", policy=np.full((500, 6), 0.2)), "sum to 1"),
        (lambda: td.TD("Taxi-v4", policy="uniform", behavior=[0] * 500), "never does"),
        (lambda: td.TD("Taxi-v4", policy=lambda state: random.randrange(6)), "two answers"),
        (lambda: td.MonteCarlo("MountainCar-v0", visit="first"), "visit='first'"),
        (
            lambda: td.MonteCarloControl(in_python("Taxi-v4"), exploring_starts=True).learn(steps=1),
            "set the state",
        ),
        (lambda: td.LSTD("Taxi-v4", alpha=0.1), "no step size"),
        (lambda: td.LSTD("Acrobot-v1"), "too large"),
        (lambda: td.Sarsa("MountainCar-v0").q, "no table"),
        (lambda: td.evaluate(td.Sarsa("Taxi-v4"), env="FrozenLake-v1"), "observation space"),
    ],
)
def test_bad_input_is_refused_by_name(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_auto_alpha_lasts_until_distant_rewards_have_arrived():
    critic = td.TD("Taxi-v4", seed=0)
    critic.learn(steps=10_000_000)
    standing = td.assess(critic)
    assert standing.reached == pytest.approx(standing.best, rel=0.02)


@pytest.mark.usefixtures("interpreted")
def test_limits_misspellings_and_critics_as_policies():
    agent = td.Sarsa("Taxi-v4", gamma=np.array(0.9))
    assert td.evaluate(agent, 1, max_episode_steps=300).lengths == [300]
    with pytest.raises(AttributeError, match="Did you mean 'epsilon'"):
        agent.epsilion = 0
    critic = td.TD("FrozenLake-v1", policy=lambda state: 1)
    assert (
        td.TD("FrozenLake-v1", policy=critic).act(0)
        == td.solve("FrozenLake-v1", policy=critic).policy[0].argmax()
        == 1
    )
