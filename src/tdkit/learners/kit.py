"""Makes the parts of a rule that a learner's options call for."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats, check_fits, zeros
from tdkit.core.random import Random
from tdkit.engine import step_sizes
from tdkit.engine.clock import Clock, Timed, timed
from tdkit.engine.policies import Exploring
from tdkit.engine.rules.bootstrapping import Bootstrapping, OneStep, StateValue, Target, Traces, TrueOnline
from tdkit.engine.rules.memory import Memory
from tdkit.engine.rules.n_step import NStep, TreeBackup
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


class Kit:
    """Given to a learner's `rule` method. `columns` is 1 for state values, and otherwise the actions."""

    policy: Exploring
    """How a control method explores."""

    def __init__(self, problem: Problem, options: dict[str, Any], columns: int, batch: bool = False) -> None:
        self.problem, self.options, self.columns = problem, options, columns
        self.batch = batch  # sum the increments, and never apply them
        self.reader, self.encoder = self.encoding()
        self.actions = problem.actions.size if problem.actions else 1
        self.clock = Clock()
        self.chance = Random()  # the rule's own stream
        self.settings: dict[str, Timed] = {}
        self._timers: dict[str, Callable[[Any], Timed]] = {}

    def encoding(self) -> Encoding:
        return choose(self.options["features"], self.problem).bind(self.problem)

    @property
    def tabular(self) -> bool:
        """Is there one weight for each state, or group of states?"""
        return self.encoder.tabular

    @property
    def is_table(self) -> bool:
        """Are the weights the values themselves?"""
        return type(self.encoder) is Single

    def setting(self, name: str, high: float = MOST_ALPHA, above: bool = False) -> Timed:
        """An option that is a number or a schedule, and that the user may change between calls."""
        if name not in self.settings:
            self._timers[name] = partial(timed, name, clock=self.clock, high=high, above=above)
            self.settings[name] = self._timers[name](self.options[name])
        return self.settings[name]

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
        check_fits(what, 8 * size * columns * (2 + 2 * traced), "Use features=td.features.Tiles(size=2**20).")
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
            return LazyTrace(w, outputs, np.zeros(w.shape), np.zeros(w.size + 1, np.int64), replacing)
        return SparseWeights(w, outputs)

    def weights(self, *, traced: bool = False, columns: int | None = None, initial: bool = True) -> Weights:
        """Weights as the options `features`, `trace`, `update` and, if `initial`, `initial_value` ask."""
        columns = columns or self.columns
        replacing = self.options.get("trace") == "replacing"
        weights: Weights = self.linear(columns, traced, replacing)
        if self.batch or self.options.get("update") == "episode":
            size, pair = self.encoder.size, (self.linear(columns), weights)
            if self.batch or not self.encoder.sparse:
                weights = (Batched if self.batch else Deferred)(*pair)  # type: ignore[arg-type]
            else:
                weights = SparseDeferred(*pair, np.zeros(size, bool), np.zeros(size, np.int64))  # type: ignore[arg-type]
        if initial and np.any(start := self.initial_weights()):
            weights.write(start)
        return weights

    def initial_weights(self) -> Floats:
        value = self.options["initial_value"]
        if np.ndim(value) == 0:
            return np.reshape(value and value * self.encoder.unit(), (-1, 1))
        return self.shaped("initial_value", value)

    def shaped(self, name: str, weights: Any) -> Floats:
        """A user's weights, as [features, 1 or columns]."""
        array, size = checks.finite(name, weights), self.encoder.size
        if array.shape not in ((size,), (size, self.columns)):
            wanted = f"({size},)" + f" or ({size}, {self.columns})" * (self.columns > 1)
            raise ValueError(f"{name} must have a weight for each feature: shape {wanted}, not {array.shape}")
        return array.reshape(size, -1)

    def step_size(
        self, name: str = "alpha", *, by_visits: bool = True, columns: int | None = None
    ) -> step_sizes.StepSize:
        """Without `by_visits`, an automatic step size is the same for every weight."""
        alpha, columns = self.options[name], columns or self.columns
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
        if self.tabular and by_visits:
            gamma, lam = self.options["gamma"], self.options.get("lam", 0.0)
            automatic = step_sizes.ByVisits(0.0, self.counters(columns), self.clock, gamma, lam)
            automatic.review()
            return automatic
        # Each weight needs its share of the steps before α falls.
        share = self.encoder.size * columns / (self.encoder.width() if self.encoder.sparse else 1)
        return step_sizes.ByScale(0.0, self.clock, min(max(1000 * share, 2e4), 2e5), not self.encoder.sparse)

    def counters(self, columns: int) -> Floats:
        return zeros("The table of visits", self.encoder.size, columns)

    def memory(self, masks: bool = False) -> Memory:
        return Memory.empty(self.encoder, self.actions, masks)

    def bootstrapping(self, target: Target) -> Bootstrapping:
        """The rule that the options `lam`, `trace` and `n` ask for: one step, a trace or a window."""
        options = self.options
        lam, trace, n = options.get("lam", 0.0), options.get("trace", "accumulating"), options.get("n", 1)
        if n > 1 and (lam > 0 or trace != "accumulating"):
            raise ValueError(
                f"{n=} does not combine with {f'{lam=}' if lam else f'{trace=}'}: use one of them"
            )
        if trace == "dutch" and (self.batch or options.get("update") == "episode"):
            raise ValueError("trace='dutch' is an online method: it does not combine with update='episode'")
        if trace == "dutch" and isinstance(options["alpha"], VisitCount):
            raise ValueError("trace='dutch' does not combine with alpha=VisitCount: use a number or 'auto'")
        common = self.weights(traced=lam > 0), target, self.step_size(), options["gamma"]
        controls = not isinstance(target, StateValue)
        if n > 1:
            window = TreeBackup if target.cuts else NStep
            return window(*common, controls, self.memory(target.cuts), n)
        if lam == 0:
            return OneStep(*common, target.needs_action)
        if trace == "dutch":
            return TrueOnline(*common, controls, lam)
        return Traces(*common, target.needs_action or target.cuts, lam)
