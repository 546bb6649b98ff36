"""Makes the parts of a rule that a learner's options call for."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, check_fits, zeros
from tdkit.core.random import Random
from tdkit.engine import step_sizes
from tdkit.engine.agent import CHOICES, Agent
from tdkit.engine.clock import Clock, Timed, timed
from tdkit.engine.policies import Exploring, Policy
from tdkit.engine.replay_buffer import ReplayBuffer
from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.bootstrapping import Bootstrapping, OneStep, StateValue, Target, Traces, TrueOnline
from tdkit.engine.rules.memory import Memory
from tdkit.engine.rules.n_step import NStep, TreeBackup
from tdkit.engine.rules.replaying import Replaying
from tdkit.engine.weights.base import Weights
from tdkit.engine.weights.deferred import Batched, Deferred, SparseDeferred
from tdkit.engine.weights.dense import DenseTrace, DenseWeights
from tdkit.engine.weights.sparse import LazyTrace, SparseWeights
from tdkit.envs.problem import Problem
from tdkit.features.base import Encoding
from tdkit.features.choice import choose
from tdkit.features.encoders import Single
from tdkit.schedules import Swift, VisitCount

MOST_ALPHA = 1e6

Role = Literal["values", "critic", "actor"]
"""What weights are for: the method's values (V or Q), a critic's V beside an actor, or the actor's policy."""

_STEPS_A_WEIGHT = 1000
_SOONEST, _LATEST = 2e4, 2e5
"""With features, an automatic α has halved once each weight has had its steps, but within these bounds.

A replayed step counts as a step.
"""

_BUFFER, _REPLAYS = 100_000, 32
"""What `buffer` and `replays` are if only the other is given."""


