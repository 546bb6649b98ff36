"""Policy iteration with exact evaluation, which is also what makes γ = 1 safe.

Undiscounted, it starts from a policy that is sure to end, and changes an action only for a strictly better
one. The policy then stays sure to end, so ties cannot make it dawdle, unless it finds a cycle that gains
reward, in which case the optimum is unbounded. Where an agent can go on for ever without reward it may also
"stop" (action -1), which is worth 0.
"""

from collections.abc import Callable

import numpy as np

from tdkit.core.arrays import Bools, Floats, Ints
from tdkit.core.progress import Progress
from tdkit.envs.model import Model
from tdkit.planning.chain import Chain, one_hot
from tdkit.planning.endings import TransitionGraph
from tdkit.planning.value_iteration import GREEDY, ROUNDING, Answer, Sweeps, backup

_LOOKAHEAD = 40  # sweeps, which cost about as much as one exact evaluation
# When small models look ahead too: after evaluations of this many matrix entries in all, or this many rounds.
_SLOW, _MANY_ROUNDS = 2_000_000, 200
_LONGEST = 1e5  # steps, over which gains that are too small to act on must not add up to the tolerance


def discounted(model: Model, gamma: float, tolerance: float, policy: Ints | None, look_ahead: bool) -> Answer:
    """The optimum for γ below 1, starting from `policy` or from the best immediate rewards."""
    if policy is None:
        policy = np.where(model.allowed, model.mean_rewards, -np.inf).argmax(axis=1)
    return _improve(
        model, gamma, tolerance * (1 - gamma), model.allowed, policy, look_ahead, lambda _, new: new
    )


def undiscounted(model: Model, tolerance: float, look_ahead: bool) -> Answer:
    """The optimum for γ = 1. Actions that risk losing reward for ever are worth -inf."""
    graph, rewards = TransitionGraph(model), model.mean_rewards
    rounding = ROUNDING * model.per_pair(np.maximum, np.abs(model.rewards))
    idle = graph.sustainable(model.allowed & (np.abs(rewards) <= rounding))
    stops = np.asarray(idle.any(axis=1))
    safe, steps = graph.safe(model.allowed, stops)
    trapped, paying = model.allowed & (steps < 0)[:, None], rewards > rounding
    if (trapped & paying).any():
        _refuse_unbounded((graph.repeatable(trapped) & paying).any(axis=1))

    def keep_ending(old: Ints, new: Ints) -> Ints:
        """Undo the changes that close a cycle which gains nothing: only rounding can have suggested them."""
        while True:
            choices = one_hot(new, model.actions)
            stuck = graph.distances(choices > 0, new < 0) < 0
            if not stuck.any():
                return new
            chain = Chain.of(model, choices * stuck[:, None])
            shares = chain.shares(stuck / stuck.sum())
            if shares @ chain.rewards > 1e-9 * (shares @ np.abs(chain.rewards)):
                _refuse_unbounded((shares > 0) & (chain.rewards > 0))
            undone = (shares > 0) & (new != old)
            new = np.where(undone if undone.any() else stuck, old, new)

    first = np.where(stops, -1, graph.ending_policy(safe, steps))
    answer = _improve(model, 1.0, tolerance / _LONGEST, safe, first, look_ahead, keep_ending)
    fallback = np.where(stops, idle.argmax(axis=1), model.allowed.argmax(axis=1))
    return answer._replace(policy=np.where(answer.policy < 0, fallback, answer.policy))


def _refuse_unbounded(states: Bools | np.bool_) -> None:
    if states.any():
        raise ValueError(
            f"With gamma=1 the return is unbounded or undefined: state {states.argmax()} can pay a reward "
            "again and again without the episode ending. Use gamma below 1, horizon=, or td.average_reward."
        )


def _improve(
    model: Model,
    gamma: float,
    margin: float,
    allowed: Bools,
    policy: Ints,
    look_ahead: bool,
    vet: Callable[[Ints, Ints], Ints],
) -> Answer:
    """Evaluate and improve a policy until no action is better by `margin`.

    With `look_ahead`, or once progress proves slow, greedy sweeps between evaluations carry each improvement
    further. `vet` takes the old policy and the proposed one, and returns the one to adopt.
    """

    def evaluate(policy: Ints) -> Floats:
        chain = Chain.of(model, one_hot(policy, model.actions))
        return chain.total(gamma, chain.rewards)

    v, rounds = evaluate(policy), 1
    with Progress("Solving", None) as bar:
        while True:
            q = backup(model, gamma, v, allowed)
            least = max(margin, ROUNDING * np.abs(v).max())
            held = np.where(policy < 0, 0, q[np.arange(model.states), policy])
            better = q.max(axis=1) > held + least
            proposal = np.where(better, q.argmax(axis=1), policy)
            slow = rounds * model.states**2 >= _SLOW or rounds >= _MANY_ROUNDS
            if (look_ahead or slow) and better.any():
                _look_ahead(Sweeps(model, gamma, allowed, least, stopping=True), proposal, v, least)
            proposal = vet(policy, proposal) if better.any() else policy
            # If the values do not rise, the improvements were rounding errors, and could go on for ever.
            if np.array_equal(proposal, policy) or not ((risen := evaluate(proposal)) - v).sum() > 0:
                return Answer(q, policy, rounds)
            v, policy, rounds = risen, proposal, rounds + 1
            bar.update(rounds)


def _look_ahead(sweeps: Sweeps, policy: Ints, v: Floats, least: float) -> None:
    """Improve `policy` in place by greedy sweeps, for as long as more states find it worth not stopping."""
    sweeps.part.policy = policy
    ahead, acting = v.copy(), np.count_nonzero(policy >= 0)
    while True:
        for turn in range(_LOOKAHEAD):
            if sweeps.run(ahead, ahead, GREEDY, backwards=turn % 2 == 0).high <= least:
                return
        before, acting = acting, np.count_nonzero(policy >= 0)
        if acting == before:
            return
