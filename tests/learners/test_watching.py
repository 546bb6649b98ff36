"""`learn` with checks, a callback or a log, and with no budget."""

import itertools
import threading

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete
from numpy.testing import assert_array_equal
from tensorboardX.proto.event_pb2 import Event

import tdkit as td
from tdkit.core import progress
from tdkit.experience import td_errors
from tdkit.learners.watching import settling
from tdkit.learners.watching.greedy import GreedyReturn, Score


class Lottery(gymnasium.Env):
    """Draws from NumPy's global generator, as many people's environments do."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def reset(self, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, action + np.random.random(), self.steps == 7, False, {}


class Uncopyable(Lottery):
    def __init__(self):
        self.device = threading.Lock()


@pytest.mark.parametrize("make", [lambda: "Taxi-v4", lambda: "MountainCar-v0", Lottery, Uncopyable])
@pytest.mark.parametrize("budget", [{"steps": 1050}, {"episodes": 6}], ids=str)
def test_watching_never_changes_what_is_learned(make, budget):
    runs = []
    for watching in ({}, {"every": 20 if "episodes" in budget else 100, "callback": lambda *_: None}):
        np.random.seed(0)
        agent = td.Sarsa(make(), seed=0)
        runs.append((agent.learn(**budget, **watching, record_td_errors=True), agent.weights))
    (plain, weights), (watched, watched_weights) = runs
    assert_array_equal(watched_weights, weights)
    assert_array_equal(watched.returns, plain.returns)
    assert_array_equal(watched.td_errors, plain.td_errors)
    every = watching["every"]
    assert watched.checks.steps.tolist() == list(range(every, plain.steps + 1, every))
    assert watched.checks.greedy_return.isna().all() == (make is Uncopyable)
    assert plain.checks.empty


def test_a_check_holds_the_exact_greedy_return_where_the_model_is_known():
    agent, assessed = td.Sarsa("Taxi-v4", seed=0), []
    history = agent.learn(steps=90_000, every=30_000, callback=lambda a, _: assessed.append(td.assess(a)))
    assert history.checks.greedy_return.tolist() == pytest.approx(
        [standing.reached for standing in assessed], rel=1e-10
    )


def test_a_callback_sees_the_run_so_far_and_stops_it_with_true():
    agent = td.Sarsa("Taxi-v4", seed=0)
    history = agent.learn(
        steps=10**9, every=500, callback=lambda _, so_far: np.int64(len(so_far.checks)) == 3
    )
    assert (history.steps, agent.total_steps, history.stopped) == (1500, 1500, "The callback stopped it.")
    assert agent.learn(steps=1000, callback=lambda *_: "anything else").steps == 1000


def test_histories_join_and_become_frames():
    whole, split = (td.Sarsa("Taxi-v4", seed=0) for _ in range(2))
    truth = td.solve("Taxi-v4", gamma=0.99).v
    expected = whole.learn(steps=3000, every=1000, truth=truth)
    first = split.learn(steps=1000, every=1000)
    joined = first + split.learn(steps=2000, every=1000, truth=truth)
    frame = expected.to_frame()
    frame.loc[: len(first.returns) - 1, "error"] = np.nan
    pd.testing.assert_frame_equal(joined.to_frame(), frame)
    pd.testing.assert_frame_equal(joined.checks, expected.checks)
    assert list(frame) == ["return", "length", "truncated", "error"]
    assert joined.steps == 3000


def test_a_log_holds_every_check_and_episode_of_each_run(tmp_path):

    agent, folder = td.Sarsa("Taxi-v4", seed=0), tmp_path / "runs" / "taxi"
    history = agent.learn(steps=2500, every=1000, log=folder) + agent.learn(steps=1000, every=500, log=folder)
    pd.testing.assert_frame_equal(pd.read_csv(folder / "checks.csv"), history.checks)
    assert_array_equal(pd.read_csv(folder / "episodes.csv"), history.to_frame())
    data, steps = b"".join(path.read_bytes() for path in sorted(folder.glob("events.*"))), []
    while data:  # each record is a length, a checksum, an event and a checksum
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        steps += [event.step for value in event.summary.value if value.tag == "greedy_return"]
    assert steps == [1000, 2000, 3000, 3500]


def test_a_sample_of_td_errors_is_every_so_many(monkeypatch):
    monkeypatch.setattr(td_errors, "SAMPLE", 1000)
    whole, sample = (
        td.Sarsa("Taxi-v4", seed=0).learn(steps=7001, record_td_errors=record).td_errors
        for record in (True, "sample")
    )
    assert_array_equal(sample, whole[::8])


def test_the_bar_shows_the_recent_return(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    history = td.Sarsa("Taxi-v4", seed=0).learn(episodes=300)
    assert f"recent return {history.returns[-100:].mean():.4g}" in capsys.readouterr().err


def test_with_no_budget_it_stops_at_the_optimum():
    agent = td.QLearning("CliffWalking-v1", seed=0)
    history = agent.learn()
    assert td.evaluate(agent).mean == -13
    assert history.stopped.startswith("The greedy return is the best possible.")


def test_with_no_budget_the_best_policy_is_kept_whether_or_not_it_is_watched():
    plain, watched = (td.Sarsa("MountainCar-v0", alpha=0.06, seed=0) for _ in range(2))
    for agent in (plain, watched):
        agent.usual_steps = lambda: 5000
    history = plain.learn()
    watched.learn(every=70_000)
    assert_array_equal(watched.weights, plain.weights)
    best = history.checks.loc[history.checks.greedy_return.idxmax()]
    assert plain.total_steps == best.steps < history.steps
    assert plain.learn(steps=1, every=1).checks.greedy_return[0] == pytest.approx(best.greedy_return, abs=2)


class Arms(gymnasium.Env):
    """One step: the last of four actions is the best, by a fifth of the noise. It counts all its steps."""

    observation_space, action_space, ends, steps = Discrete(1), Discrete(4), True, 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        Arms.steps += 1
        return 0, 0.2 * action + self.np_random.normal(size=4)[action], self.ends, False, {}


def hurried(agent, usual_steps):
    agent.usual_steps = lambda: usual_steps
    return agent


def test_a_policy_that_was_lucky_in_its_measurement_is_not_kept():
    agent = td.Sarsa(Arms(), seed=0, initial_value=[[0, 0, 1, 0]])
    greedy = GreedyReturn(agent)
    greedy.measure = lambda: Score(5.0 if agent.total_steps == 0 else 0.6, 0.2)
    judge = settling.Settling(agent, greedy)
    agent.learn(steps=1)
    agent.weights = [[0, 0, 0, 1]]
    judge.check(1)
    said = judge.keep_best(steps=20_000)
    assert agent.act(0) == 3
    assert float(said.split()[-1].rstrip(".")) == pytest.approx(0.6, abs=0.07)


def test_a_second_run_with_no_budget_counts_what_the_first_gained():
    np.random.seed(0)
    agent = hurried(td.Sarsa(Lottery(), seed=0), 200)
    for _ in range(2):
        history = agent.learn()
        assert "settled" in history.stopped
        assert history.steps < 2000  # the cap is 10,000


def test_few_episodes_are_measured_if_they_never_end():
    env, Arms.steps = Arms(), 0
    env.ends = False
    checks = td.Sarsa(env, seed=0, initial_value=[[0, 0, 0, 9]]).learn(steps=1, every=1).checks
    assert Arms.steps <= 20_010
    assert checks.greedy_return[0] == pytest.approx(0.6 * 10_000, rel=0.05)


def test_the_best_policy_outlives_a_change_of_alpha_and_divergence():
    def ruin(agent, history):
        if history.steps == 600:
            agent.alpha = 1e6

    np.random.seed(0)
    agent = hurried(td.Sarsa(Lottery(), seed=0), 2000)
    with pytest.raises(td.DivergenceError, match="best policy"):
        agent.learn(every=600, callback=ruin)
    assert (agent.act(0), agent.alpha) == (1, "auto")
    agent.learn(steps=500)


SMALL = {"network": (4,), "batch_size": 4}


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("method", "env", "options"),
    [
        (td.DQN, "FrozenLake-v1", SMALL | {"warmup": 10, "buffer": 30, "train_every": 3}),
        (td.SAC, "Pendulum-v1", SMALL | {"warmup": 10, "buffer": 30, "train_every": 3}),
        (td.PPO, "CartPole-v1", SMALL | {"rollout_steps": 16, "epochs": 1}),
        (td.PrioritizedSweeping, "CliffWalking-v1", {}),
        (td.DynaQ, "CliffWalking-v1", {}),
        (td.QLearning, "CliffWalking-v1", {"replays": 2, "buffer": 30}),
    ],
)
def test_a_learner_that_goes_back_learns_the_same_again(method, env, options):
    agent = method(env, seed=0, **options)
    states = td.record("uniform", env, steps=9, seed=0)["observations"] if env != "Pendulum-v1" else np.eye(3)
    agent.learn(steps=21)
    values = []
    for _ in range(2):
        checkpoint = settling.Checkpoint.of(agent)
        agent.learn(steps=30)
        values.append(agent.values(states))
        checkpoint.restore(agent)
    assert_array_equal(*values)


def jittery():
    """A plateau on which every other measurement is a record."""
    checks = itertools.count()

    def curve(steps):
        check = next(checks)
        return min(steps, 100) + 0.2 * check + 5 * (-1) ** check

    return curve


class Scripted:
    """Stands in for a learner and its greedy return, which is a given function of the steps."""

    best_possible, total_steps, _options = None, 0, ()

    def __init__(self, curve, threshold=None):
        self.curve, self.reward_threshold = curve, threshold
        self.problem = self.env = self.spec = self

    def usual_steps(self):
        return 1000

    def measure(self):
        return Score(self.curve(self.total_steps))

    before_learning = measure

    def _state(self):
        return {}

    def run(self):
        judge = settling.Settling(self, self)
        while True:
            self.total_steps = judge.due
            if reason := judge.check(self.total_steps):
                return self.total_steps, reason


@pytest.mark.parametrize(
    ("curve", "threshold", "least", "most", "reason"),
    [
        (lambda t: min(t, 100), None, 1000, 1100, "settled"),
        (lambda t: float(t > 10_000), None, 30_000, 37_000, "settled"),
        (lambda t: 1 + 9 * (t > 5000) if t else 0, 10, 15_000, 19_000, "settled"),
        (jittery(), None, 1000, 1100, "settled"),
        (lambda t: 100 + t / 1000 if t else 0, 90, 1000, 1100, "settled"),
        (lambda t: 0.0, None, 50_000, 50_000, "never rose"),
        (lambda t: t, None, 50_000, 50_000, "still rising"),
        (lambda t: min(t, 100), 200, 50_000, 50_000, "threshold of 200"),
    ],
    ids=[
        "quick",
        "a long flat start",
        "a plateau below the threshold",
        "jitter",
        "a creep above the threshold",
        "flat",
        "rising",
        "short",
    ],
)
def test_when_a_run_with_no_budget_stops(curve, threshold, least, most, reason):
    steps, said = Scripted(curve, threshold).run()
    assert least <= steps <= most
    assert reason in said


@pytest.mark.parametrize("bad", [{"every": 0}, {"every": 0.5}, {"callback": 3}, {"episodes": 1}])
def test_bad_arguments_are_refused_before_anything_is_learned(bad):
    agent = td.Sarsa("Taxi-v4")
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        agent.learn(steps=10, **bad)
    assert agent.total_steps == 0


def test_a_prediction_needs_a_budget():
    with pytest.raises(ValueError, match="episodes= and steps="):
        td.TD("tdkit/RandomWalk-v0").learn()
