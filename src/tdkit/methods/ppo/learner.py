"""Proximal policy optimisation. Nothing here imports torch until a learner is made."""

import copy
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats, check_fits, read_only
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.errors import DivergenceError
from tdkit.core.migrations import VERSION
from tdkit.core.options import count, fraction, not_negative, option, positive
from tdkit.core.progress import Progress
from tdkit.engine.agent import NO_LIMIT
from tdkit.engine.clock import Clock, timed
from tdkit.envs.masks import mask_at, table_masks
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Spaces, Vector, codec
from tdkit.experience.given_policies import TABLE_LIMIT
from tdkit.experience.history import History
from tdkit.experience.worlds import refuse_endless
from tdkit.learners.method import Method, budget, compare_spaces
from tdkit.methods.ppo import vector_envs
from tdkit.methods.ppo.rollout import Rollout
from tdkit.methods.ppo.streams import Board, Streams, TwinStreams
from tdkit.neural import require_torch
from tdkit.neural.network import checked_network

_RESETS, _NOISE, _ORDER = range(3)  # the random streams
_ENDLESS = 1_000_000
_WIDTH = 8
_MOST_ACTIONS = 2**16


def _automatic(steps: int) -> float:
    """Adam's step size starts at 0.002, has halved after 20,000 steps, and settles at 0.0002."""
    return max(2e-3 / (1 + steps / 20_000), 2e-4)


