"""Guards against overprediction when most of a discounted sum lies beyond anything that was watched.

TD then bootstraps from states that nothing is known to follow. If features accumulate (age, spend so far), a
model reads the open ends as ever better versions of the rows before them, and its values run away. The
rewards alone show what is plausible: their mean by step, carried on at the rate at which it has been
changing.
"""

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.predictor.data.censoring import watched
from tdkit.predictor.data.steps import Steps

LEEWAY = 1.1  # how far, as a factor, the mean value of the open ends may be from the anchor
FEWEST = 30  # open sequences
MOST_STATES = 12  # values of a feature; with more it is an amount


def anchor(steps: Steps, x: Floats) -> float | None:
    """The plausible mean value of the open ends, or None where TD needs no guard or this one has no basis."""
    going, rewards = ~steps.last, steps.rewards[0]
    if steps.open.sum() < FEWEST or not going.any() or rewards.min() < 0:
        return None
    accumulating = np.array([_accumulates(feature, steps) for feature in x])
    if not accumulating.any() or _ageless(x, accumulating, steps):
        return None
    positions, chance = watched(steps)
    reach = max(min(int(np.sum(chance > 0.05)) - 1, int(positions.max())), 1)
    lasting = steps.discounts[going].mean() * (1 - steps.ends.sum() / steps.known.sum())
    if np.mean(lasting ** np.maximum(reach - positions[steps.open], 0)) < 0.25:
        return None
    later = steps.known & (positions >= reach // 4)
    first, second = (rewards[steps.known & (positions == step)].mean() for step in (0, min(1, reach - 1)))
    if reach > 2 and not second / 1.6 < first < second * 1.6:  # a first purchase, say, is unlike what follows
        later &= positions > 0
    level, growth = _trend(positions[later], rewards[later])
    if not level or lasting * growth > 0.98:
        return None
    ahead = positions[steps.open] - positions[later].mean()
    return float(level * np.mean(growth**ahead) / (1 - lasting * growth))


def _accumulates(feature: Floats, steps: Steps) -> bool:
    """Whether it moves mostly one way, and is not a few states that have each been seen to lead somewhere."""
    changes = np.diff(feature)[~steps.last[:-1]]
    if abs(changes.sum()) <= 0.5 * np.abs(changes).sum():
        return False
    left = np.unique(feature[steps.known])
    return len(left) > MOST_STATES or not np.isin(feature[steps.open], left).all()


def _ageless(x: Floats, accumulating: Bools, steps: Steps) -> bool:
    """Whether only age accumulates, the other features make a few states, and many rows show that age
    changes neither a state's reward nor what follows it."""
    ages, known = steps.positions, steps.known
    if steps.open.sum() < 500 or any(len(np.unique(feature)) > ages.max() + 1 for feature in x[accumulating]):
        return False
    if any(np.corrcoef(feature, ages)[0, 1] ** 2 < 1 - 1e-9 for feature in x[accumulating]):
        return False
    distinct, states = np.unique(x[~accumulating], axis=1, return_inverse=True)
    if not 1 < distinct.shape[1] <= MOST_STATES or not np.isin(states, states[known]).all():
        return False
    following = np.where(steps.last, -1, np.roll(states, -1))[known]
    states = states[known]

    def within_states(values: Floats) -> Floats:
        return np.asarray(values - (np.bincount(states, values) / np.bincount(states))[states])

    older = within_states(ages[known].astype(float))
    effects = [steps.rewards[0, known], *(following == state for state in np.unique(following))]
    slopes = [older * within_states(effect.astype(float)) for effect in effects]
    sizes, doubts = np.abs(np.sum(slopes, axis=1)), 2.5 * np.linalg.norm(slopes, axis=1)
    # Noisy rewards show no trend even where they have one, so a large one must be ruled out.
    largest = (sizes[0] + doubts[0]) * np.ptp(ages[known])
    return bool((sizes <= doubts + 1e-6).all() and largest <= 0.25 * effects[0].mean() * (older @ older))


def _trend(positions: Ints, rewards: Floats) -> tuple[float, float]:
    """Poisson regression of reward on position: the level at the mean position, and the factor per step."""
    from scipy.optimize import minimize_scalar

    if not (np.ptp(positions) and rewards.any()):
        return float(rewards.mean()), 1.0
    offsets, span = positions - positions.mean(), np.ptp(positions)
    centre = offsets @ rewards / rewards.sum()
    fit = minimize_scalar(
        lambda slope: np.log(np.exp(slope * offsets).mean()) - slope * centre,
        bounds=(-20 / span, 20 / span),
        options={"xatol": 1e-8},
    )
    # Growth compounds, so it is believed only when it is beyond doubt.
    doubt = 2 * rewards.std() / rewards.mean() / np.sqrt(offsets @ offsets)
    slope = 0.0 if 0 < fit.x < doubt else fit.x
    return float(rewards.mean() / np.exp(slope * offsets).mean()), float(np.exp(slope))


def anchored(steps: Steps, values: Floats, leeway: float = LEEWAY) -> Floats:
    """`values`, with those of the open ends scaled so that their mean is near `steps.anchor`."""
    if steps.anchor is None:
        return values
    ends = np.maximum(values[:, steps.open], 0) + 1e-9 * steps.anchor
    values = values.copy()
    values[:, steps.open] = ends * np.clip(1, *(steps.anchor / ends.mean() * np.array([1 / leeway, leeway])))
    return values
