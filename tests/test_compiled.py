"""A short list of runs in which every concrete part occurs. Compiled, with bounds checks, they must give what
they give as Python.

Each run costs seconds to compile, so put a new part into an existing run where it fits.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import gymnasium
import inventory
import numpy as np
import pytest
from numpy.testing import assert_allclose

import tdkit as td
from tdkit.core.compiler import functions
from tdkit.core.compiler.parts import Layout, describe
from tdkit.envs.problem import Problem
from tdkit.neural.minibatch.choice import Head, NetworkDesign
from tdkit.neural.minibatch.inputs import observer
from tdkit.planning import value_iteration

F, S = td.features, td.schedules
LAKE, CAR, POLE, WALK = "FrozenLake-v1", "MountainCar-v0", "CartPole-v1", "tdkit/RandomWalk-v0"
MATRIX = np.random.default_rng(0).normal(size=(16, 3))


def learned(cls, env, truth=None, **options):
    agent = cls(env, seed=0, max_episode_steps=45, **options)
    before = agent.weights
    assert agent.learn(steps=120, truth=truth).compiled
    assert (agent.weights != before).any(), f"{agent} learned nothing"
    return agent.weights


class Stairs(td.extend.Twin):
    """A user's twin, whose states and masks are checked as it runs."""

    height: int = 0

    def reset(self, random):
        self.height = 0
        return 0

    def step(self, action, random):
        self.height += 1 + action
        return self.height, -1.0, self.height == 5

    def write_mask(self, allowed):
        allowed[0] = True
        allowed[1] = self.height < 4


def stepped_and_replayed():
    critic = td.TD(td.Spaces(3), features=F.Active(3), gamma=0.9)
    critic.start([0, 2])
    critic.step(1.0, [1], terminated=True)
    rows = np.array([[0, 1], [1, 2], [0, 2]])
    log = {"observations": rows[:-1], "next_observations": rows[1:], "rewards": [1, 2], "terminated": [0, 1]}
    critic.replay(**log, until_converged=True)
    return critic.weights


def nexting():
    readings = np.sin(np.arange(60.0)).reshape(30, 2)
    learner = td.Nexting(gymnasium.spaces.Box(-1, 1, (2,)), signals=2, features=F.Tiles(2, 2), normalize=True)
    return learner.run(readings, readings)


def batch_networks():
    """Each kind of inputs, through the layers that no other run has."""
    boxes = gymnasium.spaces.Box(0, 255, (4, 4), np.uint8), gymnasium.spaces.MultiDiscrete([40, 40])
    outputs = []
    for space, convolved in [(boxes[0], True), (boxes[1], False), (gymnasium.spaces.Discrete(3), False)]:
        seen = observer(Problem(td.Spaces(space, 2)), None, convolved)
        design = NetworkDesign(network=(5,), shape=seen.shape, rows=2, layer_norm=True)
        (network,) = design.make([Head(2)], np.random.default_rng(0))
        outputs.append(seen.outputs(network, seen.rows(np.ones((3, *space.shape), int))))
    return np.array(outputs, np.float32)


def ppo():
    agent = td.PPO("Pendulum-v1", network=(3,), seed=0, rollout_steps=8, epochs=1)
    agent.learn(steps=20)
    return np.float32(agent.value([1.0, 0.0, 0.0]))


def masked_ppo():
    agent = td.PPO("Taxi-v4", network=(3,), seed=0, rollout_steps=24, epochs=1, mask_actions=True)
    agent.learn(steps=50)
    return agent.v.astype(np.float32)


def solved_as_if_large():
    with mock.patch.object(value_iteration, "_STREAMED", 0):
        return td.solve(LAKE, method="modified_policy_iteration").v


def dqn():
    return learned(td.DQN, POLE, network=(3,), batch_size=5, buffer=50, warmup=115).astype(np.float32)


def sac():
    agent = td.SAC("Pendulum-v1", network=(3,), seed=0, batch_size=5, buffer=8, warmup=10)
    agent.learn(steps=15)
    return agent.act([1.0, 0.0, 0.0])


