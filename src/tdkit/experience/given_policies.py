"""Given policies, which a learner follows or evaluates instead of improving."""

import copy
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array, Bools, Floats
from tdkit.core.compiler import Part, Scratch, kernel, variants
from tdkit.core.locking import Lock, ThreadSafe
from tdkit.core.random import Random
from tdkit.engine.policies import Exploring, Policy, greedy
from tdkit.engine.view import View
from tdkit.envs import policy_tables
from tdkit.envs.masks import NO_MASK, read_mask
from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Finite
from tdkit.experience.log import Log, known_masks
from tdkit.experience.on_policy import check_made_by
from tdkit.experience.stepper import AskPolicies
from tdkit.experience.transitions import Transitions
from tdkit.features.base import Reader

TABLE_LIMIT = 2**24
"""Entries up to which an agent's policy is turned into a table."""
_FUNCTION_LIMIT = 2**20
"""The same for a function, which is slower to ask."""

_row = variants(lambda observation, table: table[min(observation, len(table) - 1)], lambda _, table: table[0])


class PolicySource(Part):
    """Where compiled code gets a given policy's probabilities from."""

    def chances(self, observation: Any, mask: Bools) -> Floats:
        raise NotImplementedError

    def draw(self, observation: Any, mask: Bools, random: Random) -> tuple[int, float]:
        """An action, and its chance."""
        chances = self.chances(observation, mask)
        action = random.pick(chances) if len(chances) > 1 else 0
        return action, chances[action]


class PolicyTable(PolicySource):
    """Probabilities for each state, or one row for all, which Python may rewrite."""

    unrolled = ("table", "kept")
    table: Final[Floats]
    kept: Scratch

    def chances(self, observation: Any, mask: Bools) -> Floats:
        given: Floats = _row(observation, self.table)
        if len(mask) == 0:
            return given
        total, count = 0.0, 0  # as `policy_tables.restrict`, for one row
        for action in range(len(given)):
            total += given[action] * mask[action]
            count += mask[action]
        for action in range(len(given)):
            self.kept[action] = mask[action] * (given[action] / total if total > 0.0 else 1.0 / count)
        return self.kept


class LearnedPolicy(PolicySource):
    """An agent's policy: the first of its best actions, or the exploring one."""

    learned: Final[View]
    exploring: Final[Exploring]
    explore: Final[bool]

    def chances(self, observation: Any, mask: Bools) -> Floats:
        values, chances = self.learned.values(observation), self.exploring.chances
        if self.explore:
            self.exploring.weigh(values, mask)
        else:
            chances[:] = 0.0
            chances[greedy(values, mask, 0.0)] = 1.0
        return chances

    @kernel
    def weigh(self, observation: Any, mask: Bools) -> None:
        self.chances(observation, mask)


class PolicySnapshot(ThreadSafe):
    """An agent's policy as it was: a function from an observation to each action's probability."""

    def __init__(self, source: LearnedPolicy, reader: Reader, problem: Problem) -> None:
        self.source, self.reader = source, reader
        self.spaces = problem.observations.space, problem.action_space
        self.compiled = reader is problem.observations

    def frozen(self) -> "PolicySnapshot":
        """A copy that shares no weights or scratch space with this one."""
        frozen = copy.copy(self)
        frozen.source = copy.deepcopy(self.source)
        frozen._lock = Lock()
        return frozen

    def __call__(self, observation: Any, mask: Any = None) -> Floats:
        chances = self.source.exploring.chances
        allowed = NO_MASK if mask is None else read_mask(mask, len(chances))
        self.source.weigh(self.reader.encode(observation), allowed)
        return chances.copy()


class Following(Policy):
    """Acts by `behavior`, and gives each action's importance ratio for `target`."""

    target: Final[PolicySource]
    behavior: Final[PolicySource]
    off_policy: Final[bool]

    def choose(self, rule: Any, observation: Any, x: Any, mask: Bools, random: Random) -> tuple[int, float]:
        action, chance = self.behavior.draw(observation, mask, random)
        return action, self.target.chances(observation, mask)[action] / chance if self.off_policy else 1.0


