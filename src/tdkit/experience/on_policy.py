"""Refuses a log that is replayed as a policy's own, but that the policy cannot have made."""

import numpy as np

from tdkit.core.arrays import Floats, Ints

_FALSE_ALARM = 1e-9
"""A bound on the chance of refusing a log that the policy did make."""
_BANDS = 10
"""Rows are pooled by the tenth that an action's chance falls in, so that rare states are judged too."""


def check_made_by(chances: Floats, actions: Ints, states: Ints | None) -> None:
    """Compare how often each action was taken with how often the policy's `chances` say it would be."""
    rows, count = chances.shape
    impossible = chances[np.arange(rows), actions] == 0
    if impossible.any():
        row = int(impossible.argmax())
        raise _off_policy(f"Row {row:,} has action {actions[row]}, which policy never takes there")
    state_groups = [] if states is None else [np.unique(states, return_inverse=True)[1]]
    for action in range(count):
        chance, taken = chances[:, action], actions == action
        for groups in [(chance * _BANDS).astype(np.int64), *state_groups]:
            seen, expected = np.bincount(groups, taken), np.bincount(groups, chance)
            variance, gap = np.bincount(groups, chance * (1 - chance)), abs(seen - expected)
            # Bernstein's inequality, shared out among all the comparisons that are made.
            surprise = np.log(4 * count * len(seen) / _FALSE_ALARM)
            beyond = gap**2 > 2 * surprise * (variance + gap / 3)
            if beyond.any():
                group = beyond.argmax()
                raise _off_policy(
                    f"Action {action} was taken {seen[group]:,.0f} times in rows where policy would take it "
                    f"about {expected[group]:,.0f} times"
                )


def _off_policy(evidence: str) -> ValueError:
    return ValueError(
        f"{evidence}, so another policy made this log. Say which: pass behavior_probs= to replay, or "
        "behavior= to the learner. To learn the values of whatever made the log, leave out policy=."
    )
