"""The base of the methods that run on the engine: how they learn, and how what they know is read."""

import copy
import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from tdkit.core import checks, migrations
from tdkit.core.arrays import Floats, read_only
from tdkit.core.errors import DivergenceError
from tdkit.core.files import PathLike
from tdkit.core.locking import unlocked
from tdkit.core.options import option, single
from tdkit.core.progress import Progress
from tdkit.core.random import Random
from tdkit.engine.agent import ENVIRONMENT, NO_LIMIT, OVER, RULE, Agent
from tdkit.engine.policies import Policy
from tdkit.engine.rules.base import Rule
from tdkit.engine.view import Truth
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import missing_mask
from tdkit.envs.spaces import Vector
from tdkit.experience.feeder import STEPPED, Feeder
from tdkit.experience.history import History
from tdkit.experience.log import Log
from tdkit.experience.stepper import AskPolicies
from tdkit.experience.td_errors import TDErrors
from tdkit.experience.transitions import Transitions, read_log
from tdkit.features.choice import own_copy
from tdkit.features.given import Unchanged
from tdkit.learners.kit import Kit
from tdkit.learners.method import Callback, Method
from tdkit.learners.network_kit import NetworkKit
from tdkit.learners.readout import Readout

_LONG_LOG = 64
"""Rows for each column of weights, beyond which copying the state costs less than searching for NaN."""

_USUAL_LINEAR_STEPS = 500_000


def _initial(name: str, value: Any) -> Any:
    return checks.number(name, value) if np.ndim(value) == 0 else checks.finite(name, value).copy()


