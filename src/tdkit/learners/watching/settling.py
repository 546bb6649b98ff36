"""Decides when a run with no budget is over, and keeps the learner as it was at its best.

The greedy return is measured each time the steps have grown by a tenth. A measurement is a *gain* if it beats
the last gain by more than its standard error, and by a hundredth of all that has been gained. The run stops

- at once, if the model is known and the return is the best possible;
- when it has settled: it has gained, it has gone on for three times as many steps as its last gain took and
  for at least the method's `usual_steps`, and it is not below a `reward_threshold` that the environment is
  registered with. A flat start has no gain, so it never counts as settled;
- or at the cap, of 50 times `usual_steps`.
"""

import copy
from typing import Any

from tdkit.core import migrations
from tdkit.learners.method import Method
from tdkit.learners.watching.greedy import GreedyReturn

CAP = 50
PATIENCE = 3
_GROWTH = 0.1
_FIRST_CHECK = 0.02  # of `usual_steps`; no two checks are closer
_LEAST_GAIN = 0.01
_OPTIMAL = 1e-9  # the share of the best possible return that rounding can lose


class Settling:
    """Steps are counted from the start of this run. `due` is when `check` should next be called."""

    def __init__(self, agent: Method, greedy: GreedyReturn) -> None:
        self._agent, self._greedy, self._usual = agent, greedy, agent.usual_steps()
        spec = getattr(agent.problem.env, "spec", None)
        self._threshold: float | None = getattr(spec, "reward_threshold", None)
        self._start = self._last_gain = greedy.measure().mean
        self._gained_at: int | None = None
        self._keep(self._start)
        self.due = int(_FIRST_CHECK * self._usual)

    def check(self, steps: int) -> str | None:
        """Measure the greedy policy, and return the reason to stop, if there is one."""
        mean, standard_error = self._greedy.measure()
        if mean >= self._best:
            self._keep(mean)
        if mean - self._last_gain > max(standard_error, _LEAST_GAIN * (mean - self._start)):
            self._last_gain, self._gained_at = mean, steps
        self.due = min(steps + int(max(_GROWTH * steps, _FIRST_CHECK * self._usual)), CAP * self._usual)
        return self._reason(steps)

    def restore_best(self) -> str:
        """Put the learner back as it was at its best, and say what was kept."""
        if self._best_at != self._agent.total_steps:
            self._agent._resume(self._state, migrations.VERSION)
        return f"The policy from step {self._best_at:,} is kept, with a greedy return of {self._best:.4g}."

    def _keep(self, mean: float) -> None:
        self._best, self._best_at = mean, self._agent.total_steps
        self._state: dict[str, Any] = copy.deepcopy(self._agent._state())

    def _reason(self, steps: int) -> str | None:
        ceiling = self._greedy.best_possible
        if ceiling is not None and self._best >= ceiling - _OPTIMAL * abs(ceiling):
            return "The greedy return is the best possible."
        short = self._threshold is not None and self._best < self._threshold
        if self._gained_at and not short and steps >= max(self._usual, PATIENCE * self._gained_at):
            return f"The greedy return settled: it has not risen for {steps - self._gained_at:,} steps."
        if steps < CAP * self._usual:
            return None
        capped = f"The cap of {steps:,} steps was reached"
        if not self._gained_at:
            return f"{capped}, and the greedy return never rose."
        if short:
            return f"{capped}, short of the environment's reward threshold of {self._threshold:g}."
        return f"{capped} while the greedy return was still rising."
