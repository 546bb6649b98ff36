"""The steps that wait for the next update."""

from typing import Any, Final, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.core.compiler import Part, Scratch, flat, inline, kernel
from tdkit.core.compiler.state import get_state, put_state
from tdkit.engine.clock import Clock
from tdkit.methods.ppo.board import Board


@inline
def _copy(target: Array, source: Array) -> None:
    target, source = flat(target), flat(source)
    for i in range(len(source)):
        target[i] = source[i]


class Rollout(Part):
    """The board's arrays at each time, as [time, stream, ...], and the actions. A cell is one stream's step.

    The streams step together, but their steps are counted one at a time. So `learn` can stop at any step, and
    where it stopped makes no difference to what is learned.
    """

    board: Final[Board]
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
    logs: Scratch  # for each cell: the action's log probability, under the policy that drew it
    ends: Scratch  # the cells at which the latest `count` saw an episode end
    filled: int = 0  # times
    counted: int = 0  # cells

    @classmethod
    def empty(cls, board: Board, times: int, action: Array) -> Self:
        likes = get_state(board) | {"actions": np.array([action] * len(board.real))}
        arrays = {
            name: zeros("A rollout", times, *like.shape, dtype=like.dtype) for name, like in likes.items()
        }
        cut, ends = np.zeros(times, bool), np.zeros(times * len(board.real), np.int64)
        logs = np.zeros(len(ends), np.float32)
        return cls(board=board, logs=logs, clock=Clock(), cut=cut, ends=ends, **arrays)  # type: ignore[arg-type]

    @kernel
    def note_start(self) -> None:
        """Where the streams stand, before they step."""
        _copy(self.present[self.filled], self.board.present)
        _copy(self.masks[self.filled], self.board.masks)

    @kernel
    def note_result(self) -> int:
        """How their steps went. Return how many ended an episode."""
        board, time, ended = self.board, self.filled, 0
        _copy(self.reached[time], board.reached)
        for row in range(len(board.real)):
            self.rewards[time, row] = board.rewards[row]
            self.terminated[time, row] = board.terminated[row]
            self.truncated[time, row] = board.truncated[row]
            self.real[time, row] = board.real[row]
            self.returns[time, row] = board.returns[row]
            self.lengths[time, row] = board.lengths[row]
            ended += board.terminated[row] or board.truncated[row]
        self.filled = time + 1
        return ended

    def behind(self) -> bool:
        """Have steps been taken that are not counted yet?"""
        return bool(self.counted < self.filled * self.real.shape[1])

    def full(self) -> bool:
        return self.counted == self.real.size

    def interrupt(self) -> None:
        """The next steps will not follow from these."""
        if self.filled:
            self.cut[self.filled - 1] = True

    @kernel  # so that Ctrl-C cannot leave it half done
    def clear(self) -> None:
        self.filled = self.counted = 0
        for time in range(len(self.cut)):
            self.cut[time] = False

    @kernel
    def count(self, steps: int, episodes: int) -> int:
        """Count steps until either budget is spent. Return how many episodes ended, and list their `ends`."""
        real, terminated, truncated = flat(self.real), flat(self.terminated), flat(self.truncated)
        ended = 0
        while self.behind() and steps > 0 and ended < episodes:
            cell = self.counted
            self.counted += 1
            if real[cell]:
                self.clock.steps += 1
                steps -= 1
                if terminated[cell] or truncated[cell]:
                    self.clock.episodes += 1
                    self.ends[ended] = cell
                    ended += 1
        return ended

    def episodes(self, cells: Ints) -> tuple[Floats, Ints, Bools]:
        """The return, length and truncation of the episodes that ended there."""
        return self.returns.take(cells), self.lengths.take(cells), ~self.terminated.take(cells)

    def state(self) -> dict[str, Any]:
        """Only as far as it is filled."""
        state = get_state(self)
        return {name: value[: self.filled] if np.ndim(value) else value for name, value in state.items()}

    def resume(self, state: dict[str, Any], version: int) -> None:
        whole = dict(state)
        for name, fresh in get_state(self).items():
            saved = state.get(name)
            if isinstance(saved, np.ndarray) and saved.ndim and saved.shape[1:] == np.shape(fresh)[1:]:
                rest = np.zeros_like(fresh[len(saved) :])
                whole[name] = np.concatenate([saved, rest], dtype=fresh.dtype, casting="unsafe")
        put_state(self, whole, version)

    def consistent(self) -> bool:
        (times, width), encoder = self.real.shape, self.board.inputs.encoder
        in_range = 0 <= self.filled <= times and 0 <= self.counted <= self.filled * width
        return in_range and encoder.holds(self.present) and encoder.holds(self.reached)