def _step_size(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.choice(name, value, ["auto"])
    timed(name, value, Clock(), 1e6)
    return value


class PPO(Method):
    """Learns a policy by clipped policy gradients, on advantages from GAE (Schulman et al. 2016, 2017).

        ρ = π(a | s) / π_old(a | s),    maximise the mean of min(ρ A, clip(ρ, 1 - ε, 1 + ε) A)

    Actions may be discrete or continuous, and `env` may be a Gymnasium vector environment. It needs PyTorch.

    >>> agent = td.PPO("CartPole-v1", seed=0)
    >>> history = agent.learn(steps=5000)
    >>> td.evaluate(agent, 10, seed=0).mean > 100
    True
    """

    alpha: Any = option(
        default="auto",
        help="The step size: a number, a schedule or 'auto'.",
        check=_step_size,
        changeable=True,
    )
    lam: float = option(default=0.9, help="λ: how far back credit reaches, from 0 to 1.", check=fraction)
    clip: float = option(
        default=0.2, help="ε: how far an update may move a probability's ratio.", check=positive
    )
    entropy: float = option(default=0.0, help="A bonus for keeping the policy random.", check=not_negative)
    value_weight: float = option(
        default=0.5, help="Of the critic's squared error in the loss.", check=not_negative
    )
    max_grad_norm: float = option(default=0.5, help="Longer gradients are shortened to this.", check=positive)
    rollout_steps: int = option(
        default=1024, help="Steps between updates, over all environments.", check=count
    )
    epochs: int = option(default=10, help="Passes over each rollout.", check=count)
    batch_size: int = option(default=256, help="Steps in each gradient step.", check=count)
    num_envs: int | None = option(
        default=None,
        help="Copies of the environment that are stepped together.",
        check=partial(checks.integer, low=1, high=2**16),
    )
    normalize: bool = option(default=True, help="Standardise observations and values.", check=checks.flag)
    network: Any = option(
        default=(64, 64), help="Hidden sizes, such as (64, 64), or a torch module.", check=checked_network
    )
    features: Any = option(default=None, help="One of td.features, or a function.")
    initial_value: float = option(default=0.0, help="Every value at the start.", check=checks.number)
    device: str | None = option(
        default=None, help="Where torch works, such as cuda.", check=lambda _, d: str(d)
    )
    threads: int = option(
        default=1,
        help="For torch. The result depends on it.",
        check=partial(checks.integer, low=1, high=1024),
    )

    def __init__(self, env: Any, **options: Any) -> None:
        require_torch("td.PPO")
        from tdkit.methods.ppo.model import Model

        self._vector = env if isinstance(env, VectorEnv) else None
        super().__init__(env if self._vector is None else vector_envs.one_of_them(env), **options)
        self._actions, self._clock = self._checked_actions(), Clock()
        self._model = Model(self.problem, self._actions, self._options)
        self._change("alpha", self._options["alpha"])
        self._options["num_envs"] = width = self._width()
        board = Board.blank(self._model.inputs, self.problem, width)
        times = -(-self.rollout_steps // width)
        self._rollout = Rollout.empty(board, self._clock, times, self._model.policy.blank)
        self._running = False  # do the streams stand where the rollout left them?

    # -- Learning

    def learn(
        self, *, episodes: int | None = None, steps: int | None = None, progress: bool = True
    ) -> History:
        """Drive the environments for this many more episodes, or steps, in all. A later call carries on."""
        from tdkit.neural.modules import steady

        episodes, steps = budget(episodes, steps)
        streams, rollout, clock, ended = self._streams, self._rollout, self._clock, list[Any]()
        began, goal = clock.steps, NO_LIMIT if steps is None else clock.steps + steps
        if episodes is not None:
            refuse_endless(self.problem, self.problem.limit or NO_LIMIT)
        self._running &= streams.undisturbed()
        noise, count_steps, patience = self._noise(), Rollout.count.bind(rollout, like=(0,)), began + _ENDLESS
        with steady(self.threads), Progress("Learning", episodes or steps, progress) as bar:
            while rollout.full() or (clock.steps < goal and len(ended) != episodes):
                if rollout.full():
                    self._update()
                    noise = self._noise()
                    continue
                if not rollout.behind():
                    self._advance(noise[rollout.filled])
                if (cell := count_steps(goal - clock.steps)) >= 0:
                    ended.append(rollout.episode(cell))
                    patience = clock.steps + _ENDLESS
                elif episodes and not self.problem.limit and clock.steps > patience:
                    raise ValueError(
                        f"No episode has ended in {_ENDLESS:,} steps, and one may never. What was learned is "
                        "kept. Set max_episode_steps, or use steps=."
                    )
                bar.update(len(ended) if episodes else clock.steps - began)
        return _history(ended, clock.steps - began, streams.compiled)

    def _advance(self, noise: Floats) -> None:
        streams, running, self._running = self._streams, self._running, False  # in case it is interrupted
        if not running:
            self._rollout.interrupt()
            streams.reset(int(self._random(_RESETS, self._clock.steps).integers(2**31)))
        actions = self._model.choose(streams.board.present, streams.board.masks, noise)
        self._rollout.extend(streams, actions, self._model.policy.taken(actions))
        self._running = True

    def _update(self) -> None:
        """All or nothing: after Ctrl-C the next call does it again, and divergence keeps the last weights."""
        model, before, steps = self._model, self._model.state(), self._clock.steps
        alpha = self._alpha.now() if self._alpha else _automatic(steps)
        try:
            if self._rollout.real.any():
                model.improve(self._rollout, self._random(_ORDER, model.updates), alpha, self._options)
            if not model.finite():
                self._rollout.clear()
                raise DivergenceError(
                    f"Learning diverged at step {steps:,}. Try a smaller alpha or alpha='auto', with "
                    "normalize=True, or observations and rewards on a smaller scale."
                )
        except BaseException:
            model.resume(before, VERSION)
            raise
        self._rollout.clear()

    def _random(self, stream: int, place: int) -> np.random.Generator:
        """Each use has a generator of its own, so there is no state to save."""
        return np.random.default_rng([self._options["seed"], stream, place])

    def _noise(self) -> Floats:
        """For all the actions of the present rollout."""
        return self._model.policy.noise(self._random(_NOISE, self._model.updates), *self._rollout.real.shape)

    def play(self, problem: Problem, episodes: int, seed: int, explore: bool, progress: bool) -> History:
        """Each stream plays a fixed share of the episodes: the first to end would be the short ones."""
        from tdkit.neural.modules import steady

        model, random, steps, ended = self._model, np.random.default_rng(seed), 0, list[Any]()
        width = min(episodes, 2 * _WIDTH if self._copies_freely(problem) else 1)
        streams, owed = self._make_streams(problem, width), np.bincount(np.arange(episodes) % width)
        streams.reset(int(random.integers(2**31)))
        board = streams.board
        with steady(self.threads), Progress("Evaluating", episodes, progress) as bar:
            while len(ended) < episodes:
                noise = model.policy.noise(random, width) if explore else None
                streams.step(model.policy.taken(model.choose(board.present, board.masks, noise)))
                for row in np.flatnonzero((board.terminated | board.truncated) & (owed > 0)):
                    ended.append((board.returns[row], board.lengths[row], not board.terminated[row]))
                    owed[row], steps = owed[row] - 1, steps + int(board.lengths[row])
                bar.update(len(ended))
        return _history(ended, steps, streams.compiled)

    # -- Reading

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The likeliest allowed action. Repeatable, and changes nothing."""
        model = self._model
        outputs = model.outputs(model.networks.actor, model.read(observation))
        action = model.policy.taken(
            model.policy.choose(outputs, self._allowed(observation, mask)[None], None)
        )[0]
        return self._actions.decode(action if action.ndim else int(action))  # type: ignore[arg-type]

    def probabilities(self, observation: Any, mask: Any = None) -> Floats:
        """The policy's chance of each action."""
        self._need_discrete("probabilities")
        return self._model.probabilities(observation, mask)

    def policy(self, explore: bool = False, masks: Bools | None = None) -> Any:
        """A snapshot of the greedy policy or, with `explore`, of the one that is followed while learning.

        It is `[states, actions]` probabilities, within `masks` or the environment's known masks. If there can
        be no such table, it is a function from an observation to probabilities.
        """
        self._need_discrete("policy")
        explore, states = checks.flag("explore", explore), self.problem.observations
        allowed = None
        if isinstance(states, Finite) and states.size * self._actions.size <= TABLE_LIMIT:
            allowed = table_masks(self.problem, masks)
        if allowed is None:
            return partial(copy.deepcopy(self._model).probabilities, explore=explore)
        return self._model.chances(self._all_states(), allowed, explore)

    @property
    def v(self) -> Floats:
        """The critic's value of each state: a read-only copy."""
        return read_only(self._model.values(self._all_states()))

    def value(self, observation: Any) -> float:
        return float(self._model.values(self._model.read(observation))[0])

    def values(self, observations: Any) -> Floats:
        """`value` for many observations."""
        return self._model.values(self._model.inputs.kept(self._model.reader.encode_many(observations)))

    @property
    def total_steps(self) -> int:
        return self._clock.steps

    @property
    def total_episodes(self) -> int:
        return self._clock.episodes

    def _all_states(self) -> Array:
        states, reader = self.problem.observations, self._model.reader
        if not isinstance(states, Finite):
            raise ValueError(f"There is no table of values for {states.space}. Use value or values.")
        check_fits(f"A table of {states.size:,} states", 16 * states.size, "Use value(observation).")
        rows = np.arange(states.size)
        read = rows if reader is states else reader.encode_many([states.decode(row) for row in rows.tolist()])
        return self._model.inputs.kept(read)

    def _allowed(self, observation: Any, mask: Any) -> Bools:
        if mask is not None:
            self._need_discrete("mask")
        states = self.problem.observations
        state = states.encode(observation) if isinstance(states, Finite) else None
        return mask_at(self.problem, state, mask, required=self.mask_actions)

    def _need_discrete(self, name: str) -> None:
        if not isinstance(self._actions, Finite):
            raise ValueError(f"{name} needs discrete actions, not {self._actions.space}")

    # -- The machinery

    def _checked_actions(self) -> Finite | Vector:
        space = self.problem.action_space
        actions = None if space is None else codec(space)
        continuous = isinstance(space, Box) and np.issubdtype(space.dtype, np.floating)
        if isinstance(actions, Finite) and actions.size <= _MOST_ACTIONS:
            return actions
        if not (continuous and isinstance(actions, Vector)):
            raise ValueError(
                f"PPO takes up to {_MOST_ACTIONS:,} discrete actions or a Box of floats, not {space}"
            )
        if self.problem.masked:
            raise ValueError(f"mask_actions=True needs discrete actions, not {space}")
        return actions

    def _width(self) -> int:
        if self._vector is None:
            return self.num_envs or (_WIDTH if self._copies_freely(self.problem) else 1)
        if self.num_envs not in (None, self._vector.num_envs):
            raise ValueError(f"num_envs is {self.num_envs}, but env is a vector of {self._vector.num_envs}")
        if self.max_episode_steps is not None:
            raise ValueError(
                "max_episode_steps cannot cut a vector's episodes: give it to gymnasium.make_vec"
            )
        return self._vector.num_envs

    def _copies_freely(self, problem: Problem) -> bool:
        """A user's own environment may record, draw or drive something, so it is not copied unasked."""
        return self._has_twin(problem) or vector_envs.made_from_id(problem)

    def _has_twin(self, problem: Problem) -> bool:
        return self._model.reader is self.problem.observations and problem.twin() is not None

    def _make_streams(self, problem: Problem, width: int, vector: Any = None) -> Streams:
        if vector is None and self._has_twin(problem):
            return TwinStreams(problem, self._model.inputs, width)
        vector = vector_envs.vectorised(problem, width) if vector is None else vector
        return vector_envs.VectorStreams(vector, problem, self._model.reader, self._model.inputs)

    @cached_property
    def _streams(self) -> Streams:
        return self._make_streams(self.problem, self._options["num_envs"], self._vector)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)  # the streams are made on first use, but are state

    def _option(self, name: str) -> Any:
        return self._alpha.now() if name == "alpha" and self._alpha else self._options[name]

    def _change(self, name: str, value: Any) -> None:
        self._options["alpha"] = value
        self._alpha = None if isinstance(value, str) else timed(name, value, self._clock)

    @classmethod
    def _remake(cls, subject: dict[str, Any], env: Any, options: dict[str, Any]) -> Self:
        if not isinstance(env, VectorEnv):
            return super()._remake(subject, env, options)
        compare_spaces(
            subject["spaces"], Problem(Spaces(env.single_observation_space, env.single_action_space))
        )
        return cls(env, **options)

    def _state(self) -> dict[str, Any]:
        streams = self._streams if self._running else None
        return {
            "model": self._model.state(),
            "rollout": get_state(self._rollout),
            "alpha_since": self._alpha.origin if self._alpha else 0,
            "twins": streams.state() if isinstance(streams, TwinStreams) else None,
        }

    def _resume(self, state: dict[str, Any], version: int) -> None:
        put_state(self._rollout, state["rollout"], version)
        if isinstance(self._actions, Finite):
            drawn = self._rollout.actions
            checks.require(
                "The saved actions", drawn, (drawn >= 0) & (drawn < self._actions.size), "possible"
            )
        if self._alpha:
            self._alpha.origin = checks.integer("The saved schedule's start", state["alpha_since"])
        self._model.resume(state["model"], version)
        if state["twins"] is not None and self._vector is None and self._has_twin(self.problem):
            self._running = self._streams.resume(state["twins"], version)


def _history(ended: list[Any], steps: int, compiled: bool) -> History:
    returns, lengths, truncated = np.array(ended, float).reshape(-1, 3).T
    return History(returns.copy(), lengths.astype(np.int64), truncated.astype(bool), steps, compiled)
