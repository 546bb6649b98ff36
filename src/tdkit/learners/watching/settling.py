"""Decides when a run with no budget is over, and keeps the learner as it was at its best.

The greedy return is measured each time the steps have grown by a tenth. A measurement is a *gain* if it beats
the last gain by more than its standard error, by more than recent measurements have jumped about, and by a
hundredth of all that has been gained, or a tenth once a registered threshold is passed. The run stops

- at once, if the model is known and the return is the best possible;
- when it has settled: it has gained, it has gone on for three times as many steps as its last gain took and
  for at least the method's `usual_steps`, and it is not below a `reward_threshold` that the environment is
  registered with. A flat start has no gain, so it never counts as settled;
- or at the cap, of 50 times `usual_steps`.

What an earlier call learned counts as a gain at the start. The best of many measurements is partly luck, so
the learner goes back to it only if it also beats the last policy on other episodes.
"""

import copy
import math
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple, Self

from tdkit.core import migrations
from tdkit.core.checks import rounded
from tdkit.learners.method import Method
from tdkit.learners.watching.greedy import GreedyReturn, Score

CAP = 50
PATIENCE = 3
_GROWTH = 0.1
_FIRST_CHECK = 0.02  # of `usual_steps`; no two checks are closer
_LEAST_GAIN = 0.01
_LEAST_GAIN_ONCE_SOLVED = 0.1  # past a registered threshold, a slow creep is not worth tripling the run for
_RECENT = 8  # measurements. A policy that has stopped improving still jitters, and may set a record.
_OPTIMAL = 1e-9  # the share of the best possible return that rounding can lose
_DECIDING = 0.1  # the share of the run's steps that each finalist may play for


class Checkpoint(NamedTuple):
    """A learner as it was."""

    steps: int
    options: dict[str, Any]
    state: dict[str, Any]

    @classmethod
    def of(cls, agent: Method) -> Self:
        return cls(agent.total_steps, dict(agent._options), copy.deepcopy(agent._state()))

    def restore(self, agent: Method) -> None:
        """Works once, since the learner takes over the arrays. A copy could be gigabytes of images."""
        for name, value in self.options.items():
            if agent._options[name] is not value:  # a callback changed it, and perhaps the parts with it
                agent._change(name, value)
        agent._resume(self.state, migrations.VERSION)


class Settling:
    """Steps are counted from the start of this run. `due` is when `check` should next be called."""

    def __init__(self, agent: Method, greedy: GreedyReturn) -> None:
        self._agent, self._greedy, self._usual = agent, greedy, agent.usual_steps()
        spec = getattr(agent.problem.env, "spec", None)
        self._threshold: float | None = getattr(spec, "reward_threshold", None)
        self._start = self._last_gain = greedy.before_learning().mean
        self._gained_at: int | None = None
        self._best = -math.inf
        self._means: list[float] = []
        self._note(greedy.measure(), steps=0)
        self.due = int(_FIRST_CHECK * self._usual)

    def check(self, steps: int) -> str | None:
        """Measure the greedy policy, and return the reason to stop, if there is one."""
        self._note(self._greedy.measure(), steps)
        self.due = min(steps + int(max(_GROWTH * steps, _FIRST_CHECK * self._usual)), CAP * self._usual)
        return self._reason(steps)

    def keep_best(self, steps: int) -> str:
        """Leave the learner at the better of its best measurement and its last, and say what was kept."""
        agent, playing = self._agent, int(_DECIDING * steps)
        mean = self._greedy.second_opinion(playing).mean
        if self._checkpoint.steps != agent.total_steps:
            last, last_mean = Checkpoint.of(agent), mean
            self.rewind()
            mean = self._greedy.second_opinion(playing).mean
            if last_mean >= mean:
                last.restore(agent)
                mean = last_mean
        return f"The policy from step {agent.total_steps:,} is kept, with a greedy return of {rounded(mean)}."

    def rewind(self) -> None:
        """Put the learner back as it was at its best measurement."""
        self._checkpoint.restore(self._agent)

    def _note(self, score: Score, steps: int) -> None:
        mean = score.mean
        if mean >= self._best:
            self._best, self._checkpoint = mean, Checkpoint.of(self._agent)
        jumps = [abs(later - earlier) for earlier, later in pairwise(self._means[-_RECENT:])]
        noise = max(score.standard_error, median(jumps or [0.0]))
        solved = self._threshold is not None and self._last_gain >= self._threshold
        share = _LEAST_GAIN_ONCE_SOLVED if solved else _LEAST_GAIN
        if mean - self._last_gain > max(noise, share * (mean - self._start)):
            self._last_gain, self._gained_at = mean, steps
        self._means.append(mean)

    def _reason(self, steps: int) -> str | None:
        ceiling = self._greedy.best_possible
        if ceiling is not None and self._best >= ceiling - _OPTIMAL * abs(ceiling):
            return "The greedy return is the best possible."
        short = self._threshold is not None and self._best < self._threshold
        gained_at = self._gained_at
        if gained_at is not None and not short and steps >= max(self._usual, PATIENCE * gained_at):
            return f"The greedy return settled: it has not risen for {steps - gained_at:,} steps."
        if steps < CAP * self._usual:
            return None
        capped = f"The cap of {steps:,} steps was reached"
        if gained_at is None:
            return f"{capped}, and the greedy return never rose."
        if short:
            return f"{capped}, short of the environment's reward threshold of {self._threshold:g}."
        return f"{capped} while the greedy return was still rising."