class Learner(Method):
    """A subclass declares its options, and writes `rule`.

    A `Kit` makes the compiled parts that the options ask for, a `Feeder` feeds them experience, and a
    `Readout` reads what they have learned.
    """

    default_limit: ClassVar[int] = NO_LIMIT
    """The length at which episodes are truncated if neither the environment nor the user sets one."""

    alpha: Any = option(
        default="auto", help="The step size: a number, a schedule or 'auto'.", check=single, changeable=True
    )
    features: Any = option(
        default=None, help="One of td.features, or a function. By default a table or tiles.", check=own_copy
    )
    initial_value: Any = option(default=0.0, help="Every value at the start, or the weights.", check=_initial)

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env, **options)
        self._settle_options(options)
        self._kit = self._make_kit()
        self.feeder = Feeder(
            self._assemble(self._kit),
            self.problem,
            self._kit.reader,
            random=Random.seeded(self._options["seed"], ENVIRONMENT),
            ask=self._ask_policies(),
            default_limit=self.default_limit,
        )

    def rule(self, kit: Kit) -> Rule:
        """Make the update rule from the kit's parts."""
        raise NotImplementedError

    # -- The three ways of learning

    def learn(
        self,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        every: int | None = None,
        callback: Callback | None = None,
        log: PathLike | None = None,
        truth: Any = None,
        record_td_errors: bool | Literal["sample"] = False,
        progress: bool = True,
    ) -> History:
        """Drive the environment for this many more episodes, or steps. A later call carries on.

        With neither, a control method learns until its greedy return settles, and then goes back to its best
        policy. `history.stopped` says why it stopped.

        Args:
            every: Check the greedy policy after each so many steps, for `history.checks`. This never changes
                what is learned.
            callback: `callback(agent, history)` is called at each check, and stops the run by returning True.
            log: A folder for the checks and episodes: as CSV, and for TensorBoard if its writer is installed.
            truth: Exact values, `[S]` or `[S, A]`. The RMS error after each episode is then in `errors`.
            record_td_errors: Keep each step's TD error, in `td_errors`; or an even "sample" of a million.
            progress: Show a bar on long runs, if standard error is a terminal.
        """
        td_errors = TDErrors.asked_for(record_td_errors, steps)

        def advance(episodes: int | None, steps: int | None, bar: Progress) -> History:
            # Asked for each time, since a callback may change alpha, and with it the parts.
            exact = None if truth is None else self.against(truth)
            refresh = None if truth is None else self.refresher()
            return self.feeder.drive(episodes, steps, bar, truth=exact, td_errors=td_errors, refresh=refresh)

        history = self._learn(advance, episodes, steps, every, callback, log, progress)
        return history if td_errors is None else dataclasses.replace(history, td_errors=td_errors.kept())

    def usual_steps(self) -> int:
        return super().usual_steps() if self._kit.has_network or self._kit.replays else _USUAL_LINEAR_STEPS

    def start(self, observation: Any, mask: Any = None) -> Any:
        """Begin an episode that you drive, and return the first action."""
        return self._decode(self.feeder.start(observation, mask, self.max_episode_steps))

    @unlocked
    def step(
        self,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        mask: Any = None,
    ) -> Any:
        """Learn from the last action's result. Return the next action, or None once the episode is over."""
        self._lock.acquire()
        try:
            feeder = self.feeder
            if feeder.way != STEPPED:
                raise ValueError("No episode is under way: call start(observation) before step")
            stepper = feeder.stepper
            stepper.offered_mask = mask
            action = stepper.advance(reward, next_observation, terminated, truncated)
            if action < 0:
                action = feeder.settle_step(action)
            return None if action == OVER else self._decode(action)
        finally:
            self._lock.release()

    def replay(
        self,
        *,
        observations: Any,
        rewards: Any,
        next_observations: Any,
        terminated: Any,
        truncated: Any = None,
        actions: Any = None,
        next_actions: Any = None,
        masks: Any = None,
        next_masks: Any = None,
        behavior_probs: Any = None,
        until_converged: bool = False,
    ) -> Floats:
        """Learn from logged transitions, in order, and return their TD errors.

        Rows may come in any order only if each is learned from alone. With a trace, `n`, whole returns or an
        action from the next row, a row that does not lead to the next is refused. A log that stops
        mid-episode goes on in the next call: if its last row needs an action that is not known yet, that row
        waits, and its TD error is NaN. With no `policy`, a prediction is for whatever made the log.

        Args:
            actions: Optional for on-policy prediction.
            truncated: Optional. Mark the last row of every episode that was cut off.
            next_actions: By default, each next row's action. At a truncation, -1 lets the learner draw one.
            masks: `[rows, actions]`. Only `ActorCritic` and off-policy prediction need it.
            next_masks: The same, for `next_observations`.
            behavior_probs: The chance that each action had when it was logged, or `[rows, actions]`. A log
                that `policy` cannot have made needs it. Methods that learn about the behaviour refuse it.
            until_converged: Batch training: the limit of summing the increments over the whole log, applying
                them and repeating. It does not depend on `alpha`. For `TD` and `MonteCarlo`.
        """
        if self.mask_actions and next_masks is None:
            raise missing_mask("next_masks= in replay")
        given = Transitions(
            observations=observations,
            rewards=rewards,
            next_observations=next_observations,
            terminated=terminated,
            truncated=truncated,
            actions=actions,
            next_actions=next_actions,
            masks=masks,
            next_masks=next_masks,
            behavior_probs=behavior_probs,
        )
        batch = checks.flag("until_converged", until_converged)
        check_later = not batch and self._can_check_later(given)
        log = self._complete(read_log(given, self.problem, self._kit.reader, check=not check_later), given)
        if not len(log.rewards):
            return np.zeros(0)
        if batch:
            return self._converge(log)
        return self._replay_or_undo(log, given) if check_later else self.feeder.replay(log)

    def _can_check_later(self, given: Transitions) -> bool:
        """Is a NaN among the observations sure to reach the TD error, and can the call then be undone?"""
        raw = type(self._kit.encoder) is Unchanged and isinstance(self._kit.reader, Vector)
        linear = type(self._kit) is Kit and self.feeder.agent.is_built_in() and self.refresher() is None
        return raw and linear and np.size(given.rewards) > _LONG_LOG * self._kit.columns

    def _replay_or_undo(self, log: Log, given: Transitions) -> Floats:
        """Search for NaN only if learning fails, since that search takes as long as the learning."""
        before = copy.deepcopy(self._state())
        try:
            return self.feeder.replay(log, can_undo=True)
        except (DivergenceError, ValueError) as error:
            failure = error
        try:
            read_log(given, self.problem, self._kit.reader)
        except ValueError as cause:
            failure = cause
        if isinstance(failure, ValueError):
            self._resume(before, migrations.VERSION)
        raise failure

    # -- Reading

    @property
    def td_error(self) -> float:
        """The latest step's TD error."""
        return self.feeder.agent.td_error

    @property
    @unlocked
    def total_steps(self) -> int:
        """The steps learned from so far, in all three ways."""
        return self.feeder.agent.clock.steps

    @property
    @unlocked
    def total_episodes(self) -> int:
        """The episodes that have ended so far."""
        return self.feeder.agent.clock.episodes

    @property
    def weights(self) -> Floats:
        """A read-only copy: `[features]`, `[features, actions]`, or a network's as one vector. Assignable."""
        weights = self._readout.weights()
        return read_only(weights if self.controls and not self._kit.has_network else weights[:, 0])

    @weights.setter
    def weights(self, weights: Any) -> None:
        if self._kit.has_network:
            self._write(checks.shaped("weights", checks.finite("weights", weights), self.weights.shape))
        else:
            self._write(self._kit.shaped("weights", weights))

    def against(self, truth: Any) -> Truth:
        """What measures this learner's RMS error from exact values, for `learn` and for sweeps."""
        if self._kit.reader is not self.problem.observations:
            raise ValueError("truth= needs a finite observation space, and features that are defined on it")
        return Truth.of(truth, self._values_readout().view, self.problem)

    @cached_property
    def _readout(self) -> Readout:
        return Readout(self._kit, self._learned_weights(), self._kit.columns, self.refresher())

    @cached_property
    def _decode(self) -> Callable[[int], Any]:
        """From an action's number to the action."""
        actions = self.problem.actions
        return int if actions is None or actions.plain else actions.decode

    # -- What subclasses decide

    def refresher(self) -> Callable[[], None] | None:
        """What must be called before the weights are read, for a method that solves for them on demand."""
        return None

    def _settle_options(self, given: dict[str, Any]) -> None:
        """Refuse options that do not combine, and fill in those that depend on others."""

    def _make_kit(self) -> Kit:
        kind = Kit if self._options.get("network") is None else NetworkKit
        return kind(self.problem, self._options, self._columns())

    def _columns(self) -> int:
        """How many values it learns for each state."""
        raise NotImplementedError

    def _make_policy(self, kit: Kit) -> Policy:
        raise NotImplementedError

    def _ask_policies(self) -> AskPolicies | None:
        return None

    def _learned_weights(self) -> Weights:
        return self.feeder.agent.rule.weights

    def _write(self, weights: Floats) -> None:
        self._learned_weights().write(weights)

    def _values_readout(self) -> Readout:
        """Where its values are, which for an actor-critic is not where its `weights` are."""
        return self._readout

    def _complete(self, log: Log, given: Transitions) -> Log:
        """Refuse a log that lacks what this method needs, and add its importance ratios."""
        raise NotImplementedError

    def _converge(self, log: Log) -> Floats:
        raise ValueError(f"until_converged=True is for td.TD and td.MonteCarlo, not {type(self).__name__}")

    # -- Making the parts, and changing an option

    def _assemble(self, kit: Kit) -> Agent:
        policy, seed = self._make_policy(kit), self._options["seed"]
        rule = self.rule(kit)
        if not isinstance(rule, Rule):
            raise TypeError(f"{type(self).__name__}.rule must return a Rule, not {checks.show.repr(rule)}")
        kit.chance.state = Random.seeded(seed, RULE).state
        return kit.agent(policy, rule, kit.clock, seed)

    def _option(self, name: str) -> Any:
        setting = self._kit.settings.get(name) if "_kit" in vars(self) else None
        return self._options[name] if setting is None else setting.now()

    def _can_change(self, name: str) -> bool:
        return super()._can_change(name) or name in self._kit.settings

    def _change(self, name: str, value: Any) -> None:
        options = self._options | {name: value}
        if self._kit.can_retime(name, value):
            self._kit.retime(name, value)
        else:
            self._rebuild(name, options)
        self._options = self._kit.options = options

    def _rebuild(self, changed: str, options: dict[str, Any]) -> None:
        """Another kind of step size needs other parts."""
        kit = self._kit.remade(options)
        agent = self._assemble(kit)
        agent.take_over(self.feeder.agent)
        if changed in kit.settings:
            kit.retime(changed, options[changed])
        self._kit = kit
        self.feeder.replace_agent(agent)
        self._drop_cached()

    # -- Saving

    def _state(self) -> dict[str, Any]:
        return self.feeder.state() | self._kit.state()

    def _resume(self, state: dict[str, Any], version: int) -> None:
        self.feeder.resume(state, version)
        self._kit.resume(state)
        self._drop_cached()
