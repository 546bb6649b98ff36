"""The rules that learn from the TD error as it comes: in one step, or back along a trace."""

from typing import ClassVar, Final

from tdkit.core.compiler import Part, rarely
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.step_sizes import StepSize
from tdkit.engine.weights.base import Weights


class Target(Part):
    """What a method bootstraps from: all that sets TD, SARSA and Q-learning apart."""

    needs_action: ClassVar[bool] = False  # does `ahead` read the next action?
    cuts: ClassVar[bool] = False  # does credit stop at some actions?

    def ahead(self, weights: Weights, after: Moment) -> float:
        """The value of the next state."""
        raise NotImplementedError

    def difference(self, weights: Weights, now: Moment, gamma: float, after: Moment) -> float:
        """The temporal difference: γ (the value ahead) - (the value now)."""
        return gamma * self.ahead(weights, after) - weights.value(now.x, now.action)

    def column(self, moment: Moment) -> int:
        """Which of a state's values is learned: by default, its action's."""
        return moment.action

    def cuts_at(self, weights: Weights, moment: Moment) -> bool:
        """Does credit stop at this action? Asked only if `cuts` is set."""
        return False


class StateValue(Target):
    def ahead(self, weights: Weights, after: Moment) -> float:
        return weights.value(after.x, 0)

    def difference(self, weights: Weights, now: Moment, gamma: float, after: Moment) -> float:
        return weights.difference(now.x, gamma, after.x)  # dense weights read both vectors in one pass

    def column(self, moment: Moment) -> int:
        return 0


class Bootstrapping(Rule):
    """Base of the rules built on δ = r + γ (the target's value ahead) - (the value now)."""

    target: Target
    step_size: StepSize
    gamma: Final[float]
    needs_action: Final[bool]

    def chooses_first(self) -> bool:
        return self.needs_action

    def ahead(self, terminated: bool, after: Moment) -> float:
        return 0.0 if terminated else self.target.ahead(self.weights, after)

    def td_error(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        if rarely(terminated):
            return reward - self.weights.value(now.x, self.target.column(now))
        return reward + self.target.difference(self.weights, now, self.gamma, after)

    def catch_up(self, terminated: bool, last: Moment) -> float:
        """Make the updates that waited for the episode's end."""
        return 0.0

    def finish(self, terminated: bool, last: Moment) -> float:
        errors = self.catch_up(terminated, last)
        self.weights.forget()
        self.weights.commit(self.step_size.end_episode())
        return errors


class OneStep(Bootstrapping):
    """w += α ρ δ ∇"""

    def chooses_first(self) -> bool:
        return self.target.needs_action  # known when compiling, which keeps the hottest loops small

    def spans_steps(self) -> bool:
        return False

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.td_error(now, reward, terminated, after)
        self.step_size.credit(self.weights, now.x, self.target.column(now), 0.0, now.ratio, error)
        return error


class Traces(Bootstrapping):
    """z = ρ (γλ z + ∇), and w += α δ z."""

    lam: Final[float]

    def spans_steps(self) -> bool:
        return self.lam > 0

    def learn(self, now: Moment, error: float, terminated: bool, after: Moment) -> None:
        decay = now.ratio * self.gamma * self.lam
        self.step_size.credit(self.weights, now.x, self.target.column(now), decay, now.ratio, error)

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.td_error(now, reward, terminated, after)
        cut = not terminated and self.target.cuts_at(self.weights, after)
        self.learn(now, error, terminated, after)
        if cut:
            self.weights.forget()
        return error


class TrueOnline(Traces):
    """Dutch traces, which reproduce the online λ-return exactly (van Seijen et al. 2016).

    α is kept inside the trace, which is the form that stays exact when α changes.
    """

    old_value: float = 0.0  # the present prediction, as it was before the last update

    def learn(self, now: Moment, error: float, terminated: bool, after: Moment) -> None:
        weights, column = self.weights, self.target.column(now)
        decay = now.ratio * self.gamma * self.lam
        alpha = now.ratio * self.step_size.whole(weights, now.x, column, 0.0, now.ratio)
        drift = weights.value(now.x, column) - self.old_value
        self.old_value = 0.0 if terminated else weights.value(after.x, self.target.column(after))
        mark = alpha * (1.0 - decay * weights.trace_at(now.x, column))
        weights.credit(now.x, column, decay, mark, error + drift)
        weights.add(now.x, column, -alpha * drift)

    def catch_up(self, terminated: bool, last: Moment) -> float:
        self.old_value = 0.0
        return 0.0
