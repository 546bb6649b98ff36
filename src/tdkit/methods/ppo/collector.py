"""Drives some streams with the actor, for learning or for `td.evaluate`."""

import time
from typing import Any

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.core.errors import DivergenceError
from tdkit.core.progress import Pace, Progress
from tdkit.core.random import Random
from tdkit.engine.agent import NO_LIMIT
from tdkit.envs.problem import Problem
from tdkit.experience.history import History
from tdkit.methods.ppo.acting import DIVERGED, FAULTY, Actor, Chooser, collect
from tdkit.methods.ppo.board import Board, Streams
from tdkit.methods.ppo.model import PPOModel
from tdkit.methods.ppo.python_envs import EnvStreams
from tdkit.methods.ppo.rollout import Rollout
from tdkit.methods.ppo.twins import TwinStreams, faulty_twin
from tdkit.methods.ppo.vector_envs import VectorStreams

WIDTH = 8
"""Copies of an environment that are stepped together, by default."""
_PLAYING_CELLS = 1024  # steps that an evaluation keeps at a time

Episodes = tuple[Floats, Ints, Bools]
"""Returns, lengths and truncations."""


def has_twin(problem: Problem, model: PPOModel) -> bool:
    """A twin's masks are of whole actions, and so of no use to several heads."""
    fits = model.observer.reader is problem.observations and not (
        problem.masked and len(model.actions.blank) > 1
    )
    return fits and problem.twin() is not None


def copies_freely(problem: Problem, model: PPOModel) -> bool:
    """A user's own environment may record, draw or drive something, so it is not copied unasked."""
    return has_twin(problem, model) or problem.remakeable


def history_of(pieces: list[Episodes], steps: int, compiled: bool) -> History:
    empty = np.zeros(0), np.zeros(0, np.int64), np.zeros(0, bool)
    returns, lengths, truncated = map(np.concatenate, zip(empty, *pieces, strict=True))
    return History(returns, lengths, truncated, steps, compiled)


class Collector:
    """`vector` is the user's vector environment, or None. The streams are made when they are first needed."""

    def __init__(
        self,
        model: PPOModel,
        problem: Problem,
        vector: Any,
        *,
        width: int,
        times: int,
        seed: int,
        explore: bool,
    ) -> None:
        self.model, self.problem, self.vector, self.seed = model, problem, vector, seed
        self.compiled = vector is None and has_twin(problem, model)
        board = Board.blank(
            model.observer.inputs, width, model.actions.outputs if problem.masked else 0, problem.limit
        )
        self.rollout = Rollout.empty(board, times, model.actions.blank)
        chooser = Chooser(
            distribution=model.distribution,
            rollout=self.rollout,
            explore=explore,
            seed=seed,
            random=Random(),
            noise=np.zeros(model.actions.outputs),
        )
        table = model.observer.table(min(width, model.actor.rows))
        self.actor = Actor(network=model.actor, chooser=chooser, rows=np.arange(width), table=table)
        self.pace = Pace()
        self._streams: Streams | None = None

    @property
    def streams(self) -> Streams:
        if self._streams is None:
            board = self.rollout.board
            if self.compiled:
                self._streams = TwinStreams.of(self.problem, board, self.model.distribution)
            elif self.vector is None:
                self._streams = EnvStreams(self.problem, board, self.model)
            else:
                self._streams = VectorStreams(self.vector, board, self.model)
        return self._streams

    def collect(self, steps: int, episodes: int, rollouts: int) -> None:
        """Take about so many steps, or fewer if so many episodes end. `rollouts` came before this one."""
        rollout, actor, streams = self.rollout, self.actor, self.streams
        (capacity, width), filled = rollout.real.shape, rollout.filled
        if not (actor.running and streams.undisturbed()):
            actor.running = False
            rollout.interrupt()
            streams.reset(int(np.random.default_rng([self.seed, 0, rollout.clock.steps]).integers(2**31)))
            actor.running = True
        actor.chooser.earlier, began = rollouts * capacity * width, time.perf_counter()
        status = collect(actor, streams, min(capacity - filled, -(-steps // width), self.pace.size), episodes)
        self.pace.took(rollout.filled - filled, time.perf_counter() - began)
        if status == DIVERGED:
            raise DivergenceError(
                "The actor's outputs are not finite. Check network, or try a smaller alpha."
            )
        if status == FAULTY:
            raise faulty_twin()

    def close(self) -> None:
        if self._streams is not None:
            self._streams.close()


def play(
    model: PPOModel, problem: Problem, episodes: int, seed: int, explore: bool, bar: Progress
) -> History:
    """Each stream plays a fixed share of the episodes: the first to end would be the short ones."""
    width = min(episodes, 2 * WIDTH if copies_freely(problem, model) else 1)
    times = model.observer.most_rows(_PLAYING_CELLS) // width + 1
    collector = Collector(model, problem, None, width=width, times=times, seed=seed, explore=explore)
    rollout, owed = collector.rollout, np.bincount(np.arange(episodes) % width)
    pieces, rollouts = list[Episodes](), 0
    try:
        while owed.any():
            collector.collect(NO_LIMIT, int(owed.sum()), rollouts)
            kept = []
            for cell in rollout.ends[: rollout.count(NO_LIMIT, NO_LIMIT)].tolist():
                if owed[cell % width]:
                    owed[cell % width] -= 1
                    kept.append(cell)
            pieces.append(rollout.episodes(np.array(kept, np.int64)))
            if rollout.full():
                rollout.clear()
                rollouts += 1
            bar.update(episodes - owed.sum())
    finally:
        collector.close()
    return history_of(pieces, sum(int(lengths.sum()) for _, lengths, _ in pieces), collector.compiled)
