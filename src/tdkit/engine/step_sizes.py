"""What `alpha` becomes in compiled code."""

import math
from typing import Any, Final

from numpy import uint64 as index

from tdkit.core.arrays import Floats
from tdkit.core.compiler import Part
from tdkit.engine.clock import Clock, Timed
from tdkit.engine.weights.base import Weights

AUTO = 0.1
"""The share of an error that `alpha="auto"` corrects at first."""


class StepSize(Part):
    """How far an update moves the weights: α, as the option `alpha` asks."""

    def split(self, weights: Weights, x: Any, column: int, decay: float, mark: float) -> tuple[float, float]:
        """α for the coming `credit`, as two factors: one for the mark on the trace, and one for the update.

        Call it once for each update: it may count the visit.
        """
        raise NotImplementedError

    def whole(self, weights: Weights, x: Any, column: int, decay: float, mark: float) -> float:
        """α as one number."""
        inside, outside = self.split(weights, x, column, decay, mark)
        return inside * outside

    def credit(self, weights: Weights, x: Any, column: int, decay: float, mark: float, error: float) -> None:
        """z = decay z + mark ∇, and then w += α error z."""
        inside, outside = self.split(weights, x, column, decay, mark)
        weights.credit(x, column, decay, mark * inside, outside * error)

    def credit_all(self, weights: Any, x: Any, decay: float, marks: Floats, error: float) -> None:
        """As `credit`, with a mark for each column. The weights must have a trace."""
        alpha = self.whole(weights, x, 0, 0.0, 1.0)
        weights.decay(decay)
        weights.mark_all(x, marks)
        weights.apply(alpha * error)

    def end_episode(self) -> float:
        """The share of the episode's summed increments that is safe to apply at once."""
        return 1.0


class Scheduled(StepSize):
    alpha: Timed

    def split(self, weights: Weights, x: Any, column: int, decay: float, mark: float) -> tuple[float, float]:
        return 1.0, self.alpha.now()


class Counted(StepSize):
    """1 / N^power. It goes into the trace, so each state learns at its own rate."""

    visits: Floats
    power: Final[float]

    def split(self, weights: Weights, x: Any, column: int, decay: float, mark: float) -> tuple[float, float]:
        visits = self.visits[index(x), index(column)] + 1.0
        self.visits[index(x), index(column)] = visits
        return 1.0 / visits if self.power == 1.0 else math.exp(-self.power * math.log(visits)), 1.0


class Automatic(StepSize):
    """Base of step sizes that never overshoot. A step's reach, α z·∇, is the share of δ it corrects."""

    reach: float  # summed over the episode

    def capped(self, reach: float) -> float:
        """The factor that brings a reach down to 1."""
        self.reach += min(reach, 1.0)
        return 1.0 / reach if reach > 1.0 else 1.0

    def safe_share(self) -> float:
        reach, self.reach = self.reach, 0.0
        return 1.0 / max(reach, 1.0)


class ByVisits(Automatic):
    """For tables: each entry's α falls with its own visits, so one reached late still learns quickly."""

    visits: Floats
    clock: Clock
    gamma: Final[float]
    lam: Final[float]
    patience: float = 0.0  # visits until α has halved

    def review(self) -> None:
        """News must pass back through many updates if episodes are long, and α has to last until it has."""
        ending = self.clock.episodes / max(self.clock.steps, 1)
        updates = (1.0 - self.gamma * self.lam + ending) / (1.0 - self.gamma + ending + 1e-9)
        self.patience = min(max(30.0 * updates, 500.0), 3000.0)

    def end_episode(self) -> float:
        self.review()
        return self.safe_share()

    def split(self, weights: Weights, x: Any, column: int, decay: float, mark: float) -> tuple[float, float]:
        visits = self.visits[index(x), index(column)]
        self.visits[index(x), index(column)] = visits + 1.0
        alpha = AUTO * self.patience / (self.patience + visits)
        return alpha, self.capped(decay * weights.trace_at(x, column) + mark * alpha)


class ByScale(Automatic):
    """For features: α is divided by the mean of ‖x‖², and falls with time.

    Dividing by each step's own ‖x‖² would weight the states differently, and so move the solution.
    """

    clock: Clock
    patience: Final[float]  # steps until α has halved
    dense: Final[bool]
    seen: float = 0.0
    mean_norm: float = 0.0
    trace_norm: float = 0.0  # ‖z‖²

    def split(self, weights: Weights, x: Any, column: int, decay: float, mark: float) -> tuple[float, float]:
        norm, along = weights.norm(x), decay * weights.trace_at(x, column)
        self.seen += 1.0
        self.mean_norm += (mark * norm - self.mean_norm) / self.seen
        if self.mean_norm <= 0.0:
            return 1.0, 0.0
        alpha = AUTO * self.patience / (self.mean_norm * (self.patience + self.clock.steps))
        extent = along + mark * norm
        if self.dense:  # with both signs, z·x can be small while z is large: bound it by ‖z‖ ‖x‖
            self.trace_norm = max(decay * decay * self.trace_norm + mark * (along + extent), 0.0)
            extent = math.sqrt(self.trace_norm * max(norm, self.mean_norm))
        return 1.0, alpha * self.capped(alpha * extent)

    def end_episode(self) -> float:
        self.trace_norm = 0.0
        return self.safe_share()
