"""The Markov chain that a policy makes of a model, and its linear systems."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Thread
from typing import Any, Self

import numpy as np

from tdkit.core.arrays import Array, Bools, Floats, Ints
from tdkit.envs.model import Model

_DENSE = 1000  # states, up to which LAPACK is quicker than importing SciPy
_KRYLOV_STEPS = 60


@dataclass(frozen=True)
class Chain:
    """The matrix P of the transitions that do not end the episode, as a list of entries."""

    sources: Ints
    targets: Array
    weights: Floats
    rewards: Floats  # each state's expected reward

    @classmethod
    def of(cls, model: Model, policy: Floats) -> Self:
        """The chain of [states, actions] probabilities. A state whose row is all zeros stops, unpaid."""
        weights = policy.ravel()[model.pairs] * model.continuing
        kept = np.flatnonzero(weights)
        rewards = (policy * model.mean_rewards).sum(axis=1)
        return cls(model.pairs[kept] // model.actions, model.targets[kept], weights[kept], rewards)

    @property
    def size(self) -> int:
        """The number of states."""
        return len(self.rewards)

    def only(self, kept: Bools) -> Self:
        """The same chain, with the entries that are not `kept` turned into endings."""
        return replace(
            self, sources=self.sources[kept], targets=self.targets[kept], weights=self.weights[kept]
        )

    def reversed(self) -> Self:
        """The chain of the transposed matrix."""
        return replace(self, sources=self.targets, targets=self.sources)

    def matrix(self) -> Any:
        """P as a SciPy sparse array."""
        from scipy.sparse import csr_array

        return csr_array((self.weights, (self.sources, self.targets)), (self.size, self.size))

    def total(self, gamma: float, payments: Floats) -> Floats:
        """The sum of (γP)ᵗ `payments` over all t, which must converge."""
        size = self.size
        if gamma == 0:
            return payments
        if size <= _DENSE or len(self.weights) > size**2 / 20:
            entries = self.sources.astype(np.int64) * size + self.targets
            system = np.eye(size) - gamma * np.bincount(entries, self.weights, size**2).reshape(size, size)
            if size <= _DENSE:
                return np.asarray(np.linalg.solve(system, payments), np.float64)
            return _interruptibly(lambda: np.linalg.solve(system, payments))
        from scipy.sparse import eye_array, linalg

        system = eye_array(size, format="csr") - gamma * self.matrix()
        # Chains that mix quickly would fill a factorisation in, but suit iteration. Grids are the opposite.
        answers = []
        for column in payments.reshape(size, -1).T:
            if (answer := _iterate(system, column)) is None:
                return _interruptibly(lambda: linalg.splu(system.tocsc()).solve(payments))
            answers.append(answer)
        return np.column_stack(answers).reshape(payments.shape)

    def classes(self) -> Ints:
        """Labels that are equal for states that can reach each other."""
        from scipy.sparse.csgraph import connected_components

        return np.asarray(connected_components(self.matrix(), connection="strong")[1], np.int64)

    def visits(self, start: Floats) -> Floats:
        """Expected visits to each state in an episode, which must be sure to end."""
        return np.maximum(self.reversed().total(1.0, start), 0)

    def shares(self, start: Floats) -> Floats:
        """The long-run share of time in each state, if an episode that ends is followed by another."""
        labels = self.classes()
        leaving = labels[self.sources] != labels[self.targets]
        ending = np.bincount(self.sources, self.weights, self.size) < 1 - 1e-12
        closed = ~np.isin(labels, np.concatenate([labels[self.sources[leaving]], labels[ending]]))
        # Cut each closed class at its busiest state. The visits between two returns give its distribution.
        anchors = np.zeros(self.size, bool)
        if closed.any():
            busiest = np.argsort(-self.reversed().total(1 - 1e-6, closed.astype(float)))
            anchors[busiest[np.unique(labels[busiest], return_index=True)[1]]] = True
            anchors &= closed
        caught = anchors[self.targets]
        cut = self.only(~caught)
        visits = cut.visits(start)
        arrivals = np.bincount(labels[self.targets], visits[self.sources] * self.weights * caught, self.size)
        if arrivals.sum() > 1e-12:
            cycle = cut.visits(anchors * 1.0) * closed
            visits = arrivals[labels] * cycle / np.maximum(np.bincount(labels, cycle)[labels], 1)
        return np.asarray(visits / visits.sum())


def _iterate(system: Any, payments: Floats) -> Floats | None:
    """BiCGSTAB, restarted on the true residual until that is down to rounding; None if it is too slow."""
    from scipy.sparse.linalg import bicgstab

    answer, before = np.zeros(len(payments)), np.inf
    with np.errstate(all="ignore"):
        while True:
            residual = payments - system @ answer
            error = np.abs(residual).max()
            if not error < before / 100:
                break
            if error <= 1e-15 * np.abs(answer).max():
                return answer
            step = bicgstab(system, residual / error, rtol=1e-8, maxiter=_KRYLOV_STEPS)[0]
            answer, before = answer + error * step, error
    converged = error <= 1e-14 * np.abs(answer).max() and error <= 1e-6 * np.abs(payments).max()
    return answer if converged else None


def _interruptibly(work: Callable[[], Any]) -> Floats:
    """Ctrl-C cannot stop a factorisation, but it can stop the wait for one."""
    result: Future[Floats] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    while not result.done():
        with suppress(TimeoutError):
            result.exception(0.1)
    return result.result()


def one_hot(policy: Ints, actions: int) -> Floats:
    """A policy of actions as probabilities. Action -1, which stops, gives a row of zeros."""
    return np.asarray(policy[:, None] == np.arange(actions), np.float64)


def under_policy(model: Model, policy: Floats) -> Model:
    """The model whose only action is to follow `policy`, so that solving it evaluates the policy."""
    weights = policy.ravel()[model.pairs] * model.probabilities
    kept = np.flatnonzero(weights)
    offsets = kept.searchsorted(model.offsets[:: model.actions])
    return Model(
        offsets, weights[kept], model.targets[kept], model.rewards[kept], model.ends[kept], model.start
    )
