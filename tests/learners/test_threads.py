"""One learner, used by several threads at once. These run compiled, since only then is the GIL released."""

import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdkit as td
from tdkit import methods


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def climber():
    return td.Sarsa("MountainCar-v0", lam=0.9, seed=0)


def test_two_calls_of_learn_are_one_after_the_other():
    shared, alone = climber(), climber()
    alone.learn(steps=400_000)
    together(*[lambda: shared.learn(steps=200_000)] * 2)
    assert_array_equal(shared.weights, alone.weights)


def test_what_is_saved_or_copied_during_learning_is_a_state_that_it_passed_through(tmp_path):
    shared, alone, piece = climber(), climber(), 20_000
    weights = [alone.weights] + [alone.learn(steps=piece) and alone.weights for _ in range(10)]

    def save():
        shared.save(tmp_path / "agent.td")
        return td.load(tmp_path / "agent.td")

    _, saved, copied = together(
        lambda: [shared.learn(steps=piece) for _ in range(10)],
        lambda: [save() for _ in range(5)],
        lambda: [copy.deepcopy(shared) for _ in range(5)],
    )
    for each in saved + copied:
        assert_array_equal(each.weights, weights[each.total_steps // piece])


@pytest.mark.usefixtures("interpreted")
def test_a_pickle_that_overlaps_with_learning_is_refused():
    agent = td.Sarsa("FrozenLake-v1")

    class Interruption:
        def __reduce__(self):
            together(lambda: agent.learn(steps=1))
            return int, ()

    agent.note = Interruption()
    with pytest.raises(RuntimeError, match="Another thread"):
        pickle.dumps(agent)


def test_reading_from_many_threads_gives_what_one_gets():
    agent = climber()
    agent.learn(steps=50_000)
    points, policy = (
        np.random.default_rng(0).uniform([-1.2, -0.07], [0.6, 0.07], (200_000, 2)),
        agent.policy(),
    )
    readings = [
        lambda: agent.values(points),
        lambda: agent.values(points[::-1]),
        lambda: [agent.act(point) for point in points[:3000]],
        lambda: [agent.action_values(point) for point in points[:3000]],
        lambda: [policy(point) for point in points[:3000]],
        lambda: td.evaluate(agent, 300, seed=0).returns,
        lambda: td.evaluate(policy, 300, env="MountainCar-v0", seed=1).returns,
        lambda: td.evaluate(policy, 300, env="MountainCar-v0", seed=2).returns,
    ]
    for shared, read in zip(together(*readings), readings, strict=True):
        assert_array_equal(shared, read())


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("cls", methods.learners().values())
def test_every_method_waits_for_its_lock(cls):
    agent = cls("Pendulum-v1" if cls.__name__ == "SAC" else "tdkit/JumpGridworld-v0")
    observation, finished = agent.problem.observations.space.sample(), []
    calls = [lambda: agent.act(observation), lambda: agent.learn(steps=0), lambda: copy.deepcopy(agent)]
    threads = [threading.Thread(target=lambda call=call: finished.append(call())) for call in calls]
    with agent._lock:
        for thread in threads:
            thread.start()
        threads[0].join(0.03)
        assert not finished
    for thread in threads:
        thread.join()
    assert len(finished) == len(calls)
