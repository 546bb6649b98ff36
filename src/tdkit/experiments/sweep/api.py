"""`td.sweep`: every learner, at every point of a grid, for every seed."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tdkit.core import checks
from tdkit.core.arrays import Ints
from tdkit.core.files import PathLike
from tdkit.core.progress import Progress
from tdkit.experiments.results.labels import cell
from tdkit.experiments.results.results import About, Results
from tdkit.experiments.results.runs import Budget
from tdkit.experiments.results.scoring import Block, Scoring
from tdkit.experiments.results.tally import Tally
from tdkit.experiments.sweep import scheduling, store
from tdkit.experiments.sweep.first_defaults import defaults_of, refuse_rewritten, spelt_out
from tdkit.experiments.sweep.grid import Setting, expand, seed_list
from tdkit.experiments.sweep.header import describe, extend, obstacle
from tdkit.experiments.sweep.worker import Piece, Runner
from tdkit.learners import method

MOST_POINTS = 2000


def sweep(
    algorithms: Any,
    env: Any,
    *,
    grid: Any = None,
    seeds: Any = 10,
    episodes: int | None = None,
    steps: int | None = None,
    truth: Any = None,
    score: str | None = None,
    points: int = 250,
    seed: int | None = None,
    workers: int | None = None,
    cluster: Any = None,
    out: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Results:
    """Run each learner at each point of a grid, once for each seed. The workers do not affect the result.

    A run is `cls(env, seed=seed, **options, **point).learn(episodes=..., steps=..., truth=...)`.

    - An option goes to the learners that have it, so `[td.TD, td.MonteCarlo]` with a grid of `lam` runs Monte
      Carlo once. Every setting is checked before the first run.
    - If the task is known never to end, use `steps`: the score is then the reward per step, or the mean error
      at the curve's points. With `steps`, a point is the mean of the episodes that end in it or, if none
      does, the episode under way.
    - `score="greedy"` is exact where the model is known, and otherwise the mean of 100 episodes, or 20 in a
      Python environment. With no time limit, a policy that loops is stopped after 10,000 steps.
    - `out` is written every half second at first, and less often later, so `kill -9` loses about a second or
      1% of the work, whichever is more. Failed runs are not kept, so they are tried again.
    - What cannot be read, such as an open database, never counts as unchanged: the sweep warns, and cannot be
      resumed. Open it within a function that makes the environment, which is then known by its code.

    Args:
        algorithms: A class or its name, a `functools.partial` of one, or a list or dict of those.
        env: An id, an environment, or a function that makes one.
        grid: Lists of values by option, all combined; or a list of such dicts.
        seeds: A count, or a list. Every setting gets the same.
        truth: Exact values to score against, or True to have `td.solve` find them for each setting.
        score: "return", "length" or, with `truth`, "error": its mean over a run's episodes. Or "greedy": the
            return of the greedy policy that a run ends with.
        points: The most points in a learning curve. Each is the mean of a stretch of the run.
        seed: With a count of seeds, each number gives another, separate series of them.
        workers: By default, one for each core.
        cluster: A Dask client, or a scheduler's address.
        out: A folder in which to keep finished runs. The same call then makes only those that are missing.
        options: For every learner that has them.

    >>> results = td.sweep(td.Sarsa, "CliffWalking-v1", grid={"alpha": [0.01, 0.5]}, seeds=20, episodes=100)
    >>> results.best()["alpha"]
    0.5
    """
    budget = Budget(*method.budget(episodes, steps))
    checks.integer("episodes" if steps is None else "steps", budget.episodes or budget.steps or 0, 1)
    settings = expand(algorithms, grid, options)
    chosen = seed_list(seeds, seed, len(settings))
    workers = None if workers in (None, -1) else checks.integer("workers", workers, 1, 1024)
    runner = Runner(env, budget, score, truth, checks.integer("points", points, 1, MOST_POINTS))
    about = About(runner.source.problem.name, {name: cell(value) for name, value in options.items()})

    def run(these: list[Setting], seeds: Ints, folder: Path | None) -> Results:
        defaults = defaults_of(folder)
        as_run = [spelt_out(setting, runner.source.problem, defaults) for setting in these]
        compiled = runner.check(as_run)
        tally = Tally(len(these), seeds, runner.scoring.points)
        kept = (
            _open(folder, describe(runner, these, options, seeds, defaults), these, tally) if folder else None
        )
        pieces = [Piece(number, each, tally.missing(number)) for number, each in enumerate(as_run)]
        # `best()` may be called after the cluster was closed. Its few runs are then made here.
        rescoring_alone = these is not settings and getattr(cluster, "status", None) == "closed"
        make_runs = partial(
            scheduling.run, runner, pieces, compiled, workers, None if rescoring_alone else cluster
        )
        _collect(make_runs, tally, kept, progress)
        runner.forget()

        def again(numbers: list[int], seeds: Ints) -> Results:
            return run([as_run[number] for number in numbers], seeds, None)

        return Results(about, runner.scoring, [setting.row for setting in these], seeds, tally.close(), again)

    with runner.source.problem:
        results = run(settings, chosen, None if out is None else Path(out).expanduser().resolve())
    if results.failures:
        reason, count = next(iter(results.failures.items()))
        total = sum(results.failures.values())
        warnings.warn(f"{total:,} of {len(results):,} runs failed, {count:,} with {reason}", stacklevel=2)
    return results


def _open(folder: Path, header: dict[str, Any], settings: list[Setting], tally: Tally) -> store.Store:
    """Start or extend a sweep's folder, and add the runs that it already holds to the tally."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"out must be a folder, and {folder} is a file")
    kept = store.Store(folder, header["keys"], header["rows"])
    old = store.read_header(folder)
    extended = header if old is None else extend(old, header, settings, folder)
    for block in kept.blocks():
        tally.add(block)
    unfinished = (setting for number, setting in enumerate(settings) if len(tally.missing(number)))
    refuse_rewritten(unfinished, folder, header["defaults"])
    # A folder that needs no change is not locked, so it may be read-only.
    if extended != old or not kept.folder.exists():
        with store.locked(folder):
            old = store.read_header(folder)  # another sweep may have changed it meanwhile
            store.write_header(folder, header if old is None else extend(old, header, settings, folder))
    if reason := obstacle(header):
        warnings.warn(f"This sweep cannot be resumed if it is stopped: {reason}", stacklevel=4)
    return kept


