"""Streams from compiled environments."""

from typing import Any, Final, Self

import numpy as np

from tdkit.core.arrays import Array
from tdkit.core.compiler import Part, Scratch, kernel
from tdkit.core.compiler.lists import PartList
from tdkit.core.compiler.state import get_state, has_fields_of, put_state
from tdkit.core.random import Random
from tdkit.engine.loop import World
from tdkit.envs.problem import Problem
from tdkit.experience.worlds import make_world
from tdkit.methods.ppo.board import Board, Streams
from tdkit.methods.ppo.distributions import Distribution


def faulty_twin() -> ValueError:
    return ValueError(
        "The compiled environment gave a reward that is not finite, an observation outside its space or a "
        "mask that allows nothing. Set NUMBA_DISABLE_JIT=1 to debug it."
    )


class Lane(Part):
    """One twin, which writes its row of the board. Its methods return whether it kept to its spaces."""

    world: World
    board: Final[Board]
    row: Final[int]
    mask: Scratch  # the world writes this and the next, as it would an agent's
    masked: bool = False

    @kernel
    def reset(self) -> bool:
        observation = self.world.reset(self)  # type: ignore[arg-type]
        if not self.world.sound(observation, 0.0, False):
            return False
        self.board.stand(self.row, observation)
        self._show_mask()
        return True

    def step(self, action: Any) -> bool:
        observation, reward, terminated, truncated = self.world.step(action, self)  # type: ignore[arg-type]
        if not self.world.sound(observation, reward, terminated):
            return False
        if self.board.arrive(self.row, observation, reward, terminated, truncated):
            return bool(self.reset())
        self._show_mask()
        return True

    def _show_mask(self) -> None:
        for action in range(len(self.mask)):
            self.board.masks[self.row, action] = self.mask[action]


class TwinStreams(Streams, Part):
    board: Final[Board]
    lanes: Final[PartList]
    distribution: Final[Distribution]

    @classmethod
    def of(cls, problem: Problem, board: Board, distribution: Distribution) -> Self:
        lanes = []
        for row in range(len(board.real)):
            world = make_world(problem, Random(), compiled=True, exploring_starts=False)
            assert isinstance(world, World)
            lanes.append(Lane(world, board, row, np.ones_like(board.masks[row])))
        return cls(board, PartList.of(lanes), distribution)

    def reset(self, seed: int) -> None:
        self.board.clear()
        for lane in self.lanes.all():
            lane.world.random.state = Random.seeded(seed, lane.row).state
            if not lane.reset():
                raise faulty_twin()

    @kernel
    def step(self, actions: Array) -> bool:
        sound = True
        for row in range(self.lanes.count()):
            sound &= self.lanes.at(row).step(self.distribution.taken(actions[row]))
        return sound

    def state(self) -> list[dict[str, Any]]:
        return [get_state(part) for part in (self.board, *self.lanes.all())]

    def resume(self, state: list[dict[str, Any]], version: int) -> bool:
        ours = self.board, *self.lanes.all()
        if len(state) != len(ours):
            return False
        if not all(has_fields_of(part, saved, version) for part, saved in zip(ours, state, strict=True)):
            return False  # it was another kind of environment
        for part, saved in zip(ours, state, strict=True):
            put_state(part, saved, version)
        return True
