import pickle
import sys
import threading
import tracemalloc
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky.backend.reduction import dumps

import tdkit as td
from tdkit.experience import driver
from tdkit.experiments.sweep import pools, scheduling
from tdkit.experiments.sweep.source import EnvSource
from tdkit.learners.method import Method

# These few kinds of learner and environment are those of the published figures, so they compile once.
CLIFF = {"env": "CliffWalking-v1", "gamma": 1.0}
WALK = {"env": "tdkit/RandomWalk19-v0", "gamma": 1.0, "truth": True}


def coin(fails_on=()):
    """A Python environment that remembers how often it was reset."""

    class Coin(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
        resets = 0

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.resets += 1
            if seed is not None and seed % 3 in fails_on:
                raise RuntimeError("the coin rolled away")
            return 0, {}

        def step(self, action):
            return 0, self.np_random.normal(action) + self.resets, True, False, {}

    return Coin()


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.runs, second.runs, check_exact=True)
    assert first.curves.tobytes() == second.curves.tobytes()
    assert first.deviations.tobytes() == second.deviations.tobytes()


def test_a_row_can_be_run_again_alone():
    grid = {"alpha": [0.1, 0.5], "epsilon": [0.1, 0.2]}
    results = td.sweep([td.Sarsa, "q-learning"], **CLIFF, grid=grid, seeds=3, episodes=300, points=300)
    assert list(results.runs)[:6] == ["algorithm", "alpha", "epsilon", "seed", "score", "diverged"]
    assert len(results.runs) == 24
    curves = []
    for row in results.runs.itertuples():
        agent = getattr(td, row.algorithm)(**CLIFF, alpha=row.alpha, epsilon=row.epsilon, seed=row.seed)
        history = agent.learn(episodes=300)
        assert (row.score, row.steps, row.episodes) == (history.returns.mean(), history.steps, 300)
        curves.append(history.returns)
    curves = np.reshape(curves, (8, 3, 300))
    np.testing.assert_allclose(results.curves, curves.mean(axis=1))
    np.testing.assert_allclose(results.deviations**2, curves.var(axis=1, ddof=1), atol=1e-8)


def test_errors_are_averaged_exactly_as_numpy_does():
    results = td.sweep(td.TD, **WALK, n=4, alpha=0.1, seeds=[3, 11], episodes=1000, points=7)
    truth = td.solve(WALK["env"], gamma=1.0, policy="uniform").v
    errors = [
        td.TD(WALK["env"], gamma=1.0, n=4, alpha=0.1, seed=seed).learn(episodes=1000, truth=truth).errors
        for seed in (3, 11)
    ]
    assert results.runs.score.tolist() == [each.mean() for each in errors]
    assert results.positions.tolist() == [143, 286, 429, 572, 715, 858, 1000]
    np.testing.assert_allclose(results.curves[0, -1], np.mean(errors, axis=0)[858:].mean())


def test_a_curve_by_steps_holds_the_episode_under_way():
    results = td.sweep(td.Sarsa, **CLIFF, alpha=0.5, seeds=1, steps=2000, points=2000)
    history = td.Sarsa(**CLIFF, alpha=0.5, seed=0).learn(steps=2000)
    each_step = np.repeat(history.returns, history.lengths)
    assert results.curves[0].tolist() == [*each_step, *[each_step[-1]] * (2000 - len(each_step))]
    assert results.runs.score[0] == history.mean


def test_threads_and_batch_sizes_change_nothing(monkeypatch):
    run = partial(td.sweep, td.TD, **WALK, grid={"n": [1, 64], "alpha": [0.1, 0.4]}, seeds=300, episodes=10)
    single = run(workers=1)
    assert_same(single, run(workers=2))
    monkeypatch.setattr(scheduling, "_CELLS", 70)
    monkeypatch.setattr(pools, "LONGEST", 0)  # workers hand most of each batch back
    assert_same(single, run(workers=5))


def test_python_environments_run_in_processes_with_the_same_result():
    gymnasium.register("SweptCoin-v0", type(coin()))  # known to this process only
    run = partial(td.sweep, td.Sarsa, grid={"alpha": [0.1, 0.5]}, seeds=4, episodes=20)
    given = coin()
    single = run(given, workers=1)
    assert given.resets == 0
    assert single.runs.score[7] == td.Sarsa(coin(), alpha=0.5, seed=3).learn(episodes=20).mean
    assert_same(single, run(coin, workers=1))
    assert_same(single, run("SweptCoin-v0", workers=2))


