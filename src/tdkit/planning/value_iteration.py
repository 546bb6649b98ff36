"""Value iteration and modified policy iteration (Puterman, *Markov Decision Processes*, chapter 6)."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any, Final, NamedTuple

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, inline, kernel
from tdkit.core.compiler.functions import prefetch_once
from tdkit.core.progress import Progress
from tdkit.envs.model import Model

ROUNDING = 16 * float(np.finfo(float).eps)
GREEDY, FOLLOW = math.inf, 0.0  # sweeps that improve every state, and none
BLOCK = 4_000_000  # outcomes in a compiled call, which Ctrl-C has to wait for
_WORTH_COMPILING = 10_000_000  # outcomes that NumPy backs up in a fraction of the compiler's loading time
_STREAMED = 500_000  # states, beyond which a sweep's rows would push the values out of the CPU's caches
_LEAD = 16  # states, by which rows are then loaded ahead of their use
_ONE = np.uint64(1)
_LINE = np.uint64(8)  # weights in a cache line


class Answer(NamedTuple):
    """What a solver found."""

    q: Floats  # -inf where an action is not allowed
    policy: Ints
    iterations: int
    converged: bool = True


class Changes(NamedTuple):
    """What a sweep did to the values."""

    low: float
    high: float
    mean: float

    @property
    def size(self) -> float:
        """The largest change in either direction."""
        return max(self.high, -self.low)

    @property
    def spread(self) -> float:
        """Half the gap between the least and the greatest change."""
        return (self.high - self.low) / 2


def backup(model: Model, gamma: float, v: Floats, allowed: Bools) -> Floats:
    """q(s, a) = r(s, a) + γ Σ P(s' | s, a) v(s'), where `v` is finite."""
    ahead = model.per_pair(np.add, model.continuing * v[model.targets])
    return np.where(allowed, model.mean_rewards + gamma * ahead, -np.inf)


class Rows(Part):
    """A sparse matrix. Its indices are unsigned, which spares the test for negative ones."""

    starts: Final[Array]
    stops: Final[Array]
    weights: Final[Floats]
    targets: Final[Array]

    def dot(self, row: Any, v: Floats) -> float:
        """One row times the vector `v`."""
        total, i, stop = 0.0, self.starts[row], self.stops[row]
        while i + _ONE < stop:  # rows are short: the compiler's own unrolling costs more than it saves
            j = i + _ONE
            total += self.weights[i] * v[self.targets[i]] + self.weights[j] * v[self.targets[j]]
            i = j + _ONE
        if i < stop:
            total += self.weights[i] * v[self.targets[i]]
        return total

    def prefetch(self, first: Any, last: Any) -> None:
        """Start loading the rows from `first` to `last`, for one reading."""
        i, stop = self.starts[first], self.stops[last]
        while i < stop:
            prefetch_once(self.weights, i)
            prefetch_once(self.targets, i)
            i += _LINE


class Sweeper(Part):
    """Bellman's backups: greedy ones, which also improve the policy, and those under the policy."""

    gamma: Final[float]
    margin: Final[float]  # by which an action must win, to replace the policy's
    stopping: Final[bool]  # does a state without an action keep its value?
    model: Final[Rows]
    rewards: Final[Floats]
    q: Floats
    policy: Ints
    packed: Rows  # a copy of the policy's rows, so that evaluation reads nothing else
    packed_rewards: Floats
    due: Floats  # the drift at which each state's runner-up might have caught up with its best action
    drift: float = 0.0  # an estimate of how far the values have moved against each other
    level: float = 0.0  # taken off every reward
    blank: bool = False  # the values are all 0, so need not be read

    @kernel
    def sweep(self, until: float, v: Floats, out: Floats, first: int, last: int, stride: int) -> Any:
        """Read `v` and write `out`, which may be the same. Return the least, greatest and total change.

        States that are due before `until` are improved, and the others follow the policy.
        """
        low, high, total = math.inf, -math.inf, 0.0
        for position in range(first, last, stride):
            self.expect(position + _LEAD * stride, until)
            state = np.uint64(position)
            if self.is_due(state, until):
                value = self.improve(state, v)
            else:
                value = self.packed_rewards[state] - self.level + self.gamma * self.packed.dot(state, v)
            change = value - v[state]
            low, high, total = _lesser(low, change), _greater(high, change), total + change
            out[state] = value
        return low, high, total

    def is_due(self, state: Any, until: float) -> bool:
        """Will this sweep improve the state?"""
        return bool(until == GREEDY or (until != FOLLOW and self.due[state] < until))

    def expect(self, position: int, until: float) -> None:
        """Told of a state that the sweep will soon reach, or of a position beyond the states."""

    def improve(self, state: Any, v: Floats) -> float:
        """Back up all of a state's actions, adopt a better one if there is one, and return the value."""
        actions, level, blank = np.uint64(self.q.shape[1]), self.level, self.blank
        best, second, choice = -math.inf, -math.inf, 0
        for action in range(self.q.shape[1]):
            column = np.uint64(action)
            ahead = 0.0 if blank else self.model.dot(state * actions + column, v)
            value = self.q[state, column] = self.rewards[state, column] - level + self.gamma * ahead
            choice += (action - choice) * (value > best)
            best, second = _greater(best, value), _greater(second, _lesser(best, value))
        self.due[state] = self.drift + best - second
        held: float = v[state] if self.stopping else -math.inf
        if self.policy[state] >= 0:
            held = self.q[state, np.uint64(self.policy[state])]
        if best > held + self.margin:
            held = best
            self.adopt(state, np.uint64(choice))
        return held

    def adopt(self, state: Any, action: Any) -> None:
        """Make this the policy's action in the state."""
        self.policy[state], self.packed_rewards[state] = action, self.rewards[state, action]
        pair, slot = state * np.uint64(self.q.shape[1]) + action, self.packed.starts[state]
        i, stop = self.model.starts[pair], self.model.stops[pair]
        while i < stop:
            self.packed.weights[slot] = self.model.weights[i]
            self.packed.targets[slot] = self.model.targets[i]
            i, slot = i + _ONE, slot + _ONE
        self.packed.stops[state] = slot


