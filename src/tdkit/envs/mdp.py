"""A Markov decision process given as arrays."""

from typing import Any, ClassVar, Self

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Ints
from tdkit.envs.grid import Grid
from tdkit.envs.model import TOLERANCE, Model


class MDP(gymnasium.Env[Any, Any]):
    """A finite Markov decision process, as a Gymnasium environment that compiles and can be solved.

    Each row of probabilities must sum to 1, within 1e-6. A sparse matrix has the row `state * A + action`.
    The arrays are copied.

    Args:
        transitions: Probabilities, as an `[S, A, S]` array or a SciPy sparse `[S * A, S]` matrix.
        rewards: `[S, A]`, or one for each transition: `[S, A, S]`, or sparse `[S * A, S]`.
        start: The first state, or its distribution. By default, any state that is not terminal.
        terminal: The states that end an episode. Their rows are ignored. By default the task never ends.
        masks: `[S, A]` flags for the allowed actions, obeyed under `mask_actions=True`. A forbidden action
            may have no transitions, or a reward of -inf; the masks are then always obeyed.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]
    grid: Grid | None = None
    always_masked = False
    """True where the masks are part of the problem, so that they are obeyed without `mask_actions=True`."""

    def __init__(
        self, transitions: Any, rewards: Any, start: Any = None, terminal: Any = None, *, masks: Any = None
    ) -> None:
        (states, actions), pairs, targets, chances = _entries(transitions)
        paid = _rewards(rewards, states, actions, pairs, targets)
        final = _terminal(terminal, states)
        unused = np.repeat(final, actions)
        if masks is not None:
            undefined = _undefined(masks, (states, actions), pairs, chances, paid) & ~unused
            if undefined.any():
                self.always_masked = True
                unused |= undefined
        if unused.any():  # their rows become one certain outcome: to stay, for nothing
            kept, idle = ~unused[pairs], np.flatnonzero(unused)
            places = np.searchsorted(pairs[kept], idle)
            pairs = np.insert(pairs[kept], places, idle)
            chances = np.insert(chances[kept], places, 1)
            targets = np.insert(targets[kept], places, idle // actions)
            paid = np.insert(paid[kept], places, 0)
        counts = np.bincount(pairs, minlength=states * actions).reshape(states, actions)
        outcomes = chances, targets, paid, final[targets]
        self._adopt(
            Model.checked("transitions", counts, outcomes, _start(start, final), masks=masks, terminal=final)
        )

    def _adopt(self, model: Model) -> None:
        self.model, self.state = model, 0
        self.observation_space, self.action_space = Discrete(model.observations), Discrete(model.actions)
        self._start_totals = model.start.cumsum()

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """The environment that follows a model."""
        mdp = cls.__new__(cls)
        mdp._adopt(model)
        return mdp

    @staticmethod
    def from_env(env: Any, start: Any = None) -> "MDP":
        """The process that `env.unwrapped.P` describes, on your word that it is the whole story.

        Wrappers, the time limit included, are left behind. `start` defaults to the environment's
        `initial_state_distrib`. If it has an `action_mask(state)` method, as Taxi does, that gives the masks.
        """
        from tdkit.envs.making import make

        inner = getattr(make(env) if isinstance(env, str) else env, "unwrapped", env)
        if not hasattr(inner, "P"):
            raise ValueError(f"{inner} has no table P. Give td.MDP its transitions and rewards as arrays.")
        spaces = inner.observation_space, inner.action_space
        if not all(isinstance(space, Discrete) and space.start == 0 for space in spaces):
            raise ValueError(
                f"from_env needs Discrete spaces that start at 0, not {spaces[0]} and {spaces[1]}"
            )
        states, actions = (int(space.n) for space in spaces)
        start = getattr(inner, "initial_state_distrib", None) if start is None else start
        if start is None:
            raise ValueError(f"{inner} has no initial_state_distrib. Pass start=, a state or a distribution.")
        mask = getattr(inner, "action_mask", None)
        masks = [mask(state) for state in range(states)] if callable(mask) else None
        start = _start(start, np.zeros(states, bool))
        return MDP.from_model(Model.listed(inner.P, states, actions, start, masks=masks))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        """Draw a first state. Returns it, and an `info` with its action mask if there are masks."""
        super().reset(seed=seed)
        self.state = _draw(self._start_totals, self.np_random)
        return self.state, _info(self.model, self.state)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Draw an outcome of the action, as Gymnasium's `step` returns it."""
        model = self.model
        action = checks.integer("action", np.asarray(action)[()], 0, model.actions - 1)
        pair = self.state * model.actions + action
        first, last = model.offsets[pair : pair + 2]
        i = first + _draw(model.probabilities[first:last].cumsum(), self.np_random)
        reward = model.rewards[i]
        if model.noise is not None:
            reward = self.np_random.normal(reward, model.noise[i])
        self.state = int(model.targets[i])
        return self.state, float(reward), bool(model.ends[i]), False, _info(model, self.state)


