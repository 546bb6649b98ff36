"""Values for `alpha`, `epsilon` and `temperature` that change as learning goes on."""

from dataclasses import KW_ONLY, dataclass

from tdkit.core import checks

__all__ = ["Exponential", "Linear", "Swift", "VisitCount"]


@dataclass(frozen=True)
class Schedule:
    """Goes from `start` to `end` over a number of steps or of episodes, and then stays at `end`."""

    start: float
    end: float
    _: KW_ONLY
    steps: int | None = None
    episodes: int | None = None

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            checks.number(name, getattr(self, name), 0, above=isinstance(self, Exponential))
        if (self.steps is None) == (self.episodes is None):
            raise ValueError(f"{type(self).__name__} needs exactly one of steps= and episodes=")
        unit = "episodes" if self.steps is None else "steps"
        checks.integer(unit, getattr(self, unit), 1)

    def __repr__(self) -> str:
        length = f"episodes={self.episodes}" if self.steps is None else f"steps={self.steps}"
        return f"{type(self).__name__}({self.start}, {self.end}, {length})"


class Linear(Schedule):
    """From `start` to `end` by equal differences."""


class Exponential(Schedule):
    """From `start` to `end` by equal factors. Both must be above 0."""


@dataclass(frozen=True)
class VisitCount:
    """α = 1 / N^power at the Nth visit to a state, or to a state and action. Power 1 gives sample means."""

    power: float = 1.0

    def __post_init__(self) -> None:
        checks.number("power", self.power, 0, 1)


@dataclass(frozen=True)
class Swift:
    """SwiftTD's settings: a step size for each feature, learned online. `alpha="swift"` uses the defaults.

    It is on-policy and linear, and bounds each update. It gives the predictions of `SwiftTDNonSparse` in its
    authors' package, to that one's float32 rounding; their class for binary features departs from those by a
    few hundredths. Sparse traces are dropped once they have faded to a millionth.
    """

    initial: float = 1e-2
    meta: float = 1e-3
    """The step size of the step sizes."""
    bound: float = 0.1
    """The most of an error that one update corrects."""
    shrink: float = 0.999
    """What a step size is multiplied by when the bound was needed."""
    floor: float = 1e-10

    def __post_init__(self) -> None:
        checks.number("meta", self.meta, 0)
        for name in ("initial", "bound", "shrink", "floor"):
            checks.number(name, getattr(self, name), 0, 1, above=True)
