import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdkit as td


@pytest.mark.parametrize(
    ("grid", "id"),
    [
        (td.Gridworld(["." * 12] * 3 + ["S" + "C" * 10 + "G"]), "CliffWalking-v1"),
        (
            td.Gridworld("SFFF\nFHFH\nFFFH\nHFFG", step_reward=0, rewards={"G": 1, "H": 0}, slip=2 / 3),
            "FrozenLake-v1",
        ),
    ],
)
def test_it_can_draw_gymnasiums_grids(grid, id):
    ours, theirs = (td.solve(env, policy="uniform") for env in (grid, id))
    np.testing.assert_array_equal(ours.reachable, theirs.reachable)
    np.testing.assert_allclose(ours.v[ours.reachable], theirs.v[ours.reachable])
    assert td.solve(grid).start_value == pytest.approx(td.solve(id).start_value)


@pytest.mark.parametrize(
    "text", ["S.#\r\n..G\r\n", "\n    S . #\n    . . G\n\n", "S\t.\t#\r.\t.\tG", ["S.#\n", "..G\n"]]
)
def test_white_space_does_not_matter(text):
    assert td.Gridworld(text).layout.tolist() == [list("S.#"), list("..G")]


def test_walls_stop_moves_and_the_agent_is_drawn():
    env = td.Gridworld("S#G\n...", rewards={"#": -5}, render_mode="ansi")
    env.reset()
    assert env.step(1)[:3] == (0, -5, False)
    assert env.step(2)[:3] == (3, -1, False)
    assert env.render() == "S#G\n@..\n"


def test_windy_shortest_paths():
    assert td.solve("tdkit/WindyGridworld-v0", gamma=1).start_value == pytest.approx(-15)
    kings = gymnasium.make("tdkit/WindyGridworld-v0", diagonal=True)
    assert td.solve(kings, gamma=1).start_value == pytest.approx(-7)


def test_the_books_figures():
    corners = td.solve("tdkit/Gridworld-v0", gamma=1, policy="uniform").v
    np.testing.assert_allclose(corners[:8], [0, -14, -20, -22, -14, -18, -20, -20])
    uniform, best = (td.solve("tdkit/JumpGridworld-v0", gamma=0.9, policy=p).v for p in ("uniform", None))
    np.testing.assert_allclose(uniform[:5], [3.3, 8.8, 4.4, 5.3, 1.5], atol=0.05)
    assert (uniform[0], best[0]) == pytest.approx((3.3090, 21.9775), abs=1e-4)


@pytest.mark.parametrize(
    ("layout", "options", "message"),
    [
        (" \n", {}, "empty"),
        ("S..\n.G", {}, "row 1"),
        ("S.x", {}, "'x' at row 0, column 2"),
        ("#G", {}, "start"),
        ("S.G", {"terminal": "SG"}, "start"),
        ("S.G", {"terminal": [2]}, "terminal"),
        ("S.G", {"wind": [1]}, "wind"),
        ("S.G", {"rewards": {"G": np.nan}}, "finite"),
        ("SA#G", {"jumps": {"A": ["#", 1]}}, "no wall"),
        (b"S.G", {}, "must be text"),
    ],
)
def test_bad_input(layout, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        td.Gridworld(layout, **options)


def test_any_text_gives_a_sound_grid_or_a_clear_error():
    accepted = []

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(
        rows=st.lists(st.text("....SGHC#", min_size=3, max_size=3), max_size=4),
        damage=st.text(max_size=2) | st.just(""),
        wind=st.lists(st.integers(-9, 9), min_size=3, max_size=3),
        slip=st.sampled_from([0, 0.5, 1]),
    )
    def check(rows, damage, wind, slip):
        try:
            env = td.Gridworld("\n".join(rows) + damage, wind=wind, slip=slip, diagonal=True)
        except ValueError as error:
            assert str(error).startswith(("layout", "The rows of layout", "wind"))  # noqa: PT017
        else:
            assert set(env.layout.ravel()[td.solve(env).reachable]) <= set("S.F")
            accepted.append(env)

    check()
    assert len(accepted) > 15
