"""Actor-critic with eligibility traces."""

import math
from functools import cached_property
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, read_only
from tdkit.core.compiler import Scratch
from tdkit.core.compiler.parts import walk
from tdkit.core.options import not_negative, option
from tdkit.engine.clock import Timed
from tdkit.engine.policies import Exploring, Softmax
from tdkit.engine.rules.base import Moment, Rule
from tdkit.engine.rules.bootstrapping import StateValue, Traces
from tdkit.engine.step_sizes import StepSize
from tdkit.envs.spaces import Finite
from tdkit.experience.log import Log, known_masks
from tdkit.experience.transitions import Transitions
from tdkit.learners import shared_options as shared
from tdkit.learners.control import Acting
from tdkit.learners.kit import Kit
from tdkit.learners.levelled import Levelled
from tdkit.learners.readout import Readout

__all__ = ["ActorCritic"]

_MEMORY = 10_000.0  # steps over which the typical size of δ is averaged

_TABLE_ENTROPY, _LINEAR_ENTROPY = 0.3, 0.1
"""With none, the actor settles on the first way that pays, before the critic can tell of a better one.

Features need less, since what is learned in nearby states keeps unsettling the policy.
"""


class PolicyGradient(Rule):
    """Its weights are the actor's: a preference for each action."""

    critic: Traces
    step_size: StepSize
    policy: Exploring
    marks: Scratch
    entropy: Final[float]
    discounted: Final[bool]
    relative: Final[bool]  # measure δ against its typical size, so that the rewards' unit does not matter
    discount: float = 1.0
    seen: float = 0.0
    mean_square: float = 0.0

    def spans_steps(self) -> bool:
        return self.discounted or self.critic.spans_steps()

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        critic = self.critic
        error = critic.update(now, reward, terminated, after)
        self.seen = min(self.seen + 1.0, _MEMORY)
        self.mean_square += (error * error - self.mean_square) / self.seen
        push = error / math.sqrt(self.mean_square + 1e-300) if self.relative else error
        self.mark(now, 1.0 if error > 0.0 else -1.0)
        self.step_size.credit_all(self.weights, now.x, critic.gamma * critic.lam, self.marks, push)
        if self.discounted:
            self.discount *= critic.gamma
        return error + 0.0 * float(self.marks[0])  # lets a NaN from the actor through

    def mark(self, now: Moment, sign: float) -> None:
        """The gradient, by the preferences, of ln π(a | s) + sign entropy H."""
        self.policy.weigh(self.weights.values(now.x), now.mask)
        chances, marks = self.policy.chances, self.marks
        for action in range(len(marks)):
            marks[action] = self.discount * ((action == now.action) - chances[action])
        if self.entropy > 0.0:
            spread = 0.0
            for action in range(len(marks)):
                term = chances[action] * math.log(chances[action] + 1e-300)
                marks[action] -= sign * self.entropy * term
                spread -= term
            for action in range(len(marks)):
                marks[action] -= sign * self.entropy * chances[action] * spread

    def finish(self, terminated: bool, last: Moment) -> float:
        self.weights.forget()
        self.step_size.end_episode()
        self.discount = 1.0
        return self.critic.finish(terminated, last)


class ActorCritic(Levelled, Acting):
    """Learns a softmax policy, by the TD error of a critic that learns V (Sutton and Barto 2018, 13.5).

        δ = r + γ V(s') - V(s),    z = γλ z + ∇V(s),    u = γλ u + ∇ln π(a | s),    w += α δ z,    θ += α' δ u

    `weights` are the actor's, θ. `alpha` is the critic's step size, and by default the actor's too.

    The textbook's factor γᵗ is left out unless `discounted=True`: with it, the late steps of a long episode
    teach the policy almost nothing. With a `network`, `entropy` is by default 0.

    >>> agent = td.ActorCritic("tdkit/WindyGridworld-v0", seed=0)
    >>> history = agent.learn(steps=500_000)
    >>> td.evaluate(agent).mean > -20
    True
    """

    lam: float = shared.lam(0.5)
    network: Any = shared.network()
    actor_alpha: Any = option(
        default=None, help="The actor's step size, if it is not alpha.", changeable=True
    )
    entropy: float = option(
        default=None,
        help="A bonus for a random policy: by default 0.3 on a table, 0.1 on features, or 0 if α is given.",
        check=not_negative,
    )
    discounted: bool = option(
        default=False, help="Weight step t's gradient by γ^t, as the textbook does.", check=checks.flag
    )

    def rule(self, kit: Kit) -> Rule:
        critic = Traces(
            weights=kit.weights(traced=self.lam > 0, role="critic"),
            target=StateValue(),
            step_size=kit.step_size(role="critic"),
            gamma=self.gamma,
            needs_action=False,
            lam=self.lam,
        )
        actor_alpha = "alpha" if kit.options["actor_alpha"] is None else "actor_alpha"
        gradient = PolicyGradient(
            weights=kit.weights(traced=True, role="actor"),
            critic=critic,
            step_size=kit.step_size(actor_alpha, role="actor"),
            policy=kit.policy,
            marks=np.zeros(kit.actions),
            entropy=self.entropy,
            discounted=self.discounted,
            relative=kit.options[actor_alpha] == "auto",
        )
        return self._levelled(kit, gradient, values=critic.weights)

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        if self._options["entropy"] is None:
            self._options["entropy"] = self._default_entropy()

    def _default_entropy(self) -> float:
        actor_alpha = self.alpha if self.actor_alpha is None else self.actor_alpha
        if actor_alpha != "auto" or self.network is not None:
            return 0.0
        on_table = self.features is None and isinstance(self.problem.observations, Finite)
        return _TABLE_ENTROPY if on_table else _LINEAR_ENTROPY

    @property
    def v(self) -> Floats:
        """The critic's value of each state: a read-only copy."""
        return read_only(self._critic.table()[:, 0])

    def value(self, observation: Any) -> float:
        """The critic's value of this observation."""
        return float(self.values([observation])[0])

    def values(self, observations: Any) -> Floats:
        """`value` for many observations."""
        return self._critic.rows(observations)[:, 0]

    def probabilities(self, observation: Any, mask: Any = None) -> Floats:
        """The policy's chance of each action."""
        return self._snapshot(explore=True)(observation, mask)

    @cached_property
    def _critic(self) -> Readout:
        rule = next(part for _, part in walk(self.feeder.agent) if isinstance(part, PolicyGradient))
        return Readout(self._kit, rule.critic.weights, columns=1)

    def _values_readout(self) -> Readout:
        return self._critic

    def _make_policy(self, kit: Kit) -> Exploring:
        kit.policy = Softmax(Timed(kit.clock, 1.0, 1.0), np.zeros(kit.actions))
        return kit.policy

    def _complete(self, log: Log, given: Transitions) -> Log:
        known_masks(log, "The policy's gradient")
        return super()._complete(log, given)
