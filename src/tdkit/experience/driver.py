"""`learn`: runs the loop in chunks, on a compiled environment or on a Python one."""

import time
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.typing import DTypeLike

from tdkit.core.arrays import Array
from tdkit.core.progress import Pace, Progress
from tdkit.engine.agent import FAULTY, NO_LIMIT, OVER, Agent
from tdkit.engine.loop import Journal, World, interact
from tdkit.engine.view import NoTruth, Truth
from tdkit.experience.history import History
from tdkit.experience.stepper import Stepper
from tdkit.experience.td_errors import TDErrors
from tdkit.experience.worlds import GymWorld

NO_TRUTH = NoTruth()
_EPISODES, _TD_ERRORS = 2**14, 2**17  # the sizes of the buffers
ENDLESS = {True: 20_000_000, False: 1_000_000}  # steps in one episode, compiled or not


class Driver:
    """Runs `interact` in chunks. It keeps what one call can reuse from the last, so short calls are cheap."""

    def __init__(self, agent: Agent, world: World | GymWorld, stepper: Callable[[], Stepper]) -> None:
        self.agent, self.world, self._stepper = agent, world, stepper
        self.compiled = isinstance(world, World) and agent.is_compilable()
        self.journal, self._pace = Journal.sized(_EPISODES), Pace()

    @cached_property
    def _interact(self) -> Callable[[int, int], int]:
        return self._bind(NO_TRUTH)

    def _bind(self, truth: NoTruth) -> Callable[[int, int], int]:
        """`interact`, lacking only its budgets of steps and episodes."""
        if isinstance(self.world, World):
            return interact.bind(self.agent, self.world, self.journal, truth, like=(0, 0))
        return partial(interact.function, self._stepper(), self.world, self.journal, truth)

    def run(
        self,
        episodes: int | None,
        steps: int | None,
        truth: Truth | None,
        td_errors: TDErrors | None,
        refresh: Callable[[], None] | None,
        bar: Progress,
    ) -> History:
        """Learn for this many episodes or steps, whichever are spent first.

        Args:
            truth: Measures the error after each episode.
            td_errors: Is given each step's TD error.
            refresh: Brings the weights that `truth` reads up to date, for rules that leave that to Python.
        """
        journal, clock = self.journal, self.agent.clock
        room = 0 if td_errors is None else _TD_ERRORS
        if len(journal.td_errors) != room:
            journal.td_errors = np.empty(room)
        pace = self._pace if truth is None else Pace()  # with a truth, each episode's end costs far more
        run_chunk = self._interact if truth is None else self._bind(truth)
        most_steps = room or NO_LIMIT
        most_episodes = 1 if truth and refresh else _EPISODES
        step_goal = NO_LIMIT if steps is None else steps
        episode_goal = NO_LIMIT if episodes is None else episodes
        returns, lengths, truncated, errors = [], [], [], []
        taken = finished = 0
        while taken < step_goal and finished < episode_goal:
            journal.episodes = 0
            before, began = clock.steps, time.perf_counter()
            status = run_chunk(
                min(pace.size, most_steps, step_goal - taken), min(most_episodes, episode_goal - finished)
            )
            new_steps, new_episodes = clock.steps - before, journal.episodes
            pace.took(new_steps, time.perf_counter() - began)
            taken += new_steps
            finished += new_episodes
            if status:
                self.respond(status)
            if new_episodes:
                returns.append(journal.returns[:new_episodes].copy())
                lengths.append(journal.lengths[:new_episodes].copy())
                truncated.append(journal.truncated[:new_episodes].copy())
                if truth and refresh:
                    refresh()
                    errors.append(np.array([truth.error()]))
                elif truth:
                    errors.append(journal.errors[:new_episodes].copy())
            elif episodes:
                self.give_up_if_endless()
            if td_errors is not None:
                td_errors.add(journal.td_errors[:new_steps])
            bar.advance(new_steps, returns[-1] if new_episodes else ())
        return History(
            returns=_joined(returns, float),
            lengths=_joined(lengths, np.int64),
            truncated=_joined(truncated, bool),
            steps=taken,
            compiled=self.compiled,
            errors=_joined(errors, float) if truth else None,
        )

    def respond(self, status: int) -> None:
        """Act on the reason that `interact` gave for stopping early."""
        if status == FAULTY:
            self.agent.interrupt()
            raise ValueError(
                "The compiled environment gave a reward that is not finite, an observation outside its space "
                f"or a mask that allows nothing, after step {self.agent.clock.steps:,}. "
                "Set NUMBA_DISABLE_JIT=1 to debug it."
            )
        self.agent.respond(status)

    def give_up_if_endless(self) -> None:
        """A budget of episodes would never be spent if the policy loops, and there is no time limit."""
        agent, length = self.agent, self.agent.episode_length
        if agent.limit == NO_LIMIT and length > ENDLESS[self.compiled] and agent.action != OVER:
            agent.respond(agent.interrupt())
            raise ValueError(
                f"An episode has not ended after {length:,} steps, and may never. What was learned is kept. "
                "Set max_episode_steps, or use steps=."
            )


def _joined(pieces: list[Array], dtype: DTypeLike) -> Array:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if pieces else np.zeros(0, dtype)