def _draw(totals: Array, random: np.random.Generator) -> int:
    return int(totals.searchsorted(random.random() * totals[-1], "right"))


def _info(model: Model, state: int) -> dict[str, Any]:
    return {} if model.masks is None else {"action_mask": model.allowed[state].astype(np.int8)}


def _entries(transitions: Any) -> tuple[tuple[int, int], Ints, Ints, Array]:
    """The numbers of states and actions; then the pair, target and probability of each possible outcome."""
    if hasattr(transitions, "tocsr"):
        shape = transitions.shape
        if len(shape) != 2 or 0 in shape or shape[0] % shape[1]:
            raise ValueError(f"Sparse transitions must have shape [S * A, S], not {list(shape)}")
        matrix = transitions.tocsr(copy=True)
        matrix.check_format()
        matrix.sum_duplicates()
        pairs = np.repeat(np.arange(shape[0]), np.diff(matrix.indptr))
        return (
            (shape[1], shape[0] // shape[1]),
            pairs,
            matrix.indices,
            checks.numeric("transitions", matrix.data),
        )
    dense = checks.numeric("transitions", transitions)
    if dense.ndim != 3 or dense.shape[0] != dense.shape[2] or not dense.size:
        raise ValueError(
            f"transitions must have shape [S, A, S] (state, action, next state), not {list(dense.shape)}"
        )
    flat = dense.reshape(-1, len(dense))
    pairs, targets = np.nonzero(flat)
    return dense.shape[:2], pairs, targets, flat[pairs, targets]


def _rewards(rewards: Any, states: int, actions: int, pairs: Ints, targets: Ints) -> Array:
    if hasattr(rewards, "tocsr"):
        checks.shaped("Sparse rewards", rewards, (states * actions, states))
        return checks.numeric("rewards", rewards.tocsr()[pairs, targets]).ravel()
    array = checks.numeric("rewards", rewards)
    if array.shape in ((states, actions), (states * actions,)):
        return array.ravel()[pairs]
    if array.shape == (states, actions, states):
        return array.reshape(-1, states)[pairs, targets]
    raise ValueError(
        f"rewards must have shape {(states, actions)} or {(states, actions, states)}, not {array.shape}"
    )


def _undefined(masks: Any, shape: tuple[int, int], pairs: Ints, chances: Array, paid: Array) -> Bools:
    """For each pair: is it a forbidden action that has no proper distribution, or no finite reward?"""
    allowed = checks.shaped("masks", checks.flags("masks", masks), shape)
    forbidden = (~allowed & allowed.any(axis=1, keepdims=True)).ravel()
    sums_to_one = np.abs(np.bincount(pairs, chances, allowed.size) - 1) <= TOLERANCE
    finite = np.bincount(pairs, ~np.isfinite(paid), allowed.size) == 0
    return np.asarray(forbidden & ~(sums_to_one & finite))


def _terminal(terminal: Any, states: int) -> Bools:
    if terminal is None:
        return np.zeros(states, bool)
    listed = list(terminal) if isinstance(terminal, set | frozenset) else terminal
    given = np.atleast_1d(checks.numeric("terminal", listed, None))
    if given.dtype == bool:
        return checks.shaped("terminal", given, (states,)).copy()
    inside = (given >= 0) & (given < states) & (given == np.floor(given))
    checks.require("terminal", given, inside, f"states from 0 to {states - 1}")
    return np.isin(np.arange(states), given)


def _start(start: Any, final: Bools) -> Any:
    if final.all():
        raise ValueError("terminal must leave at least one state to act in")
    if start is None:
        return ~final / (~final).sum()
    if np.ndim(start) == 0:
        return np.arange(len(final)) == checks.integer("start", start, 0, len(final) - 1)
    return start
