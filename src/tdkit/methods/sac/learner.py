"""The public class, which makes an agent from its options."""

import copy
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Floats
from tdkit.core.options import not_negative, option
from tdkit.core.progress import Progress
from tdkit.core.random import Random
from tdkit.engine.agent import ENVIRONMENT, NO_LIMIT, RULE
from tdkit.engine.clock import Clock
from tdkit.engine.rules.base import Rule
from tdkit.engine.weights.base import Weights
from tdkit.envs.problem import Problem
from tdkit.experience.history import History
from tdkit.export.policy import PolicyGraph
from tdkit.export.values import network_outputs
from tdkit.features.choice import own_copy
from tdkit.learners.replay_kit import DeepReplay, ReplayKit
from tdkit.methods.sac.losses import SoftLosses
from tdkit.methods.sac.networks import actor_and_critics
from tdkit.methods.sac.rule import Critic, SoftActorCritic
from tdkit.methods.sac.steering import Controls, SquashedGaussian, SteeredFeeder
from tdkit.neural.minibatch.choice import settled_network, working_with
from tdkit.neural.minibatch.replay import Lens


def _weight(name: str, value: Any) -> Any:
    return checks.choice(name, value, ["auto"]) if isinstance(value, str) else not_negative(name, value)


def _share(name: str, value: Any) -> float:
    return checks.number(name, value, 0, 1, above=True)


class _SteeredKit(ReplayKit):
    """Its columns are an action's coordinates, and the engine sees a single action."""

    def count_actions(self) -> int:
        return 1


