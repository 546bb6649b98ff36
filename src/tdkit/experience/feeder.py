"""Feeds an agent in any of the three ways, and owns the episode that is open."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from tdkit.core.arrays import Floats
from tdkit.core.compiler.state import get_state, has_fields_of, put_state
from tdkit.core.progress import Progress
from tdkit.core.random import Random
from tdkit.engine.agent import NO_LIMIT, OVER, WAITING, Agent
from tdkit.engine.loop import World
from tdkit.engine.view import Truth
from tdkit.envs.problem import Problem
from tdkit.experience.driver import Driver
from tdkit.experience.history import History
from tdkit.experience.log import Log
from tdkit.experience.pending_row import Replayer
from tdkit.experience.stepper import AskPolicies, Stepper
from tdkit.experience.td_errors import TDErrors
from tdkit.experience.worlds import GymWorld, make_world, refuse_endless
from tdkit.features.base import Reader

DRIVEN, STEPPED, REPLAYED = "learn", "step", "replay"
"""The ways in which an episode can be fed. Saved files hold these words."""


class Feeder:
    """An episode is fed in one way from its start to its end, so switching ways truncates it.

    Args:
        random: The environment's stream.
        ask: For given policies that only Python can compute.
        default_limit: The length at which episodes are truncated if the problem has no time limit.
    """

    def __init__(
        self,
        agent: Agent,
        problem: Problem,
        reader: Reader,
        *,
        random: Random,
        ask: AskPolicies | None,
        default_limit: int,
    ) -> None:
        self.agent, self.problem, self.reader = agent, problem, reader
        self.random, self.ask, self.default_limit = random, ask, default_limit
        self.way: str | None = None
        self._replayer = Replayer()

    @cached_property
    def world(self) -> World | GymWorld:
        compiled = self.reader is self.problem.observations and self.ask is None
        return make_world(self.problem, self.random, compiled, self.agent.random_start)

    @cached_property
    def driver(self) -> Driver:
        return Driver(self.agent, self.world, lambda: self.stepper)

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.agent, self.reader, self.ask, self.problem)

    # -- The three ways

    def drive(
        self,
        episodes: int | None,
        steps: int | None,
        bar: Progress,
        *,
        truth: Truth | None = None,
        td_errors: TDErrors | None = None,
        refresh: Callable[[], None] | None = None,
    ) -> History:
        """Step the environment until a budget is spent. `Driver.run` explains the arguments."""
        driver = self.driver
        if episodes is not None:
            refuse_endless(self.problem, self.problem.limit or self.default_limit)
        self.open_driven()
        try:
            return driver.run(episodes, steps, truth, td_errors, refresh, bar)
        except BaseException:
            if not driver.compiled:  # the step may be half taken
                self.way = None
            raise

    def open_driven(self) -> None:
        """Carry on with a driven episode, unless another learner has reset the environment since."""
        world = self.world
        if self.way != DRIVEN or not (isinstance(world, World) or world.undisturbed()):
            self._switch(DRIVEN, self.problem.limit or self.default_limit)

    def start(self, observation: Any, mask: Any, max_episode_steps: int | None) -> int:
        """Begin an episode that the user steps. Their environment reports its own time limit."""
        limit = max_episode_steps or (NO_LIMIT if self.problem.limit else self.default_limit)
        self.stepper.offered_mask = mask
        return self.stepper.begin(observation, once_checked=lambda: self._switch(STEPPED, limit))

    def settle_step(self, status: int) -> int:
        """Act on a step that gave a status in place of an action. Return the next action, or OVER."""
        self.way = STEPPED if status == WAITING else None
        self.agent.respond(status)
        return self.agent.action

    def replay(self, log: Log, can_undo: bool = False) -> Floats:
        """Learn from a log's rows, and return their TD errors.

        If the caller `can_undo` a failed call, gaps are looked for while learning, which saves a pass.
        """
        self._replayer.check(self.agent, log, search=not can_undo)
        if self.way != REPLAYED:
            self._switch(REPLAYED, NO_LIMIT)
        return self._replayer.feed(self.agent, log, search=can_undo)

    def truncate(self) -> None:
        """End the open episode, if there is one."""
        self._switch(None, NO_LIMIT)

    def _switch(self, way: str | None, limit: int) -> None:
        agent = self.agent
        self.way = None  # until the old episode is closed, which can fail
        self._replayer.truncate(agent)
        if agent.clock.steps > agent.began_at:
            agent.respond(agent.interrupt())
        if agent.rule.waiting():  # an episode's last step cannot say so
            agent.rule.attend()
        agent.action, agent.limit = OVER, limit
        self.way = way

    # -- Copying and saving

    def replace_agent(self, agent: Agent) -> None:
        """Go on with an agent that has other parts, but the same place in the episode."""
        self.agent = agent
        self._unbind()

    def state(self) -> dict[str, Any]:
        world = vars(self).get("world")
        lost = self.way == DRIVEN and not isinstance(world, World)  # a Python environment is not saved
        return {
            "agent": get_state(self.agent),
            "random": get_state(self.random),
            "twin": get_state(world.twin) if isinstance(world, World) else None,
            "way": None if lost else self.way,
            **self._replayer.state(),
        }

    def resume(self, state: dict[str, Any], version: int) -> None:
        put_state(self.agent, state["agent"], version)
        put_state(self.random, state["random"], version)
        self._unbind()
        self.way = state["way"]
        if self.way == STEPPED and self.agent.action < 0:
            raise ValueError("The saved state is damaged: its open episode has no action")
        if self.way == DRIVEN and state["twin"] is not None:
            world = self.world if self.problem.twin() else None
            if isinstance(world, World) and has_fields_of(world.twin, state["twin"], version):
                put_state(world.twin, state["twin"], version)
            else:
                self.way = None
        self._replayer.resume(state, self.reader, len(self.agent.mask))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _BOUND}

    def _unbind(self) -> None:
        for name in _BOUND:
            vars(self).pop(name, None)


_BOUND = ("driver", "stepper")
"""The attributes that hold the agent's address. They are made again when they are needed."""
