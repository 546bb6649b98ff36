"""Monte Carlo: learning from whole returns, once the episode is over."""

from numpy import uint64 as index

from tdkit.core.arrays import Bools
from tdkit.core.compiler import Scratch, variants
from tdkit.engine.rules.base import Moment
from tdkit.engine.rules.memory import Remembering


def _first_in_table(x: int, column: int, seen: Bools, now_seen: bool) -> bool:
    first = not seen[index(x), index(column)]
    seen[index(x), index(column)] = now_seen
    return first


_visit = variants(_first_in_table, lambda x, column, seen, now_seen: True)


class FullReturns(Remembering):
    """At the episode's end, moves each prediction toward its return, in the order of the visits."""

    seen: Scratch  # empty unless only first visits count

    def update(self, now: Moment, reward: float, terminated: bool, after: Moment) -> float:
        self.memory.push(now, reward, after)
        return self.td_error(now, reward, terminated, after)

    def catch_up(self, terminated: bool, last: Moment) -> float:
        memory, returned, errors = self.memory, self.ahead(terminated, last), 0.0
        for step in range(memory.end - 1, -1, -1):  # each reward is overwritten with its return
            slot = memory.slot(step)
            returned = memory.ratios[slot] * (memory.rewards[slot] + self.gamma * returned)
            memory.rewards[slot] = returned
        for step in range(memory.end):
            moment = memory.moment(step)
            if len(self.seen) == 0 or _visit(moment.x, self.target.column(moment), self.seen, True):
                errors += self.move_toward(moment, memory.rewards[memory.slot(step)], 1.0)
        for step in range(memory.end if len(self.seen) else 0):
            moment = memory.moment(step)
            _visit(moment.x, self.target.column(moment), self.seen, False)
        memory.end = 0
        return errors