class SAC(DeepReplay):
    """Soft actor-critic, for continuous actions (Haarnoja et al. 2018). With Q the lower of two critics:

        the critics move toward r + γ (Q_target(s', a') - w log π(a' | s')),    a' drawn from π
        the actor maximises the mean of Q(s, a) - w log π(a | s),                a drawn from π

    π is a Gaussian, squashed into the action space. The greedy policy takes its middle, from a running mean
    of the actor's weights.

    - `entropy="auto"` steers the entropy to -1 for each coordinate, where the Box runs from -1 to 1.
    - The exploring noise starts with a correlation of 0.9 from step to step, so that pushes add up, and has
      none after 8,000 steps.
    - With `n` above 1, returns are not corrected for the policy's changes, and leave out the entropy of the
      steps between. `n=1` gives the paper's targets.
    - `alpha="auto"` is 0.001 / (1 + updates / 100,000).
    - A module as `network` is an actor, which gives `[rows, 2k]` for actions of k numbers: the means, and
      then the logarithms of the spreads. In `(actor, critic)`, the critic takes the flat observation and then
      the action, from -1 to 1, and gives `[rows, 1]`. The second critic is a copy with its weights shuffled.

    >>> agent = td.SAC("Pendulum-v1", seed=0)
    >>> history = agent.learn(steps=8000)
    >>> td.evaluate(agent, 10, seed=0).mean > -300
    True
    """

    entropy: Any = option(
        default="auto", help="w: the reward for a nat of the policy's entropy, or 'auto'.", check=_weight
    )
    tau: float = option(default=0.005, help="How far the target critics follow at each update.", check=_share)
    features: Any = option(default=None, help="One of td.features, or a function.", check=own_copy)

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env, **options)
        controls = Controls.of(self.problem.action_space)
        if self.problem.masked:
            raise ValueError(f"mask_actions=True needs discrete actions, not {self.problem.action_space}")
        self._options["network"] = settled_network(self._options, options, self.problem.observations.space)
        self._kit = kit = _SteeredKit(self.problem, self._options, columns=len(controls.squashed))
        self._rule = rule = self._make_rule(kit, controls)
        kit.chance.state = Random.seeded(self._options["seed"], RULE).state
        policy = SquashedGaussian(rule.actor, Lens.of(kit.observer.inputs), controls, explore=True)
        self.feeder = self._make_feeder(self.problem, policy, rule, kit.clock, self._options["seed"])
        self._greedy = self._other_policy(explore=False)

    def usual_steps(self) -> int:
        """Roughly how many steps it needs for a small problem, which sets the pace of `learn()`."""
        return 10_000

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        """What `td.evaluate` calls. The problem has a time limit."""
        feeder = self._make_feeder(problem, self._other_policy(explore), Rule(Weights()), Clock(), seed)
        bar = Progress("Evaluating", episodes, progress, by_episodes=True)
        with working_with(self.network, self.threads), bar:
            return feeder.drive(episodes, None, bar)

    def _advance(self, episodes: int | None, steps: int | None, bar: Progress) -> History:
        with working_with(self.network, self.threads):
            return self.feeder.drive(episodes, steps, bar)

    # -- Reading

    def act(self, observation: Any, mask: Any = None) -> Array:
        """The greedy action. Repeatable, and changes nothing."""
        if mask is not None:
            raise ValueError(f"mask needs discrete actions, not {self.problem.action_space}")
        self._greedy.look(self._kit.reader.encode(observation), self._kit.chance)
        return self._greedy.controls.action(self.problem.action_space)

    def value(self, observation: Any) -> float:
        """The lower critic's value of the greedy action. It counts the rewards for later entropy."""
        return float(self._values(self._kit.observer.row(observation))[0])

    def values(self, observations: Any) -> Floats:
        """`value` for many observations."""
        return self._values(self._kit.observer.rows(observations))

    @property
    def diagnostics(self) -> dict[str, float]:
        """The critics' squared error (`loss`), the policy's `entropy`, and its reward (`entropy_weight`).

        The first two are means over about the last 100 batches, or 0 before the first.
        """
        rule = self._rule
        weight = rule.weight() * rule.losses.scale.unit if rule.tuned else rule.given_weight
        return {"loss": rule.loss, "entropy": rule.entropy, "entropy_weight": weight}

    @property
    def total_steps(self) -> int:
        """The steps learned from so far."""
        return self.feeder.agent.clock.steps

    @property
    def total_episodes(self) -> int:
        """The episodes that have ended so far."""
        return self.feeder.agent.clock.episodes

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        kit, space = self._kit, self.problem.action_space
        if masks is not None:
            raise ValueError(f"masks needs discrete actions, not {space}")
        with working_with(self.network, self.threads):
            outputs = kit.observer.outputs_at(self._rule.averaged, kit.reader.encode_many(observations))
        return self._rule.controls.scale.elements(np.tanh(outputs[:, : kit.columns]), space)

    def _add_policy(self, graph: PolicyGraph) -> None:
        outputs = network_outputs(graph, self._kit.observer, self._rule.averaged)
        graph.steer(outputs.take(np.arange(self._kit.columns)).apply("Tanh"), self._rule.controls.scale)

    def _values(self, rows: Array) -> Floats:
        rule, observer, outputs = self._rule, self._kit.observer, np.empty(len(rows))
        for start in range(0, len(rows), self.batch_size):
            picks = np.arange(start, min(start + self.batch_size, len(rows)))
            states = observer.table(len(picks))
            observer.inputs.gather(rows, picks, states)
            pairs = np.hstack([states, np.tanh(rule.averaged.predict(states)[:, : self._kit.columns])])
            outputs[picks] = np.minimum(
                rule.first.network.predict(pairs), rule.second.network.predict(pairs)
            )[:, 0]
        return rule.losses.scale.offset + rule.losses.scale.unit * outputs

    # -- Making the parts

    def _make_rule(self, kit: ReplayKit, controls: Controls) -> SoftActorCritic:
        actor, first, second = actor_and_critics(self._options, kit.observer.shape, kit.columns)
        averaged, first_target, second_target = map(copy.deepcopy, (actor, first, second))
        kit.networks = [actor, averaged, first, first_target, second, second_target]
        tuned = isinstance(self.entropy, str)
        return SoftActorCritic(
            weights=Weights(),
            actor=actor,
            averaged=averaged,
            first=Critic(first, first_target, self.tau),
            second=Critic(second, second_target, self.tau),
            controls=controls,
            losses=SoftLosses.of(kit.batches(continuous=True), kit.value_scale(), kit.columns),
            pacing=kit.pacing,
            tuned=tuned,
            given_weight=0.0 if tuned else self.entropy,
        )

    def _other_policy(self, explore: bool) -> SquashedGaussian:
        """One that leaves the learner's present action alone."""
        actor = self._rule.actor if explore else self._rule.averaged
        lens, controls = Lens.of(self._kit.observer.inputs), Controls.of(self.problem.action_space)
        controls.persistence = self._rule.controls.persistence
        return SquashedGaussian(actor, lens, controls, explore)

    def _make_feeder(
        self, problem: Problem, policy: SquashedGaussian, rule: Rule, clock: Clock, seed: int
    ) -> SteeredFeeder:
        kit = self._kit
        agent = kit.agent(policy, rule, clock, seed)
        reader: Any = problem.observations if kit.reader is self.problem.observations else kit.reader
        random = Random.seeded(seed, ENVIRONMENT)
        return SteeredFeeder(agent, problem, reader, random=random, ask=None, default_limit=NO_LIMIT)

    # -- Changing an option, and saving

    def _option(self, name: str) -> Any:
        setting = self._kit.settings.get(name) if "_kit" in vars(self) else None
        return self._options[name] if setting is None else setting.now()

    def _change(self, name: str, value: Any) -> None:
        self._kit.retime(name, value)
        self._options[name] = value

    def _state(self) -> dict[str, Any]:
        return self.feeder.state() | self._kit.state()

    def _resume(self, state: dict[str, Any], version: int) -> None:
        self.feeder.resume(state, version)
        self._kit.resume(state)
