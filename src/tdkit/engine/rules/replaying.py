"""Experience replay, around any rule that learns from single steps."""

from typing import Final

from tdkit.core.random import Random
from tdkit.engine.replay_buffer import ReplayBuffer
from tdkit.engine.rules.base import Moment, Wrapper


class Replaying(Wrapper):
    """Gives another rule each step as it comes, and then `replays` that are drawn from the buffer."""

    buffer: ReplayBuffer
    chance: Random
    replays: Final[int]

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        buffer, first_error = self.buffer, 0.0
        newest = buffer.add(now, reward, terminated, after)
        for turn in range(1 + self.replays):  # one call for both kinds of step halves the time to compile
            row = buffer.draw(self.chance) if turn else newest
            error = self.inner.update(
                buffer.now(row), buffer.rewards[row], buffer.terminated[row], buffer.after(row)
            )
            first_error += 0.0 * error if turn else error  # lets a later NaN through
        return first_error
