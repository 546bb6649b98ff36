"""Proximal policy optimisation: the public class."""

from typing import Any, Self

import numpy as np
from gymnasium.vector import VectorEnv

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, check_fits, read_only
from tdkit.core.progress import Progress
from tdkit.envs import wrapper_state
from tdkit.envs.masks import mask_at, masks_at, table_masks
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Spaces
from tdkit.experience.given_policies import TABLE_LIMIT
from tdkit.experience.history import History
from tdkit.export.policy import PolicyGraph
from tdkit.export.values import network_outputs
from tdkit.learners.method import compare_spaces
from tdkit.methods.ppo import collector
from tdkit.methods.ppo.model import FrozenPolicy, PPOModel
from tdkit.methods.ppo.options import PPOOptions
from tdkit.methods.ppo.training import Trainer
from tdkit.methods.ppo.vector_envs import one_of_them
from tdkit.neural.minibatch.choice import settled_network


class PPO(PPOOptions):
    """Learns a policy by clipped policy gradients, on advantages from GAE (Schulman et al. 2016, 2017).

        ρ = π(a | s) / π_old(a | s),    maximise the mean of min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)

    Actions may be discrete, of several dimensions or continuous, and `env` may be a Gymnasium vector
    environment.

    - `alpha="auto"` starts at 0.002, halves by 20,000 steps and settles at 0.0002.
    - `entropy="auto"` is 0 for a Box. For discrete actions it is 0.4 / (1 + (steps / 30,000)²), over the root
      of the number of heads. Advantages are always standardised, so until a goal is first found they are
      mostly noise, and the bonus keeps the policy from settling on it.
    - Hidden sizes give two compiled float32 networks with tanh, which run on one core.
    - A module as the actor gives a number for each discrete action, each dimension's choices in turn (7 for
      `MultiDiscrete([4, 3])`, and 2 for a binary flag), or a Box's means.
    - A truncated episode bootstraps from its true last observation. A step that only resets an environment is
      neither counted nor learned from.
    - Budgets are exact. Environments step together, so some may be a step ahead of the count until the next
      call. Steps since the last update wait for the next `learn`, and are saved.
    - Under a vector wrapper, tdkit cannot make a single copy of the problem: pass `env=` to `td.evaluate`,
      and to `td.load` to go on learning.

    >>> agent = td.PPO("CartPole-v1", seed=0)
    >>> history = agent.learn(steps=5000)
    >>> td.evaluate(agent, 10, seed=0).mean > 100
    True
    """

    def __init__(self, env: Any, **options: Any) -> None:
        vector = env if isinstance(env, VectorEnv) else None
        super().__init__(env if vector is None else one_of_them(vector), **options)
        self._options["network"] = settled_network(self._options, options, self.problem.observations.space)
        self._model = PPOModel(self.problem, self._options)
        self._options["num_envs"] = self._width(vector)
        self._trainer = Trainer(self._model, self.problem, vector, self._options)

    # -- Learning

    def _advance(self, episodes: int | None, steps: int | None, bar: Progress) -> History:
        return self._trainer.advance(episodes, steps, bar)

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        """What `td.evaluate` calls."""
        with self._model.working(), Progress("Evaluating", episodes, progress) as bar:
            return collector.play(self._model, problem, episodes, seed, explore, bar)

    @property
    def total_steps(self) -> int:
        """Taken while learning, over all environments."""
        return self._trainer.clock.steps

    @property
    def total_episodes(self) -> int:
        """Finished while learning."""
        return self._trainer.clock.episodes

    @property
    def diagnostics(self) -> dict[str, float]:
        """Of the latest update's last epoch, if any: the `loss`, the policy's `entropy` in nats, its `kl`
        divergence from the policy that took the steps, and the share of ratios that were `clipped`.
        `explained_variance` is the share of the targets' variance that the critic predicted beforehand.
        """
        return dict(self._trainer.diagnostics)

    # -- Reading

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The likeliest allowed action. Repeatable, and changes nothing."""
        if mask is not None:
            return self._model.likeliest(observation, self._model.actions.discrete("mask").read_mask(mask))
        states = self.problem.observations
        state = states.encode(observation) if isinstance(states, Finite) else None
        return self._model.likeliest(
            observation, mask_at(self.problem, state, None, required=self.mask_actions)
        )

    def probabilities(self, observation: Any, mask: Any = None) -> Floats:
        """The policy's chance of each action. Those of several dimensions come in row-major order."""
        return self._model.probabilities(observation, mask, explore=True)

    def policy(self, explore: bool = False, masks: Bools | None = None) -> Any:
        """A snapshot of the greedy policy or, with `explore`, of the one that is followed while learning.

        It is `[states, actions]` probabilities, within `masks` or the environment's known masks. If there can
        be no such table, it is a function from an observation to probabilities.
        """
        choices, states = self._model.actions.discrete("policy"), self.problem.observations
        explore, allowed = checks.flag("explore", explore), None
        if isinstance(states, Finite) and states.size * choices.combinations <= TABLE_LIMIT:
            allowed = table_masks(self.problem, masks)
        if allowed is None:
            return FrozenPolicy(self._model, explore)
        return self._model.chances(self._all_states(), choices.output_masks(allowed), explore)

    @property
    def v(self) -> Floats:
        """The critic's value of each state: a read-only copy."""
        return read_only(self._model.values(self._all_states()))

    def value(self, observation: Any) -> float:
        """The critic's value, in the rewards' own unit."""
        return float(self._model.values(self._model.observer.row(observation))[0])

    def values(self, observations: Any) -> Floats:
        """`value` for many observations."""
        return self._model.values(self._model.observer.rows(observations))

    def _act_on_batch(self, observations: Any, masks: Any) -> Any:
        model = self._model
        read = model.observer.reader.encode_many(observations)
        counts = [] if masks is None else model.actions.discrete("masks").counts
        allowed = masks_at(self.problem, read, masks, counts, required=self.mask_actions)
        with model.working():
            outputs = model.observer.outputs_at(model.actor, read)
        return model.actions.likeliest(outputs, allowed)

    def _add_policy(self, graph: PolicyGraph) -> None:
        model = self._model
        model.actions.export(network_outputs(graph, model.observer, model.actor), graph)

    def _all_states(self) -> Array:
        states, observer = self.problem.observations, self._model.observer
        if not isinstance(states, Finite):
            raise ValueError(f"There is no table of values for {states.space}. Use value or values.")
        check_fits(f"A table of {states.size:,} states", 16 * states.size, "Use value(observation).")
        if observer.reader is states:
            return observer.inputs.kept(np.arange(states.size))
        return observer.rows([states.decode(state) for state in range(states.size)])

    # -- Options and saving

    def _width(self, vector: Any) -> int:
        if vector is None:
            return self.num_envs or (
                collector.WIDTH if collector.copies_freely(self.problem, self._model) else 1
            )
        if self.num_envs not in (None, vector.num_envs):
            raise ValueError(f"num_envs is {self.num_envs}, but env is a vector of {vector.num_envs}")
        if self.max_episode_steps is not None:
            raise ValueError(
                "max_episode_steps cannot cut a vector's episodes: give it to gymnasium.make_vec"
            )
        return int(vector.num_envs)

    def _option(self, name: str) -> Any:
        if name == "alpha" and self._trainer.alpha is not None:
            return self._trainer.alpha.now()
        return self._options[name]

    def _change(self, name: str, value: Any) -> None:
        self._trainer.set_alpha(value)
        self._options["alpha"] = value

    def _subject(self) -> dict[str, Any]:
        subject, vector = super()._subject(), self._trainer.collector.vector
        return subject if vector is None else subject | {"wrappers": wrapper_state.of(vector)}

    @classmethod
    def _remake(cls, subject: dict[str, Any], env: Any, options: dict[str, Any]) -> Self:
        if not isinstance(env, VectorEnv):
            return super()._remake(subject, env, options)
        spaces = Spaces(env.single_observation_space, env.single_action_space)
        compare_spaces(subject["spaces"], Problem(spaces))
        wrapper_state.restore(env, subject.get("wrappers", {}))
        return cls(env, **options)

    def _state(self) -> dict[str, Any]:
        return self._trainer.state()

    def _resume(self, state: dict[str, Any], version: int) -> None:
        self._trainer.resume(state, version)
