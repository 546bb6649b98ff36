"""A gridworld drawn as text."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Array
from tdkit.envs.grid import COMPASS, Grid
from tdkit.envs.mdp import MDP
from tdkit.envs.model import Model

_CORNERS = "G...\n....\n....\n...G"  # Sutton and Barto's figure 4.1
_DIAGONALS = ((-1, 1), (1, 1), (1, -1), (-1, -1))


class Gridworld(MDP):
    """A grid, drawn as text. The state is `row * columns + column`; the actions are up, right, down and left.

    The layout may also be a list of lines. For a file, pass `Path(name).read_text(encoding="utf-8-sig")`.
    With `render_mode="ansi"`, `render()` returns the grid.

    Args:
        layout: Lines of `.` (floor; `F` too), `#` (wall), `S` (start), `G` (goal), `H` (hole, which also ends
            the episode) and `C` (cliff, which sends the agent back to the first `S`). Spaces are ignored.
            Without an `S`, an episode starts anywhere.
        step_reward: What a move pays, unless one of the next three applies.
        rewards: What entering a kind of cell pays instead, such as `{"G": 10, "H": -10}`; `"#"` is for
            bumping into a wall or the edge. `C` and `H` pay -100 by default. Any other character that is
            given a reward is floor.
        jumps: `{"A": ["a", 10]}` makes every action in cell `A` lead to cell `a` and pay 10.
        terminal: The characters that end an episode.
        slip: The chance of moving at right angles to the chosen direction, half to each side.
        wind: For each column, how many cells a move that leaves it is pushed upwards.
        diagonal: Add four actions: up-right, down-right, down-left and up-left.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "render_fps": 4}  # type: ignore[misc]

    def __init__(
        self,
        layout: str | Sequence[str] = _CORNERS,
        *,
        step_reward: float = -1.0,
        rewards: Mapping[str, float] | None = None,
        jumps: Mapping[str, Sequence[Any]] | None = None,
        terminal: str = "GH",
        slip: float = 0.0,
        wind: Sequence[int] | None = None,
        diagonal: bool = False,
        render_mode: str | None = None,
    ) -> None:
        self.render_mode = render_mode and checks.choice("render_mode", render_mode, ["ansi"])
        self.layout = cells = _parse(layout)
        paid = {"C": -100.0, "H": -100.0} | _by_character("rewards", rewards)
        jumps = _by_character("jumps", jumps)
        if not isinstance(terminal, str):
            raise TypeError(f"terminal must be characters, such as 'GH', not {checks.show.repr(terminal)}")
        portals = [_portal(cells, source, jump) for source, jump in jumps.items()]
        _check_characters(cells, {*".F#SG", *paid, *terminal, *jumps, *(jump[0] for jump in jumps.values())})
        flat = cells.ravel()
        final, cliff = np.isin(flat, list(terminal)), flat == "C"
        inert = final | cliff | (flat == "#")
        start = (flat == "S") if "S" in flat else ~inert
        if not start.any() or (start & inert).any():
            raise ValueError("layout must have a cell to start in")
        pay = np.full(flat.size, checks.number("step_reward", step_reward))
        for character, reward in paid.items():
            pay[flat == character] = checks.number(f"rewards[{character!r}]", reward)

        moves = COMPASS + _DIAGONALS if checks.flag("diagonal", diagonal) else COMPASS
        targets, bumped = _landings(cells, moves, _wind(wind, cells))
        earned = np.where(bumped, paid.get("#", step_reward), pay[targets])
        ends = final[targets]
        targets[cliff[targets] & ~ends] = start.argmax()
        for sources, target, reward in portals:
            targets[sources], earned[sources], ends[sources] = target, reward, final[target]
        targets[inert], earned[inert], ends[inert] = np.flatnonzero(inert)[:, None], 0, True

        taken, chances = _slips(checks.number("slip", slip, 0, 1), len(moves))
        outcomes = [
            np.tile(chances, targets.size),
            targets[:, taken].ravel(),
            earned[:, taken].ravel(),
            ends[:, taken].ravel(),
        ]
        counts = np.full(targets.shape, len(chances))
        self._adopt(Model.checked("layout", counts, outcomes, start / start.sum(), terminal=inert))
        kinds = [flat == "#", cliff | (final & (flat == "H")), final, flat == "S"]
        self.grid = Grid(np.select(kinds, list("#HGS"), ".").reshape(cells.shape), moves)

    def render(self) -> Any:
        """The layout as text, with `@` for the agent."""
        cells = self.layout.copy()
        cells.flat[self.state] = "@"
        return "".join("".join(row) + "\n" for row in cells) if self.render_mode else None


