"""Where several copies of an environment stand. Each is a stream, which restarts when its episode ends."""

from typing import Any, Final, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.core.compiler import Part, kernel
from tdkit.engine.agent import NO_LIMIT
from tdkit.neural.minibatch.inputs import BatchInputs


class Board(Part):
    """A row for each stream: where it stands, and how its last step went."""

    inputs: Final[BatchInputs]
    limit: Final[int]  # on an episode's length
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
    def blank(cls, inputs: BatchInputs, streams: int, mask_width: int, limit: int | None) -> Self:
        return cls(
            inputs=inputs,
            limit=limit or NO_LIMIT,
            present=inputs.encoder.rows(streams),
            masks=np.ones((streams, mask_width), bool),
            reached=inputs.encoder.rows(streams),
            rewards=np.zeros(streams),
            terminated=np.zeros(streams, bool),
            truncated=np.zeros(streams, bool),
            real=np.ones(streams, bool),
            returns=np.zeros(streams),
            lengths=np.zeros(streams, np.int64),
        )

    @kernel
    def stand(self, row: int, observation: Any) -> None:
        self.inputs.keep(observation, self.present[row])

    @kernel
    def arrive(self, row: int, observation: Any, reward: float, terminated: bool, truncated: bool) -> bool:
        """Note a step. Return whether it ended the episode, in which case `stand` must follow."""
        self.inputs.keep(observation, self.reached[row])
        for i in range(self.present.shape[1]):
            self.present[row, i] = self.reached[row, i]
        self.tally(row, reward, terminated, truncated)
        if self.lengths[row] >= self.limit:
            self.truncated[row] = True
        return terminated or bool(self.truncated[row])

    def tally(self, row: int, reward: float, terminated: bool, truncated: bool) -> None:
        if self.terminated[row] or self.truncated[row] or not self.real[row]:
            self.returns[row] = 0.0
            self.lengths[row] = 0
        self.returns[row] += reward
        self.lengths[row] += 1
        self.rewards[row] = reward
        self.terminated[row] = terminated
        self.truncated[row] = truncated

    @kernel
    def tally_all(self, rewards: Floats, terminated: Bools, truncated: Bools) -> None:
        for row in range(len(rewards)):
            self.tally(row, rewards[row], terminated[row], truncated[row])

    def clear(self) -> None:
        """Forget the episodes under way."""
        self.returns[:] = self.lengths[:] = 0
        self.terminated[:] = self.truncated[:] = False

    def consistent(self) -> bool:
        features = self.inputs.encoder.holds(self.present) and self.inputs.encoder.holds(self.reached)
        return features and bool(self.masks.size == 0 or self.masks.any(axis=1).all())


class Streams:
    """Environments that step together, and write their rows of a board."""

    def reset(self, seed: int) -> None:
        """Start every episode afresh."""
        raise NotImplementedError

    def step(self, actions: Array) -> bool:
        """Take an action in each. Return whether they kept to their spaces, unless that has been raised."""
        raise NotImplementedError

    def undisturbed(self) -> bool:
        """Has nothing else reset the environments since we did?"""
        return True

    def state(self) -> list[dict[str, Any]] | None:
        """The episodes under way, if they can be saved."""
        return None

    def resume(self, state: list[dict[str, Any]], version: int) -> bool:
        """Take up the saved episodes, if that can be done."""
        return False

    def close(self) -> None:
        """Close the copies that were made for these streams."""
