import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec

import tdkit as td
from tdkit.core.fingerprints import fingerprint
from tdkit.envs.problem import Problem
from tdkit.experiments.results.scoring import Scoring
from tdkit.experiments.sweep import store
from tdkit.experiments.sweep.fingerprints import of_problem

FIXTURE = Path(__file__).parents[1] / "fixtures" / "sweep"
SETTINGS = {"env": "CliffWalking-v1", "gamma": 1.0, "grid": {"alpha": [0.1, 0.5]}, "seeds": 5, "episodes": 20}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def sweep(out, algorithms=td.Sarsa, **changes):
    return td.sweep(algorithms, **SETTINGS | changes, out=out)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.runs, second.runs, check_exact=True)
    assert first.curves.tobytes() == second.curves.tobytes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def made(monkeypatch):
    """The seeds of the runs that are made, and not read."""
    seeds, block = [], Scoring.block
    monkeypatch.setattr(Scoring, "block", lambda *args: seeds.extend(args[2]) or block(*args))
    return seeds


def test_a_second_call_makes_only_what_is_missing(tmp_path, made):
    folder = tmp_path / "it's [a=1] *folder*"
    first = sweep(folder)
    assert_same(first, sweep(folder, gamma=1, epsilon=0.1))
    assert len(made) == 10
    wider = {"algorithms": [td.QLearning, td.Sarsa], "grid": {"alpha": [0.9, 0.5, 0.1]}, "seeds": 8}
    extended = sweep(folder, **wider)
    assert len(made) == 48
    assert_same(first, sweep(folder))
    assert_same(first.where(alpha=0.5).where(), sweep(folder, grid={"alpha": [0.5]}))
    assert len(made) == len(td.load(folder)) == 48
    assert_same(extended, sweep(None, **wider))


def test_the_runs_are_plain_parquet(tmp_path):
    results = sweep(tmp_path)
    table = pd.read_parquet(tmp_path / "runs").sort_values(["setting", "seed"])
    assert table.score.tolist() == results.runs.score.tolist()
    assert table.setting.iloc[0] == "Sarsa, alpha=0.1"
    assert table.curve_19[:5].mean() == pytest.approx(results.curves[0, 19])


