"""The option `initial_value="auto"` of the control methods, and when it is their default."""

from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.core.compiler.parts import walk
from tdkit.core.options import option
from tdkit.engine.rules.base import Rule
from tdkit.engine.rules.levelling import Levelling
from tdkit.engine.weights.base import Weights
from tdkit.features.bases import Polynomial
from tdkit.features.tabular import Aggregate, OneHot
from tdkit.features.tiles import Tiles
from tdkit.learners.kit import Kit
from tdkit.learners.learner import Learner

_HOLD_A_CONSTANT = (OneHot, Aggregate, Tiles, Polynomial)  # Fourier is a Polynomial


def _initial(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.choice(name, value, ["auto"])
    return Learner.declared[name].checked(value)


class Levelled(Learner):
    """Base of the methods that find the level of their values. `rule` passes its rule to `_levelled`."""

    unremarkable: ClassVar[dict[str, Any]] = {"initial_value": 0.0}

    initial_value: Any = option(
        default=None,
        help="Every value at the start, the weights, or 'auto'. By default 'auto' if alpha is, or else 0.",
        check=_initial,
    )

    def _settle_options(self, given: dict[str, Any]) -> None:
        super()._settle_options(given)
        options = self._options
        can_level = (
            options["gamma"] < 1
            and options.get("network") is None
            and (options["features"] is None or isinstance(options["features"], _HOLD_A_CONSTANT))
        )
        if options["initial_value"] is None:
            suits = can_level and options["alpha"] == "auto" and not self.problem.terminates
            options["initial_value"] = "auto" if suits else 0.0
        elif isinstance(options["initial_value"], str) and not can_level:
            raise ValueError(
                "initial_value='auto' needs gamma below 1, no network, and features that are a table, "
                "Aggregate, Tiles, Polynomial or Fourier. Give a number."
            )

    def _levelled(self, kit: Kit, rule: Rule, values: Weights | None = None) -> Rule:
        """The rule, inside `Levelling` if that is asked for. `values` are by default the rule's weights."""
        if not isinstance(kit.options["initial_value"], str):
            return rule
        return Levelling(
            weights=rule.weights,
            inner=rule,
            levelled=rule.weights if values is None else values,
            clock=kit.clock,
            unit=np.reshape(kit.encoder.unit(), (-1, 1)),
            gamma=self.gamma,
        )

    def _write(self, weights: Floats) -> None:
        super()._write(weights)
        for _, part in walk(self.feeder.agent):
            if isinstance(part, Levelling) and part.levelled is self._learned_weights():
                part.stop()  # the user has chosen the level
