"""Fingerprints stay as 0.1 made them while tdkit gains fields, and change when a value does."""

from dataclasses import dataclass

import pytest

import tdkit as td
from tdkit.core import migrations
from tdkit.core.fingerprints import fingerprint, released
from tdkit.extend import Part


def grown(cls, **members):
    """The class as a later tdkit might have it."""
    return type(cls.__name__, (cls,), {"__module__": cls.__module__, **members})


@pytest.mark.parametrize(
    ("value", "digest"),
    [
        (td.features.Tiles(4, size=64), "eedbebca5388d31f"),
        (td.features.Fourier(3), "fb17726bf453ea3c"),
        (td.features.RBF(5), "c272973d17e0eb97"),
        (td.features.Aggregate(10), "e31e2aa54e2d6d7d"),
        (td.features.Active(9), "09811cc10c4dd692"),
        (td.schedules.Linear(0.5, 0, episodes=10), "a4445ec8da991d4d"),
        (td.schedules.VisitCount(0.7), "b560f0657d2d6f99"),
        (td.schedules.Swift(), "7dc93a324f7d8e1f"),
    ],
)
def test_fingerprints_are_those_of_the_first_release(value, digest):
    assert fingerprint(value) == digest


def test_a_later_field_counts_only_when_it_is_set():
    later = dataclass(frozen=True)(grown(td.features.Tiles, __annotations__={"wrap": bool}, wrap=False))
    assert fingerprint(later(4)) == fingerprint(td.features.Tiles(4)) != fingerprint(later(4, wrap=True))


def test_a_later_option_counts_only_when_it_is_set():
    later = grown(td.Sarsa, __annotations__={"patience": int}, patience=0)
    digests = [fingerprint(later("CliffWalking-v1", seed=0, patience=patience)) for patience in (0, 1)]
    assert digests[0] == fingerprint(td.Sarsa("CliffWalking-v1", seed=0)) != digests[1]


def test_later_state_counts_only_once_it_has_changed(monkeypatch, interpreted):
    agent = td.Sarsa("CliffWalking-v1", seed=0)
    monkeypatch.setitem(migrations.MIGRATIONS, 99, [migrations.Added("Clock", "episodes")])

    def counted():
        return released.learner_state(agent, lambda a, b: fingerprint(a) == fingerprint(b))["agent"]

    agent.learn(steps=2)
    assert "clock.steps" in counted()
    assert "clock.episodes" not in counted()
    agent.learn(episodes=1)
    assert "clock.episodes" in counted()


def test_a_later_field_of_a_base_leaves_a_users_part_as_it_was():
    def own(**members):
        base = type("Base", (Part,), {"__module__": "tdkit.engine", **members})
        return type("Own", (base,), {"__annotations__": {"size": int}})

    before, after = own(), own(__annotations__={"extra": float}, extra=0.0)
    assert fingerprint(before(3)) == fingerprint(after(3)) != fingerprint(after(3, extra=1.0))
