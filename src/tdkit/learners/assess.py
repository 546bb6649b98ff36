"""`td.assess`: what a learner has reached, beside the exact answer where that is known."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tdkit.learners.evaluate import CAP, evaluate
from tdkit.learners.method import Method
from tdkit.planning.average import average_reward
from tdkit.planning.solving import Solution, solve


@dataclass(frozen=True)
class Standing:
    """How well a learner does, beside the best possible where that is known."""

    measure: str
    """"return" (undiscounted, within the time limit), "reward per step" or "start value"."""
    reached: float
    """By the greedy policy or, for a start value, as predicted."""
    best: float | None = None
    """The best possible or, for a start value, the true one."""
    standard_error: float | None = None
    """None if `reached` is exact, not sampled."""
    rms_error: float | None = None
    """Of a prediction, over the reachable states."""
    capped: int = 0
    """Sampled episodes that were cut off because the problem has no time limit."""


def assess(agent: Any, episodes: int = 100, seed: int = 0) -> Standing:
    """How well a learner does: exactly where the model is known, and otherwise over `episodes` episodes."""
    problem, model = agent.problem, agent.problem.known_model()
    exact = exact_values(agent) if not agent.controls else None
    if model is not None and exact is not None:
        start, v = np.bincount(model.rows, model.start), agent.v
        error = float(np.sqrt(np.mean((v - exact.v)[exact.reachable] ** 2)))
        return Standing("start value", float(start @ v), exact.start_value, rms_error=error)
    if model is not None and agent.controls:
        with suppress(ValueError):  # no optimum exists, as when reward can be collected for ever
            if model.episodic or problem.limit:
                exactly = partial(solve, problem, gamma=1.0, horizon=problem.limit)
                return Standing("return", exactly(policy=agent).start_value, exactly().start_value)
            reached, best = average_reward(problem, policy=agent), average_reward(problem)
            return Standing("reward per step", reached.rate, best.rate)
    played = evaluate(agent, episodes, seed=seed)
    capped = 0 if problem.limit else int((played.truncated & (played.lengths == CAP)).sum())
    return Standing("return", played.mean, standard_error=played.standard_error, capped=capped)


def exact_values(agent: Method) -> Solution | None:
    """What the learner's values are estimates of: those of its `policy`, or the optimal ones."""
    if agent.problem.known_model() is not None:
        with suppress(ValueError):  # they may be infinite
            solution = solve(agent.problem, gamma=agent.gamma, policy=agent.options.get("policy"))
            return solution if np.isfinite(solution.v[solution.reachable]).all() else None
    return None