def _slips(slip: float, actions: int) -> tuple[list[list[int]], list[float]]:
    """For each action, the moves that may come of it; and their chances. Each four actions go clockwise."""
    turns, chances = ([0, 1, 3], [1 - slip, slip / 2, slip / 2]) if slip else ([0], [1.0])
    return [[action // 4 * 4 + (action + turn) % 4 for turn in turns] for action in range(actions)], chances


def _parse(layout: Any) -> Array:
    lines = layout.splitlines() if isinstance(layout, str) else layout
    if not isinstance(lines, Sequence) or not all(isinstance(line, str) for line in lines):
        raise TypeError(f"layout must be text or a list of lines, not {checks.show.repr(layout)}")
    rows = ["".join(line.split()) for line in lines if line.strip()]
    if not rows:
        raise ValueError("layout is empty. Draw a grid such as 'S..G'.")
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"The rows of layout must be equally long, but row 0 has {len(rows[0])} cells and row "
                f"{number}, {checks.show.repr(row)}, has {len(row)}. Spaces are ignored: draw floor as '.'."
            )
    return np.array(rows).view("U1").reshape(len(rows), -1)


def _by_character(name: str, given: Any) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(key, str) and len(key) == 1 for key in given):
        raise TypeError(
            f"{name} must be a dict whose keys are single characters, not {checks.show.repr(given)}"
        )
    return dict(given)


def _check_characters(cells: Array, known: set[str]) -> None:
    if (unknown := ~np.isin(cells, list(known))).any():
        row, column = np.argwhere(unknown)[0]
        raise ValueError(
            f"layout has {str(cells[row, column])!r} at row {row}, column {column}. Use . (floor), # (wall), "
            "S (start), G (goal), H (hole) or C (cliff), or define it in rewards=, terminal= or jumps=."
        )


def _portal(cells: Array, source: str, jump: Any) -> tuple[Array, int, float]:
    """Check a jump. Returns flags for the cells that it leaves, where it leads, and its reward."""
    if (
        not isinstance(jump, Sequence)
        or len(jump) != 2
        or not isinstance(jump[0], str)
        or jump[0] in "#C"
        or source not in cells
        or (cells == jump[0]).sum() != 1
    ):
        raise ValueError(
            f"jumps[{source!r}] must be [destination, reward], with {source!r} in the layout and the "
            f"destination, which is no wall or cliff, in it exactly once, not {checks.show.repr(jump)}"
        )
    reward = checks.number(f"The reward of jumps[{source!r}]", jump[1])
    return cells.ravel() == source, int((cells == jump[0]).argmax()), reward


def _wind(wind: Any, cells: Array) -> Array:
    rows, columns = cells.shape
    gusts = (
        np.zeros(columns) if wind is None else checks.shaped("wind", checks.finite("wind", wind), (columns,))
    )
    checks.require("wind", gusts, gusts == np.floor(gusts), "whole numbers")
    return gusts.clip(-rows - 1, rows + 1).astype(int)


def _landings(cells: Array, moves: Any, wind: Array) -> tuple[Array, Array]:
    """For each cell and action: where the agent lands, and whether it was stopped from moving at all."""
    walls = np.pad(cells == "#", 1, constant_values=True)
    row, column = (index.reshape(-1, 1) for index in np.indices(cells.shape))
    here, (down, right) = row * cells.shape[1] + column, np.array(moves).T
    # In a wind the sideways move is made first, and the rest, added to the wind, cell by cell.
    windy, fall = wind[column] != 0, down - wind[column]
    first = np.where(windy, 0, down)
    free = ~walls[row + first + 1, column + right + 1]
    row, column, fall = row + first * free, column + right * free, fall - first
    while fall.any():
        nudge = np.sign(fall)
        row, fall = row + nudge * ~walls[row + nudge + 1, column + 1], fall - nudge
    targets = row * cells.shape[1] + column
    return targets, targets == here
