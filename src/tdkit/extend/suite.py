"""`td.check_learner`: the tests that every learner passes, tdkit's own included."""

import copy
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tdkit.core import checks, storage
from tdkit.envs.mdp import MDP
from tdkit.envs.spaces import Spaces
from tdkit.learners.learner import Learner
from tdkit.planning.solving import solve
from tdkit.schedules import Exponential, Linear

Make = Callable[..., Any]
STATES, ACTIONS, LIMIT, STEPS = 6, 3, 7, 403


def _corridor() -> MDP:
    """Back, stay or on, to the last state. It draws nothing, so compiled and Python runs can be compared."""
    targets = (np.arange(STATES)[:, None] + np.array([-1, 0, 2])).clip(0, STATES - 1)
    rewards = np.cos(np.arange(STATES * ACTIONS)).reshape(STATES, ACTIONS)
    return MDP(np.eye(STATES)[targets], rewards, start=np.eye(STATES)[0], terminal=[STATES - 1])


class _Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """The corridor as a Python environment, which keeps each transition as a row of a log."""

    def __init__(self) -> None:
        super().__init__(gymnasium.wrappers.TimeLimit(_corridor(), LIMIT))
        self.rows: list[tuple[Any, ...]] = []

    def reset(self, **arguments: Any) -> Any:
        self.observation, info = self.env.reset(**arguments)
        return self.observation, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        reached, reward, terminated, truncated, _ = result
        self.rows.append((self.observation, action, reward, reached, terminated, truncated))
        self.observation = reached
        return result


def _on_corridor(make: Make, seed: int = 3) -> Any:
    return make(_corridor(), max_episode_steps=LIMIT, seed=seed)


def ways_agree(make: Make) -> None:
    """`learn` (compiled or not), `start` and `step`, and `replay` (whole or split) give the same weights."""
    recorder = _Recorder()
    driven = make(recorder, seed=3)
    # That option's default depends on whether the task is known to terminate, and only this one's is.
    compiled = _on_corridor(partial(make, initial_value=driven.initial_value))
    stepped, whole, pieces = (make(Spaces(STATES, ACTIONS), seed=3) for _ in range(3))
    history = driven.learn(episodes=60, record_td_errors=True)
    assert compiled.learn(episodes=60).compiled, "it did not run compiled"
    assert np.ptp(driven.weights) > 0, "it learned nothing"
    chosen = None
    for observation, action, reward, *result in recorder.rows:
        chosen = stepped.start(observation) if chosen is None else chosen
        assert chosen == action, "start and step chose other actions than learn did"
        chosen = stepped.step(reward, *result)
    names = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"
    log = dict(zip(names, map(np.array, zip(*recorder.rows, strict=True)), strict=True))
    assert_allclose(whole.replay(**log), history.td_errors, 1e-9, 1e-10, err_msg="replay's TD errors differ")
    for start in range(0, history.steps, 5):
        pieces.replay(**{name: column[start : start + 5] for name, column in log.items()})
    for way, agent in {"compiled": compiled, "step": stepped, "replay": whole, "pieces": pieces}.items():
        assert_allclose(agent.weights, driven.weights, 1e-9, 1e-10, err_msg=f"{way} differs from learn")


def seeds_repeat(make: Make) -> None:
    """A seed fixes the result, however the work is split and whatever is read on the way."""
    whole, split, other = _on_corridor(make), _on_corridor(make), _on_corridor(make, seed=4)
    returns = whole.learn(steps=STEPS).returns
    pieces = []
    for steps in (1, 0, 17, STEPS - 18):
        pieces.append(split.learn(steps=steps).returns)
        split.act(0), split.value(1), split.weights
    assert_array_equal(np.concatenate(pieces), returns, "the returns depend on how the work is split")
    assert_array_equal(split.weights, whole.weights, "the weights depend on how the work is split")
    assert not np.array_equal(other.learn(steps=STEPS).returns, returns), "another seed gave the same returns"


def resume_is_exact(make: Make) -> None:
    """A saved or copied learner goes on, from the middle of an episode, as if it had never stopped."""
    first = _on_corridor(make)
    first.learn(steps=STEPS)
    code = {name: value for name, value in first.options.items() if name in ("features", "network")}
    with tempfile.TemporaryDirectory() as folder:
        first.save(Path(folder, "agent.td"))
        copies = {"load": first.restore(storage.read(Path(folder, "agent.td")), **copy.deepcopy(code))}
    copies["deepcopy"] = copy.deepcopy(first)
    returns = first.learn(steps=STEPS).returns
    for way, agent in copies.items():
        assert_array_equal(agent.learn(steps=STEPS).returns, returns, f"the returns differ after {way}")
        assert_array_equal(agent.weights, first.weights, f"the weights differ after {way}")


