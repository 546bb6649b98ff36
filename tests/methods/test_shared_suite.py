import inspect

import pytest

import tdkit as td
from tdkit import methods
from tdkit.extend.suite import CHECKS
from tdkit.learners.learner import Learner

LEARNERS = [cls for cls in methods.learners().values() if issubclass(cls, Learner)]
SHORT_RUNS = {td.DQN: {"network": (8,), "batch_size": 4, "buffer": 50, "warmup": 5, "train_every": 7}}
"""Options under which a method trains within the short checks, and quickly."""


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("cls", LEARNERS)
def test_every_learner_passes_the_short_checks(cls):
    td.check_learner(cls, skip="converges", **SHORT_RUNS.get(cls, {}))


@pytest.mark.parametrize("cls", LEARNERS)
def test_every_learner_converges(cls):
    td.check_learner(cls, skip=CHECKS.keys() - {"converges"})


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (td.Sarsa, {"lam": 0.8, "trace": "dutch", "temperature": 0.5}),
        (td.Sarsa, {"n": 40, "alpha": td.schedules.VisitCount(0.7)}),
        (td.QLearning, {"lam": 0.8, "features": td.features.Tiles(tilings=2, tiles=3)}),
        (td.QLearning, {"n": 3, "epsilon": td.schedules.Linear(1, 0.1, episodes=70)}),
        (td.ExpectedSarsa, {"n": 3, "features": td.features.Fourier(3)}),
        (td.TD, {"lam": 0.5, "update": "episode", "features": td.features.Aggregate(3)}),
        (td.TD, {"lam": 0.5, "alpha": "swift", "features": td.features.Tiles(tilings=2, tiles=3, size=4)}),
        (td.TD, {"lam": 0.5, "alpha": "swift", "features": td.features.RBF(4)}),
        (td.MonteCarlo, {"features": lambda state: [1, state / 5]}),
        (td.GradientTD, {"lam": 0.5, "policy": [2] * 6, "behavior": "uniform"}),
        (td.LSTD, {"lam": 0.5, "features": td.features.Polynomial(2)}),
    ],
)
def test_options_pass(cls, options):
    td.check_learner(cls, skip="converges", **options)


@pytest.mark.usefixtures("interpreted")
def test_the_suite_catches_a_rule_that_is_not_repeatable():
    calls = iter(range(10**9))

    class Drifting(td.extend.Rule):
        def update(self, now, reward, terminated, after):
            self.weights.add(now.x, 0, 1e-3 * next(calls))
            return 0.0

    class Broken(td.extend.Prediction):
        def rule(self, kit):
            return Drifting(kit.weights())

    for name in ("ways_agree", "seeds_repeat", "resume_is_exact", "bad_input_changes_nothing"):
        with pytest.raises(AssertionError, match=f"Broken fails {name}"):
            td.check_learner(Broken, skip=CHECKS.keys() - {name})


@pytest.mark.parametrize("cls", methods.classes().values())
def test_every_method_is_public_and_documented(cls):
    assert getattr(td, cls.__name__) is cls
    assert ">>>" in cls.__doc__
    assert list(inspect.signature(cls).parameters)[1:] == list(cls.declared)
    assert all(option.help for option in cls.declared.values())