class GivenPolicy:
    """One policy as the user gave it: a table if it can be one, and otherwise a function."""

    def __init__(self, name: str, policy: Any, problem: Problem, reads_states: bool) -> None:
        self.name, self.states, self.actions = name, problem.observations, problem.actions
        count = self.actions.size if self.actions else 1
        self.table, self.function = np.full((1, count), 1 / count), None
        if isinstance(policy, str):
            checks.choice(name, policy, ["uniform"])
        elif self.actions is None:
            raise ValueError(f"{name}= needs an action space: pass td.Spaces(observations, actions)")
        elif not callable(policy):
            if not isinstance(self.states, Finite):
                raise ValueError(f"{name} must be 'uniform', a function or an agent on {self.states.space}")
            model = problem.known_model()
            unused = None if model is None else ~model.reachable
            self.table = policy_tables.policy_table(policy, self.states, self.actions, None, name, unused)
        elif isinstance(policy, PolicySnapshot):
            shapes = [(space.shape, getattr(space, "n", 0)) for space in policy.spaces]
            if shapes != [(s.shape, getattr(s, "n", 0)) for s in (self.states.space, self.actions.space)]:
                raise ValueError(f"{name} comes from an agent with other spaces: {policy.spaces}")
            self.function = policy
        elif isinstance(self.states, Finite) and self.states.size * count <= _FUNCTION_LIMIT:
            self.table = policy_tables.policy_table(policy, self.states, self.actions, None, name)
        else:
            self.function = policy
        # Compiled code can look a policy up only if it is given the state itself, as `reads_states` says.
        if self.function is None:
            self.compiled = reads_states or len(self.table) == 1
        elif isinstance(policy, PolicySnapshot):
            self.compiled = reads_states and policy.compiled and policy.spaces[0] == self.states.space
        else:
            self.compiled = False

    def source(self, compiled: bool) -> PolicySource:
        if compiled and isinstance(self.function, PolicySnapshot):
            return self.function.source
        return PolicyTable(self.table if compiled else self.table[:1].copy(), np.zeros(self.table.shape[1]))

    def row(self, observation: Any, mask: Any = None) -> Floats:
        if isinstance(self.function, PolicySnapshot):
            return self.function(observation, mask)
        if self.function is not None:
            assert self.actions is not None
            return policy_tables.ask(self.function, observation, self.actions, self.name)
        states = self.states
        row = states.encode(observation) if isinstance(states, Finite) and len(self.table) > 1 else 0
        return np.asarray(self.table[row])

    def rows(self, observations: Any, masks: Bools | None) -> Floats:
        """A row for each of a log's observations."""
        if self.function is not None:
            observations = self.states.elements(observations, "observations")
            each = [None] * len(observations) if masks is None else masks
            table = np.array([self.row(*pair) for pair in zip(observations, each, strict=True)])
        elif isinstance(self.states, Finite) and len(self.table) > 1:
            table = self.table[self.states.encode_many(observations)]
        else:
            table = self.table
        return table if masks is None else policy_tables.restrict(table, masks)


class GivenPolicies:
    """A target policy and the behaviour that produces the experience."""

    def __init__(self, policy: Any, behavior: Any, problem: Problem, reader: Reader) -> None:
        self.off_policy = behavior is not None
        reads_states = reader is problem.observations
        self.target = GivenPolicy("policy", policy, problem, reads_states)
        self.behavior = (
            GivenPolicy("behavior", behavior, problem, reads_states) if self.off_policy else self.target
        )
        self.compiled = self.target.compiled and self.behavior.compiled
        target = self.target.source(self.compiled)
        acting = self.behavior.source(self.compiled) if self.off_policy else target
        self.part = Following(target, acting, self.off_policy)
        if self.off_policy and self.compiled:
            self._check_all(problem)

    @property
    def ask(self) -> AskPolicies | None:
        """What Python must call with each observation and its mask, if anything."""
        return None if self.compiled else self._ask

    def check_on_policy(self, log: Log, given: Transitions) -> None:
        """Refuse a log whose actions the target policy cannot have chosen."""
        if log.next_masks.size and not log.masks.size:  # the chances depend on masks that we do not have
            return
        chances = self.target.rows(given.observations, log.masks if log.masks.size else None)
        states = log.observations if log.observations.ndim == 1 else None
        check_made_by(np.broadcast_to(chances, (len(log.actions), chances.shape[1])), log.actions, states)

    def ratios(self, log: Log, given: Transitions) -> Floats:
        """The importance ratio of each logged action."""
        masks, rows = known_masks(log, "Off-policy learning"), len(log.rewards)
        shape, taken = (rows, self.target.table.shape[1]), (np.arange(rows), log.actions)
        target = np.broadcast_to(self.target.rows(given.observations, masks), shape)
        if given.behavior_probs is None:
            name, acting = "behavior", np.broadcast_to(self.behavior.rows(given.observations, masks), shape)
        else:
            name, acting = "behavior_probs", given.behavior_probs
            if np.ndim(acting) == 2:
                acting = checks.shaped(name, checks.probabilities(name, acting), shape)
        if np.ndim(acting) == 2:
            check_covered(target, acting, "in row {}".format)
            acting = acting[taken]
        chances = checks.shaped(name, checks.finite(name, acting), (rows,))
        possible = (chances > 0) & (chances <= 1)
        checks.require(name, chances, possible, "above 0, and at most 1, for each action taken")
        return np.asarray(target[taken] / chances)

    def _ask(self, observation: Any, mask: Any) -> None:
        target = self.target.row(observation, mask)
        acting = self.behavior.row(observation, mask) if self.off_policy else target
        if self.off_policy:
            check_covered(target[None], acting[None], lambda _: f"at {checks.show.repr(observation)}")
        for source, row in ((self.part.target, target), (self.part.behavior, acting)):
            assert isinstance(source, PolicyTable)
            source.table[0] = row

    def _check_all(self, problem: Problem) -> None:
        target, acting, model = self.target.table, self.behavior.table, problem.known_model()
        if isinstance(self.part.behavior, LearnedPolicy):
            if not (self.part.behavior.explore and self.part.behavior.exploring.amount.now() > 0):
                raise ValueError(
                    "behavior is greedy, so it may never take an action that policy takes. "
                    "Pass agent.policy(explore=True)."
                )
        elif model is not None and model.disguises is None:
            target, acting = (policy_tables.restrict(table, model.allowed) for table in (target, acting))
            check_covered(target * model.reached(acting > 0)[:, None], acting, "in state {}".format)
        else:
            check_covered(target, acting, "in state {}".format)


def check_covered(target: Array, acting: Array, place: Callable[[int], str]) -> None:
    """Refuse a behaviour that never takes an action of the target's. `place` puts a row into words."""
    if (uncovered := (target > 0) & (acting == 0)).any():
        row, action = np.argwhere(uncovered)[0]
        raise ValueError(
            f"policy takes action {action} {place(row)}, but the behavior never does, so its value cannot "
            "be learned. Give every action of policy some chance."
        )
