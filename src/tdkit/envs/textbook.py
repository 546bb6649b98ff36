"""Problems from the literature. "The book" is Sutton and Barto's *Reinforcement Learning*, second edition."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import check_fits, zeros
from tdkit.envs.mdp import MDP
from tdkit.envs.model import Model, Outcome


class ListedMDP(MDP):
    """Base of the problems that are written out as a list of outcomes for each state and action."""

    def _list(self, table: list[list[list[Outcome]]], start: Any, **extras: Any) -> None:
        """Follow `table[state][action]`. `start` is a state or a distribution."""
        start = np.arange(len(table)) == start if isinstance(start, int) else start
        self._adopt(Model.listed(table, len(table), len(table[0]), start, **extras))


class RandomWalk(MDP):
    """A fair walk along a row, from its middle until it leaves either end (Sutton 1988).

    Observation i is the i-th state from the left; the ends are not states. There is one action.

    Args:
        states: How many there are.
        left, right: The rewards for leaving at each end.
        jump: Each move is of 1 to `jump` states.
    """

    def __init__(self, states: int = 5, *, left: float = 0.0, right: float = 1.0, jump: int = 1) -> None:
        states, jump = checks.integer("states", states, 1), checks.integer("jump", jump, 1)
        check_fits(f"A walk with {states=} and {jump=}", 160 * states * jump, "Make either smaller.")
        here = np.arange(states)
        there = (here[:, None] + np.r_[-jump:0, 1 : jump + 1]).ravel()
        left, right = checks.number("left", left), checks.number("right", right)
        rewards = np.select([there < 0, there >= states], [left, right]) + 0.0  # never -0.0
        inside = there.clip(0, states - 1)
        outcomes = np.full(there.size, 0.5 / jump), inside, rewards, inside != there
        self._adopt(
            Model.checked("walk", np.full((states, 1), 2 * jump), outcomes, here == (states - 1) // 2)
        )


class MaximizationBias(ListedMDP):
    """The book's example 6.7. In A (0), right (1) ends the episode and left (0) leads to B (1), for nothing.

    Each of B's `actions` ends it with a normal reward. A has only two, so its mask is always obeyed; for
    callers that ignore masks, even actions go left and odd ones right.
    """

    always_masked = True

    def __init__(self, actions: int = 10, *, mean: float = -0.1, deviation: float = 1.0) -> None:
        each = range(checks.integer("actions", actions, 2, 10**6))
        in_a = [[(1.0, 1 - action % 2, 0.0, action % 2 == 1)] for action in each]
        in_b = [[(1.0, 1, checks.number("mean", mean), True)]] * len(each)
        noise = np.repeat([0, checks.number("deviation", deviation, 0)], len(each))
        self._list([in_a, in_b], 0, masks=[[action < 2 for action in each], [True] * len(each)], noise=noise)


class Baird(ListedMDP):
    """Baird's counterexample (the book's figure 11.1), on which off-policy TD diverges. It never ends.

    Action 0 (dashed) leads to one of states 0 to 5, and action 1 (solid) to state 6. No reward is paid.
    """

    def __init__(self) -> None:
        self._list(
            [[[(1 / 6, state, 0.0, False) for state in range(6)], [(1.0, 6, 0.0, False)]]] * 7, [1 / 7] * 7
        )
        self.features = np.column_stack([np.diag([2.0] * 6 + [1]), [1] * 6 + [2]])
        self.initial_weights = np.array([1.0] * 6 + [10, 1])
        self.policy = np.tile([0.0, 1.0], (7, 1))
        self.behavior = np.tile([6 / 7, 1 / 7], (7, 1))


class BoyanChain(ListedMDP):
    """Boyan's chain (1999): from the last state down to 0, which is terminal. State s is worth -2s.

    `features` interpolates between every fourth state, from the top down, and can represent that exactly.
    """

    def __init__(self, states: int = 13) -> None:
        top = checks.integer("states", states, 5, 10_001) - 1
        if top % 4:
            raise ValueError(f"states must be 1 more than a multiple of 4, such as 13, not {states}")
        table: list[list[list[Outcome]]] = [[[(1.0, 0, 0.0, True)]], [[(1.0, 0, -2.0, True)]]]
        table += [[[(0.5, s - down, -3.0, s == down) for down in (1, 2)]] for s in range(2, top + 1)]
        self._list(table, top)
        self.features = np.maximum(1 - np.abs(np.arange(top + 1)[:, None] - np.arange(top, -1, -4)) / 4, 0)


class AccessControl(ListedMDP):
    """The book's example 10.2: reject (0) or accept (1) each customer in a queue. It never ends.

    The observation is `free servers * len(payments) + kind of customer`. The kinds are equally likely. After
    each decision, every busy server, the one just taken included, becomes free with chance `release`.
    """

    def __init__(
        self, servers: int = 10, *, payments: Sequence[float] = (1, 2, 4, 8), release: float = 0.06
    ) -> None:
        servers, release = checks.integer("servers", servers, 1, 500), checks.number("release", release, 0, 1)
        pay = _sequence("payments", payments)
        kinds = len(pay)
        check_fits(
            f"A queue with {servers=} and {kinds} payments", 250 * (servers * kinds) ** 2, "Use fewer."
        )

        def outcomes(free: int, reward: float) -> list[Outcome]:
            busy = servers - free
            chances = [math.comb(busy, k) * release**k * (1 - release) ** (busy - k) for k in range(busy + 1)]
            return [
                (chance / kinds, (free + freed) * kinds + kind, reward, False)
                for freed, chance in enumerate(chances)
                for kind in range(kinds)
            ]

        table = [
            [outcomes(free, 0), outcomes(free - 1, payment) if free else outcomes(0, 0)]
            for free in range(servers + 1)
            for payment in pay
        ]
        self._list(table, (np.arange(len(table)) >= servers * kinds) / kinds)


class Conditioning(ListedMDP):
    """A trial of classical conditioning (Schultz, Dayan and Montague 1997). The observation is the time step.

    `features` is the complete serial compound: for each cue, one feature for each step since it came on.
    What happens at time t shows in the TD error of the step that arrives there, which is number t - 1.

    Args:
        cues: The time, or times, at which a cue comes on.
        reward_time: When the reward arrives.
        length: The number of steps in a trial.
        reward: Its size.
        probability: The chance that it arrives.
    """

    def __init__(
        self,
        cues: int | Sequence[int] = 10,
        *,
        reward_time: int = 30,
        length: int | None = None,
        reward: float = 1.0,
        probability: float = 1.0,
    ) -> None:
        self.reward_time = checks.integer("reward_time", reward_time, 1, 10**6)
        if length is None:
            steps = self.reward_time + 10
        else:
            steps = checks.integer("length", length, self.reward_time, 10**6)
        self.cues = [checks.integer("cues", cue, 0, steps - 1) for cue in _sequence("cues", cues)]
        self.features = zeros("features", steps, sum(steps - cue for cue in self.cues))
        times = np.concatenate([np.arange(cue, steps) for cue in self.cues])
        self.features[times, np.arange(len(times))] = 1
        size, chance = checks.number("reward", reward), checks.number("probability", probability, 0, 1)

        def arriving(time: int) -> list[Outcome]:
            draws = [(chance, size), (1 - chance, 0.0)] if time == self.reward_time else [(1.0, 0.0)]
            return [(share, min(time, steps - 1), paid, time == steps) for share, paid in draws]

        self._list([[arriving(time + 1)] for time in range(steps)], 0)


def _sequence(name: str, value: Any) -> list[float]:
    array = np.atleast_1d(checks.finite(name, value))
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a number or a list of numbers, not {checks.show.repr(value)}")
    return list(array.tolist())
