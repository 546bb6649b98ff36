"""What is to be predicted, and which columns say so."""

from dataclasses import dataclass, field
from typing import Any

from tdkit.core import checks

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
SECONDS |= {"months": 2629800, "years": 31557600}  # of average length


@dataclass(frozen=True)
class Task:
    sequence: str | None
    time: str
    target: str  # "outcome", "reward" or "time_to"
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

    @classmethod
    def of(cls, options: Any) -> "Task":
        """Checks the options that describe the task."""
        names = {name: getattr(options, name) for name in ("outcome", "reward", "time_to")}
        targets = [name for name, column in names.items() if column is not None]
        if len(targets) != 1:
            given = " and ".join(targets) or "none"
            raise ValueError(f"Give exactly one target: outcome, reward or time_to (--time-to). Got {given}")
        target = targets[0]
        if options.time is None:
            raise ValueError("Give time (--time): the column that puts each sequence's rows in order")
        gamma, half_life, timing = options.gamma, options.half_life, options.reward_timing
        if target == "reward":
            gamma, half_life = _discount(gamma, half_life, timing)
        else:
            unused = {"gamma": gamma, "half_life": half_life, "reward_timing": timing}
            unused["done"] = options.done if target == "time_to" else None
            if extra := [name for name, value in unused.items() if value is not None]:
                raise ValueError(f"{extra[0]} does not go with {target}. It is an option of reward")
            gamma = 1.0
        roles = {
            "sequence": options.sequence,
            "time": options.time,
            target: names[target],
            "done": options.done,
        }
        for role, name in roles.items():
            if not isinstance(name, str | int | None):
                raise TypeError(f"{role} must be the name of one column, not {checks.show.repr(name)}")
            if name is not None and list(roles.values()).count(name) > 1:
                raise ValueError(
                    f"Column {name!r} is given as {role} and as something else. Each needs its own"
                )
        sequence, done = (None if name is None else str(name) for name in (options.sequence, options.done))
        unit = checks.choice("time_unit", options.time_unit, SECONDS)
        return cls(
            sequence, str(options.time), target, str(names[target]), done, timing, gamma, half_life, unit
        )

    @property
    def discounted(self) -> bool:
        return self.gamma != 1

    @property
    def probabilities(self) -> bool:
        return bool(self.classes) or (self.target == "outcome" and self.column_kind == "boolean")

    def wants(self, *, order: bool = True, target: bool = True) -> dict[str, str]:
        """The columns to read, and the kind of each."""
        wants = {name: "flag" if kind == "boolean" else kind for name, kind in self.features.items()}
        if order:
            wants |= {self.time: self.time_kind} | ({self.sequence: "id"} if self.sequence else {})
        if target:
            wants[self.column] = self.column_kind if self.target == "outcome" else "number"
            wants |= {self.done: "boolean"} if self.done else {}
        return wants

    def describe(self) -> str:
        if self.target == "outcome":
            return f"the {'chance of' if self.probabilities else 'final value of'} {self.column}"
        if self.target == "reward":
            return f"the {'discounted ' * self.discounted}future sum of {self.column}"
        return f"the time until {self.column}" + f", in {self.time_unit}" * (self.time_kind == "date")


def _discount(gamma: Any, half_life: Any, timing: Any) -> tuple[float | None, float | None]:
    if timing is None:
        raise ValueError(
            "reward needs reward_timing (--reward-timing): 'after_row' if a row's reward follows its "
            "features, or 'with_row' if it is already known at that row, so that the sum starts at the next"
        )
    checks.choice("reward_timing", timing, ("after_row", "with_row"))
    if (gamma is None) == (half_life is None):
        raise ValueError(
            "reward needs one of gamma (--gamma), a discount per row, and half_life (--half-life), in units "
            "of time. Use half_life if the rows are unevenly spaced"
        )
    if gamma is None:
        return None, checks.number("half_life", half_life, 0, above=True)
    return checks.number("gamma", gamma, 0, 1), None
