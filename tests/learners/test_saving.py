import copy
import json
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdkit as td
from tdkit.core import storage

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.td"


@pytest.mark.parametrize(
    "make",
    [
        lambda: td.Sarsa("Blackjack-v1", lam=0.5, initial_value=np.ones((704, 2))),
        lambda: td.Sarsa("CartPole-v1", lam=0.9, features=td.features.Tiles(4, [2, 3, 4, 5], size=99)),
        lambda: td.QLearning(gymnasium.make("Taxi-v4", is_rainy=True), n=40, mask_actions=True),
        lambda: td.QLearning(gymnasium.make("FrozenLake-v1", map_name=None), max_episode_steps=9),
        lambda: td.MonteCarloControl(td.Gridworld("S..#\n...G", slip=0.1), exploring_starts=True),
        lambda: td.TD("FrozenLake-v1", policy=td.solve("FrozenLake-v1"), behavior="uniform"),
        lambda: td.TD("MountainCar-v0", alpha=td.schedules.Swift(meta=0.01), features=td.features.RBF(3)),
    ],
)
def test_a_loaded_learner_carries_on_exactly(make, path):
    agent = make()
    agent.learn(steps=57)
    agent.save(path)
    loaded = td.load(path)
    assert_array_equal(loaded.learn(steps=150).returns, agent.learn(steps=150).returns)
    assert_array_equal(loaded.weights, agent.weights)


def test_an_episode_that_you_drive_carries_on(path):
    agent = td.Sarsa(td.Spaces(3, 4), lam=0.5)
    agent.start(0, mask=[1, 1, 0, 0])
    agent.save(path)
    loaded = td.load(path)
    assert loaded.step(1.0, 1) == agent.step(1.0, 1)
    assert_array_equal(loaded.q, agent.q)


def test_load_names_the_code_that_it_needs(path):
    def env():
        return gymnasium.Wrapper(gymnasium.make("FrozenLake-v1"))

    code = {"features": lambda state: [1, state / 16], "policy": lambda state: 1}
    critic = td.TD(env(), initial_value=[1, 2], **code)
    critic.learn(steps=20)
    critic.save(path)
    with pytest.raises(ValueError, match=r"features=\.\.\., policy=\.\.\., env=\.\.\."):
        td.load(path)
    with pytest.raises(ValueError, match="observation space"):
        td.load(path, env="Taxi-v4", **code)
    with pytest.raises(ValueError, match="does not fit"):
        td.load(path, env=env(), **code | {"features": lambda state: [state % 2, 1 - state % 2]})
    loaded = td.load(path, env=env(), **code)
    assert_array_equal(loaded.v, critic.v)
    assert loaded.learn(steps=20).steps == 20


def test_a_damaged_file_is_an_error_or_the_same_learner(path):
    agent = td.Sarsa("FrozenLake-v1", lam=0.5, initial_value=1.0, seed=0)
    agent.learn(steps=50)
    agent.save(path)
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(600):
        data = bytearray(whole[: random.integers(len(whole))] if trial % 4 == 0 else whole)
        if trial % 4:
            data[random.integers(len(data))] ^= 1 << random.integers(8)
        path.write_bytes(data)
        try:
            assert_array_equal(td.load(path).q, agent.q)
        except ValueError:
            refused += 1
    assert refused > 450


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@pytest.mark.parametrize(
    "make",
    [
        lambda: td.Sarsa("FrozenLake-v1", lam=0.5),
        lambda: td.QLearning("FrozenLake-v1", n=4),
        lambda: td.TD("FrozenLake-v1", lam=0.5, update="episode"),
        lambda: td.TD("FrozenLake-v1", lam=0.5, alpha="swift"),
    ],
)
def test_a_forged_file_cannot_make_kernels_index_out_of_range(make, path):
    """Its checksum is right. The kernels run as Python here, so a stray index would be an IndexError."""
    agent = make()
    agent.learn(steps=3)
    agent.save(path)
    kind, content, _ = storage.read(path)
    accepted = refused = 0
    for place in range(len(list(leaves(content)))):
        for change in (
            lambda x: x + 1000,
            lambda x: x - 1000,
            lambda x: x[1:],
            lambda x: None,
            lambda x: "x",
        ):
            forged = copy.deepcopy(content)
            owner, key = list(leaves(forged))[place]
            try:
                owner[key] = change(owner[key])
            except (TypeError, KeyError, IndexError):
                continue
            storage.write(path, kind, forged)
            try:
                td.load(path).learn(steps=12)
                accepted += 1
            except (ValueError, td.DivergenceError):
                refused += 1

    assert accepted > 30  # other weights, counts and seeds make a learner as good as any
    assert refused > 100


def test_a_foreign_file_is_named(path):
    for data in (b"", b"\x80\x04K\x01.", json.dumps({"kind": "learner"}).encode()):
        path.write_bytes(data)
        with pytest.raises(ValueError, match="not a tdkit file"):
            td.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and resource limits")
@pytest.mark.parametrize("accident", ["kill", "full disk"])
def test_an_accident_while_saving_leaves_the_earlier_file_whole(accident, path):
    script = f"""
import resource, tdkit as td
agent = td.Sarsa(td.Spaces(500_000, 4), initial_value=1.0)
agent.save({str(path)!r})
print(flush=True)
if {accident != "kill"}:
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))
while True:
    agent.save({str(path)!r})
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        if accident == "kill":
            time.sleep(0.03)
            child.kill()
        else:
            assert "agent.td" in child.stderr.read().decode().splitlines()[-1]
            assert list(path.parent.iterdir()) == [path]
    assert (td.load(path).q == 1).all()
