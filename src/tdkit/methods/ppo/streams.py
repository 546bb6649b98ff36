"""Several copies of an environment, stepped together. Each starts a new episode when its last one ends."""

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, Scratch, kernel
from tdkit.core.compiler.state import get_state, has_fields_of, put_state
from tdkit.core.random import Random
from tdkit.engine.agent import NO_LIMIT
from tdkit.engine.loop import World
from tdkit.envs.problem import Problem
from tdkit.experience.worlds import make_world
from tdkit.neural.inputs import Inputs


class Board(Part):
    """A row for each stream: where it stands, and how its last step went."""

    inputs: Final[Inputs]
    present: Array  # features
    masks: Bools  # of no width unless they are obeyed
    reached: Array  # the features that the step truly led to, before any reset
    rewards: Floats
    terminated: Bools
    truncated: Bools
    real: Bools  # False for a step that only reset the environment
    returns: Floats  # this and the next count the step's episode, up to the step
    lengths: Ints

    @classmethod
    def blank(cls, inputs: Inputs, problem: Problem, count: int) -> "Board":
        present, reached = inputs.encoder.rows(count), inputs.encoder.rows(count)
        masks = np.ones((count, problem.actions.size if problem.masked and problem.actions else 0), bool)
        flags = np.zeros(count, bool), np.zeros(count, bool), np.ones(count, bool)
        return cls(
            inputs, present, masks, reached, np.zeros(count), *flags, np.zeros(count), np.zeros(count, int)
        )

    def tally(self, row: int, reward: float, terminated: bool, truncated: bool) -> None:
        if self.terminated[row] or self.truncated[row] or not self.real[row]:
            self.returns[row], self.lengths[row] = 0.0, 0
        self.returns[row] += reward
        self.lengths[row] += 1
        self.rewards[row], self.terminated[row], self.truncated[row] = reward, terminated, truncated

    @kernel
    def tally_all(self, rewards: Floats, terminated: Bools, truncated: Bools) -> None:
        for row in range(len(rewards)):
            self.tally(row, rewards[row], terminated[row], truncated[row])

    def consistent(self) -> bool:
        features = self.inputs.encoder.holds(self.present) and self.inputs.encoder.holds(self.reached)
        return features and bool(self.masks.size == 0 or self.masks.any(axis=1).all())


class Streams:
    compiled = False
    board: Board

    def reset(self, seed: int) -> None:
        """Start every episode afresh."""
        raise NotImplementedError

    def step(self, actions: Array) -> None:
        """An action is a number from 0 or, if it is continuous, a flat vector."""
        raise NotImplementedError

    def undisturbed(self) -> bool:
        """Has nothing else reset the environments since we did?"""
        return True

    def resume(self, state: list[dict[str, Any]], version: int) -> bool:
        """Take up the saved episodes, if that can be done."""
        return False


class Lane(Part):
    """A compiled environment, which writes its row of the board."""

    world: World
    board: Final[Board]
    row: Final[int]
    limit: Final[int]
    mask: Scratch  # the world writes this and the next, as it would an agent's
    masked: bool = False

    def stand(self, observation: Any) -> bool:
        if not self.world.sound(observation, 0.0, False):
            return False
        self.board.inputs.keep(observation, self.board.present[self.row])
        for action in range(self.board.masks.shape[1]):
            self.board.masks[self.row, action] = self.mask[action]
        return True

    @kernel
    def reset(self) -> bool:
        return self.stand(self.world.reset(self))  # type: ignore[arg-type]

    @kernel
    def step(self, actions: Array) -> bool:
        """Return whether the environment kept to its spaces."""
        board, row = self.board, self.row
        observation, reward, terminated, _ = self.world.step(actions[row], self)  # type: ignore[arg-type]
        if not self.world.sound(observation, reward, terminated):
            return False
        board.inputs.keep(observation, board.reached[row])
        board.tally(row, reward, terminated, False)
        board.truncated[row] = board.lengths[row] >= self.limit
        return self.reset() if terminated or board.truncated[row] else self.stand(observation)


class TwinStreams(Streams):
    compiled = True

    def __init__(self, problem: Problem, inputs: Inputs, count: int) -> None:
        self.board, self.lanes = Board.blank(inputs, problem, count), []
        for row in range(count):
            world, mask = make_world(problem, Random(), True, False), self.board.masks[row].copy()
            assert isinstance(world, World)
            self.lanes.append(Lane(world, self.board, row, problem.limit or NO_LIMIT, mask))
        self._steps: list[Callable[[Array], bool]] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps": []}  # they hold addresses

    def reset(self, seed: int) -> None:
        self.board.returns[:], self.board.lengths[:] = 0, 0
        for lane in self.lanes:
            lane.world.random.state = Random.seeded(seed, lane.row).state
        _check([lane.reset() for lane in self.lanes])

    def step(self, actions: Array) -> None:
        self._steps = self._steps or [Lane.step.bind(lane, like=(actions,)) for lane in self.lanes]
        _check([step(actions) for step in self._steps])

    def state(self) -> list[dict[str, Any]]:
        return [get_state(part) for part in (self.board, *self.lanes)]

    def resume(self, state: list[dict[str, Any]], version: int) -> bool:
        ours = self.board, *self.lanes
        if len(state) != len(ours) or not all(
            has_fields_of(part, saved, version) for part, saved in zip(ours, state, strict=True)
        ):
            return False  # it was another kind of environment
        for part, saved in zip(ours, state, strict=True):
            put_state(part, saved, version)
        return True


def _check(sound: list[bool]) -> None:
    if not all(sound):
        raise ValueError(
            "The compiled environment gave a reward that is not finite, or an observation outside its space. "
            "Set NUMBA_DISABLE_JIT=1 to debug it."
        )
