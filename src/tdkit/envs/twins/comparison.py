"""Judges whether pairs of episodes come from the same problem.

Each episode is reduced to some measures, such as its mean reward after each action. If the two sides agree, a
measure's differences d between the pairs have mean 0, and |Σd| / √Σd² exceeds z with a chance of at most
2 exp(-z² / 2), whatever their distribution, so long as it is symmetric (Efron 1969).
"""

from collections.abc import Iterator

import numpy as np

from tdkit.core.arrays import Floats
from tdkit.envs.spaces import Finite, Vector
from tdkit.envs.twins.episodes import Episode

_SURE = 6.0  # z: over a thousand measures, a faithful twin fails less than once in 30,000 checks
_ROUNDING = 1e-4  # of a measure's size: one side may compute in float32
_GROUPS = 32  # of the states, the actions or the coordinates, which are measured one by one up to this many
_FEWEST_CUTS = 2  # at the same length, to take that for a time limit


def fixed_limit(episodes: list[Episode]) -> int | None:
    """The length at which episodes are truncated, if it is always the same and none is longer."""
    cuts = [len(each.rewards) for each in episodes if each.truncated]
    longest = max(len(each.rewards) for each in episodes)
    return longest if len(cuts) >= _FEWEST_CUTS and set(cuts) == {longest} else None


def differences(
    pairs: list[tuple[Episode, Episode]], observations: Finite | Vector, actions: Finite | Vector
) -> list[str]:
    """In words, what the second of each pair does otherwise than the first. The surest is first."""
    theirs, ours = ([pair[side] for pair in pairs] for side in (0, 1))
    found = []
    for name, values in _measures(theirs + ours, observations, actions):
        first, second = values[: len(pairs)], values[len(pairs) :]
        gaps = np.where(np.abs(second - first) <= _ROUNDING * np.abs(values).mean(), 0, second - first)
        if gaps.any() and not (z := abs(gaps.sum()) / np.linalg.norm(gaps)) <= _SURE:
            found.append(
                (z, f"{name} is {first.mean():.6g} in the environment, and {second.mean():.6g} in the twin")
            )
    return _limits_differ(theirs, ours) + [text for _, text in sorted(found, reverse=True)]


def _limits_differ(theirs: list[Episode], ours: list[Episode]) -> list[str]:
    """A few episodes are enough to see this, where the statistics would need dozens of long ones."""
    for name, cut, other in (("environment", theirs, ours), ("twin", ours, theirs)):
        limit, their_limit = fixed_limit(cut), fixed_limit(other)
        if limit is None or limit == their_limit:
            continue
        always = all(each.truncated for each in cut if len(each.rewards) == limit)
        lasting = [
            each for each in other if len(each.rewards) > limit or (always and len(each.rewards) == limit)
        ]
        if their_limit or (len(lasting) >= _FEWEST_CUTS and not any(each.truncated for each in other)):
            does = f"after {their_limit:,}" if their_limit else "not at all"
            return [f"the {name} truncates its episodes after {limit:,} steps, and the other {does}"]
    return []


def _measures(
    episodes: list[Episode], observations: Finite | Vector, actions: Finite | Vector
) -> Iterator[tuple[str, Floats]]:
    """The name of each measure, and its value in each episode."""
    lengths = np.array([len(each.rewards) for each in episodes])
    starts = lengths.cumsum() - lengths
    before = np.concatenate([each.observations[:-1] for each in episodes])
    after = np.concatenate([each.observations[1:] for each in episodes])
    taken = np.concatenate([each.actions for each in episodes])
    rewards = np.concatenate([each.rewards for each in episodes])

    def mean(values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values.astype(float), starts) / lengths)

    yield "the mean length of an episode", lengths.astype(float)
    yield "the share of episodes that terminate", np.array([each.terminated for each in episodes], float)
    yield "the share of episodes that are truncated", np.array([each.truncated for each in episodes], float)
    outcomes = {"reward": rewards}
    for axis in range(min(before.shape[1], _GROUPS)):
        name = "observation" if before.shape[1] == 1 else f"observation[{axis}]"
        first = before[starts, axis]
        yield f"the mean first {name}", first
        yield f"the variance of the first {name}", (first - first.mean()) ** 2
        outcomes[name] = after[:, axis]
    cases = _cases("action", taken, actions)
    if isinstance(observations, Finite):
        cases |= _cases("observation", before, observations)
    for case, happens in cases.items():
        yield f"the share of steps with {case}", mean(happens)
    # What the state and the action explain is taken out, which leaves far less noise to hide a difference.
    causes = np.column_stack([np.ones(len(rewards)), before[:, :_GROUPS], *cases.values()])
    for name, values in outcomes.items():
        yield f"the mean {name}", mean(values)
        yield f"the variance of the {name}", mean((values - values.mean()) ** 2)
        known = np.column_stack([causes, after[:, :_GROUPS]]) if name == "reward" else causes
        surprises = _unexplained(values, known)
        yield f"the {name}, less what is usual for the step,", mean(surprises)
        yield f"the variance of the {name} within like steps", mean(surprises**2)
        for case, happens in cases.items():
            yield (
                f"the {name} after {case}, less what is usual and weighted by its share,",
                mean(surprises * happens),
            )


def _cases(name: str, values: Floats, space: Finite | Vector) -> dict[str, Floats]:
    """Kinds of step, each with a flag for every step."""
    if isinstance(space, Vector):
        middles = np.median(values, axis=0)[:_GROUPS]
        return {
            f"a high {name}[{axis}]": (values[:, axis] > middle) * 1.0 for axis, middle in enumerate(middles)
        }
    width = -(-space.size // _GROUPS)
    labels = {
        first: f"{first}" if width == 1 else f"{first} to {first + width - 1}"
        for first in range(0, space.size, width)
    }
    return {
        f"{name} {label}": (values[:, 0] // width == first // width) * 1.0 for first, label in labels.items()
    }


def _unexplained(values: Floats, causes: Floats) -> Floats:
    """The residuals of a linear fit to both sides at once, with mere rounding set to 0."""
    if not (np.isfinite(values).all() and np.isfinite(causes).all()):
        return values
    residuals = values - causes @ np.linalg.lstsq(causes, values)[0]
    return np.asarray(np.where(np.abs(residuals) <= _ROUNDING * np.abs(values).mean(), 0, residuals))
