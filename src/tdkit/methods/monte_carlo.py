"""Monte Carlo prediction and control."""

from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.options import one_of, option
from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.bootstrapping import StateValue, Target
from tdkit.engine.rules.monte_carlo import FullReturns
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.learner import Learner
from tdkit.learners.prediction import Prediction
from tdkit.methods.expected_sarsa import Expected
from tdkit.schedules import VisitCount

__all__ = ["MonteCarlo", "MonteCarloControl"]


class FromReturns(Learner):
    """What Monte Carlo prediction and control share."""

    default_limit: ClassVar[int] = 100_000  # its memory follows the episode

    visit: str | None = option(
        default=None,
        help="Which visits count: first (the default for tables) or every.",
        check=one_of("first", "every"),
    )

    def _full_returns(self, kit: Kit, target: Target) -> Rule:
        first = self.visit == "first" or (self.visit is None and kit.tabular)
        if first and not kit.tabular:
            raise ValueError("visit='first' needs one-hot or Aggregate features. Use visit='every'.")
        if kit.tabular and kit.options["alpha"] == "auto":
            kit.options = kit.options | {"alpha": VisitCount()}
        if kit.options["alpha"] == VisitCount():  # a running mean is already the mean of the batch
            kit.options = kit.options | {"update": "step"}
        return FullReturns(
            weights=kit.weights(),
            target=target,
            step_size=kit.step_size(),
            gamma=self.gamma,
            needs_action=False,
            memory=kit.memory(),
            seen=np.zeros((kit.encoder.size if first else 0, kit.columns), bool),
        )


class MonteCarlo(FromReturns, Prediction):
    """Learns the values of `policy` from whole returns, once each episode is over.

        w += α (G - V(s)) ∇V(s)

    On a table α is by default 1/N, which gives the mean return. With `visit="every"` and `update="episode"`
    it is the Widrow-Hoff rule. A truncated return bootstraps.

    >>> critic = td.MonteCarlo("tdkit/RandomWalk-v0", gamma=1.0, seed=0)
    >>> history = critic.learn(episodes=10_000)
    >>> (6 * critic.v).round().tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """

    trains_in_batches: ClassVar[bool] = True

    update: str = shared.update()
    network: Any = shared.network()

    def rule(self, kit: Kit) -> Rule:
        return self._full_returns(kit, StateValue())


class MonteCarloControl(FromReturns, Control):
    """Learns action values from whole returns, and acts on them (Sutton and Barto 2018, 5.3 and 5.4).

    A truncated return bootstraps from the policy's expected value.

    >>> agent = td.MonteCarloControl("Blackjack-v1", gamma=1.0, epsilon=0.0, exploring_starts=True, seed=0)
    >>> history = agent.learn(episodes=200_000)
    >>> agent.act((20, 10, 0)), agent.act((12, 10, 0))  # stick, and hit
    (0, 1)
    """

    exploring_starts: bool = option(
        default=False, help="Start each episode in a random state, with a random action.", check=checks.flag
    )

    def rule(self, kit: Kit) -> Rule:
        return self._full_returns(kit, Expected(kit.policy))
