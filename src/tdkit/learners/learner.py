"""The base of the methods that run on the engine, and the three ways in which they take experience."""

import copy
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.core.compiler import parts
from tdkit.core.compiler.state import get_state, has_fields_of, put_state, state_fields
from tdkit.core.errors import DivergenceError
from tdkit.core.migrations import VERSION
from tdkit.core.options import option, single
from tdkit.core.progress import Progress
from tdkit.core.random import Random
from tdkit.engine.agent import CHOICES, ENVIRONMENT, NO_LIMIT, OVER, RULE, WAITING, Agent
from tdkit.engine.loop import World
from tdkit.engine.policies import Policy
from tdkit.engine.rules.base import Rule
from tdkit.engine.view import Truth, View
from tdkit.engine.weights.base import Weights
from tdkit.envs.masks import missing_mask
from tdkit.envs.spaces import Vector
from tdkit.experience.driver import Driver, GymWorld, make_world, refuse_endless
from tdkit.experience.history import History
from tdkit.experience.log import Log, read_log
from tdkit.experience.pending_row import Replayer, checked_row
from tdkit.experience.stepper import Stepper
from tdkit.features.choice import own_copy
from tdkit.features.given import Unchanged
from tdkit.learners.kit import Kit
from tdkit.learners.method import Method, budget

DRIVEN, STEPPED, REPLAYED = "learn", "step", "replay"


def _initial(name: str, value: Any) -> Any:
    return checks.number(name, value) if np.ndim(value) == 0 else checks.finite(name, value).copy()


