"""The options that say how to learn, checked."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Floats
from tdkit.predictor.task import Task
from tdkit.tables.spelling import Spelling

MOST_LAGS = 1000
OTHERS = "*"  # among the features, every column that has no other role


@dataclass(frozen=True)
class Options:
    """None stands for "auto"."""

    model: Any  # "auto", "linear", "trees" or a regressor
    lam: float | None
    penalty: float | None
    identity: bool
    incremental: bool
    alpha: float | None
    lags: int
    seed: int
    features: list[str]
    categorical: list[str]

    @classmethod
    def of(cls, given: Any, task: Task) -> "Options":
        def auto(name: str, high: float, *, above: bool = False) -> float | None:
            value = getattr(given, name)
            if isinstance(value, str) and value != "auto":
                raise ValueError(f'{name} must be a number or "auto", not {checks.show.repr(value)}')
            return None if isinstance(value, str) else checks.number(name, value, 0, high, above=above)

        model = given.model
        if isinstance(model, str):
            checks.choice("model", model, ("auto", "linear", "trees"))
        elif isinstance(model, type) or not all(
            hasattr(model, name) for name in ("fit", "predict", "get_params")
        ):
            raise TypeError(
                f'model must be "auto", "linear", "trees" or a regressor, not {checks.show.repr(model)}'
            )
        elif hasattr(model, "predict_proba"):
            raise TypeError("model must be a regressor, not a classifier: TD targets are chances, not labels")
        incremental = checks.choice("solver", given.solver, ("batch", "incremental")) == "incremental"
        identity = checks.choice("link", given.link, ("auto", "identity")) == "identity"
        lam, penalty, alpha = auto("lam", 1), auto("penalty", 1e300), auto("alpha", 1e300, above=True)
        if incremental:
            clashes = {
                "model": model not in ("auto", "linear"),
                "half_life": task.half_life,
                "penalty": penalty,
            }
            if clash := [name for name, value in clashes.items() if value]:
                raise ValueError(f'solver="incremental" does not go with this {clash[0]}. Use solver="batch"')
            model, identity = "linear", True
        elif alpha is not None:
            raise ValueError('alpha is the step size of solver="incremental". The batch solver has none')
        if penalty is not None and model not in ("auto", "linear"):
            raise ValueError("penalty applies to linear models only. Leave it out, or choose model='linear'")
        lags = checks.integer("lags", given.lags, 0, MOST_LAGS)
        if lags and task.period:
            raise ValueError("lags does not go with period, which derives features of the past itself")
        seed = checks.integer("random_state", given.random_state or 0, 0, 2**32 - 1)
        features = [OTHERS] if given.features is None else _names("features", given.features)
        categorical = _names("categorical", given.categorical)
        return cls(model, lam, penalty, identity, incremental, alpha, lags, seed, features, categorical)

    @property
    def settled(self) -> bool:
        """Whether they leave nothing to choose."""
        return (
            self.model == "linear" and self.lam is not None and (self.incremental or self.penalty is not None)
        )

    def refuse_with(self, option: str) -> None:
        """Refuses the options that the curves cannot serve. `option` is one that needs them."""
        clashes = {
            'solver="incremental"': self.incremental,
            'link="identity"': self.identity,
            "a regressor as model": not isinstance(self.model, str),
        }
        for name, clash in clashes.items():
            if clash:
                raise ValueError(f"{option} does not go with {name}. Leave one of them out")

    def link(self, task: Task) -> str:
        """The link of a linear model."""
        if self.identity or not task.probabilities:
            return "identity"
        return "softmax" if task.classes else "logistic"


def spelling_of(given: Any, task: Task) -> Spelling:
    """The options for reading a table, with what earlier tables of the task have shown."""
    decimal = None if given.decimal is None else checks.choice("decimal", given.decimal, ".,")
    for name in ("date_format", "encoding", "sheet"):
        if not isinstance(getattr(given, name), str | None):
            raise TypeError(f"{name} must be text, not {checks.show.repr(getattr(given, name))}")
    missing, names = (tuple(_names(option, getattr(given, option))) for option in ("missing", "names"))
    return Spelling(
        missing, decimal, given.date_format, given.encoding, given.sheet, names, habits=dict(task.habits)
    )


def _names(option: str, value: Any) -> list[str]:
    if value is None:
        return []
    names = [value] if isinstance(value, str | int | float) else value
    try:
        return list(dict.fromkeys(map(str, names)))
    except TypeError:
        raise TypeError(f"{option} must be a list of names, not {checks.show.repr(value)}") from None


def horizons_within(given: Any, longest: float) -> Floats:
    """The horizons of a curve, checked."""
    try:
        horizons = np.atleast_1d(np.asarray(given, float))
    except (TypeError, ValueError):
        raise TypeError(f"horizons must be numbers, not {checks.show.repr(given)}") from None
    if (
        horizons.ndim > 1
        or not len(horizons)
        or not ((horizons >= 0) & (horizons <= longest * (1 + 1e-9))).all()
    ):
        raise ValueError(
            f"horizons must be a list of lengths from 0 to the horizon of the fit, {longest:g}, not "
            f"{checks.show.repr(given)}"
        )
    return horizons
