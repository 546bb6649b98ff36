"""The public functions. All but `n_step` are one backward recursion, given different terms."""

from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.returns import loops
from tdkit.returns.rollout import RolloutArrays


def gae(
    *,
    rewards: Any,
    values: Any,
    next_values: Any,
    terminated: Any,
    truncated: Any = None,
    gamma: Any,
    lam: Any,
) -> Any:
    """Generalised advantage estimates (Schulman et al. 2016): A[t] = δ[t] + γλ A[t + 1].

    >>> gae(rewards=[1], values=[2], next_values=[5], terminated=[False], gamma=0.9, lam=0.95)
    array([3.5])
    """
    rollout = RolloutArrays(
        terminated, truncated, gamma, rewards=rewards, values=values, next_values=next_values
    )
    r, v, after = rollout.arrays.values()
    return rollout.result(rollout.backward(r, v, after, rollout.rate("lam", lam)))


def td_errors(
    *, rewards: Any, values: Any, next_values: Any, terminated: Any, truncated: Any = None, gamma: Any
) -> Any:
    """One-step TD errors: δ[t] = r[t] + γ next_values[t] - values[t]."""
    rollout = RolloutArrays(
        terminated, truncated, gamma, rewards=rewards, values=values, next_values=next_values
    )
    return rollout.result(_td_errors(rollout))


def _td_errors(rollout: RolloutArrays) -> Array:
    # Seen as a single row, every step bootstraps and no step sees another.
    width, rollout.width = rollout.width, max(rollout.size, 1)
    r, v, after, *_ = rollout.arrays.values()
    errors = rollout.backward(r, v, after, rollout.rate("lam", 0.0))
    rollout.width = width
    return errors


def lambda_returns(
    *, rewards: Any, next_values: Any, terminated: Any, truncated: Any = None, gamma: Any, lam: Any
) -> Any:
    """λ-returns (Sutton and Barto, chapter 12): G[t] = r[t] + γ ((1 - λ) next_values[t] + λ G[t + 1])."""
    rollout = RolloutArrays(terminated, truncated, gamma, rewards=rewards, next_values=next_values)
    r, after = rollout.arrays.values()
    return rollout.result(rollout.backward(r, None, after, rollout.rate("lam", lam)))


def discounted(
    *, rewards: Any, next_values: Any = None, terminated: Any = None, truncated: Any = None, gamma: Any
) -> Any:
    """Discounted sums: G[t] = r[t] + γ G[t + 1].

    `next_values` is read only at a truncation and on the last row. Without it, the sum stops there.
    """
    given = {} if next_values is None else {"next_values": next_values}
    rollout = RolloutArrays(terminated, truncated, gamma, rewards=rewards, **given)
    after = np.zeros(rollout.size, rollout.dtype)
    if given:
        cut = rollout.truncated.astype(bool)
        cut[-rollout.width :] = True
        np.copyto(after, rollout.arrays["next_values"], where=cut)
    return rollout.result(rollout.backward(rollout.arrays["rewards"], None, after, rollout.rate("lam", 1.0)))


def n_step(
    *, rewards: Any, next_values: Any, terminated: Any, truncated: Any = None, gamma: Any, n: int
) -> Any:
    """n-step returns: n rewards and then a value, or fewer where the episode or the rollout ends first."""
    rollout = RolloutArrays(terminated, truncated, gamma, rewards=rewards, next_values=next_values)
    n = min(checks.integer("n", n, 1), max(rollout.shape[0], 1))
    r, after = rollout.arrays.values()
    out, (total, scale) = np.empty_like(r), np.empty((2, rollout.width))
    loops.windows(out, r, after, rollout.terminated, rollout.truncated, *rollout.gamma, n, total, scale)
    return rollout.result(out)


def vtrace(
    *,
    rewards: Any,
    values: Any,
    next_values: Any,
    ratios: Any,
    terminated: Any,
    truncated: Any = None,
    gamma: Any,
    lam: Any = 1.0,
    max_rho: float = 1.0,
    max_c: float = 1.0,
) -> Any:
    """V-trace targets (Espeholt et al. 2018): v[t] = V[t] + ρ[t] δ[t] + γ c[t] (v[t + 1] - V[t + 1]).

    `ratios` is π(a|s) / μ(a|s) for each row's action; ρ = min(max_rho, ratio) and c = λ min(max_c, ratio).
    """
    arrays = {"rewards": rewards, "values": values, "next_values": next_values, "ratios": ratios}
    rollout = RolloutArrays(terminated, truncated, gamma, **arrays)
    errors = _clipped_ratios(rollout, "max_rho", max_rho) * _td_errors(rollout)
    traces = rollout.scaled(lam, _clipped_ratios(rollout, "max_c", max_c))
    return _corrected(rollout, errors, traces)


def retrace(
    *,
    rewards: Any,
    values: Any,
    next_values: Any,
    ratios: Any,
    terminated: Any,
    truncated: Any = None,
    gamma: Any,
    lam: Any = 1.0,
) -> Any:
    """Retrace targets (Munos et al. 2016): G[t] = Q[t] + δ[t] + γ c[t + 1] (G[t + 1] - Q[t + 1]).

    `values` is Q of each row's action, and `next_values` the mean of Q under π in the next state. `ratios`
    is π(a|s) / μ(a|s) for each row's action, and c = λ min(1, ratio). Passing π(a|s) gives tree backup.
    """
    arrays = {"rewards": rewards, "values": values, "next_values": next_values, "ratios": ratios}
    rollout = RolloutArrays(terminated, truncated, gamma, **arrays)
    following = np.roll(_clipped_ratios(rollout, "max_c", 1.0), -rollout.width)
    return _corrected(rollout, _td_errors(rollout), rollout.scaled(lam, following))


def _clipped_ratios(rollout: RolloutArrays, name: str, most: float) -> Array:
    ratios: Array = rollout.arrays["ratios"].reshape(rollout.shape)
    checks.require("ratios", ratios, ratios >= 0, "ratios of probabilities (not their logarithms)")
    limit = most if most == np.inf else checks.number(name, most, 0)
    return np.asarray(np.minimum(ratios.ravel(), limit))


def _corrected(rollout: RolloutArrays, errors: Array, traces: Any) -> Any:
    corrections = rollout.backward(errors, None, np.zeros_like(errors), traces)
    return rollout.result(rollout.arrays["values"] + corrections)
