"""Emphatic TD(λ)."""

from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.rules.bootstrapping import StateValue, Traces
from tdkit.learners import shared_options as shared
from tdkit.learners.kit import Kit
from tdkit.learners.prediction import Prediction

__all__ = ["EmphaticTD"]


class Emphatic(Traces):
    carried: float = 0.0  # γ ρ F of the step before

    def spans_steps(self) -> bool:
        return True  # the follow-on trace does, whatever λ is

    def learn(self, now: Moment, error: float, terminated: bool, after: Moment) -> None:
        follow_on = self.carried + 1.0
        emphasis = self.lam + (1.0 - self.lam) * follow_on
        decay = now.ratio * self.gamma * self.lam
        self.step_size.credit(self.weights, now.x, 0, decay, now.ratio * emphasis, error)
        self.carried = self.gamma * now.ratio * follow_on

    def catch_up(self, terminated: bool, last: Moment) -> float:
        self.carried = 0.0
        return 0.0


class EmphaticTD(Prediction):
    """Off-policy TD(λ) that is stable, because it weights each state as the target policy would reach it.

        F = γ ρ₋₁ F + 1,    M = λ + (1 - λ) F,    z = ρ (γλ z + M x),    w += α δ z

    This is Sutton, Mahmood and White (2016), with an interest of 1 in every state.

    >>> critic = td.EmphaticTD("tdkit/RandomWalk-v0", gamma=1.0, seed=0)
    >>> history = critic.learn(episodes=100_000)
    >>> (6 * critic.v).round().tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """

    lam: float = shared.lam()

    def rule(self, kit: Kit) -> Rule:
        return Emphatic(
            weights=kit.weights(traced=self.lam > 0),
            target=StateValue(),
            step_size=kit.step_size(by_visits=False),
            gamma=self.gamma,
            needs_action=False,
            lam=self.lam,
        )
