"""Measures the greedy policy in the middle of a run, without changing the run."""

import copy
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tdkit.experience.history import History
from tdkit.learners.evaluate import CAP, evaluate, evaluates_apart
from tdkit.learners.method import Method
from tdkit.planning.average import average_reward
from tdkit.planning.following import expected_return
from tdkit.planning.solving import solve

EPISODES = {True: 100, False: 20}
"""How many are played for a measurement, on a compiled environment and on one that is stepped in Python."""
_LONG = 1000
"""Of episodes that are longer than this, fewer are played: only as many as take the same steps in all."""
_THOROUGH = 5
"""A second opinion plays at least this many times the usual episodes."""


class Score(NamedTuple):
    mean: float
    standard_error: float = 0.0


class GreedyReturn:
    """The undiscounted return or, if the task never ends, the reward per step.

    It is exact where the model is known. Elsewhere each measurement plays the same seeded episodes, so that
    two of them differ by the policy and not by luck. `seed` chooses them, and is by default the agent's.
    """

    def __init__(self, agent: Method, seed: int | None = None) -> None:
        self._seed = agent.options["seed"] if seed is None else seed
        self._agent, self._problem, self._model = agent, agent.problem, agent.problem.known_model()
        self._latest: tuple[int, Score] | None = None

    @cached_property
    def disturbs(self) -> bool:
        """Must it play in the learner's own environment, and so cut short the episode there?"""
        return self._model is None and not evaluates_apart(self._problem)

    @cached_property
    def best_possible(self) -> float | None:
        return self._exact(None)

    def measure(self) -> Score:
        steps = self._agent.total_steps
        if self._latest is None or self._latest[0] != steps:
            self._latest = steps, self._score(self._episodes)
        return self._latest[1]

    def second_opinion(self, steps: int) -> Score:
        """A closer measurement, on other episodes. If they are short, they take about `steps` in all."""
        return self._score(_THOROUGH * self._episodes, steps)

    def before_learning(self) -> Score:
        """What a new learner with the same options gets."""
        agent = self._agent
        if not agent.total_steps:
            return self.measure()
        return GreedyReturn(type(agent)(self._problem, **copy.deepcopy(agent._options)), self._seed).measure()

    @property
    def _episodes(self) -> int:
        return EPISODES[self._problem.twin() is not None]

    def _score(self, episodes: int, steps: int = 0) -> Score:
        exact = self._exact_greedy() if self._agent.controls else None
        if exact is not None:
            return Score(exact)
        with _global_generators_kept():
            played = self._play(episodes, steps)
        return Score(played.mean, played.standard_error)

    def _exact_greedy(self) -> float | None:
        """Following the policy is quicker than solving. With no time limit, it stops as `evaluate` does."""
        model, limit = self._model, self._problem.limit
        if model is not None and (model.episodic or limit) and hasattr(self._agent, "policy"):
            table = self._agent.policy()
            if isinstance(table, np.ndarray):
                value = expected_return(model, table.argmax(axis=1), limit or CAP)
                if math.isfinite(value):
                    return value
        return self._exact(self._agent)

    def _exact(self, policy: Method | None) -> float | None:
        problem, value = self._problem, math.nan
        if self._model is not None:
            with suppress(ValueError):  # there is no finite answer, as when an episode may never end
                if self._model.episodic or problem.limit:
                    value = solve(problem, gamma=1.0, horizon=problem.limit, policy=policy).start_value
                else:
                    value = average_reward(problem, policy=policy).rate
        return value if math.isfinite(value) else None

    def _play(self, episodes: int, steps: int) -> History:
        """So many episodes: but more if they take under `steps`, and fewer if they are long."""
        seed = int(np.random.default_rng([self._seed, episodes]).integers(2**48))
        play = partial(evaluate, self._agent, progress=False)
        if not steps and (self._problem.limit or CAP) <= _LONG:
            return play(episodes, seed=seed)
        first = play(max(episodes * _LONG // CAP, 2), seed=seed)
        length = first.lengths.mean()
        wanted = min(max(episodes, steps / length), episodes * _LONG / length)
        more = int(wanted) - len(first.returns)
        return first + play(more, seed=seed + 1) if more > 0 else first


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Some environments draw from these, and the learner's would then see other numbers for our playing."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
