"""What the actor's outputs stand for: how an action is drawn, how likely it was, and the slopes of that."""

import math
from typing import Any, Final, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.core.compiler import Part, Scratch, outlined
from tdkit.core.compiler.blocks import LANES, exp, if_above, load, log, store, zero
from tdkit.core.random import Random
from tdkit.neural.minibatch.action_scale import ActionScale
from tdkit.neural.minibatch.adam import Parameters
from tdkit.neural.minibatch.perceptron import rounded_up
from tdkit.neural.minibatch.products import NARROW_ROW as ROW

_FORBIDDEN = -1e30  # a masked action's score. It is finite, as 0 times -inf would make the entropy NaN.
_FIRST_LOG_SPREAD = -0.5
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Distribution(Part):
    """An action is a row of numbers, one for each dimension. Scratch tables have a column for each step."""

    parameters: Final[Parameters]  # any that it learns besides the actor's
    logs: Scratch  # [1, step]: the log probability of each action that was judged
    entropies: Scratch  # [1, step]

    def draw_noise(self, random: Random, noise: Floats) -> None:
        """A number for each output."""
        raise NotImplementedError

    def choose(self, outputs: Array, mask: Bools, noise: Floats, action: Array) -> None:
        """Write a draw into `action`. With noise of 0, it is the likeliest."""
        raise NotImplementedError

    def taken(self, action: Array) -> Any:
        """The action as a twin takes it."""
        raise NotImplementedError

    def judge(self, outputs: Array, masks: Bools, actions: Array, picks: Ints) -> None:
        """Fill `logs` and `entropies`. Row i of the outputs goes with row `picks[i]` of the others."""
        raise NotImplementedError

    def write_slopes(self, by_logs: Array, by_entropy: float, slopes: Array) -> None:
        """From a loss's slopes by what was just judged to its slopes by the outputs, and by `parameters`."""
        raise NotImplementedError


def _table(count: int, steps: int) -> Array:
    return zeros("The policy's table", count, rounded_up(steps, LANES), dtype=np.float32)


class Categorical(Distribution):
    """A head for each dimension, whose outputs are a preference for each of its choices."""

    starts: Final[Ints]  # of each head's outputs, and then their end
    scores: Scratch  # [output, step]: log probabilities
    chances: Scratch  # [output, step]
    marks: Scratch  # [output, step]: 1 where it was chosen
    head_entropies: Scratch  # [head, step]

    @classmethod
    def over(cls, counts: list[int], steps: int, epsilon: float) -> Self:
        return cls(
            parameters=Parameters.zeros(0, epsilon),
            logs=_table(1, steps),
            entropies=_table(1, steps),
            starts=np.cumsum([0, *counts], dtype=np.int64),
            scores=_table(sum(counts), steps),
            chances=_table(sum(counts), steps),
            marks=_table(sum(counts), steps),
            head_entropies=_table(len(counts), steps),
        )

    def draw_noise(self, random: Random, noise: Floats) -> None:
        """Gumbel's: the highest sum of it and a preference is a draw from their softmax."""
        for i in range(len(noise)):
            noise[i] = -np.log(-np.log(random.uniform()))

    def choose(self, outputs: Array, mask: Bools, noise: Floats, action: Array) -> None:
        for head in range(len(action)):
            start, best, highest = self.starts[head], -1, 0.0
            for i in range(start, self.starts[head + 1]):
                score = outputs[i] + noise[i]
                if (len(mask) == 0 or mask[i]) and (best < 0 or score > highest):
                    best, highest = i, score
            action[head] = max(best - start, 0)

    def taken(self, action: Array) -> Any:
        number = 0
        for head in range(len(action)):
            number = number * (self.starts[head + 1] - self.starts[head]) + action[head]
        return int(number)

    @outlined
    def judge(self, outputs: Array, masks: Bools, actions: Array, picks: Ints) -> None:
        scores, marks = self.scores, self.marks
        for head in range(actions.shape[1]):
            for i in range(self.starts[head], self.starts[head + 1]):
                choice = i - self.starts[head]
                for step in range(len(picks)):
                    scores[i, step] = outputs[step, i]
                    marks[i, step] = actions[np.uint64(picks[step]), head] == choice
        for i in range(masks.shape[1]):
            for step in range(len(picks)):
                if not masks[picks[step], i]:
                    scores[i, step] = _FORBIDDEN
        for step in range(0, len(picks), LANES):
            store(self.logs, 0, step, zero(ROW))
            store(self.entropies, 0, step, zero(ROW))
            for head in range(actions.shape[1]):
                self._softmax(head, step)

    def _softmax(self, head: int, step: int) -> None:
        """For `LANES` steps at once."""
        start, end = self.starts[head], self.starts[head + 1]
        highest, total, entropy = load(self.scores, start, step, ROW), zero(ROW), zero(ROW)
        for i in range(start + 1, end):
            score = load(self.scores, i, step, ROW)
            highest = if_above(score, highest, score, highest)
        for i in range(start, end):
            weight = exp(load(self.scores, i, step, ROW) - highest)
            store(self.chances, i, step, weight)
            total = total + weight
        share, log_total, logs = 1.0 / total, log(total), load(self.logs, 0, step, ROW)
        for i in range(start, end):
            score = load(self.scores, i, step, ROW) - highest - log_total
            chance = share * load(self.chances, i, step, ROW)
            store(self.scores, i, step, score)
            store(self.chances, i, step, chance)
            entropy = entropy - chance * score
            logs = logs + load(self.marks, i, step, ROW) * score
        store(self.logs, 0, step, logs)
        store(self.head_entropies, head, step, entropy)
        store(self.entropies, 0, step, load(self.entropies, 0, step, ROW) + entropy)

    def write_slopes(self, by_logs: Array, by_entropy: float, slopes: Array) -> None:
        scores = self.scores
        for head in range(len(self.starts) - 1):
            for i in range(self.starts[head], self.starts[head + 1]):
                for step in range(0, len(slopes), LANES):
                    chance = load(self.chances, i, step, ROW)
                    of_log = load(self.marks, i, step, ROW) - chance
                    surprise = load(scores, i, step, ROW) + load(self.head_entropies, head, step, ROW)
                    store(
                        scores, i, step, load(by_logs, 0, step, ROW) * of_log - by_entropy * chance * surprise
                    )
                for step in range(len(slopes)):
                    slopes[step, i] = scores[i, step]


