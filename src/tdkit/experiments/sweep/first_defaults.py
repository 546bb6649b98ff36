"""A folder that 0.1 began goes on with 0.1's defaults, so that all its runs are of the same learners."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tdkit.envs.problem import Problem
from tdkit.envs.spaces import Vector
from tdkit.experiments.sweep import store
from tdkit.experiments.sweep.grid import Setting
from tdkit.features.choice import choose
from tdkit.features.tiles import Tiles
from tdkit.learners.learner import Learner
from tdkit.learners.levelled import Levelled
from tdkit.methods.actor_critic import ActorCritic
from tdkit.methods.differential_sarsa import DifferentialSarsa
from tdkit.methods.monte_carlo import MonteCarloControl
from tdkit.schedules import VisitCount

FIRST, PRESENT = 1, 2
"""What a header says under "defaults". Those of 0.1 say nothing."""

_DECLARED = [
    (Levelled, "initial_value", 0.0),
    (MonteCarloControl, "epsilon", 0.1),
    (ActorCritic, "entropy", 0.0),
    (DifferentialSarsa, "beta", 0.001),
]


def defaults_of(folder: Path | None) -> int:
    """Which defaults the runs in this folder have, or will have."""
    header = store.read_header(folder) if folder else None
    return PRESENT if header is None else int(header.get("defaults", FIRST))


def refuse_rewritten(unfinished: Iterable[Setting], folder: Path, defaults: int) -> None:
    """No options make today's PPO repeat the runs of 0.1's, so the two cannot share a folder."""
    if defaults == PRESENT:
        return
    from tdkit.methods.ppo import PPO

    if any(issubclass(setting.cls, PPO) for setting in unfinished):
        raise ValueError(
            f"{folder} was begun by tdkit 0.1, whose PPO learned differently, so runs of PPO cannot be added "
            "to it. Use a new folder. td.load still opens this one."
        )


def declared_defaults(cls: Any, defaults: int) -> dict[str, Any]:
    """Each option's default, as the class declares it or as it did."""
    declared = {name: option.default for name, option in cls.declared.items()}
    for base, name, value in _DECLARED:
        if defaults == FIRST and issubclass(cls, base) and declared[name] is None:
            declared[name] = value
    return declared


def spelt_out(setting: Setting, problem: Problem, defaults: int) -> Setting:
    """The setting, with whatever options it takes today to get these defaults."""
    cls, given = setting.cls, setting.options
    if defaults == PRESENT or not issubclass(cls, Learner):
        return setting
    options = declared_defaults(cls, FIRST) | given
    added = {name: options[name] for base, name, _ in _DECLARED if issubclass(cls, base)}
    if options.get("temperature") is not None:
        added.pop("epsilon", None)
    if options.get("network") is None:
        space = problem.observations
        if options["features"] is None and isinstance(space, Vector) and space.size in (5, 6):
            added["features"] = Tiles(size=2**18)
        automatic = issubclass(cls, MonteCarloControl) and options["alpha"] == "auto"
        if automatic and choose(options["features"], problem).bind(problem).encoder.tabular:
            added["alpha"] = VisitCount()
    return setting._replace(options=given | added)
