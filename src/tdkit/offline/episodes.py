"""A log, checked and divided into episodes."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from gymnasium.spaces import MultiBinary

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.envs.masks import missing_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Opaque, Vector
from tdkit.experience.transitions import Transitions, read_log
from tdkit.offline.sources import Flat

_MOST_CUTS = 0.25
"""Without `truncated`, the share of rows that may fail to lead to the next. More must have been shuffled."""
_ROUNDING = 1e-6
"""Of a coordinate's range: two observations this close are one, written in two precisions."""
_LONG_EPISODE = 5
"""Times the mean length. Under 1% of episodes last longer, if every step is as likely to be the last."""
_FEW_RUNS, _LONG_RUN, _LEAST_STRETCHES = 50, 2, 5
"""A log is a few long runs if it has fewer episodes than the first, their mean length in horizons is the
second or more, and it has the third in all."""


@dataclass(frozen=True)
class Episodes:
    """Transitions, with observations as row numbers or flat vectors, and actions as numbers."""

    observations: Array
    actions: Ints
    rewards: Floats
    next_observations: Array
    terminated: Bools
    last: Bools
    """Does the row end an episode, in either way?"""
    masks: Bools
    next_masks: Bools
    disorder: str | None = None
    """If the rows do not form episodes, why not. A policy can still be learned from them."""

    @classmethod
    def read(cls, columns: dict[str, Any], problem: Problem) -> Self:
        """From what `columns_of` gives."""
        space, actions = readable(problem)
        given = dict(columns)
        episode, step = given.pop("episode", None), given.pop("step", None)
        if "masks" in given and "next_masks" not in given:
            raise ValueError("The log has masks, so it needs next_masks too, for its next_observations")
        if problem.masked and "next_masks" not in given and problem.known_model() is None:
            raise missing_mask("next_masks in the log")
        spaces = {"observations": space.space, "next_observations": space.space, "actions": actions.space}
        for name, column in given.items():
            if isinstance(column, Flat):
                given[name] = column.shaped(name, spaces.get(name, MultiBinary(actions.size)))
        log = read_log(Transitions(**given), problem, space)
        if not len(log.rewards):
            raise ValueError("The log has no rows")
        everything = np.ones((len(log.rewards), actions.size), bool)
        following = log.next_observations.copy()
        following[log.terminated] = log.observations[log.terminated]  # what is there may be anything
        rows = cls(
            observations=log.observations,
            actions=log.actions,
            rewards=log.rewards,
            next_observations=following,
            terminated=log.terminated,
            last=log.terminated | log.truncated,
            masks=log.masks if log.masks.size else everything,
            next_masks=log.next_masks if log.next_masks.size else everything,
        )
        if not (legal := rows.masks[np.arange(len(rows)), rows.actions]).all():
            raise ValueError(f"The log's masks forbid the action that it takes in row {legal.argmin() + 1}")
        return rows._divided(episode, step, marks_cuts="truncated" in given)

    def __len__(self) -> int:
        return len(self.rewards)

    def take(self, rows: Array) -> Self:
        """These rows alone."""
        names = [field.name for field in fields(self) if field.name != "disorder"]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    @property
    def firsts(self) -> Ints:
        """The row at which each episode starts."""
        return np.flatnonzero(np.append(True, self.last[:-1]))

    @property
    def numbers(self) -> Ints:
        """Each row's episode, from 0."""
        return np.asarray(np.cumsum(self.last) - self.last)

    @property
    def steps(self) -> Ints:
        """Each row's place in its episode, from 0."""
        return np.asarray(np.arange(len(self)) - self.firsts[self.numbers])

    def digest(self) -> str:
        """Tells this log from others, in whatever form it was kept."""
        rows = np.column_stack([self.actions, self.last, self.rewards + 0.0]).astype(np.float32)
        return hashlib.sha256(rows.tobytes()).hexdigest()

    def is_long_runs(self, gamma: float) -> bool:
        """Is it too few episodes to compare, but far longer than a value looks ahead, as a machine's is?"""
        episodes, horizons = len(self.firsts), len(self) * (1 - gamma)
        return episodes < _FEW_RUNS and horizons >= max(_LONG_RUN * episodes, _LEAST_STRETCHES)

    def stretches(self, gamma: float) -> Ints:
        """For each row, which independent piece of evidence it is in: an episode, or a long run's horizon."""
        if not self.is_long_runs(gamma):
            return self.numbers
        return np.asarray(np.cumsum(self.steps % round(self.horizon(gamma)) == 0) - 1)

    def split(self, share: float, gamma: float, random: np.random.Generator) -> tuple[Self, Self]:
        """The rows to learn from, and a share that is held out: whole episodes, or the start of long runs."""
        if self.disorder:
            share = 0.0
        lengths = np.bincount(self.numbers)
        left = (share * lengths).astype(int)[self.numbers] - self.steps
        openings = replace(self, last=left == 1).take(left > 0)
        if len(lengths) < _FEW_RUNS and openings.is_long_runs(gamma):
            return self.take(left <= 0), openings
        held = (random.permutation(len(lengths)) < int(share * len(lengths)))[self.numbers]
        return self.take(~held), self.take(held)

    def horizon(self, gamma: float) -> float:
        """How many steps can count towards a value. With no discount, that is a long episode."""
        if gamma < 1:
            return 1 / (1 - gamma)
        if not self.terminated.any():
            raise ValueError(
                "No episode of the log terminates, so with gamma=1 the sum of rewards has no end. Use gamma "
                "below 1 or, if nothing counts after an episode's last row, mark that row as terminated."
            )
        return _LONG_EPISODE * len(self) / int(self.terminated.sum())

    def bounds(self, gamma: float) -> tuple[float, float]:
        """The worst and the best that a state can be worth, if there are no rewards beyond the log's."""
        going, ending = self.rewards[~self.terminated], self.rewards[self.terminated]
        totals = list(ending[[ending.argmin(), ending.argmax()]]) if len(ending) else []
        if len(going):
            lasting = self.horizon(gamma) * np.array([going.min(), going.max()])
            totals += list(lasting + totals if gamma == 1 else lasting)
        return float(min(totals)), float(max(totals))

    def _divided(self, episode: Any, step: Any, marks_cuts: bool) -> Self:
        """With the end of every episode marked, in the order that `episode` and `step` give."""
        order, changes = np.arange(len(self)), np.zeros(len(self) - 1, bool)
        if episode is not None:
            ids = checks.shaped("episode", np.asarray(episode), order.shape)
            times = order if step is None else checks.shaped("step", checks.finite("step", step), order.shape)
            order = np.lexsort([times, ids])
            changes = ids[order][1:] != ids[order][:-1]
        rows = self if episode is None else self.take(order)
        last = rows.last | np.append(changes, True)
        gaps = np.append(_differ(rows.next_observations[:-1], rows.observations[1:]), False) & ~last
        most = 0 if marks_cuts or episode is not None else _MOST_CUTS * np.count_nonzero(~last)
        if gaps.sum() <= most:
            return replace(rows, last=last | gaps)
        disorder = (
            f"The log's rows do not follow one another: row {order[gaps.argmax()] + 1} ends no episode, but "
            f"its next observation is not the next row's ({gaps.sum():,} rows are so). If they were "
            "shuffled, restore their order, or add the columns episode and step. If episodes were cut off "
            "there, mark those rows as truncated."
        )
        return replace(rows, last=last, disorder=disorder)


def readable(problem: Problem) -> tuple[Finite | Vector, Finite]:
    """How a problem's observations and actions are read. Refuses those that a log cannot hold."""
    if not isinstance(problem.examined.actions, Finite | None):
        raise ValueError(f"A log's actions must be discrete, not {problem.action_space}")
    if problem.actions is None:
        raise ValueError("A log has actions: pass td.Spaces(observations, actions)")
    if isinstance(problem.observations, Opaque):
        raise ValueError(f"A log's observations must be made of numbers, not {problem.observations.space}")
    return problem.observations, problem.actions


def _differ(first: Array, second: Array) -> Bools:
    if first.ndim == 1 or not len(first):
        return np.asarray((first != second).ravel())
    return np.asarray((abs(first - second) > _ROUNDING * abs(second).max(axis=0)).any(axis=1))
