"""`learn`: runs the loop in chunks, on a compiled environment or on a Python one."""

import time
from collections.abc import Callable
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from tdkit.core.arrays import check_fits
from tdkit.core.compiler.parts import describe
from tdkit.core.origin import is_built_in
from tdkit.core.progress import Pace, Progress
from tdkit.core.random import Random
from tdkit.engine.agent import FAULTY, NO_LIMIT, OVER, Agent
from tdkit.engine.loop import CheckedMasks, CheckedWorld, Journal, Masks, NoMasks, World, interact
from tdkit.engine.view import NoTruth, Truth
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite, Opaque
from tdkit.experience.history import History
from tdkit.experience.stepper import Stepper

NO_TRUTH = NoTruth()
_EPISODES, _TD_ERRORS = 2**14, 2**17  # the sizes of the buffers
ENDLESS = {True: 20_000_000, False: 1_000_000}  # steps in one episode, compiled or not


class GymWorld:
    """Any environment, through its own `reset` and `step`."""

    _users: ClassVar["WeakValueDictionary[int, GymWorld]"] = WeakValueDictionary()

    def __init__(self, problem: Problem, random: Random) -> None:
        if problem.env is None or problem.actions is None:
            raise ValueError(
                "There is no environment to drive, only td.Spaces. Supply the experience with start and "
                "step, or with replay."
            )
        self.env, self.random, self.masked = problem.env, random, problem.masked
        self.decode, self.seeded = problem.actions.decode, False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._users.setdefault(id(self.env.unwrapped), self)

    def undisturbed(self) -> bool:
        """Was this the last to reset the environment? Two learners may share one."""
        return self._users.get(id(self.env.unwrapped)) is self

    def reset(self, agent: Stepper) -> Any:
        fresh = not (self.seeded and self.undisturbed())
        observation, info = self.env.reset(seed=self.random.below(2**31) if fresh else None)
        self._users[id(self.env.unwrapped)], self.seeded = self, True
        agent.offered = info.get("action_mask") if self.masked else None
        return observation

    def step(self, action: int, agent: Stepper) -> tuple[Any, Any, Any, Any]:
        observation, reward, terminated, truncated, info = self.env.step(self.decode(action))
        if self.masked:
            agent.offered = info.get("action_mask")
        return observation, reward, terminated, truncated

    @staticmethod
    def sound(observation: Any, reward: Any, terminated: Any) -> bool:
        return True  # the stepper checks, and can say what is wrong


def make_world(problem: Problem, random: Random, compiled: bool, exploring_starts: bool) -> World | GymWorld:
    """A twin if there is one and, as `compiled` says, the agent needs no Python at each step."""
    twin, space = problem.twin() if compiled else None, problem.observations
    if twin is None or isinstance(space, Opaque):
        if exploring_starts and problem.env is not None:
            raise ValueError(f"exploring_starts must set the state, which {problem.name} does not allow")
        return GymWorld(problem, random)
    masking = Masks() if problem.masked else NoMasks()
    if is_built_in(type(twin)):
        return World(twin, random, masking, exploring_starts)
    first = problem.twin().reset(Random())  # type: ignore[union-attr]
    if describe(first) != describe(space.blank()):
        wanted = "an int" if isinstance(space, Finite) else "a flat float64 array"
        raise TypeError(f"{type(twin).__name__} must give each observation as {wanted}, not {first!r}")
    return CheckedWorld(
        twin, random, CheckedMasks() if problem.masked else masking, exploring_starts, space.size
    )


def refuse_endless(problem: Problem, limit: int) -> None:
    model = problem.known_model()
    if limit == NO_LIMIT and model is not None and not model.episodic:
        raise ValueError(
            f"{problem.name} never ends, so it has no episodes. Use steps=, or max_episode_steps."
        )