class StreamingSweeper(Sweeper):
    """For many states. Rows are loaded ahead and not kept, which leaves the CPU's caches to the values."""

    def expect(self, position: int, until: float) -> None:
        if not 0 <= position < len(self.q):
            return
        state, actions = np.uint64(position), np.uint64(self.q.shape[1])
        if not self.is_due(state, until):
            self.packed.prefetch(state, state)
        elif not self.blank:
            self.model.prefetch(state * actions, (state + _ONE) * actions - _ONE)


@inline
def _greater(a: float, b: float) -> float:
    """One instruction, which `max`, with its care for NaN, is not."""
    return a if a > b else b


@inline
def _lesser(a: float, b: float) -> float:
    return a if a < b else b


class Sweeps:
    """Runs a sweeper over all states, in calls that are short enough for Ctrl-C to be heard."""

    def __init__(
        self, model: Model, gamma: float, allowed: Bools, margin: float = 0.0, stopping: bool = False
    ) -> None:
        offsets, slots = model.offsets.view(np.uint64), model.slots.view(np.uint64)
        room, states = int(slots[-1]), model.states
        sweeper = StreamingSweeper if states > _STREAMED else Sweeper
        self.part = sweeper(
            gamma=gamma,
            margin=margin,
            stopping=stopping,
            model=Rows(offsets[:-1], offsets[1:], model.continuing, model.targets),
            rewards=model.mean_rewards if allowed.all() else np.where(allowed, model.mean_rewards, -np.inf),
            q=np.empty(allowed.shape),
            policy=np.full(states, -1),
            packed=Rows(slots[:-1], slots[:-1].copy(), np.empty(room), np.empty(room, np.uint32)),
            packed_rewards=np.zeros(states),
            due=np.empty(states),
        )
        self._sweep = Sweeper.sweep.bind(self.part, like=(0.0, model.start, model.start, 0, 0, 0))
        size = max(1, states * BLOCK // len(model.ends))
        forwards = [(first, min(first + size, states), 1) for first in range(0, states, size)]
        self._blocks = forwards, [(last - 1, first - 1, -1) for first, last, _ in reversed(forwards)]
        self.count = 0

    def run(self, v: Floats, out: Floats, until: float, backwards: bool = False) -> Changes:
        """One sweep from `v` into `out`. `until` is GREEDY, FOLLOW or a drift, as in `Sweeper.sweep`."""
        self.count += 1
        low, high, total = math.inf, -math.inf, 0.0
        for block in self._blocks[backwards]:
            least, most, part = self._sweep(until, v, out, *block)
            low, high, total = min(low, least), max(high, most), total + part
        return Changes(low, high, total / len(v))


def iterate(model: Model, gamma: float, tolerance: float, evaluations: int, budget: int) -> Answer:
    """Each round is a greedy sweep and some `evaluations` cheaper ones. Gives up after `budget` sweeps."""
    sweeps = Sweeps(model, gamma, model.allowed)
    enough = tolerance * (1 - gamma) / gamma if gamma else math.inf  # a change that bounds the error
    make_rounds = _episodic if model.episodic else _endless
    rounds = make_rounds(sweeps, enough, evaluations)
    done = 1
    with Progress("Solving", None) as bar:
        for _ in rounds:
            if sweeps.count >= budget:
                return Answer(sweeps.part.q, sweeps.part.policy, done, converged=False)
            bar.update(done)
            done += 1
    return Answer(sweeps.part.q, sweeps.part.policy, done)


def _episodic(sweeps: Sweeps, enough: float, evaluations: int) -> Iterator[None]:
    """Values spread from the endings, so sweeps work in place and change direction. Yields after a round."""
    part = sweeps.part
    # From below, values only rise: no sweep undoes another's work, and rounding cannot keep them moving.
    worst = part.rewards[np.arange(len(part.q)), part.rewards.argmax(axis=1)].min()  # max is slower
    v = np.full(len(part.q), min(worst, 0) / (1 - part.gamma))
    for done in count():
        change = sweeps.run(v, v, GREEDY, backwards=done % 2 == 0).size
        if change <= enough:
            return
        for turn in range(done + 1, done + 1 + evaluations):
            if sweeps.run(v, v, FOLLOW, backwards=turn % 2 == 0).size <= max(change / 30, enough):
                break
        yield


def _endless(sweeps: Sweeps, enough: float, evaluations: int, in_place: bool = True) -> Iterator[None]:
    """Most of the error is common to all states, and the bounds of MacQueen (1966) remove that part.

    Sweeping in place is quicker, but would spread the common part unevenly. So that part is kept out of the
    values, by taking an estimate of the reward per step off every reward. The estimates steer the work, but
    only a whole greedy sweep, into a second array, can end it.
    """
    part = sweeps.part
    v, spare, part.level, part.blank = np.zeros(len(part.q)), np.empty(len(part.q)), 0.0, True
    period = min(max(part.q.shape[1] - 1, 3), 10)  # of improvements, which cost more with more actions
    while True:
        changes = sweeps.run(v, spare, GREEDY)
        v, spare, part.blank = spare, v, False
        goal = max(enough, ROUNDING * max(v.max(), -v.min(), abs(part.level)))
        if changes.spread <= goal:
            part.q += (part.level + part.gamma * (changes.low + changes.high) / 2) / (1 - part.gamma)
            return
        part.level += changes.mean
        ceiling = 4 * changes.spread
        for turn in range(1, evaluations * period // 3 + 1):
            part.drift += changes.spread
            improving = turn % period == 0 or changes.spread <= goal
            changes = sweeps.run(v, v if in_place else spare, part.drift if improving else FOLLOW)
            if not in_place:
                v, spare = spare, v
            elif changes.spread < ceiling:
                part.level += changes.mean / 2  # half of a state's successors have already moved
                ceiling *= 0.9
            else:  # the states are in an order that makes the estimate overshoot, or mix slowly
                yield from _endless(sweeps, enough, evaluations, in_place=False)
                return
            if improving and changes.spread <= goal:
                break
        yield


def induct(model: Model, gamma: float, horizon: int) -> tuple[Answer, Floats]:
    """Backward induction. Also gives the values with one step fewer to go."""
    v, steps, sweeps = np.zeros(model.states), 0, None
    with Progress("Solving", horizon) as bar:
        while True:
            steps += 1
            if steps * (len(model.ends) + 2000) < _WORTH_COMPILING:
                q = backup(model, gamma, v, model.allowed)
                best = q.max(axis=1)
            else:
                sweeps = sweeps or Sweeps(model, gamma, model.allowed)
                q, best = sweeps.part.q, np.empty_like(v)
                sweeps.run(v, best, GREEDY)
            if steps == horizon or np.array_equal(best, v):
                return Answer(q, q.argmax(axis=1), steps), v
            v = best
            bar.update(steps)
