import copy
import pickle

import numpy as np
import pytest

from tdkit.core import migrations
from tdkit.core.compiler import kernel
from tdkit.core.compiler.snapshots import Snapshot, restore
from tdkit.core.compiler.state import get_state, put_state
from tdkit.core.random import Random
from tdkit.engine.replay_buffer import ReplayBuffer
from tdkit.engine.rules.base import Moment
from tdkit.features.encoders import Single
from tdkit.features.given import Unchanged

NO_MASK = np.zeros(0, bool)


def add(buffer, state, reward, later, terminated=False, mask=NO_MASK, action=0):
    return buffer.add(Moment(state, action, NO_MASK, 0.5), reward, terminated, Moment(later, -1, mask, 1.0))


def walked(steps, capacity):
    """Step t goes from state t to t + 1, for a reward of 10**t."""
    buffer = ReplayBuffer.empty(Single(100), capacity, 3)
    for t in range(steps):
        add(buffer, t, 10.0**t, t + 1, action=t % 3)
    return buffer


def test_the_newest_steps_replace_the_oldest_and_all_are_drawn():
    buffer, random = walked(6, 4), Random.seeded(0)
    rows = {buffer.draw(random) for _ in range(100)}
    steps = {(buffer.now(row).x, buffer.now(row).action, buffer.after(row).x) for row in rows}
    assert steps == {(2, 2, 3), (3, 0, 4), (4, 1, 5), (5, 2, 6)}
    assert {walked(2, 4).draw(random) for _ in range(100)} == {0, 1}


def test_a_window_wraps_around_and_stops_at_the_newest_step():
    buffer = walked(6, 4)
    assert buffer.window(3, 3, 0.5) == (1e3 + 0.5e4 + 0.25e5, 0.125, 1)
    assert buffer.window(0, 3, 0.5) == (1e4 + 0.5e5, 0.25, 1)
    assert walked(6, 1).window(0, 3, 0.5) == (1e5, 0.5, 0)


def test_a_window_stops_at_a_termination_a_truncation_and_a_gap():
    buffer = ReplayBuffer.empty(Single(9), 8, 1)
    add(buffer, 0, 1.0, 10**9, terminated=True)
    add(buffer, 0, 2.0, 1)
    buffer.end_episode()
    add(buffer, 1, 4.0, 2)
    add(buffer, 5, 8.0, 6)
    assert [buffer.window(row, 4, 0.5) for row in range(3)] == [(1, 0, 0), (2, 0.5, 1), (4, 0.5, 2)]
    assert buffer.consistent()


def test_a_mask_belongs_to_its_own_step():
    buffer = ReplayBuffer.empty(Single(9), 1, 2)
    add(buffer, 0, 0.0, 1, mask=np.array([False, True]))
    assert buffer.after(0).mask.tolist() == [False, True]
    add(buffer, 1, 0.0, 2)
    assert len(buffer.after(0).mask) == 0


@kernel
def add_vectors(buffer, x, action, mask):
    row = buffer.add(Moment(x, action, mask, 1.0), 1.0, False, Moment(x, -1, mask, 1.0))
    return buffer.window(0, 3, 0.5)[0] + buffer.after(row).x[1]


def test_vectors_are_kept_by_compiled_code():
    buffer = ReplayBuffer.empty(Unchanged(2), 5, 3, continuous=True)
    step = np.array([1.0, 20.0]), np.array([0.5, -1.0, 0.25]), NO_MASK
    assert [add_vectors(buffer, *step) for _ in range(2)] == [21.0, 21.5]
    assert copy.deepcopy(buffer).actions[1].tolist() == [0.5, -1.0, 0.25]


def test_files_copies_and_snapshots_hold_only_what_is_filled():
    buffer = walked(3, 10**6)
    state, fresh = get_state(buffer), walked(0, 10**6)
    assert len(state["xs"]) == 3
    assert len(pickle.dumps(buffer)) < 5000
    snapshot = Snapshot(fresh)
    assert snapshot.copies[:, 2].sum() < 100
    put_state(fresh, state, migrations.VERSION)
    for other in (fresh, pickle.loads(pickle.dumps(buffer))):
        add(other, 3, 1000.0, 4)
        assert other.window(0, 9, 1.0) == (1111.0, 1.0, 3)
    restore(snapshot.copies)
    assert (fresh.filled(), buffer.filled()) == (0, 3)


@pytest.mark.parametrize(
    "damage",
    [
        {"added": 4},
        {"added": -1},
        {"xs": np.full((3, 1), 100)},
        {"next_xs": np.full((3, 1), -1)},
        {"actions": np.full((3, 1), 3)},
        {"masked": np.ones(3, bool)},
    ],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(ValueError, match="saved"):
        put_state(walked(0, 8), get_state(walked(3, 8)) | damage, migrations.VERSION)
