"""A folder is resumed only by the same sweep, whatever holds its data."""

import array
import collections
import datetime
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
from gymnasium.envs.registration import EnvSpec

import tdkit as td
from tdkit.core.fingerprints import of_everything
from tdkit.experiments.sweep import store

pytestmark = pytest.mark.usefixtures("interpreted")


class Holding(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, data=None):
        self.data = data

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


class Slotted:
    __slots__ = ("pay",)

    def __init__(self, pay):
        self.pay = pay


def sweep(out, env, algorithms=td.Sarsa, **options):
    return td.sweep(algorithms, env, seeds=1, episodes=1, workers=1, out=out, **options)


HOLDERS = [
    lambda pay: pd.DataFrame({"pay": [pay], "day": pd.to_datetime(["2024-01-01"]), "name": ["a"]}),
    lambda pay: pd.Series([0], index=[pay]),
    lambda pay: pl.DataFrame({"pay": [pay]}),
    lambda pay: collections.deque([pay]),
    lambda pay: array.array("d", [pay]),
    lambda pay: datetime.date(2024, 1, pay),
    lambda pay: {"pay": pay}.get,
    lambda pay: gymnasium.spaces.Box(0, np.insert(np.arange(1.0, 2000), 1000, pay), dtype=float),
    Slotted,
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_other_data_in_an_environment_is_refused(holder, tmp_path):
    sweep(tmp_path, Holding(holder(1)))
    assert len(sweep(tmp_path, Holding(holder(1)))) == 1
    with pytest.raises(ValueError, match=r"env.* has changed"):
        sweep(tmp_path, Holding(holder(20)))


@pytest.mark.parametrize("way", ["option", "edit", "function", "wrapper"])
def test_a_frame_is_seen_however_it_reaches_the_environment(way, tmp_path, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Holding-v0", EnvSpec("Holding-v0", Holding))

    def env(pay):
        frame = pd.DataFrame({"pay": [pay]})
        if way == "function":
            return partial(Holding, frame)
        if way == "wrapper":
            return gymnasium.wrappers.TransformReward(Holding(), lambda _: frame.pay[0])
        made = gymnasium.make("Holding-v0", data=frame if way == "option" else None)
        made.unwrapped.data = frame
        return made

    sweep(tmp_path, env(1))
    sweep(tmp_path, env(1))
    with pytest.raises(ValueError, match="has changed"):
        sweep(tmp_path, env(20))


def test_data_that_reset_rewrites_counts_but_an_episode_does_not(tmp_path, monkeypatch):
    class Shuffling(Holding):
        def reset(self, *, seed=None, options=None):
            self.data = self.data[::-1]
            return super().reset()

    monkeypatch.setitem(
        gymnasium.registry, "Shuffling-v0", EnvSpec("Shuffling-v0", partial(Shuffling, [1, 2]))
    )
    env = gymnasium.make("Shuffling-v0")
    sweep(tmp_path / "played", env)
    env.reset()
    sweep(tmp_path / "played", env)
    first, second = gymnasium.make("Shuffling-v0"), gymnasium.make("Shuffling-v0")
    second.unwrapped.data = [20, 2]
    sweep(tmp_path / "edited", first)
    with pytest.raises(ValueError, match="has changed"):
        sweep(tmp_path / "edited", second)


def test_options_that_differ_only_in_their_data_are_told_apart(tmp_path):
    def features(size):
        held = collections.deque([size])
        return lambda state: [held[0]]

    sweep(tmp_path / "fixed", Holding(), features=features(1))
    with pytest.raises(ValueError, match="has changed"):
        sweep(tmp_path / "fixed", Holding(), features=features(2))
    run = partial(
        sweep, tmp_path / "grid", "tdkit/RandomWalk-v0", td.TD, truth=True, initial_value=[1.0], alpha=0.0
    )
    first, again = (run(grid={"features": [features(1), features(2)]}) for _ in range(2))
    assert first.means.tolist() == again.means.tolist() == sorted(set(first.means))


SCRIPT = """
PRICES, LOG, COUNTS = {"a": [1]}, [], {"steps": 0}

class Shop:
    limits = [5]

    def step(self):
        LOG.append(PRICES["a"])
        COUNTS["steps"] += self.limits[0]
"""


@pytest.mark.parametrize(
    ("before", "after", "noticed"),
    [("[1]", "[2]", True), ("[5]", "[6]", True), ("[],", "[3],", False), (": 0", ": 9", False)],
)
def test_the_lists_that_code_reads_count_and_those_it_writes_do_not(before, after, noticed):
    digests = set()
    for script in SCRIPT, SCRIPT.replace(before, after):
        exec(script, space := {"__name__": "script"})
        digests.add(of_everything(space["Shop"]))
    assert len(digests) == 1 + noticed


def test_what_cannot_be_read_is_never_taken_as_unchanged(tmp_path):
    database = sqlite3.connect(":memory:")
    with pytest.warns(UserWarning, match="cannot be resumed"):
        sweep(tmp_path, lambda: Holding(database))
    with pytest.raises(ValueError, match=r"cannot be resumed.*sqlite3\.Connection"):
        sweep(tmp_path, lambda: Holding(database))
    assert len(td.load(tmp_path)) == 1


def test_what_each_run_opens_for_itself_is_known_by_the_function(tmp_path):
    def make():
        return Holding([sqlite3.connect(":memory:"), threading.Lock()])

    assert len(sweep(tmp_path, make)) == len(sweep(tmp_path, make)) == 1


def test_a_graph_of_objects_is_walked_once():
    nodes = [Slotted(0)]
    for _ in range(50):
        nodes.append(Slotted([nodes[-1], nodes[-1]]))
    before, nodes[0].pay = of_everything(nodes[-1]), 1
    assert of_everything(nodes[-1]) != before


def test_two_sweeps_can_add_to_one_folder_at_once(tmp_path, monkeypatch):
    sweep(tmp_path, Holding(), grid={"alpha": [0.1]})
    both_have_read, read_header, first_reads = threading.Barrier(2, timeout=20), store.read_header, set()

    def read_together(folder):
        header = read_header(folder)
        if threading.get_ident() not in first_reads:
            first_reads.add(threading.get_ident())
            both_have_read.wait()
        return header

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(store, "read_header", read_together)
        list(pool.map(lambda alpha: sweep(tmp_path, Holding(), grid={"alpha": [alpha]}), [0.2, 0.3]))
    assert sorted(td.load(tmp_path).runs.alpha) == [0.1, 0.2, 0.3]
