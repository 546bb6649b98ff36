"""From a rollout and the critic's outputs to standardised advantages and targets."""

import math
from typing import Final

from tdkit.core.arrays import Array, Floats, Ints
from tdkit.core.compiler import Part, Scratch, flat, inline, kernel, vectorised
from tdkit.methods.ppo.objective import Objective
from tdkit.methods.ppo.rollout import Rollout
from tdkit.returns import loops

_TRACKING = 0.05  # the least weight of a rollout in the statistics of the targets, which move as it learns


class ValueScale(Part):
    """A value is `centre` + `spread` × the critic's output, so the rewards' unit does not matter."""

    centre: float
    spread: float = 1.0
    updates: int = 0

    def track(self, mean: float, variance: float) -> None:
        """Move towards the statistics of a rollout's targets."""
        share, shift = max(1.0 / (self.updates + 1), _TRACKING), mean - self.centre
        spread = math.sqrt(
            share * variance + (1.0 - share) * (self.spread * self.spread + share * shift * shift)
        )
        self.centre += share * shift
        if spread != 0.0 or shift != 0.0:
            self.spread = spread if spread != 0.0 else abs(shift)


@inline
@vectorised
def _moments(numbers: Floats, cells: Ints) -> tuple[float, float]:
    """The mean and the variance, over these cells."""
    mean = variance = 0.0
    for cell in cells:
        mean += numbers[cell]
    mean /= len(cells)
    for cell in cells:
        variance += (numbers[cell] - mean) * (numbers[cell] - mean)
    return mean, variance / len(cells)


class Advantages(Part):
    """Generalised advantage estimation (Schulman et al. 2016). Each array has an entry for each cell."""

    rollout: Final[Rollout]
    scale: Final[ValueScale]
    gamma: Final[float]
    lam: Final[float]
    normalize: Final[bool]
    real: Scratch  # lists the cells to learn from
    stops: Scratch  # lists those that did not lead to the next time's cell
    stopped: Scratch
    values: Scratch
    next_values: Scratch
    advantages: Scratch
    targets: Scratch
    real_count: int = 0
    stop_count: int = 0
    explained_variance: float = 0.0

    @kernel
    def list_cells(self) -> None:
        rollout, (times, width) = self.rollout, self.rollout.real.shape
        self.real_count = self.stop_count = 0
        for time in range(times):
            for stream in range(width):
                cell = time * width + stream
                self.values[cell] = self.next_values[cell] = 0.0
                self.stopped[cell] = rollout.truncated[time, stream] or rollout.cut[time] or time == times - 1
                if rollout.real[time, stream]:
                    self.real[self.real_count] = cell
                    self.real_count += 1
                    if self.stopped[cell] and not rollout.terminated[time, stream]:
                        self.stops[self.stop_count] = cell
                        self.stop_count += 1

    @kernel
    def note_values(self, outputs: Array, cells: Ints, values: Floats) -> None:
        for i in range(len(cells)):
            values[cells[i]] = self.scale.centre + self.scale.spread * float(outputs[i, 0])

    @kernel
    def estimate(self) -> None:
        """Once the `values` of the real cells, and the `next_values` of the stops, have been noted.

        A step that only reset its environment comes after an episode's end, so no credit passes through it.
        """
        rollout, (times, width) = self.rollout, self.rollout.real.shape
        for cell in range(len(self.values) - width):
            if not self.stopped[cell]:
                self.next_values[cell] = self.values[cell + width]
        rewards, terminated = flat(rollout.rewards), flat(rollout.terminated)
        loops.backward(
            self.advantages,
            rewards,
            self.values,
            self.next_values,
            terminated,
            self.stopped,
            self.gamma,
            None,
            self.lam,
            None,
            width,
            0,
            times,
        )
        for cell in range(len(self.values)):
            self.targets[cell] = self.values[cell] + self.advantages[cell]

    @kernel
    def standardise(self, objective: Objective) -> None:
        """Bring the statistics up to date, and give the objective its advantages and targets."""
        cells, scale, inputs = self.real[: self.real_count], self.scale, self.rollout.board.inputs
        mean, variance = _moments(self.advantages, cells)
        target_mean, target_variance = _moments(self.targets, cells)
        self.explained_variance = 1.0 - variance / target_variance if target_variance > 0.0 else 0.0
        if self.normalize:
            scale.track(target_mean, target_variance)
            for time in range(len(self.rollout.real)):
                for stream in range(self.rollout.real.shape[1]):
                    if self.rollout.real[time, stream]:
                        inputs.notice(inputs.encoder.recall(self.rollout.present[time, stream]))
        factor = 1.0 / math.sqrt(variance) if variance > 0.0 else 1.0
        for cell in cells:
            objective.advantages[cell] = (self.advantages[cell] - mean) * factor
            objective.targets[cell] = (self.targets[cell] - scale.centre) / scale.spread
        scale.updates += 1