class Gaussian(Distribution):
    """The outputs are means, on a scale where a Box runs from -1 to 1.

    All states share one spread for each dimension, whose logarithm is learned.
    """

    scale: Final[ActionScale]
    deviations: Scratch  # [dimension, step]: of the action from the mean, in spreads

    @classmethod
    def within(cls, scale: ActionScale, steps: int, epsilon: float) -> Self:
        size = len(scale.middle)
        parameters = Parameters.zeros(size, epsilon)
        parameters.weights[:size] = _FIRST_LOG_SPREAD
        logs, entropies, deviations = _table(1, steps), _table(1, steps), _table(size, steps)
        return cls(parameters=parameters, logs=logs, entropies=entropies, scale=scale, deviations=deviations)

    def draw_noise(self, random: Random, noise: Floats) -> None:
        for i in range(len(noise)):
            noise[i] = random.normal()

    def choose(self, outputs: Array, mask: Bools, noise: Floats, action: Array) -> None:
        for i in range(len(action)):
            action[i] = outputs[i] + np.exp(self.parameters.weights[i]) * noise[i]

    def taken(self, action: Array) -> Any:
        """Clipped only on the way to the environment: the ratios are of the draws themselves."""
        return self.scale.apply(action)

    @outlined
    def judge(self, outputs: Array, masks: Bools, actions: Array, picks: Ints) -> None:
        log_spreads, peak = self.parameters.weights, 0.0
        for i in range(actions.shape[1]):
            peak -= log_spreads[i] + _LOG_ROOT_TAU
        for step in range(len(picks)):
            self.logs[0, step] = peak
            self.entropies[0, step] = 0.5 * actions.shape[1] - peak
        for i in range(actions.shape[1]):
            sharpness = np.exp(-log_spreads[i])
            for step in range(len(picks)):
                deviation = (actions[np.uint64(picks[step]), i] - outputs[step, i]) * sharpness
                self.deviations[i, step] = deviation
                self.logs[0, step] -= 0.5 * deviation * deviation

    def write_slopes(self, by_logs: Array, by_entropy: float, slopes: Array) -> None:
        for i in range(slopes.shape[1]):
            sharpness, by_log_spread = np.exp(-self.parameters.weights[i]), by_entropy * len(slopes)
            for step in range(len(slopes)):
                deviation = self.deviations[i, step]
                slopes[step, i] = by_logs[0, step] * deviation * sharpness
                by_log_spread += by_logs[0, step] * (deviation * deviation - 1.0)
            self.parameters.gradient[i] += by_log_spread
