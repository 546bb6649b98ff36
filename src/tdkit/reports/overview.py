"""`td.plot`: the pictures that suit a learner, its history or a solution."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tdkit.core import checks
from tdkit.core.files import PathLike
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import UNBOUNDED, Finite, Vector
from tdkit.experience.history import History
from tdkit.learners.assess import Standing, assess, exact_values
from tdkit.learners.method import Method
from tdkit.planning.solving import Solution
from tdkit.reports import panels
from tdkit.reports.figures import literal, new_figure, save_figure

Panel = Callable[[Any], None]
_COORDINATES = {"MountainCar-v0": ("position", "velocity")}
_SURFACE_POINTS = 120  # along each coordinate
_MOST_STATES = 2**20  # whose values are worth computing for a picture


def plot(
    subject: Any,
    history: History | None = None,
    path: PathLike | None = None,
    *,
    env: Any = None,
    standing: Standing | None = None,
    evaluation: History | None = None,
) -> Figure:
    """Draw a learner's values and, given its `history`, its curves; or a solution of `env`.

    The figure is returned and, given `path`, saved. `standing` spares assessing the learner again, and
    `evaluation` adds the spread of the returns from `td.evaluate`.
    """
    if isinstance(subject, Solution) and env is not None:
        problem = Problem(env)
        title, chosen = f"{problem.name}: exact values", _solved(subject, problem)
    elif isinstance(subject, Method):
        title = f"{type(subject).__name__} on {subject.problem.name}"
        chosen = _curves(subject, history, standing) + _values(subject)
        if evaluation:
            chosen.append(partial(panels.spread, returns=evaluation.returns))
    else:
        raise TypeError(f"plot takes a learner, or a solution and env=, not {checks.show.repr(subject)}")
    if not chosen:
        raise ValueError("There is nothing to draw: no episode has finished, and the values have no picture")
    rows = 2 if len(chosen) == 4 else 1
    figure, axes = new_figure(rows, len(chosen) // rows, (5.2, 3.8) if len(chosen) > 1 else (7, 5))
    for draw, ax in zip(chosen, axes, strict=True):
        draw(ax)
    figure.suptitle(literal(title), weight="bold")
    if path is not None:
        save_figure(figure, path)
    return figure


def _curves(agent: Method, history: History | None, standing: Standing | None) -> list[Panel]:
    if history is None:
        return []
    chosen: list[Panel] = []
    if len(history.returns) and agent.controls:
        standing = standing or assess(agent)
        marks = {"best": standing.best, "greedy": standing.reached} if standing.measure == "return" else {}
        chosen.append(partial(panels.learning_curve, returns=history.returns, **marks))
    if history.errors is not None and len(history.errors):
        chosen.append(partial(panels.error_curve, errors=history.errors))
    if history.td_errors is not None and len(history.td_errors):
        chosen.append(partial(panels.td_errors, errors=history.td_errors, steps=history.steps))
    return chosen


def _values(agent: Any) -> list[Panel]:
    problem, space = agent.problem, agent.problem.observations
    if isinstance(space, Vector) and space.size == 2 and hasattr(agent, "values"):
        return _surface(agent, space)
    if not isinstance(space, Finite) or space.size > _MOST_STATES or not hasattr(type(agent), "v"):
        return []
    model, v = problem.known_model(), agent.v
    shown = np.ones(space.size, bool) if model is None else model.reachable
    if problem.grid is not None:
        chosen = agent.policy() > 0 if agent.controls else None
        return [partial(panels.grid_values, grid=problem.grid, values=v, chosen=chosen, shown=shown)]
    exact = exact_values(agent)
    if exact is not None and agent.controls:
        return [
            partial(
                panels.against_exact,
                values=v[shown],
                exact=exact.v[shown],
                label="optimal, with no exploring",
            )
        ]
    return [partial(panels.state_values, values=v, shown=shown, exact=exact.v if exact else None)]


def _surface(agent: Any, space: Vector) -> list[Panel]:
    features = agent.options.get("features")
    low, high = getattr(features, "low", None), getattr(features, "high", None)
    low = np.broadcast_to(space.low if low is None else low, 2)
    high = np.broadcast_to(space.high if high is None else high, 2)
    if not np.abs([low, high]).max() < UNBOUNDED:
        return []
    first, second = np.linspace(low, high, _SURFACE_POINTS).T
    points = np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2)
    values = agent.values([space.decode(point) for point in points])
    values = values.reshape(_SURFACE_POINTS, _SURFACE_POINTS, -1).max(axis=2)
    names = _COORDINATES.get(agent.problem.name, ("observation[0]", "observation[1]"))
    return [partial(panels.surface, first=first, second=second, values=values, names=names)]


def _solved(solution: Solution, problem: Problem) -> list[Panel]:
    v, shown = solution.v, solution.reachable
    if problem.grid is None:
        return [partial(panels.state_values, values=v, shown=shown)]
    optimal = solution.policy.ndim == 1
    chosen = np.arange(solution.q.shape[1]) == solution.policy[:, None] if optimal else None
    return [partial(panels.grid_values, grid=problem.grid, values=v, chosen=chosen, shown=shown)]