def bad_input_changes_nothing(make: Make) -> None:
    """Bad input raises ValueError or TypeError, and the learner goes on as if it had not been called."""
    agent, untouched = _on_corridor(make), _on_corridor(make)
    log = {"observations": [0, 1], "actions": [0, 1], "rewards": [1, 1], "next_observations": [1, 2]}
    replay = partial(agent.replay, **log, terminated=[False, True])
    calls = [
        partial(agent.step, np.nan, 1, False, False),
        partial(agent.step, "1", 1, False, False),
        partial(agent.step, 0.0, STATES, False, False),
        partial(agent.step, 0.0, -1, False, True),
        partial(agent.step, 0.0, 1, "no", False),
        partial(agent.step, 0.0, 1, False, False, mask=[0] * ACTIONS),
        partial(agent.start, 0.5),
        partial(agent.start, 0, mask=[1]),
        partial(agent.act, STATES),
        partial(agent.learn, steps=-1),
        partial(agent.learn, steps=1, truth=[0.0]),
        partial(replay, rewards=[1, np.inf]),
        partial(replay, rewards=[1]),
        partial(replay, actions=[0, ACTIONS]),
        partial(replay, next_observations=[STATES, 2]),
        partial(replay, terminated=[0, 2]),
        partial(_on_corridor, partial(make, gamma=1.5)),
    ]
    for learner in (agent, untouched):
        learner.start(0)
        learner.step(1.0, 2, False, False)
    for call in calls:
        try:
            call()
        except (ValueError, TypeError):
            continue
        raise AssertionError(f"{call} was not refused")
    for state in (3, 1, 4):
        assert agent.step(1.0, state, state == 4) == untouched.step(1.0, state, state == 4), (
            "its actions changed"
        )
    assert_array_equal(agent.weights, untouched.weights, "bad input changed the weights")


def _takes_alpha(make: Make) -> bool:
    """A method that solves for its values refuses one."""
    try:
        make(Spaces(STATES, ACTIONS), alpha=0.1)
    except ValueError:
        return False
    return True


def converges(make: Make) -> None:
    """With α and ε decaying, it reaches what dynamic programming computes."""
    random = np.random.default_rng(1)
    transitions = random.dirichlet(np.ones(STATES), (STATES, ACTIONS))
    rewards = random.permuted(np.tile([0.0, 0.5, 1.0], (STATES, 1)), axis=1) + random.random((STATES, 1))
    problem = MDP(transitions, rewards, start=np.full(STATES, 1 / STATES))
    options, decaying = make(problem).options, dict[str, Any]()
    steps = 60_000 if "batch_size" in options else 600_000  # a batch learns from each step many times
    if options.get("epsilon") is not None:
        decaying["epsilon"] = Linear(1.0, 0.0, steps=steps * 3 // 4)
    if options["alpha"] == "auto" and options.get("network") is None and _takes_alpha(make):
        decaying["alpha"] = Exponential(0.03, 0.0005, steps=steps)
    agent = make(problem, gamma=0.7, max_episode_steps=20, seed=0, **decaying)
    agent.learn(steps=steps)
    exact = solve(problem, gamma=0.7, policy=options.get("policy"))
    shift = getattr(agent, "average_reward", 0) / (1 - 0.7)
    assert_allclose(agent.v + shift, exact.v, atol=0.1, err_msg="its values are not the exact ones")
    if agent.controls:
        assert_array_equal(agent.policy().argmax(axis=1), exact.policy, "its greedy policy is not optimal")


CHECKS = {
    check.__name__: check
    for check in (ways_agree, seeds_repeat, resume_is_exact, bad_input_changes_nothing, converges)
}


def check_learner(cls: type[Learner], *, skip: Iterable[str] = (), **options: Any) -> None:
    """Raise AssertionError, naming the check, unless `cls(env, **options)` behaves as a learner should.

    The checks run on tables of 6 states and 3 actions. `skip` names any that a method is not meant to pass:
    ways_agree, seeds_repeat, resume_is_exact, bad_input_changes_nothing or converges.
    """
    if not (isinstance(cls, type) and issubclass(cls, Learner)):
        raise TypeError(
            f"cls must be a subclass of td.extend.Prediction or Control, not {checks.show.repr(cls)}"
        )
    skipped = {checks.choice("skip", name, CHECKS) for name in ([skip] if isinstance(skip, str) else skip)}
    if hasattr(cls, "average_reward") and "beta" in cls.declared:  # or it would refuse terminations
        options = {"beta": 0.001} | options
    for name, check in CHECKS.items():
        if name not in skipped:
            try:
                check(lambda env, **more: cls(env, **copy.deepcopy(options) | more))
            except AssertionError as error:
                raise AssertionError(f"{cls.__name__} fails {name}: {check.__doc__}\n{error}") from error
