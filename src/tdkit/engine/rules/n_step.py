"""The rules that learn from n-step returns."""

from typing import Final

from tdkit.engine.rules.base import Moment
from tdkit.engine.rules.memory import Remembering


class Window(Remembering):
    """Moves each prediction toward its n-step return, n steps later (Sutton and Barto 2018, chapter 7)."""

    n: Final[int]

    def take(self, reward: float, ratio: float) -> None:
        """Note the newest step, for a rule that keeps running sums."""

    def oldest_return(self, ahead: float) -> tuple[float, float]:
        """The return from the first remembered step, and its importance ratio."""
        raise NotImplementedError

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        error = self.td_error(now, reward, terminated, after)
        self.memory.push(now, reward, after)
        self.take(reward, now.ratio)
        if self.memory.end - self.memory.first >= self.n:
            error += 0.0 * self.update_oldest(terminated, after)  # lets a NaN through
        return error

    def update_oldest(self, terminated: bool, after: Moment) -> float:
        returned, ratio = self.oldest_return(self.ahead(terminated, after))
        self.memory.first += 1
        return self.move_toward(self.memory.moment(self.memory.first - 1), returned, ratio)

    def catch_up(self, terminated: bool, last: Moment) -> float:
        errors = 0.0
        while self.memory.first < self.memory.end:
            errors += self.update_oldest(terminated, last)
        return errors


class NStep(Window):
    """A step costs the same for any n. Steps before `pivot` hold their sums up to it; the rest share one."""

    pivot: int = 0
    tail: float = 0.0
    tail_discount: float = 1.0
    tail_ratio: float = 1.0

    def take(self, reward: float, ratio: float) -> None:
        self.tail += self.tail_discount * reward
        self.tail_discount *= self.gamma
        self.tail_ratio *= ratio

    def oldest_return(self, ahead: float) -> tuple[float, float]:
        memory = self.memory
        if memory.first >= self.pivot:
            total, discount, ratio = 0.0, 1.0, 1.0
            for step in range(memory.end - 1, memory.first - 1, -1):
                slot = memory.slot(step)
                total, discount = memory.rewards[slot] + self.gamma * total, discount * self.gamma
                ratio *= memory.ratios[slot]
                memory.rewards[slot], memory.discounts[slot], memory.ratios[slot] = total, discount, ratio
            self.pivot, self.tail, self.tail_discount, self.tail_ratio = memory.end, 0.0, 1.0, 1.0
        slot = memory.slot(memory.first)
        beyond = self.tail + self.tail_discount * ahead
        return memory.rewards[slot] + memory.discounts[slot] * beyond, memory.ratios[slot] * self.tail_ratio


class TreeBackup(Window):
    """For a greedy target: the return follows the actions taken until the first that was not greedy."""

    def oldest_return(self, ahead: float) -> tuple[float, float]:
        memory, total, discount = self.memory, 0.0, 1.0
        for step in range(memory.first, memory.end):
            moment = memory.moment(step)
            if step > memory.first and self.target.cuts_at(self.weights, moment):
                return total + discount * self.target.ahead(self.weights, moment), 1.0
            total += discount * memory.rewards[memory.slot(step)]
            discount *= self.gamma
        return total + discount * ahead, 1.0
