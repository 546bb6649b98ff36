"""Keeps fingerprints steady as tdkit grows, so that a sweep's folder from 0.1 still resumes.

0.1 hashed every field of a value. A field that was added later counts only when it is not at its default.
The table below says what 0.1 had, and is never edited.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

from tdkit.core import migrations
from tdkit.core.compiler import Part
from tdkit.core.compiler.parts import walk
from tdkit.core.origin import is_built_in

_FIRST_FIELDS = {
    "Active": "size most",
    "Aggregate": "groups",
    "Polynomial": "order low high",
    "RBF": "centers width low high",
    "Table": "values",
    "Tiles": "tilings tiles low high size",
    "Schedule": "start end steps episodes",
    "Swift": "initial meta bound shrink floor",
    "VisitCount": "power",
    "Method": "gamma seed max_episode_steps mask_actions",
    "Learner": "alpha features initial_value",
    "MultiStep": "lam trace n",
    "Prediction": "policy behavior",
    "Control": "epsilon temperature",
    "ActorCritic": "lam network actor_alpha entropy discounted",
    "DifferentialSarsa": "lam trace beta",
    "DistributionalTD": "statistic levels",
    "EmphaticTD": "lam",
    "ExpectedSarsa": "lam trace n network",
    "GradientTD": "lam method beta regularization",
    "LSTD": "lam penalty",
    "MonteCarlo": "visit update network",
    "MonteCarloControl": "visit exploring_starts",
    "QLearning": "lam trace n network",
    "Sarsa": "lam trace n network",
    "TD": "lam trace n update network",
    "PPO": "alpha lam clip entropy value_weight max_grad_norm rollout_steps epochs batch_size num_envs "
    "normalize network features initial_value device threads",
}
"""By class: the fields or options that it had in 0.1, besides those of its bases."""
_FIRST_STATE = {"agent", "random", "twin", "way", "waiting", "model", "rollout", "alpha_since", "twins"}
"""The sections of a learner's state in 0.1."""
_FIRST_NAMES = {"PolicySnapshot": "Snapshot", "LearnedPolicy": "Derived", "Indexed": "Listed"}
"""The classes within a learner's policy that have been renamed since."""

Same = Callable[[Any, Any], bool]
"""Says whether two values have the same fingerprint."""


def class_name(cls: type) -> str:
    """The name by which a class is hashed."""
    return _FIRST_NAMES.get(cls.__name__, cls.__name__) if is_built_in(cls) else cls.__name__


def attributes(value: Any) -> Any:
    """An object's `__dict__`, without the lock that tdkit's own now have."""
    held = getattr(value, "__dict__", None)
    if held and is_built_in(type(value)):
        return {name: each for name, each in held.items() if name != "_lock"}
    return held


def dataclass_fields(value: Any, same: Same) -> dict[str, Any]:
    """The fields that count, of features, a schedule or any other dataclass."""
    fields, counted = dataclasses.fields(value), {}
    later = _added_later(type(value), {field.name for field in fields})
    for field in fields:
        held = getattr(value, field.name)
        if field.name not in later or not same(held, field.default):
            counted[field.name] = held
    return counted


def learner_options(learner: Any, same: Same) -> dict[str, Any]:
    """The options that count, of a learner that serves as a policy."""
    later = _added_later(type(learner), set(learner.declared))
    return {
        name: value
        for name, value in learner.options.items()
        if name not in later or not same(value, learner.declared[name].default)
    }


def learner_state(learner: Any, same: Same) -> dict[str, Any]:
    """The state that counts, of a learner that serves as a policy. The default is a new learner's state."""
    state = learner._state()
    later_sections = state.keys() - _FIRST_STATE
    later_paths = _later_paths(learner.feeder.agent, state["agent"]) if "agent" in state else []
    if not later_sections and not later_paths:
        return dict(state)
    fresh = type(learner)(learner.problem, **learner.options)._state()
    counted = {
        name: section
        for name, section in state.items()
        if name not in later_sections or not same(section, fresh.get(name))
    }
    if later_paths:
        untouched = {path for path in later_paths if same(state["agent"][path], fresh["agent"].get(path))}
        counted["agent"] = {path: value for path, value in state["agent"].items() if path not in untouched}
    return counted


def part_fields(part: Part, same: Same) -> dict[str, Any]:
    """The fields that count, of a compiled part."""
    later, defaults = later_part_fields(type(part)), type(part)._defaults
    return {
        name: value
        for name, value in part._values().items()
        if name not in later or name not in defaults or not same(value, defaults[name])
    }


def later_part_fields(cls: type[Part]) -> set[str]:
    """The fields that a part's class has gained from tdkit since 0.1."""
    bases = [base for base in cls.__mro__ if issubclass(base, Part) and is_built_in(base)]
    later = _migrated_fields(cls)
    if not is_built_in(cls):  # in 0.1, none of the classes that users extend had a field with a default
        later |= {name for base in bases for name in base._defaults if not _declared_by_user(cls, name)}
    return later


def _migrated_fields(cls: type[Part]) -> set[str]:
    names = {base.__name__ for base in cls.__mro__ if is_built_in(base)}
    steps = migrations.since(1)
    return {step.field for step in steps if isinstance(step, migrations.Added) and step.part in names}


def _later_paths(agent: Part, state: dict[str, Any]) -> list[str]:
    added = [prefix + name + "." for prefix, part in walk(agent) for name in _migrated_fields(type(part))]
    return [path for path in state if (path + ".").startswith(tuple(added))]


def _added_later(cls: type, names: set[str]) -> set[str]:
    first = " ".join(_FIRST_FIELDS.get(base.__name__, "") for base in cls.__mro__ if is_built_in(base))
    return {name for name in names - set(first.split()) if not _declared_by_user(cls, name)}


def _declared_by_user(cls: type, name: str) -> bool:
    own = [base for base in cls.__mro__ if not is_built_in(base)]
    return any(name in vars(base) or name in getattr(base, "__annotations__", {}) for base in own)
