"""Monte Carlo prediction and control."""

from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.options import one_of, option
from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.bootstrapping import StateValue, Target
from tdkit.engine.rules.monte_carlo import FullReturns
from tdkit.envs.spaces import Finite
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.learner import Learner
from tdkit.learners.levelled import Levelled
from tdkit.learners.prediction import Prediction
from tdkit.methods.expected_sarsa import Expected
from tdkit.schedules import Linear, VisitCount

__all__ = ["MonteCarlo", "MonteCarloControl"]

_FORGETTING = VisitCount(0.7)
"""The automatic α of control on a table. 1/N would never forget the returns of the first, poor policies."""

_EPSILON = 0.1
_STEPS_AN_ENTRY, _MOST_STEPS = 150, 500_000
"""By default ε falls from 1, over this many steps for each entry of the table, but no more than the most.

A return shows what an action is worth only if the episode goes on to get somewhere, and a greedy policy that
has learned little goes round in circles.
"""


class FromReturns(Learner):
    """What Monte Carlo prediction and control share."""

    default_limit: ClassVar[int] = 100_000  # its memory follows the episode

    visit: str | None = option(
        default=None,
        help="Which visits count: first (the default for tables) or every.",
        check=one_of("first", "every"),
    )

    def _full_returns(self, kit: Kit, target: Target, automatic: VisitCount) -> Rule:
        first = self.visit == "first" or (self.visit is None and kit.tabular)
        if first and not kit.tabular:
            raise ValueError("visit='first' needs one-hot or Aggregate features. Use visit='every'.")
        if kit.tabular and kit.options["alpha"] == "auto":
            kit.options = kit.options | {"alpha": automatic}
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
    it is the Widrow-Hoff rule. Increments are applied in the order of the visits. A truncated return
    bootstraps.

    >>> critic = td.MonteCarlo("tdkit/RandomWalk-v0", gamma=1.0, seed=0)
    >>> history = critic.learn(episodes=10_000)
    >>> (6 * critic.v).round().tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """

    trains_in_batches: ClassVar[bool] = True

    update: str = shared.update()
    network: Any = shared.network()

    def rule(self, kit: Kit) -> Rule:
        return self._full_returns(kit, StateValue(), VisitCount())


class MonteCarloControl(FromReturns, Levelled, Control):
    """Learns action values from whole returns, and acts on them (Sutton and Barto 2018, 5.3 and 5.4).

    On a table, α is by default 1 / N^0.7, and ε then falls from 1 to 0.1. A truncated return bootstraps from
    the policy's expected value.

    That α forgets the first, poor episodes. ε falls over 150 steps for each entry of the table, and at most
    500,000; with another α, or `exploring_starts`, it is 0.1. Exploring starts must set the state, so they
    need a compiled environment.

    >>> agent = td.MonteCarloControl("Blackjack-v1", gamma=1.0, epsilon=0.0, exploring_starts=True, seed=0)
    >>> history = agent.learn(episodes=200_000)
    >>> agent.act((20, 10, 0)), agent.act((12, 10, 0))  # stick, and hit
    (0, 1)
    """

    epsilon: Any = option(
        default=None,
        help="The chance of a random action: a number or a schedule. By default it falls to 0.1.",
        changeable=True,
    )
    exploring_starts: bool = option(
        default=False, help="Start each episode in a random state, with a random action.", check=checks.flag
    )

    def rule(self, kit: Kit) -> Rule:
        return self._levelled(kit, self._full_returns(kit, Expected(kit.policy), _FORGETTING))

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        options, states = self._options, self.problem.observations
        if options["epsilon"] is None and options["temperature"] is None:
            options["epsilon"] = _EPSILON
            plain = options["alpha"] == "auto" and options["features"] is None and not self.exploring_starts
            if plain and isinstance(states, Finite):
                steps = min(_STEPS_AN_ENTRY * states.size * self._columns(), _MOST_STEPS)
                options["epsilon"] = Linear(1.0, _EPSILON, steps=steps)
