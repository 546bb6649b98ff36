import math

import numpy as np
import pandas as pd
import pytest
from offline_problems import Wear, bandit, random_problem
from scipy import stats

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")


def test_intervals_cover_and_are_no_wider_than_they_need_be():
    errors = []
    for seed in range(60):
        problem, gamma = random_problem(seed, states=4, actions=2), [0.9, 1.0][seed % 2]
        policy = np.random.default_rng(seed).dirichlet([0.3, 0.3], 5)
        log = td.record("uniform", problem, steps=1000, max_episode_steps=6, seed=seed)
        guess = td.estimate(policy, log, gamma=gamma)
        true = td.solve(problem, gamma=gamma, policy=policy).start_value
        errors.append(abs(guess.value - true) / (guess.high - guess.value))
    assert np.mean(np.array(errors) < 1) >= 0.9
    assert np.median(errors) > 0.2  # an exact interval gives 0.34


def test_one_action_of_a_bandit_gets_students_interval():
    rewards = np.random.default_rng(0).normal(3, 2, 2000)
    guess = td.estimate([1], bandit({0: np.zeros(500), 1: rewards}))
    low, high = stats.ttest_1samp(rewards, 0).confidence_interval()
    assert (guess.value, guess.logged) == pytest.approx((rewards.mean(), 0.8 * rewards.mean()))
    assert guess.high - guess.low == pytest.approx(high - low, rel=0.02)


def test_least_squares_on_one_hot_features_agrees_with_the_table():
    problem = random_problem(1)
    log = td.record("uniform", problem, steps=5000, max_episode_steps=5, seed=0)
    best = td.solve(problem, gamma=0.9)
    table, linear = (
        td.estimate(best, log, gamma=0.9, features=f) for f in (None, td.features.Table(np.eye(9)))
    )
    assert (linear.value, linear.low, linear.high) == pytest.approx(
        (table.value, table.low, table.high), abs=0.01
    )
    # The log's own value counts what the time limit cut off.
    assert table.logged == pytest.approx(td.solve(problem, gamma=0.9, policy="uniform").start_value, abs=0.25)


def test_a_function_on_a_box_is_estimated():
    def replace_when_worn(wear):
        return int(wear[0] > 5)

    played = td.evaluate(replace_when_worn, 1500, env=Wear(), seed=0)
    guess = td.estimate(replace_when_worn, td.record("uniform", Wear(), steps=8000, seed=1), gamma=1.0)
    assert guess.logged < guess.low < played.mean < guess.high < guess.low + 50


def test_what_the_log_does_not_show_widens_the_interval_by_all_that_is_at_stake():
    log = bandit({0: np.tile([0.0, 1.0], 5000)})
    guess = td.estimate([[0.8, 0.2]], log)
    assert (guess.unsupported, guess.value) == pytest.approx((0.2, 0.5))
    assert (guess.low, guess.high) == pytest.approx((0.4, 0.6), abs=0.01)


@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_a_policy_that_leaves_the_log_cannot_be_judged(gamma):
    best = td.solve("CliffWalking-v1", gamma=gamma)
    log = td.record(best, "CliffWalking-v1", episodes=50, seed=0)
    guess = td.estimate(best, log, gamma=gamma)
    assert (guess.value, guess.logged, guess.unsupported) == pytest.approx((best.start_value,) * 2 + (0,))
    astray = best.policy.copy()
    astray[24] = 0
    guess = td.estimate(astray, log, gamma=gamma)
    assert (guess.low, guess.high, guess.unsupported > 0.8) == (-math.inf, math.inf, True)
    assert "cannot judge" in str(guess)


def test_a_policy_that_never_ends_has_no_undiscounted_estimate():
    log = td.record("uniform", "CliffWalking-v1", episodes=3, max_episode_steps=20_000, seed=0)
    assert td.estimate(np.zeros(48, int), log, gamma=1.0).high == math.inf
    assert td.estimate(np.zeros(48, int), log, gamma=0.9).value == pytest.approx(-10)


@pytest.mark.parametrize("rewards", [{0: [1.0]}, {0: [1.0], 1: [2.0]}, {0: [0.0] * 50}])
def test_a_log_that_shows_no_spread_gives_no_interval(rewards):
    assert td.estimate([0], bandit(rewards)).high == math.inf


def test_a_few_equal_outcomes_leave_room_for_another():
    assert td.estimate([0], bandit({0: [1.0] * 10})).low < 0.8


def test_an_agent_brings_its_spaces_and_its_discount():
    agent = td.QLearning("CliffWalking-v1", gamma=0.5, seed=0)
    log = td.record(agent, "CliffWalking-v1", steps=300, max_episode_steps=30, explore=True, seed=0)
    assert set(log["behavior_probs"].round(6)) == {0.25}  # all its actions tie
    assert td.estimate(agent, log).value == pytest.approx(-2)
    with pytest.raises(ValueError, match="observation space"):
        td.estimate(agent, log, spaces="FrozenLake-v1")


def endless_problem():
    random = np.random.default_rng(0)
    return td.MDP(random.dirichlet(np.ones(3), (3, 2)), random.normal(size=(3, 2)), start=0)


def test_one_long_run_can_judge_a_policy():
    problem, errors = endless_problem(), []
    best = td.solve(problem, gamma=0.9)
    usual = td.solve(problem, gamma=0.9, policy="uniform").start_value
    for seed in range(20):
        guess = td.estimate(best, td.record("uniform", problem, steps=500, seed=seed), gamma=0.9)
        errors.append(abs(guess.value - best.start_value) / (guess.high - guess.value))
        assert guess.logged == pytest.approx(usual, abs=1)
    assert np.mean(np.array(errors) < 1) >= 0.9
    assert np.median(errors) > 0.1


def test_the_start_of_a_long_run_judges_the_policy_and_does_not_choose_it():
    problem = endless_problem()
    log = td.record("uniform", problem, steps=2000, seed=0)
    agent = td.FittedQ(problem, gamma=0.9, seed=0).fit(log)
    guess = agent.estimate_
    assert guess.logged < guess.low < td.solve(problem, gamma=0.9, policy=agent).start_value < guess.high
    log["rewards"][:400] += 100
    shifted = td.FittedQ(problem, gamma=0.9, seed=0).fit(log)
    assert (shifted.q == agent.q).all()
    assert shifted.estimate_.value == pytest.approx(guess.value + 1000)


def test_a_policy_is_not_flattered_by_the_log_that_chose_it(tmp_path):
    random = np.random.default_rng(0)
    log = bandit({action: random.normal(size=50) for action in range(40)})  # every action is worth 0
    td.FittedQ(td.Spaces(1, 40), seed=0).fit(log).save(tmp_path / "agent.td")
    agent = td.load(tmp_path / "agent.td")
    assert td.estimate(agent, pd.DataFrame(log)) == agent.estimate_
    assert td.estimate(agent, log | {"rewards": random.normal(size=2000)}).episodes == 2000
    with pytest.raises(ValueError, match="flatter"):
        td.estimate(td.FittedQ(td.Spaces(1, 40), holdout=0).fit(log), log)