class Learner(Method):
    """A subclass declares its options, and writes `rule`."""

    default_limit: ClassVar[int] = NO_LIMIT
    """The length at which episodes are truncated if neither the environment nor the user sets one."""

    alpha: Any = option(default="auto", help="The step size: a number, a schedule or 'auto'.", check=single)
    features: Any = option(
        default=None, help="One of td.features, or a function. By default a table or tiles.", check=own_copy
    )
    initial_value: Any = option(default=0.0, help="Every value at the start, or the weights.", check=_initial)

    def __init__(self, env: Any, **options: Any) -> None:
        super().__init__(env, **options)
        self._random = Random.seeded(self._options["seed"], ENVIRONMENT)
        self._way: str | None = None  # how the open episode is being fed
        self._replayer = Replayer()
        self._settle_options(options)
        self._kit = self._make_kit(self._options)
        self._agent = self._assemble(self._kit)

    def rule(self, kit: Kit) -> Rule:
        """Make the update rule from the kit's parts."""
        raise NotImplementedError

    # -- The three ways of learning

    def learn(
        self,
        *,
        episodes: int | None = None,
        steps: int | None = None,
        truth: Any = None,
        record_td_errors: bool = False,
        progress: bool = True,
    ) -> History:
        """Drive the environment for this many more episodes, or steps. A later call carries on.

        Args:
            truth: Exact values, `[S]` or `[S, A]`. The RMS error after each episode is then in `errors`.
            record_td_errors: Keep each step's TD error, in `td_errors`.
            progress: Show a bar on long runs, if standard error is a terminal.
        """
        episodes, steps = budget(episodes, steps)
        record = checks.flag("record_td_errors", record_td_errors)
        exact = None if truth is None else self._truth(truth)
        driver, limit = self._driver, self.problem.limit or self.default_limit
        if episodes is not None:
            refuse_endless(self.problem, limit)
        world = driver.world
        if self._way != DRIVEN or not (isinstance(world, World) or world.undisturbed()):
            self._switch(DRIVEN, limit)
        try:
            with Progress("Learning", episodes or steps, progress) as bar:
                return driver.run(episodes, steps, exact, record, self._refresher(), bar)
        except BaseException:
            if not (driver.compiled and self._agent._layout.compilable):  # the step may be half taken
                self._way = None
            raise

    def start(self, observation: Any, mask: Any = None) -> Any:
        """Begin an episode that you drive, and return the first action."""
        stepper = self._stepper
        stepper.offered = mask
        return self._decode(stepper.begin(observation, self._open_stepped))

    def step(
        self,
        reward: float,
        next_observation: Any,
        terminated: bool = False,
        truncated: bool = False,
        mask: Any = None,
    ) -> Any:
        """Learn from the last action's result. Return the next action, or None once the episode is over."""
        if self._way != STEPPED:
            raise ValueError("No episode is under way: call start(observation) before step")
        stepper = self._stepper
        stepper.offered = mask
        action = stepper.advance(reward, next_observation, terminated, truncated)
        if action < 0:
            self._way = STEPPED if action == WAITING else None
            self._agent.respond(action)
            action = self._agent.action
        return None if action == OVER else self._decode(action)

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

        A log that stops mid-episode goes on in the next call. If its last row needs an action that is not
        known yet, that row waits, and its TD error is NaN.

        Args:
            next_actions: By default, each next row's action. At a truncation, -1 lets the learner draw one.
            masks, next_masks: `[rows, actions]`, for `observations` and `next_observations`.
            behavior_probs: The chance that each action had when it was logged, or `[rows, actions]`.
            until_converged: Batch training: the limit of summing the increments over the whole log, applying
                them and repeating. It does not depend on `alpha`.
        """
        given = dict(locals())
        if self.mask_actions and next_masks is None:
            raise missing_mask("next_masks= in replay")
        batch = checks.flag("until_converged", until_converged)
        # A NaN among raw features shows in the TD error. Undoing the call then is cheaper than a search now.
        raw = type(self._kit.encoder) is Unchanged and isinstance(self._kit.reader, Vector)
        hasty = raw and not batch and np.size(rewards) > 64 * self._kit.columns and self._undoable()
        log = self._complete(read_log(given, self.problem, self._kit.reader, not hasty), given)
        if not len(log.rewards):
            return np.zeros(0)
        if batch:
            return self._converge(log)
        before = copy.deepcopy(self._state()) if hasty else None
        try:
            self._replayer.check(self._agent, log)
            if self._way != REPLAYED:
                self._switch(REPLAYED, NO_LIMIT)
            return self._replayer.feed(self._agent, log)
        except (DivergenceError, ValueError):
            if before is not None:
                self._blame_input(given, before)
            raise

    @property
    def td_error(self) -> float:
        """The latest step's."""
        return self._agent.td_error

    @property
    def total_steps(self) -> int:
        return self._agent.clock.steps

    @property
    def total_episodes(self) -> int:
        return self._agent.clock.episodes

    # -- What subclasses decide

    def _settle_options(self, given: dict[str, Any]) -> None:
        """Refuse options that do not combine, and fill in those that depend on others."""

    def _make_kit(self, options: dict[str, Any], batch: bool = False) -> Kit:
        return Kit(self.problem, options, self._columns(), batch)

    def _columns(self) -> int:
        raise NotImplementedError

    def _make_policy(self, kit: Kit) -> Policy:
        raise NotImplementedError

    def _asker(self) -> Any:
        """What Python must call with each observation and its mask, if anything."""

    def _refresher(self) -> Any:
        """What must be called before the weights are read, if anything."""

    def _truth_view(self) -> View:
        raise NotImplementedError

    def _complete(self, log: Log, given: dict[str, Any]) -> Log:
        """Refuse a log that lacks what this method needs, and add its importance ratios."""
        raise NotImplementedError

    def _converge(self, log: Log) -> Floats:
        raise ValueError(f"until_converged=True is for td.TD and td.MonteCarlo, not {type(self).__name__}")

    # -- The machinery

    def _assemble(self, kit: Kit) -> Agent:
        policy, seed = self._make_policy(kit), self._options["seed"]
        rule = self.rule(kit)
        if not isinstance(rule, Rule):
            raise TypeError(f"{type(self).__name__}.rule must return a Rule, not {checks.show.repr(rule)}")
        kit.chance.state = Random.seeded(seed, RULE).state
        current, upcoming = kit.encoder.rows(1)[0], kit.encoder.rows(1)[0]
        streams = Random.seeded(seed, CHOICES), kit.chance
        masks = np.ones(kit.actions, bool), np.ones(kit.actions, bool)
        exploring_starts = self._options.get("exploring_starts", False)
        return Agent(
            kit.encoder, kit.clock, *streams, policy, rule, current, upcoming, *masks, exploring_starts
        )

    @cached_property
    def _world(self) -> World | GymWorld:
        compiled = self._kit.reader is self.problem.observations and self._asker() is None
        return make_world(self.problem, self._random, compiled, self._agent.random_start)

    @cached_property
    def _driver(self) -> Driver:
        return Driver(self._agent, self._world, lambda: self._stepper)

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._agent, self._kit.reader, self._asker(), self.problem.masked)

    @cached_property
    def _decode(self) -> Any:
        actions = self.problem.actions
        return int if actions is None or actions.plain else actions.decode

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, since that holds addresses. The world is state, not a cache."""
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: value for name, value in vars(self).items() if name not in cached or name == "_world"}

    def _truth(self, truth: Any) -> Truth:
        if self._kit.reader is not self.problem.observations:
            raise ValueError("truth= needs a finite observation space, and features that are defined on it")
        return Truth.of(truth, self._truth_view(), self.problem)

    def _undoable(self) -> bool:
        """Is a NaN sure to reach the TD error, and is all that it can spoil in `_state`?"""
        ours = self._agent._layout.ours and self._options.get("network") is None
        return ours and self._refresher() is None

    def _blame_input(self, given: dict[str, Any], before: dict[str, Any]) -> None:
        try:
            read_log(given, self.problem, self._kit.reader)
        except ValueError as cause:
            self._resume(before, VERSION)
            raise cause from None

    def _open_stepped(self) -> None:
        self._switch(
            STEPPED, self.max_episode_steps or (NO_LIMIT if self.problem.limit else self.default_limit)
        )

    def _switch(self, way: str | None, limit: int) -> None:
        """Truncate any open episode."""
        agent, self._way = self._agent, None
        self._replayer.truncate(agent)
        if agent.clock.steps > agent.began_at:
            agent.respond(agent.interrupt())
        agent.action, agent.limit, self._way = OVER, limit, way

    def _option(self, name: str) -> Any:
        setting = self._kit.settings.get(name) if "_kit" in vars(self) else None
        return self._options[name] if setting is None else setting.now()

    def _change(self, name: str, value: Any) -> None:
        if name in ("epsilon", "temperature") and name not in self._kit.settings:
            raise ValueError(f"This learner does not explore by {name}. Make a new one that does.")
        if name not in self._kit.settings and not name.endswith(("alpha", "beta")):
            return super()._change(name, value)
        options = self._options | {name: self.declared[name].checked(value)}
        try:
            self._kit.retime(name, options[name])
        except (KeyError, TypeError):  # another kind of step size needs other parts
            self._rebuild(name, options)
        self._options = self._kit.options = options
        return None

    def _rebuild(self, name: str, options: dict[str, Any]) -> None:
        kit = self._make_kit(options)
        agent = self._assemble(kit)
        old, new = get_state(self._agent), get_state(agent)
        for key, part, field in state_fields(agent):
            if key in old:
                setattr(part, field, old[key])
        if type(agent.rule.weights) is not type(self._agent.rule.weights):
            agent.rule.weights.write(self._agent.rule.weights.read())
        if old.keys() != new.keys():  # some step sizes are kept inside the trace, so it would be misread
            for _, part in parts.walk(agent):
                if isinstance(part, Weights):
                    part.forget()
        if name in kit.settings:
            kit.retime(name, options[name])
        self.__dict__ = self.__getstate__() | {"_kit": kit, "_agent": agent}

    def _state(self) -> dict[str, Any]:
        world = vars(self).get("_world")
        lost = self._way == DRIVEN and not isinstance(world, World)  # a Python environment is not saved
        return {
            "agent": get_state(self._agent),
            "random": get_state(self._random),
            "twin": get_state(world.twin) if isinstance(world, World) else None,
            "way": None if lost else self._way,
            "waiting": self._replayer.waiting,
        }

    def _resume(self, state: dict[str, Any], version: int) -> None:
        put_state(self._agent, state["agent"], version)
        put_state(self._random, state["random"], version)
        self._way = state["way"]
        self.__dict__ = self.__getstate__()
        if self._way == STEPPED and self._agent.action < 0:
            raise ValueError("The saved state is damaged: its open episode has no action")
        if self._way == DRIVEN and state["twin"] is not None:
            world = self._world if self.problem.twin() else None
            if isinstance(world, World) and has_fields_of(world.twin, state["twin"], version):
                put_state(world.twin, state["twin"], version)
            else:
                self._way = None
        self._replayer.waiting = state["waiting"] and checked_row(
            state["waiting"], self._kit.reader, self._kit.actions
        )