class Kit:
    """Given to a learner's `rule` method. `columns` is 1 for state values, and otherwise the actions."""

    has_network: ClassVar[bool] = False

    policy: Exploring
    """How a control method explores."""

    def __init__(self, problem: Problem, options: dict[str, Any], columns: int, batch: bool = False) -> None:
        self.problem, self.options, self.columns = problem, options, columns
        self.batch = batch  # sum the increments, and never apply them
        self.reader, self.encoder = self.encoding()
        self.actions = self.count_actions()
        self.clock = Clock()
        self.chance = Random()  # the rule's own random stream
        self.settings: dict[str, Timed] = {}
        self._timers: dict[str, Callable[[Any], Timed]] = {}

    def remade(self, options: dict[str, Any]) -> "Kit":
        """A kit for the same learner, once an option has changed."""
        return type(self)(self.problem, options, self.columns)

    def encoding(self) -> Encoding:
        """What reads an observation in Python, and what turns it into features in compiled code."""
        return choose(self.options["features"], self.problem, replayed=self.replays > 0).bind(self.problem)

    def count_actions(self) -> int:
        """How many actions the agent chooses among."""
        return self.problem.actions.size if self.problem.actions else 1

    def agent(self, policy: Policy, rule: Rule, clock: Clock, seed: int) -> Agent:
        """What the engine runs: a policy and a rule, with this kit's features."""
        return Agent(
            encoder=self.encoder,
            clock=clock,
            choices=Random.seeded(seed, CHOICES),
            chance=self.chance,
            policy=policy,
            rule=rule,
            current=self.encoder.rows(1)[0],
            upcoming=self.encoder.rows(1)[0],
            current_mask=np.ones(self.actions, bool),
            mask=np.ones(self.actions, bool),
            random_start=self.options.get("exploring_starts", False),
        )

    def state(self) -> dict[str, Any]:
        """Whatever must be saved that no part holds."""
        return {}

    def resume(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""

    @property
    def tabular(self) -> bool:
        """Is there one weight for each state, or group of states?"""
        return self.encoder.tabular

    @property
    def is_table(self) -> bool:
        """Are the weights the values themselves?"""
        return type(self.encoder) is Single

    def require_table(self, method: str) -> None:
        """Refuse features that do not put each observation in exactly one state."""
        if not self.tabular:
            raise ValueError(
                f"{method} keeps a model of each state, so its features must be a table. Cut a Box into "
                "cells with features=td.features.Aggregate(20), or use td.QLearning(replays=32)."
            )

    def setting(self, name: str, high: float = MOST_ALPHA, above: bool = False) -> Timed:
        """An option that is a number or a schedule, and that the user may change between calls."""
        if name not in self.settings:
            self._timers[name] = partial(timed, name, clock=self.clock, high=high, above=above)
            self.settings[name] = self._timers[name](self.options[name])
        return self.settings[name]

    def can_retime(self, name: str, value: Any) -> bool:
        """Can this option take the value without other parts?"""
        return name in self.settings and not isinstance(value, str | VisitCount | Swift | None)

    def retime(self, name: str, value: Any) -> None:
        """Change a setting in place. A schedule runs from now."""
        for field, number in self._timers[name](value)._values().items():
            setattr(self.settings[name], field, number)

    def linear(
        self, columns: int, traced: bool = False, replacing: bool = False
    ) -> DenseWeights | SparseWeights:
        """Weights of zero."""
        size, outputs = self.encoder.size, zeros("The table of values", columns)
        what = f"A table of {size:,} features by {columns:,}"
        copies = 4 if traced else 2
        check_fits(what, 8 * size * columns * copies, "Use features=td.features.Tiles(size=2**20).")
        if not self.encoder.sparse:
            if replacing:
                raise ValueError(
                    "trace='replacing' needs features that are known to be binary, such as a table, Tiles "
                    "or Active. Use trace='dutch' or 'accumulating'."
                )
            w = np.zeros((columns, size))
            return DenseTrace(w, outputs, np.zeros(w.shape)) if traced else DenseWeights(w, outputs)
        w = np.zeros((size, columns))
        if traced:
            return LazyTrace(
                w, outputs, z=np.zeros(w.shape), live=np.zeros(w.size + 1, np.int64), replacing=replacing
            )
        return SparseWeights(w, outputs)

    def weights(self, *, traced: bool = False, role: Role = "values") -> Weights:
        """New weights, as the options `features`, `trace`, `update` and `initial_value` ask.

        A critic's have one column, and an actor's start at 0.
        """
        columns = self.columns_of(role)
        linear = self.linear(columns, traced, replacing=self.options.get("trace") == "replacing")
        weights = self._deferred(linear, columns) if self._defers() else linear
        if role != "actor" and np.any(start := self.initial_weights()):
            weights.write(start)
        return weights

    def columns_of(self, role: Role) -> int:
        """How many numbers weights of this role give for each state."""
        return 1 if checks.choice("role", role, get_args(Role)) == "critic" else self.columns

    def _defers(self) -> bool:
        return self.batch or self.options.get("update") == "episode"

    def _deferred(self, pending: DenseWeights | SparseWeights, columns: int) -> Weights:
        frozen, size = self.linear(columns), self.encoder.size
        if self.batch:
            return Batched(frozen, pending)
        if not self.encoder.sparse:
            return Deferred(frozen, pending)
        return SparseDeferred(
            frozen, pending, is_touched=np.zeros(size, bool), touched=np.zeros(size, np.int64)
        )

    def initial_weights(self) -> Floats:
        """What `initial_value` asks for, in a shape that broadcasts to [features, columns]."""
        value = self.options["initial_value"]
        if np.ndim(value) > 0:
            return self.shaped("initial_value", value)
        if value in (0, "auto"):  # finding the weights of a constant can take a solve
            return np.zeros((1, 1))
        return np.reshape(value * self.encoder.unit(), (-1, 1))

    def shaped(self, name: str, weights: Any) -> Floats:
        """A user's weights, as [features, 1 or columns]."""
        array, size = checks.finite(name, weights), self.encoder.size
        if array.shape not in ((size,), (size, self.columns)):
            wanted = f"({size},) or ({size}, {self.columns})" if self.columns > 1 else f"({size},)"
            raise ValueError(f"{name} must have a weight for each feature: shape {wanted}, not {array.shape}")
        return array.reshape(size, -1)

    def step_size(
        self, name: str = "alpha", *, role: Role = "values", by_visits: bool = True
    ) -> step_sizes.StepSize:
        """A new step size, as the option `name` asks, for weights of this role.

        On a table, an automatic one falls with each entry's visits, unless it is an actor's or `by_visits`
        is false.
        """
        alpha, columns = self.options[name], self.columns_of(role)
        if self.batch:
            return step_sizes.Scheduled(Timed(self.clock, 1.0, 1.0))
        if isinstance(alpha, VisitCount):
            if not self.tabular:
                raise ValueError(
                    f"{name}=VisitCount counts visits, so it needs one-hot or Aggregate features"
                )
            return step_sizes.Counted(self.counters(columns), alpha.power)
        if isinstance(alpha, Swift) or (isinstance(alpha, str) and alpha == "swift"):
            raise ValueError(f"{name}='swift' is for linear prediction with td.TD")
        if not isinstance(alpha, str):
            return step_sizes.Scheduled(self.setting(name))
        checks.choice(name, alpha, ["auto"])
        if self.tabular and by_visits and role != "actor":
            automatic = step_sizes.ByVisits(
                reach=0.0,
                visits=self.counters(columns),
                clock=self.clock,
                gamma=self.options["gamma"],
                lam=self.options.get("lam", 0.0),
            )
            automatic.review()
            return automatic
        active = self.encoder.width() if self.encoder.sparse else 1
        patience = min(max(_STEPS_A_WEIGHT * (self.encoder.size * columns / active), _SOONEST), _LATEST)
        return step_sizes.ByScale(
            reach=0.0, clock=self.clock, patience=patience / (1 + self.replays), dense=not self.encoder.sparse
        )

    def counters(self, columns: int) -> Floats:
        """A count of visits for each weight."""
        return zeros("The table of visits", self.encoder.size, columns)

    def memory(self, masks: bool = False) -> Memory:
        """Room for an episode's steps, with their masks if the rule looks back at those."""
        return Memory.empty(self.encoder, self.actions, masks)

    def bootstrapping(self, target: Target) -> Bootstrapping:
        """The rule that the options `lam`, `trace` and `n` ask for: one step, a trace or a window."""
        options = self.options
        lam, trace, n = options.get("lam", 0.0), options.get("trace", "accumulating"), options.get("n", 1)
        if n > 1 and (lam > 0 or trace != "accumulating"):
            other = f"{lam=}" if lam else f"{trace=}"
            raise ValueError(f"{n=} does not combine with {other}: use one of them")
        if trace == "dutch" and self._defers():
            raise ValueError("trace='dutch' is an online method: it does not combine with update='episode'")
        if trace == "dutch" and isinstance(options["alpha"], VisitCount):
            raise ValueError("trace='dutch' does not combine with alpha=VisitCount: use a number or 'auto'")
        common: dict[str, Any] = {
            "weights": self.weights(traced=lam > 0),
            "target": target,
            "step_size": self.step_size(),
            "gamma": options["gamma"],
        }
        controls = not isinstance(target, StateValue)
        if n > 1:
            window = TreeBackup if target.cuts else NStep
            return window(**common, needs_action=controls, memory=self.memory(target.cuts), n=n)
        if lam == 0:
            return OneStep(**common, needs_action=target.needs_action)
        if trace == "dutch":
            return TrueOnline(**common, needs_action=controls, lam=lam)
        return Traces(**common, needs_action=target.needs_action or target.cuts, lam=lam)

    @property
    def replays(self) -> int:
        """How many old steps are learned from after each new one."""
        if self.options.get("replays") is None:
            return 0 if self.options.get("buffer") is None else _REPLAYS
        return int(self.options["replays"])

    def replaying(self, rule: Rule) -> Rule:
        """The rule, inside the replay that the options `buffer` and `replays` ask for, if they do."""
        if self.replays == 0 or self.batch:  # the limit of batch training does not depend on replay
            return rule
        if self.has_network:
            raise ValueError("buffer and replays are for tables and features. For a network, use td.DQN.")
        for name, single_steps in {"lam": 0.0, "n": 1, "update": "step"}.items():
            if self.options.get(name, single_steps) != single_steps:
                raise ValueError(
                    "buffer and replays learn from single steps, out of order, so they do not combine with "
                    f"{name}={self.options[name]!r}"
                )
        buffer = ReplayBuffer.empty(self.encoder, self.options["buffer"] or _BUFFER, self.actions)
        return Replaying(
            weights=rule.weights, inner=rule, buffer=buffer, chance=self.chance, replays=self.replays
        )