def test_a_worker_is_sent_what_the_script_defines(monkeypatch):
    main, spec = sys.modules["__main__"], gymnasium.envs.registration.EnvSpec
    monkeypatch.setattr(main, "Coin", type(coin()), raising=False)
    monkeypatch.setitem(
        gymnasium.registry, "Script-v0", spec("Script-v0", "__main__:Coin", max_episode_steps=5)
    )
    double = td.extend.inline(lambda value: 2 * value)
    sent = dumps([EnvSource(lambda: gymnasium.make("Script-v0", disable_env_checker=True)), double])
    monkeypatch.delattr(main, "Coin")
    gymnasium.registry["Script-v0"] = spec("Script-v0", "an_earlier:Sweep")
    source, double = pickle.loads(sent)
    with source.fresh({}) as problem:
        assert (problem.limit, double(3)) == (5, 6)


def test_an_environment_is_not_made_to_check_each_setting():
    made = []
    gymnasium.register("Costly-v0", lambda: made.append(1) or coin())
    td.sweep(td.Sarsa, "Costly-v0", grid={"alpha": [0.1, 0.2, 0.3]}, seeds=1, episodes=1, workers=1)
    assert len(made) == 1 + 3
    with pytest.raises(ValueError, match="exploring_starts must set the state"):
        td.sweep(td.MonteCarloControl, "Costly-v0", exploring_starts=True, episodes=1)


def test_an_environment_that_cannot_be_copied_needs_a_factory():
    def locked():
        env = coin()
        env.lock = threading.Lock()
        return env

    with pytest.raises(ValueError, match="Pass a function that makes it"):
        td.sweep(td.Sarsa, locked(), alpha=0.1, episodes=2)
    results = td.sweep(td.Sarsa, locked, alpha=0.1, episodes=2, workers=1)
    assert np.isfinite(results.scores).all()
    unsendable = partial(
        td.sweep, td.Sarsa, partial(lambda _: coin(), threading.Lock()), alpha=0.1, episodes=2
    )
    assert_same(results, unsendable())
    with pytest.raises(ValueError, match="cannot be sent to another process"):
        unsendable(workers=2)


def test_any_method_can_be_swept():
    class Constant(Method):
        level: float = 0.0

        def learn(self, *, episodes=None, steps=None, progress=True):
            ones = np.ones(episodes, int)
            return td.History(ones * (self.level + self.seed), ones, ones < 0, episodes, False)

    results = td.sweep(Constant, "CartPole-v1", grid={"level": [10.0, 20.0]}, seeds=2, episodes=3, workers=1)
    assert results.scores.tolist() == [[10, 11], [20, 21]]
    with pytest.raises(ValueError, match="no table of values"):
        td.sweep(Constant, **WALK, episodes=3)


def test_a_learner_that_draws_on_its_seed_is_made_anew_for_each_run():
    class Optimist(td.Sarsa):
        def rule(self, kit):
            rule = super().rule(kit)
            rule.weights.write(np.random.default_rng(self.seed).random(rule.weights.read().shape))
            return rule

    results = td.sweep(Optimist, **CLIFF, alpha=0.5, seeds=3, episodes=5, workers=1)
    assert results.scores[0].tolist() == [
        Optimist(**CLIFF, alpha=0.5, seed=s).learn(episodes=5).mean for s in range(3)
    ]


def test_diverged_runs_are_counted_and_not_averaged():
    results = td.sweep(td.TD, **WALK, lam=1.0, grid={"alpha": [0.01, 1.0]}, seeds=40, episodes=10)
    runs, summary = results.runs, results.summary()
    assert 0 < summary.diverged[1] == runs.diverged.sum() < 40
    assert runs.score.isna().equals(runs.diverged)
    assert summary["mean"][1] == pytest.approx(runs.score[40:].mean())
    assert f"{runs.diverged.sum()} diverged" in repr(results)
    assert np.isfinite(results.curves).all()


def test_failed_runs_are_counted_and_shown():
    with pytest.warns(UserWarning, match="of 12 runs failed.*RuntimeError: the coin rolled away"):
        results = td.sweep(td.Sarsa, coin({0}), alpha=0.1, seeds=12, episodes=3, workers=1)
    failed = results.runs[results.runs.failed]
    assert 0 < len(failed) == results.summary().failed[0] < 12
    assert failed.score.isna().all()
    assert not failed.diverged.any()
    assert failed.failure.str.contains("rolled away").all()


def test_an_episode_that_never_ends_fails_its_run(monkeypatch):
    monkeypatch.setitem(driver.ENDLESS, True, 1000)
    with pytest.warns(UserWarning, match="has not ended"):
        results = td.sweep(
            td.Sarsa,
            **CLIFF,
            alpha=0.5,
            epsilon=0.0,
            initial_value=-1e9 * np.eye(4)[[2] * 48] - 1e9 * np.eye(4)[[1] * 48],
            seeds=2,
            episodes=1,
        )
    assert results.runs.failed.all()


