"""Random numbers for compiled code. No global state is read or written."""

import math
import secrets
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.core.compiler import Part, inline, kernel, outlined

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_SMALL_MEAN = 30.0  # up to which counting through the probabilities is the quickest way to draw a count


def checked_seed(seed: Any) -> int:
    """The seed given or, for None, a fresh one."""
    return secrets.randbits(48) if seed is None else checks.integer("seed", seed)


@inline
def _scramble(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


class Random(Part):
    """SplitMix64. Its state is one word, so a run is seeded in nanoseconds."""

    state: int = 0

    @classmethod
    def seeded(cls, seed: int, stream: int = 0) -> "Random":
        """A new stream. Each seed has many, which are unrelated."""
        random = cls()
        with np.errstate(over="ignore"):  # the arithmetic is meant to wrap
            random.seed(seed, stream)
        return random

    def seed(self, seed: int, stream: int) -> None:
        """Jump to a place that is unrelated to any other seed's or stream's."""
        self.state = np.int64(_scramble(_scramble(np.uint64(seed) + _STRIDE) + np.uint64(stream) * _STRIDE))  # type: ignore[assignment]

    @kernel
    def uniform(self) -> float:
        """A draw from [0, 1)."""
        state = np.uint64(np.int64(self.state)) + _STRIDE
        self.state = np.int64(state)  # type: ignore[assignment]
        return float(np.int64(_scramble(state) >> np.uint64(11))) * 2.0**-53

    def below(self, n: int) -> int:
        """A draw from 0 to n - 1."""
        return int(self.uniform() * n)

    def between(self, low: float, high: float) -> float:
        """A draw from [low, high)."""
        draw: float = self.uniform()
        return low + (high - low) * draw

    def normal(self, mean: float = 0.0, deviation: float = 1.0) -> float:
        """A Gaussian draw, by the method of Box and Muller."""
        radius = math.sqrt(-2.0 * math.log(1.0 - self.uniform()))
        return mean + deviation * (radius * math.cos(2.0 * math.pi * self.uniform()))

    def exponential(self, scale: float = 1.0) -> float:
        """A waiting time whose mean is `scale`."""
        if not scale >= 0:
            raise ValueError("random.exponential needs a scale of at least 0")
        return -scale * math.log(1.0 - self.uniform())

    @outlined
    def gamma(self, shape: float, scale: float = 1.0) -> float:
        """A draw whose mean is `shape * scale`, by the method of Marsaglia and Tsang (2000)."""
        if not (0 < shape < math.inf and scale >= 0):
            raise ValueError("random.gamma needs a finite shape above 0, and a scale of at least 0")
        factor, mode = float(scale), shape - 1 / 3
        if shape < 1:  # drawn at shape + 1, and shrunk
            factor *= (1.0 - self.uniform()) ** (1 / shape)
            mode += 1
        while True:
            x = self.normal()
            cube = (1 + x / math.sqrt(9 * mode)) ** 3
            if cube > 0 and math.log(1.0 - self.uniform()) < x * x / 2 + mode * (1 - cube + math.log(cube)):
                return factor * mode * cube

    @outlined
    def poisson(self, mean: float) -> int:
        """The number of events in a period in which `mean` are expected."""
        if not 0 <= mean < 1e18:
            raise ValueError("random.poisson needs a finite mean of at least 0")
        count, left = 0, float(mean)
        while left > _SMALL_MEAN:  # skip ahead to the time of a late event (Knuth, volume 2, 3.4.1)
            events = int(left * 7 / 8)
            time = self.gamma(float(events))
            if time >= left:
                return count + self.binomial(events - 1, left / time)
            count, left = count + events, left - time
        mark, chance, events = self.uniform(), math.exp(-left), 0
        while mark >= chance > 0:
            mark, events = mark - chance, events + 1
            chance *= left / events
        return count + events

    @outlined
    def binomial(self, trials: int, chance: float) -> int:
        """The number of successes in `trials` trials."""
        if not (0 <= trials < 1e18 and trials == int(trials) and 0 <= chance <= 1):
            raise ValueError("random.binomial needs a count of trials, and a chance from 0 to 1")
        count, left, p = 0, int(trials), float(chance)
        while left * min(p, 1 - p) > _SMALL_MEAN:  # place the middle one of the trials' uniform draws
            middle = left // 2 + 1
            below = self.gamma(float(middle))
            place = below / (below + self.gamma(float(left + 1 - middle)))
            if place >= p:
                left, p = middle - 1, p / place
            else:
                count, left, p = count + middle, left - middle, (p - place) / (1 - place)
        rarer = min(p, 1 - p)
        mark, share, seen = self.uniform(), math.exp(left * math.log1p(-rarer)), 0
        while mark >= share > 0 and seen < left:
            mark, seen = mark - share, seen + 1
            share *= rarer / (1 - rarer) * (left + 1 - seen) / seen
        return count + (seen if p <= 0.5 else left - seen)

    def pick(self, weights: Floats) -> int:
        """An index, with chance in proportion to its weight. A zero weight is never picked."""
        total = 0.0
        for i in range(len(weights)):
            total += weights[i]
        mark, reached, picked = self.uniform() * total, 0.0, 0
        for i in range(len(weights) - 1):
            reached += weights[i]
            picked += reached <= mark
        return picked
