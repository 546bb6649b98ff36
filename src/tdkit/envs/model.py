"""A finite problem, written out as the outcomes of each state and action."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import kernel

Outcome = tuple[float, int, float, bool]
"""Probability, next state, reward and whether the episode ends, as in Gymnasium's `P`."""
TOLERANCE = 1e-6
"""How far from 1 probabilities may sum, which allows for float32."""
WORTH_COMPILING = 10_000
"""Outcomes. Plain Python goes through fewer in less time than the compiler takes to load."""


def compiled_if_large(compiled: Any, work: int) -> Callable[..., Any]:
    """A kernel or, if `work` is little, the same function as plain Python."""
    return compiled.function if work < WORTH_COMPILING else compiled  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Model:
    """Every outcome of every state and action, in flat arrays. Make one with `Model.checked`.

    Pair `state * actions + action` has the outcomes `offsets[pair]` to `offsets[pair + 1] - 1`.
    Ending belongs to an outcome, not to the state it leads to.
    """

    offsets: Ints
    probabilities: Floats
    targets: Array  # uint32, which halves the memory that a sweep reads
    rewards: Floats
    ends: Bools
    start: Floats
    masks: Bools | None = None  # [states, actions]
    terminal: Bools | None = None  # states in which nothing happens
    noise: Floats | None = None  # each reward's standard deviation
    disguises: Ints | None = None  # the last states are hidden, and are observed as these

    @classmethod
    def checked(cls, name: str, counts: Any, columns: Iterable[Any], start: Any, **extras: Any) -> Self:
        """From the [states, actions] numbers of outcomes, and the four columns of an `Outcome`."""
        states, actions = counts.shape
        chances, targets, rewards, ends = (checks.numeric(name, column, None) for column in columns)
        pairs = np.repeat(np.arange(counts.size), counts.ravel())

        def require(good: Any, values: Array, owners: Array, demand: str) -> None:
            if not good.all():
                first = good.argmin()
                state, action = divmod(int(owners[first]), actions)
                raise ValueError(f"{demand}, but state {state}, action {action} has {values[first]:.9g}")

        require(chances >= 0, chances, pairs, f"{name} must hold probabilities from 0 to 1")
        totals = np.bincount(pairs, chances, counts.size)
        summing = f"The probabilities in {name} must sum to 1"
        require(np.abs(totals - 1) <= TOLERANCE, totals, np.arange(counts.size), summing)
        if not (possible := chances > 0).all():
            pairs, chances, targets, rewards, ends = (
                column[possible] for column in (pairs, chances, targets, rewards, ends)
            )
        inside = (targets >= 0) & (targets < states) & (targets == np.floor(targets))
        require(inside, targets, pairs, f"The next states in {name} must be from 0 to {states - 1}")
        require(
            np.isfinite(rewards),
            rewards,
            pairs,
            "rewards must be finite, except where masks= forbids the action",
        )
        if extras.get("masks") is not None:
            masks = checks.flags("masks", extras["masks"])
            extras["masks"] = checks.shaped("masks", masks, counts.shape).copy()
        return cls(
            offsets=np.concatenate([[0], np.bincount(pairs, minlength=counts.size).cumsum()]),
            probabilities=chances / _unless_one(totals)[pairs],
            targets=targets.astype(np.uint32),
            rewards=rewards.astype(np.float64),
            ends=ends.astype(bool),
            start=_distribution(start, states),
            **extras,
        )

    @classmethod
    def listed(cls, table: Any, states: int, actions: int, start: Any, **extras: Any) -> Self:
        """From `table[state][action]`, a list of outcomes."""
        try:
            lists = [table[state][action] for state in range(states) for action in range(actions)]
            flat = [outcome for outcomes in lists for outcome in outcomes]
            columns = np.array(flat, np.float64).reshape(len(flat), 4).T
        except (LookupError, TypeError, ValueError):
            raise ValueError(
                "P[state][action] must list (probability, next state, reward, terminated) "
                f"for each of {states} states and {actions} actions"
            ) from None
        counts = np.array([len(outcomes) for outcomes in lists]).reshape(states, actions)
        return cls.checked("P", counts, columns, start, **extras)

    def plain(self) -> dict[str, Any]:
        """The fields by name, for saving."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        """The reverse of `plain` for a model without hidden states. Trusts nothing."""
        columns = [np.asarray(plain[name]) for name in ("probabilities", "targets", "rewards", "ends")]
        offsets, states = np.asarray(plain["offsets"]), len(plain["start"])
        for column in columns:
            checks.shaped("outcomes", column, (int(offsets[-1] - offsets[0]),))
        extras = {"masks": plain["masks"]}
        if plain["terminal"] is not None:
            extras["terminal"] = checks.shaped(
                "terminal", checks.flags("terminal", plain["terminal"]), (states,)
            )
        model = cls.checked(
            "transitions", np.diff(offsets).reshape(states, -1), columns, plain["start"], **extras
        )
        if plain["noise"] is None:
            return model
        return replace(
            model, noise=checks.shaped("noise", checks.finite("noise", plain["noise"]), model.ends.shape)
        )

    def __deepcopy__(self, _: Any) -> Self:
        return self  # nothing changes it

    def __getstate__(self) -> dict[str, Any]:
        return self.plain()  # without what is cached

    @property
    def states(self) -> int:
        """The number of states, hidden ones included."""
        return len(self.start)

    @property
    def actions(self) -> int:
        """The number of actions."""
        return (len(self.offsets) - 1) // self.states

    @property
    def observations(self) -> int:
        """The number of states that an agent can tell apart."""
        return self.states - (0 if self.disguises is None else len(self.disguises))

    @cached_property
    def rows(self) -> Ints:
        """Each state's observation."""
        shown = np.arange(self.observations)
        return shown if self.disguises is None else np.concatenate([shown, self.disguises])

    @cached_property
    def pairs(self) -> Ints:
        """Each outcome's pair."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    @cached_property
    def mean_rewards(self) -> Floats:
        """The expected reward of each state and action."""
        return self.per_pair(np.add, self.probabilities * self.rewards)

    @cached_property
    def episodic(self) -> bool:
        """Can an episode end?"""
        return bool(self.ends.any())

    @cached_property
    def slots(self) -> Ints:
        """Offsets that leave each state room for the outcomes of any one of its actions."""
        return np.concatenate([[0], np.diff(self.offsets).reshape(self.states, -1).max(axis=1).cumsum()])

    @cached_property
    def continuing(self) -> Floats:
        """Each outcome's probability, or 0 if it ends the episode."""
        return self.probabilities * ~self.ends if self.episodic else self.probabilities

    @cached_property
    def allowed(self) -> Bools:
        """[states, actions] flags for the actions that may be taken. An empty mask allows all."""
        if self.masks is None:
            return np.ones((self.states, self.actions), bool)
        return self.masks | ~self.masks.any(axis=1, keepdims=True)

    @cached_property
    def unmasked(self) -> Self:
        """The same model with every action allowed."""
        return self if self.masks is None else replace(self, masks=None)

    @cached_property
    def reachable(self) -> Bools:
        """For each observation: can an agent find itself acting on it?"""
        return np.bincount(self.rows, self.reached(self.allowed)) > 0

    def reached(self, taken: Bools) -> Bools:
        """The states, other than terminal ones, that are visited if only these actions are `taken`."""
        seen = self.start > 0
        if not seen.all():
            queue = np.empty(self.states, np.int64)
            compiled_if_large(_mark_reached, len(self.ends))(
                self.offsets, self.targets, self.ends, taken, seen, queue
            )
        return seen if self.terminal is None else seen & ~self.terminal

    def per_pair(self, combine: np.ufunc, outcomes: Array) -> Array:
        """Combine a number for each outcome into [states, actions]."""
        return np.asarray(combine.reduceat(outcomes, self.offsets[:-1])).reshape(self.states, self.actions)


def _unless_one(totals: Any) -> Any:
    """Totals to divide by. Those within rounding of 1 count as 1, so that checking twice changes no bit."""
    return np.where(np.abs(totals - 1) < 1e-12, 1.0, totals)


def _distribution(start: Any, states: int) -> Floats:
    given = checks.shaped("start", checks.finite("start", start), (states,))
    checks.probabilities("start", given)
    return np.asarray(given / _unless_one(given.sum()))


@kernel
def _mark_reached(offsets: Ints, targets: Array, ends: Bools, taken: Bools, seen: Bools, queue: Ints) -> None:
    """A breadth-first search, which adds to `seen` every state that the actions `taken` lead to."""
    states, actions = taken.shape
    head = tail = 0
    for state in range(states):
        if seen[state]:
            queue[tail] = state
            tail += 1
    while head < tail < states:
        state = queue[head]
        head += 1
        for action in range(actions):
            if taken[state, action]:
                pair = state * actions + action
                for i in range(offsets[pair], offsets[pair + 1]):
                    if not (ends[i] or seen[targets[i]]):
                        seen[targets[i]] = True
                        queue[tail] = targets[i]
                        tail += 1