def test_runs_without_an_episode_are_counted():
    results = td.sweep(td.Sarsa, **CLIFF, alpha=0.5, seeds=3, steps=5)
    assert "3 without an episode" in repr(results)
    with pytest.raises(ValueError, match="No run has a score"):
        results.best()


def test_an_endless_task_is_scored_by_its_reward_per_step(interpreted):
    env = "tdkit/AccessControl-v0"
    results = td.sweep(td.DifferentialSarsa, env, seeds=1, steps=100, points=3, workers=1)
    whole = td.DifferentialSarsa(env, seed=0, max_episode_steps=100).learn(episodes=1)
    assert results.scores[0, 0] == whole.mean / 100
    assert results.curves[0] @ [34, 34, 32] == pytest.approx(whole.mean)
    with pytest.raises(ValueError, match="never ends"):
        td.sweep(td.DifferentialSarsa, env, episodes=1)


def test_grids_take_features_schedules_and_options_that_only_some_learners_have(interpreted):
    grid = {
        "features": [td.features.Aggregate(2), lambda s: [1.0, s / 5], lambda s: [1.0]],
        "alpha": [td.schedules.Linear(0.1, 0, steps=9)],
        "lam": [0.0, 0.5],
        "initial_value": [0.5],
    }
    results = td.sweep(
        [td.TD, td.MonteCarlo], "tdkit/RandomWalk-v0", grid=grid, truth=True, seeds=1, episodes=3, workers=1
    )
    assert results.runs.features.unique().tolist() == ["Aggregate(groups=2)", "<lambda>", "<lambda> (2)"]
    assert results.runs.lam.isna().tolist() == [False] * 6 + [True] * 3
    assert results.runs.score.nunique() == 9
    assert len(results.where(features=td.features.Aggregate(2))) == 3


def test_exact_values_follow_each_setting():
    results = td.sweep(
        td.TD, WALK["env"], truth=True, alpha=0.0, grid={"gamma": [0.5, 1.0]}, seeds=1, episodes=1
    )
    exact = [td.solve(WALK["env"], gamma=gamma, policy="uniform").v for gamma in (0.5, 1.0)]
    np.testing.assert_allclose(results.means, np.sqrt(np.mean(np.square(exact), axis=1)))


def test_another_seed_shares_no_run():
    first, second = (td.sweep(td.Sarsa, **CLIFF, alpha=0.5, episodes=1, seed=seed) for seed in (0, 1))
    assert first.seeds.tolist() == list(range(10))
    assert not set(first.seeds) & set(second.seeds)
    assert_same(first, pickle.loads(pickle.dumps(first)))


def test_memory_does_not_follow_the_curves():
    run = partial(td.sweep, td.QLearning, "tdkit/MaximizationBias-v0", alpha=0.1, episodes=250, workers=1)
    run(seeds=1)
    tracemalloc.start()
    results = run(seeds=30_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < results.scores.nbytes * 250 / 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"algorithms": []}, "one or more learners"),
        ({"algorithms": [td.Sarsa, td.Sarsa]}, "each of them once"),
        ({"algorithms": "sarsaa"}, "Did you mean 'sarsa'"),
        ({"algorithms": [print]}, "must be classes"),
        ({"grid": {"alpah": [0.1]}}, "Did you mean 'alpha'"),
        ({"grid": {"alpha": 0.1}}, "must be a list"),
        ({"grid": {"alpha": []}}, "no values"),
        ({"grid": {"alpha": [0.1, -1]}}, "Sarsa, alpha=-1: alpha must be"),
        ({"grid": {"n": [1, 2], "lam": [0, 0.5]}}, "n=2, lam=0.5: n=2 does not combine"),
        ({"grid": {"gamma": [0.9]}}, "both in the grid and on its own"),
        ({"grid": {"seed": [1]}}, "pass seeds="),
        ({"grid": {"n": range(1, 10**4), "lam": range(10**4)}}, "may have 100,000 settings"),
        ({"grid": {"n": range(1, 10**12)}}, "may have 100,000 settings"),
        ({"seeds": 10**12}, "may have 10,000,000 runs"),
        ({"seeds": 0}, "seeds must be"),
        ({"seeds": [1, 1]}, "twice"),
        ({"episodes": 0}, "episodes must be"),
        ({"steps": 5}, "exactly one of"),
        ({"workers": 0}, "workers must be"),
        ({"truth": [1.0]}, "truth must have shape"),
        ({"score": "error"}, "go together"),
        ({"env": td.Spaces(2, 2)}, "drives an environment"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(changes, message, tmp_path):
    with pytest.raises((ValueError, TypeError), match=message):
        td.sweep(**{"algorithms": td.Sarsa, **CLIFF, "episodes": 1, "out": tmp_path / "runs"} | changes)
    assert not any(tmp_path.iterdir())
