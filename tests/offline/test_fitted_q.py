import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from offline_problems import Wear, bandit, random_problem

import tdkit as td

pytestmark = pytest.mark.usefixtures("interpreted")
LINE = td.Spaces(Box(-np.inf, np.inf, (1,)), 2)


def every_pair(env, **options):
    """A deterministic problem's transitions, once each and in no order."""
    table = gymnasium.make(env, **options).unwrapped.P
    rows = [(s, a, *table[s][a][0][1:]) for s in table for a in table[s]]
    names = "observations", "actions", "next_observations", "rewards", "terminated"
    return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.fixture(scope="module")
def wear_log():
    return td.record("uniform", Wear(), steps=4000, seed=0)


@pytest.mark.parametrize("gamma", [0.0, 0.9, 1.0])
def test_a_deterministic_problem_is_solved_exactly_from_unordered_rows(gamma):
    agent = td.FittedQ(td.Spaces(48, 4), gamma=gamma).fit(every_pair("CliffWalking-v1"))
    exact = td.solve("CliffWalking-v1", gamma=gamma)
    np.testing.assert_allclose(agent.q[exact.reachable], exact.q[exact.reachable], atol=1e-7)
    with pytest.raises(ValueError, match="do not follow one another: row 2 "):
        _ = agent.estimate_


def test_with_no_discount_getting_on_beats_going_round_in_circles():
    env = gymnasium.make("FrozenLake-v1", is_slippery=False)
    agent = td.FittedQ(env, gamma=1.0).fit(every_pair("FrozenLake-v1", is_slippery=False))
    assert td.evaluate(agent, episodes=1).mean == 1


@pytest.mark.parametrize("features", [None, td.features.Table(np.eye(7))])
def test_plenty_of_data_gives_the_exact_answer_although_episodes_are_cut(features):
    problem = random_problem(0, states=6, actions=2)
    log = td.record("uniform", problem, steps=30_000, max_episode_steps=4, seed=0)
    agent = td.FittedQ(problem, gamma=0.9, features=features, seed=0).fit(log)
    exact = td.solve(problem, gamma=0.9)
    np.testing.assert_allclose(agent.q[:6], exact.q[:6], atol=0.03 * np.ptp(exact.q))
    assert td.assess(agent).reached == pytest.approx(td.solve(problem, gamma=1.0, policy=exact).start_value)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("lucky", [[50.0], [0.7] * 8])
def test_a_lucky_rare_action_is_not_trusted(scale, lucky):
    log = bandit({1: scale * np.tile([-0.5, 1.5], 200), 2: scale * np.array(lucky)})
    agent = td.FittedQ(td.Spaces(2, 3), holdout=0).fit(log)
    assert agent.act(0) == agent.policy()[0].argmax() == agent.q[0].argmax() == 1
    assert agent.act(1) == 1  # a state that the log does not show gets its commonest action
    assert [agent.act(0, mask) for mask in ([1, 0, 1], [1, 0, 0])] == [2, 0]
    assert td.FittedQ(td.Spaces(2, 3), holdout=0, caution=0).fit(log).act(0) == 2


@pytest.mark.parametrize(("rows", "doubt"), [(4, 4**-0.5 - 20**-0.5), (40, 0)])
def test_a_state_costs_until_it_is_well_known(rows, doubt):
    rewards = np.random.default_rng(0).normal(size=rows)
    agent = td.FittedQ(td.Spaces(1, 1), holdout=0).fit(bandit({0: rewards}))
    assert agent.value(0) == pytest.approx(rewards.mean() - 1.5 * rewards.std(ddof=1) * doubt)


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_on_a_box_an_action_is_trusted_only_where_the_log_shows_it(model):
    x = np.linspace(0, 1, 1000)[:, None]
    actions = (x[:, 0] < 0.4) & (np.arange(1000) % 2 == 0)
    log = {"observations": x, "actions": actions, "rewards": actions, "next_observations": x}
    agent = td.FittedQ(LINE, model=model, seed=0).fit(log | {"terminated": np.ones(1000)})
    assert (agent.act([0.2]), agent.act([0.8])) == (1, 0)


def test_the_estimate_is_not_flattered_by_the_choice():
    random = np.random.default_rng(0)
    held_out = []
    for seed in range(30):
        log = bandit({action: random.normal(size=40) for action in range(50)})
        held_out.append(td.FittedQ(td.Spaces(1, 50), holdout=0.5, seed=seed).fit(log).estimate_)
    assert abs(np.mean([guess.value for guess in held_out])) < 0.12
    assert sum(guess.low < 0 < guess.high for guess in held_out) >= 28


