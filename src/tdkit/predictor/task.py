"""What is to be predicted, and which columns say so."""

import math
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.predictor.targets import TARGETS, Outcome, PredictionTarget, TimeTo

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
SECONDS |= {"months": 2629800, "years": 31557600}  # of average length


@dataclass(frozen=True)
class Task:
    sequence: str | None
    time: str
    target: PredictionTarget
    column: str  # the target's
    done: str | None = None
    reward_timing: str | None = None
    gamma: float | None = 1.0
    half_life: float | None = None
    time_unit: str = "days"
    # The rest is learned from the table.
    features: dict[str, str] = field(default_factory=dict)  # each one's kind
    time_kind: str = "time"
    column_kind: str = "any"
    classes: tuple[str, ...] = ()
    never_negative: bool = False  # whether no reward was
    # These measure time. `until` is on the scale of `Sequences.times`.
    horizon: float | None = None
    horizon_column: str | None = None
    until: float | None = None
    until_column: str | None = None
    stop: str | None = None
    period: float | None = None
    derived: tuple[str, ...] = ()  # the features that `period` adds
    habits: dict[str, Any] = field(default_factory=dict)  # how the columns were written: `Spelling.habits`

    @classmethod
    def of(cls, options: Any) -> "Task":
        """Checks the options that describe the task."""
        asked = [name for name in TARGETS if getattr(options, name) is not None]
        if len(asked) != 1:
            given = " and ".join(asked) or "none"
            raise ValueError(f"Give exactly one target: outcome, reward or time_to (--time-to). Got {given}")
        target = TARGETS[asked[0]]
        if options.time is None:
            raise ValueError("Give time (--time): the column that puts each sequence's rows in order")
        for name in target.refused_options:
            if getattr(options, name) is not None:
                raise ValueError(f"{name} does not go with {target.name}. It is an option of reward")
        timing, gamma, half_life = target.timing_and_discount(options)
        roles = ["sequence", "time", target.name, "done", "stop"]
        if isinstance(options.horizon, str):
            roles.append("horizon")
        columns = _named_columns(options, roles)
        if options.period is not None and options.stop is not None:
            raise ValueError("period does not go with stop. Rows are either transactions or intervals")
        return cls(
            sequence=columns.get("sequence"),
            time=columns["time"],
            target=target,
            column=columns[target.name],
            done=columns.get("done"),
            reward_timing=timing,
            gamma=gamma,
            half_life=half_life,
            time_unit=checks.choice("time_unit", options.time_unit, SECONDS),
            horizon=None if "horizon" in columns else _length("horizon", options.horizon, infinite=True),
            horizon_column=columns.get("horizon"),
            stop=columns.get("stop"),
            period=_length("period", options.period),
        )

    @property
    def has_horizon(self) -> bool:
        """Whether one was given, even an infinite one."""
        return self.horizon is not None or self.horizon_column is not None

    @property
    def bounded(self) -> bool:
        """Whether a discount or a finite horizon makes the far future not matter."""
        return self.discounted or (self.has_horizon and self.horizon != math.inf)

    @property
    def timed_by(self) -> str | None:
        """An option that was given, of those that only the curves can serve."""
        given = {
            "horizon": self.has_horizon,
            "period": self.period is not None,
            "stop": self.stop is not None,
            "until": self.until is not None or self.until_column is not None,
        }
        return next((name for name in given if given[name]), None)

    @property
    def measures_time(self) -> bool:
        """Whether the answer depends on the rows' times, and not only on their order."""
        return bool(self.timed_by or self.half_life or isinstance(self.target, TimeTo))

    @property
    def unit(self) -> float:
        """The unit of time, on the scale of the time column: dates are held in seconds."""
        return SECONDS[self.time_unit] if self.time_kind == "date" else 1

    def length(self, time: float) -> str:
        """A length of time in words."""
        return f"{time:,.4g} {self.unit_name}" if time < 1e4 else f"{time:,.0f} {self.unit_name}"

    @property
    def unit_name(self) -> str:
        return self.time_unit if self.time_kind == "date" else f"units of {self.time}"

    @property
    def discounted(self) -> bool:
        return self.gamma != 1

    @property
    def probabilities(self) -> bool:
        return bool(self.classes) or (isinstance(self.target, Outcome) and self.column_kind == "boolean")

    def wants(self, *, order: bool = True, target: bool = True) -> dict[str, str]:
        """The columns to read, and the kind of each."""
        wants = {name: "flag" if kind == "boolean" else kind for name, kind in self.features.items()}
        for name in self.derived:
            del wants[name]
        if self.horizon_column:
            wants.setdefault(self.horizon_column, "time")
        if order:
            wants[self.time] = self.time_kind
            if self.sequence:
                wants[self.sequence] = "id"
        if target:
            wants[self.column] = self.target.column_kind(self)
            if self.done:
                wants[self.done] = "boolean"
            for name in filter(None, (self.stop, self.until_column)):
                wants[name] = self.time_kind
        return wants

    def describe(self) -> str:
        """What is predicted, in words."""
        if self.horizon_column:
            return f"{self.target.describe(self)}, {self.target.limited} each row's {self.horizon_column}"
        if self.horizon is not None and self.horizon < math.inf:
            return f"{self.target.describe(self)}, {self.target.limited} {self.length(self.horizon)}"
        return self.target.describe(self)


def _length(name: str, value: Any, *, infinite: bool = False) -> float | None:
    if value is None:
        return None
    if isinstance(value, timedelta | np.timedelta64):
        raise TypeError(f"{name} must be a number, in units of time_unit, not {checks.show.repr(value)}")
    if infinite and isinstance(value, float) and value == math.inf:
        return math.inf
    return checks.number(name, value, 0, above=True)


def _named_columns(options: Any, roles: list[str]) -> dict[str, str]:
    """The column that each of these options names, if it is given. No column may have two roles."""
    names = {role: getattr(options, role) for role in roles if getattr(options, role) is not None}
    for role, name in names.items():
        if not isinstance(name, str | int):
            raise TypeError(f"{role} must be the name of one column, not {checks.show.repr(name)}")
        if list(names.values()).count(name) > 1:
            raise ValueError(f"Column {name!r} is given as {role} and as something else. Each needs its own")
    return {role: str(name) for role, name in names.items()}
