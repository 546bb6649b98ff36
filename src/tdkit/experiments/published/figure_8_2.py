"""Sutton and Barto, figure 8.2: Dyna-Q in a maze, by the number of planning steps."""

from typing import Any

import tdkit as td

MAZE: dict[str, Any] = {"env": "tdkit/DynaMaze-v0", "gamma": 0.95}
NEAR_THE_BEST = 25  # steps

# By planning steps: the book's episodes until it is near the best; ours, and its tolerance; the late length.
EXPECTED = {0: (25, 26, 3, 18.1), 5: (5, 5, 1, 16.9), 50: (3, 3, 1, 16.7)}


def reproduce(paper: td.Paper) -> None:
    runs: dict[str, Any] = {"seeds": 200, "episodes": 50, "points": 50, "seed": paper.seed}
    results = td.sweep(td.DynaQ, **MAZE, grid={"backups": list(EXPECTED)}, alpha=0.1, score="length", **runs)
    (ax,) = paper.axes()
    for lengths, backups in zip(results.curves, EXPECTED, strict=True):
        ax.plot(results.positions[1:], lengths[1:], label=f"{backups} planning steps")
        published, expected, within, late = EXPECTED[backups]
        first = 1 + (lengths < NEAR_THE_BEST).argmax()
        what = f"{backups} planning steps"
        paper.number(f"{what}: episodes until near the best", first, published, of=expected, within=within)
        paper.number(f"{what}: length of episodes 41-50", lengths[40:].mean(), None, of=late, within=0.9)
    ax.set(xlabel="episodes", ylabel="steps per episode", ylim=(0, 850))
    ax.legend(frameon=False)
    paper.note(f"Near the best means a mean under {NEAR_THE_BEST} steps. The shortest path has 14.")
