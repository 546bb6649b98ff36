"""The public class, which makes the rule from its options."""

import copy
from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.core.options import count, option
from tdkit.engine.policies import Exploring
from tdkit.engine.rules.base import Rule, Wrapper
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import first_best, masks_at
from tdkit.export.policy import PolicyGraph
from tdkit.export.values import network_outputs
from tdkit.learners.control import Control
from tdkit.learners.kit import Kit
from tdkit.learners.replay_kit import DeepReplay, ReplayKit
from tdkit.methods.dqn.exploring import Persistent
from tdkit.methods.dqn.rule import DeepQ, NetworkValues, SquaredErrors
from tdkit.neural.minibatch.choice import Head, NetworkDesign, settled_network, working_with
from tdkit.neural.minibatch.inputs import one_hot_states
from tdkit.neural.minibatch.network import BatchNetwork
from tdkit.neural.minibatch.replay import HEAD_GAIN, Lens
from tdkit.schedules import Linear

_HOLD = 100  # with the default epsilon, whose last value is then too small for any repeats
_EXPLORING_STEPS = 5000
_STEPS_A_STATE = 100  # of exploring, where each state must be learned apart


class DQN(DeepReplay, Control):
    """Q-learning with a network, from replayed batches and against a target network (Mnih et al. 2015).

        minimise the mean of (r₁ + γ r₂ + ... + γⁿ Q_target(s', a') - Q(s, a))²,    a' = argmax Q(s', ·)

    That is double DQN (van Hasselt et al. 2016), with n-step returns. The greedy policy, and every value
    that is read, come from a running mean of the network's weights.

    - An n-step return stops before an action that was not greedy when it was taken, so that values do not
      count the cost of exploring.
    - A random action is repeated k times or more with chance 1 / k, up to `hold` × ε. That finds goals which
      need a long push, such as MountainCar's.
    - With one-hot states, what is learned in one says nothing of another. So by default ε falls only to 0.1,
      over 100 steps a state if that is more than 5,000, and no action is repeated.
    - `alpha="auto"` is 0.001 / (1 + updates / 100,000).
    - A log's rows may come in any order, and each row of `replay` brings one update, as a step does. The TD
      errors that are given back are each step's own, before it is learned from.
    - A module as `network` maps `[rows, *observation]` to `[rows, actions]`.

    >>> agent = td.DQN("CartPole-v1", seed=0)
    >>> history = agent.learn(steps=20_000)
    >>> td.evaluate(agent, 10, seed=0).mean > 200
    True
    """

    unremarkable: ClassVar[dict[str, Any]] = {"hold": _HOLD}

    epsilon: Any = Linear(1.0, 0.01, steps=_EXPLORING_STEPS)
    hold: int | None = option(
        default=None,
        help="A random action lasts up to hold × epsilon steps. By default 100, or 1 if epsilon is given.",
        check=count,
    )
    double: bool = option(
        default=True,
        help="The network that learns picks the action that the target values.",
        check=checks.flag,
    )
    target_every: int = option(default=250, help="Steps between copies to the target network.", check=count)

    def rule(self, kit: Kit) -> Rule:
        """Make the update rule from the kit's parts."""
        assert isinstance(kit, ReplayKit)
        online, averaged, target = kit.networks = self._make_networks(kit)
        scale, lens = kit.value_scale(), Lens.of(kit.observer.inputs)
        errors = SquaredErrors(
            batches=kit.batches(),
            scale=scale,
            next_actions=np.zeros(self.batch_size, np.int64),
            slopes=np.zeros((self.batch_size, kit.columns), np.float32),
        )
        rule = DeepQ(
            weights=NetworkValues(online, lens, scale, outputs=np.zeros(kit.columns)),
            averaged=NetworkValues(averaged, lens, scale, outputs=np.zeros(kit.columns)),
            target=target,
            errors=errors,
            pacing=kit.pacing,
            double=self.double,
            target_every=self.target_every,
        )
        return kit.for_its_networks(rule)

    @property
    def diagnostics(self) -> dict[str, float]:
        """`loss`: the mean squared TD error of about the last 100 batches, or 0 before the first."""
        return {"loss": self._deep_q().loss}

    def usual_steps(self) -> int:
        """Roughly how many steps it needs for a small problem, which sets the pace of `learn()`."""
        return 30_000

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        kit, actions = self._kit, self.problem.actions
        assert isinstance(kit, ReplayKit)
        assert actions is not None
        read = kit.reader.encode_many(observations)
        allowed = masks_at(self.problem, read, masks, [actions.size], required=self.mask_actions)
        with working_with(self.network, self.threads):
            outputs = kit.observer.outputs_at(self._deep_q().averaged.network, read)
        return actions.decode_many(first_best(outputs, allowed))

    def _add_policy(self, graph: PolicyGraph) -> None:
        assert isinstance(self._kit, ReplayKit)
        graph.choose(network_outputs(graph, self._kit.observer, self._deep_q().averaged.network))

    def _make_networks(self, kit: ReplayKit) -> list[BatchNetwork]:
        design = NetworkDesign(
            network=self.network,
            shape=kit.observer.shape,
            rows=self.batch_size,
            layer_norm=self.layer_norm,
            device=self.device,
        )
        (online,) = design.make([Head(kit.columns, HEAD_GAIN)], np.random.default_rng(self.seed))
        return [online, copy.deepcopy(online), copy.deepcopy(online)]

    def _deep_q(self) -> DeepQ:
        rule = self.feeder.agent.rule
        inner = rule.inner if isinstance(rule, Wrapper) else rule
        assert isinstance(inner, DeepQ)
        return inner

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        if self.temperature is not None and self.hold not in (None, 1):
            raise ValueError(
                "hold repeats the random actions of epsilon: it does not combine with temperature"
            )
        is_default = "epsilon" not in given and self.temperature is None
        states = one_hot_states(self.problem, self.features)
        if is_default and states:
            steps = max(_EXPLORING_STEPS, _STEPS_A_STATE * states)
            self._options["epsilon"] = Linear(1.0, 0.1, steps=steps)
        if self.hold is None:
            self._options["hold"] = _HOLD if is_default and not states else 1
        self._options["network"] = settled_network(self._options, given, self.problem.observations.space)

    def _make_policy(self, kit: Kit) -> Exploring:
        policy = super()._make_policy(kit)
        if self.temperature is None:
            kit.policy = policy = Persistent(policy.amount, policy.chances, longest=self._options["hold"])
        return policy

    def _make_kit(self) -> Kit:
        return ReplayKit(self.problem, self._options, self._columns())

    def _learned_weights(self) -> Weights:
        return self._deep_q().averaged

    def _write(self, weights: Floats) -> None:
        rule = self._deep_q()
        rule.averaged.write(weights)
        rule.weights.write(weights)
        rule.target.follow(rule.weights.network, 1.0)

    def _any_behavior(self) -> bool:
        return True
