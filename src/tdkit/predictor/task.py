"""What is to be predicted, and which columns say so."""

from dataclasses import dataclass, field
from typing import Any

from tdkit.core import checks
from tdkit.predictor.targets import TARGETS, Outcome, Target

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
SECONDS |= {"months": 2629800, "years": 31557600}  # of average length


@dataclass(frozen=True)
class Task:
    sequence: str | None
    time: str
    target: Target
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
        gamma, half_life = target.discount(options)
        columns = _named_columns(options, ("sequence", "time", target.name, "done"))
        return cls(
            sequence=columns.get("sequence"),
            time=columns["time"],
            target=target,
            column=columns[target.name],
            done=columns.get("done"),
            reward_timing=options.reward_timing,
            gamma=gamma,
            half_life=half_life,
            time_unit=checks.choice("time_unit", options.time_unit, SECONDS),
        )

    @property
    def discounted(self) -> bool:
        return self.gamma != 1

    @property
    def probabilities(self) -> bool:
        return bool(self.classes) or (isinstance(self.target, Outcome) and self.column_kind == "boolean")

    def wants(self, *, order: bool = True, target: bool = True) -> dict[str, str]:
        """The columns to read, and the kind of each."""
        wants = {name: "flag" if kind == "boolean" else kind for name, kind in self.features.items()}
        if order:
            wants[self.time] = self.time_kind
            if self.sequence:
                wants[self.sequence] = "id"
        if target:
            wants[self.column] = self.target.column_kind(self)
            if self.done:
                wants[self.done] = "boolean"
        return wants

    def describe(self) -> str:
        return self.target.describe(self)


def _named_columns(options: Any, roles: tuple[str, ...]) -> dict[str, str]:
    """The column that each of these options names, if it is given. No column may have two roles."""
    names = {role: getattr(options, role) for role in roles if getattr(options, role) is not None}
    for role, name in names.items():
        if not isinstance(name, str | int):
            raise TypeError(f"{role} must be the name of one column, not {checks.show.repr(name)}")
        if list(names.values()).count(name) > 1:
            raise ValueError(f"Column {name!r} is given as {role} and as something else. Each needs its own")
    return {role: str(name) for role, name in names.items()}
