"""What a rule is given, and what it must do."""

from typing import Any, NamedTuple

from tdkit.core.arrays import Bools, Floats
from tdkit.core.compiler import Part
from tdkit.engine.weights.base import Traced, Weights


class Moment(NamedTuple):
    """A state, and what was done there."""

    x: Any  # its features
    action: int  # -1 if not yet chosen
    mask: Bools  # the allowed actions; empty if all are
    ratio: float  # the target policy's chance of the action, over the behaviour's


class Rule(Part):
    """An update rule. This base learns nothing."""

    weights: Weights

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        """Learn from one step, and return its TD error. If `terminated`, `after` means nothing."""
        return 0.0

    def finish(self, terminated: bool, last: Moment) -> float:
        """The episode is over. Return a sum of any errors learned from here, so that divergence shows."""
        self.weights.forget()
        return 0.0

    def chooses_first(self) -> bool:
        """Does `update` need `after.action`? If not, the action is chosen after the update."""
        return False

    def values(self, x: Any) -> Floats:
        """What the policy chooses by."""
        return self.weights.values(x)

    def spans_steps(self) -> bool:
        """Does credit pass from one step to another? Then a log's rows must be in order. Python only."""
        return isinstance(self.weights, Traced)

    def waiting(self) -> bool:
        """Must `attend` run before the next step? Compiled code cannot, say, grow a buffer."""
        return False

    def attend(self) -> None:
        """Do, in Python, what `waiting` asked for."""


class Wrapper(Rule):
    """A rule around another, whose `weights` it shares. Override what changes: all else is passed on."""

    inner: Rule

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        return self.inner.update(now, reward, terminated, after)

    def finish(self, terminated: bool, last: Moment) -> float:
        return self.inner.finish(terminated, last)

    def chooses_first(self) -> bool:
        return self.inner.chooses_first()

    def values(self, x: Any) -> Floats:
        return self.inner.values(x)

    def spans_steps(self) -> bool:
        return self.inner.spans_steps()

    def waiting(self) -> bool:
        return self.inner.waiting()

    def attend(self) -> None:
        self.inner.attend()
