"""Fitted Q evaluation, and the interval about its answer.

On a table or by least squares, the answer is a weighted sum of the log's rewards. A row's weight ω is how
often the policy would be in that state and take that action, over how often the log did. To first order,
each of n episodes then adds this error, which is the doubly robust one (Kallus and Uehara 2020):

    u = (v(s₀) - value) / n + Σ ω δ,    δ = r + γ v(s') - q(s, a)

TD errors are uncorrelated, so where a log is a few long runs, stretches of them stand in for episodes.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import stdtrit

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.checks import rounded
from tdkit.offline.episodes import Episodes

_CONFIDENCE = 0.95
_SHOWN = 0.99
"""The count from which an action is in the log: once, less a margin for rounding."""
_HOPELESS = 0.5
"""If this share of a policy's steps is beyond the log, even the log's range of rewards is no guide."""
_OVERSHOOT = 1.1
"""Features that give a policy this many times the steps that it can have are extrapolating wildly."""


@dataclass(frozen=True)
class Estimate:
    """What a log says that a policy is worth: its expected discounted return from the start of an episode."""

    value: float
    """As in `td.solve`, there is no time limit."""
    low: float
    """With `high`, a 95% interval. It is infinite if the log cannot judge the policy."""
    high: float
    logged: float
    """The log's own mean discounted return, with an estimate for what was cut off."""
    unsupported: float
    """The share of the policy's steps that the log cannot judge, from 0 to 1."""
    episodes: int
    """How many it rests on."""

    def __str__(self) -> str:
        value, low, high, logged = map(rounded, (self.value, self.low, self.high, self.logged))
        episodes = "1 episode" if self.episodes == 1 else f"{self.episodes:,} episodes"
        if math.isinf(self.high):
            verdict = f"{episodes} cannot judge this policy"
        else:
            verdict = f"{value} (95%: {low} to {high}) from {episodes}"
        return f"{verdict}; logged {logged}; unsupported {self.unsupported:.1%}"


class Evaluation(NamedTuple):
    """The fixed point of fitted Q evaluation."""

    values: Floats  # of each situation
    fitted: Floats  # q(s, a) for each row
    weights: Floats  # ω for each row


class Evaluator:
    """A log, ready to evaluate policies. A situation is an observation to act on, with its mask."""

    exact: ClassVar[bool]
    """Can it represent every value function?"""
    log: Episodes
    gamma: float
    observations: Array
    masks: Bools
    counts: Floats
    """[situations, actions]: how many rows each action's value rests on."""
    starts: Ints
    """Each episode's first situation."""
    following: Ints
    """The situation that each row leads to."""
    leverages: Floats
    """Each row's share in its own fitted value."""

    def behavior(self) -> Floats:
        """[situations, actions]: the chances of the policy that made the log, as far as the log tells."""
        raise NotImplementedError

    def evaluate(self, chances: Floats, bonuses: Floats) -> Evaluation:
        """Solve v = Σ chances · q + bonuses, where q is fitted to r + γ v(s')."""
        raise NotImplementedError

    def endless(self, chances: Floats) -> Bools:
        """The situations whose sums have no end, because by the log the policy would go round for ever."""
        return np.zeros(len(chances), bool)

    def usual_values(self) -> Floats:
        """Each situation's value under the policy that made the log."""
        chances = self.behavior()
        chances[self.endless(chances)] = 0
        return self.evaluate(chances, np.zeros(len(chances))).values.clip(*self.log.bounds(self.gamma))

    def onward(self, values: Floats) -> Floats:
        """γ v(s') for each row, and 0 after a termination."""
        return np.where(self.log.terminated, 0.0, self.gamma * values[self.following])

    def targets(self, values: Floats) -> Floats:
        """r + γ v(s') for each row."""
        return self.log.rewards + self.onward(values)


def judge(evaluator: Evaluator, chances: Floats) -> Estimate:
    """Estimate the policy that has these chances in the evaluator's situations.

    Where it leaves the log, `value` goes on as the log did, and the interval allows for worst and best.
    """
    log, gamma, starts = evaluator.log, evaluator.gamma, evaluator.starts
    worst, best = log.bounds(gamma)
    usual = evaluator.usual_values()
    logged, length = _own_value(evaluator, usual)

    chances = chances * (evaluator.counts >= _SHOWN)
    chances[evaluator.endless(chances)] = 0
    lost = 1 - chances.sum(axis=1)
    lost[lost < 1e-12] = 0
    evaluation = evaluator.evaluate(chances, lost * usual)
    value, steps = float(evaluation.values[starts].mean()), float(evaluation.weights.sum())

    def once_lost(payments: Floats) -> float:
        """The policy's value if it were paid nothing but these, on leaving the log."""
        paid = lost * payments
        return float(paid[starts].mean() + evaluation.weights.clip(0) @ evaluator.onward(paid))

    unjudged = length * once_lost(np.ones(len(lost)))
    unsupported = unjudged / (unjudged + steps) if steps > 0 else 1.0
    if not evaluator.exact and steps > _OVERSHOOT * log.horizon(gamma):
        unsupported = 1.0
    if not evaluator.exact:
        value = min(max(value, worst), best)
    # If the log's rewards leave no room between worst and best, it has not shown what can be at stake.
    blind = unsupported >= _HOPELESS or (unsupported > 0 and worst == best) or not log.rewards.any()
    margin = math.inf if blind else _margin(evaluator, evaluation)
    low, high = value - margin - once_lost(usual - worst), value + margin + once_lost(best - usual)
    return Estimate(value, low, high, logged, unsupported, episodes=len(starts))


def _own_value(evaluator: Evaluator, values: Floats) -> tuple[float, float]:
    """The mean discounted return and length of the log's episodes. `values` finish those that were cut."""
    log = evaluator.log
    discounts = evaluator.gamma**log.steps / len(log.firsts)
    if log.is_long_runs(evaluator.gamma):  # their returns would rest on the first few rows alone
        return float(values[evaluator.starts].mean()), float(discounts.sum())
    paid = np.where(log.last, evaluator.targets(values), log.rewards)
    return float(discounts @ paid), float(discounts.sum())


def _margin(evaluator: Evaluator, evaluation: Evaluation) -> float:
    """Half the width of the interval that chance alone calls for."""
    log, weights, leverages = evaluator.log, evaluation.weights, evaluator.leverages
    stretches, freedom = log.stretches(evaluator.gamma), (1 - leverages).sum()
    count = stretches[-1] + 1
    if count < 2 or freedom < 1:
        return math.inf
    targets, at_start = evaluator.targets(evaluation.values), evaluation.values[evaluator.starts]
    td_errors = targets - evaluation.fitted
    errors = np.bincount(stretches, weights * td_errors)
    errors[stretches[log.firsts]] += (at_start - at_start.mean()) / len(at_start)
    # A fit hides noise: an action that was seen once has no TD error. The log's average stands in for it.
    hidden = weights**2 @ leverages * (td_errors @ td_errors) / freedom
    # A rare outcome may not have happened yet, so allow for one row that is as far off as any two targets.
    surprise = np.ptp(np.append(targets, 0.0)) * (weights @ weights) / abs(weights).sum()
    squares = errors**2 * count / (count - 1)
    variance = squares.sum() + hidden + surprise**2
    # Satterthwaite's degrees of freedom, which are few if a few episodes carry the weight.
    degrees = 1 / np.sum((squares / variance) ** 2).clip(1 / (count - 1), 1)
    return float(stdtrit(degrees, (1 + _CONFIDENCE) / 2) * math.sqrt(variance))