class Driver:
    """Keeps what one call can reuse from the last, so that many short calls are cheap too."""

    def __init__(self, agent: Agent, world: World | GymWorld, stepper: Callable[[], Stepper]) -> None:
        self.agent, self.world, self.stepper = agent, world, stepper
        self.compiled = isinstance(world, World) and agent._layout.compilable
        self.pace, self.journal = Pace(), Journal.sized(_EPISODES)
        self._plain = self._runner(NO_TRUTH)

    def _runner(self, truth: NoTruth) -> Callable[[int, int], int]:
        if isinstance(self.world, World):
            if truth is NO_TRUTH:  # compiled only if it is used
                return self._bind_plain
            return interact.bind(self.agent, self.world, self.journal, truth, like=(0, 0))
        return lambda *budgets: interact.function(self.stepper(), self.world, self.journal, truth, *budgets)

    def _bind_plain(self, steps: int, episodes: int) -> int:
        self._plain = interact.bind(self.agent, self.world, self.journal, NO_TRUTH, like=(0, 0))  # type: ignore[arg-type]
        return self._plain(steps, episodes)

    def run(
        self,
        episodes: int | None,
        steps: int | None,
        truth: Truth | None,
        record: bool,
        refresh: Callable[[], None] | None,
        bar: Progress,
    ) -> History:
        """`refresh` brings the weights that `truth` reads up to date, for rules that leave that to Python."""
        agent, journal, clock, pace = self.agent, self.journal, self.agent.clock, self.pace
        if truth is not None:  # each episode's end then costs a pass over the states
            pace = Pace()
        if record:
            check_fits(f"Recording {steps} TD errors", 16 * (steps or 0), "Record a shorter call.")
        if record != bool(len(journal.td_errors)):
            journal.td_errors = np.empty(_TD_ERRORS * record)
        run = None if truth is None else self._runner(truth)
        most_episodes = 1 if truth and refresh else _EPISODES
        buffers = [journal.returns, journal.lengths, journal.truncated, *([journal.errors] if truth else [])]
        pieces, td_errors = [[buffer[:0] for buffer in buffers]], [np.zeros(0)]
        steps_left, episodes_left = (NO_LIMIT if budget is None else budget for budget in (steps, episodes))
        finished, taken = 0, 0
        while taken < steps_left and finished < episodes_left:
            journal.episodes, before, began = 0, clock.steps, time.perf_counter()
            size = min(pace.size, steps_left - taken, _TD_ERRORS if record else NO_LIMIT)
            status = (run or self._plain)(size, min(most_episodes, episodes_left - finished))
            count, done = journal.episodes, clock.steps - before
            pace.took(done, time.perf_counter() - began)
            finished, taken = finished + count, taken + done
            if status:
                self.respond(status)
            if count:
                if truth and refresh:
                    refresh()
                    journal.errors[0] = truth.error()
                pieces.append([buffer[:count].copy() for buffer in buffers])
            elif episodes and agent.limit == NO_LIMIT and agent.episode_length > ENDLESS[self.compiled]:
                self.give_up()
            if record:
                td_errors.append(journal.td_errors[:done].copy())
            bar.update(taken if episodes is None else finished)
        columns = pieces[1] if len(pieces) == 2 else list(map(np.concatenate, zip(*pieces, strict=True)))
        returns, lengths, truncated, *errors = columns
        recorded = np.concatenate(td_errors) if record else None
        return History(
            returns, lengths, truncated, taken, self.compiled, errors[0] if errors else None, recorded
        )

    def respond(self, status: int) -> None:
        if status == FAULTY:
            self.agent.interrupt()
            raise ValueError(
                "The compiled environment gave a reward that is not finite, an observation outside its space "
                f"or a mask that allows nothing, after step {self.agent.clock.steps:,}. "
                "Set NUMBA_DISABLE_JIT=1 to debug it."
            )
        self.agent.respond(status)

    def give_up(self) -> None:
        if self.agent.action != OVER:
            length = self.agent.episode_length
            self.agent.respond(self.agent.interrupt())
            raise ValueError(
                f"An episode has not ended after {length:,} steps, and may never. What was learned is kept. "
                "Set max_episode_steps, or use steps=."
            )