def test_a_loop_that_pays_by_chance_does_not_stop_a_fit_without_discount():
    log = {"observations": [0, 0, 1], "actions": [0, 1, 0], "rewards": [1, 0, 1]}
    log |= {"next_observations": [0, 1, 1], "terminated": [0, 0, 1]}
    assert np.isfinite(td.FittedQ(td.Spaces(2, 2), gamma=1.0).fit(log).v).all()


def test_masks_apply_to_targets_and_may_differ_between_visits():
    log = {"observations": [0, 1, 0, 1], "actions": [0, 0, 0, 1], "rewards": [0, 1, 0, 5]}
    log |= {"next_observations": [1, 0, 1, 0], "terminated": [0, 1, 0, 1]}
    masks = {"next_masks": [[1, 0], [1, 1], [1, 1], [1, 1]]}
    agent = td.FittedQ(td.Spaces(2, 2), gamma=1.0, mask_actions=True, caution=0)
    assert agent.fit(log | masks).q[0, 0] == pytest.approx((1 + 5) / 2)
    another = {name: 2 * column for name, column in (log | masks).items()}
    assert td.estimate(agent, another).value == pytest.approx((1 + 5) / 2)
    assert agent.policy()(1, [1, 0]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="needs mask="):
        agent.act(1)
    with pytest.raises(ValueError, match="needs next_masks"):
        agent.fit(log)


def test_a_huge_space_costs_only_what_the_log_shows():
    log = bandit({0: [0.0] * 9, 1: [1.0] * 9}) | {"observations": np.full(18, 10**11)}
    assert td.FittedQ(td.Spaces(10**12, 2)).fit(log).act(10**11) == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "trees", "iterations": 2},
        {"features": td.features.Tiles(2, 6, low=0, high=20)},
        {"features": lambda wear: [wear[0], wear[0] ** 2]},
    ],
    ids=["bumps", "trees", "tiles", "function"],
)
def test_a_box_is_learned_and_saved(options, wear_log, tmp_path):
    log = {name: column[:600] for name, column in wear_log.items()} if "model" in options else wear_log
    agent = td.FittedQ(LINE, gamma=1.0, seed=0, **options).fit(log)
    assert (agent.act([1.0]), agent.act([8.0])) == (0, 1)
    assert (
        td.evaluate(agent, 20, env=Wear(), seed=0).mean > td.evaluate("uniform", 20, env=Wear(), seed=0).mean
    )
    agent.save(tmp_path / "agent.td")
    twins = [td.load(tmp_path / "agent.td", features=options.get("features")), copy.copy(agent)]
    for twin in twins:
        assert twin.estimate_ == agent.estimate_
        np.testing.assert_array_equal(twin.values([[1.0], [8.0]]), agent.values([[1.0], [8.0]]))


def test_cart_pole_is_balanced_from_random_play():
    log = td.record("uniform", "CartPole-v1", steps=20_000, seed=7)
    agent = td.FittedQ("CartPole-v1", seed=7).fit(log)
    assert td.evaluate(agent, episodes=3, seed=0).mean >= 400


def test_a_table_is_saved_repeated_and_taken_as_a_policy(tmp_path):
    log = td.record("uniform", "FrozenLake-v1", episodes=1500, seed=0)
    agent = td.FittedQ("FrozenLake-v1", seed=0).fit(log)
    agent.save(tmp_path / "agent.td")
    again = td.FittedQ("FrozenLake-v1", **agent.options).fit(log)
    for twin in (td.load(tmp_path / "agent.td"), pickle.loads(pickle.dumps(agent)), again):
        assert twin.estimate_ == agent.estimate_
        np.testing.assert_array_equal(twin.q, agent.q)
    np.testing.assert_array_equal(td.TD("FrozenLake-v1", policy=agent).policy, agent.policy())
    assert td.solve("FrozenLake-v1", policy=agent).start_value > 5 * agent.estimate_.logged


def test_misuse_is_named_and_leaves_the_agent_as_it_was():
    agent, log = td.FittedQ(td.Spaces(1, 2), gamma=1.0), bandit({0: [0.0], 1: [1.0]})
    with pytest.raises(ValueError, match="call fit"):
        agent.act(0)
    with pytest.raises(ValueError, match="learns from a log"):
        agent.learn(steps=1)
    agent.fit(log)
    with pytest.raises(ValueError, match="2 episodes leaves none"):
        _ = agent.estimate_
    with pytest.raises(ValueError, match="No episode of the log terminates"):
        agent.fit(log | {"terminated": [0, 0]})
    assert agent.act(0) == 1
