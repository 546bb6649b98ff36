"""The finite problem that a log's counts describe. On a table, fitted Q is the solution of that problem."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from tdkit.core.arrays import Array, Bools, Floats, Ints, zeros
from tdkit.envs.mdp import MDP
from tdkit.envs.model import Model
from tdkit.offline.caution import Judged, trusted
from tdkit.offline.episodes import Episodes
from tdkit.offline.evaluation import Evaluation, Evaluator
from tdkit.planning.chain import Chain
from tdkit.planning.solving import solve

_PENALTY = 1.5
"""Standard errors that are taken off an action's value. From 1 to 2.5 makes little difference."""
_WELL_KNOWN = 20
"""Rows from which a state's commonest action has no penalty. With fewer, the state itself is a risk."""
_POOLED = 30
"""A state's noise is averaged with the whole log's, which counts for this many rows."""


class CountingEvaluator(Evaluator):
    """Its situations are the distinct states with their masks, so memory follows the log, not the space."""

    exact = True

    def __init__(self, log: Episodes, gamma: float) -> None:
        self.log, self.gamma, actions = log, gamma, log.masks.shape[1]
        met = np.concatenate([log.observations[log.firsts], log.next_observations])
        masks = np.concatenate([log.masks[log.firsts], log.next_masks])
        keys = met if masks.all() else np.column_stack([met, np.packbits(masks, axis=1)])
        _, examples, places = np.unique(
            keys, axis=None if keys.ndim == 1 else 0, return_index=True, return_inverse=True
        )
        self.observations, self.masks = met[examples], masks[examples]
        self.starts, self.following = np.split(places.ravel(), [len(log.firsts)])

        self.states = np.union1d(log.observations, self.observations)
        self.state_of = self.states.searchsorted(self.observations)
        self.pairs = self.states.searchsorted(log.observations) * actions + log.actions
        self.seen = zeros("The log's table of counts", len(self.states), actions)
        np.add.at(self.seen.ravel(), self.pairs, 1)
        self.counts = self.seen[self.state_of]
        self.leverages = 1 / self.seen.ravel()[self.pairs]

    def behavior(self) -> Floats:
        counts = self.counts * self.masks
        return np.asarray(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))

    def endless(self, chances: Floats) -> Bools:
        if self.gamma < 1:
            return super().endless(chances)
        chain = self._chain(chances)
        labels = chain.classes()
        inner = labels[chain.sources] == labels[chain.targets]
        stays = np.bincount(chain.sources, chain.weights * inner, chain.size) > 1 - 1e-12
        return ~np.isin(labels, labels[~stays])

    def evaluate(self, chances: Floats, bonuses: Floats) -> Evaluation:
        chain = self._chain(chances)
        rewards = (chances * self._means(self.log.rewards)[self.state_of]).sum(axis=1)
        values = chain.total(self.gamma, rewards + bonuses)
        start = np.bincount(self.starts, minlength=chain.size) / len(self.starts)
        visits = np.zeros(self.seen.shape)
        np.add.at(visits, self.state_of, chain.reversed().total(self.gamma, start)[:, None] * chances)
        fitted = self._means(self.targets(values)).ravel()[self.pairs]
        return Evaluation(values, fitted, visits.ravel()[self.pairs] * self.leverages)

    def optimum(self, penalties: Floats, allowed: Bools) -> tuple[Floats, Ints]:
        """Each situation's best value and action, if each state's actions cost their `penalties`.

        One more action gives up, for the log's worst value. It is the only one where the log shows nothing.
        """
        situations, actions = allowed.shape
        worst = self.log.bounds(self.gamma)[0]
        rewards = (self._means(self.log.rewards) - penalties)[self.state_of]
        rewards = np.column_stack([rewards, np.full(situations, worst)])
        allowed = np.column_stack([allowed, np.ones(situations, bool)])
        outcomes = self._outcomes()
        nothing = outcomes.shape[0] - 1
        pairs = np.where(allowed, self.state_of[:, None] * actions + np.arange(actions + 1), nothing)
        pairs[:, -1] = nothing
        outcomes = outcomes[pairs.ravel()]
        ends = outcomes.indices == situations
        model = Model(
            offsets=outcomes.indptr.astype(np.int64),
            probabilities=outcomes.data,
            targets=np.where(ends, 0, outcomes.indices).astype(np.uint32),
            rewards=np.repeat(rewards.ravel(), np.diff(outcomes.indptr)),
            ends=ends,
            start=np.full(situations, 1 / situations),
            masks=allowed,
        )
        options: dict[str, Any] = {"mask_actions": True, "tolerance": 1e-10 * abs(rewards).max() or 1.0}
        try:
            solution = solve(MDP.from_model(model), gamma=self.gamma, **options)
        except ValueError:  # by chance the log shows a loop that pays for ever, although episodes end
            solution = solve(MDP.from_model(model), gamma=1 - 1 / self.log.horizon(self.gamma), **options)
        return solution.v, solution.policy

    def action_values(self, values: Floats) -> Floats:
        """[states, actions], from the situations' values."""
        return self._means(self.targets(values))

    def noise(self, values: Floats) -> Floats:
        """For each state, the standard deviation of a target about its action's value."""
        errors = self.targets(values) - self.action_values(values).ravel()[self.pairs]
        squares = np.bincount(self.pairs // self.seen.shape[1], errors**2, len(self.states))
        freedom = np.maximum(self.seen - 1, 0).sum(axis=1)
        pooled = squares.sum() / max(freedom.sum(), 1)
        return np.asarray(np.sqrt((squares + _POOLED * pooled) / (freedom + _POOLED)))

    def _means(self, column: Floats) -> Floats:
        means = np.bincount(self.pairs, column * self.leverages, self.seen.size)
        return np.asarray(means, float).reshape(self.seen.shape)

    def _outcomes(self) -> Any:
        """Chances from each pair to each situation. The last column is the end. The last row just ends."""
        end = len(self.observations)
        rows = np.append(self.pairs, self.seen.size)
        columns = np.append(np.where(self.log.terminated, end, self.following), end)
        return csr_array((np.append(self.leverages, 1.0), (rows, columns)), (self.seen.size + 1, end + 1))

    def _chain(self, chances: Floats) -> Chain:
        situations, actions = np.nonzero(chances)
        pairs = self.state_of[situations] * chances.shape[1] + actions
        choice = csr_array(
            (chances[situations, actions], (situations, pairs)), (len(chances), self.seen.size + 1)
        )
        steps = (choice @ self._outcomes()[:, :-1]).tocoo()
        return Chain(steps.row.astype(np.int64), steps.col, steps.data, np.zeros(len(chances)))


@dataclass(frozen=True)
class TableQ:
    """Action values for the states that a log shows."""

    states: Ints
    values: Floats
    counts: Floats

    @classmethod
    def fit(cls, log: Episodes, gamma: float, caution: float) -> Self:
        """Solve the counted problem, measure its noise, and solve it again with rare actions penalised."""
        counted = CountingEvaluator(log, gamma)
        allowed = trusted(counted.counts, counted.masks, caution)
        penalties = np.zeros(counted.seen.shape)
        values, policy = counted.optimum(penalties, allowed)
        if caution:
            # The best values hide the risks that they were lucky to avoid, and the log's own may all be 0.
            noise = np.maximum(counted.noise(values), counted.noise(counted.usual_values()))
            # A well-known action is free. Otherwise every step would cost, and it would pay to end early.
            free = np.maximum(counted.seen.max(axis=1, keepdims=True), _WELL_KNOWN)
            doubts = 1 / np.sqrt(np.maximum(counted.seen, 1)) - 1 / np.sqrt(free)
            penalties = caution * _PENALTY * noise[:, None] * doubts
            values, policy = counted.optimum(penalties, allowed)
        q = counted.action_values(values) - penalties
        # With no discount, going round in circles can tie with getting on. The solver's choice must win.
        acting = policy < q.shape[1]
        best = q[counted.state_of].max(axis=1, where=allowed, initial=-np.inf)
        np.maximum.at(q, (counted.state_of[acting], policy[acting]), np.nextafter(best[acting], np.inf))
        return cls(counted.states, q, counted.seen)

    def judge(self, observations: Array) -> Judged:
        """For states by number. One that the log does not show has zeros."""
        rows = np.minimum(self.states.searchsorted(observations), len(self.states) - 1)
        shown = (self.states[rows] == observations)[:, None]
        return Judged(self.values[rows] * shown, self.counts[rows] * shown)
