"""Each test appends versions of its own to the table, and opens what was saved before them."""

import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tdkit as td
from tdkit.core import migrations, storage
from tdkit.core.compiler import Part
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.migrations import VERSION, Added, Renamed, Rewritten

pytestmark = pytest.mark.usefixtures("interpreted")


class Counter(Part):
    __module__ = "tdkit.example"  # migrations are only for tdkit's own classes
    count: int = 0
    total: float = 0.5


class Holder(Part):
    __module__ = "tdkit.example"
    counter: Counter
    weights: np.ndarray


@pytest.fixture
def release(monkeypatch):
    """Adds a version of the format."""

    def add(*steps):
        monkeypatch.setattr(migrations, "VERSION", migrations.VERSION + 1)
        monkeypatch.setitem(migrations.MIGRATIONS, migrations.VERSION, list(steps))

    return add


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.td"


def opened(fresh, state, version=VERSION):
    put_state(fresh, state, version)
    return {key: np.asarray(value).tolist() for key, value in get_state(fresh).items()}


def test_an_added_field_is_as_in_a_fresh_part(release):
    with pytest.raises(ValueError, match="differ in having total"):
        opened(Counter(), {"count": 3})
    release(Added("Counter", "total"))
    assert opened(Counter(), {"count": 3}) == {"count": 3, "total": 0.5}
    with pytest.raises(ValueError, match="differ in having count"):
        opened(Counter(), {})


def test_a_file_skips_the_migrations_that_came_before_it(release):
    release(Added("Counter", "total"))
    with pytest.raises(ValueError, match="differ in having total"):
        opened(Counter(), {"count": 3}, VERSION + 1)


def test_a_renamed_field_keeps_its_value(release):
    release(Renamed("Counter", "tot", "total"), Renamed("Counter", "co", "other"))
    assert opened(Counter(), {"count": 3, "tot": 7.0}) == {"count": 3, "total": 7.0}


def test_a_field_is_added_and_then_renamed(release):
    release(Added("Counter", "sum"))
    release(Renamed("Counter", "sum", "total"))
    assert opened(Counter(), {"count": 3}) == {"count": 3, "total": 0.5}
    assert opened(Counter(), {"count": 3, "sum": 7.0}, VERSION + 1) == {"count": 3, "total": 7.0}


def test_a_name_is_given_up_and_then_used_again(release):
    release(Renamed("Counter", "total", "count"))
    release(Added("Counter", "total"))
    assert opened(Counter(), {"total": 3}) == {"count": 3, "total": 0.5}


def test_a_part_moves_with_the_field_that_holds_it(release):
    release(Renamed("Counter", "n", "count"), Renamed("Holder", "tally", "counter"))
    state = {"tally.n": 3, "tally.total": 7.0, "weights": np.ones(1)}
    expected = {"counter.count": 3, "counter.total": 7.0, "weights": [1]}
    assert opened(Holder(Counter(), np.zeros(1)), state) == expected


def test_an_added_part_is_fresh_whatever_happened_to_its_class(release):
    release(Added("Holder", "counter"))
    release(Renamed("Counter", "total", "count"), Added("Counter", "total"))
    expected = {"counter.count": 9, "counter.total": 0.5, "weights": [1]}
    assert opened(Holder(Counter(count=9), np.zeros(1)), {"weights": np.ones(1)}) == expected


def test_a_users_subclass_is_migrated_and_a_namesake_is_not(release):
    class Mine(Counter):
        extra: int = 0

    namesake = type("Counter", (Part,), {"__annotations__": {"n": int}, "__module__": "mine"})
    release(Renamed("Counter", "n", "count"), Added("Counter", "total"))
    assert opened(Mine(), {"n": 3, "extra": 4}) == {"count": 3, "total": 0.5, "extra": 4}
    assert opened(namesake(0), {"n": 3}) == {"n": 3}


def test_load_carries_a_learner_through_every_kind_of_migration(release, path):
    agent = td.Sarsa("CliffWalking-v1", lam=0.5, seed=0)
    agent.learn(steps=30)
    agent.save(path)
    kind, content, _ = storage.read(path)
    state = content["state"]["agent"]
    state["clock.ticks"] = state.pop("clock.steps")
    del state["clock.episodes"]
    content["options"]["decay"] = content["options"].pop("lam")
    storage.write(path, kind, content)

    def rename_option(content):
        content["options"]["lam"] = content["options"].pop("decay")

    release(Renamed("Clock", "ticks", "steps"), Rewritten("learner", rename_option))
    release(Added("Clock", "episodes"), Rewritten("predictor", dict.clear))
    td.load(path).save(path)
    assert storage.read(path).version == VERSION + 2
    loaded = td.load(path)
    for learner in (agent, loaded):
        learner.learn(steps=30)
    assert (loaded.lam, loaded.total_steps) == (0.5, 60)
    assert_array_equal(loaded.q, agent.q)


def test_rewrites_run_oldest_first(release, path):
    storage.write(path, "example", {"seen": []})
    release(Rewritten("example", lambda content: content["seen"].append("first")))
    release(Rewritten("example", lambda content: content["seen"].append("second")))
    assert storage.read(path).content == {"seen": ["first", "second"]}


def forge(path, **changes):
    storage.write(path, "learner", {"steps": 1})
    with zipfile.ZipFile(path) as archive:
        manifest = json.loads(archive.read(storage.MANIFEST))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(storage.MANIFEST, json.dumps(manifest | changes))


def test_a_newer_file_asks_for_an_upgrade(path):
    forge(path, version=VERSION + 1)
    with pytest.raises(ValueError, match=f"newer tdkit, in format version {VERSION + 1}.*upgrade"):
        td.load(path)


@pytest.mark.parametrize("version", [VERSION, VERSION + 5])
def test_a_bad_checksum_is_damage_and_is_never_migrated(version, release, path):
    forge(path, version=version, content={"steps": 2})
    migrated = []
    release(Rewritten("learner", migrated.append))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        td.load(path)
    assert not migrated


@pytest.mark.parametrize("version", [0, "1", 1.5, None])
def test_a_version_that_never_was_is_damage(version, path):
    forge(path, version=version)
    with pytest.raises(ValueError, match=r"damaged.*version"):
        td.load(path)