RUNS = [
    dqn,
    sac,
    partial(
        learned, td.Sarsa, "Acrobot-v1", n=3, features=F.Polynomial(1), temperature=1.0, initial_value="auto"
    ),
    partial(
        learned, td.ExpectedSarsa, LAKE, lam=0.8, trace="dutch", features=F.Table(MATRIX), initial_value=1.0
    ),
    partial(learned, td.QLearning, "Taxi-v4", n=40, mask_actions=True, alpha=S.VisitCount(0.7)),
    partial(
        learned,
        td.DoubleQLearning,
        CAR,
        features=F.Aggregate(3),
        alpha=S.Linear(0.5, 0.1, steps=50),
        replays=2,
    ),
    partial(learned, td.PrioritizedSweeping, LAKE, initial_value=1.0),
    partial(learned, td.DynaQ, LAKE, initial_value=1.0),
    partial(learned, td.DifferentialSarsa, "tdkit/AccessControl-v0", lam=0.5, trace="replacing"),
    partial(learned, td.DifferentialSarsa, LAKE, beta=0.01, initial_value=1.0),
    partial(learned, td.ActorCritic, "CliffWalking-v1", network=(3,)),
    partial(learned, td.MonteCarlo, "Blackjack-v1", update="episode", features=F.Tiles(2, 2, size=5)),
    partial(learned, td.TD, POLE, update="episode", features=F.Identity()),
    partial(learned, td.TD, CAR, alpha="swift", lam=0.5, features=F.RBF(2)),
    partial(learned, td.TD, POLE, network=(3,)),
    partial(learned, td.TD, LAKE, alpha="swift", lam=0.5, features=F.Table(MATRIX > 0), initial_value=1.0),
    partial(learned, td.GradientTD, WALK, lam=0.5, features=F.Aggregate(2), truth=np.zeros(5)),
    lambda: learned(td.EmphaticTD, LAKE, policy=[1] * 16, behavior="uniform", initial_value=1.0),
    lambda: learned(td.LSTD, CAR, features=F.Fourier(1), policy=td.Sarsa(CAR), penalty=1.0),
    partial(
        learned,
        td.DistributionalTD,
        td.extend.TwinEnv(Stairs(), observations=6, actions=2),
        mask_actions=True,
    ),
    lambda: td.evaluate("uniform", 3, env=LAKE, seed=0).lengths,
    stepped_and_replayed,
    nexting,
    batch_networks,
    ppo,
    masked_ppo,
    lambda: td.solve(LAKE, method="value_iteration").v,
    solved_as_if_large,
    lambda: td.sweep(td.TD, WALK, seeds=2, episodes=3, workers=1, seed=0).scores,
]

ABSTRACT = """
Activation Aligned BatchNetwork Distribution
Automatic Bootstrapping Dense Encoder Exploring Network Physics Policy PolicySource Remembering Scaled
StepSize Target Traced Twin Window Wrapper
"""
LEFT_OUT = {
    "Replay": "a published figure's own rule, which that figure's test runs",
    "ModuleNetwork": "never compiled",
    "WithinTorch": "never compiled",
    "TorchNetwork": "never compiled",
}


def results():
    return [np.asarray(run()) for run in RUNS]


def classes_in(layout):
    yield layout.cls.__name__
    for member in layout.members:
        if isinstance(member, Layout):
            yield from classes_in(member)


@pytest.mark.usefixtures("interpreted")
def test_every_concrete_part_occurs(monkeypatch):
    seen = set()

    def note(kernel, arguments):
        layouts = [kind for kind in map(describe, arguments) if isinstance(kind, Layout)]
        if all(layout.compilable for layout in layouts):
            seen.update(name for layout in layouts for name in classes_in(layout))

    monkeypatch.setattr(functions.Kernel, "_entry", note)
    results()
    absent = {cls.__name__ for cls in inventory.parts()} - seen - set(ABSTRACT.split()) - LEFT_OUT.keys()
    assert not absent, f"Add {sorted(absent)} to one of the RUNS or, if they are abstract, to ABSTRACT"


@pytest.mark.usefixtures("interpreted")
def test_compiled_with_bounds_checks_they_give_the_same(tmp_path):
    """In a process of its own, since Numba keeps whatever it has already compiled without the checks."""
    path = tmp_path / "results.npz"
    script = f"import conftest, numpy, test_compiled; numpy.savez({str(path)!r}, *test_compiled.results())"
    variables = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_DISABLE_JIT": "0"}
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, env=variables, check=True)
    with np.load(path) as compiled:
        for run, ours, plain in zip(RUNS, compiled.values(), results(), strict=True):
            rtol, atol = (1e-3, 1e-5) if ours.dtype == np.float32 else (1e-6, 1e-9)
            assert_allclose(ours, plain, rtol=rtol, atol=atol, err_msg=f"{run}")
