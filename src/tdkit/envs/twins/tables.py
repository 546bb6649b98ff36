"""Compiled environments that follow a `Model`. There is one for each way of drawing an outcome."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final
from weakref import WeakKeyDictionary

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, kernel
from tdkit.core.random import Random
from tdkit.envs.model import Model, compiled_if_large
from tdkit.envs.twin import Twin

_FEW = 4  # outcomes, up to which comparisons pick one faster than an alias table


class AliasTables(Part):
    """Walker's alias tables, end to end: a draw takes constant time however many entries there are."""

    keep: Final[Floats]
    alias: Final[Ints]

    @classmethod
    def of(cls, offsets: Ints, probabilities: Floats) -> "AliasTables":
        """A table for each stretch of `probabilities` between two `offsets`."""
        counts = np.diff(offsets)
        keep, alias = probabilities * np.repeat(counts, counts), np.arange(len(probabilities))
        compiled_if_large(_pair_up, len(keep))(offsets, keep, alias, np.empty(counts.max(), np.int64))
        return cls(keep, alias)

    def draw(self, first: int, count: int, random: Random) -> Any:
        """Draw an entry of the table that has `count` entries from `first` on."""
        mark = random.uniform() * count
        column = int(mark)
        i = np.uint64(first + column)
        other = self.alias[i]
        return np.uint64(other + (first + column - other) * (mark - column < self.keep[i]))


@kernel
def _pair_up(offsets: Ints, keep: Floats, alias: Ints, stacks: Ints) -> None:
    """Vose's method. The small entries stack up from the front of `stacks`, the large from the back."""
    for table in range(len(offsets) - 1):
        small, large = 0, len(stacks)
        for i in range(offsets[table], offsets[table + 1]):
            if keep[i] < 1:
                stacks[small] = i
                small += 1
            else:
                large -= 1
                stacks[large] = i
        while small > 0 and large < len(stacks):
            taker, giver = stacks[small - 1], stacks[large]
            alias[taker] = giver
            keep[giver] -= 1 - keep[taker]
            if keep[giver] < 1:
                stacks[small - 1] = giver
                large += 1
            else:
                small -= 1


class TableTwin(Twin):
    """The twin of a model in which every action has one outcome, so that a step draws nothing."""

    actions: Final[int]
    targets: Final[Array]
    rewards: Final[Floats]
    ends: Final[Bools]
    masks: Final[Bools]
    starts: Final[Ints]
    start_odds: Final[AliasTables]
    anywhere: Final[Ints]
    state: int

    def reset(self, random: Random) -> Any:
        count = len(self.starts)
        self.state = self.starts[self.start_odds.draw(0, count, random) if count > 1 else np.uint64(0)]
        return self.observe(self.state)

    def explore(self, random: Random) -> Any:
        self.state = self.anywhere[random.below(len(self.anywhere))]
        return self.observe(self.state)

    def step(self, action: int, random: Random) -> tuple[int, float, bool]:
        i = self.outcome(np.uint64(self.state * self.actions + action), random)
        state, reward, ended = np.int64(self.targets[i]), self.reward(i, random), self.ends[i]
        self.state = state  # type: ignore[assignment]
        return self.observe(state), reward, ended

    def write_mask(self, allowed: Bools) -> None:
        for action in range(self.actions):
            allowed[action] = self.masks[np.uint64(self.state), action]

    def outcome(self, pair: Any, random: Random) -> Any:
        """The index of what comes of a state and action."""
        return pair

    def reward(self, outcome: Any, random: Random) -> Any:
        return self.rewards[outcome]

    def observe(self, state: Any) -> Any:
        return state

    def consistent(self) -> bool:
        return 0 <= self.state < len(self.masks)


class NarrowTwin(TableTwin):
    """Outcomes are padded to four, and one is picked by comparisons, with no branch to mispredict."""

    totals: Final[Floats]  # running totals of each pair's probabilities

    def outcome(self, pair: Any, random: Random) -> Any:
        mark, first, totals = random.uniform(), pair * np.uint64(_FEW), self.totals
        passed = np.uint64(totals[first] <= mark) + np.uint64(totals[first + np.uint64(1)] <= mark)
        return first + passed + np.uint64(totals[first + np.uint64(2)] <= mark)


class WideTwin(TableTwin):
    """Any model: many outcomes, noisy rewards or hidden states."""

    offsets: Final[Ints]
    odds: Final[AliasTables]
    noise: Final[Floats]  # this and the next are empty if not needed
    rows: Final[Ints]

    def outcome(self, pair: Any, random: Random) -> Any:
        first = self.offsets[pair]
        return self.odds.draw(first, self.offsets[pair + np.uint64(1)] - first, random)

    def reward(self, outcome: Any, random: Random) -> Any:
        if len(self.noise) and self.noise[outcome]:
            return self.rewards[outcome] + self.noise[outcome] * random.normal()
        return self.rewards[outcome]

    def observe(self, state: Any) -> Any:
        return self.rows[np.uint64(state)] if len(self.rows) else state


_makers: WeakKeyDictionary[Model, Callable[[], TableTwin]] = WeakKeyDictionary()


def table_twin(model: Model) -> TableTwin:
    """A fresh twin. Those of one model share their tables."""
    if model not in _makers:
        _makers[model] = _maker(model)
    return _makers[model]()


def _maker(model: Model) -> Callable[[], TableTwin]:
    starts, counts = np.flatnonzero(model.start), np.diff(model.offsets)
    common: dict[str, Any] = {
        "state": 0,
        "actions": model.actions,
        "masks": model.allowed,
        "starts": starts,
        "start_odds": AliasTables.of(np.array([0, len(starts)]), model.start[starts]),
        "anywhere": np.flatnonzero(model.reachable) if model.reachable.any() else starts,
    }
    outcomes: dict[str, Any] = {"targets": model.targets, "rewards": model.rewards, "ends": model.ends}
    if counts.max() > _FEW or model.noise is not None or model.disguises is not None:
        return partial(
            WideTwin,
            **common,
            **outcomes,
            offsets=model.offsets,
            odds=AliasTables.of(model.offsets, model.probabilities),
            noise=np.zeros(0) if model.noise is None else model.noise,
            rows=np.zeros(0, np.int64) if model.disguises is None else model.rows,
        )
    if counts.max() == 1:
        return partial(TableTwin, **common, **outcomes)
    # The padding repeats the last outcome, so rounding in the totals cannot pick one that is impossible.
    padded = model.offsets[:-1, None] + np.minimum(np.arange(_FEW), counts[:, None] - 1)
    outcomes = {name: column[padded.ravel()] for name, column in outcomes.items()}
    return partial(
        NarrowTwin, **common, **outcomes, totals=model.probabilities[padded].cumsum(axis=1).ravel()
    )