def _collect(
    run: Callable[[scheduling.Receiver], None], tally: Tally, kept: store.Store | None, progress: bool
) -> None:
    """Make the runs, adding each to the tally, the folder and the progress bar as it finishes."""
    done = int(tally.totals.made.sum())

    def receive(blocks: list[Block], ahead: float) -> None:
        nonlocal done
        if kept:
            kept.keep(blocks, ahead)
        for block in blocks:
            tally.add(block)
            done += len(block.seeds)
        bar.update(done)

    try:
        with Progress("Sweeping", tally.totals.made.size, progress) as bar:
            run(receive)
    finally:
        if kept:
            kept.flush()


def load(path: PathLike) -> Results:
    """All the runs in a sweep's folder, finished or not. What `td.load` calls."""
    folder = Path(path).expanduser().resolve()
    header = store.read_header(folder)
    if header is None:
        raise ValueError(f"{path} is a folder, but not a sweep's: it has no {store.HEADER}")
    scoring, rows = Scoring(*header["scoring"]), header["rows"]
    seeds = np.unique(np.concatenate([np.arange(first, last + 1) for first, last in header["seeds"]]))
    tally = Tally(len(rows), seeds, scoring.points)
    for block in store.Store(folder, header["keys"], rows).blocks():
        tally.add(block)
    _, env_name = header["same"]["env"]
    return Results(About(env_name, header["fixed"]), scoring, rows, seeds, tally.close(), again=None)
