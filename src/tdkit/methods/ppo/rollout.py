"""The steps that wait for the next update."""

from typing import Any, Final

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.core.compiler import Part, kernel
from tdkit.engine.clock import Clock
from tdkit.features.encoders import Encoder
from tdkit.methods.ppo.streams import Board, Streams

_BEFORE = ("present", "masks")
_AFTER = ("reached", "rewards", "terminated", "truncated", "real", "returns", "lengths")


class Rollout(Part):
    """The board's arrays at each time, as [time, stream, ...], and the actions.

    The streams step together, but their steps are counted one at a time. So `learn` can stop at any step, and
    where it stopped makes no difference to what is learned.
    """

    encoder: Final[Encoder]
    clock: Clock
    actions: Array
    present: Array
    masks: Bools
    reached: Array
    rewards: Floats
    terminated: Bools
    truncated: Bools
    real: Bools
    returns: Floats
    lengths: Ints
    cut: Bools  # for each time: were the environments reset after it?
    filled: int = 0  # times
    counted: int = 0  # cells

    @classmethod
    def empty(cls, board: Board, clock: Clock, times: int, action: Array) -> "Rollout":
        likes = [np.array([action] * len(board.real)), *(getattr(board, name) for name in _BEFORE + _AFTER)]
        arrays: Any = [zeros("A rollout", times, *like.shape, dtype=like.dtype) for like in likes]
        arrays.append(np.zeros(times, bool))
        return cls(board.inputs.encoder, clock, *arrays)

    def extend(self, streams: Streams, actions: Array, taken: Array) -> None:
        """`actions` are as they were drawn, and `taken` as the environment gets them."""
        board, time = vars(streams.board), self.filled
        self.actions[time], self.present[time], self.masks[time] = actions, board["present"], board["masks"]
        streams.step(taken)
        for name in _AFTER:
            vars(self)[name][time] = board[name]
        self.filled = time + 1

    def behind(self) -> bool:
        """Have steps been taken that are not counted yet?"""
        return self.counted < self.filled * len(self.real[0])

    def full(self) -> bool:
        return self.counted == self.real.size

    def interrupt(self) -> None:
        """The next steps will not follow from these."""
        self.cut[: self.filled][-1:] = True

    @kernel  # so that Ctrl-C cannot leave it half done
    def clear(self) -> None:
        self.filled = self.counted = 0
        for time in range(len(self.cut)):
            self.cut[time] = False

    @kernel
    def count(self, steps: int) -> int:
        """Count up to `steps` more. Stop at one that ends an episode and return its cell, or else -1."""
        width, goal = self.real.shape[1], self.clock.steps + steps
        while self.behind() and self.clock.steps < goal:
            time, stream = self.counted // width, self.counted % width
            self.counted += 1
            if self.real[time, stream]:
                self.clock.steps += 1
                if self.terminated[time, stream] or self.truncated[time, stream]:
                    self.clock.episodes += 1
                    return self.counted - 1
        return -1

    def episode(self, cell: int) -> tuple[Any, Any, Any]:
        """The return, length and truncation of the episode that ended there."""
        return self.returns.flat[cell], self.lengths.flat[cell], not self.terminated.flat[cell]

    def consistent(self) -> bool:
        times, width = self.real.shape
        return (
            0 <= self.filled <= times
            and max(self.filled - 1, 0) * width <= self.counted <= self.filled * width
            and self.encoder.holds(self.present)
            and self.encoder.holds(self.reached)
            and bool(np.isfinite(self.actions).all())
        )
