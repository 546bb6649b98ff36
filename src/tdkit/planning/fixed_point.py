"""`td.fixed_point`: where linear TD ends up, and how far given weights are from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, check_fits
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.planning.chain import Chain
from tdkit.planning.endings import TransitionGraph
from tdkit.planning.solving import probabilities, solve


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """Where linear TD converges on a problem, with measures of how far other weights are from it."""

    weights: Floats
    """The solution of A w = b; the shortest, if the features are redundant."""
    v: Floats = field(repr=False)
    """The values that those weights give."""
    true_v: Floats = field(repr=False)
    """The policy's true values."""
    distribution: Floats = field(repr=False)
    """The behaviour's share of time in each state."""
    features: Floats = field(repr=False)
    _system: tuple[Floats, Floats] = field(repr=False)  # A and b, with rows in an orthonormal basis

    def value_error(self, weights: Any = None) -> float:
        """The visit-weighted RMS error of `weights`, by default the fixed point's, against `true_v`."""
        seen = self.distribution > 0
        errors = (self.features @ self._checked(weights) - self.true_v)[seen]
        return float(np.sqrt(self.distribution[seen] @ errors**2))

    def projected_bellman_error(self, weights: Any = None) -> float:
        """The root of the objective that is zero at the fixed point, so with its λ and its emphasis."""
        a, b = self._system
        return float(np.linalg.norm(b - a @ self._checked(weights)))

    def _checked(self, weights: Any) -> Floats:
        if weights is None:
            return self.weights
        return checks.shaped("weights", checks.finite("weights", weights), self.weights.shape)


def fixed_point(
    env: Any,
    features: Any,
    *,
    gamma: float = 0.99,
    policy: Any = "uniform",
    behavior: Any = None,
    lam: float = 0.0,
    emphatic: bool = False,
    mask_actions: bool = False,
) -> FixedPoint:
    """The weights at which the expected update of linear TD(λ) is zero (Sutton and Barto, 9.4 and 11.4).

        A = Xᵀ D (I - γλP)⁻¹ (I - γP) X,   b = Xᵀ D (I - γλP)⁻¹ r

    P and r are those of `policy`, and D holds the visit shares of `behavior` or, with `emphatic`, the
    emphasis of Sutton, Mahmood and White (2016). `features` is X, with a row for each state, one of
    `td.features`, or a function of the observation. Time limits are ignored.
    """
    gamma, lam = checks.number("gamma", gamma, 0, 1), checks.number("lam", lam, 0, 1)
    problem = Problem(env, mask_actions=mask_actions)
    model = problem.model()
    matrix = _matrix(features, problem)
    target = probabilities(policy, problem)
    acting = target if behavior is None else probabilities(behavior, problem, "behavior")
    live = model.reached(acting > 0)
    if (uncovered := live[:, None] & (target > 0) & (acting == 0)).any():
        state, action = np.argwhere(uncovered)[0]
        raise ValueError(f"behavior never takes action {action} in state {state}, which policy does take")
    if gamma == 1 and (TransitionGraph(model).distances(target > 0, ~live) < 0).any():
        raise ValueError("With gamma=1 the policy must be sure to end the episode. Use gamma below 1.")

    chain = Chain.of(model, target * live[:, None])
    shares = Chain.of(model, acting * live[:, None]).shares(model.start * live) * live
    emphasis = shares
    if checks.flag("emphatic", emphatic):
        emphasis = lam * shares + (1 - lam) * np.maximum(chain.reversed().total(gamma, shares), 0)
    x = matrix[model.rows]
    ahead = chain.total(gamma * lam, np.column_stack([x - gamma * (chain.matrix() @ x), chain.rewards]))
    # An orthonormal basis of the features keeps rare states and redundant features from spoiling the solve.
    root = np.sqrt(emphasis)[:, None]
    left, sizes, right = np.linalg.svd(root * x, full_matrices=False)
    kept = sizes > 1e-10 * sizes[0]
    system = left[:, kept].T @ (root * ahead)
    a, b, basis = system[:, :-1], system[:, -1], right[kept].T / sizes[kept]
    weights = basis @ np.linalg.lstsq(a @ basis, b)[0]
    true_v = solve(problem, gamma=gamma, policy=target[: model.observations], tolerance=1e-10).v
    distribution = np.bincount(model.rows, shares).astype(np.float64)
    return FixedPoint(weights, matrix @ weights, true_v, distribution, matrix, (a, b))


def _matrix(features: Any, problem: Problem) -> Floats:
    states = problem.model().observations
    if hasattr(features, "matrix"):
        features = features.matrix(problem)
    elif callable(features):
        assert isinstance(problem.observations, Finite)
        features = [features(problem.observations.decode(state)) for state in range(states)]
    matrix = checks.finite("features", features)
    if matrix.ndim != 2 or len(matrix) != states or not matrix.size:
        raise ValueError(
            f"features must have shape [{states}, d], a row for each state, not {list(matrix.shape)}"
        )
    check_fits("The fixed point's system", 8 * matrix.nbytes, "Use fewer features.")
    return matrix.copy()