def test_a_fixed_option_can_grow_into_a_grid(tmp_path, made):
    sweep(tmp_path, grid=None, alpha=0.5)
    sweep(tmp_path)
    assert len(made) == 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"gamma": 0.9}, "gamma was 1.0, and is now 0.9"),
        ({"epsilon": 0.2}, "epsilon was its default, and is now 0.2"),
        ({"episodes": 30}, "length was 20 episodes, and is now 30 episodes"),
        ({"episodes": None, "steps": 20}, "now 20 steps"),
        ({"env": "CliffWalkingSlippery-v1"}, "env was CliffWalking-v1"),
        ({"env": lambda: gymnasium.make("CliffWalking-v1", max_episode_steps=50)}, "env .* has changed"),
        ({"env": lambda: gymnasium.make("CliffWalking-v1", is_slippery=True)}, "env .* has changed"),
        ({"score": "length"}, "score was return"),
        ({"grid": None}, "alpha was 0.1 or 0.5"),
        ({"algorithms": {"Sarsa": td.QLearning}}, "algorithm Sarsa was Sarsa, and is now QLearning"),
    ],
)
def test_other_changes_are_refused(changes, message, tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        sweep(tmp_path, **changes)
    assert contents(tmp_path) == before


def test_a_python_environment_is_known_by_its_code_and_its_settings(tmp_path, made):
    def scaled(factor):
        inner = gymnasium.make("CliffWalking-v1", max_episode_steps=5)
        return gymnasium.wrappers.TransformReward(inner, lambda reward: factor * reward)

    run = partial(sweep, tmp_path, episodes=2, seeds=2, workers=1)
    assert_same(run(env=scaled(2)), run(env=partial(scaled, 2)))
    assert len(made) == 4
    with pytest.raises(ValueError, match="has changed"):
        run(env=scaled(3))


def test_a_registered_environment_is_known_by_the_function_that_makes_it(monkeypatch):
    class Plain(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def __init__(self, slip):
            self.slip = slip

    digests = set()
    for maker in lambda: Plain(0.1), lambda: Plain(0.1), lambda: Plain(0.2):
        monkeypatch.setitem(gymnasium.registry, "Plain-v0", EnvSpec("Plain-v0", maker))
        digests.add(of_problem(Problem("Plain-v0")))
    assert len(digests) == 2


SCRIPT = """
import tdkit as td
from tdkit.extend import Control, MultiStep, Target, inline, option

SCALE, calls, log, sigma = 2.0, 0, [], 7

@inline
def scaled(value):
    return sum(SCALE * value for _ in range(1))

class Own(Target):
    floor = -5.0

    def ahead(self, weights, after):
        return max(scaled(weights.value(after.x, 0)), self.floor)

class Learner(MultiStep, Control):
    sigma: float = option(default=0.5, help="")

    def rule(self, kit):
        global calls
        calls += 1
        log.append(self.sigma)
        return kit.bootstrapping(Own())

def features(state):
    return [SCALE * state.sigma for _ in range(2)]
"""


@pytest.mark.parametrize(
    ("name", "before", "after", "noticed"),
    [
        ("Learner", "max(", "min(", True),
        ("Learner", "SCALE * value", "SCALE + value", True),
        ("Learner", "2.0", "3.0", True),
        ("Learner", "-5.0", "-6.0", True),
        ("Learner", "0.5", "0.6", True),
        ("Learner", "0, [], 7", "1, [1], 8", False),
        ("features", "2.0", "3.0", True),
        ("features", "7", "8", False),
    ],
)
def test_an_edit_is_noticed_if_it_changes_the_runs(name, before, after, noticed):
    digests = set()
    for script in SCRIPT, SCRIPT.replace(before, after):
        exec(script, space := {"__name__": "script"})
        digests.add(fingerprint(space[name]))
    assert len(digests) == 1 + noticed


def test_an_agent_is_known_by_what_it_has_learned(interpreted):
    agent = td.Sarsa("CliffWalking-v1", seed=0)
    agent.learn(steps=5)
    before = fingerprint(agent)
    agent.act(0), agent.q
    assert fingerprint(agent) == before
    agent.learn(steps=5)
    assert fingerprint(agent) != before


def test_a_new_learner_can_bring_an_option_of_its_own(tmp_path, made, interpreted):
    run = partial(sweep, tmp_path, grid=None, seeds=1, episodes=1, max_episode_steps=3, workers=1)
    run(td.DoubleQLearning)
    run([td.DoubleQLearning, td.Sarsa], grid={"lam": [0.5, 0.9]})
    run(td.DoubleQLearning)
    assert len(made) == len(td.load(tmp_path)) == 3
    with pytest.raises(ValueError, match=r"lam was 0\.5 or 0\.9, and is now its default"):
        run(td.Sarsa)


def test_fingerprints_tell_apart_what_prints_alike():
    big = np.zeros((500, 500))
    values = [big, big + np.eye(500)[250], td.features.Table(big), td.features.Table(big + 1)]
    values += [lambda s: s + 1, lambda s: s + 2, partial(max, 1), partial(max, 2), partial(min, 2), "1", 1]
    values += [np.timedelta64(1, "D"), np.timedelta64(2, "D"), np.array(None)]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint([1, (lambda s: s + 1), {"a": 1, "b": 2}]) == fingerprint(
        (1.0, values[4], {"b": 2, "a": 1})
    )


def test_diverged_runs_are_kept_and_failed_ones_tried_again(tmp_path, made, monkeypatch):
    walk = {"env": "tdkit/RandomWalk19-v0", "truth": True, "lam": 1.0, "grid": {"alpha": [1.0]}, "workers": 1}
    run = partial(sweep, algorithms=td.TD, **walk, seeds=30)
    with monkeypatch.context() as patch:
        patch.setattr(Scoring, "block", lambda *_: 1 / 0)
        with pytest.warns(UserWarning, match="30 runs failed"):
            run(tmp_path)
    first = run(tmp_path)
    assert first.runs.diverged.any()
    assert_same(first, run(tmp_path))
    assert len(made) == 30


def test_the_first_format_still_opens_and_resumes(tmp_path, made):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    saved = td.load(tmp_path)
    assert saved.settings == [{"algorithm": "Sarsa", "alpha": alpha} for alpha in (0.1, 0.5)]
    assert saved.means.tolist() == pytest.approx([-330.76, -207.2])
    assert_same(saved, sweep(tmp_path))
    assert not made
    saved.report(tmp_path / "report.html")
    with pytest.raises(ValueError, match=r"Call td\.sweep again"):
        saved.best()


def test_a_folder_of_the_first_release_takes_no_runs_of_ppo(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    with pytest.raises(ValueError, match="runs of PPO cannot be added"):
        sweep(tmp_path, algorithms=[td.Sarsa, td.PPO])
    assert (tmp_path / "sweep.json").read_bytes() == (FIXTURE / "sweep.json").read_bytes()


@pytest.mark.parametrize("pattern", ["sweep.json", "runs/*.parquet"])
def test_damage_is_a_clear_error(pattern, tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    path = min(tmp_path.glob(pattern))
    whole, random = path.read_bytes(), np.random.default_rng(0)
    letters = [place for place, byte in enumerate(whole) if chr(byte).isalnum()]
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in random.choice(letters, 30)]
    for damaged in b"", whole[: len(whole) // 2], b"[]", *flipped:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            td.load(tmp_path)


def test_other_files_are_not_taken_over(tmp_path):
    shutil.copytree(FIXTURE / "runs", tmp_path / "runs")
    with pytest.raises(ValueError, match=r"no sweep\.json"):
        sweep(tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        sweep(next(tmp_path.glob("runs/*")))


@posix
def test_a_full_disk_loses_nothing_that_was_kept(tmp_path):
    import resource

    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    expected, before = sweep(None, seeds=500), contents(tmp_path / "runs")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in 100, 5000:  # too little for the header, and then for the runs
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                sweep(tmp_path, seeds=500, workers=1)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert contents(tmp_path / "runs") == before
        assert len(td.load(tmp_path)) == 10
    assert_same(expected, sweep(tmp_path, seeds=500))


KILLED = f"""
import os, sys, tdkit as td
from tdkit.experiments.sweep import scheduling
from tdkit.experiments.sweep import store

def sync(_, left=[4]):  # the header, two files of runs, and then half of one
    left[0] -= 1
    if not left[0]:
        os.ftruncate(_, 100)
        os.kill(os.getpid(), 9)

store._HELD_BYTES, scheduling._CELLS, os.fsync = 0, 200, sync
td.sweep(td.Sarsa, **{SETTINGS} | dict(seeds=100), workers=2, out=sys.argv[1])
"""


@posix
def test_kill_9_during_a_write(tmp_path, made):
    expected = sweep(None, seeds=100)
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
    kept = len(td.load(tmp_path))
    assert 0 < kept < 200
    assert len(list(tmp_path.glob("runs/.*.partial"))) == 1
    made.clear()
    assert_same(expected, sweep(tmp_path, seeds=100))
    assert len(made) == 200 - kept


@posix
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_keeps_what_has_finished(workers, tmp_path, made, monkeypatch):
    """The second setting never finds the goal, so its one run would take for ever."""
    grid = [
        {"max_episode_steps": [50]},
        {
            "max_episode_steps": [10**15],
            "epsilon": [0.0],
            "initial_value": [-1e9 * np.tile([0, 1, 1, 0], (48, 1))],
        },
    ]
    run = partial(sweep, tmp_path, alpha=0.5, seeds=3, workers=workers)
    monkeypatch.setattr(store.Store, "keep", lambda self, blocks, _: self._held.extend(blocks))

    def interrupt():
        while len(made) < 3:
            time.sleep(0.01)
        time.sleep(0.1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        run(grid=grid)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tdkit")]
    assert "3 missing" in repr(td.load(tmp_path))
    assert len(run(grid=grid[:1])) == len(made) == 3
