"""`score="greedy"`: a run is judged by the policy that it ends with."""

import json

import gymnasium
import numpy as np
import pytest

import tdkit as td
from tdkit.envs.problem import Problem
from tdkit.planning.following import expected_return

CLIFF = {"gamma": 1.0, "alpha": 0.5, "episodes": 500, "seeds": 20, "workers": 1}


def test_on_the_cliff_q_learning_wins_though_it_explores_worse(tmp_path):
    methods = [td.Sarsa, td.QLearning]
    results = td.sweep(methods, "CliffWalking-v1", score="greedy", out=tmp_path / "runs", **CLIFF)
    assert results.best()[["algorithm", "score"]].tolist() == ["QLearning", -13.0]
    assert td.load(tmp_path / "runs").scores.tolist() == results.scores.tolist()
    for row in results.runs.itertuples():
        agent = getattr(td, row.algorithm)("CliffWalking-v1", gamma=1.0, alpha=0.5, seed=row.seed)
        agent.learn(episodes=500)
        assert td.solve("CliffWalking-v1", gamma=1.0, horizon=100, policy=agent).start_value == max(
            row.score, -100
        )
    exploring = td.sweep(methods, "CliffWalking-v1", **CLIFF)
    assert exploring.best()["algorithm"] == "Sarsa"
    assert np.array_equal(exploring.curves, results.curves)
    with pytest.raises(ValueError, match="score"):
        td.sweep(methods, "CliffWalking-v1", out=tmp_path / "runs", **CLIFF)


def test_from_the_command_line(run):
    line = (
        "sweep CliffWalking-v1 --algorithm sarsa,q-learning --gamma 1 --alpha 0.5 --episodes 500 --workers 1"
    )
    status, out, _ = run(f"{line} --score greedy --json")
    result = json.loads(out)
    assert (status, result["score"], result["best"]["score"]) == (0, "greedy", -13)


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Taxi-v4", "Blackjack-v1", "CliffWalkingSlippery-v1"])
def test_following_a_policy_agrees_with_solving_for_it(env, interpreted):
    problem = Problem(env)
    actions = td.solve(problem, gamma=0.9).policy
    actions[::7] = 0
    exact = td.solve(problem, gamma=1.0, horizon=30, policy=actions).start_value
    assert expected_return(problem.model(), actions, 30) == pytest.approx(exact, rel=1e-12)


@pytest.mark.usefixtures("interpreted")
class TestInterpreted:
    @pytest.mark.parametrize(
        "env",
        ["CartPole-v1", lambda: gymnasium.Wrapper(gymnasium.make("CartPole-v1"))],
        ids=["twin", "python"],
    )
    def test_with_no_model_a_score_is_that_of_the_same_run_alone(self, env, monkeypatch):
        monkeypatch.setattr("tdkit.learners.watching.greedy.EPISODES", {True: 4, False: 3})
        results = td.sweep(td.Sarsa, env, steps=60, seeds=3, score="greedy", workers=1)
        for seed, score in zip(results.seeds, results.scores[0], strict=True):
            assert td.Sarsa(env, seed=seed).learn(steps=60, every=60).checks.greedy_return.iloc[-1] == score

    def test_a_task_that_never_ends_is_scored_by_the_reward_per_step(self):
        stay_or_swap = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
        env = td.MDP(stay_or_swap, [[0, 0], [3, 0]], start=0)
        results = td.sweep(td.QLearning, env, steps=300, seeds=2, epsilon=1.0, score="greedy", workers=1)
        assert results.scores == pytest.approx(3)
        assert results.curves.mean() < 2

    def test_a_predictor_is_refused(self):
        with pytest.raises(ValueError, match="learns no policy"):
            td.sweep(td.TD, "FrozenLake-v1", episodes=1, score="greedy")
