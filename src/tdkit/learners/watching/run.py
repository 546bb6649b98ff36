"""A call of `learn` that is watched, or has no budget: stretches of learning, with checks between them."""

import dataclasses
import math
from contextlib import ExitStack, closing

import numpy as np

from tdkit.core.errors import DivergenceError
from tdkit.core.files import PathLike
from tdkit.core.progress import Progress
from tdkit.engine.agent import NO_LIMIT
from tdkit.experience.history import History
from tdkit.learners.method import Advance, Callback, Method
from tdkit.learners.watching.greedy import GreedyReturn
from tdkit.learners.watching.settling import Settling


def watched_run(
    agent: Method,
    advance: Advance,
    bar: Progress,
    *,
    episodes: int | None,
    steps: int | None,
    every: int | None,
    callback: Callback | None,
    log: PathLike | None,
) -> History:
    """The user's checks and those for settling keep separate schedules, so watching changes nothing.

    With no `every`, the checks for settling are the ones that are recorded.
    """
    history = advance(None, 0, bar)  # empty, and refuses what cannot be driven
    greedy = GreedyReturn(agent)
    settling = Settling(agent, greedy) if episodes is None and steps is None else None
    stopped = None
    with ExitStack() as stack:
        logbook = None
        if log is not None:
            from tdkit.learners.watching.logbook import Logbook

            logbook = stack.enter_context(closing(Logbook(log)))
        while not stopped and history.steps != steps and len(history.returns) != episodes:
            watch_at = history.steps - history.steps % every + every if every else NO_LIMIT
            pause = min(watch_at, settling.due if settling else NO_LIMIT, steps or NO_LIMIT)
            episodes_left = None if episodes is None else episodes - len(history.returns)
            try:
                piece = advance(episodes_left, pause - history.steps, bar)
            except DivergenceError as error:
                if settling:
                    settling.rewind()
                    error.add_note(f"The best policy, from step {agent.total_steps:,}, is kept.")
                raise
            history += piece
            if logbook:
                logbook.add_episodes(piece)
            judging = settling is not None and history.steps == settling.due
            if history.steps == watch_at or (judging and not every):
                row = _row(agent, greedy, may_disturb=judging)
                history = dataclasses.replace(history, check_rows=(*history.check_rows, row))
                if logbook:
                    logbook.add_check(row)
                if callback and _says_stop(callback(agent, history)):
                    stopped = "The callback stopped it."
            if settling and (judging or stopped):
                verdict = settling.check(history.steps)
                stopped = stopped or verdict
    if settling:
        stopped = f"{stopped} {settling.keep_best(history.steps)}"
    return dataclasses.replace(history, stopped=stopped)


def _row(agent: Method, greedy: GreedyReturn, may_disturb: bool) -> dict[str, float]:
    measurable = may_disturb or not greedy.disturbs
    greedy_return = greedy.measure().mean if measurable else math.nan
    return {"steps": agent.total_steps, "greedy_return": greedy_return, **agent.diagnostics}


def _says_stop(answer: object) -> bool:
    """Only True does, or NumPy's: a lambda may well return whatever it last called."""
    return isinstance(answer, bool | np.bool_) and bool(answer)
