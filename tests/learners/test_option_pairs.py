"""Every pair of choices (a method, a problem, an option's value) meets in some run, or is refused by name.

The options come from the methods' declarations, so a new one joins by itself. The runs are interpreted:
tests/test_compiled.py checks that compiled parts do the same.
"""

import itertools
import random
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdkit as td
from tdkit import methods
from tdkit.learners.learner import Learner

F, S = td.features, td.schedules
LEARNERS = [cls for cls in methods.learners().values() if issubclass(cls, Learner)]
PROBLEMS = ["FrozenLake-v1", "Blackjack-v1", "tdkit/MaximizationBias-v0", "MountainCar-v0"]
VALUES = {
    "alpha": [1e-4, S.Linear(1e-4, 0, steps=30), S.VisitCount(0.6), "swift"],
    "batch_size": [2],
    "behavior": ["uniform"],
    "device": [],
    "epsilon": [0.0, 1.0, S.Exponential(1, 0.1, episodes=3)],
    "features": [F.Tiles(2, 2, size=5), F.Fourier(1), F.RBF(2), F.Identity(), F.Aggregate(2)],
    "gamma": [0.0, 1.0],
    "initial_value": [-3.0],
    "lam": [1e-9, 0.8, 1.0],
    "levels": [(0.3,)],
    "mask_actions": [],  # needs a problem that gives masks
    "max_episode_steps": [1, 7],
    "n": [2, 50],
    "network": [(3,)],
    "policy": [],  # needs the problem's spaces
    "seed": [],
    "threads": [],
    "warmup": [60],
}
"""For the options that `values` cannot serve well from the declaration alone."""


def values(option):
    """Those to try, other than the default."""
    if option.name in VALUES:
        return VALUES[option.name]
    if isinstance(option.default, bool):
        return [not option.default]
    if words := getattr(option.check, "keywords", {}).get("options"):
        return [word for word in words if word != option.default]
    for number in (0.01, 2):
        with suppress(ValueError, TypeError):
            return [option.checked(number)]
    pytest.fail(f"Add values for {option.name} to VALUES")


def choices(cls):
    """Each is a name and a value."""
    options = [(name, value) for name, option in cls.declared.items() for value in values(option)]
    return [("cls", cls), *(("env", env) for env in PROBLEMS), *options]


def pairs(chosen):
    """In a form that can be compared between methods."""
    return {
        frozenset([repr(first), repr(second)]): dict([first, second])
        for first, second in itertools.combinations(chosen, 2)
        if first[0] != second[0]
    }


def make(setting):
    options = {"env": PROBLEMS[0], "seed": 0} | setting
    return options.pop("cls")(**options)


def combines(setting):
    try:
        make(setting)
    except ValueError as refusal:
        names = setting.keys() - {"cls", "env"} | {"features", "beta"}  # defaults that may be refused
        if not any(name in str(refusal) for name in names):
            raise
        return False
    return True


def cover():
    """Settings in which every pair that combines occurs, and the pairs that no method takes."""
    rng, offered = random.Random(0), {cls: choices(cls) for cls in LEARNERS}
    possible = {cls: pairs(offered[cls]) for cls in LEARNERS}
    missing = {key: pair for cls in LEARNERS for key, pair in possible[cls].items()}
    settings, refused = [], []
    while missing:
        key, pair = missing.popitem()
        starts = [{"cls": cls} | pair for cls in rng.sample(LEARNERS, len(LEARNERS)) if key in possible[cls]]
        setting = next(filter(combines, starts), None)
        if setting is None:
            refused.append(pair)
            continue
        for name, value in rng.sample(offered[setting["cls"]], len(offered[setting["cls"]])):
            gains = any(frozenset([repr((name, value)), repr(old)]) in missing for old in setting.items())
            if gains and name not in setting and combines(setting | {name: value}):
                setting[name] = value
        for covered in pairs(setting.items()):
            missing.pop(covered, None)
        settings.append(setting)
    return settings, refused


@pytest.mark.usefixtures("interpreted")
def test_splitting_reading_and_saving_leave_any_run_as_it_is(tmp_path):
    settings, refused = cover()
    for setting in settings:
        whole, split = make(setting), make(setting)
        whole.learn(steps=70)
        split.learn(steps=33)
        assert np.isfinite(split.weights).all(), setting
        split.save(tmp_path / "agent.td")
        split = td.load(tmp_path / "agent.td")
        split.learn(steps=37)
        assert np.isfinite(whole.weights).all(), setting
        assert_array_equal(split.weights, whole.weights, f"{setting}")

    offered = {repr(choice) for cls in LEARNERS for choice in choices(cls)}
    assert offered == {repr(choice) for setting in settings for choice in setting.items()}
    accepted = {key for setting in settings for key in pairs(setting.items())}
    assert len(refused) < 0.15 * len(accepted), refused
